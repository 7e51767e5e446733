"""What an operation knows of the run that it is part of."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from .._kube.client import Client
from .._kube.objects import Obj, uid_of
from .._text import split_list
from .approval import Approval, Shown
from .context import Context
from .entry import Entry, Operation
from .gate import Gate, Rules
from .home import DEFAULT_NAMESPACE, Home
from .journal import Journal
from .letting_go import Consent
from .link import Link
from .observation import Observation
from .report import Report
from .results import Results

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


class Run:
    """One run of one module against one cluster. It can read, and take notes; to write, an operation yields a phase."""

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
        link: Link,
    ) -> None:
        self.client, self.settings, self.report, self.progress, self.link = client, settings, report, progress, link
        # Its name, uid and version. Empty for a run that needs no cluster.
        self.cluster = report.cluster
        self.results = Results(blocked_before=frozenset(link.blocked))
        home = Home(client, settings.journal_namespace, settings.labels, progress, settings.timeout)
        self.journal = Journal(client, settings.journal_namespace, module, arguments, home)
        if link.operation:
            self.journal.join(link.operation, link.started, link.position)
        gate = client.gate = Gate(client, rules)
        self.context = Context(
            client, self.cluster, gate, self.journal, report, settings.timeout, progress, settings.concurrency
        )
        # The earlier operation that this run finishes in its place, and whose consent is all that it has.
        self.finishes: Operation | None = None
        consents = [name for name in _CONSENTS if arguments.get(name)]
        self.shown = Shown(" ".join([self.cluster.get("uid", ""), *consents]))
        self.approval: Approval | None = None
        self.has_begun = False

    def observe(self) -> Observation:
        return Observation(self.context)

    @property
    def is_preview(self) -> bool:
        """Whether steps are only shown, so that looking again or waiting would show nothing new."""
        return self.settings.check_mode

    def has_ended(self, entry: Entry) -> bool:
        """Tell whether the entry's work is done, or in check mode would be."""
        return entry.state == "done" or self.is_preview

    def chain_so_far(self) -> tuple[list[Obj], list[Obj]]:
        """Return the actions and the refusals of the earlier links and of this one, as links hand them on."""
        actions = [*self.link.report["actions"], *(each.to_json() for each in self.results.actions)]
        refusals = [*self.link.report["refusals"], *(each.to_json() for each in self.results.refusals)]
        return actions, refusals

    def consent(self, *, erase: Iterable[Obj] | None = None, force: bool = False) -> None:
        """Record what the user has agreed to. It covers these very objects, also in a run that finishes this one."""
        uids = set()
        for obj in erase or ():
            if self.finishes is None or self.finishes.consented_to(obj):
                uids.add(uid_of(obj))
        self.context.gate.consent = Consent(frozenset(uids), force)
        self.journal.operation.consent = None if erase is None else sorted(uids)

    def tie_approval_to(self, erasable: Iterable[Obj]) -> None:
        """Make these objects, whose data the run may let go, part of the plan's id."""
        self.shown.erasable = sorted({uid_of(obj) for obj in erasable})

    def hold_to(self, preview: Callable[[], Shown], *, at_once: bool) -> None:
        """If an approval was given, hold this run to what `preview` finds by running all its phases in check mode.

        `at_once` has it look before this run writes anything, so that it sees what the approver's check saw.
        """
        expected = split_list(self.settings.expect_plan)
        if expected and not self.settings.check_mode:
            self.approval = Approval(expected, preview)
            if at_once:
                self.report.plan_id = self.approval.plan_id

    def say_first(self, notes: list[str]) -> None:
        """Add notes to the report, ahead of those that it has."""
        self.report.notes[:0] = notes

    def require_approval(self) -> None:
        """Raise now if the plan is not the approved one, before a wait or a hook that would be in vain."""
        if self.approval:
            self.report.plan_id = self.approval.plan_id
            if self.approval.shown.steps:
                self.approval.require()
