"""Every kind of manager that can be paused: the built-in ones, and those of lifeboat_operators."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..._engine.run import Run
from ..._errors import BadInput
from ..._options import ManagerOptions
from ..._text import did_you_mean
from . import argo_cd, autoscalers, flux, operators
from .description import ManagerType, Role

BUILT_IN: tuple[ManagerType, ...] = (
    argo_cd.APPLICATION,
    argo_cd.APPLICATION_SET,
    autoscalers.HORIZONTAL_POD_AUTOSCALER,
    autoscalers.SCALED_OBJECT,
    flux.HELM_RELEASE,
    flux.KUSTOMIZATION,
    operators.CLOUD_NATIVE_PG,
    operators.CRUNCHY,
    operators.DEPLOYMENT_CONFIG,
    *operators.ECK,
    operators.KAFKA,
    *operators.KUBEVIRT,
    *operators.PERCONA,
    *operators.PROMETHEUS,
    operators.RABBITMQ,
    operators.ROLLOUT,
    operators.STRIMZI_POD_SET,
    operators.ZALANDO,
)

_KEYS = {"pause": dict, "proof": dict, "label": str, "stops_pods": bool}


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
    kind, _, group = name.strip().partition(".")
    if problem := _problem(kind, group, way):
        raise BadInput(f"lifeboat_operators, {name}: {problem}")
    find = operators.named_by_label(group, kind, way["label"].strip()) if way.get("label") else None
    role: Role = "stops" if way.get("stops_pods") else "freezes"
    return ManagerType("its operator", group, kind, way["pause"], role, find, proof=way.get("proof"))


def _problem(kind: str, group: str, way: Any) -> str:
    if not (kind and "." in group) or "/" in kind + group:
        return "write the kind with its API group and no version, such as Database.example.com."
    if not isinstance(way, dict) or "pause" not in way:
        return "it needs a pause, which is a merge patch, such as pause: {spec: {paused: true}}."
    for key, value in way.items():
        if key not in _KEYS:
            return f"{key} is none of {', '.join(_KEYS)}.{did_you_mean(str(key), _KEYS)}"
        if not isinstance(value, _KEYS[key]):
            return f"{key} must be of the type {_KEYS[key].__name__}."
    if way.get("label") and way.get("stops_pods"):
        return "stops_pods works only for an operator that sets owner references, which needs no label."
    pause = way["pause"]
    is_sound = pause.keys() <= {"metadata", "spec"} and all(isinstance(part, dict) for part in pause.values())
    if not (is_sound and any(pause.values())) or pause.get("metadata", {}).keys() - {"labels", "annotations"}:
        return "pause must set something in spec, metadata.labels or metadata.annotations, and nothing else."
    for part, values in pause.get("metadata", {}).items():
        if not isinstance(values, dict) or not all(isinstance(value, str | None) for value in values.values()):
            return f"the values of {part} are text, so put quotes around true, false and numbers."
    return ""
