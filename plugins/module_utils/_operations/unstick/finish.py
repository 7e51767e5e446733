"""Finish deletions in rounds: look, take the mildest steps, wait, and look again until nothing can move."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable

from ..._engine.plan import Job, Plan, Stage
from ..._engine.report import Finding, Refusal
from ..._engine.run import Observation, Run
from ..._errors import TimedOut
from ..._kube.errors import ServerError
from ..._kube.kinds import API_SERVICE, CRD, NAMESPACE
from ..._kube.objects import Ref, is_terminating
from ..._resources.blockers import Blocker, Blockers
from ..._resources.contents import Item, look_up
from ..._text import listed
from . import bypass, moves
from .assessment import Assessment, Assessor, Hold, Nudge, Wait
from .cases import observe
from .cluster import Clearing, close_finished_entries
from .moves import Move
from .policy import Policy, unstick_command
from .probes import Prober
from .safeguard import Safeguard

_LONGEST_PAUSE = 8.0
_CONTROLLER_PAUSE = 5.5
# A fault has to be seen twice, this far apart, before a target is given up.
_CONFIRMING_PAUSE = 1.0


def finish_deletions(run: Run, targets: Iterable[Ref], policy: Policy) -> list[Ref]:
    """Returns the targets that are still there, each of which has a refusal in the report.

    Targets that are gone, or are not being deleted, are skipped. Orphans in a namespace that is gone are deleted.
    """
    finisher = _Finisher(run, list(dict.fromkeys(targets)), policy)
    try:
        finisher.finish()
    finally:
        bypass.put_back(run)
    return finisher.refused


class _Finisher:
    def __init__(self, run: Run, targets: list[Ref], policy: Policy) -> None:
        self._run, self._policy, self._pending = run, policy, targets
        self._assessor = Assessor(policy)
        self._clearing = Clearing(run, policy)
        self._safeguard = Safeguard(run, policy, self._clearing, lambda: self._pending, self._refuse)
        self._assessments: list[Assessment] = []
        self._tried: set[tuple[str, Ref, str]] = set()
        self.refused: list[Ref] = []

    def finish(self) -> None:
        run = self._run
        if self._pending:
            self._look(self._safeguard.observe())
        forecast = self._forecast()
        if self._assessments:
            run.hold_to_approval(forecast)  # The first round may be only a wait, which would approve anything.
        if run.settings.check_mode:
            run.carry_out(lambda seen: forecast)
            self._refuse_held(self._assessments)
        else:
            self._work()
        self._safeguard.reserve(but=self.refused)
        close_finished_entries(run)

    def _work(self) -> None:
        limit = self._run.settings.timeout + self._policy.grace_seconds
        deadline, pause, confirmed = time.monotonic() + limit, 0.25, False
        while self._assessments:
            if self._clearing.past_webhooks(self._act):
                deadline, pause, confirmed = time.monotonic() + limit, 0.25, False
            waits = [wait for assessment in self._assessments for wait in assessment.waits]
            busy = waits or any(assessment.moves for assessment in self._assessments)
            # One target may be waiting for another, so none is given up while any can still move.
            if time.monotonic() > deadline or (not busy and confirmed):
                self._give_up()
                return
            confirmed = not busy
            self._pause(waits, pause if busy else _CONFIRMING_PAUSE)
            pause = min(pause * 2, _LONGEST_PAUSE)
            self._look(self._safeguard.observe() if self._pending else self._run.observe())

    def _look(self, seen: Observation) -> None:
        run, blockers = self._run, Blockers(self._run.client)
        cases = observe(run.client, seen, blockers, self._pending, run.settings.concurrency)
        for case in cases:
            if case.replaced:
                run.report.notes.append(f"{case.target} has just been created again. The new one is left alone.")
            elif case.is_over and case.contents.unlisted:
                unknown = listed(case.contents.unlisted)
                run.report.notes.append(f"{case.target} is gone, but {unknown} could not be checked for orphans.")
        cases = [case for case in cases if not case.is_over]
        self._pending = [case.target for case in cases]
        self._assessments = [self._assessor.assess(case, seen) for case in cases]
        Prober(run.client, blockers, self._policy, run.settings.concurrency).probe(self._assessments)
        self._seen = seen
        for assessment in self._assessments:
            self._clearing.follow_up(assessment)
        run.report.notes += blockers.unseen

    def _to_clear(self) -> list[Blocker]:
        return self._clearing.untried(blocker for assessment in self._assessments for blocker in assessment.blockers)

    def _plan(self, chosen: Callable[[Assessment], list[Move]]) -> Plan:
        nudges = [
            [assessment.nudge] if assessment.nudge and assessment.can_nudge else [] for assessment in self._assessments
        ]
        return Plan(
            [
                Stage(bypass.STAGE, bypass.clearing_jobs(self._to_clear())),
                Stage("Release what is stuck", [job for o in self._assessments for job in _jobs(o, chosen(o))]),
                Stage(
                    "Nudge", [job for o, each in zip(self._assessments, nudges, strict=True) for job in _jobs(o, each)]
                ),
            ]
        )

    def _forecast(self) -> Plan:
        """Every step that can be foreseen, including those that have to wait for a grace."""

        def foreseen(assessment: Assessment) -> list[Move]:
            if not assessment.holds:
                return assessment.moves + assessment.later
            return assessment.moves + (self._forced(assessment) if self._policy.force else [])

        return self._plan(foreseen)

    def _act(self) -> bool:
        """Carry out this round's moves. True if any of them was new."""

        def planner(seen: Observation) -> Plan:
            if seen is not self._seen:
                self._look(seen)
            # Last of all: a scan or a wait for the lease gives GitOps time to put Delete back.
            self._safeguard.observe()
            return self._plan(lambda assessment: assessment.moves)

        first = len(self._run.report.actions)
        plan = self._plan(lambda assessment: assessment.moves)
        if any(plan.jobs()):
            plan = self._run.carry_out(planner, self._seen)
        now, cleared = self._run.client.now(), self._to_clear()
        self._clearing.note_changed(cleared)
        stopped = {a.target for a in self._run.report.actions[first:] if a.status in ("failed", "skipped")}
        for assessment in list(self._assessments):
            target = assessment.case.target
            self._report_blockers(assessment)
            if assessment.nudge:
                self._assessor.nudges[target] = Nudge(now, len(assessment.case.contents.items))
            if stopped.intersection(move.step.target for move in assessment.moves):
                self._refuse(target, [Hold("A step towards its deletion could not be taken", unstick_command(target))])
            elif any(blocker in cleared for blocker in assessment.blockers):
                assessment.waits.append(Wait(now, "the bypass to take effect"))
                self._assessor.nudges.pop(target, None)
        steps = {(s.action, s.target, s.target.uid) for job in plan.jobs() for s in job.steps if s.action != "nudge"}
        is_new = not steps <= self._tried
        self._tried |= steps
        return is_new or bool(cleared)

    def _report_blockers(self, assessment: Assessment) -> None:
        report = self._run.report
        removed = [b for b in assessment.blockers if b.ref.kind == API_SERVICE]
        staying = [b for b in (*assessment.blockers, *assessment.case.groups) if b not in removed]
        known = {(found.code, found.target) for found in report.findings}
        report.findings += (found for b in staying if ((found := b.finding()).code, found.target) not in known)

    def _pause(self, waits: list[Wait], longest: float) -> None:
        """Until something is due, or a cheap look shows that the targets have gone."""
        client = self._run.client
        if waits and all(wait.on_controller for wait in waits) and not any(o.moves for o in self._assessments):
            longest = max(longest, _CONTROLLER_PAUSE)  # Until it has acted, another look would show nothing new.
        seconds = min([longest, *(max(wait.until - client.now(), 0.25) for wait in waits)])
        present = [assessment.case.target for assessment in self._assessments if assessment.case.obj]
        if waits and longest > 1:
            self._run.progress(f"Waiting for {listed(dict.fromkeys(wait.detail for wait in waits), 3)}")
        with contextlib.suppress(TimedOut, ServerError):
            self._run.context.wait("deletions", lambda: present and not look_up(client, present), seconds, pace=0.25)

    def _give_up(self) -> None:
        for assessment in self._assessments:
            waited = (f"Gave up waiting (lifeboat_timeout) for {wait.detail}" for wait in assessment.waits)
            assessment.holds += (Hold(detail, unstick_command(assessment.case.target)) for detail in waited)
        if self._policy.force:
            jobs = [job for assessment in self._assessments for job in _jobs(assessment, self._forced(assessment))]
            self._clearing.past_webhooks(lambda: self._run.carry_out(lambda seen: Plan([Stage("Force", jobs)])))
        self._refuse_held(self._assessments, everything=True)

    def _forced(self, assessment: Assessment) -> list[Move]:
        case = assessment.case
        if case.obj is None or case.target.kind not in (NAMESPACE, CRD) or not is_terminating(case.obj):
            return []
        unchecked = [*case.contents.unlisted, *(group.ref.name for group in case.groups)]
        orphans = [item.ref for item in case.contents.items]
        return [moves.finalize(Item.of(case.target.kind, case.obj), orphans, unchecked)]

    def _refuse_held(self, assessments: list[Assessment], everything: bool = False) -> None:
        report = self._run.report
        forced = {a.target for a in report.actions if a.action == "finalize" and a.status in ("done", "planned")}
        for assessment in list(assessments):
            case = assessment.case
            self._report_blockers(assessment)
            if not (assessment.holds or everything):
                report.notes += (f"A real run would wait for {wait.detail}." for wait in assessment.waits[:5])
            elif self._policy.force and (case.target in forced or case.is_lost_namespace):
                detail = f"It was left behind when {case.target} was forced."
                command = unstick_command(case.target)
                report.findings += (
                    Finding("orphaned_object", "warning", i.ref, detail, command) for i in case.contents.items
                )
            else:
                self._refuse(case.target, assessment.holds)

    def _refuse(self, target: Ref, holds: list[Hold]) -> None:
        causes = list(dict.fromkeys(hold.detail for hold in holds)) or ["It is still there"]
        more = f" {len(causes) - 20} more causes are not shown." if len(causes) > 20 else ""
        command = next((hold.next for hold in holds if hold.next), unstick_command(target, force=True))
        self._run.report.refusals.append(Refusal(target, ". ".join(causes[:20]) + f".{more}", command))
        self.refused.append(target)
        self._pending = [ref for ref in self._pending if ref != target]
        self._assessments = [assessment for assessment in self._assessments if assessment.case.target != target]


def _jobs(assessment: Assessment, chosen: list[Move]) -> list[Job]:
    target = assessment.case.target
    return [Job((move.step.target, target), [move.step], [move.entry] if move.entry else []) for move in chosen]
