"""What Azure accepts as a disk or a snapshot."""

import re

from ..model import ApiError
from ..schema import MAP, READ_ONLY, checked

TUNABLE_SKUS = ("UltraSSD_LRS", "PremiumV2_LRS")
TIERED_SKUS = ("Premium_LRS", "Premium_ZRS")
_DISK_SKUS = ("Standard_LRS", "StandardSSD_LRS", "StandardSSD_ZRS", *TIERED_SKUS, *TUNABLE_SKUS)
_PERFORMANCE = ("diskIOPSReadWrite", "diskMBpsReadWrite", "diskIOPSReadOnly", "diskMBpsReadOnly")
_ENCRYPTION_TYPES = tuple(f"EncryptionAtRestWith{k}" for k in ("PlatformKey", "CustomerKey", "PlatformAndCustomerKeys"))

_RESOURCE = {
    "location": str,
    "tags": MAP,
    "extendedLocation": {"name": str, "type": ("EdgeZone",)},
    **dict.fromkeys(("id", "name", "type", "managedBy"), READ_ONLY),
}
_PROPERTIES = {
    "creationData": {
        "createOption": ("Empty", "Copy"),
        "sourceResourceId": str,
        "sourceUniqueId": READ_ONLY,
        "logicalSectorSize": (512, 4096),
        "performancePlus": bool,
        "instantAccessDurationMinutes": tuple(range(60, 301)),
    },
    "diskSizeGB": int,
    "osType": ("Linux", "Windows"),
    "hyperVGeneration": ("V1", "V2"),
    "encryption": {"type": _ENCRYPTION_TYPES, "diskEncryptionSetId": str},
    "networkAccessPolicy": ("AllowAll", "AllowPrivate", "DenyAll"),
    "publicNetworkAccess": ("Enabled", "Disabled"),
    "diskAccessId": str,
    "dataAccessAuthMode": ("AzureActiveDirectory", "None"),
    "supportsHibernation": bool,
    **dict.fromkeys(
        ("timeCreated", "diskSizeBytes", "uniqueId", "provisioningState", "diskState", "completionPercent"), READ_ONLY
    ),
}
DISK = _RESOURCE | {
    "sku": {"name": _DISK_SKUS, "tier": READ_ONLY},
    "zones": [("1", "2", "3")],
    "properties": _PROPERTIES
    | dict.fromkeys((*_PERFORMANCE, "maxShares"), int)
    | {"tier": str, "burstingEnabled": bool, "optimizedForFrequentAttach": bool},
}
SNAPSHOT = _RESOURCE | {
    "sku": {"name": ("Standard_LRS", "Premium_LRS", "Standard_ZRS"), "tier": READ_ONLY},
    "properties": _PROPERTIES
    | {"incremental": bool, "incrementalSnapshotFamilyId": READ_ONLY, "snapshotAccessState": READ_ONLY},
}
UPDATE = {"tags": MAP, "properties": {}}

# Premium SSD: largest size in GiB, tier, IOPS, MB/s.
_TIERS = (
    (4, "P1", 120, 25),
    (8, "P2", 120, 25),
    (16, "P3", 120, 25),
    (32, "P4", 120, 25),
    (64, "P6", 240, 50),
    (128, "P10", 500, 100),
    (256, "P15", 1100, 125),
    (512, "P20", 2300, 150),
    (1024, "P30", 5000, 200),
    (2048, "P40", 7500, 250),
    (4096, "P50", 7500, 250),
    (8192, "P60", 16000, 500),
    (16384, "P70", 18000, 750),
    (32767, "P80", 20000, 900),
)


def resource_id(subscription, group, kind, name):
    return f"/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Compute/{kind}/{name}"


def invalid(message):
    return ApiError(400, "InvalidParameter", message)


