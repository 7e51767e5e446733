"""The life cycle of Compute Engine's disks, snapshots and operations."""

import base64
import hashlib
import json
import random
import time
import uuid
from datetime import datetime, timedelta, timezone

from ..model import COMPLETED, FAILED, PENDING, ApiError, Stored
from ..schema import present
from . import rules
from .auth import EMAIL
from .rules import ROOT, invalid, not_found

# Compute Engine reports times in Pacific time, which catches clients that drop the offset.
_PACIFIC = timezone(timedelta(hours=-8))
_QUOTA = ApiError(403, "QUOTA_EXCEEDED", "Quota exceeded for this resource in the project.")
_RATE = ApiError(403, "RESOURCE_OPERATION_RATE_EXCEEDED", "Too frequent operations from the source resource.")
_BROKEN = ApiError(503, "INTERNAL_ERROR", "Internal error. Please try again or contact Google Support.")
_NO_ROOM = ApiError(503, "ZONE_RESOURCE_POOL_EXHAUSTED", "The zone does not have enough resources available.")
_HTTP_WORDS = {403: "FORBIDDEN", 503: "SERVICE UNAVAILABLE"}


def _timestamp(seconds):
    return datetime.fromtimestamp(seconds, _PACIFIC).isoformat(timespec="milliseconds")


def _digest(data, size):
    return base64.b64encode(hashlib.sha256(data).digest()[:size]).decode()


def _fingerprint(stored):
    return _digest(json.dumps(stored.fields.get("labels", {}), sort_keys=True).encode(), 8)


def _number():
    return str(random.getrandbits(63))


def _place(scope):
    kind = scope.split("/")[2]
    return {} if kind == "global" else {kind.removesuffix("s"): ROOT + scope}


