"""Every form in which a volume or a user names a disk."""

import copy

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud import errors
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.handles import (
    disk_key,
    locate,
    parse_disk,
    point_at,
    sharers,
)
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.model import Disk, DiskRef

VOL, NEW = "vol-0123456789abcdef0", "vol-0fedcba9876543210"
ZONE, BETA = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
AZURE = "/subscriptions/ab-12/resourceGroups/MC_shop/providers/Microsoft.Compute/disks/data"
EBS, PD, AZD = "ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com"


def pv(source, *terms, labels=None):
    made = {"metadata": {"name": "pv-1", "labels": labels or {}}, "spec": copy.deepcopy(source)}
    if terms:
        made["spec"]["nodeAffinity"] = affinity(*terms)
    return made


def affinity(*terms):
    expressions = [[{"key": k, "operator": "In", "values": v} for k, v in term.items()] for term in terms]
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": term} for term in expressions]}}


def csi(driver, handle):
    return {"csi": {"driver": driver, "volumeHandle": handle}}


def ebs(volume_id):
    return {"awsElasticBlockStore": {"volumeID": volume_id}}


def gce(name):
    return {"gcePersistentDisk": {"pdName": name}}


def azure(uri, kind="Managed"):
    return {"azureDisk": {"diskURI": uri, "diskName": "data", "kind": kind}}


def aws_in(region, zone=""):
    return DiskRef("aws", VOL, region=region, zone=zone)


@pytest.mark.parametrize(
    ("volume", "expected"),
    [
        (pv(ebs(f"aws://us-west-2a/{VOL}"), {ZONE: ["eu-west-1a"]}), aws_in("us-west-2", "us-west-2a")),
        (pv(ebs(f"aws:///{VOL}"), labels={BETA: "us-gov-east-1a"}), aws_in("us-gov-east-1", "us-gov-east-1a")),
        (pv(ebs("vol-1234abcd")), DiskRef("aws", "vol-1234abcd")),
        (pv(csi(EBS, VOL), {ZONE: ["us-west-2-lax-1a"]}), aws_in("us-west-2", "us-west-2-lax-1a")),
        (pv(csi(EBS, VOL), {ZONE: ["us-east-1-wl1-bos-wlz-1"]}), aws_in("us-east-1", "us-east-1-wl1-bos-wlz-1")),
        (pv(csi(EBS, VOL), {"topology.k8s.aws/zone-id": ["use1-az1"]}), aws_in("")),
        (pv(csi(EBS, VOL), {"topology.kubernetes.io/region": ["eu-west-1"]}), aws_in("eu-west-1")),
        (
            pv(csi("ebs.csi.eks.amazonaws.com", VOL), {"topology.ebs.csi.eks.amazonaws.com/zone": ["eu-west-1b"]}),
            aws_in("eu-west-1", "eu-west-1b"),
        ),
        (pv(gce("d"), labels={BETA: "us-east1-b", ZONE: "us-east1-c"}), DiskRef("gcp", "d", zone="us-east1-b")),
        (pv(gce("d"), labels={ZONE: "us-east1-b__us-east1-c"}), DiskRef("gcp", "d", region="us-east1")),
        (pv(gce("d")), DiskRef("gcp", "d")),
        (pv(csi(PD, "projects/p/regions/us-east1/disks/d")), DiskRef("gcp", "d", "p", region="us-east1")),
        (pv(csi(PD, "projects/a.io:p/zones/us-east1-b/disks/d")), DiskRef("gcp", "d", "a.io:p", zone="us-east1-b")),
        (pv(csi("gcp.csi.confidential.cloud", "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d")), DiskRef("gcp", "d")),
        (pv(azure(AZURE)), DiskRef("azure", "data", "ab-12", group="MC_shop")),
        (pv(csi(AZD, AZURE.upper())), DiskRef("azure", "DATA", "ab-12", group="MC_SHOP")),
        (pv(csi("file.csi.azure.com", "share")), None),
        (pv({"nfs": {"server": "s", "path": "/"}}), None),
    ],
)
def test_locate(volume, expected):
    assert locate(volume) == expected


@pytest.mark.parametrize(
    ("source", "error"),
    [
        (ebs("vol-123"), errors.MalformedHandle),
        (csi(EBS, ""), errors.MalformedHandle),
        (csi(EBS, "local-ebs://dev/xvdbz"), errors.NoSingleDisk),
        (csi(PD, "projects/p/zones/multi-zone/disks/d"), errors.NoSingleDisk),
        (csi(PD, "d"), errors.MalformedHandle),
        (gce("../d"), errors.MalformedHandle),
        (azure("https://a.blob.core.windows.net/vhds/x.vhd?sig=secret"), errors.UnmanagedDisk),
        (azure(AZURE, kind="Dedicated"), errors.UnmanagedDisk),
        (csi(AZD, AZURE.replace("disks", "snapshots")), errors.MalformedHandle),
    ],
)
def test_an_unusable_handle_names_its_volume(source, error):
    with pytest.raises(error, match=r"^Volume pv-1: ") as refusal:
        locate(pv(source))
    assert "secret" not in str(refusal.value)


