"""The PVs that a deletion or an update has to keep because an operator could delete their PVCs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from ..._engine.letting_go import Consent
from ..._kube.kinds import CRD, PV, PVC
from ..._kube.objects import Obj, Ref
from ..._kube.view import View
from ..._text import listed
from ..contents import Item, instances_of
from ..volumes.pairs import Pair, original_policy, pair_up, reserved_for
from ..volumes.sharing import Sharing
from ..workloads.ephemeral import is_ephemeral
from .operator_reach import EVERYWHERE, OperatorReach


def resources_among(seen: View, targets: Iterable[Ref]) -> Iterator[tuple[Ref, Item]]:
    """Yield each target with the custom resources that it stands for: itself, or a CRD's instances."""
    for target in targets:
        if target.kind == CRD and (crd := seen.get(target)):
            instances = instances_of(seen.client, crd).items
            yield from ((target, item) for item in instances if item.ref.kind.is_custom)
        elif target.kind.is_custom:
            yield target, Item(target, {})


def operated_by(
    seen: View, targets: Collection[Ref], consent: Consent, *, widely: bool = True
) -> dict[Ref, list[Pair]]:
    """Return the bound PVs whose PVCs the targets' operators could delete, each under one target.

    Consent to erase a resource covers what its operator deletes in its own namespace, except a disk that several PVs
    name. Without `widely`, the namespaces that a resource's spec names are left out, which spares reading it.
    """
    operators = OperatorReach(seen)
    kept: dict[str, Ref] = {}
    agreed: dict[str, Ref] = {}
    for target, resource in resources_among(seen, targets):
        reach = operators.reach_of(resource) | (operators.named_by(resource) if widely else set())
        for namespace in reach:
            is_agreed = bool(namespace) and namespace == resource.ref.namespace and resource.ref.uid in consent.uids
            (agreed if is_agreed else kept).setdefault(namespace, target)
    if not kept and not agreed:
        return {}
    volumes, found = seen.list(PV), dict[Ref, list[Pair]]()
    sharing = Sharing(volumes if agreed else ())
    for pair in pair_up(volumes, seen.list(PVC)):
        if not (pair.volume and pair.claim and pair.claim_ref) or pair.contested or is_ephemeral(pair.claim):
            continue
        namespace = pair.claim_ref.namespace
        if namespace in agreed:
            cause = agreed[namespace] if list(sharing.erased_with(pair.volume)) else None
        else:
            cause = kept.get(namespace) or kept.get(EVERYWHERE)
        if cause:
            found.setdefault(cause, []).append(pair)
    return found


def left_to_operators(seen: View, targets: Collection[Ref]) -> Iterator[Obj]:
    """Yield the PVs that consent to erase these targets leaves to their operators: those of their own namespaces."""
    namespaces = {resource.ref.namespace for _, resource in resources_among(seen, targets)} - {""}
    for volume in seen.list(PV) if namespaces else ():
        claim = reserved_for(volume)
        if claim and claim.namespace in namespaces and original_policy(volume) != "Retain":
            yield volume


def kept_from_operators(pairs: Iterable[Pair]) -> str:
    """Return the note that says why these PVs are on Retain, and how to take that back."""
    claims = [pair.claim_ref for pair in pairs if pair.claim_ref]
    namespaces = ",".join(sorted({claim.namespace for claim in claims}))
    back = f"ansible localhost -m lifeboat.k8s.k8s_pv_retain -a 'namespaces={namespaces} reclaim_policy=original'"
    return (
        f"An operator could delete {listed(claims)}, so the PVs are kept on Retain. To put the earlier policies back "
        f"in those namespaces once it has finished, with this cluster as the current context: `{back}`"
    )
