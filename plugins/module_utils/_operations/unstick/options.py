"""The options of ns_force_finalize and crd_force_delete."""

from __future__ import annotations

from dataclasses import dataclass

from ..._options import DeletionOptions, TargetOptions


@dataclass(frozen=True)
class UnstickOptions:
    targets: TargetOptions
    deletion: DeletionOptions
