"""Keep every volume that a deletion could release on Retain, round after round."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from ..._engine.run import Observation, Run
from ..._kube.errors import NotFound
from ..._kube.kinds import NAMESPACE, PV
from ..._kube.objects import Ref
from ..._resources.volumes.kept import Dependents, keep, reserve_released
from ..._resources.volumes.pairs import Pair, policy_of
from ..._resources.volumes.retain import set_retain
from .assessment import Hold
from .cases import is_in_use
from .cluster import Clearing
from .policy import Policy, unstick_command


@dataclass
class Safeguard:
    """A target whose volumes cannot be kept is passed to `refuse`, which takes it out of `pending`."""

    run: Run
    policy: Policy
    clearing: Clearing
    pending: Callable[[], list[Ref]]
    refuse: Callable[[Ref, list[Hold]], None]
    _kept: dict[tuple[Ref, Ref | None], Pair] = field(default_factory=dict, init=False)

    def observe(self) -> Observation:
        """A fresh view of the cluster, taken once every volume that the targets could release is on Retain."""
        seen = self.run.observe()
        if not (self.policy.keep_data and self._unkept(seen)):
            return seen
        self.clearing.past_webhooks(self._keep)
        seen = self.run.observe()
        for target, pair in () if self.run.settings.check_mode else self._unkept(seen):
            if target in self.pending() and (target, pair.volume_ref) in self._kept:
                detail = f"It is left as it is, since something keeps taking Retain off {pair.volume_ref}. Stop that"
                self.refuse(target, [Hold(detail, unstick_command(target))])
        return seen

    def reserve(self, but: Collection[Ref]) -> None:
        """Reserve the volumes that the targets have released for their claims' return."""
        going = [(target, pair) for (target, _), pair in self._kept.items() if target not in but]
        owned = [pair for target, pair in going if target.kind not in (NAMESPACE, PV)]
        reserve_released(self.run, (pair for _, pair in going), owned=owned)

    def _unkept(self, seen: Observation) -> list[tuple[Ref, Pair]]:
        found = Dependents(seen, self.pending()).pairs()
        return [
            (target, pair)
            for target, pairs in found.items()
            if not (target.kind == NAMESPACE and is_in_use(seen.find(target)))
            for pair in pairs
            if (target, pair.volume_ref) not in self._kept or (pair.volume and policy_of(pair.volume) != "Retain")
        ]

    def _keep(self) -> None:
        run = self.run
        new = self._unkept(run.observe())
        exposed = next((pair.volume for _, pair in new if pair.volume and policy_of(pair.volume) != "Retain"), None)
        if exposed and self.policy.fix_cluster_blockers and not run.settings.check_mode:
            # Raises if a dead webhook has to be bypassed first.
            with contextlib.suppress(NotFound):
                run.client.edit(PV, exposed, set_retain, dry_run=True)
        first = len(run.report.actions)
        keep(run, [pair for _, pair in new])
        failed = {action.target for action in run.report.actions[first:] if action.status == "failed"}
        for target, pair in new:
            self._kept[target, pair.volume_ref] = pair
            if pair.volume_ref in failed and target in self.pending():
                detail = f"It is left as it is, since {pair.volume_ref} could not be set to Retain"
                self.refuse(target, [Hold(detail, unstick_command(target))])
