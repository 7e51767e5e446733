"""Kubernetes objects as plain dictionaries, and references to them."""

from __future__ import annotations

import copy
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeAlias

from .kinds import Kind

Obj: TypeAlias = dict[str, Any]

# Where `kubectl apply` without --server-side keeps the last manifest.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# The finalizers that keep a PVC while a pod uses it, and a PV while it is Bound.
PVC_PROTECTION = "kubernetes.io/pvc-protection"
PV_PROTECTION = "kubernetes.io/pv-protection"

_SERVER_METADATA = (
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
)


@dataclass(frozen=True)
class Ref:
    """Names one object. Two references are equal by name, whatever their uids."""

    kind: Kind
    namespace: str
    name: str
    uid: str = field(default="", compare=False)

    @classmethod
    def of(cls, kind: Kind, obj: Obj) -> Ref:
        return cls(kind, namespace_of(obj), name_of(obj), uid_of(obj))

    @classmethod
    def from_json(cls, data: Obj) -> Ref:
        kind = Kind(data["apiVersion"], data["kind"], data["resource"], bool(data["namespace"]))
        return cls(kind, data["namespace"], data["name"], data["uid"])

    def to_json(self) -> Obj:
        kind = {"apiVersion": self.kind.api_version, "kind": self.kind.name, "resource": self.kind.plural}
        return {**kind, "namespace": self.namespace, "name": self.name, "uid": self.uid}

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind.name} {self.full_name}"


def dig(obj: Obj | None, *path: str) -> Any:
    """The value at a path of keys, or None."""
    value: Any = obj
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def name_of(obj: Obj) -> str:
    return str(dig(obj, "metadata", "name") or "")


def namespace_of(obj: Obj) -> str:
    return str(dig(obj, "metadata", "namespace") or "")


def uid_of(obj: Obj | None) -> str:
    return str(dig(obj, "metadata", "uid") or "")


def phase_of(obj: Obj | None) -> str:
    return str(dig(obj, "status", "phase") or "")


def labels_of(obj: Obj | None) -> dict[str, str]:
    return dig(obj, "metadata", "labels") or {}


def annotations_of(obj: Obj | None) -> dict[str, str]:
    return dig(obj, "metadata", "annotations") or {}


def finalizers_of(obj: Obj | None) -> list[str]:
    return dig(obj, "metadata", "finalizers") or []


def drop_finalizers(obj: Obj, names: Collection[str] | None = None) -> None:
    """Those named, or all."""
    if kept := [name for name in finalizers_of(obj) if names is not None and name not in names]:
        obj["metadata"]["finalizers"] = kept
    else:
        obj["metadata"].pop("finalizers", None)


def owners_of(obj: Obj | None) -> list[Obj]:
    return dig(obj, "metadata", "ownerReferences") or []


def managed_fields_of(obj: Obj | None) -> list[Obj]:
    return dig(obj, "metadata", "managedFields") or []


def controller_of(obj: Obj | None) -> Obj | None:
    return next((owner for owner in owners_of(obj) if owner.get("controller")), None)


def is_terminating(obj: Obj | None) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def condition_of(obj: Obj | None, condition: str) -> Obj | None:
    return next((found for found in dig(obj, "status", "conditions") or [] if found["type"] == condition), None)


def condition_holds(obj: Obj | None, condition: str) -> bool:
    return bool(dig(condition_of(obj, condition), "status") == "True")


def as_manifest(obj: Obj) -> Obj:
    """A copy without what the server fills in, ready to be created."""
    manifest = {key: value for key, value in obj.items() if key != "status"}
    manifest["metadata"] = {key: value for key, value in obj["metadata"].items() if key not in _SERVER_METADATA}
    return copy.deepcopy(manifest)


def merge_patch(before: Obj, after: Obj) -> Obj:
    """The JSON merge patch that turns one object into the other."""
    patch: Obj = {key: None for key in before if key not in after}
    for key, value in after.items():
        old = before.get(key)
        if old != value:
            patch[key] = merge_patch(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return patch


def apply_merge_patch(obj: Obj, patch: Obj) -> None:
    for key, value in patch.items():
        if value is None:
            obj.pop(key, None)
        elif isinstance(value, dict) and isinstance(obj.get(key), dict):
            apply_merge_patch(obj[key], value)
        else:
            obj[key] = copy.deepcopy(value)


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def format_time(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")
