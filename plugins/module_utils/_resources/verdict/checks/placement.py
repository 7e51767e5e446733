"""`affinity_conflict`: no node that is alive fits a PV."""

from __future__ import annotations

from collections.abc import Iterator

from ...._command import Command, NextStep
from ...._engine.report import Finding
from ...._kube.objects import Obj
from ...._placement import ZONE
from ...topology.conflict import PlacementConflict, explain, explain_dead
from ...topology.csi import twin_to_use
from ...topology.keys import driver_of
from ...topology.local import successor_of
from ...topology.nodes import Nodes
from ...topology.zones import volume_zones
from ...volumes.pairs import Pair, volume_phase
from ..advice import reachable_zones, recover, selecting
from ..facts import Facts

_BY_HAND = {
    "driver_missing": "Install that CSI driver on the nodes.",
    "hostname_differs": "Give the node the label that the volume requires, or create the volume again with the node's.",
    "missing_label": "Give that label to the nodes that can reach the disk.",
    "wrong_value": "Add a node that meets the volume's affinity.",
}


def placement_findings(facts: Facts) -> Iterator[Finding]:
    nodes = facts.nodes
    if not nodes:
        return
    for pair, ref, volume in facts.volumes():
        if not (pair.claim or volume_phase(volume) in ("Bound", "Available")):
            continue
        if (conflict := explain(volume, nodes) or explain_dead(volume, nodes)) is None:
            continue
        pods = [pod for pod in facts.pods_of(pair) if not pod.is_finished]
        is_down = any(pod.waits or pod.node not in nodes.alive for pod in pods)
        is_needed = is_down or (facts.pods is None and pair.claim is not None)
        data = {"cause": conflict.cause, "volume_zones": [*conflict.volume_zones], "node_zones": [*conflict.node_zones]}
        detail = f"No new pod can be placed with it. {conflict.detail}"
        if twin := _twin_there(volume, nodes):
            detail += f" Its driver is {driver_of(volume)}. The nodes there run {twin}, which serves the same disks."
        step = _cure(pair, volume, conflict, nodes, is_needed, sorted({pod.node for pod in pods} & nodes.down))
        yield Finding("affinity_conflict", "error" if is_needed else "warning", ref, detail, step, data)


def _twin_there(volume: Obj, nodes: Nodes) -> str:
    """Name another driver for the PV's disk that nodes in its zones run. Nodes elsewhere may still run its own."""
    zones = volume_zones(volume)
    return twin_to_use(volume, nodes, nodes.alive & nodes.with_value(ZONE, zones) if zones else None)


def _cure(
    pair: Pair, volume: Obj, conflict: PlacementConflict, nodes: Nodes, is_needed: bool, dead: list[str]
) -> NextStep:
    if conflict.cause == "renamed_key":
        return recover(pair)
    if conflict.cause in ("node_gone", "node_down"):
        off = {"dead_nodes": ",".join(dead)} if dead else {}
        node = successor_of(volume, nodes)
        move = Command("move", **selecting(pair), to_node=node or "NODE", **off, allow_downtime=True)
        return move if node else f"Bring the node back. If another node has its disk now, name that one: `{move}`"
    if _twin_there(volume, nodes):
        return Command("move", **selecting(pair), to_csi=True, allow_downtime=True)
    if conflict.cause != "wrong_value" or set(conflict.volume_zones) & set(conflict.node_zones):
        return _BY_HAND[conflict.cause]
    if not is_needed:
        return "No pod waits for it. Before one does, add a node there, unless an autoscaler will."
    if zones := reachable_zones(volume, conflict.node_zones):
        return Command("move", **selecting(pair), to_zone=zones[0], allow_downtime=True)
    return _BY_HAND[conflict.cause]
