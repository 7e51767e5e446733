"""Simulated cloud disks under the real control plane."""

from lab import incidents, wait_until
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


def test_the_builder_starts_a_pod_unless_told_not_to(lab, space):
    made = cloud_claim(lab, lab.clouds.azure, space, "data", regional=True, content="rows")

    [pod] = lab.pods(space, "data")
    assert lab.pod_content(space, pod["metadata"]["name"]) == made.claim.content == "rows"


def test_the_gke_incident_leaves_terminating_volumes_on_intact_disks(lab, space):
    assert f"recover_gke -e lifeboat_namespaces={space}" in incidents.load("gke-disks-at-risk").stage(lab, space)

    for claim in (f"data-db-{index}" for index in range(3)):
        pv = lab.bound(space, claim).pv
        assert "deletionTimestamp" in pv["metadata"]
        assert lab.clouds.gcp.disk(pv["spec"]["csi"]["volumeHandle"]).content == f"data of {space}/{claim}"


def test_the_ebs_incident_leaves_a_bound_claim_that_cannot_attach_and_a_snapshot(lab, space):
    assert f"recover_eks -e lifeboat_namespaces={space}" in incidents.load("ebs-disk-deleted").stage(lab, space)

    claim = lab.bound(space, "orders")
    volume_id = claim.pv["spec"]["awsElasticBlockStore"]["volumeID"].rpartition("/")[2]
    assert claim.content is None
    assert [snapshot.content for snapshot in lab.clouds.aws.snapshots(volume_id)] == [f"data of {space}/orders"]
    wait_until(lambda: f"{volume_id} does not exist" in str(lab.api.list("volumeattachment")), "the attach to fail")


def test_rewinding_keeps_only_what_was_there_before(tmp_path):
    clouds = Clouds(tmp_path)
    older = clouds.gcp.create_disk()
    mark = Clouds.mark()
    clouds.gcp.create_snapshot(older)
    clouds.gcp.create_disk()
    clouds.gcp.hold()

    clouds.rewind(mark)

    assert (clouds.gcp.disks(), clouds.gcp.snapshots(), clouds.gcp.held) == ([older], [], False)
