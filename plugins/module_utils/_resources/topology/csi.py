"""A cloud disk's PV in the form that the nodes' CSI driver serves, on the same disk."""

from __future__ import annotations

from dataclasses import replace

from ..._cloud.errors import HandleError, MalformedHandle
from ..._cloud.handles import locate
from ..._cloud.model import DiskRef
from ..._errors import LifeboatError
from ..._kube.objects import Obj, annotations_of, dig, finalizers_of, labels_of
from ..._placement import BETA_ZONE, DRIVER_ZONE_KEY, ZONE, ZONE_KEYS, ZONE_SEPARATOR, expressions_in, terms_of
from .keys import STABLE_KEY, InTreePlugin, driver_of, in_tree_plugin, is_zone
from .nodes import Nodes, NodesLike
from .rename import with_keys
from .scheduler import with_requirement
from .zones import region_of, volume_zones

PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
MIGRATED_TO = "pv.kubernetes.io/migrated-to"
# Only the in-tree deleter removes this one, and it never looks at a CSI volume.
IN_TREE_FINALIZER = "kubernetes.io/pv-controller"
# EKS Auto Mode has a driver of its own for the same disks, and its nodes run no other.
_TWINS = {"ebs.csi.aws.com": "ebs.csi.eks.amazonaws.com", "ebs.csi.eks.amazonaws.com": "ebs.csi.aws.com"}


class Untranslatable(LifeboatError):
    """The volume has no CSI form that is known to be right."""


def to_csi(pv: Obj, nodes: NodesLike, project: str | None = None) -> tuple[Obj, bool]:
    """The CSI volume, and whether its handle is the one under which migration attaches the in-tree volume.

    Only then does an existing attachment carry over. A Compute Engine handle gains its project, from `project` or from
    the nodes, and so differs; if the project is unknown it stays UNSPECIFIED, which the driver accepts.
    """
    index = Nodes.of(nodes)
    plugin, disk = _disk_of(pv)
    result = with_keys(pv, {old: new for old, new in STABLE_KEY.items() if index.with_key(new)})
    spec = result["spec"]
    source = spec.pop(plugin.source)
    if disk.cloud == "aws":
        handle = migrated_handle = disk.id
        attributes = {"partition": str(source.get("partition", 0))}
    elif disk.cloud == "gcp":
        handle, migrated_handle = replace(disk, account=project or project_of(index)).id, _migrated_gce(pv, disk)
        attributes = {"partition": str(source.get("partition") or "")}
        spec["accessModes"] = _gce_access_modes(spec["accessModes"])
    else:
        handle = migrated_handle = source["diskURI"]
        given = {"cachingmode": source.get("cachingMode"), "fstype": source.get("fsType")}
        attributes = {"kind": "Managed", **{name: value for name, value in given.items() if value}}
    spec["csi"] = {
        "driver": plugin.driver,
        "volumeHandle": handle,
        "volumeAttributes": attributes,
        **{field: source[field] for field in ("fsType", "readOnly") if source.get(field)},
    }
    _pin_zone(result, disk, DRIVER_ZONE_KEY[plugin.driver], index)
    _hand_over(result["metadata"], plugin)
    return result, handle == migrated_handle


def twin_to_use(pv: Obj, nodes: Nodes, among: frozenset[str] | None = None) -> str:
    """The other EBS driver, if it runs on some of these nodes and the PV's own runs on none; else empty."""
    driver = driver_of(pv) or ""
    among, twin = nodes.alive if among is None else among, _TWINS.get(driver, "")
    return twin if among & nodes.with_driver(twin) and not among & nodes.with_driver(driver) else ""


def to_twin(pv: Obj) -> Obj:
    """A CSI PV of one EBS driver as one of the other."""
    old = pv["spec"]["csi"]["driver"]
    new = _TWINS[old]
    result = with_keys(pv, {DRIVER_ZONE_KEY[old]: ZONE})
    csi = result["spec"]["csi"]
    csi["driver"] = new
    (csi.get("volumeAttributes") or {}).pop("storage.kubernetes.io/csiProvisionerIdentity", None)
    for term in terms_of(result) or ():
        # Only the old driver sets its keys for the region, account and partition. The zone implies them.
        kept = [each for each in expressions_in([term]) if not each["key"].startswith(f"topology.{old}/")]
        term["matchExpressions"] = kept or term.get("matchExpressions")
    if annotations_of(result).get(PROVISIONED_BY) == old:
        result["metadata"]["annotations"][PROVISIONED_BY] = new
    # No attacher would ever take the old driver's finalizer off.
    stale = f"external-attacher/{old.replace('.', '-')}"
    result["metadata"]["finalizers"] = [name for name in finalizers_of(result) if name != stale]
    return result


