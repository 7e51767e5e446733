"""PVCs whose disk only Retain would keep, as they may go in the middle of a run."""

import pytest

from in_process import call
from lab.adversaries import LabelOperator, delete_owner, release_pods, slow_pods
from lab.database import Database
from lab.examples import statefulset, write
from repairs import (
    assert_healthy,
    assert_out_of_reach,
    delete_volumes,
    rebind,
    refusal,
    sends,
    succeeded,
    takes_the_lease,
)


def put_delete_back(lab, claim):
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})


def test_teardown_reserves_the_pv_of_a_condemned_pvc_right_after_retain(lab, space):
    claim = lab.claim(space, "data")
    delete_owner(lab, space, ("pvc", claim.name))

    result = call("k8s_teardown", lab.kubeconfig, namespaces=[space], check=True)

    first = [(action["action"], action["name"]) for action in result["actions"][:2]]
    assert first == [("retain", claim.volume), ("reserve", claim.volume)]


def test_an_undeleted_pvc_gets_the_warning_that_its_operator_may_delete_it(lab, space):
    [claim] = lab.statefulset(space, "pg", replicas=1)
    with LabelOperator(lab, space) as operator:
        operator.suspended = True
        operator.adopt("pg", [claim], finalizer=True)
        lab.api.delete(operator.crd.name, "pg", space)
        lab.api.delete("pvc", claim.name, space)

        result = call("pv_etcd_undelete", lab.kubeconfig, namespaces=[space], etcd_endpoint=lab.etcd.endpoint)

    assert f"its operator may delete PersistentVolumeClaim {claim.ref}" in " ".join(succeeded(result)["notes"])


def test_a_rebuild_keeps_the_disk_of_a_pvc_that_goes_with_the_deletion_that_it_finishes(lab, space, tmp_path):
    db = Database(lab, space, folder=tmp_path).install()
    written = db.write()
    volume = lab.api.get("pvc", "data-db-0", space)["spec"]["volumeName"]
    lab.api.patch("configmap", "db", {"metadata": {"finalizers": ["lab.example/hold"]}}, space)
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "db"}
    owner["uid"] = lab.api.get("configmap", "db", space)["metadata"]["uid"]
    lab.api.delete("statefulset", "db", space)
    lab.api.wait_gone("pod", "db-0", space)
    lab.api.patch("pvc", "data-db-0", {"metadata": {"ownerReferences": [owner]}}, space)
    lab.api.delete("configmap", "db", space)

    def let_it_go_on_delete(_request):
        lab.api.patch("pv", volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
        lab.api.patch("configmap", "db", {"metadata": {"finalizers": None}}, space)
        lab.api.wait_gone("pvc", "data-db-0", space)

    with lab.proxy() as proxy:
        proxy.on(takes_the_lease, before=let_it_go_on_delete)
        result = call("k8s_rebuild", proxy.kubeconfig, manifests=[str(tmp_path)], timeout=30)

    succeeded(result)
    assert (db.why_not_ready(), db.writes()) == ("", {written})


def test_a_rebuild_is_refused_at_once_if_it_cannot_stop_the_deletion_of_its_pvc(lab, space, tmp_path):
    [claim] = lab.statefulset(space, "db", replicas=1)
    path = write(tmp_path / "app.yaml", statefulset(space, claim.pv["spec"]["storageClassName"], 1))
    delete_owner(lab, space, ("pvc", claim.name))

    result = call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], timeout=20)

    assert "cannot be stopped" in refusal(result)
    assert "uid" not in lab.api.get("pv", claim.volume)["spec"]["claimRef"]


@pytest.mark.parametrize("policy", ["Parallel", "OrderedReady"])
def test_a_rebuild_that_calls_a_scale_down_off_gives_the_replica_its_disk(lab, space, tmp_path, policy):
    spec = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}, "podManagementPolicy": policy}
    options = {"manifests": [str(write(tmp_path / "app.yaml", statefulset(space, lab.storage_class(), 2, **spec)))]}
    succeeded(call("k8s_rebuild", lab.kubeconfig, **options))
    claim = lab.fill(space, "data-db-1")
    slow_pods(lab, space)
    lab.api.patch("statefulset", "db", {"spec": {"replicas": 1}}, space)
    lab.api.wait_for("pvc", claim.name, space, lambda pvc: pvc["metadata"].get("ownerReferences"))

    def is_the_apply(request):
        return request.is_write and sends("PATCH", "/statefulsets/")(request)

    with lab.proxy() as proxy:
        proxy.on(takes_the_lease, before=lambda _: put_delete_back(lab, claim))
        proxy.on(is_the_apply, after=lambda _: release_pods(lab, space))
        succeeded(call("k8s_rebuild", proxy.kubeconfig, timeout=30, **options))

    assert_healthy(lab, [claim])


def test_a_repair_reserves_the_pv_of_a_pvc_that_is_condemned_while_it_waits_for_the_lease(lab, space):
    broken, claim, let_go = lab.claim(space, "broken"), lab.claim(space, "data"), []
    delete_volumes(lab, [broken])

    def let_it_go_on_delete(_request):
        put_delete_back(lab, claim)
        let_go[0]()
        lab.api.wait_gone("pvc", claim.name, space)

    with lab.proxy() as proxy:
        proxy.on(takes_the_lease, before=lambda _: let_go.append(delete_owner(lab, space, ("pvc", claim.name))))
        proxy.on(lambda each: each.is_write and sends("POST", "/persistentvolumes")(each), before=let_it_go_on_delete)
        rebind(lab, proxy.kubeconfig, namespaces=space, timeout=10)

    assert_out_of_reach(lab, claim)


@pytest.mark.parametrize(
    ("status", "has_rights", "policy"), [(500, False, "Retain"), (403, True, "Retain"), (403, False, "Delete")]
)
def test_a_type_that_cannot_be_listed_may_have_a_resource_that_is_being_deleted(lab, space, status, has_rights, policy):
    claim = lab.claim(space, "data")
    with LabelOperator(lab, space) as operator, lab.proxy() as proxy:
        group = f"{space}.operator.example"
        if has_rights:
            own = {"apiGroups": [group], "resources": ["databases"], "verbs": ["update"]}
            lab.service_account(
                space, [own, {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["delete"]}]
            )
        proxy.answer(lambda each: group in each.path and "/databases" in each.path, status, times=1000)

        diagnosis = call("k8s_recovery_info", proxy.kubeconfig, namespaces=space)
        result = succeeded(rebind(lab, proxy.kubeconfig, namespaces=space))

    assert lab.api.get("pv", claim.volume)["spec"]["persistentVolumeReclaimPolicy"] == policy
    warned = [each["severity"] for each in diagnosis["findings"] if each["code"] == "pvc_condemned"]
    is_told = f"{operator.crd.name}, which cannot be listed" in " ".join(result["notes"])
    assert (warned, is_told) == ((["warning"], True) if policy == "Retain" else ([], False))
