"""The PVs that a deletion would release."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref
from ..._kube.view import View
from ..volumes.pairs import Pair, pair_up, reserved_uid
from ..workloads.ephemeral import is_ephemeral
from .walk import IfDeleted


def dependents_of(seen: View, targets: Collection[Ref], *, only_theirs: bool = False) -> dict[Ref, list[Pair]]:
    """The PVs that these deletions would release, by the target that takes them along.

    `only_theirs` leaves out a PVC that someone else has deleted, and that the targets' pods merely hold.
    """
    cascade, found = IfDeleted(seen, targets), defaultdict(list)
    volumes = seen.list(PV) if targets else []
    for pair in pair_up(volumes, seen.list(PVC)) if volumes else ():
        if (
            pair.volume
            and not (pair.contested or is_ephemeral(pair.claim))
            and (cause := _cause(cascade, pair, pair.volume))
            and not (only_theirs and pair.claim and not cascade.cause(PVC, pair.claim))
        ):
            found[cause].append(pair)
    return found


def _cause(cascade: IfDeleted, pair: Pair, volume: Obj) -> Ref | None:
    if cause := cascade.cause(PV, volume):
        return cause
    if pair.claim:
        return cascade.releases(pair.claim)
    if pair.claim_ref is None or not reserved_uid(volume):
        return None  # A volume that is only reserved by name has no claim to lose.
    # What a namespace released before it went is no longer part of its deletion.
    space = cascade.roots.get(Ref(NAMESPACE, "", pair.claim_ref.namespace))
    return cascade.roots.get(pair.claim_ref) or (space if space and cascade.seen.find(space) else None)
