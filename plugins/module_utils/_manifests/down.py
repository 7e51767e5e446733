"""Plan a teardown: each thing goes while all that it needs in order to go is still there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from .._deletion.keep import Dependents
from .._deletion.policy import Policy
from .._engine.context import Context
from .._engine.entry import Entry
from .._engine.plan import Job, Outcome, Plan, Step
from .._engine.report import Refusal
from .._engine.run import Observation, Run
from .._errors import LifeboatError
from .._kube.kinds import CRD, NAMESPACE, POD, PV, PVC
from .._kube.objects import Obj, Ref, as_manifest, dig, is_terminating, name_of, owners_of, phase_of
from .._text import listed, playbook_command
from .._volumes.pairs import Pair, policy_of, reserved_for
from .._workloads.templates import WORKLOAD_KINDS
from . import guards
from .bundle import Bundle, kinds_defined_by
from .disposal import dispose_step, left_behind, own_policy
from .holdings import Holdings, holdings_of, is_released
from .hooks import HOOK_KINDS, is_dead
from .inventory import Inventory, Live, take_inventory
from .keeping import keep_jobs, unfinished_keeps
from .memory import Memory
from .order import operators_in, serves_storage
from .removal import Remover, off_retain
from .seeding import unfinished_seeds
from .sequence import Sequence

DEAD_HOOKS = "Webhooks and APIServices that no longer answer"
RESOURCES = "Custom resources"
HOOKS = "Webhooks and APIServices"
WORKLOADS = "Workloads"
CLAIMS = "Claims"
VOLUMES = "Volumes"
DRIVERS = "Storage drivers"
REST = "Other objects"
CRDS = "CRDs"
NAMESPACES = "Namespaces"
STAGES = (DEAD_HOOKS, RESOURCES, HOOKS, WORKLOADS, CLAIMS, VOLUMES, DRIVERS, REST, CRDS, NAMESPACES)


@dataclass
class Survey:
    """All that a teardown is planned from."""

    seen: Observation
    inventory: Inventory
    holdings: Holdings
    stranded: list[Live]
    # Pairs beyond the holdings that the garbage collector will take along with an owner.
    dependents: list[Pair]

    @classmethod
    def take(cls, run: Run, bundle: Bundle, seen: Observation) -> Survey:
        inventory = take_inventory(run, bundle, Memory.of(seen, bundle))
        claims = {live.ref for live in inventory.selected.values() if live.ref.kind == PVC} | inventory.memory.claims
        holdings = holdings_of(seen, bundle, inventory.memory, claims)
        owners = [live.ref for live in inventory.selected.values() if live.ref.kind not in (PVC, POD)]
        held = {pair.volume_ref for pair in holdings.pairs}
        owned = (pair for pairs in Dependents(seen, owners).pairs().values() for pair in pairs)
        dependents = [pair for pair in owned if pair.claim and pair.volume_ref not in held]
        return cls(seen, inventory, holdings, guards.stranded_hooks(seen, inventory), dependents)

    def needs_force(self, policy: Policy, journal_namespace: str) -> bool:
        present = {live.ref for live in self.inventory.selected.values() if not is_terminating(live.obj)}
        in_system = guards.system_refusals(self.inventory.bundle, journal_namespace, force=False)
        return any(each.target in present for each in in_system) or bool(self.refusals(replace(policy, force=False)))

    def refusals(self, policy: Policy) -> list[Refusal]:
        found = [*guards.refusals(self.seen, self.inventory, self.stranded, policy), *self.holdings.refusals]
        erased = set() if policy.keep_data else {name_of(volume) for _, volume in self.holdings.volumes()}
        found += () if policy.force else guards.storage_in_use(self.seen, self.inventory, erased)
        for pair in () if policy.keep_data else self.holdings.others:
            if pair.volume_ref and pair.claim and pair.claim_ref not in {p.claim_ref for p in self.holdings.pairs}:
                detail = f"It belongs to {pair.claim_ref}, which is outside the selection."
                found.append(Refusal(pair.volume_ref, detail, "Add that claim to the manifests, or take this out."))
        return found


class Teardown:
    def __init__(self, run: Run, survey: Survey, policy: Policy) -> None:
        self._run, self._survey, self._policy, self._remover = run, survey, policy, Remover(run, policy)
        if policy.force and survey.needs_force(policy, run.settings.journal_namespace):
            # Consent to pass a guard is no consent to leave orphans.
            self._remover = Remover(run, replace(policy, force=False))
        self._inventory, self._bundle = survey.inventory, survey.inventory.bundle
        self._sequence = Sequence(self._bundle.ref)
        self._memory = self._remembered()
        self._entry = self._memory.to_entry(self._bundle)

    def plan(self) -> Plan:
        if refusals := self._survey.refusals(self._policy):
            return Plan(refusals=refusals)
        by_stage = defaultdict(list)
        for live in (*self._inventory.selected.values(), *self._survey.stranded):
            by_stage[self._stage_of(live)].append(live)
        for title in STAGES:
            if title == VOLUMES:
                self._add_volumes()
            else:
                self._add_deletions(title, by_stage[title])
        ended = unfinished_seeds(self._survey.seen, self._bundle)
        if not self._policy.keep_data:
            ended += unfinished_keeps(self._survey.seen, self._bundle)
        if not (self._sequence.stages or self._inventory.selected or self._inventory.memory.entry or ended):
            return Plan(notes=["All of it is gone already.", *self._notes()])
        proof = Step("verify", self._bundle.ref, "Check that nothing is left", self._prove, writes=False)
        self._sequence.conclude("Proof", proof, [self._entry, *ended])
        self._sequence.stages[0].jobs[0].entries.append(self._entry)
        return Plan(self._sequence.stages, notes=list(self._notes()))

    def data_left(self) -> list[Obj]:
        places = self._memory.volumes.items()
        return [{"volume": name, "detail": place} for name, (_, place) in sorted(places) if place]

    def _remembered(self) -> Memory:
        earlier, selected = self._inventory.memory, self._inventory.selected
        owners = {uid for uid in self._inventory.declared if self._may_own(self._inventory.objects[uid])}
        claims = {live.ref for live in selected.values() if live.ref.kind == PVC}
        # Of a finished teardown, only the places of the manifests' own volumes stay of interest.
        volumes = {
            name: (claim, place if earlier.entry else "")
            for name, (claim, place) in earlier.volumes.items()
            if earlier.entry or Ref(PV, "", name) in self._bundle.items
        }
        for pair, volume in self._survey.holdings.volumes() if self._policy.keep_data else self._doomed_volumes():
            left = "" if self._policy.keep_data else left_behind(volume, own_policy(self._bundle, volume))
            # A volume that an earlier attempt has begun to erase is Terminating now, and says nothing new.
            if not (earlier.entry and not earlier.keep_data and is_terminating(volume) and name_of(volume) in volumes):
                volumes[name_of(volume)] = (pair.claim_ref, left)
        return Memory(
            earlier.entry,
            self._policy.keep_data,
            earlier.owners | owners,
            earlier.claims | claims,
            volumes,
            self._survey.seen.now(),
        )

    def _may_own(self, live: Live) -> bool:
        kind = live.ref.kind
        return kind != POD and (live.listed or kind in WORKLOAD_KINDS or self._inventory.is_custom(kind))

    def _doomed_volumes(self) -> list[tuple[Pair, Obj]]:
        holdings = self._survey.holdings
        others = [(pair, pair.volume) for pair in holdings.others if pair.volume]
        return [found for found in holdings.volumes() if not self._is_from_the_past(found[0])] + others

    def _is_from_the_past(self, pair: Pair) -> bool:
        """Released before any teardown saw it: only its claim's name ties it to the selection."""
        ref = pair.volume_ref
        return (
            is_released(pair)
            and ref not in self._bundle.items
            and not (ref and ref.name in self._inventory.memory.volumes)
        )

    def _stage_of(self, live: Live) -> str:
        kind, owners = live.ref.kind, self._inventory.owners(live)
        if kind in HOOK_KINDS:
            return DEAD_HOOKS if is_dead(self._survey.seen, kind, live.obj) else HOOKS
        if kind in WORKLOAD_KINDS:
            return DRIVERS if serves_storage(kind, live.obj) else WORKLOADS
        # A network plugin's record of a pod, for one, must stay as long as the pod does.
        if self._is_resource(live) and not any(owner.ref.kind in WORKLOAD_KINDS for owner in owners):
            return RESOURCES
        return {PVC: CLAIMS, CRD: CRDS, NAMESPACE: NAMESPACES}.get(kind, REST)

    def _is_resource(self, live: Live) -> bool:
        return self._inventory.is_custom(live.ref.kind) or live.ref.kind.api_version in self._bundle.aggregated

    def _add_deletions(self, title: str, lives: list[Live]) -> None:
        if title == REST:
            # A namespace takes its own content along.
            lives = [live for live in lives if live.listed or live.ref.namespace not in self._bundle.namespaces]
        lives = sorted(lives, key=lambda live: str(live.ref))
        if lives and self._policy.keep_data and title in (RESOURCES, WORKLOADS, REST):
            self._sequence.add(title, [Step("check", self._bundle.ref, "Check", self._require_retain, writes=False)])
        if lives and title == CRDS:
            self._sequence.add(title, [Step("check", self._bundle.ref, "Check", self._require_unused, writes=False)])
        self._sequence.add_jobs(title, (self._deletion(live) for live in lives if self._is_deleted_by_us(live)))
        if lives:
            refs, attended = [live.ref for live in lives], title == RESOURCES and self._operator_runs()
            self._sequence.add(title, [self._remover.wait_step(self._bundle.ref, refs, attended=attended)])

    def _operator_runs(self) -> bool:
        operators = operators_in(self._bundle)
        running = (live.obj for live in self._inventory.selected.values() if live.ref in operators)
        return any(dig(obj, "status", "readyReplicas") and not is_terminating(obj) for obj in running)

    def _require_retain(self, context: Context) -> None:
        """An owner takes its claims along, so by their own stage it would be too late."""
        pairs = (*self._survey.holdings.pairs, *self._survey.dependents)
        claims = {pair.claim_ref for pair in pairs if pair.claim and not pair.contested}
        for volume in context.client.list(PV) if claims else ():
            if policy_of(volume) != "Retain" and phase_of(volume) == "Bound" and reserved_for(volume) in claims:
                raise LifeboatError(off_retain(name_of(volume)))

    def _require_unused(self, context: Context) -> None:
        """Minutes may have passed since the plan was made."""
        for live in self._inventory.selected.values():
            for kind in kinds_defined_by(live.obj)[:1] if live.ref.kind == CRD and not is_terminating(live.obj) else ():
                found = (Ref.of(kind, obj) for obj in context.client.list(kind, metadata_only=True))
                others = [r for r in found if r.uid not in self._inventory.selected]
                if outside := [ref for ref in others if ref.namespace not in self._bundle.namespaces]:
                    raise LifeboatError(f"{live.ref} is kept: it has gained {listed(outside)}, outside the selection.")

    def _is_deleted_by_us(self, live: Live) -> bool:
        """What has an owner goes with it. Deleted first, it would only be made again."""
        owners = self._inventory.owners(live)
        follows = all(owner.ref.uid in self._inventory.selected for owner in owners) and bool(owners_of(live.obj))
        return live.listed or live.ref.kind == PVC or not follows

    def _deletion(self, live: Live) -> Job:
        if is_terminating(live.obj):
            return Job((live.ref,), [self._remover.finish_step(live.ref)])
        if live in self._survey.stranded:
            step = self._remover.delete_step(live.ref, live.obj, "Save it and delete it, since its Service goes")
            saved = Entry("removed_hook", (live.ref,), {"object": as_manifest(live.obj)}, state="done")
            return Job((live.ref,), [step], [saved])
        detail = "Delete it, with all that it still holds" if live.ref.kind == NAMESPACE else "Delete"
        return Job((live.ref,), [self._remover.delete_step(live.ref, live.obj, detail)])

    def _add_volumes(self) -> None:
        if self._policy.keep_data:
            jobs = keep_jobs(self._survey.seen, self._bundle, self._survey.holdings.volumes())
            self._sequence.add_jobs(VOLUMES, jobs)
        elif volumes := [volume for _, volume in self._doomed_volumes()]:
            self._sequence.add(VOLUMES, map(self._disposal, volumes))
            self._sequence.add(VOLUMES, [self._remover.wait_step(self._bundle.ref, [Ref.of(PV, v) for v in volumes])])

    def _disposal(self, volume: Obj) -> Step:
        tell = partial(self._not_erased, name_of(volume))
        return dispose_step(volume, own_policy(self._bundle, volume), self._policy.grace_seconds, tell)

    def _not_erased(self, name: str, context: Context, sentence: str) -> None:
        self._memory.volumes[name] = (self._memory.volumes[name][0], sentence)
        self._entry.data["volumes"][name][1] = sentence
        context.journal.save([self._entry])

    def _notes(self) -> Iterator[str]:
        for pair in self._survey.holdings.others if self._policy.keep_data else ():
            yield f"{pair.volume_ref} is left as it is: it does not belong to a claim of the selection."
        if unchecked := self._inventory.unchecked:
            yield f"These APIs do not answer, so what they hold was not checked: {listed(unchecked)}."
        for pair in self._survey.dependents:
            fate = "is kept" if self._policy.keep_data else "goes by its present policy"
            yield f"{pair.claim_ref} goes with its owner, and {pair.volume_ref} {fate}."

    def _prove(self, context: Context) -> Outcome:
        left: list[Ref] = []

        def nothing_left() -> bool:
            inventory = take_inventory(self._run, self._bundle, self._memory)
            left[:] = [live.ref for live in inventory.selected.values()]
            present = {ref.name for ref in left if ref.kind == NAMESPACE}
            if orphans := [ref for ref in left if ref.namespace in self._bundle.namespaces - present]:
                command = playbook_command("unstick", namespaces=orphans[0].namespace)
                raise LifeboatError(f"The namespace is gone, but {listed(orphans)} is still stored. Next: {command}")
            if again := [live.ref for live in inventory.selected.values() if _is_new(live)]:
                raise LifeboatError(
                    f"{listed(again)} came back after being deleted. Pause whatever creates it (Argo CD, Flux, an "
                    "operator outside the selection), and run the same command again."
                )
            return not left

        context.wait(lambda: f"{listed(left)} to go", nothing_left)
        kept = self._kept(context) if self._policy.keep_data else 0
        return Outcome("Nothing is left" + (f" but {kept} kept volume{'s' * (kept > 1)}" if kept else ""))

    def _kept(self, context: Context) -> int:
        expected = {name_of(volume): pair.claim_ref for pair, volume in self._survey.holdings.volumes()}
        volumes = {name_of(volume): volume for volume in context.client.list(PV)} if expected else {}
        for name, claim in expected.items():
            volume = volumes.get(name)
            if not volume or is_terminating(volume) or policy_of(volume) != "Retain" or reserved_for(volume) != claim:
                raise LifeboatError(f"Volume {name} is not kept as it should be. Run the same command again.")
        return len(expected)


def _is_new(live: Live) -> bool:
    return not is_terminating(live.obj) and (live.listed or not owners_of(live.obj))
