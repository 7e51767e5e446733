"""A teardown that does not keep the data erases, or names, the PVs that other operations have kept."""

from guarding import allow, guard
from in_process import call
from lab.examples import manifest, statefulset, write
from lab.storage import claim_spec
from repairs import refusal, release, succeeded


def tear_down(lab, space, folder, **options):
    path = write(folder / "app.yaml", manifest("PersistentVolumeClaim", "data", space, spec=claim_spec("")))
    return call("k8s_teardown", lab.kubeconfig, manifests=[str(path)], **options)


def test_a_kept_pv_that_is_set_to_delete_is_erased(lab, space, tmp_path):
    claim = lab.claim(space, "data", policy="Retain")
    succeeded(tear_down(lab, space, tmp_path))
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})

    result = succeeded(tear_down(lab, space, tmp_path, keep_data=False))

    assert (result["data_left"], lab.disks.exists(claim.pv)) == ([], False)


def test_a_pv_that_was_released_earlier_is_named(lab, space, tmp_path):
    claim = lab.claim(space, "data")
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space]))
    release(lab, claim)

    result = succeeded(tear_down(lab, space, tmp_path, keep_data=False))

    assert lab.disks.read(claim.pv) == claim.content
    assert [each["volume"] for each in result["data_left"]] == [claim.volume]


def test_retain_does_not_take_a_replicas_pv_out_of_the_guard(lab, space):
    [claim] = lab.statefulset(space, "db", replicas=1)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space]))
    succeeded(guard(lab, space))
    allow(lab, "namespace", space)

    assert claim.volume in refusal(call("k8s_teardown", lab.kubeconfig, namespaces=[space], keep_data=False))
    assert lab.disks.read(claim.pv) == claim.content


def test_a_kept_backup_that_is_only_named_like_a_replicas_pvc_is_not_erased(lab, space, tmp_path):
    app = write(tmp_path / "app.yaml", statefulset(space, lab.storage_class(), replicas=1))
    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(app)]))
    own, backup = lab.fill(space, "data-db-0"), lab.claim(space, "data-db-15")
    other = write(tmp_path / "backup.yaml", manifest("PersistentVolumeClaim", backup.name, space, spec=claim_spec("")))
    succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(other)]))

    succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(app)], keep_data=False))

    assert (lab.disks.read(backup.pv), lab.disks.exists(own.pv)) == (backup.content, False)


def test_such_a_backup_is_not_erased_either_once_the_journal_has_been_pruned(lab, space, tmp_path):
    app = write(tmp_path / "app.yaml", statefulset(space, lab.storage_class(), replicas=1))
    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(app)]))
    own, backup = lab.fill(space, "data-db-0"), lab.claim(space, "data-db-15")
    other = write(tmp_path / "backup.yaml", manifest("PersistentVolumeClaim", backup.name, space, spec=claim_spec("")))
    kept = succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(other)]))
    succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=kept["operation"], state="pruned"))

    succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(app)], keep_data=False))

    assert (lab.disks.read(backup.pv), lab.disks.exists(own.pv)) == (backup.content, False)
