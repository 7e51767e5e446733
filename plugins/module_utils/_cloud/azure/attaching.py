"""What a PV must say for Azure's driver to attach its disk. The driver reads the PV, and not the disk."""

from __future__ import annotations

from collections.abc import Mapping

from ..disk_types import in_parameters, type_of
from ..model import Disk


def takes_no_cache(disk: Disk) -> bool:
    """Whether Azure refuses host caching, which the driver turns on by default."""
    return type_of(disk).lower().startswith(("ultrassd", "premiumv2")) or disk.settings.get("maxShares", 1) > 1


def fitted_attributes(attributes: Mapping[str, str], disk: Disk) -> dict[str, str]:
    """A PV's volumeAttributes, corrected for this disk's type and sharing."""
    fitted, sku = dict(attributes), type_of(disk)
    stated = in_parameters("azure", attributes)
    if sku and stated.lower() != sku.lower() and (stated or takes_no_cache(disk)):
        fitted = {key: value for key, value in fitted.items() if key.lower() != "storageaccounttype"}
        _set(fitted, "skuName", sku)
    if takes_no_cache(disk):
        _set(fitted, "cachingMode", "None")
    if disk.settings.get("maxShares", 1) > 1:
        _set(fitted, "maxShares", str(disk.settings["maxShares"]))
    return fitted


def _set(attributes: dict[str, str], name: str, value: str) -> None:
    """Set it under the spelling that it has: the driver reads any, and would take one of two by chance."""
    for key in [key for key in attributes if key.lower() == name.lower()] or [name]:
        attributes[key] = value
