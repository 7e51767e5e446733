"""The last stage of a repair: the marks of each disk that has changed hands."""

from __future__ import annotations

from collections.abc import Iterable

from ..._engine.plan import Job, Plan, Stage
from ..._kube.objects import name_of, uid_of
from ..._resources.disks.disks import Disks
from ..disks.marking import is_mismarked, marking_steps
from .goal import Goal


def add_marking(plan: Plan, goals: Iterable[Goal], disks: Disks | None) -> None:
    """Add the stage to a finished plan. A goal's entry stays open until its disk is marked."""
    journalled = {entry for job in plan.jobs() for entry in job.entries}
    stage = Stage("Mark disks")
    for goal in goals:
        claim = goal.target_ref
        has_other_disk = goal.change == "disk" or (goal.change == "previous" and goal.offline)
        if claim is None or not (has_other_disk or goal.desired.to_claim or _is_mismarked(goal, disks)):
            continue
        # A PV from a snapshot's record has no uid. Its disk may be that of another cluster, which still needs it.
        left = [goal.volume] if has_other_disk and goal.volume and uid_of(goal.volume) else []
        if steps := marking_steps(disks, goal.new_volume, claim, plan.notes, left):
            stage.jobs.append(Job(goal.subjects, steps, [goal.entry] if goal.entry in journalled else []))
    plan.stages.append(stage)


def _is_mismarked(goal: Goal, disks: Disks | None) -> bool:
    """As when a kept disk gets a PVC again. The repair has read the disk already."""
    volume, claim = goal.pair.volume, goal.target_ref
    if not (disks and volume and claim):
        return False
    return is_mismarked(disks.states([volume])[name_of(volume)].disk, claim)
