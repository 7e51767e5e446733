"""Undo what repairs did to volumes and claims. Both halves are themselves journalled repairs."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ..._command import Command
from ..._engine.entry import Entry, Operation
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.kinds import PVC
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating
from ..._procedures.pauses.resume import PauseEntry
from ..._procedures.volumes.goal import DesiredState, Goal
from ..._procedures.volumes.survey import Target
from ..._procedures.volumes.swap import essence
from ..._procedures.volumes.targets import as_first_asked, pair_now, resume
from ..._resources.topology.keys import placing_labels
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.pairs import reserved_for
from ..._resources.volumes.sharing import FILLED_BY, filling_of


def rebinds_of(operation: Operation) -> list[Entry]:
    return [entry for entry in operation.entries if entry.type == RebindEntry.TYPE and entry.state in ("open", "done")]


def to_settle(seen: Observation, operation: Operation, consent: DesiredState) -> list[Target]:
    """A half-done repair is first brought to a sound state, by the shortest way: back if it can be, else forward."""
    volumes = {entry.subjects[0] for entry in rebinds_of(operation)}
    targets = _refills_to_turn_back(seen, operation, consent)
    volumes -= {target.pair.volume_ref for target in targets}
    for entry in seen.unfinished.entries(RebindEntry.TYPE, "open"):
        if entry.subjects[0] not in volumes:
            continue
        if entry.operation != operation.id:
            targets.append(as_first_asked(seen, entry, consent))
            continue
        goal = Goal.from_entry(entry, pair_now(seen, entry))
        if goal.desired.to_claim and goal.claim and goal.pair.claim is None:
            targets.append(resume(seen, entry, replace(consent, to_claim=Ref.of(PVC, goal.claim).full_name)))
        elif goal.is_past_return or not _has_not_begun(seen, goal):
            target = as_first_asked(seen, entry, consent)
            targets.append(target if goal.is_past_return else replace(target, desired=target.desired.without_changes()))
    return targets


def _refills_to_turn_back(seen: Observation, operation: Operation, consent: DesiredState) -> list[Target]:
    """Aim the restores in place that have not got through at the files from before. They may never get through.

    That is sound only where none of a pod's disks has been changed in another way, or has its PV again.
    """
    by_namespace = defaultdict(list)
    for entry in rebinds_of(operation):
        goal = Goal.from_entry(entry, pair_now(seen, entry))
        if entry.state == "open" and goal.is_begun:
            by_namespace[goal.target.partition("/")[0]].append(goal)
    targets = []
    for goals in by_namespace.values():
        if all(goal.refills and goal.kept_as and not goal.is_committed for goal in goals):
            for goal in goals:
                target = as_first_asked(seen, goal.entry, consent)
                desired = replace(target.desired, snapshot=goal.kept_as, checkpoint=goal.saved_in)
                targets.append(replace(target, desired=desired))
    return targets


def to_reverse(
    seen: Observation, operation: Operation, consent: DesiredState, run: Run, *, past_later_ones: bool = False
) -> list[Target]:
    """The repair checks that the previous disk exists and is free, as it does for any disk that a PVC is given.

    With `past_later_ones`, a PV goes back even if other operations have changed it since. What it has then is kept.
    """
    targets, back = [], set[Ref | None]()
    for entry in rebinds_of(operation):
        goal = Goal.from_entry(entry, pair_now(seen, entry))
        live, old, desired = goal.pair.volume, goal.volume, consent
        if goal.claim and goal.desired.to_claim:
            owner, first = Ref.of(PVC, goal.holder) if goal.holder else reserved_for(live), Ref.of(PVC, goal.claim)
            if owner and owner.full_name == goal.desired.to_claim:
                desired = replace(desired, to_claim=first.full_name)
            elif owner != first:
                run.results.refusals.append(_changed_since(goal))
                continue
        if goal.refills:
            desired = _with_earlier_files(goal, desired, run, past_later_ones=past_later_ones)
            if not desired.snapshot and not run.results.refused & set(goal.subjects):
                back.add(goal.target_ref)
        elif goal.change and old and not (live and _alike(live, old)):
            if not (past_later_ones or (live and (goal.has_changed(live) or _alike(live, goal.new_volume)))):
                run.results.refusals.append(_changed_since(goal))
                continue
            desired = replace(desired, previous=old, previous_is_same_disk=not goal.offline)
            desired = replace(desired, checkpoint=goal.saved_in, together=goal.desired.together)
        else:
            back.add(goal.target_ref)
        if desired.changes_something:
            targets.append(Target(goal.pair, desired, named=True))
        elif is_terminating(goal.volume) or is_terminating(goal.claim):
            run.report.notes.append("A deletion that was cancelled stays cancelled: nothing is marked deleted again.")
    return [_without_mates(target, back) for target in targets]


def _with_earlier_files(goal: Goal, desired: DesiredState, run: Run, *, past_later_ones: bool) -> DesiredState:
    """Add the snapshot of what a restore in place has replaced, unless the PV has those files or is refused."""
    live = goal.pair.volume
    mark = annotations_of(live).get(FILLED_BY)
    is_back = goal.volume and mark == filling_of(goal.volume) != filling_of(goal.new_volume)
    if not goal.is_overwritten or is_back or goal.desired.snapshot == goal.kept_as:
        return desired
    if live is None and goal.entry.state == "open":
        return desired  # Settling it has failed, or in check mode has only been planned.
    if not past_later_ones and (live is None or mark not in (None, filling_of(goal.new_volume))):
        run.results.refusals.append(_changed_since(goal))
        return desired
    if not goal.kept_as:
        detail = "The files that this operation replaced were erased, as lifeboat_keep_data was false."
        run.results.refusals.append(Refusal(goal.volume_ref, detail, "restore it from a checkpoint"))
        return desired
    return replace(desired, snapshot=goal.kept_as, checkpoint=goal.saved_in, together=goal.desired.together)


def _without_mates(target: Target, back: set[Ref | None]) -> Target:
    """Do not let a target wait for those of its pod's PVCs that have no other disk to go back to."""
    claim = target.pair.claim_ref
    together = tuple(name for name in target.desired.together if claim and replace(claim, name=name) not in back)
    return replace(target, desired=replace(target.desired, together=together))


def _changed_since(goal: Goal) -> Refusal:
    detail = "It has been deleted or changed again since. Undo the later operation first."
    return Refusal(goal.volume_ref, detail, Command("rollback"))


def _alike(one: Obj, other: Obj) -> bool:
    return essence(one) == essence(other) and placing_labels(one) == placing_labels(other)


def _has_not_begun(seen: Observation, goal: Goal) -> bool:
    """With its pods running, a Terminating claim is as the operation found it. With them stopped, it will go."""
    if not goal.pair.is_bound or (is_terminating(goal.pair.volume) and not is_terminating(goal.volume)):
        return False
    paused = any(goal.pair.claim_ref in entry.subjects for entry in seen.unfinished.entries(PauseEntry.TYPE, "open"))
    return not (paused and is_terminating(goal.holder))
