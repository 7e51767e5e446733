"""The cluster as a repair will find it, once earlier steps have been taken."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from .._engine.context import Context
from .._engine.observation import Observation
from .._kube.kinds import Kind
from .._kube.objects import Obj, Ref, namespace_of


class Foreseen(Observation):
    """The namespaces in `emptied` have lost all that they hold now. The `written` objects are as given, or gone."""

    def __init__(self, context: Context, emptied: Collection[str], written: Mapping[Ref, Obj | None]) -> None:
        super().__init__(context)
        self._emptied, self._written = emptied, written

    def get(self, ref: Ref) -> Obj | None:
        if ref in self._written:
            return self._written[ref]
        return None if ref.namespace in self._emptied else super().get(ref)

    def _read_list(self, kind: Kind, namespace: str) -> list[Obj]:
        found: dict[Ref, Obj | None] = {}
        for obj in super()._read_list(kind, namespace):
            if namespace_of(obj) not in self._emptied:
                found[Ref.of(kind, obj)] = obj
        for ref, written in self._written.items():
            if ref.kind == kind and namespace in ("", ref.namespace):
                found[ref] = written
        return list(filter(None, found.values()))
