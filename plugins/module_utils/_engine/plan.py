"""What planners return: steps, grouped in jobs, grouped in stages. Nothing here touches the cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from .._kube.access import Permission
from .._kube.objects import Obj, Ref
from .context import Context
from .entry import Entry, State
from .letting_go import LetGo
from .report import Finding, Refusal


@dataclass(frozen=True)
class Outcome:
    """What a step has to add to its planned description."""

    detail: str = ""
    changed: bool = True
    data: Obj = field(default_factory=dict)
    # Deletions that the step cannot wait out. Its plan stops here, and the step runs again when the plan is resumed.
    held_up_by: tuple[Ref, ...] = ()


Apply: TypeAlias = Callable[[Context], Outcome | None]


@dataclass(frozen=True)
class Step:
    """One thing to do. `apply` raises a LifeboatError to fail, and must be safe to repeat after a kill."""

    action: str
    target: Ref
    detail: str
    apply: Apply
    needs: tuple[Permission, ...] = ()
    # False for waits and checks: they change nothing, and are reported only if they fail.
    writes: bool = True
    # False for steps that only add safety, which an approved plan need not foresee.
    needs_approval: bool = True
    # The gate refuses any deletion, finalizer removal or return to Delete that is not declared here.
    lets_go: tuple[LetGo, ...] = ()
    # What it writes, where `detail` does not say it all: a manifest, a snapshot's ID. An approval is tied to it in
    # place of `detail`, so give it also where that changes by itself, as an age does.
    content: object = field(default=None, repr=False, compare=False)


def gate_step(target: Ref, lets_go: tuple[LetGo, ...]) -> Step:
    """Return a step that has the gate judge what later steps lead to, at a point where nothing has been begun."""
    return Step("check", target, "Look at the live cluster once more", lambda _: None, writes=False, lets_go=lets_go)


@dataclass
class Job:
    """Steps that run in order. If one fails, `on_failure` runs, and later jobs that share a subject are skipped.

    `entries` are in the journal before the plan's first step, and are closed when all their jobs have succeeded.
    """

    subjects: tuple[Ref, ...]
    steps: list[Step]
    entries: list[Entry] = field(default_factory=list)
    on_failure: list[Step] = field(default_factory=list)
    # False for a change that is meant to be put back by a later run.
    closes_entries: bool = True
    # If the server cannot take its object yet, the rest of it is put off until a stage `takes_up`.
    can_be_put_off: bool = False
    # It is put off too while a job that writes one of these is, or one that writes a target of its own.
    after: frozenset[Ref] = frozenset()


@dataclass
class Stage:
    """Jobs that run side by side. The next stage starts when all have ended."""

    title: str
    jobs: list[Job] = field(default_factory=list)
    # Overrides the run's concurrency, for jobs that mostly wait.
    width: int | None = None
    # True for jobs of one request that race with a deletion. If they are many, more than the concurrency run at once.
    is_urgent: bool = False
    # Its jobs wait for changes to their subjects, which they read from `Context.watch`.
    is_watched: bool = False
    # It has no jobs of its own, and repeats those that were put off until all have ended or the time is up.
    takes_up: bool = False


@dataclass
class Plan:
    stages: list[Stage] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Journal entries that belong to no job: those to save as they are, and those to close, before the first step.
    entries: list[Entry] = field(default_factory=list)
    closes: dict[Entry, State] = field(default_factory=dict)

    def jobs(self) -> Iterator[Job]:
        return (job for stage in self.stages for job in stage.jobs)
