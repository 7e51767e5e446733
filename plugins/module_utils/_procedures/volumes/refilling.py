"""The part of an offline job that replaces the files in some PVs' folders.

The PVs are absent meanwhile. No kubelet mounts a PVC without its PV, so no pod can start on half of each state, whoever
starts it and however the run ends.
"""

from __future__ import annotations

from functools import partial

from ..._cloud.model import Snapshot
from ..._engine.context import Context
from ..._engine.letting_go import removing
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError
from ..disks.refills import Refill, filling_steps, keeping_step, rehearsal_step
from ..pauses.stop import Stop
from .goal import Goal
from .needs import Repair
from .swap import SWAP_NEEDS, essence, remove_volume


class Refilling:
    """It has no steps unless one of the repairs is a restore in place."""

    def __init__(self, repairs: list[Repair], stop: Stop) -> None:
        self._refills = {each.goal: each.disk.refill for each in repairs if each.disk.refill}
        self._stop = stop

    def rehearsals(self) -> list[Step]:
        return [rehearsal_step(list(self._refills.values()))] if self._refills else []

    def keeping(self) -> list[Step]:
        """Return the steps that come before any Secret or PV changes, so that their failure leaves all as it was."""
        kept = {goal: refill for goal, refill in self._refills.items() if refill.work.is_copied}

        def note_kept(refill: Refill, copy: Snapshot) -> None:
            next(goal for goal in kept if kept[goal] is refill).kept_as = copy.id

        return [keeping_step(list(kept.values()), lambda _: next(iter(kept)).saved_in, note_kept)] if kept else []

    def filling(self) -> list[Step]:
        if not self._refills:
            return []
        steps = []
        for goal in self._refills:
            ref, detail = goal.volume_ref, "Remove it for that time, so that no pod can mount its files"
            steps.append(Step("remove_volume", ref, detail, partial(_remove, goal), SWAP_NEEDS, lets_go=removing(ref)))
        steps.append(
            Step("record", steps[0].target, "Record that its files are being replaced", self._begin, writes=False)
        )
        return steps + filling_steps(list(self._refills.values()))

    def _begin(self, context: Context) -> None:
        self._stop.require_stopped(context)  # A pod that was made just before its PV went may have mounted it.
        for goal in self._refills:
            goal.is_overwritten = True
        context.journal.save([goal.written() for goal in self._refills])


def _remove(goal: Goal, context: Context) -> Outcome:
    old = context.client.get(goal.volume_ref)
    if old is None:
        return Outcome("It is absent already", changed=False)
    if goal.volume and essence(old) != essence(goal.volume):
        raise LifeboatError("It changed while the repair was being prepared. Run the same command again.")
    remove_volume(context, old)
    return Outcome()
