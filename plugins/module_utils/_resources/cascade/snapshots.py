"""The stored snapshots, of any tool, that a deletion would erase.

A VolumeSnapshotContent's policy decides for a single snapshot. For the members of a group, only the policy of the
VolumeGroupSnapshotContent does.
"""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..._engine.letting_go import Consent, Hazard
from ..._kube.errors import Forbidden, NotFound, ServerError
from ..._kube.kinds import CRD, NAMESPACE, POD, PV, PVC, Kind
from ..._kube.objects import Obj, Ref, dig, is_terminating, uid_of
from ..._kube.view import View
from ..disks.csi.objects import CONTENT, VOLUME_SNAPSHOT
from .walk import IfDeleted, UnderWay

_GROUP_VERSIONS = [f"groupsnapshot.storage.k8s.io/{version}" for version in ("v1", "v1beta2", "v1beta1", "v1alpha1")]


@dataclass(frozen=True)
class Content:
    """A VolumeSnapshotContent or VolumeGroupSnapshotContent."""

    ref: Ref
    obj: Obj
    # The VolumeSnapshot or VolumeGroupSnapshot that it is bound to.
    snapshot: Ref

    @property
    def is_group(self) -> bool:
        return self.ref.kind != CONTENT

    @property
    def erases(self) -> bool:
        return bool(dig(self.obj, "spec", "deletionPolicy") == "Delete")

    def may_go(self, consent: Consent) -> bool:
        return self.ref.uid in consent.uids or self.snapshot.uid in consent.uids


def snapshots_reached(cascade: IfDeleted) -> list[Obj]:
    """Return the VolumeSnapshots and VolumeGroupSnapshots that the deletions would take along."""
    return [snapshot for kind, _ in _served(cascade.seen) for snapshot in _reached(cascade, kind)]


def contents_at_stake(cascade: IfDeleted, consent: Consent, *, begun: bool = True) -> Iterator[Content]:
    """Yield the contents whose snapshots these deletions would erase without consent.

    Without `begun`, those are left out whose VolumeSnapshot, or which themselves, are being deleted already.
    """
    for snapshot_kind, content_kind in _served(cascade.seen):
        reached = {uid_of(each) for each in _reached(cascade, snapshot_kind) if begun or not is_terminating(each)}
        its_crd = Ref(CRD, "", content_kind.resource)
        if not reached and not any(root.kind == content_kind or root == its_crd for root in cascade.roots):
            continue
        for content in _contents(cascade.seen, snapshot_kind, content_kind):
            is_named = content.ref in cascade.roots or its_crd in cascade.roots
            is_going = content.snapshot.uid in reached or (is_named and (begun or not is_terminating(content.obj)))
            if is_going and content.erases and not content.may_go(consent):
                yield content


def known_at_stake(cascade: IfDeleted, consent: Consent) -> list[Content]:
    """Return what `contents_at_stake` can tell now. If a list fails, it is the gate that stops the deletion."""
    found: list[Content] = []
    with suppress(Forbidden, ServerError):
        found.extend(contents_at_stake(cascade, consent) if cascade.roots else ())
    return found


def condemned_contents(seen: View, namespaces: Collection[str] | None) -> Iterator[Content]:
    """Yield the contents that a namespace, owner or CRD that is being deleted will erase. None is every namespace.

    A snapshot that was itself deleted is left alone, since that is how backup tools expire theirs.
    """
    cascade = UnderWay(seen)
    for content in _contents_in(seen, namespaces):
        if not content.erases:
            continue
        if cascade.takes_contents(Ref(NAMESPACE, "", content.snapshot.namespace)):
            yield content
            continue
        snapshot = seen.find(content.snapshot)
        if snapshot and uid_of(snapshot) == content.snapshot.uid and cascade.taken_along(content.snapshot, snapshot):
            yield content


def snapshot_hazards(cascade: IfDeleted, consent: Consent) -> Iterator[Hazard]:
    for content in contents_at_stake(cascade, consent, begun=False):
        patch = ["--type=merge", "-p", '{"spec":{"deletionPolicy":"Retain"}}']
        erased = "the snapshots of its whole group" if content.is_group else "its snapshot"
        yield Hazard(
            content.snapshot,
            f"Deleting it would erase {erased}, since {content.ref} says Delete. Set Retain there, and run again.",
            shlex.join(["kubectl", "patch", content.ref.kind.name.lower(), content.ref.name, *patch]),
            may_pass=True,
        )


def _contents_in(seen: View, namespaces: Collection[str] | None) -> Iterator[Content]:
    """Yield the contents of these namespaces' snapshots, by one request where the cluster has none."""

    def selected(contents: Iterable[Content]) -> list[Content]:
        bound = [content for content in contents if content.snapshot.namespace]
        return [content for content in bound if namespaces is None or content.snapshot.namespace in namespaces]

    try:
        singles = seen.list(CONTENT)
    except NotFound:
        return
    yield from selected(_content(VOLUME_SNAPSHOT, CONTENT, obj) for obj in singles)
    for kinds in _served_groups(seen):
        yield from selected(_contents(seen, *kinds))


def _served(seen: View) -> list[tuple[Kind, Kind]]:
    """Return each kind of snapshot that the cluster has, with the kind of its content."""
    if not any(seen.kind(kind.api_version, kind.name) for kind in (VOLUME_SNAPSHOT, CONTENT)):
        return []
    return [*_served_groups(seen), (VOLUME_SNAPSHOT, CONTENT)]


def _served_groups(seen: View) -> list[tuple[Kind, Kind]]:
    for version in _GROUP_VERSIONS:
        if content := seen.kind(version, "VolumeGroupSnapshotContent"):
            return [(Kind(version, "VolumeGroupSnapshot", "volumegroupsnapshots", True), content)]
    return []


def _reached(cascade: IfDeleted, kind: Kind) -> list[Obj]:
    try:
        return cascade.reached(kind)
    except NotFound:
        return []  # Its CRD has just gone.
    except Forbidden:
        if any(root.kind not in (PVC, PV, POD) for root in cascade.roots):
            raise
        return []  # An account for repairs need not have rights to snapshots.


def _contents(seen: View, snapshot_kind: Kind, content_kind: Kind) -> list[Content]:
    try:
        return [_content(snapshot_kind, content_kind, obj) for obj in seen.list(content_kind)]
    except NotFound:
        return []


def _content(snapshot_kind: Kind, content_kind: Kind, obj: Obj) -> Content:
    bound = dig(obj, "spec", "volumeSnapshotRef") or dig(obj, "spec", "volumeGroupSnapshotRef") or {}
    snapshot = Ref(snapshot_kind, bound.get("namespace", ""), bound.get("name", ""), bound.get("uid", ""))
    return Content(Ref.of(content_kind, obj), obj, snapshot)
