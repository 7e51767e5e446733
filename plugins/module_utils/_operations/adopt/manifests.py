"""The PV and the PVC of an adopted disk."""

from __future__ import annotations

import copy
from functools import cached_property

from ..._cloud import disk_types, tags
from ..._cloud.aws.cluster_tags import AUTO_MODE_CLUSTER, AUTO_MODE_DRIVER
from ..._cloud.azure.attaching import fitted_attributes
from ..._cloud.handles import DRIVERS, cloud_of
from ..._cloud.model import Disk
from ..._command import Command
from ..._kube.kinds import CSI_DRIVER, CSI_NODE, NODE, PV, PVC, STORAGE_CLASS
from ..._kube.objects import Obj, Ref, annotations_of, dig, labels_of, name_of, phase_of
from ..._kube.view import View
from ..._placement import DRIVER_ZONE_KEY, REGION, REGION_KEYS, ZONE, ZONE_KEYS
from ..._procedures.disks.volume_mode import GUESSED, mode_of, recorded_mode
from ..._procedures.volumes.goal import Refused
from ..._resources.disks.home import ADOPTED
from ..._resources.disks.inventory import driver_of_class, is_object_name
from ..._resources.topology.conflict import explain
from ..._resources.topology.csi import PROVISIONED_BY, to_csi
from ..._resources.topology.nodes import Nodes
from ..._resources.topology.zones import region_of
from ..._resources.volumes.manifests import binding_mismatch, claim_for
from ..._resources.volumes.pairs import reserve, volume_name_of
from .choice import Adoption

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
# These describe the former cluster's binding, class, manifests or repairs.
_STALE = ("pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/", "kubectl.", "lifeboat.k8s/")
_PLACING = (*ZONE_KEYS, *REGION_KEYS)


