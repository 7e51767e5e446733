"""Find, describe and prune the journal's operations."""

from __future__ import annotations

from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import Entry, Operation
from ..._engine.journal import JournalContents
from ..._engine.letting_go import deleting
from ..._engine.observation import Observation
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._errors import BadInput
from ..._kube.access import may
from ..._kube.kinds import CONFIG_MAP, OPERATION, PVC
from ..._kube.objects import Obj, Ref, parse_time, phase_of
from ..._resources.volumes.copies import RebindEntry
from ..._text import did_you_mean, listed


def ref_of(operation: Operation) -> Ref:
    return Ref(OPERATION, "", operation.id)


def find(journal: JournalContents, operation_id: str) -> Operation:
    for name, error in journal.damaged.items():
        if name.startswith(f"op-{operation_id}-"):
            raise error
    for operation in journal.operations:
        if operation.id == operation_id:
            return operation
    near = did_you_mean(operation_id, (operation.id for operation in journal.operations))
    raise BadInput(f"The journal has no operation {operation_id}.{near} `{Command('rollback')}` lists them.")


def summary(operation: Operation, running: set[str]) -> Obj:
    states = {entry.state for entry in operation.entries}
    if operation.id in running:
        state = "running"
    elif "open" in states:
        state = "unfinished"
    else:
        state = "done" if "done" in states else "undone" if "undone" in states else "cancelled"
    subjects = dict.fromkeys(str(entry.subjects[0]) for entry in operation.entries)
    head = {"id": operation.id, "module": operation.module, "started": operation.started}
    return {**head, "state": state, "arguments": operation.arguments, "objects": list(subjects)}


def line(operation: Obj) -> str:
    return f"{operation['id']} {operation['module']}, {operation['state']}: {listed(operation['objects'], most=3)}"


def plan_abandon(operation_id: str, seen: Observation) -> Plan:
    """Close what is open without touching the cluster. The copies stay in the journal."""
    entries = [entry for entry in find(seen.history, operation_id).entries if entry.state == "open"]
    jobs = []
    for entry in entries:
        detail = f"Leave it as it is, and drop the unfinished {entry.type}"
        jobs.append(Job(entry.subjects, [Step("drop_entry", entry.subjects[0], detail, partial(_drop, entry))]))
    return Plan([Stage("Abandon", jobs)])


def _drop(entry: Entry, context: Context) -> None:
    context.journal.close([entry], "cancelled")


def plan_prune(operation_id: str, age: int, namespace: str, seen: Observation) -> Plan:
    """Never an unfinished operation, nor one that may hold the only copy of a Lost claim's volume."""
    plan = Plan([stage := Stage("Prune")])
    named = [find(seen.history, operation_id)] if operation_id else None
    lost = {Ref.of(PVC, claim) for claim in seen.list(PVC) if phase_of(claim) == "Lost"}
    kept = [other for other in seen.history.operations if named and other.started < named[0].started]
    for operation in named or seen.history.operations:
        if seen.now() - parse_time(operation.started) < age:
            continue
        ref, needed = ref_of(operation), lost.intersection(ref for e in operation.entries for ref in e.subjects)
        cause = "it is unfinished" if operation.is_open else needed and f"{listed(needed)} is Lost, and may need it"
        if cause := cause or _outdates(operation, kept):
            kept.append(operation)
            if named:
                plan.refusals.append(Refusal(ref, f"It is kept: {cause}.", Command("diagnose")))
            else:
                plan.notes.append(f"{ref} is kept: {cause}.")
            continue
        needs = may("get delete", CONFIG_MAP, namespace)
        records = deleting(*(Ref(CONFIG_MAP, namespace, name) for name in operation.records))
        step = Step("prune", ref, "Delete its records", partial(_remove, operation), needs, lets_go=records)
        stage.jobs.append(Job((ref,), [step]))
    return plan


def _outdates(operation: Operation, older: list[Operation]) -> str:
    """Without it, an older copy that names a volume's previous disk would pass for the newest."""
    changed = {rebind.entry.subjects[0] for rebind in RebindEntry.among(operation.entries) if rebind.change}
    others = [other.id for other in older if any(changed.intersection(entry.subjects) for entry in other.entries)]
    return f"it outdates the copies in {listed(others)}, which must be pruned first" if others else ""


def _remove(operation: Operation, context: Context) -> None:
    for record in operation.records:
        context.journal.remove(record)
