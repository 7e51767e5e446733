"""Decide what one pair needs."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..._cloud.handles import cloud_of
from ..._command import Command
from ..._engine.plan import Plan
from ..._engine.report import Finding
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref, is_terminating, name_of, phase_of
from ..._resources.topology.local import has_lost_its_node, pins_of
from ..._resources.verdict.checks.binding import leftover, superseded
from ..._resources.verdict.checks.detached import detached
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.manifests import free_volume_name, volume_manifest
from ..._resources.volumes.pairs import Pair, reserved_for, volume_phase
from ..._resources.workloads.ephemeral import is_ephemeral
from ..._resources.workloads.users import pods_using
from .changes import convert_to_csi, mark, refuse_if_stranded, repair_affinity
from .earlier_disk import newer_pair, require_sound_earlier_disk
from .goal import Goal, Refused
from .new_disk import DiskWork, objects_from_snapshot, plan_disk, token_for
from .ownership import copy_of, needs_binding, settle_claim
from .repin import repin
from .survey import Survey, Target


@dataclass(frozen=True)
class Repair:
    goal: Goal
    disk: DiskWork


def repair_for(survey: Survey, target: Target, plan: Plan) -> Repair | None:
    """None when there is nothing to do. Raises a LifeboatError to refuse; `plan` takes findings and notes."""
    prior = target.prior
    if prior and prior.is_committed:
        _note_lost_device(survey, prior, plan)
        return _carry_on(survey, target, prior)
    if is_ephemeral(target.pair.claim) and not prior:
        _leave_to_its_pod(survey, target, plan)
        return None
    located = _located(survey, target)
    originals = _originals(survey, located, plan) if located else None
    if located is None or originals is None:
        return None
    goal = _plain_goal(survey, located, *originals)
    if survey.request.only_cloud not in ("", cloud_of(goal.new_volume)) and not prior:
        if located.pair.is_at_risk or located.named:
            raise Refused("It is no disk of this cloud.", Command("recover", volumes=goal.volume_ref.name))
        return None
    disk = _add_changes(survey, located, goal, plan)
    _note_lost_device(survey, goal, plan)
    pair, moving = goal.pair, goal.target_ref != goal.pair.claim_ref
    broken = pair.volume is None or is_terminating(pair.volume) or is_terminating(pair.claim) or needs_binding(pair)
    unclaimed = goal.target_ref is not None and pair.claim is None
    if not (prior or broken or unclaimed or moving or goal.change or goal.restarts or disk.early):
        return None
    settle_claim(survey, located, goal)
    return Repair(goal, disk)


def _leave_to_its_pod(survey: Survey, target: Target, plan: Plan) -> None:
    detail = "an ephemeral PVC: it belongs to its pod and goes with it, and the next pod gets a new one"
    if target.desired.changes_something or survey.request.from_snapshot:
        raise Refused(f"It is {detail}.")
    plan.notes.append(f"{target.pair.claim_ref} is {detail}.")


def _note_lost_device(survey: Survey, goal: Goal, plan: Plan) -> None:
    if fault := survey.lost_device(goal.pair):
        goal.restarts = True
        if not goal.desired.allow_downtime:
            plan.findings.append(detached(goal.pair, goal.volume_ref, fault))


def swap_only(survey: Survey, goal: Goal) -> Repair | None:
    """What can still be done, with no downtime, for a goal that was refused: a volume that stays."""
    volume, entry = goal.pair.volume or goal.volume, goal.entry
    stored = RebindEntry(entry)
    was_swap_only = bool(entry.record) and not (stored.new_claim or stored.change)
    needs_swap = goal.pair.volume is None or is_terminating(volume)
    if goal.restarts and goal.pair.volume is None:
        return None  # Its absence is all that keeps the disk attached under the pod.
    if goal.is_overwritten:
        return None  # Its absence is all that keeps pods from files of two times.
    if volume is None or goal.holder is None or not (needs_swap or was_swap_only):
        return None
    target = Target(goal.pair, replace(goal.desired.without_changes(), restore_policy=False))
    swap = _plain_goal(survey, target, volume, goal.holder)
    swap.sharers = goal.sharers
    if was_swap_only:
        swap.entry = entry
    return Repair(swap, DiskWork())


def _carry_on(survey: Survey, target: Target, goal: Goal) -> Repair:
    """The change was made, or can no longer be taken back, so the journal's manifest stands."""
    goal.desired, goal.target = target.desired, target.desired.to_claim or goal.target
    if goal.pair.volume:
        goal.new_volume = volume_manifest(survey.seen, goal.pair.volume)
    settle_claim(survey, target, goal)
    return Repair(goal, DiskWork())


def _located(survey: Survey, target: Target) -> Target | None:
    """A claim that is only in the journal may have given its volume to another claim."""
    pair = target.pair
    if target.prior or pair.volume or pair.claim or pair.volume_ref is None:
        return target
    current = next((other for other in survey.pairs_by_subject[pair.volume_ref] if other.volume), None)
    if current is None:
        return target
    if current.claim is None or (current.claim_ref and current.claim_ref.full_name == target.desired.to_claim):
        return replace(target, pair=current)
    raise Refused(f"It is gone, and its volume {pair.volume_ref.name} now belongs to {current.claim_ref}.")


