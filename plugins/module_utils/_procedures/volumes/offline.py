"""The job that stops the users of some claims, changes the volumes or claims, and starts the users again."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.letting_go import causing, deleting, removing
from ..._engine.plan import Job, Outcome, Step
from ..._engine.recreate import rehearse
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import PV, PVC, Kind
from ..._kube.objects import Obj, Ref, annotations_of, format_time, is_terminating, namespace_of
from ..._resources.volumes.pairs import can_be_released, volume_name_of
from ..pauses.resume import note_move, resume_steps
from ..pauses.stop import Stop
from .attachments import detach_step, removal_step_for_missing_disk
from .binding import Binding, bind, point, verify, wait_until_gone
from .giving import look_before_swapping
from .goal import RESTORED_AT, Goal
from .hold import hold_step, release, release_step, releasing
from .live import bind_step, swap_steps, verify_step, what_changes
from .needs import Repair
from .new_disk import copy_steps, require_cloud
from .refilling import Refilling
from .survey import Survey
from .swap import SWAP_NEEDS, essence, swap
from .together import AroundSwaps
from .writes import stamped


def offline_job(survey: Survey, repairs: list[Repair], stop: Stop, around: AroundSwaps) -> Job:
    goals = [repair.goal for repair in repairs]
    note_moves(stop.entries, goals)
    resume, leaving = resume_steps(stop.entries), [goal for goal in goals if is_terminating(goal.holder)]
    steps = [
        *around.before_stopping,
        hold_step(stop.claims),
        *stop.steps(partial(_while_stopping, leaving), (*causing(*stop.claims), *releasing(stop.claims))),
        *(step for goal in goals if goal.restarts for step in _restart_steps(survey, goal)),
        *_volume_steps(survey, repairs, stop, around.before_swapping),
        *(step for goal in goals for step in _deletion_steps(goal)),
        release_step(stop.claims),
        *(step for goal in goals for step in _claim_steps(goal)),
        *resume,
    ]
    salvage = [Step("salvage", goal.volume_ref, "Make it safe", partial(_salvage, goal)) for goal in goals]
    subjects = dict.fromkeys(
        (*(ref for goal in goals for ref in goal.subjects), *sorted(stop.claims_let_go, key=str)),
    )
    return Job(
        tuple(subjects),
        steps,
        [*(goal.written() for goal in goals), *stop.entries],
        [release_step(stop.claims), *around.on_failure, *salvage, *resume],
    )


def split_at_the_wait(job: Job) -> tuple[Job, Job]:
    """The part of an offline job that tells the pods to stop, and the rest."""
    first = next(position for position, step in enumerate(job.steps) if step.action == "wait")
    return replace(job, steps=job.steps[:first]), replace(job, steps=job.steps[first:])


def note_moves(pauses: list[Entry], goals: list[Goal]) -> None:
    for goal in goals:
        if goal.desired.to_claim and goal.claim and goal.target_ref:
            for entry in pauses:
                note_move(entry, Ref.of(PVC, goal.claim), goal.target_ref)


def rehearsal_job(repairs: list[Repair], stop: Stop) -> Job:
    """A job of its own: if it fails, the real one never starts, and its journal entries are dropped."""

    def step(kind: Kind, manifest: Obj, replaces: bool = True) -> Step:
        apply = partial(rehearse, kind=kind, manifest=manifest, replaces=replaces)
        return Step("check", Ref.of(kind, manifest), "Rehearse its creation", apply, writes=False)

    goals = [repair.goal for repair in repairs]
    steps = [step(PV, goal.new_volume) for goal in goals if goal.offline_change_is_due]
    steps += [step(PVC, g.new_claim, namespace_of(g.new_claim) == stop.namespace) for g in goals if g.new_claim]
    steps += [*stop.rehearsals(), *Refilling(repairs, stop).rehearsals()]
    return Job(tuple(ref for goal in goals for ref in goal.subjects), steps)


def _while_stopping(goals: list[Goal], context: Context) -> None:
    """Reserve a PV as soon as its PVC has gone, so that one which a controller makes in its place gets the same."""
    release([Ref.of(PVC, goal.holder) for goal in goals if goal.holder], context, only_when_stopped=True)
    for goal in list(goals):
        if goal.holder and goal.target_ref and context.client.get_same(Ref.of(PVC, goal.holder)) is None:
            point(context, goal.volume_ref, goal.target_ref)
            goals.remove(goal)


def _volume_steps(survey: Survey, repairs: list[Repair], stop: Stop, before_swapping: list[Step]) -> list[Step]:
    detach, snapshots, disks, swaps, checks = [], [], [], [], []
    refilling = Refilling(repairs, stop)
    # The PVs that are absent come back last, since until then no pod can start on any of its disks.
    for repair in sorted(repairs, key=lambda each: each.goal.refills):
        goal, ref = repair.goal, repair.goal.volume_ref
        if not goal.offline_change_is_due:
            continue
        # Detached means unmounted, so a snapshot taken after it holds the last write.
        before, after = steps_around_the_swap(survey, repair)
        detach += before
        checks += after
        if repair.disk.zone:
            snapshot, disk = copy_steps(require_cloud(survey), goal, repair.disk, stop)
            snapshots.append(snapshot)
            disks.append(disk)
        detail = f"Re-create it {what_changes(goal)}"
        swaps.append(
            Step("swap_volume", ref, detail, partial(_swap_stopped, goal, stop), SWAP_NEEDS, lets_go=removing(ref))
        )
    preparing = [*detach, *snapshots, *disks, *refilling.keeping(), *look_before_swapping(survey, repairs)]
    return [*preparing, *before_swapping, *refilling.filling(), *swaps, *checks]


def _swap_stopped(goal: Goal, stop: Stop, context: Context) -> None:
    old = context.client.get(goal.volume_ref)
    # A pod that was started while the PV was absent has been waiting, and gets whole files.
    if old or not goal.refills:
        stop.require_stopped(context)
    if old and goal.volume and essence(old) != essence(goal.volume):
        raise LifeboatError("It changed while the repair was being prepared. Run the same command again.")
    goal.ready = True
    if goal.desired.snapshot:
        annotations_of(goal.new_volume)[RESTORED_AT] = format_time(context.client.now())
    context.journal.save([goal.written()])
    holder = context.client.get_same(Ref.of(PVC, goal.holder)) if goal.holder else None
    manifest = stamped(goal.new_volume, context.client.now())
    swap(context, old, Binding(manifest, Ref.of(PVC, holder) if holder else goal.target_ref))


def _restart_steps(survey: Survey, goal: Goal) -> list[Step]:
    """The attacher needs the PV to detach, and the next pod must not find the attachment that is going."""
    return [*(swap_steps(survey, goal, then=[]) if goal.pair.volume is None else ()), detach_step(goal.volume_ref)]


def _deletion_steps(goal: Goal) -> list[Step]:
    holder = goal.holder
    if holder is None or not goal.holder_must_go or is_terminating(holder):
        return []
    old, detail = Ref.of(PVC, holder), f"Delete it; its volume goes to {goal.target}"
    needs = may("get delete", PVC, old.namespace)
    return [Step("delete_claim", old, detail, lambda c: c.client.delete(PVC, holder), needs, lets_go=deleting(old))]


def _claim_steps(goal: Goal) -> list[Step]:
    target, holder, steps = goal.target_ref, goal.holder, []
    if target is None:
        return []
    if holder and goal.holder_must_go:
        old = Ref.of(PVC, holder)
        steps.append(Step("wait", old, "Wait for it to go", partial(wait_until_gone, old), writes=False))
    if holder is None or goal.holder_must_go:
        steps.append(bind_step(goal, target, creates=True))
    return [*steps, verify_step(goal.volume_ref, target)]


def _salvage(goal: Goal, context: Context) -> Outcome:
    """After a failure: give a volume whose claim has gone a claim again, and drop a change that was not begun."""
    old = Ref.of(PVC, goal.holder) if goal.holder else None
    holder = context.client.get_same(old) if old else None
    volume = context.client.get(goal.volume_ref)
    if old and holder is None and volume and goal.target_ref:
        outcome = bind(goal.volume_ref, goal.target_ref, goal.new_claim, context)
        verify(goal.volume_ref, goal.target_ref, context)
        return replace(outcome, detail=f"Its claim had gone, and is back as {goal.target}")
    if _is_untouched(goal, volume, holder) and not goal.is_begun:
        context.journal.close([goal.entry], "cancelled")
        return Outcome("It is as it was, and the change is dropped", changed=False)
    if goal.is_overwritten and volume is None:
        detail = "It stays absent until its files are whole, so that no pod starts. The same command goes on from here"
        return Outcome(detail, changed=False)
    state = "" if can_be_released(volume) else "Its data is safe. "
    return Outcome(f"{state}It is in the journal, and the same command goes on from here", changed=False)


def _is_untouched(goal: Goal, volume: Obj | None, holder: Obj | None) -> bool:
    intact = volume is not None and not is_terminating(volume) and not goal.has_changed(volume)
    return intact and volume_name_of(holder) == goal.volume_ref.name and not is_terminating(holder)


def steps_around_the_swap(survey: Survey, repair: Repair) -> tuple[list[Step], list[Step]]:
    """Return the steps for before the swap, once the pods have stopped, and those for after it."""
    volume, state, disks = repair.goal.volume_ref, repair.disk.state, survey.request.disks
    removals = []
    if disks and state and state.status == "missing" and state.ref:
        for attachment in survey.attachments[volume.name]:
            removals.append(removal_step_for_missing_disk(attachment, partial(disks.is_missing_now, state.ref)))
    if not removals:
        return [detach_step(volume)], []
    # A controller that lags can create a removed attachment again. Its detach would then hit the new disk.
    return [*removals, detach_step(volume)], [detach_step(volume, "Make sure that no attachment has come back")]
