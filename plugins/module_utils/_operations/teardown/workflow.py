"""The workflow of k8s_teardown."""

from __future__ import annotations

from ..._engine.plan import Plan
from ..._engine.run import Observation, Run
from ..._errors import BadInput
from ..._kube.kinds import CRD, NAMESPACE
from ..._kube.objects import Obj, Ref, is_terminating
from ..._procedures.deletions.bypass import put_back
from ..._procedures.deletions.policy import Policy
from ..._procedures.objects.bundle import Bundle
from ..._procedures.volumes.keeping import catch_up
from ..._resources.absent import unknown_among
from ..._resources.cascade.operated import operated_by
from ..._resources.cascade.walk import IfDeleted
from ..._resources.disks.csi.retain import plan_keep_snapshots
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.volumes.hold import release_plan
from ..._resources.volumes.kept import plan_keep, reserve_released
from ..._resources.volumes.pairs import Pair, may_erase, policy_of
from ..._resources.volumes.retain import leave_safe, plan_retain
from .narrowing import Narrowing
from .options import TeardownOptions
from .planner import Teardown
from .survey import Survey


def tear_down(run: Run, options: TeardownOptions) -> Obj:
    policy, bundle = Policy.from_options(options.deletion), Bundle.from_options(run, options.bundle)
    managers = ManagerPolicy.of(run, options.managers)
    if not bundle.items and not bundle.crds:
        raise BadInput(
            "Say what to tear down: set lifeboat_manifests, lifeboat_helm_releases, "
            "lifeboat_namespaces or lifeboat_crds."
        )
    named = [Ref(NAMESPACE, "", name) for name in bundle.named_namespaces]
    unknown = unknown_among(run, named + [Ref(CRD, "", name) for name in bundle.named_crds])
    narrowing = Narrowing(run, bundle, policy, managers)
    left: list[Obj] = []
    try:
        while survey := narrowing.survey(lambda refused: _protect(run, refused, policy, is_refused=True)):
            _protect(run, survey, policy, is_refused=False)
            if run.report.problems():
                break
            left = _tear_down(run, survey, policy, managers, was_denied=narrowing.was_denied)
            if not narrowing.go_on_after(survey):
                break
    finally:
        narrowing.tell()
        run.report.refusals += unknown
        put_back(run)  # What a run that was killed while it finished a hung deletion may have left bypassed.
    run.report.notes += (f"Volume {each['volume']}: {each['detail']}" for each in left)
    return {"data_left": left}


def _tear_down(run: Run, first: Survey, policy: Policy, managers: ManagerPolicy, *, was_denied: bool) -> list[Obj]:
    bundle = first.inventory.bundle
    planned: list[Teardown] = []

    def planner(seen: Observation) -> Plan:
        survey = first
        if seen is not first.seen:
            caught = catch_up(bundle, seen, first.pvs.pairs if policy.keep_data else ())
            if caught.entries or caught.refusals:
                return Plan(protection=[caught]) if caught.entries else caught
            survey = Survey.take(run, bundle, seen, first.pvs.bound_claims() if policy.keep_data else ())
        planned.append(Teardown(run, survey, policy, managers))
        return planned[-1].plan(was_denied=was_denied)

    run.carry_out(planner, first.seen)
    dependents = _kept_beyond(first, policy)
    reserve_released(run, dependents, owned=[] if run.report.problems() else dependents)
    run.apply_at_once(release_plan(planned[-1].held))
    leave_safe(run, [*dependents, *first.pvs.pairs] if policy.keep_data else [])
    return planned[-1].data_left()


def _protect(run: Run, survey: Survey, policy: Policy, *, is_refused: bool) -> None:
    """A refused teardown still protects what is at risk without it."""
    if not policy.keep_data:
        pairs = (pair for pair in (*survey.pvs.pairs, *survey.pvs.others, *survey.dependents) if pair.volume)
        kept = [pair for pair in pairs if not may_erase(survey.seen.consent, pair.volume or {})]
    else:
        kept = [p for p, v in survey.pvs.volumes() if p.claim or is_terminating(v) or policy_of(v) != "Retain"]
    retain = plan_retain(pair for pair in kept if not is_refused or pair.is_at_risk)
    run.apply_at_once(retain)
    if is_refused:
        going = [live.ref for live in survey.inventory.selected.values() if is_terminating(live.obj)]
        operated = operated_by(survey.seen, going, survey.seen.consent).values()
        protections = [plan_retain(pair for group in operated for pair in group)]
        cascade = IfDeleted(survey.seen, going)
    else:
        protections, cascade = plan_keep(run, _kept_beyond(survey, policy)), survey.cascade
    for protection in (*protections, plan_keep_snapshots(cascade, survey.seen.consent)):
        run.apply_at_once(protection)
    if is_refused:
        leave_safe(run, [pair for pair in kept if pair.is_at_risk])


def _kept_beyond(survey: Survey, policy: Policy) -> list[Pair]:
    """Return the pairs outside the selection that may lose their PVC, and whose data is to stay."""
    return [*survey.dependents, *survey.operated] if policy.keep_data else survey.operated
