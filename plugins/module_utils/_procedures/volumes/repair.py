"""Run a repair: Retain, plan, carry out, and tell the user what is left for them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from ..._cloud.handles import cloud_of
from ..._engine.observation import Observation
from ..._engine.phases import Done, Phases, Protect, Work
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.objects import dig, is_terminating
from ..._options import RepairOptions
from ..._resources.disks.disks import Disks
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.flux import is_applied_by_flux
from ..._resources.volumes.pairs import Pair, policy_of
from ..._resources.volumes.selection import Selected, left_in_journal
from ..._text import listed
from ..disks.snapshots import Naming
from .changes import manifest_advice
from .dead_nodes import node_names
from .goal import DesiredState
from .leave_safe import leave_safe
from .marks import add_marking
from .planner import RepairPlan, plan_repairs
from .retain import protection_of, retain
from .survey import Request, Survey, Target
from .targets import resume_or_start

R = TypeVar("R", bound=RepairPlan)


def request_from(run: Run, options: RepairOptions) -> Request:
    minor = re.match(r"v?1\.(\d+)", run.cluster.get("version", ""))
    return Request(
        disks=Disks(run, options.clouds) if Disks.are_wanted(options.clouds) else None,
        snapshot=bool(options.clouds.snapshot),
        naming=Naming.from_options(options.naming, from_snapshot=options.from_snapshot),
        allow_restore=options.allow_restore,
        from_snapshot=options.from_snapshot,
        before=options.naming.before,
        force=options.force,
        dead_nodes=node_names(options.dead_nodes),
        manager_types=ManagerPolicy.of(run, options.downtime.managers).types,
        only_cloud=options.provider,
        minor_version=int(minor[1]) if minor else None,
        run=run,
    )


def repair(
    run: Run,
    request: Request,
    find_targets: Callable[[Observation], list[Target]],
    seen: Observation,
    retained: Iterable[Pair] = (),
) -> Phases[RepairPlan]:
    """`retained` are the pairs that the caller has put on Retain; any other that needs work goes on it here."""

    def planner(observation: Observation) -> RepairPlan:
        plan = plan_repairs(Survey(observation, request, where_retain_held(run, find_targets(observation))))
        add_marking(plan, (each.goal for each in plan.repairs), request.disks)
        return plan

    plan = yield from work_on_retain(planner, seen, retained)
    yield from leave_safe(run, [pair for pair in plan.troubled if is_terminating(pair.claim) or pair.why_condemned])
    _advise(run, plan)
    return plan


def work_on_retain(planner: Callable[[Observation], R], first: Observation, retained: Iterable[Pair] = ()) -> Phases[R]:
    """Carry out what the planner plans, once each PV that its plan finds in trouble is safe.

    Every plan may find more of them, since deletions go on while a run waits for the lease.
    """
    safe = {pair.volume_ref for pair in retained}

    def plan_or_protect(seen: Observation) -> R | Protect:
        plan = planner(seen)
        exposed = [pair for pair in plan.troubled if pair.volume and pair.volume_ref not in safe]
        safe.update(pair.volume_ref for pair in exposed)
        return protection_of(seen, exposed) if exposed else plan

    done: Done[R] = yield Work(plan_or_protect, first)
    return done.plan


def where_retain_held(run: Run, targets: list[Target]) -> list[Target]:
    """Every repair, and every refusal's advice, counts on Retain."""
    return [
        target
        for target in targets
        if not (run.results.is_blocked(target.pair.subjects) and policy_of(target.pair.volume or {}) != "Retain")
    ]


def repair_pairs(
    run: Run, pairs: Iterable[Pair], desired: DesiredState, request: Request | None = None
) -> Phases[RepairPlan]:
    """For other operations: make these pairs live and Bound, as if the user had named them."""
    pairs = list(pairs)
    yield from retain(run, pairs)
    return (
        yield from repair(
            run, request or Request(), lambda seen: resume_or_start(seen, pairs, desired), run.observe(), pairs
        )
    )


def require_cloud_access(request: Request, pairs: list[Pair]) -> None:
    if request.disks and request.only_cloud:
        volumes = (pair.volume for pair in pairs if pair.volume and cloud_of(pair.volume) == request.only_cloud)
        request.disks.clouds.check_access(request.disks.located(volumes).values())


def point_out_gone_volumes(run: Run, seen: Observation, selected: Selected) -> None:
    """They may have been deleted on purpose, so only a name brings them back."""
    try:
        copies = left_in_journal(selected, seen.history)
    except LifeboatError:
        return  # Only a hint. Whatever needs the journal fails with the cause.
    names = [c.volume_ref.name + (f" (claim {c.claim_ref.full_name})" if c.claim_ref else "") for c in copies]
    if names:
        run.report.notes.append(
            f"Gone from the cluster, but the journal has a copy: {listed(names)}. "
            "If the disk is still there, naming the volume in lifeboat_volumes brings it back with its claim."
        )


def _advise(run: Run, plan: RepairPlan) -> None:
    swapped = run.results.targets("done", "planned", action="swap_volume")
    for goal, disk in ((each.goal, each.disk.state) for each in plan.repairs):
        succeeded = run.has_ended(goal.entry)
        if goal.volume_ref in swapped and goal.holder:
            run.report.notes.append(
                "While a volume object is replaced, its claim may get the event 'Data on the volume is lost!'. "
                "That is false: the disk is not touched."
            )
        if succeeded and goal.change and (goal.change != "disk" or goal.entry.state == "done"):
            run.report.notes.extend(filter(None, [manifest_advice(goal)]))
        if succeeded and goal.change in ("disk", "previous") and disk and disk.disk:
            newer = "" if goal.desired.to_zone else " It holds newer data than the disk now in use."
            run.report.notes.append(
                f"{goal.volume_ref} leaves disk {disk.ref} behind, with its data.{newer} Deleting that disk erases it."
            )
        if succeeded and goal.desired.to_claim and goal.claim:
            run.report.notes.append(
                f"In your manifests, give the claim of {goal.volume_ref} its new name, {goal.target}."
            )
        if goal.volume and dig(goal.volume, "spec", "claimRef") and is_applied_by_flux(goal.volume):
            run.report.notes.append(
                f"Flux applies {goal.volume_ref}. It may undo Retain, and a claimRef in Git makes the claim Lost at "
                "each reconcile: put Retain in Git, and take the claimRef out."
            )
