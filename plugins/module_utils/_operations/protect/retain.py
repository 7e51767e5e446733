"""The workflow of k8s_pv_retain."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from ..._command import Command
from ..._engine.observation import Observation
from ..._engine.phases import Phases, Work
from ..._engine.plan import Plan, Stage
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, PV
from ..._kube.objects import Obj, Ref, is_terminating, name_of
from ..._procedures.checkpoints.deletion import checkpoint_deletions
from ..._procedures.checkpoints.write import Draft, Writer, write_checkpoints
from ..._procedures.disks.retain_snapshots import namespaces_of, retain_condemned_snapshots
from ..._procedures.volumes.called_off import bind_those_that_stay
from ..._procedures.volumes.leave_safe import leave_retained_safe, leave_safe
from ..._procedures.volumes.put_back import plan_put_back
from ..._procedures.volumes.retain import retain
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.volumes.missing import point_out_gone, refuse_gone, refuse_missing
from ..._resources.volumes.pairs import Pair, original_policy
from ..._resources.volumes.selection import Selected, Selection, require_some, select
from ..._resources.volumes.sharing import erasers_of
from ..._text import listed
from .before_hook import keep_objects
from .checkpoints import namespaces_in, refuse_unsaved
from .options import RetainOptions

# Sets Retain for an operation that a later link of the chain carries out, and returns the pairs concerned.
FirstLink: TypeAlias = Callable[[Run], Phases[list[Pair]]]


def set_policy(first_links: list[FirstLink], run: Run, options: RetainOptions) -> Phases[Obj]:
    """Set Retain or put the original policies back. `first_links` are those that the user has asked for."""
    if len(first_links) > 1 or (first_links and options.reclaim_policy != "Retain"):
        raise BadInput("Give only one of before_repair, before_unstick and reclaim_policy=original.")
    if first_links:
        return _affected((yield from first_links[0](run)))
    selection = Selection.from_options(options.selection)
    seen = run.observe()
    selected = select(seen, selection)
    snapshots, saved = [], []
    if options.reclaim_policy == "Retain":
        yield from retain(run, selected.pairs)
        snapshots = yield from retain_condemned_snapshots(run, seen, namespaces_of(selected))
        saved = yield from _save_those_going(run, seen, selected, options)
    # A checkpoint with a name is meant also for a namespace that has only objects.
    is_named = options.before_name and options.save_objects is None and selection.selector is None
    named = {name for name in selection.namespaces if is_named and seen.get(Ref(NAMESPACE, "", name))}
    if not (snapshots or saved or named or (options.save_objects and selection.namespaces)):
        require_some(selected)
    if options.reclaim_policy == "Retain":
        yield from leave_safe(
            run, [pair for pair in selected.pairs if is_terminating(pair.volume) or pair.why_condemned]
        )
        if options.save_objects:
            saved += yield from _save_the_others(run, seen, selected, options)
            for draft in saved:
                refuse_unsaved(run, draft.checkpoint, draft)
        yield from bind_those_that_stay(run, seen, selected.pairs)
        if options.before_checkpoint and options.before_hook and options.save_objects is not False:
            yield from keep_objects(run, run.observe(), namespaces_in(run, selected))
        refuse_gone(run, selected)
        with_objects = named | {draft.checkpoint.namespace.name for draft in saved}
        if options.save_objects:
            with_objects |= selection.namespaces
        refuse_missing(run, seen, selected, [Ref(NAMESPACE, "", name) for name in with_objects])
        point_out_gone(run, seen, selected)
        run.report.notes += _other_erasers(selected)
        try:
            seen.list(PV)
        except Forbidden:
            run.report.notes.append("This account may not list PVs, so those whose PVC has gone were not seen.")
        affected = _affected(pair for pair in selected.pairs if pair.volume and not pair.contested)
        return {**affected, "checkpoints": [_summary(run, draft.checkpoint) for draft in saved]}
    yield Work(partial(_plan_originals, selection), seen)
    yield from leave_retained_safe(
        run, {pair.volume_ref for pair in selected.pairs if _was_to_go_back(pair) and pair.volume_ref}
    )
    refuse_missing(run, seen, selected)
    return {}


def _save_those_going(run: Run, seen: Observation, selected: Selected, options: RetainOptions) -> Phases[list[Draft]]:
    """Write the checkpoints of the namespaces that are being deleted, which cannot wait for a hook."""
    if not (options.save_objects or (options.before_checkpoint and options.save_objects is None)):
        return []
    held = yield from checkpoint_deletions(run, seen, namespaces_in(run, selected))
    return list(held.values())


def _save_the_others(run: Run, seen: Observation, selected: Selected, options: RetainOptions) -> Phases[list[Draft]]:
    """Write the other namespaces' checkpoints, unless a later link does that together with the snapshots."""
    writer, named = Writer(run), selected.selection.namespaces
    found = writer.namespaces(seen, namespaces_in(run, selected))
    for name in sorted(named - set(map(name_of, found))):
        detail = "It is gone, or is the journal's own, so it cannot be saved."
        run.results.refusals.append(Refusal(Ref(NAMESPACE, "", name), detail))
    if options.before_checkpoint:
        return []
    drafts = writer.read(seen, [each for each in found if not is_terminating(each)], "protect", "objects")
    written = yield from write_checkpoints(run, writer, drafts)
    by_name = {draft.checkpoint.namespace.name: draft for draft in drafts}
    return [replace(by_name[name], checkpoint=checkpoint) for name, checkpoint in written.items()]


def _summary(run: Run, checkpoint: Checkpoint) -> Obj:
    is_new = checkpoint.operation == run.journal.operation.id
    return {**checkpoint.summary(), "use": "written" if is_new else "reused"}


def _other_erasers(selected: Selected) -> Iterator[str]:
    volumes = [pair.volume for pair in selected.pairs if pair.volume]
    for pair, victims in erasers_of(volumes, selected.all_pairs):
        name = name_of(pair.volume or {})
        yield (
            f"The disk of {listed(victims)} is also that of the PV {name}, which is not selected and whose policy can "
            f"still erase it. Next: {Command('protect', volumes=name)}"
        )


def _affected(pairs: Iterable[Pair]) -> Obj:
    refs = dict.fromkeys((pair.claim_ref, pair.volume_ref) for pair in pairs)
    return {"affected": [_names(claim, volume) for claim, volume in refs]}


def _names(claim: Ref | None, volume: Ref | None) -> dict[str, str]:
    namespace, name = (claim.namespace, claim.name) if claim else ("", "")
    return {"namespace": namespace, "name": name, "volume": volume.name if volume else ""}


def _was_to_go_back(pair: Pair) -> bool:
    return pair.volume is not None and original_policy(pair.volume) != "Retain"


def _plan_originals(selection: Selection, seen: Observation) -> Plan:
    plan = Plan([stage := Stage("Put policies back")])
    for pair in select(seen, selection).pairs:
        planned = None if pair.contested else plan_put_back(seen, pair)
        if isinstance(planned, Refusal):
            plan.refusals.append(planned)
        elif planned:
            stage.jobs.append(planned)
    return plan
