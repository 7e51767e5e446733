"""The options of k8s_pv_retain and cloud_disk_snapshot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._options import CloudOptions, DowntimeOptions, NamingOptions, RetentionOptions, SelectionOptions


@dataclass(frozen=True)
class RetainOptions:
    selection: SelectionOptions
    reclaim_policy: str = "Retain"
    save_objects: bool | None = None
    before_checkpoint: bool = False
    before_hook: bool = False
    before_name: bool = False


@dataclass(frozen=True)
class SnapshotOptions:
    selection: SelectionOptions
    clouds: CloudOptions
    naming: NamingOptions
    retention: RetentionOptions
    downtime: DowntimeOptions
    disks: Sequence[str] = ()
    state: str = "present"
    wait: bool = True
    retain: bool = False
    # None: as far as the account may.
    save_objects: bool | None = None
    allow_replace: bool = False
    quiesced: bool = False
    continues: dict[str, Any] | None = field(default=None, repr=False)
