"""The zones and regions that a volume names."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..._cloud.topology import aws_region
from ..._kube.objects import Obj
from ..._placement import ZONE_KEYS, ZONE_SEPARATOR, expressions_in, terms_of
from .keys import is_zone, placing_labels

_GOOGLE_ZONE = re.compile(r"([a-z]+-[a-z]+\d+)-[a-z][a-z0-9]*")
_AZURE_ZONE = re.compile(r"([a-z][a-z0-9]+)-\d+")


def region_of(zone: str) -> str | None:
    """The region of an AWS, Google or Azure zone. They are spelt so differently that the name tells the cloud."""
    found = _GOOGLE_ZONE.fullmatch(zone) or _AZURE_ZONE.fullmatch(zone)
    return found[1] if found else aws_region(zone) or None


def required_values(pv: Obj, keys: Collection[str]) -> tuple[str, ...]:
    """The values that the affinity accepts for any of the keys; failing that, those in the volume's labels."""
    accepted = {
        value
        for expression in expressions_in(terms_of(pv))
        if expression["key"] in keys and expression["operator"] == "In"
        for value in expression["values"]
    }
    labelled = {v for key, value in placing_labels(pv).items() if key in keys for v in value.split(ZONE_SEPARATOR)}
    return tuple(sorted((accepted or labelled) - {""}))


def volume_zones(pv: Obj) -> tuple[str, ...]:
    return tuple(filter(is_zone, required_values(pv, ZONE_KEYS)))
