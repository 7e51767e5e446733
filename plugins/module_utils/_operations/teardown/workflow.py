"""The workflow of k8s_teardown."""

from __future__ import annotations

from ..._engine.observation import Observation
from ..._engine.phases import CleanUp, Phases, Protect, Work
from ..._engine.plan import Plan
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.kinds import CRD, NAMESPACE
from ..._kube.objects import Obj, Ref, is_terminating
from ..._procedures.deletions.bypass import put_back
from ..._procedures.deletions.policy import Policy
from ..._procedures.disks.retain_snapshots import plan_keep_snapshots
from ..._procedures.objects.bundle import Bundle
from ..._procedures.volumes.hold import release_plan
from ..._procedures.volumes.keeping import catch_up
from ..._procedures.volumes.kept import plan_keep, reserve_released
from ..._procedures.volumes.leave_safe import leave_safe
from ..._procedures.volumes.retain import retain
from ..._resources.absent import unknown_among
from ..._resources.cascade.operated import operated_by
from ..._resources.cascade.walk import IfDeleted
from ..._resources.disks.disks import Disks
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.volumes.pairs import Pair, may_erase, policy_of
from .narrowing import Narrowing
from .options import TeardownOptions
from .planner import Teardown
from .survey import TeardownSurvey


def tear_down(run: Run, options: TeardownOptions) -> Phases[Obj]:
    policy = Policy.from_options(options.deletion)
    bundle = Bundle.from_options(run, options.bundle, force=policy.force, deleting=True)
    managers, disks = ManagerPolicy.of(run, options.managers), Disks(run, options.clouds)
    if not bundle.items and not bundle.crds:
        raise BadInput(
            "Say what to tear down: set lifeboat_manifests, lifeboat_helm_releases, "
            "lifeboat_namespaces or lifeboat_crds."
        )
    named = [Ref(NAMESPACE, "", name) for name in bundle.named_namespaces]
    unknown = unknown_among(run, named + [Ref(CRD, "", name) for name in bundle.named_crds])
    narrowing = Narrowing(run, bundle, policy, managers)
    left: list[Obj] = []
    checkpoints: dict[str, Obj] = {}
    try:
        while narrowing.has_objects:
            survey = narrowing.survey()
            if narrowing.leave_out_kept(survey):
                continue
            if narrowing.leave_out_refused(survey):
                yield from _protect(run, survey, policy, is_refused=True)
                continue
            if narrowing.is_stopped(survey):
                yield from _protect(run, survey, policy, is_refused=True)
                break
            yield from _protect(run, survey, policy, is_refused=False)
            if run.results.has_problems:
                break
            teardown = yield from _tear_down(run, survey, policy, managers, disks, was_denied=narrowing.was_denied)
            left = teardown.data_left()
            for summary in teardown.checkpoints():
                checkpoints.setdefault(summary["id"], summary)
            if not narrowing.go_on_after(survey):
                break
    finally:
        narrowing.tell()
        run.results.refusals += unknown
        # A run that was killed while it finished a hung deletion may have left a webhook bypassed.
        yield from put_back(run)
    run.report.notes += (f"Volume {each['volume']}: {each['detail']}" for each in left)
    return {"data_left": left, "checkpoints": list(checkpoints.values())}


def _tear_down(
    run: Run, first: TeardownSurvey, policy: Policy, managers: ManagerPolicy, disks: Disks, *, was_denied: bool
) -> Phases[Teardown]:
    bundle = first.inventory.bundle
    planned: list[Teardown] = []

    def planner(seen: Observation) -> Plan | Protect:
        survey = first
        if seen is not first.seen:
            caught = catch_up(bundle, seen, first.pvs.pairs if policy.keep_data else ())
            if caught.entries or caught.refusals:
                return Protect(caught) if caught.entries else caught
            survey = TeardownSurvey.take(run, bundle, seen, first.pvs.bound_claims() if policy.keep_data else ())
        planned.append(Teardown(run, survey, policy, managers, disks))
        return planned[-1].plan(was_denied=was_denied)

    done = yield Work(planner, first.seen)
    yield from planned[-1].remover.resume(run, done)
    dependents = _kept_beyond(first, policy)
    yield from reserve_released(run, dependents, owned=[] if run.results.has_problems else dependents)
    yield CleanUp(release_plan(planned[-1].held))
    yield from leave_safe(run, [*dependents, *first.pvs.pairs] if policy.keep_data else [])
    return planned[-1]


def _protect(run: Run, survey: TeardownSurvey, policy: Policy, *, is_refused: bool) -> Phases[None]:
    """Set Retain on the PVs and snapshots that are to stay. If the teardown is refused, only on those at risk."""
    kept = []
    if policy.keep_data:
        for pair, volume in survey.pvs.volumes():
            if pair.claim or is_terminating(volume) or policy_of(volume) != "Retain":
                kept.append(pair)
    else:
        for pair in (*survey.pvs.pairs, *survey.pvs.others, *survey.dependents):
            if pair.volume and not may_erase(survey.seen.consent, pair.volume):
                kept.append(pair)
    if is_refused:
        kept = [pair for pair in kept if pair.is_at_risk]
    yield from retain(run, kept)
    if is_refused:
        going = [live.ref for live in survey.inventory.selected.values() if is_terminating(live.obj)]
        operated = operated_by(survey.seen, going, survey.seen.consent).values()
        yield from retain(run, (pair for group in operated for pair in group))
        protections, cascade = list[Plan](), IfDeleted(survey.seen, going)
    else:
        protections, cascade = plan_keep(run, _kept_beyond(survey, policy)), survey.cascade
    yield Protect(*protections, plan_keep_snapshots(cascade, survey.seen.consent))
    if is_refused:
        yield from leave_safe(run, kept)


def _kept_beyond(survey: TeardownSurvey, policy: Policy) -> list[Pair]:
    """Return the pairs outside the selection that may lose their PVC, and whose data is to stay."""
    return [*survey.dependents, *survey.operated] if policy.keep_data else survey.operated