class Manifests:
    def __init__(self, seen: View, minor_version: int | None) -> None:
        self._seen, self._minor = seen, minor_version
        self._names = {*map(name_of, seen.list(PV)), *map(volume_name_of, seen.list(PVC))}

    def volume(self, adoption: Adoption) -> Obj:
        """On Retain, and reserved for its PVC. A live PVC counts first, then the record, then the class."""
        disk, asked = adoption.found.disk, dig(adoption.claim, "spec") or {}
        recorded = self._recorded(adoption)
        was, driver = recorded.get("spec", {}), self._driver(adoption, recorded)
        storage_class = self._class(adoption, driver, was.get("storageClassName"))
        parameters = {key.lower(): value for key, value in (storage_class.get("parameters") or {}).items()}
        source = was.get("csi") or {"fsType": parameters.get("csi.storage.k8s.io/fstype") or parameters.get("fstype")}
        if disk.ref.cloud == "azure":
            source = {**source, "volumeAttributes": _azure_attributes(disk, source, parameters)}
        self._require_own_class(adoption, driver)
        if cause := _differs_from_record(adoption):
            raise Refused(f"It cannot serve {adoption.target}: {cause}. Create the PVC again to match, or delete it.")
        spec = {
            "capacity": {"storage": f"{disk.size_gib}Gi"},
            "accessModes": asked.get("accessModes") or was.get("accessModes") or ["ReadWriteOnce"],
            "volumeMode": asked.get("volumeMode") or was.get("volumeMode") or "Filesystem",
            "persistentVolumeReclaimPolicy": "Retain",
            "storageClassName": asked.get("storageClassName", name_of(storage_class)),
            "volumeAttributesClassName": asked.get("volumeAttributesClassName"),
            "mountOptions": was.get("mountOptions") if was else storage_class.get("mountOptions"),
            "csi": _present({**source, "driver": driver, "volumeHandle": disk.ref.id}),
            "nodeAffinity": self._affinity(disk, driver),
        }
        metadata = _carried(recorded, self._name(adoption, name_of(recorded)))
        metadata["annotations"] |= {ADOPTED: disk.ref.id, PROVISIONED_BY: driver}
        if is_mode_a_guess(adoption):
            metadata["annotations"][GUESSED] = "true"
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": _present(spec)}
        reserve(volume, adoption.target)
        if adoption.claim and (cause := binding_mismatch(volume, adoption.claim)):
            raise Refused(f"It cannot serve {adoption.target}: {cause}. Enlarge the disk, or ask for less in the PVC.")
        return volume

    def claim(self, adoption: Adoption, volume: Obj) -> Obj:
        manifest, record = claim_for(volume, adoption.target), adoption.found.record
        if record and record.claim and record.claim_name == adoption.target.full_name:
            manifest["metadata"] |= _carried(record.claim, adoption.target.name)
            # As its manifest has it: a request can be raised later, but not lowered.
            asked = {**manifest, "spec": {**manifest["spec"], "resources": record.claim["spec"].get("resources")}}
            if dig(asked, "spec", "resources", "requests", "storage") and not binding_mismatch(volume, asked):
                return asked
        return manifest

    def require_a_node(self, adoption: Adoption, volume: Obj) -> None:
        if conflict := explain(volume, self._nodes):
            home = set(map(region_of, conflict.volume_zones))
            zone = next((zone for zone in conflict.node_zones if region_of(zone) in home), "ZONE")
            move = Command("move", claims=adoption.target.full_name, to_zone=zone, allow_downtime=True)
            raise Refused(
                f"No node can reach it. {conflict.detail} Add a node there, or set lifeboat_force if an autoscaler "
                f"will. Else adopt it with lifeboat_force, then move it: `{move}`",
                Command("adopt", disks=adoption.found.disk.ref.id, to_claim=adoption.target.full_name, force=True),
            )

    @cached_property
    def _nodes(self) -> Nodes:
        return Nodes(self._seen.list(NODE), self._seen.list(CSI_NODE), self._minor)

    def _recorded(self, adoption: Adoption) -> Obj:
        disk, record = adoption.found.disk, adoption.found.record
        if not (record and record.volume and cloud_of(record.volume) == disk.ref.cloud):
            return {}
        volume = copy.deepcopy(record.volume)
        return volume if "csi" in volume["spec"] else to_csi(volume, self._nodes, disk.ref.account)[0]

    def _name(self, adoption: Adoption, recorded: str) -> str:
        if name := volume_name_of(adoption.claim):
            return name  # A PVC can never name another PV.
        fresh = f"adopted-{tags.digest(adoption.found.disk.uid, adoption.target.full_name)}"
        former = (name for name in (recorded, adoption.found.marks.volume) if is_object_name(name))
        name = next((name for name in former if name not in self._names), fresh)
        self._names.add(name)
        return name

    def _driver(self, adoption: Adoption, recorded: Obj) -> str:
        """EBS has two drivers, and either can take over the other's disk."""
        disk, asked = adoption.found.disk, dig(adoption.claim, "spec", "storageClassName")
        classes = self._seen.list(STORAGE_CLASS)
        of_cloud = [driver for driver, cloud in DRIVERS.items() if cloud == disk.ref.cloud]
        installed = {*map(name_of, self._seen.list(CSI_DRIVER)), *(each["provisioner"] for each in classes)}
        preferred = [
            *(driver_of_class(each) for each in classes if name_of(each) == asked),
            dig(recorded, "spec", "csi", "driver"),
            AUTO_MODE_DRIVER if AUTO_MODE_CLUSTER in disk.tags else None,
            *of_cloud,
        ]
        usable = [
            str(each) for each in preferred if each in of_cloud and (each in installed or self._nodes.with_driver(each))
        ]
        if not usable:
            raise Refused(f"The CSI driver {of_cloud[0]} is not installed in this cluster. Install it, and run again.")
        with_class = set(map(driver_of_class, classes))
        return next((driver for driver in usable if driver in with_class), usable[0])

    def _require_own_class(self, adoption: Adoption, driver: str) -> None:
        """Refuse a PVC whose StorageClass stands for other storage than the disk is."""
        disk, name = adoption.found.disk, dig(adoption.claim, "spec", "storageClassName")
        asked = self._seen.find(Ref(STORAGE_CLASS, "", name)) if name else None
        if asked is None or asked["provisioner"] == "kubernetes.io/no-provisioner":
            return
        kind = disk_types.in_parameters(disk.ref.cloud, asked.get("parameters") or {})
        is_other_type = kind.lower() not in ("", disk_types.type_of(disk).lower())
        if driver_of_class(asked) != driver or is_other_type:
            raise Refused(
                f"{adoption.target} names the StorageClass {name}, which stands for other storage than this "
                f"{disk_types.type_of(disk)} disk of {driver}. Create the PVC again to match, or delete it. Or give "
                "the disk a PVC of its own with lifeboat_disks and lifeboat_to_claim, and copy its files."
            )

    def _class(self, adoption: Adoption, driver: str, recorded: str | None) -> Obj:
        """Of those that fit: the PVC's, the record's, the default one, one of the disk's type, any. Else none."""
        disk, asked = adoption.found.disk, dig(adoption.claim, "spec", "storageClassName")
        if recorded == "" and asked is None:
            return {}

        def rank(each: Obj) -> tuple[bool, ...]:
            kind = disk_types.in_parameters(disk.ref.cloud, each.get("parameters") or {})
            is_default = annotations_of(each).get(_DEFAULT_CLASS) == "true"
            return (
                name_of(each) == asked,
                name_of(each) == recorded,
                is_default,
                kind.lower() == disk_types.type_of(disk).lower(),
            )

        classes = sorted(self._seen.list(STORAGE_CLASS), key=name_of)
        return max(
            (each for each in classes if driver_of_class(each) == driver and _allows(each, disk)), key=rank, default={}
        )

    def _affinity(self, disk: Disk, driver: str) -> Obj | None:
        """Under the key that the driver gives new PVs, or else one that the nodes have."""
        own = DRIVER_ZONE_KEY.get(driver, ZONE)
        keys = (ZONE, own) if disk.ref.cloud == "aws" else (own, ZONE)
        key, values = next(filter(self._nodes.with_key, keys), keys[0]), list(disk.zones)
        if not values:
            # An Azure disk in no zone: a zone-redundant one serves the region, any other only machines in no zone.
            is_redundant = disk_types.type_of(disk).upper().endswith("_ZRS")
            key, values = (REGION, [disk.settings["location"].lower()]) if is_redundant else (own, [""])
        return {
            "required": {
                "nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]
            }
        }


