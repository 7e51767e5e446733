"""Stages of which each needs all before it."""

from __future__ import annotations

from collections.abc import Iterable

from ..._engine.entry import Entry
from ..._engine.plan import Job, Stage, Step
from ..._kube.objects import Ref


class Sequence:
    """Every job shares the subject `whole`, so that one failure or missing permission stops all later stages."""

    def __init__(self, whole: Ref) -> None:
        self.whole = whole
        self.stages: list[Stage] = []

    def add(self, title: str, steps: Iterable[Step]) -> None:
        self.add_jobs(title, (Job((step.target,), [step]) for step in steps))

    def add_jobs(self, title: str, jobs: Iterable[Job]) -> None:
        if tied := [Job((*job.subjects, self.whole), job.steps, job.entries) for job in jobs]:
            self.stages.append(Stage(title, tied))

    def conclude(self, title: str, step: Step, entries: Iterable[Entry]) -> None:
        """`entries` stay open until this last step has succeeded."""
        kept = list(entries)
        # A run that only looks needs no lease.
        subjects = (self.whole,) if self.stages or kept else ()
        self.stages.append(Stage(title, [Job(subjects, [step], kept)]))
