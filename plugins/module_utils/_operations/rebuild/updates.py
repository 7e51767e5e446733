"""What updating a live object can let go of: the PVCs of a workload or custom resource, or a disk's key."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ..._command import Command
from ..._engine.letting_go import Consent, LetGo, causing
from ..._engine.observation import Observation
from ..._engine.plan import Job
from ..._engine.report import Refusal
from ..._kube.changes import POLICIES, drops_finalizers
from ..._kube.errors import KubeError
from ..._kube.kinds import POD, PV, PVC, STATEFUL_SET
from ..._kube.objects import Obj, Ref, finalizers_of, is_terminating, name_of
from ..._procedures.objects.apply import manifest_to_apply
from ..._procedures.objects.object_set import Member
from ..._procedures.volumes.retain import plan_retain
from ..._resources.cascade.collateral import secrets_named_by
from ..._resources.cascade.dependents import dependents_of
from ..._resources.cascade.operated import kept_from_operators, operated_by
from ..._resources.volumes.pairs import Pair, pair_up, policy_of
from ..._resources.workloads.templates import WORKLOAD_KINDS, is_scaled_away, named_claims, ordinal_of
from ..._resources.workloads.users import pods_using


def is_being_scaled_away(pair: Pair, live: Mapping[Ref, Obj]) -> bool:
    """By one of these live objects. Its PVC may show as Lost until the pod has stopped, and needs no repair."""
    claim = pair.claim_ref
    if claim is None or pair.claim is None:
        return False
    sets = (obj for ref, obj in live.items() if (ref.kind, ref.namespace) == (STATEFUL_SET, claim.namespace))
    return any(is_scaled_away(claim.name, each) for each in sets) and bool(pair.why_condemned)


class Updates:
    """`due` is what will be applied. The PVs of `own` are looked after before that, by unfinished_teardown.py."""

    def __init__(self, seen: Observation, due: list[Member], live: Mapping[Ref, Obj], own: Collection[Pair]) -> None:
        self._seen, self._live, self._own = seen, live, {pair.volume_ref for pair in own}
        updated = [item for item in due if item.ref in live]
        self._scaled = {item.ref: self._scaled_away(item) for item in updated if item.ref.kind == STATEFUL_SET}
        keys = {secret for volume in seen.list(PV) for secret in secrets_named_by(volume)} if updated else set()
        self._overwritten = [item.ref for item in updated if item.ref in keys and self.loses_values(item)]
        self._unguarded = {item.ref for item in updated if self._drops_finalizers(item)}
        acting = {item.ref for item in updated if item.ref.kind in WORKLOAD_KINDS or item.ref.kind.is_custom}
        acting |= self._unguarded
        targets = [Ref.of(ref.kind, live[ref]) for ref in acting]
        self._reached = dependents_of(seen, targets)
        operated = (pair for pairs in operated_by(seen, targets, Consent()).values() for pair in pairs)
        self._operated = [pair for pair in operated if policy_of(pair.volume or {}) != "Retain"]

    @property
    def scaled_away(self) -> list[Pair]:
        return [pair for pairs in self._scaled.values() for pair in pairs]

    @property
    def held(self) -> list[Ref]:
        return [pair.claim_ref for pair in self.scaled_away if pair.claim_ref]

    def lets_go(self, ref: Ref) -> tuple[LetGo, ...]:
        used = named_claims(ref.kind, self._live[ref]) if ref.kind in WORKLOAD_KINDS and ref in self._live else ()
        stopped = (LetGo("stop", Ref(PVC, ref.namespace, name)) for name in sorted(used))
        going = [pair.claim_ref for pair in self._scaled.get(ref, ()) if pair.claim_ref]
        own = [LetGo("finalizer", ref)] if ref in self._unguarded else []
        if ref.kind.resource in POLICIES:
            own.append(LetGo("policy", ref))
        return (*own, *stopped, *causing(*going, *(key for key in self._overwritten if key == ref)))

    def retain_jobs(self) -> list[Job]:
        """What an operator makes of a changed resource cannot be known: it may delete the PVCs of fewer instances."""
        operated: list[Pair] = []
        for ref, reached in self._reached.items():
            if ref.kind.is_custom or ref in self._unguarded:
                operated += reached
        others = (pair for pair in self.scaled_away if pair.volume_ref not in self._own)
        pairs = (*operated, *self._operated, *others, *(pair for _, pair in self._claims_let_go()))
        jobs = plan_retain(pair for pair in pairs if policy_of(pair.volume or {}) != "Retain").jobs()
        return [replace(job, steps=[replace(step, needs_approval=False) for step in job.steps]) for job in jobs]

    def refusals(self) -> Iterator[Refusal]:
        for key in (ref for ref in self._overwritten if self._seen.hazards(causing(ref))):
            detail = "The manifest changes its values, and a PV names it. If it is that disk's key, the data is lost."
            yield Refusal(
                key, detail, "Put the present values in the manifest, or if it is no key: lifeboat_force=true"
            )
        for ref, pair in self._claims_let_go():
            claim = pair.subjects[0]
            detail = f"Updating it may stop the pods that are all that holds {claim}, which is being deleted."
            yield Refusal(ref, detail, Command("recover", claims=claim.full_name, allow_downtime=True))

    def notes(self) -> Iterator[str]:
        if self._operated:
            yield kept_from_operators(self._operated)
        for pair in self.scaled_away:
            yield f"{pair.claim_ref} goes with its replica (whenScaled: Delete). {pair.volume_ref} is kept for it."

    def _claims_let_go(self) -> Iterator[tuple[Ref, Pair]]:
        for ref, pairs in self._reached.items():
            for pair in pairs:
                is_exposed = is_terminating(pair.claim) and pair.volume_ref not in self._own
                if is_exposed and not all(map(is_terminating, pods_using(self._seen, {pair.subjects[0]}))):
                    yield ref, pair

    def _as_applied(self, item: Member) -> Obj:
        """By the server's reply, since defaults and webhooks have a say. Else by the manifest, which may say less."""
        manifest = manifest_to_apply(item, self._live[item.ref])
        try:
            return self._seen.client.apply(item.ref.kind, manifest, manager=item.manager, dry_run=True)
        except KubeError:
            return {**manifest, "spec": self._live[item.ref].get("spec", {}) | manifest.get("spec", {})}

    def _drops_finalizers(self, item: Member) -> bool:
        live = self._live[item.ref]
        return bool(finalizers_of(live)) and drops_finalizers(live, self._as_applied(item))

    def loses_values(self, secret: Member) -> bool:
        """Whether applying the manifest changes or removes a value of the live Secret."""
        before, after = (each.get("data") or {} for each in (self._live[secret.ref], self._as_applied(secret)))
        return not before.items() <= after.items()

    def _scaled_away(self, item: Member) -> list[Pair]:
        """A PVC whose replica has no pod is left alone."""
        applied, namespace = self._as_applied(item), item.ref.namespace
        claims = [
            claim
            for claim in self._seen.list(PVC, namespace)
            if is_scaled_away(name_of(claim), applied)
            and self._seen.find(Ref(POD, namespace, f"{item.ref.name}-{ordinal_of(name_of(claim), applied)}"))
        ]
        return [pair for pair in pair_up(self._seen.list(PV), claims) if pair.is_bound] if claims else []
