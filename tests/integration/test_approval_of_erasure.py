"""An approval covers which disks may be erased, also where no step of the plan names them."""

from in_process import call
from lab.examples import manifest, write
from lab.incidents import _deletions as deletions
from repairs import refusal, succeeded


def test_an_approval_that_keeps_the_data_is_none_to_erase_it(lab, space):
    claim = lab.claim(space, "data")
    lab.api.patch("pvc", "data", {"metadata": {"finalizers": [deletions.FINALIZER]}}, space)
    deletions.delete_namespaces(lab, space)
    deletions.wait_terminating(lab, "pvc", "data", space)
    options = {"namespaces": [space], "grace_seconds": 0}
    approved = succeeded(call("ns_force_finalize", lab.kubeconfig, check=True, **options))["plan_id"]

    result = call("ns_force_finalize", lab.kubeconfig, expect_plan=approved, keep_data=False, **options)

    assert "changed since plan" in refusal(result)
    assert lab.content(space, "data") == claim.content
    approved = succeeded(call("ns_force_finalize", lab.kubeconfig, check=True, keep_data=False, **options))["plan_id"]
    succeeded(call("ns_force_finalize", lab.kubeconfig, expect_plan=approved, keep_data=False, **options))
    lab.wait_disk_gone(claim.pv)


def test_a_pvc_that_comes_after_the_approval_is_not_left_to_the_operator(lab, space, tmp_path):
    crd = deletions.install(lab)
    database = deletions.resource(lab, crd, space, finalizers=())
    path = write(tmp_path / "app.yaml", manifest(database["kind"], "main", space, database["apiVersion"]))

    def tear_down(**options):
        return call("k8s_teardown", lab.kubeconfig, manifests=[str(path)], **options)

    lab.claim(space, "first")
    keeping = succeeded(tear_down(check=True))["plan_id"]
    erasing = succeeded(tear_down(check=True, keep_data=False))["plan_id"]
    lab.claim(space, "later")

    assert "changed since plan" in refusal(tear_down(expect_plan=f"{keeping},{erasing}", keep_data=False))
    assert lab.api.get(crd.name, "main", space)
    succeeded(tear_down(expect_plan=tear_down(check=True, keep_data=False)["plan_id"], keep_data=False))
