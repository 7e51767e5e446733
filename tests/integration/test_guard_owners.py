"""Under the guard, no owner's deletion and no scale-down loses a disk, and neither is left hanging."""

import time
from pathlib import Path

import pytest
import yaml
from verdicts import follow

from guarding import allow, found, guard, is_held, own, wait_for_the_collector
from in_process import call
from lab import ApiError, wait_until
from lab.storage import claim_spec
from repairs import assert_healthy, policy, rebind, refusal, release, succeeded


def config_map(lab, space, name="owner"):
    return lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}, space)


def cluster_role(lab, name):
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    return lab.api.create(head | {"metadata": {"name": name}})


def assert_disks_stay(lab, claims):
    for claim in claims:
        lab.api.wait_gone("pvc", claim.name, claim.namespace, claim.uid)
    time.sleep(1.5)  # Without the guard, a disk is erased well within this.
    assert [lab.disks.read(claim.pv) for claim in claims] == [claim.content for claim in claims]


@pytest.mark.parametrize("kind", ["csi", "hostpath"])
def test_statefulsets_scale_and_go_and_their_disks_stay(lab, space, kind):
    claims = lab.statefulset(space, "scaled", replicas=1, kind=kind, when_scaled="Delete")
    claims += lab.statefulset(space, "edited", replicas=1, kind=kind)
    succeeded(guard(lab, space))
    claims += lab.statefulset(space, "later", replicas=1, kind=kind, when_deleted="Delete")
    retention = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
    lab.api.patch("statefulset", "edited", {"spec": retention}, space)
    wait_until(lambda: lab.api.get("pvc", "data-edited-0", space)["metadata"].get("ownerReferences"), "an owner")

    lab.kubectl("scale", "statefulset", "scaled", "-n", space, "--replicas=0")
    lab.kubectl("delete", "statefulset", "edited", "-n", space)
    lab.kubectl("delete", "statefulset", "later", "-n", space, "--cascade=foreground")

    assert_disks_stay(lab, claims)
    assert {each["name"] for each in found(lab, "guard_holds", space)} == {claim.volume for claim in claims}
    succeeded(guard(lab, space, state="absent"))
    assert_disks_stay(lab, claims)
    assert {policy(lab, claim) for claim in claims} == {"Retain"}


def test_a_set_scales_up_again_and_a_spared_disk_can_be_erased_or_recovered(lab, space):
    succeeded(guard(lab, space))
    _, second, third = lab.statefulset(space, "db", when_scaled="Delete")
    lab.kubectl("scale", "statefulset", "db", "-n", space, "--replicas=1")
    assert_disks_stay(lab, [second, third])

    allow(lab, "pv", third.volume)
    lab.api.wait_gone("pv", third.volume)
    succeeded(rebind(lab, volumes=[second.volume]))
    lab.kubectl("scale", "statefulset", "db", "-n", space, "--replicas=3")

    wait_until(lambda: lab.api.get("statefulset", "db", space)["status"].get("readyReplicas") == 3, "three replicas")
    assert lab.pod_content(space, "db-1") == second.content


def test_rollouts_drains_and_scaling_go_on(lab, space):
    claims = lab.statefulset(space, "db", replicas=2, when_deleted="Delete")
    succeeded(guard(lab, space))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-0"}}

    lab.api.request("POST", lab.api.path("pod", "db-0", space) + "/eviction", eviction)
    for words in (["scale", "--replicas=1"], ["scale", "--replicas=2"], ["rollout", "restart"], ["rollout", "status"]):
        lab.kubectl(*words, "statefulset/db", "-n", space)

    assert_healthy(lab, claims, same_uid=True)


@pytest.mark.parametrize("cascade", ["background", "foreground"])
def test_an_owner_goes_and_leaves_its_pvc_pv_and_namespace(lab, space, cascade):
    claim, owner = lab.claim(space, "data"), cluster_role(lab, space)
    for target in (("pvc", "data", space), ("pv", claim.volume), ("namespace", space)):
        own(lab, owner, *target)
    collected = wait_for_the_collector(lab, owner, lab.namespace())
    mark = lab.mark()
    assert [each["action"] for each in guard(lab, space, check=True)["actions"]].count("unblock") == 3
    assert lab.writes(mark) == []
    succeeded(guard(lab, space))
    assert not succeeded(guard(lab, space))["changed"]

    lab.kubectl("delete", "clusterrole", space, f"--cascade={cascade}", "--timeout=30s")
    collected()

    assert_healthy(lab, [claim], same_uid=True)
    assert {each["name"] for each in found(lab, "guard_holds", space)} == {"data", claim.volume, space}
    succeeded(guard(lab, space, state="absent"))
    for target in (("pvc", "data", space), ("pv", claim.volume), ("namespace", space)):
        assert not lab.api.get(*target)["metadata"].keys() & {"ownerReferences", "deletionTimestamp"}


