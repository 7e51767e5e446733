"""The options of k8s_teardown."""

from __future__ import annotations

from dataclasses import dataclass

from ..._options import BundleOptions, DeletionOptions, ManagerOptions


@dataclass(frozen=True)
class TeardownOptions:
    bundle: BundleOptions
    deletion: DeletionOptions
    managers: ManagerOptions
