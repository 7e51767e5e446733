"""Carry out a plan. This is the only place that takes steps, and in check mode it takes none."""

from __future__ import annotations

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from .._errors import LifeboatError, TimedOut
from .._kube.kinds import PV, PVC
from .._kube.objects import Ref
from .._text import listed
from .context import Context
from .entry import Entry
from .notices import Notices
from .plan import Job, Outcome, Plan, Stage, Step
from .recreate import NotYet
from .report import Action, Status
from .results import Results

_URGENT_WAVES = 4
_URGENT_FACTOR = 4


@dataclass
class _JobResult:
    status: Status
    actions: list[Action] = field(default_factory=list)
    # If a step was held up, by what. If it was put off, the server's objection.
    held_up_by: tuple[Ref, ...] = ()
    objection: str = ""
    # In either case, the job from that step on.
    rest: Job | None = None


@dataclass(frozen=True)
class _PutOff:
    stage: Stage
    job: Job
    # It is empty for a job that only waits for another which was put off.
    objection: str = ""

    def __str__(self) -> str:
        return f"{self.job.steps[0].target} ({self.objection or 'it needs an object that was put off'})"


@dataclass
class Execution:
    """A plan that is being carried out."""

    # Those that are still to run.
    stages: list[Stage]
    entries: list[Entry]
    # The entries that this plan has put into the journal.
    fresh: set[Entry]
    statuses: dict[Entry, set[Status]] = field(default_factory=lambda: defaultdict(set))
    held_up_by: list[Ref] = field(default_factory=list)
    # In the order of their stages.
    put_off: list[_PutOff] = field(default_factory=list)

    @property
    def declared(self) -> set[Ref]:
        """What the steps that are held up have declared to the gate."""
        return {each.ref for job in self.stages[0].jobs for each in job.steps[0].lets_go}


