"""Between Azure's resources and our model."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from ..._errors import BadInput
from .. import tags
from ..disk_types import type_of, with_type
from ..errors import HandleError
from ..handles import parse_disk
from ..model import Disk, DiskRef, Record, Snapshot, SnapshotState

_ACCESS = ("encryption", "networkAccessPolicy", "diskAccessId", "publicNetworkAccess")
_PROPERTIES = (*_ACCESS, "maxShares", "tier", "burstingEnabled")
_TUNED_PROPERTIES = ("diskIOPSReadWrite", "diskMBpsReadWrite", "diskIOPSReadOnly", "diskMBpsReadOnly")
_SECTORS = ("logicalSectorSize",)
# Azure reports IOPS for every type, but takes them only for these.
_TUNED_TYPES = ("ultrassd_lrs", "premiumv2_lrs")


def _some(source: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: source[key] for key in keys if source.get(key)}


def disk(raw: Mapping[str, Any], ref: DiskRef) -> Disk:
    """Replies may spell the group in capitals, so the spelling of `ref` is kept."""
    properties, sku = raw["properties"], raw.get("sku", {}).get("name", "")
    tuned = sku.lower() in _TUNED_TYPES
    creation = ("performancePlus", "logicalSectorSize") if tuned else ("performancePlus",)
    return Disk(
        ref=ref,
        uid=properties.get("uniqueId", ""),
        size_gib=properties.get("diskSizeGB", 0),
        zones=tuple(f"{raw['location'].lower()}-{zone}" for zone in raw.get("zones") or []),
        settings={
            "sku": sku,
            **_some(raw, ("location", "extendedLocation")),
            **_some(properties, _PROPERTIES + (_TUNED_PROPERTIES if tuned else ())),
            **_some(properties.get("creationData", {}), creation),
        },
        tags=dict(raw.get("tags") or {}),
        attached=bool(raw.get("managedBy")),
        origin=properties.get("creationData", {}).get("sourceResourceId", ""),
        created=_created(properties).timestamp(),
        machines=(raw["managedBy"].rpartition("/Microsoft.Compute/")[2],) if raw.get("managedBy") else (),
    )


def _created(properties: Mapping[str, Any]) -> datetime:
    made = properties.get("timeCreated")
    return datetime.fromisoformat(made).astimezone(UTC) if made else datetime.now(UTC)


def is_usable(raw_disk: Mapping[str, Any]) -> bool:
    """A disk can be attached while its background copy runs."""
    return state(raw_disk) in ("captured", "ready")


def state(raw: Mapping[str, Any]) -> SnapshotState:
    properties = raw["properties"]
    provisioning = properties.get("provisioningState", "").lower()
    if provisioning in ("failed", "canceled", "deleting") or properties.get("copyCompletionError"):
        return "failed"
    if provisioning != "succeeded":
        return "pending"
    copied = properties.get("completionPercent") in (None, 100)
    is_stored = properties.get("snapshotAccessState") not in ("Pending", "InstantAccess")
    return "ready" if copied and is_stored else "captured"


def snapshot(raw: Mapping[str, Any]) -> Snapshot:
    properties = raw["properties"]
    creation, percent = properties.get("creationData", {}), properties.get("completionPercent")
    values = {key.lower(): value for key, value in (raw.get("tags") or {}).items()}
    record, problem = tags.from_tags(values)
    try:
        source = parse_disk(creation.get("sourceResourceId", ""))
    except HandleError:
        source = DiskRef("azure", "")
    return Snapshot(
        id=raw["id"],
        name=record.name if record else raw["name"],
        source=source,
        source_uid=creation.get("sourceUniqueId", ""),
        state=state(raw),
        created=_created(properties),
        size_gib=properties.get("diskSizeGB", 0),
        percent=None if percent is None else int(percent),
        ours=tags.OURS in values,
        record=record,
        region=raw["location"].lower(),
        detail=(properties.get("copyCompletionError") or {}).get("errorMessage") or problem,
        settings={**_some(properties, _ACCESS), **_some(creation, ("logicalSectorSize",))},
        tags=tags.foreign(raw.get("tags") or {}),
        instant=properties.get("snapshotAccessState") == "InstantAccess",
    )


def snapshot_body(record: Record, key: str, extra: Mapping[str, str]) -> dict[str, Any]:
    settings = record.disk.settings
    creation = {"createOption": "Copy", "sourceResourceId": record.disk.ref.id}
    return {
        **_some(settings, ("location", "extendedLocation")),
        "tags": tags.to_tags(record, key, extra),
        # A snapshot must not be easier to export than its disk.
        "properties": {"creationData": creation, "incremental": True, **_some(settings, _ACCESS)},
    }


def parts(resource_id: str) -> tuple[str, str, str]:
    """Subscription, group and name."""
    pieces = resource_id.split("/")
    return pieces[2].lower(), pieces[4], pieces[-1]


def target(source: Snapshot, like: Disk, zone: str, group: str) -> Disk:
    subscription, snapshot_group, _ = parts(source.id)
    region = source.region or like.settings.get("location", "")
    # The sectors are the snapshot's, whatever the disk has become since.
    sectors = _some({**(source.record.disk.settings if source.record else {}), **source.settings}, _SECTORS)
    if sectors.get("logicalSectorSize") == 4096 and (sku := type_of(like)).lower() not in _TUNED_TYPES:
        like = with_type(like, "PremiumV2_LRS")
        if sku:
            like = like.remarking(f"It is PremiumV2_LRS, as {sku} cannot take the snapshot's 4,096-byte sectors.")
    inherited = {key: value for key, value in like.settings.items() if key not in _SECTORS}
    settings = {"sku": "StandardSSD_LRS", **inherited, **sectors, "location": region}
    form = re.compile(rf"(?:{re.escape(region)}-)?([1-9])")
    # A bare number in a volume's labels is a fault domain, not a zone.
    zones = tuple(name for name in like.zones if form.fullmatch(name) and not name.isdigit())
    if len(zones) > 1 and "sku" not in like.settings:
        settings["sku"] = "StandardSSD_ZRS"
    if settings["sku"].upper().endswith("_ZRS"):
        if zone:
            raise BadInput(f"The disk of snapshot {source.id} is zone-redundant: it serves every zone. Name no zone.")
        zones = ()
    elif zone:
        if not (match := form.fullmatch(zone)):
            raise BadInput(f"{zone!r} is not a zone of {region}, where snapshot {source.id} is. Try {region}-1.")
        zones = (f"{region}-{match[1]}",)
    if group and not re.fullmatch(r"[\w.()-]{1,90}", group):
        raise BadInput(f"{group[:100]!r} is not the name of a resource group.")
    ref = DiskRef("azure", like.ref.name, subscription, group=group or like.ref.group or snapshot_group)
    return replace(like, ref=ref, uid="", zones=zones, settings=settings, attached=False)


def disk_body(source: Snapshot, wanted: Disk, key: str) -> dict[str, Any]:
    settings = wanted.settings
    tuned = settings["sku"].lower() in _TUNED_TYPES
    creation = _some(settings, ("performancePlus", "logicalSectorSize") if tuned else ("performancePlus",))
    properties = _some(settings, _PROPERTIES + (_TUNED_PROPERTIES if tuned else ()))
    return {
        **_some(settings, ("location", "extendedLocation")),
        **({"zones": [zone.rpartition("-")[2] for zone in wanted.zones]} if wanted.zones else {}),
        "sku": {"name": settings["sku"]},
        "tags": {**wanted.tags, tags.KEY: key},
        "properties": {
            "creationData": {"createOption": "Copy", "sourceResourceId": source.id, **creation},
            "diskSizeGB": wanted.size_gib,
            **properties,
        },
    }
