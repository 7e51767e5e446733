"""All that a teardown is planned from, and the reasons to refuse it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from ..._engine.report import Refusal
from ..._engine.run import Observation, Run
from ..._kube.kinds import POD, PVC
from ..._kube.objects import Ref, is_terminating, name_of
from ..._resources.volumes.kept import Dependents
from ..._resources.volumes.pairs import Pair
from ..unstick.policy import Policy
from .bundle import Bundle
from .inventory import Inventory, Live, take_inventory
from .record import TeardownRecord
from .refusals import refusals, storage_in_use, stranded_hooks, system_refusals
from .selected_volumes import SelectedPVs, select_pvs


@dataclass
class Survey:
    seen: Observation
    inventory: Inventory
    pvs: SelectedPVs
    stranded: list[Live]
    # Pairs beyond the pvs that the garbage collector will take along with an owner.
    dependents: list[Pair]

    @classmethod
    def take(cls, run: Run, bundle: Bundle, seen: Observation, earlier_claims: Collection[Ref] = ()) -> Survey:
        """`earlier_claims` were in the selection a moment ago, so their volumes still are."""
        inventory = take_inventory(run, bundle, TeardownRecord.of(seen, bundle))
        claims = {live.ref for live in inventory.selected.values() if live.ref.kind == PVC} | inventory.record.claims
        pvs = select_pvs(seen, bundle, inventory.record, claims.union(earlier_claims))
        owners = [live.ref for live in inventory.selected.values() if live.ref.kind not in (PVC, POD)]
        held = {pair.volume_ref for pair in pvs.pairs}
        owned = (pair for pairs in Dependents(seen, owners).pairs().values() for pair in pairs)
        dependents = [pair for pair in owned if pair.claim and pair.volume_ref not in held]
        return cls(seen, inventory, pvs, stranded_hooks(seen, inventory), dependents)

    def needs_force(self, policy: Policy, journal_namespace: str) -> bool:
        present = {live.ref for live in self.inventory.selected.values() if not is_terminating(live.obj)}
        in_system = system_refusals(self.inventory.bundle, journal_namespace, force=False)
        return any(each.target in present for each in in_system) or bool(self.refusals(replace(policy, force=False)))

    def refusals(self, policy: Policy) -> list[Refusal]:
        found = [*refusals(self.seen, self.inventory, self.stranded, policy), *self.pvs.refusals]
        erased = set() if policy.keep_data else {name_of(volume) for _, volume in self.pvs.volumes()}
        found += () if policy.force else storage_in_use(self.seen, self.inventory, erased)
        for pair in () if policy.keep_data else self.pvs.others:
            if pair.volume_ref and pair.claim and pair.claim_ref not in {p.claim_ref for p in self.pvs.pairs}:
                detail = f"It belongs to {pair.claim_ref}, which is outside the selection."
                found.append(Refusal(pair.volume_ref, detail, "Add that claim to the manifests, or take this out."))
        return found
