"""Undo an operation: volumes first, then workloads and cluster objects, and reclaim policies last."""

from __future__ import annotations

from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry, Operation
from ..._engine.fields import FieldChange
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.recreate import create_or_find
from ..._engine.report import Refusal
from ..._engine.run import Observation, Run
from ..._kube.access import may
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Ref, name_of
from ..._procedures.deletions.bypass import BYPASS, REMOVED, put_back
from ..._procedures.volumes.goal import DesiredState
from ..._procedures.volumes.repair import repair
from ..._procedures.volumes.survey import Request
from ..._resources.managers.records import MANAGER_PAUSE, is_meant_to_stay, paused_managers
from ..._resources.managers.resuming import resume_stage
from ..._resources.removed_hooks import HOOKS_STAGE, put_back_jobs
from ..._resources.volumes.copies import RETAIN
from ..._resources.volumes.hold import leftover_holds
from ..._resources.volumes.kept import KEEP, reserve_released
from ..._resources.volumes.pairs import pair_up, policy_of
from ..._resources.volumes.put_back import plan_put_back, put_back_step
from ..._resources.workloads.pauses import BY_REPAIR, PAUSE, open_pauses
from ..._resources.workloads.resume import resume_steps
from .operations import find, ref_of
from .volumes import rebinds_of, to_reverse, to_settle


def undo(run: Run, operation: Operation, consent: DesiredState, request: Request) -> None:
    def now(seen: Observation) -> Operation:
        return find(seen.history, operation.id)

    if rebinds_of(operation):
        repair(run, request, lambda seen: to_settle(seen, now(seen), consent), run.observe())
        repair(run, request, lambda seen: to_reverse(seen, now(seen), consent, run.report), run.observe())
    unfinished = {entry.type for entry in operation.entries if entry.state == "open"}
    if BYPASS in unfinished:
        put_back(run)
    if KEEP in unfinished:
        reserve_released(run)
    refused = {refusal.target for refusal in run.report.refusals}
    mended = {action.target for action in run.report.actions if action.status == "planned"}
    run.carry_out(lambda seen: _plan_rest(seen, now(seen), refused, mended))


def plan_hooks_back(operation_id: str, seen: Observation) -> Plan:
    """Plan to create again the webhooks and APIServices that a teardown removed, if their Services are back."""
    jobs = put_back_jobs(find(seen.history, operation_id).entries, lambda service: seen.get(service) is not None)
    return Plan([Stage(HOOKS_STAGE, jobs)])


def _plan_rest(seen: Observation, operation: Operation, refused: set[Ref], mended: set[Ref]) -> Plan:
    """`mended` are the objects that check mode has only planned to repair, so that they do not look sound yet."""
    plan = Plan([objects := Stage("Put back"), policies := Stage("Put policies back"), record := Stage("Record")])
    # A manager's entry is closed only by its own resumption.
    managers = [entry for entry in operation.entries if entry.type == MANAGER_PAUSE and entry.state == "open"]
    entries = [entry for entry in operation.entries if entry.state in ("open", "done") and entry not in managers]
    refused = refused | {ref for entry in entries if refused.intersection(entry.subjects) for ref in entry.subjects}
    entries = [entry for entry in entries if not refused.intersection(entry.subjects)]
    subjects = {ref for entry in entries for ref in entry.subjects}
    # What a killed attempt at this very rollback has stopped is in another operation.
    stopped = [e for e in open_pauses(seen.unfinished, BY_REPAIR) if e.operation != operation.id]
    pairs = {pair.volume_ref: pair for pair in pair_up(seen.list(PV), seen.list(PVC)) if not pair.contested}
    plan.stages.insert(0, leftover_holds(seen, (pair for pair in pairs.values() if pair.claim_ref in subjects)))
    for entry in [*entries, *(entry for entry in stopped if subjects.intersection(entry.subjects))]:
        if "cannot_undo" in entry.data:
            plan.notes.append(f"This cannot be put back: {entry.data['cannot_undo']}")
        elif steps := _steps(entry):
            objects.jobs.append(Job(entry.subjects, steps))
        elif entry.type == RETAIN and policy_of(entry.data["volume"]) != "Retain":
            pair = pairs.get(Ref.of(PV, entry.data["volume"]))
            planned = plan_put_back(seen, pair) if pair else None
            if not isinstance(planned, Job) and mended.intersection(entry.subjects):
                volume = Ref(PV, "", name_of(entry.data["volume"]))
                planned = Job((volume,), [put_back_step(volume, policy_of(entry.data["volume"]))])
            if isinstance(planned, Refusal):
                plan.notes.append(f"{planned.target}: {planned.detail}")
            elif planned:
                policies.jobs.append(planned)
    # The same goes for what that attempt has paused.
    others = (e for e in paused_managers(seen.unfinished) if e.operation != operation.id and not is_meant_to_stay(e))
    managers += [entry for entry in others if subjects.intersection(entry.subjects)]
    plan.stages.insert(-1, resume_stage(managers, "undone"))
    if entries:
        step = Step("mark_undone", ref_of(operation), "Record it as undone", partial(_mark_undone, entries))
        record.jobs.append(Job((ref_of(operation), *sorted(subjects, key=str)), [step]))
    return plan


def _steps(entry: Entry) -> list[Step]:
    ref = entry.subjects[0]
    if entry.type == PAUSE:
        # A user that could not follow its claim to a new name was left stopped.
        return resume_steps([entry]) if entry.state == "open" or "moves" in entry.data else []
    if entry.type != REMOVED:
        return []
    if "fields" in entry.data:
        return [FieldChange.from_entry(entry).undo_step("put_back", "Put its settings back")]
    return [Step("put_back", ref, "Create it again", partial(_create_again, entry), may("get create", ref.kind))]


def _create_again(entry: Entry, context: Context) -> Outcome:
    if context.client.get(entry.subjects[0]):
        return Outcome("One of that name is there again, and is kept.", changed=False)
    create_or_find(context, entry.subjects[0].kind, entry.data["object"])
    return Outcome()


def _mark_undone(entries: list[Entry], context: Context) -> None:
    context.journal.close(entries, "undone")
