"""Cluster-wide blockers over the course of one run: which were changed, and which to remove for good."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable

from ..._engine.observation import Observation
from ..._engine.phases import CleanUp, Phases, Protect, Work
from ..._engine.plan import Plan, Stage
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.discovery import discover
from ..._kube.errors import KubeError, ServerError
from ..._kube.objects import Ref, uid_of
from ..._resources.blockers import Blocker, Blockers, is_webhook_failure
from . import bypass
from .assessment import Assessment, Hold, Wait
from .bypass import RemovedBlockerEntry
from .moves import ReleaseEntry
from .policy import Policy

# How long API servers may take to notice a bypass.
_SETTLING_SECONDS = 10


class Clearing:
    """Each blocker is changed once at most, so that a run ends even if something keeps putting it back."""

    def __init__(self, run: Run, policy: Policy) -> None:
        self._run = run
        self._allowed = policy.fix_cluster_blockers
        self._changed_at: dict[tuple[Ref, str], float] = {}

    def untried(self, blockers: Iterable[Blocker]) -> list[Blocker]:
        return [each for each in blockers if self._allowed and (each.ref, each.webhook) not in self._changed_at]

    def note_changed(self, blockers: Iterable[Blocker]) -> None:
        self._changed_at |= {(each.ref, each.webhook): self._run.client.now() for each in blockers}

    def follow_up(self, assessment: Assessment) -> None:
        """Add a wait, or after some time a hold, for each blocker that is still in the way after it was changed."""
        for blocker in assessment.blockers:
            since = self._changed_at.get((blocker.ref, blocker.webhook))
            if since is not None and self._run.client.now() < since + _SETTLING_SECONDS:
                assessment.waits.append(Wait(since + _SETTLING_SECONDS, f"the change to {blocker.ref} to take effect"))
            elif since is not None:
                assessment.holds.append(Hold(f"{blocker}. A bypass did not last, or was not allowed", blocker.remedy))

    def past_webhooks(self, phases: Callable[[], Phases[None]]) -> Phases[None]:
        """Run the phases, and start them again each time that a dead webhook has had to be bypassed.

        Such a webhook can reject Retain, the lease and the journal, all of which come before a plan's steps.
        """
        while True:
            try:
                yield from phases()
                return
            except ServerError as error:
                yield from self._bypass_cause_of(error)

    def _bypass_cause_of(self, error: ServerError) -> Phases[None]:
        run = self._run
        blamed = Blockers(run.client).behind(str(error)) if is_webhook_failure(str(error)) else []
        if not blamed:
            raise error
        if not self._allowed:
            run.report.findings += (blocker.finding() for blocker in blamed)
            raise KubeError(
                f"{blamed[0]}. It rejects the journal too, so nothing was removed. Repair it, or let this run bypass "
                "it: -e lifeboat_fix_cluster_blockers=true"
            ) from error
        new = self.untried(blamed)
        self.note_changed(new)
        if run.client.now() > max(self._changed_at.values()) + _SETTLING_SECONDS:
            raise error
        run.require_approval()
        yield Protect(Plan([Stage(bypass.STAGE, bypass.clearing_jobs(new))]))
        time.sleep(0.2)


def remove_dead_blockers(run: Run, policy: Policy) -> Phases[None]:
    """Remove the APIServices and webhooks whose backend is gone, and name the others. For a run with no target."""

    def planner(seen: Observation) -> Plan:
        blockers = Blockers(run.client)
        found = [*blockers.api_services(discover(run.client)), *blockers.dead_webhooks()]
        plan = Plan([Stage(bypass.STAGE, bypass.removal_jobs(blocker for blocker in found if blocker.is_gone))])
        for blocker in found:
            if not blocker.is_gone:
                detail = f"{blocker}. Only one whose Service no longer exists is removed."
                plan.refusals.append(Refusal(blocker.ref, detail, blocker.remedy))
        if not found and not blockers.unseen:
            plan.notes.append("No APIService is unavailable, and no webhook has lost its backend.")
        run.results.errors += [line for line in blockers.unseen if line not in run.results.errors]
        return plan

    def remove() -> Phases[None]:
        yield Work(planner)

    try:
        yield from Clearing(run, policy).past_webhooks(remove)
        yield from close_finished_entries(run)
    finally:
        yield from bypass.put_back(run)


def close_finished_entries(run: Run) -> Phases[None]:
    """Close the entries that a killed run left open about objects that have gone since."""
    journal = run.observe().unfinished
    finished = []
    for begun in (*ReleaseEntry.in_journal(journal, "open"), *RemovedBlockerEntry.in_journal(journal, "open")):
        ref = begun.entry.subjects[0]
        with contextlib.suppress(KubeError):  # What cannot be read stays open.
            obj = run.client.get(ref)
            ignoring = obj and isinstance(begun, RemovedBlockerEntry) and begun.is_change_in_effect(obj)
            if obj is None or ref.uid not in ("", uid_of(obj)) or ignoring:
                finished.append(begun.entry)
    yield CleanUp(Plan(closes=dict.fromkeys(finished, "done")))