def check_body(body, schema):
    body = checked(body, schema, lambda text: ApiError(400, "InvalidRequestContent", f"The content is invalid. {text}"))
    tags = body.get("tags", {})
    if len(tags) > 50:
        raise ApiError(400, "InvalidTagCount", "A resource can have at most 50 tags.")
    if len({key.lower() for key in tags}) < len(tags):
        raise ApiError(400, "DuplicateTagName", "Tag names are case-insensitive and must be unique.")
    for key, value in tags.items():
        if not re.fullmatch(r"[^<>%&\\?/\x00-\x1f]{1,512}", key):
            raise ApiError(
                400, "InvalidTagNameCharacters", f"The tag name '{key}' is too long or has reserved characters."
            )
        if len(value) > 256:
            raise ApiError(400, "InvalidTagValueLength", f"The value of tag '{key}' is longer than 256 characters.")
    return body


def check_resource(name, body, keys):
    """What disks and snapshots have in common."""
    properties = body.get("properties", {})
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]{0,78}\w)?", name, re.ASCII):
        raise invalid(f"The entity name '{name}' is invalid according to its validation rule.")
    if not body.get("location"):
        raise ApiError(400, "LocationRequired", "The location property is required for this definition.")
    if "createOption" not in properties.get("creationData", {}):
        raise invalid("Required parameter 'creationData.createOption' is missing (null).")
    if (properties.get("networkAccessPolicy") == "AllowPrivate") != ("diskAccessId" in properties):
        raise invalid("diskAccessId is needed with, and only with, networkAccessPolicy AllowPrivate.")
    encryption = properties.get("encryption", {})
    key = encryption.get("diskEncryptionSetId")
    if "type" in encryption and ("Customer" in encryption["type"]) != bool(key):
        raise invalid("diskEncryptionSetId is needed with, and only with, a customer-managed encryption type.")
    if key and key.lower() not in {known.lower() for known in keys}:
        raise ApiError(404, "NotFound", f"DiskEncryptionSet '{key}' was not found.")


def check_disk(body, sku, size):
    properties, zones = body["properties"], body.get("zones", [])
    if len(zones) > (0 if sku.endswith("_ZRS") else 1):
        raise invalid(f"A {sku} disk cannot be placed in zones {zones}.")
    if not 1 <= size <= (65536 if sku in TUNABLE_SKUS else 32767):
        raise invalid(f"The value '{size}' of parameter 'diskSizeGB' is missing or out of range.")
    for field in () if sku in TUNABLE_SKUS else (*_PERFORMANCE, "logicalSectorSize"):
        if field in properties or field in properties["creationData"]:
            raise invalid(f"Property '{field}' can be set only on UltraSSD_LRS and PremiumV2_LRS disks.")
    tiers = [tier for largest, tier, _, _ in _TIERS if largest >= size and sku in TIERED_SKUS]
    if "tier" in properties and properties["tier"] not in tiers:
        raise invalid(f"Tier '{properties['tier']}' does not fit a {sku} disk of {size} GiB.")
    if properties.get("burstingEnabled") and (sku not in TIERED_SKUS or size <= 512):
        raise invalid("On-demand bursting needs a Premium SSD larger than 512 GiB.")
    if properties["creationData"].get("performancePlus") and (sku in TUNABLE_SKUS or size <= 512):
        raise invalid("Performance plus needs a Standard or Premium disk larger than 512 GiB.")


def reported_performance(sku, size, tier=None):
    """Azure reports IOPS and throughput for every type, although only two types accept them."""
    if sku in TUNABLE_SKUS:
        return {"diskIOPSReadWrite": 3000, "diskMBpsReadWrite": 125}
    if sku not in TIERED_SKUS:
        return {"diskIOPSReadWrite": 500, "diskMBpsReadWrite": 60}
    _, tier, iops, throughput = next(row for row in _TIERS if row[0] >= size and tier in (None, row[1]))
    return {"diskIOPSReadWrite": iops, "diskMBpsReadWrite": throughput, "tier": tier}
