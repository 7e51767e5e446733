"""The workflow of k8s_teardown."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._engine.plan import Plan
from ..._engine.run import Observation, Run
from ..._errors import BadInput
from ..._kube.objects import Obj, is_terminating
from ..._resources.volumes.kept import keep, reserve_released
from ..._resources.volumes.pairs import policy_of
from ..._resources.volumes.retain import retain
from ..unstick.bypass import put_back
from ..unstick.policy import Policy
from .bundle import Bundle
from .kept_volumes import catch_up
from .planner import Teardown
from .refusals import system_refusals
from .survey import Survey


def tear_down(run: Run, options: Mapping[str, Any]) -> Obj:
    policy, bundle = Policy.from_options(options), Bundle.from_options(run, options)
    if not bundle.items and not bundle.crds:
        raise BadInput("Say what to tear down: set lifeboat_manifests, lifeboat_namespaces or lifeboat_crds.")
    try:
        return _tear_down(run, bundle, policy)
    finally:
        put_back(run)  # What a run that was killed while it finished a hung deletion may have left bypassed.


def _tear_down(run: Run, bundle: Bundle, policy: Policy) -> Obj:
    run.report.refusals += system_refusals(bundle, run.settings.journal_namespace, policy.force)
    if run.report.refusals:
        return {"data_left": []}
    first = Survey.take(run, bundle, run.observe())
    refusals = first.refusals(policy)
    if policy.keep_data:
        volumes = first.pvs.volumes()
        exposed = (p for p, volume in volumes if p.claim or is_terminating(volume) or policy_of(volume) != "Retain")
        retain(run, (pair for pair in exposed if pair.is_at_risk or not refusals))
        keep(run, [] if refusals else first.dependents)
    run.report.refusals += refusals
    if run.report.problems():
        return {"data_left": []}
    planned: list[Teardown] = []

    def survey_again(seen: Observation) -> Survey:
        if not policy.keep_data:
            return Survey.take(run, bundle, seen)
        seen = catch_up(run, bundle, seen, first.pvs.pairs)
        return Survey.take(run, bundle, seen, first.pvs.bound_claims())

    def planner(seen: Observation) -> Plan:
        planned.append(Teardown(run, first if seen is first.seen else survey_again(seen), policy))
        return Plan() if run.report.problems() else planned[-1].plan()

    run.carry_out(planner, first.seen)
    dependents = first.dependents if policy.keep_data else []
    reserve_released(run, dependents, owned=[] if run.report.problems() else dependents)
    left = planned[-1].data_left()
    run.report.notes += (f"Volume {each['volume']}: {each['detail']}" for each in left)
    return {"data_left": left}
