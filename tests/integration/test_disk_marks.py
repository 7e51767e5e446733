"""A disk's marks follow its PVC, so that `adopt` gives each PVC its present disk when the cluster is lost."""

import json
import time

import pytest

from in_process import call, done
from lab import wait_until
from lab.clouds.builder import left_behind
from repairs import JOURNAL, delete_claims, open_records, rebind, refusal, release, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")
KINDS = {"aws": "ebs", "gcp": "gce", "azure": "azure"}
EVERY_CLOUD = pytest.mark.parametrize("name", KINDS)


@pytest.fixture
def name():
    return "aws"


@pytest.fixture
def cloud(lab, space, name):
    lab.clouds[name].rate_limits = False
    return lab.clouds[name]


@pytest.fixture
def provide(lab, space, cloud):
    """Has the driver make a PVC's disk."""
    storage_class = lab.storage_class(KINDS[cloud.name], policy="Retain")
    return lambda claim, content: lab.dynamic_claim(space, claim, storage_class, content=content)


def adopt(lab, **options):
    return call("pv_adopt", lab.kubeconfig, timeout=120, **options)


def protect(lab, **options):
    return succeeded(call("cloud_disk_snapshot", lab.kubeconfig, **options))


def move(lab, source, target, **options):
    return succeeded(rebind(lab, claims=source, to_claim=target, **options))


def undo(lab, result):
    return succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=result["operation"], state="undone"))


def handle(claim):
    return claim.pv["spec"]["csi"]["volumeHandle"]