def is_mode_a_guess(adoption: Adoption) -> bool:
    """Whether the PV is to be a file system, with no proof that the disk holds one. A PVC says so by default."""
    claim, found = adoption.claim, adoption.found
    if recorded_mode(found.record) or (claim and mode_of(claim) == "Block"):
        return False
    was_bound_to_it = phase_of(claim) == "Lost" and volume_name_of(claim) == found.marks.volume
    return not was_bound_to_it


def _differs_from_record(adoption: Adoption) -> str:
    """A node formats a raw device that it is asked to mount, if it finds no file system there."""
    recorded = recorded_mode(adoption.found.record)
    if adoption.claim and recorded and mode_of(adoption.claim) != recorded:
        return f"its snapshot records it as {recorded}, not as {mode_of(adoption.claim)}"
    return ""


def _azure_attributes(disk: Disk, source: Obj, parameters: dict[str, str]) -> dict[str, str]:
    """The record's attributes, or else those that the class would give, corrected for the disk as it is now."""
    of_class = {"skuName": disk_types.type_of(disk)}
    if "cachingmode" in parameters:
        of_class["cachingMode"] = parameters["cachingmode"]
    return fitted_attributes(source.get("volumeAttributes") or of_class, disk)


def _allows(storage_class: Obj, disk: Disk) -> bool:
    terms = storage_class.get("allowedTopologies") or []
    expressions = (each for term in terms for each in term.get("matchLabelExpressions") or ())
    zones = {zone for each in expressions if each["key"] in ZONE_KEYS for zone in each["values"]}
    return not zones or not disk.zones or bool(zones & set(disk.zones))


def _carried(recorded: Obj, name: str) -> Obj:
    return {
        "name": name,
        "labels": {key: value for key, value in labels_of(recorded).items() if key not in _PLACING},
        "annotations": {key: value for key, value in annotations_of(recorded).items() if not key.startswith(_STALE)},
    }


def _present(fields: Obj) -> Obj:
    return {key: value for key, value in fields.items() if value is not None}
