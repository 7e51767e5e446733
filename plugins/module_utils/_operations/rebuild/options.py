"""The options of k8s_rebuild."""

from __future__ import annotations

from dataclasses import dataclass

from ..._options import BundleOptions, CloudOptions, DeletionOptions, DowntimeOptions


@dataclass(frozen=True)
class RebuildOptions:
    bundle: BundleOptions
    clouds: CloudOptions
    downtime: DowntimeOptions
    deletion: DeletionOptions
    reclaim_policy: str = "Retain"
    # Unset, a change of a Secret over kept disks is refused.
    keep_secrets: bool | None = None
    snapshot_name: str = ""
    before: str = ""
