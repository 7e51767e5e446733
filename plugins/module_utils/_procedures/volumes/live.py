"""The steps of a goal that disturb no pod."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.letting_go import removing
from ..._engine.plan import Job, Stage, Step
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.kinds import ATTACHMENT, NODE, POD, PV, PVC
from ..._kube.objects import Obj, Ref, condition_holds, condition_of, dig, is_terminating
from ..._resources.volumes.attachments import is_in_flight, node_of
from ..._resources.volumes.manifests import volume_manifest
from ..._resources.workloads.templates import is_scheduled
from ..._resources.workloads.users import pods_using
from .attachments import wait_for_attachments
from .binding import Binding, bind, verify
from .dead_nodes import if_it_is_off
from .goal import Goal, Refused
from .survey import Survey
from .swap import SWAP_NEEDS, change_in_place, despite_a_late_patch, swap
from .writes import nudge, stamped

_STAGE = "Repair with no downtime"
_WHAT_CHANGES = {
    "": "without its deletion mark",
    "affinity": "with topology keys that the nodes have",
    "csi": "as a CSI volume",
    "disk": "on the new disk",
    "previous": "as it was before",
}
_PLACEMENT_SECONDS = (3, 5)


def what_changes(goal: Goal) -> str:
    if goal.refills:
        return "with the restored files"
    is_pinned = goal.change == "affinity" and goal.desired.to_node
    return f"pinned to node {goal.desired.to_node}" if is_pinned else _WHAT_CHANGES[goal.change]


def swaps_live(goal: Goal) -> bool:
    volume = goal.pair.volume
    if volume is None:
        if goal.restarts:
            return False  # Its absence is all that keeps the disk attached under the pod.
        if goal.offline_change_is_due and goal.change == "previous" and goal.holder is None:
            return False  # No PVC needs the disk that it had last, which may have been erased.
        # With no old disk to go back to, the volume waits for its new one.
        return not (goal.offline_change_is_due and goal.change == "disk" and goal.desired.snapshot)
    return is_terminating(volume) or (goal.change_is_due and not goal.offline and not goal.in_place)


def require_safe_swap(survey: Survey, goal: Goal) -> None:
    """If controller-manager restarts while the object is absent, only the node's own status keeps the disk attached."""
    if goal.pair.volume is None or not swaps_live(goal):
        return
    for attachment in survey.attachments[goal.volume_ref.name]:
        node = survey.seen.find(Ref(NODE, "", node_of(attachment)))
        is_off = node_of(attachment) in survey.request.dead_nodes
        if node and not (condition_holds(node, "Ready") or is_off or is_terminating(attachment)):
            raise Refused(
                f"It is attached to node {node_of(attachment)}, which is not Ready, so replacing it now could detach "
                "it. It is on Retain. Run again when the node is Ready, or has been removed.",
                if_it_is_off([node_of(attachment)]),
            )


def live_stages(survey: Survey, goals: list[Goal]) -> list[Stage]:
    """The waits come after all the writes. A binder that is behind then never sees most PVs absent.

    It has one write to make for such a PV, and four for one whose PVC it has marked Lost.
    """
    writing, waiting = Stage(_STAGE), Stage(_STAGE, is_watched=True)
    for goal in goals:
        steps = _live_steps(survey, goal)
        if goal.needs_stop and not steps:
            continue
        drop = Step("salvage", goal.volume_ref, "Drop it if untouched", partial(_drop_if_untouched, goal), writes=False)
        job = Job(goal.subjects, steps, [goal.written()], [] if goal.entry.record else [drop])
        first_wait = max((position + 1 for position, step in enumerate(steps) if step.writes), default=0)
        writing.jobs.append(replace(job, steps=steps[:first_wait]))
        waiting.jobs.append(replace(job, steps=steps[first_wait:]))
    return [writing, waiting]


def _live_steps(survey: Survey, goal: Goal) -> list[Step]:
    ref, target, steps = goal.volume_ref, goal.target_ref, []
    swapping = swaps_live(goal)
    if not swapping and goal.in_place and goal.change_is_due:
        detail = "Rename its topology keys in place"
        steps.append(Step("rename_topology", ref, detail, partial(_rename, goal), may("get patch", PV)))
    if goal.needs_stop or is_terminating(goal.holder):
        if goal.holder and (swapping or not goal.needs_stop):
            steps.append(verify_step(ref, Ref.of(PVC, goal.holder), may_be_terminating=True))
    elif target:
        if not (goal.pair.is_bound or (swapping and goal.holder)):
            steps.append(bind_step(goal, target, creates=goal.pair.claim_ref != target or goal.pair.claim is None))
        steps.append(verify_step(ref, target))
        if goal.change == "affinity":
            steps += _placement_steps(survey, target)
    return swap_steps(survey, goal, then=steps) if swapping else steps


