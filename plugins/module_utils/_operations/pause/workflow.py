"""The workflow of k8s_workload_pause."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..._engine.observation import Observation
from ..._engine.phases import Phases, Work
from ..._engine.plan import Job, Plan, Stage, gate_step
from ..._engine.report import Action, Refusal
from ..._engine.run import Run
from ..._kube.kinds import POD
from ..._kube.objects import Ref
from ..._procedures.pauses.pause import open_pauses
from ..._procedures.pauses.pause_managers import ManagerPauses
from ..._procedures.pauses.resume import PauseEntry, resume_jobs
from ..._procedures.pauses.resume_managers import resume_stage
from ..._procedures.pauses.stop import Stop, group_by_user, name_broken_budgets
from ..._procedures.volumes.conclude import STAGE, conclude
from ..._procedures.volumes.consent import require_consent, require_no_casualties
from ..._procedures.volumes.goal import Refused
from ..._procedures.volumes.leave_safe import leave_safe
from ..._procedures.volumes.managers import users_to_stop
from ..._procedures.volumes.retain import retain_at_risk
from ..._procedures.volumes.survey import Request, Survey
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.records import BY_REQUEST, paused_managers
from ..._resources.volumes.missing import refuse_missing
from ..._resources.volumes.selection import Selection, require_some, select
from ..._text import listed
from .options import PauseOptions


def pause_or_resume(run: Run, options: PauseOptions) -> Phases[None]:
    """Stop the pods that use the selected PVCs, or start them again."""
    selection, policy = Selection.from_options(options.selection), ManagerPolicy.of(run, options.managers)
    seen = run.observe()
    selected = select(seen, selection)
    require_some(selected)
    refuse_missing(run, seen, selected)
    if options.state == "resumed":
        yield Work(partial(_plan_resume, selection), seen)
        yield from conclude(run, (ref for pair in selected.pairs if pair.claim for ref in pair.subjects))
        return
    at_risk = yield from retain_at_risk(run, selected.pairs)
    yield from leave_safe(run, at_risk)
    done = yield Work(partial(_plan_pause, selection, policy), seen)
    if not run.results.has_planned:
        _read_back(run, selection, policy, {refusal.target for refusal in done.plan.refusals})


def _read_back(run: Run, selection: Selection, policy: ManagerPolicy, refused: set[Ref]) -> None:
    """Fail for each PVC that has a user again. One that was free early may have got it while the others stopped."""
    for stop in _stops(run.observe(), selection, policy):
        if stop.claims & refused or run.results.is_blocked(stop.claims):
            continue
        users = listed(dict.fromkeys([*stop.disturbed, *(Ref.of(POD, pod) for pod in stop.pods)]))
        detail = f"It is not free: {users} has been started meanwhile. Stop what does that, and run the same command."
        run.results.actions.append(Action(STAGE, "verify", min(stop.claims, key=str), detail, "failed"))


def _stops(seen: Observation, selection: Selection, policy: ManagerPolicy) -> Iterator[Stop]:
    """Yield what is still to be stopped."""
    claims = {pair.claim_ref for pair in select(seen, selection).pairs if pair.claim and pair.claim_ref}
    paused = open_pauses(seen.unfinished, BY_REQUEST)
    for group, users in group_by_user(seen, claims, paused, policy):
        stop = Stop.plan(seen, group, users, paused, BY_REQUEST, policy)
        if stop.disturbed or stop.pods:
            yield stop


def _plan_pause(selection: Selection, policy: ManagerPolicy, seen: Observation) -> Plan:
    managers = ManagerPauses(seen, BY_REQUEST)
    plan = Plan([checks := Stage("Rehearse"), managers.stage, stage := Stage("Pause")])
    survey, stops = Survey(seen, Request(), []), []
    for stop in _stops(seen, selection, policy):
        group = set(stop.claims)
        chain = managers.chain_above(users_to_stop(seen, stop, policy), policy)
        try:
            require_no_casualties(survey, stop.claims_let_go | group, set())
            require_consent(stop, chain, downtime=True)
        except Refused as refused:
            plan.refusals += [Refusal(claim, str(refused), refused.next_step) for claim in sorted(group, key=str)]
        else:
            subjects = tuple(sorted(group, key=str))
            checks.jobs.append(Job(subjects, [*stop.rehearsals(), gate_step(subjects[0], stop.lets_go)]))
            managers.add(chain, subjects)
            stops.append((subjects, stop))
    plan.notes += [*managers.notes, *name_broken_budgets(seen, [stop for _, stop in stops])]
    stage.jobs += (Job(subjects, stop.steps(), stop.entries, closes_entries=False) for subjects, stop in stops)
    return plan


def _plan_resume(selection: Selection, seen: Observation) -> Plan:
    claims = {pair.claim_ref for pair in select(seen, selection).pairs}
    entries = [
        entry for entry in seen.unfinished.entries(PauseEntry.TYPE, "open") if claims.intersection(entry.subjects)
    ]
    claims.update(ref for entry in entries for ref in entry.subjects)
    managers = (each for each in paused_managers(seen.unfinished) if claims.intersection(each.subjects))
    return Plan([Stage("Resume", resume_jobs(entries)), resume_stage(managers)])
