"""VolumeSnapshots and their contents: how they are read as the model's snapshots, and how they are removed."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from ...._cloud import record as records
from ...._cloud.handles import RESTORED_FROM, csi_ref
from ...._cloud.model import Disk, DiskRef, Record, Snapshot, SnapshotState
from ...._kube.client import Client
from ...._kube.errors import NotFound
from ...._kube.kinds import Kind
from ...._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, name_of, parse_time, uid_of

API = "snapshot.storage.k8s.io/v1"
VOLUME_SNAPSHOT = Kind(API, "VolumeSnapshot", "volumesnapshots", True)
CONTENT = Kind(API, "VolumeSnapshotContent", "volumesnapshotcontents", False)
SNAPSHOT_CLASS = Kind(API, "VolumeSnapshotClass", "volumesnapshotclasses", False)

# On a VolumeSnapshot of ours, and on its content, which outlives the namespace.
RECORD = "lifeboat.k8s/record"
# The controller's own: on a PVC until its snapshots are ready, and on a content while the driver has not answered.
SOURCE_PROTECTION = "snapshot.storage.kubernetes.io/pvc-as-source-protection"
BEING_CREATED = "snapshot.storage.kubernetes.io/volumesnapshot-being-created"
# The controllers retry, and most of their errors are a lost race for an update.
ERROR_SECONDS = 30
_MOST_WORDS = 600
# The driver's sidecar lets go of a content only with this. The controller sets it if it sees the VolumeSnapshot go.
_BEING_DELETED = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"


def bytes_of(quantity: str) -> int:
    from kubernetes.utils import parse_quantity

    return int(parse_quantity(quantity))


def disk_of(volume: Obj) -> Disk:
    """All that Kubernetes knows of the disk behind a CSI volume."""
    ref, size = csi_ref(volume), bytes_of(volume["spec"]["capacity"]["storage"])
    return Disk(ref, _uid(ref), math.ceil(size / 2**30), origin=annotations_of(volume).get(RESTORED_FROM, ""))


def content_name(snapshot: Obj) -> str:
    """Known from the start, since the controller names a content after its VolumeSnapshot's uid."""
    return dig(snapshot, "status", "boundVolumeSnapshotContentName") or f"snapcontent-{uid_of(snapshot)}"


def source_claim(snapshot: Obj | None) -> str:
    return dig(snapshot, "spec", "source", "persistentVolumeClaimName") or ""


def restores_from(claim: Obj) -> str:
    """The name of the VolumeSnapshot that a PVC waits to be filled from."""
    source = claim["spec"].get("dataSource") or {}
    return source["name"] if source.get("kind") == VOLUME_SNAPSHOT.name and not claim["spec"].get("volumeName") else ""


def error_of(obj: Obj | None) -> str:
    return " ".join((dig(obj, "status", "error", "message") or "").split())[:_MOST_WORDS].rstrip(".")


def handle_of(content: Obj | None) -> str:
    return dig(content, "status", "snapshotHandle") or dig(content, "spec", "source", "snapshotHandle") or ""


