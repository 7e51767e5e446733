"""The options of pvc_grow."""

from __future__ import annotations

from dataclasses import dataclass

from ..._options import CloudOptions, ManagerOptions, SelectionOptions


@dataclass(frozen=True)
class GrowOptions:
    selection: SelectionOptions
    clouds: CloudOptions
    managers: ManagerOptions
    size: str = ""
