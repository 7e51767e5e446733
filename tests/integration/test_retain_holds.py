"""Repairs while a webhook or GitOps keeps putting the reclaim policy Delete back."""

import re

from in_process import done
from lab import wait_until
from lab.adversaries import GitOps, policy_webhook, release_pods, slow_pods
from lab.reconciler import is_terminating
from repairs import assert_healthy, assert_pod_sees, delete_claims, rebind, refusal, succeeded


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
