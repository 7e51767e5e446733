"""No operation gives a PVC a disk that is gone, that someone else has, or whose old PV a manager will bring back."""

import pytest
from handovers import TAKEN, assert_refused, copy_volume, inline_pod, mount_copy, remove_volume, run_commands

from in_process import call
from lab.clouds.builder import add_nodes, cloud_claim, left_behind
from lab.examples import manifest
from lab.incidents.applied_again import build
from lab.managers.gitops import ArgoCd, Flux
from lab.storage import claim_spec
from repairs import (
    assert_healthy,
    assert_pod_sees,
    creates_a_volume,
    delete_both,
    delete_claims,
    delete_volumes,
    lose_volume,
    open_records,
    rebind,
    refusal,
    release,
    sends,
    succeeded,
)

pytestmark = pytest.mark.usefixtures("cloud_environment")
REPLACE = {"allow_replace": True, "allow_downtime": True, "snapshot": False}


def journal(lab, operation, **options):
    return call("k8s_recovery_journal", lab.kubeconfig, operation=operation, allow_downtime=True, timeout=60, **options)


def keeper_of(lab, space):
    [keeper] = (
        pv
        for pv in lab.api.list("pv")
        if pv["metadata"].get("annotations", {}).get("lifeboat.k8s/replaced-for", "").startswith(f"{space}/")
    )
    return keeper


def superseded(lab, space, kind="csi", **options):
    """A PVC that runs on a newer disk, and the Released PV that it had before."""
    old = lab.claim(space, "db", kind, volume=f"{space}-old", content="old", policy="Retain", **options)
    release(lab, old)
    newer = lab.claim(space, "db", kind, volume=f"{space}-new", content="newer", policy="Retain", **options)
    lab.deployment(space, "db", newer)
    return old, newer


def replacing(lab, old, **options):
    return lambda check: rebind(lab, volumes=old.volume, check=check, **REPLACE | options)


# recover, with allow_replace


def test_an_old_disk_that_is_mounted_through_a_copied_pv_gets_no_second_writer(lab, space):
    old, newer = build(lab, space)
    copy = mount_copy(lab, old.pv, lab.namespace())
    variables = {"lifeboat_volumes": old.volume, "lifeboat_allow_replace": True, "lifeboat_allow_downtime": True}

    run = lab.playbook("recover", lifeboat_timeout=20, **variables)

    assert lab.content(space, newer.name) == newer.content
    assert run.rc != 0
    assert copy in run.report["refusals"][0]["detail"]
    assert_refused(lab, replacing(lab, old), TAKEN)


def test_a_copy_in_another_spelling_counts_and_the_advice_gets_past_it(lab, space):
    old, _ = superseded(lab, space, "ebs")
    in_tree = {"volumeID": f"aws:///{old.pv['spec']['csi']['volumeHandle']}"}
    copy = copy_volume(lab, old.pv, space, csi=None, awsElasticBlockStore=in_tree)

    run_commands(lab, assert_refused(lab, replacing(lab, old), copy, TAKEN))

    succeeded(replacing(lab, old)(check=False))
    assert_pod_sees(lab, space, "db", ["old"])


def test_an_old_disk_that_a_pod_has_inline_or_another_machine_has_attached_is_refused(lab, space):
    old, _ = superseded(lab, space, "ebs")
    aws = lab.clouds.aws
    aws.attach(aws.disk(aws.locate(old.pv)), "i-0123456789abcdef0")
    assert_refused(lab, replacing(lab, old), "i-0123456789abcdef0")

    aws.attach(aws.disk(aws.locate(old.pv)), None)
    inline_pod(lab, lab.namespace(), {"awsElasticBlockStore": {"volumeID": old.pv["spec"]["csi"]["volumeHandle"]}})
    assert_refused(lab, replacing(lab, old), "inline volume of Pod")


def test_a_pod_keeps_a_disk_after_its_copied_pv_was_forced_out(lab, space):
    old, _ = superseded(lab, space)
    other = lab.namespace()
    mount_copy(lab, old.pv, other)
    lose_volume(lab, lab.bound(other, "copy"))

    assert_refused(lab, replacing(lab, old), "still attached to node")


