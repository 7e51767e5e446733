"""Each adversary, left to itself, does the harm that it stands for."""

from lab import incidents, wait_until
from lab.adversaries import GitOps, LabelOperator, delete_owner, policy_webhook, release_pods
from lab.reconciler import is_terminating
from repairs import policy

RETAIN = {"spec": {"persistentVolumeReclaimPolicy": "Retain"}}


def test_the_webhook_rewrites_the_policy_of_its_own_pvs_only(lab, space):
    claim, other = lab.claims(space, 2)
    with policy_webhook(lab, claim.volume):
        for each in (claim, other):
            lab.api.patch("pv", each.volume, RETAIN)
    assert (policy(lab, claim), policy(lab, other)) == ("Delete", "Retain")


def test_gitops_puts_a_field_back_and_prunes(lab, space):
    claim, other = lab.claims(space, 2)
    with GitOps(lab, delay=0.5).heal_policy(claim.volume) as gitops:
        lab.api.patch("pv", claim.volume, RETAIN)
        wait_until(lambda: policy(lab, claim) == "Delete")
        gitops.prune("pvc", claim.name, space)
        lab.wait_disk_gone(claim.pv)
    assert (gitops.healed, gitops.pruned) == ([claim.volume], [claim.name])
    assert lab.content(space, other.name) == other.content


def test_the_operator_deletes_the_pvcs_with_its_label(lab, space):
    claim, other = lab.claims(space, 2)
    with LabelOperator(lab, space) as operator:
        operator.adopt("pg", [claim])
        lab.api.delete(operator.crd.name, "pg", space)
        lab.wait_disk_gone(claim.pv)
    assert lab.content(space, other.name) == other.content


def test_a_deleted_owner_takes_its_pvc_only_when_it_goes(lab, space):
    claim = lab.claim(space, "data")
    let_go = delete_owner(lab, space, ("pvc", claim.name))
    assert not is_terminating(lab.api.get("pvc", claim.name, space))
    let_go()
    lab.wait_disk_gone(claim.pv)


def test_a_deleted_namespace_loses_its_disks_when_its_slow_pods_stop(lab, space):
    incidents.load("deleted-namespace").stage(lab, space)
    claims = [lab.bound(space, f"data-db-{index}") for index in range(3)]
    assert all(claim.content for claim in claims)
    release_pods(lab, space)
    for claim in claims:
        lab.wait_disk_gone(claim.pv)
