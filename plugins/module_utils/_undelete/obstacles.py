"""Reasons why an object would only be deleted again."""

from __future__ import annotations

import json
import shlex

from .._engine.report import Refusal
from .._kube.errors import KubeError
from .._kube.kinds import NAMESPACE
from .._kube.objects import Obj, Ref, is_terminating, owners_of, uid_of
from .._kube.view import View
from .._text import playbook_command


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
        playbook_command("unstick", namespaces=ref.namespace),
    )


def _lost_owner(view: View, ref: Ref, obj: Obj) -> Refusal | None:
    for position, reference in enumerate(owners_of(obj)):
        kind = view.kind(reference["apiVersion"], reference["kind"])
        if kind and kind.namespaced and not ref.namespace:
            continue  # The garbage collector never resolves such a reference, and so never acts on it.
        owner = kind and view.get(Ref(kind, ref.namespace if kind.namespaced else "", reference["name"]))
        exists = uid_of(owner) == reference["uid"]
        if exists and not is_terminating(owner):
            continue
        return Refusal(
            ref,
            f"Its owner {reference['kind']} {reference['name']} is {'being deleted' if exists else 'gone'}, so the "
            "garbage collector would delete it again. Remove that ownerReference, then run the same command.",
            _disown_command(ref, position, reference["uid"]),
        )
    return None


def _disown_command(ref: Ref, position: int, uid: str) -> str:
    path = f"/metadata/ownerReferences/{position}"
    patch = [{"op": "test", "path": f"{path}/uid", "value": uid}, {"op": "remove", "path": path}]
    scope = ["-n", ref.namespace] if ref.namespace else []
    return shlex.join(["kubectl", *scope, "patch", ref.kind.plural, ref.name, "--type=json", "-p", json.dumps(patch)])
