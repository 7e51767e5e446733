"""Namespaces, CRDs and system objects that a deletion takes along. They get the refusals that they would if named."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from functools import cached_property

from ..._engine.letting_go import Consent, Hazard
from ..._kube.errors import Forbidden
from ..._kube.kinds import CONFIG_MAP, CRD, NAMESPACE, POD, PVC, SECRET, SERVICE
from ..._kube.objects import Obj, Ref, is_terminating, name_of, owners_of, uid_of
from ..._text import listed
from ..contents import Item, instances_of, scan
from ..system import is_system
from ..workloads.templates import WORKLOAD_KINDS, is_finished, kind_of_owner
from .walk import IfDeleted

_IN_SYSTEM_NAMESPACES = (*WORKLOAD_KINDS, PVC, SECRET, CONFIG_MAP, SERVICE)


class _Owned(IfDeleted):
    """What the roots own or hold themselves, as against what only goes with a namespace or CRD that they own."""

    def _container(self, ref: Ref) -> Ref | None:
        return self.roots.get(ref)


class DeletionReach:
    def __init__(self, cascade: IfDeleted) -> None:
        self._cascade, self._seen = cascade, cascade.seen
        self._owned = _Owned(cascade.seen, cascade.roots)
        cluster_wide = (root for root in cascade.roots if not root.namespace)
        self._cluster_wide_resources = {root for root in cluster_wide if root.kind.is_custom or root.kind == CRD}

    @cached_property
    def taken(self) -> list[tuple[Item, Ref]]:
        """Each namespace and CRD that would be deleted without being named, with the root that takes it along."""
        if self._cascade.namespaces != [""]:
            return []  # Only a cluster-wide object can own one.
        try:
            namespaces, crds = self._seen.list(NAMESPACE), self._seen.client.list(CRD, metadata_only=True)
        except Forbidden:
            if self._cluster_wide_resources:
                raise
            return []  # An account that only lifts a guard or removes a webhook need not have these rights.
        found = []
        for kind, objects in ((NAMESPACE, namespaces), (CRD, crds)):
            for item in (Item.of(kind, obj) for obj in objects if owners_of(obj) and not is_terminating(obj)):
                if item.ref not in self._cascade.roots and (cause := self._cascade.cause(kind, item.obj)):
                    found.append((item, cause))
        return found

    @cached_property
    def namespaces(self) -> set[str]:
        return {item.ref.name for item, _ in self.taken if item.ref.kind == NAMESPACE}

    def _others_in(self, container: Item, *, with_pvcs: bool) -> list[Ref]:
        """Return what a namespace or CRD holds that is not the roots' own: workloads and PVCs, or resources."""
        if container.ref.kind == CRD:
            return self._other_instances(container.ref)
        others = []
        for kind in (*WORKLOAD_KINDS, PVC) if with_pvcs else WORKLOAD_KINDS:
            for obj in self._seen.list(kind, container.ref.name):
                # What a workload made is told of through that workload.
                is_made = any(map(kind_of_owner, owners_of(obj)))
                is_going = is_terminating(obj) or (kind == POD and is_finished(obj))
                if not (is_made or is_going or self._owned.cause(kind, obj)):
                    others.append(Ref.of(kind, obj))
        return others

    def holding_nothing_else(self, *, with_pvcs: bool) -> list[Obj]:
        """Return the namespaces and CRDs that may go along, since all in them is the roots' own."""
        return [item.obj for item, _ in self.taken if not self._others_in(item, with_pvcs=with_pvcs)]

    def hazards(self, consent: Consent, journal_namespace: str) -> Iterator[Hazard]:
        """A namespace or CRD whose uid has consent was judged already, when all of the selection was known."""
        for item, cause in self.taken:
            ref, free = item.ref, f"Take the owner off it, and run again: `{_freeing(item.ref)}`"
            if ref.kind == NAMESPACE and is_system(ref.name, journal_namespace):
                yield Hazard(cause, f"It would take {ref} along, a system namespace, which is never deleted.", free)
            elif ref.uid in consent.uids:
                continue
            elif ref.kind == CRD and (others := self._other_instances(ref)):
                yield Hazard(cause, f"It would take {ref} along, and so delete {listed(others)}.", free)
            elif ref.kind == NAMESPACE and not consent.force:
                erases = any(uid_of(claim) in consent.uids for claim in self._seen.list(PVC, ref.name))
                if others := self._others_in(item, with_pvcs=erases):
                    detail = f"It would take {ref} along, which holds what is not in the selection: {listed(others)}."
                    yield Hazard(cause, detail, f"{free}. Or have them deleted with it: lifeboat_force=true")
        if not consent.force:
            yield from self._in_system_namespaces(journal_namespace)

    def _other_instances(self, ref: Ref) -> list[Ref]:
        crd = self._seen.get(ref)
        if crd is None:
            return []
        found = instances_of(self._seen.client, crd)
        for error in found.unlisted.values():
            raise error
        live = (item for item in found.items if not is_terminating(item.obj))
        return [item.ref for item in live if not self._owned.cause(item.ref.kind, item.obj)]

    def _in_system_namespaces(self, journal_namespace: str) -> Iterator[Hazard]:
        if not self._cluster_wide_resources:
            return
        # `default` is where manifests without a namespace go.
        names = {name_of(each) for each in self._seen.list(NAMESPACE)} - {"default"}
        system = [name for name in names if is_system(name, journal_namespace)]
        found = scan(self._seen.client, _IN_SYSTEM_NAMESPACES, system, wanted=_is_owned_and_live)
        by_cause: dict[Ref, list[Ref]] = {}
        for item in found.items:
            if (cause := self._owned.cause(item.ref.kind, item.obj)) and cause in self._cluster_wide_resources:
                by_cause.setdefault(cause, []).append(item.ref)
        for cause, refs in by_cause.items():
            detail = f"It would take along what it owns in a system namespace: {listed(refs)}."
            yield Hazard(cause, detail, "If that is yours to delete: lifeboat_force=true")


def _is_owned_and_live(obj: Obj) -> bool:
    """What a workload made is told of through that workload."""
    owners = owners_of(obj)
    return bool(owners) and not is_terminating(obj) and not any(map(kind_of_owner, owners))


def _freeing(ref: Ref) -> str:
    patch = '{"metadata":{"ownerReferences":null}}'
    return shlex.join(["kubectl", "patch", ref.kind.name.lower(), ref.name, "--type=merge", "-p", patch])
