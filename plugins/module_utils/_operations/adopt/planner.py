"""The whole plan of an adoption. A PVC that runs on another disk goes through the repair's own steps."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..._engine.observation import Observation
from ..._engine.plan import Job, Stage
from ..._engine.report import Refusal
from ..._errors import LifeboatError
from ..._kube.errors import KubeError
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, name_of
from ..._procedures.volumes.goal import DesiredState
from ..._procedures.volumes.last_look import LastLook
from ..._procedures.volumes.namespaces import namespace_stage
from ..._procedures.volumes.planner import RepairPlan, plan_repairs
from ..._procedures.volumes.replaced import in_place_of
from ..._procedures.volumes.survey import Request, Survey, Target
from ..._procedures.volumes.targets import resume
from ..._resources.disks.disks import Disks
from ..._resources.disks.home import ADOPTED
from ..._resources.disks.inventory import Found, VolumesByDisk
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.giving import Handover, obstacles
from ..._resources.volumes.operator_claims import made_without_copy, mark_for_its_operator
from ..._resources.volumes.pairs import Pair, reserved_for
from .choice import Adoption, Chooser
from .manifests import Manifests
from .search import Search, WantedDisks
from .steps import adoption_job, retag_steps


@dataclass
class AdoptionPlan(RepairPlan):
    # Each disk that gets its PVC, with the name of its PV.
    adopted: list[tuple[Adoption, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Planner:
    disks: Disks
    wanted: WantedDisks
    search: Search
    consent: DesiredState
    request: Request

    def __call__(self, seen: Observation) -> AdoptionPlan:
        plan = AdoptionPlan()
        targets, busy = self._unfinished(seen)
        resumed = {ref for target in targets if target.prior for ref in target.prior.subjects}
        manifests = Manifests(seen, self.request.minor_version)
        chosen: list[tuple[Adoption, Obj]] = []
        for adoption in Chooser(seen, self.disks, self.wanted, plan, busy).choose(self.search, resumed):
            try:
                volume = adoption.begun or manifests.volume(adoption)
                if not (self.wanted.force or adoption.begun):
                    manifests.require_a_node(adoption, volume)
                chosen.append((adoption, volume))
            except KubeError:
                raise  # What could not be read matters to every disk.
            except LifeboatError as error:
                plan.refusals.append(Refusal(adoption.found.ref, str(error), getattr(error, "next_step", "")))
        chosen = self._without_taken_disks(seen, chosen, plan)
        targets += (self._replacement(each, volume, each.newer) for each, volume in chosen if each.newer)
        request = replace(self.request, disks_to_check=self.disks)
        repairs = plan_repairs(Survey(seen, request, targets)) if targets else RepairPlan()
        replaced = {repair.goal.target_ref for repair in repairs.repairs if repair.goal.change}
        chosen = [(each, volume) for each, volume in chosen if not each.newer or each.target in replaced]
        jobs = []
        for each, volume in chosen:
            if each.newer:
                continue
            claim = manifests.claim(each, volume)
            mark_for_its_operator(seen, request.manager_types, claim)
            if not (each.claim or (each.found.record and each.found.record.claim)):
                plan.notes.append(made_without_copy(claim))
            jobs.append(adoption_job(each, volume, claim))
        plan.stages = [
            namespace_stage(seen, [each.target for each, _ in chosen]),
            self._last_look(seen, chosen),
            Stage("Tag disks", self._tagging_jobs(seen, chosen, plan)),
            Stage("Adopt", jobs),
            *repairs.stages,
        ]
        plan.refusals += repairs.refusals
        plan.findings += repairs.findings
        plan.notes += repairs.notes + _advice([each for each, _ in chosen])
        plan.repairs, plan.troubled = repairs.repairs, repairs.troubled
        plan.adopted = [(each, name_of(volume)) for each, volume in chosen]
        return plan

    def _without_taken_disks(
        self, seen: Observation, chosen: list[tuple[Adoption, Obj]], plan: AdoptionPlan
    ) -> list[tuple[Adoption, Obj]]:
        free = []
        refusals = obstacles(seen, self.disks, [_handover(each, volume) for each, volume in chosen])
        for (adoption, volume), refusal in zip(chosen, refusals, strict=True):
            if refusal:
                plan.refusals.append(replace(refusal, target=adoption.found.ref))
            else:
                free.append((adoption, volume))
        return free

    def _last_look(self, seen: Observation, chosen: list[tuple[Adoption, Obj]]) -> Stage:
        """Before the tags, since new ones would take a disk from a cluster that has begun to use it."""
        steps = LastLook(seen, self.disks).steps_for([_handover(each, volume) for each, volume in chosen])
        jobs = [Job((each.target, step.target), [step]) for (each, _), step in zip(chosen, steps, strict=True)]
        return Stage("Check the disks once more", jobs)

    def _unfinished(self, seen: Observation) -> tuple[list[Target], dict[Ref, str]]:
        """The replacements that an earlier run began for these disks, and the PVCs that other operations hold."""
        ids = {found.disk.ref.id.lower() for found in self.search.found}
        targets = []
        busy: dict[Ref, str] = {}
        for entry in seen.unfinished.entries(RebindEntry.TYPE, "open"):
            previous = RebindEntry(entry).desired_volume
            if annotations_of(previous).get(ADOPTED, "").lower() in ids:
                desired = replace(self.consent, previous=previous if self.wanted.allow_replace else None)
                targets.append(resume(seen, entry, desired))
            else:
                busy |= dict.fromkeys(entry.subjects, entry.operation)
        return targets, busy

    def _replacement(self, adoption: Adoption, volume: Obj, newer: Obj) -> Target:
        pair = Pair(Ref.of(PV, newer), Ref.of(PVC, adoption.claim or {}), newer, adoption.claim)
        return Target(pair, replace(self.consent, previous=in_place_of(newer, volume)), named=True)

    def _tagging_jobs(self, seen: Observation, chosen: list[tuple[Adoption, Obj]], plan: AdoptionPlan) -> list[Job]:
        """Also for disks that were adopted before the cluster's name was known."""
        volumes = VolumesByDisk(self.disks, [pv for pv in seen.list(PV) if ADOPTED in annotations_of(pv)])
        by_disk: dict[Ref, tuple[Found, Obj]] = {
            found.ref: (found, volume) for found in self.search.found for volume in volumes.naming(found.disk)
        }
        by_disk |= {each.found.ref: (each.found, volume) for each, volume in chosen}
        return [
            Job(tuple(filter(None, (reserved_for(volume), Ref.of(PV, volume)))), steps)
            for found, volume in by_disk.values()
            if (steps := retag_steps(self.disks, found, volume, plan.notes))
        ]


def _handover(adoption: Adoption, volume: Obj) -> Handover:
    return Handover(volume, adoption.target, changes_disk=adoption.newer is not None)


def _advice(adoptions: list[Adoption]) -> list[str]:
    notes = []
    for group in sorted({each.found.disk.ref.group.lower() for each in adoptions} - {""}):
        notes.append(
            f"The disks stay in resource group {group}. This cluster's identity needs Contributor there. If the group "
            "belongs to an AKS cluster that still exists, deleting that cluster deletes them."
        )
    return notes
