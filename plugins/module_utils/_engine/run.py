"""One run of one module against one cluster, and the loop that every operation goes through."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from .._errors import LifeboatError
from .._kube.access import Access, Permission
from .._kube.client import Client
from .._kube.errors import Forbidden, Invalid, NotFound, ServerError
from .._kube.kinds import CONFIG_MAP, LEASE
from .._kube.objects import Obj, Ref, uid_of
from .._kube.view import View
from .._text import split_list
from .approval import Approval, Shown, changed_since, steps_to_approve
from .context import Context
from .entry import Entry, Operation
from .executor import Executor
from .gate import Gate, Rules
from .home import DEFAULT_NAMESPACE, Home
from .journal import ENTRY_BYTES, Contents, Journal
from .lease import Lease, scopes_of
from .letting_go import Consent, Hazard, LetGo
from .link import Link
from .notices import Notices, aim_at, tell_what_is_left
from .plan import Job, Plan
from .report import Refusal, Report

P = TypeVar("P", bound=Plan)

# Options that let a step go further than check mode can foresee, so that a plan with them is another plan.
_CONSENTS = ("force", "fix_cluster_blockers")


@dataclass(frozen=True)
class Settings:
    check_mode: bool = False
    timeout: int = 300
    concurrency: int = 16
    journal_namespace: str = DEFAULT_NAMESPACE
    expect_plan: str | None = None
    labels: dict[str, str] = field(default_factory=dict)


class Observation(View):
    """The cluster and its journal, as a planner sees them."""

    def __init__(self, context: Context) -> None:
        super().__init__(context.client)
        self._journal, self._gate, self.concurrency = context.journal, context.gate, context.concurrency

    @property
    def consent(self) -> Consent:
        return self._gate.consent

    def hazards(self, let_go: Collection[LetGo], *, unforced: bool = False) -> list[Hazard]:
        """What the gate would say to these once Retain is set, so that a plan can refuse before it begins."""
        consent = replace(self.consent, force=False) if unforced else self.consent
        return [hazard for hazard in self._gate.hazards(self, let_go, consent) if not hazard.may_pass]

    def read_ahead(self, *reads: Callable[[], object]) -> None:
        """Fill the view by reads side by side, to spare round trips. One that is refused fails when it is needed."""

        def attempt(read: Callable[[], object]) -> None:
            with suppress(Forbidden, Invalid, NotFound, ServerError):
                read()

        if self.concurrency > 1:
            with ThreadPoolExecutor(self.concurrency) as pool:
                list(pool.map(attempt, reads))

    @cached_property
    def unfinished(self) -> Contents:
        return self._journal.read(only_open=True)

    @cached_property
    def history(self) -> Contents:
        return self._journal.read()


class Run:
    def __init__(
        self,
        client: Client,
        settings: Settings,
        report: Report,
        *,
        module: str,
        arguments: Obj,
        progress: Callable[[str], None],
        rules: Rules,
        link: Link | None = None,
    ) -> None:
        self.client, self.settings, self.report, self.progress = client, settings, report, progress
        home = Home(client, settings.journal_namespace, settings.labels, progress, settings.timeout)
        self.journal = Journal(client, settings.journal_namespace, module, arguments, home)
        self.link = link or Link()
        if self.link.operation:
            self.journal.join(self.link.operation, self.link.started, self.link.position)
        self._gate = client.gate = Gate(client, rules)
        self.context = Context(
            client, self._gate, self.journal, report, settings.timeout, progress, settings.concurrency
        )
        # The earlier operation that this run finishes in its place, and whose consent is all that it has.
        self.finishes: Operation | None = None
        notices = Notices(progress, aim_at(report.cluster, home))
        self._executor = Executor(self.context, notices, check_mode=settings.check_mode)
        self._executor.blocked.update(self.link.blocked)
        self._lease = Lease(client, settings.journal_namespace, self.journal.operation.id, home)
        self._lease.meanwhile = self.journal.records.restore
        self._is_rehearsed = False
        self._access = Access(client)
        client.transport.before_write = self._lease.check
        consents = [name for name in _CONSENTS if arguments.get(name)]
        self.shown = Shown(" ".join([report.cluster.get("uid", ""), *consents]))
        self._approval: Approval | None = None

    def hold_to(self, preview: Callable[[], Shown], *, at_once: bool) -> None:
        """If an approval was given, hold this run to what `preview` finds by running the workflow in check mode.

        `at_once` has it look before this run writes anything, so that it sees what the approver's check saw.
        """
        expected = split_list(self.settings.expect_plan)
        if expected and not self.settings.check_mode:
            self._approval = Approval(expected, preview)
            if at_once:
                self.report.plan_id = self._approval.plan_id

    def require_approval(self) -> None:
        """Raise now if the plan is not the approved one, before a wait or a hook that would be in vain."""
        if self._approval:
            self.report.plan_id = self._approval.plan_id
            if self._approval.shown.steps:
                self._approval.require()

    def observe(self) -> Observation:
        return Observation(self.context)

    def apply_at_once(self, plan: Plan) -> None:
        """For steps that only make things safer, such as Retain: no lease, no approval, no permission check."""
        plan = self._for_this_mode(plan)
        self._record(plan)
        self._executor.execute(plan)
        plan.afterwards()

    def consent(self, *, erase: Iterable[Obj] | None = None, force: bool = False) -> None:
        """What the user has agreed to. It covers these very objects, and is journalled for a run that finishes this."""
        uids = sorted({uid_of(obj) for obj in erase or () if not self.finishes or self.finishes.consented_to(obj)})
        self._gate.consent = Consent(frozenset(uids), force)
        self.journal.operation.consent = None if erase is None else uids

    def tie_approval_to(self, erasable: Iterable[Obj]) -> None:
        """Make these objects, whose data the run may let go, part of the plan's id."""
        self.shown.erasable = sorted({uid_of(obj) for obj in erasable})

    def has_failed(self, subjects: Iterable[Ref]) -> bool:
        return not self._executor.blocked.isdisjoint(subjects)

    def has_ended(self, entry: Entry) -> bool:
        """Whether the entry's work is done, or in check mode would be."""
        return entry.state == "done" or self.settings.check_mode

    def carry_out(self, planner: Callable[[Observation], P], seen: Observation | None = None) -> P:
        """Observe, plan and apply until nothing is left, and return the last plan. Check mode has one round.

        A plan is made afresh after its protection, and once the lease is held, since another run may have just ended.
        """
        seen, is_dry = seen or self.observe(), self.settings.check_mode
        while True:
            plan = self.plan(planner, seen)
            if plan.protection:
                for protection in plan.protection:
                    self.apply_at_once(protection)
            elif not is_dry and not self._lease.covers(scopes := _scopes(plan)):
                self._require_approval_of(plan)
                self._require(self._lease.needs + self.journal.needs)
                self.journal.home.ensure()
                self._lease.acquire(scopes, self.settings.timeout, self.progress)
            elif not self._apply(plan) or is_dry:
                return plan
            seen = seen if is_dry else self.observe()

    def plan(self, planner: Callable[[Observation], P], seen: Observation) -> P:
        with self._gate.planning():
            return planner(seen)

    def _for_this_mode(self, plan: Plan) -> Plan:
        return plan.forecast if plan.forecast and self.settings.check_mode else plan

    def _apply(self, plan: Plan) -> object:
        self._require_approval_of(plan)
        plan = self._for_this_mode(plan)
        self._record(plan)
        self._refuse_impossible(plan)
        self.hold_to_approval(plan)
        self._rehearse_journal(plan)
        self._executor.execute(plan)
        return plan.afterwards()

    def forget_failures(self) -> None:
        """For steps that a later link of the chain takes again, with more means."""
        self.report.actions = [action for action in self.report.actions if action.status not in ("failed", "skipped")]
        self._executor.blocked.intersection_update(self.link.blocked)

    def finish(self) -> None:
        if not self._approval:
            self._name_plan()
        if self.journal.operation.records:
            self.report.operation = self.journal.operation.id
        self.link.operation, self.link.started = self.journal.operation.id, self.journal.operation.started
        self.link.blocked.update(self._executor.blocked)
        tell_what_is_left(self.journal, self.report)
        self._lease.release()

    def _rehearse_journal(self, plan: Plan) -> None:
        """So that check mode fails where the run would, and still shows its plan."""
        if self.settings.check_mode and not self._is_rehearsed and (scopes := _scopes(plan)):
            self._is_rehearsed = True
            try:
                self._require(self._lease.needs + self.journal.needs)
                self.journal.home.rehearse(
                    {LEASE: self._lease.manifest(scopes), CONFIG_MAP: self.journal.sample_record()}
                )
            except LifeboatError as error:
                self.report.errors.append(str(error))

    def _record(self, plan: Plan) -> None:
        self.report.findings += plan.findings
        self.report.refusals += plan.refusals
        self.report.notes += plan.notes

    def hold_to_approval(self, plan: Plan) -> None:
        """Make a round part of the plan's id, or in an approved run refuse the jobs that check mode did not show."""
        jobs = [job for job in plan.jobs() if not self.has_failed(job.subjects)]
        if self._approval is None:
            self.shown.add(jobs)
            return
        self._require_approval_of(plan)
        # A step that was approved may take rounds of its own, to see the deletions that it declared through.
        declared = {each.ref for each in self._gate.declared}
        way_on = "Review what is left with --check, and set lifeboat_expect_plan to its id."
        if declared:
            way_on = "Finish this deletion with the playbook unstick, and run the same command with --check."
        for job, step in self._approval.beyond([job for job in jobs if declared.isdisjoint(job.subjects)]):
            detail = f"This step is not in the approved plan, so it was not taken: {step.detail.rstrip('.')}."
            self.report.refusals.append(Refusal(step.target, detail, way_on))
            job.subjects = job.subjects or (step.target,)
            self._executor.blocked.update(job.subjects)

    def _require_approval_of(self, plan: Plan) -> None:
        if self._approval and any(steps_to_approve((plan.forecast or plan).jobs())):
            self.report.plan_id = self._approval.plan_id
            self._approval.require()

    def _name_plan(self) -> None:
        self.report.plan_id = self.shown.plan_id()
        expected = split_list(self.settings.expect_plan)
        if expected and self.shown.steps and self.report.plan_id not in expected:
            self.report.errors.append(changed_since(expected, self.report.plan_id))

    def _require(self, permissions: tuple[Permission, ...]) -> None:
        if missing := self._missing(set(permissions)):
            raise LifeboatError(_lacks(missing))

    def _missing(self, permissions: set[Permission]) -> set[Permission]:
        with ThreadPoolExecutor(self.settings.concurrency) as pool:
            verdicts = zip(permissions, pool.map(self._access.allows, permissions), strict=True)
            return {permission for permission, allowed in verdicts if not allowed}

    def _refuse_impossible(self, plan: Plan) -> None:
        """Before the first step, so that no job stops halfway for a cause that could be known."""
        missing = self._missing({permission for job in plan.jobs() for permission in _needs(job)})
        for job in plan.jobs():
            cause = _lacks(lacking) if (lacking := missing & _needs(job)) else _oversize(job)
            if cause:
                self.report.refusals.append(Refusal(job.subjects[0], cause))
                self._executor.blocked.update(job.subjects)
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