def test_a_copy_that_appears_while_the_pods_stop_leaves_the_pvc_on_its_disk(lab, space):
    old, newer = superseded(lab, space)
    with lab.proxy() as proxy:
        proxy.on(sends("PATCH", "/deployments/"), after=lambda _: copy_volume(lab, old.pv, space))
        result = rebind(lab, proxy.kubeconfig, volumes=old.volume, **REPLACE)

    assert_pod_sees(lab, space, "db", [newer.content])
    assert TAKEN in refusal(result)
    assert open_records(lab) == []


def test_two_old_pvs_of_one_disk_do_not_give_it_to_two_pvcs(lab, space):
    old, _ = superseded(lab, space)
    lab.deployment(space, "other", lab.claim(space, "other", volume=f"{space}-its-own", content="other"))
    twin = copy_volume(lab, old.pv, space, "other")

    result = rebind(lab, volumes=[old.volume, twin], timeout=20, **REPLACE)

    assert [lab.content(space, name) for name in ("db", "other")] == ["newer", "other"]
    assert TAKEN in refusal(result)


def test_a_disk_that_the_pvc_has_already_is_not_set_aside_as_the_replaced_one(lab, space):
    old = lab.claim(space, "db", volume=f"{space}-old", policy="Retain")
    release(lab, old)
    spec = claim_spec("") | {"volumeName": copy_volume(lab, old.pv, space, "db")}
    lab.api.create(manifest("PersistentVolumeClaim", "db", space, spec=spec))
    lab.deployment(space, "db", lab.bound(space, "db"))
    pods = lab.pod_uids(space)

    result = succeeded(rebind(lab, volumes=old.volume, **REPLACE))

    assert [pv["metadata"]["name"] for pv in lab.api.list("pv") if "-replaced-" in pv["metadata"]["name"]] == []
    assert lab.pod_uids(space) == pods
    assert "nothing to put back" in " ".join(result["notes"])


def test_an_old_disk_that_the_cloud_cannot_confirm_does_not_replace_working_data(lab, space):
    old, _ = superseded(lab, space, "ebs")
    with lab.proxy() as broken:
        broken.answer(lambda request: True, 403, times=None)
        result = replacing(lab, old, aws={"endpoint_url": broken.url})(check=False)
    assert "cannot say whether it exists" in refusal(result)
    assert "lifeboat_cloud=false" in result["refusals"][0]["next"]

    succeeded(replacing(lab, old, cloud=False)(check=False))
    assert_pod_sees(lab, space, "db", ["old"])


# Managers


@pytest.mark.parametrize("manager", ["kustomization", "helm_release", "application"])
def test_an_old_pv_that_is_in_git_is_not_deleted_for_its_manager_to_bring_back(lab, space, stack, manager):
    old, newer = superseded(lab, space)
    tool = stack.enter_context((ArgoCd if manager == "application" else Flux)(lab, space))
    getattr(tool, manager)("storage", [lab.api.get("pv", old.volume)])

    assert_refused(lab, replacing(lab, old, pause_managers=True), "would create it again")

    assert lab.api.get("pv", old.volume)["metadata"]["uid"] == old.pv["metadata"]["uid"]
    assert (lab.content(space, "db"), tool.fights) == (newer.content, [])


def test_a_manager_that_is_paused_counts_until_the_pv_has_left_its_source(lab, space):
    old, _ = superseded(lab, space)
    flux = Flux(lab, space)
    made = flux.kustomization("storage", [lab.api.get("pv", old.volume)], suspend=True)
    entry = {"id": f"_{old.volume}__PersistentVolume", "v": "v1"}
    flux.patch(made, {"status": {"inventory": {"entries": [entry]}}}, "status")

    run_commands(lab, assert_refused(lab, replacing(lab, old, allow_managed=True), f"Kustomization {space}/storage"))
    assert_refused(lab, replacing(lab, old), "would create it again")  # Its marks are off, and it is still in Git.

    flux.patch(made, {"status": {"inventory": {"entries": []}}}, "status")
    succeeded(replacing(lab, old)(check=False))
    assert_pod_sees(lab, space, "db", ["old"])


