"""VolumeSnapshots and their contents: how they are read as the model's snapshots, and how they are removed."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from ...._cloud import record as records
from ...._cloud.errors import CloudError
from ...._cloud.handles import RESTORED_FROM, csi_ref
from ...._cloud.model import Disk, DiskRef, Record, Snapshot, SnapshotState
from ...._kube.client import Client
from ...._kube.errors import Forbidden, Invalid, NotFound
from ...._kube.kinds import Kind
from ...._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, name_of, owners_of, parse_time, uid_of

API = "snapshot.storage.k8s.io/v1"
VOLUME_SNAPSHOT = Kind(API, "VolumeSnapshot", "volumesnapshots", True)
CONTENT = Kind(API, "VolumeSnapshotContent", "volumesnapshotcontents", False)
SNAPSHOT_CLASS = Kind(API, "VolumeSnapshotClass", "volumesnapshotclasses", False)

# On a VolumeSnapshot of ours, and on its content, which outlives the namespace.
RECORD = "lifeboat.k8s/record"
# On a VolumeGroupSnapshot of ours: its members' records, by volume handle. On a member's content: that group's uid.
RECORDS, GROUP_UID = "lifeboat.k8s/records", "lifeboat.k8s/group-uid"
# The server has said no, so the write had no effect.
REFUSALS = (Forbidden, Invalid)
# After these, the driver may still be at work.
NOT_FINAL = re.compile(r"code = (DeadlineExceeded|Aborted|Unavailable|Canceled)\b|context deadline exceeded")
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


def is_final(error: str) -> bool:
    """Tell whether the driver itself has said no."""
    return "rpc error" in error and not NOT_FINAL.search(error)


def group_of(snapshot: Obj | None) -> Obj:
    """Return a member's ownerReference to its VolumeGroupSnapshot. It is empty for any other VolumeSnapshot."""
    return next((owner for owner in owners_of(snapshot or {}) if owner["kind"] == "VolumeGroupSnapshot"), {})


def group_handle_of(content: Obj | None) -> str:
    return dig(content, "status", "volumeGroupSnapshotHandle") or ""


def is_given_up(content: Obj | None) -> bool:
    """Tell whether a content is being deleted, or is about to be."""
    is_released = dig(content, "spec", "deletionPolicy") == "Delete" and _BEING_DELETED in annotations_of(content)
    return is_released or is_terminating(content)


def keep(client: Client, kind: Kind, content: Obj, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Obj:
    """Put a content of ours on Retain, and return it."""

    def change(current: Obj) -> None:
        current["spec"]["deletionPolicy"] = "Retain"
        for field, added in (("labels", labels), ("annotations", annotations)):
            if added:
                current["metadata"].setdefault(field, {}).update(added)

    kept = client.edit(kind, content, change)
    if kept["spec"]["deletionPolicy"] != "Retain" or not annotations.keys() <= annotations_of(kept).keys():
        raise CloudError(
            f"Retain did not hold on {Ref.of(kind, content)}, so the snapshot would go with its "
            "namespace. Exempt it from the webhook or policy that rewrites it."
        )
    return kept


@dataclass(frozen=True)
class Bound:
    """A VolumeSnapshot and its content. One of the two may be absent."""

    snapshot: Obj | None
    content: Obj | None
    # For a member whose content is not kept yet: its VolumeGroupSnapshot, if that is ours.
    group: Obj | None = None

    @property
    def record_text(self) -> str:
        return annotations_of(self.content).get(RECORD) or self._first_record

    @property
    def _first_record(self) -> str:
        """The record on the object that we created."""
        if self.group is None:
            return annotations_of(self.snapshot).get(RECORD, "")
        try:
            texts = json.loads(annotations_of(self.group)[RECORDS])
            return str(texts[dig(self.content, "spec", "source", "volumeHandle")])
        except (ValueError, KeyError, TypeError):
            return ""

    @property
    def group_uid(self) -> str:
        """Empty unless it is a member of a group of ours."""
        return annotations_of(self.content).get(GROUP_UID) or uid_of(self.group)

    @property
    def is_kept(self) -> bool:
        return dig(self.content, "spec", "deletionPolicy") == "Retain" and RECORD in annotations_of(self.content)

    @property
    def is_loose(self) -> bool:
        """Ours, and not yet made to outlive its namespace."""
        is_going = is_terminating(self.snapshot) or is_terminating(self.content)
        return bool(self._first_record) and not (self.is_kept or is_going)

    def kept(self, client: Client, labels: Mapping[str, str]) -> Bound:
        """Give the content Retain and the record, if it is loose."""
        if not (self.is_loose and self.content):
            return self
        added = {RECORD: self.record_text, **({GROUP_UID: self.group_uid} if self.group_uid else {})}
        return replace(self, content=keep(client, CONTENT, self.content, labels, added))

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
                "uids": [uid for uid in (uid_of(content), place.get("uid"), self.group_uid) if uid],
                "is_member": bool(self.group_uid),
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
        # The controller names no PVC in a member whose disk two PVs name.
        is_unnamed = self.snapshot is None or (self.group_uid and not source_claim(self.snapshot))
        is_own = owner == namespace and (is_unnamed or claim == source_claim(self.snapshot))
        is_same_disk = record.disk.ref == source if self.content else record.disk.ref.cloud == "csi"
        return (record, "") if is_own and is_same_disk else (None, "its record is of another PVC or disk")

    def _state(self, now: float, silence: float) -> tuple[SnapshotState, str]:
        content, latest = self.content, self.content or self.snapshot or {}
        is_kept = dig(content, "spec", "deletionPolicy") == "Retain"
        is_erased = is_given_up(content) if self.group_uid else is_terminating(content)
        if is_erased or (is_terminating(self.snapshot) and not is_kept):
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


def release(client: Client, content: Obj, policy: Literal["Retain", "Delete"]) -> Obj:
    """Give a content the policy with which it is to go, and have the driver's sidecar let go of it then."""

    def change(current: Obj) -> None:
        current["spec"]["deletionPolicy"] = policy
        current["metadata"].setdefault("annotations", {})[_BEING_DELETED] = "yes"

    return client.edit(CONTENT, content, change)


def remove(client: Client, bound: Bound, policy: Literal["Retain", "Delete"], wait: Callable[[Ref], object]) -> None:
    """Remove a VolumeSnapshot and its content. The snapshot behind them goes too if `policy` is Delete.

    The VolumeSnapshot goes first: the controller holds it while a PVC is being filled from it.
    """
    if bound.snapshot:
        if not is_terminating(bound.snapshot):
            client.delete(VOLUME_SNAPSHOT, bound.snapshot)
        wait(Ref.of(VOLUME_SNAPSHOT, bound.snapshot))
    if bound.content:
        with suppress(NotFound):
            if not is_terminating(content := release(client, bound.content, policy)):
                client.delete(CONTENT, content)
        wait(Ref.of(CONTENT, bound.content))
