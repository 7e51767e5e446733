"""Which PVC a disk says that it belongs to.

A driver writes the PVC, the PV and sometimes the cluster once, as it makes the disk. Its policy depends on those, and
Google's cannot be changed. So when a disk changes hands it gets tags of ours, which count first.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from .aws import cluster_tags
from .model import Cloud, Disk

# Keeps the former cluster's name on an EBS disk whose other tags now name the one that adopted it.
FORMER_CLUSTER = "lifeboat-from-cluster"
_KEYS = tuple(f"kubernetes.io/created-for/{key}" for key in ("pvc/namespace", "pvc/name", "pv/name"))
# The PVC through which a VolumeSnapshot is restored: a key, then the real PVC's name if a driver marks disks.
SCAFFOLD_PREFIX = "lifeboat-restore-"
SCAFFOLD_NAME = re.compile(rf"{SCAFFOLD_PREFIX}[0-9a-f]{{20}}(?:-(?P<claim>.+))?")
_NAMESPACE, _NAME, _STATE = "lifeboat-pvc-namespace", "lifeboat-pvc-name", "lifeboat-pvc-state"
_LABEL_LENGTH = 63


@dataclass(frozen=True)
class Marks:
    """An empty field is not marked. Anyone who may tag the disk can have written them."""

    namespace: str
    claim: str
    volume: str
    cluster: str  # on Azure, the resource group
    is_retired: bool = False  # The PVC has gone on with another disk.
    stamp: str = ""  # Differs each time that we mark the disk.

    def contradict(self, namespace: str, name: str) -> bool:
        """Whether they would keep this PVC from getting the disk back, or give the disk to another."""
        return self.is_retired or (bool(self.claim) and (self.namespace, self.claim) != (namespace, name))


def marks_of(disk: Disk) -> Marks:
    marks = _by_the_driver(disk)
    if stamp := disk.tags.get(_STATE):
        namespace, is_retired = disk.tags.get(_NAMESPACE, ""), stamp.startswith("retired")
        return replace(marks, namespace=namespace, claim=_name_in(disk), is_retired=is_retired, stamp=stamp)
    if (scaffold := SCAFFOLD_NAME.fullmatch(marks.claim)) and scaffold["claim"]:
        return replace(marks, claim=scaffold["claim"])
    return marks


def tags_for(cloud: Cloud, namespace: str, name: str, when: datetime, *, is_retired: bool = False) -> dict[str, str]:
    """The tags that mark a disk as this PVC's present disk, or as one that it has left."""
    tags = {_NAMESPACE: namespace, _STATE: f"{'retired' if is_retired else 'present'}-{when.timestamp() * 1000:.0f}"}
    if cloud != "gcp":
        return {**tags, _NAME: name}
    # A label is short and takes no dot. The last part is never full, so what a longer name has left is not read.
    text = name.replace(".", "_")
    for number, start in enumerate(range(0, len(text) + 1, _LABEL_LENGTH)):
        tags[_name_key(number)] = text[start : start + _LABEL_LENGTH]
    return tags


def _name_key(number: int) -> str:
    return f"{_NAME}-{number}" if number else _NAME


def _name_in(disk: Disk) -> str:
    parts = [disk.tags.get(_NAME, "")]
    while disk.ref.cloud == "gcp" and len(parts[-1]) == _LABEL_LENGTH:
        parts.append(disk.tags.get(_name_key(len(parts)), ""))
    return "".join(parts).replace("_", ".")


def _by_the_driver(disk: Disk) -> Marks:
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
