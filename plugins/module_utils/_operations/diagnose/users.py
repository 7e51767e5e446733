"""The workloads whose pods use claims. Pods are the bulk of a cluster, so each is cut down as it is read."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection

from ..._kube.kinds import POD, PVC
from ..._kube.objects import Obj, Ref, controller_of, is_terminating, labels_of, name_of, namespace_of, phase_of
from ..._resources.chains import UNSCHEDULED, Users
from ..._resources.workloads.templates import is_scheduled, named_claims
from .partial_view import PartialView


def users_of(view: PartialView, claims: Collection[Ref]) -> Users | None:
    def keep(pod: Obj) -> Obj | None:
        used = [Ref(PVC, namespace_of(pod), name) for name in named_claims(POD, pod)]
        wanted = [ref for ref in used if ref in claims]
        return {"claims": wanted, "workload": _workload(pod), "state": _state(pod)} if wanted else None

    namespaces = {claim.namespace for claim in claims}
    pods = view.attempt("the pods, so nor who uses each claim", lambda: view.within(POD, namespaces, keep))
    if pods is None:
        return None
    users: Users = {claim: defaultdict(Counter) for claim in claims}
    for pod in pods:
        for claim in pod["claims"]:
            users[claim][pod["workload"]][pod["state"]] += 1
    return users


def _workload(pod: Obj) -> str:
    owner = controller_of(pod)
    if owner is None:
        return f"Pod {name_of(pod)}"
    # A Deployment names each of its ReplicaSets after itself and this label, which saves reading them.
    suffix = f"-{labels_of(pod).get('pod-template-hash')}"
    if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
        return f"Deployment {owner['name'].removesuffix(suffix)}"
    return f"{owner['kind']} {owner['name']}"


def _state(pod: Obj) -> str:
    if not is_scheduled(pod):
        return UNSCHEDULED
    return "Terminating" if is_terminating(pod) else phase_of(pod)
