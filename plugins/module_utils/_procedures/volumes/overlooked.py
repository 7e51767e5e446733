"""Pods that the scheduler has put aside for want of a PVC or PV which is there by now.

One event both wakes the pod and fills the scheduler's cache of volumes, in either order (kubernetes#93552). A pod that
is woken first is turned down again, and then waits five minutes unless one of its PVCs changes.
"""

from __future__ import annotations

import time
from contextlib import suppress

from ..._engine.context import Context
from ..._kube.errors import KubeError
from ..._kube.objects import Ref
from ..._resources.verdict.facts import Facts
from ..._resources.verdict.pods import Pod
from .writes import nudge

_FROM_THAT_CACHE = (
    "unbound immediate PersistentVolumeClaims",
    "bound to non-existent pv",
    "volume node affinity conflict",
    "PersistentVolume's node affinity",
)
# Most such complaints are only a moment old, and the scheduler takes them back by itself.
_FIRST_PAUSE_SECONDS = 2.0


class Overlooked:
    def __init__(self, context: Context) -> None:
        self._context = context
        # By pod: when to touch its PVC, and the pause before that.
        self._due: dict[Ref, tuple[float, float]] = {}

    def wake(self, facts: Facts) -> None:
        """Call it with each new look at the cluster."""
        now = time.monotonic()
        for pod in (pod for pod in facts.pods or () if _is_overlooked(facts, pod)):
            due, pause = self._due.setdefault(pod.ref, (now + _FIRST_PAUSE_SECONDS, _FIRST_PAUSE_SECONDS))
            if now >= due:
                self._due[pod.ref] = (now + 2 * pause, 2 * pause)
                with suppress(KubeError):  # The wait goes on, and names the pod if it fails.
                    if claim := self._context.client.get(next(filter(facts.covers, pod.claims))):
                        nudge(self._context, claim)


def _is_overlooked(facts: Facts, pod: Pod) -> bool:
    if pod.node or not pod.waits or not any(words in pod.complaint for words in _FROM_THAT_CACHE):
        return False
    return all(pair and pair.is_bound for pair in map(facts.pair_of, pod.claims))
