"""`rollback`: list, finish, undo and prune."""

import pytest

from in_process import call, done
from lab.clouds.builder import add_nodes, cloud_claim
from lab.incidents import aks_upgrade
from repairs import (
    JOURNAL,
    assert_healthy,
    assert_pod_sees,
    delete_claims,
    delete_volumes,
    lose_volume,
    open_records,
    policy,
    rebind,
    refusal,
    release,
    succeeded,
)

pytestmark = [pytest.mark.core(order=10), pytest.mark.usefixtures("cloud_environment")]


def journal(lab, **options):
    return call("k8s_recovery_journal", lab.kubeconfig, **{"timeout": 60} | options)


def states(lab):
    return [operation["state"] for operation in succeeded(journal(lab))["operations"]]


def test_undoing_a_rescue_puts_policies_back_but_deletes_nothing(lab, space):
    claims = lab.statefulset(space, "db", replicas=1)
    later_released = lab.claim(space, "later")
    delete_volumes(lab, [*claims, later_released])
    operation = succeeded(rebind(lab, namespaces=space))["operation"]
    release(lab, later_released)

    assert operation in lab.playbook("rollback").succeeded().stdout
    mark = lab.mark()
    assert succeeded(journal(lab, operation=operation, check=True))["changed"]
    assert lab.writes(mark) == []
    run = lab.playbook("rollback", lifeboat_operation=operation).succeeded()

    assert_healthy(lab, claims, same_uid=True)
    assert [policy(lab, claim) for claim in (*claims, later_released)] == ["Delete", "Retain"]
    assert any(f"{later_released.volume}: It stays on Retain" in note for note in run.report["notes"])
    assert states(lab) == ["undone"]
    assert not succeeded(journal(lab, operation=operation))["changed"]


def test_undoing_a_move_goes_back_to_the_previous_disk_if_it_is_still_there(lab, space):
    gcp = lab.clouds.gcp
    add_nodes(lab, gcp)
    kept, deleted = (cloud_claim(lab, gcp, space, name, zone=gcp.zones[0]) for name in ("kept", "deleted"))
    operation = succeeded(rebind(lab, namespaces=space, to_zone=gcp.zones[1], allow_downtime=True))["operation"]
    lab.disks.write(lab.api.get("pv", kept.claim.volume), "written after the move")
    gcp.delete_disk(deleted.disk)

    assert "needs downtime" in refusal(journal(lab, operation=operation))
    result = journal(lab, operation=operation, allow_downtime=True)

    assert [refused["name"] for refused in result["refusals"]] == [deleted.claim.volume]
    assert_pod_sees(lab, space, "kept", [kept.claim.content])
    assert_pod_sees(lab, space, "deleted", [deleted.claim.content])
    assert lab.api.get("pv", kept.claim.volume)["spec"]["nodeAffinity"] == kept.claim.pv["spec"]["nodeAffinity"]
    newer = next(disk for disk in gcp.disks() if disk.content == "written after the move")
    assert any(newer.id in note for note in result["notes"])


def test_undoing_puts_an_affinity_back(lab, space):
    claim = aks_upgrade.deploy(lab, space)
    operation = succeeded(rebind(lab, namespaces=space, cloud=False))["operation"]
    assert_pod_sees(lab, space, "web", [claim.content])

    succeeded(journal(lab, operation=operation))

    assert lab.api.get("pv", claim.volume)["spec"]["nodeAffinity"] == claim.pv["spec"]["nodeAffinity"]
    assert_healthy(lab, [claim], same_uid=True)


def test_undoing_a_move_to_another_namespace_brings_the_claim_and_its_replicas_back(lab, space):
    claims = lab.statefulset(space, "db", replicas=1)
    other = lab.namespace()
    operation = succeeded(rebind(lab, claims=claims[0].ref, to_claim=f"{other}/x", allow_downtime=True))["operation"]

    succeeded(journal(lab, operation=operation))

    assert_pod_sees(lab, space, "db", [claims[0].content])
    assert lab.api.list("pvc", other) == []


def test_a_move_whose_new_claim_has_gone_is_undone_all_the_same(lab, space):
    claim = lab.claim(space, "old")
    operation = succeeded(rebind(lab, claims=claim.ref, to_claim=f"{space}/new"))["operation"]
    lab.api.delete("pvc", "new", space)
    lab.api.wait_for("pv", claim.volume, until="Released")

    succeeded(journal(lab, operation=operation))

    assert_healthy(lab, [claim])


@pytest.mark.parametrize("since", ["moved again", "deleted"])
def test_a_move_that_cannot_be_put_back_is_not_recorded_as_undone(lab, space, since):
    claim = lab.claim(space, "old")
    operation = succeeded(rebind(lab, claims=claim.ref, to_claim=f"{space}/new"))["operation"]
    if since == "deleted":
        lab.api.delete("pvc", "new", space)
        delete_volumes(lab, [claim])
        lab.api.wait_gone("pv", claim.volume)
    else:
        succeeded(rebind(lab, volumes=claim.volume, to_claim=f"{space}/newer"))

    assert "deleted or changed again since" in refusal(journal(lab, operation=operation))
    assert "undone" not in states(lab)


@pytest.mark.parametrize("state", ["finished", "undone"])
def test_a_half_done_repair_ends_with_the_claim_and_its_pods_back_either_way(lab, space, state):
    claim = lab.claim(space, "web")
    lab.deployment(space, "web", claim, hold="forever")
    delete_claims(lab, [claim])
    operation = rebind(lab, namespaces=space, allow_downtime=True, timeout=1)["operation"]
    assert states(lab) == ["unfinished"]
    assert "is unfinished" in refusal(journal(lab, operation=operation, state="pruned"))
    lab.release_pod(space, next(iter(lab.pod_uids(space))))
    lab.api.wait_gone("pvc", "web", space)

    succeeded(journal(lab, operation=operation, state=state))

    assert_pod_sees(lab, space, "web", [claim.content])
    assert policy(lab, claim) == ("Retain" if state == "finished" else "Delete")
    assert open_records(lab) == []


def test_pruning_keeps_what_is_recent_or_needed(lab, space):
    plain, lost = lab.claim(space, "plain"), lab.claim(space, "lost")
    first, _ = (succeeded(call("k8s_pv_retain", lab.kubeconfig, claims=c.ref))["operation"] for c in (plain, lost))
    lose_volume(lab, lost)

    assert "Say what to prune" in refusal(journal(lab, state="pruned"))
    assert f"Did you mean {first}" in refusal(journal(lab, operation=first[:-1]))
    assert not succeeded(journal(lab, state="pruned", older_than="1h"))["changed"]
    assert done(succeeded(journal(lab, state="pruned", older_than="0m"))) == [first]
    assert len(lab.api.list("configmap", JOURNAL, labelSelector="lifeboat.k8s/operation")) == 1
