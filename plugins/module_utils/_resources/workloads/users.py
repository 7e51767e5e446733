"""Who uses a claim: the pods that name it, and whatever would start such pods."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._engine.entry import Entry
from ..._kube.kinds import CRON_JOB, DEPLOYMENT, JOB, POD, PVC, REPLICA_SET, STATEFUL_SET, Kind
from ..._kube.objects import Obj, Ref, condition_holds, controller_of, dig, is_terminating, uid_of
from ..._kube.view import View
from .secrets import secrets_in
from .templates import WORKLOAD_KINDS, claims_among, is_finished, kind_of_owner, named_claims, ordinal_of, pod_spec_path

WHEN_SCALED = ("spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")


@dataclass
class User:
    """Something to stop: a workload, or a pod that no built-in workload controls."""

    ref: Ref
    obj: Obj
    claims: set[Ref] = field(default_factory=set)
    # All of its pods, and the uids that they name as their controller.
    pods: list[Obj] = field(default_factory=list)
    controller_uids: set[str] = field(default_factory=set)
    # For an operator's resource: the merge patch that has the operator stop `pods`, and any reason not to send it.
    stop_by: Obj | None = None
    hazard: str = ""
    # What it matches once the operator has stopped them all.
    proof: Obj | None = None


def pods_using(view: View, claims: set[Ref]) -> list[Obj]:
    using = (pod for claim in sorted(claims, key=str) for pod in view.index(POD, claim.namespace, claims_of_pod)[claim])
    return list({uid_of(pod): pod for pod in using}.values())


def is_in_service(view: View, claims: set[Ref]) -> bool:
    """Tell whether a pod that uses one of these PVCs is Ready."""
    return any(condition_holds(pod, "Ready") and not is_terminating(pod) for pod in pods_using(view, claims))


def secrets_used_by(kind: Kind, workload: Obj) -> set[str]:
    return set(secrets_in(dig(workload, *pod_spec_path(kind)) or {}))


def claims_of_pod(pod: Obj) -> set[Ref]:
    return {Ref(PVC, pod["metadata"]["namespace"], name) for name in named_claims(POD, pod)}


def users_of(view: View, claims: set[Ref], paused: list[Entry]) -> list[User]:
    """With those that the open entries say we have stopped. CronJobs come first, to be stopped before their Jobs."""
    users: list[User] = []
    for namespace in sorted({claim.namespace for claim in claims}):
        users += _workloads_in(view, namespace, {claim.name for claim in claims if claim.namespace == namespace})
    earlier = {entry.subjects[0].uid: entry.subjects[1:] for entry in paused}
    for user in users:
        user.claims |= claims.intersection(earlier.get(user.ref.uid, ()))
    users = [user for user in users if user.claims and not is_terminating(user.obj)]
    return sorted(users, key=lambda user: (user.ref.kind != CRON_JOB, str(user.ref)))


def replicas_of(workload: Obj) -> int:
    return int(workload["spec"].get("replicas", 1))


def position_of(claim: str, stateful_set: Obj) -> int | None:
    """How many of the set's replicas come before the one that has this claim."""
    ordinal = ordinal_of(claim, stateful_set)
    return None if ordinal is None else ordinal - int(dig(stateful_set, "spec", "ordinals", "start") or 0)


def _workloads_in(view: View, namespace: str, names: set[str]) -> list[User]:
    kinds = (kind for kind in WORKLOAD_KINDS if kind != POD)
    workloads = {uid_of(obj): (kind, obj) for kind in kinds for obj in view.list(kind, namespace)}
    users: dict[str, User] = {}
    for uid, (kind, obj) in workloads.items():
        top = _stoppable(uid, workloads)
        user = users.setdefault(top, User(Ref.of(*workloads[top]), workloads[top][1]))
        user.controller_uids.add(uid)
        if top == uid:
            user.claims |= {Ref(PVC, namespace, name) for name in _claims_it_would_use(names, kind, obj)}
    for pod in view.list(POD, namespace):
        controller = controller_of(pod)
        if controller and controller["uid"] in workloads:
            user = users[_stoppable(controller["uid"], workloads)]
        elif is_finished(pod) or is_terminating(pod) or (controller and kind_of_owner(controller)):
            continue  # It is on its way out, or is deleted as a leftover.
        else:
            user = users[uid_of(pod)] = User(Ref.of(POD, pod), pod)
        user.pods.append(pod)
        if not is_finished(pod):
            user.claims |= {Ref(PVC, namespace, name) for name in named_claims(POD, pod) & names}
    return list(users.values())


def _stoppable(uid: str, workloads: dict[str, tuple[Kind, Obj]]) -> str:
    """A Deployment is stopped in place of its ReplicaSets."""
    kind, obj = workloads[uid]
    owner = dig(controller_of(obj), "uid")
    return str(owner) if kind == REPLICA_SET and owner in workloads and workloads[owner][0] == DEPLOYMENT else uid


def _claims_it_would_use(names: set[str], kind: Kind, workload: Obj) -> set[str]:
    if kind == JOB and (condition_holds(workload, "Complete") or condition_holds(workload, "Failed")):
        return set()
    claims = claims_among(names, kind, workload)
    if kind != STATEFUL_SET:
        return claims
    return {name for name in claims if 0 <= (position_of(name, workload) or 0) < replicas_of(workload)}
