"""Find stuck deletions, orphans and what causes them, by reading alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..._engine.report import Finding
from ..._kube.client import Client
from ..._kube.discovery import discover
from ..._kube.errors import Forbidden
from ..._kube.kinds import API_SERVICE, CRD, NAMESPACE, Kind
from ..._kube.objects import Obj, Ref, dig, finalizers_of, is_terminating, name_of, namespace_of
from ..._resources.blockers import Blocker, Blockers
from ..._resources.contents import Contents, Item, by_namespace, created_at, deleted_at, is_event, scan
from ..._text import listed
from .finalizers import ARGO_CD, foreign, leaves
from .policy import Policy, unstick_command

MOST_ORPHANS_NAMED = 100


@dataclass
class Diagnosis:
    findings: list[Finding] = field(default_factory=list)
    # Sentences on what could not be read.
    unseen: list[str] = field(default_factory=list)


def deletion_findings(client: Client, namespaces: Iterable[str] = (), *, concurrency: int = 16) -> Diagnosis:
    """Find the deletions that are stuck, and their causes.

    For the given namespaces, cluster-wide faults are reported only if something in them is stuck.
    """
    chosen, result, blockers = set(namespaces), Diagnosis(), Blockers(client)
    discovery = discover(client)
    spaces = _namespaces(client, chosen, result)
    crds = _by_name(client, CRD, result) or {}

    def is_suspect(obj: Obj) -> bool:
        name = namespace_of(obj)
        homeless = bool(name) and spaces is not None and (name not in spaces or is_terminating(spaces[name]))
        return homeless or is_terminating(obj) or (obj["apiVersion"], obj["kind"]) in going

    kinds = [kind for kind in discovery.holding_content() if not is_event(kind)]
    kinds += [kind for kind in discovery.holding_content(namespaced=False) if kind.resource in crds and not chosen]
    going = {(kind.api_version, kind.name) for kind in kinds if is_terminating(crds.get(kind.resource))}
    found = scan(client, kinds, chosen, wanted=is_suspect, concurrency=concurrency)
    result.unseen += _unlisted(found)
    apis = blockers.api_services(discovery)

    stuck = [Item.of(NAMESPACE, obj) for obj in (spaces or {}).values() if is_terminating(obj)]
    inside = by_namespace(found, (item.ref.name for item in stuck))
    cases = [(item, inside[item.ref.name], apis) for item in stuck]
    for crd in filter(is_terminating, crds.values()):
        instances = _of_type(found, name_of(crd))
        if instances.items or not chosen:
            cases.append((Item.of(CRD, crd), instances, []))
    blamed = [blocker for error in found.unlisted.values() for blocker in blockers.behind(str(error))]
    for target, contents, groups in cases:
        webhooks = blockers.behind(" ".join([*_complaints(target.obj), *map(str, contents.unlisted.values())]))
        result.findings.append(_stuck(target, contents, [*groups, *webhooks], client.now()))
        blamed += webhooks
    result.findings += _orphans(client, found, spaces, crds)
    if cases or not chosen:
        blamed += [*apis, *blockers.dead_webhooks()]
    result.findings += {blocker.ref: blocker.finding() for blocker in blamed}.values()
    result.unseen += blockers.unseen
    return result


def is_ghost(obj: Obj, home: Obj | None) -> bool:
    """Tell whether a Terminating object is older than its namespace or CRD: an orphan that came back with it."""
    return home is not None and is_terminating(obj) and created_at(obj) < created_at(home)


def _namespaces(client: Client, chosen: set[str], result: Diagnosis) -> dict[str, Obj] | None:
    try:
        spaces = client.list(NAMESPACE, keep=lambda obj: obj if not chosen or name_of(obj) in chosen else None)
        return {name_of(obj): obj for obj in spaces}
    except Forbidden as error:
        try:
            if chosen:
                return {name: obj for name in chosen if (obj := client.get(Ref(NAMESPACE, "", name)))}
        except Forbidden:
            pass
        result.unseen.append(f"Stuck namespaces and their orphans were not looked for. {error}")
        return None


def _by_name(client: Client, kind: Kind, result: Diagnosis) -> dict[str, Obj] | None:
    try:
        return {name_of(obj): obj for obj in client.list(kind, metadata_only=True)}
    except Forbidden as error:
        result.unseen.append(f"{kind.resource} were not checked. {error}")
        return None


def _unlisted(found: Contents) -> list[str]:
    denied = [resource for resource, error in found.unlisted.items() if isinstance(error, Forbidden)]
    lines = [f"{name} could not be listed: {error}" for name, error in found.unlisted.items() if name not in denied]
    if denied:
        lines.append(f"Permission is missing to list {listed(denied, 10)}, so orphans and blockers there are unknown.")
    return lines


def _of_type(found: Contents, resource: str) -> Contents:
    unlisted = {name: error for name, error in found.unlisted.items() if name == resource}
    return Contents([item for item in found.items if item.ref.kind.resource == resource], unlisted)


def _complaints(obj: Obj) -> list[str]:
    return [c.get("message", "") for c in dig(obj, "status", "conditions") or [] if c["status"] == "True"]


def _stuck(target: Item, contents: Contents, blockers: list[Blocker], now: float) -> Finding:
    age = max(now - deleted_at(target.obj), 0)
    held = Counter((item.ref.kind.resource, name) for item in contents.items for name in finalizers_of(item.obj))
    left = Counter(item.ref.kind.resource for item in contents.items)
    own = [*foreign(finalizers_of(target.obj)), *(set(dig(target.obj, "spec", "finalizers") or ()) - {"kubernetes"})]
    parts = [f"It has been Terminating for {age:.0f} s"]
    if left:
        parts.append(f"It still holds {listed(f'{count} {resource}' for resource, count in left.items())}")
    if held:
        waiting = (f"{name} on {count} {resource}" for (resource, name), count in held.items())
        parts.append(f"Finalizers that are waiting: {listed(waiting)}")
    if any(name.startswith(ARGO_CD) for _, name in held):
        parts.append(f"Do not reinstall Argo CD first. Removing its finalizer leaves {leaves(ARGO_CD)}")
    if own:
        parts.append(f"It has the finalizer {listed(own)} itself")
    if contents.unlisted:
        parts.append(f"Could not be listed: {listed(contents.unlisted)}")
    parts += dict.fromkeys(map(str, blockers))
    consents = {"fix_cluster_blockers": True} if any(blocker.ref.kind != API_SERVICE for blocker in blockers) else {}
    return Finding(
        "namespace_stuck" if target.ref.kind == NAMESPACE else "crd_stuck",
        "error" if age > Policy.grace_seconds else "warning",
        target.ref,
        ". ".join(parts) + ".",
        unstick_command(target.ref, **consents),
        {"remaining": dict(left), "finalizers": sorted({name for _, name in held})},
    )


def _orphans(client: Client, found: Contents, spaces: dict[str, Obj] | None, crds: dict[str, Obj]) -> Iterator[Finding]:
    absent = {item.ref.namespace for item in found.items} - {"", *spaces} if spaces is not None else set()
    # A namespace may have been created since they were listed.
    absent = {name for name in absent if client.get(Ref(NAMESPACE, "", name)) is None}
    named: Counter[Ref] = Counter()
    for item in found.items:
        space, crd = Ref(NAMESPACE, "", item.ref.namespace), Ref(CRD, "", item.ref.kind.resource)
        if space.name in absent:
            home, detail = space, "Its namespace no longer exists. It would come back with one of that name."
        elif is_ghost(item.obj, crds.get(crd.name)):
            home, detail = crd, "It was deleted under an earlier CRD of this name, and came back with the new one."
        elif is_ghost(item.obj, (spaces or {}).get(space.name)):
            home, detail = space, "It was deleted in an earlier namespace of this name, and came back with the new one."
        else:
            continue
        named[home] += 1
        if named[home] <= MOST_ORPHANS_NAMED:
            yield Finding("orphaned_object", "warning", item.ref, detail, unstick_command(home))
    for home, count in named.items():
        if count > MOST_ORPHANS_NAMED:
            detail = f"It left {count} orphans, of which {MOST_ORPHANS_NAMED} are named."
            yield Finding("orphaned_object", "warning", home, detail, unstick_command(home))