class Executor:
    def __init__(self, context: Context, results: Results, notices: Notices, *, check_mode: bool) -> None:
        self._context, self._results, self._notices = context, results, notices
        self._check_mode = check_mode
        self._concurrency = context.concurrency

    def begin(self, plan: Plan) -> Execution:
        """Write the plan's entries into the journal, and close those that it names."""
        entries = list(dict.fromkeys(entry for job in plan.jobs() for entry in job.entries))
        execution = Execution(list(plan.stages), entries, {entry for entry in entries if not entry.record})
        if not self._check_mode:
            journal = self._context.journal
            journal.save([*plan.entries, *entries])
            for state in dict.fromkeys(plan.closes.values()):
                journal.close([entry for entry in plan.closes if plan.closes[entry] == state], state)
            self._notices.begin(entries)
        return execution

    def advance(self, execution: Execution) -> None:
        """Run the stages in turn, until a step is held up or all have run. Then close the entries that are done."""
        execution.held_up_by = []
        while execution.stages:
            stage = execution.stages.pop(0)
            if stage.takes_up:
                self._take_up(execution)
            else:
                self._take_stage(execution, stage)
            if execution.held_up_by:
                return
        if execution.put_off:
            raise RuntimeError("A job was put off, and no later stage of its plan takes it up.")
        if not self._check_mode:
            self._close_entries(execution)

    def _take_stage(self, execution: Execution, whole: Stage) -> None:
        absent = {step.target for each in execution.put_off for step in each.job.steps if step.writes}
        stage = replace(whole, jobs=[])
        for job in whole.jobs:
            if absent and not (absent.isdisjoint(job.after) and absent.isdisjoint(step.target for step in job.steps)):
                execution.put_off.append(_PutOff(whole, job))
            else:
                stage.jobs.append(job)
        if not self._check_mode:
            self._notices.before(job for job in stage.jobs if not self._results.is_blocked(job.subjects))
        results = self._run_stage(stage)
        self._notices.after(action for result in results for action in result.actions)
        for job, result in zip(stage.jobs, results, strict=True):
            if result.objection and result.rest:
                self._results.actions += _with_claim(result.actions, job)
                execution.put_off.append(_PutOff(whole, result.rest, result.objection))
            else:
                self._note(execution, job, result)
        if held := [result.rest for result in results if result.held_up_by and result.rest]:
            execution.stages.insert(0, replace(stage, jobs=held))

    def _take_up(self, execution: Execution) -> None:
        """Repeat the jobs that were put off, in their order. When the time is up, fail those that are left."""

        def repeat() -> bool:
            waiting, execution.put_off = execution.put_off, []
            for _, group in groupby(waiting, key=lambda each: id(each.stage)):
                together = list(group)
                self._take_stage(execution, replace(together[0].stage, jobs=[each.job for each in together]))
            return not execution.put_off

        with suppress(TimedOut):
            self._context.wait(lambda: f"the server to take {listed(execution.put_off, 3)}", repeat)
        for position, each in enumerate(execution.put_off):
            first, *rest = each.job.steps
            steps = [replace(first, apply=partial(_give_up, each)), *rest]
            execution.put_off[position] = replace(each, job=replace(each.job, steps=steps))
        repeat()

    def _note(self, execution: Execution, job: Job, result: _JobResult) -> None:
        self._results.actions += _with_claim(result.actions, job)
        if result.held_up_by:
            execution.held_up_by += result.held_up_by
            return
        if result.status in ("failed", "skipped"):
            self._results.blocked.update(job.subjects)
        stays_open = result.status == "done" and not job.closes_entries
        for entry in job.entries:
            execution.statuses[entry].add("planned" if stays_open else result.status)

    def _close_entries(self, execution: Execution) -> None:
        done, never_begun = [], []
        for entry in execution.entries:
            if entry.state == "open" and execution.statuses[entry] == {"done"}:
                done.append(entry)
            elif entry.state == "open" and execution.statuses[entry] == {"skipped"} and entry in execution.fresh:
                never_begun.append(entry)
        self._context.journal.close(done)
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
        if self._results.is_blocked(job.subjects):
            return _JobResult("skipped", _unrun(stage, job.steps, "skipped"))
        if self._check_mode:
            return _JobResult("planned", _unrun(stage, job.steps, "planned"))
        result = _JobResult("done")
        for position, step in enumerate(job.steps):
            if not self._run_step(stage, step, result, may_put_off=job.can_be_put_off):
                result.actions += _unrun(stage, job.steps[position + 1 :], "skipped")
                for cleanup in job.on_failure:
                    self._run_step(stage, cleanup, result)
                break
            if result.held_up_by or result.objection:
                result.rest = replace(job, steps=job.steps[position:])
                break
        return result

    def _run_step(self, stage: Stage, step: Step, result: _JobResult, *, may_put_off: bool = False) -> bool:
        context = replace(self._context, may_put_off=True) if may_put_off else self._context
        try:
            with self._context.gate.step(step.lets_go):
                outcome = step.apply(context) or Outcome()
        except LifeboatError as error:
            if may_put_off and isinstance(error, NotYet):
                result.objection = str(error)
                return True
            result.status = "failed"
            result.actions.append(Action(stage.title, step.action, step.target, str(error), "failed"))
            return False
        if outcome.held_up_by:
            result.held_up_by = outcome.held_up_by
        elif step.writes or outcome.detail:
            status: Status = "done" if step.writes and outcome.changed else "unchanged"
            detail = outcome.detail or step.detail
            result.actions.append(Action(stage.title, step.action, step.target, detail, status, outcome.data))
        return True


def _give_up(put_off: _PutOff, context: Context) -> None:
    raise TimedOut(
        f"Gave up after {context.timeout:.0f} s (lifeboat_timeout) of waiting for the server to take {put_off}. "
        "The same command goes on from here."
    )


def _with_claim(actions: list[Action], job: Job) -> list[Action]:
    claims = [ref.full_name for ref in job.subjects if ref.kind == PVC]
    return [replace(each, claim=claims[0]) if each.target.kind == PV and len(claims) == 1 else each for each in actions]


def _unrun(stage: Stage, steps: list[Step], status: Status) -> list[Action]:
    return [Action(stage.title, step.action, step.target, step.detail, status) for step in steps if step.writes]
