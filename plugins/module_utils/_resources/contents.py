"""List what namespaces and CRDs still hold. Only metadata is read, and a list that fails is kept as a failure."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .._kube.client import Client
from .._kube.errors import Forbidden, KubeError, NotFound, Unauthorized, Unreachable
from .._kube.kinds import NAMESPACE, Kind
from .._kube.objects import Obj, Ref, dig, name_of, namespace_of, parse_time

# Past this many namespaces, one list of the whole cluster is cheaper than a list for each.
_NAMESPACED_LISTS = 3
# Annotations stay out: a Secret's may hold its data.
_KEPT = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "finalizers")


@dataclass(frozen=True)
class Item:
    ref: Ref
    obj: Obj

    @classmethod
    def of(cls, kind: Kind, obj: Obj) -> Item:
        return cls(Ref.of(kind, obj), obj)


@dataclass
class Contents:
    items: list[Item] = field(default_factory=list)
    # By resource name. What these types hold is unknown.
    unlisted: dict[str, KubeError] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return not self.items and not self.unlisted


def created_at(obj: Obj) -> float:
    return parse_time(obj["metadata"]["creationTimestamp"])


def deleted_at(obj: Obj) -> float:
    return parse_time(obj["metadata"]["deletionTimestamp"])


def is_event(kind: Kind) -> bool:
    return kind.resource in ("events", "events.events.k8s.io")


def scan(
    client: Client,
    kinds: Iterable[Kind],
    namespaces: Collection[str] = (),
    *,
    wanted: Callable[[Obj], bool] = lambda obj: True,
    concurrency: int = 16,
) -> Contents:
    """The wanted objects of these types in the given namespaces, or in the whole cluster."""

    def keep(obj: Obj) -> Obj | None:
        if (namespaces and namespace_of(obj) not in namespaces) or not wanted(obj):
            return None
        metadata = {key: obj["metadata"][key] for key in _KEPT if key in obj["metadata"]}
        return {"metadata": {**metadata, "ownerReferences": dig(obj, "metadata", "ownerReferences")}}

    def read(kind: Kind) -> list[Obj]:
        if not 0 < len(namespaces) <= _NAMESPACED_LISTS:
            try:
                return client.list(kind, metadata_only=True, keep=keep)
            except Forbidden:
                if not namespaces:
                    raise
        return [obj for name in namespaces for obj in client.list(kind, name, metadata_only=True, keep=keep)]

    def attempt(kind: Kind) -> list[Obj] | KubeError:
        try:
            return read(kind)
        except (Unreachable, Unauthorized):
            raise
        except KubeError as error:
            return error

    found = Contents()
    # The two Event types are one store.
    distinct = [kind for kind in kinds if kind.resource != "events.events.k8s.io"]
    with ThreadPoolExecutor(concurrency) as pool:
        for kind, result in zip(distinct, pool.map(attempt, distinct), strict=True):
            if isinstance(result, KubeError):
                found.unlisted[kind.resource] = result
            else:
                found.items += (Item.of(kind, obj) for obj in result)
    return found


def by_namespace(found: Contents, namespaces: Iterable[str]) -> dict[str, Contents]:
    split = {name: Contents([], found.unlisted) for name in namespaces}
    for item in found.items:
        if item.ref.namespace in split:
            split[item.ref.namespace].items.append(item)
    return split


def instances_of(client: Client, crd: Obj) -> Contents:
    """Read in the stored version where it is served, since that needs no conversion."""
    if kinds := _served(crd):
        return scan(client, kinds[:1])
    return Contents([], {name_of(crd): NotFound("the CRD serves no version; set `served: true` on one")})


def has_instances_outside(client: Client, crd: Obj, targets: Collection[Ref]) -> bool:
    """For a CRD whose conversion fails. What cannot be listed counts as an instance."""

    def is_outside(item: Item) -> bool:
        return item.ref not in targets and Ref(NAMESPACE, "", item.ref.namespace) not in targets

    kinds = _served(crd)
    for kind in kinds:
        if not (found := scan(client, [kind])).unlisted:
            return any(map(is_outside, found.items))
    # They are stored in several versions. A namespace that has none can still be listed.
    spaces = _try_list(client, NAMESPACE, "") if kinds and kinds[0].namespaced else None
    others = (name_of(space) for space in spaces or () if Ref.of(NAMESPACE, space) not in targets)
    return spaces is None or not all(scan(client, kinds[:1], [name]).is_empty for name in others)


def _served(crd: Obj) -> list[Kind]:
    """The stored version first."""
    spec, names = crd["spec"], crd["spec"]["names"]
    served = sorted((v for v in spec["versions"] if v["served"]), key=lambda version: not version["storage"])
    namespaced = spec["scope"] != "Cluster"
    return [Kind(f"{spec['group']}/{each['name']}", names["kind"], names["plural"], namespaced) for each in served]


def look_up(client: Client, refs: Iterable[Ref]) -> dict[Ref, Obj]:
    """Those of the named objects that exist. Many of one type are read by one list, and then only their metadata."""
    groups: dict[tuple[Kind, str], set[Ref]] = {}
    for ref in refs:
        groups.setdefault((ref.kind, ref.namespace), set()).add(ref)
    found: dict[Ref, Obj] = {}
    for (kind, namespace), group in groups.items():
        listed = _try_list(client, kind, namespace) if len(group) > _NAMESPACED_LISTS else None
        for obj in filter(None, map(client.get, group)) if listed is None else listed:
            if Ref.of(kind, obj) in group:
                found[Ref.of(kind, obj)] = obj
    return found


def _try_list(client: Client, kind: Kind, namespace: str) -> list[Obj] | None:
    try:
        return client.list(kind, namespace, metadata_only=True)
    except (Forbidden, NotFound):
        return None
