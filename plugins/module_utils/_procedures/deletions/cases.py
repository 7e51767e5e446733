"""Observe each unfinished deletion: the object, and what it waits for."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ..._engine.observation import Observation
from ..._kube.client import Client
from ..._kube.errors import Forbidden, NotFound, ServerError
from ..._kube.kinds import ATTACHMENT, CRD, NAMESPACE, PV
from ..._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, uid_of
from ..._kube.view import View
from ..._resources.addresses import may_have_address
from ..._resources.blockers import Blocker, Blockers
from ..._resources.contents import Contents, Item, by_namespace, instances_of, look_up
from .emptied import Emptied
from .moves import REVIVED


@dataclass
class Case:
    target: Ref
    # None for a namespace that is gone but has left orphans, and for an object that cannot be read.
    obj: Obj | None
    contents: Contents = field(default_factory=Contents)
    # Unavailable API groups, which only matter to a namespace.
    groups: list[Blocker] = field(default_factory=list)
    # Namespaces that no longer exist, where some of this is.
    absent: set[str] = field(default_factory=set)
    # The target could not be read, so whether it exists is unknown.
    unreadable: bool = False
    # A new namespace took the name while the content was being listed.
    replaced: bool = False

    @property
    def is_lost_namespace(self) -> bool:
        return self.target.kind == NAMESPACE and self.obj is None and not self.unreadable

    @property
    def is_over(self) -> bool:
        """Tell whether this is a namespace that is gone, and in which nothing was found."""
        return self.is_lost_namespace and not self.contents.items


def is_revived(obj: Obj | None) -> bool:
    return REVIVED in annotations_of(obj)


def is_in_use(namespace: Obj | None) -> bool:
    return namespace is not None and not is_terminating(namespace) and not is_revived(namespace)


def observe(seen: Observation, blockers: Blockers, targets: Collection[Ref], emptied: Emptied) -> list[Case]:
    """Return a case for each target that is being deleted, and for each namespace that is gone."""
    client = seen.client
    cases = [case for target in targets if (case := _case(seen, target, many=len(targets) > 3))]
    if spaces := {case.target.name: case for case in cases if case.target.kind == NAMESPACE and not case.unreadable}:
        discovery = seen.discovery
        namespaces = {name: case.obj for name, case in spaces.items()}
        found = emptied.scan(client, discovery.holding_content(), namespaces, seen.concurrency)
        # A type that was removed since discovery holds nothing that anyone could reach.
        found.unlisted = {name: error for name, error in found.unlisted.items() if not isinstance(error, NotFound)}
        groups = blockers.api_services(discovery)
        for name, contents in by_namespace(found, spaces).items():
            spaces[name].contents, spaces[name].groups = contents, groups
        cases = _confirmed(client, cases)
    for case in cases:
        if case.obj and case.target.kind == CRD:
            case.contents = instances_of(client, case.obj)
        elif case.obj and case.target.kind == PV:
            attachments = (Item.of(ATTACHMENT, obj) for obj in seen.list(ATTACHMENT))
            source = ("spec", "source", "persistentVolumeName")
            case.contents.items = [item for item in attachments if dig(item.obj, *source) == case.target.name]
    _find_absent_namespaces(client, cases)
    for case in cases:
        case.contents.items = [_with_status(seen, item) for item in case.contents.items]
    return cases


def _with_status(seen: View, item: Item) -> Item:
    """Add the status to an object that may have a load balancer, since its address goes when the object does."""
    if not may_have_address(item.ref.kind, item.obj):
        return item
    try:
        whole = seen.read(item.ref)
    except (Forbidden, ServerError):
        return item
    return Item(item.ref, {**item.obj, "status": dig(whole, "status")})


def _case(seen: View, target: Ref, many: bool) -> Case | None:
    try:
        obj = seen.find(target) if many and target.kind in (NAMESPACE, PV) else seen.get(target)
    except ServerError as error:
        return _unreadable(target, error)
    if obj is None:
        return Case(target, None) if target.kind == NAMESPACE else None
    if target.kind == NAMESPACE and is_revived(obj):
        return Case(target, obj)
    return Case(target, obj) if is_terminating(obj) and target.uid in ("", uid_of(obj)) else None


def _unreadable(target: Ref, error: ServerError) -> Case:
    return Case(target, None, Contents([], {target.kind.resource: error}), unreadable=True)


def _confirmed(client: Client, cases: list[Case]) -> list[Case]:
    """Read each namespace that has contents again, and mark the case of one that was replaced meanwhile.

    Lists go by a namespace's name, so only reading it again afterwards shows whose content they returned.
    """
    filled = {case.target: case for case in cases if case.target.kind == NAMESPACE and case.contents.items}
    try:
        live = look_up(client, filled)
    except ServerError as error:
        return [_unreadable(case.target, error) if case.target in filled else case for case in cases]
    replaced = {ref for ref, obj in live.items() if uid_of(obj) != uid_of(filled[ref].obj)}
    return [Case(case.target, None, replaced=True) if case.target in replaced else case for case in cases]


def _find_absent_namespaces(client: Client, cases: list[Case]) -> None:
    for case in cases:
        if case.is_lost_namespace:
            case.absent = {case.target.name}
    others = [case for case in cases if case.target.kind != NAMESPACE]
    names = {ref.namespace for case in others for ref in (case.target, *(item.ref for item in case.contents.items))}
    names.discard("")
    present = {ref.name for ref in look_up(client, (Ref(NAMESPACE, "", name) for name in names))}
    for case in others:
        case.absent = names - present
