"""Nodes whose machines the user knows to be off: what they hold, and every reason not to free them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress

from ..._command import Command
from ..._engine.entry import Operation
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._kube.kinds import ATTACHMENT, NODE, POD, PV, PVC
from ..._kube.objects import (
    Obj,
    Ref,
    annotations_of,
    condition_holds,
    condition_of,
    dig,
    is_terminating,
    name_of,
    parse_time,
)
from ..._kube.view import View
from ..._resources.volumes.attachments import node_of, volume_of
from ..._resources.volumes.pairs import reserved_for
from ..._resources.workloads.ephemeral import is_ephemeral
from ..._resources.workloads.templates import is_finished
from ..._resources.workloads.users import claims_of_pod
from ..._text import did_you_mean, listed, split_list
from ..pauses.stop import Stop
from .goal import Goal, Refused
from .survey import Survey

# Written with the taint. Once the node has let go, nothing else tells a later run which PVCs to see through.
HELD_CLAIMS = "lifeboat.k8s/held-claims"


def node_names(typed: Iterable[str] | None) -> frozenset[str]:
    """Also as `kubectl get nodes -o name` prints them."""
    return frozenset(name.removeprefix("node/") for name in split_list(typed))


def claims_held(seen: Observation, names: Iterable[str]) -> frozenset[Ref]:
    """What naming these nodes selects: the PVCs that they hold, or held when they were freed."""
    nodes = [node for name in names if (node := seen.find(Ref(NODE, "", name))) and not condition_holds(node, "Ready")]
    claims = {claim for node in nodes for claim in claims_on(seen, name_of(node))}
    entries = (entry for operation in seen.unfinished.operations for entry in operation.entries)
    in_repair = {ref for entry in entries if entry.state == "open" for ref in entry.subjects}
    earlier = (claim for node in nodes for claim in _remembered(node))
    return frozenset(claims.union(claim for claim in earlier if claim in in_repair or seen.find(claim)))


def claims_on(seen: View, node: str) -> set[Ref]:
    """The PVCs that the node holds, by a pod or by an attachment, but for ephemeral ones."""
    attached = (volume_of(each) for each in seen.list(ATTACHMENT) if node_of(each) == node)
    claims = {reserved_for(seen.find(Ref(PV, "", name))) for name in attached}
    claims |= {claim for pod in pods_on(seen, node) for claim in claims_of_pod(pod)}
    return {claim for claim in claims if claim and (found := seen.find(claim)) and not is_ephemeral(found)}


def pods_on(seen: View, node: str) -> list[Obj]:
    return [pod for pod in seen.list(POD) if pod["spec"].get("nodeName") == node]


def remember(node: Obj, claims: Iterable[Ref]) -> None:
    names = sorted(claim.full_name for claim in {*claims, *_remembered(node)})
    if len(names) > len(_remembered(node)):
        held = json.dumps({"down_since": _down_since(node), "claims": names})
        node["metadata"].setdefault("annotations", {})[HELD_CLAIMS] = held


def _remembered(node: Obj) -> list[Ref]:
    """Nothing from an earlier time that it was down."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        held = json.loads(annotations_of(node)[HELD_CLAIMS])
        if held["down_since"] == _down_since(node):
            return [Ref(PVC, namespace, name) for namespace, name in (each.split("/") for each in held["claims"])]
    return []


def _down_since(node: Obj) -> str:
    return str(dig(condition_of(node, "Ready"), "lastTransitionTime") or "")


def still_dead(seen: View, operation: Operation) -> frozenset[str]:
    """The nodes that an operation was told are off, but for those that have been Ready since."""
    nodes = (seen.find(Ref(NODE, "", name)) for name in node_names(operation.arguments.get("dead_nodes")))
    down = (node for node in nodes if node and not condition_holds(node, "Ready") and _down_since(node))
    return frozenset(name_of(node) for node in down if parse_time(_down_since(node)) <= parse_time(operation.started))


def contradicted(survey: Survey) -> list[Refusal]:
    """For each named node that the cluster does not show as down."""
    refusals = []
    for name in sorted(survey.request.dead_nodes):
        ref = Ref(NODE, "", name)
        if (node := survey.seen.find(ref)) is None:
            near = did_you_mean(name, map(name_of, survey.seen.list(NODE)))
            step = "Leave it out: Kubernetes frees the pods of a Node that has been deleted."
            refusals.append(Refusal(ref, f"There is no such node.{near}", step))
        elif condition_holds(node, "Ready"):
            detail = "It is Ready, so its machine is on, and its pods may be writing. Nothing was done to it."
            refusals.append(Refusal(ref, detail, f"To empty a node that works: `kubectl drain {name}`"))
    return refusals


def unsafe_to_free(survey: Survey, goals: list[Goal]) -> list[Refusal]:
    """The taint evicts every pod of a node, and a PVC that is being deleted goes with its last pod."""
    renewed, refusals = {goal.pair.claim_ref for goal in goals if goal.holder_must_go}, []
    for name in sorted(survey.request.dead_nodes):
        going = (claim for claim in claims_on(survey.seen, name) if is_terminating(survey.seen.find(claim)))
        if lost := sorted((claim for claim in going if claim not in renewed), key=str):
            detail = (
                f"Evicting its pods would let go of {listed(lost)}, which is being deleted and is not repaired in "
                "this run. Select it too, and allow downtime, or see its own refusal."
            )
            command = Command("recover", dead_nodes=name, allow_downtime=True)
            refusals.append(Refusal(Ref(NODE, "", name), detail, command))
    return refusals


def require_that_pods_can_stop(survey: Survey, stop: Stop) -> None:
    hosts = {pod["spec"].get("nodeName") for pod in stop.pods if not (is_finished(pod) or has_stopped(pod))}
    nodes = (survey.seen.read(Ref(NODE, "", host)) for host in hosts - survey.request.dead_nodes if host)
    if silent := sorted(name_of(node) for node in nodes if node and not condition_holds(node, "Ready")):
        detail = f"Its pod is on {listed(silent)}, which is not Ready, and so cannot confirm that the pod has stopped."
        raise Refused(detail, if_it_is_off(silent))


def if_it_is_off(nodes: list[str]) -> str:
    return f"make sure that the machine is off, and then the same command with -e lifeboat_dead_nodes={','.join(nodes)}"


def has_stopped(pod: Obj) -> bool:
    """Only a finalizer keeps it."""
    return bool(dig(pod, "metadata", "deletionGracePeriodSeconds") == 0)
