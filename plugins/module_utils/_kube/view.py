"""What a planner may know of the cluster: each thing is read once, and nothing can be written."""

from __future__ import annotations

import builtins
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from .client import Client
from .discovery import Discovery, discover
from .errors import Forbidden, Invalid, NotFound
from .kinds import Kind
from .objects import Obj, Ref, name_of, namespace_of

# Past this many namespaces, one list of the whole cluster is cheaper than a list for each.
_NAMESPACED_LISTS = 5
_SINGLE_READS = 8


class View:
    """The objects that it returns are shared: copy one before changing it."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._lists: dict[Kind, dict[str, builtins.list[Obj]]] = {}
        self._by_namespace: dict[Kind, dict[str, builtins.list[Obj]]] = {}
        self._indexes: dict[tuple[Kind, str], dict[tuple[str, str], Obj]] = {}
        self._references: dict[tuple[Kind, str, object], dict[Ref, builtins.list[Obj]]] = {}
        self._objects: dict[Ref, Obj | None] = {}
        self._reads_of: Counter[Kind] = Counter()
        self._unlistable: set[Kind] = set()
        self._versions: dict[str, builtins.list[str]] = {}
        self._served: dict[str, builtins.list[Obj]] = {}

    def now(self) -> float:
        return self.client.now()

    def list(self, kind: Kind, namespace: str = "") -> builtins.list[Obj]:
        lists = self._lists.setdefault(kind, {})
        if namespace in lists:
            return lists[namespace]
        if namespace and ("" in lists or len(lists) >= _NAMESPACED_LISTS):
            return self._grouped(kind).get(namespace, [])
        lists[namespace] = self._read_list(kind, namespace)
        return lists[namespace]

    def find(self, ref: Ref) -> Obj | None:
        """One object, out of the list of its kind and namespace. For many look-ups."""
        key = (ref.kind, ref.namespace)
        if key not in self._indexes:
            self._indexes[key] = {(namespace_of(obj), name_of(obj)): obj for obj in self.list(*key)}
        return self._indexes[key].get((ref.namespace, ref.name))

    def index(self, kind: Kind, namespace: str, keys: Callable[[Obj], Iterable[Ref]]) -> dict[Ref, builtins.list[Obj]]:
        """The objects by what each refers to. Any other key gives an empty list."""
        if (kind, namespace, keys) not in self._references:
            index = defaultdict(builtins.list)
            for obj in self.list(kind, namespace):
                for key in keys(obj):
                    index[key].append(obj)
            self._references[kind, namespace, keys] = index
        return self._references[kind, namespace, keys]

    def get(self, ref: Ref) -> Obj | None:
        """One object, by a request of its own, with its managedFields."""
        if ref not in self._objects:
            self._objects[ref] = self.client.get(ref)
        return self._objects[ref]

    def read(self, ref: Ref) -> Obj | None:
        """One object, by `get` for the first few of its kind, and then by `find` where a list is allowed."""
        self._reads_of[ref.kind] += ref not in self._objects
        if ref not in self._objects and ref.kind not in self._unlistable and self._reads_of[ref.kind] > _SINGLE_READS:
            try:
                # A list may be older than whatever named the object, so only the server says that it is absent.
                return self.find(ref) or self.get(ref)
            except Forbidden:
                self._unlistable.add(ref.kind)
        return self.get(ref)

    @cached_property
    def discovery(self) -> Discovery:
        return discover(self.client)

    def kind(self, api_version: str, name: str) -> Kind | None:
        """The resource type of that name, or None if the server does not serve it."""
        if api_version not in self._served:
            path = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
            try:
                self._served[api_version] = self.client.transport.request("GET", path)["resources"]
            except NotFound:
                self._served[api_version] = []
        for resource in self._served[api_version]:
            if resource["kind"] == name and "/" not in resource["name"]:
                return Kind(api_version, name, resource["name"], resource["namespaced"])
        return None

    def kind_in(self, group: str, name: str) -> Kind | None:
        """Like `kind`, in the first version of the group that has it."""
        if group not in self._versions:
            try:
                found = self.client.transport.request("GET", f"/apis/{group}")["versions"] if group else []
                self._versions[group] = [version["groupVersion"] for version in found] or ["v1"]
            except NotFound:
                self._versions[group] = []
        return next(filter(None, (self.kind(version, name) for version in self._versions[group])), None)

    def owner(self, namespace: str, reference: Obj) -> tuple[Ref, Obj] | tuple[None, None]:
        """Return the object that now has the name in an ownerReference of that namespace. Its uid may be another."""
        kind = self.kind(reference["apiVersion"], reference["kind"])
        if kind is None or (kind.namespaced and not namespace):
            return None, None
        found = self.get(Ref(kind, namespace if kind.namespaced else "", reference["name"]))
        if found is None:
            return None, None
        return Ref.of(kind, found), found

    def would_accept(self, kind: Kind, obj: Obj, change: Callable[[Obj], object]) -> bool:
        """Ask by a dry run whether the server allows an edit. Without the right to ask, the answer is no."""
        try:
            self.client.edit(kind, obj, change, dry_run=True)
        except (Invalid, Forbidden, NotFound):
            return False
        return True

    def _read_list(self, kind: Kind, namespace: str) -> builtins.list[Obj]:
        return self.client.list(kind, namespace)

    def _grouped(self, kind: Kind) -> dict[str, builtins.list[Obj]]:
        if kind not in self._by_namespace:
            grouped: dict[str, builtins.list[Obj]] = {}
            for obj in self.list(kind):
                grouped.setdefault(namespace_of(obj), []).append(obj)
            self._by_namespace[kind] = grouped
        return self._by_namespace[kind]
