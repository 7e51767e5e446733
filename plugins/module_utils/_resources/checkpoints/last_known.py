"""Which checkpoints tell of a namespace's disks as they are now."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..._kube.objects import Obj, Ref
from ..volumes.pairs import reserved_for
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
                verdicts.append(any(checkpoint.is_data_of(member, volume) for volume in candidates))
        # One that has none of the disks is no better than a later one that has other disks.
        if all(verdicts) and (verdicts or not others):
            fitting.append(checkpoint)
        else:
            others.append(checkpoint)
    return [*fitting, *others]
