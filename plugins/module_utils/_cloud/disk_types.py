"""The type of a restored disk, where neither a live disk nor a record gives it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from .._errors import BadInput
from .._placement import expressions_in, terms_of
from .model import Cloud, Destination, Disk, Manifest

_SETTING: dict[Cloud, str] = {"aws": "VolumeType", "gcp": "type", "azure": "sku"}
_PARAMETERS: dict[Cloud, tuple[str, ...]] = {
    "aws": ("type",),
    "gcp": ("type",),
    "azure": ("skuname", "storageaccounttype"),
}
# What one type takes and another refuses.
_OF_THE_TYPE = (
    *("Iops", "Throughput", "MultiAttachEnabled"),
    *("provisionedIops", "provisionedThroughput", "accessMode", "storagePool"),
    *("tier", "burstingEnabled", "performancePlus", "diskIOPSReadWrite", "diskMBpsReadWrite"),
)
_AZURE_SKUS = (
    *("Standard_LRS", "StandardSSD_LRS", "StandardSSD_ZRS"),
    *("Premium_LRS", "Premium_ZRS", "PremiumV2_LRS", "UltraSSD_LRS"),
)
# Of each EBS type that takes IOPS: the least, the most, and the most for each GiB.
_EBS_IOPS = {
    "gp3": (3000, 80_000, 500),
    "gp3a": (1000, 80_000, 500),
    "io1": (100, 64_000, 50),
    "io2": (100, 256_000, 1000),
    "io2a": (100, 256_000, 1000),
}
_EBS_LEAST_GIB = {"io1": 4, "io2": 4, "io2a": 4, "st1": 125, "sc1": 125}
_GKE_TYPE_LABEL = "disk-type.gke.io/"
_FOURTH_GENERATION = re.compile(r"[a-z]4[a-z]?-")


def type_of(disk: Disk) -> str:
    return str(disk.settings.get(_SETTING[disk.ref.cloud], ""))


def with_type(disk: Disk, name: str) -> Disk:
    name = next((sku for sku in _AZURE_SKUS if sku.lower() == name.lower()), name.lower())
    if not name or name == type_of(disk):
        return disk
    kept = {key: value for key, value in disk.settings.items() if key not in _OF_THE_TYPE}
    typed = replace(disk, settings={**kept, _SETTING[disk.ref.cloud]: name})
    return _as_ebs_type(typed, disk) if disk.ref.cloud == "aws" else typed


def _as_ebs_type(disk: Disk, former: Disk) -> Disk:
    """Add what the new type needs. The io types have no default IOPS, so they keep the former figure."""
    name = type_of(disk)
    if disk.size_gib < _EBS_LEAST_GIB.get(name, 0):
        raise BadInput(
            f"An EBS disk of type {name} has at least {_EBS_LEAST_GIB[name]} GiB, and this one has {disk.size_gib}. "
            "Set the aws option's disk_type to another, such as gp3."
        )
    if not name.startswith("io"):
        return disk
    settings = {**disk.settings, "Iops": _within_ebs_limits(disk, former.settings.get("Iops", 0))}
    if former.settings.get("MultiAttachEnabled"):
        settings["MultiAttachEnabled"] = True
    return replace(disk, settings=settings)


def _within_ebs_limits(disk: Disk, iops: int) -> int:
    """The nearest figure that EC2 takes for a disk of this type and size."""
    if type_of(disk) not in _EBS_IOPS:
        return iops
    least, most, per_gib = _EBS_IOPS[type_of(disk)]
    return max(least, min(iops, most, per_gib * disk.size_gib))


def in_parameters(cloud: Cloud, parameters: Mapping[str, str]) -> str:
    """The drivers read their parameters in any letter case. `dynamic` leaves the choice to the node."""
    named = (value for key, value in parameters.items() if key.lower() in _PARAMETERS[cloud])
    return next((value for value in named if value != "dynamic"), "")


def as_the_cluster_would(disk: Disk, volume: Manifest, destination: Destination) -> Disk:
    """`disk` with the type that the PV, its class or the nodes ask for. Without any, the provider has a default."""
    cloud = disk.ref.cloud
    attributes = (volume.get("spec", {}).get("csi") or {}).get("volumeAttributes") or {}
    name = in_parameters(cloud, attributes) or in_parameters(cloud, destination.parameters)
    typed = with_type(disk, name or (_for_google_nodes(disk, volume, destination) if cloud == "gcp" else ""))
    return _with_ebs_iops(typed, destination.parameters) if cloud == "aws" else typed


def _with_ebs_iops(disk: Disk, parameters: Mapping[str, str]) -> Disk:
    """Add the class's IOPS and throughput. The driver caps IOPS, so a working class may ask for too many."""
    disk = with_type(disk, type_of(disk) or "gp3")
    numbers = {key.lower(): int(value) for key, value in parameters.items() if value.isdecimal()}
    iops = numbers.get("iops") or numbers.get("iopspergb", 0) * disk.size_gib
    figures = {"Iops": iops and _within_ebs_limits(disk, iops), "Throughput": numbers.get("throughput", 0)}
    if type_of(disk) == "gp3":
        figures["Throughput"] = min(figures["Throughput"], (figures["Iops"] or 3000) // 4)  # EC2's ratio.
    return replace(disk, settings={**disk.settings, **{key: value for key, value in figures.items() if value}})


def _for_google_nodes(disk: Disk, volume: Manifest, destination: Destination) -> str:
    hyperdisk = "hyperdisk-balanced-high-availability" if disk.ref.region else "hyperdisk-balanced"
    asked = [expression["key"] for expression in expressions_in(terms_of(volume))]
    offered = [set(labels) for labels in destination.node_labels]
    for keys in (asked, set.intersection(*offered) if offered else ()):
        types = sorted(key.removeprefix(_GKE_TYPE_LABEL) for key in keys if key.startswith(_GKE_TYPE_LABEL))
        if types:
            return next((name for name in ("pd-balanced", hyperdisk) if name in types), types[0])
    machines = [labels.get("node.kubernetes.io/instance-type", "") for labels in destination.node_labels]
    return hyperdisk if machines and all(map(_FOURTH_GENERATION.match, machines)) else ""
