"""The type of a restored disk, where neither a live disk nor a record gives it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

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
_GKE_TYPE_LABEL = "disk-type.gke.io/"
_FOURTH_GENERATION = re.compile(r"[a-z]4[a-z]?-")


def type_of(disk: Disk) -> str:
    return str(disk.settings.get(_SETTING[disk.ref.cloud], ""))


def with_type(disk: Disk, name: str) -> Disk:
    name = next((sku for sku in _AZURE_SKUS if sku.lower() == name.lower()), name.lower())
    if not name or name == type_of(disk):
        return disk
    kept = {key: value for key, value in disk.settings.items() if key not in _OF_THE_TYPE}
    return replace(disk, settings={**kept, _SETTING[disk.ref.cloud]: name})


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
    """io1 and io2 have no default."""
    numbers = {key.lower(): int(value) for key, value in parameters.items() if value.isdecimal()}
    iops = numbers.get("iops") or numbers.get("iopspergb", 0) * disk.size_gib
    least = 100 if type_of(disk).startswith("io") else 3000 if iops else 0
    figures = {"Iops": max(min(iops, 64_000), least), "Throughput": numbers.get("throughput")}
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
