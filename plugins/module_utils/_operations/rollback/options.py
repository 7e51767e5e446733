"""The options of k8s_recovery_journal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._options import CloudOptions, DowntimeOptions


@dataclass(frozen=True)
class RollbackOptions:
    clouds: CloudOptions
    downtime: DowntimeOptions
    operation: str = ""
    state: str = ""
    namespaces: Sequence[str] = ()
    snapshot_name: str = ""
    older_than: str = ""
