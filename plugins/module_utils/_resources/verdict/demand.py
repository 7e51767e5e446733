"""How many pods each workload wants on each PVC. A pod that was never created shows nowhere else."""

from __future__ import annotations

from dataclasses import dataclass

from ..._kube.kinds import (
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    PVC,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    STATEFUL_SET,
    Kind,
)
from ..._kube.objects import Obj, Ref, condition_holds, condition_of, controller_of, dig, is_terminating, name_of
from ..workloads.templates import named_claims
from ..workloads.users import replicas_of

POD_MAKERS = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB, REPLICA_SET, REPLICATION_CONTROLLER)
# A StatefulSet makes its pods in order, so replicas past the next few say nothing new.
_MOST_AHEAD = 1000


@dataclass(frozen=True, slots=True)
class Demand:
    workload: Ref
    claim: Ref
    pods: int
    # What admission answered, where the workload's status has it.
    refusal: str
    # What the StatefulSet's template asks for, if the PVC comes from one.
    size: str = ""


def demands_of(kind: Kind, workload: Obj) -> list[Demand]:
    is_deployed = kind == REPLICA_SET and dig(controller_of(workload), "kind") == "Deployment"
    wanted = 0 if is_deployed or is_terminating(workload) else _wanted(kind, workload)
    if not wanted:
        return []
    ref = Ref.of(kind, workload)
    failure = condition_of(workload, "ReplicaFailure") if condition_holds(workload, "ReplicaFailure") else None
    counts = dict.fromkeys(sorted(named_claims(kind, workload)), wanted)
    first = dig(workload, "spec", "ordinals", "start") or 0
    ordinals = range(first, first + min(wanted, (dig(workload, "status", "replicas") or 0) + _MOST_AHEAD))
    sizes: dict[str, str] = {}
    for template in dig(workload, "spec", "volumeClaimTemplates") or ():
        counts.pop(_shadowed(workload, name_of(template)), None)
        size = dig(template, "spec", "resources", "requests", "storage") or ""
        sizes |= {f"{name_of(template)}-{ref.name}-{ordinal}": size for ordinal in ordinals}
    refusal = dig(failure, "message") or ""
    return [
        Demand(ref, Ref(PVC, ref.namespace, name), pods, refusal, sizes.get(name, ""))
        for name, pods in (counts | dict.fromkeys(sizes, 1)).items()
    ]


def _shadowed(stateful_set: Obj, template: str) -> str:
    """Name the PVC of the pod's volume that this volumeClaimTemplate replaces, by having the same name."""
    volumes = dig(stateful_set, "spec", "template", "spec", "volumes") or ()
    return next((dig(each, "persistentVolumeClaim", "claimName") for each in volumes if each["name"] == template), "")


def _wanted(kind: Kind, workload: Obj) -> int:
    status = workload.get("status") or {}
    if kind == DAEMON_SET:
        is_stale = status.get("observedGeneration", 0) < workload["metadata"]["generation"]
        return max(int(status.get("desiredNumberScheduled", 0)), int(is_stale))
    if kind == JOB:
        has_begun = any(status.get(key) for key in ("succeeded", "failed")) or condition_holds(workload, "Failed")
        return int(not has_begun and not dig(workload, "spec", "suspend") and dig(workload, "spec", "parallelism") != 0)
    return replicas_of(workload)
