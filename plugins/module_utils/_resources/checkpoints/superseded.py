"""Pair the Secrets that were superseded before there were checkpoints with the disks of their time.

Each save replaced the PVCs of the one before it, so only times tell: a disk was in use from its PV's creation until its
PVC's name was used again, and it goes with the Secrets that were last saved in between.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..._kube.objects import Obj, name_of
from ..contents import created_at
from ..volumes.pairs import reserved_for, volume_name_of
from ..volumes.sharing import is_same_disk
from .model import SavedClaim, SecretCopy


@dataclass(frozen=True)
class Installation:
    """Disks that their PVCs have left, with the Secrets that were last saved while they were in use."""

    time: float
    members: list[SavedClaim]
    copies: list[SecretCopy]


def earlier_installations(
    left: Iterable[SavedClaim], copies: list[SecretCopy], volumes: list[Obj], claims: list[Obj]
) -> list[Installation]:
    """Return those that have a superseded Secret. `volumes` and `claims` are all that are known, also deleted ones."""
    by_time = defaultdict(list)
    for member in left:
        ended = _replaced_at(member, volumes, claims)
        saves = [copy.saved_at for copy in copies if created_at(member.volume) <= copy.saved_at < ended]
        if saves:
            by_time[max(saves)].append(member)

    found = []
    for time, members in by_time.items():
        began = min(created_at(member.volume) for member in members)
        last = {copy.name: copy for copy in sorted(copies, key=lambda copy: copy.saved_at) if copy.saved_at <= time}
        # One that was saved before these disks existed may have been superseded before that, too.
        own = [copy for copy in last.values() if copy.saved_at >= began or not copy.is_superseded]
        if any(copy.is_superseded for copy in own):
            found.append(Installation(time, sorted(members, key=lambda member: member.claim.name), own))
    return found


def _replaced_at(member: SavedClaim, volumes: list[Obj], claims: list[Obj]) -> float:
    """Return when its PVC's name went on with another disk, or 0 if it has not."""
    successors = []
    for volume in volumes:
        if reserved_for(volume) == member.claim and not is_same_disk(volume, member.volume):
            successors.append(volume)
    for claim in claims:
        if name_of(claim) == member.claim.name and volume_name_of(claim) != name_of(member.volume):
            successors.append(claim)
    return min((time for time in map(created_at, successors) if time > created_at(member.volume)), default=0)
