"""Looking at a cluster with whatever permissions there are, and keeping count of what stayed hidden."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._kube.discovery import discover
from ..._kube.errors import Forbidden, Invalid, ServerError
from ..._kube.kinds import NAMESPACE, PV, PVC, Kind
from ..._kube.objects import Obj, Ref
from ..cascade.risk import pairs_at_stake
from ..contents import Item, scan
from ..volumes.pairs import Pair

T = TypeVar("T")

# Past this many namespaces, one list of the whole cluster is cheaper than a list for each.
_NAMESPACED_LISTS = 5


class PartialView(Observation):
    """Volumes or claims that cannot be listed look absent here: ask `hidden` before concluding that they are."""

    def __init__(self, context: Context, namespaces: Collection[str]) -> None:
        """`namespaces` are where to look for claims if the whole cluster's may not be listed."""
        super().__init__(context)
        self.version = context.cluster.get("version", "")
        self.unseen: builtins.list[str] = []
        self.hidden: set[Kind] = set()
        self._namespaces = namespaces
        self._storage: dict[Kind, builtins.list[Obj]] = {}
        # Namespaces that are gone but still hold objects: selecting one is no typing mistake.
        self.with_orphans: set[str] = set()

    @cached_property
    def pairs(self) -> builtins.list[Pair]:
        return pairs_at_stake(self, self.list(PV), self.list(PVC))

    def attempt(self, what: str, read: Callable[[], T]) -> T | None:
        """Return what `read` does, or None if the server will not say. `what` completes "Could not see ..."."""
        try:
            return read()
        except (Forbidden, Invalid, ServerError) as error:
            self.unseen.append(f"Could not see {what}. {error}")
            return None

    def list(self, kind: Kind, namespace: str = "") -> builtins.list[Obj]:
        if kind not in (PV, PVC) or namespace:
            return super().list(kind, namespace)
        if kind not in self._storage:
            found: builtins.list[Obj] | None
            if kind == PV:
                found = self.attempt("the volumes, so nor their policies and disks", lambda: self.client.list(PV))
            else:
                found = self.attempt("the claims", self._claims)
            if found is None:
                self.hidden.add(kind)
            self._storage[kind] = found or []
        return self._storage[kind]

    def get(self, ref: Ref) -> Obj | None:
        """Return the object. A namespace that may not be read, or that holds orphans, is taken to exist."""
        if ref.kind != NAMESPACE:
            return super().get(ref)
        with suppress(Forbidden):
            if ref.name not in self.with_orphans:
                return super().get(ref)
        return {"metadata": {"name": ref.name}}

    def within(self, kind: Kind, namespaces: Collection[str], keep: Callable[[Obj], Obj | None]) -> builtins.list[Obj]:
        """Return what `keep` leaves of the objects in at least these namespaces."""
        if len(namespaces) > _NAMESPACED_LISTS:
            try:
                return self.client.list(kind, keep=keep)
            except Forbidden:
                pass  # The namespaces may still be open to this user one by one.
        return [obj for namespace in sorted(namespaces) for obj in self.client.list(kind, namespace, keep=keep)]

    def trimmed(self, kind: Kind, what: str, keep: Callable[[Obj], Obj | None]) -> builtins.list[Obj] | None:
        return self.attempt(what, lambda: self.client.list(kind, keep=keep))

    def custom_resources(self, namespaces: Collection[str], wanted: Callable[[Obj], bool]) -> builtins.list[Item]:
        """Return the wanted custom resources of the types that may be listed.

        The search for stuck deletions names the other types.
        """
        if not namespaces:
            return []
        kinds = discover(self.client).holding_content()
        custom = [kind for kind in kinds if "." in kind.group and not kind.group.endswith(".k8s.io")]
        return scan(self.client, custom, set(namespaces), wanted=wanted).items

    def _claims(self) -> builtins.list[Obj]:
        try:
            return self.client.list(PVC)
        except Forbidden:
            if not self._namespaces:
                raise
        return [claim for namespace in sorted(self._namespaces) for claim in self.client.list(PVC, namespace)]
