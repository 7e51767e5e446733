"""What is known of one kind of manager. Pauses are JSON merge patches, and states are patterns for `matches`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ..._kube.objects import Obj, Ref
from ..._kube.view import View

# freezes: paused, it leaves its objects alone, and we stop the pods. stops: its pause is what stops its pods.
# scales: like freezes, but it brings nothing back that was deleted. relays: it has no pause, and its owner has.
# lists_pods: it runs the pods that its spec lists, and is treated as a workload.
Role: TypeAlias = Literal["freezes", "stops", "scales", "relays", "lists_pods"]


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
    # Whether it is paused or would undo nothing, given it and the object below it. By default, if `pause` is in effect.
    is_idle: Callable[[Obj, Obj], bool] | None = None
    # It undoes nothing until its source changes: it needs no pause, but gets one if the user allows it.
    is_dormant: Callable[[Obj, Obj], bool] = lambda manager, managed: False
    # A pause has taken hold when the object matches `proof` and none of `busy`, and what `drops` names has gone.
    proof: Obj | None = None
    busy: tuple[Obj, ...] = ()
    drops: Callable[[Obj], Ref] | None = None
    # Why its pause must not be used on this object, if there is a reason.
    hazard: Callable[[Obj], str] = lambda manager: ""
    # What it would do to a repaired object as soon as it is resumed, given it and that object.
    effect_of_resume: Callable[[Obj, Ref, Obj], str] = lambda manager, ref, managed: ""
    # The patch that ends a pause which someone else has made. By default it removes the keys of `pause`.
    resume: Obj | str | None = None

    def pause_of(self, manager: Obj) -> Obj:
        return self.pause(manager) if callable(self.pause) else self.pause

    def idles(self, manager: Obj, managed: Obj) -> bool:
        return self.is_idle(manager, managed) if self.is_idle else matches(manager, self.pause_of(manager))

    def has_settled(self, manager: Obj) -> bool:
        return matches(manager, self.proof or {}) and not any(matches(manager, each) for each in self.busy)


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
