"""Where the operator of a custom resource could delete PVCs when that resource goes or changes.

Operators find their PVCs by labels and names of their own choosing, so nothing on a PVC shows that it is safe. Such a
PVC only may go: its PV is set to Retain, and the PVC is neither deleted nor treated as deleted.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from ..._kube.errors import Forbidden, NotFound, ServerError
from ..._kube.kinds import Kind
from ..._kube.objects import Ref, is_terminating
from ..._kube.view import View
from ..contents import Contents, Item, deleted_at, scan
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
        self._terminating: dict[str, Contents] = {}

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
        """Return a Terminating custom resource whose operator could delete this PVC.

        A reference without a name stands for a type that could not be listed, and may have such a resource.
        """
        nearby = self._terminating_in(claim.namespace)
        for item in nearby.items:
            if item.ref.namespace == claim.namespace:
                return item.ref
        for resource, reach in self._cluster_wide:
            if EVERYWHERE in reach or claim.namespace in reach:
                return resource
        if kind := self._unlisted_with_reach(nearby, claim.namespace, namespaced=True):
            return Ref(kind, claim.namespace, "")
        if kind := self._unlisted_with_reach(self._outside_namespaces, claim.namespace, namespaced=False):
            return Ref(kind, "", "")
        return None

    def _unlisted_with_reach(self, found: Contents, namespace: str, *, namespaced: bool) -> Kind | None:
        """Return a type whose list has failed, and whose operator could delete PVCs in this namespace."""
        kinds = self._custom_kinds(namespaced) if found.unlisted else []
        return next((kind for kind in kinds if self._counts_in(found, kind, namespace)), None)

    def _counts_in(self, found: Contents, kind: Kind, namespace: str) -> bool:
        error = found.unlisted.get(kind.resource)
        if error is None or isinstance(error, NotFound):
            return False
        allowed = self._allowed(kind)
        if allowed is None:
            # Few accounts may list every type, and no PV could ever leave Retain if each denied type counted.
            return not isinstance(error, Forbidden)
        return EVERYWHERE in allowed or namespace in allowed

    def _allowed(self, kind: Kind) -> set[str] | None:
        if kind not in self._rights:
            self._rights[kind] = where_operator_deletes(self._seen, kind)
        return self._rights[kind]

    def _terminating_in(self, namespace: str) -> Contents:
        is_cheap = namespace in self._terminating or len(self._terminating) < _NAMESPACED_SCANS
        where = namespace if is_cheap else EVERYWHERE
        if where not in self._terminating:
            self._terminating[where] = self._scan(where, namespaced=True)
        found = self._terminating[where]
        if where == namespace or not found.unlisted:
            return found
        # A list of the whole cluster fails for one bad object anywhere, or for an account with rights in namespaces.
        failed = [kind for kind in self._custom_kinds(True) if self._counts_in(found, kind, namespace)]
        again = scan(self._seen.client, failed, [namespace], wanted=is_terminating)
        self._terminating[namespace] = Contents([*found.items, *again.items], again.unlisted)
        return self._terminating[namespace]

    @cached_property
    def _cluster_wide(self) -> list[tuple[Ref, set[str]]]:
        return [(item.ref, self.reach_of(item)) for item in self._outside_namespaces.items]

    @cached_property
    def _outside_namespaces(self) -> Contents:
        return self._scan(EVERYWHERE, namespaced=False)

    def _scan(self, namespace: str, *, namespaced: bool) -> Contents:
        kinds = self._custom_kinds(namespaced)
        return scan(self._seen.client, kinds, [namespace] if namespace else (), wanted=is_terminating)

    def _custom_kinds(self, namespaced: bool) -> list[Kind]:
        return [kind for kind in self._seen.discovery.holding_content(namespaced) if kind.is_custom]


def threat_in_words(threat: Ref) -> str:
    """Say what is known of a resource that `threat_to` has returned."""
    if threat.name:
        return f"{threat} is being deleted"
    return f"One of the {threat.kind.resource}, which cannot be listed, may be being deleted"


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
