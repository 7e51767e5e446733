"""Snapshots that their age alone does not delete."""

from __future__ import annotations

from collections.abc import Sequence

from ..._cloud import choice
from ..._cloud.model import Snapshot
from ..._engine.journal import Contents
from ..._kube.objects import dig
from .disks import Disks


def still_needed(disks: Disks, old: Sequence[Snapshot], every: Sequence[Snapshot], journal: Contents) -> dict[str, str]:
    """Why, by snapshot ID. `every` also has the younger snapshots of the same disks."""
    return _last_copies(disks, old, every) | _awaited(old, journal)


def _last_copies(disks: Disks, old: Sequence[Snapshot], every: Sequence[Snapshot]) -> dict[str, str]:
    # Someone else's snapshot is no substitute: it records no volume, and may expire by rules of its own.
    usable = [snapshot for snapshot in choice.newest_first(every) if snapshot.ours and snapshot.state != "failed"]
    last: dict[tuple[str, str], Snapshot] = {}
    for snapshot in sorted(usable, key=lambda snapshot: snapshot.state not in ("ready", "archived")):
        last.setdefault((snapshot.source.id.lower(), snapshot.source_uid), snapshot)
    ids = {snapshot.id for snapshot in old}
    going = [snapshot for snapshot in last.values() if snapshot.id in ids]
    checks = disks.clouds.check({snapshot.source for snapshot in going})
    reasons = {}
    for snapshot in going:
        check = checks[snapshot.source]
        if check.disk is None or check.disk.uid != snapshot.source_uid:
            state = "could not be checked" if check.status == "unknown" else "is missing"
            reasons[snapshot.id] = f"it is the last one of disk {snapshot.source}, which {state}"
    return reasons


def _awaited(old: Sequence[Snapshot], journal: Contents) -> dict[str, str]:
    for error in journal.damaged.values():
        raise error
    # A seed and a restore name their snapshot. A move's snapshot names its entry, at the start of its token.
    operations = {
        str(key).lower(): entry.operation
        for operation in journal.operations
        for entry in operation.entries
        for key in (entry.data.get("snapshot"), dig(entry.data, "wishes", "snapshot"), entry.id)
        if key and entry.state == "open"
    }
    return {
        snapshot.id: f"the unfinished operation {operations[key]} needs it"
        for snapshot in old
        for key in (snapshot.id.lower(), snapshot.record.token.partition(":")[0] if snapshot.record else "")
        if key in operations
    }