def lose_the_cluster(lab, *namespaces):
    """Only the clouds know anything afterwards."""
    volumes = [pv for pv in lab.api.list("pv") if pv["spec"].get("claimRef", {}).get("namespace") in namespaces]
    names = [pv["metadata"]["name"] for pv in volumes]
    for volume in names:
        lab.api.patch("pv", volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    for namespace in namespaces:
        for claim in lab.api.list("pvc", namespace):
            lab.api.delete("pvc", claim["metadata"]["name"], namespace)
    for volume in names:
        lab.api.delete("pv", volume)
    for record in lab.api.list("configmap", JOURNAL):
        lab.api.delete("configmap", record["metadata"]["name"], JOURNAL)
    wait_until(lambda: not any(lab.api.get("pv", volume) for volume in names), "the PVs to go")
    wait_until(lambda: not any(lab.api.list("pvc", namespace) for namespace in namespaces), "the PVCs to go")


def after_the_loss(lab, space):
    """What each PVC holds once the cluster has been lost and its disks adopted."""
    lose_the_cluster(lab, space)
    succeeded(adopt(lab, namespaces=space))
    names = [claim["metadata"]["name"] for claim in lab.api.list("pvc", space)]
    return {claim: lab.content(space, claim) for claim in names}


def swap_names(lab, space, provide, **options):
    provide("data", "retired"), provide("data-new", "present")
    move(lab, f"{space}/data", f"{space}/data-old", **options)
    return move(lab, f"{space}/data-new", f"{space}/data", **options)


@EVERY_CLOUD
def test_renamed_pvcs_get_their_present_disks(lab, space, provide):
    swap_names(lab, space, provide)
    assert after_the_loss(lab, space) == {"data": "present", "data-old": "retired"}


@pytest.mark.parametrize("name", ["gcp"])
def test_a_long_name_with_dots_in_another_namespace_fits_googles_labels(lab, space, provide):
    other, long = lab.namespace(), "db.example.org-" + "x" * 150
    provide("data", "rows")
    move(lab, f"{space}/data", f"{other}/{long}", snapshot=False)
    assert after_the_loss(lab, other) == {long: "rows"}
    move(lab, f"{other}/{long}", f"{other}/{'y' * 63}", snapshot=False)
    assert after_the_loss(lab, other) == {"y" * 63: "rows"}
    assert "No disk is marked" in refusal(adopt(lab, namespaces=space))


def test_check_mode_shows_the_marking_and_a_second_run_marks_nothing(lab, space, cloud, provide):
    claim = provide("data", "rows")
    options = {"volumes": claim.volume, "to_claim": f"{space}/moved", "snapshot": False}
    assert "mark_disk" in [action["action"] for action in succeeded(rebind(lab, check=True, **options))["actions"]]
    assert cloud.writes == []
    assert done(succeeded(rebind(lab, **options)), "mark_disk") == [claim.volume]
    assert not succeeded(rebind(lab, **options))["changed"]
    assert len(cloud.writes) == 1


def test_a_marking_that_broke_off_is_finished_by_the_same_command(lab, space, cloud, provide):
    provide("data", "rows")
    cloud.inject("tag", "error", times=None)
    assert "InternalError" in refusal(rebind(lab, claims=f"{space}/data", to_claim=f"{space}/moved"))
    cloud.clear_faults()
    move(lab, f"{space}/data", f"{space}/moved")
    assert open_records(lab) == []
    assert after_the_loss(lab, space) == {"moved": "rows"}


def test_a_rename_that_is_rolled_back_is_marked_back(lab, space, provide):
    provide("data", "rows")
    result = move(lab, f"{space}/data", f"{space}/moved")
    protect(lab, namespaces=space, snapshot_reuse_minutes=0)
    undo(lab, result)
    assert after_the_loss(lab, space) == {"data": "rows"}


def test_a_rename_onto_the_name_of_a_deleted_pvc_retires_that_ones_disk(lab, space, provide):
    release(lab, provide("data", "retired"))
    provide("data-new", "present")
    move(lab, f"{space}/data-new", f"{space}/data")
    assert after_the_loss(lab, space) == {"data": "present"}


def restored(lab, space, provide, **options):
    claim = provide("data", "good")
    protect(lab, namespaces=space, snapshot_name="good", **options)
    lab.disks.write(claim.pv, "damaged")
    return succeeded(rebind(lab, claims=claim.ref, from_snapshot=True, snapshot_name="good", **options))


@EVERY_CLOUD
def test_a_restore_retires_the_disk_that_it_replaces(lab, space, provide):
    restored(lab, space, provide)
    assert after_the_loss(lab, space) == {"data": "good"}


def test_the_rollback_of_a_restore_retires_the_restored_disk(lab, space, provide):
    undo(lab, restored(lab, space, provide))
    assert after_the_loss(lab, space) == {"data": "damaged"}


def test_a_retired_disk_is_given_only_by_name_even_if_it_is_the_last(lab, space, cloud, provide):
    restored(lab, space, provide)
    present = handle(lab.bound(space, "data"))
    lose_the_cluster(lab, space)
    cloud.delete_disk(present)
    [old] = cloud.disks()
    assert f"lifeboat_disks={old.id}" in refusal(adopt(lab, namespaces=space))
    succeeded(adopt(lab, disks=old.id))
    assert after_the_loss(lab, space) == {"data": "damaged"}


@EVERY_CLOUD
def test_a_restore_through_a_volume_snapshot_marks_the_real_pvc(lab, space, provide, name):
    restored(lab, space, provide, snapshot_class=lab.snapshotter.add_class(KINDS[name]))
    assert after_the_loss(lab, space) == {"data": "good"}


def test_without_credentials_a_restored_disk_is_a_rival_and_adopt_does_not_choose(lab, space, cloud, provide):
    result = restored(lab, space, provide, snapshot_class=lab.snapshotter.add_class("ebs"), cloud=False)
    assert cloud.requests == []
    lose_the_cluster(lab, space)
    assert f"Several disks were made for PersistentVolumeClaim {space}/data" in refusal(adopt(lab, namespaces=space))
    assert lab.api.list("pvc", space) == []
    assert "was not marked" in " ".join(result["notes"])


def test_protect_retires_the_disk_that_a_restore_without_credentials_has_replaced(lab, space, provide):
    restored(lab, space, provide, snapshot_class=lab.snapshotter.add_class("ebs"), cloud=False)
    protect(lab, claims=f"{space}/data")
    assert not protect(lab, claims=f"{space}/data")["changed"]
    assert after_the_loss(lab, space) == {"data": "good"}


def test_a_disk_with_only_a_temporary_name_stops_the_adoption_of_those_that_it_may_replace(lab, space, cloud, provide):
    left_behind(cloud, space, "data", content="replaced")
    present = left_behind(cloud, space, "lifeboat-restore-" + "0" * 20, content="present")
    assert f"lifeboat_disks={present.id}" in refusal(adopt(lab, claims=f"{space}/data"))
    assert lab.api.list("pvc", space) == []
    succeeded(adopt(lab, disks=present.id, to_claim=f"{space}/data"))
    succeeded(adopt(lab, namespaces=space))
    assert lab.content(space, "data") == "present"


def test_an_earlier_disk_that_is_put_back_retires_the_newer_one(lab, space, provide):
    earlier = provide("data", "the old rows")
    release(lab, earlier)
    provide("data", "empty")
    succeeded(rebind(lab, volumes=earlier.volume, allow_replace=True))
    assert after_the_loss(lab, space) == {"data": "the old rows"}


def test_an_adoption_in_place_of_a_newer_disk_retires_it_until_it_gets_a_pvc(lab, space, cloud, provide):
    left_behind(cloud, space, "data", content="the old rows")
    provide("data", "a few new rows")
    result = succeeded(adopt(lab, namespaces=space, allow_replace=True))
    succeeded(rebind(lab, volumes=done(result, "keep_volume")))
    assert after_the_loss(lab, space) == {"data": "the old rows", "data-replaced": "a few new rows"}


@EVERY_CLOUD
def test_a_disk_that_is_adopted_under_another_name_keeps_that_name(lab, space, cloud, provide):
    disk = left_behind(cloud, space, "data", content="rows")
    options = {"disks": disk.id, "to_claim": f"{space}/archive"}
    succeeded(adopt(lab, **options))
    assert not succeeded(adopt(lab, **options))["changed"]
    assert after_the_loss(lab, space) == {"archive": "rows"}
    assert disk.tags.items() <= cloud.disk(disk).tags.items()


def test_a_rebuild_from_snapshots_retires_the_kept_disk(lab, space, provide, tmp_path):
    claim = provide("data", "golden")
    spec = {
        key: lab.api.get("pvc", "data", space)["spec"][key] for key in ("accessModes", "resources", "storageClassName")
    }
    manifest = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": space}}
    (path := tmp_path / "app.json").write_text(json.dumps(manifest | {"spec": spec}))
    protect(lab, namespaces=space, snapshot_name="golden")
    lab.disks.write(claim.pv, "scribbles")
    succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(path)]))
    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], snapshot_name="golden"))
    assert after_the_loss(lab, space) == {"data": "golden"}


