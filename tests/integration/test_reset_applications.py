"""reset on what demos are made of: Helm releases, operators and cloud disks. Helm is real."""

import shutil

import pytest
from resetting import Demo, golden, objects_in, reset, roll_back

from in_process import call, done
from lab import examples, wait_until
from lab.applications import encoded, password_of, saved
from lab.examples import manifest
from lab.helm import CHART, helm
from lab.managers import OPERATORS
from lab.managers._stand_in import wait_collected
from lab.managers.ledger import LEDGER, Ledger
from lab.operator import Operator
from repairs import assert_pod_sees, open_records, refusal, sends, succeeded

ROLE = """
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}-%s
rules:
  - {apiGroups: [""], resources: [pods], verbs: [%s]}
"""
MAKERS = {name: OPERATORS[name] for name in ("cloudnative-pg", "crunchy", "kubevirt", "rabbitmq", "strimzi", "zalando")}
MAKERS["made-up"] = Ledger


@pytest.fixture(scope="module", autouse=True)
def crds(lab, module_space):
    for maker in MAKERS.values():
        maker(lab, module_space)
    wait_collected(lab, module_space, LEDGER)


@pytest.fixture
def csi(snapshots):
    snapshots.add_class()


@pytest.mark.parametrize("major", [4, pytest.param(3, marks=pytest.mark.full)])
def test_a_release_goes_back_to_its_revision_and_can_be_upgraded(lab, space, csi, tmp_path, major):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    (chart / "templates/reader.yaml").write_text(ROLE % ("reader", "get"))
    (chart / "templates/old.yaml").write_text(ROLE % ("old", "get"))
    helm(lab, major, space, "install", "db", chart, "--set", f"storageClass={lab.storage_class()}")
    claim = lab.fill(space, "data-db-0")
    lab.api.wait_for("statefulset", "db", space, lambda each: each["status"].get("readyReplicas"))
    golden(lab, space)
    before, password = objects_in(lab, space), password_of(lab, space)
    lab.api.create(manifest("ClusterRole", f"{space}-other", None, "rbac.authorization.k8s.io/v1"))
    (chart / "templates/reader.yaml").write_text(ROLE % ("reader", "get, delete"))
    (chart / "templates/old.yaml").write_text(ROLE % ("new", "get"))
    lab.api.delete("secret", "db", space)
    helm(lab, major, space, "upgrade", "db", chart, "--reuse-values", "--set", "image=lab.example/db:2")
    lab.disks.write(claim.pv, "demo")
    assert password_of(lab, space) != password

    def verbs():
        roles = {name: lab.api.get("clusterrole", f"{space}-{name}") for name in ("reader", "old", "new")}
        return {name: role["rules"][0]["verbs"] for name, role in roles.items() if role}

    result = succeeded(reset(lab, space))

    assert (objects_in(lab, space), password_of(lab, space)) == (before, password)
    assert_pod_sees(lab, space, "db", [claim.content])
    assert verbs() == {"reader": ["get"], "old": ["get"]}
    assert lab.api.get("clusterrole", f"{space}-other")

    succeeded(roll_back(lab, result))
    assert verbs() == {"reader": ["get", "delete"], "new": ["get"]}
    succeeded(reset(lab, space, keep_data=False))

    helm(lab, major, space, "upgrade", "db", chart, "--reuse-values", "--set", "image=lab.example/db:3")
    assert verbs() == {"reader": ["get", "delete"], "new": ["get"]}
    assert password_of(lab, space) == password
    assert "REVISION: 2" in helm(lab, major, space, "status", "db")


