"""The journal entries about snapshots."""

from __future__ import annotations

from dataclasses import asdict

from ..._cloud.model import DiskRef, Snapshot
from ..._engine.entry import Entry
from ..._engine.typed_entry import IrreversibleEntry, Key
from ..._kube.objects import Obj, Ref


class FromSnapshotEntry(IrreversibleEntry):
    """A PVC that a rebuild starts from a snapshot. Its subjects are the PVC and the rebuild's selection.

    It is open until the rebuild has ended, since only that tells a fresh disk from one that has been written to.
    """

    TYPE = "seed"
    # The name that the user gave, and the ID of the snapshot that it led to.
    snapshot_name = Key[str]("name")
    snapshot_id = Key[str]("snapshot")
    # The ID of the checkpoint that has this snapshot, if one does.
    checkpoint = Key[str]("checkpoint", str)
    # The PV's manifest, still with its earlier disk.
    volume = Key[Obj]("volume")
    # Whether that PV was in the cluster.
    replaces = Key[bool]("replaces")
    # In a restore in place: the files in its folder may have been changed.
    is_overwritten = Key[bool]("overwritten", bool)

    @classmethod
    def new(
        cls, claim: Ref, selection: Ref, *, name: str, snapshot_id: str, volume: Obj, replaces: bool, reason: str
    ) -> Entry:
        data = {"name": name, "snapshot": snapshot_id, "volume": volume, "replaces": replaces}
        return cls._new((claim, selection), data, reason)


class SnapshotDeletionEntry(IrreversibleEntry):
    """A snapshot that is deleted, which is its first subject."""

    TYPE = "delete_snapshot"
    _disk = Key[Obj]("disk")

    @classmethod
    def new(cls, subjects: tuple[Ref, ...], snapshot: Snapshot, reason: str) -> Entry:
        return cls._new(subjects, {"deleted": snapshot.summary(), "disk": asdict(snapshot.source)}, reason)

    @property
    def disk(self) -> DiskRef:
        """The disk that the snapshot was taken of."""
        return DiskRef(**self._disk)
