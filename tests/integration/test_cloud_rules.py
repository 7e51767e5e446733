"""Where the clouds' own rules bite: another cluster's name, policies, dead zones, keys and background copies."""

import re
from pathlib import Path

import pytest
import yaml

from in_process import call
from lab import environment
from lab.clouds.aws import AUTO_MODE_DRIVER
from lab.clouds.builder import add_nodes, cloud_claim

pytestmark = pytest.mark.usefixtures("cloud_environment")
EVERY_CLOUD = pytest.mark.parametrize("name", ["aws", "gcp", "azure"])
OF_OLD = {"ebs.csi.aws.com/cluster-name": "old", "KubernetesCluster": "old", "kubernetes.io/cluster/old": "owned"}
OF_NEW = {"ebs.csi.aws.com/cluster-name": "new", "KubernetesCluster": "new", "kubernetes.io/cluster/new": "owned"}


def run(module, lab, **options):
    result = call(module, lab.kubeconfig, **options)
    assert result["succeeded"], result["msg"]
    return result


def snapshot(lab, **options):
    return run("cloud_disk_snapshot", lab, **options)["snapshots"][0]["id"]


def restore(lab, cloud, **options):
    """The new disk, and the report's notes."""
    result = run("cloud_disk_restore", lab, **options)
    return cloud.disk(result["disks"][0]["id"]), " ".join(result["notes"])


def failure(module, lab, **options):
    result = call(module, lab.kubeconfig, **options)
    assert not result["succeeded"]
    return result["msg"]


def lost(lab, cloud, space, *, ours=False, snapshot_tags=None, **options):
    """A PVC whose disk is gone. Its snapshot is another tool's, or ours but not taken in this cluster."""
    staged = cloud_claim(lab, cloud, space, "data", pod=False, **options)
    if ours:
        snapshot(lab, disks=staged.disk.id)
    else:
        cloud.create_snapshot(staged.disk, tags=snapshot_tags)
    cloud.delete_disk(staged.disk)
    return staged.claim.ref


