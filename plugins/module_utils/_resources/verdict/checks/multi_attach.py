"""`multi_attach`: pods on two healthy nodes want a PV that attaches to one."""

from __future__ import annotations

from collections.abc import Iterator

from ...._engine.report import Finding, Severity
from ...volumes.attachments import node_of
from ..advice import kubectl
from ..facts import Facts

_RECREATE = '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'


def multi_attach_findings(facts: Facts) -> Iterator[Finding]:
    for pair, ref, volume in facts.volumes():
        if ref in facts.explained or any(mode.endswith("Many") for mode in volume["spec"]["accessModes"]):
            continue
        attached = set(map(node_of, facts.attachments_of(ref)))
        placed = [pod for pod in facts.pods_of(pair) if pod.is_wanted and pod.node]
        holder = next((pod for pod in placed if pod.node in attached), None)
        waiter = next((pod for pod in placed if pod.node not in attached and not pod.has_mounted), None)
        if holder is None or waiter is None:
            continue
        detail = (
            f"Multi-Attach: pod {waiter.ref.name} waits on {waiter.node}, while pod {holder.ref.name} has the disk on "
            f"{holder.node}. The PV attaches to one node at a time."
        )
        step = "Give each pod a PVC of its own, or keep them on one node with a pod affinity."
        kind, _, name = waiter.workload.partition(" ")
        generations = {pod.ref.name.rpartition("-")[0] for pod in (holder, waiter)}
        if kind == "Deployment" and holder.workload == waiter.workload and len(generations) > 1:
            detail += " This rolling update cannot end: the old pod must stop first."
            words = ("patch", "deployment", name, "--type=merge", "-p", _RECREATE)
            step = kubectl(*words, namespace=waiter.ref.namespace)
        severity: Severity = "error" if facts.is_overdue(waiter.created) else "warning"
        yield Finding("multi_attach", severity, ref, detail, step, {"passing": True})
