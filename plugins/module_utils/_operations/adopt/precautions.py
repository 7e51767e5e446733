"""What an adoption does in the cloud: a snapshot of a disk that a pod might format, and the disks' new marks."""

from __future__ import annotations

from ..._cloud.marks import marks_of
from ..._engine.observation import Observation
from ..._engine.plan import Job, Stage
from ..._kube.kinds import PV
from ..._kube.objects import Ref, annotations_of
from ..._procedures.disks.marking import marking_step
from ..._procedures.disks.volume_mode import GUESSED, guess_note, safety_step
from ..._procedures.volumes.marks import add_marking
from ..._resources.disks.home import ADOPTED
from ..._resources.disks.inventory import Found, VolumesByDisk
from ..._resources.volumes.pairs import reserved_for
from ..._text import listed
from .manifests import is_mode_a_guess
from .planner import AdoptionPlan, Planner


def plan_with_precautions(planner: Planner, seen: Observation) -> AdoptionPlan:
    plan = planner(seen)
    plan.stages.insert(0, _snapshot_stage(planner, plan))
    add_marking(plan, (repair.goal for repair in plan.repairs), planner.disks)
    plan.stages[-1].jobs += _marking_jobs(planner, seen, plan)
    if not planner.wanted.named:
        plan.notes += _first_names_only(plan)
    return plan


def _snapshot_stage(planner: Planner, plan: AdoptionPlan) -> Stage:
    """It comes first, and a PVC whose snapshot fails is left as it is."""
    guessed = {each.target: each.found for each, _ in plan.adopted if is_mode_a_guess(each) and not each.begun}
    by_id = {found.disk.ref.id.lower(): found for found in planner.search.found}
    for goal in (repair.goal for repair in plan.repairs):
        # A replacement that an earlier run has journalled, perhaps before its snapshot.
        annotations = annotations_of(goal.new_volume)
        found = by_id.get(annotations.get(ADOPTED, "").lower())
        if found and goal.target_ref and GUESSED in annotations and goal.change_is_due:
            guessed[goal.target_ref] = found
    stage, disks = Stage("Snapshot"), planner.disks
    if disks.takes_snapshots:
        stage.jobs = [Job((claim,), [safety_step(disks, found.ref, found.disk)]) for claim, found in guessed.items()]
        way_back = "So each disk gets a snapshot first, which stays until you delete it."
    else:
        way_back = "There is no way back from that, as lifeboat_snapshot is false."
    if guessed:
        plan.notes.append(guess_note(listed((claim.full_name for claim in guessed), most=20), way_back))
    return stage


def _marking_jobs(planner: Planner, seen: Observation, plan: AdoptionPlan) -> list[Job]:
    """For the disks that are marked otherwise than for their PVC, also those that an interrupted run has adopted."""
    disks = planner.disks
    volumes = VolumesByDisk(disks, [volume for volume in seen.list(PV) if ADOPTED in annotations_of(volume)])
    given: dict[Ref, tuple[Found, Ref]] = {}
    for found in planner.search.found:
        for volume in volumes.naming(found.disk):
            if found.claim and reserved_for(volume) == found.claim:
                given[found.claim] = found, Ref.of(PV, volume)
    for adoption, name in plan.adopted:
        given[adoption.target] = adoption.found, Ref(PV, "", name)
    replaced = {repair.goal.target_ref for repair in plan.repairs}
    jobs = []
    for claim, (found, ref) in given.items():
        if claim not in replaced and _is_for_another(found, claim):
            jobs.append(Job((claim, ref), [marking_step(disks, ref, claim)]))
    return jobs


def _is_for_another(found: Found, claim: Ref) -> bool:
    """Whether a later adopt would not find this disk for the PVC."""
    marks = marks_of(found.disk)
    if marks.is_retired or (marks.namespace, marks.claim) != (claim.namespace, claim.name):
        return True
    return not marks.stamp and found.record is not None and found.record.claim_name != claim.full_name


def _first_names_only(plan: AdoptionPlan) -> list[str]:
    """Say what the choice rests on: a change of hands that had no credentials has left no trace in the cloud."""
    chosen = [f"{each.target.full_name} gets {each.found}" for each, _ in plan.adopted]
    if not chosen:
        return []
    return [
        f"Check before the application starts: {listed(chosen, most=20)}. That is as the disks were last marked or "
        "snapshotted. A PVC that was renamed or given another disk since, by hand or by a run without the cloud's "
        "credentials, gets its former disk: name its present one in lifeboat_disks, with lifeboat_to_claim."
    ]
