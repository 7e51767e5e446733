"""How volumes and users name disks. Nothing here calls a cloud or imports an SDK."""

from __future__ import annotations

import copy
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from .._placement import REGION_KEYS, ZONE_KEYS
from . import topology
from .azure.attaching import fitted_attributes, takes_no_cache
from .errors import HandleError, MalformedHandle, NoSingleDisk, UnmanagedDisk
from .model import CLOUD_TITLES, Cloud, Disk, DiskRef, Manifest

DRIVERS: dict[str, Cloud] = {
    "ebs.csi.aws.com": "aws",
    "ebs.csi.eks.amazonaws.com": "aws",
    "pd.csi.storage.gke.io": "gcp",
    "gcp.csi.confidential.cloud": "gcp",
    "disk.csi.azure.com": "azure",
}
IN_TREE: dict[str, Cloud] = {"awsElasticBlockStore": "aws", "gcePersistentDisk": "gcp", "azureDisk": "azure"}
# On a PV: the snapshot that its disk was made from, and for a VolumeSnapshot the key of that restore.
RESTORED_FROM, RESTORE_KEY = "lifeboat.k8s/restored-from", "lifeboat.k8s/restore-key"

_VOLUME = r"(?P<name>vol-(?:[0-9a-f]{17}|[0-9a-f]{8}))"
_AWS = re.compile(rf"(?:aws://(?P<zone>[a-z0-9-]*)/)?{_VOLUME}")
_AWS_ARN = re.compile(rf"arn:aws[a-z-]*:ec2:(?P<region>[a-z0-9-]+):(?P<account>\d*):volume/{_VOLUME}")
_GCP_NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"
_GCP = re.compile(
    r"(?:(?:https?:)?//[^/]+/(?:compute/\w+/)?|/)?(?:projects/(?P<project>[\w.:-]+)/)?"
    rf"(?P<scope>zones|regions)/(?P<place>[\w-]+)/disks/(?P<name>{_GCP_NAME})"
)
_AZURE = re.compile(
    r"/?subscriptions/(?P<account>[\w-]+)/resourceGroups/(?P<group>[\w.()-]+)"
    r"/providers/Microsoft\.Compute/disks/(?P<name>[\w.-]+)/?",
    re.IGNORECASE,
)
_FORMS: dict[Cloud, str] = {
    "aws": "vol-ID or aws://ZONE/vol-ID",
    "gcp": "projects/PROJECT/zones/ZONE/disks/NAME",
    "azure": "/subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Compute/disks/NAME",
}


def cloud_of(pv: Manifest) -> Cloud | None:
    """Whose driver serves the volume, even if its handle is malformed."""
    spec = pv.get("spec") or {}
    in_tree = next((cloud for source, cloud in IN_TREE.items() if spec.get(source)), None)
    return in_tree or DRIVERS.get((spec.get("csi") or {}).get("driver", ""))


def locate(pv: Manifest) -> DiskRef | None:
    """The disk behind a volume, or None if it is not a cloud disk. Raises HandleError."""
    cloud = cloud_of(pv)
    if cloud is None:
        return None
    try:
        return {"aws": _locate_aws, "gcp": _locate_gcp, "azure": _locate_azure}[cloud](pv)
    except HandleError as error:
        error.args = (f"Volume {(pv.get('metadata') or {}).get('name')}: {error}",)
        raise


def csi_ref(pv: Manifest) -> DiskRef:
    """A CSI volume's disk as its VolumeSnapshots name it, whatever its driver."""
    return DiskRef("csi", pv["spec"]["csi"]["volumeHandle"], pv["spec"]["csi"]["driver"])


def parse_disk(text: str) -> DiskRef:
    """A disk from a CSI handle, an in-tree ID, an ARN or a Google self link. Raises HandleError."""
    text = text.strip()
    if arn := _AWS_ARN.fullmatch(text):
        return DiskRef("aws", arn["name"], account=arn["account"], region=arn["region"])
    if text.lower().startswith(("vol-", "aws:", "local-ebs:")):
        return _parse_aws(text.lower())
    if "subscriptions/" in text.lower() or text.lower().endswith(".vhd"):
        return _parse_azure(text)
    if "/disks/" in text:
        return _parse_gcp(text)
    raise MalformedHandle(f"{text[:200]!r} is not a disk's ID. Use one of these forms: {'; '.join(_FORMS.values())}.")


