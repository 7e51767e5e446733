"""VolumeGroupSnapshots: how one is taken, how its members come to be like our other snapshots, and how it is erased.

The controller makes a VolumeSnapshot and a content for each member. The storage erases members only all together, and
only the policy of the group's content decides that.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ...._cloud import record as records
from ...._cloud import tags
from ...._cloud.errors import NotTogether
from ...._cloud.model import Record
from ...._cloud.patience import Deadline
from ...._cloud.record import GROUP_LABEL
from ...._kube.access import Access, Permission, may
from ...._kube.client import Client
from ...._kube.errors import AlreadyExists, NotFound
from ...._kube.kinds import PVC
from ...._kube.objects import (
    Obj,
    Ref,
    annotations_of,
    dig,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    parse_time,
    uid_of,
)
from . import objects
from .classes import GroupKinds
from .objects import CONTENT, RECORDS, VOLUME_SNAPSHOT, Bound, content_name, error_of, group_of, handle_of, keep

_BEING_CREATED = "groupsnapshot.storage.kubernetes.io/volumegroupsnapshot-being-created"
_BEING_DELETED = "groupsnapshot.storage.kubernetes.io/volumegroupsnapshot-being-deleted"
# An object's annotations may take 256 kB in all, and the records' quotes are escaped there.
_RECORDS_BYTES = 120_000


def rights_to_remove(kinds: GroupKinds, namespace: str) -> tuple[Permission, ...]:
    return may("get delete", kinds.snapshot, namespace) + may("get patch delete", kinds.content)


class Groups:
    def __init__(self, client: Client, kinds: GroupKinds, labels: Mapping[str, str], timeout: float) -> None:
        """`timeout` is how long the cluster's controllers get to answer."""
        self._client, self._kinds, self._labels, self._timeout = client, kinds, labels, timeout
        self._access = Access(client)

    def prepare(self, wanted: Sequence[Record], group_class: str, deadline: Deadline) -> Callable[[], list[Bound]]:
        """Label the PVCs, which is how a group selects them, and return what takes the group."""
        namespace = wanted[0].claim_name.partition("/")[0]
        needs = may("create", self._kinds.snapshot, namespace) + may("get patch", PVC, namespace)
        for permission in needs + rights_to_remove(self._kinds, namespace):
            if not self._access.allows(permission):
                raise NotTogether(f"This account may not {permission}, which rbac/repair.yml allows.")
        claims = [self._claim(record) for record in wanted]
        # A PVC that still has the label shows which group a killed run has left.
        for earlier in {labels_of(claim).get(GROUP_LABEL, "") for claim in claims} - {""}:
            if group := self.find(namespace, earlier):
                with suppress(NotTogether):
                    self._see_through(group, deadline)
        name = tags.resource_name("lifeboat", secrets.token_hex(10))
        texts = {}
        for record in wanted:
            texts[record.disk.ref.name] = records.to_text(replace(record, group=name), _RECORDS_BYTES // len(wanted))
        metadata = {"namespace": namespace, "name": name, "labels": dict(self._labels)}
        manifest = {
            "apiVersion": self._kinds.snapshot.api_version,
            "kind": self._kinds.snapshot.name,
            "metadata": {**metadata, "annotations": {RECORDS: json.dumps(texts)}},
            "spec": {
                "volumeGroupSnapshotClassName": group_class,
                "source": {"selector": {"matchLabels": {GROUP_LABEL: name}}},
            },
        }
        try:
            for record in wanted:
                self._client.edit(PVC, self._claim(record), partial(_set_label, name))
        except objects.REFUSALS:
            self._unlabel(manifest)
            raise
        return partial(self._take, manifest, deadline)

    def find(self, namespace: str, name: str) -> Obj | None:
        """Return the VolumeGroupSnapshot of that name, if it is ours."""
        group = self._client.get(Ref(self._kinds.snapshot, namespace, name))
        return group if RECORDS in annotations_of(group) else None

    def secure(self, group: Obj) -> None:
        """Make the group and its members outlive their namespace, and take the label off its PVCs once it is whole."""
        if content := self._content(uid_of(group)):
            keep(self._client, self._kinds.content, content, self._labels, {})
        members = [member.kept(self._client, self._labels) for member in self.members(group)]
        # While a member is still to come, the label is how `prepare` finds the group, and waits for it.
        if _are_all(members, content):
            self._unlabel(group)

    def dissolve(self, group: Obj, wait: Callable[[Ref], object]) -> None:
        """Delete the VolumeGroupSnapshot, which takes its members' VolumeSnapshots along. All contents stay."""
        self.secure(group)
        self._unlabel(group)
        if not is_terminating(group):
            self._client.delete(self._kinds.snapshot, group)
        wait(Ref.of(self._kinds.snapshot, group))

    def erase_if_unused(self, member: Obj, group_uid: str, wait: Callable[[Ref], object]) -> None:
        """Erase the group from the storage, if every member's content is given up, as this one is."""
        for content in self._client.list(CONTENT):
            is_sibling = objects.group_handle_of(content) == objects.group_handle_of(member)
            if is_sibling and "volumeHandle" in content["spec"]["source"] and not objects.is_given_up(content):
                return
        if group_content := self._content(group_uid):
            self._remove_content(group_content, "Delete")
            wait(Ref.of(self._kinds.content, group_content))

    def members(self, group: Obj) -> list[Bound]:
        """Return the members that the controller has made so far."""
        found = []
        for snapshot in self._client.list(VOLUME_SNAPSHOT, namespace_of(group)):
            if group_of(snapshot).get("uid") == uid_of(group):
                content = self._client.get(Ref(CONTENT, "", content_name(snapshot)))
                found += [Bound(snapshot, content, group)] if handle_of(content) else []
        return found

    def _take(self, manifest: Obj, deadline: Deadline) -> list[Bound]:
        try:
            group = self._client.create(self._kinds.snapshot, manifest)
        except AlreadyExists:
            group = self.find(namespace_of(manifest), name_of(manifest)) or {}  # A reply was lost.
            if not group:
                raise
        except objects.REFUSALS:
            self._unlabel(manifest)
            raise
        return self._see_through(group, deadline)

    def _see_through(self, group: Obj, deadline: Deadline) -> list[Bound]:
        """Wait for the group's members, and keep them. Withdraw a group that fails, and raise NotTogether."""
        ref = Ref.of(self._kinds.snapshot, group)
        while True:
            live, content = self._client.get_same(ref), self._content(ref.uid)
            if content:
                keep(self._client, self._kinds.content, content, self._labels, {})
            members = self.members(group) if dig(content, "status", "volumeGroupSnapshotHandle") else []
            if _are_all(members, content):
                self._unlabel(group)
                return [member.kept(self._client, self._labels) for member in members]
            if cause := self._failure(live, content):
                self._withdraw(group)
                raise NotTogether(f"{ref} failed: {cause}.")
            deadline.pause(f"the snapshots of {ref}")

    def _failure(self, group: Obj | None, content: Obj | None) -> str:
        """Say why the group is not to be waited for. Empty while the driver is at work, or has taken it."""
        if group is None or is_terminating(group):
            return "it was deleted"
        if _BEING_CREATED in annotations_of(content) or dig(content, "status", "volumeGroupSnapshotHandle"):
            return ""
        error = error_of(content) or error_of(group)
        if objects.is_final(error):
            return error
        # The CRDs and a class may be there while the controller or the sidecar has the feature turned off.
        patience = min(self._timeout, objects.ERROR_SECONDS)
        if self._client.now() - parse_time(group["metadata"]["creationTimestamp"]) <= patience:
            return ""
        silent = "the driver's snapshotter" if content else "the snapshot controller"
        return error or f"{silent} has not answered in {patience:g} s, and may have group snapshots turned off"

    def _withdraw(self, group: Obj) -> None:
        """The controller would go on trying, and might succeed hours later with these records."""
        self._client.delete(self._kinds.snapshot, group)
        if content := self._content(uid_of(group)):
            self._remove_content(content, "Retain")
        self._unlabel(group)

    def _remove_content(self, content: Obj, policy: str) -> None:
        def release(current: Obj) -> None:
            current["spec"]["deletionPolicy"] = policy
            current["metadata"].setdefault("annotations", {})[_BEING_DELETED] = "yes"

        with suppress(NotFound):
            if not is_terminating(released := self._client.edit(self._kinds.content, content, release)):
                self._client.delete(self._kinds.content, released)

    def _content(self, group_uid: str) -> Obj | None:
        return self._client.get(Ref(self._kinds.content, "", f"groupsnapcontent-{group_uid}"))

    def _claim(self, record: Record) -> Obj:
        claim = self._client.get(ref := Ref(PVC, *record.claim_name.split("/")))
        if claim is None:
            raise NotTogether(f"{ref} is gone.")
        return claim

    def _unlabel(self, group: Obj) -> None:
        def unlabel(claim: Obj) -> None:
            if labels_of(claim).get(GROUP_LABEL) == name_of(group):
                del claim["metadata"]["labels"][GROUP_LABEL]

        for claim in self._client.list(PVC, namespace_of(group), labels=f"{GROUP_LABEL}={name_of(group)}"):
            with suppress(NotFound):
                self._client.edit(PVC, claim, unlabel)


def _are_all(members: list[Bound], group_content: Obj | None) -> bool:
    return bool(members) and len(members) >= len(dig(group_content, "spec", "source", "volumeHandles") or ())


def _set_label(value: str, claim: Obj) -> None:
    claim["metadata"].setdefault("labels", {})[GROUP_LABEL] = value