def _originals(survey: Survey, target: Target, plan: Plan) -> tuple[Obj, Obj | None] | None:
    """The volume and the claim, from the cluster or from a copy. None for a pair that is to be left alone."""
    pair, prior = target.pair, target.prior
    if pair.contested:
        raise Refused(f"Its volume is bound to {reserved_for(pair.volume)}. Delete this claim, or restore it.")
    if pair.volume and pair.claim:
        return pair.volume, prior.claim if prior and prior.claim and prior.desired.to_claim else pair.claim
    if prior:
        volume = pair.volume or prior.volume or prior.new_volume
        return volume, prior.claim or pair.claim
    leftover_finding = _as_leftover(survey, pair)
    if pair.volume and not target.named:
        plan.findings += [leftover_finding] if leftover_finding else _as_released(survey, pair.volume)
        return None
    if leftover_finding and not target.desired.to_node:
        raise Refused(leftover_finding.detail, leftover_finding.next)
    if pair.volume is None and not (target.named or phase_of(pair.claim) == "Lost" or survey.request.from_snapshot):
        if target.last_seen:
            raise Refused(
                "Its volume has gone since this run began. If that was not meant, and the disk is still there, "
                "name the volume.",
                Command("recover", volumes=target.last_seen.volume_ref.name),
            )
        return None
    copy = target.last_seen or copy_of(survey, pair)
    if pair.volume:
        return pair.volume, copy.claim if copy else None
    if copy:
        return copy.volume, pair.claim or copy.claim
    return _without_copy(survey, target)


def _without_copy(survey: Survey, target: Target) -> tuple[Obj, Obj | None] | None:
    pair = target.pair
    if (survey.request.from_snapshot or target.desired.snapshot) and pair.claim_ref:
        if target.refused:
            raise target.refused
        volume, claim = objects_from_snapshot(survey, pair.claim_ref, target.desired.snapshot)
        if pair.volume_ref:
            volume["metadata"]["name"] = pair.volume_ref.name  # A claim can never name another volume.
        else:
            volume["metadata"]["name"] = free_volume_name(survey.seen, name_of(volume))
        return volume, pair.claim or claim
    if pair.claim_ref and pair.volume_ref and phase_of(pair.claim) == "Lost":
        raise Refused(
            f"Its volume {pair.volume_ref.name} is gone, and the journal has no copy. If the disk is still there, "
            "adopt gives a cloud disk its PV back; for other storage, create a volume of that name, on Retain, and run "
            "again. If it has a snapshot of ours, restore it.",
            Command("restore", claims=pair.claim_ref.full_name, allow_downtime=True),
        )
    return None


def _plain_goal(survey: Survey, target: Target, volume: Obj, claim: Obj | None) -> Goal:
    pair, prior = target.pair, target.prior
    name = target.desired.to_claim or (pair.claim_ref.full_name if pair.claim_ref else "")
    if name and not all(name.partition("/")):
        raise Refused(
            f"Its claimRef, {name}, lacks a namespace or a name. Set lifeboat_to_claim to the claim it is for."
        )
    goal = Goal(pair, target.desired, volume, claim, volume_manifest(survey.seen, volume), name)
    if prior:
        goal.entry, goal.token, goal.sharers = prior.entry, prior.token, prior.sharers
        if prior.is_begun:
            goal.is_begun, goal.saved_in, goal.secrets = True, prior.saved_in, prior.secrets
            goal.is_overwritten, goal.kept_as = prior.is_overwritten, prior.kept_as
        goal.new_claim = prior.new_claim if goal.target == prior.target else None
        # Pods that have run since may have written to the disk, so a snapshot from before is no longer final.
        ran = pair.claim_ref is not None and bool(pods_using(survey.seen, {pair.claim_ref}))
        goal.attempt = prior.attempt + ran
    goal.token = goal.token or token_for(goal)
    return goal


def _add_changes(survey: Survey, target: Target, goal: Goal, plan: Plan) -> DiskWork:
    desired = goal.desired
    if desired.previous:
        if target.refused:
            raise target.refused
        same_disk = desired.previous_is_same_disk
        mark(goal, "previous", volume_manifest(survey.seen, desired.previous), offline=not same_disk)
        require_sound_earlier_disk(survey, goal, plan.notes)
        return DiskWork(survey.disk_of(goal.volume) if goal.volume and not same_disk else None)
    if desired.to_node:
        repin(survey, target, goal)
    elif replace(desired, snapshot="").changes_something:
        refuse_if_stranded(survey, goal)
    if desired.to_csi:
        convert_to_csi(survey, target, goal, plan)
    disk = plan_disk(survey, target, goal, plan)
    if goal.target:
        repair_affinity(survey, goal)
    return disk


def _as_leftover(survey: Survey, pair: Pair) -> Finding | None:
    if pair.volume and pair.is_released and pins_of(pair.volume) and has_lost_its_node(pair.volume, survey.nodes):
        return leftover(pair, Ref.of(PV, pair.volume), pair.volume)
    return None


def _as_released(survey: Survey, volume: Obj) -> list[Finding]:
    if volume_phase(volume) not in ("Released", "Failed"):
        return []
    ref = Ref.of(PV, volume)
    if newer := newer_pair(survey.seen, reserved_for(volume)):
        return [superseded(ref, newer)]
    detail = f"No claim waits for it, so it is left {volume_phase(volume)}, on Retain. Name it to get its claim back."
    return [Finding(f"pv_{volume_phase(volume).lower()}", "warning", ref, detail, Command("recover", volumes=ref.name))]