def disk_key(ref: DiskRef) -> str:
    """Equal for two spellings of one disk. It leaves out the Google project, which in-tree volumes do not state."""
    if ref.cloud not in CLOUD_TITLES:
        return f"{ref.cloud}:{ref.account}/{ref.name}"
    if ref.cloud == "gcp":
        return f"gcp:{ref.region or ref.zone}/{ref.name}"
    return f"{ref.cloud}:{ref.id.lower()}"


def same_disk(one: DiskRef, other: DiskRef) -> bool:
    """Finer than `disk_key`: an unknown Google project or zone matches any, and two known ones must agree."""
    if one.cloud != "gcp" or other.cloud != "gcp":
        return disk_key(one) == disk_key(other)
    pairs = ((one.account, other.account), (one.region or one.zone, other.region or other.zone))
    return one.name == other.name and all(not a or not b or a == b for a, b in pairs)


def sharers(disks: Mapping[str, DiskRef]) -> dict[str, list[str]]:
    """For each volume whose disk other volumes name too, those others."""
    by_name = defaultdict(list)
    for volume, ref in disks.items():
        by_name[ref.name.lower()].append(volume)
    found = {
        volume: [other for other in by_name[ref.name.lower()] if other != volume and same_disk(ref, disks[other])]
        for volume, ref in disks.items()
    }
    return {volume: sorted(others) for volume, others in found.items() if others}


def point_at(pv: Manifest, disk: Disk) -> Manifest:
    """A copy of the volume on `disk`, in the same form, with its zone affinity and labels following the disk."""
    ref = disk.ref
    if ref.cloud == "csi":
        return _as_provisioned(pv, disk)
    if ref.cloud not in CLOUD_TITLES:
        return copy.deepcopy(pv)  # Its provider restores in place.
    if cloud_of(pv) != ref.cloud:
        raise HandleError(f"Volume {pv['metadata'].get('name')} has no driver for the {ref.cloud} disk {ref}.")
    moved = copy.deepcopy(pv)
    spec = moved["spec"]
    if spec.get("csi"):
        spec["csi"]["volumeHandle"] = ref.id
        if ref.cloud == "azure" and (attributes := fitted_attributes(spec["csi"].get("volumeAttributes") or {}, disk)):
            spec["csi"]["volumeAttributes"] = attributes
    elif ref.cloud == "aws":
        old = spec["awsElasticBlockStore"]["volumeID"]
        prefix = "aws:///" if old.startswith("aws:///") else f"aws://{ref.zone}/" if old.startswith("aws://") else ""
        spec["awsElasticBlockStore"]["volumeID"] = prefix + ref.name
    elif ref.cloud == "gcp":
        spec["gcePersistentDisk"]["pdName"] = ref.name
    else:
        spec["azureDisk"].update(diskName=ref.name, diskURI=ref.id)
        if takes_no_cache(disk):
            spec["azureDisk"]["cachingMode"] = "None"
    if disk.zones:
        topology.follow(moved, disk.zones, disk.settings.get("AvailabilityZoneId", ""))
    return moved


def _as_provisioned(pv: Manifest, disk: Disk) -> Manifest:
    """Only the driver knows what its volume needs. The Secrets stay, since their names may follow the PVC's."""
    if not pv["spec"].get("csi") or csi_ref(pv).account != disk.ref.account:
        raise HandleError(f"Volume {pv['metadata'].get('name')} is not of the driver {disk.ref.account}.")
    moved = copy.deepcopy(pv)
    spec = moved["spec"]
    spec["csi"]["volumeHandle"] = disk.ref.name
    if new := copy.deepcopy(disk.settings.get("provisioned")):
        secrets = {key: value for key, value in spec["csi"].items() if key.endswith("SecretRef")}
        spec |= {"csi": new["spec"]["csi"] | secrets, "capacity": new["spec"]["capacity"]}
        spec.pop("nodeAffinity", None)
        spec |= {key: new["spec"][key] for key in new["spec"].keys() & {"nodeAffinity"}}
        marks = {RESTORED_FROM: disk.origin, RESTORE_KEY: disk.settings["key"]}
        moved["metadata"]["annotations"] = (moved["metadata"].get("annotations") or {}) | marks
        if zones := topology.in_affinity(moved, ZONE_KEYS):
            topology.follow(moved, zones)
    return moved


