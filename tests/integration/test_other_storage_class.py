"""No PVC comes to show a StorageClass that its data is not on."""

import pytest

from in_process import call, done
from lab.clouds.builder import left_behind
from lab.examples import manifest, statefulset, write
from lab.storage import claim_spec
from repairs import rebind, refusal, release, succeeded


def run(lab, module, path, **options):
    return call(module, lab.kubeconfig, manifests=[str(path)], timeout=120, **options)


def claim(space, storage_class, name="data"):
    return manifest("PersistentVolumeClaim", name, space, spec=claim_spec(storage_class))


@pytest.mark.parametrize("name", ["data", "data-db-0"], ids=["pvc", "template"])
def test_a_rebuild_refuses_before_and_after_a_teardown_and_its_advice_moves_the_data(lab, space, tmp_path, name):
    def manifests(storage_class):
        app = claim(space, storage_class) if name == "data" else statefulset(space, storage_class, replicas=1)
        return write(tmp_path / "app.yaml", app, manifest("ConfigMap", "settings", space))

    old, new = lab.storage_class(), lab.storage_class()
    succeeded(run(lab, "k8s_rebuild", manifests(old)))
    data = lab.fill(space, name)
    path = manifests(new)
    in_use = refusal(run(lab, "k8s_rebuild", path))
    succeeded(run(lab, "k8s_teardown", path))

    result = run(lab, "k8s_rebuild", path)

    assert f"names the StorageClass {new}, and the PV is of StorageClass {old}" in refusal(result)
    assert done(result) == []
    move = f"lifeboat_volumes={data.volume} -e lifeboat_to_claim={space}/{name}-old"
    assert move in result["msg"]
    assert move in in_use
    succeeded(rebind(lab, volumes=[data.volume], to_claim=f"{space}/{name}-old", cloud=False))
    moved = lab.dynamic_claim(space, name, new, content=lab.content(space, f"{name}-old"))
    succeeded(run(lab, "k8s_rebuild", path))
    assert (lab.content(space, name), moved.pv["spec"]["storageClassName"]) == (data.content, new)


def test_the_released_pv_of_a_pvc_that_kubectl_deleted_is_refused_too(lab, space, tmp_path):
    data = lab.dynamic_claim(space, "data", lab.storage_class(policy="Retain"))
    release(lab, data)

    result = run(lab, "k8s_rebuild", write(tmp_path / "app.yaml", claim(space, lab.storage_class())))

    assert "names the StorageClass" in refusal(result)
    assert lab.api.get("pvc", "data", space) is None


def test_a_pvc_that_always_named_another_class_than_its_pv_comes_back(lab, space, tmp_path):
    lab.volume(f"{space}-static", content="rows", reserved_for=(space, "data"))
    path = write(tmp_path / "app.yaml", claim(space, lab.storage_class()))
    lab.kubectl("apply", "-f", str(path))
    lab.fill(space, "data", "rows")
    succeeded(run(lab, "k8s_teardown", path))

    succeeded(run(lab, "k8s_rebuild", path))

    assert lab.content(space, "data") == "rows"


def test_recover_does_not_bind_a_waiting_pvc_of_another_class(lab, space):
    data = lab.dynamic_claim(space, "data", lab.storage_class(policy="Retain"))
    release(lab, data)
    lab.api.create(claim(space, lab.storage_class(wait_for_consumer=True)))

    assert "names the StorageClass" in refusal(rebind(lab, volumes=[data.volume], cloud=False))
    assert "volumeName" not in lab.api.get("pvc", "data", space)["spec"]


def test_recover_says_so_when_it_puts_an_earlier_disk_under_a_pvc_of_another_class(lab, space):
    data = lab.dynamic_claim(space, "data", lab.storage_class(policy="Retain"))
    release(lab, data)
    lab.dynamic_claim(space, "data", content="empty")

    result = rebind(lab, volumes=[data.volume], allow_replace=True, allow_downtime=True, cloud=False)

    assert "names the StorageClass" in " ".join(succeeded(result)["notes"])
    assert lab.content(space, "data") == data.content


@pytest.mark.usefixtures("cloud_environment")
def test_adopt_does_not_give_a_disk_the_class_of_other_storage(lab, space):
    lab.storage_class("ebs")
    left_behind(lab.clouds.aws, space, "data")
    other = lab.storage_class(wait_for_consumer=True)
    lab.api.create(claim(space, other))

    assert f"names the StorageClass {other}" in refusal(call("pv_adopt", lab.kubeconfig, namespaces=[space]))
    assert "volumeName" not in lab.api.get("pvc", "data", space)["spec"]
