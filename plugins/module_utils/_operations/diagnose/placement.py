"""Findings about where a volume can be used, and advice on what may go wrong later."""

from __future__ import annotations

from collections.abc import Iterator

from ..._cloud.errors import HandleError
from ..._cloud.handles import locate
from ..._command import Command, NextStep
from ..._engine.report import Finding
from ..._kube.objects import Obj, Ref, phase_of
from ..._resources.topology.conflict import Conflict, explain
from ..._resources.topology.keys import deprecated_keys, in_tree_plugin
from ..._resources.topology.nodes import Nodes
from ..._resources.topology.zones import region_of
from ..._resources.volumes.pairs import Pair, policy_of
from ..._text import listed
from .binding import recover, selecting

_BY_HAND = {
    "node_gone": "Bring a node of that name back with its disk, or restore the data from a backup into a new claim.",
    "driver_missing": "Install that CSI driver on the nodes.",
    "hostname_differs": "Give the node the label that the volume requires, or create the volume again with the node's.",
    "missing_label": "Give that label to the nodes that can reach the disk.",
    "wrong_value": "Add a node that meets the volume's affinity.",
}


def placement_findings(pair: Pair, nodes: Nodes | None) -> Iterator[Finding]:
    """`nodes` is None if they could not be listed."""
    volume, ref = pair.volume, pair.volume_ref
    if volume is None or ref is None or pair.contested:
        return
    in_use = pair.claim is not None or phase_of(volume) == "Bound"
    conflict = explain(volume, nodes) if nodes and (in_use or phase_of(volume) == "Available") else None
    if conflict:
        data = {"cause": conflict.cause, "volume_zones": [*conflict.volume_zones], "node_zones": [*conflict.node_zones]}
        detail = f"No new pod can be placed with it. {conflict.detail}"
        command = _cure(pair, volume, conflict)
        yield Finding("affinity_conflict", "error" if in_use else "warning", ref, detail, command, data)
    yield from _advice(pair, ref, volume, conflict)


def _cure(pair: Pair, volume: Obj, conflict: Conflict) -> NextStep:
    if conflict.cause == "renamed_key":
        return recover(pair)
    regions = {region_of(zone) for zone in conflict.volume_zones}
    reachable = [zone for zone in conflict.node_zones if region_of(zone) in regions]
    elsewhere = conflict.cause == "wrong_value" and not set(conflict.volume_zones) & set(conflict.node_zones)
    if elsewhere and reachable and pair.claim and _is_cloud_disk(volume):
        return Command("move", **selecting(pair), to_zone=reachable[0], allow_downtime=True)
    return _BY_HAND[conflict.cause]


def _advice(pair: Pair, ref: Ref, volume: Obj, conflict: Conflict | None) -> Iterator[Finding]:
    if policy_of(volume) != "Retain" and phase_of(volume) in ("Bound", "Available"):
        detail = f"The policy is {policy_of(volume)}: deleting the claim destroys the data."
        yield Finding("delete_policy", "advice", ref, detail, Command("protect", **selecting(pair)))
    if (keys := deprecated_keys(volume)) and not (conflict and conflict.cause == "renamed_key"):
        detail = f"It depends on {listed(keys)}, which an upgrade may take from the nodes. If one does, run recover."
        yield Finding("deprecated_topology", "advice", ref, detail, recover(pair), {"keys": keys})
    if plugin := in_tree_plugin(volume):
        detail = f"It uses the in-tree plugin {plugin.name}, which the CSI driver {plugin.driver} replaces."
        command = Command("move", **selecting(pair), to_csi=True) if _is_cloud_disk(volume) else ""
        yield Finding("in_tree_volume", "advice", ref, detail, command, {"driver": plugin.driver})


def _is_cloud_disk(volume: Obj) -> bool:
    try:
        return locate(volume) is not None
    except HandleError:
        return False
