"""What is known of one kind of manager or resource. A change is a merge patch, and a state a pattern for `matches`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from ..._kube.objects import Obj, Ref
from ..._kube.view import View

# freezes: paused, it leaves its objects alone, and we stop the pods. stops: its pause is what stops its pods.
# scales: like freezes, but it brings nothing back that was deleted. relays: it has no pause, and its owner has.
# lists_pods: it runs the pods that its spec lists, and is treated as a workload.
# data: it has no pause, and only what it does to data is known.
Role: TypeAlias = Literal["freezes", "stops", "scales", "relays", "lists_pods", "data"]


@dataclass(frozen=True)
class OutOfReach:
    """A manager that cannot be paused from here. `why` completes "X is managed by ..."."""

    why: str


Finder: TypeAlias = Callable[[View, Ref, Obj], Iterable[Ref | OutOfReach]]


@dataclass(frozen=True)
class ManagerType:
    product: str
    group: str
    kind: str
    # A function gets the manager's object.
    pause: Obj | Callable[[Obj], Obj]
    role: Role = "freezes"
    # How an object's managers of this type are found, where no owner reference names them.
    find: Finder | None = None
    # The same for an object that is to be deleted, if that differs.
    find_for_deleted: Finder | None = None
    # Whether it is paused or would undo nothing, given it and the object below it. By default, if `pause` is in effect.
    is_idle: Callable[[Obj, Obj], bool] | None = None
    # It undoes nothing until its source changes: it needs no pause, but gets one if the user allows it.
    is_dormant: Callable[[Obj, Obj], bool] = lambda manager, managed: False
    # A pause has taken hold when the object matches `proof` and none of `busy`, and what `drops` names has gone.
    proof: Obj | None = None
    busy: tuple[Obj, ...] = ()
    drops: Callable[[Obj], Ref] | None = None
    # It is not busy in this state, whatever else it shows.
    given_up: Obj | None = None
    # How many times lifeboat_timeout its proof may take.
    patience: int = 1
    # Why its pause must not be used on this object, if there is a reason.
    hazard: Callable[[Obj], str] = lambda manager: ""
    # What it would do to a repaired object as soon as it is resumed, given it and that object.
    effect_of_resume: Callable[[Obj, Ref, Obj], str] = lambda manager, ref, managed: ""
    # The patch that ends a pause which someone else has made. By default it removes the keys of `pause`.
    resume: Obj | str | None = None
    # The labels without which its pods would not stop.
    pod_labels: Mapping[str, str] = field(default_factory=dict)
    # What the user must know before these pods of its resource stop.
    effect_of_stop: Callable[[list[Obj]], str] = lambda pods: ""
    # Its instances copy one another, so an instance that is restored alone is overwritten.
    replicates: bool = False

    # The parts of its status that its disks need, as dotted paths. After `conditions` comes a condition's type.
    identity: tuple[str, ...] = ()
    # The dotted paths of its spec by which it writes over its disks, unless its identity says that it has done so.
    overwrites: tuple[str, ...] = ()
    # The patch after which deleting it leaves the data inside a disk alone.
    before_deletion: Obj | None = None
    # The annotations without which a new one would fill or refuse this PVC, given its own name.
    pvc_annotations: Callable[[str, Obj], Mapping[str, str]] = lambda name, claim: {}
    # The labels and annotations by which it would know the PVC of this name. None if no PVC of its has such a name.
    pvc_marks: Callable[[Obj, str], Obj | None] | None = None
    # By kind, the names of what it makes with no owner, and fails to make if they exist. {} is its own name.
    makes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def pause_of(self, manager: Obj) -> Obj:
        return self.pause(manager) if callable(self.pause) else self.pause

    def idles(self, manager: Obj, managed: Obj) -> bool:
        return self.is_idle(manager, managed) if self.is_idle else matches(manager, self.pause_of(manager))

    def has_settled(self, manager: Obj) -> bool:
        if not matches(manager, self.proof or {}):
            return False
        has_given_up = self.given_up is not None and matches(manager, self.given_up)
        return has_given_up or not any(matches(manager, each) for each in self.busy)


def type_among(types: Iterable[ManagerType], group: str, kind: str) -> ManagerType | None:
    """Return what is known of a kind. Of two descriptions, the later counts."""
    found = [each for each in types if (each.group, each.kind.lower()) == (group, kind.lower())]
    return found[-1] if found else None


def made_for(types: Iterable[ManagerType], resource: Ref) -> set[tuple[str, str]]:
    """Return the kind and name of each object that the resource's operator makes with no owner."""
    known = type_among(types, resource.kind.group, resource.kind.name) if resource.kind.is_custom else None
    makes = known.makes if known else {}
    return {(kind, name.format(resource.name)) for kind, names in makes.items() for name in names}


def type_of_owner(types: Iterable[ManagerType], owner: Obj | None) -> ManagerType | None:
    """Return what is known of the kind that an ownerReference names."""
    return type_among(types, owner["apiVersion"].rpartition("/")[0], owner["kind"]) if owner else None


def matches(value: Any, pattern: Any) -> bool:
    """Whether the value has all that the pattern has. None asks for an absent key; a list's items may be anywhere."""
    if isinstance(pattern, dict):
        found = value if isinstance(value, dict) else {}
        return all(matches(found.get(key), wanted) for key, wanted in pattern.items())
    if isinstance(pattern, list):
        return isinstance(value, list) and all(any(matches(item, wanted) for item in value) for wanted in pattern)
    return bool(value == pattern)


def annotated(annotations: Obj) -> Obj:
    return {"metadata": {"annotations": annotations}}


def with_condition(name: str, status: str = "True", **more: str) -> Obj:
    return {"status": {"conditions": [{"type": name, "status": status, **more}]}}
