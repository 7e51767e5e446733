"""reset makes a namespace identical to its checkpoint, in place, and rollback undoes that."""

import pytest
from resetting import Demo, golden, objects_in, reset, roll_back
from secrecy import LOUD, assert_unseen

from in_process import call, done
from lab.adversaries import delete_namespace
from lab.examples import manifest
from repairs import open_records, refusal, succeeded

pytestmark = pytest.mark.core(order=3)


@pytest.fixture
def demo(lab, space, snapshots):
    snapshots.add_class()
    return Demo(lab, space, replicas=2)


def test_the_playbook_shows_what_the_demo_changed_and_takes_all_of_it_back(lab, space, demo):
    demo.db.write("demo")
    password = demo.db.change_password()
    for change in (demo.db.upgrade, demo.scale_up, demo.recolour, demo.add_workload, demo.label):
        change()
    pods = {name: lab.pod_uids(space, name) for name in ("web", "bystander")}
    uid = lab.api.get("namespace", space)["metadata"]["uid"]

    check = lab.playbook("reset", check=True, args=LOUD, lifeboat_namespaces=space).succeeded()

    assert lab.writes(check) == []
    for said in ("spec.replicas (3, was 2)", "data.colour", "data.password", f"Deployment {space}/extra: Delete it"):
        assert said in check.stdout

    run = lab.playbook("reset", args=LOUD, lifeboat_namespaces=space, lifeboat_expect_plan=check.report["plan_id"])

    assert f"Namespace {space} is identical to checkpoint 'golden'" in run.succeeded().stdout
    demo.assert_golden()
    assert lab.api.get("namespace", space)["metadata"]["uid"] == uid
    assert lab.pod_uids(space, "bystander") == pods["bystander"]
    assert lab.pod_uids(space, "web").keys().isdisjoint(pods["web"])
    assert "bystander" not in {each.name for each in lab.writes(run)}
    assert open_records(lab) == []
    assert_unseen(lab, [password, demo.password], check, run)


def test_every_run_takes_the_disks_back(lab, space, demo):
    for _ in range(2):
        demo.db.write("demo")
        assert succeeded(reset(lab, space))["namespaces"] == [
            {"name": space, "identical": True, "found": [], "left": []}
        ]
        demo.assert_golden()


@pytest.mark.parametrize("kind", ["csi", "hostpath"])
def test_rollback_brings_the_demo_back_with_its_disks_and_password(lab, space, snapshots, kind):
    snapshots.add_class()
    demo = Demo(lab, space, kind)
    demo.scale_up()
    demo.db.write("demo")
    password, extra = demo.db.change_password(), demo.add_workload()
    demo.delete_web()
    shown, database = objects_in(lab, space), dict(vars(demo.db))
    result = succeeded(reset(lab, space))
    demo.assert_golden()
    assert "lifeboat_allow_downtime" in refusal(roll_back(lab, result, allow_downtime=False))
    plan = succeeded(roll_back(lab, result, check=True))["plan_id"]

    succeeded(roll_back(lab, result, expect_plan=plan))

    vars(demo.db).update(database)
    assert objects_in(lab, space) == shown
    assert (demo.db.why_not_ready(), demo.db.writes(), demo.db.secret()) == ("", {"demo"}, password)
    assert lab.content(space, "extra") == extra.content
    assert open_records(lab) == []
    assert not succeeded(roll_back(lab, result))["changed"]


def test_the_next_demo_gets_no_disk_of_the_last(lab, space, demo):
    first = demo.add_workload()
    succeeded(reset(lab, space))

    assert demo.add_workload().volume != first.volume
    assert lab.disks.read(first.pv) == "of the demo"


def test_a_pvc_that_has_grown_and_a_statefulset_with_another_disk_are_made_again(lab, space, demo):
    demo.db.write("demo")
    lab.api.patch("storageclass", demo.db.storage_class, {"allowVolumeExpansion": True})
    succeeded(call("pvc_grow", lab.kubeconfig, namespaces=space, size="2Gi", timeout=40))
    shown = objects_in(lab, space)

    result = succeeded(reset(lab, space))

    demo.assert_golden()
    succeeded(roll_back(lab, result))
    assert objects_in(lab, space) == shown
    assert demo.db.writes() == {"demo"}


