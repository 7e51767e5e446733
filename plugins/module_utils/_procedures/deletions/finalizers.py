"""What finalizers are for, what skipping one leaves behind, and when one may be removed."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from ..._command import Command, NextStep
from ..._kube.errors import Forbidden
from ..._kube.kinds import ATTACHMENT, NODE, POD, PV, PVC
from ..._kube.objects import (
    PV_PROTECTION,
    PVC_PROTECTION,
    Obj,
    Ref,
    condition_holds,
    dig,
    finalizers_of,
    is_terminating,
    name_of,
    uid_of,
)
from ..._kube.view import View
from ..._resources.addresses import LOAD_BALANCER_FINALIZER, addresses_of
from ..._resources.contents import Item, deleted_at
from ..._resources.operators import has_live_controller
from ..._resources.volumes.pairs import policy_of, reserved_for
from ..._resources.workloads.templates import is_finished, is_scheduled, named_claims
from ..._text import listed
from .policy import Policy

# Kubernetes' own controllers get this long, however short the grace.
CONTROL_PLANE_SECONDS = 10
# A controller that runs may be busy outside the cluster, with a last backup or a load balancer.
ATTENDED_GRACES = 10
CRD_CLEANUP = "customresourcecleanup.apiextensions.k8s.io"
ARGO_CD = "resources-finalizer.argocd.argoproj.io"
_CONTROL_PLANE = {
    PVC_PROTECTION,
    PV_PROTECTION,
    "batch.kubernetes.io/job-tracking",
    "foregroundDeletion",
    "orphan",
}
_DISK_DELETERS = {"external-provisioner.volume.kubernetes.io/finalizer", "kubernetes.io/pv-controller"}
_GUARD = re.compile(r"(disaster|delet(e|ion))-?protection|prevent-?delet|do-?not-?delete", re.IGNORECASE)
_LOAD_BALANCER = "a cloud load balancer"
_UNKNOWN = "whatever its controller made outside the cluster"
_LEAVES = (
    (LOAD_BALANCER_FINALIZER, _LOAD_BALANCER),
    (r"external-attacher/", "a disk that is still attached to its node"),
    (
        r"external-provisioner\.|kubernetes\.io/pv-controller",
        "the disk. If the provisioner is running, check that it may patch volumes",
    ),
    (r"snapshot\.storage\.kubernetes\.io", "a snapshot, or one that was never completed"),
    (
        re.escape(ARGO_CD),
        "the application's workloads running. Argo CD would delete them if it came back while this finalizer is there",
    ),
    (r"fluxcd\.io", "what Flux had applied"),
    (r"crossplane\.io|cnrm\.cloud\.google\.com|services\.k8s\.aws|azure\.com", "the cloud resource that it stands for"),
)


@dataclass(frozen=True)
class FinalizerDecision:
    """At `due`, the finalizers in `remove` count as abandoned, or else `hold` says why the object has to stay."""

    due: float
    remove: tuple[str, ...] = ()
    hold: str = ""
    # A command that helps. Without one, the way past a hold is force.
    next: NextStep = ""


def leaves(finalizer: str) -> str:
    """Say what may be left behind when this finalizer's clean-up never runs; empty if nothing."""
    if finalizer in _CONTROL_PLANE or finalizer == CRD_CLEANUP:
        return ""
    known = (text for pattern, text in _LEAVES if re.search(pattern, finalizer))
    return next(known, _UNKNOWN)


def left_by(item: Item, finalizers: Iterable[str]) -> list[str]:
    """Return what may be left behind when the object loses these finalizers, with its addresses."""
    left = list(dict.fromkeys(filter(None, map(leaves, finalizers))))
    if left and (addresses := addresses_of(item.obj)):
        left = [each for each in left if each not in (_LOAD_BALANCER, _UNKNOWN)]
        left.insert(0, f"{_LOAD_BALANCER} at {', '.join(addresses)}")
    return left


def foreign(finalizers: Iterable[str]) -> tuple[str, ...]:
    """Return the finalizers that Kubernetes does not remove by itself."""
    return tuple(name for name in finalizers if name not in _CONTROL_PLANE and name != CRD_CLEANUP)


def guarded(ref: Ref, finalizers: Iterable[str]) -> str:
    """Say why only force may remove these finalizers; empty if none of them is a guard."""
    guards = [name for name in finalizers if _GUARD.search(name)]
    return f"{ref} has the finalizer {listed(guards)}, a guard against deletion by mistake" if guards else ""


def running_users(pods: Iterable[Obj], claim: str) -> list[Obj]:
    """Return the pods that may have this PVC mounted."""
    return [pod for pod in pods if is_scheduled(pod) and not is_finished(pod) and claim in named_claims(POD, pod)]


