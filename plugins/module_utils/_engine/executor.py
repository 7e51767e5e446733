"""Carry out a plan. The only place that knows about check mode, concurrency and what counts as a change."""

from __future__ import annotations

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from .._errors import LifeboatError
from .._kube.kinds import PV, PVC
from .._kube.objects import Ref
from .context import Context
from .entry import Entry
from .notices import Notices
from .plan import Job, Outcome, Plan, Stage, Step
from .report import Action, Status

_URGENT_WAVES = 4
_URGENT_FACTOR = 4


@dataclass
class _JobResult:
    status: Status
    actions: list[Action] = field(default_factory=list)


class Executor:
    def __init__(self, context: Context, notices: Notices, *, check_mode: bool) -> None:
        self._context = context
        self._notices = notices
        self._check_mode = check_mode
        self._concurrency = context.concurrency
        # Subjects whose job failed or was refused. No later job of this run touches them.
        self.blocked: set[Ref] = set()

    def execute(self, plan: Plan) -> None:
        entries = list(dict.fromkeys(entry for job in plan.jobs() for entry in job.entries))
        fresh = {entry for entry in entries if not entry.record}
        if not self._check_mode:
            self._context.journal.save([*plan.entries, *entries])
            for entry_state in dict.fromkeys(plan.closes.values()):
                self._context.journal.close(
                    (e for e, state in plan.closes.items() if state == entry_state), entry_state
                )
            self._notices.begin(entries)
        statuses: dict[Entry, set[Status]] = defaultdict(set)
        for stage in plan.stages:
            if not self._check_mode:
                self._notices.before(job for job in stage.jobs if self.blocked.isdisjoint(job.subjects))
            results = self._run_stage(stage)
            self._notices.after(action for result in results for action in result.actions)
            for job, result in zip(stage.jobs, results, strict=True):
                self._context.report.actions += _with_claim(result.actions, job)
                if result.status in ("failed", "skipped"):
                    self.blocked.update(job.subjects)
                for entry in job.entries:
                    statuses[entry].add(result.status if job.closes_entries or result.status != "done" else "planned")
        if not self._check_mode:
            still_open = [entry for entry in entries if entry.state == "open"]
            self._context.journal.close(entry for entry in still_open if statuses[entry] == {"done"})
            never_begun = (entry for entry in still_open if entry in fresh and statuses[entry] == {"skipped"})
            self._context.journal.close(never_begun, "cancelled")

    def _run_stage(self, stage: Stage) -> list[_JobResult]:
        if self._check_mode or len(stage.jobs) < 2:
            return [self._run_job(stage, job) for job in stage.jobs]
        watched = [ref for job in stage.jobs for ref in job.subjects] if stage.is_watched else []
        with self._context.watch.running(watched, self._context.client), ThreadPoolExecutor(self._width(stage)) as pool:
            return list(pool.map(lambda job: self._run_job(stage, job), stage.jobs))

    def _width(self, stage: Stage) -> int:
        if not stage.is_urgent:
            return stage.width or self._concurrency
        # Each further connection costs a handshake, so there are no more than the few waves need.
        return max(self._concurrency, min(len(stage.jobs) // _URGENT_WAVES, _URGENT_FACTOR * self._concurrency))

    def _run_job(self, stage: Stage, job: Job) -> _JobResult:
        if self.blocked.intersection(job.subjects):
            return _JobResult("skipped", _unrun(stage, job.steps, "skipped"))
        if self._check_mode:
            return _JobResult("planned", _unrun(stage, job.steps, "planned"))
        result = _JobResult("done")
        for position, step in enumerate(job.steps):
            if not self._run_step(stage, step, result):
                result.actions += _unrun(stage, job.steps[position + 1 :], "skipped")
                for cleanup in job.on_failure:
                    self._run_step(stage, cleanup, result)
                break
        return result

    def _run_step(self, stage: Stage, step: Step, result: _JobResult) -> bool:
        try:
            with self._context.gate.step(step.lets_go):
                outcome = step.apply(self._context) or Outcome()
        except LifeboatError as error:
            result.status = "failed"
            result.actions.append(Action(stage.title, step.action, step.target, str(error), "failed"))
            return False
        if step.writes or outcome.detail:
            status: Status = "done" if step.writes and outcome.changed else "unchanged"
            detail = outcome.detail or step.detail
            result.actions.append(Action(stage.title, step.action, step.target, detail, status, outcome.data))
        return True


def _with_claim(actions: list[Action], job: Job) -> list[Action]:
    claims = [ref.full_name for ref in job.subjects if ref.kind == PVC]
    return [replace(each, claim=claims[0]) if each.target.kind == PV and len(claims) == 1 else each for each in actions]


def _unrun(stage: Stage, steps: list[Step], status: Status) -> list[Action]:
    return [Action(stage.title, step.action, step.target, step.detail, status) for step in steps if step.writes]