class Resources:
    def __init__(self, cloud):
        self.cloud = cloud
        self.operations = {}

    def find(self, path):
        store = self.cloud.stored_snapshots if "/snapshots/" in path else self.cloud.stored_disks
        if path not in store:
            raise not_found(path)
        return store[path]

    def _ready(self, path):
        stored = self.find(path)
        if stored.state != COMPLETED or stored.private.get("deleting"):
            raise ApiError(400, "resourceNotReady", f"The resource '{path}' is not ready")
        return stored

    def show(self, stored):
        status = {PENDING: stored.private["phase"], COMPLETED: "READY", FAILED: "FAILED"}[stored.state]
        shown = stored.fields | {
            "status": "DELETING" if stored.private.get("deleting") else status,
            "creationTimestamp": _timestamp(stored.created),
            "labelFingerprint": _fingerprint(stored),
        }
        if machine := stored.private.get("machine"):
            shown["users"] = [f"{ROOT}{stored.id.rpartition('/disks/')[0]}/instances/{machine}"]
        if "diskSizeGb" in shown and stored.state == COMPLETED:
            shown |= {"storageBytes": str(len(stored.content)), "storageBytesStatus": "UP_TO_DATE"}
        elif "diskSizeGb" in shown:
            shown["diskSizeGb"] = "0"
        return {name: value for name, value in shown.items() if value != {}}

    def _operation(self, scope, kind, stored, effect=None, error=None, holdable=False):
        name, now = f"operation-{int(time.time() * 1000)}-{uuid.uuid4().hex[:21]}", _timestamp(time.time())
        operation = _place(scope) | {
            "kind": "compute#operation",
            "id": _number(),
            "name": name,
            "operationType": kind,
            "targetLink": ROOT + stored.id,
            "targetId": stored.fields["id"],
            "status": "RUNNING",
            "user": EMAIL,
            "progress": 0,
            "insertTime": now,
            "startTime": now,
            "selfLink": f"{ROOT}{scope}/operations/{name}",
        }
        self.operations[f"{scope}/operations/{name}"] = operation

        def finish():
            if effect:
                effect()
            operation.update(status="DONE", progress=100, endTime=_timestamp(time.time()))
            if error:
                operation.update(
                    error={"errors": [{"code": error.code, "message": error.message}]},
                    httpErrorStatusCode=error.status,
                    httpErrorMessage=_HTTP_WORDS[error.status],
                )

        self.cloud.later(1, finish, holdable)
        return operation

    def _new(self, store, path, kind, fields, source, phase):
        if path in store:
            raise ApiError(409, "alreadyExists", f"The resource '{path}' already exists")
        fields = {
            name: value for name, value in fields.items() if not name.startswith(("sourceDiskE", "sourceSnapshotE"))
        }
        fields |= {"kind": f"compute#{kind}", "id": _number(), "selfLink": ROOT + path}
        return Stored(path, fields, source=source, private={"phase": phase})

    def _key(self, key):
        """An encryption key as it is reported: a KMS key with its version, a supplied key by its hash."""
        if not key:
            return None
        if "rawKey" in key:
            return {"sha256": _digest(key["rawKey"].encode(), 32)}
        name = key.get("kmsKeyName", "")
        if name not in self.cloud.keys:
            raise ApiError(400, "kmsPermissionDenied", f"Cloud KMS error when using key {name}: it may not exist.")
        return key | {"kmsKeyName": f"{name}/cryptoKeyVersions/1"}

    def _unlock(self, stored, field, presented):
        needed = stored.fields.get(field, {}).get("sha256")
        if needed and (self._key(presented) or {}).get("sha256") != needed:
            message = f"'{stored.id}' is protected with a customer supplied encryption key, but none was provided."
            raise ApiError(400, "resourceIsEncryptedWithCustomerEncryptionKey", message)

    def _restore_source(self, body, project):
        if not body.get("sourceSnapshot"):
            return None, {"sizeGb": body.get("sizeGb", "500")}
        path = rules.reference("sourceSnapshot", body["sourceSnapshot"], project, "global/snapshots/[^/]+")
        snapshot = self._ready(path)
        self._unlock(snapshot, "snapshotEncryptionKey", body.get("sourceSnapshotEncryptionKey"))
        least = snapshot.fields["diskSizeGb"]
        size = body.get("sizeGb", least)
        if int(size) < int(least):
            raise invalid("resource.sizeGb", size, f"Disk size cannot be smaller than the snapshot size ({least} GB)")
        return snapshot, {"sizeGb": size, "sourceSnapshot": ROOT + path, "sourceSnapshotId": snapshot.fields["id"]}

    def _check_policies(self, body):
        if missing := self.cloud.missing_tags(body.get("labels", {})):
            raise ApiError(412, "conditionNotMet", f"Operation denied by custom org policy: label {missing[0]}.")
        for field, kind in (("resourcePolicies", "resourcePolicies"), ("storagePool", "storagePools")):
            if body.get(field) and (permission := f"compute.{kind}.use") in self.cloud.lacking:
                raise ApiError(403, "forbidden", f"Required '{permission}' permission for '{body[field]}'")

    def insert_disk(self, scope, body, fault=None):
        body = rules.check_body(body, rules.DISK)
        kind = rules.disk_type(body, scope)
        self._check_policies(body)
        snapshot, origin = self._restore_source(body, scope.split("/")[1])
        fields = {"physicalBlockSizeBytes": "4096"} | rules.TYPES[kind] | body | origin | _place(scope)
        fields |= present(
            type=f"{ROOT}{scope}/diskTypes/{kind}",
            diskEncryptionKey=self._key(body.get("diskEncryptionKey")),
            replicaZones=rules.replica_zones(body, scope, self.cloud.known_zones) if "/regions/" in scope else None,
            accessMode=body.get("accessMode", "READ_WRITE_SINGLE") if kind.startswith("hyperdisk") else None,
        )
        path, phase = f"{scope}/disks/{body['name']}", "RESTORING" if snapshot else "CREATING"
        stored = self._new(self.cloud.stored_disks, path, "disk", fields, snapshot, phase)
        if fault == "quota":
            return self._operation(scope, "insert", stored, error=_QUOTA)
        if snapshot and not self.cloud.admit(stored, (snapshot.fields["id"], scope), 6, 3600):
            return self._operation(scope, "insert", stored, error=_RATE)
        stored.content = snapshot.content if snapshot else ""
        self.cloud.stored_disks[path] = stored
        if fault == "fail":
            return self._operation(scope, "insert", stored, lambda: self.cloud.stored_disks.pop(path, None), _NO_ROOM)
        return self._operation(scope, "insert", stored, lambda: setattr(stored, "state", COMPLETED))

    def insert_snapshot(self, scope, body, fault=None):
        """`scope` is the operation's: global for snapshots.insert, the disk's for disks.createSnapshot."""
        body, project = rules.check_body(body, rules.SNAPSHOT), scope.split("/")[1]
        pattern = "(?:zones|regions)/[^/]+/disks/[^/]+"
        disk = self._ready(rules.reference("sourceDisk", body.get("sourceDisk", ""), project, pattern))
        self._unlock(disk, "diskEncryptionKey", body.get("sourceDiskEncryptionKey"))
        self._check_policies(body)
        fields = {"storageLocations": ["us"]} | body
        allowed, location = self.cloud.allowed_locations, fields["storageLocations"][0]
        if allowed is not None and location not in allowed:
            message = f"Location {location} violates constraint constraints/gcp.resourceLocations on the resource."
            raise ApiError(412, "conditionNotMet", message)
        fields |= present(
            sourceDisk=ROOT + disk.id,
            sourceDiskId=disk.fields["id"],
            diskSizeGb=disk.fields["sizeGb"],
            snapshotEncryptionKey=self._key(body.get("snapshotEncryptionKey")) or disk.fields.get("diskEncryptionKey"),
        )
        path = f"projects/{project}/global/snapshots/{body['name']}"
        stored = self._new(self.cloud.stored_snapshots, path, "snapshot", fields, disk, "CREATING")
        kind = "insert" if scope.endswith("/global") else "createSnapshot"
        if fault == "quota":
            return self._operation(scope, kind, stored, error=_QUOTA)
        if not self.cloud.admit(stored, disk.fields["id"], 6, 3600):
            return self._operation(scope, kind, stored, error=_RATE)
        self.cloud.stored_snapshots[path] = stored

        def cut():
            stored.content, stored.private["phase"] = disk.content, "UPLOADING"

        self.cloud.later(0.5, cut)
        state, error = (FAILED, _BROKEN) if fault == "fail" else (COMPLETED, None)
        return self._operation(scope, kind, stored, lambda: setattr(stored, "state", state), error, holdable=True)

    def delete(self, scope, path, fault=None):
        stored = self.find(path)
        if fault in ("fail", "quota"):
            return self._operation(scope, "delete", stored, error=_BROKEN if fault == "fail" else _QUOTA)
        if stored.state == PENDING:
            self._ready(path)
        stored.private["deleting"] = True
        store = self.cloud.stored_snapshots if "/snapshots/" in path else self.cloud.stored_disks
        return self._operation(scope, "delete", stored, lambda: store.get(path) is stored and store.pop(path))

    def set_labels(self, scope, path, body, fault=None):
        stored, body = self.find(path), rules.check_body(body, rules.LABELS)
        if body.get("labelFingerprint") != _fingerprint(stored):
            raise ApiError(412, "conditionNotMet", "Labels fingerprint either invalid or resource labels have changed")
        if fault in ("fail", "quota"):
            return self._operation(scope, "setLabels", stored, error=_BROKEN if fault == "fail" else _QUOTA)
        return self._operation(scope, "setLabels", stored, lambda: stored.fields.update(labels=body.get("labels", {})))
