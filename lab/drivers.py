"""The CSI drivers that the lab plays, and their in-tree forms."""

from typing import NamedTuple


class Driver(NamedTuple):
    name: str
    zone_key: str
    default_zone: str
    in_tree_plugin: str | None = None
    in_tree_field: str | None = None
    in_tree_id: str | None = None


LAB = Driver("disk.lab.example", "topology.lab.example/zone", "lab-a")
EBS = Driver(
    "ebs.csi.aws.com",
    "topology.ebs.csi.aws.com/zone",
    "us-east-1a",
    "kubernetes.io/aws-ebs",
    "awsElasticBlockStore",
    "volumeID",
)
GCE = Driver(
    "pd.csi.storage.gke.io",
    "topology.gke.io/zone",
    "us-central1-a",
    "kubernetes.io/gce-pd",
    "gcePersistentDisk",
    "pdName",
)
AZURE = Driver(
    "disk.csi.azure.com",
    "topology.disk.csi.azure.com/zone",
    "eastus-1",
    "kubernetes.io/azure-disk",
    "azureDisk",
    "diskURI",
)
EKS_AUTO = Driver("ebs.csi.eks.amazonaws.com", "topology.ebs.csi.eks.amazonaws.com/zone", "us-east-1a")
BY_KIND = {"csi": LAB, "ebs": EBS, "gce": GCE, "azure": AZURE}
BY_NAME = {driver.name: driver for driver in (*BY_KIND.values(), EKS_AUTO)}
# What a node runs unless it is told otherwise.
STANDARD = tuple(BY_KIND.values())
ZONE_LABEL = "topology.kubernetes.io/zone"
REGION_LABEL = "topology.kubernetes.io/region"


def region_of(zone):
    """us-east-1a is in us-east-1, us-central1-a in us-central1 and eastus-1 in eastus."""
    head, _, tail = zone.rpartition("-")
    return zone[:-1] if tail[:-1].isdigit() and tail[-1].isalpha() else head or zone


def attachable(pv):
    """The name of the CSI driver that serves a volume and the ID of its disk, or (None, None)."""
    spec = pv["spec"]
    if "csi" in spec:
        return spec["csi"]["driver"], spec["csi"]["volumeHandle"]
    for driver in BY_NAME.values():
        if driver.in_tree_field in spec:
            return driver.name, spec[driver.in_tree_field][driver.in_tree_id]
    return None, None


def last_part(disk_id):
    return disk_id.rpartition("/")[2]


def affinity(key, *values):
    expression = {"key": key, "operator": "In", "values": list(values)}
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}}


def in_tree_source(csi, zone):
    """The part of a volume's spec that names the same disk in the old way."""
    driver, handle = BY_NAME[csi["driver"]], csi["volumeHandle"]
    if driver is EBS:
        source = {"volumeID": f"aws://{zone}/{handle}"}
    elif driver is GCE:
        source = {"pdName": last_part(handle)}
    else:
        source = {"diskName": last_part(handle), "diskURI": handle, "kind": "Managed"}
    return {driver.in_tree_field: source | {"fsType": "ext4"}}
