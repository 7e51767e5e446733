"""Where the scheduler lets a pod go, volumes apart: its NodeAffinity, TaintToleration and NodeUnschedulable plugins."""

from __future__ import annotations

from ..._kube.objects import Obj, dig
from .nodes import Nodes
from .scheduler import matching

_REQUIRED = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")


def constraints_of(pod_spec: Obj) -> Obj:
    """As much of a pod's spec as the functions below read."""
    return {key: pod_spec[key] for key in ("nodeSelector", "affinity", "tolerations") if pod_spec.get(key)}


def selected_nodes(pod_spec: Obj, nodes: Nodes) -> frozenset[str]:
    """Those that meet its nodeSelector and its required node affinity."""
    wanted = (nodes.with_value(key, [value]) for key, value in (pod_spec.get("nodeSelector") or {}).items())
    selected = nodes.names.intersection(*wanted)
    required = dig(pod_spec, *_REQUIRED)
    if required is None:
        return selected
    return selected & frozenset().union(*(_meeting(term, nodes) for term in required["nodeSelectorTerms"]))


def open_nodes(pod_spec: Obj, nodes: Nodes) -> frozenset[str]:
    """Those that are alive, and whose taints and cordon it tolerates."""
    tolerations = pod_spec.get("tolerations") or ()
    closed = {
        name
        for name, taints in nodes.taints.items()
        if not all(any(_tolerates(toleration, taint) for toleration in tolerations) for taint in taints)
    }
    return nodes.alive - closed


def allowed_nodes(pod_spec: Obj, nodes: Nodes) -> frozenset[str]:
    return selected_nodes(pod_spec, nodes) & open_nodes(pod_spec, nodes)


def _meeting(term: Obj, nodes: Nodes) -> frozenset[str]:
    allowed = [matching(expression, nodes) for expression in term.get("matchExpressions") or ()]
    for field in term.get("matchFields") or ():
        named = nodes.names.intersection(field["values"])
        allowed.append(named if field["operator"] == "In" else nodes.names - named)
    return nodes.names.intersection(*allowed) if allowed else frozenset()


def _tolerates(toleration: Obj, taint: Obj) -> bool:
    if toleration.get("effect") not in (None, "", taint["effect"]):
        return False
    if toleration.get("key") not in (None, "", taint["key"]):
        return False
    operator, own, value = toleration.get("operator"), toleration.get("value", ""), taint.get("value", "")
    if operator in ("Lt", "Gt"):
        try:
            return int(value) < int(own) if operator == "Lt" else int(value) > int(own)
        except ValueError:
            return False
    return operator == "Exists" or bool(own == value)
