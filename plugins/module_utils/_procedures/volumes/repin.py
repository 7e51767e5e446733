"""Pin a local PV to another node, which the user says has its data. Nothing is copied."""

from __future__ import annotations

from ..._command import Command
from ..._resources.topology.local import pinned_nodes, pinned_to
from ..._resources.topology.scheduler import fitting_nodes
from ..._resources.workloads.templates import is_finished
from ..._resources.workloads.users import pods_using
from ..._text import did_you_mean, listed
from .changes import mark
from .goal import Goal, Refused
from .survey import Survey, Target


def repin(survey: Survey, target: Target, goal: Goal) -> None:
    """A PV that was not named is taken only if its own node is gone or down."""
    volume, nodes, node = goal.new_volume, survey.nodes, goal.desired.to_node
    if not (target.named or survey.is_stranded(volume)):
        return
    if not pinned_nodes(volume):
        raise Refused(
            "It is tied to no node, so lifeboat_to_node means nothing for it. For a zone, set lifeboat_to_zone."
        )
    if node not in nodes.names:
        raise Refused(f"There is no node {node}.{did_you_mean(node, nodes.names)}")
    if fitting_nodes(volume, nodes) == {node}:
        return
    if node not in nodes.alive:
        raise Refused(f"Node {node} is not Ready. Run again when it is.")
    if not target.named and len(homes := _stranded_homes(survey)) > 1:
        raise Refused(
            f"The selection has PVs of several lost nodes ({listed(homes)}), and {node} has the data of one at most. "
            "Name the PVCs in lifeboat_claims."
        )
    manifest = pinned_to(volume, node, nodes)
    if node not in fitting_nodes(manifest, nodes):
        raise Refused(f"Node {node} does not meet the rest of its affinity, or lacks the label that names its node.")
    claims = {goal.pair.claim_ref} if goal.pair.claim_ref else set()
    hosts = {pod["spec"].get("nodeName") for pod in pods_using(survey.seen, claims) if not is_finished(pod)}
    if silent := sorted(hosts & nodes.down - survey.request.dead_nodes):
        raise Refused(
            f"Its pod is on {listed(silent)}, which is not Ready and may still be writing. Make sure that it is off.",
            Command("move", volumes=goal.volume_ref.name, to_node=node, dead_nodes=",".join(silent)),
        )
    mark(goal, "affinity", manifest, offline=bool(hosts & nodes.alive))


def _stranded_homes(survey: Survey) -> list[str]:
    volumes = (target.pair.volume for target in survey.targets if target.pair.volume and target.pair.claim)
    return sorted({name for volume in volumes if survey.is_stranded(volume) for name in pinned_nodes(volume)})
