"""What planners ask about a snapshot provider, so that none of them needs to know which one it is.

A provider that works through the cluster is a `ClusterProvider`, and is listed in `Disks`. One that makes no disks is
an `InPlaceProvider`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._cloud.errors import CloudError
from ..._cloud.handles import point_at
from ..._cloud.marks import SCAFFOLD_NAME
from ..._cloud.model import Disk, DiskCheck, DiskRef, NewSnapshot, RestoreRequest, Snapshot
from ..._cloud.patience import Deadline
from ..._cloud.provider import Provider
from ..._engine.plan import Step
from ..._kube.objects import Obj, Ref
from ..._kube.view import View


def is_scaffold(ref: Ref | None) -> bool:
    """Tell whether a provider made this object for the time of a restore, so that it is no application's."""
    return ref is not None and SCAFFOLD_NAME.fullmatch(ref.name) is not None


class ProviderTraits:
    """What a provider can do, and what it adds to a plan. The answers here are those of the clouds."""

    # Its disks have tags that say which PVC they belong to.
    marks_disks = True
    # It can tell that a disk is gone.
    detects_missing_disks = True
    # It takes a snapshot of a Bound PVC and not of a disk, and the PVC cannot go until that snapshot is ready.
    snapshots_claims = False
    # A restored disk's zone and handle are known beforehand. Otherwise the cluster chooses them as it makes the disk.
    chooses_zone = True
    # What a report calls one of its snapshots.
    snapshot_noun = "snapshot"

    def why_no_snapshot(self, ref: DiskRef) -> str:
        """Say why this disk cannot get a snapshot in this cluster. Empty if it can."""
        return ""

    def why_no_snapshot_now(self, claim: Obj | None, *, is_bound: bool) -> str:
        """Say why the state of the PVC rules a snapshot out. Empty if it does not."""
        return ""

    def why_no_disk_alone(self, snapshot: Snapshot) -> str:
        """Say why the snapshot cannot make a disk that has no PV. Empty if it can."""
        return ""

    def check_restore(self, seen: View, volume: Obj) -> None:
        """Raise if the cluster lacks something that a restore for this PV needs."""

    def point_at(self, volume: Obj, disk: Disk) -> Obj:
        """Return a copy of the PV that names this disk."""
        return point_at(volume, disk)

    def uids_of(self, snapshot: Snapshot) -> list[str]:
        """Return the uids of the Kubernetes objects that are deleted with the snapshot."""
        return []

    def taking(self, step: Step, namespace: str) -> Step:
        """Add to a step that takes a snapshot the rights that it needs, and what it lets go of."""
        return step

    def deleting(self, step: Step, snapshot: Snapshot) -> Step:
        """Add the same to a step that deletes this snapshot."""
        return step

    def restoring(self, step: Step, seen: View, request: RestoreRequest, target: Disk) -> Step:
        """Add the same to a step that makes the disk `target`."""
        return step

    def steps_after_restore(self, volume: Ref) -> list[Step]:
        """Return the steps that clean up once this PV names the restored disk."""
        return []


class ClusterProvider(Provider, ProviderTraits):
    """A provider that works through the cluster. It serves the PVs that no cloud is asked about."""

    # The `cloud` of its disks and snapshots. It is stored in records, so it cannot change.
    name: str

    marks_disks = False
    detects_missing_disks = False
    chooses_zone = False

    @abstractmethod
    def locate(self, volume: Obj) -> DiskRef | None:
        """Return the PV's disk as this provider's snapshots name it, or None for a kind of PV that it cannot serve."""

    @abstractmethod
    def disk_of(self, volume: Obj) -> Disk:
        """Describe the disk of a PV that `locate` accepts."""

    @property
    def is_installed(self) -> bool:
        """Whether the cluster has what the provider needs, or may have it."""
        return True

    @property
    def denial(self) -> str:
        """Why this run may not read how the provider is set up. Empty if it may."""
        return ""

    def is_set_up_for(self, ref: DiskRef) -> bool:
        """Tell whether the cluster's owner means such disks to get snapshots, so that a missing one is a failure."""
        return False


@dataclass(frozen=True)
class FolderWork:
    """What is to happen to one PV's files."""

    # From `InPlaceProvider.place`.
    folder: Disk
    # The snapshot whose files take their place, if any.
    copy: Snapshot | None = None
    # Whether a snapshot is taken of the present ones.
    is_copied: bool = True


class InPlaceProvider(ClusterProvider):
    """A provider that takes a snapshot only while no pod uses the PVC, and restores it onto the PV's own disk."""

    @abstractmethod
    def place(self, seen: View, volume: Obj, copy: Snapshot | None = None) -> Disk:
        """Return the PV's disk, ready to be copied or to be filled from `copy`. Raises if that cannot be done.

        Its settings have the `node` that does the work and, if the PV has to be tied to that node, the `affinity`.
        """

    @abstractmethod
    def rehearse(self, work: Sequence[FolderWork]) -> None:
        """Raise if this work would fail, as for a lack of room. It changes no file, so pods may run meanwhile."""

    @abstractmethod
    def keep(self, wanted: Sequence[NewSnapshot], work: Sequence[FolderWork]) -> list[Snapshot]:
        """Take the snapshots of what this work replaces. Each takes the place of an earlier one with its key."""

    @abstractmethod
    def fill(self, work: Sequence[FolderWork]) -> None:
        """Make each disk hold its snapshot's files and no others. After a failure it may hold any mixture."""

    @abstractmethod
    def working(self, step: Step) -> Step:
        """Add to a step that calls one of the three above the rights that it needs, and what it lets go of."""

    def resolve(self, ref: DiskRef) -> DiskRef:
        return ref

    def scope(self, ref: DiskRef) -> str:
        return "cluster"

    def check(self, refs: Sequence[DiskRef]) -> list[DiskCheck]:
        return [DiskCheck(ref, "unknown", reason="Only a pod could look for it.") for ref in refs]

    def disks(self, near: DiskRef) -> Iterator[Disk]:
        raise CloudError("Folders cannot be listed.")

    def target(self, snapshot: Snapshot, like: Disk, zone: str, group: str) -> Disk:
        raise CloudError(self.why_no_disk_alone(snapshot))

    def find_restored(self, target: Disk, key: str) -> Disk | None:
        return None

    def create_disk(self, snapshot: Snapshot, target: Disk, key: str, deadline: Deadline) -> Disk:
        raise CloudError(self.why_no_disk_alone(snapshot))
