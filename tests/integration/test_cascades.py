"""What a deletion would take along: another PV's disk, a look-alike PVC, a snapshot, a key, an operator's last work."""

import pytest
from verdicts import assert_for_a_person, follow, incidents

from in_process import call, done
from lab import drivers, examples
from lab.adversaries import delete_namespace, release_pods
from lab.examples import deployment, manifest, statefulset, write
from lab.incidents._deletions import Crd, install, owned_by, resource, wait_terminating
from lab.operator import Operator
from lab.storage import claim_spec
from repairs import (
    assert_disks_outlive,
    assert_healthy,
    creates_a_volume,
    delete_claims,
    delete_volumes,
    rebind,
    refusal,
    succeeded,
)

SNAPSHOTS = "snapshot.storage.k8s.io"


def tear_down(lab, path=None, **options):
    return call("k8s_teardown", lab.kubeconfig, manifests=[str(path)] if path else None, **options)


def as_written(claim):
    return manifest("PersistentVolumeClaim", claim.name, claim.namespace, spec=claim_spec(""))


@pytest.mark.parametrize("kind", ["csi", "hostpath", "nfs", "local", "ebs-in-tree", "ebs as csi and in-tree"])
def test_erasing_staging_spares_the_disk_that_production_names_too(lab, space, tmp_path, kind):
    staging, production = lab.claim(space, "data", kind.split()[0], cloud=False), lab.namespace()
    spec = staging.pv["spec"] | {"persistentVolumeReclaimPolicy": "Retain"}
    spec["claimRef"] = {"namespace": production, "name": "data"}
    if " as " in kind:
        spec |= drivers.in_tree_source(spec.pop("csi"), drivers.EBS.default_zone)
    lab.api.create(manifest("PersistentVolume", f"{production}-data", spec=spec))
    lab.api.create(manifest("PersistentVolumeClaim", "data", production, spec=claim_spec("")))
    lab.fill(production, "data", "orders")
    lab.pod(production, "db", "data")

    result = tear_down(lab, write(tmp_path / "staging.yaml", as_written(staging)), keep_data=False)

    assert lab.pod_content(production, "db") == "orders"
    assert done(result, "erase") == []  # Nothing in the lab erases an NFS or local volume.
    assert f"{production}-data" in str(result)


def test_erasing_a_statefulset_spares_a_backup_that_is_only_named_like_its_pvcs(lab, space, tmp_path):
    path = write(tmp_path / "app.yaml", statefulset(space, lab.storage_class(), replicas=1))
    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)]))
    own, backup = lab.fill(space, "data-db-0"), lab.claim(space, "data-db-20240131")

    succeeded(tear_down(lab, path, keep_data=False))

    assert lab.content(space, backup.name) == backup.content
    assert not lab.disks.exists(own.pv)


