"""The workflow of k8s_deletion_guard."""

from __future__ import annotations

from ..._engine.observation import Observation
from ..._engine.phases import Phases, Protect, Work
from ..._engine.plan import Job, Plan, Stage
from ..._engine.report import Finding, Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.kinds import STORAGE_CLASS
from ..._kube.objects import Obj, is_terminating
from ..._procedures.volumes.retain import retain
from ..._resources.cascade.risk import pairs_at_stake
from ..._resources.guard.gaps import is_exempt, is_held
from ..._resources.guard.policy import DENY, POLICY, Mode, names_in
from ..._resources.guard.reach import GuardCoverage, is_kept_from_release
from ..._resources.volumes.pairs import Pair
from ..._resources.workloads.ephemeral import is_ephemeral
from .findings import exemptions, too_late
from .options import GuardOptions
from .owners import plan_owners
from .planner import Change
from .proof import follows_volumes
from .request import GuardRequest

_RESTART = "Restart the API server, or give it the Node authorizer, and run the same command again."


def set_guard(run: Run, options: GuardOptions) -> Phases[Obj]:
    request, first = GuardRequest.from_options(options), run.observe()
    if first.kind(POLICY.api_version, POLICY.name) is None:
        if request.mode is None:
            return {"manifests": []}
        raise LifeboatError(
            f"The guard needs Kubernetes 1.30 or newer, for {POLICY.name} in {POLICY.api_version}. This server "
            f"({run.cluster['version']}) does not serve it. `protect` keeps the disks on any version."
        )
    yield from _retain_what_is_leaving(run, first, request)
    if run.results.has_problems and request.mode != DENY:
        raise LifeboatError("The guard stays on, since it is all that keeps a disk on which Retain could not be set.")
    change = yield from _change_guard(run, request, first)
    run.report.notes += change.proof.notes()
    if request.mode is None:
        return {"manifests": change.manifests()}
    if not (run.results.has_planned or run.results.is_blocked([DENY.policy]) or follows_volumes(run.context)):
        change = yield from _list_keys(run, request, request.mode)
    # Read afresh: whatever was deleted before the guard came into force shows only now.
    reach = GuardCoverage(run.observe(), change.targets)
    run.report.findings += exemptions(reach)
    for finding in too_late(reach):
        run.report.findings.append(finding)
        if request.mode == DENY:
            run.results.refusals.append(Refusal(finding.target, finding.detail, finding.next))
    return {"manifests": change.manifests()}


def _retain_what_is_leaving(run: Run, seen: Observation, request: GuardRequest) -> Phases[None]:
    """Set Retain where only the guard keeps a disk, and where a guard that is put on now comes too late."""
    names = request.targets(seen)
    if request.mode != DENY:
        names &= names_in(seen.get(DENY.policy))
    reach = GuardCoverage(seen, names)
    pairs = reach.spared()
    if request.mode == DENY:
        for pair in reach.pairs:
            is_meant_to_go = is_ephemeral(pair.claim) or is_exempt(pair.claim) or is_exempt(pair.volume)
            if is_terminating(pair.claim) and not is_meant_to_go and pair not in pairs:
                pairs.append(pair)
    else:
        pairs += (pair for pair in _about_to_leave(seen, reach) if pair not in pairs)
    if pairs:
        yield from retain(run, pairs)


def _about_to_leave(seen: Observation, reach: GuardCoverage) -> list[Pair]:
    """Return the pairs whose PVC is not marked yet, and goes with a scale-down or a deletion that has begun."""
    volumes = [pair.volume for pair in reach.pairs if pair.volume]
    claims = [pair.claim for pair in reach.pairs if pair.claim]
    leaving = []
    for pair in pairs_at_stake(seen, volumes, claims):
        if (is_kept_from_release(pair.volume) and pair.why_condemned) or (is_held(pair.claim) and pair.threat):
            leaving.append(pair)
    return leaving


def _change_guard(run: Run, request: GuardRequest, first: Observation) -> Phases[Change]:
    changes: list[Change] = []

    def planner(seen: Observation) -> Plan:
        changes.append(change := Change.of(seen, request, run.settings.labels))
        plan = change.plan(seen)
        if request.mode == DENY:
            owners = plan_owners(seen, GuardCoverage(seen, change.targets), is_lifting=False)
            return Plan(plan.stages + owners.stages, plan.refusals + owners.refusals)
        owners = plan_owners(
            seen, GuardCoverage(seen, change.targets & names_in(seen.get(DENY.policy))), is_lifting=True
        )
        if owners.refusals:
            raise LifeboatError(" ".join(["The guard stays on.", *map(str, owners.refusals)]))
        # By sharing their subjects, the lifting is skipped if one of those jobs fails.
        for job in plan.jobs():
            job.subjects += tuple(each.subjects[0] for each in owners.jobs())
        return Plan(owners.stages + plan.stages, plan.refusals)

    done = yield Work(planner, first)
    change = changes[-1]
    if not any(DENY.policy in job.subjects for job in done.plan.jobs()):
        # Objects that look right prove nothing, and the run that made them may have been killed a moment ago.
        yield Protect(Plan([Stage("Guard", [Job((DENY.policy,), [change.proof.step(after_change=False)])])]))
    return change


def _list_keys(run: Run, request: GuardRequest, mode: Mode) -> Phases[Change]:
    """Name today's keys in the policy itself, for an API server that no longer shows its policies the PVs."""
    seen = run.observe()
    change = Change.of(seen, request, run.settings.labels, list_keys=True)
    yield Protect(change.plan(seen))
    detail = (
        "This API server does not show its policies the newest PVs, so the keys that PVs name now are listed in the "
        "guard, and those of later PVs are not guarded."
    )
    run.report.findings.append(Finding("guard_keys_listed", "warning", mode.policy, detail, _RESTART))
    parameters = [name for each in seen.list(STORAGE_CLASS) for name in each.get("parameters") or ()]
    if any("secret" in name.lower() for name in parameters):
        run.results.refusals.append(Refusal(mode.policy, f"{detail} A StorageClass gives its PVs keys.", _RESTART))
    return change
