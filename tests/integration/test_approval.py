"""An approved run does what its check showed, and nothing else, in every round and every link of a chain."""

import hashlib
import json

import pytest
from role_links import run_chain

from in_process import call, done
from lab import applications
from lab.clouds.builder import add_nodes, cloud_claim, left_behind
from lab.examples import deployment, manifest, write
from lab.incidents import _deletions as deletions
from lab.storage import claim_spec
from repairs import (
    assert_healthy,
    delete_both,
    delete_claims,
    delete_volumes,
    policy,
    rebind,
    refusal,
    release,
    sends,
    succeeded,
    takes_the_lease,
)

STALE = "0123456789abcdef"


def rebuild(lab, path, kubeconfig=None, **options):
    return call("k8s_rebuild", kubeconfig or lab.kubeconfig, manifests=[str(path)], timeout=120, **options)


def id_of(result):
    return succeeded(result)["plan_id"]


def settings(space, name="settings", **data):
    return manifest("ConfigMap", name, space, data=data)


def claim_of(claim):
    return manifest("PersistentVolumeClaim", claim.name, claim.namespace, spec=claim_spec(""))


@pytest.fixture
def released(lab, space):
    """A rebuild then has two rounds: it reserves the PV, and applies the manifests."""
    claim = lab.claim(space, "data", policy="Retain")
    release(lab, claim)
    return claim


def test_an_object_that_is_added_after_the_approval_stops_the_whole_rebuild(lab, space, tmp_path, released):
    path = write(tmp_path / "app.yaml", claim_of(released))
    approved = id_of(rebuild(lab, path, check=True))
    write(path, claim_of(released), settings(space))

    result = rebuild(lab, path, expect_plan=approved)

    assert f"changed since plan {approved}" in refusal(result)
    assert lab.api.get("configmap", "settings", space) is None
    assert lab.api.get("pvc", "data", space) is None


def test_a_rebuild_of_two_rounds_passes_its_approval_and_can_be_repeated(lab, space, tmp_path, released):
    path = write(tmp_path / "app.yaml", claim_of(released))
    approved = id_of(rebuild(lab, path, check=True))

    succeeded(rebuild(lab, path, expect_plan=approved))

    assert lab.content(space, "data") == released.content
    assert not succeeded(rebuild(lab, path, expect_plan=approved))["changed"]


def test_a_later_round_does_not_go_beyond_the_approval(lab, space, tmp_path, released):
    lab.api.create(settings(space, mode="a"))
    path = write(tmp_path / "app.yaml", claim_of(released), settings(space, mode="a"))
    approved = id_of(rebuild(lab, path, check=True))

    with lab.proxy() as proxy:
        hotfix = {"data": {"mode": "hotfix"}}
        proxy.on(sends("POST", "/leases"), before=lambda request: lab.api.patch("configmap", "settings", hotfix, space))
        result = rebuild(lab, path, proxy.kubeconfig, expect_plan=approved)

    assert f"ConfigMap {space}/settings: This step is not in the approved plan" in refusal(result)
    assert lab.api.get("configmap", "settings", space)["data"] == {"mode": "hotfix"}
    succeeded(rebuild(lab, path, expect_plan=id_of(rebuild(lab, path, check=True))))
    assert lab.content(space, "data") == released.content


def test_the_id_follows_what_a_manifest_holds(lab, space, tmp_path):
    def plan(mode="a", password="one"):
        secret = manifest("Secret", "db", space, stringData={"password": password})
        return rebuild(lab, write(tmp_path / "app.yaml", settings(space, mode=mode), secret), check=True)

    assert id_of(plan()) == id_of(plan())
    assert len({id_of(plan()), id_of(plan(mode="b")), id_of(plan(password="two"))}) == 3
    assert "hunter2" not in json.dumps(plan(password="hunter2"))


def test_a_guess_at_a_password_cannot_be_tested_quickly_against_the_id(lab, space, tmp_path, monkeypatch):
    slow, rounds = hashlib.pbkdf2_hmac, []
    monkeypatch.setattr(hashlib, "pbkdf2_hmac", lambda *given: rounds.append(given[3]) or slow(*given))
    secret = manifest("Secret", "db", space, stringData={"password": "1234"})

    succeeded(rebuild(lab, write(tmp_path / "app.yaml", secret), check=True))

    assert rounds == [600_000]


