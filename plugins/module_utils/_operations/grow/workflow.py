"""The workflow of pvc_grow."""

from __future__ import annotations

from functools import cache, partial

from ..._engine.phases import Phases, Work
from ..._engine.run import Run
from ..._procedures.objects.stateful_sets import finish_replacements
from ..._procedures.volumes.conclude import conclude
from ..._procedures.volumes.leave_safe import leave_safe
from ..._procedures.volumes.retain import retain_at_risk
from ..._resources.disks.disks import Disks
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.volumes.missing import point_out_gone, refuse_missing
from ..._resources.volumes.selection import Selection, select
from ..._resources.volumes.sizes import Size
from .options import GrowOptions
from .planner import GrowRequest, Growth


def grow(run: Run, options: GrowOptions) -> Phases[None]:
    size = Size.typed(options.size.strip())
    selection, disks = Selection.from_options(options.selection), cache(partial(Disks, run, options.clouds))
    request = GrowRequest(
        selection, size, ManagerPolicy.of(run, options.managers), disks if options.clouds.cloud else None
    )
    seen = run.observe()
    selected = select(seen, selection)
    pairs = [pair for pair in selected.pairs if pair.claim]
    at_risk = yield from retain_at_risk(run, pairs)
    yield from leave_safe(run, at_risk)
    chosen = {*selection.workloads, *(pair.claim_ref for pair in pairs)}
    if (yield from finish_replacements(run, seen, lambda entry: not chosen.isdisjoint(entry.subjects))):
        seen = run.observe()
    yield Work(lambda now: Growth(run.context, now, request).plan(), seen)
    yield from conclude(run, (ref for pair in pairs for ref in pair.subjects))
    refuse_missing(run, seen, selected)
    point_out_gone(run, seen, selected)
