"""Retention: which snapshots have expired, and which of those are needed all the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ..._cloud import choice
from ..._cloud.model import Snapshot
from ..._engine.entry import Entry
from ..._engine.journal import JournalContents
from ..._errors import BadInput
from ..._kube.objects import name_of, parse_time
from ..._options import RetentionOptions
from ..volumes.copies import RebindEntry
from .disks import Disks
from .entries import FromSnapshotEntry
from .targets import age_in_seconds

GOOD = ("ready", "archived")


@dataclass(frozen=True)
class Retention:
    """A snapshot stays if either rule keeps it."""

    keep_last: int = 0
    seconds: float = float("-inf")

    @classmethod
    def from_options(cls, options: RetentionOptions) -> Retention | None:
        count, age = options.keep_last, options.older_than.strip()
        if count is not None and count < 1:
            raise BadInput(f"lifeboat_keep_last is {count}; it must be at least 1. Unset it to keep every snapshot.")
        return cls(count or 0, age_in_seconds(age) if age else cls.seconds) if count or age else None

    def expired(self, snapshots: Iterable[Snapshot], coming: Collection[str] = ()) -> list[Snapshot]:
        """Of our own unnamed ones. `coming` are the uids of the disks that are about to get one more."""
        newer, expired = Counter(set(coming)), []
        for snapshot in choice.newest_first(snapshots):
            if snapshot.record is None or snapshot.record.is_named or snapshot.state not in (*GOOD, "failed"):
                continue
            is_among_last = snapshot.state in GOOD and newer[snapshot.source_uid] < self.keep_last
            newer[snapshot.source_uid] += snapshot.state in GOOD
            if not is_among_last and choice.age_seconds(snapshot) > self.seconds:
                expired.append(snapshot)
        return expired


def last_good(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    """Of each disk. Someone else's snapshot is no substitute: it records no volume, and may expire by other rules."""
    usable = [snapshot for snapshot in choice.newest_first(snapshots) if snapshot.ours and snapshot.state != "failed"]
    last: dict[tuple[str, str], Snapshot] = {}
    for snapshot in sorted(usable, key=lambda snapshot: snapshot.state not in GOOD):
        last.setdefault((snapshot.source.id.lower(), snapshot.source_uid), snapshot)
    return list(last.values())


def last_of_lost_disks(disks: Disks, old: Sequence[Snapshot], every: Sequence[Snapshot]) -> dict[str, str]:
    """Why each stays, by its ID. `every` also has the younger snapshots of the same disks."""
    ids = {snapshot.id for snapshot in old}
    going = [snapshot for snapshot in last_good(every) if snapshot.id in ids]
    checks = disks.clouds.check({snapshot.source for snapshot in going})
    reasons = {}
    for snapshot in going:
        check = checks[snapshot.source]
        # Some providers count a disk as present while a PV names it, which is true of a lost one too.
        is_unknown = check.status == "unknown" or not disks.traits(snapshot.cloud).detects_missing_disks
        if is_unknown or check.disk is None or check.disk.uid != snapshot.source_uid:
            state = "could not be checked" if is_unknown else "is missing"
            reasons[snapshot.id] = f"it is the last one of disk {snapshot.source}, which {state}"
    return reasons


def awaited(snapshots: Sequence[Snapshot], journal: JournalContents) -> dict[str, str]:
    """Why each stays, by its ID."""
    for error in journal.damaged.values():
        raise error
    operations: dict[str, str] = {}
    for operation in journal.operations:
        for entry in (entry for entry in operation.entries if entry.state == "open"):
            # A seed and a restore name their snapshot. A move's snapshot names its entry, at the start of its token.
            named = _snapshot_named_by(entry)
            if not named and entry.type == RebindEntry.TYPE:
                named = _taken_for_repair(snapshots, entry.subjects[0].name, parse_time(operation.started))
            operations |= {str(key).lower(): operation.id for key in (named, entry.id) if key}
    return {
        snapshot.id: f"the unfinished operation {operations[key]} needs it"
        for snapshot in snapshots
        for key in (snapshot.id.lower(), snapshot.record.token.partition(":")[0] if snapshot.record else "")
        if key in operations
    }


def _snapshot_named_by(entry: Entry) -> str:
    if entry.type == FromSnapshotEntry.TYPE:
        return FromSnapshotEntry(entry).snapshot_id
    if entry.type == RebindEntry.TYPE:
        return RebindEntry(entry).desired_snapshot
    return ""


def _taken_for_repair(snapshots: Iterable[Snapshot], volume: str, started: float) -> str:
    """A repair takes one as it starts, or reuses one from just before."""
    own = [s for s in snapshots if s.record and name_of(s.record.volume or {}) == volume and s.state != "failed"]
    return min(own, key=lambda snapshot: abs(snapshot.created.timestamp() - started)).id if own else ""
