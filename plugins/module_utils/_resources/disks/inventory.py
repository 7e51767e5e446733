"""The disks of a whole region, project or subscription, and which PVC each was made for."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from ..._cloud import choice
from ..._cloud.handles import DRIVERS, cloud_of, same_disk
from ..._cloud.marks import Marks, marks_of
from ..._cloud.model import Cloud, Disk, DiskRef, Record, Snapshot
from ..._kube.errors import Forbidden
from ..._kube.kinds import PV, PVC, STORAGE_CLASS
from ..._kube.objects import Obj, Ref, name_of
from ..._kube.view import View
from ..topology.keys import IN_TREE_PLUGINS
from .disks import DISK, Disks
from .home import agreed

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


@dataclass(frozen=True)
class Found:
    """`record` is that of the newest snapshot of ours. Of it and the marks, the later has the say on `claim`."""

    disk: Disk
    marks: Marks
    claim: Ref | None
    record: Record | None = None
    # `claim` has left this disk, and gone on with another.
    is_retired: bool = False

    @property
    def ref(self) -> Ref:
        return Ref(DISK, "", self.disk.ref.id, self.disk.uid)

    def __str__(self) -> str:
        cluster = f", of {self.marks.cluster}" if self.marks.cluster else ""
        return f"{self.disk.ref} ({self.disk.size_gib} GiB, {age_of(self.disk)} old{cluster})"


def age_of(disk: Disk) -> str:
    seconds = max(0, time.time() - disk.created)
    units = (("day", 86400), ("hour", 3600), ("minute", 60))
    unit, length = next(((unit, length) for unit, length in units if seconds >= 2 * length), ("second", 1))
    count = int(seconds // length)
    return f"{count} {unit}{'s' * (count != 1)}"


def is_object_name(text: str) -> bool:
    return len(text) <= 253 and bool(re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", text))


def claim_called(namespace: str, name: str) -> Ref | None:
    """None unless Kubernetes would take these names."""
    is_valid = len(namespace) <= 63 and re.fullmatch(_LABEL, namespace) and is_object_name(name)
    return Ref(PVC, namespace, name) if is_valid else None


def driver_of_class(storage_class: Obj) -> str:
    provisioner: str = storage_class["provisioner"]
    return next((plugin.driver for plugin in IN_TREE_PLUGINS if plugin.name == provisioner), provisioner)


def clouds_in_use(disks: Disks, seen: View) -> list[Cloud]:
    """By the nodes, else by the PVs and StorageClasses."""
    if disks.home.clouds:
        return sorted(disks.home.clouds)
    try:
        classes = seen.list(STORAGE_CLASS)
    except Forbidden:
        classes = []
    used = {*map(cloud_of, seen.list(PV)), *(DRIVERS.get(driver_of_class(each)) for each in classes)}
    return sorted(cloud for cloud in used if cloud)


def place_of(disks: Disks, seen: View, cloud: Cloud) -> DiskRef:
    """Where the cluster's disks are. For Google and Azure an option counts first: the disks may be elsewhere."""
    options, home = disks.clouds.options(cloud), disks.home.place(cloud)
    own = [ref for ref in disks.located(seen.list(PV)).values() if ref.cloud == cloud]
    beside = next(iter(own), home)
    if cloud == "aws":
        # PVs of several regions say nothing, and the credentials then decide.
        return replace(home, region=home.region or options.get("region") or agreed(ref.region for ref in own))
    account = options.get("project") or options.get("subscription_id", "").lower() or home.account or beside.account
    return replace(home, account=account, group=home.group or beside.group)


def take_inventory(disks: Disks, place: DiskRef, keep: Callable[[Found], bool]) -> list[Found]:
    """Two lists, of snapshots and of disks, however many disks there are. Only those to `keep` stay in memory."""
    identify = Identifier(disks.own_snapshots([place]))
    return list(filter(keep, map(identify, disks.clouds.disks(place))))


class Identifier:
    def __init__(self, snapshots: Iterable[Snapshot]) -> None:
        self._by_disk: dict[str, Record] = {}
        self._by_id: dict[str, Record] = {}
        for snapshot in choice.newest_first(snapshots):
            if snapshot.record and snapshot.record.claim_name:
                self._by_disk.setdefault(snapshot.source_uid, snapshot.record)
                self._by_id[snapshot.id.lower()] = snapshot.record

    def __call__(self, disk: Disk) -> Found:
        marks, record = marks_of(disk), self._by_disk.get(disk.uid)
        claim = claim_called(marks.namespace, marks.claim)
        if record and marks.stamp and not _was_in_use_since(record, marks):
            return Found(disk, marks, claim, record, marks.is_retired)
        if record:
            return Found(disk, marks, claim_called(*record.claim_name.split("/", 1)), record)
        # A snapshot can be restored for any purpose, so its record serves only where the marks agree.
        origin = self._by_id.get(disk.origin.lower())
        if not (origin and claim and origin.claim_name == claim.full_name):
            origin = None
        return Found(disk, marks, claim, origin, marks.is_retired)


def _was_in_use_since(record: Record, marks: Marks) -> bool:
    """Whether a PVC had the disk after we last marked it. A record holds the disk's tags, so no clock is needed."""
    return record.claim is not None and marks_of(record.disk).stamp == marks.stamp


class VolumesByDisk:
    def __init__(self, disks: Disks, volumes: list[Obj]) -> None:
        refs = disks.located(volumes)
        self._by_name: dict[str, list[tuple[DiskRef, Obj]]] = defaultdict(list)
        for volume in volumes:
            if ref := refs.get(name_of(volume)):
                self._by_name[ref.name.lower()].append((ref, volume))

    def naming(self, disk: Disk) -> list[Obj]:
        return [volume for ref, volume in self._by_name.get(disk.ref.name.lower(), ()) if same_disk(ref, disk.ref)]
