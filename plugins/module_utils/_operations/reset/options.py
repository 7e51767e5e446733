"""The options of k8s_reset."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._options import CloudOptions, DeletionOptions, ManagerOptions


@dataclass(frozen=True)
class ResetOptions:
    clouds: CloudOptions
    managers: ManagerOptions
    deletion: DeletionOptions
    namespaces: Sequence[str] = ()
    snapshot_name: str = ""
    before: str = ""
