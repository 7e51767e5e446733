"""Undo an operation: volumes first, then workloads and cluster objects, and reclaim policies last."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import assert_never

from ..._engine.context import Context
from ..._engine.entry import Entry, Operation
from ..._engine.observation import Observation
from ..._engine.phases import Phases, Work
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._engine.undo import CannotUndo, LeftAsItIs, UndoFirst, UndoneTogether, UndoPolicy, UndoSteps
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, name_of
from ..._procedures.objects.removed_hooks import HOOKS_STAGE, put_back_jobs
from ..._procedures.pauses.pause import open_pauses
from ..._procedures.pauses.resume_managers import resume_stage
from ..._procedures.volumes.goal import DesiredState
from ..._procedures.volumes.hold import leftover_holds
from ..._procedures.volumes.put_back import plan_put_back, put_back_step
from ..._procedures.volumes.repair import repair
from ..._procedures.volumes.survey import Request
from ..._resources.managers.records import BY_REPAIR, ManagerPauseEntry, is_meant_to_stay, paused_managers
from ..._resources.volumes.pairs import Pair, pair_up, policy_of
from .entry_types import ENTRY_TYPES, typed
from .operations import find, ref_of
from .volumes import rebinds_of, to_reverse, to_settle


def undo_entries(run: Run, operation: Operation, consent: DesiredState, request: Request) -> Phases[list[Obj]]:
    """Undo the entries, and return the summaries of the checkpoints that were read or written for that."""

    def now(seen: Observation) -> Operation:
        return find(seen.history, operation.id)

    checkpoints = []
    if rebinds_of(operation):
        yield from repair(run, request, lambda seen: to_settle(seen, now(seen), consent), run.observe())
        plan = yield from repair(run, request, lambda seen: to_reverse(seen, now(seen), consent, run), run.observe())
        checkpoints = plan.checkpoints
    for procedure in _first_procedures(operation):
        yield from procedure(run)
    yield from undo_the_rest(run, operation.id)
    return checkpoints


def undo_the_rest(run: Run, operation_id: str) -> Phases[None]:
    """Undo what is left once the PVs and PVCs are as they were, and record the operation as undone."""
    refused = run.results.refused
    mended = run.results.targets("planned")
    yield Work(lambda seen: _plan_rest(seen, find(seen.history, operation_id), refused, mended))


def _first_procedures(operation: Operation) -> list[Callable[[Run], Phases[None]]]:
    """Return the procedures that the operation's open entries ask for, each once."""
    procedures: list[Callable[[Run], Phases[None]]] = []
    for entry_type in ENTRY_TYPES:
        for unfinished in entry_type.among(operation.entries, "open"):
            way_back = unfinished.undo()
            if isinstance(way_back, UndoFirst) and way_back.procedure not in procedures:
                procedures.append(way_back.procedure)
    return procedures


def plan_hooks_back(operation_id: str, seen: Observation) -> Plan:
    """Plan to create again the webhooks and APIServices that a teardown removed, if their Services are back."""
    jobs = put_back_jobs(find(seen.history, operation_id).entries, lambda service: seen.get(service) is not None)
    return Plan([Stage(HOOKS_STAGE, jobs)])


def _plan_rest(seen: Observation, operation: Operation, refused: set[Ref], mended: set[Ref]) -> Plan:
    """`mended` are the objects that check mode has only planned to repair, so that they do not look sound yet."""
    plan = Plan([objects := Stage("Put back"), policies := Stage("Put policies back"), record := Stage("Record")])
    # A manager's entry is closed only by its own resumption.
    managers = [paused.entry for paused in ManagerPauseEntry.among(operation.entries, "open")]
    entries = [entry for entry in operation.entries if entry.state in ("open", "done") and entry not in managers]
    refused = refused | {ref for entry in entries if refused.intersection(entry.subjects) for ref in entry.subjects}
    entries = [entry for entry in entries if not refused.intersection(entry.subjects)]
    subjects = {ref for entry in entries for ref in entry.subjects}
    # What a killed attempt at this very rollback has stopped is in another operation.
    stopped = [e for e in open_pauses(seen.unfinished, BY_REPAIR) if e.operation != operation.id]
    pairs = {pair.volume_ref: pair for pair in pair_up(seen.list(PV), seen.list(PVC)) if not pair.contested}
    plan.stages.insert(0, leftover_holds(seen, (pair for pair in pairs.values() if pair.claim_ref in subjects)))
    for entry in [*entries, *(entry for entry in stopped if subjects.intersection(entry.subjects))]:
        match way_back := typed(entry).undo():
            case CannotUndo(reason):
                plan.notes.append(f"This cannot be put back: {reason}")
            case UndoSteps(steps):
                objects.jobs.append(Job(entry.subjects, steps))
            case UndoPolicy(volume):
                planned = _plan_policy(seen, volume, pairs, is_mended=not mended.isdisjoint(entry.subjects))
                if isinstance(planned, Refusal):
                    plan.notes.append(f"{planned.target}: {planned.detail}")
                elif planned:
                    policies.jobs.append(planned)
            case UndoFirst() | UndoneTogether() | LeftAsItIs():
                pass
            case _:
                assert_never(way_back)
    # The same goes for what that attempt has paused.
    others = (e for e in paused_managers(seen.unfinished) if e.operation != operation.id and not is_meant_to_stay(e))
    managers += [entry for entry in others if subjects.intersection(entry.subjects)]
    plan.stages.insert(-1, resume_stage(managers, "undone"))
    if entries:
        step = Step("mark_undone", ref_of(operation), "Record it as undone", partial(_mark_undone, entries))
        record.jobs.append(Job((ref_of(operation), *sorted(subjects, key=str)), [step]))
    return plan


def _plan_policy(
    seen: Observation, copy: Obj, pairs: Mapping[Ref | None, Pair], *, is_mended: bool
) -> Job | Refusal | None:
    """Plan to give a PV the reclaim policy of its copy back."""
    pair = pairs.get(Ref.of(PV, copy))
    planned = plan_put_back(seen, pair) if pair else None
    if is_mended and not isinstance(planned, Job):
        volume = Ref(PV, "", name_of(copy))
        return Job((volume,), [put_back_step(volume, policy_of(copy))])
    return planned


def _mark_undone(entries: list[Entry], context: Context) -> None:
    context.journal.close(entries, "undone")
