"""An application that was applied again runs on an empty disk, and gets its old one back."""

import os
from unittest import mock

import pytest
from role_links import run_chain
from secrecy import LOUD, assert_unseen
from verdicts import found

from in_process import call
from lab.applications import encoded
from lab.examples import manifest
from lab.incidents.applied_again import build
from repairs import assert_pod_sees, open_records, rebind, refusal, succeeded

CONSENT = {"allow_replace": True, "allow_downtime": True}


def disks(lab, space):
    """By content, the name, policy and PVC of each PV."""
    volumes = [pv for pv in lab.api.list("pv") if pv["spec"].get("claimRef", {}).get("namespace") == space]
    facts = [(pv["metadata"]["name"], pv["spec"]["persistentVolumeReclaimPolicy"]) for pv in volumes]
    contents = [lab.disks.read(pv) for pv in volumes]
    assert len(set(contents)) == len(volumes), "Two PVs name one disk."
    return dict(zip(contents, facts, strict=True))


def test_the_old_disk_comes_back_the_newer_is_kept_and_rollback_swaps_them(lab, space):
    old, newer = build(lab, space)
    lab.api.create(manifest("Secret", "db", space, data={"password": encoded("correct-horse")}))
    lab.api.patch("pv", newer.volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    finding = found(lab, space, "pv_superseded", "runs without the earlier data")
    assert (finding["name"], finding["data"]) == (old.volume, {"newer_volume": newer.volume})
    assert f"lifeboat_volumes={old.volume} -e lifeboat_allow_replace=true" in finding["next"]

    pods = lab.pod_uids(space)
    assert "lifeboat_allow_replace=true" in refusal(rebind(lab, volumes=old.volume, allow_downtime=True))
    assert "lifeboat_allow_downtime=true" in refusal(rebind(lab, volumes=old.volume, allow_replace=True))
    assert not succeeded(rebind(lab, namespaces=space, **CONSENT))["changed"], "The old PV was not named."
    mark = lab.mark()
    assert succeeded(run_chain("pv_rebind", lab.kubeconfig, check=True, volumes=old.volume, **CONSENT))["changed"]
    assert (lab.writes(mark), lab.pod_uids(space)) == ([], pods)

    variables = {f"lifeboat_{name}": value for name, value in CONSENT.items()}
    run = lab.playbook("recover", args=LOUD, lifeboat_volumes=old.volume, **variables).succeeded()

    assert_pod_sees(lab, space, "db", [old.content])
    keeper, keeper_policy = disks(lab, space)[newer.content]
    assert (keeper_policy, lab.api.get("pvc", old.name, space)["metadata"]["uid"]) == ("Retain", newer.uid)
    assert keeper in " ".join(run.report["notes"])
    assert_unseen(lab, ["correct-horse"], run)
    assert not succeeded(rebind(lab, volumes=old.volume, **CONSENT))["changed"]
    assert "Gone from the cluster" not in str(succeeded(rebind(lab, namespaces=space))["notes"])

    undo = {"operation": run.report["operation"], "allow_downtime": True}
    succeeded(call("k8s_recovery_journal", lab.kubeconfig, **undo))

    assert_pod_sees(lab, space, "db", [newer.content])
    lab.api.wait_gone("pv", keeper)
    assert disks(lab, space) == {old.content: (old.volume, "Retain"), newer.content: (newer.volume, "Retain")}
    assert found(lab, space, "pv_superseded")["name"] == old.volume
    assert open_records(lab) == []


def test_an_old_disk_that_cannot_serve_or_one_of_several_is_refused(lab, space):
    claim = lab.claim(space, "data", size_gib=2)
    for name in ("small", "other"):
        lab.volume(f"{space}-{name}", content=name, policy="Retain", reserved_for=(space, "data"))
    assert "the claim asks for 2Gi, and the volume has 1Gi" in refusal(rebind(lab, volumes=f"{space}-small", **CONSENT))
    assert "several earlier PVs" in refusal(rebind(lab, volumes=[f"{space}-small", f"{space}-other"], **CONSENT))
    assert lab.content(space, "data") == claim.content


@pytest.mark.full
def test_an_old_disk_that_the_cloud_has_lost_stops_no_pod(lab, space):
    old, newer = build(lab, space, "ebs")
    aws, pods = lab.clouds.aws, lab.pod_uids(space)
    aws.delete_disk(aws.disk(aws.locate(old.pv)))
    with mock.patch.dict(os.environ, aws.env):
        assert "has lost its disk" in refusal(rebind(lab, volumes=old.volume, **CONSENT))
    assert (lab.pod_uids(space), lab.content(space, old.name)) == (pods, newer.content)
