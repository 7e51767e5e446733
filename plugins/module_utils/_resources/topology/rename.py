"""Make a volume fit again by renaming its topology keys, never by changing what they require."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping

from ..._kube.objects import Obj, labels_of
from ..._placement import DRIVER_ZONE_KEY, ZONE, ZONE_KEYS, expressions_in, terms_of
from .keys import PLACING_LABELS, STABLE_KEY, driver_of, in_tree_driver, is_zone, keys_used, placing_labels
from .nodes import Nodes, NodesLike
from .scheduler import fitting_nodes

Renames = dict[str, str]


def renamed(pv: Obj, nodes: NodesLike) -> Obj | None:
    """A copy that some node fits, or None if the volume fits already or no rename would help."""
    index = Nodes.of(nodes)
    renames = None if fitting_nodes(pv, index) else find_renames(pv, index)
    return with_keys(pv, renames) if renames else None


def find_renames(pv: Obj, nodes: Nodes) -> Renames | None:
    """The best renames for a volume that fits nowhere: those that work in place, then those that fit most nodes."""
    placement = json.dumps([terms_of(pv), placing_labels(pv), driver_of(pv), in_tree_driver(pv)], sort_keys=True)
    if placement not in nodes.renames_by_placement:
        nodes.renames_by_placement[placement] = _search(pv, nodes)
    return nodes.renames_by_placement[placement]


def with_keys(pv: Obj, renames: Mapping[str, str]) -> Obj:
    """A copy with the keys renamed, and with values and order as they were."""
    result = copy.deepcopy(pv)
    for expression in expressions_in(terms_of(result)):
        expression["key"] = renames.get(expression["key"], expression["key"])
    labels = labels_of(result)
    for old in renames.keys() & placing_labels(pv).keys() & STABLE_KEY.keys():
        # A label can only become its stable twin; if the twin says something else, both must stay.
        if renames[old] in PLACING_LABELS and labels.setdefault(STABLE_KEY[old], labels[old]) == labels[old]:
            del labels[old]
    return result


def _search(pv: Obj, nodes: Nodes) -> Renames | None:
    keys = sorted(keys_used(pv) & {*STABLE_KEY, *ZONE_KEYS})
    if not keys:
        return None
    driver = driver_of(pv) or ""
    proposers: dict[tuple[tuple[str, str], ...], set[str]] = {}
    for name, labels in nodes.labels.items():
        proposal = tuple((key, new) for key in keys if (new := _successor(key, labels, DRIVER_ZONE_KEY.get(driver))))
        proposers.setdefault(proposal, set()).add(name)
    ranked = []
    for proposal, names in proposers.items():
        fitting = fitting_nodes(with_keys(pv, dict(proposal)), nodes)
        if nodes.knows_drivers and any(old == DRIVER_ZONE_KEY.get(driver) for old, _ in proposal):
            # A driver labels the nodes it runs on. Without it, the pod would be placed and then never mount.
            fitting &= nodes.with_driver(driver)
        if fitting & names:
            needs_swap = any(STABLE_KEY.get(old) != new for old, new in proposal)
            ranked.append((needs_swap, -len(fitting), proposal))
    return dict(min(ranked)[2]) if ranked else None


def _successor(key: str, labels: Mapping[str, str], driver_key: str | None) -> str | None:
    """The key under which one node says what `key` used to say."""
    stable = STABLE_KEY.get(key)
    if stable in labels and stable is not None:
        return stable if labels.get(key, labels[stable]) == labels[stable] else None
    if key in labels or key not in ZONE_KEYS:
        return None
    return next((other for other in (ZONE, driver_key) if other and is_zone(labels.get(other, ""))), None)