def test_a_rebuild_that_repairs_applies_and_puts_a_policy_back_passes_its_approval(lab, space, tmp_path):
    claim = lab.claim(space, "data")
    path = write(tmp_path / "app.yaml", claim_of(claim), deployment(space, "web", ["data"]))
    succeeded(rebuild(lab, path))
    delete_both(lab, claim)
    options = {"allow_downtime": True, "reclaim_policy": "original"}

    approved = id_of(rebuild(lab, path, check=True, **options))
    assert "changed since plan" in refusal(rebuild(lab, path, expect_plan=approved, allow_downtime=True))
    approved = id_of(rebuild(lab, path, check=True, **options))
    succeeded(rebuild(lab, path, expect_plan=approved, **options))

    assert (lab.content(space, "data"), policy(lab, claim)) == (claim.content, "Delete")


def test_a_teardown_sees_an_approved_deletion_through_and_force_is_another_plan(lab, space, tmp_path):
    held = settings(space)
    held["metadata"]["finalizers"] = [deletions.FINALIZER]
    lab.api.create(held)
    options = {"manifests": [str(write(tmp_path / "app.yaml", held))], "grace_seconds": 1}
    approved = id_of(call("k8s_teardown", lab.kubeconfig, check=True, **options))

    forced = call("k8s_teardown", lab.kubeconfig, expect_plan=approved, force=True, **options)
    assert "changed since plan" in refusal(forced)
    succeeded(call("k8s_teardown", lab.kubeconfig, expect_plan=approved, **options))
    assert lab.api.get("configmap", "settings", space) is None


def test_the_id_follows_the_size_of_a_growth(lab, space):
    lab.dynamic_claim(space, "data", lab.storage_class(extra={"allowVolumeExpansion": True}))

    def grow(size, **options):
        return call("pvc_grow", lab.kubeconfig, namespaces=[space], size=size, cloud=False, **options)

    approved = id_of(grow("2Gi", check=True))

    assert "changed since plan" in refusal(grow("200Gi", expect_plan=approved))
    assert done(succeeded(grow("2Gi", expect_plan=approved)), "grow") == ["data"]


@pytest.mark.usefixtures("cloud_environment")
def test_a_newer_snapshot_is_another_plan(lab, space):
    aws = lab.clouds.aws
    cloud_claim(lab, aws, space, "data", pod=False)

    def protect(name):
        succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[space], snapshot_name=name))

    def restore(**options):
        return run_chain("restore", lab.kubeconfig, namespaces=[space], allow_downtime=True, **options)

    protect("monday")
    aws.age_snapshot(aws.snapshots()[0], 86400)
    approved = id_of(restore(check=True))
    protect("tuesday")

    assert "changed since plan" in refusal(restore(expect_plan=approved))
    assert len(aws.disks()) == 1
    assert done(succeeded(restore(expect_plan=id_of(restore(check=True)))), "restore_disk")


def test_the_id_follows_the_saved_objects_that_a_namespace_would_get_back(lab, space):
    claims, _ = applications.install(lab, space)

    def save():
        return succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space], save_objects=True))

    def bring_back(**options):
        options |= {"recreate_namespace": True, "cloud": False, "reclaim_policy": "original"}
        return run_chain("pv_rebind", lab.kubeconfig, namespaces=[space], **options)

    save()
    lab.api.patch("configmap", "db", {"data": {"max_connections": "1"}}, space)
    [later] = save()["checkpoints"]
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    approved = id_of(bring_back(check=True))
    lab.api.delete("configmap", f"checkpoint-{later['id']}", "lifeboat-system")

    assert "changed since plan" in refusal(bring_back(expect_plan=approved))
    assert lab.api.get("namespace", space) is None
    succeeded(bring_back(expect_plan=id_of(bring_back(check=True))))
    assert (lab.content(space, claims[0].name), policy(lab, claims[0])) == (claims[0].content, "Delete")


def test_a_chain_that_is_refused_still_sets_retain_and_stops_at_its_first_link(lab, space):
    claim = lab.claim(space, "data")
    lab.pod(space, "db", claim)
    delete_volumes(lab, [claim])

    result = call(
        "k8s_pv_retain", lab.kubeconfig, namespaces=[space], before_repair={"expect_plan": STALE, "cloud": False}
    )

    assert "changed since plan" in refusal(result)
    assert policy(lab, claim) == "Retain"
    assert result["plan_id"] == id_of(rebind(lab, namespaces=[space], cloud=False, check=True))


