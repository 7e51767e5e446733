"""What a step declares to the gate, and what the user has agreed to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from .._kube.objects import Ref

# delete, finalizer and policy are writes to the object: its deletion, a finalizer's removal, Delete put back on a PV.
# stop: the pods of a PVC are stopped. cause: another write has Kubernetes delete the object, or go on deleting it.
How: TypeAlias = Literal["delete", "finalizer", "policy", "stop", "cause"]


@dataclass(frozen=True)
class LetGo:
    """A reference with no name stands for any object of its kind in its namespace."""

    how: How
    ref: Ref


def deleting(*refs: Ref) -> tuple[LetGo, ...]:
    return tuple(LetGo("delete", ref) for ref in refs)


def removing_finalizers(*refs: Ref) -> tuple[LetGo, ...]:
    return tuple(LetGo("finalizer", ref) for ref in refs)
