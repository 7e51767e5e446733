"""Which custom resource a PVC belongs to, and that PVC as it waits for the resource to come back.

An operator finds its disks by the labels and annotations of their PVCs. If it finds none at its first look, it makes
new PVCs, and may initialise whatever disk those get.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from ..._kube.errors import Forbidden
from ..._kube.kinds import JOB, POD, PVC
from ..._kube.objects import (
    Obj,
    Ref,
    annotations_of,
    controller_of,
    dig,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    owners_of,
    uid_of,
)
from ..._kube.view import View
from ..managers.description import ManagerType, type_of_owner
from ..workloads.templates import is_finished, named_claims
from .manifests import BINDING_ANNOTATIONS

# On a PVC from its creation until its resource has taken it, so that any later run can see that through.
AWAITS_OPERATOR = "lifeboat.k8s/awaits-operator"


@dataclass(frozen=True)
class Awaited:
    """What the annotation holds."""

    # The ownerReferences that the PVC had.
    owners: list[Obj]
    # Whether it is known that a pod had it. A machine that was switched off had none.
    was_used: bool

    @staticmethod
    def on(claim: Obj | None) -> Awaited | None:
        try:
            return Awaited(**json.loads(annotations_of(claim)[AWAITS_OPERATOR]))
        except (KeyError, TypeError, ValueError):
            return None


def former_owners(claim: Obj) -> list[Obj]:
    """Return its owners other than pods, or those that it is still waiting to get back."""
    awaited = Awaited.on(claim)
    return [owner for owner in owners_of(claim) if owner["kind"] != POD.name] or (awaited.owners if awaited else [])


def claims_kept_open_by(pod: Obj) -> set[str]:
    """Return the names of the pod's PVCs, unless it runs only once."""
    is_passing = is_finished(pod) or dig(controller_of(pod), "kind") == JOB.name
    return set() if is_passing else set(named_claims(POD, pod))


def is_owned_by(claim: Obj, resource: Ref) -> bool:
    named = {(each["apiVersion"].partition("/")[0], each["kind"], each["name"]) for each in former_owners(claim)}
    is_near = resource.namespace in ("", namespace_of(claim))
    return is_near and (resource.kind.group, resource.kind.name, resource.name) in named


def belongs_to(claim: Obj, resource: Ref, manifest: Obj) -> bool:
    """Tell whether the resource owns the PVC, names it in its spec, or is named by one of its labels."""
    if is_owned_by(claim, resource):
        return True
    if resource.namespace != namespace_of(claim):
        return False
    if any(owner["kind"] == resource.kind.name for owner in former_owners(claim)):
        return False  # It is another's of the same kind.
    return name_of(claim) in _texts_in(manifest.get("spec")) or resource.name in labels_of(claim).values()


def resource_of(claim: Obj, resources: Mapping[Ref, Obj]) -> Ref | None:
    """Return the one among these manifests that the PVC belongs to. An owner comes first."""
    owner = next((ref for ref in resources if is_owned_by(claim, ref)), None)
    return owner or next((ref for ref, manifest in resources.items() if belongs_to(claim, ref, manifest)), None)


def as_its_operator_adopts(claim: Obj, types: Sequence[ManagerType], *, was_used: bool | None) -> Obj:
    """Return a saved PVC as it is to be created before its resource. With None, no run will wait for that."""
    waiting, owners, earlier = copy.deepcopy(claim), former_owners(claim), Awaited.on(claim)
    annotations = waiting["metadata"].setdefault("annotations", {})
    for name in (*BINDING_ANNOTATIONS, AWAITS_OPERATOR):
        annotations.pop(name, None)
    for owner in owners:
        if known := type_of_owner(types, owner):
            annotations.update(known.pvc_annotations(owner["name"], claim))
    if was_used is not None:
        awaited = Awaited(owners, was_used or bool(earlier and earlier.was_used))
        annotations[AWAITS_OPERATOR] = json.dumps(asdict(awaited), sort_keys=True)
    return waiting


def mark_for_its_operator(view: View, types: Sequence[ManagerType], claim: Obj) -> None:
    """Give a PVC that is to be created the marks and the owner by which a running operator would know it."""
    if controller_of(claim):
        return
    for known in types:
        if known.pvc_marks is None:
            continue
        with suppress(Forbidden):
            kind = view.kind_in(known.group, known.kind)
            for resource in view.list(kind, namespace_of(claim)) if kind else ():
                marks = known.pvc_marks(resource, name_of(claim))
                if marks and not is_terminating(resource):
                    _mark(claim, marks, resource)


def made_without_copy(claim: Obj) -> str:
    """Return the note for a PVC that is made from its PV alone."""
    if owner := controller_of(claim):
        has = f"It has only the marks by which {owner['kind']} {owner['name']} knows it."
    else:
        has = "If an operator is to use it, give it that operator's labels first, or that may initialise its disk."
    return f"No copy of {Ref.of(PVC, claim)} is left, so its labels and annotations are lost. {has}"


def _mark(claim: Obj, marks: Obj, resource: Obj) -> None:
    metadata = claim["metadata"]
    for part, values in marks.items():
        metadata[part] = values | (metadata.get(part) or {})
    owner = {key: resource[key] for key in ("apiVersion", "kind")} | {"controller": True}
    metadata["ownerReferences"] = [*owners_of(claim), owner | {"name": name_of(resource), "uid": uid_of(resource)}]


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        inner: Iterable[object] = value.values() if isinstance(value, dict) else value
        for each in inner:
            yield from _texts_in(each)
