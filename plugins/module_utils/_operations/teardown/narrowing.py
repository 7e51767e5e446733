"""Takes refused objects, and what stays with them, out of a teardown, until the rest can go."""

from __future__ import annotations

from collections.abc import Callable

from ..._engine.report import Action
from ..._engine.run import Run
from ..._kube.kinds import NAMESPACE, PV
from ..._kube.objects import Ref
from ..._procedures.deletions.policy import Policy
from ..._procedures.objects.bundle import Bundle
from ..._resources.cascade.operated import left_to_operators
from ..._resources.managers.catalogue import ManagerPolicy
from ..._text import listed
from .managers import TeardownManagers
from .refusals import system_refusals
from .spared import Needs
from .survey import Survey


class Narrowing:
    """Refusals and failures are kept out of the report until `tell`, so that each round is judged by its own."""

    def __init__(self, run: Run, bundle: Bundle, policy: Policy, managers: ManagerPolicy) -> None:
        self._run, self._policy, self._managers = run, policy, managers
        self._refusals = list(system_refusals(bundle, run.settings.journal_namespace, policy.force))
        self._failures: list[Action] = []
        self._whole = bundle
        self._bundle = bundle.without({each.target for each in self._refusals if each.target.kind == NAMESPACE})
        self._needs: Needs | None = None
        # Whether a step has failed or was not permitted, which leaves the operation unfinished.
        self.was_denied = False

    def survey(self, protect: Callable[[Survey], None]) -> Survey | None:
        """Of what can go, if anything can. `protect` is given each survey that had a refusal."""
        run, policy = self._run, self._policy
        while self._bundle.items or self._bundle.crds:
            survey = Survey.take(run, self._bundle, run.observe())
            if not self.was_denied:
                agreed = survey.agreed(policy)
                run.consent(erase=agreed, force=policy.force)
                if not policy.keep_data:
                    run.tie_approval_to([*agreed, *left_to_operators(survey.seen, survey.cascade.roots)])
            newer = list(survey.newer_than_consent(policy))
            own = [each for each in survey.refusals(policy) if each not in newer]
            self._refusals += own
            if not self._narrow(survey):
                stoppers = own + newer or TeardownManagers(survey, self._managers).refusals()
                self._refusals += stoppers
                if not stoppers:
                    return survey
                protect(survey)
                break
            protect(survey)
        return None

    def go_on_after(self, survey: Survey) -> bool:
        """Whether only single objects were denied in this round, and others wait that do not depend on them."""
        report = self._run.report
        failed = [action for action in report.actions if action.status == "failed"]
        denied = {each.target for each in report.refusals} | {action.target for action in failed}
        objects = {live.ref for live in survey.inventory.selected.values()} | {Ref.of(PV, v) for v in survey.volumes}
        if report.errors or not denied or not denied <= objects:
            return False
        waiting = {action.target for action in report.actions if action.status == "skipped"}
        if (waiting & objects) <= self._needs_of(survey).staying_with(denied):
            return False
        self._refusals += report.refusals
        self._failures += failed
        report.refusals = []
        self._run.forget_failures()
        self.was_denied = True
        return self._narrow(survey)

    def tell(self) -> None:
        report = self._run.report
        report.refusals += self._refusals
        report.actions += self._failures
        if staying := self._bundle.spared.intersection(self._whole.items) - self._refused():
            names = listed(sorted(map(str, staying)))
            report.notes.append(f"These stay with what was refused, which needs them or would go with them: {names}.")

    def _refused(self) -> set[Ref]:
        return {each.target for each in self._refusals} | {action.target for action in self._failures}

    def _needs_of(self, survey: Survey) -> Needs:
        """From the first survey: a narrower one no longer shows, say, the RBAC that marks an operator."""
        self._needs = self._needs or Needs(survey)
        return self._needs

    def _narrow(self, survey: Survey) -> bool:
        refused = self._refused()
        more = self._needs_of(survey).staying_with(refused) - self._bundle.spared if refused else set()
        self._bundle = self._bundle.without(more)
        return bool(more)
