"""The journal entry of a paused manager."""

from __future__ import annotations

from ..._engine.entry import Entry
from ..._engine.journal import Contents
from ..workloads.pauses import BY_REPAIR

# Subjects: the manager, then the PVCs or the teardown that it is paused for. Data: `fields`, `height` (a manager is
# resumed after those of less), `by`, and the two below, which keep it paused whoever else has finished with it.
MANAGER_PAUSE = "manager_pause"
BY_TEARDOWN = "teardown"
# By teardown, what a rebuild has yet to bring back.
AWAITS = "awaits"
# By PV, the name that its PVC had before it was first renamed, which the manager's source still has.
RENAMED = "renamed"


def paused_managers(journal: Contents) -> list[Entry]:
    return journal.entries(MANAGER_PAUSE, "open")


def is_meant_to_stay(entry: Entry) -> bool:
    """Its run has not failed to resume it: a later command is to."""
    return entry.type == MANAGER_PAUSE and entry.data["by"] != BY_REPAIR
