"""The phases that an operation is made of. An operation yields them in order, and only the engine runs them.

A procedure that several operations share yields phases too, and is included with `yield from`. An error in a phase is
raised where it was yielded, so a `finally` block that yields a `CleanUp` always runs.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

from .._kube.objects import Ref
from .observation import Observation
from .plan import Plan
from .report import Action

P = TypeVar("P", bound=Plan)
T = TypeVar("T")


class Protect:
    """Plans that only make things safer, such as Retain. They wait for no lease, approval or check of permissions."""

    def __init__(self, *plans: Plan) -> None:
        self.plans = plans


@dataclass(frozen=True)
class Work:
    """One round of changes: the engine plans it, takes the lease, checks permissions and approval, and applies it.

    The planner is called again once the lease is held, since another run may have just ended. If it finds data at risk,
    it returns a `Protect`, and is called again after that.
    """

    planner: Callable[[Observation], Plan | Protect]
    # What to plan from first. By default the engine looks afresh.
    seen: Observation | None = None
    # For work that takes several rounds: all that can be foreseen. Check mode shows it, and an approval covers it.
    preview: Callable[[Observation], Plan] | None = None
    # False for work that changes no object of the cluster, so that it can run without one.
    needs_lease: bool = True


@dataclass(frozen=True)
class Resume:
    """Go on with the latest `Work` that was held up, from the step that was."""


@dataclass(frozen=True)
class CleanUp:
    """A plan that ends what this run or a killed one has begun, such as a hold. It too waits for nothing."""

    plan: Plan
    # What check mode shows instead, where the plan depends on what the earlier phases have written.
    preview: Plan | None = None


@dataclass(frozen=True)
class Verify:
    """A wait on the verdict. It runs in check mode too, and writes only to wake a controller after a change."""

    wait: Callable[[], object]


@dataclass(frozen=True)
class Done(Generic[P]):
    """What the engine answers when it has run a phase."""

    # For `Work`, the last plan that its planner returned.
    plan: P
    actions: list[Action] = field(default_factory=list)
    # The deletions that a step cannot wait out. The rest of the plan is taken by `Resume`, once they are dealt with.
    held_up_by: list[Ref] = field(default_factory=list)


Phase: TypeAlias = Protect | Work | Resume | CleanUp | Verify
# An operation or a procedure, which returns a T once its phases have run.
Phases: TypeAlias = Generator[Phase, Done[Any], T]
