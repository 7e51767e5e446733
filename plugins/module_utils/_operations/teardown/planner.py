"""Plan a teardown: each thing goes while all that it needs in order to go is still there."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

from ..._engine.context import Context
from ..._engine.plan import Job, Plan, Step
from ..._engine.run import Run
from ..._kube.kinds import CRD, NAMESPACE, POD, PV, PVC
from ..._kube.objects import Obj, Ref, dig, is_terminating, name_of, owners_of, uid_of
from ..._procedures.checkpoints.write import STAGE
from ..._procedures.deletions.policy import Policy
from ..._procedures.deletions.removal import Remover
from ..._procedures.objects.appliers import appliers_entries
from ..._procedures.objects.former import Former, FormerEntry
from ..._procedures.objects.interim import sparing_step
from ..._procedures.objects.inventory import Live
from ..._procedures.objects.order import CRDS, DEAD_HOOKS, DRIVERS, RESOURCES, REST, VOLUMES, in_stages, operators_in
from ..._procedures.objects.removed_hooks import RemovedHookEntry
from ..._procedures.objects.selected_volumes import place_of, set_aside_from
from ..._procedures.objects.sequence import Sequence
from ..._procedures.objects.teardown_record import TeardownRecord, unfinished_restores
from ..._procedures.volumes.erasure import dispose_step, left_behind, own_policy
from ..._procedures.volumes.hold import hold_step
from ..._procedures.volumes.keeping import keep_jobs, unfinished_keeps
from ..._procedures.volumes.left_disk import left_disk_jobs
from ..._resources.addresses import may_have_address
from ..._resources.cascade.operated import kept_from_operators
from ..._resources.checkpoints.teardown_entry import TeardownEntry
from ..._resources.disks.disks import Disks
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.description import matches, type_among
from ..._resources.volumes.copies import copies_in
from ..._resources.volumes.pairs import Pair, is_erased_on_release, may_erase, pair_up, reserved_uid
from ..._resources.webhooks import HOOK_KINDS, backends_of, is_dead
from ..._resources.workloads.templates import WORKLOAD_KINDS, serves_storage
from ..._text import listed
from .checkpoints import TeardownCheckpoints
from .checks import Checks
from .erased import Erased
from .managers import TeardownManagers
from .survey import TeardownSurvey


class Teardown:
    def __init__(self, run: Run, survey: TeardownSurvey, policy: Policy, managers: ManagerPolicy, disks: Disks) -> None:
        self._managers, self._disks, self._types = TeardownManagers(survey, managers), disks, managers.types
        self._run, self._survey, self._policy, self.held = run, survey, policy, survey.to_hold(policy)
        self.remover = Remover(policy, self.held)
        if policy.force and survey.needs_force(policy, run.settings.journal_namespace):
            # Consent to pass a guard is no consent to leave orphans.
            self.remover = Remover(replace(policy, force=False), self.held)
        self._inventory, self._bundle = survey.inventory, survey.inventory.bundle
        self._sequence = Sequence(self._bundle.ref)
        self._record = self._remembered()
        self._checks = Checks(run, survey, self._record)
        self._entry = self._record.to_entry(self._bundle)
        self._checkpoints: TeardownCheckpoints | None = None
        self._erased: Erased | None = None

    def plan(self, *, was_denied: bool = False) -> Plan:
        if refusals := self._survey.refusals(self._policy) or self._managers.refusals():
            return Plan(refusals=refusals)
        checkpoints = TeardownCheckpoints(self._run, self._survey, self._policy, leaves_data=self._leaves_data())
        if checkpoints.refusals:
            return Plan(refusals=checkpoints.refusals)
        self._checkpoints = checkpoints
        TeardownEntry(self._entry).write_saved(checkpoints.saved.checkpoints, checkpoints.saved.secrets)
        TeardownEntry(self._entry).lives = checkpoints.saved.lives
        self._sequence.add_jobs(STAGE, checkpoints.jobs)
        if kept := self.held if self._policy.keep_data else self._survey.merely_used:
            self._sequence.add("Hold", [hold_step(kept)])
        self._sequence.add("Keep the data inside disks", self._sparing_steps())
        for title, lives in self._in_stages().items():
            if title == VOLUMES:
                self._add_volumes()
            else:
                self._add_deletions(title, lives)
        ended, set_aside = unfinished_restores(self._survey.seen, self._bundle), list[str]()
        for entry in ended:
            self._sequence.add_jobs(VOLUMES, left_disk_jobs(self._survey.seen, self._disks, entry, set_aside))
        if not self._policy.keep_data:
            ended += unfinished_keeps(self._survey.seen, self._bundle)
        if not (self._sequence.stages or self._inventory.selected or self._inventory.record.entry or ended):
            return Plan(notes=["All of it is gone already."] * (not self._bundle.spared) + [*self._notes()])
        proof = Step("verify", self._bundle.ref, "Check that nothing is left", self._checks.prove, writes=False)
        self._sequence.conclude("Proof", proof, [self._entry, *ended])
        last_steps = self._sequence.stages[-1].jobs[0].steps
        last_steps += checkpoints.settling_steps(self._entry)
        if not self._policy.keep_data:
            self._erased = Erased(
                self._run, self._disks, self._bundle, checkpoints.saved, checkpoints.operated, self._leaves_data
            )
            last_steps += self._erased.steps()
        # Only the open entry may still know that a spared PVC belongs to the selection.
        is_unfinished = was_denied or not self._bundle.spared.isdisjoint(self._record.claims)
        self._sequence.stages[-1].jobs[0].closes_entries = not is_unfinished
        self._sequence.stages[0].jobs[0].entries.append(self._entry)
        pauses, left_paused = self._managers.plan()
        applied = [(live.ref, live.obj) for live in self._inventory.selected.values() if live.listed]
        self._sequence.stages[0].jobs[0].entries += appliers_entries(self._bundle.ref, applied)
        going = ((live.ref, live.obj) for live in self._inventory.selected.values())
        former = Former.of(self._survey.seen.now(), going)
        self._sequence.stages[0].jobs[0].entries += FormerEntry.for_all(self._bundle.ref, former, self._record.volumes)
        notes = [*self._notes(), *set_aside, *left_paused]
        return Plan([pauses, *self._sequence.stages], findings=checkpoints.findings, notes=notes)

    def checkpoints(self) -> list[Obj]:
        """Return the summaries of the checkpoints that it leaves, or in check mode would write."""
        used = list(self._checkpoints.used) if self._checkpoints else []
        if self._erased:
            used = [(checkpoint, use) for checkpoint, use in used if checkpoint.id not in self._erased.removed]
            used += [(checkpoint, "written") for checkpoint in self._erased.histories]
        return [each.summary() | {"use": use} for each, use in used if each.is_complete or self._run.is_preview]

    def data_left(self) -> list[Obj]:
        places = {name: place for name, (_, place) in self._record.volumes.items()}
        for volume in () if self._policy.keep_data else self._released_earlier():
            places.setdefault(
                name_of(volume),
                f"The {place_of(volume)} still holds its data: its PVC had gone before this teardown, so the PV stays.",
            )
        for volume in () if self._policy.keep_data else self._survey.seen.list(PV):
            if (claim := set_aside_from(volume)) and self._is_about(claim):
                places.setdefault(name_of(volume), f"The {place_of(volume)} was set aside by a restore, and stays.")
        return [{"volume": name, "detail": place} for name, place in sorted(places.items()) if place]

    def _leaves_data(self) -> bool:
        """Tell whether an erasing teardown leaves a disk. One that was set aside has the checkpoint of its own time."""
        if self._policy.keep_data or any(ref.kind in (PV, PVC) for ref in self._bundle.spared):
            return True
        return any(place for _, place in self._record.volumes.values()) or any(self._released_earlier())

    def _is_about(self, claim: Ref) -> bool:
        return claim.namespace in self._bundle.namespaces or self._bundle.claim_spec(claim) is not None

    def _released_earlier(self) -> Iterator[Obj]:
        """Yield the Released PVs that only their PVC's name or namespace ties to the selection."""
        seen = self._survey.seen
        for pair in pair_up(seen.list(PV), seen.list(PVC)):
            volume, claim = pair.volume, pair.claim_ref
            if volume is None or claim is None or not pair.is_released or is_erased_on_release(volume):
                continue
            if self._is_about(claim):
                yield volume

    @cached_property
    def _once_bound(self) -> set[str]:
        return {uid_of(copy.volume) for copy in copies_in(self._survey.seen.history) if reserved_uid(copy.volume)}

    def _remembered(self) -> TeardownRecord:
        earlier, selected = self._inventory.record, self._inventory.selected
        owners = {uid for uid in self._inventory.declared if self._may_own(self._inventory.objects[uid])}
        claims = {live.ref for live in selected.values() if live.ref.kind == PVC}
        # Of a finished teardown, only the manifests' own PVs, and those that a PVC is to get back, stay of interest.
        volumes = {
            name: (claim, place if earlier.entry else "")
            for name, (claim, place) in earlier.volumes.items()
            if earlier.entry
            or Ref(PV, "", name) in self._bundle.items
            or (self._policy.keep_data and name in earlier.kept)
        }
        for pair, volume in self._survey.pvs.volumes() if self._policy.keep_data else self._volumes_to_erase():
            left = "" if self._policy.keep_data else self._left_behind(volume)
            # A volume that an earlier attempt has begun to erase is Terminating now, and says nothing new.
            if not (earlier.entry and not earlier.keep_data and is_terminating(volume) and name_of(volume) in volumes):
                volumes[name_of(volume)] = (pair.claim_ref, left)
        places = earlier.places | {name_of(volume): place_of(volume) for _, volume in self._survey.pvs.volumes()}
        return TeardownRecord(
            earlier.entry,
            self._policy.keep_data,
            earlier.owners | owners,
            earlier.claims | claims,
            volumes,
            self._survey.seen.now(),
            places={name: places[name] for name in volumes if name in places and self._policy.keep_data},
        )

    def _left_behind(self, volume: Obj) -> str:
        if sharers := self._survey.shared.get(name_of(volume)):
            return f"The {place_of(volume)} is kept with its data, since {listed(sharers)} names it too."
        return left_behind(volume, own_policy(self._bundle, volume), self._once_bound)

    def _may_own(self, live: Live) -> bool:
        kind = live.ref.kind
        return kind != POD and (live.listed or kind in WORKLOAD_KINDS or self._inventory.is_custom(kind))

    def _volumes_to_erase(self) -> list[tuple[Pair, Obj]]:
        pvs = self._survey.pvs
        others = [(pair, pair.volume) for pair in pvs.others if pair.volume]
        return [found for found in pvs.volumes() if not self._is_from_the_past(found[0])] + others

    def _is_from_the_past(self, pair: Pair) -> bool:
        """Released before any teardown saw it: only its claim's name ties it to the selection."""
        ref = pair.volume_ref
        return (
            pair.is_released
            and ref not in self._bundle.items
            and not (ref and ref.name in self._inventory.record.volumes)
        )

    def _sparing_steps(self) -> Iterator[Step]:
        """Mark the resources whose operator would erase a topic, a queue or a database inside a kept disk."""
        seen, selected = self._survey.seen, self._inventory.selected
        groups = {name.partition(".")[2] for name in self._inventory.custom_types}
        homes = {live.ref.namespace for live in selected.values()} - {""} if self._policy.keep_data else set()
        for group, name in dict.fromkeys((each.group, each.kind) for each in self._types if each.group in groups):
            known = type_among(self._types, group, name)
            kind = seen.kind_in(group, name) if known and known.before_deletion and homes else None
            if not (kind and known and known.before_deletion):
                continue
            for home in sorted(homes) if kind.namespaced else [""]:
                for obj in seen.list(kind, home):
                    is_going = uid_of(obj) in selected or self._survey.cascade.cause(kind, obj)
                    if is_going and not matches(obj, known.before_deletion):
                        yield sparing_step(Ref.of(kind, obj), obj, known.before_deletion)

    def _in_stages(self) -> dict[str, list[Live]]:
        """Sort what is to go into stages. Some objects must go earlier or later than their kind says."""
        lives = [*self._inventory.selected.values(), *self._survey.stranded]
        moved = {}
        for live in lives:
            kind = live.ref.kind
            if kind in HOOK_KINDS:
                if is_dead(self._survey.seen, kind, live.obj):
                    moved[live.ref] = DEAD_HOOKS
            elif kind in WORKLOAD_KINDS:
                if serves_storage(kind, live.obj):
                    moved[live.ref] = DRIVERS
            elif kind not in (PVC, CRD, NAMESPACE) and self._is_owned_by_a_workload(live):
                # A network plugin's record of a pod, for one, must stay as long as the pod does.
                moved[live.ref] = REST
            elif self._is_load_balancer(live):
                moved[live.ref] = RESOURCES
        return in_stages(lives, self._bundle, self._inventory.custom_types, deleting=True, moved=moved)

    def _is_owned_by_a_workload(self, live: Live) -> bool:
        return any(owner.ref.kind in WORKLOAD_KINDS for owner in self._inventory.owners(live))

    def _is_load_balancer(self, live: Live) -> bool:
        """Tell whether it must go while its controller runs, which may be among the workloads that go next."""
        if not may_have_address(live.ref.kind, live.obj):
            return False
        hooks = [each for each in self._inventory.selected.values() if each.ref.kind in HOOK_KINDS]
        return not any(live.ref in backends_of(hook.ref.kind, hook.obj) for hook in (*hooks, *self._survey.stranded))

    def _add_deletions(self, title: str, lives: list[Live]) -> None:
        if title == REST:
            # A namespace takes its own content along.
            lives = [live for live in lives if live.listed or live.ref.namespace not in self._bundle.namespaces]
        lives = sorted(lives, key=lambda live: str(live.ref))
        if lives and title == CRDS:
            self._add_check(title, self._checks.require_unused)
        self._sequence.add_jobs(title, (self._deletion(live) for live in lives if self._is_deleted_by_us(live)))
        if lives:
            refs, attended = [live.ref for live in lives], title == RESOURCES and self._operator_runs()
            self._sequence.add(title, [self.remover.wait_step(self._bundle.ref, refs, attended=attended)])

    def _add_check(self, title: str, check: Callable[[Context], None]) -> None:
        self._sequence.add(title, [Step("check", self._bundle.ref, "Check", check, writes=False)])

    def _operator_runs(self) -> bool:
        operators = operators_in(self._bundle)
        running = (live.obj for live in self._inventory.selected.values() if live.ref in operators)
        return any(dig(obj, "status", "readyReplicas") and not is_terminating(obj) for obj in running)

    def _is_deleted_by_us(self, live: Live) -> bool:
        """What has an owner goes with it. Deleted first, it would only be made again."""
        owners = self._inventory.owners(live)
        follows = all(owner.ref.uid in self._inventory.selected for owner in owners) and bool(owners_of(live.obj))
        return live.listed or live.ref.kind == PVC or not follows

    def _deletion(self, live: Live) -> Job:
        if is_terminating(live.obj):
            return Job((live.ref,), [self.remover.finish_step(live.ref)])
        if live in self._survey.stranded:
            step = self.remover.delete_step(live.ref, live.obj, "Save it and delete it, since its Service goes")
            return Job((live.ref,), [step], [RemovedHookEntry.new(live.ref, live.obj)])
        detail = "Delete it, with all that it still holds" if live.ref.kind == NAMESPACE else "Delete"
        return Job((live.ref,), [self.remover.delete_step(live.ref, live.obj, detail)])

    def _add_volumes(self) -> None:
        if self._policy.keep_data:
            jobs = keep_jobs(self._survey.seen, self._bundle, self._survey.pvs.volumes())
            self._sequence.add_jobs(VOLUMES, jobs)
        elif volumes := [volume for _, volume in self._volumes_to_erase()]:
            self._sequence.add(VOLUMES, map(self._disposal, volumes))
            self._sequence.add(VOLUMES, [self.remover.wait_step(self._bundle.ref, [Ref.of(PV, v) for v in volumes])])

    def _disposal(self, volume: Obj) -> Step:
        tell = partial(self._not_erased, name_of(volume))
        policy = "Retain" if name_of(volume) in self._survey.shared else own_policy(self._bundle, volume)
        return dispose_step(volume, policy, self._policy.grace_seconds, tell, self._once_bound)

    def _not_erased(self, name: str, context: Context, sentence: str) -> None:
        self._record.volumes[name] = (self._record.volumes[name][0], sentence)
        TeardownEntry(self._entry).say_where_data_is(name, sentence)
        context.journal.save([self._entry])

    def _notes(self) -> Iterator[str]:
        for pair in self._survey.pvs.others if self._policy.keep_data else ():
            yield f"{pair.volume_ref} is left as it is: it does not belong to a claim of the selection."
        for hazard in self._survey.hazards(unforced=True) if self._policy.force else ():
            yield f"lifeboat_force passes this. {hazard.target}: {hazard.detail}"
        if unchecked := self._inventory.unchecked:
            yield f"These APIs do not answer, so what they hold was not checked: {listed(unchecked)}."
        for pair in self._survey.dependents:
            fate = "is kept" if not may_erase(self._survey.seen.consent, pair.volume or {}) else "may be erased"
            yield f"{pair.claim_ref} may go with its owner, and {pair.volume_ref} {fate}."
        for item, cause in self._survey.reach.taken:
            yield f"{item.ref} goes with {cause}, along with all that it holds."
        if self._survey.operated:
            yield kept_from_operators(self._survey.operated)
        if not self._policy.keep_data and any(root.kind.is_custom for root in self._survey.cascade.roots):
            yield "An operator may delete its resource's PVCs in that namespace. Their PVs then go by their own policy."
