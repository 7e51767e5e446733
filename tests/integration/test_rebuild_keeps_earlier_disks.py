"""A rebuild from VolumeSnapshots leaves each earlier disk under a PV, since nothing else would show it."""

from in_process import call
from lab.examples import manifest, write
from lab.storage import claim_spec
from repairs import succeeded


def test_each_earlier_disk_gets_a_pv_and_these_stop_no_later_run(lab, space, snapshots, tmp_path):
    def run(module, **options):
        return succeeded(call(module, lab.kubeconfig, manifests=[str(path)], **options))

    def kept():
        volumes = [volume for volume in lab.api.list("pv") if space in str(volume["spec"].get("claimRef"))]
        return [volume for volume in volumes if volume["spec"]["claimRef"]["name"] == "data-replaced"]

    snapshots.add_class()
    storage_class = lab.storage_class()
    pvc = manifest("PersistentVolumeClaim", "data", space, spec=claim_spec(storage_class))
    path = write(tmp_path / "app.yaml", manifest("Namespace", space), pvc)
    claim = lab.dynamic_claim(space, "data", storage_class)
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, snapshot_name="golden"))

    for day in ("monday", "tuesday"):
        lab.disks.write(lab.api.get("pv", claim.volume), day)
        run("k8s_teardown")
        notes = " ".join(run("k8s_rebuild", snapshot_name="golden")["notes"])
        assert lab.content(space, "data") == claim.content
        [newest] = [volume for volume in kept() if lab.disks.read(volume) == day]
        assert newest["metadata"]["name"] in notes

    assert not run("k8s_rebuild", snapshot_name="golden")["changed"]
    assert [volume["spec"]["persistentVolumeReclaimPolicy"] for volume in kept()] == ["Retain", "Retain"]
    run("k8s_teardown")
    assert sorted(map(lab.disks.read, kept())) == ["monday", "tuesday"]