def volume_in_use(volume: Obj, seen: View) -> str:
    """Say why neither this PV nor its VolumeAttachments may be touched; empty if they may."""
    owner = reserved_for(volume)
    if owner is None:
        return ""
    claim = seen.find(owner)
    if claim and (uid_of(claim) == owner.uid or dig(claim, "spec", "volumeName") == name_of(volume)):
        return f"is still bound to {owner}"
    users = running_users(seen.list(POD, owner.namespace), owner.name) if claim is None else []
    return f"may still be mounted by the pod {listed(map(name_of, users))}" if users else ""


def judge(item: Item, seen: View, policy: Policy, *, whole_namespace: bool = False) -> FinalizerDecision:
    """Decide which finalizers of a Terminating object may be removed, and when.

    With `whole_namespace`, everything around it is going too.
    """
    finalizers = tuple(finalizers_of(item.obj))
    since = deleted_at(item.obj)
    # The timestamp is cut to whole seconds.
    due = since + policy.grace_seconds + 1 if policy.grace_seconds else since
    patient = max(due, since + CONTROL_PLANE_SECONDS)
    if in_use := _in_use(item, seen, patient):
        return in_use
    if not finalizers:
        return FinalizerDecision(patient, hold=f"{item.ref} has no finalizer, but its API server has not removed it")
    if not policy.force and (hazard := _hazard(item, whole_namespace)):
        return FinalizerDecision(due if foreign(finalizers) and item.ref.kind != ATTACHMENT else patient, hold=hazard)
    if item.ref.kind == ATTACHMENT or not foreign(finalizers):
        return FinalizerDecision(patient, finalizers)
    attended = since + policy.grace_seconds * ATTENDED_GRACES
    if due <= seen.now() < attended and has_live_controller(seen, item.ref, item.obj):
        due = attended
    return FinalizerDecision(due, foreign(finalizers))


def _in_use(item: Item, seen: View, due: float) -> FinalizerDecision | None:
    """Return the decision for a PVC, PV or pod that may still be in use, which not even force removes; else None."""
    ref = item.ref
    if ref.kind == PVC and (users := running_users(seen.list(POD, ref.namespace), ref.name)):
        stopping = [_stops_by(pod, seen) for pod in users if is_terminating(pod)]
        hold = f"{ref} keeps its protection while the pod {listed(map(name_of, users))} uses it"
        return FinalizerDecision(max([due, *stopping]), hold=hold, next=_describe(Ref.of(POD, users[0])))
    if ref.kind == PV and (cause := volume_in_use(item.obj, seen)):
        return FinalizerDecision(due, hold=f"{ref} {cause}", next=Command("recover", volumes=ref.name))
    if ref.kind == POD and not finalizers_of(item.obj):
        pod = seen.find(ref) or item.obj
        node = dig(pod, "spec", "nodeName")
        if not _is_silent(node, seen):
            hold = f"{ref} to stop. Its node {node} is Ready, and will confirm that"
            return FinalizerDecision(_stops_by(pod, seen), hold=hold, next=_describe(ref))
        hold = (
            f"{ref} may still be running: the node {node} is not Ready, and has not confirmed that it "
            "stopped. Bring the node back, or delete the Node once its machine is off"
        )
        return FinalizerDecision(due, hold=hold, next=_describe(ref))
    return None


def _is_silent(node: str | None, seen: View) -> bool:
    try:
        return not node or not condition_holds(seen.get(Ref(NODE, "", node)), "Ready")
    except Forbidden:
        return False


def _stops_by(pod: Obj, seen: View) -> float:
    """Return the time until which to wait for a Terminating pod.

    A Ready node stops its pods in the end, also long past their grace period, so that wait never falls due.
    """
    since = deleted_at(pod) if _is_silent(dig(pod, "spec", "nodeName"), seen) else seen.now()
    return since + CONTROL_PLANE_SECONDS


def _hazard(item: Item, whole_namespace: bool) -> str:
    ref, finalizers = item.ref, finalizers_of(item.obj)
    if guard := guarded(ref, finalizers):
        return guard
    if "orphan" in finalizers and not whole_namespace and not foreign(finalizers):
        return f"{ref} was deleted so as to keep its dependents, which would go if its finalizer `orphan` were removed"
    if ref.kind == ATTACHMENT:
        error = dig(item.obj, "status", "detachError", "message") or "its attacher has not answered"
        return (
            f"{ref} is not confirmed as detached from {dig(item.obj, 'spec', 'nodeName')} ({error}), and "
            "`attached: false` is no proof. Check the disk at its provider"
        )
    if ref.kind == PV and policy_of(item.obj) != "Retain" and _DISK_DELETERS.intersection(finalizers):
        return (
            f"{ref} waits for its provisioner to delete the disk, which would be left behind. "
            "Check that the provisioner runs and may patch volumes"
        )
    return ""


def _describe(ref: Ref) -> str:
    return shlex.join(["kubectl", "-n", ref.namespace, "describe", ref.kind.resource, ref.name])
