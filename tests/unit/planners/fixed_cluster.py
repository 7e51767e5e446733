"""Give a planner a fixed list of objects and journal entries to look at, through the real client and with no server."""

import copy
import json
from contextlib import suppress
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._ansible.typed_options import build
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.link import Link
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.phases import Done, Protect, Work
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.plan import Plan
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.report import Report
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.run import Run, Settings
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube import kinds
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.client import Client
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.errors import AlreadyExists, NotFound
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import Kind
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref, format_time, labels_of
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.selectors import Selector
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.cascade.rules import hazards

NOW = 1_800_000_000
RBAC = "rbac.authorization.k8s.io/v1"
WIDGET = Kind("example.com/v1", "Widget", "widgets", True)
SERVED = [
    *(kind for kind in vars(kinds).values() if isinstance(kind, Kind) and kind != kinds.OPERATION),
    Kind(RBAC, "ClusterRole", "clusterroles", False),
    Kind(RBAC, "ClusterRoleBinding", "clusterrolebindings", False),
    Kind(RBAC, "Role", "roles", True),
    Kind(RBAC, "RoleBinding", "rolebindings", True),
    Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", True),
    WIDGET,
]
KINDS = {kind.name: kind for kind in SERVED}
SHORT = {"PersistentVolume": "PV", "PersistentVolumeClaim": "PVC"}


class FixedTransport:
    """Answers reads from the objects. Any other request fails the test, past every handler of the product."""

    connection = SimpleNamespace(namespace="shop")

    def __init__(self, objects):
        self.objects = copy.deepcopy(list(objects))

    def now(self):
        return NOW

    def request(self, method, path, body=None, *, query=None, **_):
        query = query or {}
        if method == "GET" and "fieldSelector" not in query:
            return copy.deepcopy(self._read(path, Selector.parse(query.get("labelSelector", ""))))
        if method == "POST" and "dryRun" in query:
            self.request("GET", f"{path}/{body['metadata']['name']}")
            raise AlreadyExists("It exists.", 409)
        # What an apply would change only a server can say. One that repeats the object's values changes nothing.
        if method == "PATCH" and "dryRun" in query and _is_part_of(body, live := self.request("GET", path)):
            return live
        return pytest.fail(f"A planner sent {method} {path} {query}, which fixed objects cannot answer.")

    def _read(self, path, selector):
        for obj in self.objects:
            ref = ref_of(obj)
            if path == ref.kind.path(ref.namespace, ref.name):
                return obj
        namespace = path.partition("/namespaces/")[2].partition("/")[0]
        for kind in SERVED:
            if path == kind.path(namespace):
                found = [obj for obj in self.objects if obj["kind"] == kind.name and selector.matches(labels_of(obj))]
                return {"items": [obj for obj in found if namespace in ("", ref_of(obj).namespace)]}
        return _discovery(path)


def _discovery(path):
    groups = {kind.group: {"groupVersion": kind.api_version} for kind in SERVED if kind.group}
    if path == "/api":
        return {"versions": ["v1"]}
    if path == "/apis":
        return {"groups": [{"preferredVersion": version, "versions": [version]} for version in groups.values()]}
    name = path.split("/", 2)[2]
    if name in groups:
        return {"versions": [groups[name]]}
    verbs = ["get", "list", "create", "patch", "delete"]
    resources = [
        {"kind": kind.name, "name": kind.plural, "namespaced": kind.namespaced, "verbs": verbs}
        for kind in SERVED
        if kind.api_version == name
    ]
    if not resources:
        raise NotFound(f"{path} is not found.", 404)
    return {"resources": resources}


def _is_part_of(part, whole):
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_part_of(value, whole.get(key)) for key, value in part.items())
    return part == whole


def ref_of(obj):
    return Ref.of(KINDS[obj["kind"]], obj)


def run_on(objects, entries=()):
    """Return a run that sees these objects, and these entries as those of one earlier operation."""
    transport = FixedTransport(objects)
    settings = {"module": "test", "arguments": {}, "progress": print, "rules": hazards, "link": Link()}
    run = Run(Client(transport), Settings(concurrency=1), Report(cluster={"uid": "uid-cluster"}), **settings)
    if entries:
        earlier = run_on([]).journal
        data = {"operation": earlier.operation.encode()}
        for entry in entries:
            data |= {f"{entry.id}.json": entry.encode(), f"{entry.id}.state": entry.state}
        transport.objects.append(earlier.records.manifest("op-earlier", earlier.operation.id, data))
    return run


def first_round(workflow, options_class, run, **params):
    """Return, as one plan, all that an operation asks for until it has planned its first work. No step is taken."""
    phases = workflow(run, build(options_class, params))
    plans, answer = [], None
    with suppress(StopIteration):
        while True:
            phase = phases.send(answer)
            answer = Done(Plan())
            if isinstance(phase, Work):
                seen = phase.seen or run.observe()
                while isinstance(plan := phase.planner(seen), Protect):
                    plans += plan.plans
                plans.append(plan)
                if steps(plan) or plan.refusals:
                    break
                answer = Done(plan)
            else:
                plans += phase.plans if isinstance(phase, Protect) else [phase.plan]
    # An operation yields its clean-up in a `finally` block, so it cannot just be closed.
    with suppress(_Enough):
        phases.throw(_Enough())
        while True:
            phases.send(Done(Plan()))
    refusals = [*run.results.refusals, *(refusal for plan in plans for refusal in plan.refusals)]
    return Plan([stage for plan in plans for stage in plan.stages], list(dict.fromkeys(refusals)))


