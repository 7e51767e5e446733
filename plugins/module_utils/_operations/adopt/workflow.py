"""The workflow of pv_adopt."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..._engine.run import Run
from ..._kube.objects import Obj
from ..._options import RepairOptions
from ..._procedures.volumes.goal import DesiredState
from ..._procedures.volumes.repair import request_from, retaining
from ..._resources.disks.disks import Disks
from ..._resources.verdict.conclude import conclude
from .options import AdoptOptions
from .planner import Planner
from .precautions import plan_with_precautions
from .search import Wanted, search


def adopt(run: Run, options: AdoptOptions) -> Obj:
    wanted, disks, seen = Wanted.from_options(options), Disks(run, options.clouds), run.observe()
    found = search(disks, seen, wanted)
    run.report.refusals += found.refusals
    consent = DesiredState.consented(options.downtime)
    # The disks have been read, so the repair's steps need no cloud.
    request = request_from(run, RepairOptions(replace(options.clouds, cloud=False), options.downtime))
    planner = Planner(disks, wanted, found, consent, request)
    plan = run.carry_out(retaining(partial(plan_with_precautions, planner)), seen)
    conclude(run, (each.target for each, _ in plan.adopted))
    failed = {action.target for action in run.report.actions if action.status in ("failed", "skipped")}
    failed |= {refusal.target for refusal in run.report.refusals}
    return {
        "adopted": [
            {
                "disk": each.found.disk.ref.id,
                "claim": each.target.full_name,
                "volume": volume,
                "size_gib": each.found.disk.size_gib,
            }
            for each, volume in plan.adopted
            if each.target not in failed
        ]
    }
