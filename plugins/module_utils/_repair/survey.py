"""What the repair planners are asked for, and what they look at."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from .._disks.disks import Disks, DiskState
from .._disks.snapshots import Naming
from .._engine.run import Observation
from .._kube.kinds import ATTACHMENT, CSI_NODE, NODE, PV, PVC
from .._kube.objects import Obj, Ref, name_of
from .._topology.nodes import Nodes
from .._volumes.attachments import Stuck, stuck_attachments, volume_of
from .._volumes.copies import Copy, copies_in
from .._volumes.pairs import Pair, pair_up
from .goal import Goal, Wishes


@dataclass(frozen=True)
class Request:
    """The settings of one run. `disks` is None when no cloud may be called."""

    disks: Disks | None = None
    snapshot: bool = False
    naming: Naming = field(default_factory=Naming)
    allow_restore: bool = False
    # Put the claims on new disks from the snapshot called `naming.name`, or the newest; with `force`, once more.
    from_snapshot: bool = False
    force: bool = False
    only_cloud: str = ""
    minor_version: int | None = None


@dataclass(frozen=True)
class Target:
    pair: Pair
    wishes: Wishes
    # The user asked for it by name, which is what it takes to revive a volume that no claim waits for.
    named: bool = False
    # The goal that an earlier run left unfinished.
    prior: Goal | None = None


class Survey:
    """Indexes over one observation."""

    def __init__(self, seen: Observation, request: Request, targets: list[Target]) -> None:
        self.seen, self.request, self.targets = seen, request, targets

    @cached_property
    def pairs_by_subject(self) -> dict[Ref, list[Pair]]:
        index = defaultdict(list)
        for pair in pair_up(self.seen.list(PV), self.seen.list(PVC)):
            for ref in pair.subjects:
                index[ref].append(pair)
        return index

    @cached_property
    def copies(self) -> list[Copy]:
        return copies_in(self.seen.history)

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.seen.list(NODE), self.seen.list(CSI_NODE), self.request.minor_version)

    @cached_property
    def attachments(self) -> dict[str, list[Obj]]:
        index = defaultdict(list)
        for attachment in self.seen.list(ATTACHMENT):
            index[volume_of(attachment)].append(attachment)
        return index

    def stuck(self, volume: str) -> list[Stuck]:
        own = self.attachments[volume]
        return stuck_attachments(own, self.seen.list(NODE), self.seen.now()) if own else []

    def disk_of(self, volume: Obj) -> DiskState | None:
        disks = self.request.disks
        return disks.states([volume])[name_of(volume)] if disks else None