def test_a_pv_that_has_left_git_does_not_pass_its_marks_on_to_be_pruned_by(lab, space):
    old, newer = superseded(lab, space)
    label = "app.kubernetes.io/instance"
    ArgoCd(lab, space).application("storage", strays=[lab.api.get("pv", old.volume)], label=label, sync={})

    succeeded(replacing(lab, old)(check=False))

    assert label not in lab.api.get("pv", newer.volume)["metadata"].get("labels", {})


def test_a_pv_that_its_manager_would_replace_by_force_keeps_its_disk(lab, space):
    gcp = lab.clouds.gcp
    add_nodes(lab, gcp)
    claim = cloud_claim(lab, gcp, space, "db", zone=gcp.zones[0]).claim
    Flux(lab, space).kustomization("storage", [claim.pv], force=True)
    options = {"to_zone": gcp.zones[1], "allow_downtime": True, "pause_managers": True}

    assert_refused(lab, lambda check: rebind(lab, namespaces=space, check=check, **options), "applied with force")


def test_an_old_pv_of_the_local_static_provisioner_is_not_deleted(lab, space):
    made_by = {"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "local-volume-provisioner-node-1"}}}
    old, _ = superseded(lab, space, "local", extra=made_by)
    assert_refused(lab, replacing(lab, old), "local static provisioner")


# rollback


def test_rollback_does_not_leave_the_data_for_a_disk_that_was_tidied_away(lab, space):
    old, _ = build(lab, space)
    operation = succeeded(rebind(lab, volumes=old.volume, **REPLACE))["operation"]
    keeper = keeper_of(lab, space)
    remove_volume(lab, keeper["metadata"]["name"])
    lab.disks.delete(keeper)

    run = lab.playbook("rollback", lifeboat_operation=operation, lifeboat_allow_downtime=True, lifeboat_timeout=10)

    assert lab.content(space, old.name) == old.content
    assert run.rc != 0
    assert_refused(lab, lambda check: journal(lab, operation, check=check), "nothing shows that it still exists")


def test_rollback_goes_on_once_the_disk_has_a_pv_again_and_nobody_else_has_it(lab, space):
    old, _ = superseded(lab, space)
    operation = succeeded(rebind(lab, volumes=old.volume, **REPLACE))["operation"]
    keeper = keeper_of(lab, space)
    copy_volume(lab, keeper, space)
    remove_volume(lab, keeper["metadata"]["name"])

    for cause in (TAKEN, "nothing shows that it still exists"):
        run_commands(lab, assert_refused(lab, lambda check: journal(lab, operation, check=check), cause))

    undone = succeeded(journal(lab, operation))
    assert_pod_sees(lab, space, "db", ["newer"])
    lab.api.wait_gone("pv", keeper["metadata"]["name"])
    succeeded(journal(lab, undone["operation"]))
    assert_pod_sees(lab, space, "db", ["old"])


def test_rollback_of_a_move_needs_the_cloud_to_confirm_a_free_disk(lab, space):
    gcp = lab.clouds.gcp
    add_nodes(lab, gcp)
    claim = cloud_claim(lab, gcp, space, "db", zone=gcp.zones[0]).claim
    operation = succeeded(rebind(lab, namespaces=space, to_zone=gcp.zones[1], allow_downtime=True))["operation"]

    assert_refused(lab, lambda check: journal(lab, operation, check=check, cloud=False), "no cloud was asked")
    name = claim.pv["spec"]["csi"]["volumeHandle"].rpartition("/")[2]
    copy_volume(lab, claim.pv, space, csi=None, gcePersistentDisk={"pdName": name})
    assert_refused(lab, lambda check: journal(lab, operation, check=check), TAKEN)


def test_finishing_a_replacement_checks_the_disk_again(lab, space):
    old, newer = superseded(lab, space)
    with lab.proxy() as proxy:
        proxy.answer(creates_a_volume, 422, times=None)
        operation = rebind(lab, proxy.kubeconfig, volumes=old.volume, **REPLACE)["operation"]
    assert lab.api.get("pv", newer.volume) is None
    copy = copy_volume(lab, old.pv, space)

    assert_refused(lab, lambda check: journal(lab, operation, check=check, state="finished"), TAKEN)

    remove_volume(lab, copy)
    succeeded(journal(lab, operation, state="finished"))
    assert_pod_sees(lab, space, "db", ["old"])


# recover, move and restore


@pytest.mark.parametrize("kind", ["csi", "hostpath"])
def test_a_released_pv_whose_disk_has_another_user_gets_no_pvc(lab, space, kind):
    claim = lab.claim(space, "db", kind, policy="Retain")
    release(lab, claim)
    mount_copy(lab, claim.pv, space)

    assert_refused(lab, lambda check: rebind(lab, volumes=claim.volume, check=check), TAKEN)
    assert lab.api.get("pvc", "db", space) is None


def test_a_copy_that_appears_after_the_plan_stops_the_binding(lab, space):
    claim = lab.claim(space, "db", policy="Retain")
    release(lab, claim)

    def journals_the_repair(request):
        return request.method != "GET" and "/configmaps" in request.path and b"new_claim" in request.body

    with lab.proxy() as proxy:
        proxy.on(journals_the_repair, after=lambda _: copy_volume(lab, claim.pv, space))
        assert TAKEN in refusal(rebind(lab, proxy.kubeconfig, volumes=claim.volume))
    assert (lab.api.get("pvc", "db", space), open_records(lab)) == (None, [])


def test_a_lost_pvc_is_not_bound_to_a_disk_that_has_another_user(lab, space):
    claim = lab.claim(space, "db", policy="Retain")
    lose_volume(lab, claim)
    spec = claim.pv["spec"] | {"claimRef": {"namespace": space, "name": "db"}}
    lab.api.create(manifest("PersistentVolume", claim.volume, spec=spec))
    mount_copy(lab, claim.pv, space)

    assert_refused(lab, lambda check: rebind(lab, claims=claim.ref, check=check), TAKEN)


@pytest.mark.parametrize(("kind", "mode"), [("nfs", "ReadWriteOnce"), ("csi", "ReadWriteMany")])
def test_storage_that_is_meant_to_be_shared_goes_back_to_its_pvc(lab, space, kind, mode):
    claim = lab.claim(space, "db", kind, policy="Retain", access_mode=mode)
    release(lab, claim)
    copy_volume(lab, claim.pv, space)

    succeeded(rebind(lab, volumes=claim.volume))

    assert_healthy(lab, [claim])


def test_a_repair_that_adds_no_user_is_not_refused_even_when_it_is_resumed(lab, space):
    claim = lab.claim(space, "db", policy="Retain")
    lab.deployment(space, "db", claim)
    copy_volume(lab, claim.pv, space)
    delete_both(lab, claim)
    with lab.proxy() as proxy:
        proxy.answer(sends("POST", "/persistentvolumeclaims"), 422, times=None)
        assert TAKEN not in refusal(rebind(lab, proxy.kubeconfig, claims=claim.ref, allow_downtime=True))
    assert lab.api.get("pvc", "db", space) is None

    succeeded(rebind(lab, claims=claim.ref, allow_downtime=True))

    assert_pod_sees(lab, space, "db", [claim.content])


@pytest.mark.parametrize(("damage", "most"), [(delete_volumes, 0), (delete_claims, 3)], ids=["swapped", "released"])
def test_the_check_costs_no_request_for_each_pv(lab, space, damage, most):
    claims = lab.claims(space, 8, "hostpath", policy="Retain")
    damage(lab, claims)
    for claim in claims if damage is delete_claims else ():
        lab.api.wait_for("pv", claim.volume, until="Released")

    with lab.proxy() as proxy:
        succeeded(rebind(lab, proxy.kubeconfig, volumes=[claim.volume for claim in claims], verify=False))

    assert len([request for request in proxy.requests if request.path == "/api/v1/pods"]) <= most
    assert len([request for request in proxy.requests if request.path.endswith("/volumeattachments")]) <= 2 + most


def test_a_move_to_another_pvc_is_refused_while_the_disk_has_another_user(lab, space):
    claim = lab.claim(space, "db")
    mount_copy(lab, claim.pv, lab.namespace())
    assert_refused(lab, lambda check: rebind(lab, claims=claim.ref, to_claim=f"{space}/new", check=check), TAKEN)
    assert_healthy(lab, [claim], same_uid=True)


def test_a_move_does_not_take_a_disk_from_under_a_pod_whose_pvc_was_forced_out(lab, space):
    claim = lab.claim(space, "db", policy="Retain")
    lab.pod(space, "db", claim)
    delete_claims(lab, [claim])
    lab.api.patch("pvc", "db", {"metadata": {"finalizers": None}}, space)
    lab.api.wait_for("pv", claim.volume, until="Released")

    def move(check):
        return rebind(lab, volumes=claim.volume, to_claim=f"{space}/new", check=check)

    assert_refused(lab, move, f"Pod {space}/db still has it mounted")


def test_a_move_to_a_node_is_refused_if_the_folder_has_a_pv_there(lab, space):
    claim = lab.claim(space, "db", "local", policy="Retain")
    there = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-2"]}]}
    copy_volume(lab, claim.pv, space, nodeAffinity={"required": {"nodeSelectorTerms": [there]}})
    assert_refused(lab, lambda check: rebind(lab, claims=claim.ref, to_node="node-2", check=check), TAKEN)


def test_a_restore_does_not_use_the_disk_of_a_failed_run_once_someone_else_has_it(lab, space):
    aws = lab.clouds.aws
    add_nodes(lab, aws)
    made = cloud_claim(lab, aws, space, "db")
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, snapshot_name="monday"))
    lab.disks.write(made.claim.pv, "friday")
    options = {"namespaces": space, "from_snapshot": True, "snapshot_name": "monday", "allow_downtime": True}
    with lab.proxy() as proxy:
        proxy.answer(sends("PATCH", "/deployments/"), 422, times=None)
        refusal(rebind(lab, proxy.kubeconfig, **options))
    [restored] = (disk for disk in aws.disks() if disk.id != made.disk.id)
    copy_volume(lab, aws.pv(restored), space)

    assert_refused(lab, lambda check: rebind(lab, check=check, **options), TAKEN)
    assert lab.content(space, "db") == "friday"


