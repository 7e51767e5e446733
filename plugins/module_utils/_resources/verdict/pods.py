"""What the verdict keeps of a pod. Pods are the bulk of a cluster, so each is cut down as it is read."""

from __future__ import annotations

from dataclasses import dataclass

from ..._kube.kinds import POD
from ..._kube.objects import (
    Obj,
    Ref,
    condition_of,
    controller_of,
    dig,
    finalizers_of,
    is_terminating,
    labels_of,
    name_of,
    parse_time,
    phase_of,
)
from ..chains import UNSCHEDULED
from ..topology.pods import constraints_of
from ..volumes.pairs import HOLD
from ..workloads.users import claims_of_pod

_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")


@dataclass(frozen=True, slots=True)
class Pod:
    ref: Ref
    claims: tuple[Ref, ...]
    # Such as "StatefulSet db".
    workload: str
    node: str
    phase: str
    is_terminating: bool
    # It has scheduling gates, so something holds it back on purpose.
    is_gated: bool
    # It has our finalizer.
    is_held: bool
    created: float
    # When its first container that still runs began, by the node's clock.
    started: float | None
    # Why it does not run, in the words of the scheduler or the kubelet.
    complaint: str
    constraints: Obj

    @classmethod
    def of(cls, pod: Obj) -> Pod:
        status, node = pod.get("status") or {}, dig(pod, "spec", "nodeName") or ""
        states = [
            container.get("state") or {}
            for key in ("initContainerStatuses", "containerStatuses")
            for container in status.get(key) or ()
        ]
        starts = [parse_time(time) for state in states if (time := dig(state, "running", "startedAt"))]
        return cls(
            ref=Ref.of(POD, pod),
            claims=tuple(sorted(claims_of_pod(pod), key=str)),
            workload=_workload(pod),
            node=node,
            phase=phase_of(pod),
            is_terminating=is_terminating(pod),
            is_gated=bool(dig(pod, "spec", "schedulingGates")),
            is_held=HOLD in finalizers_of(pod),
            created=parse_time(pod["metadata"]["creationTimestamp"]),
            started=min(starts, default=None),
            complaint=_kubelet_says(states) if node else dig(condition_of(pod, "PodScheduled"), "message") or "",
            constraints={} if node else constraints_of(pod["spec"]),
        )

    @property
    def is_finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_wanted(self) -> bool:
        return not (self.is_finished or self.is_terminating or self.is_gated)

    @property
    def has_mounted(self) -> bool:
        """Whether the pod has its volumes, as it does once an init container runs."""
        return self.phase == "Running" or self.started is not None

    @property
    def waits(self) -> bool:
        return self.is_wanted and (not self.has_mounted or bool(self.complaint))

    @property
    def state(self) -> str:
        if not self.node:
            return UNSCHEDULED
        return "Terminating" if self.is_terminating else self.phase


def _kubelet_says(states: list[Obj]) -> str:
    for waiting in filter(None, (state.get("waiting") for state in states)):
        if waiting.get("reason") not in (None, *_ON_ITS_WAY):
            return ": ".join(filter(None, (waiting["reason"], waiting.get("message"))))
    return ""


def _workload(pod: Obj) -> str:
    owner = controller_of(pod)
    if owner is None:
        return f"Pod {name_of(pod)}"
    # A Deployment names each of its ReplicaSets after itself and this label, which saves reading them.
    suffix = f"-{labels_of(pod).get('pod-template-hash')}"
    if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
        return f"Deployment {owner['name'].removesuffix(suffix)}"
    return f"{owner['kind']} {owner['name']}"
