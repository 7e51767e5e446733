"""Which checkpoints tell of a namespace's disks as they are now."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..._cloud.model import Snapshot
from ..._kube.objects import Obj, Ref
from ..volumes.pairs import reserved_for
from .model import Checkpoint

# How far the storage's clock may be behind the API server's.
_SKEW_SECONDS = 60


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


def before_release(snapshot: Snapshot, checkpoints: Iterable[Checkpoint]) -> list[Checkpoint]:
    """For the snapshot of a PV that had no PVC, return the earlier checkpoints with its disk and with Secrets.

    No pod could write to that disk, so it goes with the Secrets of its last PVC and not with those of its own day.
    The final snapshot of a move is of a disk at rest too. It goes only with the checkpoint that the move has written.
    """
    record = snapshot.record
    if record is None or record.volume is None or record.checkpoint or (record.claim and not record.is_of_a_move):
        return []
    found = []
    for each in checkpoints:
        is_earlier = each.cluster == record.cluster and each.time <= snapshot.created.timestamp() + _SKEW_SECONDS
        if is_earlier and each.is_complete and each.has_data_of(record.volume):
            found.append(each)
    if record.claim:
        found = [each for each in found if each.reason == "recover"][:1]
    return [each for each in found if each.has_secrets]
