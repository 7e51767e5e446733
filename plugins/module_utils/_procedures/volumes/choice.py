"""Choose which of the PVs that name a PVC has its data. A doubt is never settled by a guess."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ..._kube.objects import Obj, name_of, uid_of
from ..._resources.contents import created_at
from ..._resources.volumes.pairs import reserved_uid, volume_name_of
from ..._text import listed


@dataclass(frozen=True)
class Recorded:
    """The PVs that a save or a teardown saw a PVC on, by name. `at` is when it looked, if that is known."""

    volumes: frozenset[str]
    at: float | None = None
    # A teardown has kept their disks for the PVC, so they have its data even if the PVs have been deleted since.
    is_kept: bool = False


@dataclass(frozen=True)
class Choice:
    """With no `doubt`, `volumes` has the PVC's PV or is empty. With one, it has each PV that may be the right one."""

    volumes: list[Obj]
    doubt: str = ""


def choose_volume(
    volumes: list[Obj], claim: Obj | None, *, named: Collection[str] = (), recorded: Recorded | None = None
) -> Choice:
    """Choose among `volumes`, whose claimRefs all have one PVC's name. `claim` is that PVC, if it exists.

    The first of these that applies decides: the PV that the PVC names, the PVs that the user has named, the record, a
    reservation. Age alone never does, since the newest PV may be an empty one that was made after the incident.
    """
    for volume in volumes:
        if name_of(volume) == volume_name_of(claim):
            return Choice([volume])
    if asked_for := [volume for volume in volumes if name_of(volume) in named]:
        return _only_one(asked_for)
    if recorded:
        return _by_record(volumes, claim, recorded)
    reserved = [volume for volume in volumes if _is_reserved(volume, claim)]
    return _only_one(reserved or volumes)


def _by_record(volumes: list[Obj], claim: Obj | None, recorded: Recorded) -> Choice:
    """Rule out the Released PVs that the PVC had left by the time of the record. It says nothing of later ones."""
    possible = []
    # One that is older than the recorded PV has not come after it, whatever the record's time says.
    made = max((created_at(volume) for volume in volumes if name_of(volume) in recorded.volumes), default=0)
    for volume in volumes:
        is_later = recorded.at is not None and created_at(volume) > recorded.at and created_at(volume) >= made
        # Kubernetes may give a reserved PV to the next PVC of that name, whatever the record says.
        if name_of(volume) in recorded.volumes or is_later or _is_reserved(volume, claim):
            possible.append(volume)
    if len(possible) != 1 or name_of(possible[0]) in recorded.volumes:
        return _only_one(possible)
    if recorded.at is not None and created_at(possible[0]) < recorded.at:
        doubt = (
            f"Its last PV, {listed(sorted(recorded.volumes))}, is gone or belongs to another PVC. "
            f"An older one is reserved for it, and may not have its data: {_described(possible)}."
        )
        return Choice(possible, doubt)
    if recorded.is_kept and not _is_reserved(possible[0], claim):
        doubt = (
            f"The teardown kept its data on {listed(sorted(recorded.volumes))}, which is gone or belongs to another "
            f"PVC. It has had a later PV, which may not have that data: {_described(possible)}."
        )
        return Choice(possible, doubt)
    return Choice(possible)


def _is_reserved(volume: Obj, claim: Obj | None) -> bool:
    """Tell whether the PV waits for a PVC of that name or for this very one, and so is not Released."""
    return reserved_uid(volume) in ("", uid_of(claim))


def _only_one(volumes: list[Obj]) -> Choice:
    if len(volumes) <= 1:
        return Choice(volumes)
    doubt = f"Several PVs once belonged to it, and nothing says which has its data: {_described(volumes)}."
    return Choice(volumes, doubt)


def _described(volumes: list[Obj]) -> str:
    return listed(f"{name_of(volume)} (created {volume['metadata']['creationTimestamp']})" for volume in volumes)
