"""Every kind of manager or resource that is known: the built-in ones, and those of lifeboat_operators."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.objects import Obj
from ..._options import ManagerOptions
from ..._text import did_you_mean
from . import argo_cd, autoscalers, flux, operators
from .description import ManagerType, Role, type_among

BUILT_IN: tuple[ManagerType, ...] = (
    argo_cd.APPLICATION,
    argo_cd.APPLICATION_SET,
    autoscalers.HORIZONTAL_POD_AUTOSCALER,
    autoscalers.SCALED_OBJECT,
    flux.HELM_RELEASE,
    flux.KUSTOMIZATION,
    operators.CLOUD_NATIVE_PG,
    *operators.CLOUD_NATIVE_PG_OBJECTS,
    operators.CRUNCHY,
    operators.DATA_VOLUME,
    operators.DEPLOYMENT_CONFIG,
    *operators.ECK,
    operators.KAFKA,
    operators.KAFKA_NODE_POOL,
    operators.KAFKA_TOPIC,
    *operators.KUBEVIRT,
    *operators.PERCONA,
    *operators.PROMETHEUS,
    operators.RABBITMQ,
    *operators.RABBITMQ_OBJECTS,
    operators.ROLLOUT,
    operators.STRIMZI_POD_SET,
    operators.ZALANDO,
)

_KEYS = {
    "pause": dict,
    "proof": dict,
    "label": str,
    "stops_pods": bool,
    "identity": list,
    "before_deletion": dict,
    "pvc_annotations": dict,
}
_ABOUT_DATA = ("identity", "before_deletion", "pvc_annotations", "pvc_marks", "makes", "replicates", "pod_labels")


@dataclass(frozen=True)
class ManagerPolicy:
    """What the user has said about managers."""

    pause: bool = False
    # To go on although one is neither paused nor to be paused.
    allow: bool = False
    # Of two types for one kind, the later counts.
    types: tuple[ManagerType, ...] = BUILT_IN

    @classmethod
    def of(cls, run: Run, options: ManagerOptions) -> ManagerPolicy:
        if options.operators:
            # So that the operation can be finished by its id.
            run.journal.operation.arguments["operators"] = options.operators
        own = (_described(str(name), way) for name, way in (options.operators or {}).items())
        return cls(options.pause_managers, options.allow_managed, (*BUILT_IN, *own))


def _described(name: str, way: Any) -> ManagerType:
    """Return the user's description. Of a built-in kind, what it does not speak of stays as it is known."""
    kind, _, group = name.strip().partition(".")
    if problem := _problem(kind, group, way):
        raise BadInput(f"lifeboat_operators, {name}: {problem}")
    known = type_among(BUILT_IN, group, kind) or ManagerType("its operator", group, kind, {}, "data")
    if "pause" in way:
        find = operators.named_by_label(group, kind, way["label"].strip()) if way.get("label") else None
        role: Role = "stops" if way.get("stops_pods") else "freezes"
        own = ManagerType("its operator", group, kind, way["pause"], role, find, proof=way.get("proof"))
        known = replace(own, **{key: getattr(known, key) for key in _ABOUT_DATA})
    if "identity" in way:
        known = replace(known, identity=tuple(path.strip().removeprefix("status.") for path in way["identity"]))
    if "pvc_annotations" in way:
        known = replace(known, pvc_annotations=partial(_with_name, way["pvc_annotations"]))
    return replace(known, before_deletion=way.get("before_deletion", known.before_deletion))


def _with_name(annotations: Obj, name: str, _claim: Obj) -> dict[str, str]:
    return {key: value.replace("{name}", name) for key, value in annotations.items()}


def _problem(kind: str, group: str, way: Any) -> str:
    if not (kind and "." in group) or "/" in kind + group:
        return "write the kind with its API group and no version, such as Database.example.com."
    for key, value in way.items() if isinstance(way, dict) else ():
        if key not in _KEYS:
            return f"{key} is none of {', '.join(_KEYS)}.{did_you_mean(str(key), _KEYS)}"
        if not isinstance(value, _KEYS[key]):
            return f"{key} must be of the type {_KEYS[key].__name__}."
    if not (isinstance(way, dict) and way) or ("pause" not in way and way.keys() & {"proof", "label", "stops_pods"}):
        return "it needs a pause, which is a merge patch, such as pause: {spec: {paused: true}}."
    if way.get("label") and way.get("stops_pods"):
        return "stops_pods works only for an operator that sets owner references, which needs no label."
    if not all(isinstance(path, str) and path.strip() for path in way.get("identity", ())):
        return "identity lists fields of the status, such as [clusterId]."
    if not all(isinstance(value, str) for value in way.get("pvc_annotations", {}).values()):
        return "the values of pvc_annotations are text, so put quotes around true, false and numbers."
    problems = (_problem_of_patch(key, way[key]) for key in ("pause", "before_deletion") if key in way)
    return next(filter(None, problems), "")


def _problem_of_patch(key: str, patch: Obj) -> str:
    is_sound = patch.keys() <= {"metadata", "spec"} and all(isinstance(part, dict) for part in patch.values())
    if not (is_sound and any(patch.values())) or patch.get("metadata", {}).keys() - {"labels", "annotations"}:
        return f"{key} must set something in spec, metadata.labels or metadata.annotations, and nothing else."
    for part, values in patch.get("metadata", {}).items():
        if not isinstance(values, dict) or not all(isinstance(value, str | None) for value in values.values()):
            return f"the values of {part} are text, so put quotes around true, false and numbers."
    return ""
