"""A Terminating namespace admits no new object, so a type that it was seen not to hold need not be listed again."""

from __future__ import annotations

from collections.abc import Mapping

from ..._kube.client import Client
from ..._kube.kinds import Kind
from ..._kube.objects import Obj, is_terminating, uid_of
from ..._resources.contents import Contents, deleted_at, scan

# Admission learns of the deletion a moment later, and our clock is the server's only to within seconds.
_CLOSING_SECONDS = 5


class Emptied:
    def __init__(self) -> None:
        # By a namespace's name: its uid, and the types that it does not hold.
        self._known: dict[str, tuple[str, set[Kind]]] = {}
        # Whether the last scan left any type out.
        self.was_relied_on = False

    def scan(
        self, client: Client, kinds: list[Kind], namespaces: Mapping[str, Obj | None], concurrency: int
    ) -> Contents:
        """Return what these namespaces hold. None stands for one that has gone."""
        empty = set.intersection(*(self._empty_in(name, obj) for name, obj in namespaces.items()))
        self.was_relied_on, started = bool(empty), client.now()
        found = scan(client, (kind for kind in kinds if kind not in empty), namespaces, concurrency=concurrency)
        listed = {kind for kind in kinds if kind.resource not in found.unlisted}
        for name, obj in namespaces.items():
            if obj and is_terminating(obj) and started > deleted_at(obj) + _CLOSING_SECONDS:
                held = {item.ref.kind for item in found.items if item.ref.namespace == name}
                self._known[name] = (uid_of(obj), listed - held)
        return found

    def forget(self) -> None:
        self._known.clear()

    def _empty_in(self, name: str, namespace: Obj | None) -> set[Kind]:
        uid, kinds = self._known.get(name, ("", set()))
        if namespace is None or uid_of(namespace) == uid:
            return kinds
        self._known.pop(name, None)
        return set()
