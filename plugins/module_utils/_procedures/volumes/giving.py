"""Which goals give a PVC a disk that it does not have, and so must pass `_resources/volumes/giving.py`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..._cloud.handles import point_at
from ..._cloud.model import Disk
from ..._engine.plan import Job, Stage, Step
from ..._engine.report import Refusal
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating, name_of, uid_of
from ..._resources.topology.csi import PROVISIONED_BY
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.giving import Handover, obstacles
from ..._resources.volumes.pairs import original_policy, reserved_for, reserved_uid
from ..._resources.volumes.sharing import is_same_disk, source_of
from .goal import Goal
from .live import swaps_live
from .needs import Repair
from .replaced import KEPT_AS, keeper_to_create, keeps_the_disk_that_leaves, volumes_to_retire
from .survey import Survey

_STAGE = "Check the disks once more"


def refused_handovers(survey: Survey, repairs: list[Repair]) -> dict[Goal, Refusal]:
    """The goals whose disk must not be given to their PVC. This reads nothing for a PVC that keeps its disk."""
    wanted: list[tuple[Goal, Handover]] = []
    for repair in repairs:
        goal = repair.goal
        if _gets_its_own_disk(goal):
            wanted.append((goal, _own_disk(survey, repair)))
        elif goal.pair.volume and goal.holder:
            others = set(survey.volumes_by_disk.on_disk_of(goal.pair.volume)) - {goal.volume_ref.name}
            goal.sharers = tuple(sorted(others))
        if _gets_another_disk(goal):
            wanted.append((goal, replace(_other_disk(survey, goal), is_unmade=_is_yet_to_be_made(goal))))
    wanted += _restored_earlier(survey, repairs)
    disks = survey.request.disks or survey.request.disks_to_check
    found = obstacles(survey.seen, disks, [handover for _, handover in wanted])
    return {goal: refusal for (goal, _), refusal in zip(wanted, found, strict=True) if refusal}


def _restored_earlier(survey: Survey, repairs: list[Repair]) -> list[tuple[Goal, Handover]]:
    """The disks that a failed run has made, and that this one would find and use."""
    disks, found = survey.request.disks, []
    restores = {each.goal: each.disk.restore for each in repairs if each.disk.restore}
    if disks is None:
        return []
    for goal, disk in zip(restores, disks.clouds.each(disks.clouds.find_restored, restores.values()), strict=True):
        # A look-up that fails here is the restore's to report.
        if isinstance(disk, Disk):
            found.append((goal, replace(_other_disk(survey, goal), volume=point_at(goal.new_volume, disk))))
    return found


def look_before_binding(survey: Survey, repairs: list[Repair]) -> Stage:
    """For the repairs with no downtime, which come next."""
    due = [(each.goal, partial(_own_disk, survey, each)) for each in repairs if _gets_its_own_disk(each.goal)]
    due += [
        (each.goal, partial(_other_disk, survey, each.goal))
        for each in repairs
        if _gets_another_disk(each.goal) and not each.goal.offline_change_is_due
    ]
    steps = survey.last_look.steps([handover for _, handover in due])
    return Stage(_STAGE, [Job(goal.subjects, [step]) for (goal, _), step in zip(due, steps, strict=True)])


def look_before_stopping(survey: Survey, repairs: list[Repair]) -> Stage:
    """For the disks that have just been restored, which can take an hour."""
    goals = [each.goal for each in repairs if each.disk.early and _is_yet_to_be_made(each.goal)]
    steps = survey.last_look.steps([partial(_other_disk, survey, goal) for goal in goals])
    return Stage(_STAGE, [Job(goal.subjects, [step]) for goal, step in zip(goals, steps, strict=True)])


def look_before_swapping(survey: Survey, repairs: list[Repair]) -> list[Step]:
    """For PVCs whose pods have stopped. All are checked before any is changed, so that a pod gets all or none."""
    handovers = []
    for repair in repairs:
        if _gets_another_disk(repair.goal):
            handovers.append(partial(_other_disk, survey, repair.goal))
        elif _gets_its_own_disk(repair.goal):
            handovers.append(partial(_own_disk, survey, repair))
    return survey.last_look.steps(handovers)


def _gets_another_disk(goal: Goal) -> bool:
    """Whether its PV is yet to be put on another disk, or on another node's."""
    if not goal.change_is_due or goal.refills:
        return False
    return goal.change == "disk" or (goal.volume is not None and not is_same_disk(goal.volume, goal.new_volume))


