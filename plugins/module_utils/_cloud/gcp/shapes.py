"""Between Compute Engine's resources and our model."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from ..._errors import BadInput
from .. import record as records
from .. import tags
from ..errors import CloudError, HandleError
from ..handles import parse_disk
from ..model import Disk, DiskRef, Record, Snapshot, SnapshotState
from ..topology import gcp_region

_STATES: dict[str, SnapshotState] = {"CREATING": "pending", "UPLOADING": "captured", "READY": "ready"}
_PLAIN = (
    "provisionedIops",
    "provisionedThroughput",
    "accessMode",
    "storagePool",
    "enableConfidentialCompute",
    "description",
    "resourcePolicies",
)
# With these, the driver's clean-up deletes a disk whose first volume and claim are gone.
_CLEANUP_LABELS = ("cluster-id-gke-io", "volume-publish-status-gke-io")
# A description holds 2,048 characters. The rest of a record goes into labels, which know no upper case.
_DESCRIPTION_BYTES, _LABELS, _LABEL_LENGTH = 1260, 52, 63


def last(link: str) -> str:
    return link.rpartition("/")[2]


def _key(raw: Mapping[str, Any], field: str) -> dict[str, Any]:
    key = raw.get(field) or {}
    found = {"kmsKeyName": key.get("kmsKeyName", "").partition("/cryptoKeyVersions/")[0]}
    found["kmsKeyServiceAccount"] = key.get("kmsKeyServiceAccount", "")
    found["customerSuppliedKey"] = bool(key.get("sha256")) and not key.get("kmsKeyName")
    return {name: value for name, value in found.items() if value}


def disk(raw: Mapping[str, Any], project: str) -> Disk:
    ref = DiskRef("gcp", raw["name"], project, region=last(raw.get("region", "")), zone=last(raw.get("zone", "")))
    settings = {"type": last(raw.get("type", "")), **{key: raw[key] for key in _PLAIN if raw.get(key)}}
    return Disk(
        ref=ref,
        uid=str(raw["id"]),
        size_gib=int(raw["sizeGb"]),
        zones=(ref.zone,) if ref.zone else tuple(sorted(map(last, raw.get("replicaZones", [])))),
        settings={**settings, **_key(raw, "diskEncryptionKey")},
        tags=dict(raw.get("labels", {})),
        attached=bool(raw.get("users")),
        origin="".join(raw.get("sourceSnapshot", "").partition("projects/")[1:]),
        created=datetime.fromisoformat(raw["creationTimestamp"]).timestamp(),
        machines=tuple(map(last, raw.get("users", []))),
    )


def snapshot(raw: Mapping[str, Any], project: str) -> Snapshot:
    ours = tags.OURS in raw.get("labels", {})
    record, problem = _read_record(raw) if ours else (None, "")
    try:
        source = parse_disk(raw.get("sourceDisk", ""))
    except HandleError:
        source = DiskRef("gcp", "", project)
    return Snapshot(
        id=f"projects/{project}/global/snapshots/{raw['name']}",
        name=record.name if record else raw["name"],
        source=source,
        source_uid=str(raw.get("sourceDiskId", "")),
        state=_STATES.get(raw.get("status", ""), "failed"),
        created=datetime.fromisoformat(raw["creationTimestamp"]).astimezone(UTC),
        size_gib=int(raw.get("diskSizeGb", 0)),
        ours=ours,
        record=record,
        detail="it is being deleted" if raw.get("status") == "DELETING" else problem,
        settings=_key(raw, "snapshotEncryptionKey"),
        tags=tags.foreign(raw.get("labels", {})),
    )


def _read_record(raw: Mapping[str, Any]) -> tuple[Record | None, str]:
    rest = tags.gather(raw["labels"]).upper()
    try:
        head = base64.b64decode(json.loads(raw.get("description", ""))["lifeboat-record"])
        return records.unpack(head + base64.b32decode(rest + "=" * (-len(rest) % 8))), ""
    except (ValueError, KeyError, TypeError):
        return None, "its record is damaged"
    except records.UnreadableRecord as error:
        return None, str(error)


def _refuse_supplied_key(settings: Mapping[str, Any], subject: str) -> None:
    if settings.get("customerSuppliedKey"):
        raise CloudError(f"{subject} is encrypted with a customer-supplied key. Use gcloud with --csek-key-file.")


def snapshot_body(record: Record, key: str, extra: Mapping[str, str], location: str) -> dict[str, Any]:
    _refuse_supplied_key(record.disk.settings, f"Disk {record.disk.ref}")
    labels = min(_LABELS, tags.MOST_TAGS["gcp"] - 2 - len(extra))
    packed = records.pack(record, _DESCRIPTION_BYTES + labels * _LABEL_LENGTH * 5 // 8)
    head, rest = packed[:_DESCRIPTION_BYTES], packed[_DESCRIPTION_BYTES:]
    description = {"claim": record.claim_name[:317], "lifeboat-record": base64.b64encode(head).decode()}
    overflow = tags.spread(base64.b32encode(rest).decode().rstrip("=").lower(), _LABEL_LENGTH)
    return {
        "name": tags.resource_name(record.name, key),
        "sourceDisk": record.disk.ref.id,
        "description": json.dumps(description),
        "labels": {**extra, tags.OURS: str(records.FORMAT), tags.KEY: key, **overflow},
        **({"storageLocations": [location]} if location else {}),
    }


def target(source: Snapshot, like: Disk, zone: str) -> Disk:
    _refuse_supplied_key(source.settings, f"Snapshot {source.id}")
    zones = tuple(sorted(set(filter(None, re.split(r"__|[,\s]+", zone))))) or like.zones
    regional = bool(like.ref.region) or len(zones) > 1
    if regional and len(zones) == 1 and zones[0] in like.zones:
        zones = like.zones
    regions = set(map(gcp_region, zones))
    if (
        len(zones) != (2 if regional else 1)
        or len(regions) != 1
        or not all(re.fullmatch(r"[a-z]+-[a-z]+\d+-\w+", z) for z in zones)
    ):
        needed = "two zones of one region, split by a comma" if regional else "one zone, such as us-central1-a"
        raise BadInput(f"The disk from snapshot {source.id} needs {needed}; got {', '.join(zones) or 'none'}.")
    settings = {"type": "pd-balanced", **like.settings}
    if zones != like.zones or regional:
        settings.pop("storagePool", None)
    project = like.ref.account or source.id.split("/")[1]
    ref = DiskRef(
        "gcp", like.ref.name, project, region=regions.pop() if regional else "", zone="" if regional else zones[0]
    )
    schedules = settings.get("resourcePolicies", ())
    if schedules and not all(f"/regions/{gcp_region(zones[0])}/" in link for link in schedules):
        like = like.remarking(without_schedules(settings.pop("resourcePolicies"), "it is in another region"))
    labels = {key: value for key, value in like.tags.items() if key not in _CLEANUP_LABELS}
    return replace(like, ref=ref, uid="", zones=zones, settings=settings, tags=labels, attached=False)


def without_schedules(links: list[str], cause: str) -> str:
    return (
        f"It lacks the snapshot schedule {', '.join(map(last, links))}, as {cause}. Give it one, or it has no backups."
    )


def disk_body(source: Snapshot, wanted: Disk, key: str) -> dict[str, Any]:
    ref, settings = wanted.ref, wanted.settings
    kind = settings["type"]
    hyperdisk = kind.startswith("hyperdisk-")
    # Some types report a derived figure that a request may not set.
    refused = {
        "accessMode": not hyperdisk,
        "provisionedIops": not (hyperdisk or kind == "pd-extreme") or kind in ("hyperdisk-throughput", "hyperdisk-ml"),
        "provisionedThroughput": not hyperdisk or kind == "hyperdisk-extreme",
    }
    body = {
        "name": ref.name,
        "sourceSnapshot": source.id,
        "sizeGb": str(wanted.size_gib),
        "type": f"{ref.id.rpartition('/disks/')[0]}/diskTypes/{kind}",
        "labels": {**wanted.tags, tags.KEY: key},
        **{name: settings[name] for name in _PLAIN if name in settings and not refused.get(name)},
    }
    if ref.region:
        body["replicaZones"] = [f"projects/{ref.account}/zones/{zone}" for zone in wanted.zones]
    if encryption := {name: settings[name] for name in ("kmsKeyName", "kmsKeyServiceAccount") if name in settings}:
        body["diskEncryptionKey"] = encryption
    return body
