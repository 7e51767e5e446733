"""The whole plan of a repair: snapshots, live repairs, repairs with the pods stopped, and policies."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

from ..._cloud.clouds import unwrap
from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import DamagedRecord
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._errors import BadInput, LifeboatError
from ..._kube.errors import Forbidden, KubeError
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, is_terminating
from ..._resources.checkpoints.model import way_back
from ..._resources.disks.disks import Disks
from ..._resources.disks.findings import disk_findings
from ..._resources.managers.records import BY_REPAIR
from ..._resources.volumes.attachments import node_of
from ..._resources.volumes.operator_claims import made_without_copy
from ..._resources.volumes.pairs import Pair, may_be_erasing, original_policy, policy_of
from ..._resources.workloads.users import pods_using
from ..disks.snapshots import Wanted, plan_snapshots
from ..pauses.pause import open_pauses
from ..pauses.pause_managers import ManagerPauses
from ..pauses.resume import resume_jobs
from ..pauses.stop import Stop, group_by_user, name_broken_budgets
from .afterwards import checkpoint_new_disks
from .attachments import removal_step
from .consent import objections
from .dead_nodes import contradicted, unsafe_to_free
from .deleter import provisioner_step
from .freeing import Freeing
from .giving import look_before_binding, look_before_stopping, refused_handovers
from .goal import Goal
from .hold import leftover_holds
from .live import live_stages, require_safe_swap
from .managers import managed_objects, manager_policy, pause_managers, restored_in_part
from .namespaces import namespace_stage
from .needs import Repair, repair_for, swap_only
from .offline import note_moves, offline_job, rehearsal_job
from .precaution import checkpoint_snapshots
from .put_back import put_back_step
from .replaced import keeper_jobs, require_unused_keeper
from .survey import Survey, Target
from .together import Together


@dataclass
class RepairPlan(Plan):
    repairs: list[Repair] = field(default_factory=list)
    # Pairs that need work, whether it is planned or refused.
    troubled: list[Pair] = field(default_factory=list)
    # The summaries of the checkpoints that it reads, and of those that it has written by now.
    checkpoints: list[Obj] = field(default_factory=list)
    # The first of its stages that needs the pods stopped.
    offline_stage: Stage | None = None


def plan_repairs(survey: Survey) -> RepairPlan:
    for kind in (PV, PVC):
        survey.seen.list(kind)  # Retain makes do with part of them. A repair must see every rival for a PV.
    refusals = contradicted(survey)
    while True:
        # A node that is refused is not freed, so no repair may count on that.
        dead = survey.request.dead_nodes - {refusal.target.name for refusal in refusals}
        survey = Survey(survey.seen, replace(survey.request, dead_nodes=dead), survey.targets)
        plan = _plan(survey)
        if not (unsafe := unsafe_to_free(survey, [repair.goal for repair in plan.repairs])):
            plan.refusals[:0] = refusals
            return plan
        refusals += unsafe


def _plan(survey: Survey) -> RepairPlan:
    plan = RepairPlan()
    volumes = [target.pair.volume for target in survey.targets if target.pair.volume]
    if disks := survey.request.disks:
        plan.findings += [found for found in disk_findings(disks, volumes) if found.code == "disk_unknown"]
    for target in survey.targets:
        _decide(survey, target, plan)
    _refuse_taken_disks(survey, plan)
    snapshots = _add_snapshots(survey, plan)
    in_part = restored_in_part(survey, [each.goal for each in plan.repairs])
    plan.refusals += in_part.values()
    _drop(survey, plan, set(in_part))
    together = Together(survey, plan, plan.checkpoints)
    _drop(survey, plan, together.refuse_mixes([each.goal for each in plan.repairs]))
    plan.stages.append(Stage("Remove stuck attachments", _attachment_jobs(survey, plan)))
    managers = ManagerPauses(survey.seen, BY_REPAIR)
    stopping = _groups_to_stop(survey, plan, managers, together.groups)
    early = [Job(each.goal.subjects, [each.disk.early]) for each in plan.repairs if each.disk.early]
    if disks:
        early += _warm_up_jobs(disks, stopping, snapshots)
    plan.notes += name_broken_budgets(survey.seen, [stop for _, stop in stopping])
    offline = []
    for repairs, stop in stopping:
        around = together.steps([each.goal for each in repairs], stop)
        offline.append((offline_job(survey, repairs, stop, around), stop))
    freeing = Freeing(survey, offline)
    plan.troubled += freeing.pairs
    restored = [each.goal for each in plan.repairs if each.goal.desired.snapshot]
    stopped = {claim for _, stop in stopping for claim in stop.claims}
    plan.offline_stage = Stage("Repair with the pods stopped", freeing.offline)
    run = None if survey.request.only_disks else survey.request.run
    plan.stages += [
        namespace_stage(survey.seen, filter(None, (goal.target_ref for goal in restored if not goal.pair.claim))),
        Stage("Wait for provisioners", _provisioner_jobs(survey, plan)),
        look_before_binding(survey, plan.repairs),
        *live_stages(survey, [repair.goal for repair in plan.repairs]),
        Stage("Rehearse", [rehearsal_job(repairs, stop) for repairs, stop in stopping]),
        Stage("Prepare disks", early),
        look_before_stopping(survey, plan.repairs),
        managers.stage,
        *freeing.before,
        plan.offline_stage,
        freeing.after,
        Stage(
            "Keep the other disk", [job for each in plan.repairs for job in keeper_jobs(survey, each.goal, plan.notes)]
        ),
        *checkpoint_snapshots(survey, snapshots, (each.goal for each in plan.repairs), plan.checkpoints),
        *checkpoint_new_disks(run, (each.goal for each in plan.repairs), plan.checkpoints),
        Stage("Remove scaffolds", _after_restore_jobs(survey.request.disks, restored)),
        leftover_holds(survey.seen, (each.pair for each in survey.targets if each.pair.claim_ref not in stopped)),
        Stage("Resume", _resume_jobs(survey, plan, [*freeing.offline, *freeing.jobs])),
        Stage("Put policies back", [*_policy_jobs(plan), *_bystander_policy_jobs(stopping)]),
        managers.resume_stage(_chosen(survey)),
    ]
    plan.notes += managers.notes + freeing.notes
    return plan


def _decide(survey: Survey, target: Target, plan: RepairPlan) -> None:
    if target.note:
        plan.notes.append(target.note)
    if target.prior and target.prior.is_outdated:
        plan.stages.append(Stage("Drop outdated records", [_dropping_job(target.prior)]))
        return
    if target.pair.why_condemned and not target.desired.to_claim:
        plan.refusals.append(_refusal_of_condemned(survey, target.pair))
        plan.troubled.append(target.pair)
        if not (is_terminating(target.pair.volume) or target.prior):
            return
    try:
        repair = repair_for(survey, target, plan)
        if repair is None:
            _note_policy(target, plan)
            if target.pair.claim and target.pair.volume and survey.is_stranded(target.pair.volume):
                plan.troubled.append(target.pair)  # The usual cure by hand is to delete its PVC.
            return
        require_safe_swap(survey, repair.goal)
        require_unused_keeper(survey, repair.goal)
        plan.repairs.append(repair)
        if repair.goal.new_claim and not (repair.goal.holder or repair.goal.claim):
            plan.notes.append(made_without_copy(repair.goal.new_claim))
    except (KubeError, DamagedRecord):
        raise  # What could not be read may matter to every target.
    except LifeboatError as error:
        detail = str(error)
        if target.prior:
            drop = Command("rollback", operation=target.prior.entry.operation, state="abandoned")
            detail += f" If you have finished this repair by hand, drop its record: `{drop}`"
        plan.refusals.append(Refusal(target.pair.subjects[0], detail, getattr(error, "next_step", "")))
    plan.troubled.append(target.pair)


def _refuse_taken_disks(survey: Survey, plan: RepairPlan) -> None:
    refused = refused_handovers(survey, plan.repairs)
    plan.repairs = [repair for repair in plan.repairs if repair.goal not in refused]
    for goal, refusal in refused.items():
        if goal.entry.record:
            drop = Command("rollback", operation=goal.entry.operation, state="abandoned")
            refusal = replace(refusal, detail=f"{refusal.detail} To give this repair up, drop its record: `{drop}`")
        plan.refusals.append(refusal)


def _refusal_of_condemned(survey: Survey, pair: Pair) -> Refusal:
    claim, volume = pair.subjects
    detail = (
        f"It will be deleted, and that cannot be stopped: {pair.why_condemned}. Its PV {volume.name} is on Retain. "
        "Once it has gone and its namespace exists, naming the PV brings it back."
    )
    if _is_in_dying_namespace(survey, claim):
        return Refusal(claim, detail, way_back(claim.namespace))
    return Refusal(claim, detail, Command("recover", volumes=volume.name))


def _is_in_dying_namespace(survey: Survey, claim: Ref) -> bool:
    try:
        return is_terminating(survey.seen.read(Ref(NAMESPACE, "", claim.namespace)))
    except Forbidden:
        return False


def _note_policy(target: Target, plan: RepairPlan) -> None:
    volume = target.pair.volume
    if target.desired.restore_policy and volume and original_policy(volume) != policy_of(volume):
        plan.notes.append(
            "Volumes that need no repair stay on Retain. rollback or k8s_pv_retain puts their policy back."
        )


def _dropping_job(goal: Goal) -> Job:
    detail = f"Drop the unfinished repair of operation {goal.entry.operation}: this is no longer its volume"
    step = Step("drop_entry", goal.volume_ref, detail, lambda context: context.journal.close([goal.entry], "cancelled"))
    return Job((goal.volume_ref,), [step])


def _add_snapshots(survey: Survey, plan: RepairPlan) -> dict[Ref, Wanted]:
    """Not for a volume that is absent, which must not wait, nor for a disk that is about to be left behind."""
    request = survey.request
    if not request.snapshot:
        return {}
    if request.disks is None:
        if request.naming.is_required and plan.repairs:
            raise BadInput(f"The snapshot {request.naming.name!r} cannot be taken: lifeboat_cloud is false. Unset one.")
        return {}
    goals = [
        repair.goal
        for repair in plan.repairs
        if repair.disk.state
        and repair.goal.pair.volume
        and not (repair.disk.early or repair.disk.refill or _is_under_way(repair))
    ]
    states = request.disks.sources(goal.pair.volume for goal in goals if goal.pair.volume)
    wanted = {
        goal.volume_ref: Wanted(goal.subjects, states[goal.volume_ref.name], goal.holder or goal.claim)
        for goal in goals
    }
    snapshots = plan_snapshots(request.disks, list(wanted.values()), request.naming, "captured")
    way_past = "mend that, or go on without a snapshot: the same command with -e lifeboat_snapshot=false"
    plan.refusals += [replace(each, next=way_past) if each.target.kind == PV else each for each in snapshots.refusals]
    refused = {refusal.target for refusal in snapshots.refusals}
    plan.repairs = [repair for repair in plan.repairs if repair.goal.volume_ref not in refused]
    plan.stages += snapshots.stages
    plan.notes += snapshots.notes
    return wanted


def _is_under_way(repair: Repair) -> bool:
    """A resumed repair whose volume object or claim is already new has had its snapshot."""
    goal = repair.goal
    return bool(goal.entry.record) and not (goal.needs_stop or is_terminating(goal.pair.volume) or goal.change_is_due)


def _attachment_jobs(survey: Survey, plan: RepairPlan) -> list[Job]:
    jobs = []
    for pair in {target.pair.volume_ref: target.pair for target in survey.targets}.values():
        for stuck in survey.stuck[pair.volume_ref.name] if pair.volume_ref else ():
            if node_of(stuck.attachment) in survey.request.dead_nodes:
                continue  # The taint ends it.
            state = survey.disk_of(pair.volume) if pair.volume else None
            attached = state.disk.attached if state and state.disk else None
            detached = attached is False or (state is not None and state.status == "missing")
            pods = pods_using(survey.seen, {pair.claim_ref} if pair.claim_ref else set())
            wanted = any(pod["spec"].get("nodeName") == node_of(stuck.attachment) for pod in pods)
            if not stuck.node_is_gone and wanted and not is_terminating(stuck.attachment):
                continue  # It would be made again at once: the cause is elsewhere.
            plan.troubled.append(pair)
            step = removal_step(stuck, is_detached=detached)
            if detached or (stuck.node_is_gone and not attached):
                jobs.append(Job((step.target, *pair.subjects), [step]))
            else:
                doubt = "the cloud says that the disk is attached" if attached else "no cloud confirms a detach"
                detail = f"{stuck.cause} It is kept: {doubt}, so the disk may be in use there."
                plan.refusals.append(Refusal(step.target, detail, "detach the disk or remove the node, and run again"))
    return jobs


def _provisioner_jobs(survey: Survey, plan: RepairPlan) -> list[Job]:
    goals = () if survey.request.force else (repair.goal for repair in plan.repairs if repair.goal.pair.is_released)
    return [
        Job(goal.subjects, [provisioner_step(goal.pair.volume)])
        for goal in goals
        if goal.pair.volume and may_be_erasing(goal.pair.volume)
    ]


def _groups_to_stop(
    survey: Survey, plan: RepairPlan, managers: ManagerPauses, joined: list[set[Ref]]
) -> list[tuple[list[Repair], Stop]]:
    """A group that is refused keeps only the swaps that make its volumes stay."""
    by_claim = {repair.goal.pair.claim_ref or repair.goal.volume_ref: repair for repair in plan.repairs}
    claims = {claim for claim, repair in by_claim.items() if repair.goal.needs_stop and claim.namespace}
    if not claims:
        return []
    if survey.request.only_disks:
        return _groups_that_are_stopped({claim: by_claim[claim] for claim in sorted(claims, key=str)})
    paused = open_pauses(survey.seen.unfinished, BY_REPAIR)
    repaired = {ref for repair in plan.repairs for ref in repair.goal.subjects}
    groups, dropped = [], []
    policy = manager_policy(survey, [by_claim[claim].goal for claim in claims])
    for group, users in group_by_user(survey.seen, claims, paused, policy, joined):
        repairs = [by_claim[claim] for claim in sorted(group, key=str)]
        stop = Stop.plan(survey.seen, group, users, paused, BY_REPAIR, policy)
        goals = [repair.goal for repair in repairs]
        chain = managers.chain_above(managed_objects(survey.seen, goals, stop, policy), policy)
        if refusals := objections(survey, goals, stop, repaired, chain):
            plan.refusals += refusals
            dropped += goals
        else:
            groups.append((repairs, stop))
            pause_managers(managers, chain, goals)
    _drop(survey, plan, set(dropped))
    return groups


def _groups_that_are_stopped(repairs: dict[Ref, Repair]) -> list[tuple[list[Repair], Stop]]:
    """Let the disks change side by side. The folders of a namespace are filled together, with all their PVs absent."""
    groups: dict[Ref | str, list[Ref]] = {}
    for claim, repair in repairs.items():
        groups.setdefault(claim.namespace if repair.goal.refills else claim, []).append(claim)
    return [([repairs[claim] for claim in claims], Stop(frozenset(claims), [], [])) for claims in groups.values()]


def _drop(survey: Survey, plan: RepairPlan, refused: set[Goal]) -> None:
    """Take these goals out of the plan, but for the swaps that make their PVs stay."""
    swaps = [swap_only(survey, repair.goal) for repair in plan.repairs if repair.goal in refused]
    plan.repairs = [*(repair for repair in plan.repairs if repair.goal not in refused), *filter(None, swaps)]


def _warm_up_jobs(disks: Disks, stopping: list[tuple[list[Repair], Stop]], snapshots: dict[Ref, Wanted]) -> list[Job]:
    """Snapshots are incremental: once the early one is uploaded, the final one has little left to copy.

    And a PVC cannot go until its VolumeSnapshot is ready.
    """

    def wait(wanted: Wanted, context: Context) -> None:
        if wanted.snapshot:
            unwrap(disks.clouds.wait([wanted.snapshot], "ready", progress=context.progress)[0])

    jobs = []
    for repairs, stop in stopping:
        for repair in repairs:
            ref = repair.goal.volume_ref
            wanted = snapshots.get(ref)
            if wanted is None or wanted.state.ref is None:
                continue
            holds_claim = repair.goal.holder_must_go and disks.traits(wanted.state.ref.cloud).snapshots_claims
            if holds_claim or (repair.disk.zone and stop.pods):
                step = Step("wait_snapshot", ref, "Wait for the upload", partial(wait, wanted), writes=False)
                jobs.append(Job(wanted.subjects, [step]))
    return jobs


def _after_restore_jobs(disks: Disks | None, restored: list[Goal]) -> list[Job]:
    """Return the jobs with which the providers clean up, once the PVs name their restored disks."""
    if disks is None:
        return []
    jobs = []
    for goal in restored:
        cloud = disks.clouds.cloud_of_snapshot_id(goal.desired.snapshot)
        if cloud and (steps := disks.traits(cloud).steps_after_restore(goal.volume_ref)):
            jobs.append(Job(goal.subjects, steps, [goal.written()]))
    return jobs


def _chosen(survey: Survey) -> set[Ref]:
    """Return the PVs and PVCs whose pods and managers are this plan's to resume."""
    if survey.request.only_disks:
        return set()
    return {ref for target in survey.targets for ref in (target.prior or target.pair).subjects}