def test_a_handle_without_its_project_is_malformed_and_can_be_mended():
    broken = pv(csi(PD, "zones/us-east1-b/disks/d"), {ZONE: ["us-east1-b"]})
    with pytest.raises(errors.MalformedHandle, match="malformed handle") as refusal:
        locate(broken)
    assert refusal.value.guess == DiskRef("gcp", "d", zone="us-east1-b")
    found = Disk(DiskRef("gcp", "d", "shop-beta", zone="us-east1-b"), "1", 1, ("us-east1-b",))
    assert locate(point_at(broken, found)) == found.ref


@pytest.mark.parametrize(
    "spellings",
    [
        (VOL, f" aws://us-east-1a/{VOL}\n", VOL.upper(), f"arn:aws:ec2:us-east-1:123456789012:volume/{VOL}"),
        ("projects/p/zones/z-a/disks/d", "https://www.googleapis.com/compute/v1/projects/p/zones/z-a/disks/d"),
        (AZURE, AZURE.lower(), AZURE.upper() + "/"),
    ],
)
def test_spellings_of_one_disk_share_a_key(spellings):
    assert len({disk_key(parse_disk(text)) for text in spellings}) == 1


def test_sharing_sees_through_forms_but_not_across_projects_or_zones():
    refs = {
        "csi": parse_disk("projects/p/zones/z-a/disks/d"),
        "in-tree": DiskRef("gcp", "d", zone="z-a"),
        "other-zone": parse_disk("projects/p/zones/z-b/disks/d"),
        "other-project": parse_disk("projects/q/zones/z-b/disks/d"),
    }
    assert sharers(refs) == {"csi": ["in-tree"], "in-tree": ["csi"]}


@pytest.mark.parametrize(
    ("old", "new"),
    [(f"aws://us-east-1a/{VOL}", f"aws://us-east-1b/{NEW}"), (f"aws:///{VOL}", f"aws:///{NEW}"), (VOL, NEW)],
)
def test_point_at_keeps_the_form_and_moves_only_the_zone(old, new):
    before = pv(ebs(old), {BETA: ["us-east-1a"], "pool": ["db"]}, labels={BETA: "us-east-1a", "app": "db"})
    untouched = copy.deepcopy(before)
    after = point_at(before, Disk(DiskRef("aws", NEW, region="us-east-1", zone="us-east-1b"), NEW, 1, ("us-east-1b",)))
    assert after == pv(ebs(new), {BETA: ["us-east-1b"], "pool": ["db"]}, labels={BETA: "us-east-1b", "app": "db"})
    assert before == untouched


def test_point_at_a_regional_disk():
    key = "topology.gke.io/zone"
    before = pv(csi(PD, "projects/p/regions/r1/disks/d"), {key: ["r1-a"]}, {key: ["r1-b"]})
    ref = DiskRef("gcp", "e", "p", region="r1")
    assert (
        point_at(before, Disk(ref, "1", 1, ("r1-a", "r1-b")))["spec"]["nodeAffinity"] == before["spec"]["nodeAffinity"]
    )
    assert point_at(before, Disk(ref, "1", 1, ("r1-a", "r1-c"))) == pv(csi(PD, ref.id), {key: ["r1-a", "r1-c"]})


def test_point_at_never_leaves_a_stale_zone_id_or_an_unpinned_zonal_disk():
    disk = Disk(DiskRef("aws", NEW, zone="us-east-1b"), NEW, 1, ("us-east-1b",))
    for before in (pv(csi(EBS, VOL), {"topology.k8s.aws/zone-id": ["use1-az1"]}), pv(csi(EBS, VOL))):
        assert point_at(before, disk)["spec"]["nodeAffinity"] == affinity({ZONE: ["us-east-1b"]})


def test_point_at_writes_azure_ids_canonically_and_leaves_zone_redundant_affinity():
    zones = {"topology.disk.csi.azure.com/zone": ["eastus-1", "eastus-2", ""]}
    after = point_at(pv(azure(AZURE.upper()), zones), Disk(parse_disk(AZURE.lower()), "1", 1))
    assert after == pv(azure(AZURE.replace("MC_", "mc_")), zones)


def test_point_at_refuses_another_clouds_disk():
    with pytest.raises(errors.HandleError, match="no driver"):
        point_at(pv(gce("d")), Disk(DiskRef("aws", VOL), VOL, 1))
