"""The Kubernetes objects in a file, checked, and freed of what an export brings along."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._errors import BadInput
from .._kube.objects import LAST_APPLIED, Obj, as_manifest, controller_of, dig, uid_of
from .._kube.tokens import without_token
from .._text import did_you_mean, is_namespace_name
from .decoding import Measured, measured
from .limits import Tally

# They describe a binding that is over. A new claim that has them is Lost at once.
_STALE_ANNOTATIONS = (
    "deployment.kubernetes.io/revision",
    LAST_APPLIED,
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.kubernetes.io/selected-node",
)
_METADATA = {
    *("name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences", "clusterName"),
    *("uid", "resourceVersion", "generation", "selfLink", "managedFields"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
}
_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9][a-z0-9-]*")
# What planners read before the server has seen it. A star stands for each item of a list.
_SHAPES: dict[str, dict[str, type]] = {
    "CustomResourceDefinition": {
        "spec.group": str,
        "spec.scope": str,
        "spec.names.kind": str,
        "spec.names.plural": str,
        "spec.versions.*.name": str,
    },
    "PersistentVolume": {"spec": dict},
    "PersistentVolumeClaim": {"spec": dict},
    "StatefulSet": {"spec": dict},
}


@dataclass(frozen=True)
class Document:
    manifest: Obj
    origin: str
    # Only an export has these: the object's uid, and that of the controller that made it.
    uid: str = ""
    maker: str = ""
    # The Helm release that it is of, as namespace/name of its records.
    release: str = ""
    # Helm creates it and then leaves it alone, as with a hook's object or a CRD of crds/.
    is_made_once: bool = False


def documents_in(content: bytes, source: str) -> list[Document]:
    return documents_of(measured(content, source, Tally()))


def documents_of(file: Measured) -> list[Document]:
    found = []
    for line, value in file.values():
        items = list(_unpacked(value))
        for number, listed in enumerate(items, 1):
            origin = f"{file.source}, line {line}" + (f", item {number}" if len(items) > 1 else "")
            item = _checked(listed, origin)
            found.append(Document(_fresh(item), origin, uid_of(item), str(dig(controller_of(item), "uid") or "")))
    return found


def _unpacked(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _unpacked(item)
    elif isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value:
        # The items of a typed list, such as PodList, do not repeat their type.
        typed = {"apiVersion": value.get("apiVersion"), "kind": value["kind"].removesuffix("List")}
        for item in value["items"] if isinstance(value["items"], list) else [value["items"]]:
            yield from _unpacked(typed | item if isinstance(item, dict) else item)
    elif value not in (None, {}):
        yield value


def _checked(value: Any, origin: str) -> Obj:
    _check_identity(value, origin)
    _check_shape(value, origin)
    return dict(value)


def _check_identity(value: Any, origin: str) -> None:
    for path in ("apiVersion", "kind", "metadata.name"):
        found = dig(value, *path.split("."))
        if found in (None, ""):
            raise BadInput(
                f"{origin}: this is not a Kubernetes object that can be applied and deleted, since it has no {path}."
            )
        if not isinstance(found, str):
            raise BadInput(f"{origin}: {path} must be text, but is read as {found!r:.60}. Put it in quotes.")
    name, namespace = value["metadata"]["name"], value["metadata"].get("namespace")
    if not _API_VERSION.fullmatch(value["apiVersion"]):
        raise BadInput(f"{origin}: {value['apiVersion']!r:.80} is not an apiVersion, such as v1 or apps/v1.")
    if name in (".", "..") or re.search(r"[/%]|^\s|\s$", name):
        raise BadInput(f"{origin}: {name!r:.80} cannot be the name of a Kubernetes object.")
    if namespace not in (None, "") and not (isinstance(namespace, str) and is_namespace_name(namespace)):
        raise BadInput(f"{origin}: {namespace!r:.80} cannot be the name of a namespace.")


def _check_shape(value: Obj, origin: str) -> None:
    name = value["metadata"]["name"]
    # A misspelt `namespace` would aim a teardown at another namespace's object.
    if unknown := min(value["metadata"].keys() - _METADATA, default=None):
        raise BadInput(f"{origin}: metadata has no field {unknown!r:.60}.{did_you_mean(unknown, _METADATA)}")
    for key in ("labels", "annotations"):
        if not isinstance(value["metadata"].get(key) or {}, dict):
            raise BadInput(f"{origin}: metadata.{key} must be a mapping of names to text.")
    owners = value["metadata"].get("ownerReferences")
    if owners and not _has(owners, ["*"], dict):
        raise BadInput(f"{origin}: metadata.ownerReferences must be a list of references.")
    built_in = value["apiVersion"] in ("v1", "apps/v1", "apiextensions.k8s.io/v1")
    for path, shape in _SHAPES.get(value["kind"], {}).items() if built_in else ():
        if not _has(value, path.split("."), shape):
            raise BadInput(f"{origin}: {value['kind']} {name} has no valid {path.replace('.*', '[]')}.")
    for path in ("spec.replicas", "spec.ordinals.start") if built_in else ():
        if not isinstance(dig(value, *path.split(".")) or 0, int):
            raise BadInput(f"{origin}: {path} of {value['kind']} {name} must be a whole number, without quotes.")
    templates = dig(value, "spec", "volumeClaimTemplates") if built_in else None
    if templates and not _has(templates, ["*", "spec"], dict):
        raise BadInput(f"{origin}: {value['kind']} {name} has no valid spec.volumeClaimTemplates.")


def _has(value: Any, path: list[str], shape: type) -> bool:
    if not path:
        return isinstance(value, shape)
    if path[0] == "*":
        return isinstance(value, list) and bool(value) and all(_has(item, path[1:], shape) for item in value)
    return isinstance(value, dict) and _has(value.get(path[0]), path[1:], shape)


def _fresh(value: Obj) -> Obj:
    manifest = as_manifest(without_token(value))
    metadata = manifest["metadata"]
    # An owner's uid does not outlive a teardown, and a stale one has the object deleted at once.
    metadata.pop("ownerReferences", None)
    if "uid" in value["metadata"]:
        metadata.pop("finalizers", None)
    for name in _STALE_ANNOTATIONS:
        (metadata.get("annotations") or {}).pop(name, None)
    if manifest["kind"] == "PersistentVolume" and isinstance(claim := dig(manifest, "spec", "claimRef"), dict):
        claim.pop("uid", None)
        claim.pop("resourceVersion", None)
    if manifest["kind"] == "ClusterRole" and manifest.get("aggregationRule"):
        manifest.pop("rules", None)  # A controller fills them in, and each apply would empty them.
    return manifest
