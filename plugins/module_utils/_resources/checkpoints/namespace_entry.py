"""The journal entry of a namespace that is created again."""

from __future__ import annotations

from typing import Self

from ..._command import Command
from ..._engine.entry import Entry
from ..._engine.journal import JournalContents
from ..._engine.typed_entry import IrreversibleEntry, Key
from ..._kube.objects import Ref


class NamespaceEntry(IrreversibleEntry):
    """Open from the creation of the namespace until its objects are back, so that a killed run shows in a diagnosis."""

    TYPE = "recreate_namespace"
    # The namespace that the objects were put into, and the ID of the checkpoint that they are from.
    namespace_uid = Key[str]("namespace_uid", str)
    checkpoint = Key[str]("checkpoint", str)
    # The objects that a run has ended without, as type/name. The next run creates only these.
    owed = Key[list[str] | None]("owed", lambda: None)

    @classmethod
    def new(cls, namespace: Ref) -> Entry:
        teardown = Command("teardown", namespaces=namespace.name)
        return cls._new((namespace,), {}, f"A namespace that is back goes by `{teardown}`")

    @classmethod
    def open_for(cls, journal: JournalContents, namespace: Ref) -> list[Self]:
        return [each for each in cls.in_journal(journal, "open") if namespace in each.entry.subjects]
