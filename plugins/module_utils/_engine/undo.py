"""The answers that a journal entry can give when rollback asks how it is undone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from .._kube.objects import Obj
from .phases import Phases
from .plan import Step
from .run import Run


@dataclass(frozen=True)
class UndoSteps:
    """Rollback takes these steps, once the PVs and PVCs are as they were."""

    steps: list[Step]


@dataclass(frozen=True)
class UndoFirst:
    """Rollback includes `procedure` before it plans any `UndoSteps`, and once for all the open entries that name it."""

    procedure: Callable[[Run], Phases[None]]


@dataclass(frozen=True)
class UndoPolicy:
    """Rollback gives the PV the reclaim policy of this copy. That comes last, since it takes a protection away."""

    volume: Obj


@dataclass(frozen=True)
class UndoneTogether:
    """The entries of this type depend on each other, so rollback has a stage for them. `where` names its function."""

    where: str


@dataclass(frozen=True)
class LeftAsItIs:
    """Rollback does nothing, and the user need not be told. `why` is for the reader of the code."""

    why: str


@dataclass(frozen=True)
class CannotUndo:
    """Rollback tells the user why there is no way back."""

    reason: str


Undo: TypeAlias = UndoSteps | UndoFirst | UndoPolicy | UndoneTogether | LeftAsItIs | CannotUndo
