"""Pods that are down for a cause that no other check knows, in the words of whoever holds them back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...._engine.report import Finding
from ...._kube.objects import Ref
from ..advice import about, sentence
from ..demand import Demand
from ..facts import Facts
from ..pods import Pod

_MOUNT_FAILURES = ("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox")
_FOR_THE_SCHEDULER = {
    "exceed max volume count": (
        "attach_limit",
        "The nodes can attach no more disks. Add a node, or one of a type that takes more.",
    ),
    "enough free storage": ("pod_unschedulable", "Free or add capacity in the storage pool."),
    "available persistent volumes to bind": (
        "pod_unschedulable",
        "Create a PV of its class on a node that it may use.",
    ),
    "": ("pod_unschedulable", "Add a node that meets what the scheduler names, or ask for less in the pod."),
}


def symptom_findings(facts: Facts) -> Iterator[Finding]:
    for pod in facts.pods or ():
        if pod.waits and facts.explained.isdisjoint(pod.claims) and (finding := _held_back(facts, pod)):
            yield finding
    by_workload: dict[Ref, list[Demand]] = defaultdict(list)
    for demand in facts.unmet_demands:
        if demand.claim not in facts.explained:
            by_workload[demand.workload].append(demand)
    for workload, demands in by_workload.items():
        if said := demands[0].refusal or _last_refusal(facts, workload, demands):
            detail = f"{workload.kind.name} {workload.name} cannot create its pod: {sentence(said)}"
            step = "Change the pod template, or the policy or quota that refuses it. The controller then tries again."
            data = about((demand.claim for demand in demands), passing=True)
            yield Finding("pod_refused", "error", workload, detail, step, data)


def _last_refusal(facts: Facts, workload: Ref, demands: list[Demand]) -> str:
    """Return the message of the workload's latest FailedCreate event, or nothing while a pod of it stops.

    An event stays for an hour. While a pod is still stopping, its successor more likely waits for that.
    """
    name = f"{workload.kind.name} {workload.name}"
    pods = (pod for demand in demands for pod in facts.pods_naming(demand.claim))
    if any(pod.is_terminating and pod.workload == name for pod in pods):
        return ""
    return facts.said_of(workload, ("FailedCreate",))


def _held_back(facts: Facts, pod: Pod) -> Finding | None:
    is_overdue = facts.is_overdue(pod.created)
    said = pod.complaint or (facts.said_of(pod.ref, _MOUNT_FAILURES) if pod.node else "")
    if not (said or is_overdue):
        return None
    if pod.node:
        code, step = "pod_not_running", f"Mend what the kubelet names, on node {pod.node} or in the pod's spec."
        detail = f"Pod {pod.ref.name} does not run on {pod.node}: {sentence(said or 'the kubelet gives no cause')}"
    else:
        code, step = next(found for words, found in _FOR_THE_SCHEDULER.items() if words in said)
        detail = f"Pod {pod.ref.name} has no node. The scheduler says: {sentence(said or 'nothing; see that it runs')}"
    return Finding(code, "error" if is_overdue else "warning", pod.ref, detail, step, about(pod.claims, passing=True))