@pytest.mark.parametrize("operator_is_deleted", [False, True])
def test_added_resources_go_while_their_operator_runs_or_else_are_finished(
    lab, space, stack, tmp_path, operator_is_deleted
):
    folder, widgets = examples.operator(tmp_path, space), f"widgets.{space}.example.com"
    operator = stack.enter_context(Operator(lab, space, f"{space}.example.com"))
    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(folder)], timeout=40))
    operator.reconcile()
    golden(lab, space)
    before = objects_in(lab, space)
    first = lab.api.list(widgets, space)[0]
    lab.api.create(manifest("Widget", "added", space, first["apiVersion"], spec=first["spec"]))
    lab.api.delete(widgets, first["metadata"]["name"], space)
    wait_until(lambda: operator.reconcile() or not lab.api.get(widgets, first["metadata"]["name"], space))
    if operator_is_deleted:
        lab.api.delete("deployment", "widget-operator", space)

    succeeded(reset(lab, space, grace_seconds=1))

    operator.reconcile()
    assert objects_in(lab, space) == before
    assert ("added" in operator.cleaned) is not operator_is_deleted
    assert open_records(lab) == []


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize(
    "name",
    [pytest.param(each, marks=[pytest.mark.full] * (each not in ("cloudnative-pg", "strimzi"))) for each in MAKERS],
)
def test_an_operators_database_goes_back_with_its_identity(lab, space, csi, stack, name, is_deleted):
    operator, replicas = stack.enter_context(MAKERS[name](lab, space)), 1 if name in ("kubevirt", "made-up") else 2
    manifests = operator.manifests("db", replicas, lab.storage_class())
    for each in manifests:
        lab.api.apply(each, manager="kubectl")
    claims = operator.fill("db", replicas)
    golden(lab, space)
    identity = operator.live(manifests[0]).get("status", {}).get("clusterId")
    for claim in claims:
        lab.disks.write(claim.pv, f"{claim.content} and the demo")
    consent = {"allow_managed": True} if name == "made-up" else {"pause_managers": True}
    if is_deleted:
        for each in manifests:
            lab.kubectl("delete", each["kind"], each["metadata"]["name"], "-n", space)
        wait_until(lambda: not lab.pods(space), "the pods to go")
    else:
        mark = lab.mark()
        assert f"lifeboat_{next(iter(consent))}" in str(reset(lab, space)["refusals"])
        assert [each for each in lab.writes(mark) if "leases" not in each.uri] == []
        if name == "made-up":
            return  # It has no pause, and would start its pods again.

    succeeded(reset(lab, space, **consent))

    assert_pod_sees(lab, space, "db", [claim.content for claim in claims])
    assert operator.harm == []
    assert operator.live(manifests[0]).get("status", {}).get("clusterId") == identity
    assert open_records(lab) == []


@pytest.mark.parametrize("kind", ["ebs", *(pytest.param(each, marks=pytest.mark.full) for each in ("gce", "azure"))])
def test_cloud_disks_that_are_replaced_are_kept_or_erased(lab, space, cloud_environment, kind):
    cloud = lab.clouds[{"ebs": "aws", "gce": "gcp", "azure": "azure"}[kind]]
    demo = Demo(lab, space, kind, disks=("data", "wal"))
    count = len(cloud.disks())
    demo.db.write("first demo")
    demo.add_workload()

    succeeded(reset(lab, space, keep_data=False))

    demo.assert_golden()
    assert len(cloud.disks()) == count
    demo.db.write("second demo")
    result = succeeded(reset(lab, space))
    demo.assert_golden()
    demo.db.write("third demo")
    succeeded(reset(lab, space, keep_data=False))
    assert sum("second demo" in disk.content for disk in cloud.disks()) == 2
    assert len(cloud.disks()) == count + 2
    assert result["checkpoints"][1]["id"] in str(call("k8s_recovery_journal", lab.kubeconfig)["checkpoints"])


