"""Controls: the usual handling of these incidents does lose data here, so a test that sees it kept has meaning."""

import pytest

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

    manifest = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": first.name}}
    lab.api.create(manifest | {"spec": claim_spec(space)}, space)

    assert lab.bound(space, first.name).content == second.content != first.content
