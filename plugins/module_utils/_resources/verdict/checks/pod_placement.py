"""`placement_conflict`: each of a pod's PVs fits some node, but no node fits them all and the pod too."""

from __future__ import annotations

from collections.abc import Iterator

from ...._command import Command, NextStep
from ...._engine.report import Finding, Severity
from ...._kube.objects import Obj, Ref
from ...._placement import ZONE_KEYS
from ...._text import listed
from ...topology.nodes import Nodes
from ...topology.pods import open_nodes, selected_nodes
from ...topology.scheduler import fitting_nodes
from ...topology.zones import volume_zones
from ..advice import about, reachable_zones, sentence
from ..facts import Facts
from ..pods import Pod


def pod_placement_findings(facts: Facts) -> Iterator[Finding]:
    nodes = facts.nodes
    for pod in facts.pods or ():
        if nodes is None or pod.node or not pod.waits or facts.explained.intersection(pod.claims):
            continue
        pairs = filter(None, map(facts.pair_of, pod.claims))
        volumes = {pair.claim_ref: pair.volume for pair in pairs if pair.claim_ref and pair.volume and pair.is_bound}
        if volumes and (finding := _conflict(facts, nodes, pod, volumes)):
            yield finding


def _conflict(facts: Facts, nodes: Nodes, pod: Pod, volumes: dict[Ref, Obj]) -> Finding | None:
    fitting = {claim: fitting_nodes(volume, nodes) for claim, volume in volumes.items()}
    selected = selected_nodes(pod.constraints, nodes)
    allowed = selected & open_nodes(pod.constraints, nodes)
    common = nodes.names.intersection(*fitting.values())
    if not allowed or allowed & common:
        return None  # The PVs are not the obstacle.
    places = listed(
        f"{claim.name} in {listed(volume_zones(volumes[claim]) or sorted(names)) or 'no node'}"
        for claim, names in fitting.items()
        if names != nodes.names
    )
    step = _move(nodes, allowed, volumes, fitting)
    if not common:
        detail = f"No node can reach all the disks of pod {pod.ref.name}: {places}."
        by_hand = "Copy the data of one PVC to a disk that is where the others are."
    elif not common & selected:
        detail = f"The nodeSelector or affinity of pod {pod.ref.name} rules out the nodes of its disks: {places}."
        by_hand = "Change the pod's nodeSelector or affinity, or add a node that meets it where the disks are."
    else:
        closed = listed(sorted(common & selected))
        detail = f"Pod {pod.ref.name} has {places}, where every node is cordoned, tainted or not Ready: {closed}."
        by_hand = "Open one of those nodes to the pod, or add a node there."
        step = f"{by_hand} Or move the disk: `{step}`" if step else ""
    if isinstance(step, Command):
        detail += f" The disk of {dict(step.variables)['claims']} must move."
    if pod.complaint:
        detail += f" The scheduler says: {sentence(pod.complaint)}"
    is_passing = bool(common & selected)  # As in an upgrade of the nodes.
    severity: Severity = "warning" if is_passing and not facts.is_overdue(pod.created) else "error"
    data = about(pod.claims, passing=is_passing)
    return Finding("placement_conflict", severity, pod.ref, detail, step or by_hand, data)


def _move(
    nodes: Nodes, allowed: frozenset[str], volumes: dict[Ref, Obj], fitting: dict[Ref, frozenset[str]]
) -> NextStep:
    """Return the move that copies the least data; empty if `move` cannot do it."""
    from kubernetes.utils import parse_quantity

    choices = []
    for zone in nodes.zones:
        there = allowed & frozenset().union(*(nodes.with_value(key, [zone]) for key in ZONE_KEYS))
        movers = [claim for claim in volumes if not fitting[claim] & there]
        is_enough = there.intersection(*(fitting[claim] for claim in volumes if claim not in movers))
        if is_enough and movers and all(reachable_zones(volumes[claim], [zone]) for claim in movers):
            size = sum(parse_quantity(volumes[claim]["spec"]["capacity"]["storage"]) for claim in movers)
            choices.append((size, zone, ",".join(claim.full_name for claim in movers)))
    if not choices:
        return ""
    _, zone, claims = min(choices)
    return Command("move", claims=claims, to_zone=zone, allow_downtime=True)