def test_deleting_a_crd_leaves_the_later_pvc_of_its_resource(lab, space):
    succeeded(guard(lab, space))
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names, group = {"kind": "Database", "plural": "databases"}, f"{space}.example"
    spec = {"group": group, "names": names, "scope": "Namespaced", "versions": [version]}
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    lab.api.create(head | {"metadata": {"name": f"databases.{group}"}, "spec": spec})
    manifest = {"apiVersion": f"{group}/v1", "kind": "Database", "metadata": {"name": "pg"}}
    database = lab.api.request("POST", f"/apis/{group}/v1/namespaces/{space}/databases", manifest)
    claim = lab.claim(space, "pg-1")
    own(lab, database, "pvc", claim.name, space)

    lab.kubectl("delete", "crd", f"databases.{group}")

    # The collector notices a new type only every 30 s, so this sends its request.
    with pytest.raises(ApiError, match="is guarded"):
        lab.api.request("DELETE", lab.api.path("pvc", claim.name, space), {"preconditions": {"uid": claim.uid}})
    assert len(found(lab, "guard_holds", space)) == 1
    succeeded(guard(lab, space))
    assert found(lab, "guard_holds", space) == []
    assert_healthy(lab, [claim], same_uid=True)


@pytest.mark.follows("guard_holds")
def test_guard_frees_an_owner_that_waits_for_a_later_pvc(lab, space):
    succeeded(guard(lab, space))
    claim, owner = lab.claim(space, "data"), config_map(lab, space)
    own(lab, owner, "pvc", "data", space)
    collected = wait_for_the_collector(lab, owner, space)
    lab.kubectl("delete", "configmap", "owner", "-n", space, "--cascade=foreground", "--wait=false")
    collected()

    [finding] = found(lab, "guard_holds", space)
    follow(lab, finding, lambda: found(lab, "guard_holds", space))

    lab.api.wait_gone("configmap", "owner", space)
    assert_healthy(lab, [claim], same_uid=True)


def test_a_pvc_that_the_guard_holds_is_not_treated_as_going(lab, space):
    claim, owner = lab.claim(space, "data"), config_map(lab, space)
    own(lab, owner, "pvc", "data", space)
    succeeded(guard(lab, space))
    lab.api.delete("configmap", "owner", space)

    assert found(lab, "pvc_condemned", space) == []
    assert not succeeded(rebind(lab, namespaces=[space]))["changed"]
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space]))

    assert lab.api.get("pv", claim.volume)["spec"]["claimRef"]["uid"] == claim.uid
    assert_healthy(lab, [claim], same_uid=True)


def test_a_pv_keeps_its_claim_ref(lab, space):
    claim, old = lab.claim(space, "data"), lab.claim(space, "old", policy="Retain")
    release(lab, old)
    succeeded(guard(lab, space))

    for edit in (None, {"uid": "another"}, {"name": "another"}, {"namespace": "another"}):
        for volume in (claim.volume, old.volume):
            with pytest.raises(ApiError, match="is guarded: to change its claimRef"):
                lab.api.patch("pv", volume, {"spec": {"claimRef": edit}})

    lab.api.patch("pv", old.volume, {"spec": {"claimRef": {"uid": None}}})
    again = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "old"}, "spec": claim_spec("")}
    lab.api.create(again, space)
    lab.bound(space, "old")
    assert_healthy(lab, [claim, old])


def test_a_disk_that_is_being_erased_fails_the_run(lab, space):
    claim = lab.claim(space, "data")
    with lab.paused("provisioner"):
        release(lab, claim)
        assert "the guard cannot keep its disk" in refusal(guard(lab, space))
    assert is_held(lab, "namespace", space)


def test_a_kept_pv_on_which_delete_was_put_back_is_not_too_late(lab, space):
    release(lab, claim := lab.claim(space, "data", policy="Retain"))
    succeeded(call("k8s_pv_retain", lab.kubeconfig, volumes=[claim.volume]))
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})

    assert succeeded(guard(lab, space))["findings"] == []
    assert lab.disks.read(claim.pv) == claim.content


@pytest.mark.follows("guard_outdated")
def test_an_earlier_guard_is_reported_and_upgraded(lab, space):
    [claim] = lab.statefulset(space, "db", replicas=1, when_deleted="Delete")
    earlier = Path(__file__).with_name("earlier_guard.yml").read_text().replace("NAMESPACE", space)
    for manifest in yaml.safe_load_all(earlier):
        lab.api.create(manifest)
    wait_until(lambda: is_held(lab, "namespace", space), "the earlier guard to be in force")

    [finding] = found(lab, "guard_outdated", space)
    follow(lab, finding, lambda: found(lab, "guard_outdated", space))

    lab.api.delete("statefulset", "db", space)
    assert_disks_stay(lab, [claim])
    lab.api.delete("validatingadmissionpolicybindings", "lifeboat-guard-keys")
    assert len(found(lab, "guard_outdated", space)) == 1


def test_teardown_erases_a_statefulsets_disk_once_its_pv_is_let_go_too(lab, space):
    [claim] = lab.statefulset(space, "db", replicas=1)
    succeeded(guard(lab, space))
    allow(lab, "namespace", space)
    assert claim.volume in refusal(call("k8s_teardown", lab.kubeconfig, namespaces=[space], keep_data=False))
    allow(lab, "pv", claim.volume)

    succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=[space], keep_data=False, timeout=30))

    assert not lab.disks.exists(claim.pv)


def test_teardown_of_an_owner_is_refused_before_any_write(lab, space, tmp_path):
    lab.claim(space, "data")
    own(lab, config_map(lab, space), "pvc", "data", space)
    succeeded(guard(lab, space))
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owner", "namespace": space}}
    (tmp_path / "it.yaml").write_text(yaml.safe_dump(manifest))
    mark = lab.mark()

    result = call("k8s_teardown", lab.kubeconfig, manifests=[str(tmp_path / "it.yaml")], timeout=10)

    assert f"refuses to delete PersistentVolumeClaim {space}/data" in refusal(result)
    assert lab.writes(mark) == []
