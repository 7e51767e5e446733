"""What a step declares to the gate, what the user has agreed to, and what the gate objects to."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from .._command import NextStep
from .._kube.objects import Obj, Ref
from .report import Refusal

# delete, finalizer and policy are writes to the object: its deletion, a finalizer's removal, Delete put back on a PV.
# stop: the pods of a PVC are stopped. cause: another write has Kubernetes delete the object, or go on deleting it.
# orphan: it is deleted alone, and what it owns stays.
How: TypeAlias = Literal["delete", "orphan", "finalizer", "policy", "stop", "cause"]


@dataclass(frozen=True)
class LetGo:
    """A reference with no name stands for any object of its kind in its namespace."""

    how: How
    ref: Ref
    # The object, where whoever asks has just read it.
    obj: Obj | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Consent:
    # The uids of the objects whose data may go: PVs, the PVCs that they had, VolumeSnapshots and Secrets.
    uids: frozenset[str] = frozenset()
    # Passes what only may end data. It never lets a reclaim policy erase a disk.
    force: bool = False


@dataclass(frozen=True)
class Hazard:
    target: Ref
    detail: str
    next: NextStep = ""
    # It is no reason to refuse a plan, since Retain or a webhook's bypass may end it before the step.
    may_pass: bool = False

    def refusal(self) -> Refusal:
        return Refusal(self.target, self.detail, self.next)


def deleting(*refs: Ref) -> tuple[LetGo, ...]:
    return tuple(LetGo("delete", ref) for ref in refs)


def removing_finalizers(*refs: Ref) -> tuple[LetGo, ...]:
    return tuple(LetGo("finalizer", ref) for ref in refs)


def causing(*refs: Ref) -> tuple[LetGo, ...]:
    return tuple(LetGo("cause", ref) for ref in refs)


def removing(ref: Ref) -> tuple[LetGo, ...]:
    """Return what a step declares that deletes this object and takes its finalizers off."""
    return (*deleting(ref), *removing_finalizers(ref))
