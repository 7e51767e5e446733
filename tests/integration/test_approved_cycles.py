"""On a cluster that nobody else changes, a run passes the approval that its own check has just given."""

import time

import pytest
from growing import assert_grown, database

from guarding import guard, own
from in_process import call
from lab import applications
from lab.examples import manifest, statefulset, write
from lab.helm import CHART, helm
from lab.incidents import _deletions as deletions
from repairs import assert_disks_outlive, succeeded


def approved(lab, module, **options):
    plan_id = succeeded(call(module, lab.kubeconfig, check=True, **options))["plan_id"]
    time.sleep(1.1)  # An age in a step's text must not count.
    return succeeded(call(module, lab.kubeconfig, expect_plan=plan_id, timeout=40, **options))


@pytest.mark.full
@pytest.mark.parametrize("keep_data", [True, False])
def test_two_cycles(lab, space, tmp_path, keep_data):
    retention = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete", "whenScaled": "Delete"}}
    stateful_set = statefulset(space, lab.storage_class(), 1, **retention)
    stateful_set["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 2
    secret = manifest("Secret", "listed", space, stringData={"password": "one"})
    manifests = [str(write(tmp_path / "app.yaml", manifest("Namespace", space), secret, stateful_set))]
    approved(lab, "k8s_rebuild", manifests=manifests)
    lab.api.create(manifest("Secret", "db", space, stringData={"password": "generated"}))

    for cycle in ("first", "second"):
        lab.fill(space, "data-db-0", cycle)
        approved(lab, "k8s_teardown", manifests=manifests, keep_data=keep_data)
        approved(lab, "k8s_rebuild", manifests=manifests, reclaim_policy="original")

        assert lab.content(space, "data-db-0") == (cycle if keep_data else "")
        assert applications.password_of(lab, space) == ("generated" if keep_data else None)


@pytest.mark.full
def test_a_helm_release(lab, space):
    helm(lab, 3, space, "install", "db", CHART, "--set", f"storageClass={lab.storage_class()}")
    claim, password = lab.fill(space, "data-db-0"), applications.password_of(lab, space)

    for module in ("k8s_teardown", "k8s_rebuild") * 2:
        approved(lab, module, helm_releases=[f"{space}/db"])

    assert (lab.content(space, claim.name), applications.password_of(lab, space)) == (claim.content, password)


@pytest.mark.full
def test_guard_grow_and_lifting(lab, space):
    first, second = database(lab, space, when_scaled="Delete", when_deleted="Delete")
    approved(lab, "k8s_deletion_guard", namespaces=[space])
    lab.kubectl("scale", "statefulset", "db", "-n", space, "--replicas=1")
    lab.api.wait_gone("pvc", second.name, space)

    approved(lab, "pvc_grow", namespaces=[space], size="2Gi", cloud=False)
    assert_grown(lab, [first], 2)
    lab.api.delete("statefulset", "db", space)
    lab.api.wait_gone("pvc", first.name, space)
    approved(lab, "k8s_deletion_guard", namespaces=[space], state="absent")

    assert_disks_outlive(lab, [first, second])


@pytest.mark.full
def test_a_rebuild_under_the_guard_gives_a_replica_its_spared_disk(lab, space, tmp_path):
    retention = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    manifests = [str(write(tmp_path / "app.yaml", statefulset(space, lab.storage_class(), 2, **retention)))]
    succeeded(guard(lab, space))
    approved(lab, "k8s_rebuild", manifests=manifests)
    claim = lab.fill(space, "data-db-1")
    lab.kubectl("scale", "statefulset", "db", "-n", space, "--replicas=1")
    lab.api.wait_gone("pvc", claim.name, space)

    approved(lab, "k8s_rebuild", manifests=manifests)

    assert lab.content(space, claim.name) == claim.content


@pytest.mark.full
@pytest.mark.parametrize("keep_data", [True, False])
def test_finishing_a_crd_leaves_the_guarded_pvc_of_its_resource(lab, space, keep_data):
    claim, crd = lab.claim(space, "data"), deletions.install(lab)
    succeeded(guard(lab, space))
    own(lab, deletions.resource(lab, crd, space), "pvc", "data", space)
    lab.api.delete("crd", crd.name)
    deletions.wait_terminating(lab, crd.name, "main", space)

    approved(lab, "crd_force_delete", crds=[crd.name], grace_seconds=0, keep_data=keep_data)

    assert (lab.api.get("crd", crd.name), lab.content(space, "data")) == (None, claim.content)
