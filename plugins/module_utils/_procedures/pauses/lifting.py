"""Where only an operator can stop its pods, its resource takes the place of the workloads and pods below it."""

from __future__ import annotations

from ..._engine.context import Context
from ..._engine.plan import Step
from ..._kube.access import may
from ..._kube.errors import Forbidden
from ..._kube.kinds import POD, STATEFUL_SET
from ..._kube.objects import Obj, Ref, controller_of, dig, name_of, owners_of, uid_of
from ..._kube.view import View
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.chain import Climber
from ..._resources.managers.description import ManagerType, matches
from ..._resources.workloads.templates import kind_of_owner
from ..._resources.workloads.users import WHEN_SCALED, User


def lifted(view: View, policy: ManagerPolicy, users: list[User]) -> list[User]:
    climber, result = Climber(view, policy), dict[str, User]()
    for user in users:
        found = _stopper(climber, user.ref.namespace, user.obj)
        if found is None or not _is_used(policy, *found):
            result[user.ref.uid] = user
            continue
        known, ref, obj = found
        top = result.setdefault(ref.uid, User(ref, obj))
        top.claims |= user.claims
        if known.role == "lists_pods":
            top.pods += user.pods
            stopping = set(map(name_of, top.pods))
            top.stop_by = {"spec": {"pods": [pod for pod in obj["spec"]["pods"] if name_of(pod) not in stopping]}}
        elif top.stop_by is None:
            namespace = user.ref.namespace
            top.stop_by, top.proof = known.pause_of(obj), known.proof
            top.pods = [pod for pod in view.list(POD, namespace) if _is_below(view, climber, pod, ref)]
            top.hazard = known.hazard(obj) or _deletes_pvcs(view, climber, namespace, ref)
    return list(result.values())


def proof_step(user: User) -> Step:
    def wait(context: Context) -> None:
        what = f"{user.ref} to show that it has stopped"
        context.wait(what, lambda: matches(context.client.get_same(user.ref), user.proof))

    return Step("wait", user.ref, "Wait for its operator", wait, may("get", user.ref.kind, user.ref.namespace), False)


def _is_used(policy: ManagerPolicy, known: ManagerType, _ref: Ref, obj: Obj) -> bool:
    """Tell whether this operator's resource is the way to stop its pods.

    It is so without consent too, so that the refusal says all that would stop.
    """
    if known.role == "lists_pods" or matches(obj, known.pause_of(obj)):
        return True
    return not known.idles(obj, obj) and (policy.pause or not policy.allow)


def _stopper(climber: Climber, namespace: str, obj: Obj) -> tuple[ManagerType, Ref, Obj] | None:
    for owner in owners_of(obj):
        known = climber.type_of(owner["apiVersion"].rpartition("/")[0], owner["kind"])
        if known is None or known.role in ("freezes", "scales"):
            continue
        try:
            found = climber.owner(namespace, owner)
        except Forbidden:
            return None  # The search for managers reports it.
        if found:
            return _stopper(climber, namespace, found[1]) if known.role == "relays" else (known, *found)
    return None


def _is_below(view: View, climber: Climber, obj: Obj, top: Ref) -> bool:
    namespace, owner = obj["metadata"]["namespace"], controller_of(obj)
    if owner and (kind := kind_of_owner(owner)):
        workload = view.find(Ref(kind, namespace, owner["name"]))
        return workload is not None and _is_below(view, climber, workload, top)
    found = _stopper(climber, namespace, obj)
    return found is not None and uid_of(found[2]) == top.uid


def _deletes_pvcs(view: View, climber: Climber, namespace: str, top: Ref) -> str:
    for each in view.list(STATEFUL_SET, namespace):
        if dig(each, *WHEN_SCALED) == "Delete" and _is_below(view, climber, each, top):
            return f"StatefulSet {name_of(each)} deletes its PVCs when it is scaled down. Have whenScaled set to Retain"
    return ""