def _resume_jobs(survey: Survey, plan: RepairPlan, offline: list[Job]) -> list[Job]:
    """For what an earlier run stopped, and whose claims need no more than this plan's other stages."""
    chosen = _chosen(survey)
    handled = {entry.id for job in offline for entry in job.entries}
    paused = open_pauses(survey.seen.unfinished, BY_REPAIR)
    entries = [entry for entry in paused if entry.id not in handled and chosen.intersection(entry.subjects)]
    note_moves(entries, [repair.goal for repair in plan.repairs])
    return resume_jobs(entries)


def _policy_jobs(plan: RepairPlan) -> list[Job]:
    goals = (repair.goal for repair in plan.repairs if repair.goal.desired.restore_policy and repair.goal.target)
    return [
        Job(goal.subjects, [put_back_step(goal.volume_ref, policy)], [goal.written()])
        for goal in goals
        if (policy := original_policy(goal.new_volume)) != "Retain"
    ]


def _bystander_policy_jobs(stopping: list[tuple[list[Repair], Stop]]) -> list[Job]:
    """For the PVs that went on Retain only because their replicas stopped too."""
    return [
        Job(pair.subjects, [replace(put_back_step(pair.volume_ref, policy_of(pair.volume)), needs_approval=False)])
        for repairs, stop in stopping
        if all(repair.goal.desired.restore_policy for repair in repairs)
        for pair in stop.exposed
        if pair.volume and pair.volume_ref
    ]
