"""The options of pv_rebind."""

from __future__ import annotations

from dataclasses import dataclass

from ..._options import RepairOptions, SelectionOptions


@dataclass(frozen=True)
class RecoverOptions:
    selection: SelectionOptions
    repair: RepairOptions
    reclaim_policy: str = "Retain"
    allow_replace: bool = False
    recreate_namespace: bool = False
    to_zone: str = ""
    to_claim: str = ""
    to_csi: bool = False
    to_node: str = ""
    require_move: bool = False
    # Unlike the module's default: an operation that was stored without this option is finished without verifying.
    verify: bool = False