def _handle(pv: Manifest, source: str, field: str) -> str:
    spec = pv["spec"]
    return str((spec["csi"].get("volumeHandle") if spec.get("csi") else spec[source].get(field)) or "")


def _malformed(cloud: Cloud, handle: str, guess: DiskRef | None = None) -> MalformedHandle:
    return MalformedHandle(
        f"malformed handle {handle[:300]!r}; the form is {_FORMS[cloud]}. The disk itself may be intact.", guess
    )


def _parse_aws(handle: str) -> DiskRef:
    if handle.startswith("local-ebs://"):
        raise NoSingleDisk(f"{handle!r} is a different device on every node. Name each disk by its own ID.")
    match = _AWS.fullmatch(handle)
    if not match:
        raise _malformed("aws", handle)
    zone = match["zone"] or ""
    return DiskRef("aws", match["name"], region=topology.aws_region(zone), zone=zone)


def _locate_aws(pv: Manifest) -> DiskRef:
    ref = _parse_aws(_handle(pv, "awsElasticBlockStore", "volumeID"))
    zones = [ref.zone] if ref.zone else topology.zones_of(pv)
    regions = list({topology.aws_region(zone) for zone in zones} - {""})
    regions = regions or topology.in_affinity(pv, REGION_KEYS) or topology.in_labels(pv, REGION_KEYS)
    accounts = topology.in_affinity(pv, [topology.AWS_ACCOUNT])
    return replace(ref, zone=_only(zones), region=_only(regions), account=_only(accounts))


def _only(values: list[str]) -> str:
    return values[0] if len(values) == 1 else ""


def _parse_gcp(handle: str) -> DiskRef:
    match = _GCP.fullmatch(handle)
    if not match:
        raise _malformed("gcp", handle)
    if match["place"] == "multi-zone":
        raise NoSingleDisk(f"{handle!r} stands for read-only copies in several zones. Name one of them by its zone.")
    project, place = ("" if part == "UNSPECIFIED" else part or "" for part in (match["project"], match["place"]))
    regional = match["scope"] == "regions"
    ref = DiskRef("gcp", match["name"], project, region=place if regional else "", zone="" if regional else place)
    if match["project"] is None:
        raise _malformed("gcp", handle, guess=ref)
    return ref


def _locate_gcp(pv: Manifest) -> DiskRef:
    handle = _handle(pv, "gcePersistentDisk", "pdName")
    if pv["spec"].get("csi"):
        ref = _parse_gcp(handle)
    elif re.fullmatch(_GCP_NAME, handle):
        ref = DiskRef("gcp", handle)
    else:
        raise MalformedHandle(f"malformed handle {handle[:300]!r}; pdName must be the bare name of a disk.")
    if ref.zone or ref.region:
        return ref
    labelled = topology.in_labels(pv, ZONE_KEYS)
    if len(labelled) > 1:
        return replace(ref, region=topology.gcp_region(labelled[0]))
    if "/regions/" in handle:
        return ref
    # Affinity to several zones does not prove that a disk is regional, so its place stays unknown.
    return replace(ref, zone=_only(labelled or topology.zones_of(pv)))


def _parse_azure(handle: str) -> DiskRef:
    if handle.lower().startswith(("http://", "https://")):
        blob = handle.partition("?")[0]  # the query may be an access signature
        raise UnmanagedDisk(f"{blob!r} is an unmanaged Azure disk. Snapshot its blob, or convert it to a managed disk.")
    match = _AZURE.fullmatch(handle)
    if not match:
        raise _malformed("azure", handle)
    return DiskRef("azure", match["name"], account=match["account"].lower(), group=match["group"])


def _locate_azure(pv: Manifest) -> DiskRef:
    ref = _parse_azure(_handle(pv, "azureDisk", "diskURI"))
    kind = (pv["spec"].get("azureDisk") or {}).get("kind") or "Managed"
    if kind.lower() != "managed":
        raise UnmanagedDisk(f"kind {kind} means an unmanaged Azure disk. If {ref} is managed, name it by that ID.")
    return ref
