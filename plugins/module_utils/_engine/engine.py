"""Run the phases of an operation, under the gate, the lease and one approval."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar, assert_never, cast

from .._errors import LifeboatError
from .._kube.access import Access, Permission
from .._kube.kinds import CONFIG_MAP, LEASE
from .._text import split_list
from .approval import changed_since, steps_to_approve
from .executor import Execution, Executor
from .journal import ENTRY_BYTES
from .lease import Lease, scopes_of
from .notices import Notices, aim_at, tell_what_is_left
from .observation import Observation
from .phases import CleanUp, Done, Phase, Phases, Protect, Resume, Verify, Work
from .plan import Job, Plan
from .report import Refusal
from .run import Run

T = TypeVar("T")


class Engine:
    """Only the runner has one. Operations, planners and steps get the `Run`, which cannot start anything."""

    def __init__(self, run: Run) -> None:
        self._run, self._results, self._gate = run, run.results, run.context.gate
        self._is_check = run.settings.check_mode
        notices = Notices(run.progress, aim_at(run.cluster, run.journal.home))
        self._executor = Executor(run.context, run.results, notices, check_mode=self._is_check)
        self._lease = Lease(run.client, run.settings.journal_namespace, run.journal.operation.id, run.journal.home)
        self._lease.meanwhile = run.journal.records.restore
        run.client.transport.before_write = self._lease.check
        self._access = Access(run.client)
        self._held_up: list[Execution] = []
        self._is_journal_rehearsed = False

    def perform(self, phases: Phases[T]) -> T:
        """Run each phase that the operation yields, and return what it returns. It cannot write in between."""
        if self._run.has_begun:
            raise RuntimeError("The engine was entered twice. A procedure yields its phases to the operation.")
        self._run.has_begun = True
        go_on: Callable[[], Phase] = partial(next, phases)
        while True:
            try:
                with self._gate.planning():
                    phase = go_on()
            except StopIteration as end:
                if self._held_up:
                    raise RuntimeError("A plan was held up, and its operation did not resume it.") from end
                return cast(T, end.value)
            try:
                go_on = partial(phases.send, self._run_phase(phase))
            except BaseException as error:  # noqa: BLE001 - it is raised in the operation, which may clean up first
                go_on = partial(phases.throw, error)

    def finish(self) -> None:
        """Complete the report and what the next link needs, and release the lease."""
        run = self._run
        if not run.approval:
            self._name_plan()
        self._results.write_into(run.report)
        if run.journal.operation.records:
            run.report.operation = run.journal.operation.id
        run.link.operation, run.link.started = run.journal.operation.id, run.journal.operation.started
        run.link.blocked.update(self._results.blocked)
        tell_what_is_left(run.journal, run.report)
        self._lease.release()

    def _run_phase(self, phase: Phase) -> Done[Any]:
        first = len(self._results.actions)
        plan, execution = Plan(), None
        match phase:
            case Protect():
                self._apply_at_once(*phase.plans)
            case Work():
                plan, seen = self._prepare(phase)
                execution = self._begin(phase, plan, seen)
                self._advance(execution)
            case Resume():
                execution = self._held_up.pop()
                self._advance(execution)
            case CleanUp():
                self._apply_at_once(phase.preview if phase.preview and self._is_check else phase.plan)
            case Verify():
                phase.wait()
            case _:
                assert_never(phase)
        return Done(plan, self._results.actions[first:], execution.held_up_by if execution else [])

    def _apply_at_once(self, *plans: Plan) -> None:
        for plan in plans:
            self._record(plan)
            self._advance(self._executor.begin(plan))

    def _advance(self, execution: Execution) -> None:
        self._executor.advance(execution)
        if execution.held_up_by:
            self._held_up.append(execution)

    def _prepare(self, work: Work) -> tuple[Plan, Observation]:
        """Plan until the data is safe and the lease is held. Return the plan, and what it was made from."""
        run = self._run
        seen = work.seen or run.observe()
        while True:
            with self._gate.planning():
                plan = work.planner(seen)
            if isinstance(plan, Protect):
                self._apply_at_once(*plan.plans)
            elif self._is_check or not work.needs_lease or self._lease.covers(_scopes(plan)):
                return plan, seen
            else:
                self._require_approval_of(work, plan, seen)
                self._require(self._lease.needs + run.journal.needs)
                run.journal.home.ensure()
                self._lease.acquire(_scopes(plan), run.settings.timeout, run.progress)
            if not self._is_check:
                seen = run.observe()

    def _begin(self, work: Work, plan: Plan, seen: Observation) -> Execution:
        """Refuse the jobs that cannot or may not run, and write the journal entries of the plan."""
        self._require_approval_of(work, plan, seen)
        if self._is_check:
            plan = self._preview(work, plan, seen)
        self._record(plan)
        self._refuse_impossible(plan)
        self._hold_to_approval(plan)
        if self._is_check and work.needs_lease:
            self._rehearse_journal(plan)
        return self._executor.begin(plan)

    def _preview(self, work: Work, plan: Plan, seen: Observation) -> Plan:
        with self._gate.planning():
            return work.preview(seen) if work.preview else plan

    def _record(self, plan: Plan) -> None:
        self._results.refusals += plan.refusals
        self._run.report.findings += plan.findings
        self._run.report.notes += plan.notes

    def _rehearse_journal(self, plan: Plan) -> None:
        """Try the lease and the journal in a dry run, so that check mode fails where the run would."""
        journal, scopes = self._run.journal, _scopes(plan)
        if self._is_journal_rehearsed or not scopes:
            return
        self._is_journal_rehearsed = True
        try:
            self._require(self._lease.needs + journal.needs)
            journal.home.rehearse({LEASE: self._lease.manifest(scopes), CONFIG_MAP: journal.sample_record()})
        except LifeboatError as error:
            self._results.errors.append(str(error))

    def _require_approval_of(self, work: Work, plan: Plan, seen: Observation) -> None:
        if self._run.approval and any(steps_to_approve(self._preview(work, plan, seen).jobs())):
            self._run.report.plan_id = self._run.approval.plan_id
            self._run.approval.require()

    def _hold_to_approval(self, plan: Plan) -> None:
        """Make a round part of the plan's id, or in an approved run refuse the jobs that check mode did not show."""
        jobs = [job for job in plan.jobs() if not self._results.is_blocked(job.subjects)]
        if self._run.approval is None:
            self._run.shown.add(jobs)
            return
        # An approved step that is held up covers the rounds that see its deletions through.
        declared = {ref for execution in self._held_up for ref in execution.declared}
        way_on = "Review what is left with --check, and set lifeboat_expect_plan to its id."
        if declared:
            way_on = "Finish this deletion with the playbook unstick, and run the same command with --check."
        for job, step in self._run.approval.beyond([job for job in jobs if declared.isdisjoint(job.subjects)]):
            detail = f"This step is not in the approved plan, so it was not taken: {step.detail.rstrip('.')}."
            self._results.refusals.append(Refusal(step.target, detail, way_on))
            job.subjects = job.subjects or (step.target,)
            self._results.blocked.update(job.subjects)

    def _name_plan(self) -> None:
        run = self._run
        run.report.plan_id = run.shown.plan_id()
        expected = split_list(run.settings.expect_plan)
        if expected and run.shown.steps and run.report.plan_id not in expected:
            self._results.errors.append(changed_since(expected, run.report.plan_id))

    def _require(self, permissions: tuple[Permission, ...]) -> None:
        if missing := self._missing(set(permissions)):
            raise LifeboatError(_lacks(missing))

    def _missing(self, permissions: set[Permission]) -> set[Permission]:
        with ThreadPoolExecutor(self._run.settings.concurrency) as pool:
            verdicts = zip(permissions, pool.map(self._access.allows, permissions), strict=True)
            return {permission for permission, allowed in verdicts if not allowed}

    def _refuse_impossible(self, plan: Plan) -> None:
        """Refuse the jobs that lack a permission or are too large for the journal, so that none stops halfway."""
        missing = self._missing({permission for job in plan.jobs() for permission in _needs(job)})
        for job in plan.jobs():
            lacking = missing & _needs(job)
            cause = _lacks(lacking) if lacking else _oversize(job)
            if cause:
                self._results.refusals.append(Refusal(job.subjects[0], cause))
                self._results.blocked.update(job.subjects)
                job.entries = [entry for entry in job.entries if len(entry.encode()) <= ENTRY_BYTES]


def _scopes(plan: Plan) -> set[str]:
    return scopes_of(subject for job in plan.jobs() for subject in job.subjects)


def _needs(job: Job) -> set[Permission]:
    return {permission for step in job.steps + job.on_failure for permission in step.needs}


def _lacks(permissions: set[Permission]) -> str:
    return (
        f"Permission is missing to: {', '.join(sorted(map(str, permissions)))}. "
        "Grant it (the collection's rbac/ folder has the roles) and run again."
    )


def _oversize(job: Job) -> str:
    size = max((len(entry.encode()) for entry in job.entries), default=0)
    if size <= ENTRY_BYTES:
        return ""
    return f"Its journal entry would take {size} bytes, and the limit is {ENTRY_BYTES}. Remove its largest annotations."
