"""`node_down`: a node that is not Ready holds a PV. `node_out_of_service`: one that is Ready again is still tainted."""

from __future__ import annotations

from collections.abc import Iterator

from ...._command import Command
from ...._engine.report import Finding
from ...._kube.kinds import NODE
from ...._kube.objects import Ref
from ...._text import listed
from ...topology.local import pinned_nodes
from ...topology.nodes import OUT_OF_SERVICE, Nodes
from ...volumes.attachments import node_of
from ..advice import kubectl
from ..facts import Facts


def dead_node_findings(facts: Facts) -> Iterator[Finding]:
    nodes = facts.nodes
    if nodes is None:
        return
    if nodes.down:
        yield from _on_down_nodes(facts, nodes)
    if facts.scope.everywhere:
        for name in sorted(nodes.out_of_service & nodes.alive):
            detail = "It is Ready again, and still takes no pod because of its out-of-service taint."
            yield Finding("node_out_of_service", "warning", Ref(NODE, "", name), detail, untaint(name))


def _on_down_nodes(facts: Facts, nodes: Nodes) -> Iterator[Finding]:
    """Report each PV that is attached to a node that is not Ready, or has a pod there."""
    for pair, ref, volume in facts.volumes():
        pods = [pod for pod in facts.pods_of(pair) if not pod.is_finished]
        stranded = [pod for pod in pods if pod.node in nodes.down]
        attached = set(map(node_of, facts.attachments_of(ref))) & nodes.down
        dead = sorted(attached | {pod.node for pod in stranded})
        if not dead or (pinned_nodes(volume) and ref in facts.explained):
            continue
        others = [pod for pod in pods if pod.is_wanted and pod not in stranded]
        detail = f"Node {listed(dead)} is not Ready."
        if stranded:
            detail += f" It has not confirmed that pod {listed(pod.ref.name for pod in stranded)} stopped."
        if attached:
            detail += " The disk is still attached there, so no other node can use it (Multi-Attach)."
        step = (
            "Bring the node back. Or make sure that its machine is off, since two writers corrupt a disk, and then: "
            f"`{Command('recover', dead_nodes=','.join(dead))}`"
        )
        is_down = any(pod.waits for pod in others) or (bool(stranded) and not others)
        data = {"nodes": dead, "passing": is_down}
        yield Finding("node_down", "error" if is_down else "warning", ref, detail, step, data)


def untaint(node: str) -> str:
    return kubectl("taint", "node", node, f"{OUT_OF_SERVICE}-")
