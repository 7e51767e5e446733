"""Between EC2's descriptions and our model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._errors import BadInput
from .. import tags
from ..model import Disk, DiskRef, Snapshot, SnapshotState
from ..topology import aws_region

_STATES: dict[str, SnapshotState] = {"pending": "captured", "completed": "ready", "recovering": "pending"}
_PLACE = ("AvailabilityZoneId", "OutpostArn")
_SETTINGS = ("VolumeType", "Iops", "Throughput", "Encrypted", "KmsKeyId", "MultiAttachEnabled", *_PLACE)


def tags_of(raw: Mapping[str, Any]) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in raw.get("Tags") or []}


def tag_spec(resource: str, values: Mapping[str, str]) -> list[dict[str, Any]]:
    return [{"ResourceType": resource, "Tags": [{"Key": key, "Value": value} for key, value in values.items()]}]


def disk(raw: Mapping[str, Any], region: str) -> Disk:
    zone = raw.get("AvailabilityZone", "")
    return Disk(
        ref=DiskRef("aws", raw["VolumeId"], region=region, zone=zone),
        uid=raw["VolumeId"],
        size_gib=raw["Size"],
        zones=(zone,) if zone else (),
        settings={key: raw[key] for key in _SETTINGS if raw.get(key)},
        tags={key: value for key, value in tags_of(raw).items() if not key.startswith("aws:")},
        attached=bool(raw.get("Attachments")),
        origin=raw.get("SnapshotId", ""),
        created=raw["CreateTime"].timestamp(),
        machines=tuple(each["InstanceId"] for each in raw.get("Attachments") or [] if each.get("InstanceId")),
    )


def snapshot(raw: Mapping[str, Any], region: str) -> Snapshot:
    values = tags_of(raw)
    record, problem = tags.from_tags(values, raw.get("VolumeId", ""))
    is_shared = tags.is_shared(values)
    percent = str(raw.get("Progress", "")).rstrip("%")
    # A copy keeps the tags, but its volume ID is arbitrary.
    source = record.disk.uid if record else raw.get("VolumeId", "")
    return Snapshot(
        id=raw["SnapshotId"],
        name=record.name if record else values.get("Name") or raw["SnapshotId"],
        source=DiskRef("aws", source, region=region),
        source_uid=source,
        state="archived" if _archived(raw) else _STATES.get(raw["State"], "failed"),
        created=raw["StartTime"],
        size_gib=raw.get("VolumeSize", 0),
        percent=int(percent) if percent.isdigit() else None,
        ours=tags.OURS in values and source == raw.get("VolumeId") and (record is not None or not is_shared),
        record=record,
        region=region,
        detail=raw.get("StateMessage") or problem,
        settings={key: raw[key] for key in ("Encrypted", "KmsKeyId") if raw.get(key)},
        tags=tags.foreign(values),
        loose=is_shared and record is not None and raw["State"] != "error",
    )


def _archived(raw: Mapping[str, Any]) -> bool:
    return raw.get("StorageTier") == "archive" and not raw.get("RestoreExpiryTime")


def target(source: Snapshot, like: Disk, zone: str) -> Disk:
    zone = zone or (like.zones[0] if len(like.zones) == 1 else "")
    if not zone:
        raise BadInput(f"Snapshot {source.id} does not record its disk's zone. Name the zone to restore into.")
    if aws_region(zone) != source.region or zone == source.region:
        raise BadInput(f"{zone!r} is not a zone of {source.region}, where snapshot {source.id} is. Name one that is.")
    settings = {"VolumeType": "gp3", **like.settings}
    if (zone,) != like.zones:
        settings = {key: value for key, value in settings.items() if key not in _PLACE}
    if like.ref.region not in ("", source.region):
        settings.pop("KmsKeyId", None)  # Keys are regional.
    # A copy may have a key of its own, made just because the disk's was about to be lost.
    settings |= source.settings
    kept = dict(like.tags)
    # The driver finds its disks by this tag, so a copy would make two matches. Its policy accepts the other as well.
    if kept.pop("CSIVolumeName", None):
        kept.setdefault("ebs.csi.aws.com/cluster", "true")
    ref = DiskRef("aws", "", region=source.region, zone=zone)
    return replace(like, ref=ref, uid="", zones=(zone,), settings=settings, tags=kept, attached=False)


def create_volume(source: Snapshot, wanted: Disk, key: str) -> dict[str, Any]:
    settings = wanted.settings
    kind = settings["VolumeType"]
    # EC2 reports IOPS for gp2 too, but refuses them in a request.
    optional = {
        "Iops": kind.startswith(("io", "gp3")),
        "Throughput": kind.startswith("gp3"),
        "MultiAttachEnabled": kind.startswith("io"),
        "Encrypted": True,
        "KmsKeyId": bool(settings.get("Encrypted")),
        "OutpostArn": True,
    }
    return {
        "SnapshotId": source.id,
        "AvailabilityZone": wanted.ref.zone,
        "Size": wanted.size_gib,
        "VolumeType": kind,
        "TagSpecifications": tag_spec("volume", {**wanted.tags, tags.KEY: key}),
        **{name: settings[name] for name, allowed in optional.items() if allowed and name in settings},
    }
