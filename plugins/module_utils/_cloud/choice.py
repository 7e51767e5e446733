"""Pure rules: which snapshot serves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from . import tags
from .model import Record, Snapshot, SnapshotRequest


def newest_first(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    return sorted(snapshots, key=lambda snapshot: (snapshot.created, snapshot.id), reverse=True)


def age_seconds(snapshot: Snapshot) -> float:
    return (datetime.now(UTC) - snapshot.created).total_seconds()


def is_called(snapshot: Snapshot, text: str) -> bool:
    """By the user's name in any letter case, the cloud's name, the cloud's ID, or a link that ends in that ID."""
    wanted, own = text.strip().lower(), snapshot.id.lower()
    return tags.same_name(snapshot.name, text) or wanted in (own, own.rpartition("/")[2]) or wanted.endswith(f"/{own}")


def reusable(request: SnapshotRequest, snapshots: Iterable[Snapshot]) -> Snapshot | None:
    """The snapshot that makes a new one needless. One of an earlier disk with the same name never does."""
    for snapshot in newest_first(snapshots):
        record = snapshot.record
        if record is None or snapshot.source_uid != request.disk.uid or snapshot.state == "failed":
            continue
        if request.token:
            serves = record.token == request.token
        elif request.name.strip():
            serves = tags.same_name(record.name, request.name)
        else:
            recent = request.max_age_seconds > 0 and age_seconds(snapshot) <= request.max_age_seconds
            serves = recent and snapshot.state != "archived" and _is_of_its_claim(record, request)
        if serves:
            return snapshot
    return None


def _is_of_its_claim(record: Record, request: SnapshotRequest) -> bool:
    """False if the disk has been given to another PVC since: by its record, the snapshot is the former one's."""
    wanted = Record("", request.disk, volume=request.volume, claim=request.claim).claim_name
    return not (wanted and record.claim_name) or wanted == record.claim_name


def at_one_instant(snapshots: Mapping[str, Snapshot | None]) -> list[list[str]]:
    """Given each PVC's snapshot, return the sets of PVCs that the storage took at one instant."""
    groups = defaultdict(list)
    for claim, snapshot in sorted(snapshots.items()):
        if snapshot and snapshot.record and snapshot.record.group:
            groups[snapshot.record.group].append(claim)
    return [claims for claims in groups.values() if len(claims) > 1]


def newest_ready(snapshots: Iterable[Snapshot]) -> Snapshot | None:
    return next((each for each in newest_first(snapshots) if each.state == "ready" and not each.is_replaced_data), None)
