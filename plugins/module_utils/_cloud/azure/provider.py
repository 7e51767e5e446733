"""Azure managed disks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._errors import BadInput
from .. import choice, tags
from ..errors import AccessDenied, AlreadyExists, CloudError, SnapshotFailed
from ..handles import parse_disk
from ..model import Disk, DiskCheck, DiskRef, Record, Snapshot
from ..patience import Deadline
from ..provider import Provider
from . import shapes
from .api import Arm, Json


class AzureProvider(Provider):
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._arm = Arm(options)
        self._group: str = options.get("resource_group", "")
        self._disk_group: str = options.get("disk_resource_group", self._group)

    def resolve(self, ref: DiskRef) -> DiskRef:
        subscription = ref.account or self._arm.options.get("subscription_id", "").lower()
        if not subscription:
            raise BadInput("The snapshot's subscription is not known. Set the azure option's subscription_id.")
        return replace(ref, account=subscription)

    def scope(self, ref: DiskRef) -> str:
        return f"{ref.account}/{ref.group.lower()}"

    def _get_disk(self, ref: DiskRef) -> Json | None:
        return self._arm.get(ref.account, "disks", ref.group, ref.name)

    def check(self, refs: Sequence[DiskRef]) -> list[DiskCheck]:
        if len(refs) == 1:
            return [_verdict(refs[0], self._get_disk(refs[0]))]
        listed = {raw["name"].lower(): raw for raw in self._arm.list_all(refs[0].account, "disks", refs[0].group)}
        return [self._judge(ref, listed.get(ref.name.lower())) for ref in refs]

    def _judge(self, ref: DiskRef, raw: Json | None) -> DiskCheck:
        try:
            return _verdict(ref, raw or self._get_disk(ref))
        except CloudError as error:
            return DiskCheck(ref, "unknown", reason=str(error))

    def _everywhere(self, near: DiskRef, kind: str) -> list[Json]:
        try:
            return self._arm.list_all(near.account, kind)
        except AccessDenied:
            # A role on a resource group does not reach the subscription's list.
            groups = {group.lower() for group in (near.group, self._group, self._disk_group) if group}
            if not groups:
                raise
            return [raw for group in sorted(groups) for raw in self._arm.list_all(near.account, kind, group)]

    def disks(self, near: DiskRef) -> Iterator[Disk]:
        usable = filter(shapes.is_usable, self._everywhere(near, "disks"))
        return (shapes.disk(raw, parse_disk(raw["id"])) for raw in usable)

    def add_tags(self, disk: Disk, added: Mapping[str, str], deadline: Deadline) -> None:
        self._arm.add_tags(disk.ref.account, disk.ref.group, disk.ref.name, added, deadline)

    def _snapshots(self, near: DiskRef) -> list[Snapshot]:
        return [shapes.snapshot(raw) for raw in self._everywhere(near, "snapshots")]

    def snapshots_of(self, refs: Sequence[DiskRef]) -> list[Snapshot]:
        return self._snapshots(refs[0])

    def own_snapshots(self, near: DiskRef) -> list[Snapshot]:
        return [snapshot for snapshot in self._snapshots(near) if snapshot.ours]

    def get_snapshot(self, snapshot_id: str, near: DiskRef) -> Snapshot | None:
        if re.fullmatch(r"/subscriptions(/[^/]+){5}/snapshots/[^/]+", snapshot_id, re.IGNORECASE):
            subscription, group, name = shapes.parts(snapshot_id)
            raw = self._arm.get(subscription, "snapshots", group, name)
            return shapes.snapshot(raw) if raw else None
        named = [
            snapshot for snapshot in self._snapshots(self.resolve(near)) if choice.is_called(snapshot, snapshot_id)
        ]
        if len(named) > 1:
            raise BadInput(
                f"Several snapshots are named {snapshot_id!r}. Give one ID: {', '.join(s.id for s in named[:5])}"
            )
        return named[0] if named else None

    def create_snapshot(self, record: Record, key: str, extra_tags: Mapping[str, str], deadline: Deadline) -> Snapshot:
        ref, name = record.disk.ref, tags.resource_name(record.name, key)
        group, what = self._group or ref.group, f"snapshot disk {ref}"
        body = shapes.snapshot_body(record, key, extra_tags)
        self._arm.put(ref.account, "snapshots", group, name, body, what, deadline)
        raw = self._arm.get(ref.account, "snapshots", group, name)
        if raw is None:
            raise SnapshotFailed(f"Cannot {what}: snapshot {name} vanished as it was made. Run again.")
        snapshot = shapes.snapshot(raw)
        if snapshot.source_uid not in ("", record.disk.uid):
            raise CloudError(f"Snapshot {snapshot.id} is of another disk named {ref.name}: it was replaced. Run again.")
        return snapshot

    def delete_snapshot(self, snapshot: Snapshot, deadline: Deadline) -> bool:
        subscription, group, name = shapes.parts(snapshot.id)
        if self._arm.get(subscription, "snapshots", group, name) is None:
            return False
        self._arm.delete(subscription, "snapshots", group, name, f"delete snapshot {snapshot.id}", deadline)
        return True

    def target(self, snapshot: Snapshot, like: Disk, zone: str, group: str) -> Disk:
        return shapes.target(snapshot, like, zone, group or self._disk_group)

    def _slot(self, target: Disk, key: str) -> tuple[DiskRef, Json | None]:
        """The first name for this key that no failed disk holds, and the disk there."""
        for name in tags.disk_names(target.ref.name, key):
            ref = replace(target.ref, name=name)
            raw = self._get_disk(ref)
            if raw is None or shapes.state(raw) != "failed":
                return ref, raw
        raise CloudError(f"{tags.MAX_TRIES} restores of disk {target.ref} have failed. Delete the failed disks.")

    def find_restored(self, target: Disk, key: str) -> Disk | None:
        ref, raw = self._slot(target, key)
        return _restored(raw, ref) if raw and shapes.is_usable(raw) else None

    def create_disk(self, snapshot: Snapshot, target: Disk, key: str, deadline: Deadline) -> Disk:
        ref, _ = self._slot(target, key)
        what = f"make disk {ref} from snapshot {snapshot.id}"
        self._arm.put(
            ref.account, "disks", ref.group, ref.name, shapes.disk_body(snapshot, target, key), what, deadline
        )
        while (raw := self._get_disk(ref)) and shapes.state(raw) == "pending":
            deadline.pause(f"Azure to {what}")
        if raw is None or not shapes.is_usable(raw):
            raise CloudError(f"Cannot {what}: Azure failed to provision it. Run again.")
        if raw["properties"]["creationData"].get("sourceResourceId", "").lower() != snapshot.id.lower():
            raise AlreadyExists(f"Cannot {what}: a disk with other content has that name.")
        return _restored(raw, ref)


def _restored(raw: Json, ref: DiskRef) -> Disk:
    disk = shapes.disk(raw, ref)
    if shapes.state(raw) == "ready":
        return disk
    percent = raw["properties"]["completionPercent"]
    return disk.remarking(
        f"It can be used, but is slower until Azure's background copy ends, which is at {percent:g}%."
    )


def _verdict(ref: DiskRef, raw: Json | None) -> DiskCheck:
    if raw:
        return DiskCheck(ref, "present", shapes.disk(raw, ref))
    return DiskCheck(ref, "missing", reason=f"Azure has no disk {ref.name} in resource group {ref.group}.")