def with_full_handle(pv: Obj, nodes: Nodes) -> Obj | None:
    """A copy whose Compute Engine handle has its project. None if the handle lacks nothing of the kind."""
    try:
        locate(pv)
    except MalformedHandle as error:
        if error.guess is None or not dig(pv, "spec", "csi"):
            return None
        if not (project := project_of(nodes)):
            raise Untranslatable(f"{error} The nodes do not tell which project it is in.") from error
        result = with_keys(pv, {})
        result["spec"]["csi"]["volumeHandle"] = replace(error.guess, account=project).id
        return result
    except HandleError:
        return None
    return None


def _disk_of(pv: Obj) -> tuple[InTreePlugin, DiskRef]:
    name, plugin = pv["metadata"]["name"], in_tree_plugin(pv)
    if "csi" in pv["spec"]:
        raise Untranslatable(f"Volume {name} is already a CSI volume.")
    try:
        disk = locate(pv)
    except HandleError as error:
        raise Untranslatable(str(error)) from error
    if plugin is None or disk is None:
        raise Untranslatable(
            f"Volume {name} cannot become a CSI volume: only awsElasticBlockStore, gcePersistentDisk and azureDisk can."
        )
    return plugin, disk


def project_of(nodes: Nodes) -> str:
    """The in-tree plugin only knew disks in the cluster's own project."""
    projects = {provider.split("/")[2] for provider in nodes.provider_ids if provider.startswith("gce://")}
    projects = projects or {name.split("/")[1] for name in nodes.driver_ids if name.startswith("projects/")}
    return projects.pop() if len(projects) == 1 else ""


def _migrated_gce(pv: Obj, disk: DiskRef) -> str:
    """Migration takes the disk's place from the volume's labels alone."""
    zones = (labels_of(pv).get(BETA_ZONE) or labels_of(pv).get(ZONE, "")).split(ZONE_SEPARATOR)
    if len(zones) == 1:
        return DiskRef("gcp", disk.name, zone=zones[0]).id
    if len({region_of(zone) for zone in zones}) != 1 or region_of(zones[0]) is None:
        raise Untranslatable(
            f"The zone label of volume {pv['metadata']['name']} names {', '.join(zones)}, which are not zones of one "
            "region. Correct the label."
        )
    return DiskRef("gcp", disk.name, region=disk.region).id


def _gce_access_modes(modes: list[str]) -> list[str]:
    """The in-tree plugin accepted any modes and attached read-write to one node; the driver refuses such lists."""
    return modes if modes in (["ReadOnlyMany"], ["ReadWriteOncePod"]) else ["ReadWriteOnce"]


def _pin_zone(pv: Obj, disk: DiskRef, driver_key: str, nodes: Nodes) -> None:
    """Require the disk's zone under the key that the driver gives new volumes, or else one that the nodes have."""
    preferred = (ZONE, driver_key) if disk.cloud == "aws" else (driver_key, ZONE)
    key = next((each for each in (*preferred, BETA_ZONE) if nodes.with_key(each)), None)
    pins = [expression for expression in expressions_in(terms_of(pv)) if expression["key"] in ZONE_KEYS]
    for pin in pins:
        if key and pin.get("values") and all(map(is_zone, pin["values"])):
            pin["key"] = key
    zones = [disk.zone] if disk.zone else list(volume_zones(pv))
    if key and zones and not pins:
        pv["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": with_requirement(terms_of(pv), key, zones)}}


def _hand_over(metadata: Obj, plugin: InTreePlugin) -> None:
    """A CSI provisioner deletes only volumes that name it, and adds its own finalizer when the policy is Delete."""
    annotations = metadata.get("annotations") or {}
    annotations.pop(MIGRATED_TO, None)
    if annotations.get(PROVISIONED_BY) == plugin.name:
        annotations[PROVISIONED_BY] = plugin.driver
    if IN_TREE_FINALIZER in metadata.get("finalizers", ()):
        metadata["finalizers"].remove(IN_TREE_FINALIZER)
