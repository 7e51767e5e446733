"""The workflow of k8s_pv_retain."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from ..._engine.plan import Plan, Stage
from ..._engine.report import Refusal
from ..._engine.run import Observation, Run
from ..._resources.volumes.retain import plan_put_back, retain
from ..._resources.volumes.selection import Selection, require_some, select


def set_policy(run: Run, options: Mapping[str, Any]) -> None:
    selection = Selection.from_options(options)
    seen = run.observe()
    selected = select(seen, selection)
    require_some(selected)
    if options["reclaim_policy"] == "Retain":
        retain(run, selected.pairs)
    else:
        run.carry_out(partial(_plan_originals, selection), seen)


def _plan_originals(selection: Selection, seen: Observation) -> Plan:
    plan = Plan([stage := Stage("Put policies back")])
    for pair in select(seen, selection).pairs:
        planned = None if pair.contested else plan_put_back(seen, pair)
        if isinstance(planned, Refusal):
            plan.refusals.append(planned)
        elif planned:
            stage.jobs.append(planned)
    return plan
