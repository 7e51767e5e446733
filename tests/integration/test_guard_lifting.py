"""A deletion that began under the guard loses no disk, whatever is applied or lifted afterwards."""

import pytest

from guarding import found, guard, own
from in_process import call
from lab.examples import manifest, write
from lab.incidents import _deletions as deletions
from repairs import assert_disks_outlive, policy, succeeded


@pytest.mark.parametrize("lifting", [{"state": "absent"}, {"warn_only": True}])
def test_a_scale_down_that_is_under_way_keeps_its_disk_when_the_guard_is_lifted(lab, space, lifting):
    first, second = lab.statefulset(space, "db", replicas=2, when_scaled="Delete")
    succeeded(guard(lab, space))
    lab.api.patch("pod", "db-1", {"metadata": {"finalizers": ["lab.example/slow"]}}, space)
    lab.kubectl("scale", "statefulset", "db", "-n", space, "--replicas=1")
    deletions.wait_terminating(lab, "pod", "db-1", space)

    succeeded(guard(lab, space, **lifting))
    lab.api.patch("pod", "db-1", {"metadata": {"finalizers": None}}, space)

    assert_disks_outlive(lab, [second])
    assert policy(lab, first) == "Delete"


def test_an_operator_that_the_guard_has_refused_erases_nothing_when_it_is_lifted(lab, space):
    claim, crd = lab.claim(space, "data"), deletions.install(lab)
    deletions.resource(lab, crd, space)
    succeeded(guard(lab, space))
    lab.api.delete(crd.name, "main", space)

    succeeded(guard(lab, space, state="absent"))
    lab.api.delete("pvc", "data", space)  # The operator's next attempt.

    assert_disks_outlive(lab, [claim])


def test_an_old_export_of_a_reserved_pv_does_not_erase_its_disk(lab, space, tmp_path):
    claim = lab.claim(space, "data")
    export = write(tmp_path / "pv.yaml", manifest("PersistentVolume", claim.volume, spec=claim.pv["spec"]))
    succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=[space]))
    lab.namespace(space)
    succeeded(guard(lab, space))
    lab.api.patch("pv", claim.volume, {"metadata": {"labels": {"a": "b"}}})

    applied = lab.kubectl("apply", "-f", export, check=False)

    assert_disks_outlive(lab, [claim])
    assert "is guarded: to have its disk erased" in applied.stderr


def test_a_replicas_pvc_that_the_guard_holds_for_a_deleted_owner_stays_bound(lab, space):
    [claim] = lab.statefulset(space, "db", replicas=1)
    own(lab, lab.api.create(manifest("ConfigMap", "owner", space)), "pvc", claim.name, space)
    succeeded(guard(lab, space))
    lab.api.delete("configmap", "owner", space)

    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space]))

    assert lab.api.get("pv", claim.volume)["spec"]["claimRef"].get("uid") == claim.uid
    assert found(lab, "pvc_condemned", space) == []
