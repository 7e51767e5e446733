"""The other operations in a guarded namespace."""

import pytest
import yaml

from guarding import ALLOW, allow, guard, is_held
from in_process import call
from lab.storage import claim_spec
from repairs import assert_healthy, rebind, refusal, release, succeeded


def assert_guarded(lab, claim, name=None):
    assert is_held(lab, "pvc", name or claim.name, claim.namespace)
    assert is_held(lab, "pv", claim.volume)


def test_what_was_let_past_by_mistake_is_guarded_again_once_recovered(lab, space):
    claim = lab.claim(space, "data")
    lab.deployment(space, "db", claim)
    succeeded(guard(lab, space))
    for kind, name in (("pvc", claim.name), ("pv", claim.volume)):
        allow(lab, kind, name, space)
        lab.api.delete(kind, name, space)

    succeeded(rebind(lab, namespaces=[space], allow_downtime=True))

    assert_healthy(lab, [claim])
    assert_guarded(lab, claim)


def test_a_namespace_that_was_let_past_by_mistake_comes_back_guarded(lab, space):
    claim = lab.claim(space, "data")
    succeeded(guard(lab, space))
    allow(lab, "namespace", space)
    allow(lab, "pvc", "data", space)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space], save_objects=True))
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)

    succeeded(rebind(lab, namespaces=[space], recreate_namespace=True, cloud=False))

    assert_healthy(lab, [claim])
    assert_guarded(lab, claim)
    assert is_held(lab, "namespace", space)


def test_a_cancelled_deletion_leaves_no_exemption(lab, space):
    claim = lab.claim(space, "data")
    lab.pod(space, "db", claim)
    succeeded(guard(lab, space))
    allow(lab, "pvc", "data", space)
    lab.api.delete("pvc", "data", space)

    succeeded(call("pv_etcd_undelete", lab.kubeconfig, namespaces=[space], etcd_endpoint=[lab.etcd.endpoint]))

    assert_healthy(lab, [claim], same_uid=True)
    assert_guarded(lab, claim)


def test_a_move_and_its_rollback_pass_without_storing_an_exemption(lab, space):
    claim = lab.claim(space, "data")
    succeeded(guard(lab, space))
    mark = lab.mark()

    moved = succeeded(rebind(lab, claims=[claim.ref], to_claim=f"{space}/moved"))
    assert lab.content(space, "moved") == claim.content
    assert_guarded(lab, claim, "moved")
    succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=moved["operation"], state="undone"))

    assert_healthy(lab, [claim])
    assert_guarded(lab, claim)
    assert ALLOW not in str([write.body for write in lab.writes(mark)])


@pytest.mark.parametrize("options", [{}, {"keep_data": False, "force": True}])
def test_teardown_is_refused_before_any_write(lab, space, options):
    claim = lab.claim(space, "data")
    lab.deployment(space, "db", claim)
    succeeded(guard(lab, space))
    mark = lab.mark()

    said = refusal(call("k8s_teardown", lab.kubeconfig, namespaces=[space], **options))

    assert lab.writes(mark) == []
    assert f"lifeboat.k8s.guard -e lifeboat_namespaces={space} -e lifeboat_state=absent" in said
    assert f"kubectl annotate namespace {space} --overwrite {ALLOW}=true" in said


def test_teardown_erases_a_namespace_that_was_let_go(lab, space):
    claim = lab.claim(space, "data")
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space]))
    succeeded(guard(lab, space))
    allow(lab, "namespace", space)

    succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=[space], keep_data=False))

    assert lab.api.get("namespace", space) is None
    assert not lab.disks.exists(claim.pv)


def test_teardown_does_not_erase_what_a_guarded_namespace_left(lab, space):
    claim = lab.claim(space, "data")
    succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=[space]))
    lab.namespace(space)
    succeeded(guard(lab, space))
    allow(lab, "namespace", space)
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)

    assert claim.volume in refusal(call("k8s_teardown", lab.kubeconfig, namespaces=[space], keep_data=False))
    assert lab.disks.read(claim.pv) == claim.content


def test_teardown_of_manifests_is_refused_only_for_what_the_guard_holds(lab, space, tmp_path):
    claim, old = lab.claim(space, "data"), lab.claim(space, "old", policy="Retain")
    release(lab, old)
    lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "data"}}, space)
    succeeded(guard(lab, space))

    def tear_down(kind, **body):
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "data", "namespace": space}, **body}
        (tmp_path / "it.yaml").write_text(yaml.safe_dump(manifest))
        return call("k8s_teardown", lab.kubeconfig, manifests=[str(tmp_path / "it.yaml")])

    succeeded(tear_down("ConfigMap"))
    assert f"refuses to delete PersistentVolumeClaim {claim.ref}" in refusal(
        tear_down("PersistentVolumeClaim", spec=claim_spec(""))
    )
    allow(lab, "pvc", "data", space)
    succeeded(tear_down("PersistentVolumeClaim", spec=claim_spec("")))
    assert lab.disks.read(claim.pv) == claim.content


@pytest.mark.parametrize("is_guarded", [True, False])
@pytest.mark.full
def test_unstick_clears_a_pvc_whose_namespace_was_forced_out(lab, space, is_guarded):
    """The API server cannot judge a request in a namespace that is gone, for any policy that matches it."""
    succeeded(guard(lab, space if is_guarded else lab.namespace()))
    claim = lab.claim(space, "data")
    lab.etcd.delete(f"{lab.etcd.prefix.rstrip('/')}/namespaces/{space}")
    lab.api.wait_gone("namespace", space)

    succeeded(call("ns_force_finalize", lab.kubeconfig, namespaces=[space], grace_seconds=0, timeout=60))

    assert (lab.api.list("pvc", space), lab.api.get("namespace", space)) == ([], None)
    assert lab.disks.read(claim.pv) == claim.content
