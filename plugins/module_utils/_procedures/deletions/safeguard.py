"""Keep every PV and snapshot that a deletion could erase on Retain, round after round."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from ..._engine.letting_go import Consent
from ..._engine.plan import Job, Plan, Stage
from ..._engine.run import Observation, Run
from ..._kube.kinds import NAMESPACE, PV
from ..._kube.objects import Obj, Ref
from ..._resources.cascade.operated import operated_by, still_bound
from ..._resources.cascade.snapshots import Content, known_at_stake
from ..._resources.cascade.walk import IfDeleted
from ..._resources.disks.csi.retain import plan_retain_snapshots, set_snapshot_retain
from ..._resources.volumes.hold import hold_step, may_be_held, needs_hold, release_plan
from ..._resources.volumes.kept import dependents_of, plan_keep, reserve_released
from ..._resources.volumes.pairs import Pair, is_erased_on_release, may_erase, policy_of
from ..._resources.volumes.retain import leave_safe, set_retain
from ..._text import listed
from .assessment import Hold
from .cases import is_in_use
from .policy import Policy, unstick_command


@dataclass
class Safeguard:
    """A target whose volumes cannot be kept is passed to `refuse`, which takes it out of `pending`."""

    run: Run
    policy: Policy
    pending: Callable[[], list[Ref]]
    refuse: Callable[[Ref, list[Hold]], None]
    # The PVCs that have, or whose pods have, our finalizer.
    held: set[Ref] = field(default_factory=set, init=False)
    _kept: dict[tuple[Ref, Ref | None], Pair] = field(default_factory=dict, init=False)
    # The uids of the snapshots' contents that Retain has been tried on.
    _retained: set[str] = field(default_factory=set, init=False)
    # The observation that the last protection was planned from, until the next plan.
    _protected: Observation | None = field(default=None, init=False)

    def protection(self, seen: Observation) -> list[Plan]:
        """Empty once every volume that the targets could release is safe, or its target is refused."""
        earlier, self._protected = self._protected, None
        unkept = [] if seen is earlier else self._unkept(seen)
        for target, pair in unkept if earlier else ():
            if target in self.pending() and (target, pair.volume_ref) in self._kept:
                detail = f"It is left as it is, since something keeps taking Retain off {pair.volume_ref}. Stop that"
                self.refuse(target, [Hold(detail, unstick_command(target))])
        new = [(target, pair) for target, pair in unkept if target in self.pending()]
        snapshots = [] if seen is earlier else self._snapshot_protection(seen)
        if not new:
            self._protected = seen if snapshots else None
            return snapshots
        retain, last = plan_keep(self.run, [pair for _, pair in new])
        going = [pair for target, pair in new if target.kind != PV and needs_hold(pair)]
        last.stages = [Stage("Hold", [Job(p.subjects, [hold_step([p.claim_ref])]) for p in going if p.claim_ref])]
        last.afterwards = partial(self._note_kept, seen, new)
        self.held.update(pair.claim_ref for pair in going if pair.claim_ref)
        probe = Plan(forecast=Plan(), afterwards=partial(self._probe, seen, [p.volume for _, p in new if p.volume]))
        return [probe, retain, *snapshots, last]

    def reserve(self, but: Collection[Ref]) -> None:
        """Reserve the volumes that the targets have released for their claims' return."""
        going = [(target, pair) for (target, _), pair in self._kept.items() if target not in but]
        owned = [pair for target, pair in going if target.kind not in (NAMESPACE, PV)]
        left = [] if but else self._left_by_killed_runs()
        self.held.update(pair.claim_ref for pair in left if pair.claim_ref and may_be_held(pair))
        reserve_released(self.run, (pair for _, pair in going), owned=[*owned, *left])
        self.run.apply_at_once(release_plan(self.held))
        leave_safe(self.run, list(self._kept.values()))

    def _left_by_killed_runs(self) -> list[Pair]:
        """Return what earlier runs on the same CRDs were keeping, since the CRDs that told of it may be gone."""
        own = self.run.finishes or self.run.journal.operation
        crds = own.arguments.get("crds")
        if not crds:
            return []
        seen = self.run.observe()
        earlier = (each for each in seen.unfinished.operations if each.id != self.run.journal.operation.id)
        return still_bound(seen, (e for each in earlier if each.arguments.get("crds") == crds for e in each.entries))

    def _snapshot_protection(self, seen: Observation) -> list[Plan]:
        """Plan Retain on the contents of the snapshots that the targets would erase, once for each."""
        targets = [ref for ref in self.pending() if not (ref.kind == NAMESPACE and is_in_use(seen.find(ref)))]
        cascade = IfDeleted(seen, targets)
        contents = [each for each in known_at_stake(cascade, seen.consent) if each.ref.uid not in self._retained]
        if not contents:
            return []

        def probe() -> None:
            if self.policy.fix_cluster_blockers:
                seen.would_accept(contents[0].ref.kind, contents[0].obj, set_snapshot_retain)

        plan = plan_retain_snapshots(seen, contents)
        plan.afterwards = partial(self._note_retained, cascade, contents)
        return [Plan(forecast=Plan(), afterwards=probe), plan]

    def _note_retained(self, cascade: IfDeleted, contents: list[Content]) -> None:
        self._retained.update(content.ref.uid for content in contents)
        failed = {content.ref for content in contents if self.run.has_failed([content.ref])}
        for target in list(self.pending()) if failed else ():
            its_own = known_at_stake(IfDeleted(cascade.seen, [target]), Consent())
            if unkept := [content.ref for content in its_own if content.ref in failed]:
                detail = f"It is left as it is, since {listed(unkept)} could not be set to Retain"
                self.refuse(target, [Hold(detail, unstick_command(target))])

    def _unkept(self, seen: Observation) -> list[tuple[Ref, Pair]]:
        found = dict(dependents_of(seen, self.pending()))
        known = {pair.volume_ref for pairs in found.values() for pair in pairs}
        for target, pairs in operated_by(seen, self.pending(), seen.consent).items():
            found[target] = [*found.get(target, ()), *(pair for pair in pairs if pair.volume_ref not in known)]
        return [
            (target, pair)
            for target, pairs in found.items()
            if not (target.kind == NAMESPACE and is_in_use(seen.find(target)))
            for pair in pairs
            if pair.volume and not may_erase(seen.consent, pair.volume)
            if is_erased_on_release(pair.volume)
            or (self.policy.keep_data and (target, pair.volume_ref) not in self._kept)
        ]

    def _probe(self, seen: Observation, volumes: list[Obj]) -> None:
        """Raises if a dead webhook has to be bypassed first."""
        exposed = next((volume for volume in volumes if policy_of(volume) != "Retain"), None)
        if exposed and self.policy.fix_cluster_blockers:
            seen.would_accept(PV, exposed, set_retain)

    def _note_kept(self, seen: Observation, new: list[tuple[Ref, Pair]]) -> None:
        self._protected = seen
        for target, pair in new:
            self._kept[target, pair.volume_ref] = pair
            if self.run.has_failed(pair.subjects) and target in self.pending():
                detail = f"It is left as it is, since {pair.volume_ref} could not be set to Retain"
                self.refuse(target, [Hold(detail, unstick_command(target))])
