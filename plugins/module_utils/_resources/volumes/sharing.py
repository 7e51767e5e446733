"""PVs that name the same storage, for every kind of volume source."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePosixPath

from ..._cloud.errors import HandleError
from ..._cloud.handles import locate, same_disk
from ..._cloud.model import DiskRef
from ..._kube.objects import Obj, dig, name_of
from .pairs import Pair, is_erased_on_release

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
        attributes = {key.lower(): value for key, value in (source.get("volumeAttributes") or {}).items()}
        if name == "csi":
            yield f"{source['driver']} {source['volumeHandle']}", _ROOT
            if {"server", "share"} <= attributes.keys():
                yield f"nfs {attributes['server']}", _ROOT / attributes["share"] / attributes.get("subdir", "")
        elif name == "nfs":
            yield f"nfs {source['server']}", _ROOT / source["path"]
        elif name in ("hostPath", "local"):
            yield "node", _ROOT / source["path"]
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
    except HandleError:
        return None


def _nodes(volume: Obj) -> set[str]:
    if not {"hostPath", "local"} & volume["spec"].keys():
        return set()
    terms = dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms") or []
    rules = (rule for term in terms for key in ("matchExpressions", "matchFields") for rule in term.get(key) or [])
    return {value for rule in rules if rule["key"].endswith("name") for value in rule.get("values") or []}
