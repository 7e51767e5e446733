"""Pure rules: which snapshot serves, and what a disk restored from it looks like."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime

from . import tags, topology
from .model import Disk, Manifest, RestoreRequest, Snapshot, SnapshotRequest

_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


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
            serves = recent and snapshot.state != "archived"
        if serves:
            return snapshot
    return None


def newest_ready(snapshots: Iterable[Snapshot]) -> Snapshot | None:
    return next((snapshot for snapshot in newest_first(snapshots) if snapshot.state == "ready"), None)


def original(request: RestoreRequest) -> Disk:
    """The best account there is of the disk that the snapshot was taken of."""
    snapshot, volume = request.snapshot, request.volume or {}
    if snapshot.record:
        disk = snapshot.record.disk
    elif request.like:
        disk = request.like
    else:
        zones = [snapshot.source.zone] if snapshot.source.zone else topology.zones_of(volume)
        disk = Disk(snapshot.source, snapshot.source_uid, 0, tuple(zones), snapshot.settings, _driver_tags(volume))
    # A volume that grew after the snapshot promises its present size to its claim.
    return replace(disk, size_gib=max(disk.size_gib, snapshot.size_gib, _capacity_gib(volume)))


def _capacity_gib(volume: Manifest) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(\w*)", str(volume.get("spec", {}).get("capacity", {}).get("storage", "")))
    return math.ceil(float(match[1]) * _UNITS.get(match[2], 0) / 2**30) if match else 0


def _driver_tags(volume: Manifest) -> dict[str, str]:
    """The EBS driver's policy lets it attach only disks that carry these."""
    spec = volume.get("spec", {})
    if not (spec.get("awsElasticBlockStore") or (spec.get("csi") or {}).get("driver", "").startswith("ebs.csi.")):
        return {}
    found = {"ebs.csi.aws.com/cluster": "true"}
    if claim := spec.get("claimRef"):
        found["kubernetes.io/created-for/pvc/name"] = claim["name"]
        found["kubernetes.io/created-for/pvc/namespace"] = claim["namespace"]
    return found
