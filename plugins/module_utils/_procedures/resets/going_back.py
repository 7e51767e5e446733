"""Make namespaces identical to checkpoints, in place. `reset` does this, and so does its rollback."""

from __future__ import annotations

from dataclasses import replace

from ..._engine.observation import Observation
from ..._engine.phases import CleanUp, Done, Phases, Protect, Work
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.run import Run
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating
from ..._resources.cascade.operated import operated_by
from ..._resources.cascade.risk import pairs_at_stake
from ..._resources.checkpoints.reset_entry import is_kept_by_a_reset
from ..._resources.volumes.pairs import Pair, policy_of, reserved_for
from ..deletions.bypass import put_back
from ..deletions.removal import Remover
from ..foreseen import Foreseen
from ..volumes.namespaces import waiting_job
from ..volumes.replaced import REPLACED, keeper_name
from ..volumes.retain import protection_of
from .leftovers import pruning_step
from .planner import ResetPlan, ResetPlanner
from .point import Means, ResetPoint


def make_identical(run: Run, seen: Observation, points: list[ResetPoint], means: Means) -> Phases[Obj]:
    """Return the module's result: each namespace with what differed, and the checkpoints that were used."""
    run.consent(force=means.deletion.force)
    going = [each.namespace for each in points if is_terminating(seen.get(each.namespace))]
    if going:
        run.require_approval()
        yield Work(lambda _: Plan([Stage("Wait", list(map(waiting_job, going)))]), needs_lease=False)
        points = [each for each in points if not run.results.is_blocked([each.namespace])]
    # The engine plans again once it has the lease, and reading a whole namespace is worth doing only once.
    yield Work(lambda now: _plan_lease(now, points), seen)
    # Whatever is to be erased is first kept like the rest, until the application runs again.
    remover, safe = Remover(replace(means.deletion, keep_data=True)), set[Ref | None]()

    def planner(now: Observation) -> ResetPlan | Protect:
        if going and run.is_preview:
            now = Foreseen(run.context, [ref.name for ref in going], dict.fromkeys(going))
        plan = ResetPlanner(run, now, means, remover).plan(points)
        exposed = [pair for pair in _at_stake(now, plan) if pair.volume_ref not in safe]
        safe.update(pair.volume_ref for pair in exposed)
        return protection_of(now, exposed) if exposed else plan

    try:
        done: Done[ResetPlan] = yield Work(planner)
        yield from remover.resume(run, done)
    finally:
        yield from put_back(run)
    identical = [each.ref for each in done.plan.resets if each.left_over == []]
    if identical and not means.deletion.keep_data and not run.results.has_problems:
        yield CleanUp(Plan([Stage("Record", [Job((), [pruning_step(identical, run.journal.namespace)])])]))
    return _result(run, done.plan, means)


def _plan_lease(seen: Observation, points: list[ResetPoint]) -> Plan:
    jobs = []
    for each in points:
        volumes = [Ref.of(PV, member.volume) for member in each.checkpoint.members]
        for volume in seen.list(PV):
            claim = reserved_for(volume)
            if claim and claim.namespace == each.namespace.name and REPLACED not in annotations_of(volume):
                volumes += [Ref.of(PV, volume), Ref(PV, "", keeper_name(volume))]
        wait = Step("wait", each.namespace, "Wait for other runs", lambda _: None, writes=False)
        jobs.append(Job((each.namespace, *volumes), [wait]))
    return Plan([Stage("Wait", jobs)])


def _at_stake(seen: Observation, plan: ResetPlan) -> list[Pair]:
    """Return the pairs that are not on Retain, and that the plan or an operator could release."""
    working = [reset for reset in plan.resets if reset.has_work]
    claims = {claim for reset in working for claim in reset.changes.claims}
    pairs = [pair for pair in pairs_at_stake(seen, seen.list(PV), seen.list(PVC)) if pair.claim_ref in claims]
    for reset in working:
        touched = (*reset.changes.removed, *(match.live for match in reset.changes.updated))
        for its in operated_by(seen, [each.ref for each in touched if each.kind.is_custom], seen.consent).values():
            pairs += its
    return [pair for pair in pairs if pair.volume and policy_of(pair.volume) != "Retain"]


def _result(run: Run, plan: ResetPlan, means: Means) -> Obj:
    namespaces, checkpoints, notes = [], [], []
    for reset in plan.resets:
        source, found = reset.point.checkpoint, reset.difference.in_words()
        is_identical = reset.left_over == []
        namespaces.append(
            {"name": reset.ref.name, "identical": is_identical, "found": found, "left": reset.left_over or []}
        )
        checkpoints.append(source.summary() | {"use": "read"})
        state = "is identical to" if is_identical else "would go back to" if run.is_preview else "is not back at"
        notes.append(f"{reset.ref} {state} {source.describe(run.client.now())}.")
        if not reset.has_work or reset.saved is None:
            continue
        if means.deletion.keep_data:
            checkpoints.append(reset.saved.summary() | {"use": "written"})
            notes.append(f"What that replaces is kept, in checkpoint {reset.entry.saved_in}. rollback brings it back.")
        for volume in (item["volume"] for item in reset.entry.leaving if not item["is_erasable"]):
            if is_kept_by_a_reset(volume):
                notes.append(f"What an earlier reset has kept on {Ref.of(PV, volume)} stays, for its rollback.")
            elif not means.deletion.keep_data:
                notes.append(f"{Ref.of(PV, volume)} keeps its data, and stays on Retain.")
    run.say_first(notes)
    return {"namespaces": namespaces, "checkpoints": checkpoints}
