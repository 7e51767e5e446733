"""What Compute Engine accepts as a disk or a snapshot."""

import re

from ..model import ApiError
from ..schema import INT64, MAP, READ_ONLY, checked

ROOT = "https://www.googleapis.com/compute/v1/"
REGIONS = {"us-central1": "abcf", "us-east1": "bcd", "us-west1": "abc", "europe-west1": "bcd", "europe-west4": "abc"}

_KEY = {"kmsKeyName": str, "kmsKeyServiceAccount": str, "rawKey": str, "sha256": READ_ONLY}
_COMMON = {"name": str, "description": str, "labels": MAP, "architecture": str} | dict.fromkeys(
    ("kind", "id", "creationTimestamp", "selfLink", "status", "labelFingerprint", "satisfiesPzs", "satisfiesPzi"),
    READ_ONLY,
)
DISK = _COMMON | {
    "sizeGb": INT64,
    "type": str,
    "sourceSnapshot": str,
    "sourceSnapshotEncryptionKey": _KEY,
    "diskEncryptionKey": _KEY,
    "replicaZones": [str],
    "provisionedIops": INT64,
    "provisionedThroughput": INT64,
    "physicalBlockSizeBytes": INT64,
    "accessMode": ("READ_WRITE_SINGLE", "READ_WRITE_MANY", "READ_ONLY_MANY"),
    "storagePool": str,
    "enableConfidentialCompute": bool,
    "resourcePolicies": [str],
    "licenses": [str],
    **dict.fromkeys(("zone", "region", "users", "sourceSnapshotId"), READ_ONLY),
}
SNAPSHOT = _COMMON | {
    "sourceDisk": str,
    "sourceDiskEncryptionKey": _KEY,
    "snapshotEncryptionKey": _KEY,
    "snapshotType": ("STANDARD", "ARCHIVE"),
    "storageLocations": [str],
    "chainName": str,
    "guestFlush": bool,
    **dict.fromkeys(("sourceDiskId", "diskSizeGb", "storageBytes", "storageBytesStatus"), READ_ONLY),
}
LABELS = {"labels": MAP, "labelFingerprint": str}

# Disk type: the performance that it takes, with defaults.
_BALANCED = {"provisionedIops": "3060", "provisionedThroughput": "155"}
TYPES = {
    "pd-standard": {},
    "pd-balanced": {},
    "pd-ssd": {},
    "pd-extreme": {"provisionedIops": "100000"},
    "hyperdisk-balanced": _BALANCED,
    "hyperdisk-balanced-high-availability": _BALANCED,
    "hyperdisk-extreme": {"provisionedIops": "2500"},
    "hyperdisk-throughput": {"provisionedThroughput": "180"},
    "hyperdisk-ml": {"provisionedThroughput": "400"},
}
_REGIONAL_TYPES = ("pd-standard", "pd-balanced", "pd-ssd", "hyperdisk-balanced-high-availability")


def last(url):
    return url.rpartition("/")[2]


def region_of_zone(zone):
    return zone.rpartition("-")[0]


def invalid(field, value, why):
    return ApiError(400, "invalid", f"Invalid value for field '{field}': '{value}'. {why}")


def not_found(path):
    return ApiError(404, "notFound", f"The resource '{path}' was not found")


def reference(field, url, project, pattern):
    """A full or partial URL as `projects/P/...`, where the rest must match `pattern`."""
    found = re.fullmatch(rf"(?:https://[^/]+/compute/v1/|/)?(?:projects/([^/]+)/)?({pattern})", url)
    if not found:
        raise invalid(f"resource.{field}", url, "The URL is malformed.")
    return f"projects/{found[1] or project}/{found[2]}"


def check_body(body, schema):
    body = checked(body, schema, lambda message: ApiError(400, "invalid", f"Invalid JSON payload received. {message}"))
    if "name" in schema and not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", body.get("name", "")):
        why = "Must be a match of regex '(?:[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)'"
        raise invalid("resource.name", body.get("name", ""), why)
    if len(body.get("description", "")) > 2048:
        raise invalid("resource.description", "...", "Must be at most 2048 characters long.")
    labels = body.get("labels", {})
    if len(labels) > 64:
        raise invalid("resource.labels", "", "A resource can have at most 64 labels.")
    for key, value in labels.items():
        if not re.fullmatch(r"[a-z][-_a-z0-9]{0,62}", key):
            raise invalid("resource.labels", "", f"Label key '{key}' violates format constraints.")
        if not re.fullmatch(r"[-_a-z0-9]{0,63}", value):
            raise invalid("resource.labels", "", f"Label value '{value}' violates format constraints.")
    return body


def disk_type(body, scope):
    """The disk's type, once the fields that depend on it have been checked."""
    project, regional = scope.split("/")[1], "/regions/" in scope
    url = body.get("type") or f"{scope}/diskTypes/pd-standard"
    path = reference("type", url, project, r"(?:zones|regions)/[^/]+/diskTypes/[^/]+")
    kind = last(path)
    if path != f"{scope}/diskTypes/{kind}":
        raise invalid("resource.type", url, "The disk type must be in the same scope as the disk.")
    if kind not in (_REGIONAL_TYPES if regional else TYPES.keys() - {"hyperdisk-balanced-high-availability"}):
        raise not_found(path)
    unfit = {"provisionedIops", "provisionedThroughput"} - TYPES[kind].keys()
    if not kind.startswith("hyperdisk"):
        unfit |= {"accessMode", "storagePool", "enableConfidentialCompute"}
    unfit.add("storagePool" if regional else "replicaZones")
    for field in sorted(unfit):
        if body.get(field):
            raise invalid(f"resource.{field}", body[field], f"It cannot be set on this {kind} disk.")
    if (pool := body.get("storagePool")) and f"/zones/{last(scope)}/" not in f"/{pool}":
        raise invalid("resource.storagePool", pool, "The storage pool must be in the disk's zone.")
    region = last(scope) if regional else region_of_zone(last(scope))
    for policy in body.get("resourcePolicies", ()):
        if f"/regions/{region}/" not in policy:
            raise invalid("resource.resourcePolicies", policy, "A resource policy must be in the disk's region.")
    return kind


def replica_zones(body, scope, known_zones):
    paths = [reference("replicaZones", url, scope.split("/")[1], "zones/[^/]+") for url in body.get("replicaZones", ())]
    usable = {last(path) for path in paths if last(path) in known_zones and region_of_zone(last(path)) == last(scope)}
    if len(paths) != 2 or len(usable) != 2:
        raise invalid("resource.replicaZones", paths, "A regional disk needs two zones of its region.")
    return [ROOT + path for path in paths]
