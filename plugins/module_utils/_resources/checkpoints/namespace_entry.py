"""The journal entry of a namespace that is created again."""

from __future__ import annotations

from ..._command import Command
from ..._engine.entry import Entry
from ..._engine.typed_entry import IrreversibleEntry
from ..._kube.objects import Ref


class NamespaceEntry(IrreversibleEntry):
    """Open from the creation of the namespace until its objects are back, so that a killed run shows in a diagnosis."""

    TYPE = "recreate_namespace"

    @classmethod
    def new(cls, namespace: Ref) -> Entry:
        teardown = Command("teardown", namespaces=namespace.name)
        return cls._new((namespace,), {}, f"A namespace that is back goes by `{teardown}`")