def snapshot_of(lab, space, owner):
    """A VolumeSnapshot whose content says Delete. No controller runs for either."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind, scope in (("VolumeSnapshot", "Namespaced"), ("VolumeSnapshotContent", "Cluster")):
        spec = {"group": SNAPSHOTS, "scope": scope, "names": {"kind": kind, "plural": f"{kind.lower()}s"}}
        spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        crd = manifest("CustomResourceDefinition", f"{kind.lower()}s.{SNAPSHOTS}", None, "apiextensions.k8s.io/v1")
        crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
        lab.api.ensure(crd | {"spec": spec})
    status = {"boundVolumeSnapshotContentName": f"{space}-nightly", "readyToUse": True}
    snapshot = manifest("VolumeSnapshot", "nightly", space, f"{SNAPSHOTS}/v1", status=status)
    snapshot["metadata"] |= owned_by(owner)["metadata"]
    reference = {"namespace": space, "name": "nightly", "uid": lab.api.create(snapshot)["metadata"]["uid"]}
    spec = {"deletionPolicy": "Delete", "volumeSnapshotRef": reference}
    lab.api.create(manifest("VolumeSnapshotContent", f"{space}-nightly", None, f"{SNAPSHOTS}/v1", spec=spec))


def test_a_snapshot_that_would_go_with_its_owner_is_retained_even_under_force(lab, space, tmp_path):
    crd = install(lab)
    snapshot_of(lab, space, resource(lab, crd, space, finalizers=()))
    path = write(tmp_path / "backup.yaml", manifest(crd.kind, "main", space, f"{crd.group}/v1"))

    succeeded(tear_down(lab, path, force=True))

    assert lab.api.get("volumesnapshotcontent", f"{space}-nightly")["spec"]["deletionPolicy"] == "Retain"


@pytest.mark.parametrize("field", ["nodeStageSecretRef", "nodePublishSecretRef"])
def test_the_key_of_a_kept_disk_stops_the_teardown_of_its_namespace(lab, space, field):
    key = lab.api.create(manifest("Secret", "luks-key", space, stringData={"passphrase": "the only copy"}))
    lab.claim(space, "data", extra={"spec": {"csi": {field: {"namespace": space, "name": "luks-key"}}}})

    result = tear_down(lab, namespaces=[space])

    assert lab.api.get("secret", "luks-key", space) == key
    assert "luks-key" in refusal(result)
    succeeded(tear_down(lab, namespaces=[space], force=True, check=True))


@pytest.mark.parametrize(
    ("driver", "group"), [(drivers.LAB.name, "lab.example"), ("driver.longhorn.io", "longhorn.io")]
)
def test_unstick_names_the_pvcs_whose_disks_are_the_resources_of_a_deleted_crd(lab, space, driver, group):
    claim, system = lab.claim(space, "orders", extra={"spec": {"csi": {"driver": driver}}}), lab.namespace()
    lab.pod(space, "db", claim, wait=driver == drivers.LAB.name)  # The lab attaches for its own drivers only.
    crd, disk = install(lab, Crd(group, "Volume")), claim.pv["spec"]["csi"]["volumeHandle"]
    resource(lab, crd, system, disk, [group + "/volume"])
    lab.api.delete("crd", crd.name)
    wait_terminating(lab, crd.name, disk, system)

    result = call("ns_force_finalize", lab.kubeconfig, crds=[crd.name], grace_seconds=0)

    assert lab.api.get(crd.name, disk, system)
    assert claim.ref in refusal(result)
    succeeded(call("ns_force_finalize", lab.kubeconfig, crds=[crd.name], grace_seconds=0, force=True))


def test_a_live_operator_is_waited_for_when_only_its_namespace_is_named(lab, space, tmp_path):
    name = f"{space}-widgets"
    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(examples.operator(tmp_path, name))]))
    with Operator(lab, name, f"{name}.example.com").slowly(9) as operator:
        operator.reconcile()

        result = succeeded(tear_down(lab, namespaces=[name], grace_seconds=3))

    assert sorted(operator.cleaned) == ["large", "small"], result["actions"]


def twin_of(lab, claim):
    """Another namespace's PVC, whose PV is on Retain and names the same disk."""
    namespace = lab.namespace()
    own = {"persistentVolumeReclaimPolicy": "Retain", "claimRef": {"namespace": namespace, "name": "data"}}
    lab.api.create(manifest("PersistentVolume", f"{namespace}-data", spec=claim.pv["spec"] | own))
    lab.api.create(manifest("PersistentVolumeClaim", "data", namespace, spec=claim_spec("")))
    return lab.bound(namespace, "data")


@pytest.mark.follows("disk_condemned")
def test_a_disk_is_not_called_safe_while_another_pv_is_about_to_erase_it(lab, space):
    staging = lab.claim(space, "data", "hostpath")
    lab.pod(space, "db", staging)
    selection = {"namespaces": twin_of(lab, staging).namespace}
    assert staging.volume in str(succeeded(call("k8s_pv_retain", lab.kubeconfig, **selection))["notes"])
    succeeded(rebind(lab, **selection))

    delete_claims(lab, [staging])

    [finding] = call("k8s_recovery_info", lab.kubeconfig, **selection)["findings"]
    assert (finding["code"], finding["severity"]) == ("disk_condemned", "critical")
    assert f"protect -e lifeboat_volumes={staging.volume}" in refusal(rebind(lab, **selection))
    follow(lab, finding, lambda: incidents(lab, **selection))
    succeeded(rebind(lab, **selection))


