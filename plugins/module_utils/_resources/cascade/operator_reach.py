"""Where the operator of a custom resource could delete PVCs when that resource goes or changes.

Operators find their PVCs by labels and names of their own choosing, so nothing on a PVC shows that it is safe. Such a
PVC only may go: its PV is set to Retain, and the PVC is neither deleted nor treated as deleted.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from ..._kube.errors import Forbidden, ServerError
from ..._kube.kinds import Kind
from ..._kube.objects import Ref, is_terminating
from ..._kube.view import View
from ..contents import Item, deleted_at, scan
from ..operators import where_operator_deletes

# Stands for every namespace.
EVERYWHERE = ""
# A cluster-wide resource that has been Terminating for this long, with no operator to be seen, has none.
_ABANDONED_SECONDS = 600
# Past this many namespaces, one list of each type for the whole cluster is cheaper.
_NAMESPACED_SCANS = 3


class OperatorReach:
    """Tells in which namespaces the operator of a resource could delete PVCs."""

    def __init__(self, seen: View) -> None:
        self._seen = seen
        self._rights: dict[Kind, set[str] | None] = {}
        self._terminating: dict[str, list[Item]] = {}

    def reach_of(self, resource: Item) -> set[str]:
        """Return its own namespace. For a cluster-wide resource, return all that its operator has the rights to."""
        if resource.ref.namespace:
            return {resource.ref.namespace}
        return self._widest_reach(resource)

    def _widest_reach(self, resource: Item) -> set[str]:
        allowed = self._allowed(resource.ref.kind)
        if allowed is not None:
            return allowed
        is_old = is_terminating(resource.obj) and self._seen.now() > deleted_at(resource.obj) + _ABANDONED_SECONDS
        return set() if is_old else {EVERYWHERE}

    def named_by(self, resource: Item) -> set[str]:
        """Return the other namespaces that its spec names, as far as its operator has the rights to them.

        A spec that cannot be read may name any. It is no error, as unstick must get past a dead conversion webhook.
        """
        try:
            spec = (self._seen.read(resource.ref) or {}).get("spec")
        except (Forbidden, ServerError):
            return self._widest_reach(resource)
        named = set(_namespaces_in(spec)) - {resource.ref.namespace, EVERYWHERE}
        allowed = self._allowed(resource.ref.kind) if named else None
        return named if allowed is None or EVERYWHERE in allowed else named & allowed

    def threat_to(self, claim: Ref) -> Ref | None:
        """Return a Terminating custom resource whose operator could delete this PVC."""
        if nearby := self._terminating_in(claim.namespace):
            return nearby[0].ref
        for resource, reach in self._cluster_wide:
            if EVERYWHERE in reach or claim.namespace in reach:
                return resource
        return None

    def _allowed(self, kind: Kind) -> set[str] | None:
        if kind not in self._rights:
            self._rights[kind] = where_operator_deletes(self._seen, kind)
        return self._rights[kind]

    def _terminating_in(self, namespace: str) -> list[Item]:
        is_cheap = namespace in self._terminating or len(self._terminating) < _NAMESPACED_SCANS
        where = namespace if is_cheap else EVERYWHERE
        if where not in self._terminating:
            self._terminating[where] = self._scan(where, namespaced=True)
        return [item for item in self._terminating[where] if item.ref.namespace == namespace]

    @cached_property
    def _cluster_wide(self) -> list[tuple[Ref, set[str]]]:
        return [(item.ref, self.reach_of(item)) for item in self._scan(EVERYWHERE, namespaced=False)]

    def _scan(self, namespace: str, *, namespaced: bool) -> list[Item]:
        kinds = [kind for kind in self._seen.discovery.holding_content(namespaced) if kind.is_custom]
        return scan(self._seen.client, kinds, [namespace] if namespace else (), wanted=is_terminating).items


def _namespaces_in(value: object, key: str = "") -> Iterator[str]:
    """Yield the texts under keys such as namespace, targetNamespace and namespaces."""
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from _namespaces_in(inner, inner_key)
    elif isinstance(value, list):
        for inner in value:
            yield from _namespaces_in(inner, key)
    elif isinstance(value, str) and key.lower().endswith(("namespace", "namespaces")):
        yield value
