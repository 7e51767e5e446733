"""What a driver writes on a disk as it makes it: the PVC, the PV and sometimes the cluster. They are never updated."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from .aws import cluster_tags
from .model import Disk

# Keeps the former cluster's name on an EBS disk whose other tags now name the one that adopted it.
FORMER_CLUSTER = "lifeboat-from-cluster"
_KEYS = tuple(f"kubernetes.io/created-for/{key}" for key in ("pvc/namespace", "pvc/name", "pv/name"))


@dataclass(frozen=True)
class Marks:
    """An empty field is not marked. Anyone who may tag the disk can have written them."""

    namespace: str
    claim: str
    volume: str
    cluster: str  # on Azure, the resource group


def marks_of(disk: Disk) -> Marks:
    if disk.ref.cloud == "aws":
        namespace, claim, volume = (disk.tags.get(key, "") for key in _KEYS)
        return Marks(namespace, claim, volume or disk.tags.get("CSIVolumeName", ""), cluster_tags.cluster_in(disk.tags))
    if disk.ref.cloud == "gcp":
        described = _in_description(disk.settings.get("description", ""))
        namespace, claim, volume = (str(described.get(key) or "") for key in _KEYS)
        return Marks(namespace, claim, volume, disk.tags.get("goog-k8s-cluster-name", ""))
    lower = {key.lower(): value for key, value in disk.tags.items()}
    namespace, claim, volume = (lower.get(key.replace("/", "-"), "") for key in _KEYS)
    return Marks(namespace, claim, volume, disk.ref.group.lower())


def is_of_cluster(disk: Disk, name: str) -> bool:
    """AKS calls a cluster's group MC_GROUP_CLUSTER_REGION."""
    name, cluster = name.lower(), marks_of(disk).cluster.lower()
    if disk.ref.cloud == "azure" and re.fullmatch(rf"mc_.+_{re.escape(name)}_[a-z0-9]+", cluster):
        return True
    return name in (cluster, disk.tags.get(FORMER_CLUSTER, "").lower())


def _in_description(text: str) -> Mapping[str, object]:
    try:
        described = json.loads(text)
    except (ValueError, RecursionError):
        return {}  # A person's description.
    return described if isinstance(described, dict) else {}
