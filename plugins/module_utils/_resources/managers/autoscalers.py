"""HorizontalPodAutoscalers, and KEDA's ScaledObjects."""

from __future__ import annotations

from collections.abc import Iterator

from ..._kube.errors import Forbidden
from ..._kube.kinds import HPA, Kind
from ..._kube.objects import Obj, Ref, annotations_of, condition_holds, dig, labels_of, name_of, namespace_of
from ..._kube.view import View
from .description import ManagerType, OutOfReach, annotated, with_condition

_KEDA_LABEL = "scaledobject.keda.sh/name"
_PAUSED, _PAUSED_REPLICAS = "autoscaling.keda.sh/paused", "autoscaling.keda.sh/paused-replicas"


def autoscaler_of(view: View, ref: Ref) -> Obj | None:
    return next(_aimed_at(view, HPA, ref), None)


def _aimed_at(view: View, kind: Kind, ref: Ref) -> Iterator[Obj]:
    for autoscaler in view.list(kind, ref.namespace):
        target = dig(autoscaler, "spec", "scaleTargetRef") or {}
        group = (target.get("apiVersion") or "apps/v1").rpartition("/")[0]
        if (group, target.get("kind") or "Deployment", target.get("name")) == (ref.kind.group, ref.kind.name, ref.name):
            yield autoscaler


def _can_scale(obj: Obj) -> bool:
    """By the fields that the scale subresources of workloads and operators stand for."""
    return any(isinstance(dig(obj, "spec", key), int) for key in ("replicas", "instances", "shards", "count", "size"))


def _autoscalers_from_zero(view: View, ref: Ref, obj: Obj) -> Iterator[Ref]:
    """Any other stands still once its target is at 0."""
    for autoscaler in _aimed_at(view, HPA, ref) if _can_scale(obj) else ():
        if autoscaler["spec"].get("minReplicas") == 0 and _KEDA_LABEL not in labels_of(autoscaler):
            yield Ref.of(HPA, autoscaler)


def _scaled_objects(view: View, ref: Ref, obj: Obj) -> Iterator[Ref | OutOfReach]:
    if not (_can_scale(obj) and (kind := view.kind_in("keda.sh", "ScaledObject"))):
        return
    try:
        yield from (Ref.of(kind, each) for each in _aimed_at(view, kind, ref))
    except Forbidden:
        # KEDA keeps an HPA for as long as it is not paused.
        if name := labels_of(autoscaler_of(view, ref)).get(_KEDA_LABEL):
            yield OutOfReach(f"KEDA's ScaledObject {name}, and this account may not list {kind.resource}")


def _holds_no_replicas(scaled_object: Obj, _managed: Obj) -> bool:
    annotations = annotations_of(scaled_object)
    if _PAUSED_REPLICAS in annotations:
        return annotations[_PAUSED_REPLICAS] == "0"
    return annotations.get(_PAUSED, "").lower() == "true"


def _own_autoscaler(scaled_object: Obj) -> Ref:
    name = dig(scaled_object, "status", "hpaName") or f"keda-hpa-{name_of(scaled_object)}"
    return Ref(HPA, namespace_of(scaled_object), name)


def _hold_still(autoscaler: Obj) -> Obj:
    """One that has itself scaled to 0 would start a pod for a higher minimum, so it is forbidden to scale up."""
    if not condition_holds(autoscaler, "ScaledToZero"):
        return {"spec": {"minReplicas": 1}}
    if dig(autoscaler, "spec", "behavior"):
        return {"spec": {"behavior": {"scaleUp": {"selectPolicy": "Disabled"}}}}
    # With all that the server would add by default, so that the pause reads back as it was written.
    policies = [{"type": "Percent", "value": 100, "periodSeconds": 15}]
    up = {"selectPolicy": "Disabled", "stabilizationWindowSeconds": 0, "policies": policies}
    return {"spec": {"behavior": {"scaleUp": up, "scaleDown": {"selectPolicy": "Max", "policies": policies}}}}


HORIZONTAL_POD_AUTOSCALER = ManagerType(
    "Kubernetes", HPA.group, HPA.name, _hold_still, "scales", find=_autoscalers_from_zero
)
SCALED_OBJECT = ManagerType(
    "KEDA",
    "keda.sh",
    "ScaledObject",
    annotated({_PAUSED: "true", _PAUSED_REPLICAS: None}),
    "scales",
    find=_scaled_objects,
    is_idle=_holds_no_replicas,
    # A pause in one direction sets the condition too, but keeps the HPA.
    proof=with_condition("Paused"),
    drops=_own_autoscaler,
)