def storage_class(lab, space, cloud, **parameters):
    body = {"metadata": {"name": space}, "provisioner": cloud.driver, "parameters": parameters}
    lab.api.create({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", **body})
    return {"spec": {"storageClassName": space}}


# Tags that name the cluster


@pytest.mark.parametrize("told_by", ["sibling", "option"])
def test_a_disk_restored_into_another_cluster_carries_that_clusters_name(lab, space, told_by):
    aws = lab.clouds.aws
    claim = lost(lab, aws, space, ours=True, tags=OF_OLD | {"team": "shop"})
    if told_by == "sibling":
        cloud_claim(lab, aws, space, "sibling", pod=False, tags=OF_NEW)
    aws.attach_needs = {"ebs.csi.aws.com/cluster-name": "new"}

    disk, _ = restore(lab, aws, claims=claim, **({"aws": {"cluster_name": "new"}} if told_by == "option" else {}))

    assert aws.can_attach(disk)
    assert disk.tags.items() >= (OF_NEW | {"team": "shop"}).items()
    assert "kubernetes.io/cluster/old" not in disk.tags


def test_a_context_that_is_an_eks_arn_tells_the_clusters_name(lab, space, tmp_path):
    aws, kubeconfig = lab.clouds.aws, yaml.safe_load(lab.kubeconfig.read_text())
    claim = lost(lab, aws, space, ours=True, tags=OF_OLD)
    arn = f"arn:aws:eks:{aws.region}:{aws.account}:cluster/new"
    kubeconfig["contexts"][0]["name"] = kubeconfig["current-context"] = arn
    (tmp_path / "config").write_text(yaml.safe_dump(kubeconfig))
    [disk] = call("cloud_disk_restore", tmp_path / "config", claims=claim)["disks"]
    assert aws.disk(disk["id"]).tags.items() >= OF_NEW.items()


def test_without_the_clusters_name_the_former_owner_is_dropped_and_that_is_said(lab, space):
    aws = lab.clouds.aws
    disk, notes = restore(lab, aws, claims=lost(lab, aws, space, ours=True, tags=OF_OLD))
    assert not {"kubernetes.io/cluster/old", "KubernetesCluster"} & set(disk.tags)
    assert "cluster_name" in notes


def test_a_disk_restored_in_its_own_cluster_keeps_its_owner(lab, space):
    aws = lab.clouds.aws
    staged = cloud_claim(lab, aws, space, "data", pod=False, tags=OF_OLD)
    snapshot(lab, claims=staged.claim.ref)
    aws.delete_disk(staged.disk)
    assert restore(lab, aws, claims=staged.claim.ref)[0].tags.items() >= OF_OLD.items()


@pytest.mark.parametrize("told_by", ["sibling", "snapshot"])
def test_another_tools_snapshot_gives_a_disk_that_the_driver_may_attach(lab, space, told_by):
    aws, needed = lab.clouds.aws, {"red-hat-managed": "true", "ebs.csi.aws.com/cluster-name": "new"}
    claim = lost(lab, aws, space, snapshot_tags=needed if told_by == "snapshot" else None)
    if told_by == "sibling":
        cloud_claim(lab, aws, space, "sibling", pod=False, tags=needed)
    aws.attach_needs = needed
    assert aws.can_attach(restore(lab, aws, claims=claim)[0])


def test_an_auto_mode_restore_needs_the_clusters_name(lab, space):
    aws = lab.clouds.aws
    claim = lost(lab, aws, space, extra={"spec": {"csi": {"driver": AUTO_MODE_DRIVER}}})
    assert "cluster_name" in failure("cloud_disk_restore", lab, claims=claim)
    assert aws.disks() == []
    assert restore(lab, aws, claims=claim, aws={"cluster_name": "new"})[0].tags["eks:eks-cluster-name"] == "new"


# Types


@pytest.mark.parametrize(
    ("name", "parameters", "kind"),
    [
        ("aws", {"Type": "io2", "iopsPerGB": "50"}, "io2"),
        ("gcp", {"type": "hyperdisk-balanced"}, "hyperdisk-balanced"),
        ("azure", {"storageaccounttype": "premium_lrs"}, "Premium_LRS"),
    ],
)
def test_without_a_record_the_class_gives_the_type(lab, space, name, parameters, kind):
    cloud = lab.clouds[name]
    claim = lost(lab, cloud, space, extra=storage_class(lab, space, cloud, **parameters))
    disk, notes = restore(lab, cloud, claims=claim)
    assert disk.type == kind
    assert kind in notes


def test_an_azure_pvs_own_sku_comes_before_its_class(lab, space):
    azure = lab.clouds.azure
    extra = storage_class(lab, space, azure, skuName="Standard_LRS")
    extra["spec"]["csi"] = {"volumeAttributes": {"SKUNAME": "Premium_LRS"}}
    assert restore(lab, azure, claims=lost(lab, azure, space, extra=extra))[0].type == "Premium_LRS"


@pytest.mark.parametrize(
    "label", [("node.kubernetes.io/instance-type", "c4a-standard-4"), ("disk-type.gke.io/hyperdisk-balanced", "true")]
)
def test_fourth_generation_machines_get_a_hyperdisk(lab, space, label):
    gcp, (key, value) = lab.clouds.gcp, label
    claim, nodes = lost(lab, gcp, space), [node["metadata"]["name"] for node in lab.api.list("node")]
    gcp.hyperdisk_only = True
    try:
        for node in nodes:
            lab.api.patch("node", node, {"metadata": {"labels": {key: value}}})
        assert gcp.can_attach(restore(lab, gcp, claims=claim)[0])
    finally:
        for node in nodes:
            lab.api.patch("node", node, {"metadata": {"labels": {key: None}}})


def test_the_type_can_be_overridden(lab, space):
    gcp = lab.clouds.gcp
    claim = lost(lab, gcp, space, ours=True, type="pd-extreme", size_gib=500)
    disk, _ = restore(lab, gcp, claims=claim, gcp={"disk_type": "hyperdisk-balanced"})
    assert (disk.type, disk.iops) == ("hyperdisk-balanced", 3060)


def test_a_disk_that_was_changed_since_its_snapshot_comes_back_as_it_is_now(lab):
    aws = lab.clouds.aws
    old = aws.create_disk(type="gp2", tags={"team": "shop"})
    snapshot(lab, disks=old.id)
    aws.modify_disk(old, VolumeType="io2", Iops=5000, Tags=[{"Key": "team", "Value": "billing"}])
    disk, notes = restore(lab, aws, disks=old.id)
    assert (disk.type, disk.iops, disk.tags["team"]) == ("io2", 5000, "billing")
    assert "io2 (was gp2)" in notes


# Policies


@EVERY_CLOUD
def test_tags_that_a_policy_demands_come_from_the_disk_and_from_the_user(lab, name):
    cloud = lab.clouds[name]
    owner = {"kubernetes.io/cluster/old": "owned"} if name == "aws" else {}
    old = cloud.create_disk(tags={"team": "shop"} | owner)
    cloud.required_tags = {"team", "ticket"}

    denial = failure("cloud_disk_snapshot", lab, disks=old.id)
    assert "lifeboat_tags" in denial
    assert f"Check the {name} option" not in denial

    taken = cloud.snapshot(snapshot(lab, disks=old.id, tags={"ticket": 42}))
    disk, _ = restore(lab, cloud, disks=old.id, tags={"ticket": "inc 7"})
    assert (taken.tags["team"], taken.tags["ticket"]) == ("shop", "42")
    assert "owned" not in taken.tags.values()
    assert (disk.tags["team"], disk.tags["ticket"]) == ("shop", "inc_7" if name == "gcp" else "inc 7")


@EVERY_CLOUD
def test_many_tags_and_a_large_record_share_the_room(lab, space, name):
    cloud, given = lab.clouds[name], {f"given-{n}": "x" for n in range(30)}
    noise = {f"note-{n}": bytes(range(n, 200, 3)).hex() + str(hash(str(n))) * 3 for n in range(150)}
    staged = cloud_claim(
        lab,
        cloud,
        space,
        "data",
        pod=False,
        tags={f"own-{n}": "y" for n in range(45)},
        extra={"metadata": {"annotations": noise}},
    )
    taken = cloud.snapshot(snapshot(lab, claims=staged.claim.ref, tags=given))
    cloud.delete_disk(staged.disk)
    disk, notes = restore(lab, cloud, claims=staged.claim.ref, tags=given)
    assert taken.tags.items() >= given.items() <= disk.tags.items()
    assert "records no disk type" not in notes


@pytest.mark.parametrize(
    ("name", "tags", "words"),
    [
        ("aws", {"aws:x": "1"}, "does not start with aws:"),
        ("aws", {"lifeboat-key": "1"}, "starts with lifeboat-"),
        ("aws", {"a": ["b"]}, "value is text"),
        ("aws", {str(n): "" for n in range(31)}, "the limit is 30"),
        ("gcp", {"1st": "a"}, "starts with a letter"),
        ("gcp", {"a": "b" * 64}, "63 characters"),
        ("azure", {"a/b": "c"}, "none of"),
    ],
)
def test_tags_that_the_cloud_would_not_take_are_refused_before_any_write(lab, name, tags, words):
    cloud = lab.clouds[name]
    assert words in failure("cloud_disk_snapshot", lab, disks=cloud.create_disk().id, tags=tags)
    assert cloud.writes == []


def test_the_documented_permissions_cover_keys_sources_pools_and_schedules():
    rows = dict(
        re.findall(
            r"^\| (Restore|With your own key) \|(.*)", Path(environment.ROOT, "docs/clouds.md").read_text(), re.M
        )
    )
    assert all(f"`{each}`" in rows["With your own key"] for each in ("kms:DescribeKey", "kms:ReEncrypt*"))
    needed = ("disks/beginGetAccess/action", "storagePools.use", "resourcePolicies.use")
    assert all(f"`{each}`" in rows["Restore"] for each in needed)


def test_a_locked_node_group_is_named_and_snapshots_and_disks_get_groups_of_their_own(lab):
    azure = lab.clouds.azure
    old = azure.create_disk()
    azure.add_group("vault")
    azure.add_group("disks")
    azure.locked_groups = {azure.group.lower()}

    denial = failure("cloud_disk_snapshot", lab, disks=old.id)
    assert "resource_group" in denial
    assert "VolumeSnapshot" in denial

    groups = {"resource_group": "vault", "disk_resource_group": "disks"}
    assert "/vault/" in snapshot(lab, disks=old.id, azure=groups).lower()
    assert "/resourceGroups/disks/" in restore(lab, azure, disks=old.id, azure=groups)[0].id


def test_a_location_policy_names_the_option_that_meets_it(lab):
    gcp = lab.clouds.gcp
    old, gcp.allowed_locations = gcp.create_disk(), {gcp.region}
    assert "snapshot_location" in failure("cloud_disk_snapshot", lab, disks=old.id)
    taken = snapshot(lab, disks=old.id, gcp={"snapshot_location": gcp.region})
    assert gcp.snapshot(taken).raw["storageLocations"] == [gcp.region]


@pytest.mark.parametrize("obstacle", ["", "denied", "region"])
def test_a_snapshot_schedule_is_carried_over_or_its_loss_is_reported(lab, obstacle):
    gcp = lab.clouds.gcp
    schedules = [f"projects/{gcp.project}/regions/{gcp.region}/resourcePolicies/nightly"]
    old = gcp.create_disk(fields={"resourcePolicies": schedules})
    snapshot(lab, disks=old.id)
    gcp.lacking = {"compute.resourcePolicies.use"} if obstacle == "denied" else set()
    disk, notes = restore(lab, gcp, disks=old.id, to_zone="us-east1-b" if obstacle == "region" else None)
    assert disk.raw.get("resourcePolicies") == (None if obstacle else schedules)
    assert ("snapshot schedule nightly" in notes) == bool(obstacle)


# Zones, keys and endpoints


def test_a_dead_zone_hides_only_its_own_disks(lab, space):
    gcp = lab.clouds.gcp
    staged = [cloud_claim(lab, gcp, space, f"data-{n}", pod=False, zone=gcp.zones[n // 2]) for n in range(3)]
    gcp.unreachable = {f"zones/{gcp.zones[1]}"}
    result = call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space)
    assert [found["name"] for found in result["findings"]] == [staged[2].claim.volume]
    assert len(gcp.snapshots()) == 2


def test_a_named_snapshot_goes_to_another_zone_while_its_disks_zone_is_down(lab, space):
    gcp = lab.clouds.gcp
    staged = cloud_claim(lab, gcp, space, "data", pod=False)
    add_nodes(lab, gcp)
    snapshot(lab, claims=staged.claim.ref, snapshot_name="nightly")
    gcp.unreachable = {f"zones/{gcp.zones[0]}"}
    options = {"claims": staged.claim.ref, "from_snapshot": True, "to_zone": gcp.zones[1], "allow_downtime": True}
    assert "could not be checked" in failure("pv_rebind", lab, **options)

    result = run("pv_rebind", lab, snapshot_name="nightly", **options)

    volume = lab.api.get("pv", staged.claim.volume)
    disk = gcp.disk(gcp.locate(volume))
    assert (disk.zones, disk.content) == ((gcp.zones[1],), staged.claim.content)
    assert volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert gcp.disk(staged.disk)
    assert any(staged.disk.id in note for note in result["notes"])
    assert not run("pv_rebind", lab, snapshot_name="nightly", **options)["changed"]


def test_a_copy_under_another_key_restores_when_the_disks_key_is_lost(lab):
    aws = lab.clouds.aws
    old, other_key = aws.create_disk(content="rows", key=aws.key), aws.key[:-4] + "9999"
    copy = aws.copy_snapshot(snapshot(lab, disks=old.id), other_key)
    aws.keys.discard(aws.key)
    try:
        result = run("cloud_disk_restore", lab, snapshot_name=copy.id)["disks"][0]
    finally:
        aws.keys.add(aws.key)
    assert (aws.disk(result["id"]).key, aws.disk(result["id"]).content) == (other_key, "rows")
    assert (result["snapshot"]["disk"], result["snapshot"]["ours"]) == (old.id, False)


def test_an_ec2_endpoint_is_not_asked_for_the_account(lab):
    aws = lab.clouds.aws
    gone = f"arn:aws:ec2:{aws.region}:{aws.account}:volume/vol-0123456789abcdef0"
    assert "AWS has no disk" in failure("cloud_disk_snapshot", lab, disks=gone)


def test_the_nodes_region_tells_which_azure_cloud_it_is(lab, space):
    azure = lab.clouds.azure
    staged = cloud_claim(lab, azure, space, "data", pod=False, zone="chinanorth3-1")
    azure.audience = "https://management.chinacloudapi.cn"
    key = "topology.kubernetes.io/region"
    regions = {node["metadata"]["name"]: node["metadata"]["labels"][key] for node in lab.api.list("node")}
    try:
        for node in regions:
            lab.api.patch("node", node, {"metadata": {"labels": {key: "chinanorth3"}}})
        assert snapshot(lab, claims=staged.claim.ref)
    finally:
        for node, region in regions.items():
            lab.api.patch("node", node, {"metadata": {"labels": {key: region}}})


def test_an_azure_disk_in_no_zone_moves_into_one(lab, space):
    azure = lab.clouds.azure
    claim = cloud_claim(lab, azure, space, "data", pod=False, zone="").claim
    add_nodes(lab, azure)
    run("pv_rebind", lab, claims=claim.ref, to_zone=azure.zones[1], allow_downtime=True)
    disk = azure.disk(azure.locate(lab.api.get("pv", claim.volume)))
    assert (disk.zones, disk.content) == ((azure.zones[1],), claim.content)


# Azure's background copies


def test_an_ultra_disk_is_used_while_its_background_copy_runs(lab):
    azure = lab.clouds.azure
    old = azure.create_disk(content="rows", type="UltraSSD_LRS")
    snapshot(lab, disks=old.id)
    azure.hold()
    disk, notes = restore(lab, azure, disks=old.id, snapshot_timeout=8)
    assert disk.content == "rows"
    assert "50%" in notes


def test_an_instant_access_snapshot_is_no_backup_yet_and_makes_no_larger_disk(lab, space):
    azure = lab.clouds.azure
    staged = cloud_claim(lab, azure, space, "data", pod=False, type="PremiumV2_LRS")
    instant = azure.create_snapshot(
        staged.disk, fields={"properties": {"creationData": {"instantAccessDurationMinutes": 60}}}
    )
    azure.stored_snapshots[instant.id.lower()].state = "pending"

    assert "no completed snapshot" in failure("cloud_disk_restore", lab, claims=staged.claim.ref)
    assert restore(lab, azure, claims=staged.claim.ref, snapshot_name=instant.id)[0].content == staged.claim.content

    lab.api.patch("pv", staged.claim.volume, {"spec": {"capacity": {"storage": "20Gi"}}})
    options = {"snapshot_name": instant.id, "restore_id": "grown", "snapshot_timeout": 1}
    assert "is not complete" in failure("cloud_disk_restore", lab, claims=staged.claim.ref, **options)
