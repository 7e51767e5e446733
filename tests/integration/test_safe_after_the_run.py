"""What a run has called safe stays so when it has ended, and someone then puts the policy Delete back."""

import pytest

from in_process import call, done
from lab import wait_until
from lab.adversaries import GitOps, LabelOperator, delete_namespace, delete_owner, release_pods, slow_pods
from lab.examples import manifest, write
from lab.reconciler import is_terminating
from lab.storage import claim_spec
from repairs import (
    assert_healthy,
    assert_out_of_reach,
    assert_pod_sees,
    delete_both,
    delete_claims,
    rebind,
    refusal,
    release,
    succeeded,
)


def set_policy(lab, claim, policy):
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": policy}})


def restart_pods(lab, space):
    for name in lab.pod_uids(space):
        lab.api.delete("pod", name, space)


def used_claim(lab, space, kind="csi"):
    claim = lab.claim(space, "data", kind)
    lab.deployment(space, "db", claim)
    return claim


def released_claim(lab, space):
    claim = lab.claim(space, "data")
    set_policy(lab, claim, "Retain")
    release(lab, claim)
    return claim


def test_a_refused_recover_keeps_the_disk_when_gitops_puts_delete_back_and_the_pod_restarts(lab, space):
    claim = used_claim(lab, space)
    gitops = GitOps(lab).heal_policy(claim.volume)
    delete_claims(lab, [claim])

    run = lab.playbook("recover", lifeboat_namespaces=space)
    with gitops:
        wait_until(lambda: gitops.healed, "Delete to be put back")
    restart_pods(lab, space)

    assert_out_of_reach(lab, claim)
    assert [each["data_is_safe"] for each in run.report["refusals"]] == [True]
    succeeded(rebind(lab, namespaces=space))
    assert_healthy(lab, [claim])
    assert_pod_sees(lab, space, "db", [claim.content])


@pytest.mark.parametrize("was", ["Delete", "Retain"])
@pytest.mark.parametrize("module", ["pv_rebind", "k8s_pv_retain"])
def test_a_terminating_pvc_keeps_its_disk_although_nothing_shows_who_applies_its_pv(lab, space, module, was):
    claim = used_claim(lab, space, "hostpath")
    set_policy(lab, claim, was)
    delete_claims(lab, [claim])
    pods = lab.pod_uids(space)

    first, second = (call(module, lab.kubeconfig, namespaces=space, timeout=20) for _ in range(2))
    assert lab.pod_uids(space) == pods
    set_policy(lab, claim, "Delete")
    restart_pods(lab, space)

    assert_out_of_reach(lab, claim)
    assert (first["changed"], second["changed"]) == (True, False)


def test_a_statefulset_whose_pod_restarts_after_the_refusal_gets_its_own_disk_again(lab, space):
    [claim] = lab.statefulset(space, "db", replicas=1)
    delete_claims(lab, [claim])

    refusal(rebind(lab, namespaces=space))
    set_policy(lab, claim, "Delete")
    restart_pods(lab, space)

    lab.api.wait_gone("pvc", claim.name, space, claim.uid)
    succeeded(rebind(lab, namespaces=space, allow_downtime=True))
    assert_pod_sees(lab, space, "db", [claim.content])


def test_consent_after_a_refusal_repairs_the_pvc(lab, space):
    claim = used_claim(lab, space)
    delete_claims(lab, [claim])
    refusal(rebind(lab, namespaces=space))

    succeeded(rebind(lab, namespaces=space, allow_downtime=True))

    assert_healthy(lab, [claim], same_uid=False)
    assert_pod_sees(lab, space, "db", [claim.content])


def test_undelete_after_a_refusal_binds_the_pvc_again(lab, space):
    claim = used_claim(lab, space)
    delete_claims(lab, [claim])
    refusal(rebind(lab, namespaces=space))

    succeeded(call("pv_etcd_undelete", lab.kubeconfig, namespaces=space, etcd_endpoint=lab.etcd.endpoint))

    assert_healthy(lab, [claim], same_uid=True)