def _is_yet_to_be_made(goal: Goal) -> bool:
    return goal.change == "disk" and not goal.is_committed


def _gets_its_own_disk(goal: Goal) -> bool:
    """Whether the disk that its PV has, or had, goes to a PVC that does not have it now."""
    volume, holder = goal.pair.volume, goal.holder
    if goal.target_ref is None:
        return False
    if _gets_another_disk(goal):
        # A PV that is absent may first come back as it was.
        return volume is None and goal.offline_change_is_due and swaps_live(goal)
    if volume is None or holder is None or goal.target_ref != goal.pair.claim_ref:
        return True
    if reserved_uid(volume) == uid_of(holder):
        return False
    # The PV of a PVC that is on its way out is reserved by name alone, to keep it safe.
    return not (reserved_for(volume) == goal.target_ref and (is_terminating(holder) or goal.pair.why_condemned))


def _own_disk(survey: Survey, repair: Repair) -> Handover:
    goal = repair.goal
    volume = goal.volume if goal.volume and _gets_another_disk(goal) else goal.new_volume
    is_made = repair.disk.early is not None or goal.refills
    handover = Handover(volume, goal.target_ref, goal.pair.claim_ref, is_made=is_made)
    if goal.change == "previous" and not _gets_another_disk(goal):
        handover = replace(handover, retired=volumes_to_retire(survey, goal))
    if goal.pair.volume is None and goal.volume and _is_erased_when_asked(goal.volume):
        handover = replace(handover, copy_of=uid_of(goal.volume))
    beside = set() if goal.desired.to_claim else set(goal.sharers)
    if "hostPath" in volume["spec"]:
        # An application may give several of its PVCs one folder, and these all come back together.
        for name in survey.volumes_by_disk.on_disk_of(volume):
            others = survey.targets_by_subject[replace(goal.volume_ref, name=name)]
            if any(other.named and not other.pair.is_bound for other in others):
                beside.add(name)
    return replace(handover, beside=frozenset(beside))


def _is_erased_when_asked(volume: Obj) -> bool:
    """A teardown deletes any other PV and leaves its disk."""
    is_provisioned = PROVISIONED_BY in annotations_of(volume)
    return is_provisioned and original_policy(volume) != "Retain" and not is_terminating(volume)


def _other_disk(survey: Survey, goal: Goal) -> Handover:
    return Handover(
        goal.new_volume,
        goal.target_ref,
        changes_disk=True,
        replaces=goal.pair.volume if goal.change == "disk" or keeps_the_disk_that_leaves(goal) else None,
        retired=volumes_to_retire(survey, goal),
        is_made=_is_yet_to_be_made(goal),
        proof=_proof(survey, goal),
    )


def _proof(survey: Survey, goal: Goal) -> Obj | None:
    """The PV that would show that the other disk exists, if the PVC gives up its data for that disk."""
    leaving, target = goal.pair.volume, goal.target_ref
    if goal.change != "previous" or leaving is None or target is None:
        return None
    is_replacement = keeps_the_disk_that_leaves(goal) or KEPT_AS in annotations_of(leaving)
    if source_of(leaving) == source_of(goal.new_volume) and not is_replacement:
        return None  # Only its node changes, and the user has said that the data moves with it.
    if _is_about_to_be_kept(survey, goal.volume_ref, goal.new_volume):
        return None
    return keeper_to_create(survey, goal.new_volume, target)


def _is_about_to_be_kept(survey: Survey, ref: Ref, volume: Obj) -> bool:
    """A rollback first finishes a half-done replacement, which check mode cannot, and that gives this disk its PV."""
    for rebind in RebindEntry.in_journal(survey.seen.unfinished, "open"):
        left = rebind.volume
        if left and name_of(left) == ref.name and is_same_disk(left, volume):
            return KEPT_AS in annotations_of(rebind.new_volume)
    return False
