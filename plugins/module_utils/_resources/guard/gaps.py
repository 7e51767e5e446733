"""What is guarded by name, and could lose its data all the same."""

from __future__ import annotations

from collections.abc import Iterator

from ..._command import Command
from ..._engine.context import Context
from ..._engine.plan import Step
from ..._engine.report import Finding
from ..._kube.access import may
from ..._kube.guard_pass import ALLOW_DELETE, drop_exemption
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating, owners_of
from ..._kube.view import View
from ..volumes.pairs import Pair, pair_up, policy_of
from .probe import unexempt_command


def is_exempt(obj: Obj | None) -> bool:
    return annotations_of(obj).get(ALLOW_DELETE) == "true"


def is_held(obj: Obj | None) -> bool:
    """Whether a guard that covers the object would refuse a person's delete."""
    return obj is not None and not is_exempt(obj) and not is_terminating(obj)


def unexempt_step(ref: Ref) -> Step:
    """For an object whose deletion is cancelled: it is to be guarded again."""

    def apply(context: Context) -> None:
        if obj := context.client.get_same(ref):
            context.client.edit(ref.kind, obj, drop_exemption)

    return Step("unexempt", ref, f"Remove the annotation {ALLOW_DELETE}", apply, may("patch", ref.kind, ref.namespace))


def gaps(view: View, targets: frozenset[Ref]) -> Iterator[Finding]:
    for target in sorted(targets, key=str):
        yield from _ways_past(target, view.get(target))
    namespaces = {target.name for target in targets if target.kind == NAMESPACE}
    claims = [claim for namespace in sorted(namespaces) for claim in view.list(PVC, namespace)]
    for pair in pair_up(view.list(PV), claims) if namespaces else ():
        if pair.claim_ref and pair.claim_ref.namespace in namespaces:
            yield from _gaps_of(pair, pair.claim_ref)


def _gaps_of(pair: Pair, claim: Ref) -> Iterator[Finding]:
    erases = pair.volume is not None and policy_of(pair.volume) != "Retain"
    for ref, obj in ((claim, pair.claim), (pair.volume_ref, pair.volume)):
        if ref and is_terminating(obj):
            detail = "It was deleted before it was guarded, or past the guard, and the guard cannot hold it now."
            consent = {"allow_downtime": True} if is_terminating(pair.claim) else {}
            step = Command("recover", claims=claim.full_name, **consent)
            yield Finding("guard_too_late", "critical", ref, detail, step)
        elif ref:
            yield from _ways_past(ref, obj, owners_matter=erases)


def _ways_past(ref: Ref, obj: Obj | None, *, owners_matter: bool = True) -> Iterator[Finding]:
    if is_exempt(obj):
        detail = f"It has the annotation {ALLOW_DELETE}, so the guard lets anyone delete it."
        yield Finding("guard_exempt", "warning", ref, detail, unexempt_command(ref))
    # An ephemeral PVC is meant to go with its pod.
    owners = [f"{owner['kind']} {owner['name']}" for owner in owners_of(obj) if owner["kind"] != "Pod"]
    if owners and owners_matter:
        detail = f"It goes when its owner {owners[0]} is deleted, which the guard does not stop."
        by_kind = {PVC: {"claims": ref.full_name}, PV: {"volumes": ref.name}, NAMESPACE: {"namespaces": ref.name}}
        retain = Command("protect", **by_kind[ref.kind]) if ref.kind in by_kind else ""
        step = retain or "Take the owner out of its ownerReferences, or let no one delete that owner."
        yield Finding("guard_owner", "warning", ref, detail + " Retain would keep the data." * bool(retain), step)
