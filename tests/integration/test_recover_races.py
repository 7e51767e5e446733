"""Repairs while the cluster changes under them, and repairs that meet what earlier runs left behind."""

import pytest

from in_process import call
from lab.clouds.builder import cloud_claim
from lab.examples import manifest
from lab.storage import claim_spec
from repairs import (
    assert_healthy,
    assert_pod_sees,
    delete_both,
    delete_claims,
    delete_volumes,
    let_go,
    open_records,
    policy,
    rebind,
    refusal,
    release,
    sends,
    succeeded,
    takes_the_lease,
)


def used_claim(lab, space, name, **pod):
    claim = lab.claim(space, name)
    lab.deployment(space, name, claim, **pod)
    return claim


def rebind_while(lab, moment, happening, **options):
    with lab.proxy() as proxy:
        rule = proxy.on(moment, before=lambda request: happening())
        result = rebind(lab, proxy.kubeconfig, allow_downtime=True, **options)
    assert rule.hits == 1
    return result


def rebind_until(lab, moment, **options):
    """Fails at one request, which leaves the operation unfinished."""
    with lab.proxy() as proxy:
        proxy.answer(moment, 422, times=100)
        result = rebind(lab, proxy.kubeconfig, allow_downtime=True, **options)
    assert open_records(lab)
    return result


def quota(lab, space, claims):
    manifest = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "claims"}}
    lab.api.create({**manifest, "spec": {"hard": {"persistentvolumeclaims": str(claims)}}}, space)
    lab.api.wait_for("quota", "claims", space, lambda found: found["status"].get("used"))


def test_a_claim_deleted_while_the_lease_is_taken_is_retained_before_its_pods_stop(lab, space):
    first, second = used_claim(lab, space, "first"), used_claim(lab, space, "second")
    delete_claims(lab, [first])

    succeeded(rebind_while(lab, takes_the_lease, lambda: delete_claims(lab, [second]), namespaces=space))

    assert_healthy(lab, [first, second], same_uid=False)


@pytest.mark.parametrize("with_a_neighbour", [False, True])
def test_a_claim_and_its_volume_that_go_while_the_lease_is_taken_come_back(lab, space, with_a_neighbour):
    claims = [used_claim(lab, space, name) for name in ["web", *["other"] * with_a_neighbour]]
    delete_both(lab, claims[0])

    succeeded(rebind_while(lab, takes_the_lease, lambda: let_go(lab, claims[0]), namespaces=space))

    assert_healthy(lab, claims)
    assert_pod_sees(lab, space, "web", [claims[0].content])
    assert not succeeded(rebind(lab, namespaces=space))["changed"]


def test_a_volume_that_goes_while_the_lease_is_taken_is_offered_when_its_claim_has_started_afresh(lab, space):
    claim = used_claim(lab, space, "web")
    delete_both(lab, claim)

    def start_afresh():
        let_go(lab, claim)
        lab.dynamic_claim(space, "web", content="empty")

    [refused] = rebind_while(lab, takes_the_lease, start_afresh, namespaces=space)["refusals"]

    assert f"lifeboat_volumes={claim.volume} -e lifeboat_to_claim={claim.ref}-rescued" in refused["detail"]
    succeeded(rebind(lab, volumes=claim.volume, to_claim=f"{claim.ref}-rescued"))
    assert lab.content(space, "web-rescued") == claim.content


def test_a_claim_and_its_volume_come_back_even_if_the_journal_took_no_copy(lab, space):
    claim = used_claim(lab, space, "web")
    delete_both(lab, claim)
    with lab.proxy() as proxy:
        copy = proxy.answer(sends("POST", "/configmaps"), 422)
        proxy.on(takes_the_lease, before=lambda request: let_go(lab, claim))
        result = succeeded(rebind(lab, proxy.kubeconfig, namespaces=space, allow_downtime=True))
    assert (copy.hits, "No copy" in str(result["notes"])) == (1, True)
    assert_healthy(lab, [claim])


def test_a_claim_that_is_deleted_and_goes_while_the_lease_is_taken_comes_back_only_by_name(lab, space):
    claim = lab.claim(space, "web")
    delete_volumes(lab, [claim])

    def tear_down():
        delete_claims(lab, [claim])
        lab.api.wait_gone("pv", claim.volume)

    [refused] = rebind_while(lab, takes_the_lease, tear_down, namespaces=space)["refusals"]

    assert lab.api.list("pvc", space) == []
    assert refused["next"].endswith(f"recover -e lifeboat_volumes={claim.volume}")
    succeeded(rebind(lab, volumes=claim.volume))
    assert_healthy(lab, [claim])


def test_a_waiting_claim_that_gets_an_empty_disk_while_the_lease_is_taken_is_no_success(lab, space):
    claim = lab.claim(space, "web", policy="Retain")
    release(lab, claim)
    lab.api.create(manifest("PersistentVolumeClaim", "web", space, spec=claim_spec("")))

    def provision():
        lab.volume(f"{space}-empty", reserved_for=(space, "web"))
        lab.fill(space, "web", "")

    assert f"The old data is on {claim.volume}" in refusal(
        rebind_while(lab, takes_the_lease, provision, namespaces=space)
    )


