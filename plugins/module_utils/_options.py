"""The groups of options that operations share.

A field has the name of a module's option, and holds its value as the user gave it. It is parsed where it is used,
since Retain must not wait for input that it does not need. A field's default is its value where a module has no such
option, and where an older version stored an operation without it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class SelectionOptions:
    namespaces: Sequence[str] = ()
    claims: Sequence[str] = ()
    volumes: Sequence[str] = ()
    workloads: Sequence[str] = ()
    selector: str = ""
    all: bool = False


@dataclass(frozen=True)
class ManagerOptions:
    allow_managed: bool = False
    pause_managers: bool = False
    operators: dict[str, Any] | None = None


@dataclass(frozen=True)
class DowntimeOptions:
    managers: ManagerOptions
    allow_downtime: bool = False


@dataclass(frozen=True)
class CloudOptions:
    """How disks and snapshots are reached. The clouds' own settings hold credentials, and only `_cloud` parses them."""

    cloud: bool = True
    aws: dict[str, Any] | None = field(default=None, repr=False)
    gcp: dict[str, Any] | None = field(default=None, repr=False)
    azure: dict[str, Any] | None = field(default=None, repr=False)
    tags: dict[object, object] | None = None
    # None where a module has no such option: the user has neither asked for snapshots nor turned them off.
    snapshot: bool | None = None
    snapshot_class: str = ""
    snapshot_timeout: int = 3600
    copy_image: str = ""


@dataclass(frozen=True)
class NamingOptions:
    snapshot_name: str = ""
    snapshot_reuse_minutes: int = 15
    before: str = ""


@dataclass(frozen=True)
class RetentionOptions:
    keep_last: int | None = None
    older_than: str = ""


@dataclass(frozen=True)
class RepairOptions:
    """What a repair of PVs and PVCs may use and do."""

    clouds: CloudOptions
    downtime: DowntimeOptions
    naming: NamingOptions = field(default_factory=NamingOptions)
    allow_restore: bool = False
    from_snapshot: bool = False
    force: bool = False
    dead_nodes: Sequence[str] = ()
    provider: str = ""


@dataclass(frozen=True)
class DeletionOptions:
    grace_seconds: int = 30
    keep_data: bool = True
    fix_cluster_blockers: bool = False
    force: bool = False


@dataclass(frozen=True)
class TargetOptions:
    """The objects whose deletion is to be finished."""

    namespaces: Sequence[str] = ()
    crds: Sequence[str] = ()
    volumes: Sequence[str] = ()


@dataclass(frozen=True)
class BundleOptions:
    """The objects that are to be torn down or rebuilt."""

    manifests: Sequence[str] = ()
    helm_releases: Sequence[str] = ()
    namespaces: Sequence[str] = ()
    crds: Sequence[str] = ()
