"""Reasons why an object would only be deleted again."""

from __future__ import annotations

import json
import shlex

from ..._command import Command
from ..._engine.report import Refusal
from ..._kube.errors import KubeError
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import Obj, Ref, is_terminating, owners_of, uid_of
from ..._kube.view import View


def obstacle(view: View, ref: Ref, obj: Obj) -> Refusal | None:
    try:
        return _dying_namespace(view, ref) or _lost_owner(view, ref, obj)
    except KubeError as error:
        return Refusal(ref, f"Cannot tell whether its namespace and its owners still exist: {error}")


def _dying_namespace(view: View, ref: Ref) -> Refusal | None:
    if not ref.namespace:
        return None
    namespace = view.get(Ref(NAMESPACE, "", ref.namespace))
    if namespace and not is_terminating(namespace):
        return None
    return Refusal(
        ref,
        f"Namespace {ref.namespace} is {'being deleted' if namespace else 'gone'}, so the claim cannot stay. Let the "
        "deletion finish with the data kept, create the namespace again, and run lifeboat.k8s.recover.",
        Command("unstick", namespaces=ref.namespace),
    )


def _lost_owner(view: View, ref: Ref, obj: Obj) -> Refusal | None:
    for position, reference in enumerate(owners_of(obj)):
        if fate := _fate_of_owner(view, ref, reference):
            return Refusal(
                ref,
                f"Its owner {reference['kind']} {reference['name']} is {fate}, so the garbage collector may delete it "
                "again. Remove that ownerReference, then run the same command.",
                _disown_command(ref, position, reference["uid"]),
            )
    return None


def _fate_of_owner(view: View, ref: Ref, reference: Obj) -> str:
    """Say what has become of this owner; empty if the reference does no harm."""
    kind = view.kind(reference["apiVersion"], reference["kind"])
    if kind is None:
        return f"of a type that {reference['apiVersion']} no longer serves"
    if kind.namespaced and not ref.namespace:
        return ""  # The garbage collector never resolves such a reference, and so never acts on it.
    owner = view.get(Ref(kind, ref.namespace if kind.namespaced else "", reference["name"]))
    if uid_of(owner) != reference["uid"]:
        return "gone"
    return "being deleted" if is_terminating(owner) else ""


def _disown_command(ref: Ref, position: int, uid: str) -> str:
    path = f"/metadata/ownerReferences/{position}"
    patch = [{"op": "test", "path": f"{path}/uid", "value": uid}, {"op": "remove", "path": path}]
    scope = ["-n", ref.namespace] if ref.namespace else []
    return shlex.join(["kubectl", *scope, "patch", ref.kind.plural, ref.name, "--type=json", "-p", json.dumps(patch)])
