"""The options of pv_adopt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._options import CloudOptions, DowntimeOptions, SelectionOptions


@dataclass(frozen=True)
class AdoptOptions:
    selection: SelectionOptions
    clouds: CloudOptions
    downtime: DowntimeOptions
    disks: Sequence[str] = ()
    from_cluster: str = ""
    to_claim: str = ""
    allow_replace: bool = False
    force: bool = False
