"""Why no node fits a volume. The scheduler gives one message for causes that need different cures."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ..._kube.objects import Obj
from ..._placement import DRIVER_ZONE_KEY, REGION_KEYS, expressions_in, terms_of
from .keys import HOSTNAME, STABLE_KEY, driver_of
from .local import pins_of
from .nodes import Nodes, NodesLike
from .rename import find_renames
from .scheduler import fitting_nodes, label_requirements, matching, matching_label, migrated_nodes, migrated_terms
from .zones import required_values, volume_zones

Cause = Literal[
    "renamed_key", "wrong_value", "node_gone", "node_down", "hostname_differs", "missing_label", "driver_missing"
]
_Reason = tuple[Cause, str]

_MOST_LISTED = 6


@dataclass(frozen=True)
class PlacementConflict:
    """Only `renamed_key` can be cured by editing the volume; `detail` is a sentence or two for the user."""

    cause: Cause
    detail: str
    volume_zones: tuple[str, ...]
    node_zones: tuple[str, ...]


def explain(pv: Obj, nodes: NodesLike) -> PlacementConflict | None:
    """None if some node fits, or if there are no nodes to judge by."""
    index = Nodes.of(nodes)
    if not index.names or fitting_nodes(pv, index):
        return None
    cause, detail = (
        _renamed_key(pv, index)
        or _lost_node(pv, index)
        or _elsewhere(pv, index)
        or _missing_driver(pv, index)
        or _unmet_requirement(pv, index)
    )
    return PlacementConflict(cause, detail, volume_zones(pv), index.zones)


def explain_dead(pv: Obj, nodes: Nodes) -> PlacementConflict | None:
    """For a PV whose own node is listed, but is not Ready."""
    fitting = fitting_nodes(pv, nodes) if nodes.down and pins_of(pv) else None
    if not fitting or fitting & nodes.alive:
        return None
    detail = f"The volume is tied to node {_listed(sorted(fitting), 'or')}, which is not Ready."
    return PlacementConflict("node_down", detail, volume_zones(pv), nodes.zones)


def _renamed_key(pv: Obj, nodes: Nodes) -> _Reason | None:
    renames = find_renames(pv, nodes)
    if not renames:
        return None
    return "renamed_key", (
        f"The volume requires {_listed(renames)}, but the nodes now carry {_listed(dict.fromkeys(renames.values()))} "
        "instead. The disk is in the right place."
    )


def _lost_node(pv: Obj, nodes: Nodes) -> _Reason | None:
    pins = pins_of(pv)
    if not pins or any(matching(pin, nodes) for pin in pins):
        return None
    wanted = {value: pin["key"] for pin in pins for value in pin["values"]}
    for name, key in wanted.items():
        if name in nodes.labels:
            actual = f"has {key}={nodes.labels[name][key]}" if key in nodes.labels[name] else "lacks that label"
            return "hostname_differs" if key == HOSTNAME else "missing_label", (
                f"The volume requires {key}={name}. A node of that name exists, but it {actual}."
            )
    return "node_gone", f"The volume is tied to node {_listed(wanted, 'or')}, which is no longer in the cluster."


def _elsewhere(pv: Obj, nodes: Nodes) -> _Reason | None:
    for noun, wanted, present in (
        ("zone", volume_zones(pv), nodes.zones),
        ("region", required_values(pv, REGION_KEYS), nodes.regions),
    ):
        if wanted and present and not set(wanted) & set(present):
            return "wrong_value", f"The volume is in {noun} {_listed(wanted)}, but the nodes are in {_listed(present)}."
    return None


def _missing_driver(pv: Obj, nodes: Nodes) -> _Reason | None:
    driver = driver_of(pv) or ""
    key = DRIVER_ZONE_KEY.get(driver)
    if key is None or nodes.with_key(key) or nodes.with_driver(driver) or not nodes.knows_drivers:
        return None
    if all(expression["key"] != key for expression in expressions_in(_effective_terms(pv, nodes))):
        return None
    return "driver_missing", (
        f"The volume needs the node label {key}, which the CSI driver {driver} sets, but that driver runs on no node."
    )


def _unmet_requirement(pv: Obj, nodes: Nodes) -> _Reason:
    unmet = [each for each in expressions_in(_effective_terms(pv, nodes)) if not matching(each, nodes)]
    unmet += [each for each in label_requirements(pv) if not matching_label(each, nodes)]
    unmet = [each for each in (_as_nodes_name_it(each, nodes) for each in unmet) if not matching(each, nodes)]
    if not unmet:
        return "wrong_value", "No single node meets all that the volume's affinity and its zone and region labels ask."
    first = unmet[0]
    key = first["key"]
    asked = f"{key} {first['operator']} {_listed(map(repr, first.get('values') or ()), 'or')}".rstrip()
    if not nodes.with_key(key):
        return "missing_label", f"The volume requires {asked}, but no node has that label."
    found = _listed(map(repr, sorted(nodes.values(key))))
    return "wrong_value", f"The volume requires {asked}, but the nodes have {found}."


def _as_nodes_name_it(requirement: Obj, nodes: Nodes) -> Obj:
    """A beta key that could be renamed is not the obstacle; its value may be."""
    key: str = requirement["key"]
    stable = STABLE_KEY.get(key, key)
    return {**requirement, "key": stable} if nodes.with_key(stable) and not nodes.with_key(key) else requirement


def _effective_terms(pv: Obj, nodes: Nodes) -> list[Obj] | None:
    return migrated_terms(pv) if migrated_nodes(pv, nodes) else terms_of(pv)


def _listed(items: Iterable[str], conjunction: str = "and") -> str:
    words = list(items)
    if len(words) > _MOST_LISTED:
        words[_MOST_LISTED - 1 :] = [f"{len(words) - _MOST_LISTED + 1} more"]
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)
