"""The workflow of pv_adopt."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._engine.run import Observation, Run
from ..._kube.objects import Obj
from ..._resources.disks.disks import Disks
from ..._resources.verdict.conclude import conclude
from ..._resources.volumes.pairs import policy_of
from ..._resources.volumes.retain import retain
from ..repair.goal import DesiredState
from ..repair.repair import request_from
from .planner import AdoptionPlan, Planner
from .search import Wanted, search


def adopt(run: Run, options: Mapping[str, Any]) -> Obj:
    wanted, disks, seen = Wanted.from_options(options), Disks(run, options), run.observe()
    found = search(disks, seen, wanted)
    run.report.refusals += found.refusals
    consent = DesiredState(allow_downtime=options["allow_downtime"], allow_managed=options["allow_managed"])
    # The disks have been read, so the repair's steps need no cloud.
    request = request_from(run, {**options, "cloud": False, "force": False})
    plans: list[AdoptionPlan] = []

    def planner(observation: Observation) -> AdoptionPlan:
        plans.append(Planner(disks, wanted, found, consent, request)(observation))
        exposed = [pair for pair in plans[-1].troubled if pair.volume and policy_of(pair.volume) != "Retain"]
        retain(run, exposed if len(plans) == 1 else ())
        return planner(run.observe()) if exposed and len(plans) == 1 and not run.settings.check_mode else plans[-1]

    run.carry_out(planner, seen)
    plan = plans[-1]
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
