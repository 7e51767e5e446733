"""Disks and snapshots, described the same way for every cloud."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from .._claim_ref import claim_ref_of

# A provider's name: one of CLOUD_TITLES, or that of a provider that works through the cluster.
Cloud = str
Manifest = dict[str, Any]
# captured: the content is fixed, so the disk may be written to, but the upload is still running. Wait for ready before
# enlarging or deleting the disk: on Azure that can fail the snapshot.
SnapshotState = Literal["pending", "captured", "ready", "archived", "failed"]
# What a snapshot is called when the user gives it no name.
GENERATED_NAME = "lifeboat-%Y%m%d-%H%M%S"
CLOUD_TITLES: dict[Cloud, str] = {"aws": "AWS", "gcp": "Google Cloud", "azure": "Azure"}


@dataclass(frozen=True)
class DiskRef:
    """Where a disk is, as far as is known: an empty field is unknown or does not apply."""

    cloud: Cloud
    name: str
    account: str = ""  # AWS account, Google project, Azure subscription or CSI driver
    region: str = ""  # on Google Cloud, only for a regional disk
    zone: str = ""
    group: str = ""  # Azure resource group

    @property
    def id(self) -> str:
        """The text that a CSI driver takes as the handle."""
        if self.cloud not in ("gcp", "azure"):
            return self.name
        if self.cloud == "gcp":
            place = f"regions/{self.region}" if self.region else f"zones/{self.zone or 'UNSPECIFIED'}"
            return f"projects/{self.account or 'UNSPECIFIED'}/{place}/disks/{self.name}"
        group = f"/subscriptions/{self.account}/resourceGroups/{self.group}"
        return f"{group}/providers/Microsoft.Compute/disks/{self.name}"

    def __str__(self) -> str:
        return self.id


@dataclass(frozen=True)
class Disk:
    """A disk that was read from its cloud. `dataclasses.asdict` and `from_dict` take it through JSON."""

    ref: DiskRef
    uid: str  # differs between two disks that had the same name
    size_gib: int
    zones: tuple[str, ...] = ()  # spelt as in node labels; empty when the disk is tied to no zone
    settings: Mapping[str, Any] = field(default_factory=dict)  # what a restore carries over, in the cloud's own words
    tags: Mapping[str, str] = field(default_factory=dict)
    attached: bool = False
    origin: str = ""  # the ID of the snapshot that it was made from
    created: float = field(default=0, compare=False)  # seconds since the epoch
    machines: tuple[str, ...] = field(default=(), compare=False)  # that it is attached to
    remarks: tuple[str, ...] = field(default=(), compare=False)  # of a restored disk: what the user should be told

    def remarking(self, *remarks: str) -> Disk:
        return replace(self, remarks=(*self.remarks, *remarks))

    def came_from(self, snapshot: Snapshot) -> bool:
        return self.origin.lower() == snapshot.id.lower()

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Disk:
        return cls(
            ref=DiskRef(**data["ref"]),
            uid=str(data["uid"]),
            size_gib=int(data["size_gib"]),
            zones=tuple(data["zones"]),
            settings=dict(data["settings"]),
            tags=dict(data["tags"]),
            attached=bool(data.get("attached")),
            origin=str(data.get("origin", "")),
        )


@dataclass(frozen=True)
class DiskCheck:
    """`ref` is the disk as it was looked up, with the region or project filled in."""

    ref: DiskRef
    status: Literal["present", "missing", "unknown"]
    disk: Disk | None = None
    reason: str = ""


@dataclass(frozen=True)
class Record:
    """What is stored with each snapshot of ours, so that it can be restored when all else is gone."""

    name: str
    disk: Disk
    token: str = ""
    cluster: str = ""  # uid of the kube-system namespace
    volume: Manifest | None = None
    claim: Manifest | None = None
    omitted: tuple[str, ...] = ()  # what did not fit into the cloud's tags
    named: bool = False  # set only where the user's name looks like a generated one
    checkpoint: str = ""  # its ID
    members: int = 0  # how many snapshots that checkpoint has, so that a set can be checked without the cluster
    group: str = ""  # the same for the snapshots that the storage took at one instant

    @property
    def is_named(self) -> bool:
        return self.named or not re.fullmatch(r"lifeboat-\d{8}-\d{6}", self.name)

    @property
    def is_of_a_move(self) -> bool:
        """Whether a move took it with the pods stopped. Only that token has several parts."""
        return ":" in self.token

    @property
    def claim_name(self) -> str:
        """`namespace/name`, or nothing for a disk that had no claim."""
        meta = (self.claim or {}).get("metadata") or claim_ref_of(self.volume)
        return f"{meta.get('namespace')}/{meta.get('name')}" if meta else ""


@dataclass(frozen=True)
class Snapshot:
    id: str  # the cloud's own
    name: str  # the user's, for a snapshot of ours; else the cloud's
    source: DiskRef
    source_uid: str
    state: SnapshotState
    created: datetime
    size_gib: int = 0
    percent: int | None = None
    ours: bool = False
    record: Record | None = None  # None if it is not ours, is damaged or is of a later format
    region: str = ""
    detail: str = ""  # why it failed, or why its record cannot be read
    settings: Mapping[str, Any] = field(default_factory=dict)  # disk settings that the cloud itself keeps with it
    tags: Mapping[str, str] = field(default_factory=dict)  # without the record
    instant: bool = False  # no backup while it is only captured, but it can make a disk of its own size already
    # It is not finished: it would still go with its namespace, or has its group's tags. `refresh` puts that right.
    loose: bool = False
    # It has what a restore in place has replaced, for a rollback. It is no state that somebody has asked to keep.
    is_replaced_data: bool = False
    held: str = ""  # why it cannot be deleted now
    remarks: tuple[str, ...] = field(default=(), compare=False)  # what could not be finished, for the user

    @property
    def cloud(self) -> Cloud:
        return self.source.cloud

    def summary(self) -> dict[str, Any]:
        """For results and reports."""
        record = self.record
        return {
            "id": self.id,
            "name": self.name,
            "cloud": self.cloud,
            "disk": self.source.id,
            "state": self.state,
            "created": self.created.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "size_gib": self.size_gib,
            "ours": self.ours,
            "volume": record.volume["metadata"]["name"] if record and record.volume else "",
            "claim": record.claim_name if record else "",
        }


@dataclass(frozen=True)
class SnapshotRequest:
    """A snapshot to have. One with this `token`, else this `name`, else a recent one of ours, is not made again."""

    disk: Disk
    name: str = ""
    token: str = ""
    max_age_seconds: float = 900
    volume: Manifest | None = None
    claim: Manifest | None = None
    cluster: str = ""
    checkpoint: str = ""
    members: int = 0


@dataclass(frozen=True)
class NewSnapshot:
    """A snapshot that is about to be started. Nothing more has to be read for it."""

    record: Record
    key: str
    extra_tags: Mapping[str, str]


@dataclass(frozen=True)
class Destination:
    """What is known of the cluster that is to use a disk."""

    uid: str = ""
    name: str = ""
    sibling_tags: Mapping[str, str] = field(default_factory=dict)  # of a disk that the same driver made there
    parameters: Mapping[str, str] = field(default_factory=dict)  # of the PV's StorageClass
    node_labels: tuple[Mapping[str, str], ...] = ()


@dataclass(frozen=True)
class RestoreRequest:
    """A disk to have. The same snapshot, token and place always give the same disk."""

    snapshot: Snapshot
    token: str
    zone: str = ""  # two, split by a comma, for a regional Google disk
    group: str = ""
    like: Disk | None = None  # the live disk, whose settings count for more than the snapshot's record
    volume: Manifest | None = None  # gives the size, and failing both the zone, the type and the driver's tags