def test_a_rollback_and_the_return_of_a_policy_take_an_approval(lab, space):
    claim = lab.claim(space, "data")
    operation = succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space]))["operation"]
    original = {"namespaces": [space], "reclaim_policy": "original"}

    def roll_back(**options):
        return call("k8s_recovery_journal", lab.kubeconfig, operation=operation, cloud=False, **options)

    assert "changed since plan" in refusal(call("k8s_pv_retain", lab.kubeconfig, expect_plan=STALE, **original))
    assert "changed since plan" in refusal(roll_back(expect_plan=STALE))
    assert policy(lab, claim) == "Retain"
    succeeded(roll_back(expect_plan=id_of(roll_back(check=True))))
    assert policy(lab, claim) == "Delete"


def pvc_deleted(lab, claim):
    lab.deployment(claim.namespace, "db", claim)
    delete_claims(lab, [claim])


def both_deleted(lab, claim):
    lab.deployment(claim.namespace, "db", claim)
    delete_both(lab, claim)


def pvc_gone(lab, claim):
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    release(lab, claim)


@pytest.mark.parametrize("incident", [pvc_deleted, both_deleted, pvc_gone])
def test_what_the_first_link_makes_safe_does_not_spoil_the_approval_of_a_repair(lab, space, incident):
    claim = lab.claim(space, "data")
    incident(lab, claim)
    options = {"volumes": [claim.volume], "allow_downtime": True, "cloud": False, "reclaim_policy": "original"}
    approved = id_of(run_chain("pv_rebind", lab.kubeconfig, check=True, **options))

    result = succeeded(run_chain("pv_rebind", lab.kubeconfig, expect_plan=approved, **options))

    assert result["plan_id"] == approved
    assert_healthy(lab, [claim])


@pytest.mark.usefixtures("cloud_environment")
def test_the_id_follows_the_zone_of_a_move(lab, space):
    aws = lab.clouds.aws
    add_nodes(lab, aws)
    staged = cloud_claim(lab, aws, space, "data", pod=False)
    first, second = [zone for zone in aws.zones if zone not in staged.disk.zones][:2]

    def move(zone, **options):
        return run_chain("move", lab.kubeconfig, namespaces=[space], to_zone=zone, allow_downtime=True, **options)

    approved = id_of(move(first, check=True))

    assert "changed since plan" in refusal(move(second, expect_plan=approved))
    assert done(succeeded(move(first, expect_plan=approved)), "restore_disk")


@pytest.mark.usefixtures("cloud_environment")
def test_retention_deletes_only_the_snapshots_that_were_shown(lab, space):
    aws = lab.clouds.aws
    cloud_claim(lab, aws, space, "data", pod=False)

    def night(**options):
        return call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[space], snapshot_reuse_minutes=0, **options)

    for _ in range(2):
        succeeded(night())
        for snapshot in aws.snapshots():
            aws.age_snapshot(snapshot, 86400)
    approved = id_of(night(keep_last=2, check=True))

    assert len(done(succeeded(night(keep_last=2, expect_plan=approved)), "delete_snapshot")) == 1
    assert "changed since plan" in refusal(night(keep_last=2, expect_plan=approved))
    assert len(aws.snapshots()) == 3


@pytest.mark.usefixtures("cloud_environment")
def test_adopt_takes_no_disk_that_came_after_its_approval(lab, space):
    lab.storage_class("ebs")
    left_behind(lab.clouds.aws, space, "data")

    def adopt(**options):
        return call("pv_adopt", lab.kubeconfig, namespaces=[space], **options)

    approved = id_of(adopt(check=True))
    left_behind(lab.clouds.aws, space, "logs")

    assert "changed since plan" in refusal(adopt(expect_plan=approved))
    assert lab.api.list("pvc", space) == []
    assert len(succeeded(adopt(expect_plan=id_of(adopt(check=True))))["adopted"]) == 2


@pytest.mark.parametrize("module", ["k8s_teardown", "k8s_rebuild"])
def test_retain_does_not_wait_for_the_approval_to_be_compared_and_does_not_spoil_it(lab, space, tmp_path, module):
    claim = lab.claim(space, "data")
    lab.deployment(space, "db", claim)
    live = manifest("Deployment", "db", space, "apps/v1", spec=lab.api.get("deployment", "db", space)["spec"])
    options = {"manifests": [str(write(tmp_path / "app.yaml", claim_of(claim), live))], "timeout": 120}
    if module == "k8s_rebuild":
        options["allow_downtime"] = True
    delete_claims(lab, [claim])
    approved = id_of(call(module, lab.kubeconfig, check=True, **options))
    policies = []

    with lab.proxy() as proxy:
        # A check rehearses the Lease.
        proxy.on(takes_the_lease, before=lambda request: policies.append(policy(lab, claim)))
        succeeded(call(module, proxy.kubeconfig, expect_plan=approved, **options))

    assert policies[0] == "Retain"
