"""All that a teardown is planned from, and the reasons to refuse it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from ..._engine.letting_go import Hazard, LetGo
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.kinds import NAMESPACE, POD, PV, PVC, SECRET
from ..._kube.objects import Obj, Ref, is_terminating, name_of
from ..._procedures.deletions.policy import Policy
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.inventory import Inventory, Live, take_inventory
from ..._procedures.objects.selected_volumes import SelectedPVs, select_pvs
from ..._procedures.objects.teardown_record import TeardownRecord, entries_of_last_teardown
from ..._procedures.volumes.hold import may_be_held, needs_hold
from ..._procedures.volumes.kept import still_bound
from ..._resources.cascade.consent import erasable, shared_with_the_rest
from ..._resources.cascade.dependents import dependents_of
from ..._resources.cascade.operated import operated_by
from ..._resources.cascade.reach import DeletionReach
from ..._resources.cascade.walk import IfDeleted
from ..._resources.checkpoints.model import values_of
from ..._resources.volumes.pairs import Pair, may_erase
from .guarded import guard_refusals, held_by_guard
from .refusals import denied_claims, refusals, refusals_of_the_cascade, stranded_hooks, system_refusals


@dataclass
class TeardownSurvey:
    seen: Observation
    inventory: Inventory
    pvs: SelectedPVs
    stranded: list[Live]
    # Pairs beyond the pvs that the garbage collector will take along with an owner.
    dependents: list[Pair]
    guarded: dict[Ref, Ref]
    cascade: IfDeleted
    reach: DeletionReach
    journal_namespace: str

    @classmethod
    def take(cls, run: Run, bundle: Bundle, seen: Observation, earlier_claims: Collection[Ref] = ()) -> TeardownSurvey:
        """`earlier_claims` were in the selection a moment ago, so their volumes still are."""
        inventory = take_inventory(run, bundle, TeardownRecord.of(seen, bundle))
        claims = {live.ref for live in inventory.selected.values() if live.ref.kind == PVC} | inventory.record.claims
        pvs = select_pvs(seen, bundle, inventory.record, claims.union(earlier_claims))
        owners = [live.ref for live in inventory.selected.values() if live.ref.kind not in (PVC, POD)]
        held = {pair.volume_ref for pair in pvs.pairs}
        owned = (pair for pairs in dependents_of(seen, owners).values() for pair in pairs)
        dependents = [pair for pair in owned if pair.claim and pair.volume_ref not in held]
        to_delete = [(live.ref, live.obj) for live in inventory.selected.values()]
        to_delete += ((Ref.of(PV, pair.volume), pair.volume) for pair in (*pvs.pairs, *pvs.others) if pair.volume)
        cascade = IfDeleted(seen, (live.ref for live in inventory.selected.values()))
        reach = DeletionReach(cascade)
        to_delete += ((item.ref, item.obj) for item, _ in reach.taken)
        to_delete += ((Ref.of(PVC, p.claim), p.claim) for p in dependents if p.claim and cascade.cause(PVC, p.claim))
        stranded = stranded_hooks(seen, inventory, reach.namespaces)
        guarded, journal_namespace = held_by_guard(run, seen, to_delete), run.settings.journal_namespace
        return cls(seen, inventory, pvs, stranded, dependents, guarded, cascade, reach, journal_namespace)

    @cached_property
    def taken_along(self) -> dict[Ref, Ref]:
        """The namespaces, CRDs, PVCs and PVs that go without being selected, each with what takes it along."""
        found = {item.ref: cause for item, cause in self.reach.taken}
        for pair in self.dependents:
            for kind, obj in ((PVC, pair.claim), (PV, pair.volume)):
                if obj and not is_terminating(obj) and (cause := self.cascade.cause(kind, obj)):
                    found[Ref.of(kind, obj)] = cause
        return found

    @cached_property
    def operated(self) -> list[Pair]:
        """The other pairs whose PVC an operator could delete. They are kept. Ask once the consent has been given."""
        found = operated_by(self.seen, list(self.cascade.roots), self.seen.consent)
        pairs = [pair for group in found.values() for pair in group]
        pairs += still_bound(self.seen, entries_of_last_teardown(self.seen, self.inventory.bundle))
        known = {pair.volume_ref for pair in (*self.pvs.pairs, *self.dependents)}
        return list({pair.volume_ref: pair for pair in pairs if pair.volume_ref not in known}.values())

    @property
    def volumes(self) -> list[Obj]:
        """Every PV that the teardown reaches, and that is the selection's to erase."""
        pairs = (*self.pvs.pairs, *self.pvs.others, *self.dependents)
        return [pair.volume for pair in pairs if pair.volume and pair.claim_ref not in self.merely_used]

    @cached_property
    def merely_used(self) -> frozenset[Ref]:
        """PVCs outside the selection that someone else has deleted, and that its pods hold."""
        going = {pair.claim_ref for pair in self.dependents if pair.claim_ref and is_terminating(pair.claim)}
        owners = [live.ref for live in self.inventory.selected.values() if going and live.ref.kind not in (PVC, POD)]
        own = dependents_of(self.seen, owners, only_theirs=True).values()
        return frozenset(going.difference(pair.claim_ref for pairs in own for pair in pairs))

    @cached_property
    def shared(self) -> dict[str, list[str]]:
        return shared_with_the_rest(self.seen, self.volumes)

    def agreed(self, policy: Policy) -> list[Obj]:
        """The objects that the user's options let go, data and all."""
        selected = self.inventory.selected.values()
        agreed = [live.obj for live in selected if live.ref.kind == NAMESPACE or self._is_in_manifests(live)]
        agreed += self.reach.holding_nothing_else(with_pvcs=not policy.keep_data)
        if not policy.keep_data:
            agreed += (live.obj for live in selected if live.listed and self.inventory.is_custom(live.ref.kind))
            agreed += erasable(self.seen, (live.ref for live in selected), self.volumes)
        return agreed

    def to_hold(self, policy: Policy) -> frozenset[Ref]:
        """The PVCs that go while pods still stop, and those that an interrupted run may have held."""
        owners = [live.ref for live in self.inventory.selected.values() if live.ref.kind not in (PVC, POD)]
        going = {live.ref for live in self.inventory.selected.values() if is_terminating(live.obj)}
        early = dependents_of(self.seen, [ref for ref in owners if ref.kind != NAMESPACE or ref in going])
        pairs = [pair for group in early.values() for pair in group if policy.keep_data and needs_hold(pair)]
        pairs += (pair for pair in self.operated if policy.keep_data and needs_hold(pair))
        pairs += filter(may_be_held, (*self.pvs.pairs, *self.dependents, *self.operated))
        return frozenset(pair.claim_ref for pair in pairs if pair.claim_ref)

    def _is_in_manifests(self, secret: Live) -> bool:
        """A Secret whose manifest has all its data comes back with a rebuild."""
        item = self.inventory.bundle.items.get(secret.ref) if secret.ref.kind == SECRET else None
        if item is None:
            return False
        return values_of(secret.obj).items() <= values_of(item.manifest).items()

    def newer_than_consent(self, policy: Policy) -> Iterator[Refusal]:
        consent = self.seen.consent
        new = [live.ref for live in self.inventory.selected.values() if live.ref.kind == NAMESPACE]
        new = [ref for ref in new if ref.uid not in consent.uids]
        for volume in () if policy.keep_data else self.volumes:
            if not (name_of(volume) in self.shared or may_erase(consent, volume)):
                new.append(Ref.of(PV, volume))
        erases = "" if policy.keep_data else ", which erases its data"
        for ref in new:
            yield Refusal(
                ref,
                "It has been created or bound since this teardown was asked for, so nothing is deleted.",
                f"To keep it, drop the record: rollback with lifeboat_state=abandoned. Or run teardown anew{erases}.",
            )

    def needs_force(self, policy: Policy, journal_namespace: str) -> bool:
        present = {live.ref for live in self.inventory.selected.values() if not is_terminating(live.obj)}
        in_system = system_refusals(self.inventory.bundle, journal_namespace, force=False)
        return any(each.target in present for each in in_system) or bool(self.refusals(replace(policy, force=False)))

    def hazards(self, *, unforced: bool) -> list[Hazard]:
        selected = self.inventory.selected.values()
        let_go = [LetGo("delete" if live.listed else "cause", live.ref, live.obj) for live in selected]
        return self.seen.hazards(let_go, unforced=unforced)

    def refusals(self, policy: Policy) -> list[Refusal]:
        found = [*refusals(self.seen, self.inventory, self.cascade, self.stranded, policy), *self.pvs.refusals]
        found += refusals_of_the_cascade(self.seen, self.cascade, self.taken_along, self.journal_namespace)
        found += guard_refusals(self.guarded, keep_data=policy.keep_data)
        found += (hazard.refusal() for hazard in self.hazards(unforced=not policy.force))
        found += self.newer_than_consent(policy)
        if not policy.keep_data:
            found += denied_claims(self.seen, self.inventory)
        for pair in () if policy.keep_data else self.pvs.others:
            if pair.volume_ref and pair.claim and pair.claim_ref not in {p.claim_ref for p in self.pvs.pairs}:
                detail = f"It belongs to {pair.claim_ref}, which is outside the selection."
                found.append(Refusal(pair.volume_ref, detail, "Add that claim to the manifests, or take this out."))
        return found
