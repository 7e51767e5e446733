"""How the phases of a run have gone so far. Later phases decide by this, and the report is made from it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from .._kube.objects import Ref
from .report import Action, Refusal, Report, Status


@dataclass
class Results:
    actions: list[Action] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    # Failures of the run as a whole, which belong to no one target.
    errors: list[str] = field(default_factory=list)
    # Subjects whose job failed or was refused. No later job of this run touches them.
    blocked: set[Ref] = field(default_factory=set)
    # Those that an earlier link of the chain has blocked.
    blocked_before: frozenset[Ref] = frozenset()
    _failures_set_aside: list[Action] = field(default_factory=list)
    _refusals_set_aside: list[Refusal] = field(default_factory=list)

    @property
    def has_problems(self) -> bool:
        return bool(self.errors or self.refusals or self.targets("failed"))

    @property
    def has_planned(self) -> bool:
        """Whether some steps were only shown, so that the cluster is not as they would leave it."""
        return bool(self.targets("planned"))

    @property
    def refused(self) -> set[Ref]:
        return {refusal.target for refusal in self.refusals}

    def targets(self, *statuses: Status, action: str = "") -> set[Ref]:
        """Return the targets of the steps that ended in one of these ways. `action` narrows it to one kind of step."""
        return {each.target for each in self.actions if each.status in statuses and action in ("", each.action)}

    def is_blocked(self, subjects: Iterable[Ref]) -> bool:
        return any(ref in self.blocked or ref in self.blocked_before for ref in subjects)

    def set_problems_aside(self) -> None:
        """Let a later round plan again what was skipped. The failures and refusals so far are still reported."""
        self._failures_set_aside += [each for each in self.actions if each.status == "failed"]
        self._refusals_set_aside += self.refusals
        self.refusals = []
        self.drop_failures()

    def drop_failures(self) -> None:
        """Drop the steps that failed or were skipped, since what follows has no need of them, or has more means."""
        self.actions = [each for each in self.actions if each.status not in ("failed", "skipped")]
        self.blocked.clear()

    def write_into(self, report: Report) -> None:
        report.actions += [*self.actions, *self._failures_set_aside]
        report.refusals += [*self._refusals_set_aside, *self.refusals]
        report.errors += self.errors
