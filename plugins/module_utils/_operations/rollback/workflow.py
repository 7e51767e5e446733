"""The workflow of k8s_recovery_journal."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from ..._command import Command
from ..._engine.entry import Entry, Operation
from ..._engine.lease import running_operations
from ..._engine.observation import Observation
from ..._engine.phases import Phases, Work
from ..._engine.plan import Plan, Stage
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj
from ..._options import RepairOptions
from ..._procedures.objects.removed_hooks import RemovedHookEntry
from ..._procedures.objects.stateful_sets import finish_replacements
from ..._procedures.pauses.resume import PauseEntry, resume_jobs
from ..._procedures.pauses.resume_managers import resume_stage
from ..._procedures.volumes.called_off import bind_those_that_stay
from ..._procedures.volumes.conclude import conclude
from ..._procedures.volumes.dead_nodes import still_dead
from ..._procedures.volumes.goal import DesiredState
from ..._procedures.volumes.leave_safe import leave_retained_safe
from ..._procedures.volumes.repair import repair, request_from
from ..._procedures.volumes.survey import Request, Target
from ..._procedures.volumes.targets import as_first_asked
from ..._resources.cascade.risk import pairs_at_stake
from ..._resources.checkpoints.reset_entry import ResetEntry
from ..._resources.disks.targets import age_in_seconds
from ..._resources.managers.records import AWAITS, RENAMED, ManagerPauseEntry, is_meant_to_stay
from ..._resources.volumes.copies import RebindEntry, RetainEntry
from ..._text import split_list
from .checkpoints import Discard, list_checkpoints
from .operations import find, line, plan_abandon, plan_prune, ref_of, summary
from .options import RollbackOptions
from .resets import undo_resets
from .undo import plan_hooks_back, undo_entries

# By module name, what finishes an operation by running its workflow again with its stored arguments.
Workflows: TypeAlias = Mapping[str, Callable[[Run, Operation], Phases[object]]]

_OPPOSITES = {"k8s_teardown": "rebuild", "k8s_rebuild": "teardown"}
_MOST_LISTED = 20


def manage(workflows: Workflows, run: Run, options: RollbackOptions) -> Phases[Obj]:
    operation_id = options.operation.strip()
    state = options.state or ("undone" if operation_id else "listed")
    namespaces = split_list(options.namespaces)
    if namespaces and state != "discarded":
        run.report.notes.append("lifeboat_namespaces is set, but only lifeboat_state=discarded selects by it.")
    checkpoints = []
    if state == "discarded":
        checkpoints = yield from Discard(run, options, namespaces).perform()
    elif state == "pruned":
        if not (operation_id or options.older_than):
            raise BadInput("Say what to prune: set lifeboat_older_than, such as 30d, or lifeboat_operation.")
        age = age_in_seconds(options.older_than) if options.older_than else -1
        yield Work(partial(plan_prune, operation_id, age, run.journal.namespace))
    elif state != "listed":
        if not operation_id:
            raise BadInput(f"Set lifeboat_operation to the one to be {state}. `{Command('rollback')}` lists them.")
        consent = DesiredState.consented(options.downtime)
        operation = find(run.journal.read(), operation_id)
        request = request_from(run, _repair_options(options, operation))
        if state == "finished":
            yield from _finish(workflows, run, operation, consent, request)
        elif state == "undone":
            checkpoints = yield from _undo(run, operation, consent, request)
        else:
            yield Work(partial(plan_abandon, operation.id))
        # What else a rollback does is to take a protection or a deletion's bypass back, which starts no pod.
        repairs = (
            entry
            for entry in operation.entries
            if entry.type in (RebindEntry.TYPE, PauseEntry.TYPE) and state != "abandoned"
        )
        if subjects := [ref for entry in repairs for ref in entry.subjects]:
            yield from conclude(run, subjects)
    operations = _listing(run, operation_id if state == "listed" else "", show=state == "listed")
    if state == "listed" and not operation_id:
        checkpoints = list_checkpoints(run)
    return {"operations": operations, "checkpoints": checkpoints}


def _repair_options(options: RollbackOptions, operation: Operation) -> RepairOptions:
    """Return this run's options, with the operation's snapshot class, and its operators unless others are given."""
    clouds = replace(options.clouds, snapshot_class=operation.arguments.get("snapshot_class") or "")
    managers = options.downtime.managers
    if not managers.operators:
        managers = replace(managers, operators=operation.arguments.get("operators"))
    return RepairOptions(clouds, replace(options.downtime, managers=managers))


def _listing(run: Run, operation_id: str, *, show: bool) -> list[Obj]:
    journal = run.journal.read()
    running = running_operations(run.client, run.journal.namespace) - {run.journal.operation.id}
    operations = [find(journal, operation_id)] if operation_id else journal.operations
    summaries = [summary(operation, running) for operation in reversed(operations)]
    if show:
        run.report.notes += [line(each) for each in summaries[:_MOST_LISTED]] or ["The journal is empty."]
        run.results.errors += map(str, journal.damaged.values())
    return summaries


def _undo(run: Run, operation: Operation, consent: DesiredState, request: Request) -> Phases[list[Obj]]:
    """Undo the operation, and return the summaries of the checkpoints that were read or written for that."""
    checkpoints = []
    has_hooks = any(plan_hooks_back(operation.id, run.observe()).jobs()) if operation.module in _OPPOSITES else False
    if has_hooks:
        yield Work(partial(plan_hooks_back, operation.id))
    if operation.module in _OPPOSITES and _left_paused(operation):
        yield Work(partial(_plan_resume_managers, operation.id, None, despite=[AWAITS]))
        run.report.notes.append("Only its managers are resumed. What they do not put back comes back by rebuild.")
    elif has_hooks or RemovedHookEntry.among(operation.entries, "undone"):
        run.report.notes.append("Only others' webhooks and APIServices are put back. The rest comes back by rebuild.")
    elif ResetEntry.among(operation.entries):
        checkpoints = yield from undo_resets(run, operation, consent, request)
    elif operation.module == "pvc_grow":
        yield from _end_growth(run, operation)
    elif opposite := _OPPOSITES.get(operation.module):
        sources = {name: ",".join(operation.arguments.get(name) or ()) for name in ("manifests", "helm_releases")}
        command = Command(opposite, **({name: text for name, text in sources.items() if text} or {"manifests": "PATH"}))
        run.results.refusals.append(Refusal(ref_of(operation), f"The way back from it is {opposite}.", command))
    else:
        retained = [each.entry for each in RetainEntry.among(operation.entries)]
        volumes = {ref for entry in retained for ref in entry.subjects if ref.kind == PV}
        if volumes:
            seen = run.observe()
            pairs = pairs_at_stake(seen, seen.list(PV), seen.list(PVC))
            yield from bind_those_that_stay(run, seen, (pair for pair in pairs if pair.volume_ref in volumes))
        checkpoints = yield from undo_entries(run, operation, consent, request)
        yield from leave_retained_safe(run, volumes)
    return checkpoints


def _end_growth(run: Run, operation: Operation) -> Phases[None]:
    if not operation.is_open:
        run.results.refusals.append(
            Refusal(ref_of(operation), "A disk cannot shrink, so there is no way back from it.")
        )
        return
    yield from finish_replacements(run, run.observe(), lambda entry: entry.operation == operation.id)
    yield Work(partial(_plan_resume_managers, operation.id, None))
    run.report.notes.append("A disk cannot shrink, so each PVC keeps the size that it has reached.")


def _left_paused(operation: Operation) -> list[Entry]:
    return [paused.entry for paused in ManagerPauseEntry.among(operation.entries, "open")]


def _plan_resume_managers(
    operation_id: str, ids: set[str] | None, seen: Observation, despite: Collection[str] = ()
) -> Plan:
    """Of those that are meant to stay paused, only the entries with these ids; or all, for None."""
    entries = _left_paused(find(seen.history, operation_id))
    due = (each for each in entries if ids is None or each.id in ids or not is_meant_to_stay(each))
    return Plan([resume_stage(due, despite=despite)])


def _finish(
    workflows: Workflows, run: Run, operation: Operation, consent: DesiredState, request: Request
) -> Phases[None]:
    def targets(seen: Observation) -> list[Target]:
        entries = seen.unfinished.entries(RebindEntry.TYPE, "open")
        return [as_first_asked(seen, entry, consent) for entry in entries if entry.operation == operation.id]

    def plan_resume(seen: Observation) -> Plan:
        entries = (
            entry for entry in seen.unfinished.entries(PauseEntry.TYPE, "open") if entry.operation == operation.id
        )
        return Plan([Stage("Resume", resume_jobs(list(entries)))])

    # A manager that this very run comes to leave paused is not among these.
    waiting = {entry.id for entry in _left_paused(operation) if is_meant_to_stay(entry)}
    # A repair is finished from its entries.
    is_repair = operation.module == "pv_rebind" and not operation.arguments.get("recreate_namespace")
    if not operation.is_open:
        run.report.notes.append(f"{ref_of(operation)} has nothing left to finish.")
    elif all(entry.id in waiting for entry in operation.entries if entry.state == "open"):
        yield Work(partial(_plan_resume_managers, operation.id, waiting, despite=[AWAITS, RENAMED]))
    elif operation.module in workflows and not is_repair:
        run.finishes = operation
        yield from workflows[operation.module](run, operation)
    else:
        seen = run.observe()
        yield from repair(run, replace(request, dead_nodes=still_dead(seen, operation)), targets, seen)
        yield Work(plan_resume)
        yield Work(partial(_plan_resume_managers, operation.id, waiting))
    left = [] if run.results.has_problems else find(run.journal.read(), operation.id).entries
    if any(entry.state == "open" and not (run.has_ended(entry) or is_meant_to_stay(entry)) for entry in left):
        detail = "Its work was run again, but its record is still open."
        run.results.refusals.append(Refusal(ref_of(operation), detail, Command("rollback", operation=operation.id)))