@pytest.mark.parametrize("kind", ["csi", "hostpath"])
def test_a_half_done_reset_gets_no_checkpoint_starts_no_pod_and_can_be_finished_or_undone(lab, space, csi, kind):
    demo = Demo(lab, space, kind, disks=("data", "wal"))
    demo.db.write("demo")
    password = demo.db.change_password()

    def fail_at_the_secret():
        with lab.proxy() as proxy:
            proxy.answer(sends("PATCH", f"/{space}/secrets/db"), 422, times=100)
            return reset(lab, space, proxy.kubeconfig)

    result = fail_at_the_secret()

    assert "rejects this Secret" in refusal(result)
    assert "half done" in refusal(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space))
    call("pv_rebind", lab.kubeconfig, namespaces=space, allow_downtime=True, timeout=5)
    assert demo.db.pods() == []
    succeeded(roll_back(lab, result))
    assert (demo.db.why_not_ready(), demo.db.writes(), demo.db.secret()) == ("", {"demo"}, password)

    result = fail_at_the_secret()
    finished = succeeded(roll_back(lab, result, state="finished"))

    demo.assert_golden()
    assert done(finished, "swap_volume") == []
    succeeded(roll_back(lab, result))
    assert (demo.db.why_not_ready(), demo.db.writes(), demo.db.secret()) == ("", {"demo"}, password)
    assert open_records(lab) == []


def test_the_kustomize_database_goes_back_on_its_static_pvs(lab, space, tmp_path):
    overlay = examples.database(lab, space, tmp_path)
    lab.nodes.remove("node-2")  # The example is for a cluster of one node.
    lab.kubectl("apply", "-k", overlay)
    lab.wait_running(space, "db", 3)
    written = examples.fill(lab, space)
    lab.api.create(manifest("Secret", "db", space, data={"password": encoded("golden")}))
    lab.api.wait_for("statefulset", "db", space, lambda each: each["status"].get("readyReplicas") == 3)
    golden(lab, space)
    before = objects_in(lab, space)
    examples.fill(lab, space, "demo")
    lab.api.patch("secret", "db", {"data": {"password": encoded("demo")}}, space)
    lab.kubectl("create", "deploy", "hello", "--image=lab.example/hello", "-n", space)
    lab.api.delete("pvc", "data-db-2", space)
    lab.api.delete("pod", "db-2", space)

    succeeded(reset(lab, space, keep_data=False))

    assert (objects_in(lab, space), examples.contents(lab, space)) == (before, written)
    assert_pod_sees(lab, space, "db", written.values())
    lab.kubectl("apply", "-k", overlay, "--dry-run=server")


@pytest.mark.parametrize("kind", ["csi", "gce"])
def test_the_password_of_another_tools_snapshot_stays_when_its_disk_is_erased(
    lab, space, snapshots, cloud_environment, kind
):
    snapshot_class = snapshots.add_class()
    demo = Demo(lab, space, kind)
    password, claim = demo.db.change_password(), lab.bound(space, "data-db-0")
    if kind == "csi":
        snapshots.snapshot(claim, "by-hand", snapshot_class)
        lab.api.wait_for("volumesnapshot", "by-hand", space, lambda each: each.get("status", {}).get("readyToUse"))
    else:
        cloud = lab.clouds["gcp"]
        cloud.create_snapshot(cloud.disk(cloud.locate(claim.pv)))

    result = succeeded(reset(lab, space, keep_data=False))

    demo.assert_golden()
    assert not lab.disks.exists(claim.pv)
    assert encoded(password) in str(saved(lab, space, "secret"))
    assert "has snapshots since" in " ".join(result["notes"])


@pytest.mark.parametrize("part", ["/persistentvolumes", "/configmaps/web", "/deployments"])
def test_a_demo_that_is_given_after_a_reset_has_failed_is_taken_back_too(lab, space, csi, part):
    """It fails as it keeps the old disk, as it puts an object back, and once the database runs."""
    demo = Demo(lab, space)
    demo.recolour()
    lab.api.delete("deployment", "bystander", space)

    def is_meant(request):
        is_write = request.method in ("POST", "PATCH") and "dryRun" not in request.query and request.path.endswith(part)
        return is_write and (part != "/persistentvolumes" or b"replaced-for" in request.body)

    with lab.proxy() as proxy:
        proxy.answer(is_meant, 422, times=100)
        refusal(reset(lab, space, proxy.kubeconfig))
    lab.api.patch("statefulset", "db", {"spec": {"replicas": 1}}, space)
    demo.db.write("demo")

    succeeded(reset(lab, space))

    demo.assert_golden()
    assert open_records(lab) == []
