"""See by dry-run deletes that the API server treats each target as was asked."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._errors import TimedOut
from ..._kube.access import may
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Ref, is_terminating
from ..._kube.view import View
from ..._resources.guard.gaps import is_held
from ..._resources.guard.policy import DENY, WARN, Mode, guarded_as
from ..._resources.guard.probe import answer_to_delete, is_seen
from ..._resources.volumes.pairs import policy_of
from ..._text import listed

# Kubernetes refuses to delete these before it asks any policy.
_IMMORTAL = ("default", "kube-system", "kube-public")
# Each API server reloads its policies once a second, and the dry runs reach only one of them.
_RELOAD_SECONDS = 1.2
_CACHE_SECONDS = 4
_VERDICTS = {DENY: "is refused", WARN: "gives a warning", None: "is no longer held"}
_IS_ON = "is the admission plugin ValidatingAdmissionPolicy on, and does nothing revert the policy?"
_DOUBTS = {DENY: _IS_ON, WARN: _IS_ON, None: "does a GitOps tool apply the guard, perhaps under another name?"}


@dataclass(frozen=True)
class Proof:
    mode: Mode | None
    # By target: an object whose deletion the guard would hold.
    witnesses: dict[Ref, Ref]
    unprovable: list[Ref]

    @classmethod
    def of(cls, view: View, targets: frozenset[Ref], mode: Mode | None) -> Proof:
        found = {target: _witness(view, target) for target in sorted(targets, key=str)}
        witnesses = {target: witness for target, witness in found.items() if witness}
        return cls(mode, witnesses, [target for target in found if target not in witnesses])

    def step(self, *, after_change: bool) -> Step:
        needs = tuple({need for ref in self.witnesses.values() for need in may("delete", ref.kind, ref.namespace)})
        apply = partial(self._wait, _RELOAD_SECONDS * after_change)
        return Step("verify", DENY.policy, "Try a dry-run delete", apply, needs, writes=False)

    def notes(self) -> list[str]:
        if not self.unprovable or self.mode is None:
            return []
        return [f"Not tried by a dry run, since there is nothing yet for the guard to hold: {listed(self.unprovable)}."]

    def _wait(self, least_seconds: float, context: Context) -> Outcome:
        left = list(self.witnesses.values())

        def in_force() -> bool:
            while left and answer_to_delete(context.client, left[-1]) == self.mode:
                left.pop()
            return not left

        def what() -> str:
            return f"the API server to show that deleting {left[-1]} {_VERDICTS[self.mode]} ({_DOUBTS[self.mode]})"

        time.sleep(least_seconds)
        context.wait(what, in_force, pace=0.5)
        tried = listed(self.witnesses.values())
        return Outcome(f"A dry-run delete of {tried} {_VERDICTS[self.mode]}" if tried else "")


def follows_volumes(context: Context) -> bool:
    """Whether the guard sees the PV that changed last, and so knows the keys of all of them.

    An API server without the Node authorizer stops following PVs for good once no policy has asked for them.
    """

    def sees_the_newest() -> bool:
        volumes = context.client.list(PV, metadata_only=True)
        newest = max(volumes, key=lambda volume: int(volume["metadata"]["resourceVersion"]), default=None)
        return newest is None or is_seen(context.client, newest)

    try:
        return context.wait("the guard to see the PVs", sees_the_newest, _CACHE_SECONDS, pace=0.5)
    except TimedOut:
        return False


def _witness(view: View, target: Ref) -> Ref | None:
    if is_held(view.get(target)) and not (target.kind == NAMESPACE and target.name in _IMMORTAL):
        return target
    if target.kind != NAMESPACE:
        return None
    if not is_terminating(view.get(target)):
        for claim in view.list(PVC, target.name):
            if is_held(claim):
                return Ref.of(PVC, claim)
    for volume in view.list(PV):
        if guarded_as(PV, volume) == target and is_held(volume) and policy_of(volume) == "Retain":
            return Ref.of(PV, volume)
    return None
