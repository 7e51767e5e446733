"""Simulated cloud disks under the real control plane."""

from lab.clouds import FORMS, Clouds
from lab.clouds.builder import add_nodes, cloud_claim


def test_pods_run_on_every_cloud_in_either_form_and_a_deleted_claim_takes_its_disk(lab, space):
    built = [
        (cloud, cloud_claim(lab, cloud, space, f"{cloud.name}-{form}", form, pod=False, zone=cloud.zones[1]))
        for cloud in lab.clouds
        for form in FORMS
    ]
    built.append((lab.clouds.gcp, cloud_claim(lab, lab.clouds.gcp, space, "two", "in-tree", pod=False, regional=True)))
    built.append((lab.clouds.azure, cloud_claim(lab, lab.clouds.azure, space, "no-zone", pod=False, zone="")))
    for _, made in built:
        lab.pod(space, made.claim.name, made.claim, wait=False)

    for cloud, made in built:
        lab.api.wait_for("pod", made.claim.name, space, "Running")
        cloud.write(made.disk, f"rows of {made.disk.id}")
        assert lab.pod_content(space, made.claim.name) == f"rows of {made.disk.id}"

    cloud, made = built[0]
    lab.api.delete("pod", made.claim.name, space)
    lab.api.delete("pvc", made.claim.name, space)
    lab.wait_disk_gone(made.claim.pv)
    assert cloud.disk(made.disk) is None
    assert len(set(add_nodes(lab, cloud))) == 3


def test_rewinding_keeps_only_what_was_there_before(tmp_path):
    clouds = Clouds(tmp_path)
    older = clouds.gcp.create_disk()
    mark = Clouds.mark()
    clouds.gcp.create_snapshot(older)
    clouds.gcp.create_disk()
    clouds.gcp.hold()

    clouds.rewind(mark)

    assert (clouds.gcp.disks(), clouds.gcp.snapshots(), clouds.gcp.held) == ([older], [], False)
