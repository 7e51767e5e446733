"""The options of cloud_disk_restore."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._options import CloudOptions, SelectionOptions


@dataclass(frozen=True)
class RestoreDiskOptions:
    selection: SelectionOptions
    clouds: CloudOptions
    disks: Sequence[str] = ()
    snapshot_name: str = ""
    to_zone: str = ""
    missing_only: bool = False
    restore_id: str = "first"
