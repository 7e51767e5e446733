"""The workflow of k8s_pv_retain."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from .._engine.plan import Job, Plan, Stage
from .._engine.report import Refusal
from .._engine.run import Observation, Run
from .._kube.kinds import NAMESPACE, PV
from .._kube.objects import Ref
from .._text import playbook_command
from .._volumes.pairs import policy_of
from .._volumes.retain import original_policy, put_back_step, retain, why_unsafe
from .._volumes.selection import Selection, require_some, select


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
        if pair.volume is None or pair.contested or (policy := original_policy(pair.volume)) == policy_of(pair.volume):
            continue
        ref = Ref.of(PV, pair.volume)
        namespace = seen.get(Ref(NAMESPACE, "", pair.claim_ref.namespace)) if pair.claim_ref else None
        if hazard := why_unsafe(pair, namespace):
            detail = f"It stays on Retain: {hazard}, so {policy} could destroy its disk."
            command = playbook_command("recover", volumes=ref.name, reclaim_policy="original")
            plan.refusals.append(Refusal(ref, detail, command))
        else:
            stage.jobs.append(Job(pair.subjects, [put_back_step(ref, policy)]))
    return plan
