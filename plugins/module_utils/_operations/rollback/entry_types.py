"""Every type of journal entry, so that rollback can ask any entry how it is undone."""

from __future__ import annotations

from ..._engine.entry import Entry
from ..._engine.typed_entry import IrreversibleEntry, TypedEntry
from ..._procedures.deletions.bypass import BypassEntry, RemovedBlockerEntry
from ..._procedures.deletions.moves import ReleaseEntry
from ..._procedures.objects.appliers import AppliersEntry
from ..._procedures.objects.former import FormerEntry
from ..._procedures.objects.removed_hooks import RemovedHookEntry
from ..._procedures.objects.stateful_sets import ReplacementEntry
from ..._procedures.pauses.resume import PauseEntry
from ..._procedures.volumes.keeping import OutliveEntry
from ..._procedures.volumes.kept import KeepEntry
from ..._resources.checkpoints.namespace_entry import NamespaceEntry
from ..._resources.checkpoints.reset_entry import ResetEntry
from ..._resources.checkpoints.teardown_entry import TeardownEntry
from ..._resources.disks.entries import FromSnapshotEntry, SnapshotDeletionEntry
from ..._resources.managers.records import ManagerPauseEntry
from ..._resources.volumes.copies import RebindEntry, RetainEntry
from ..._resources.volumes.undelete_entry import UndeleteEntry

# The procedures of `UndoFirst` run in this order. Beyond those, it is alphabetical.
ENTRY_TYPES: tuple[type[TypedEntry], ...] = (
    BypassEntry,
    KeepEntry,
    AppliersEntry,
    FormerEntry,
    FromSnapshotEntry,
    ManagerPauseEntry,
    NamespaceEntry,
    OutliveEntry,
    PauseEntry,
    RebindEntry,
    ReleaseEntry,
    RemovedBlockerEntry,
    RemovedHookEntry,
    ReplacementEntry,
    ResetEntry,
    RetainEntry,
    SnapshotDeletionEntry,
    TeardownEntry,
    UndeleteEntry,
)


class UnknownEntry(IrreversibleEntry):
    """An entry of a type that another version wrote. If it stores why it cannot be undone, that is passed on."""


def typed(entry: Entry) -> TypedEntry:
    """Return the view that fits the entry's type."""
    for entry_type in ENTRY_TYPES:
        if entry.type == entry_type.TYPE:
            return entry_type(entry)
    return UnknownEntry(entry)
