"""A restored or adopted disk is one that its cloud makes, and that its driver attaches."""

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.csi import objects
from in_process import call
from lab import wait_until
from lab.clouds.builder import cloud_claim, left_behind
from lab.storage import claim_spec
from repairs import assert_pod_sees, rebind, refusal, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")


def protect(lab, space, **options):
    return call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, **options)


def restore(lab, space, **options):
    return rebind(lab, namespaces=space, from_snapshot=True, snapshot_timeout=60, **options)


def attaches(lab, space, cloud):
    """Asks the simulated driver, so that a refusal needs no wait."""
    pv = lab.bound(space, "data").pv
    return cloud.objection(pv, cloud.disk(cloud.locate(pv))) is None


@pytest.mark.parametrize(("kind", "size", "iops"), [("io2", 10, 3000), ("io1", 10, 500)])
def test_an_io_type_keeps_the_iops_that_its_size_allows(lab, space, kind, size, iops):
    aws = lab.clouds.aws
    cloud_claim(lab, aws, space, "data", pod=False, size_gib=size, iops=3000)
    succeeded(protect(lab, space))
    succeeded(restore(lab, space, aws={"disk_type": kind}))
    assert (aws.disks()[-1].type, aws.disks()[-1].iops) == (kind, iops)


def test_a_type_that_the_disk_is_too_small_for_is_refused_in_check_mode(lab, space):
    cloud_claim(lab, lab.clouds.aws, space, "data", pod=False)
    succeeded(protect(lab, space))
    assert "at least 125 GiB" in refusal(restore(lab, space, check=True, aws={"disk_type": "st1"}))


@pytest.mark.parametrize(
    ("parameters", "iops"), [({"type": "io1", "iopsPerGB": "100"}, 1000), ({"type": "gp3", "iops": "16000"}, 10_000)]
)
def test_a_classs_iops_are_capped_by_size_as_the_driver_does(lab, space, parameters, iops):
    aws = lab.clouds.aws
    storage_class = lab.storage_class("ebs", extra={"parameters": parameters})
    claim = lab.dynamic_claim(space, "data", storage_class, size_gib=20)
    [disk] = aws.disks()
    aws.create_snapshot(disk)
    aws.delete_disk(disk)
    succeeded(restore(lab, space))
    assert [(each.type, each.iops, each.content) for each in aws.disks()] == [(disk.type, iops, claim.content)]


def test_an_adopted_shared_disk_attaches(lab, space):
    azure = lab.clouds.azure
    lab.storage_class("azure")
    left_behind(azure, space, "data", skuname="Premium_LRS", maxshares="2")
    spec = claim_spec("absent", access_mode="ReadWriteMany") | {"volumeMode": "Block"}
    lab.api.create(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}, space
    )
    succeeded(call("pv_adopt", lab.kubeconfig, namespaces=space))
    assert attaches(lab, space, azure)


def test_an_adopted_disk_is_cached_as_its_class_says(lab, space):
    lab.storage_class("azure", extra={"parameters": {"cachingmode": "None"}})
    left_behind(lab.clouds.azure, space, "data")
    succeeded(call("pv_adopt", lab.kubeconfig, namespaces=space))
    attributes = lab.bound(space, "data").pv["spec"]["csi"]["volumeAttributes"]
    assert attributes == {"skuName": "StandardSSD_LRS", "cachingMode": "None"}


@pytest.mark.parametrize(
    ("form", "source"),
    [
        ("csi", {"csi": {"volumeAttributes": {"skuname": "Premium_LRS", "cachingmode": "ReadOnly"}}}),
        ("in-tree", {"azureDisk": {"cachingMode": "ReadOnly"}}),
    ],
)
def test_a_disk_that_is_restored_as_ultra_attaches(lab, space, form, source):
    azure = lab.clouds.azure
    claim = cloud_claim(lab, azure, space, "data", form, pod=False, extra={"spec": source}).claim
    succeeded(protect(lab, space))
    succeeded(restore(lab, space, azure={"disk_type": "UltraSSD_LRS"}))
    assert attaches(lab, space, azure)
    lab.deployment(space, "app", "data")
    assert_pod_sees(lab, space, "app", [claim.content])
    if form == "csi":
        attributes = lab.bound(space, "data").pv["spec"]["csi"]["volumeAttributes"]
        assert attributes == {"skuname": "UltraSSD_LRS", "cachingmode": "None"}


def test_a_pending_azure_snapshot_without_a_percentage_is_not_ready(lab, space):
    azure = lab.clouds.azure
    cloud_claim(lab, azure, space, "data", pod=False)
    azure.reports_percent = False
    azure.hold()
    assert "is not complete" in refusal(protect(lab, space, snapshot_timeout=2))
    azure.release()
    assert [each["state"] for each in succeeded(protect(lab, space))["snapshots"]] == ["ready"]


@pytest.mark.parametrize(
    ("purpose", "template", "final_name"),
    [
        ("provisioner", "${pvc.name}-key", "data"),
        ("provisioner", "${pvc.name}-key", "renamed"),
        ("provisioner", "${pvc.annotations['example.org/key']}", "data"),
        ("node-stage", "${pvc.annotations['example.org/key']}", "data"),
    ],
)
def test_a_class_that_names_its_secret_after_the_pvc_can_restore(
    lab, space, monkeypatch, purpose, template, final_name
):
    monkeypatch.setattr(objects, "ERROR_SECONDS", 2)
    lab.snapshotter.add_class()
    lab.api.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "data-key"}}, space)
    key = f"csi.storage.k8s.io/{purpose}-secret-name"
    storage_class = lab.storage_class(extra={"parameters": {key: template, f"{key}space": "${pvc.namespace}"}})
    annotated = {"metadata": {"annotations": {"example.org/key": "data-key"}}}
    claim = lab.dynamic_claim(space, "data", storage_class, extra=annotated)
    if final_name != "data":
        succeeded(rebind(lab, claims=claim.ref, to_claim=f"{space}/{final_name}", snapshot=False))
    succeeded(protect(lab, space))
    lab.disks.write(claim.pv, "damaged")
    classes = lab.api.list("storageclass")

    succeeded(restore(lab, space))

    now = lab.bound(space, final_name)
    assert (now.content, now.pv["spec"]["storageClassName"]) == (claim.content, storage_class)
    assert now.pv["spec"]["csi"].get("nodeStageSecretRef") == claim.pv["spec"]["csi"].get("nodeStageSecretRef")
    wait_until(lambda: lab.api.list("storageclass") == classes, "the copy of the class to go")
