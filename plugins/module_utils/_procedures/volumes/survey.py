"""What the repair planners are asked for, and what they look at."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from ..._engine.observation import Observation
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden
from ..._kube.kinds import ATTACHMENT, CSI_DRIVER, CSI_NODE, NODE, PV, PVC
from ..._kube.objects import Obj, Ref, name_of
from ..._resources.checkpoints.model import Saved
from ..._resources.disks.disks import Disks, DiskState
from ..._resources.managers.catalogue import BUILT_IN
from ..._resources.managers.description import ManagerType
from ..._resources.topology.keys import driver_of
from ..._resources.topology.local import pinned_nodes
from ..._resources.topology.nodes import Nodes
from ..._resources.topology.scheduler import fitting_nodes
from ..._resources.verdict.checks.detached import lost_device
from ..._resources.verdict.pods import Pod
from ..._resources.volumes.attachments import Stuck, stuck_attachments, volume_of
from ..._resources.volumes.copies import Copy, copies_in
from ..._resources.volumes.pairs import Pair, pair_up
from ..._resources.volumes.sharing import ByDisk
from ..._resources.workloads.secrets import PodUse, uses_in, uses_of
from ..._resources.workloads.users import pods_using
from ..disks.snapshots import Naming
from .goal import DesiredState, Goal
from .last_look import LastLook

K = TypeVar("K")
T = TypeVar("T")


@dataclass(frozen=True)
class Returning:
    """A deleted namespace whose objects come back after the repair."""

    objects: Sequence[Saved]
    # The ID of the checkpoint that the user has named, if that has snapshots.
    checkpoint: str = ""


@dataclass(frozen=True)
class Request:
    """The settings of one run. `disks` is None when no cloud may be called."""

    disks: Disks | None = None
    snapshot: bool = False
    naming: Naming = field(default_factory=Naming)
    allow_restore: bool = False
    # Put the claims on new disks from the snapshot called `naming.name`, or the newest; with `force`, once more.
    from_snapshot: bool = False
    before: str = ""
    force: bool = False
    # False if the user has asked that the data which a restore replaces be erased.
    keeps_replaced_data: bool = True
    # Nodes whose machines the user knows to be off.
    dead_nodes: frozenset[str] = frozenset()
    manager_types: tuple[ManagerType, ...] = BUILT_IN
    only_cloud: str = ""
    minor_version: int | None = None
    # Without `disks`: the cloud that is asked only whether a disk may be given to a PVC.
    disks_to_check: Disks | None = None
    # Through it, a repair that gives a PVC another disk reads and writes checkpoints.
    run: Run | None = None
    # The caller stops and starts the pods, and sees to the Secrets and the checkpoints.
    only_disks: bool = False
    # For such a caller, by a namespace's name, the ID of the checkpoint that it writes of what is replaced.
    saved_in: Mapping[str, str] = field(default_factory=dict)
    # By the namespace's name.
    returning: Mapping[str, Returning] = field(default_factory=dict)

    def claims_to_return(self, namespace: str) -> set[str]:
        """Return the names of the PVCs that a deleted namespace had."""
        returning = self.returning.get(namespace)
        return {each.ref.name for each in returning.objects if each.kind == PVC} if returning else set()

    def pod_uses(self, seen: Observation, namespace: str, claims: Collection[str]) -> list[PodUse]:
        """Return what the pods of a namespace use today, and what those will that are yet to come back."""
        uses = uses_in(seen, namespace, claims)
        if returning := self.returning.get(namespace):
            uses += uses_of(((each.kind, each.live) for each in returning.objects), claims)
        return uses


@dataclass(frozen=True)
class Target:
    pair: Pair
    desired: DesiredState
    # The user asked for it by name, which is what it takes to revive a volume that no claim waits for.
    named: bool = False
    # The goal that an earlier run left unfinished.
    prior: Goal | None = None
    # The objects as this run saw them, if the claim has gone since.
    last_seen: Copy | None = None
    # What the user is told about it.
    note: str = ""
    # Why it cannot have the other disk that is asked for.
    refused: LifeboatError | None = None
    # It is on the snapshot that is asked for already.
    is_restored: bool = False
    # What its PVC is made from if it has to be created, in place of the last copy.
    new_claim: Obj | None = None


class Survey:
    """Indexes over one observation."""

    def __init__(self, seen: Observation, request: Request, targets: list[Target]) -> None:
        self.seen, self.request, self.targets = seen, request, targets

    @cached_property
    def pairs_by_subject(self) -> dict[Ref, list[Pair]]:
        return _index(pair_up(self.seen.list(PV), self.seen.list(PVC)), lambda pair: pair.subjects)

    @cached_property
    def targets_by_subject(self) -> dict[Ref, list[Target]]:
        return _index(self.targets, lambda target: target.pair.subjects)

    @cached_property
    def copies(self) -> dict[Ref, list[Copy]]:
        """By volume, newest first."""
        return _index(copies_in(self.seen.history), lambda copy: [copy.volume_ref])

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.seen.list(NODE), self.seen.list(CSI_NODE), self.request.minor_version)

    @cached_property
    def attachments(self) -> dict[str, list[Obj]]:
        return _index(self.seen.list(ATTACHMENT), lambda attachment: [volume_of(attachment)])

    @cached_property
    def stuck(self) -> dict[str, list[Stuck]]:
        attachments = self.seen.list(ATTACHMENT)
        found = stuck_attachments(attachments, self.seen.list(NODE), self.seen.now()) if attachments else []
        return _index(found, lambda stuck: [volume_of(stuck.attachment)])

    def is_stranded(self, volume: Obj) -> bool:
        """Whether it is tied to a node that is gone or down."""
        return bool(pinned_nodes(volume)) and not fitting_nodes(volume, self.nodes) & self.nodes.alive

    def lost_device(self, pair: Pair) -> str:
        """How a pod that runs has lost, or is losing, this pair's disk; empty if none has."""
        if not (pair.claim and pair.claim_ref and pair.volume_ref) or (pair.volume and not driver_of(pair.volume)):
            return ""
        try:
            pods = map(Pod.of, pods_using(self.seen, {pair.claim_ref}))
        except Forbidden:
            return ""  # A swap needs no right to pods. The verdict says that it could not see them.
        running = [pod for pod in pods if pod.is_wanted and pod.has_mounted and pod.node in self.nodes.alive]
        attachments = self.attachments[pair.volume_ref.name] if running else []
        faults = (lost_device(pod, attachments, pair.volume, self._driver, self._whole) for pod in running)
        return next(filter(None, faults), "")

    def _whole(self, pod: Ref) -> Obj | None:
        try:
            return self.seen.get(pod)
        except Forbidden:
            return None

    def _driver(self, name: str) -> Obj | None:
        return self.seen.get(Ref(CSI_DRIVER, "", name))

    @cached_property
    def volumes_by_disk(self) -> ByDisk[str]:
        """The names of the PVs."""
        return ByDisk((volume, name_of(volume)) for volume in self.seen.list(PV))

    @cached_property
    def last_look(self) -> LastLook:
        return LastLook(self.seen, self.request.disks or self.request.disks_to_check)

    def disk_of(self, volume: Obj) -> DiskState | None:
        disks = self.request.disks
        return disks.states([volume])[name_of(volume)] if disks else None


def _index(items: Iterable[T], keys: Callable[[T], Iterable[K]]) -> dict[K, list[T]]:
    index = defaultdict(list)
    for item in items:
        for key in keys(item):
            index[key].append(item)
    return index
