"""Finish deletions in rounds: look, take the mildest steps, wait, and look again until nothing can move."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable

from ..._engine.letting_go import causing
from ..._engine.observation import Observation
from ..._engine.phases import Done, Phases, Protect, Work
from ..._engine.plan import Job, Plan, Stage, gate_step
from ..._engine.report import Finding, Refusal
from ..._engine.run import Run
from ..._errors import TimedOut
from ..._kube.errors import ServerError
from ..._kube.kinds import API_SERVICE, CRD, NAMESPACE
from ..._kube.objects import Ref, is_terminating
from ..._resources.addresses import addresses_of
from ..._resources.blockers import Blocker, Blockers
from ..._resources.contents import Item, look_up
from ..._text import listed
from ..volumes.hold import release_step
from . import bypass, moves
from .assessment import Assessment, Assessor, Hold, Nudge, Wait
from .cases import observe
from .cluster import Clearing, close_finished_entries
from .emptied import Emptied
from .moves import Move
from .policy import Policy, unstick_command
from .probes import Prober
from .safeguard import Safeguard
from .secret_keeper import SecretKeeper
from .targets import why_protected

_LONGEST_PAUSE = 8.0
_CONTROLLER_PAUSE = 5.5
# A fault has to be seen twice, this far apart, before a target is given up.
_CONFIRMING_PAUSE = 1.0


def finish_deletions(
    run: Run, targets: Iterable[Ref], policy: Policy, *, after_teardown: bool = False
) -> Phases[list[Ref]]:
    """See these deletions through. Return the targets that are still there, each of which has a refusal.

    Targets that are gone, or are not being deleted, are skipped. Orphans in a namespace that is gone are deleted.
    `after_teardown` lets a teardown's checkpoint serve, in place of a new one of what that teardown has left.
    """
    finisher = _Finisher(run, list(dict.fromkeys(targets)), policy, after_teardown)
    try:
        yield from finisher.finish()
    finally:
        yield from bypass.put_back(run)
    return finisher.refused


class _Finisher:
    def __init__(self, run: Run, targets: list[Ref], policy: Policy, after_teardown: bool) -> None:
        self._run, self._policy, self._pending = run, policy, targets
        self._assessor = Assessor(policy)
        self._emptied = Emptied()
        self._clearing = Clearing(run, policy)
        self._safeguard = Safeguard(run, policy, lambda: self._pending, self._refuse)
        self._keeper = SecretKeeper(run, policy, self._refuse, after_teardown)
        self._assessments: list[Assessment] = []
        self._tried: set[tuple[str, Ref, str]] = set()
        self._reported: set[tuple[str, Ref]] = set()
        self.refused: list[Ref] = []
        self._is_forcing = False
        self._start_clock()

    def finish(self) -> Phases[None]:
        yield from self._clearing.past_webhooks(self._rounds)
        yield from self._safeguard.reserve(but=self.refused)
        yield from close_finished_entries(self._run)

    def _start_clock(self) -> None:
        self._deadline = time.monotonic() + self._run.settings.timeout + self._policy.grace_seconds
        self._next_pause, self._was_idle = 0.25, False

    def _rounds(self) -> Phases[None]:
        self._safeguard.forget_attempt()
        yield Work(lambda seen: self._safeguard.protection(seen) or Plan(), needs_lease=False)
        seen = self._safeguard.safe_in
        assert seen is not None
        yield from self._keeper.write(seen, list(self._pending))
        while not self._is_forcing:
            done = yield Work(self._plan_round, seen, preview=self._preview)
            seen = None
            if self._run.is_preview:
                self._refuse_held(self._assessments)
                return
            if not self._after_round(done):
                return
        yield Work(self._plan_forcing)
        self._refuse_held(self._assessments, everything=True)

    def _plan_forcing(self, seen: Observation) -> Plan | Protect:
        if protection := self._safeguard.protection(seen):
            return protection
        jobs = [job for assessment in self._assessments for job in _jobs(assessment, self._forced(assessment))]
        return Plan([Stage("Force", jobs)])

    def _plan_round(self, seen: Observation) -> Plan | Protect:
        if protection := self._safeguard.protection(seen):
            return protection
        self._look(seen)
        if self._emptied.was_relied_on and any(map(_finalizes, self._assessments)):
            self._emptied.forget()  # Whatever is overlooked now would be orphaned.
            self._look(seen)
        plan = self._plan(lambda assessment: assessment.moves)
        if held := self._safeguard.held:
            plan.stages.append(Stage("Release holds", [Job((), [release_step(held, only_when_stopped=True)])]))
        return plan

    def _after_round(self, done: Done[Plan]) -> bool:
        """Wait until another look can show something new. False when there is nothing left to try."""
        if not self._assessments:
            return False
        if self._note_results(done):
            if self._assessor.is_out_of_time:
                return True
            self._start_clock()
        waits = [wait for assessment in self._assessments for wait in assessment.waits]
        busy = waits or any(assessment.moves for assessment in self._assessments)
        # One target may be waiting for another, so none is given up while any can still move.
        if time.monotonic() > self._deadline or (not busy and self._was_idle):
            return self._give_up()
        self._was_idle = not busy
        self._pause(waits, self._next_pause if busy else _CONFIRMING_PAUSE)
        self._next_pause = min(self._next_pause * 2, _LONGEST_PAUSE)
        return True

    def _look(self, seen: Observation) -> None:
        """Assess each target that is still there, from the cluster as it is now."""
        run, blockers = self._run, Blockers(self._run.client)
        cases = observe(seen, blockers, self._pending, self._emptied)
        for case in cases:
            if case.replaced:
                run.report.notes.append(f"{case.target} has just been created again. The new one is left alone.")
            elif case.is_over and case.contents.unlisted:
                unknown = listed(case.contents.unlisted)
                run.report.notes.append(f"{case.target} is gone, but {unknown} could not be checked for orphans.")
        cases = [case for case in cases if not case.is_over]
        self._pending = [case.target for case in cases]
        self._assessments = [self._assessor.assess(case, seen) for case in cases]
        self._hold_back_system_namespaces()
        self._hold_back_hazards(seen)
        Prober(run.client, blockers, self._policy, run.settings.concurrency).probe(self._assessments)
        for assessment in self._assessments:
            self._clearing.follow_up(assessment)
        run.report.notes += blockers.unseen

    def _hold_back_system_namespaces(self) -> None:
        """Refuse those that another operation, such as rebuild, has asked to finish."""
        for target in list(self._pending):
            if cause := why_protected(target):
                self._refuse(target, [Hold(cause.rstrip("."), f"kubectl describe namespace {target.name}")])

    def _hold_back_hazards(self, seen: Observation) -> None:
        if not seen.hazards(causing(*self._pending)):
            return
        for position, assessment in enumerate(self._assessments):
            target = assessment.case.target
            if hazards := seen.hazards(causing(target)):
                holds = [Hold(f"{each.target}: {each.detail.rstrip('.')}", each.next) for each in hazards]
                self._assessments[position] = Assessment(assessment.case, holds=holds)

    def _to_clear(self) -> list[Blocker]:
        return self._clearing.untried(blocker for assessment in self._assessments for blocker in assessment.blockers)

    def _plan(self, chosen: Callable[[Assessment], list[Move]]) -> Plan:
        """Plan one round, with the moves that `chosen` picks from each assessment."""
        checks, releases, nudges = [], [], []
        for assessment in self._assessments:
            target = assessment.case.target
            if its_moves := chosen(assessment):
                checks.append(Job((target,), [gate_step(target, causing(target))]))
                releases += _jobs(assessment, its_moves)
            if assessment.nudge and assessment.can_nudge:
                nudges += _jobs(assessment, [assessment.nudge])
        return Plan(
            [
                Stage(bypass.STAGE, bypass.clearing_jobs(self._to_clear())),
                Stage("Check", checks),
                Stage("Release what is stuck", releases),
                Stage("Nudge", nudges),
            ]
        )

    def _preview(self, _: Observation) -> Plan:
        """Plan every step that can be foreseen. The first round may be only a wait, which would approve anything."""

        def foreseen(assessment: Assessment) -> list[Move]:
            if not assessment.holds:
                return assessment.moves + assessment.later
            if self._policy.force:
                return assessment.moves + self._forced(assessment)
            return list(assessment.moves)

        return self._plan(foreseen)

    def _note_results(self, done: Done[Plan]) -> bool:
        """Take in the results of a round, and tell whether it tried anything new."""
        now, cleared = self._run.client.now(), self._to_clear()
        self._clearing.note_changed(cleared)
        stopped = {action.target for action in done.actions if action.status in ("failed", "skipped")}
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
        steps = set()
        for job in done.plan.jobs():
            for step in job.steps:
                if step.writes and step.action != "nudge":
                    steps.add((step.action, step.target, step.target.uid))
        is_new = not steps <= self._tried
        self._tried |= steps
        return is_new or bool(cleared)

    def _report_blockers(self, assessment: Assessment) -> None:
        removed = [blocker for blocker in assessment.blockers if blocker.ref.kind == API_SERVICE]
        for blocker in (*assessment.blockers, *assessment.case.groups):
            finding = blocker.finding()
            if blocker not in removed and (finding.code, finding.target) not in self._reported:
                self._reported.add((finding.code, finding.target))
                self._run.report.findings.append(finding)

    def _pause(self, waits: list[Wait], longest: float) -> None:
        """Sleep until something is due, or a cheap look shows that the targets have gone."""
        client = self._run.client
        can_move = any(assessment.moves for assessment in self._assessments)
        if waits and all(wait.on_controller for wait in waits) and not can_move:
            longest = max(longest, _CONTROLLER_PAUSE)  # Until it has acted, another look would show nothing new.
        seconds = min([longest, *(max(wait.until - client.now(), 0.25) for wait in waits)])
        present = [assessment.case.target for assessment in self._assessments if assessment.case.obj]
        if waits and longest > 1:
            self._run.progress(f"Waiting for {listed(dict.fromkeys(wait.detail for wait in waits), 3)}")
        with contextlib.suppress(TimedOut, ServerError):
            self._run.context.wait("deletions", lambda: present and not look_up(client, present), seconds, pace=0.25)

    def _give_up(self) -> bool:
        """Stop waiting, now that time is up. Return True if more rounds are to force what is left."""
        if self._policy.force and not self._assessor.is_out_of_time and any(each.waits for each in self._assessments):
            self._assessor.is_out_of_time = True  # What was waiting behind a pod is deleted first, not orphaned.
            return True
        for assessment in self._assessments:
            for wait in assessment.waits:
                detail = f"Gave up waiting (lifeboat_timeout) for {wait.detail}"
                assessment.holds.append(Hold(detail, unstick_command(assessment.case.target)))
        self._is_forcing = self._policy.force
        if not self._is_forcing:
            self._refuse_held(self._assessments, everything=True)
        return self._is_forcing

    def _forced(self, assessment: Assessment) -> list[Move]:
        """Return the move that finalizes a Terminating namespace or CRD whatever it still holds."""
        case = assessment.case
        if case.obj is None or case.target.kind not in (NAMESPACE, CRD) or not is_terminating(case.obj):
            return []
        unchecked = [*case.contents.unlisted, *(group.ref.name for group in case.groups)]
        orphans = [item.ref for item in case.contents.items]
        return [moves.finalize(Item.of(case.target.kind, case.obj), orphans, unchecked)]

    def _refuse_held(self, assessments: list[Assessment], everything: bool = False) -> None:
        forced = self._run.results.targets("done", "planned", action="finalize")
        for assessment in list(assessments):
            case = assessment.case
            self._report_blockers(assessment)
            if not (assessment.holds or everything):
                self._run.report.notes += (f"A real run would wait for {wait.detail}." for wait in assessment.waits[:5])
            elif self._policy.force and (case.target in forced or case.is_lost_namespace):
                self._run.report.findings += (_orphaned(item, case.target) for item in case.contents.items)
            else:
                self._refuse(case.target, assessment.holds)

    def _refuse(self, target: Ref, holds: list[Hold]) -> None:
        causes = list(dict.fromkeys(hold.detail for hold in holds)) or ["It is still there"]
        more = f" {len(causes) - 20} more causes are not shown." if len(causes) > 20 else ""
        command = next((hold.next for hold in holds if hold.next), unstick_command(target, force=True))
        self._run.results.refusals.append(Refusal(target, ". ".join(causes[:20]) + f".{more}", command))
        self.refused.append(target)
        self._pending = [ref for ref in self._pending if ref != target]
        self._assessments = [assessment for assessment in self._assessments if assessment.case.target != target]


def _orphaned(item: Item, target: Ref) -> Finding:
    detail = f"It was left behind when {target} was forced."
    if addresses := addresses_of(item.obj):
        detail += f" So was its load balancer at {', '.join(addresses)}."
    return Finding("orphaned_object", "warning", item.ref, detail, unstick_command(target))


def _finalizes(assessment: Assessment) -> bool:
    return any(move.step.action == "finalize" for move in assessment.moves)


def _jobs(assessment: Assessment, chosen: list[Move]) -> list[Job]:
    target = assessment.case.target
    return [Job((move.step.target, target), [move.step], [move.entry] if move.entry else []) for move in chosen]
