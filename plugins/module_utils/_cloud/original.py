"""What a disk that is restored from a snapshot should look like, before its cloud's own rules apply."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._claim_ref import claim_ref_of
from .._errors import BadInput
from . import topology
from .aws import cluster_tags
from .disk_types import as_the_cluster_would, with_type
from .model import Destination, Disk, Manifest, RestoreRequest

_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_PERFORMANCE = (
    *("VolumeType", "Iops", "Throughput"),
    *("type", "provisionedIops", "provisionedThroughput"),
    *("sku", "diskIOPSReadWrite", "diskMBpsReadWrite"),
)


def original(request: RestoreRequest, destination: Destination, options: Mapping[str, Any]) -> Disk:
    """From the live disk, else the snapshot's record, else the PV and its cluster. `options` are the cloud's."""
    snapshot, volume = request.snapshot, volume_of(request)
    recorded = snapshot.record.disk if snapshot.record else None
    if request.like:
        disk = _as_it_is_now(request.like, recorded) if recorded else request.like
    elif recorded:
        disk = recorded
    else:
        zones = [snapshot.source.zone] if snapshot.source.zone else topology.zones_of(volume)
        disk = Disk(snapshot.source, snapshot.source_uid, 0, tuple(zones), snapshot.settings)
    # A volume that grew after the snapshot promises its present size to its claim.
    size = max(disk.size_gib, snapshot.size_gib, _capacity_gib(request.volume or {}))
    if size > disk.size_gib:
        # An Azure tier may be below the baseline of the larger size.
        disk = replace(disk, size_gib=size, settings={k: v for k, v in disk.settings.items() if k != "tier"})
    if not (request.like or recorded):
        disk = as_the_cluster_would(disk, volume, destination)
    disk = with_type(disk, options.get("disk_type", ""))
    if snapshot.cloud == "aws":
        disk = _for_its_cluster(disk, request, destination, options.get("cluster_name", ""))
    return disk


def volume_of(request: RestoreRequest) -> Manifest:
    record = request.snapshot.record
    return request.volume or (record.volume if record else None) or {}


def _as_it_is_now(live: Disk, recorded: Disk) -> Disk:
    """Type and performance can be changed in place, so the record may be out of date."""
    # The name stays the record's, by which a second run finds the new disk even if the live one has gone.
    disk = replace(live, ref=replace(live.ref, name=recorded.ref.name))
    changes = [
        f"{key} {live.settings[key]} (was {recorded.settings.get(key, 'unset')})"
        for key in _PERFORMANCE
        if key in live.settings and live.settings[key] != recorded.settings.get(key)
    ]
    if not changes:
        return disk
    return disk.remarking(
        f"It follows disk {live.ref} as that is now, not as the snapshot has it: {', '.join(changes)}."
    )


def _capacity_gib(volume: Manifest) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(\w*)", str(volume.get("spec", {}).get("capacity", {}).get("storage", "")))
    return math.ceil(float(match[1]) * _UNITS.get(match[2], 0) / 2**30) if match else 0


def _for_its_cluster(disk: Disk, request: RestoreRequest, destination: Destination, given: str) -> Disk:
    record, spec = request.snapshot.record, volume_of(request).get("spec", {})
    driver = (spec.get("csi") or {}).get("driver", "")
    if not (request.like or record):
        disk = replace(disk, tags=_driver_tags(spec) | cluster_tags.for_attaching(request.snapshot.tags))
    is_home = request.like or not destination.uid or (record and record.cluster == destination.uid)
    if given or not is_home:
        handed = cluster_tags.handed_over(disk.tags, driver, destination, given)
        if handed is not None:
            disk = replace(disk, tags=handed)
        elif former := cluster_tags.cluster_in(disk.tags):
            disk = replace(disk, tags=cluster_tags.without_owner(disk.tags)).remarking(
                f"The snapshot is of cluster {former}, and this cluster's name is not known. The disk is left with no "
                f"owner tag, so that it is not deleted with {former}. If the driver may attach only its own cluster's "
                f"disks, as on EKS Auto Mode, and the name differs, set {cluster_tags.OPTION} and restore again."
            )
    if driver == cluster_tags.AUTO_MODE_DRIVER and not request.like and cluster_tags.AUTO_MODE_CLUSTER not in disk.tags:
        raise BadInput(
            f"EKS Auto Mode attaches only disks that are tagged with the cluster's name, and neither snapshot "
            f"{request.snapshot.id} nor the cluster tells it. Set {cluster_tags.OPTION}."
        )
    return disk


def _driver_tags(spec: Manifest) -> dict[str, str]:
    """The EBS driver's policy lets it attach only disks that carry these."""
    if not (spec.get("awsElasticBlockStore") or (spec.get("csi") or {}).get("driver", "").startswith("ebs.csi.")):
        return {}
    found = {"ebs.csi.aws.com/cluster": "true"}
    if claim := claim_ref_of({"spec": spec}):
        found["kubernetes.io/created-for/pvc/name"] = claim["name"]
        found["kubernetes.io/created-for/pvc/namespace"] = claim["namespace"]
    return found
