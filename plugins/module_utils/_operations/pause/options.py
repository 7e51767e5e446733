"""The options of k8s_workload_pause."""

from __future__ import annotations

from dataclasses import dataclass

from ..._options import ManagerOptions, SelectionOptions


@dataclass(frozen=True)
class PauseOptions:
    selection: SelectionOptions
    managers: ManagerOptions
    state: str = "paused"