# adopt


def adopt(lab, space, kubeconfig=None, **options):
    return call("pv_adopt", kubeconfig or lab.kubeconfig, namespaces=space, timeout=60, **options)


def test_adopt_refuses_a_disk_that_a_pod_has_inline(lab, space):
    lab.storage_class("ebs")
    disk = left_behind(lab.clouds.aws, space, "db")
    inline_pod(lab, space, {"awsElasticBlockStore": {"volumeID": disk.id}})

    assert_refused(lab, lambda check: adopt(lab, space, check=check), "inline volume of Pod")
    assert lab.api.list("pvc", space) == []


def test_adopt_asks_the_cloud_again_before_it_writes(lab, space):
    lab.storage_class("ebs")
    aws = lab.clouds.aws
    disk = left_behind(aws, space, "db")
    with lab.proxy() as proxy:
        proxy.on(sends("POST", "/leases"), before=lambda _: aws.attach(disk, "i-0123456789abcdef0"))
        assert "i-0123456789abcdef0" in refusal(adopt(lab, space, proxy.kubeconfig))
    assert lab.api.list("pvc", space) == []


def test_adopt_refuses_a_disk_whose_deleted_pv_is_still_in_git(lab, space):
    lab.storage_class("ebs")
    claim = cloud_claim(lab, lab.clouds.aws, space, "db", pod=False).claim
    flux = Flux(lab, space)
    made = flux.kustomization("storage", [claim.pv], suspend=True)
    entry = {"id": f"_{claim.volume}__PersistentVolume", "v": "v1"}
    flux.patch(made, {"status": {"inventory": {"entries": [entry]}}}, "status")
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    release(lab, claim)
    remove_volume(lab, claim.volume)

    def attempt(check):
        disk = claim.pv["spec"]["csi"]["volumeHandle"]
        return call("pv_adopt", lab.kubeconfig, disks=disk, to_claim=f"{space}/other", check=check)

    assert_refused(lab, attempt, f"It was that of PV {claim.volume}")
