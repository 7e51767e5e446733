"""Controllers that would undo a stop, and how each is paused."""

from __future__ import annotations

import shlex

from ..._kube.errors import Forbidden
from ..._kube.kinds import HPA
from ..._kube.objects import Obj, Ref, annotations_of, controller_of, dig, labels_of
from ..._kube.view import View
from .templates import kind_of_owner

_FLUX = {"kustomize.toolkit.fluxcd.io": "kustomization", "helm.toolkit.fluxcd.io": "helmrelease"}


def managers_of(view: View, ref: Ref, *, owners_only: bool = False) -> list[str]:
    """One sentence for each manager that is not known to be paused."""
    obj = view.get(ref)
    if obj is None:
        return []
    found = (_operator(view, ref, obj), *(() if owners_only else (_argo_cd(obj), flux(obj), _keda(view, ref))))
    return [f"{ref} is managed by {text}" for text in found if text]


def autoscaler_of(view: View, ref: Ref) -> Obj | None:
    for autoscaler in view.list(HPA, ref.namespace):
        target = autoscaler["spec"]["scaleTargetRef"]
        if (target["kind"], target["name"]) == (ref.kind.name, ref.name):
            return autoscaler
    return None


def flux(obj: Obj) -> str:
    labels = labels_of(obj)
    for group, kind in _FLUX.items():
        if f"{group}/name" in labels and annotations_of(obj).get(f"{group}/reconcile") != "disabled":
            namespace = labels.get(f"{group}/namespace", "flux-system")
            command = shlex.join(["flux", "suspend", kind, labels[f"{group}/name"], "-n", namespace])
            return f"Flux. Pause it with `{command}`."
    return ""


def _operator(view: View, ref: Ref, obj: Obj) -> str:
    owner = controller_of(obj)
    if owner is None or kind_of_owner(owner):
        return ""
    kind = view.kind(owner["apiVersion"], owner["kind"])
    if kind is None:
        return ""  # Its CRD is gone, so nothing reconciles it.
    try:
        resource = view.get(Ref(kind, ref.namespace if kind.namespaced else "", owner["name"]))
    except Forbidden:
        resource = {}
    if resource is None or any(dig(resource, "spec", key) is True for key in ("paused", "pause", "suspend")):
        return ""
    return (
        f"the operator of {owner['kind']} {owner['name']}. Pause that resource (many have spec.paused), "
        "or scale the operator's Deployment to 0."
    )


def _argo_cd(obj: Obj) -> str:
    tracking = annotations_of(obj).get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
    application = tracking or labels_of(obj).get("argocd.argoproj.io/instance", "")
    writers = [entry.get("manager", "") for entry in dig(obj, "metadata", "managedFields") or []]
    if not application and not any(writer.startswith("argocd-") for writer in writers):
        return ""
    application = application or labels_of(obj).get("app.kubernetes.io/instance", "APPLICATION")
    return f"Argo CD. Pause it with `{shlex.join(['argocd', 'app', 'set', application, '--sync-policy', 'none'])}`."


def _keda(view: View, ref: Ref) -> str:
    name = labels_of(autoscaler_of(view, ref)).get("scaledobject.keda.sh/name")
    if not name:
        return ""  # KEDA removes its autoscaler while it is paused.
    words = ["kubectl", "-n", ref.namespace, "annotate", "scaledobject", name, "autoscaling.keda.sh/paused=true"]
    return f"KEDA. Pause it with `{shlex.join(words)}`."
