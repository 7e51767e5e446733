"""`recover`, `restore` and `protect` on the three simulated clouds."""

import pytest

from in_process import call, done
from lab.clouds.builder import cloud_claim
from repairs import (
    assert_healthy,
    assert_pod_sees,
    check_run_and_repeat,
    delete_claims,
    delete_volumes,
    open_records,
    policy,
    rebind,
    refusal,
    succeeded,
)

pytestmark = [pytest.mark.core(order=16), pytest.mark.usefixtures("cloud_environment")]


@pytest.mark.full
def test_gke_volumes_are_snapshotted_and_rescued_and_restore_brings_the_content_back(lab, space):
    gcp = lab.clouds.gcp
    zonal, regional = cloud_claim(lab, gcp, space, "zonal"), cloud_claim(lab, gcp, space, "regional", regional=True)
    claims, other = [zonal.claim, regional.claim], lab.claim(space, "other", "nfs")
    delete_volumes(lab, claims)

    lab.playbook("recover_gke", lifeboat_namespaces=space, lifeboat_snapshot_name="Before").succeeded()

    assert_healthy(lab, claims, same_uid=True)
    assert sorted(snapshot.content for snapshot in gcp.snapshots()) == sorted(claim.content for claim in claims)
    for disk in (zonal.disk, regional.disk):
        gcp.write(disk, "damaged")

    variables = {"lifeboat_snapshot_name": "before", "lifeboat_allow_downtime": True}
    run = check_run_and_repeat(lab, "restore", [other], lifeboat_claims=[claim.ref for claim in claims], **variables)

    assert_healthy(lab, claims, same_uid=True)
    for claim in claims:
        assert_pod_sees(lab, space, claim.name, [claim.content])
    assert [disk.content for disk in gcp.disks()].count("damaged") == 2
    assert sorted(disk.regional for disk in gcp.disks()) == [False, False, True, True]
    assert any(zonal.disk.id in note for note in run.report["notes"])


def test_eks_a_disk_deleted_behind_a_bound_claim_is_found_and_restored(lab, space):
    aws = lab.clouds.aws
    saved, unsaved, binned = (cloud_claim(lab, aws, space, name, "in-tree") for name in ("saved", "unsaved", "binned"))
    cloud_claim(lab, aws, space, "healthy", pod=False)
    assert saved.claim.pv["spec"]["awsElasticBlockStore"]["volumeID"].startswith("aws://")
    aws.create_snapshot(saved.disk, "nightly")
    aws.delete_disk(saved.disk)
    aws.delete_disk(unsaved.disk)
    aws.delete_disk(binned.disk, recycle=True)

    cautious = rebind(lab, namespaces=space)
    assert "lifeboat_allow_restore" in refusal(cautious)
    assert done(cautious, "undelete_disk") == [binned.claim.volume]

    run = lab.playbook(
        "recover_eks", lifeboat_namespaces=space, lifeboat_allow_restore=True, lifeboat_allow_downtime=True
    )

    assert run.rc != 0
    [refused] = run.report["refusals"]
    assert "It has no snapshot" in refused["detail"]
    assert "The choices left" in refused["detail"]
    assert policy(lab, unsaved.claim) == "Retain"
    assert_healthy(lab, [saved.claim, binned.claim], same_uid=True)
    assert_pod_sees(lab, space, "saved", [saved.claim.content])
    assert not succeeded(rebind(lab, claims=saved.claim.ref, allow_restore=True, allow_downtime=True))["changed"]


@pytest.mark.full
def test_aks_snapshot_and_restore_in_any_letter_case_and_into_another_group(lab, space):
    azure = lab.clouds.azure
    azure.add_group("backups")
    disk = azure.create_disk(content="x")
    shouting = {"spec": {"csi": {"volumeHandle": disk.id.upper()}}}
    claim = cloud_claim(lab, azure, space, "data", extra=shouting).claim
    assert "/MC_" in claim.pv["spec"]["csi"]["volumeHandle"]
    variables = {"lifeboat_namespaces": space, "lifeboat_azure": {"resource_group": "backups"}}

    lab.playbook("protect", **variables).succeeded()
    azure.write(disk, "damaged")
    lab.playbook("restore", lifeboat_allow_downtime=True, **variables).succeeded()

    assert_pod_sees(lab, space, "data", [claim.content])
    assert "/resourcegroups/backups/" in lab.api.get("pv", claim.volume)["spec"]["csi"]["volumeHandle"].lower()
    assert azure.disk(disk.id).content == "damaged"


