"""PVs that are tied to one node, because their data is on it."""

from __future__ import annotations

import copy

from ..._kube.objects import Obj, annotations_of
from ..._placement import expressions_in, terms_of
from .keys import HOSTNAME
from .nodes import Nodes
from .scheduler import fitting_nodes, matching

# How the drivers of node-local storage (TopoLVM, OpenEBS, hostpath and others) end the key that names a node.
_NODE_KEY_ENDINGS = ("/hostname", "/node", "/nodename", "/nodeid")
_LOCAL_PATH_NODE = "local.path.provisioner/selected-node"


def pins_of(pv: Obj) -> list[Obj]:
    """The requirements of its affinity that name a node."""
    expressions = expressions_in(terms_of(pv))
    return [each for each in expressions if each["operator"] == "In" and each["key"].endswith(_NODE_KEY_ENDINGS)]


def pinned_nodes(pv: Obj) -> list[str]:
    return list(dict.fromkeys(value for pin in pins_of(pv) for value in pin["values"]))


def has_lost_its_node(pv: Obj, nodes: Nodes) -> bool:
    pins = pins_of(pv)
    is_listed = any(matching(pin, nodes) for pin in pins) or nodes.names.intersection(pinned_nodes(pv))
    return bool(pins and nodes.names) and not is_listed


def successor_of(pv: Obj, nodes: Nodes) -> str:
    """The one Ready node that is the same machine as the PV's dead one; empty if that is unknown."""
    machines = {nodes.machines.get(name) for name in fitting_nodes(pv, nodes)} - {None}
    same = [name for name in nodes.alive if nodes.machines.get(name) in machines]
    return same[0] if len(same) == 1 else ""


def pinned_to(pv: Obj, node: str, nodes: Nodes) -> Obj:
    """A copy that names this node, under each key as the node's own label has it."""
    result = copy.deepcopy(pv)
    for pin in pins_of(result):
        pin["values"] = [nodes.labels[node].get(pin["key"], node)]
    if HOSTNAME in (labels := result["metadata"].get("labels") or {}):
        labels[HOSTNAME] = nodes.labels[node].get(HOSTNAME, node)
    if _LOCAL_PATH_NODE in annotations_of(result):
        result["metadata"]["annotations"][_LOCAL_PATH_NODE] = node
    return result
