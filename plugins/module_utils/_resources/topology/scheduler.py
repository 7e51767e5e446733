"""Where the scheduler lets a bound volume be used: the rules of its VolumeBinding and VolumeZone plugins."""

from __future__ import annotations

import copy
import re

from ..._kube.objects import Obj, labels_of
from ..._placement import (
    BETA_REGION,
    BETA_ZONE,
    DRIVER_ZONE_KEY,
    REGION,
    ZONE,
    ZONE_SEPARATOR,
    expressions_in,
    terms_of,
)
from .keys import PLACING_LABELS, STABLE_KEY, in_tree_plugin, placing_labels
from .nodes import Nodes, NodesLike

# From this minor version on, a volume's beta label is also satisfied by a node's stable one.
BETA_LABEL_FALLBACK_MINOR = 28

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_NO_NODE: frozenset[str] = frozenset()


def fitting_nodes(pv: Obj, nodes: NodesLike) -> frozenset[str]:
    """The names of the nodes that the volume allows. Taints, cordons and capacity are not its concern."""
    index = Nodes.of(nodes)
    return _allowed_by_affinity(pv, index) & _allowed_by_labels(pv, index)


def matching(expression: Obj, nodes: Nodes) -> frozenset[str]:
    """The nodes that satisfy one requirement. One that the scheduler cannot parse is satisfied by none."""
    key, operator, values = expression["key"], expression["operator"], expression.get("values") or []
    if not all(_LABEL_VALUE.fullmatch(value) for value in values):
        return _NO_NODE
    if operator == "In":
        return nodes.with_value(key, values)
    if operator == "NotIn":
        return nodes.names - nodes.with_value(key, values)
    if operator == "Exists":
        return nodes.with_key(key)
    if operator == "DoesNotExist":
        return nodes.names - nodes.with_key(key)
    bound = _int64(values[0]) if operator in ("Gt", "Lt") and len(values) == 1 else None
    if bound is None:
        return _NO_NODE
    numbers = {value: number for value in nodes.values(key) if (number := _int64(value)) is not None}
    return nodes.with_value(key, (v for v, n in numbers.items() if (n > bound if operator == "Gt" else n < bound)))


def label_requirements(pv: Obj) -> list[Obj]:
    """The volume's zone and region labels as requirements. A label with an empty entry is ignored."""
    listed = {key: value.split(ZONE_SEPARATOR) for key, value in placing_labels(pv).items()}
    return [{"key": key, "operator": "In", "values": values} for key, values in listed.items() if all(values)]


def matching_label(requirement: Obj, nodes: Nodes) -> frozenset[str]:
    """The nodes that one of the volume's labels allows. A node without any zone or region label is always allowed."""
    key, values = requirement["key"], requirement["values"]
    allowed = nodes.with_value(key, values)
    if key in STABLE_KEY and (nodes.minor is None or nodes.minor >= BETA_LABEL_FALLBACK_MINOR):
        allowed |= nodes.with_value(STABLE_KEY[key], values) - nodes.with_key(key)
    return allowed | nodes.names.difference(*(nodes.with_key(label) for label in PLACING_LABELS))


def migrated_nodes(pv: Obj, nodes: Nodes) -> frozenset[str]:
    """The nodes that are judged by `migrated_terms` rather than by the volume's own."""
    plugin = in_tree_plugin(pv)
    return nodes.migrated(plugin.name) if plugin and plugin.scheduled_by_driver_key else _NO_NODE


def migrated_terms(pv: Obj) -> list[Obj] | None:
    """The affinity after CSI migration, which moves one generation of zone key to the driver's own."""
    plugin, terms, labels = in_tree_plugin(pv), copy.deepcopy(terms_of(pv)), labels_of(pv)
    if plugin is None or not plugin.scheduled_by_driver_key:
        return terms
    driver_key, expressions = DRIVER_ZONE_KEY[plugin.driver], list(expressions_in(terms))
    required = {expression["key"] for expression in expressions}
    zone_key = next((key for place in (required, labels) for key in (ZONE, BETA_ZONE) if key in place), ZONE)
    if zone_key == BETA_ZONE:
        _rename_if_valued(expressions, BETA_REGION, REGION)
    if _rename_if_valued(expressions, zone_key, driver_key):
        return terms
    zones = sorted(set(labels.get(zone_key, "").split(ZONE_SEPARATOR)) - {""})
    return with_requirement(terms, driver_key, zones) if zones else terms


def with_requirement(terms: list[Obj] | None, key: str, values: list[str]) -> list[Obj]:
    """The terms, each also requiring one of the values."""
    return [
        {
            **term,
            "matchExpressions": [*expressions_in([term]), {"key": key, "operator": "In", "values": list(values)}],
        }
        for term in terms or [{}]
    ]


def _rename_if_valued(expressions: list[Obj], old: str, new: str) -> bool:
    found = [expression for expression in expressions if expression["key"] == old]
    if not any(expression.get("values") for expression in found):
        return False
    for expression in found:
        expression["key"] = new
    return True


def _allowed_by_affinity(pv: Obj, nodes: Nodes) -> frozenset[str]:
    allowed, migrated = _allowed_by_terms(terms_of(pv), nodes), migrated_nodes(pv, nodes)
    if not migrated:
        return allowed
    return (allowed - migrated) | (_allowed_by_terms(migrated_terms(pv), nodes) & migrated)


def _allowed_by_terms(terms: list[Obj] | None, nodes: Nodes) -> frozenset[str]:
    if terms is None:
        return nodes.names
    # Volumes are checked against a node's labels alone, so matchFields restricts nothing; it only makes a term count.
    return _NO_NODE.union(
        *(
            nodes.names.intersection(*(matching(expression, nodes) for expression in expressions_in([term])))
            for term in terms
            if term.get("matchExpressions") or term.get("matchFields")
        )
    )


def _allowed_by_labels(pv: Obj, nodes: Nodes) -> frozenset[str]:
    return nodes.names.intersection(*(matching_label(requirement, nodes) for requirement in label_requirements(pv)))


def _int64(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and int(text) < 2**63 else None
