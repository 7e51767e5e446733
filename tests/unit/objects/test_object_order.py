"""One function orders objects, for manifests and for a save, on the way up and on the way down."""

import ast
from pathlib import Path

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._kube import kinds
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import Kind
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.objects import order
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.objects.object_set import Member, ObjectSet
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.checkpoints.model import Saved

UTILS = Path(__file__).resolve().parents[3] / "plugins" / "module_utils"
RBAC = "rbac.authorization.k8s.io/v1"
WIDGET = Kind("example.com/v1", "Widget", "widgets", True)
CERTIFICATE = Kind("cert-manager.io/v1", "Certificate", "certificates", True)
ROUTE = Kind("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes", True)
INSTALLED = {CERTIFICATE.resource, ROUTE.resource}


def item(kind, name, **fields):
    metadata = {"name": name, "namespace": "shop"} if kind.namespaced else {"name": name}
    manifest = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}
    return Member(Ref.of(kind, manifest), manifest, "a test")


def deployment(name):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"serviceAccountName": name}}
    return item(kinds.DEPLOYMENT, name, spec={"template": template})


ROLE = item(Kind(RBAC, "Role", "roles", True), "role", rules=[{"apiGroups": ["example.com"], "verbs": ["update"]}])
BINDING = item(
    Kind(RBAC, "RoleBinding", "rolebindings", True),
    "binding",
    roleRef={"name": "role"},
    subjects=[{"kind": "ServiceAccount", "name": "operator"}],
)
SERVICE = item(kinds.SERVICE, "admission", spec={"selector": {"app": "backend"}})
HOOK = item(kinds.VALIDATING_WEBHOOKS, "hook", webhooks=[{"clientConfig": {"service": SERVICE.manifest["metadata"]}}])

# An object, and its stage when it is created from manifests, created from a save, and deleted.
CASES = [
    (item(kinds.NAMESPACE, "shop"), order.NAMESPACES, order.NAMESPACES, order.NAMESPACES),
    (item(kinds.CRD, WIDGET.resource), order.CRDS, None, order.CRDS),
    (item(kinds.SECRET, "password"), order.SUPPORT, order.SUPPORT, order.REST),
    (ROLE, order.SUPPORT, order.SUPPORT, order.REST),
    (BINDING, order.SUPPORT, order.SUPPORT, order.REST),
    (SERVICE, order.SUPPORT, order.SUPPORT, order.REST),
    (item(kinds.PV, "disk"), order.VOLUMES, None, order.VOLUMES),
    (item(kinds.PVC, "data"), order.CLAIMS, order.CLAIMS, order.CLAIMS),
    # A save cannot show that this operator runs elsewhere. Were it among the workloads, its webhook would refuse.
    (item(CERTIFICATE, "tls"), order.FOREIGN_RESOURCES, order.RESOURCES, order.RESOURCES),
    (item(ROUTE, "route"), order.FOREIGN_RESOURCES, order.SUPPORT, order.RESOURCES),
    (deployment("operator"), order.OPERATORS, order.OPERATORS, order.WORKLOADS),
    (deployment("backend"), order.OPERATORS, order.WORKLOADS, order.WORKLOADS),
    (HOOK, order.HOOKS, None, order.HOOKS),
    (deployment("web"), order.WORKLOADS, order.WORKLOADS, order.WORKLOADS),
    (item(WIDGET, "main"), order.RESOURCES, order.RESOURCES, order.RESOURCES),
]
ITEMS = [case[0] for case in CASES]
MANIFESTS = ObjectSet({each.ref: each for each in ITEMS})
SAVED = [Saved(each.ref.kind, each.manifest) for each, _, stage, _ in CASES if stage]


def stage_of(ref, stages):
    return next((title for title, members in stages.items() if ref in [each.ref for each in members]), None)


@pytest.mark.parametrize(("each", "applied", "restored", "deleted"), CASES, ids=[str(each.ref) for each in ITEMS])
def test_the_stage_of_each_object(each, applied, restored, deleted):
    assert stage_of(each.ref, order.in_stages(ITEMS, MANIFESTS, INSTALLED)) == applied
    assert stage_of(each.ref, order.in_stages(SAVED, ObjectSet.from_save(SAVED))) == restored
    assert stage_of(each.ref, order.in_stages(ITEMS, MANIFESTS, INSTALLED, deleting=True)) == deleted


def names_in_order(**how):
    stages = order.in_stages(ITEMS, MANIFESTS, INSTALLED, **how)
    return " ".join(each.ref.name for members in stages.values() for each in members)


def test_each_object_is_created_after_what_it_needs():
    assert names_in_order() == (
        "shop widgets.example.com password role binding admission disk data tls route operator backend hook web main"
    )


def test_each_object_is_deleted_before_what_it_needs_and_its_live_state_may_move_it():
    moved = {HOOK.ref: order.DEAD_HOOKS, deployment("web").ref: order.DRIVERS}
    assert names_in_order(deleting=True, moved=moved) == (
        "hook tls route main operator backend data disk web password role binding admission widgets.example.com shop"
    )


STAGE_NAMES = {name for name, value in vars(order).items() if name.isupper() and isinstance(value, str)}
STAGE_TITLES = {getattr(order, name) for name in STAGE_NAMES}


def second_orders(source):
    """Return the lines that list three stages or more, or that return one, as another way to order objects would."""

    def is_stage(node):
        if isinstance(node, ast.IfExp):
            return is_stage(node.body) or is_stage(node.orelse)
        if isinstance(node, ast.Constant):
            return node.value in STAGE_TITLES
        return getattr(node, "id", getattr(node, "attr", None)) in STAGE_NAMES

    lines = []
    for node in ast.walk(ast.parse(source)):
        members = []
        if isinstance(node, ast.Tuple | ast.List):
            members = node.elts
        elif isinstance(node, ast.Dict):
            members = node.values
        if sum(map(is_stage, members)) >= 3 or (isinstance(node, ast.Return) and is_stage(node.value)):
            lines.append(node.lineno)
    return lines


def test_only_one_function_orders_objects():
    sources = {str(path.relative_to(UTILS)): path.read_text() for path in UTILS.rglob("*.py")}
    assert {name for name, source in sources.items() if second_orders(source)} == {"_procedures/objects/order.py"}
    callers = {name.split("/")[1] for name, source in sources.items() if " in_stages(" in source}
    assert callers >= {"rebuild", "recover", "teardown"}


@pytest.mark.parametrize(
    "source",
    [
        "for title in (SUPPORT, CLAIMS, WORKLOADS, RESOURCES): pass",
        "def stage_of(kind): return order.RESOURCES if kind.is_custom else order.SUPPORT",
        "stage = {PVC: 'Claims', CRD: 'CRDs', NAMESPACE: 'Namespaces'}[kind]",
    ],
)
def test_a_second_order_would_be_noticed(source):
    assert second_orders(source) == [1]
