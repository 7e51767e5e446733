"""The life cycle of Azure's disks, snapshots and long-running operations."""

import copy
import re
import time
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ..model import COMPLETED, FAILED, PENDING, ApiError, Stored
from ..schema import merged, present
from . import rules
from .rules import TUNABLE_SKUS, invalid

BROKEN = ApiError(500, "InternalOperationError", "An internal error occurred while the operation ran.")
_DEFAULTS = {
    "encryption": {"type": "EncryptionAtRestWithPlatformKey"},
    "networkAccessPolicy": "AllowAll",
    "publicNetworkAccess": "Enabled",
    "diskState": "Unattached",
}


def timestamp(seconds):
    """With seven decimals, as Azure writes them."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f0+00:00")


def _shouted(identifier):
    """Real replies may spell the group in capitals; these always do."""
    return re.sub(r"(?i)(/resourceGroups/)([^/]+)", lambda found: found[1] + found[2].upper(), identifier)


def _is_snapshot(path):
    return path.split("/")[-2].lower() == "snapshots"


@dataclass
class Operation:
    stored: Stored
    name: str = field(default_factory=lambda: str(uuid.uuid4()))
    started: float = field(default_factory=time.time)
    ended: float | None = None
    error: ApiError | None = None
    output: dict | None = None


class Resources:
    def __init__(self, cloud):
        self.cloud = cloud
        self.operations = {}

    def store(self, path):
        return self.cloud.stored_snapshots if _is_snapshot(path) else self.cloud.stored_disks

    def show(self, stored):
        shown = copy.deepcopy(stored.fields) | {"id": _shouted(stored.id)}
        properties, provisioning = shown["properties"], stored.private["provisioning"]
        properties |= {"provisioningState": provisioning, "timeCreated": timestamp(stored.created)}
        if stored.source:
            properties["creationData"]["sourceResourceId"] = _shouted(stored.source.id)
        if machine := stored.private.get("machine"):
            shown["managedBy"] = f"{stored.id.rpartition('/disks/')[0]}/virtualMachines/{machine}"
            properties["diskState"] = "Attached"
        if "copying" in stored.private:
            properties["completionPercent"] = 50.0 if stored.private["copying"] else 100.0
        if _is_snapshot(stored.id) and provisioning == "Succeeded":
            copying = stored.state == PENDING
            if (copying or stored.private["slow"]) and self.cloud.reports_percent:
                properties["completionPercent"] = float(self.cloud.percent(stored))
            states = (
                ("AvailableWithInstantAccess", "InstantAccess") if self._instant(stored) else ("Available", "Pending")
            )
            properties["snapshotAccessState"] = states[copying]
        return shown

    def _instant(self, stored):
        return "instantAccessDurationMinutes" in stored.fields["properties"]["creationData"]

    def _operation(self, stored, effect, error=None, share=1, output=True):
        operation = Operation(stored)
        self.operations[operation.name] = operation

        def finish():
            effect()
            operation.ended, operation.error = time.time(), error
            if output and not error:
                # As recorded: the operation's result looks finished even while the background copy runs.
                operation.output = self.show(stored)
                properties = operation.output["properties"]
                if properties.pop("completionPercent", None) is not None:
                    properties["snapshotAccessState"] = "Available"

        self.cloud.later(share, finish)
        return operation

    def put(self, path, body, fail=False):
        body = rules.check_body(body, rules.SNAPSHOT if _is_snapshot(path) else rules.DISK)
        rules.check_resource(path.rpartition("/")[2], body, self.cloud.keys)
        body["location"] = body["location"].lower().replace(" ", "")
        if existing := self.store(path).get(path.lower()):
            self._check_same(existing, body)
            if existing.state != FAILED:
                return self._put_again(existing, body, fail)
        source = self._source(body)
        stored = (self._new_snapshot if _is_snapshot(path) else self._new_disk)(path, body, source)
        self.store(path)[path.lower()] = stored
        return self._provision(stored, fail)

    def _check_same(self, existing, body):
        if existing.fields["location"] != body["location"]:
            message = f"The resource already exists in location '{existing.fields['location']}'."
            raise ApiError(409, "InvalidResourceLocation", message)
        source = body["properties"]["creationData"].get("sourceResourceId", "")
        if source.lower() != (existing.source.id.lower() if existing.source else ""):
            message = f"Changing property 'sourceResourceId' is not allowed for existing '{existing.fields['name']}'."
            raise ApiError(400, "BadRequest", message)
        if body.get("zones", []) != existing.fields.get("zones", []):
            raise ApiError(400, "BadRequest", "Changing property 'zones' is not allowed.")

    def _put_again(self, stored, body, fail):
        """It succeeds, replaces the tags and keeps the old data."""
        if not fail:
            stored.fields["tags"] = body.get("tags", {})
        return self._operation(stored, lambda: None, BROKEN if fail else None)

    def _source(self, body):
        creation = body["properties"]["creationData"]
        path = creation.get("sourceResourceId", "")
        if (creation["createOption"] == "Copy") != bool(path):
            raise invalid("sourceResourceId is needed with, and only with, createOption Copy.")
        if not path:
            return None
        if not re.fullmatch(rules.resource_id("[^/]+", "[^/]+", "(disks|snapshots)", "[^/]+"), path, re.IGNORECASE):
            raise ApiError(400, "LinkedInvalidPropertyId", f"Property id '{path}' is invalid.")
        source = self.store(path).get(path.lower())
        if not source:
            raise ApiError(404, "NotFound", f"Resource {path.rpartition('/')[2]} is not found.")
        if source.fields["location"] != body["location"]:
            raise ApiError(400, "BadRequest", f"The source is in {source.fields['location']}, not {body['location']}.")
        if source.private["provisioning"] != "Succeeded" or (source.state != COMPLETED and not self._instant(source)):
            raise ApiError(
                409, "OperationNotAllowed", f"The source '{source.fields['name']}' is not ready to be copied."
            )
        return source

    def _new(self, path, body, source, sku, size, extra):
        _, _, subscription, _, group, *_, kind, name = path.split("/")
        properties = merged(_DEFAULTS | extra, body["properties"])
        properties |= {"diskSizeGB": size, "diskSizeBytes": size << 30, "uniqueId": str(uuid.uuid4())}
        if "diskEncryptionSetId" in properties["encryption"] and "Customer" not in properties["encryption"]["type"]:
            properties["encryption"]["type"] = "EncryptionAtRestWithCustomerKey"
        if source:
            properties["creationData"]["sourceUniqueId"] = source.fields["properties"]["uniqueId"]
        tier = next(tier for tier in ("Standard", "Premium", "Ultra") if sku.startswith(tier))
        fields = {"name": name, "type": f"Microsoft.Compute/{kind.lower()}"} | body
        fields |= {"sku": {"name": sku, "tier": tier}, "properties": properties}
        identifier = rules.resource_id(subscription, group, kind.lower(), name)
        return Stored(identifier, fields, source=source, private={"provisioning": "Updating", "slow": False})

    def _new_disk(self, path, body, source):
        sku, properties = body.get("sku", {}).get("name", "Standard_LRS"), body["properties"]
        origin = source.fields["properties"] if source else {"diskSizeGB": 0, "creationData": {}}
        size = properties.get("diskSizeGB", origin["diskSizeGB"])
        rules.check_disk(body, sku, size)
        if size < origin["diskSizeGB"]:
            raise invalid(f"The disk size {size} GB is smaller than its source's {origin['diskSizeGB']} GB.")
        if source and source.state != COMPLETED and size > origin["diskSizeGB"]:
            raise invalid("A disk cannot be larger than an instant access snapshot that is still being copied.")
        sector = origin["creationData"].get("logicalSectorSize", 512 if source else None)
        if sector == 4096 and sku not in TUNABLE_SKUS:
            raise invalid("A source with 4096-byte sectors can be restored only to UltraSSD_LRS or PremiumV2_LRS.")
        if sector and properties["creationData"].get("logicalSectorSize", sector) != sector:
            raise invalid("logicalSectorSize must be that of the source.")
        if source and source.private["slow"] and self.cloud.too_many_pending(source, 5):
            raise ApiError(409, "OperationNotAllowed", "At most 5 disks can be made from this snapshot at once.")
        extra = rules.reported_performance(sku, size, properties.get("tier"))
        if sku in TUNABLE_SKUS:
            extra["creationData"] = {"logicalSectorSize": sector or 4096}
        stored = self._new(path, body, source, sku, size, extra)
        if source and sku in TUNABLE_SKUS:
            # The disk can be attached meanwhile.
            stored.private["copying"] = True
            self.cloud.later(2, lambda: stored.private.update(copying=False), holdable=True)
        return stored

    def _new_snapshot(self, path, body, disk):
        if not disk or _is_snapshot(disk.id):
            raise invalid("Only snapshots of disks are simulated.")
        origin, incremental = disk.fields["properties"], body["properties"].get("incremental", False)
        slow = disk.fields["sku"]["name"] in TUNABLE_SKUS
        if slow and not incremental:
            raise invalid("UltraSSD_LRS and PremiumV2_LRS disks support only incremental snapshots.")
        if incremental and path.split("/")[2].lower() != disk.id.split("/")[2].lower():
            raise invalid("An incremental snapshot must be in the subscription of its disk.")
        if slow and self.cloud.too_many_pending(disk, 3):
            raise ApiError(409, "OperationNotAllowed", "This disk has 3 snapshots in progress already.")
        extra = present(
            incremental=incremental,
            incrementalSnapshotFamilyId=origin["uniqueId"] if incremental else None,
            encryption=dict(origin["encryption"]),
            creationData=present(logicalSectorSize=origin["creationData"].get("logicalSectorSize")),
        )
        stored = self._new(
            path, body, disk, body.get("sku", {}).get("name", "Standard_LRS"), origin["diskSizeGB"], extra
        )
        stored.private["slow"] = slow
        if incremental and not self.cloud.admit(stored, origin["uniqueId"], 7, 300):
            message = "At most 7 incremental snapshots of a disk can be made in 5 minutes."
            raise ApiError(429, "TooManyRequests", message, {"Retry-After": str(self.cloud.retry_after)})
        return stored

    def _provision(self, stored, fail):
        snapshot = _is_snapshot(stored.id)

        def provisioned():
            stored.private["provisioning"] = "Failed" if fail else "Succeeded"
            if fail:
                stored.state = FAILED
                return
            stored.content = stored.source.content if stored.source else ""
            if not (snapshot and (stored.private["slow"] or self.cloud.held)):
                stored.state = COMPLETED

        operation = self._operation(stored, provisioned, BROKEN if fail else None, share=0.5 if snapshot else 1)
        if snapshot and not fail:
            self.cloud.later(1, lambda: setattr(stored, "state", COMPLETED), holdable=True)
        return operation

    def update(self, stored, body, fail):
        tags = rules.check_body(body, rules.UPDATE).get("tags", stored.fields.get("tags", {}))
        return self._put_again(stored, {"tags": tags}, fail)

    def delete(self, stored, fail):
        store, key = self.store(stored.id), stored.id.lower()

        def remove():
            if not fail and store.get(key) is stored:
                del store[key]

        return self._operation(stored, remove, BROKEN if fail else None, output=False)
