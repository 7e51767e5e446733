"""What the cluster holds of a selection, and what stands around it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from ..._command import Command
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.client import Client
from ..._kube.discovery import discover
from ..._kube.errors import NotFound, ServerError
from ..._kube.kinds import CRD, ENDPOINT_SLICE, PV, PVC, STATEFUL_SET, Kind
from ..._kube.objects import Obj, Ref, name_of, owners_of, uid_of
from ..._resources.addresses import has_address
from ..._resources.workloads.templates import WORKLOAD_KINDS, is_made_by
from .bundle import Bundle, kinds_defined_by
from .teardown_record import TeardownRecord

T = TypeVar("T")
R = TypeVar("R")

_READ_WHOLE = (*WORKLOAD_KINDS, PVC)
# What is looked for in a namespace that stays. Other dependents are left to the garbage collector.
_DEPENDENTS = (*_READ_WHOLE, ENDPOINT_SLICE, Kind("apps/v1", "ControllerRevision", "controllerrevisions", True))
_NOT_CONTENT = ("events", "events.events.k8s.io")


@dataclass(frozen=True)
class Live:
    ref: Ref
    obj: Obj
    listed: bool = False


@dataclass
class Inventory:
    """`objects` is all that was read, by uid."""

    bundle: Bundle
    record: TeardownRecord
    objects: dict[str, Live] = field(default_factory=dict)
    custom_types: set[str] = field(default_factory=set)
    # API versions that could not be asked.
    unchecked: list[str] = field(default_factory=list)

    @cached_property
    def declared(self) -> set[str]:
        """The uids of what the manifests list, and of all that it made."""
        sets = [live for live in self.objects.values() if live.listed and live.ref.kind == STATEFUL_SET]
        roots = {uid for uid, live in self.objects.items() if live.listed or self._is_own_claim(live, sets)}
        roots |= {uid for uid, live in self.objects.items() if self._is_own_resource(live.ref)}
        found = self._with_dependents((roots | self.record.owners) - {ref.uid for ref in self.bundle.spared})
        made = [live for uid, live in self.objects.items() if uid in found and live.ref.kind == STATEFUL_SET]
        found |= {uid for uid, live in self.objects.items() if self._is_own_claim(live, made)}
        return found & self.objects.keys()

    @cached_property
    def selected(self) -> dict[str, Live]:
        """All that is to go, but for volumes, which have rules of their own."""
        inside = {uid for uid, live in self.objects.items() if live.ref.namespace in self.bundle.namespaces}
        uids = self._with_dependents(self.declared | inside)
        found = (live for uid, live in self.objects.items() if uid in uids and live.ref not in self.bundle.spared)
        return {live.ref.uid: live for live in found if not _stays(live.ref)}

    def is_custom(self, kind: Kind) -> bool:
        return kind.resource in self.custom_types

    def owners(self, live: Live) -> list[Live]:
        return [self.objects[owner["uid"]] for owner in owners_of(live.obj) if owner["uid"] in self.objects]

    def _is_own_claim(self, claim: Live, stateful_sets: list[Live]) -> bool:
        if claim.ref.kind != PVC:
            return False
        nearby = (live.obj for live in stateful_sets if live.ref.namespace == claim.ref.namespace)
        templated = any(is_made_by(claim.obj, obj) for obj in nearby)
        return templated or claim.ref in self.record.claims or self.bundle.has_claim(claim.ref, claim.obj)

    def _is_own_resource(self, ref: Ref) -> bool:
        if ref.namespace:
            return ref.namespace in self.bundle.namespaces and ref.kind.resource in self.bundle.crds
        return ref.kind.resource in self.bundle.named_crds

    def _with_dependents(self, uids: set[str]) -> set[str]:
        dependents = defaultdict(list)
        for uid, live in self.objects.items():
            for owner in owners_of(live.obj):
                dependents[owner["uid"]].append(uid)
        found, queue = set(uids), list(uids)
        while queue:
            for uid in dependents[queue.pop()]:
                # As for the garbage collector, one owner that stays keeps an object.
                if uid not in found and all(owner.ref.uid in found for owner in self.owners(self.objects[uid])):
                    found.add(uid)
                    queue.append(uid)
        return found


def _stays(ref: Ref) -> bool:
    return ref.kind == PV or (ref.kind.resource, ref.name) == ("serviceaccounts", "default")


def each(run: Run, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(run.settings.concurrency) as pool:
        return list(pool.map(work, items))


def read_listed(run: Run, bundle: Bundle) -> dict[Ref, Obj]:
    """The objects that the manifests and options name, where they exist."""
    refs = [ref for ref, item in bundle.items.items() if not item.unserved]
    refs += [Ref(CRD, "", name) for name in bundle.named_crds]
    return {ref: obj for ref, obj in zip(refs, each(run, run.client.get, refs), strict=True) if obj}


def custom_types(client: Client, bundle: Bundle) -> set[str]:
    return bundle.crds | {name_of(crd) for crd in client.list(CRD, metadata_only=True)}


def take_inventory(run: Run, bundle: Bundle, record: TeardownRecord) -> Inventory:
    listed = read_listed(run, bundle)
    whole = sorted(bundle.namespaces)  # Also those that are gone, which may have left orphans.
    discovery = discover(run.client) if whole else None
    content = discovery.holding_content(namespaced=True) if discovery else []
    lists = [(kind, name) for name in whole for kind in content if kind.resource not in _NOT_CONTENT]
    shared = {ref.namespace for ref in (*bundle.items, *record.claims)} - bundle.namespaces - {""}
    lists += [(kind, name) for name in sorted(shared) for kind in _DEPENDENTS]
    lists += [(kind, "") for ref, crd in listed.items() if ref.kind == CRD for kind in kinds_defined_by(crd)[:1]]
    inventory = Inventory(bundle, record, custom_types=custom_types(run.client, bundle))
    inventory.unchecked = sorted(discovery.unavailable.keys() - bundle.aggregated) if discovery else []
    for (kind, _), objects in zip(lists, each(run, lambda where: _list(run.client, *where), lists), strict=True):
        inventory.objects |= {uid_of(obj): Live(Ref.of(kind, obj), obj) for obj in objects if uid_of(obj)}
    inventory.objects |= {uid_of(obj): Live(Ref.of(ref.kind, obj), obj, True) for ref, obj in listed.items()}
    _add_other_owners(run, inventory)
    return inventory


def _add_other_owners(run: Run, inventory: Inventory) -> None:
    """An object with several owners stays if one of them does, even one of a type that was not read."""
    view = run.observe()
    for live in [live for live in inventory.objects.values() if len(owners_of(live.obj)) > 1]:
        for owner in (owner for owner in owners_of(live.obj) if owner["uid"] not in inventory.objects):
            ref, found = view.owner(live.ref.namespace, owner)
            if ref and found and ref.uid == owner["uid"]:
                inventory.objects[ref.uid] = Live(ref, found)


def _list(client: Client, kind: Kind, namespace: str) -> list[Obj]:
    try:
        # A rebuild needs to know what the cluster wrote into these.
        is_whole = kind in _READ_WHOLE or has_address(kind) or kind.is_custom
        return client.list(kind, namespace, metadata_only=not is_whole)
    except NotFound:
        return []  # Its CRD has just gone.
    except ServerError as error:
        command = Command("diagnose")
        raise LifeboatError(
            f"{kind.resource} cannot be listed, so nothing is deleted: {error} See {command}"
        ) from error
