"""The StorageClass and the node with which a restored disk is provisioned."""

from __future__ import annotations

from ...._errors import BadInput, LifeboatError
from ...._kube.kinds import CSI_NODE, NODE, STORAGE_CLASS
from ...._kube.objects import Obj, Ref, annotations_of, dig, name_of
from ...._kube.view import View
from ...._placement import ZONE_KEYS
from ...._text import listed, split_list
from ...topology.nodes import Nodes
from ...topology.pods import allowed_nodes, selected_nodes
from ...workloads.users import pods_using

_DEFAULT = "storageclass.kubernetes.io/is-default-class"


def storage_class_for(seen: View, volume: Obj) -> Obj:
    """The PV's own, else its driver's default or only one."""
    driver, name = volume["spec"]["csi"]["driver"], volume["spec"].get("storageClassName")
    own = [each for each in seen.list(STORAGE_CLASS) if each["provisioner"] == driver]
    best = [each for each in own if name_of(each) == name]
    best = best or [each for each in own if annotations_of(each).get(_DEFAULT) == "true"] or own
    if len(best) == 1:
        return best[0]
    remedy = f"Create the class {name}" if name else "Make one the default"
    raise LifeboatError(
        f"Only a StorageClass of {driver} can make a disk from a VolumeSnapshot, and the PV has none of its own. "
        f"{remedy}, and run again. The driver has: {listed(map(name_of, own)) or 'none'}."
    )


def nodes_in(seen: View, zone: str) -> frozenset[str]:
    nodes, zones = Nodes(seen.list(NODE)), split_list(zone)
    keys = {key for labels in nodes.labels.values() for key in labels if key in ZONE_KEYS or key.endswith("/zone")}
    if found := frozenset().union(*(nodes.with_value(key, zones) for key in keys)):
        return found
    raise BadInput(f"No node is in zone {zone}. The nodes are in {listed(nodes.zones) or 'none'}.")


def node_for(seen: View, volume: Obj, claim: Ref, storage_class: Obj, zone: str) -> str:
    """As the scheduler would choose for the first consumer. Empty where the disk's place does not matter."""
    affinity = dig(volume, "spec", "nodeAffinity", "required")
    if not (zone or affinity or storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"):
        return ""
    nodes, driver = Nodes(seen.list(NODE), seen.list(CSI_NODE)), storage_class["provisioner"]
    fitting = nodes.with_driver(driver) & nodes.alive & (nodes_in(seen, zone) if zone else nodes.names)
    terms = [
        {"matchExpressions": [{**each, "operator": "In"} for each in term["matchLabelExpressions"]]}
        for term in storage_class.get("allowedTopologies") or ()
    ]
    if terms:
        fitting &= _meeting({"nodeSelectorTerms": terms}, nodes)
    if not fitting:
        where = f" in zone {zone}" if zone else ""
        raise LifeboatError(f"No Ready node{where} runs {driver} and fits the StorageClass {name_of(storage_class)}.")
    pods = [pod["spec"] for pod in pods_using(seen, {claim})]
    # First where the old disk is: some drivers can restore only there, and the pods' other disks are there too.
    preferences = [_meeting(affinity, nodes)] if affinity else []
    preferences += [allowed_nodes(pod, nodes) for pod in pods or [{}]]
    for preferred in (*preferences, frozenset(pod.get("nodeName", "") for pod in pods)):
        fitting = fitting & preferred or fitting
    return min(fitting)


def _meeting(selector: Obj, nodes: Nodes) -> frozenset[str]:
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}}
    return selected_nodes({"affinity": affinity}, nodes)