class _Enough(Exception):
    """Ends an operation after its first round."""


def named(ref):
    if ref.kind.name == "Manifests":
        return "all"
    return f"{SHORT.get(ref.kind.name, ref.kind.name)}/{ref.name or '*'}"


def line(step):
    """Return a step's action and target, and in brackets what it declares to the gate."""
    declared = ", ".join(sorted({f"{each.how} {named(each.ref)}" for each in step.lets_go}))
    return f"{step.action} {named(step.target)}" + (f" [{declared}]" if declared else "")


def steps(plan):
    return [line(step) for job in plan.jobs() for step in job.steps]


@dataclass
class Row:
    """A row of a table: what the planner sees and is asked, and what it must answer."""

    name: str
    objects: list
    steps: list
    # Words of each refusal, by its target.
    refused: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    entries: list = field(default_factory=list)

    def run(self):
        return run_on([*SURROUNDINGS, *self.objects], self.entries)

    def check(self, plan):
        found = "\n".join(["The plan is:", *steps(plan), *map(str, plan.refusals)])
        assert steps(plan) == self.steps, found
        assert [named(refusal.target) for refusal in plan.refusals] == list(self.refused), found
        for refusal in plan.refusals:
            assert self.refused[named(refusal.target)] in str(refusal), found


def table(*rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def obj(kind, name, *, deleted=None, finalizers=(), metadata=None, **body):
    """Return an object as the server has it, in the namespace shop. `deleted` says how many seconds ago."""
    meta = {"name": name, "uid": f"uid-{name}", "resourceVersion": "1", "creationTimestamp": format_time(NOW - 86400)}
    if KINDS[kind].namespaced:
        meta["namespace"] = "shop"
    if finalizers:
        meta["finalizers"] = list(finalizers)
    if deleted is not None:
        meta["deletionTimestamp"] = format_time(NOW - deleted)
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": meta | (metadata or {}), **body}


def pv(name="pv-1", *, phase="Bound", policy="Delete", claim="data", claim_uid="uid-data", disk=None, **more):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "claimRef": {"namespace": "shop", "name": claim, **({"uid": claim_uid} if claim_uid else {})},
        "csi": {"driver": "disk.example.com", "volumeHandle": disk or f"disk-of-{name}"},
        "persistentVolumeReclaimPolicy": policy,
        "storageClassName": "fast",
        "volumeMode": "Filesystem",
    }
    more.setdefault("finalizers", ["kubernetes.io/pv-protection"])
    more.setdefault("metadata", {"annotations": {"pv.kubernetes.io/provisioned-by": "disk.example.com"}})
    return obj("PersistentVolume", name, spec=spec, status={"phase": phase}, **more)


def pvc(name="data", *, phase="Bound", volume="pv-1", storage_class="fast", size="1Gi", **more):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}},
        "storageClassName": storage_class,
        **({"volumeName": volume} if volume else {}),
    }
    more.setdefault("finalizers", ["kubernetes.io/pvc-protection"])
    if phase != "Pending":
        more.setdefault("metadata", {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}})
    return obj("PersistentVolumeClaim", name, spec=spec, status={"phase": phase}, **more)


def manifests_in(folder, objects):
    """Write the objects as their author would, without what the server adds, and return the option that names them."""
    for position, live in enumerate(objects):
        metadata = {key: value for key, value in live["metadata"].items() if key in ("name", "namespace")}
        manifest = {key: value for key, value in live.items() if key != "status"} | {"metadata": metadata}
        (folder / f"{position}.yaml").write_text(json.dumps(manifest))
    return [str(folder)] if objects else []


_LABELS = {"app": "db"}
_READY = {"conditions": [{"type": "Ready", "status": "True"}]}
_POD_SPEC = {
    "containers": [{"name": "db", "image": "db"}],
    "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
}
_TEMPLATE = {"metadata": {"labels": _LABELS}, "spec": _POD_SPEC}
RUNNING = {"phase": "Running", **_READY}
OWNED_BY_DB = {
    "labels": _LABELS,
    "ownerReferences": [
        {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "uid-db", "controller": True}
    ],
}
# A StatefulSet and its one running pod, which mounts the PVC data.
DB = obj(
    "StatefulSet",
    "db",
    spec={"replicas": 1, "selector": {"matchLabels": _LABELS}, "template": _TEMPLATE},
    status={"replicas": 1, "readyReplicas": 1},
)
DB_POD = obj("Pod", "db-0", metadata=OWNED_BY_DB, spec={**_POD_SPEC, "nodeName": "node-1"}, status=RUNNING)
# Another PVC, whose PV names the disk of pv-1.
OTHER_USER = [
    pv("pv-2", claim="other", claim_uid="uid-other", disk="disk-of-pv-1", policy="Retain"),
    pvc("other", volume="pv-2"),
]
SURROUNDINGS = [
    obj("Namespace", "shop", spec={"finalizers": ["kubernetes"]}, status={"phase": "Active"}),
    obj("Node", "node-1", spec={}, status=_READY),
    obj("StorageClass", "fast", provisioner="disk.example.com"),
    obj("StorageClass", "slow", provisioner="disk.example.com"),
]