def test_a_pv_and_pvc_that_are_both_terminating_keep_their_disk_after_a_refusal(lab, space):
    claim = used_claim(lab, space, "hostpath")
    delete_both(lab, claim)

    first, second = (rebind(lab, namespaces=space) for _ in range(2))
    set_policy(lab, claim, "Delete")
    restart_pods(lab, space)

    assert_out_of_reach(lab, claim)
    assert (bool(done(first, "swap_volume")), second["changed"]) == (True, False)


@pytest.mark.parametrize("module", ["pv_rebind", "k8s_pv_retain", "ns_force_finalize"])
def test_a_terminating_pv_in_a_terminating_namespace_keeps_its_disk(lab, space, module):
    claim = lab.claim(space, "data", "hostpath")
    lab.pod(space, "db", claim, hold="forever")
    lab.api.delete("pv", claim.volume)
    delete_namespace(lab, space)

    patience = {"grace_seconds": 1} if module == "ns_force_finalize" else {}
    call(module, lab.kubeconfig, namespaces=[space], timeout=3, **patience)

    volume = lab.api.get("pv", claim.volume)
    assert volume is None or "uid" not in volume["spec"]["claimRef"]
    release_pods(lab, space)
    assert_out_of_reach(lab, claim)


def test_protect_does_not_call_a_terminating_pv_safe_under_a_running_pod(lab, space):
    claim = used_claim(lab, space, "hostpath")
    delete_both(lab, claim)

    result = succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))

    [note] = [note for note in result["notes"] if claim.volume in note]
    assert "nothing puts Delete back" in note
    assert f"recover -e lifeboat_claims={claim.ref}" in note
    assert is_terminating(lab.api.get("pv", claim.volume))


@pytest.mark.parametrize("module", ["pv_rebind", "k8s_pv_retain"])
def test_a_pvc_that_its_owner_takes_along_after_the_run_keeps_its_disk(lab, space, module):
    claim = used_claim(lab, space)
    let_go = delete_owner(lab, space, ("deployment", "db"), ("pvc", claim.name))

    first, second = (call(module, lab.kubeconfig, namespaces=space, timeout=20) for _ in range(2))
    set_policy(lab, claim, "Delete")
    let_go()

    assert_out_of_reach(lab, claim)
    assert (first["changed"], second["changed"]) == (True, False)


@pytest.mark.parametrize("module", ["pv_rebind", "k8s_pv_retain"])
def test_a_released_pv_keeps_its_disk_and_goes_to_no_new_pvc_of_that_name(lab, space, module):
    claim = released_claim(lab, space)

    first, second = (call(module, lab.kubeconfig, namespaces=space, timeout=20) for _ in range(2))
    set_policy(lab, claim, "Delete")
    wait_until(lambda: (lab.api.get("pv", claim.volume) or {}).get("status", {}).get("phase") != "Released")

    assert lab.disks.read(claim.pv) == claim.content
    assert (first["changed"], second["changed"]) == (True, False)
    lab.api.create(manifest("PersistentVolumeClaim", "data", space, spec=claim_spec(lab.storage_class())))
    assert lab.api.wait_for("pvc", "data", space, "Bound")["spec"]["volumeName"] != claim.volume


def test_a_pv_that_is_kept_released_is_still_found_and_recovered(lab, space):
    claim = released_claim(lab, space)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    lab.api.wait_for("pv", claim.volume, until="Available")

    found = call("k8s_recovery_info", lab.kubeconfig, namespaces=space)["findings"]
    succeeded(rebind(lab, claims=claim.ref))

    assert [each["code"] for each in found if each["severity"] != "advice"] == ["pv_released"]
    assert_healthy(lab, [claim])


def test_a_pv_that_is_kept_released_is_erased_when_that_is_asked_for(lab, space):
    claim = lab.claim(space, "data")
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    release(lab, claim)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    listed = {key: claim.pv[key] for key in ("apiVersion", "kind")} | {"metadata": {"name": claim.volume}}
    path = write(lab.folder / f"{space}.yaml", listed | {"spec": claim.pv["spec"]})

    succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(path)], keep_data=False))

    assert lab.disks.read(claim.pv) is None


