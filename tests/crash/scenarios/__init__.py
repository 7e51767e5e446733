"""The operations of the crash matrix. Each scenario is as small as its kinds of write allow."""

from crash.scenarios import (  # noqa: F401 - they register themselves
    applications,
    chains,
    checkpoints,
    clouds,
    deletions,
    file_copies,
    grow,
    guard,
    managers,
    manifests,
    nodes,
    operators,
    resets,
    rollback,
    secrets,
    volume_snapshots,
    volumes,
)
from crash.scenarios.catalogue import SCENARIOS

__all__ = ["SCENARIOS"]
