"""The journal entry of a namespace that is made identical to a checkpoint."""

from __future__ import annotations

from typing import Literal, TypeAlias

from ..._engine.entry import Entry
from ..._engine.journal import JournalContents
from ..._engine.typed_entry import Key, TypedEntry
from ..._engine.undo import Undo, UndoneTogether
from ..._kube.objects import Obj, Ref, annotations_of
from ..volumes.pairs import reserved_uid

# preparing: nothing of the application has changed. changing: it is of two times. starting: all has been written.
Progress: TypeAlias = Literal["preparing", "changing", "starting"]
# On a PV that a reset has kept: the uid of the PVC that it had. So the mark ends when the PV is bound again.
KEPT_FOR = "lifeboat.k8s/kept-by-reset-for"


class ResetEntry(TypedEntry):
    """Its one subject is the namespace. A run that goes on with it writes an entry of its own, and closes this one."""

    TYPE = "reset"
    progress = Key[Progress]("progress")
    # The ID of the checkpoint with what it replaces. Empty if the namespace had gone.
    saved_in = Key[str]("saved_in", str)
    # The IDs of the operations that have worked on it.
    operations = Key[list[str]]("operations", list)
    # Those that were asked to keep nothing, also of earlier resets that did not get to their end.
    erasing = Key[list[str]]("erasing", list)
    # By a PVC's name, the last change to its PV before the reset. Any other shows that the disk has gone back.
    changed_by = Key[dict[str, str]]("changed_by", dict)
    # The PVs whose data leaves the namespace, as they were: each is a `volume`, and whether it `is_erasable`.
    leaving = Key[list[Obj]]("leaving", list)
    # The uids of the pods that run on a configuration which goes back.
    stale_pods = Key[list[str]]("stale_pods", list)

    @classmethod
    def new(cls, namespace: Ref) -> ResetEntry:
        return cls(Entry(cls.TYPE, (namespace,), {"progress": "preparing"}))

    @classmethod
    def open_for(cls, journal: JournalContents, namespace: Ref) -> list[ResetEntry]:
        """Return the namespace's unfinished ones, oldest first."""
        return [each for each in cls.in_journal(journal, "open") if each.namespace == namespace]

    @property
    def namespace(self) -> Ref:
        return self.entry.subjects[0]

    def undo(self) -> Undo:
        return UndoneTogether("undo_resets, which makes the namespace identical to the checkpoint in saved_in")


def is_kept_by_a_reset(volume: Obj | None) -> bool:
    """Tell whether the PV has data that a reset has set aside. No later one may erase or overwrite that."""
    return volume is not None and annotations_of(volume).get(KEPT_FOR) == reserved_uid(volume)


def half_done_resets(journal: JournalContents) -> dict[Ref, ResetEntry]:
    """Return, by namespace, the resets that have left disks, Secrets and objects at two times."""
    entries = (entry for operation in journal.operations for entry in operation.entries)
    latest = {each.namespace: each for each in ResetEntry.among(entries, "open")}
    return {namespace: each for namespace, each in latest.items() if each.progress == "changing"}