def test_a_pvc_that_only_an_operator_may_delete_stays_bound_and_is_not_called_safe(lab, space):
    claim = used_claim(lab, space)
    operator = LabelOperator(lab, space)
    operator.adopt("db", [claim], finalizer=True)
    lab.api.delete(operator.crd.name, "db", space)

    run = lab.playbook("recover", lifeboat_namespaces=space)

    assert "is safe" not in " ".join(run.stdout.split())
    assert any(claim.volume in note and "nothing puts Delete back" in note for note in run.report["notes"])
    assert_healthy(lab, [claim], same_uid=True)


def test_a_refusal_does_not_call_a_pv_safe_that_is_on_retain_under_a_going_operator(lab, space):
    claim = used_claim(lab, space)
    set_policy(lab, claim, "Retain")
    operator = LabelOperator(lab, space)
    operator.adopt("db", [claim], finalizer=True)
    lab.api.delete(operator.crd.name, "db", space)

    run = lab.playbook("move", lifeboat_claims=claim.ref, lifeboat_to_claim=f"{space}/moved")

    assert [each["data_is_safe"] for each in run.report["refusals"]] == [False]


def test_a_teardown_that_ends_before_the_pvcs_of_its_statefulset_have_gone_keeps_their_disks(lab, space, tmp_path):
    [claim] = lab.statefulset(space, "db", replicas=1, when_deleted="Delete")
    slow_pods(lab, space)
    live = lab.api.get("statefulset", "db", space)
    listed = {key: live[key] for key in ("apiVersion", "kind", "spec")}
    path = write(tmp_path / "app.yaml", listed | {"metadata": {"name": "db", "namespace": space}})

    call("k8s_teardown", lab.kubeconfig, manifests=[str(path)], timeout=4)
    set_policy(lab, claim, "Delete")
    release_pods(lab, space)

    assert_out_of_reach(lab, claim)


def test_the_pv_that_a_rollback_makes_again_keeps_its_disk(lab, space):
    storage_class = lab.storage_class(policy="Retain")
    release(lab, earlier := lab.dynamic_claim(space, "data", storage_class))
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    lab.dynamic_claim(space, "data", storage_class)
    replaced = succeeded(rebind(lab, volumes=earlier.volume, allow_replace=True))

    succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=replaced["operation"], state="undone"))
    set_policy(lab, earlier, "Delete")

    assert_out_of_reach(lab, earlier)


def test_protect_binds_a_pvc_again_whose_scale_down_was_called_off(lab, space):
    claims = lab.statefulset(space, "db", replicas=2, when_scaled="Delete", hold="forever")
    lab.api.patch("statefulset", "db", {"spec": {"replicas": 1}}, space)
    lab.api.wait_for("pvc", claims[1].name, space, lambda pvc: pvc["metadata"].get("ownerReferences"))
    first = succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    lab.api.patch("statefulset", "db", {"spec": {"replicas": 2}}, space)
    lab.api.wait_for("pvc", claims[1].name, space, lambda pvc: not pvc["metadata"].get("ownerReferences"))
    release_pods(lab, space)

    second, third = (succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space)) for _ in range(2))

    assert_healthy(lab, claims, same_uid=True)
    assert_pod_sees(lab, space, "db", [claim.content for claim in claims])
    assert (second["changed"], third["changed"]) == (True, False)
    assert f"recover -e lifeboat_claims={claims[1].ref}`" in " ".join(first["notes"])


def test_rollback_binds_a_pvc_again_that_was_freed_of_its_going_owner(lab, space):
    claim = used_claim(lab, space)
    delete_owner(lab, space, ("pvc", claim.name))
    protected = succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    lab.api.patch("pvc", claim.name, {"metadata": {"ownerReferences": None}}, space)

    succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=protected["operation"], state="undone"))

    assert_healthy(lab, [claim], same_uid=True)
    assert lab.api.get("pv", claim.volume)["spec"]["persistentVolumeReclaimPolicy"] == "Delete"


def test_a_pv_that_is_kept_released_is_put_back_although_delete_was_set_again(lab, space):
    storage_class = lab.storage_class(policy="Retain")
    release(lab, earlier := lab.dynamic_claim(space, "data", storage_class))
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    set_policy(lab, earlier, "Delete")
    lab.dynamic_claim(space, "data", storage_class)

    for check in (True, False):
        succeeded(rebind(lab, volumes=earlier.volume, allow_replace=True, check=check))

    assert lab.content(space, "data") == earlier.content
