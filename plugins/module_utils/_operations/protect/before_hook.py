"""Keep a namespace's objects as they are before a hook, which may stop the application, for the link after it.

Objects cannot travel in a chain's result, so they wait in an incomplete checkpoint, which is never chosen.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import DamagedRecord
from ..._engine.observation import Observation
from ..._engine.phases import Phases, Protect
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, PVC, SECRET
from ..._kube.objects import is_terminating
from ..._procedures.checkpoints.remove import drop_unused_step, remove_step
from ..._procedures.checkpoints.write import STAGE, Draft, Writer
from ..._resources.checkpoints.model import Checkpoint, SavedContents
from ..._resources.checkpoints.store import CheckpointStore

# A key of Link.facts. By namespace, the ID of the checkpoint that has its objects from before the hook.
_BEFORE_HOOK = "before_hook"


def keep_objects(run: Run, seen: Observation, names: list[str]) -> Phases[None]:
    """Put these namespaces' objects into the store, unless their last checkpoint has them as they are."""
    if run.is_preview:
        return  # A hook changes nothing then.
    writer, jobs = Writer(run), []
    try:
        live = [each for each in writer.namespaces(seen, names) if not is_terminating(each)]
        drafts = writer.read(seen, live, "protect", "objects")
    except Forbidden:
        return  # The next link says what this account lacks.
    kept = run.link.facts[_BEFORE_HOOK] = {}
    for draft in drafts:
        name, earlier = draft.checkpoint.namespace.name, writer.unchanged_since(draft)
        kept[name] = (earlier or draft.checkpoint).id
        if earlier is None:
            step = writer.write_step(Draft(draft.checkpoint, SavedContents(draft.contents.objects)), completes=False)
            jobs.append(Job((), [replace(step, apply=partial(_write, step, name), writes=False)]))
    yield Protect(Plan([Stage(STAGE, jobs)]))


def take_kept_objects(run: Run, store: CheckpointStore, draft: Draft) -> None:
    """Give the draft the objects from before the hook. Its Secrets and PVCs stay, as they go with the snapshots."""
    new, kept = draft.checkpoint, _kept(run, store, draft.checkpoint.namespace.name)
    if kept is None or kept.namespace.uid != new.namespace.uid:
        return
    try:
        before = store.contents(kept).objects
    except DamagedRecord as error:
        run.report.notes.append(f"The objects of {new.namespace} are saved as the hook has left them. {error}")
        return
    if not before:
        return
    types = {NAMESPACE.resource, *set(kept.whole_types).intersection(new.whole_types)} - {PVC.resource, SECRET.resource}
    draft.contents.objects = [
        *(each for each in before if each.kind.resource in types),
        *(each for each in draft.contents.objects if each.kind.resource not in types),
    ]


def only_keeps_objects(run: Run, checkpoint: Checkpoint) -> bool:
    """Tell whether this chain has written it only for the objects to wait in."""
    is_kept = checkpoint.id == run.link.facts.get(_BEFORE_HOOK, {}).get(checkpoint.namespace.name)
    return is_kept and not checkpoint.is_complete


def drop_kept_objects(run: Run, *, has_waited: bool) -> Phases[None]:
    """Remove what `keep_objects` has written. What a chain leaves that ends early goes by retention."""
    if not has_waited:
        return  # The application may still be quiesced, and the link that waits for the uploads follows.
    store, home, jobs = CheckpointStore(run.context), run.journal.namespace, []
    for name in run.link.facts.get(_BEFORE_HOOK, ()):
        kept = _kept(run, store, name)
        if kept and not kept.is_complete:
            step = remove_step(kept, home)
            jobs.append(Job((), [replace(step, apply=partial(_remove, kept), needs=(), writes=False)]))
    if jobs:
        yield Protect(Plan([Stage(STAGE, jobs)]))


def _kept(run: Run, store: CheckpointStore, namespace: str) -> Checkpoint | None:
    wanted = run.link.facts.get(_BEFORE_HOOK, {}).get(namespace)
    return next((each for each in store.every(namespace) if each.id == wanted), None) if wanted else None


def _write(step: Step, namespace: str, context: Context) -> None:
    try:
        step.apply(context)
    except LifeboatError as error:  # It must not keep the disks from their snapshots.
        context.report.notes.append(f"The objects of namespace {namespace} are read only after the hook. {error}")


def _remove(kept: Checkpoint, context: Context) -> None:
    home = context.journal.namespace
    with suppress(Forbidden):
        remove_step(kept, home).apply(context)
        drop_unused_step(kept.namespace, home).apply(context)
