"""The options of k8s_teardown."""

from __future__ import annotations

from dataclasses import dataclass

from ..._options import BundleOptions, CloudOptions, DeletionOptions, ManagerOptions


@dataclass(frozen=True)
class TeardownOptions:
    bundle: BundleOptions
    clouds: CloudOptions
    deletion: DeletionOptions
    managers: ManagerOptions
