"""Say which jobs of a plan may be put off while the server cannot take their object, and what must wait with them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..._engine.plan import Job, Stage
from ..._kube.kinds import CRD, NAMESPACE, PV, PVC, SECRET
from ..._kube.objects import Ref
from ..._resources.webhooks import HOOK_KINDS
from ..._resources.workloads.templates import WORKLOAD_KINDS, claims_among
from .object_set import ObjectSet
from .order import TOKENS, backends_in

PUT_OFF = "Objects that were put off"
_CREATIONS = ("apply", "restore_object")
# Whatever follows may need these, so their jobs wait where they are.
_FOUNDATIONS = (NAMESPACE, CRD, PV)


def allow_putting_off(stages: list[Stage], objects: ObjectSet) -> None:
    """Let the jobs that create the set's objects be put off, and add the stage that takes them up after the last."""
    needs, last = _Needs(objects), None
    for position, stage in enumerate(stages):
        created = []
        for job in stage.jobs:
            if (ref := _created_by(job)) and ref.kind not in _FOUNDATIONS:
                job.can_be_put_off, job.after, last = True, needs.of(ref), position
                created.append(ref)
        if stage.title != TOKENS:  # Nothing makes a token in the place of one that is missing.
            needs.add(created)
    if last is not None:
        stages.insert(last + 1, Stage(PUT_OFF, takes_up=True))


def _created_by(job: Job) -> Ref | None:
    return next((step.target for step in job.steps if step.action in _CREATIONS), None)


class _Needs:
    """What would do harm without an earlier object. What only waits for it, as a pod for a ConfigMap, is not held."""

    def __init__(self, objects: ObjectSet) -> None:
        self._objects, self._backends = objects, frozenset(backends_in(objects))
        self._secrets: dict[str, set[Ref]] = defaultdict(set)
        self._claims: dict[str, set[Ref]] = defaultdict(set)

    def add(self, created: Iterable[Ref]) -> None:
        for ref in created:
            if ref.kind == SECRET:
                self._secrets[ref.namespace].add(ref)
            elif ref.kind == PVC:
                self._claims[ref.namespace].add(ref)

    def of(self, ref: Ref) -> frozenset[Ref]:
        secrets, claims = self._secrets[ref.namespace], self._claims[ref.namespace]
        if ref.kind in HOOK_KINDS:
            return self._backends  # With nothing to answer it, it would keep its own backend from being created.
        if ref.kind.is_custom:
            return frozenset(secrets | claims)  # Its operator would make a new password, or an empty disk.
        if ref.kind not in WORKLOAD_KINDS or ref not in self._objects.items:
            return frozenset()
        used = claims_among({claim.name for claim in claims}, ref.kind, self._objects.items[ref].manifest)
        own = frozenset(claim for claim in claims if claim.name in used)
        # Any workload may be an operator. But a webhook's backend may be just what those Secrets wait for.
        return own if ref in self._backends else own | secrets