def test_a_released_volume_that_is_deleted_while_the_lease_is_taken_stays_deleted(lab, space):
    claim = lab.claim(space, "web", policy="Retain")
    release(lab, claim)
    lab.api.create(manifest("PersistentVolumeClaim", "web", space, spec=claim_spec("")))

    def delete_it():
        delete_volumes(lab, [claim])
        lab.api.wait_gone("pv", claim.volume)

    assert "has gone since this run began" in refusal(rebind_while(lab, takes_the_lease, delete_it, namespaces=space))
    assert lab.api.get("pv", claim.volume) is None


def test_the_swap_of_a_volume_that_shares_its_handle_is_resumed(lab, space):
    claim = lab.claim(space, "web", policy="Retain")
    spec = claim.pv["spec"] | {"claimRef": {"namespace": space, "name": "other"}}
    lab.api.create(manifest("PersistentVolume", f"{space}-twin", spec=spec))
    delete_volumes(lab, [claim])
    rebind_until(lab, sends("POST", "/persistentvolumes"), claims=claim.ref)
    assert lab.api.get("pv", claim.volume) is None

    succeeded(rebind(lab, claims=claim.ref))

    assert_healthy(lab, [claim], same_uid=True)


@pytest.mark.parametrize(("access_mode", "comes_back"), [("ReadWriteOnce", False), ("ReadWriteMany", True)])
def test_a_disk_that_was_given_another_volume_by_hand_gets_no_second_writer(lab, space, access_mode, comes_back):
    modes = {"spec": {"accessModes": [access_mode]}}
    claim = lab.claim(space, "web", access_mode=access_mode, claim_extra=modes)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    delete_both(lab, claim)
    lab.api.wait_gone("pv", claim.volume)
    spec = claim.pv["spec"] | {"claimRef": {"namespace": space, "name": "other"}}
    lab.api.create(manifest("PersistentVolume", f"{space}-by-hand", spec=spec))

    result = rebind(lab, volumes=claim.volume)

    assert (result["succeeded"], bool(lab.api.get("pv", claim.volume))) == (comes_back, comes_back)
    assert (f"also that of {space}-by-hand" in str(result["refusals"])) is not comes_back


def test_the_journals_copy_follows_changes_to_the_volume_and_claim(lab, space):
    claim = lab.claim(space, "web")
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    lab.api.patch("pv", claim.volume, {"spec": {"capacity": {"storage": "5Gi"}}})
    lab.api.patch("pvc", "web", {"metadata": {"labels": {"tier": "gold"}}}, space)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    delete_both(lab, claim)
    lab.api.wait_gone("pv", claim.volume)

    succeeded(rebind(lab, volumes=claim.volume))

    assert lab.api.get("pv", claim.volume)["spec"]["capacity"] == {"storage": "5Gi"}
    assert lab.api.get("pvc", "web", space)["metadata"]["labels"] == {"tier": "gold"}


def test_a_volume_that_went_between_two_runs_is_pointed_out_and_comes_back_by_name(lab, space):
    claim, elsewhere = used_claim(lab, space, "web"), lab.claim(lab.namespace(), "other")
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    delete_both(lab, claim)
    let_go(lab, claim)
    hint = f"{claim.volume} (claim {claim.ref})"

    assert hint in " ".join(lab.playbook("recover", lifeboat_namespaces=space).stdout.split())
    whole = succeeded(rebind(lab, all=True))
    assert (whole["changed"], hint in str(whole["notes"])) == (False, True)
    assert hint not in str(succeeded(rebind(lab, namespaces=elsewhere.namespace))["notes"])

    assert hint not in str(succeeded(rebind(lab, volumes=claim.volume))["notes"])
    assert_healthy(lab, [claim])
    assert hint not in str(succeeded(rebind(lab, namespaces=space))["notes"])


def test_delete_put_back_after_the_plan_is_undone_before_the_pods_stop(lab, space):
    claim = used_claim(lab, space, "web")
    delete_claims(lab, [claim])

    def sync():
        lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})

    succeeded(rebind_while(lab, lambda request: "dryRun" in request.query, sync, namespaces=space))

    assert_healthy(lab, [claim])


@pytest.mark.parametrize("change", ["another claim is deleted", "it is scaled"])
def test_no_pod_stops_on_a_plan_that_has_gone_stale(lab, space, change):
    claim, other = lab.claim(space, "a", "nfs"), lab.claim(space, "b", "nfs")
    lab.deployment(space, "web", [claim, other])
    pods = lab.pod_uids(space)
    delete_claims(lab, [claim])

    def happen():
        if change == "it is scaled":
            lab.api.patch("deploy", "web", {"spec": {"replicas": 2}}, space)
        else:
            delete_claims(lab, [other])

    assert "meanwhile" in refusal(
        rebind_while(lab, lambda request: "dryRun" in request.query, happen, claims=claim.ref)
    )
    assert lab.pod_uids(space).items() >= pods.items()


