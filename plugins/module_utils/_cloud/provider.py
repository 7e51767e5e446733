"""What each cloud implements, and the cluster's VolumeSnapshots too. The rules that all share are in `clouds.py`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence

from .errors import CloudError, NotTogether
from .model import Disk, DiskCheck, DiskRef, NewSnapshot, Record, RestoreRequest, Snapshot
from .patience import Deadline


class Provider(ABC):
    """Thread safe. Raises only LifeboatError, with no secret in it. A list is whole, or else an error."""

    # A regular expression for its snapshots' IDs. The clouds' are in `clouds.py`, which needs them without an SDK.
    snapshot_id_form = ""

    @abstractmethod
    def resolve(self, ref: DiskRef) -> DiskRef:
        """Fill in from the options the region or project that the volume does not state."""

    @abstractmethod
    def scope(self, ref: DiskRef) -> str:
        """Names the part of the cloud that one list call covers. Each batch below lies within one scope."""

    @abstractmethod
    def check(self, refs: Sequence[DiskRef]) -> list[DiskCheck]:
        """One answer a disk, in order. `missing` means that a lookup of that very disk said so."""

    @abstractmethod
    def disks(self, near: DiskRef) -> Iterator[Disk]:
        """Every usable disk in the region, project or subscription of `near`."""

    @abstractmethod
    def snapshots_of(self, refs: Sequence[DiskRef]) -> list[Snapshot]:
        """At least all snapshots of these disks, whoever made them."""

    @abstractmethod
    def own_snapshots(self, near: DiskRef) -> list[Snapshot]:
        """All snapshots of ours in the scope of `near`."""

    @abstractmethod
    def get_snapshot(self, snapshot_id: str, near: DiskRef) -> Snapshot | None:
        """By the cloud's own ID or name."""

    def refresh(self, snapshots: Sequence[Snapshot]) -> list[Snapshot | None]:
        """The present state of each, in order."""
        return [self.get_snapshot(snapshot.id, snapshot.source) for snapshot in snapshots]

    @abstractmethod
    def create_snapshot(self, record: Record, key: str, extra_tags: Mapping[str, str], deadline: Deadline) -> Snapshot:
        """Start a snapshot of `record.disk`. A lost reply does not lead to a second one with this key."""

    def prepare_group(self, wanted: Sequence[NewSnapshot], deadline: Deadline) -> Callable[[], list[Snapshot]]:
        """Get ready to take these disks, all of one account, at one instant, and return what takes them.

        Both raise if that cannot be done. The snapshots have the same `record.group`. A disk that has left the group
        meanwhile gets none.
        """
        raise NotTogether("Their storage has no call for that.")

    def withdraw(self, snapshot: Snapshot) -> bool:
        """Stop the tries at a snapshot of ours that has failed, where they would go on. True if there were any."""
        return False

    @abstractmethod
    def delete_snapshot(self, snapshot: Snapshot, deadline: Deadline) -> bool:
        """False if it was gone already."""

    def original(self, request: RestoreRequest) -> Disk | None:
        """What a restored disk should be like, where the clouds' rules in `original.py` and `tags.py` do not apply."""
        return None

    @abstractmethod
    def target(self, snapshot: Snapshot, like: Disk, zone: str, group: str) -> Disk:
        """The disk that a restore would make, but for its name. Refuses a place that cannot work; writes nothing."""

    @abstractmethod
    def find_restored(self, target: Disk, key: str) -> Disk | None:
        """The usable disk that `create_disk` made with this key."""

    @abstractmethod
    def create_disk(self, snapshot: Snapshot, target: Disk, key: str, deadline: Deadline) -> Disk:
        """Make the disk unless one has this key, and wait until it is usable."""

    def add_tags(self, disk: Disk, added: Mapping[str, str], deadline: Deadline) -> None:
        """Set these tags, and leave the others as they are now. Safe to repeat."""
        raise CloudError(f"Disk {disk.ref} has no tags.")

    def retag(self, disk: Disk, wanted: Mapping[str, str]) -> None:
        """Make `wanted` the disk's tags. Safe to repeat."""
        raise CloudError(f"The tags of disk {disk.ref} cannot be changed: only the EBS drivers depend on them.")

    def in_recycle_bin(self, ref: DiskRef) -> bool:
        return False

    def undelete(self, ref: DiskRef, deadline: Deadline) -> Disk:
        raise CloudError(f"Disk {ref} cannot be undeleted: only AWS has a Recycle Bin. Restore a snapshot.")
