"""Which checkpoints tell of a namespace's disks as they are now."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..._cloud.handles import RESTORED_FROM
from ..._kube.objects import Obj, Ref, annotations_of, name_of
from ..volumes.pairs import reserved_for
from ..volumes.sharing import is_same_disk
from .model import Checkpoint


def last_known(checkpoints: list[Checkpoint], volumes: Iterable[Obj]) -> list[Checkpoint]:
    """Return one application's checkpoints, given newest first, with those first that fit the disks of these PVs.

    After a restore, the newest checkpoints are of the disks that it replaced, and have those disks' Secrets.
    """
    by_claim: dict[Ref | None, list[Obj]] = defaultdict(list)
    for volume in volumes:
        by_claim[reserved_for(volume)].append(volume)
    fitting: list[Checkpoint] = []
    others: list[Checkpoint] = []
    for checkpoint in checkpoints:
        verdicts = []
        for member in checkpoint.members:
            if candidates := by_claim.get(member.claim):
                snapshot = checkpoint.snapshots.get(member.claim.name, "")
                verdicts.append(any(_has_data_of(volume, member.volume, snapshot) for volume in candidates))
        # One that has none of the disks is no better than a later one that has other disks.
        if all(verdicts) and (verdicts or not others):
            fitting.append(checkpoint)
        else:
            others.append(checkpoint)
    return [*fitting, *others]


def knows(checkpoint: Checkpoint, volume: Obj) -> bool:
    """Tell whether this PV holds the data of one of the checkpoint's PVCs, on the same disk or on a copy of it."""
    for member in checkpoint.members:
        if _has_data_of(volume, member.volume, checkpoint.snapshots.get(member.claim.name, "")):
            return True
        # A restore or a move leaves the PV's name as it is.
        is_same_place = (name_of(member.volume), member.claim) == (name_of(volume), reserved_for(volume))
        if is_same_place and RESTORED_FROM in annotations_of(volume):
            return True
    return False


def _has_data_of(volume: Obj, saved: Obj, snapshot: str) -> bool:
    origin = annotations_of(volume).get(RESTORED_FROM, "")
    return is_same_disk(volume, saved) or (bool(snapshot) and origin.lower() == snapshot.lower())
