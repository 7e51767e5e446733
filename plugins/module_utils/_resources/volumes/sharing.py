"""PVs that name the same storage, for every kind of volume source."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from ..._cloud.errors import HandleError, MalformedHandle
from ..._cloud.handles import cloud_of, locate, same_disk
from ..._cloud.model import DiskRef
from ..._kube.objects import Obj, annotations_of, dig, name_of
from .pairs import Pair, is_erased_on_release

# On a PV whose files have been replaced in place. It tells the data before that from the data after it.
FILLED_BY = "lifeboat.k8s/filled-by"
_NOT_SOURCES = frozenset(
    {
        *("accessModes", "capacity", "claimRef", "mountOptions", "nodeAffinity", "persistentVolumeReclaimPolicy"),
        *("storageClassName", "volumeAttributesClassName", "volumeMode"),
    }
)
# These say how the storage is reached or mounted, not which it is.
_NOT_IDENTITY = frozenset(
    {
        *("chapAuthDiscovery", "chapAuthSession", "fsType", "initiatorName", "iscsiInterface", "keyring", "monitors"),
        *("portals", "readOnly", "secretFile", "secretNamespace", "secretRef", "storagePolicyID", "storagePolicyName"),
        *("targetPortal", "user"),
    }
)
_ROOT = PurePosixPath("/")
# By in-tree source, the CSI driver that it was migrated to and the field that is its handle there.
_MIGRATED = {
    "cinder": ("cinder.csi.openstack.org", "volumeID"),
    "portworxVolume": ("pxd.portworx.com", "volumeID"),
    "vsphereVolume": ("csi.vsphere.vmware.com", "volumePath"),
}
# The disks that a pod can name without a PV.
INLINE_SOURCES = frozenset(
    {"awsElasticBlockStore", "azureDisk", "fc", "gcePersistentDisk", "hostPath", "iscsi", "rbd", *_MIGRATED}
)
# Network file systems, which are made for many clients, whatever access mode a PV gives them.
_FILE_SOURCES = frozenset({"azureFile", "cephfs", "glusterfs", "nfs", "quobyte"})
_FILE_DRIVER_ENDINGS = (
    *("blob.csi.azure.com", "cephfs.csi.ceph.com", "efs.csi.aws.com", "file.csi.azure.com", "fsx.csi.aws.com"),
    *("filestore.csi.storage.gke.io", "gcsfuse.csi.storage.gke.io", "nfs.csi.k8s.io", "s3.csi.aws.com"),
    "smb.csi.k8s.io",
)

T = TypeVar("T")


def source_of(volume: Obj) -> Obj:
    """The part of a PV's spec that says what its disk is."""
    return {key: value for key, value in volume["spec"].items() if key not in _NOT_SOURCES}


class Sharing:
    def __init__(self, volumes: Iterable[Obj]) -> None:
        self._inside: dict[tuple[str, PurePosixPath], list[Obj]] = defaultdict(list)
        for volume in volumes:
            for storage, path in _places(volume):
                for folder in (path, *path.parents):
                    self._inside[storage, folder].append(volume)

    def erased_with(self, volume: Obj) -> list[Obj]:
        """The other PVs whose data goes if this one is erased: on its disk, or in or below its folder."""
        near = {name_of(other): other for place in _places(volume) for other in self._inside.get(place, ())}
        return [other for name, other in near.items() if name != name_of(volume) and not _are_apart(volume, other)]


class ByDisk(Generic[T]):
    """Things by the disk or folder that each names, in any spelling. Each comes with a PV that names it."""

    def __init__(self, things: Iterable[tuple[Obj, T]]) -> None:
        self._at: dict[tuple[str, PurePosixPath], list[tuple[Obj, T]]] = defaultdict(list)
        for volume, thing in things:
            self.add(volume, thing)

    def add(self, volume: Obj, thing: T) -> None:
        for place in _places(volume):
            self._at[place].append((volume, thing))

    def on_disk_of(self, volume: Obj) -> list[T]:
        near = {id(other): (other, thing) for place in _places(volume) for other, thing in self._at.get(place, ())}
        return [thing for other, thing in near.values() if not _are_apart(volume, other)]


def is_same_disk(one: Obj, other: Obj) -> bool:
    """Whether two PVs name one disk or folder, in any spelling."""
    return not set(_places(one)).isdisjoint(_places(other)) and not _are_apart(one, other)


def filling_of(volume: Obj) -> str:
    """Name the restore that put the PV's present files into its folder, or say that they are the first ones."""
    return annotations_of(volume).get(FILLED_BY, "original")