def test_claims_that_share_only_a_finished_pod_are_repaired_together(lab, space):
    claims = [lab.claim(space, name) for name in ("a", "b")]
    lab.job(space, "backup", claims, exit_code=0)
    delete_claims(lab, claims)

    succeeded(rebind(lab, namespaces=space, allow_downtime=True))

    assert_healthy(lab, claims, same_uid=False)


def test_a_quota_that_will_never_have_room_is_found_before_the_pods_stop(lab, space):
    claim, other = used_claim(lab, space, "web"), lab.namespace()
    pods = lab.pod_uids(space)
    quota(lab, other, 0)
    assert "quota" in refusal(rebind(lab, claims=claim.ref, to_claim=f"{other}/web", allow_downtime=True))
    quota(lab, space, 0)
    delete_claims(lab, [claim])
    assert "quota" in refusal(rebind(lab, claims=claim.ref, allow_downtime=True))
    assert lab.pod_uids(space) == pods
    assert open_records(lab) == []


def test_a_half_done_move_can_be_given_another_target(lab, space):
    claim = used_claim(lab, space, "web")
    rebind_until(lab, sends("POST", "/persistentvolumeclaims"), claims=claim.ref, to_claim=f"{space}/wrong")

    succeeded(rebind(lab, claims=claim.ref, to_claim=f"{space}/right", allow_downtime=True))

    assert [found["metadata"]["name"] for found in lab.api.list("pvc", space)] == ["right"]
    assert_pod_sees(lab, space, "web", [claim.content])
    assert open_records(lab) == []


@pytest.mark.usefixtures("cloud_environment")
@pytest.mark.parametrize(
    ("stopped_at", "then", "content"),
    [("pause", "right", "right"), ("pause", None, "latest"), ("create", "right", "right")],
)
@pytest.mark.full
def test_an_interrupted_restore_does_not_override_the_next_command(lab, space, stopped_at, then, content):
    gcp = lab.clouds.gcp
    staged = cloud_claim(lab, gcp, space, "web")
    for name in ("wrong", "right"):
        gcp.write(staged.disk, name)
        succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, snapshot_name=name))
    gcp.write(staged.disk, "latest")
    with lab.proxy() as proxy:
        moment = sends("PATCH", "/deployments/") if stopped_at == "pause" else sends("POST", "/persistentvolumes")

        def refuse_all_but_the_lease(request):
            proxy.answer(lambda later: "/leases" not in later.path, 422, times=100)

        # The pause goes through; the volume's creation does not.
        proxy.on(moment, before=refuse_all_but_the_lease, status=None if stopped_at == "pause" else 422)
        refusal(
            rebind(
                lab, proxy.kubeconfig, namespaces=space, from_snapshot=True, snapshot_name="wrong", allow_downtime=True
            )
        )
    assert open_records(lab)

    options = {"from_snapshot": True, "snapshot_name": then, "allow_downtime": True} if then else {}
    succeeded(rebind(lab, namespaces=space, **options))

    assert_pod_sees(lab, space, "web", [content])
    assert open_records(lab) == []


def test_an_unfinished_repair_does_not_act_on_another_volume_of_its_name(lab, space):
    old = lab.claim(space, "old", "nfs", volume=f"{space}-reused")
    delete_volumes(lab, [old])
    rebind_until(lab, sends("POST", "/persistentvolumes"), namespaces=space)
    delete_claims(lab, [old])
    tenant = lab.claim(lab.namespace(), "new", "nfs", volume=old.volume, policy="Retain")
    release(lab, tenant)

    result = succeeded(rebind(lab, all=True))

    assert [each["action"] for each in result["actions"]] == ["reserve", "drop_entry"]
    assert lab.api.list("pvc", space) == []


def test_a_repair_that_was_finished_by_hand_can_be_abandoned(lab, space):
    claim = used_claim(lab, space, "web")
    delete_claims(lab, [claim])
    operation = rebind_until(lab, sends("POST", "/persistentvolumeclaims"), namespaces=space)["operation"]
    by_hand = lab.claim(space, "web", volume=f"{space}-by-hand", content="from a backup")
    lab.api.patch("deploy", "web", {"spec": {"replicas": 1}}, space)

    assert f"lifeboat_operation={operation} -e lifeboat_state=abandoned" in refusal(rebind(lab, namespaces=space))
    succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=operation, state="abandoned"))

    assert not succeeded(rebind(lab, claims=claim.ref))["changed"], "the claim does not name its earlier volume"
    assert_healthy(lab, [by_hand], same_uid=True)
    assert policy(lab, claim) == "Retain"


def test_a_claim_ref_without_a_namespace_is_refused(lab, space):
    lab.volume(f"{space}-odd", "nfs", extra={"spec": {"claimRef": {"name": "data"}}})
    assert "lacks a namespace" in refusal(rebind(lab, volumes=f"{space}-odd"))
