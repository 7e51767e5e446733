"""What takes an object along: its namespace, its CRD, its owners or its StatefulSet."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from ..._kube.errors import Forbidden, ServerError
from ..._kube.kinds import ATTACHMENT, CRD, NAMESPACE, POD, PV, PVC, STATEFUL_SET, Kind
from ..._kube.objects import (
    Obj,
    Ref,
    dig,
    finalizers_of,
    is_terminating,
    name_of,
    namespace_of,
    owners_of,
    uid_of,
)
from ..._kube.view import View
from ..guard.gaps import goes_with_its_owner, is_held
from ..guard.policy import Unreadable, guarded, guarded_as, outdated
from ..workloads.templates import is_made_by, is_scaled_away, kind_of_owner, ordinal_of
from ..workloads.users import pods_using

_RETENTION = ("spec", "persistentVolumeClaimRetentionPolicy")


class Cascade(ABC):
    """Walks up from an object to the deletion that reaches it. Subclasses say which deletions count."""

    def __init__(self, seen: View) -> None:
        self.seen = seen
        self._causes: dict[str, Ref | None] = {}

    def cause(self, kind: Kind, obj: Obj) -> Ref | None:
        uid = uid_of(obj)
        if uid not in self._causes:
            self._causes[uid] = None  # Owners can form a circle.
            ref = Ref.of(kind, obj)
            self._causes[uid] = self._start(ref, obj) or self.taken_along(ref, obj)
        return self._causes[uid]

    def taken_along(self, ref: Ref, obj: Obj) -> Ref | None:
        """Return the deletion of something else that reaches the object, whether or not it is deleted itself."""
        return next(filter(None, self._ways(ref, obj)), None)

    def takes_contents(self, container: Ref) -> bool:
        """Tell whether a namespace or CRD goes, and with it all that it holds."""
        return self._container(container) is not None

    def _ways(self, ref: Ref, obj: Obj) -> Iterator[Ref | None]:
        """Lazily, and the cheapest first."""
        if ref.namespace:
            yield self._container(Ref(NAMESPACE, "", ref.namespace))
        if "." in ref.kind.group:
            yield self._container(Ref(CRD, "", ref.kind.resource))
        if owners_of(obj):
            yield self._owners(owners_of(obj), ref.namespace)
        if ref.kind == PVC:
            yield from (self._stateful_set(each, obj) for each in self._makers(obj))

    @abstractmethod
    def _start(self, ref: Ref, obj: Obj) -> Ref | None:
        """The deletion of this very object, if it counts."""

    @abstractmethod
    def _container(self, ref: Ref) -> Ref | None: ...

    @abstractmethod
    def _owners(self, owners: list[Obj], namespace: str) -> Ref | None: ...

    @abstractmethod
    def _stateful_set(self, stateful_set: Obj, claim: Obj) -> Ref | None: ...

    def _owner_ref(self, owner: Obj, namespace: str) -> Ref | None:
        kind = kind_of_owner(owner) or self.seen.kind(owner["apiVersion"], owner["kind"])
        if kind is None or (kind.namespaced and not namespace):
            return None  # The garbage collector cannot resolve it either.
        return Ref(kind, namespace if kind.namespaced else "", owner["name"], owner["uid"])

    def _makers(self, claim: Obj) -> list[Obj]:
        if not name_of(claim).rpartition("-")[2].isdigit():
            return []
        try:
            return [each for each in self.seen.list(STATEFUL_SET, namespace_of(claim)) if is_made_by(claim, each)]
        except Forbidden:
            return []  # Its controller gives the PVC an owner before it deletes it, and that is followed.


class IfDeleted(Cascade):
    """What would follow from deleting some objects. In doubt, an object is reached."""

    def __init__(self, seen: View, roots: Iterable[Ref]) -> None:
        super().__init__(seen)
        self.roots = {root: root for root in roots}
        self._by_uid = {root.uid: root for root in self.roots if root.uid}

    @cached_property
    def _owner_in(self) -> dict[str, Ref]:
        """By namespace, a root that may own objects there. Under the empty name, one that may own any."""
        found = {root.namespace: root for root in self.roots if root.kind not in (PV, NAMESPACE, ATTACHMENT)}
        namespace = next((root for root in self.roots if root.kind == NAMESPACE), None)
        if namespace and "" not in found and self._owns_a_namespace():
            found[""] = namespace
        return found

    def _owns_a_namespace(self) -> bool:
        """Tell whether a namespace among the roots owns another, as a parent in a hierarchy may."""
        try:
            owners = [owner for each in self.seen.list(NAMESPACE) for owner in owners_of(each)]
        except Forbidden:
            return False
        return any(
            owner["kind"] == NAMESPACE.name and Ref(NAMESPACE, "", owner["name"]) in self.roots for owner in owners
        )

    @property
    def namespaces(self) -> list[str]:
        """Where it can reach. The empty name stands for the whole cluster."""
        names = {*self._owner_in, *(root.name for root in self.roots if root.kind == NAMESPACE)}
        return [""] if "" in names else sorted(names)

    def reached(self, kind: Kind) -> list[Obj]:
        where = [name for name in self.namespaces if kind.namespaced or not name]
        found = (obj for namespace in where for obj in self.seen.list(kind, namespace))
        return [obj for obj in found if self.cause(kind, obj)]

    def releases(self, claim: Obj) -> Ref | None:
        """The root that deletes this PVC, or that stops a pod which was all that held it."""
        cause = self.cause(PVC, claim)
        if cause or not is_terminating(claim) or not self._may_own(namespace_of(claim)):
            return cause
        pods = pods_using(self.seen, {Ref.of(PVC, claim)})
        return next(filter(None, (self.cause(POD, pod) for pod in pods)), None)

    def _may_own(self, namespace: str) -> Ref | None:
        return self._owner_in.get(namespace) or self._owner_in.get("")

    def _start(self, ref: Ref, obj: Obj) -> Ref | None:
        return self._by_uid.get(ref.uid) or self.roots.get(ref)

    def _container(self, ref: Ref) -> Ref | None:
        if ref in self.roots or not self._may_own(""):
            return self.roots.get(ref)
        # A list of CRDs would bring every schema along.
        found = self.seen.get(ref) if ref.kind == CRD else self.seen.read(ref)
        return self.cause(ref.kind, found) if found else None

    def _owners(self, owners: list[Obj], namespace: str) -> Ref | None:
        """One is enough: the others may be going too."""
        return next(filter(None, (self._owner(owner, namespace) for owner in owners)), None)

    def _owner(self, owner: Obj, namespace: str) -> Ref | None:
        if owner["uid"] in self._by_uid or not (suspect := self._may_own(namespace)):
            return self._by_uid.get(owner["uid"])
        try:
            ref = self._owner_ref(owner, namespace)
            if ref and (crd := self.roots.get(Ref(CRD, "", ref.kind.resource))):
                return crd
            found = self.seen.read(ref) if ref else None
        except (Forbidden, ServerError):
            return suspect if suspect.kind not in (POD, PVC) else None
        return self.cause(ref.kind, found) if ref and found and uid_of(found) == ref.uid else None

    def _makers(self, claim: Obj) -> list[Obj]:
        return super()._makers(claim) if self._may_own(namespace_of(claim)) else []

    def _stateful_set(self, stateful_set: Obj, claim: Obj) -> Ref | None:
        # An operator that made the set may clear its PVCs whatever the set's own policy says.
        is_taken = dig(stateful_set, *_RETENTION, "whenDeleted") == "Delete" or owners_of(stateful_set)
        return self.cause(STATEFUL_SET, stateful_set) if is_taken else None


class UnderWay(Cascade):
    """What follows from the deletions that have begun. What may not be read is not taken for deleted."""

    def _ways(self, ref: Ref, obj: Obj) -> Iterator[Ref | None]:
        for way in super()._ways(ref, obj):
            # What the guard holds stays. It is read only once something is found to take the object along.
            if way and not self._is_refused(ref, obj):
                yield way

    def _is_refused(self, ref: Ref, obj: Obj) -> bool:
        home = guarded_as(ref.kind, obj)
        if home is None or not is_held(obj):
            return False
        if ref.kind == PVC and (self._container(home) or goes_with_its_owner(obj)):
            return False
        if ref.kind == PVC and any(self._stateful_set(each, obj) for each in self._makers(obj)):
            return False  # Its StatefulSet is about to give it an owner with which it may go.
        return home in self._guarded

    @cached_property
    def _guarded(self) -> frozenset[Ref]:
        try:
            return guarded(self.seen) - outdated(self.seen).keys()
        except (Forbidden, Unreadable):
            return frozenset()

    def _start(self, ref: Ref, obj: Obj) -> Ref | None:
        return ref if is_terminating(obj) and "orphan" not in finalizers_of(obj) else None

    def _container(self, ref: Ref) -> Ref | None:
        try:
            found = self.seen.get(ref) if ref.kind == CRD else self.seen.read(ref)
        except Forbidden:
            return None
        return (ref if is_terminating(found) else self.cause(ref.kind, found)) if found else None

    def _owners(self, owners: list[Obj], namespace: str) -> Ref | None:
        """As for the garbage collector, one owner that stays keeps an object."""
        causes = [self._owner(owner, namespace) for owner in owners]
        return causes[0] if all(causes) else None

    def _owner(self, owner: Obj, namespace: str) -> Ref | None:
        try:
            ref = self._owner_ref(owner, namespace)
            found = self.seen.read(ref) if ref else None
        except (Forbidden, ServerError):
            return None
        return self.cause(ref.kind, found) if ref and found and uid_of(found) == ref.uid else ref

    def _stateful_set(self, stateful_set: Obj, claim: Obj) -> Ref | None:
        is_taken = dig(stateful_set, *_RETENTION, "whenDeleted") == "Delete"
        if is_taken and (cause := self.cause(STATEFUL_SET, stateful_set)):
            return cause
        if not is_scaled_away(name_of(claim), stateful_set):
            return None
        # A PVC whose replica went before the policy said Delete is left alone.
        replica = Ref(POD, namespace_of(claim), f"{name_of(stateful_set)}-{ordinal_of(name_of(claim), stateful_set)}")
        with suppress(Forbidden):
            if self.seen.read(replica) is None:
                return None
        return replica