def has_same_data(earlier: Obj, volume: Obj) -> bool:
    """Tell whether the PV is on the disk of the earlier one, and no restore has replaced its files in between.

    A PV that was made anew from a manifest has no mark, and then only its disk can tell.
    """
    is_refilled = FILLED_BY in annotations_of(volume) and filling_of(volume) != filling_of(earlier)
    return is_same_disk(earlier, volume) and not is_refilled


def may_be_shared(volume: Obj, *others: Obj) -> bool:
    """Whether its storage is meant to have several users, such as these other PVs."""
    if cloud_of(volume):
        return all(map(_is_shared_block_device, (volume, *others)))
    spec = volume["spec"]
    if _FILE_SOURCES & spec.keys() or (dig(spec, "csi", "driver") or "").endswith(_FILE_DRIVER_ENDINGS):
        return True
    modes = set(spec.get("accessModes") or ())
    return "ReadWriteMany" in modes or modes == {"ReadOnlyMany"}


def may_be_inline(volume: Obj) -> bool:
    """Whether a pod could name its disk without a PV."""
    spec, drivers = volume["spec"], [driver for driver, _ in _MIGRATED.values()]
    return bool(
        cloud_of(volume) or "local" in spec or INLINE_SOURCES & spec.keys() or dig(spec, "csi", "driver") in drivers
    )


def _is_shared_block_device(volume: Obj) -> bool:
    """A file system on a cloud disk bears one writer, whatever the access mode says."""
    spec = volume["spec"]
    modes = set(spec.get("accessModes") or ())
    is_read_only = modes == {"ReadOnlyMany"} or any(dig(spec, name, "readOnly") for name in source_of(volume))
    return is_read_only or ("ReadWriteMany" in modes and spec.get("volumeMode") == "Block")


def erasers_of(volumes: Collection[Obj], pairs: Iterable[Pair]) -> Iterator[tuple[Pair, list[str]]]:
    """The other PVs whose policy would erase the data of some of these, each with the names of those."""
    names = set(map(name_of, volumes))
    others = [pair for pair in pairs if pair.volume and name_of(pair.volume) not in names and not pair.contested]
    sharing = Sharing(volumes if others else ())
    for pair in others if volumes else ():
        if pair.volume and is_erased_on_release(pair.volume) and (victims := sharing.erased_with(pair.volume)):
            yield pair, [*map(name_of, victims)]


def _places(volume: Obj) -> Iterator[tuple[str, PurePosixPath]]:
    """Each name of its storage, with the folder in it."""
    if disk := _cloud_disk(volume):
        yield f"{disk.cloud} {disk.name.lower()}", _ROOT
    for name, source in source_of(volume).items():
        if not isinstance(source, dict):
            continue  # A manifest may have anything, and the server has not seen it yet.
        attributes = {key.lower(): value for key, value in (source.get("volumeAttributes") or {}).items()}
        if name == "csi":
            yield f"{source.get('driver')} {source.get('volumeHandle')}", _ROOT
            if {"server", "share"} <= attributes.keys():
                yield f"nfs {attributes['server']}", _ROOT / attributes["share"] / attributes.get("subdir", "")
        elif name in _MIGRATED:
            driver, field = _MIGRATED[name]
            yield f"{driver} {source.get(field)}", _ROOT
        elif name == "nfs":
            yield f"nfs {source.get('server')}", _ROOT / str(source.get("path"))
        elif name in ("hostPath", "local"):
            yield "node", _ROOT / str(source.get("path"))
        else:
            identity = {key: value for key, value in source.items() if key not in _NOT_IDENTITY and key != "path"}
            yield f"{name} {json.dumps(identity, sort_keys=True)}", _ROOT / source.get("path", "")


def _are_apart(one: Obj, other: Obj) -> bool:
    """One name means different storage in two zones or projects, and on two nodes."""
    if (disk := _cloud_disk(one)) and (other_disk := _cloud_disk(other)):
        return not same_disk(disk, other_disk)
    here, there = _nodes(one), _nodes(other)
    return bool(here and there) and here.isdisjoint(there)


def _cloud_disk(volume: Obj) -> DiskRef | None:
    try:
        return locate(volume)
    except MalformedHandle as error:
        return error.guess
    except HandleError:
        return None


def _nodes(volume: Obj) -> set[str]:
    if not {"hostPath", "local"} & volume["spec"].keys():
        return set()
    terms = dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms") or []
    rules = (rule for term in terms for key in ("matchExpressions", "matchFields") for rule in term.get(key) or [])
    return {value for rule in rules if rule["key"].endswith("name") for value in rule.get("values") or []}