def test_erasing_spares_the_disk_of_a_pv_that_an_unfinished_repair_has_only_in_the_journal(lab, space, tmp_path):
    staging = lab.claim(space, "data")
    production = twin_of(lab, staging)
    delete_volumes(lab, [production])
    with lab.proxy() as proxy:
        proxy.answer(creates_a_volume, 422, times=100)
        refusal(rebind(lab, proxy.kubeconfig, claims=production.ref))

    succeeded(tear_down(lab, write(tmp_path / "staging.yaml", as_written(staging)), keep_data=False))

    succeeded(rebind(lab, claims=production.ref))
    assert_healthy(lab, [production])


def test_erasing_a_workload_spares_a_deleted_pvc_that_it_only_uses(lab, space, tmp_path):
    claim = lab.claim(space, "data")
    lab.deployment(space, "db", claim)
    delete_claims(lab, [claim])

    succeeded(tear_down(lab, write(tmp_path / "app.yaml", deployment(space, "db", claim)), keep_data=False))

    assert_disks_outlive(lab, [claim])


@pytest.mark.parametrize("owner", ["pod", "pvc", "moved pvc"])
def test_a_repair_takes_no_pvc_along_that_its_pod_or_pvc_owns(lab, space, owner):
    claim, owned = lab.claims(space, 2)
    options = {"claims": claim.ref, "allow_downtime": True}
    parent = lab.api.get("pvc", claim.name, space)
    if owner == "moved pvc":
        options["to_claim"] = f"{space}/moved"
    else:
        pod = lab.pod(space, "db", claim)
        parent = pod if owner == "pod" else parent
        delete_claims(lab, [claim])
    lab.api.patch("pvc", owned.name, owned_by(parent), space)

    assert owned.ref in refusal(rebind(lab, check=True, **options))
    assert f"kubectl -n {space} patch pvc {owned.name}" in refusal(rebind(lab, **options))

    lab.api.patch("pvc", owned.name, {"metadata": {"ownerReferences": None}}, space)
    succeeded(rebind(lab, **options))
    assert_healthy(lab, [owned], same_uid=True)


def encrypted_claim(lab, space, **options):
    lab.api.create(manifest("Secret", "luks-key", space, stringData={"passphrase": "the only copy"}))
    source = {"csi": {"nodeStageSecretRef": {"namespace": space, "name": "luks-key"}}}
    return lab.claim(space, "data", extra={"spec": source}, **options)


@pytest.mark.follows("key_condemned")
def test_the_key_in_a_namespace_that_is_being_deleted_is_critical(lab, space):
    lab.pod(space, "db", encrypted_claim(lab, space), hold="forever")
    delete_namespace(lab, space)

    findings = call("k8s_recovery_info", lab.kubeconfig, namespaces=space)["findings"]
    result = rebind(lab, namespaces=space, timeout=5)
    release_pods(lab, space)

    assert ("key_condemned", "critical", "luks-key") in [(f["code"], f["severity"], f["name"]) for f in findings]
    assert "get secret luks-key" in refusal(result)
    assert_for_a_person(next(f for f in findings if f["code"] == "key_condemned"), "Save it now")


def test_an_erasing_teardown_does_not_take_the_key_of_a_disk_that_stays(lab, space):
    encrypted_claim(lab, space, policy="Retain")

    assert "luks-key" in refusal(tear_down(lab, namespaces=[space], keep_data=False))

    assert lab.api.get("secret", "luks-key", space)
    assert "luks-key" in str(succeeded(tear_down(lab, namespaces=[space], keep_data=False, force=True))["notes"])


def test_rebuild_does_not_write_over_the_key_of_a_disk(lab, space, tmp_path):
    encrypted_claim(lab, space)

    def rebuild(data, **options):
        path = write(tmp_path / "key.yaml", manifest("Secret", "luks-key", space, stringData=data))
        return call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], **options)

    succeeded(rebuild({"passphrase": "the only copy", "cipher": "aes"}))
    key = lab.api.get("secret", "luks-key", space)

    result = rebuild({"passphrase": "generated anew"})

    assert lab.api.get("secret", "luks-key", space) == key
    assert "luks-key" in refusal(result)
    assert "generated anew" not in str(result)
    assert done(succeeded(rebuild({"passphrase": "generated anew"}, force=True)), "apply") == ["luks-key"]
