"""EBS."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from ..._errors import BadInput
from .. import choice, tags
from ..errors import CloudError, NotFound, Unreachable
from ..model import Disk, DiskCheck, DiskRef, NewSnapshot, Record, Snapshot
from ..patience import Deadline, retry, unless_gone
from ..provider import Provider
from . import shapes
from .api import Ec2
from .together import InstanceSnapshots

_FILTER_VALUES = 200
# EC2 is eventually consistent: what was just made may not be found for a moment.
SETTLING_SECONDS = 30.0
_USABLE = ("available", "in-use")
_GONE = ("deleting", "deleted")


class AwsProvider(Provider):
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._ec2 = Ec2(options)

    def resolve(self, ref: DiskRef) -> DiskRef:
        region = ref.region or self._ec2.default_region
        if not region:
            raise BadInput(f"The region of {ref.name or 'the snapshot'} is not known. Set the aws option's region.")
        return replace(ref, region=region)

    def scope(self, ref: DiskRef) -> str:
        return ref.region

    def _each_volume(self, region: str, what: str, **params: Any) -> Iterator[dict[str, Any]]:
        if self._ec2.knows(region, "DescribeVolumes", "IncludeManagedResources"):
            params["IncludeManagedResources"] = True
        return self._ec2.items(region, "describe_volumes", what, "Volumes", **params)

    def _volumes(self, region: str, what: str, **params: Any) -> list[dict[str, Any]]:
        return list(self._each_volume(region, what, **params))

    def disks(self, near: DiskRef) -> Iterator[Disk]:
        listed = self._each_volume(near.region, "list disks", MaxResults=500)
        return (shapes.disk(raw, near.region) for raw in listed if raw["State"] in _USABLE)

    def add_tags(self, disk: Disk, added: Mapping[str, str], deadline: Deadline) -> None:
        self.retag(disk, {**disk.tags, **added})

    def retag(self, disk: Disk, wanted: Mapping[str, str]) -> None:
        added = [{"Key": key, "Value": value} for key, value in wanted.items() if disk.tags.get(key) != value]
        removed = [{"Key": key} for key in disk.tags if key not in wanted]
        for method, changes in (("create_tags", added), ("delete_tags", removed)):
            if changes:
                self._ec2.call(disk.ref.region, method, f"tag disk {disk.ref}", Resources=[disk.ref.name], Tags=changes)

    def _volume(self, region: str, name: str) -> dict[str, Any] | None:
        found = unless_gone(lambda: self._volumes(region, f"read disk {name}", VolumeIds=[name]))
        return found[0] if found else None

    def check(self, refs: Sequence[DiskRef]) -> list[DiskCheck]:
        region = refs[0].region
        listed = {
            raw["VolumeId"]: raw
            for filters in _filters("volume-id", [ref.name for ref in refs])
            for raw in self._volumes(region, "list disks", Filters=filters, MaxResults=500)
        }
        return [self._judge(ref, listed.get(ref.name)) for ref in refs]

    def _judge(self, ref: DiskRef, raw: dict[str, Any] | None) -> DiskCheck:
        try:
            # An account can hide disks from lists, but not from a lookup by ID.
            raw = raw or self._volume(ref.region, ref.name)
            if raw and raw["State"] not in _GONE:
                return DiskCheck(ref, "present", shapes.disk(raw, ref.region))
            if ref.account and (account := self._ec2.account(ref.region)) != ref.account:
                reason = f"The credentials are for AWS account {account}, but {ref} belongs in {ref.account}."
                return DiskCheck(ref, "unknown", reason=reason)
        except CloudError as error:
            return DiskCheck(ref, "unknown", reason=str(error))
        account = f"account {ref.account}" if ref.account else "the credentials' account"
        return DiskCheck(ref, "missing", reason=f"AWS has no disk {ref} in {ref.region} of {account}.")

    def _snapshots(self, region: str, filters: list[dict[str, Any]]) -> list[Snapshot]:
        found = self._ec2.pages(
            region,
            "describe_snapshots",
            "list snapshots",
            "Snapshots",
            OwnerIds=["self"],
            Filters=filters,
            MaxResults=1000,
        )
        return [shapes.snapshot(raw, region) for raw in found]

    def snapshots_of(self, refs: Sequence[DiskRef]) -> list[Snapshot]:
        batches = _filters("volume-id", [ref.name for ref in refs])
        return [snapshot for filters in batches for snapshot in self._snapshots(refs[0].region, filters)]

    def own_snapshots(self, near: DiskRef) -> list[Snapshot]:
        return self._snapshots(near.region, [{"Name": "tag-key", "Values": [tags.OURS]}])

    def get_snapshot(self, snapshot_id: str, near: DiskRef) -> Snapshot | None:
        match = re.fullmatch(r"(?:arn:aws[a-z-]*:ec2:([a-z0-9-]+):\d*:snapshot/)?(snap-[0-9a-f]+)", snapshot_id.lower())
        if not match:
            literal = re.sub(r"([*?\\])", r"\\\1", snapshot_id)
            named = self._snapshots(self.resolve(near).region, [{"Name": "tag:Name", "Values": [literal]}])
            if len({snapshot.source_uid for snapshot in named}) > 1:
                raise BadInput(f"Snapshots of several disks are named {snapshot_id!r}. Give the ID of one.")
            return next(iter(choice.newest_first(named)), None)
        region = match[1] or self.resolve(near).region
        what = f"read snapshot {match[2]}"
        found = unless_gone(
            lambda: self._ec2.pages(region, "describe_snapshots", what, "Snapshots", SnapshotIds=[match[2]])
        )
        return shapes.snapshot(found[0], region) if found else None

    def refresh(self, snapshots: Sequence[Snapshot]) -> list[Snapshot | None]:
        batches = _filters("snapshot-id", [snapshot.id for snapshot in snapshots])
        found = {s.id: s for filters in batches for s in self._snapshots(snapshots[0].region, filters)}
        for loose in [each for each in found.values() if each.loose]:
            with suppress(NotFound):  # It is too new for EC2 to find, and stays loose until the next look.
                found[loose.id] = InstanceSnapshots(self._ec2, loose.region).finish(loose)
        return [found.get(s.id) or (s if choice.age_seconds(s) < SETTLING_SECONDS else None) for s in snapshots]

    def create_snapshot(self, record: Record, key: str, extra_tags: Mapping[str, str], deadline: Deadline) -> Snapshot:
        ref, values = record.disk.ref, {"Name": record.name, **tags.to_tags(record, key, extra_tags)}
        params: dict[str, Any] = {
            "VolumeId": ref.name,
            "Description": f"lifeboat.k8s snapshot of {record.claim_name or ref.name}"[:255],
            "TagSpecifications": shapes.tag_spec("snapshot", values),
        }
        reply_lost = False

        def attempt() -> Snapshot:
            nonlocal reply_lost
            if reply_lost and (made := self._snapshots(ref.region, [{"Name": f"tag:{tags.KEY}", "Values": [key]}])):
                return made[0]
            try:
                raw = self._ec2.once(ref.region, "create_snapshot", f"snapshot disk {ref}", **params)
            except Unreachable as error:
                reply_lost = True
                error.retry_after = 1  # time for the snapshot to show up in a list
                raise
            return replace(shapes.snapshot(raw, ref.region), name=record.name, ours=True, record=record)

        return retry(attempt)

    def prepare_group(self, wanted: Sequence[NewSnapshot], deadline: Deadline) -> Callable[[], list[Snapshot]]:
        return InstanceSnapshots(self._ec2, wanted[0].record.disk.ref.region).prepare(wanted)

    def delete_snapshot(self, snapshot: Snapshot, deadline: Deadline) -> bool:
        if self.get_snapshot(snapshot.id, snapshot.source) is None:
            return False
        what = f"delete snapshot {snapshot.id}"
        unless_gone(lambda: self._ec2.call(snapshot.region, "delete_snapshot", what, SnapshotId=snapshot.id))
        return True

    def target(self, snapshot: Snapshot, like: Disk, zone: str, group: str) -> Disk:
        return shapes.target(snapshot, like, zone)

    def _restored(self, region: str, key: str) -> list[dict[str, Any]]:
        found = self._volumes(region, "list disks", Filters=[{"Name": f"tag:{tags.KEY}", "Values": [key]}])
        return sorted(found, key=lambda raw: (raw["CreateTime"], raw["VolumeId"]))

    def find_restored(self, target: Disk, key: str) -> Disk | None:
        region = target.ref.region
        return next((shapes.disk(raw, region) for raw in self._restored(region, key) if raw["State"] in _USABLE), None)

    def create_disk(self, snapshot: Snapshot, target: Disk, key: str, deadline: Deadline) -> Disk:
        region = target.ref.region
        earlier = self._restored(region, key)
        raw = next((raw for raw in earlier if raw["State"] in ("creating", *_USABLE)), None)
        raw = raw or self._start_disk(snapshot, target, key, {raw["VolumeId"] for raw in earlier})
        return self._usable(region, raw["VolumeId"], deadline)

    def _start_disk(self, snapshot: Snapshot, target: Disk, key: str, dead: set[str]) -> dict[str, Any]:
        region, params = target.ref.region, shapes.create_volume(snapshot, target, key)
        what = f"make a disk from snapshot {snapshot.id}"
        # A token whose disk failed or was deleted stays spent for hours, hence the counter.
        for attempt in range(tags.MAX_TRIES):
            try:
                raw = self._ec2.call(region, "create_volume", what, ClientToken=f"{key}-{attempt}", **params)
            except CloudError as error:
                if error.code != "IdempotentParameterMismatch":
                    raise
                continue
            replayed = (datetime.now(UTC) - raw["CreateTime"]).total_seconds() > SETTLING_SECONDS
            spent = raw["VolumeId"] in dead or raw["State"] in ("error", *_GONE)
            if not spent and not (replayed and self._volume(region, raw["VolumeId"]) is None):
                return raw
        raise CloudError(f"Cannot {what}: {tags.MAX_TRIES} earlier tries failed. Check the disk's KMS key.")

    def _usable(self, region: str, name: str, deadline: Deadline) -> Disk:
        settling = Deadline(SETTLING_SECONDS)
        while True:
            raw = self._volume(region, name)
            if raw and raw["State"] in _USABLE:
                return shapes.disk(raw, region)
            if (raw and raw["State"] in ("error", *_GONE)) or (not raw and settling.left() <= 0):
                raise CloudError(f"AWS failed to make disk {name}. Check that its KMS key is usable, then run again.")
            if raw:
                settling = Deadline(0)
            deadline.pause(f"disk {name} to become available")

    def in_recycle_bin(self, ref: DiskRef) -> bool:
        if not self._ec2.knows(ref.region, "ListVolumesInRecycleBin", "VolumeIds"):
            raise CloudError(f"Cannot look for disk {ref} in the Recycle Bin: boto3 is too old. Upgrade it.")
        what = f"look for disk {ref} in the Recycle Bin"
        held = unless_gone(
            lambda: self._ec2.pages(ref.region, "list_volumes_in_recycle_bin", what, "Volumes", VolumeIds=[ref.name])
        )
        return any(raw["VolumeId"] == ref.name for raw in held or [])

    def undelete(self, ref: DiskRef, deadline: Deadline) -> Disk:
        def attempt() -> None:
            raw = self._volume(ref.region, ref.name)
            if raw and raw["State"] not in _GONE:
                return
            if not self.in_recycle_bin(ref):
                raise NotFound(f"Disk {ref} is not in the Recycle Bin of {ref.region}. Restore a snapshot instead.")
            what = f"take disk {ref} out of the Recycle Bin"
            self._ec2.once(ref.region, "restore_volume_from_recycle_bin", what, VolumeId=ref.name)

        retry(attempt)
        return self._usable(ref.region, ref.name, deadline)


def _filters(name: str, values: Sequence[str]) -> list[list[dict[str, Any]]]:
    """Unlike a list of IDs, a filter does not fail the whole call for one that is missing."""
    unique = sorted(set(values))
    return [[{"Name": name, "Values": unique[n : n + _FILTER_VALUES]}] for n in range(0, len(unique), _FILTER_VALUES)]
