"""The one plan of a reset. Nothing changes before the disks are ready, and no pod starts before all is back."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from ..._engine.entry import Entry
from ..._engine.observation import Observation
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, is_terminating, name_of, uid_of
from ..._resources.managers.records import BY_REPAIR
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.pairs import reserved_for
from ..checkpoints.write import STAGE, Writer, missing_findings
from ..deletions.removal import Remover
from ..foreseen import Foreseen
from ..objects.object_set import ObjectSet
from ..objects.put_off import allow_putting_off
from ..pauses.pause_managers import ManagerPauses
from ..pauses.stop import name_broken_budgets
from ..volumes.goal import Goal, Refused
from ..volumes.marks import add_marking
from ..volumes.namespaces import NAMESPACE_STAGE
from ..volumes.planner import RepairPlan, plan_repairs
from ..volumes.survey import Survey, Target
from .leftovers import erasing_step, forgetting_step, setting_aside_step
from .namespace import NamespaceReset
from .point import Means, ResetPoint
from .stages import ObjectStages, Stages


@dataclass
class ResetPlan(Plan):
    resets: list[NamespaceReset] = field(default_factory=list)


class ResetPlanner:
    def __init__(self, run: Run, seen: Observation, means: Means, remover: Remover) -> None:
        self._run, self._seen, self._means, self._remover = run, seen, means, remover
        self._plan, self._managers = ResetPlan(), ManagerPauses(seen, BY_REPAIR)
        self._objects: dict[NamespaceReset, ObjectStages] = {}
        self._goals: dict[NamespaceReset, list[Goal]] = {}

    def plan(self, points: list[ResetPoint]) -> ResetPlan:
        plan = self._plan
        plan.resets = self._examine(points)
        self._objects = {each: ObjectStages(each, self._means, self._remover) for each in plan.resets if each.has_work}
        repair = self._plan_disks()
        for reset in plan.resets:
            plan.findings += missing_findings(reset.point.checkpoint)
            if not reset.has_work:
                reset.left_over = []
        if not self._objects:
            return plan
        for reset in self._objects:
            reset.stopping.pause_managers()
            reset.note_leaving(self._goals[reset])
            plan.entries += [reset.entry.entry] if reset.earlier else []
            plan.closes |= {each.entry: "done" for each in reset.earlier}
        plan.closes |= dict.fromkeys(self._repairs_planned_anew(), "cancelled")
        self._consent()
        self._add_stages(repair)
        plan.notes += name_broken_budgets(self._seen, [reset.stopping.stop for reset in self._objects])
        plan.notes += self._managers.notes
        return plan

    def _examine(self, points: list[ResetPoint]) -> list[NamespaceReset]:
        writer, resets = Writer(self._run), []
        found = writer.namespaces(self._seen, [each.namespace.name for each in points])
        drafts = writer.read(self._seen, [each for each in found if not is_terminating(each)], "reset", "objects")
        by_name = {draft.checkpoint.namespace.name: draft for draft in drafts}
        for each in points:
            draft = by_name.get(each.namespace.name)
            try:
                resets.append(NamespaceReset(self._run, self._seen, writer, each, draft, self._means, self._managers))
            except Refused as refused:
                self._plan.refusals.append(Refusal(replace(each.namespace, uid=""), str(refused), refused.next_step))
        return resets

    def _plan_disks(self) -> RepairPlan:
        """Plan the repair of all PVCs. A namespace with one that cannot go back is left out as a whole."""
        gone: dict[Ref, Obj | None] = dict.fromkeys(self._claims_that_go())
        seen = self._seen
        if gone:
            seen = Foreseen(self._run.context, (), gone)
        targets = {reset: self._targets_of(reset, seen) for reset in list(self._objects)}
        request = replace(self._means.repair, only_disks=True, keeps_replaced_data=self._keeps_replaced_data())
        request = replace(request, saved_in={reset.ref.name: reset.entry.saved_in for reset in self._objects})
        while True:
            repair = plan_repairs(Survey(seen, request, [each for reset in self._objects for each in targets[reset]]))
            if not repair.refusals:
                break
            known = {ref for its in targets.values() for target in its for ref in target.pair.subjects}
            for reset in list(self._objects):
                own = {ref for target in targets[reset] for ref in target.pair.subjects}
                if refusals := [each for each in repair.refusals if each.target in own or each.target not in known]:
                    self._refuse(reset, refusals)
        add_marking(repair, (each.goal for each in repair.repairs), request.disks)
        for reset in self._objects:
            self._goals[reset] = [
                each.goal for each in repair.repairs if each.goal.target.split("/")[0] == reset.ref.name
            ]
        self._plan.findings += repair.findings
        self._plan.notes += repair.notes if self._means.deletion.keep_data else []
        return repair

    def _targets_of(self, reset: NamespaceReset, seen: Observation) -> list[Target]:
        found = reset.point.find_disks(seen, reset.claims_that_are_back())
        refusals, targets = list(found.refusals), []
        for ref, saved in reset.changes.saved_claims.items():
            own = [target for target in found.targets if target.pair.claim_ref == ref]
            claim = self._objects[reset].operated.marked(saved.manifest, reset.point.checkpoint)
            targets += [replace(target, new_claim=claim) for target in own]
            if not (own or refusals):
                refusals.append(Refusal(ref, f"Its data in {reset.point.checkpoint} cannot be put back on it."))
        if refusals:
            self._refuse(reset, refusals)
        self._plan.notes += found.notes
        return targets

    def _refuse(self, reset: NamespaceReset, refusals: list[Refusal]) -> None:
        detail = "It is left as it is, since all of it goes back or nothing."
        self._plan.refusals += [
            *refusals,
            Refusal(reset.ref, detail, "Mend the above, and run the same command again."),
        ]
        self._plan.resets.remove(reset)
        del self._objects[reset]

    def _claims_that_go(self) -> set[Ref]:
        return {each.ref for reset in self._objects for each in reset.changes.removed if each.kind == PVC}

    def _repairs_planned_anew(self) -> list[Entry]:
        """Return the entries that a killed run has left for these PVs, and that this plan's own take the place of."""
        goals = {goal.volume_ref: goal for its in self._goals.values() for goal in its}
        entries = []
        for entry in self._seen.unfinished.entries(RebindEntry.TYPE, "open"):
            goal = goals.get(entry.subjects[0])
            if goal and goal.entry.id != entry.id and not Goal.from_entry(entry, goal.pair).is_past_return:
                entries.append(entry)
        return entries

    def _keeps_replaced_data(self) -> bool:
        """A run that finishes another has only the consent that was given to that one."""
        names, first = {reset.ref.name for reset in self._objects}, self._run.finishes
        volumes = [each for each in self._seen.list(PV) if (claim := reserved_for(each)) and claim.namespace in names]
        return self._means.deletion.keep_data or (first is not None and not all(map(first.consented_to, volumes)))

    def _consent(self) -> None:
        """Record which disks may be erased. The gate learns of each only as it is erased, after all else."""
        if self._means.deletion.keep_data:
            return
        first, erasable = self._run.finishes, []
        for item in (item for reset in self._objects for item in reset.entry.leaving):
            item["is_erasable"] = item["is_erasable"] and (first is None or first.consented_to(item["volume"]))
            erasable += [item["volume"]] if item["is_erasable"] else []
        self._run.journal.operation.consent = sorted(map(uid_of, erasable))
        self._run.tie_approval_to(erasable)

    def _add_stages(self, repair: RepairPlan) -> None:
        stages, going = self._plan.stages, self._claims_that_go()
        cut = next(index for index, stage in enumerate(repair.stages) if stage is repair.offline_stage)
        # What is planned for a PVC that is created again has to wait until the present one has gone.
        early = [
            replace(each, jobs=[j for j in each.jobs if going.isdisjoint(j.subjects)]) for each in repair.stages[:cut]
        ]
        late = [
            replace(each, jobs=[j for j in each.jobs if going.intersection(j.subjects)]) for each in repair.stages[:cut]
        ]
        self._add(lambda reset: [(STAGE, reset.checkpoint_jobs()), *self._objects[reset].preparation()])
        self._add_repair([stage for stage in early if stage.title != NAMESPACE_STAGE])
        stages.append(self._managers.stage)
        self._add(lambda reset: [("Record", [reset.progress_job("changing")]), *self._objects[reset].removal()])
        self._add(lambda reset: [("Keep what is replaced", self._setting_aside_jobs(reset))])
        self._add_repair([*late, *repair.stages[cut:]])
        self._add(lambda reset: [("Record", self._ending_jobs(reset))])
        first = len(stages)
        self._add(lambda reset: self._objects[reset].putting_back())
        written = stages[first:]
        allow_putting_off(
            written, ObjectSet({r: m for o in self._objects.values() for r, m in o.objects.items.items()})
        )
        stages[first:] = written
        self._add(lambda reset: [("Record", [reset.progress_job("starting")]), *self._objects[reset].starting()])
        stages.append(self._managers.resume_stage([reset.ref for reset in self._objects]))
        self._add(lambda reset: [*self._objects[reset].readiness(), ("Compare", [reset.comparing_job()])])
        self._add(self._last_stages)
        self._plan.stages = [stage for stage in stages if stage.jobs or stage.takes_up]

    def _add(self, stages_of: Callable[[NamespaceReset], Stages]) -> None:
        """Add these stages for all namespaces side by side. A failure stops the later stages of its namespace."""
        lists = {reset: stages_of(reset) for reset in self._objects}
        for position, (title, _) in enumerate(next(iter(lists.values()))):
            jobs = []
            for reset, its in lists.items():
                jobs += [replace(job, subjects=(*job.subjects, reset.ref)) for job in its[position][1]]
            self._plan.stages.append(Stage(title, jobs))

    def _add_repair(self, stages: Iterable[Stage]) -> None:
        """Add stages of the repair, between two that carry a failure from a namespace to its PVCs and back."""
        for part in ([], stages):
            self._plan.stages += part
            jobs = []
            for reset, goals in self._goals.items():
                subjects = (reset.ref, *(ref for goal in goals for ref in goal.subjects))
                jobs.append(Job(subjects, [Step("check", reset.ref, "Go on", lambda _: None, writes=False)]))
            self._plan.stages.append(Stage("Check", jobs))

    def _ending_jobs(self, reset: NamespaceReset) -> list[Job]:
        """Close the repair's entries before any pod starts. A later run would take their disks for unused."""
        entries = [goal.entry for goal in self._goals[reset]]
        step = Step(
            "record", reset.ref, "Record that the disks are back", lambda c: c.journal.close(entries), writes=False
        )
        return [Job((), [step])] if entries else []

    def _setting_aside_jobs(self, reset: NamespaceReset) -> list[Job]:
        """Return the jobs for the PVs that lose their PVC. The repair keeps the disks that it replaces."""
        in_repair, jobs = {goal.volume_ref.name for goal in self._goals[reset]}, []
        for item in reset.entry.leaving:
            volume, for_good = item["volume"], self._means.deletion.keep_data or not item["is_erasable"]
            is_there = uid_of(self._seen.find(Ref.of(PV, volume))) == uid_of(volume)
            if is_there and name_of(volume) not in in_repair:
                jobs.append(Job((Ref.of(PV, volume),), [setting_aside_step(volume, for_good=for_good)]))
        return jobs

    def _last_stages(self, reset: NamespaceReset) -> Stages:
        """Erase only once the application runs on the checkpoint's data. The entry stays open until then."""
        policy, entry, home = self._means.deletion, reset.entry, self._run.journal.namespace
        erasing, last = [], [reset.closing_step()]
        if not policy.keep_data:
            for item in entry.leaving:
                if item["is_erasable"]:
                    erasing.append(Job((), [erasing_step(item["volume"], policy.grace_seconds)]))
            # A disk or a snapshot that stays needs the Secrets of its time.
            if reset.has_later_snapshots():
                self._plan.notes.append(f"{reset.ref} has snapshots since, so checkpoint {entry.saved_in} stays.")
            elif all(item["is_erasable"] for item in entry.leaving):
                last.insert(0, forgetting_step(entry, home))
        return [("Erase what was replaced", erasing), ("Record", [Job((), last)])]
