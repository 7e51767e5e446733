"""Resume the managers that a teardown has left paused."""

from __future__ import annotations

from ..._engine.observation import Observation
from ..._engine.plan import Plan
from ..._procedures.objects.bundle import Bundle
from ..._procedures.pauses.resume_managers import resume_stage
from ..._resources.managers.records import ManagerPauseEntry, paused_managers
from ..._text import listed


def plan_resume_managers(bundle: Bundle, seen: Observation) -> Plan:
    """One that was paused for several teardowns waits for the rebuild of the last."""
    plan, rebuilt = Plan(), {*map(str, bundle.items), *map(str, bundle.expected_claims())}
    due = []
    for entry in paused_managers(seen.unfinished):
        paused = ManagerPauseEntry(entry)
        if (awaits := paused.awaits) is None:
            continue
        left = {key: names for key, names in awaits.items() if key != bundle.ref.name and rebuilt.isdisjoint(names)}
        paused.awaits = left
        if not left:
            due.append(entry)
        elif left != awaits:
            plan.entries.append(entry)
            absent = listed(name for names in left.values() for name in names)
            plan.notes.append(f"{entry.subjects[0]} stays paused until this is rebuilt too: {absent}.")
    plan.stages.append(resume_stage(due))
    return plan
