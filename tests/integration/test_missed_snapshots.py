"""A run fails when a PVC that could have had a snapshot gets none, and that PVC keeps its old ones."""

import sys

import pytest

from in_process import call
from lab.adversaries import delete_owner
from lab.clouds.builder import cloud_claim
from repairs import assert_out_of_reach, delete_claims, delete_volumes, lose_volume, rebind, refusal, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")


@pytest.fixture
def aws(lab, space):
    lab.clouds.aws.rate_limits = False
    return lab.clouds.aws


def nightly(lab, space, **options):
    options = {"namespaces": space, "keep_last": 1, "snapshot_reuse_minutes": 0} | options
    return call("cloud_disk_snapshot", lab.kubeconfig, **options)


def test_a_second_class_without_a_default_fails_the_nightly_run(lab, space, snapshots):
    snapshots.add_class(name="fast")
    claim = lab.claim(space, "data")
    succeeded(nightly(lab, space))
    snapshots.add_class(name="cheap")
    assert "one of: cheap, fast" in refusal(nightly(lab, space))
    assert "one of: cheap, fast" in refusal(nightly(lab, space, keep_last=None, check=True))
    assert list(snapshots.stored().values()) == [claim.content]
    succeeded(nightly(lab, space, snapshot_class="fast"))


def test_a_class_that_has_gone_fails_it_and_storage_without_snapshots_does_not(lab, space, snapshots, aws):
    name = snapshots.add_class()
    claim = lab.claim(space, "data")
    lab.claim(space, "shared", "nfs"), cloud_claim(lab, aws, space, "other", pod=False)
    succeeded(nightly(lab, space))
    lab.api.delete("volumesnapshotclass", name)
    assert [each["name"] for each in nightly(lab, space)["refusals"]] == [claim.volume]


def test_a_schedule_that_can_take_no_snapshot_at_all_fails(lab, space, snapshots):
    lab.claim(space, "data")
    assert "can have one" in refusal(nightly(lab, space))
    succeeded(nightly(lab, space, keep_last=None))


@pytest.mark.parametrize("state", ["Terminating", "Lost"])
def test_a_pvc_that_is_in_no_state_for_a_snapshot_fails_it(lab, space, snapshots, state):
    snapshots.add_class()
    claim, _ = lab.claim(space, "data"), lab.claim(space, "fine")
    if state == "Lost":
        lose_volume(lab, claim)
    else:
        lab.deployment(space, "app", claim)
        delete_claims(lab, [claim])
    assert "was not taken" in refusal(nightly(lab, space, keep_last=None))
    assert len(snapshots.stored()) == 1


def test_a_repair_does_not_go_on_without_its_snapshot_for_want_of_a_default_class(lab, space, snapshots):
    snapshots.add_class(name="fast"), snapshots.add_class(name="cheap")
    delete_volumes(lab, [lab.claim(space, "data")])
    message = refusal(rebind(lab, namespaces=space))
    assert "one of: cheap, fast" in message
    assert "lifeboat_snapshot=false" in message
    succeeded(rebind(lab, namespaces=space, snapshot_class="fast"))
    assert len(snapshots.stored()) == 1


@pytest.mark.parametrize("cause", ["credentials", "sdk", "never ready", "failed"])
def test_a_cloud_snapshot_that_is_not_made_fails_it_and_the_old_ones_stay(lab, space, aws, monkeypatch, cause):
    cloud_claim(lab, aws, space, "data", pod=False)
    old = {succeeded(nightly(lab, space, keep_last=None))["snapshots"][0]["id"] for _ in range(2)}
    if cause == "credentials":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    elif cause == "sdk":
        monkeypatch.setitem(sys.modules, "boto3", None)
    elif cause == "failed":
        aws.inject("create_snapshot", "fail")
    else:
        aws.hold()
    refusal(nightly(lab, space, snapshot_timeout=1))
    assert old <= {snapshot.id for snapshot in aws.snapshots()}


@pytest.mark.parametrize("options", [{"wait": False}, {"cloud": False}, {"snapshot": False}])
def test_retention_that_cannot_be_carried_out_fails(lab, space, aws, options):
    cloud_claim(lab, aws, space, "data", pod=False)
    assert "deleted" in refusal(nightly(lab, space, **options))


def test_a_renamed_pvc_whose_snapshot_fails_keeps_those_from_under_its_former_name(lab, space, aws):
    renamed = cloud_claim(lab, aws, space, "data", pod=False)
    old = {succeeded(nightly(lab, space, keep_last=None))["snapshots"][0]["id"] for _ in range(2)}
    succeeded(rebind(lab, claims=renamed.claim.ref, to_claim=f"{space}/archive", snapshot=False))
    cloud_claim(lab, aws, space, "data", pod=False)
    aws.inject("create_snapshot", "deny", times=None, match=renamed.disk.id)
    refusal(nightly(lab, space))
    assert {snapshot.id for snapshot in aws.snapshots(renamed.disk)} == old


def test_a_pvc_whose_owner_is_going_gets_its_snapshot_and_stays_safe(lab, space, snapshots):
    snapshots.add_class()
    claim = lab.claim(space, "data")
    lab.deployment(space, "app", claim)
    let_go = delete_owner(lab, space, ("pvc", claim.name))

    lab.playbook("protect", lifeboat_namespaces=space).succeeded()
    mark = lab.mark()
    succeeded(nightly(lab, space, keep_last=None, check=True))
    assert not succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space))["changed"]
    assert lab.writes(mark) == []
    succeeded(nightly(lab, space, keep_last=None))

    assert list(snapshots.stored().values()) == [claim.content] * 2
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    let_go()
    lab.api.delete("deployment", "app", space)
    assert_out_of_reach(lab, claim)
