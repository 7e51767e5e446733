"""What unstick must leave alone when the cluster changes under it, or cannot be read."""

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._kube import transport
from in_process import call, done
from lab.incidents import _deletions as deletions
from lab.incidents import dead_conversion
from repairs import sends

DELETE = {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}


def unstick(kubeconfig, **options):
    return call("ns_force_finalize", kubeconfig, **{"grace_seconds": 0, "timeout": 60} | options)


def causes(result):
    return " ".join(each["detail"] for each in result["refusals"])


def test_a_namespace_that_is_created_again_during_the_scan_is_left_alone(lab, space):
    name, made = f"{space}-again", []

    def create_again(*_):
        made.append(lab.claim(lab.namespace(name), "data"))

    with lab.proxy() as proxy:
        proxy.on(lambda request: request.path == "/apis", before=create_again, times=1)
        result = unstick(proxy.kubeconfig, namespaces=[name])
        assert proxy.writes == []
    assert "has just been created again" in " ".join(result["notes"])
    assert lab.content(name, "data") == made[0].content


def test_an_orphan_is_not_deleted_once_its_namespace_is_back(lab, space):
    with lab.paused("controller-manager"):
        deletions.held(lab, space, finalizer=None)
        deletions.finalize_by_hand(lab, space)
        with lab.proxy() as proxy:
            journalled = sends("POST", "/lifeboat-system/configmaps")
            proxy.on(journalled, before=lambda *_: lab.namespace(space), times=1)
            result = unstick(proxy.kubeconfig, namespaces=[space])
    assert (done(result, "delete"), "created again" in result["msg"]) == ([], True)
    assert lab.api.get("configmap", "held", space)


def test_a_released_claim_keeps_its_disk_although_delete_is_put_back_after_every_patch(lab, space):
    claim = lab.claim(space, "data", claim_extra={"metadata": {"finalizers": [deletions.FINALIZER]}})
    lab.api.delete("pvc", "data", space)
    lab.api.delete("namespace", space)

    def put_delete_back(*_):
        lab.api.patch("pv", claim.volume, DELETE)

    with lab.proxy() as proxy:
        proxy.on(sends("PATCH", "/persistentvolumes/"), after=put_delete_back, times=None)
        result = unstick(proxy.kubeconfig, namespaces=[space])

    assert result["succeeded"], result["msg"]
    volume = lab.api.wait_for("pv", claim.volume, until="Available")
    assert (volume["spec"]["claimRef"]["name"], volume["spec"]["claimRef"].get("uid")) == ("data", None)
    assert lab.disks.read(volume) == claim.content


def test_a_namespace_that_cannot_be_read_is_not_taken_for_gone(lab, space, monkeypatch):
    monkeypatch.setattr(transport, "_RETRY_SECONDS", 0)
    deletions.held(lab, space)
    lab.api.delete("namespace", space)
    reads = []

    def is_a_later_read(request):
        if request.path != f"/api/v1/namespaces/{space}":
            return False
        reads.append(request)
        return len(reads) > 1

    with lab.proxy() as proxy:
        proxy.answer(is_a_later_read, 503, times=None)
        result = unstick(proxy.kubeconfig, namespaces=[space], force=True)
        assert proxy.writes == []
    assert (result["remaining"], "HTTP 503" in causes(result)) == ([f"Namespace {space}"], True)


def test_a_guard_on_the_namespace_or_crd_itself_needs_force(lab, space):
    crd, guard = deletions.install(lab), {"metadata": {"finalizers": ["example.com/deletion-protection"]}}
    deletions.held(lab, space)
    for kind, name in (("namespace", space), ("crd", crd.name)):
        lab.api.patch(kind, name, guard)
        lab.api.delete(kind, name)

    refused = unstick(lab.kubeconfig, namespaces=[space], crds=[crd.name])
    assert (refused["changed"], causes(refused).count("a guard against deletion")) == (False, 2)

    assert done(unstick(lab.kubeconfig, crds=[crd.name], force=True), "finalize") == [crd.name]


@pytest.mark.parametrize("version", ["v1alpha1", "v1"])
def test_conversion_is_not_bypassed_while_a_resource_elsewhere_needs_it(lab, space, version):
    crd, other = deletions.install(lab, versions=("v1alpha1", "v1")), lab.namespace()
    deletions.resource(lab, crd, space, version="v1alpha1")
    if version == "v1alpha1":
        deletions.resource(lab, crd, other, version=version)
    deletions.break_conversion(lab, crd)
    if version == "v1":  # Stored in two versions, they cannot be listed in either.
        deletions.resource(lab, crd, other)
    lab.api.delete("namespace", space)

    result = unstick(lab.kubeconfig, check=True, namespaces=[space], fix_cluster_blockers=True)

    assert ("It is not bypassed" in causes(result), result["actions"]) == (True, [])
    lab.api.delete("namespace", other)
    both = unstick(lab.kubeconfig, check=True, namespaces=[space, other], fix_cluster_blockers=True)
    assert "bypass_conversion" in [each["action"] for each in both["actions"]]


def test_a_damaged_journal_record_leaves_no_bypass_behind(lab, space):
    deletions.held(lab, space)
    hook = deletions.dead_webhook(lab, space, ["UPDATE"])
    crd, conversion = dead_conversion.build(lab, space)
    lab.api.delete("configmap", "held", space)
    lab.api.delete("namespace", space)
    labels = {"lifeboat.k8s/operation": "damaged", "lifeboat.k8s/state": "open"}
    record = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "op-damaged", "labels": labels}}

    with lab.proxy() as proxy:
        bypassed = sends("PATCH", hook)
        proxy.on(bypassed, after=lambda *_: lab.api.create(record, "lifeboat-system"), times=1)
        # Ends the run early, with both bypasses in place.
        proxy.answer(sends("PATCH", "/configmaps/held"), 422, times=None)
        result = unstick(proxy.kubeconfig, namespaces=[space], fix_cluster_blockers=True)
    lab.api.delete("configmap", "op-damaged", "lifeboat-system")

    assert ("op-damaged is damaged" in result["msg"], sorted(done(result, "put_back"))) == (True, [hook, crd.name])
    assert lab.api.get("validatingwebhookconfiguration", hook)["webhooks"][0]["failurePolicy"] == "Fail"
    assert lab.api.get("crd", crd.name)["spec"]["conversion"] == conversion
