"""Tie a run to the plan that check mode showed (lifeboat_expect_plan)."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from .._errors import BadInput
from .._kube.kinds import SECRET
from .._text import listed
from .plan import Job, Step

# An id is printed and stored, and must be no quick way to test guesses at a password.
_SECRET_ITERATIONS = 600_000


@dataclass
class Shown:
    """The steps of all rounds of a run that an approval is about."""

    # What the id depends on beside the steps: the cluster, and the options that let a step go further.
    seed: str
    steps: list[Step] = field(default_factory=list)
    # The uids of what may be erased. No step names a disk that goes with an owner, an operator or a namespace.
    erasable: list[str] = field(default_factory=list)
    has_plan: bool = False
    # Why the run did not get to its end.
    error: str = ""

    def add(self, jobs: Iterable[Job]) -> None:
        self.has_plan = True
        self.steps += steps_to_approve(jobs)

    def plan_id(self) -> str:
        """Name what would be written to which objects. Empty if no plan was made."""
        if not self.has_plan:
            return ""
        lines = {json.dumps([*_key(step), step.target.uid, _description(step)]) for step in self.steps}
        text = "\n".join([self.seed, *self.erasable, *sorted(lines)]).encode()
        if any(step.target.kind == SECRET and step.content is not None for step in self.steps):
            return hashlib.pbkdf2_hmac("sha256", text, self.seed.encode(), _SECRET_ITERATIONS).hex()[:16]
        return hashlib.sha256(text).hexdigest()[:16]


class Approval:
    """What a run may do: the steps that check mode shows now, provided that their id is among `expected`.

    `preview` runs the same workflow in check mode. A fleet's approval has one id for each cluster.
    """

    def __init__(self, expected: list[str], preview: Callable[[], Shown]) -> None:
        self._expected, self._preview = expected, preview
        self._begun: set[str] = set()

    @cached_property
    def shown(self) -> Shown:
        return self._preview()

    @cached_property
    def plan_id(self) -> str:
        return self.shown.plan_id()

    def require(self) -> None:
        """Raise unless check mode shows the plan that was approved."""
        if self.plan_id in self._expected:
            return
        if self.shown.error:
            raise BadInput(f"The plan could not be made again to compare it with the approved one. {self.shown.error}")
        raise BadInput(changed_since(self._expected, self.plan_id or "empty"))

    def beyond(self, jobs: Collection[Job]) -> list[tuple[Job, Step]]:
        """Return the jobs of one round that go beyond the approval, each with its first step that does."""
        found = []
        for job in jobs:
            for step in steps_to_approve([job]):
                if not self._covers(step):
                    found.append((job, step))
                    break
        self._begun.update(str(step.target) for step in steps_to_approve(jobs))
        return found

    def _covers(self, step: Step) -> bool:
        uids = self._uids.get(_key(step))
        if uids is None:
            return False
        # An object that an earlier round has made again has a uid that check mode could not know.
        is_unknown = "" in uids or not step.target.uid or str(step.target) in self._begun
        return is_unknown or step.target.uid in uids

    @cached_property
    def _uids(self) -> dict[tuple[str, str, str], set[str]]:
        uids: dict[tuple[str, str, str], set[str]] = {}
        for step in self.shown.steps:
            uids.setdefault(_key(step), set()).add(step.target.uid)
        return uids


def steps_to_approve(jobs: Iterable[Job]) -> Iterator[Step]:
    return (step for job in jobs for step in job.steps if step.writes and step.needs_approval)


def changed_since(expected: list[str], plan_id: str) -> str:
    return (
        f"The targets have changed since plan {listed(expected)} was approved, or what would be written to them has, "
        f"so it was not carried out. The plan is now {plan_id}: review it with --check, and set lifeboat_expect_plan "
        "to it."
    )


def _key(step: Step) -> tuple[str, str, str]:
    return step.action, str(step.target), json.dumps(step.content, sort_keys=True, default=str)


def _description(step: Step) -> str:
    return step.detail if step.content is None else ""
