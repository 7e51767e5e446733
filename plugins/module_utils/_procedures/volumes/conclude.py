"""How every repair ends: wait until the pods run on their own data, or fail with the verdict's cause."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ..._engine.phases import Phases, Verify
from ..._engine.report import Action, Finding
from ..._engine.run import Run
from ..._errors import TimedOut
from ..._kube.kinds import ATTACHMENT
from ..._kube.objects import Ref
from ..._resources.chains import subjects_of
from ..._resources.verdict.causes import AFTER_A_REPAIR, NO_PATIENCE, Causes, cause
from ..._resources.verdict.judge import Verdict, look
from ..._text import listed
from .overlooked import Overlooked

STAGE = "Verify"


def conclude(run: Run, subjects: Iterable[Ref]) -> Phases[Verdict]:
    """Add the verdict on these PVs and PVCs to the report, with a failed step for each cause that stays.

    What this run or an earlier link has refused, failed at or only planned is not waited for, nor reported again.
    """
    wait = _Wait(run, set(subjects))
    with suppress(TimedOut):
        yield Verify(lambda: run.context.wait(wait.describe, wait.is_over, pace=2))
    wait.record()
    return wait.verdict


class _Wait:
    verdict: Verdict

    def __init__(self, run: Run, subjects: set[Ref]) -> None:
        self._run, self._subjects = run, subjects
        actions, refusals = run.chain_so_far()
        undone = [action for action in actions if action["status"] in ("planned", "failed", "skipped")]
        self._already_reported = {(each["kind"], each["namespace"], each["name"]) for each in (*undone, *refusals)}
        self._changed = any(action["status"] == "done" for action in actions)
        self._causes = Causes(run.context.progress, AFTER_A_REPAIR if self._changed else NO_PATIENCE)
        self._findings: list[Finding] = []
        self._starting: dict[Ref, str] = {}
        self._overlooked = Overlooked(run.context)

    def is_over(self) -> bool:
        self.verdict = look(self._run.context, self._subjects)
        if self._changed:
            self._overlooked.wake(self.verdict.facts)
        settled = self._settled()
        self._findings = [each for each in self.verdict.findings if settled.isdisjoint(subjects_of(each))]
        self._starting = {claim: what for claim, what in self.verdict.starting.items() if claim not in settled}
        self._causes.update(self._findings)
        return not self._starting and all(map(self._causes.is_final, self._causes.current))

    def describe(self) -> str:
        causes = [f"this to clear: {cause(each)}" for each in self._causes.current]
        return listed([*causes, *self._starting.values()], 3)

    def record(self) -> None:
        results, view = self._run.results, self.verdict.facts.view
        self._run.report.findings += [finding for finding in self._findings if finding.severity != "advice"]
        for finding in self._causes.current:
            detail = finding.detail + (f" Next: {finding.next}" if finding.next else "")
            results.actions.append(Action(STAGE, "verify", finding.target, detail, "failed", {"finding": finding.code}))
        for claim, what in self._starting.items():
            detail = (
                f"Gave up after {self._run.settings.timeout} s (lifeboat_timeout) of waiting for {what}. "
                "Nothing gives a cause yet. The same command goes on waiting."
            )
            results.actions.append(Action(STAGE, "verify", claim, detail, "failed"))
        if self._subjects and (view.hidden or self.verdict.facts.pods is None):
            results.errors.append(" ".join(["Whether the pods can run is unknown.", *dict.fromkeys(view.unseen)]))
        else:
            self._run.report.notes += view.unseen

    def _settled(self) -> set[Ref]:
        """The PVs and PVCs that the report has spoken for, and the others of their pods."""
        if not self._already_reported:
            return set()
        facts = self.verdict.facts

        def is_spoken(ref: Ref) -> bool:
            return (ref.kind.name, ref.namespace, ref.name) in self._already_reported

        settled: set[Ref] = set()
        for pair in facts.view.pairs:
            attachments = facts.attachments_of(pair.volume_ref) if pair.volume_ref else []
            if any(map(is_spoken, (*pair.subjects, *(Ref.of(ATTACHMENT, each) for each in attachments)))):
                settled.update(pair.subjects)
        settled |= {demand.claim for demand in facts.unmet_demands if is_spoken(demand.workload)}
        settled |= {other for claim in settled for pod in facts.pods_naming(claim) for other in pod.claims}
        return settled | {pair.volume_ref for pair in facts.pairs if pair.volume_ref and pair.claim_ref in settled}