def bind_step(goal: Goal, target: Ref, *, creates: bool) -> Step:
    creates = creates and goal.new_claim is not None
    needs = may("get patch", PV) + may("get create" if creates else "get", PVC, target.namespace)
    action, detail = ("create_claim", "Create it on") if creates else ("bind", "Bind it to")
    apply = partial(bind, goal.volume_ref, target, goal.new_claim)
    return Step(action, target, f"{detail} volume {goal.volume_ref.name}", apply, needs)


def verify_step(volume: Ref, claim: Ref, *, may_be_terminating: bool = False) -> Step:
    apply = partial(verify, volume, claim, may_be_terminating=may_be_terminating)
    return Step("verify", claim, "Read both back", apply, may("get patch", PVC, claim.namespace), writes=False)


def _drop_if_untouched(goal: Goal, context: Context) -> None:
    """A repair that failed before its first write leaves no open entry for a run weeks later to act on."""
    planned, volume = goal.pair.volume, context.client.get(goal.volume_ref)
    if planned and volume and planned["metadata"]["resourceVersion"] == volume["metadata"]["resourceVersion"]:
        context.journal.close([goal.entry], "cancelled")


def _placement_steps(survey: Survey, claim: Ref) -> list[Step]:
    waiting = [Ref.of(POD, pod) for pod in pods_using(survey.seen, {claim}) if not is_scheduled(pod)]
    apply, needs = partial(_await_placement, claim, waiting), may("get", POD, claim.namespace)
    return [Step("wait", claim, "Wait for its pods to be placed", apply, needs, writes=False)] if waiting else []


def _await_placement(claim: Ref, pods: list[Ref], context: Context) -> None:
    """The scheduler may retry before it has seen the new volume, and would then wait five minutes."""

    def unplaced() -> list[Obj]:
        return [pod for pod in map(context.client.get_same, pods) if pod and not is_scheduled(pod)]

    for seconds in _PLACEMENT_SECONDS:
        with suppress(TimedOut):
            context.wait(f"the pods of {claim} to be placed", lambda: not unplaced(), min(seconds, context.timeout))
            return
        if current := context.client.get(claim):
            nudge(context, current)
    for pod in unplaced():
        reason = dig(condition_of(pod, "PodScheduled"), "message") or "no reason yet"
        context.report.notes.append(f"{Ref.of(POD, pod)} has no node yet. The scheduler says: {reason}")


def swap_steps(survey: Survey, goal: Goal, then: list[Step]) -> list[Step]:
    ref, old, steps = goal.volume_ref, goal.pair.volume, []
    later = goal.offline_change_is_due
    wanted = volume_manifest(survey.seen, goal.volume) if later and goal.volume else goal.new_volume
    manifest = stamped(wanted, survey.seen.now())
    if old and any(map(is_in_flight, survey.attachments[ref.name])) and not survey.stuck[ref.name]:
        settle = partial(wait_for_attachments, volume=ref.name, until_none=False)
        steps.append(Step("wait", ref, "Wait for its attachments", settle, may("list", ATTACHMENT), writes=False))
    claim = Ref.of(PVC, goal.holder) if goal.holder else goal.target_ref and replace(goal.target_ref, uid="")
    binding = Binding(manifest, claim)
    apply = partial(swap, old=old, binding=binding)
    if old is None:
        return [Step("create_volume", ref, "Create it again from the journal", apply, SWAP_NEEDS), *then]
    how = what_changes(goal) if goal.change_is_due and not later else _WHAT_CHANGES[""]
    return [
        *steps,
        Step("swap_volume", ref, f"Re-create it on the same disk, {how}", apply, SWAP_NEEDS, lets_go=removing(ref)),
        *(replace(step, apply=partial(despite_a_late_patch, step.apply, binding)) for step in then),
    ]


def _rename(goal: Goal, context: Context) -> None:
    volume: Obj | None = context.client.get_same(goal.volume_ref)
    if volume is None:
        raise LifeboatError("It was deleted or replaced meanwhile. Run the same command again.")
    context.client.edit(PV, volume, partial(change_in_place, goal.new_volume))
