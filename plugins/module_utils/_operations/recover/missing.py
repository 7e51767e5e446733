"""After a repair: name what the selection asks for, and the run has neither found nor brought back."""

from __future__ import annotations

from ..._command import Command
from ..._engine.observation import Observation
from ..._engine.run import Run
from ..._procedures.volumes.planner import RepairPlan
from ..._procedures.volumes.survey import Request
from ..._resources.disks.disks import Disks
from ..._resources.volumes.missing import point_out_gone, refuse_missing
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