@pytest.mark.parametrize("name", ["aws", *(pytest.param(n, marks=pytest.mark.full) for n in ("gcp", "azure"))])
def test_restore_when_claim_volume_disk_and_journal_are_all_gone(lab, space, name):
    cloud = lab.clouds[name]
    staged = cloud_claim(lab, cloud, space, "data", pod=False)
    claim = staged.claim
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, snapshot_name="set"))
    delete_claims(lab, [claim])
    lab.api.wait_gone("pv", claim.volume)
    assert cloud.disks() == []
    where = {"aws": {"region": lab.clouds.aws.region}} if name == "aws" else {}

    succeeded(rebind(lab, namespaces=space, from_snapshot=True, snapshot_name="set", **where))

    assert_healthy(lab, [claim], same_uid=False)
    assert not succeeded(rebind(lab, claims=claim.ref, from_snapshot=True, **where))["changed"]
    cloud.write(cloud.disks()[0], "damaged")
    succeeded(rebind(lab, claims=claim.ref, from_snapshot=True, force=True, **where))
    assert_healthy(lab, [claim])


def test_a_failed_snapshot_stops_that_repair_and_no_other(lab, space):
    gcp = lab.clouds.gcp
    unlucky, lucky = (cloud_claim(lab, gcp, space, name, pod=False) for name in ("unlucky", "lucky"))
    malformed = lab.claim(space, "malformed", "gce", extra={"spec": {"csi": {"volumeHandle": "nonsense"}}})
    delete_volumes(lab, [unlucky.claim, lucky.claim, malformed])
    gcp.inject("create_snapshot", "quota", times=None, match=unlucky.disk.name)

    result = rebind(lab, namespaces=space)

    assert unlucky.disk.name in refusal(result)
    assert "nonsense" in refusal(result)
    assert done(result, "swap_volume") == [lucky.claim.volume]
    assert [policy(lab, claim) for claim in (unlucky.claim, malformed)] == ["Retain", "Retain"]
    assert open_records(lab) == []
    succeeded(rebind(lab, namespaces=space, snapshot=False))


def test_a_live_swap_does_not_wait_for_the_upload(lab, space):
    aws = lab.clouds.aws
    claim = cloud_claim(lab, aws, space, "data").claim
    delete_volumes(lab, [claim])
    aws.hold()

    succeeded(rebind(lab, namespaces=space, snapshot_timeout=5))

    assert [snapshot.state for snapshot in aws.snapshots()] == ["pending"]
    assert_healthy(lab, [claim], same_uid=True)


def test_wrong_credentials_stop_the_run_right_after_retain(lab, space, monkeypatch):
    claim = cloud_claim(lab, lab.clouds.aws, space, "data", pod=False).claim
    delete_volumes(lab, [claim])
    for name, value in lab.clouds.aws.wrong_env.items():
        monkeypatch.setenv(name, value)

    result = rebind(lab, namespaces=space, provider="aws")

    assert "AuthFailure" in refusal(result)
    assert [action["action"] for action in result["actions"]] == ["retain"]


def test_a_stuck_attachment_is_removed_only_where_its_node_is_gone(lab, space):
    claim = lab.claim(space, "data")
    head = {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment"}
    spec = {"attacher": "absent.lab.example", "nodeName": "gone", "source": {"persistentVolumeName": claim.volume}}
    with lab.paused("controller-manager"):
        for name, node in (("stuck", "gone"), ("in-use", "node-1")):
            metadata = {"name": f"{space}-{name}", "finalizers": ["external-attacher/absent"]}
            lab.api.create({**head, "metadata": metadata, "spec": spec | {"nodeName": node}})
            lab.api.delete("volumeattachment", metadata["name"])

        assert done(succeeded(rebind(lab, namespaces=space, timeout=1)), "remove_attachment") == [f"{space}-stuck"]
    assert lab.api.get("volumeattachment", f"{space}-in-use")
