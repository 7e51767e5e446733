"""Keep a namespace's objects as they are before a hook, which may stop the application, for the link after it.

Objects cannot travel in a chain's result, so they wait in an incomplete checkpoint, which is never chosen. It stays
until the hook that starts the application again has run, so it also tells a later run that this one did not get there.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import DamagedRecord
from ..._engine.observation import Observation
from ..._engine.phases import Phases, Protect
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, PVC, SECRET
from ..._kube.objects import Ref, format_time, is_terminating
from ..._procedures.checkpoints.remove import drop_unused_step, remove_step
from ..._procedures.checkpoints.write import STAGE, Draft, Writer
from ..._resources.checkpoints.model import Checkpoint, SavedContents
from ..._resources.checkpoints.store import CheckpointStore
from ..._text import listed
from .left_stopped import take_back_stops

# Keys of Link.facts. By namespace: the ID of the checkpoint that has its objects from before the hook, and the IDs of
# those to remove at the chain's end, with whether the report tells of that.
_BEFORE_HOOK, _TO_DROP = "before_hook", "kept_to_drop"
# A younger one may belong to a run that is still in its hook.
_LONGEST_HOOK_SECONDS = 3600


def keep_objects(run: Run, seen: Observation, names: list[str]) -> Phases[None]:
    """Put these namespaces' objects into the store."""
    writer, jobs = Writer(run), []
    try:
        live = [each for each in writer.namespaces(seen, names) if not is_terminating(each)]
        drafts = writer.read(seen, live, "protect", "objects")
    except Forbidden:
        return  # The next link says what this account lacks.
    kept = run.link.facts[_BEFORE_HOOK] = {}
    for draft in drafts:
        # If the last checkpoint has the same objects, this only marks a run under way, as a Lease does.
        name, is_news = draft.checkpoint.namespace.name, writer.unchanged_since(draft) is None
        checkpoint = replace(draft.checkpoint, reason="hook")
        kept[name] = checkpoint.id
        _drop_later(run, checkpoint, is_shown=is_news)
        step = writer.write_step(Draft(checkpoint, SavedContents(draft.contents.objects)), completes=False)
        detail = f"Keep its objects in {writer.store.home}, as they are before the hook"
        apply = partial(_write, step, name)
        jobs.append(Job((), [replace(step, action="keep_objects", detail=detail, apply=apply, writes=is_news)]))
    yield Protect(Plan([Stage(STAGE, jobs)]))


def take_kept_objects(run: Run, store: CheckpointStore, draft: Draft) -> None:
    """Give the draft the objects from before the hook. Its Secrets and PVCs stay, as they go with the snapshots."""
    new = draft.checkpoint
    own = run.link.facts.get(_BEFORE_HOOK, {}).get(new.namespace.name)
    for kept in store.every(new.namespace.name):  # Newest first, so this chain's own comes before any that was left.
        if kept.reason != "hook" or kept.cluster != new.cluster:
            continue
        if kept.id == own:
            _take_all(run, store, kept, draft)
            continue
        is_still_stopped = _take_back_stops(run, store, kept, draft)
        is_abandoned = new.time - kept.time > _LONGEST_HOOK_SECONDS and new.scope == "objects"
        if own or (is_abandoned and not is_still_stopped):
            _drop_later(run, kept, is_shown=True)


def drop_kept_objects(run: Run, *, has_waited: bool) -> Phases[None]:
    """Remove what `keep_objects` has written, in this chain or in one that ended early."""
    if not has_waited:
        return  # The application may still be quiesced, and the link that waits for the uploads follows.
    jobs = []
    for name, due in run.link.facts.pop(_TO_DROP, {}).items():
        ref, detail = Ref(NAMESPACE, "", name), "Remove the objects that were kept for the time of a hook"
        step = Step("drop_kept_objects", ref, detail, partial(_remove, name, set(due)), needs_approval=False)
        jobs.append(Job((), [replace(step, writes=any(due.values()))]))
    if jobs:
        yield Protect(Plan([Stage(STAGE, jobs)]))


def _drop_later(run: Run, kept: Checkpoint, *, is_shown: bool) -> None:
    run.link.facts.setdefault(_TO_DROP, {}).setdefault(kept.namespace.name, {})[kept.id] = is_shown


def _take_all(run: Run, store: CheckpointStore, kept: Checkpoint, draft: Draft) -> None:
    new = draft.checkpoint
    try:
        before = store.contents(kept).objects
    except DamagedRecord as error:
        run.report.notes.append(f"The objects of {new.namespace} are saved as the hook has left them. {error}")
        return
    if not before or kept.namespace.uid != new.namespace.uid:
        return
    new.idle = [name for name in new.idle if name in kept.idle or not kept.member(name)]
    types = {NAMESPACE.resource, *set(kept.whole_types).intersection(new.whole_types)} - {PVC.resource, SECRET.resource}
    draft.contents.objects = [
        *(each for each in before if each.kind.resource in types),
        *(each for each in draft.contents.objects if each.kind.resource not in types),
    ]


def _take_back_stops(run: Run, store: CheckpointStore, left: Checkpoint, draft: Draft) -> bool:
    """Undo in the draft what an earlier run's hook has stopped, and tell whether anything was."""
    try:
        stopped = take_back_stops(draft.contents, store.contents(left).objects)
    except DamagedRecord:
        return False  # Its run was killed while it wrote this, and so before its hook.
    if stopped:
        run.report.notes.append(
            f"Saved as running: {listed(each.ref for each in stopped)}. It ran before the hook of a protect at "
            f"{format_time(left.time)}, which did not get to its end, and was found stopped."
        )
    return bool(stopped)


def _write(step: Step, namespace: str, context: Context) -> Outcome | None:
    try:
        step.apply(context)
    except LifeboatError as error:  # It must not keep the disks from their snapshots.
        context.report.notes.append(f"The objects of namespace {namespace} are read only after the hook. {error}")
        return Outcome(changed=False)
    return None


def _remove(namespace: str, ids: set[str], context: Context) -> Outcome:
    home, is_removed = context.journal.namespace, False
    with suppress(Forbidden):
        for kept in CheckpointStore(context).every(namespace):
            if kept.id in ids:
                step = remove_step(kept, home)
                with context.gate.step(step.lets_go):
                    step.apply(context)
                is_removed = True
        drop_unused_step(Ref(NAMESPACE, "", namespace), home).apply(context)
    return Outcome(changed=is_removed)
