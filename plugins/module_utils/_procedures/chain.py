"""What the links of a repair chain tell each other."""

from __future__ import annotations

from collections.abc import Iterable

from .._engine.link import Link
from .._engine.observation import Observation
from .._kube.objects import Obj, dig, uid_of
from .._resources.volumes.copies import copies_in
from .._resources.volumes.pairs import Pair
from .._resources.volumes.selection import Selected

# Keys of Link.facts.
TO_SNAPSHOT = "to_snapshot"
TO_VERIFY = "to_verify"
_AT_RISK = "at_risk"


def snapshots_taken(link: Link) -> frozenset[str]:
    """The IDs of the snapshots that the chain has taken or reused so far."""
    return frozenset(each["id"] for each in link.returned.get("snapshots", ()) if "reused" in each)


def note_at_risk(link: Link, pairs: Iterable[Pair]) -> None:
    """By the PV's uid: when it and its PVC were deleted."""
    link.facts[_AT_RISK] = {
        uid_of(pair.volume): [dig(obj, "metadata", "deletionTimestamp") for obj in (pair.volume, pair.claim)]
        for pair in pairs
        if pair.claim
    }


def claims_gone_since(link: Link, seen: Observation, selected: Selected) -> list[Pair]:
    """The pairs that were at risk in the first link and have lost their PVC since, as they were then."""
    held = {uid_of(pair.volume) for pair in selected.all_pairs if pair.claim}
    lost = {uid: times for uid, times in link.facts.get(_AT_RISK, {}).items() if uid not in held}
    pairs = []
    for copy in copies_in(seen.history) if lost else ():
        if copy.claim and (times := lost.pop(uid_of(copy.volume), None)):
            volume, claim = map(_deleted_at, (copy.volume, copy.claim), times)
            pairs.append(Pair(copy.volume_ref, copy.claim_ref, volume, claim))
    return pairs


def _deleted_at(obj: Obj, time: str | None) -> Obj:
    """The journal's copy may be from before the deletion."""
    return {**obj, "metadata": {**obj["metadata"], "deletionTimestamp": time}} if time else obj