@pytest.mark.parametrize("is_gone", [True, False])
def test_a_namespace_that_the_demo_deleted_comes_back(lab, space, demo, is_gone):
    delete_namespace(lab, space)
    if is_gone:
        lab.api.wait_gone("namespace", space)
    succeeded(reset(lab, space, check=True))

    succeeded(reset(lab, space))

    demo.assert_golden()


def test_without_disks_only_what_differs_is_written(lab, space):
    for name in ("same", "changed", "deleted"):
        lab.api.create(manifest("ConfigMap", name, space, data={"key": "golden"}))
    lab.api.create(manifest("Secret", "fixed", space, immutable=True, stringData={"key": "golden"}))
    golden(lab, space)
    before = objects_in(lab, space)
    lab.api.patch("configmap", "changed", {"data": {"key": None, "other": "demo"}}, space)
    lab.api.delete("configmap", "deleted", space)
    lab.api.delete("secret", "fixed", space)
    lab.api.create(manifest("Secret", "fixed", space, immutable=True, stringData={"key": "demo"}))
    lab.api.create(manifest("ConfigMap", "added", space))

    result = succeeded(reset(lab, space))

    assert objects_in(lab, space) == before
    assert set(done(result)) == {space, "changed", "deleted", "fixed", "added"}
    mark = lab.mark()
    assert not succeeded(reset(lab, space))["changed"]
    assert [each for each in lab.writes(mark) if "leases" not in each.uri] == []


def test_it_fails_and_says_what_differs_if_something_writes_meanwhile(lab, space):
    lab.api.create(manifest("ConfigMap", "settings", space, data={"key": "golden"}))
    golden(lab, space)
    lab.api.create(manifest("ConfigMap", "added", space))

    def change(_):
        lab.api.patch("configmap", "settings", {"data": {"key": "other"}}, space)

    with lab.proxy() as proxy:
        proxy.on(lambda request: request.method == "DELETE" and request.path.endswith("/added"), after=change)
        result = reset(lab, space, proxy.kubeconfig, timeout=2)

    assert f"ConfigMap {space}/settings differs in data.key" in refusal(result)
    assert not result["namespaces"][0]["identical"]
    succeeded(reset(lab, space))
    assert open_records(lab) == []


def test_what_cannot_be_reset_is_refused_and_holds_no_other_namespace_back(lab, space):
    bare, guarded = lab.namespace(), lab.namespace()
    golden(lab, [space, guarded])
    succeeded(call("k8s_deletion_guard", lab.kubeconfig, namespaces=guarded))
    for name in (space, bare, guarded):
        lab.api.create(manifest("ConfigMap", "added", name))

    result = reset(lab, [space, bare, guarded, "kube-system", "lifeboat-system", f"{space}x"])

    causes = {each["name"]: each["detail"] for each in result["refusals"]}
    assert "no checkpoint" in causes[bare]
    assert "guarded" in causes[guarded]
    assert "system namespace" in causes["kube-system"]
    assert "system namespace" in causes["lifeboat-system"]
    assert f"Did you mean {space}" in causes[f"{space}x"]
    assert [bool(lab.api.get("configmap", "added", name)) for name in (space, bare, guarded)] == [False, True, True]
    assert "no checkpoint called 'goldn'. Did you mean golden" in refusal(reset(lab, space, snapshot_name="goldn"))


def test_a_checkpoint_that_has_lost_a_snapshot_changes_nothing(lab, space, demo):
    demo.db.write("demo")
    demo.recolour()
    snapshot = lab.api.list("volumesnapshot", space)[0]
    content = snapshot["status"]["boundVolumeSnapshotContentName"]
    lab.api.delete("volumesnapshot", snapshot["metadata"]["name"], space)
    lab.api.delete("volumesnapshotcontent", content)
    lab.api.wait_gone("volumesnapshotcontent", content)
    mark = lab.mark()

    assert f"no usable snapshot of {snapshot['spec']['source']['persistentVolumeClaimName']}" in refusal(
        reset(lab, space)
    )

    assert lab.writes(mark) == []
