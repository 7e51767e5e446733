"""The journal entry of a paused manager."""

from __future__ import annotations

from ..._engine.entry import Entry
from ..._engine.journal import Contents
from ..workloads.pauses import BY_REPAIR

# Subjects: the manager, then the PVCs or the teardown that it is paused for. Data: `fields`, `height` (a manager is
# resumed after those of less), `by`, `renamed` (PVCs that are getting another name), and for a teardown `awaits`.
MANAGER_PAUSE = "manager_pause"
BY_TEARDOWN = "teardown"


def paused_managers(journal: Contents) -> list[Entry]:
    return journal.entries(MANAGER_PAUSE, "open")


def is_meant_to_stay(entry: Entry) -> bool:
    """Its run has not failed to resume it: a later command is to."""
    return entry.type == MANAGER_PAUSE and entry.data["by"] != BY_REPAIR
