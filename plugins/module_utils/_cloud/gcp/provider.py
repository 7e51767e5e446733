"""Compute Engine disks, zonal and regional."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..._errors import BadInput
from .. import tags
from ..errors import AlreadyExists, CloudError, NotFound, SnapshotFailed
from ..handles import same_disk
from ..model import Disk, DiskCheck, DiskRef, Record, Snapshot
from ..patience import Deadline, unless_gone
from ..provider import Provider
from . import shapes
from .api import Compute, Json

_SNAPSHOT = re.compile(r"(?:(?:\S*/)?projects/([\w.:-]+)/global/snapshots/)?([a-z][-a-z0-9]{0,62})")


class GcpProvider(Provider):
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._api = Compute(options)
        self._location: str = options.get("snapshot_location", "").lower()
        # Only the operation says why a snapshot failed.
        self._operations: dict[str, Json] = {}

    def resolve(self, ref: DiskRef) -> DiskRef:
        project = ref.account or self._api.default_project
        if not project:
            raise BadInput(f"The project of {ref.name or 'the snapshot'} is not known. Set the gcp option's project.")
        return replace(ref, account=project)

    def scope(self, ref: DiskRef) -> str:
        return ref.account

    def _get_disk(self, ref: DiskRef) -> Json | None:
        service, place = _service(ref)
        return unless_gone(lambda: self._api.call(service, "get", f"read disk {ref}", disk=ref.name, **place))

    def disks(self, near: DiskRef) -> Iterator[Disk]:
        return (shapes.disk(raw, near.account) for raw in self._in_project(near.account) if raw["status"] == "READY")

    def add_tags(self, disk: Disk, added: Mapping[str, str], deadline: Deadline) -> None:
        ref, what = disk.ref, f"label disk {disk.ref}"
        service, place = _service(ref)
        field = f"{'region' if ref.region else 'zone'}_set_labels_request_resource"
        # The call replaces all labels, and the fingerprint makes it fail if someone else has just changed one.
        raw = self._api.call(service, "get", what, disk=ref.name, **place)
        body = {"labels": {**raw.get("labels", {}), **added}, "label_fingerprint": raw["labelFingerprint"]}
        operation = self._api.start(service, "set_labels", what, resource=ref.name, **place, **{field: body})
        self._api.finish(ref.account, operation, what, deadline)

    def _in_project(self, project: str) -> Iterator[Json]:
        """Fails while any zone is down."""
        what = f"list the disks of project {project}"
        for page in self._api.pages("Disks", "aggregated_list", what, project=project):
            if blind := sorted(map(shapes.last, page.get("unreachables", []))):
                raise CloudError(f"Cannot {what}: Google Cloud cannot reach {', '.join(blind)} just now.")
            for scope in page.get("items", {}).values():
                yield from scope.get("disks", [])

    def check(self, refs: Sequence[DiskRef]) -> list[DiskCheck]:
        """By zone or region where the handle names one, so that a dead zone hides only its own disks."""
        by_place = defaultdict(list)
        for ref in refs:
            if ref.region or ref.zone:
                by_place[ref.region, ref.zone].append(ref)
        checks = {ref: check for batch in by_place.values() for ref, check in self._in_place(batch).items()}
        if rest := [ref for ref in refs if ref not in checks]:
            checks |= self._search(rest)
        return [checks[ref] for ref in refs]

    def _in_place(self, refs: list[DiskRef]) -> dict[DiskRef, DiskCheck]:
        """Leaves out the disks that are not there."""
        service, place = _service(refs[0])
        what = f"list the disks of {refs[0].region or refs[0].zone}"
        try:
            pages = self._api.pages(service, "list", what, **place) if len(refs) > 1 else ()
            listed = {raw["name"]: raw for page in pages for raw in page.get("items", [])}
        except CloudError as error:
            return {ref: DiskCheck(ref, "unknown", reason=str(error)) for ref in refs}
        checks = {}
        for ref in refs:
            try:
                if raw := listed.get(ref.name) or self._get_disk(ref):
                    checks[ref] = DiskCheck(ref, "present", shapes.disk(raw, ref.account))
            except CloudError as error:
                checks[ref] = DiskCheck(ref, "unknown", reason=str(error))
        return checks

    def _search(self, refs: list[DiskRef]) -> dict[DiskRef, DiskCheck]:
        project, by_name = refs[0].account, dict[str, list[Disk]]((ref.name, []) for ref in refs)
        try:
            for raw in self._in_project(project):
                if raw["name"] in by_name:
                    by_name[raw["name"]].append(shapes.disk(raw, project))
        except CloudError as error:
            return {ref: DiskCheck(ref, "unknown", reason=str(error)) for ref in refs}
        return {ref: _judge(ref, by_name[ref.name]) for ref in refs}

    def _snapshots(self, project: str, **query: str) -> list[Snapshot]:
        pages = self._api.pages(
            "Snapshots", "list", f"list the snapshots of project {project}", project=project, **query
        )
        return [shapes.snapshot(raw, project) for page in pages for raw in page.get("items", [])]

    def snapshots_of(self, refs: Sequence[DiskRef]) -> list[Snapshot]:
        return self._snapshots(refs[0].account)

    def own_snapshots(self, near: DiskRef) -> list[Snapshot]:
        return [snapshot for snapshot in self._snapshots(near.account) if snapshot.ours]

    def get_snapshot(self, snapshot_id: str, near: DiskRef) -> Snapshot | None:
        match = _SNAPSHOT.fullmatch(snapshot_id)
        if not match:
            return None
        project, what = match[1] or self.resolve(near).account, f"read snapshot {snapshot_id}"
        raw = unless_gone(lambda: self._api.call("Snapshots", "get", what, project=project, snapshot=match[2]))
        return shapes.snapshot(raw, project) if raw else None

    def refresh(self, snapshots: Sequence[Snapshot]) -> list[Snapshot | None]:
        fresh = super().refresh(snapshots)
        for old, new in zip(snapshots, fresh, strict=True):
            if (new is None or new.state == "failed") and (operation := self._operations.get(old.id)):
                self._api.poll(old.source.account, operation, f"snapshot disk {old.source}")
        return fresh

    def create_snapshot(self, record: Record, key: str, extra_tags: Mapping[str, str], deadline: Deadline) -> Snapshot:
        ref, body = record.disk.ref, shapes.snapshot_body(record, key, extra_tags, self._location)
        what = f"snapshot disk {ref}"
        operation: Json | None = None
        with suppress(AlreadyExists):
            operation = self._api.start("Snapshots", "insert", what, project=ref.account, snapshot_resource=body)
        while True:
            over = operation is None or self._api.poll(ref.account, operation, what)
            snapshot = self.get_snapshot(body["name"], ref)
            if snapshot and (over or snapshot.state in ("captured", "ready")):
                break
            if over:
                raise SnapshotFailed(f"Cannot {what}: snapshot {body['name']} vanished as it was made. Run again.")
            deadline.pause(f"Google Cloud to {what}")
        if snapshot.source_uid not in ("", record.disk.uid):
            raise CloudError(f"Snapshot {snapshot.id} is of another disk named {ref.name}: it was replaced. Run again.")
        if operation:
            self._operations[snapshot.id] = operation
        return snapshot

    def delete_snapshot(self, snapshot: Snapshot, deadline: Deadline) -> bool:
        project, what = snapshot.id.split("/")[1], f"delete snapshot {snapshot.id}"
        if self.get_snapshot(snapshot.id, snapshot.source) is None:
            return False
        with suppress(NotFound):
            operation = self._api.start("Snapshots", "delete", what, project=project, snapshot=shapes.last(snapshot.id))
            self._api.finish(project, operation, what, deadline)
        return True

    def target(self, snapshot: Snapshot, like: Disk, zone: str, group: str) -> Disk:
        return shapes.target(snapshot, like, zone)

    def _slot(self, target: Disk, key: str) -> tuple[DiskRef, Json | None]:
        """The first name for this key that no failed disk holds, and the disk there."""
        for name in tags.disk_names(target.ref.name, key):
            ref = replace(target.ref, name=name)
            raw = self._get_disk(ref)
            if raw is None or raw["status"] not in ("FAILED", "DELETING"):
                return ref, raw
        raise CloudError(f"{tags.MAX_TRIES} restores of disk {target.ref} have failed. Delete the failed disks.")

    def find_restored(self, target: Disk, key: str) -> Disk | None:
        _, raw = self._slot(target, key)
        return _restored(raw, target) if raw and raw["status"] == "READY" else None

    def create_disk(self, snapshot: Snapshot, target: Disk, key: str, deadline: Deadline) -> Disk:
        ref, raw = self._slot(target, key)
        what = f"make disk {ref} from snapshot {snapshot.id}"
        if raw is None:
            body = shapes.disk_body(snapshot, replace(target, ref=ref), key)
            try:
                self._insert(ref, body, what, deadline)
            except CloudError as error:
                # A schedule that is forbidden or gone must not keep the data from coming back.
                if "resourcepolic" not in str(error).lower() or not body.pop("resourcePolicies", None):
                    raise
                self._insert(ref, body, what, deadline)
        while (raw := self._get_disk(ref)) and raw["status"] in ("CREATING", "RESTORING"):
            deadline.pause(f"Google Cloud to {what}")
        if raw is None or raw["status"] != "READY":
            raise CloudError(f"Cannot {what}: the disk is {raw['status'] if raw else 'gone'}. Run again.")
        if shapes.last(raw.get("sourceSnapshot", "")) != shapes.last(snapshot.id):
            raise AlreadyExists(f"Cannot {what}: a disk with other content has that name.")
        return _restored(raw, target)

    def _insert(self, ref: DiskRef, body: Json, what: str, deadline: Deadline) -> None:
        service, place = _service(ref)
        with suppress(AlreadyExists):
            operation = self._api.start(service, "insert", what, disk_resource=body, **place)
            self._api.finish(ref.account, operation, what, deadline)


def _restored(raw: Json, target: Disk) -> Disk:
    disk = shapes.disk(raw, target.ref.account)
    if (wanted := target.settings.get("resourcePolicies")) and not raw.get("resourcePolicies"):
        return disk.remarking(shapes.without_schedules(wanted, "it is gone, or compute.resourcePolicies.use is denied"))
    return disk


def _judge(ref: DiskRef, namesakes: list[Disk]) -> DiskCheck:
    hits = [disk for disk in namesakes if same_disk(disk.ref, ref)]
    if len(hits) == 1:
        return DiskCheck(hits[0].ref, "present", hits[0])
    if namesakes:
        place, where = ref.region or ref.zone, ", ".join(sorted(disk.ref.id for disk in namesakes))
        doubt = f"It is not in {place}" if place else "Its zone is not stated"
        return DiskCheck(ref, "unknown", reason=f"{doubt}, and the name {ref.name} is that of: {where}.")
    return DiskCheck(ref, "missing", reason=f"Google Cloud has no disk {ref.name} in project {ref.account}.")


def _service(ref: DiskRef) -> tuple[str, dict[str, str]]:
    if ref.region:
        return "RegionDisks", {"project": ref.account, "region": ref.region}
    return "Disks", {"project": ref.account, "zone": ref.zone}
