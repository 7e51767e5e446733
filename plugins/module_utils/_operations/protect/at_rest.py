"""Stop the pods of the PVCs whose snapshots are copies of their files, and start them again afterwards."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.observation import Observation
from ..._engine.phases import Done, Phases, Work
from ..._engine.plan import Job, Outcome, Plan, Stage, Step, gate_step
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.errors import KubeError
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref
from ..._options import DowntimeOptions
from ..._procedures.disks.snapshots import SNAPSHOT_STAGE, Wanted, can_be_taken
from ..._procedures.pauses.pause import open_pauses
from ..._procedures.pauses.pause_managers import ManagerPauses
from ..._procedures.pauses.resume import resume_jobs, resume_steps
from ..._procedures.pauses.resume_managers import resume_stage
from ..._procedures.pauses.stop import Stop, group_by_user, name_broken_budgets
from ..._procedures.volumes.conclude import conclude
from ..._procedures.volumes.consent import require_consent, require_no_casualties
from ..._procedures.volumes.dead_nodes import require_that_pods_can_stop
from ..._procedures.volumes.goal import Refused
from ..._procedures.volumes.managers import users_to_stop
from ..._procedures.volumes.survey import Request, Survey
from ..._resources.disks.disks import Disks
from ..._resources.disks.providers import FolderWork, InPlaceProvider
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.records import BY_REPAIR, ManagerPauseEntry, paused_managers
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.pairs import Pair
from ..._resources.workloads.users import pods_using


@dataclass
class _Stopping(Plan):
    # The disks that can be copied once this plan has run, and the stages that then start everything again.
    items: list[Wanted] = field(default_factory=list)
    afterwards: list[Stage] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)


class AtRest:
    """Its methods are called in their order here. They do nothing where no files are copied."""

    def __init__(self, run: Run, disks: Disks | None, options: DowntimeOptions) -> None:
        self._run, self._disks, self._options = run, disks, options
        self._done = _Stopping()

    def resume_earlier(self, seen: Observation, pairs: list[Pair]) -> Phases[Observation]:
        """Start what a killed run has stopped for a copy of these, and return a view from after that.

        The next checkpoint would otherwise have their workloads without replicas.
        """
        claims = set[Ref]()
        for pair in pairs:
            if self._disks and pair.volume and pair.claim_ref:
                refs = (ref for _, ref in self._disks.cluster_disks(pair.volume))
                claims.update(pair.claim_ref for ref in refs if self._disks.in_place(ref.cloud))
        has_resumed = yield from resume_left_stopped(self._run, claims)
        return self._run.observe() if has_resumed else seen

    def stop(self, wanted: list[Wanted]) -> Phases[list[Wanted]]:
        """Stop the pods of the disks that are due a copy. Return `wanted` without those that cannot have it."""
        due = {}
        for item in wanted:
            is_copied = self._disks and self._provider(item) and can_be_taken(self._disks, item)
            if item.claim and is_copied and item.snapshot is None:
                due[Ref.of(PVC, item.claim)] = item
        if not (due and self._disks):
            return wanted
        pods_using(self._disks.seen, set(due))  # Read while they run, they tell which disks one pod can copy together.
        done: Done[_Stopping] = yield Work(partial(self._plan, due))
        self._done = done.plan
        ready = [item for item in done.plan.items if not self._run.results.is_blocked(item.subjects)]
        return [item for item in wanted if item in ready or item not in due.values()]

    def surround(self, plan: Plan, wanted: list[Wanted]) -> None:
        """Start the pods as soon as the files are copied or, if they have other disks too, after those snapshots."""
        if not self._done.stops:
            return
        stopped = {claim for stop in self._done.stops for claim in stop.claims_let_go}
        others = {
            Ref.of(PVC, item.claim) for item in wanted if item.claim and item.is_planned and not self._provider(item)
        }
        position = len(plan.stages)
        if stopped.isdisjoint(others):
            position = next(number for number, stage in enumerate(plan.stages) if stage.title == SNAPSHOT_STAGE) + 1
        plan.stages[position:position] = self._done.afterwards

    def verify(self) -> Phases[None]:
        """Wait until the pods that were stopped run again."""
        if claims := {claim for stop in self._done.stops if stop.entries for claim in stop.claims}:
            yield from conclude(self._run, claims)

    def _provider(self, item: Wanted) -> InPlaceProvider | None:
        return self._disks.in_place(item.state.ref.cloud) if self._disks and item.state.ref else None

    def _plan(self, due: dict[Ref, Wanted], seen: Observation) -> _Stopping:
        policy, managers = ManagerPolicy.of(self._run, self._options.managers), ManagerPauses(seen, BY_REPAIR)
        plan = _Stopping([checks := Stage("Rehearse"), managers.stage, stopping := Stage("Stop the pods")])
        placed = {claim: item for claim, item in due.items() if self._place(seen, claim, item, plan)}
        survey, paused = Survey(seen, Request(), []), open_pauses(seen.unfinished, BY_REPAIR)
        subjects_of: list[tuple[Ref, ...]] = []
        for group, users in group_by_user(seen, set(placed), paused, policy):
            stop = Stop.plan(seen, group, users, paused, BY_REPAIR, policy)
            chain = managers.chain_above(users_to_stop(seen, stop, policy), policy)
            claims = sorted(group, key=str)
            try:
                require_no_casualties(survey, stop.claims_let_go | group, set())
                require_consent(stop, chain, downtime=self._options.allow_downtime)
                require_that_pods_can_stop(survey, stop)
            except Refused as refused:
                detail = f"It has no snapshots, so its files are copied while no pod uses them. {refused}"
                plan.refusals += [Refusal(claim, detail, refused.next_step) for claim in claims]
                continue
            items = [placed[claim] for claim in claims]
            subjects = (*claims, *(ref for item in items for ref in item.subjects))
            steps = [*stop.rehearsals(), self._rehearsal(items, stop), gate_step(claims[0], stop.lets_go)]
            checks.jobs.append(Job(subjects, steps))
            managers.add(chain, tuple(claims))
            plan.items += items
            plan.stops.append(stop)
            subjects_of.append(subjects)
        plan.notes += [*managers.notes, *name_broken_budgets(seen, plan.stops)]
        for subjects, stop in zip(subjects_of, plan.stops, strict=True):
            pins = [step for claim in sorted(stop.claims, key=str) for step in _pinning_steps(placed[claim])]
            stopping.jobs.append(Job(subjects, [*pins, *stop.steps()], stop.entries, closes_entries=False))
        # These jobs have no subject, so that they run after a failure too.
        resuming = [Job((), resume_steps(stop.entries)) for stop in plan.stops]
        plan.afterwards = [Stage("Resume", resuming), managers.resume_stage(())]
        return plan

    def _place(self, seen: Observation, claim: Ref, item: Wanted, plan: Plan) -> bool:
        """Give the disk the node on which it is copied, or refuse it."""
        provider, state = self._provider(item), item.state
        assert provider is not None
        assert state.volume is not None
        for entry in seen.unfinished.entries(RebindEntry.TYPE, "open"):
            if claim in entry.subjects:
                detail = f"Its files are not copied, since operation {entry.operation} has not finished its repair."
                finish = Command("rollback", operation=entry.operation, state="finished")
                plan.refusals.append(Refusal(state.target, detail, finish))
                return False
        try:
            item.state = replace(state, disk=provider.place(seen, state.volume))
        except KubeError:
            raise
        except LifeboatError as error:
            way = "mend that, or back it up another way and leave it out of the selection"
            plan.refusals.append(Refusal(state.target, f"Its files cannot be copied. {error}", way))
            return False
        return True

    def _rehearsal(self, items: list[Wanted], stop: Stop) -> Step:
        provider = self._provider(items[0])
        assert provider is not None
        work = [FolderWork(item.state.disk) for item in items if item.state.disk]
        # No pod is stopped by an account that could not start it again.
        needs = tuple(need for step in resume_steps(stop.entries) for need in step.needs)
        detail = "Check that its files can be copied, and that there is room"
        step = Step("check", items[0].state.target, detail, lambda _: provider.rehearse(work), needs, writes=False)
        return provider.working(step)


def resume_left_stopped(run: Run, claims: Collection[Ref]) -> Phases[bool]:
    """Start what a killed run has stopped for a copy of these PVCs, and tell whether there was any."""
    planner = partial(_plan_resume, set(claims))
    seen = run.observe()
    if not claims or not any(planner(seen).jobs()):
        return False
    yield Work(planner, seen)
    return True


def _plan_resume(claims: set[Ref], seen: Observation) -> Plan:
    # What an unfinished repair has stopped is that repair's to start.
    under_repair = {ref for entry in seen.unfinished.entries(RebindEntry.TYPE, "open") for ref in entry.subjects}

    def is_due(entry: Entry) -> bool:
        return not claims.isdisjoint(entry.subjects) and under_repair.isdisjoint(entry.subjects)

    pauses = list(filter(is_due, open_pauses(seen.unfinished, BY_REPAIR)))
    managers = [each for each in paused_managers(seen.unfinished) if ManagerPauseEntry(each).by == BY_REPAIR]
    return Plan([Stage("Resume", resume_jobs(pauses)), resume_stage(filter(is_due, managers))])


def _pinning_steps(item: Wanted) -> list[Step]:
    """Tie a hostPath PV that any node could serve to the one with its data, so that its pods come back there."""
    folder, ref = item.state.disk, item.state.target
    if folder is None or "affinity" not in folder.settings:
        return []
    detail = f"Tie it to node {folder.settings['node']}, which has its files"
    return [Step("pin_volume", ref, detail, partial(_pin, ref, folder.settings["affinity"]), may("get patch", PV))]


def _pin(ref: Ref, affinity: Obj, context: Context) -> Outcome:
    volume = context.client.get_same(ref)
    if volume is None:
        raise LifeboatError("It was deleted or replaced meanwhile. Run the same command again.")
    pinned = context.client.edit(PV, volume, lambda each: each["spec"].update(nodeAffinity=affinity))
    return Outcome(changed=pinned is not volume)
