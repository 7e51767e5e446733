"""Resume paused managers from the bottom up, once they would find their PVCs as they should be."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry, State
from ..._engine.fields import read
from ..._engine.plan import Job, Outcome, Stage, Step
from ..._engine.writers import writer_of
from ..._kube.access import may
from ..._kube.kinds import POD, PV, PVC
from ..._kube.objects import Ref, dig, is_terminating, phase_of
from ..._resources.checkpoints.reset_entry import half_done_resets
from ..._resources.managers.records import (
    AWAITS,
    BY_REPAIR,
    BY_REQUEST,
    BY_TEARDOWN,
    RENAMED,
    ManagerPauseEntry,
    paused_managers,
    resume_command,
)
from ..._resources.volumes.copies import RebindEntry
from ..._resources.workloads.users import claims_of_pod
from ..._text import listed
from .resume import PauseEntry, is_stopped


def resume_stage(
    entries: Iterable[Entry], state: State = "done", held: Collection[str] = (), despite: Collection[str] = ()
) -> Stage:
    """Return the stage that resumes these managers, from the bottom up.

    The jobs are about the managers alone, so they run after a repair has failed, too.

    `held` will have the uids of those that this run has paused. `despite` is what the user overrules.
    """
    bottom_up = sorted(entries, key=lambda entry: (ManagerPauseEntry(entry).height, str(entry.subjects[0])))
    jobs = [
        Job(each.subjects[:1], [resume_step(each, state, held, despite)], [each], closes_entries=False)
        for each in bottom_up
    ]
    return Stage("Resume managers", jobs, width=1)


def resume_step(entry: Entry, state: State, held: Collection[str], despite: Collection[str] = ()) -> Step:
    ref = entry.subjects[0]
    resume, needs = partial(_resume, entry, state, held, despite), may("get patch", ref.kind, ref.namespace)
    return Step("resume_manager", ref, "Put back what the pause changed", resume, needs)


def _resume(entry: Entry, state: State, held: Collection[str], despite: Collection[str], context: Context) -> Outcome:
    change, ref = ManagerPauseEntry(entry).change, entry.subjects[0]
    manager = context.client.get_same(ref)
    if manager is None or not any(read(manager, item.path) == item.after for item in change.fields):
        if manager and ref.uid in held:
            writer = writer_of(manager, change.fields)
            context.report.notes.append(f"The pause of {ref} was undone during the run, by {writer}.")
        context.journal.close([entry], "cancelled")
        return Outcome("It is not paused, so there is nothing to resume.", changed=False)
    if reason := _meant_to_stay(entry, despite, context) or _not_yet(entry, context):
        context.report.notes.append(f"{ref} stays paused: {reason}. To resume it then: {resume_command(entry)}")
        return Outcome(f"It stays paused: {reason}.", changed=False)
    outcome = change.undo(context)
    context.journal.close([entry], state)
    return outcome


def _meant_to_stay(entry: Entry, despite: Collection[str], context: Context) -> str:
    """Say why the manager is to stay paused for a later command, and note that in its entry; empty if not.

    One entry serves every operation below the manager, so the end of one does not end the pause.
    """
    paused = ManagerPauseEntry(entry)
    awaits = None if AWAITS in despite else paused.awaits
    renamed = {} if RENAMED in despite else paused.renamed
    if gone := [name for name in renamed.values() if context.client.get(Ref(PVC, *name.split("/"))) is None]:
        by, reason = BY_REQUEST, f"it would make {listed(gone)} again, empty. Give its source the PVC's new name first"
    elif awaits:
        absent = listed(name for names in awaits.values() for name in names)
        by, reason = BY_TEARDOWN, f"it would put back {absent}, which rebuild is to do"
    else:
        return ""
    if paused.by == BY_REPAIR:
        paused.by = by
        context.journal.save([entry])
    return reason


def _not_yet(entry: Entry, context: Context) -> str:
    journal, claims = context.journal.read(only_open=True), set(entry.subjects[1:])
    if between := listed(ref for ref in half_done_resets(journal) if ref in claims):
        return f"the reset of {between} is half done"
    for pause in journal.entries(PauseEntry.TYPE, "open"):
        if claims.intersection(pause.subjects) and is_stopped(pause, context):
            return f"{pause.subjects[0]} is still stopped"
    for lower in paused_managers(journal):
        is_below = ManagerPauseEntry(lower).height < ManagerPauseEntry(entry).height
        if is_below and claims.intersection(lower.subjects):
            return f"{lower.subjects[0]}, which is below it, is still paused"
    for repair in journal.entries(RebindEntry.TYPE, "open"):
        volume, pvcs = repair.subjects[0], [ref for ref in repair.subjects if ref.kind == PVC]
        if claims.intersection(pvcs) and not any(_has_its_volume(ref, volume, context) for ref in pvcs):
            return f"the repair of {pvcs[0]} is unfinished, and it might put an empty PVC in its place"
    return ""


def _has_its_volume(ref: Ref, volume: Ref, context: Context) -> bool:
    claim = context.client.get(ref)
    if phase_of(claim) != "Bound" or dig(claim, "spec", "volumeName") != volume.name:
        return False
    if is_terminating(claim):  # It lasts as long as a pod runs on it.
        pods = context.client.list(POD, ref.namespace)
        return any(ref in claims_of_pod(pod) and not is_terminating(pod) for pod in pods)
    return context.client.get(Ref(PV, "", volume.name)) is not None