def test_where_tags_are_denied_a_snapshot_records_the_new_name(lab, space, cloud, provide):
    cloud.inject("tag", "deny", times=None)
    swap_names(lab, space, provide)
    assert after_the_loss(lab, space) == {"data": "present", "data-old": "retired"}


def test_a_rename_without_credentials_names_the_command_that_marks_the_disk(lab, space, provide):
    result = swap_names(lab, space, provide, cloud=False)
    assert f"lifeboat.k8s.protect -e lifeboat_claims={space}/data`" in " ".join(result["notes"])
    for snapshot in protect(lab, namespaces=space)["snapshots"]:
        lab.clouds.aws.delete_snapshot(snapshot["id"])
    assert after_the_loss(lab, space) == {"data": "present", "data-old": "retired"}


def test_adopt_says_which_disk_each_pvc_gets_and_what_it_cannot_know(lab, space, cloud, provide):
    disk = left_behind(cloud, space, "data")
    notes = " ".join(succeeded(adopt(lab, namespaces=space, check=True))["notes"])
    assert f"{space}/data gets {disk.id}" in notes
    assert "without the cloud's credentials" in notes


def test_a_restore_does_not_take_the_snapshot_of_a_disk_that_the_pvc_has_left(lab, space, provide):
    swap_names(lab, space, provide)
    lose_the_cluster(lab, space)
    assert "a disk that it has left" in refusal(rebind(lab, claims=f"{space}/data", from_snapshot=True))


def test_a_snapshot_from_before_a_rename_is_not_reused_for_the_new_name(lab, space, provide):
    provide("data", "rows")
    move(lab, f"{space}/data", f"{space}/moved")
    assert [each["claim"] for each in protect(lab, namespaces=space)["snapshots"]] == [f"{space}/moved"]


def test_a_rename_retires_the_disk_of_a_pv_that_is_kept_released(lab, space, provide):
    release(lab, earlier := provide("data", "retired"))
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    lab.api.wait_for("pv", earlier.volume, until="Available")
    provide("data-new", "present")
    move(lab, f"{space}/data-new", f"{space}/data")
    assert after_the_loss(lab, space) == {"data": "present"}


@EVERY_CLOUD
def test_the_disk_that_is_restored_for_a_released_pv_is_marked_for_its_pvc(lab, space, cloud, provide):
    claim = provide("data", "good")
    protect(lab, namespaces=space, snapshot_name="good")
    lab.disks.write(claim.pv, "damaged")
    release(lab, claim)
    succeeded(rebind(lab, claims=claim.ref, from_snapshot=True, snapshot_name="good"))
    assert ":released:" not in str(cloud.writes)
    assert after_the_loss(lab, space) == {"data": "good"}


@pytest.mark.parametrize("called", [{}, {"snapshot_name": "nightly"}], ids=["newest", "named"])
def test_a_restore_does_not_take_the_snapshot_of_a_released_pv_that_the_pvc_had_before(lab, space, provide, called):
    release(lab, earlier := provide("data", "last year's rows"))
    provide("data", "today's rows")
    protect(lab, claims=f"{space}/data", retain=False, **called)
    time.sleep(1.1)  # One run snapshots both disks, in any order.
    protect(lab, volumes=earlier.volume, **called)
    lose_the_cluster(lab, space)
    succeeded(rebind(lab, claims=f"{space}/data", from_snapshot=True, **called))
    assert lab.content(space, "data") == "today's rows"


def test_a_restore_does_not_choose_between_the_snapshots_of_two_released_pvs(lab, space, provide):
    release(lab, provide("data", "last year's rows"))
    release(lab, last := provide("data", "today's rows"))
    [wanted] = [each["id"] for each in protect(lab, namespaces=space)["snapshots"] if handle(last) in str(each)]
    lose_the_cluster(lab, space)
    assert wanted in refusal(rebind(lab, claims=last.ref, from_snapshot=True))
    succeeded(rebind(lab, claims=last.ref, from_snapshot=True, snapshot_name=wanted))
    assert lab.content(space, "data") == "today's rows"


def test_a_rename_retires_the_disk_of_a_pv_that_is_reserved_for_the_new_name(lab, space, provide):
    lab.pod(space, "db", earlier := provide("data", "retired"))
    delete_claims(lab, [earlier])
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    lab.api.delete("pod", "db", space)
    lab.api.wait_gone("pvc", "data", space)
    provide("data-new", "present")
    move(lab, f"{space}/data-new", f"{space}/data")
    assert after_the_loss(lab, space) == {"data": "present"}
