"""After a repair: name what the selection asks for, and the run has neither found nor brought back."""

from __future__ import annotations

from contextlib import suppress

from ..._command import Command
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import Ref
from ..._procedures.volumes.planner import RepairPlan
from ..._procedures.volumes.survey import Request
from ..._resources.checkpoints.model import way_back
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.disks.disks import Disks
from ..._resources.volumes.missing import point_out_gone, refuse_missing
from ..._resources.volumes.pairs import Pair
from ..._resources.volumes.selection import Selected, Selection, select
from ..._text import listed
from .options import RecoverOptions


def name_missing(run: Run, seen: Observation, options: RecoverOptions, request: Request, plan: RepairPlan) -> None:
    """`seen` is the cluster as the run found it."""
    selection = Selection.from_options(options.selection, required=False)
    if selection.everything and not selection.selector:
        return
    selected = select(seen, selection, may_be_gone=request.from_snapshot)
    handled = {ref for repair in plan.repairs for ref in repair.goal.subjects}
    handled.update(run.results.refused)
    refuse_missing(run, seen, selected, handled)
    if request.from_snapshot and request.disks and selection.namespaces:
        point_out_gone(run, seen, selected, handled)
        _point_out_snapshots(run, request.disks, selected, {ref.full_name for ref in handled})


def _point_out_snapshots(run: Run, disks: Disks, selected: Selected, handled: set[str]) -> None:
    """Name the PVCs that only a snapshot knows. A restore of a namespace takes them only from a named set."""
    known = handled | {pair.claim_ref.full_name for pair in selected.all_pairs if pair.claim and pair.claim_ref}
    names = set()
    for snapshot in disks.own_snapshots(unread={}):
        record = snapshot.record
        is_ours = record is not None and record.cluster == disks.cluster
        if record and is_ours and record.claim_name.partition("/")[0] in selected.selection.namespaces:
            names.add(record.claim_name)
    if absent := sorted(names - known):
        restore = Command("restore", claims=absent[0], allow_downtime=True)
        run.report.notes.append(
            f"Not restored, since they are gone: {listed(absent)}. Name one to get it from its snapshot: `{restore}`"
        )


def refuse_gone_namespaces(run: Run, seen: Observation, selection: Selection, pairs: list[Pair]) -> None:
    """Refuse each named namespace that has gone and can come back. No PVC can be created until it has."""
    live = {pair.claim_ref.namespace for pair in pairs if pair.claim and pair.claim_ref}
    had_volumes = {pair.claim_ref.namespace for pair in pairs if pair.claim_ref}
    for name in sorted(selection.namespaces - live):
        ref = Ref(NAMESPACE, "", name)
        with suppress(LifeboatError):  # Only a hint. Whatever needs to read them fails with the cause.
            if seen.get(ref) is None and (name in had_volumes or CheckpointStore(run.context).of(name)):
                run.results.refusals.append(Refusal(ref, "It has been deleted.", way_back(name)))
