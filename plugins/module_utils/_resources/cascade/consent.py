"""Consent to erase: which objects it covers."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..._engine.observation import Observation
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref, name_of, uid_of
from ..._kube.view import View
from ..volumes.copies import RebindEntry
from ..volumes.pairs import original_policy, reserved_for, reserved_uid
from ..volumes.sharing import Sharing
from .snapshots import snapshots_reached
from .walk import IfDeleted


def shared_with_the_rest(seen: Observation, volumes: Collection[Obj]) -> dict[str, list[str]]:
    """By name, those of these PVs whose disk must stay, with the PVs that need it."""
    erasing = {name_of(volume): volume for volume in volumes if original_policy(volume) != "Retain"}
    sharing = Sharing([*seen.list(PV), *_absent_for_repair(seen)] if erasing else ())
    found = {name: [*map(name_of, sharing.erased_with(volume))] for name, volume in erasing.items()}
    return {name: rest for name, others in found.items() if (rest := [each for each in others if each not in erasing])}


def erasable(seen: Observation, roots: Iterable[Ref], volumes: Collection[Obj]) -> list[Obj]:
    """What `lifeboat_keep_data=false` covers: these PVs unless their disk is shared, and the snapshots reached."""
    shared = shared_with_the_rest(seen, volumes)
    own = [volume for volume in volumes if name_of(volume) not in shared]
    claims = [_last_claim(seen, volume) for volume in own if reserved_uid(volume)]
    return [*own, *claims, *snapshots_reached(IfDeleted(seen, roots))]


def _absent_for_repair(seen: Observation) -> list[Obj]:
    """In the middle of a swap a PV is only in the journal, while its pods go on using the disk."""
    rebinds = RebindEntry.in_journal(seen.unfinished, "open")
    return [rebind.new_volume for rebind in rebinds if not seen.find(rebind.entry.subjects[0])]


def _last_claim(seen: View, volume: Obj) -> Obj:
    """A PVC that has gone is known by its uid alone, and counts as being as old as its PV."""
    owner = reserved_for(volume)
    claim = seen.read(owner) if owner else None
    is_same = uid_of(claim) == reserved_uid(volume)
    return claim if claim and is_same else {"metadata": {**volume["metadata"], "uid": reserved_uid(volume)}}
