"""Keep every volume that a deletion could release on Retain, round after round."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from ..._engine.plan import Job, Plan, Stage
from ..._engine.run import Observation, Run
from ..._kube.kinds import NAMESPACE, PV
from ..._kube.objects import Obj, Ref
from ..._resources.volumes.hold import hold_step, needs_hold, release_plan
from ..._resources.volumes.kept import dependents_of, plan_keep, reserve_released
from ..._resources.volumes.pairs import Pair, is_erased_on_release, may_erase, policy_of
from ..._resources.volumes.retain import leave_safe, set_retain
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
        if not (new := [(target, pair) for target, pair in unkept if target in self.pending()]):
            return []
        retain, last = plan_keep(self.run, [pair for _, pair in new])
        going = [pair for target, pair in new if target.kind != PV and needs_hold(pair)]
        last.stages = [Stage("Hold", [Job(p.subjects, [hold_step([p.claim_ref])]) for p in going if p.claim_ref])]
        last.afterwards = partial(self._note_kept, seen, new)
        self.held.update(pair.claim_ref for pair in going if pair.claim_ref)
        probe = Plan(forecast=Plan(), afterwards=partial(self._probe, seen, [p.volume for _, p in new if p.volume]))
        return [probe, retain, last]

    def reserve(self, but: Collection[Ref]) -> None:
        """Reserve the volumes that the targets have released for their claims' return."""
        going = [(target, pair) for (target, _), pair in self._kept.items() if target not in but]
        owned = [pair for target, pair in going if target.kind not in (NAMESPACE, PV)]
        reserve_released(self.run, (pair for _, pair in going), owned=owned)
        self.run.apply_at_once(release_plan(self.held))
        leave_safe(self.run, list(self._kept.values()))

    def _unkept(self, seen: Observation) -> list[tuple[Ref, Pair]]:
        return [
            (target, pair)
            for target, pairs in dependents_of(seen, self.pending()).items()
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
