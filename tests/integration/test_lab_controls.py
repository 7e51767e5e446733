"""Controls: the usual handling of these incidents does lose data here, so a test that sees it kept has meaning."""

import pytest

from lab import wait_until
from lab.examples import manifest
from lab.sidecars import PROVISIONER_FINALIZER
from lab.storage import claim_spec


@pytest.mark.parametrize("kind", ["csi", "hostpath"])
def test_restarting_the_pod_of_a_deleted_claim_destroys_its_disk(lab, space, kind):
    doomed, bystander = lab.claims(space, 2, kind)
    lab.pod(space, "db", doomed)
    lab.api.delete("pvc", doomed.name, space)
    assert lab.pod_content(space, "db") == doomed.content

    lab.api.delete("pod", "db", space)

    lab.api.wait_gone("pv", doomed.volume)
    assert lab.disks.read(doomed.pv) is None
    assert lab.content(space, bystander.name) == bystander.content


def test_deleting_the_volume_and_then_the_claim_destroys_the_disk(lab, space):
    claim = lab.dynamic_claim(space, "data")
    lab.api.delete("pv", claim.volume)
    lab.api.delete("pvc", claim.name, space)
    lab.api.wait_gone("pv", claim.volume)
    assert lab.disks.read(claim.pv) is None


def test_putting_delete_back_on_a_released_volume_destroys_the_disk(lab, space):
    claim = lab.claim(space, "data", policy="Retain")
    lab.api.delete("pvc", claim.name, space)
    lab.api.wait_for("pv", claim.volume, until="Released")
    assert lab.disks.read(claim.pv) == claim.content
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    lab.api.wait_gone("pv", claim.volume)
    assert lab.disks.read(claim.pv) is None


def test_clearing_claimref_gives_a_replica_the_disk_of_another(lab, space):
    # The binder takes the smallest volume that fits, whoever had it before.
    options = {"policy": "Retain", "storage_class": space}
    first = lab.claim(space, "data-db-0", size_gib=2, **options)
    second = lab.claim(space, "data-db-1", size_gib=1, **options)
    for claim in (first, second):
        lab.api.delete("pvc", claim.name, space)
        lab.api.wait_for("pv", claim.volume, until="Released")
        lab.api.patch("pv", claim.volume, {"spec": {"claimRef": None}})
        lab.api.wait_for("pv", claim.volume, until="Available")

    lab.api.create(manifest("PersistentVolumeClaim", first.name, space, spec=claim_spec(space)))

    assert lab.bound(space, first.name).content == second.content != first.content


def test_a_pv_that_is_bound_again_during_a_slow_deletion_loses_its_disk_despite_retain(lab, space):
    claim = lab.claim(space, "data")
    with lab.provisioner.slow_deletion(claim.volume):
        lab.api.delete("pvc", claim.name, space)
        wait_until(lambda: claim.volume in lab.provisioner.deleting, "DeleteVolume to begin")
        lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain", "claimRef": None}})
        spec = claim_spec(claim.pv["spec"].get("storageClassName", "")) | {"volumeName": claim.volume}
        lab.api.create(manifest("PersistentVolumeClaim", claim.name, space, spec=spec))
        assert lab.bound(space, claim.name).content == claim.content
        assert PROVISIONER_FINALIZER in lab.api.get("pv", claim.volume)["metadata"]["finalizers"]
    lab.api.wait_for("pv", claim.volume, until=lambda pv: "deletionTimestamp" in pv["metadata"])
    assert lab.disks.read(claim.pv) is None


@pytest.mark.full
def test_creating_an_absent_pv_after_both_restarts_detaches_its_disk_under_the_pod(lab, space, monkeypatch):
    monkeypatch.setattr(lab.attacher, "backoff_seconds", 5)
    claim = lab.claim(space, "data", policy="Retain")
    lab.pod(space, "db", claim, node="node-1")
    spec = lab.api.get("pv", claim.volume)["spec"]
    lab.api.delete("pv", claim.volume)
    lab.api.patch("pv", claim.volume, {"metadata": {"finalizers": None}})
    lab.kubelet.restart("node-1")
    lab.restart("controller-manager")

    def errors():
        ours = (each for each in lab.api.list("volumeattachment") if claim.volume in each["spec"]["source"].values())
        return [each for each in ours if each["status"].get("detachError")]

    wait_until(errors, "the attacher to miss the PV")
    lab.api.create(manifest("PersistentVolume", claim.volume, spec=spec))
    assert lab.pod_content(space, "db") == claim.content
    wait_until(lambda: lab.pod_content(space, "db") is None, "the attacher's next try")
    assert lab.api.get("pod", "db", space)["status"]["phase"] == "Running"
