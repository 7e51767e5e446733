"""A node formats a raw device that it is asked to mount. Where the mode is a guess, the data has a snapshot first."""

import pytest

from in_process import call
from lab.clouds.builder import cloud_claim, left_behind
from lab.sidecars import RAW
from lab.storage import claim_spec
from repairs import assert_pod_sees, rebind, refusal, release, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")
KINDS = {"aws": "ebs", "gcp": "gce", "azure": "azure"}
BYTES = f"{RAW}a database's own pages"


def adopt(lab, space, **options):
    return call("pv_adopt", lab.kubeconfig, namespaces=space, timeout=120, **options)


def waiting_claim(lab, space, **spec):
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    lab.api.create(claim | {"spec": claim_spec("absent") | spec}, space)


def contents(cloud):
    return [snapshot.content for snapshot in cloud.snapshots()]


def forget(lab, space):
    claim = lab.bound(space, "data")
    release(lab, claim)
    lab.api.delete("pv", claim.volume)
    lab.api.wait_gone("pv", claim.volume)


@pytest.fixture
def aws(lab, space):
    lab.storage_class("ebs")
    lab.clouds.aws.rate_limits = False
    return lab.clouds.aws


@pytest.mark.parametrize("name", KINDS)
def test_an_adopted_raw_disk_that_a_waiting_pod_formats_has_a_snapshot(lab, space, name):
    cloud = lab.clouds[name]
    lab.storage_class(KINDS[name])
    left_behind(cloud, space, "data", content=BYTES)
    lab.deployment(space, "app", "data", wait=False)
    succeeded(adopt(lab, space, check=True))
    assert cloud.writes == []

    result = succeeded(adopt(lab, space))

    assert_pod_sees(lab, space, "app", ["an empty file system"])
    assert contents(cloud) == [BYTES]
    assert f"The volume mode of {space}/data is a guess" in " ".join(result["notes"])
    assert not succeeded(adopt(lab, space))["changed"]


@pytest.mark.parametrize(("spec", "snapshots"), [({}, [BYTES]), ({"volumeMode": "Block"}, [])])
def test_a_waiting_pvc_proves_no_file_system_and_a_block_one_formats_nothing(lab, space, aws, spec, snapshots):
    left_behind(aws, space, "data", content=BYTES)
    waiting_claim(lab, space, **spec)
    succeeded(adopt(lab, space))
    assert contents(aws) == snapshots


def test_a_disk_whose_snapshot_fails_gets_no_pv_unless_the_user_goes_without(lab, space, aws):
    disk = left_behind(aws, space, "data")
    aws.inject("create_snapshot", "deny", times=None)
    assert "lifeboat_snapshot=false" in refusal(adopt(lab, space))
    assert (lab.api.list("pvc", space), lab.api.get("pv", disk.name)) == ([], None)
    assert "no way back" in " ".join(succeeded(adopt(lab, space, snapshot=False))["notes"])
    assert lab.content(space, "data") == disk.content


def test_a_disk_that_takes_anothers_place_has_a_snapshot_also_after_a_failed_try(lab, space, aws):
    left_behind(aws, space, "data", content=BYTES)
    newer = lab.dynamic_claim(space, "data", lab.storage_class("ebs"))
    aws.inject("create_snapshot", "deny")
    refusal(adopt(lab, space, allow_replace=True))
    assert lab.content(space, "data") == newer.content
    succeeded(adopt(lab, space, allow_replace=True))
    assert (lab.content(space, "data"), contents(aws)) == (BYTES, [BYTES])


def test_no_snapshot_turns_the_guess_into_a_fact_and_retention_keeps_the_first(lab, space, aws):
    left_behind(aws, space, "data", content=BYTES)
    succeeded(adopt(lab, space))
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, keep_last=1, snapshot_reuse_minutes=0))
    assert contents(aws) == [BYTES, BYTES]
    forget(lab, space)
    waiting_claim(lab, space, volumeMode="Block")
    succeeded(adopt(lab, space))
    assert lab.bound(space, "data").pv["spec"]["volumeMode"] == "Block"


def test_a_recorded_file_system_is_no_guess(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False, policy="Retain")
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space))
    forget(lab, space)
    assert "guess" not in " ".join(succeeded(adopt(lab, space))["notes"])
    assert len(aws.snapshots()) == 1


def test_another_tools_snapshot_of_another_disk_is_not_left_as_the_only_copy(lab, space, aws):
    claim = cloud_claim(lab, aws, space, "data", pod=False).claim
    theirs = aws.create_snapshot(aws.create_disk(content=BYTES))
    result = succeeded(rebind(lab, claims=claim.ref, from_snapshot=True, snapshot_name=theirs.id))
    aws.delete_snapshot(theirs)
    assert BYTES in contents(aws)
    assert "is a guess" in " ".join(result["notes"])


def test_a_snapshot_of_a_block_device_is_not_restored_for_a_file_system(lab, space, aws):
    raw = cloud_claim(lab, aws, space, "raw", pod=False, extra={"spec": {"volumeMode": "Block"}}).claim
    claim = cloud_claim(lab, aws, space, "data", pod=False).claim
    [snapshot] = succeeded(call("cloud_disk_snapshot", lab.kubeconfig, claims=raw.ref))["snapshots"]
    assert "raw block device" in refusal(
        rebind(lab, claims=claim.ref, from_snapshot=True, snapshot_name=snapshot["id"])
    )
    assert lab.content(space, "data") == claim.content


def test_the_runbooks_way_back_from_a_formatted_disk(lab, space, aws):
    disk = left_behind(aws, space, "data", content=BYTES)
    succeeded(adopt(lab, space))
    aws.write(disk, "an empty file system")
    [snapshot] = aws.snapshots()
    [made] = succeeded(call("cloud_disk_restore", lab.kubeconfig, snapshot_name=snapshot.id))["disks"]
    release(lab, lab.bound(space, "data"))
    waiting_claim(lab, space, volumeMode="Block")
    succeeded(call("pv_adopt", lab.kubeconfig, disks=made["id"], to_claim=f"{space}/data"))
    assert lab.content(space, "data") == BYTES
