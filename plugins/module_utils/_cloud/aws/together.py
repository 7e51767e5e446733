"""Snapshots of several disks of one instance at one instant, by EC2's CreateSnapshots.

The call gives all its snapshots the same tags. So those hold every disk's record, and no snapshot is ever without its
own, wherever a run is killed. Afterwards each is left with only its own record, and gets its disk's tags.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from .. import tags
from ..errors import CloudError, NotFound, NotTogether, Transient, Unreachable
from ..model import NewSnapshot, Record, Snapshot
from ..patience import retry, unless_gone
from . import shapes
from .api import Ec2

MOST_EXCLUDED = 40
Raw = dict[str, Any]


class InstanceSnapshots:
    def __init__(self, ec2: Ec2, region: str) -> None:
        self._ec2, self._region = ec2, region

    def prepare(self, wanted: Sequence[NewSnapshot]) -> Callable[[], list[Snapshot]]:
        """Read the instance, and return what takes the snapshots."""
        return partial(self._take, wanted, self._selection(wanted))

    def finish(self, snapshot: Snapshot) -> Snapshot:
        """Finish a snapshot that still has the shared tags, as after a kill."""
        if snapshot.record is None:
            return snapshot
        made = self._made_with(snapshot.record.group)
        own = next((raw for raw in made if raw["SnapshotId"] == snapshot.id), None)
        if own is None:
            return snapshot
        # A copy has the same tags and another disk's ID too, but it was started later.
        remarks = self._delete_unasked([raw for raw in made if raw["StartTime"] == own["StartTime"]])
        return self._give_own_tags(own, snapshot.record, remarks)

    def _selection(self, wanted: Sequence[NewSnapshot]) -> Raw:
        """Name the instance that has all these disks, and leave its other volumes out."""
        disks = [each.record.disk for each in wanted]
        machines = set(disks[0].machines).intersection(*(disk.machines for disk in disks))
        if not machines:
            raise NotTogether("They are not all attached to one instance.")
        machine = min(machines)
        reply = self._ec2.call(self._region, "describe_instances", f"read instance {machine}", InstanceIds=[machine])
        data_volumes = set()
        for reservation in reply["Reservations"]:
            for instance in reservation["Instances"]:
                for device in instance.get("BlockDeviceMappings", ()):
                    if "Ebs" in device and device["DeviceName"] != instance.get("RootDeviceName"):
                        data_volumes.add(device["Ebs"]["VolumeId"])
        names = {disk.ref.name for disk in disks}
        if not names <= data_volumes:
            raise NotTogether(f"They are not all data volumes of {machine}.")
        others = sorted(data_volumes - names)
        if len(others) > MOST_EXCLUDED:
            raise NotTogether(f"{machine} has {len(others)} other volumes, and EC2 leaves out at most {MOST_EXCLUDED}.")
        selection = {"InstanceId": machine, "ExcludeBootVolume": True}
        return {**selection, "ExcludeDataVolumeIds": others} if others else selection

    def _take(self, wanted: Sequence[NewSnapshot], selection: Raw) -> list[Snapshot]:
        made = retry(partial(self._attempt, wanted, selection, []))
        records = {each.record.disk.uid: each.record for each in wanted}
        asked = [raw for raw in made if raw["VolumeId"] in records]
        taken = [shapes.snapshot(raw, self._region) for raw in asked]
        # The snapshots are taken. What cannot be done just now leaves them loose, so the wait for them does it.
        with suppress(Transient, NotFound):
            remarks = self._delete_unasked(made, are_new=True)
            for position, raw in enumerate(asked):
                record = replace(records[raw["VolumeId"]], group=shapes.tags_of(raw)[tags.KEY])
                taken[position] = self._give_own_tags(raw, record, remarks)
        return taken

    def _attempt(self, wanted: Sequence[NewSnapshot], selection: Raw, unanswered: list[str]) -> list[Raw]:
        """Make the call, unless an earlier one had its effect. It has no client token, so each has its own key."""
        for key in unanswered:
            if made := self._made_with(key):
                return made
        key = secrets.token_hex(10)
        shared = shapes.tag_spec("snapshot", {"Name": wanted[0].record.name, **tags.to_shared_tags(wanted, key)})
        try:
            reply = self._ec2.once(
                self._region,
                "create_snapshots",
                f"snapshot the disks of {selection['InstanceId']} together",
                InstanceSpecification=selection,
                Description="lifeboat.k8s snapshot of one of a pod's disks",
                TagSpecifications=shared,
            )
        except Unreachable as error:
            unanswered.append(key)
            error.retry_after = 1  # time for the snapshots to show up in a list
            raise
        return [{**raw, "Tags": shared[0]["Tags"]} for raw in reply["Snapshots"]]

    def _made_with(self, key: str) -> list[Raw]:
        query = {"OwnerIds": ["self"], "Filters": [{"Name": f"tag:{tags.KEY}", "Values": [key]}]}
        return self._ec2.pages(self._region, "describe_snapshots", "list snapshots", "Snapshots", **query)

    def _delete_unasked(self, made: Sequence[Raw], *, are_new: bool = False) -> tuple[str, ...]:
        """Delete the snapshots of volumes that were attached just before the call. Say which had to stay."""
        remarks = []
        for raw in made:
            if not tags.is_shared(values := shapes.tags_of(raw)) or tags.from_tags(values, raw["VolumeId"])[0]:
                continue
            name, what = raw["SnapshotId"], f"delete snapshot {raw['SnapshotId']}"
            delete = partial(self._ec2.call, self._region, "delete_snapshot", what, SnapshotId=name)
            try:
                if are_new:
                    retry(partial(_once_it_is_found, delete))
                else:
                    unless_gone(delete)
            except (Transient, NotFound):
                raise
            except CloudError as error:
                remarks.append(
                    f"EC2 also took a snapshot of {raw['VolumeId']}, which was attached at that moment. {error} "
                    f"Delete it: `aws ec2 delete-snapshot --region {self._region} --snapshot-id {name}`"
                )
        return tuple(remarks)

    def _give_own_tags(self, raw: Raw, record: Record, remarks: tuple[str, ...]) -> Snapshot:
        present, name = shapes.tags_of(raw), raw["SnapshotId"]
        given = {key: value for key, value in tags.foreign(present).items() if not key.startswith("aws:")}
        given.pop("Name", None)
        own = tags.in_place_of_shared(present, record, tags.for_snapshot("aws", record.disk.tags, given))
        added = [{"Key": key, "Value": value} for key, value in own.items()]
        try:
            self._ec2.call(self._region, "create_tags", f"tag snapshot {name}", Resources=[name], Tags=added)
        except (Transient, NotFound):
            raise
        except CloudError as error:
            remark = f"Snapshot {name} can be restored, but it lacks its disk's own tags. {error}"
            return replace(shapes.snapshot(raw, self._region), loose=False, remarks=(*remarks, remark))
        tagged = shapes.snapshot({**raw, "Tags": [*raw["Tags"], *added]}, self._region)
        return replace(tagged, remarks=remarks)


def _once_it_is_found(call: Callable[[], object]) -> None:
    """EC2 may not find a new snapshot yet, which is no sign that it is gone."""
    try:
        call()
    except NotFound as error:
        raise Transient(str(error), error.code, retry_after=1) from None
