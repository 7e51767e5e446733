"""Time passes when what is stored moves into the past. No clock changes, so the product needs no hook."""

import json
from datetime import datetime, timedelta

MINUTE, HOUR = 60, 3600
NIGHT = DAY = 24 * HOUR
_CHECKPOINT, _TIME = "lifeboat.k8s/checkpoint", "lifeboat.k8s/time"
_FILE_COPY = "lifeboat.k8s/file-copy"
_RESTORED_AT = "lifeboat.k8s/restored-at"


def age_journal(api, journal, seconds):
    """Move back the time of each checkpoint and copy of files in this namespace, and the start of each operation."""
    for record in api.list("configmap", journal):
        metadata, data = record["metadata"], record.get("data", {})
        if {_CHECKPOINT, _FILE_COPY} & metadata.get("labels", {}).keys() and _TIME in metadata.get("annotations", {}):
            patch = {"metadata": {"annotations": {_TIME: _earlier(metadata["annotations"][_TIME], seconds)}}}
        elif "operation" in data:
            operation = json.loads(data["operation"])
            operation["started"] = _earlier(operation["started"], seconds)
            patch = {"data": {"operation": json.dumps(operation)}}
        else:
            continue
        api.patch("configmap", metadata["name"], patch, journal)


def age_restores(api, seconds, volumes=None):
    """Move back the time at which each of these PVs, or of all, was put on a snapshot."""
    for volume in api.list("pv") if volumes is None else volumes:
        if time := volume["metadata"].get("annotations", {}).get(_RESTORED_AT):
            patch = {"metadata": {"annotations": {_RESTORED_AT: _earlier(time, seconds)}}}
            api.patch("pv", volume["metadata"]["name"], patch)


def age_cloud(cloud, seconds):
    for snapshot in cloud.snapshots():
        cloud.age_snapshot(snapshot, seconds)
    for disk in cloud.disks():
        cloud.age_disk(disk, seconds)


def _earlier(time, seconds):
    """An RFC 3339 time, to as many decimals as it had."""
    whole, rest = time[:19], time[19:]
    return (datetime.fromisoformat(whole) - timedelta(seconds=seconds)).isoformat() + rest
