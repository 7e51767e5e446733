"""A rebuild and a namespace's return give no PVC a disk that is gone, or that someone else has."""

import pytest
from handovers import TAKEN, assert_refused, copy_volume, remove_volume, run_commands

from in_process import call, done
from lab import applications, wait_until
from lab.examples import manifest, statefulset, write
from lab.storage import claim_spec
from repairs import (
    assert_pod_sees,
    rebind,
    refusal,
    succeeded,
)

pytestmark = pytest.mark.usefixtures("cloud_environment")


def torn_down(lab, space, tmp_path, kind="csi"):
    path = write(tmp_path / "db.yaml", statefulset(space, lab.storage_class(kind), replicas=1))

    def rebuild(check=False, kubeconfig=None, **options):
        return call(
            "k8s_rebuild", kubeconfig or lab.kubeconfig, manifests=[str(path)], check=check, timeout=20, **options
        )

    succeeded(rebuild())
    claim = lab.fill(space, "data-db-0")
    succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(path)]))
    return claim, rebuild


@pytest.mark.parametrize("kept_pv", ["there", "deleted"])
def test_rebuild_refuses_a_kept_disk_that_has_another_user(lab, space, tmp_path, kept_pv):
    claim, rebuild = torn_down(lab, space, tmp_path)
    if kept_pv == "deleted":
        remove_volume(lab, claim.volume)
    copy_volume(lab, claim.pv, lab.namespace())

    result = assert_refused(lab, rebuild, TAKEN)
    assert done(result) == []

    run_commands(lab, result)
    succeeded(rebuild())
    assert_pod_sees(lab, space, "db", [claim.content])


def test_rebuild_looks_again_before_it_applies_the_workloads(lab, space, tmp_path):
    claim, rebuild = torn_down(lab, space, tmp_path)
    other = lab.namespace()

    def checks_its_rights(request):
        """Which it does once the plan is final."""
        return request.path.endswith("/selfsubjectaccessreviews") and b"statefulsets" in request.body

    with lab.proxy() as proxy:
        proxy.on(checks_its_rights, after=lambda _: copy_volume(lab, claim.pv, other))
        assert TAKEN in refusal(rebuild(kubeconfig=proxy.kubeconfig))
    assert lab.api.list("statefulset", space) == []


def test_rebuild_refuses_a_kept_pv_whose_disk_is_gone(lab, space, tmp_path):
    claim, rebuild = torn_down(lab, space, tmp_path, "ebs")
    lab.disks.delete(claim.pv)
    assert done(assert_refused(lab, rebuild, "has lost its disk")) == []


def test_a_disk_that_a_teardown_has_erased_gets_no_pv_from_the_journal(lab, space):
    claim = lab.claim(space, "db")
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=space, keep_data=False))
    assert not lab.disks.exists(claim.pv)
    lab.namespace(space)

    assert_refused(lab, lambda check: rebind(lab, volumes=claim.volume, check=check), "was told to erase it")


def test_rebuild_does_not_create_a_listed_pv_on_a_disk_that_is_in_use(lab, space, tmp_path):
    claim = lab.claim(space, "db")
    spec = {key: value for key, value in claim.pv["spec"].items() if key != "claimRef"}
    path = write(tmp_path / "pv.yaml", manifest("PersistentVolume", f"{space}-old", spec=spec))

    assert_refused(lab, lambda check: call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], check=check), TAKEN)


def test_pvs_that_share_a_folder_by_their_manifests_are_rebuilt(lab, space, tmp_path):
    spec = lab.volume(f"{space}-model", "hostpath", content="shared", policy="Retain")["spec"]
    remove_volume(lab, f"{space}-model")
    objects = []
    for name in (f"{space}-a", f"{space}-b"):
        objects.append(manifest("PersistentVolume", name, spec=spec))
        objects.append(manifest("PersistentVolumeClaim", name, space, spec=claim_spec("") | {"volumeName": name}))
    path = write(tmp_path / "shared.yaml", *objects)

    for module in ("k8s_rebuild", "k8s_teardown", "k8s_rebuild"):
        succeeded(call(module, lab.kubeconfig, manifests=[str(path)]))

    assert [lab.content(space, f"{space}-{name}") for name in "ab"] == ["shared", "shared"]


def test_a_namespace_comes_back_without_the_workload_whose_disk_has_another_user(lab, space):
    [claim], _ = applications.install(lab, space)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space], save_objects=True))
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    copy_volume(lab, claim.pv, lab.namespace())

    def bring_back(check=False):
        return rebind(lab, namespaces=[space], recreate_namespace=True, check=check)

    result = assert_refused(lab, bring_back, TAKEN)
    assert lab.api.list("pvc", space) == lab.api.list("statefulset", space) == []

    run_commands(lab, result)
    succeeded(bring_back())
    wait_until(lambda: lab.pod_content(space, "db-0") == claim.content, "the database to run on its data")
