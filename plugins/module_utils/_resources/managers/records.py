"""The journal entry of a paused manager."""

from __future__ import annotations

from collections.abc import Iterable

from ..._command import Command
from ..._engine.entry import Entry
from ..._engine.fields import FieldChangeEntry
from ..._engine.journal import JournalContents
from ..._engine.typed_entry import Key
from ..._engine.undo import Undo, UndoneTogether
from ..._kube.objects import Ref

BY_TEARDOWN = "teardown"
# The two reasons for which a manager stays paused whoever else has finished with it. A user can overrule each.
AWAITS, RENAMED = "awaits", "renamed"
BY_REPAIR, BY_REQUEST, BY_RESET = "repair", "request", "reset"


class ManagerPauseEntry(FieldChangeEntry):
    """A manager that was paused by a `change`. Its further subjects are the PVCs or the teardown that it is for."""

    TYPE = "manager_pause"
    # A manager is resumed after those of less height.
    height = Key[int]("height")
    # BY_REPAIR, BY_REQUEST or BY_TEARDOWN.
    by = Key[str]("by")
    # By teardown, what a rebuild has yet to bring back. None if no teardown has paused it.
    awaits = Key[dict[str, list[str]] | None]("awaits", lambda: None)
    # By PV, the name that its PVC had before it was first renamed, which the manager's source still has.
    renamed = Key[dict[str, str]]("renamed", dict)

    @classmethod
    def new(cls, manager: Ref, by: str) -> Entry:
        return Entry(cls.TYPE, (manager,), {"fields": [], "height": 0, "by": by})

    def await_rebuild(self, teardown: str, names: Iterable[str]) -> None:
        """Keep the manager paused until a rebuild has brought back these objects of that teardown."""
        awaits = self.awaits or {}
        self.awaits = {**awaits, teardown: sorted({*awaits.get(teardown, ()), *names})}

    def undo(self) -> Undo:
        return UndoneTogether("resume_stage, which resumes managers from the bottom up")


def paused_managers(journal: JournalContents) -> list[Entry]:
    return journal.entries(ManagerPauseEntry.TYPE, "open")


def is_meant_to_stay(entry: Entry) -> bool:
    """Its run has not failed to resume it: a later command is to."""
    return entry.type == ManagerPauseEntry.TYPE and ManagerPauseEntry(entry).by != BY_REPAIR


def resume_command(entry: Entry) -> Command:
    return Command("rollback", operation=entry.operation, state="finished")
