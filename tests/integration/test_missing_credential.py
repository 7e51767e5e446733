"""Disks on two clouds, and no credential for AWS. The lab's environment turns the metadata service off."""

import pytest

from in_process import call, done
from lab.clouds.builder import cloud_claim, left_behind
from repairs import assert_healthy, delete_claims, delete_volumes, policy, rebind, refusal, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")


@pytest.fixture
def staged(lab, space):
    return [cloud_claim(lab, lab.clouds[name], space, name, pod=False) for name in ("aws", "gcp")]


@pytest.fixture
def sign_out(monkeypatch):
    return lambda: [monkeypatch.delenv(name) for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]


def snapshots(lab, space, **options):
    return call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, **options)


def test_recover_repairs_the_other_clouds_pvs_and_those_of_no_cloud(lab, space, staged, sign_out):
    on_aws, *others = [*(each.claim for each in staged), lab.claim(space, "share", "nfs")]
    delete_volumes(lab, [on_aws, *others])
    sign_out()

    result = rebind(lab, namespaces=space)

    assert [each["name"] for each in result["refusals"]] == [on_aws.volume]
    assert "credentials" in refusal(result)
    assert policy(lab, on_aws) == "Retain"
    assert_healthy(lab, others)


def test_the_other_clouds_snapshots_are_taken_listed_and_deleted(lab, space, staged, sign_out):
    sign_out()
    for state in ("present", "list", "absent"):
        result = snapshots(lab, space, state=state, snapshot_name="nightly")
        assert "credentials" in refusal(result)
        assert [each["cloud"] for each in result["snapshots"]] == ["gcp"]
    assert lab.clouds.gcp.snapshots() == []


def test_a_pvc_that_is_only_in_the_other_clouds_snapshot_is_restored(lab, space, staged, sign_out):
    lost = staged[1]
    succeeded(snapshots(lab, space, snapshot_name="nightly"))
    delete_claims(lab, [lost.claim])
    lab.api.wait_gone("pv", lost.claim.volume)
    sign_out()

    disks = call("cloud_disk_restore", lab.kubeconfig, claims=[lost.claim.ref, f"{space}/unknown"], check=True)
    result = rebind(lab, namespaces=space, from_snapshot=True, snapshot_name="nightly")

    [unknown] = disks["refusals"]
    assert (unknown["name"], "credentials" in unknown["detail"], disks["changed"]) == ("unknown", True, True)
    assert "credentials" in refusal(result)
    assert lab.content(space, "gcp") == lost.claim.content


def test_adopt_takes_the_other_clouds_disks_and_calls_none_missing(lab, space, sign_out):
    for name, kind in (("aws", "ebs"), ("gcp", "gce")):
        lab.storage_class(kind)
        left_behind(lab.clouds[name], space, name)
    sign_out()

    result = call("pv_adopt", lab.kubeconfig, claims=[f"{space}/aws", f"{space}/gcp"])

    assert ("credentials" in refusal(result), "No disk is marked" in result["msg"]) == (True, False)
    assert done(result, "create_claim") == ["gcp"]
    assert lab.content(space, "gcp") == f"data of {space}/gcp"
