"""The workflow of pv_adopt."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..._engine.phases import Phases
from ..._engine.run import Run
from ..._kube.objects import Obj
from ..._options import RepairOptions
from ..._procedures.volumes.conclude import conclude
from ..._procedures.volumes.goal import DesiredState
from ..._procedures.volumes.repair import request_from, work_on_retain
from ..._resources.disks.disks import Disks
from .options import AdoptOptions
from .planner import Planner
from .precautions import plan_with_precautions
from .search import WantedDisks, search


def adopt(run: Run, options: AdoptOptions) -> Phases[Obj]:
    wanted, disks, seen = WantedDisks.from_options(options), Disks(run, options.clouds), run.observe()
    found = search(disks, seen, wanted)
    run.results.refusals += found.refusals
    consent = DesiredState.consented(options.downtime)
    # The disks have been read, so the repair's steps need no cloud.
    request = request_from(run, RepairOptions(replace(options.clouds, cloud=False), options.downtime))
    planner = Planner(disks, wanted, found, consent, request)
    plan = yield from work_on_retain(partial(plan_with_precautions, planner), seen)
    yield from conclude(run, (each.target for each, _ in plan.adopted))
    failed = run.results.targets("failed", "skipped") | run.results.refused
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
