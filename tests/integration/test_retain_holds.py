"""Repairs while a webhook or GitOps keeps putting the reclaim policy Delete back."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from in_process import call, done
from lab import wait_until
from lab.adversaries import GitOps, delete_namespace, policy_webhook, release_pods, slow_pods
from lab.errors import LabError
from lab.examples import manifest, statefulset, write
from lab.reconciler import finalizers, is_terminating
from lab.storage import claim_spec
from repairs import (
    assert_disks_outlive,
    assert_healthy,
    assert_out_of_reach,
    assert_pod_sees,
    delete_claims,
    rebind,
    refusal,
    succeeded,
)

pytestmark = pytest.mark.core(order=14)


def deleted_claim(lab, space):
    claim = lab.claim(space, "data")
    lab.deployment(space, "db", claim)
    delete_claims(lab, [claim])
    return claim


def test_no_pod_stops_and_no_retain_is_claimed_when_a_webhook_keeps_the_pv_on_delete(lab, space):
    claim = deleted_claim(lab, space)
    pods = lab.pod_uids(space)

    with policy_webhook(lab, claim.volume):
        run = lab.playbook("recover", lifeboat_namespaces=space, lifeboat_allow_downtime=True, lifeboat_timeout=30)

    assert lab.disks.read(claim.pv) == claim.content
    assert lab.pod_uids(space) == pods
    assert run.rc != 0
    assert done(run.report, "retain") == []
    assert not re.search(r"\bis on Retain", " ".join(run.stdout.split()))
    succeeded(rebind(lab, namespaces=space, allow_downtime=True))
    assert_healthy(lab, [claim])


def test_the_disk_survives_when_delete_is_put_back_while_the_pod_stops(lab, space):
    claim = deleted_claim(lab, space)
    slow_pods(lab, space)

    with GitOps(lab, delay=5, marks=False).heal_policy(claim.volume) as gitops:
        gitops.suspended = True  # However slow the machine, Delete comes back only once the pod is stopping.
        run = lab.start_playbook("recover", lifeboat_namespaces=space, lifeboat_allow_downtime=True)
        wait_until(lambda: any(map(is_terminating, lab.pods(space))), "the pod to be stopped")
        gitops.suspended = False
        wait_until(lambda: gitops.healed, "Delete to be put back")
        release_pods(lab, space)
        run.wait()

    assert lab.disks.read(claim.pv) == claim.content
    run.succeeded()
    assert_healthy(lab, [claim])
    assert_pod_sees(lab, space, "db", [claim.content])


def test_gitops_that_manages_only_the_pv_is_named_before_any_pod_stops(lab, space):
    claim = deleted_claim(lab, space)
    pods = lab.pod_uids(space)

    with GitOps(lab, delay=5).heal_policy(claim.volume):
        result = rebind(lab, namespaces=space, allow_downtime=True)

    assert lab.pod_uids(space) == pods
    assert "Argo CD" in refusal(result)
    assert lab.disks.read(claim.pv) == claim.content


def set_policy(lab, claim, policy):
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": policy}})


@pytest.mark.parametrize("module", ["pv_rebind", "k8s_pv_retain"])
def test_retain_set_by_hand_is_not_trusted_on_a_pv_that_gitops_applies(lab, space, module):
    claim = lab.claim(space, "data")
    lab.pod(space, "db", claim, hold="forever")
    gitops = GitOps(lab).heal_policy(claim.volume)
    set_policy(lab, claim, "Retain")
    delete_namespace(lab, space)

    first, second = (call(module, lab.kubeconfig, namespaces=space, timeout=5) for _ in range(2))
    with gitops:
        wait_until(lambda: gitops.healed, "Delete to be put back")
    release_pods(lab, space)

    assert_out_of_reach(lab, claim)
    assert first["changed"]
    assert not second["changed"]


def test_retain_is_not_trusted_a_second_time_on_a_pv_where_it_was_undone(lab, space):
    claim = lab.claim(space, "data")
    lab.pod(space, "db", claim, hold="forever")
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    set_policy(lab, claim, "Delete")
    delete_namespace(lab, space)

    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    set_policy(lab, claim, "Delete")
    release_pods(lab, space)

    assert_out_of_reach(lab, claim)


@pytest.mark.parametrize("pod", ["stops in time", "outlasts the run"])
def test_a_scale_down_by_rebuild_keeps_the_disk_when_delete_is_put_back(lab, space, tmp_path, pod):
    storage_class, retention = lab.storage_class(), {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}

    def rebuild(replicas):
        path = write(tmp_path / "app.yaml", statefulset(space, storage_class, replicas, **retention))
        grace = 60 if pod == "stops in time" else 1
        return call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], grace_seconds=grace, timeout=90)

    succeeded(rebuild(2))
    claim = lab.fill(space, "data-db-1")
    slow_pods(lab, space)

    with ThreadPoolExecutor() as pool:
        scaling = pool.submit(rebuild, 1)
        lab.api.wait_for("pod", "db-1", space, is_terminating)
        set_policy(lab, claim, "Delete")
        if pod == "outlasts the run":
            scaling.result()
            again = rebuild(1)
            set_policy(lab, claim, "Delete")
        release_pods(lab, space)

    assert_out_of_reach(lab, claim)
    succeeded(scaling.result())
    assert not succeeded(again if pod == "outlasts the run" else rebuild(1))["changed"]


def test_a_deletion_that_rebuild_sees_through_keeps_the_disk_when_delete_is_put_back(lab, space, tmp_path):
    claim = lab.claim(space, "data", "hostpath")
    lab.pod(space, "db", claim, hold="forever")
    delete_claims(lab, [claim])
    lab.api.delete("pod", "db", space)
    path = write(tmp_path / "app.yaml", manifest("PersistentVolumeClaim", "data", space, spec=claim_spec("")))

    with ThreadPoolExecutor() as pool:
        running = pool.submit(call, "k8s_rebuild", lab.kubeconfig, manifests=[str(path)], timeout=240)
        with suppress(LabError):  # The rest shows what follows if the PV is never made safe.
            lab.api.wait_for("pv", claim.volume, until=lambda pv: "uid" not in pv["spec"]["claimRef"])
        set_policy(lab, claim, "Delete")
        release_pods(lab, space)

    assert lab.disks.read(claim.pv) == claim.content
    succeeded(running.result())
    assert lab.content(space, "data") == claim.content


def test_a_hold_comes_off_a_pvc_that_stays_although_delete_was_put_back(lab, space):
    claim = lab.claim(space, "data")
    held = [*finalizers(lab.api.get("pvc", "data", space)), "lifeboat.k8s/hold"]
    lab.api.patch("pvc", "data", {"metadata": {"finalizers": held}}, space)

    succeeded(rebind(lab, namespaces=space))

    assert "lifeboat.k8s/hold" not in finalizers(lab.api.get("pvc", "data", space))
    assert_healthy(lab, [claim], same_uid=True)


@pytest.mark.parametrize("operation", ["pause", "recover"])
def test_every_stopped_replica_keeps_its_disk_when_only_when_scaled_is_put_back(lab, space, operation):
    """As GitOps does where Git has no replica count."""
    first, second = lab.statefulset(space, "db", replicas=2, when_scaled="Delete", hold="forever")
    module, options = "k8s_workload_pause", {}
    if operation == "recover":
        module, options = "pv_rebind", {"allow_downtime": True}
        delete_claims(lab, [first])

    assert "pods to stop" in refusal(call(module, lab.kubeconfig, claims=first.ref, timeout=5, **options))
    lab.api.wait_for("pod", "db-1", space, is_terminating)
    healed = {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}}
    lab.api.patch("statefulset", "db", healed, space)
    lab.api.wait_for("pvc", second.name, space, lambda pvc: pvc["metadata"].get("ownerReferences"))
    release_pods(lab, space)

    assert_disks_outlive(lab, [first, second])
