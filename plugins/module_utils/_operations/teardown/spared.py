"""What stays with an object whose deletion is refused: all that would take it along, or that it cannot do without."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..._kube.kinds import CONFIG_MAP, CRD, NAMESPACE, PV, PVC, SECRET
from ..._kube.objects import Obj, Ref, dig, labels_of, owners_of
from ..._manifests.helm import release_recorded_in
from ..._procedures.objects.order import operators_in
from ..._resources.cascade.collateral import secrets_named_by
from ..._resources.volumes.pairs import reserved_for
from ..._resources.webhooks import HOOK_KINDS, backends_of
from ..._resources.workloads.templates import WORKLOAD_KINDS, claims_among, pod_spec_path, serves_storage
from .survey import TeardownSurvey

_NOT_SUPPORT = (*WORKLOAD_KINDS, *HOOK_KINDS, PVC, PV, CRD, NAMESPACE)


class Needs:
    """Where manifests do not tell what needs what, more stays: the next run deletes it."""

    def __init__(self, survey: TeardownSurvey) -> None:
        self._inventory, bundle = survey.inventory, survey.inventory.bundle
        self._guarded, self._operators = survey.guarded, operators_in(bundle)
        self._taken_along = survey.taken_along
        lives = (*self._inventory.objects.values(), *survey.stranded)
        self._objects: dict[Ref, Obj] = {ref: item.manifest for ref, item in bundle.items.items()}
        self._objects |= {Ref.of(PV, volume): volume for volume in survey.volumes}
        self._objects |= {live.ref: live.obj for live in lives}
        self._in: dict[str, list[Ref]] = defaultdict(list)
        for ref in self._objects:
            self._in[ref.namespace].append(ref)
        self._workloads = {name: [r for r in refs if r.kind in WORKLOAD_KINDS] for name, refs in self._in.items()}
        self._resources = [ref for ref in self._objects if self._inventory.is_custom(ref.kind)]
        self._support = {name: list(filter(self._is_support, refs)) for name, refs in self._in.items()}
        self._histories = defaultdict(list)
        for record in (item for item in bundle.of_kind(SECRET) if release_recorded_in(item.manifest)):
            self._histories[release_recorded_in(record.manifest)].append(record.ref)
        workloads = (ref for ref in bundle.items if ref.kind in WORKLOAD_KINDS)
        self._drivers = {ref for ref in workloads if serves_storage(ref.kind, self._objects[ref])}

    def staying_with(self, refused: Iterable[Ref]) -> set[Ref]:
        found = set(refused)
        # Whoever guards a namespace does not want half of it deleted either.
        for home in found.intersection(self._guarded.values()):
            found.update(ref for ref, its in self._guarded.items() if its == home)
            found.update(self._in.get(home.name, ()) if home.kind == NAMESPACE else ())
        queue = list(found)
        while queue:
            fresh = set(self._of(queue.pop())) - found
            found |= fresh
            queue += fresh
        with_uid = {live.ref: live.ref for live in self._inventory.objects.values()}
        return {with_uid.get(ref, ref) for ref in found}

    def _is_support(self, ref: Ref) -> bool:
        """Configuration, accounts, Services and the like, which are used in more ways than can be read."""
        return ref.kind not in _NOT_SUPPORT and not self._inventory.is_custom(ref.kind)

    def _of(self, ref: Ref) -> Iterator[Ref]:
        obj, is_custom = self._objects.get(ref, {}), self._inventory.is_custom(ref.kind)
        if ref.namespace:
            yield Ref(NAMESPACE, "", ref.namespace)
        if ref in self._taken_along:
            yield self._taken_along[ref]
        owners = (self._inventory.objects.get(owner["uid"]) for owner in owners_of(obj))
        yield from (owner.ref for owner in owners if owner)
        if is_custom or ref.kind in WORKLOAD_KINDS:
            yield from (*self._support.get(ref.namespace, ()), *self._support.get("", ()))
        # Helm is not to forget a release that still has objects.
        yield from self._histories.get(self._inventory.bundle.release_of(obj), ())
        if is_custom:
            yield Ref(CRD, "", ref.kind.resource)
        if ref.kind == CRD and ref.name in self._inventory.bundle.crds:
            yield from (*self._operators, *(each for each in self._resources if each.kind.resource == ref.name))
        elif ref.kind in WORKLOAD_KINDS:
            yield from self._of_workload(ref, obj)
        elif ref.kind in (PVC, PV):
            yield from self._of_storage(ref, obj)
        elif ref.kind in HOOK_KINDS:
            yield from self._of_hook(ref, obj)

    def _of_workload(self, ref: Ref, obj: Obj) -> Iterator[Ref]:
        names = {each.name for each in self._in.get(ref.namespace, ()) if each.kind == PVC}
        yield from (Ref(PVC, ref.namespace, name) for name in claims_among(names, ref.kind, obj))
        if ref in self._operators or ref in self._drivers:
            yield from (Ref(CRD, "", name) for name in self._inventory.bundle.crds)
            yield from (item.ref for item in self._inventory.bundle.of_kind(*HOOK_KINDS))
        if ref in self._drivers:
            # They may be its disks, as Longhorn's are.
            yield from (each for each in self._resources if each.namespace in (ref.namespace, ""))

    def _of_storage(self, ref: Ref, obj: Obj) -> Iterator[Ref]:
        yield from self._drivers
        if ref.kind == PV:
            yield from filter(None, (reserved_for(obj), *secrets_named_by(obj))) if obj else ()
            return
        yield from self._support.get("", ())
        # Nothing says which of them opens its data: the workload that used it may be unlisted, or gone.
        yield from (each for each in self._in.get(ref.namespace, ()) if each.kind in (SECRET, CONFIG_MAP))
        yield from (r for r in self._in.get("", ()) if r.kind == PV and reserved_for(self._objects[r]) == ref)
        nearby = self._workloads.get(ref.namespace, ())
        yield from (each for each in nearby if claims_among({ref.name}, each.kind, self._objects[each]))
        # Their operators could delete it, or its Secrets.
        yield from (each for each in self._resources if each.namespace in (ref.namespace, ""))

    def _of_hook(self, ref: Ref, obj: Obj) -> Iterator[Ref]:
        for service in backends_of(ref.kind, obj):
            yield service
            selector = dig(self._objects.get(service), "spec", "selector") or {}
            for each in self._workloads.get(service.namespace, ()) if selector else ():
                if selector.items() <= labels_of(dig(self._objects[each], *pod_spec_path(each.kind)[:-1])).items():
                    yield each