@dataclass(frozen=True)
class Bound:
    """A VolumeSnapshot and its content. One of the two may be absent."""

    snapshot: Obj | None
    content: Obj | None

    @property
    def record_text(self) -> str:
        return annotations_of(self.content).get(RECORD) or annotations_of(self.snapshot).get(RECORD, "")

    @property
    def is_loose(self) -> bool:
        """Ours, and not yet made to outlive its namespace."""
        is_kept = dig(self.content, "spec", "deletionPolicy") == "Retain" and RECORD in annotations_of(self.content)
        is_going = is_terminating(self.snapshot) or is_terminating(self.content)
        return RECORD in annotations_of(self.snapshot) and not (is_kept or is_going)

    def as_snapshot(self, now: float, silence: float) -> Snapshot:
        """`silence` is how many seconds the controller and the driver get to answer."""
        content, first = self.content, self.snapshot or self.content or {}
        place = dig(content, "spec", "volumeSnapshotRef") or first["metadata"]
        handle = dig(content, "spec", "source", "volumeHandle") or ""
        source = DiskRef("csi", handle, dig(content, "spec", "driver") or "")
        record, damage = self._record(place.get("namespace", ""), source)
        source = record.disk.ref if record else source
        state, detail = self._state(now, silence)
        nanoseconds, size = dig(content, "status", "creationTime"), dig(content, "status", "restoreSize") or 0
        created = nanoseconds / 1e9 if nanoseconds else parse_time(first["metadata"]["creationTimestamp"])
        return Snapshot(
            id=name_of(content) if content else content_name(first),
            name=record.name if record else place.get("name", ""),
            source=source,
            source_uid=_uid(source),
            state=state,
            created=datetime.fromtimestamp(created, UTC),
            size_gib=math.ceil(size / 2**30),
            ours=bool(self.record_text),
            record=record,
            detail=detail or damage,
            settings={
                "namespace": place.get("namespace", ""),
                "name": place.get("name", ""),
                "mode": dig(content, "spec", "sourceVolumeMode") or "",
                "uids": [uid for uid in (uid_of(content), place.get("uid")) if uid],
            },
            loose=self.is_loose and state != "failed",
        )

    def _record(self, namespace: str, source: DiskRef) -> tuple[Record | None, str]:
        """Whoever may write in a namespace can write a record there, so it counts only for that namespace's own PVC."""
        if not self.record_text:
            return None, ""
        try:
            record = records.from_text(self.record_text)
        except records.UnreadableRecord as error:
            return None, str(error)
        owner, _, claim = record.claim_name.partition("/")
        is_own = owner == namespace and (self.snapshot is None or claim == source_claim(self.snapshot))
        is_same_disk = record.disk.ref == source if self.content else record.disk.ref.cloud == "csi"
        return (record, "") if is_own and is_same_disk else (None, "its record is of another PVC or disk")

    def _state(self, now: float, silence: float) -> tuple[SnapshotState, str]:
        content, latest = self.content, self.content or self.snapshot or {}
        is_kept = dig(content, "spec", "deletionPolicy") == "Retain"
        if is_terminating(content) or (is_terminating(self.snapshot) and not is_kept):
            return "failed", "it is being deleted"
        if dig(content, "status", "readyToUse"):
            return "ready", ""
        error = error_of(latest)
        if dig(content, "status", "creationTime"):
            return "captured", error
        since = parse_time(dig(latest, "status", "error", "time") or latest["metadata"]["creationTimestamp"])
        if BEING_CREATED in annotations_of(content) or now - since <= (ERROR_SECONDS if error else silence):
            return "pending", error
        silent = "the driver's snapshotter" if content else "the snapshot controller"
        return (
            "failed",
            error or f"{silent} has not answered in {silence:g} s (lifeboat_timeout), and may not be running",
        )


def bind(snapshots: list[Obj], contents: list[Obj]) -> list[Bound]:
    """Every content, and those VolumeSnapshots of ours that have none yet."""
    by_uid = {uid_of(snapshot): snapshot for snapshot in snapshots}
    bound = [Bound(by_uid.pop(dig(each, "spec", "volumeSnapshotRef", "uid"), None), each) for each in contents]
    waiting = (each for each in by_uid.values() if RECORD in annotations_of(each) and source_claim(each))
    return bound + [Bound(snapshot, None) for snapshot in waiting]


def _uid(ref: DiskRef) -> str:
    return f"{ref.account}/{ref.name}"


def remove(client: Client, bound: Bound, policy: Literal["Retain", "Delete"], wait: Callable[[Ref], object]) -> None:
    """Remove a VolumeSnapshot and its content. The snapshot behind them goes too if `policy` is Delete.

    The VolumeSnapshot goes first: the controller holds it while a PVC is being filled from it.
    """

    def release(content: Obj) -> None:
        content["spec"]["deletionPolicy"] = policy
        content["metadata"].setdefault("annotations", {})[_BEING_DELETED] = "yes"

    if bound.snapshot:
        if not is_terminating(bound.snapshot):
            client.delete(VOLUME_SNAPSHOT, bound.snapshot)
        wait(Ref.of(VOLUME_SNAPSHOT, bound.snapshot))
    if bound.content:
        with suppress(NotFound):
            if not is_terminating(content := client.edit(CONTENT, bound.content, release)):
                client.delete(CONTENT, content)
        wait(Ref.of(CONTENT, bound.content))
