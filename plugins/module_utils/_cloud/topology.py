"""The zones and regions that a volume's affinity and labels name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from .._placement import ZONE, ZONE_KEYS, ZONE_SEPARATOR, expressions_in, terms_of
from .model import Manifest

AWS_ZONE_ID = "topology.k8s.aws/zone-id"
AWS_ACCOUNT = "topology.ebs.csi.aws.com/account-id"


def aws_region(zone: str) -> str:
    """The region ends at the first number: local and wavelength zones go on after it."""
    match = re.match(r"[a-z]{2,}(-[a-z]+)+-\d+", zone)
    return match.group() if match else ""


def gcp_region(zone: str) -> str:
    return zone.rpartition("-")[0]


def in_affinity(pv: Manifest, keys: Sequence[str]) -> list[str]:
    wanted = [e for e in expressions_in(terms_of(pv)) if e["key"] in keys and e["operator"] == "In"]
    return sorted({value for expression in wanted for value in expression.get("values") or [] if value})


def in_labels(pv: Manifest, keys: Sequence[str]) -> list[str]:
    labels = (pv.get("metadata") or {}).get("labels") or {}
    return next((sorted(labels[key].split(ZONE_SEPARATOR)) for key in keys if labels.get(key)), [])


def zones_of(pv: Manifest) -> list[str]:
    return in_affinity(pv, ZONE_KEYS) or in_labels(pv, ZONE_KEYS)


def follow(pv: Manifest, zones: Sequence[str], zone_id: str = "") -> None:
    """Make the volume's zone labels and affinity name `zones`, in place. All other requirements stay."""
    labels = pv["metadata"].get("labels") or {}
    for key in labels.keys() & set(ZONE_KEYS):
        if sorted(labels[key].split(ZONE_SEPARATOR)) != sorted(zones):
            labels[key] = ZONE_SEPARATOR.join(zones)
    if AWS_ZONE_ID in labels:
        labels[AWS_ZONE_ID] = zone_id
        if not zone_id:
            del labels[AWS_ZONE_ID]
    if in_affinity(pv, ZONE_KEYS) == sorted(zones):
        return
    terms: list[dict[str, Any]] = []
    for term in terms_of(pv) or [{}]:
        moved = {**term, "matchExpressions": _moved(term.get("matchExpressions") or [], zones, zone_id)}
        if moved not in terms:
            terms.append(moved)
    pv["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}


def _moved(expressions: list[dict[str, Any]], zones: Sequence[str], zone_id: str) -> list[dict[str, Any]]:
    moved = []
    for expression in expressions:
        key = expression["key"]
        if key == AWS_ZONE_ID and zone_id:
            moved.append({"key": key, "operator": "In", "values": [zone_id]})
        elif key in ZONE_KEYS:
            moved.append({"key": key, "operator": "In", "values": list(zones)})
        elif key != AWS_ZONE_ID:
            moved.append(expression)
    if not any(expression["key"] in (*ZONE_KEYS, AWS_ZONE_ID) for expression in moved):
        moved.append({"key": ZONE, "operator": "In", "values": list(zones)})
    return moved
