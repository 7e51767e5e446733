"""Takes refused objects, and what stays with them, out of a teardown, until the rest can go."""

from __future__ import annotations

from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.kinds import NAMESPACE, PV
from ..._kube.objects import Ref
from ..._procedures.deletions.policy import Policy
from ..._procedures.objects.bundle import Bundle
from ..._resources.cascade.operated import left_to_operators
from ..._resources.managers.catalogue import ManagerPolicy
from ..._text import listed
from .managers import TeardownManagers
from .refusals import kept_by_helm, system_refusals
from .rehearsal import rejected_manifests
from .spared import Needs
from .survey import TeardownSurvey


class Narrowing:
    """The selection of a teardown. It keeps its refusals until `tell`, so that they do not stop the other objects."""

    def __init__(self, run: Run, bundle: Bundle, policy: Policy, managers: ManagerPolicy) -> None:
        self._run, self._policy, self._managers = run, policy, managers
        self._refusals = list(system_refusals(bundle, run.settings.journal_namespace, policy.force))
        # The refusals of the latest survey.
        self._stoppers: list[Refusal] = []
        # The objects for which a step has failed or was not permitted, which leaves the operation unfinished.
        self._denied: set[Ref] = set()
        self._whole = bundle
        self._bundle = bundle.without({each.target for each in self._refusals if each.target.kind == NAMESPACE})
        self._needs: Needs | None = None
        # What Helm would spare.
        self._kept: set[Ref] = set()
        self._is_rehearsed = policy.force

    @property
    def was_denied(self) -> bool:
        return bool(self._denied)

    @property
    def has_objects(self) -> bool:
        return bool(self._bundle.items or self._bundle.crds)

    def survey(self) -> TeardownSurvey:
        """Look at what is left of the selection. Until a round has run, that is also what the consent covers."""
        run, policy = self._run, self._policy
        survey = TeardownSurvey.take(run, self._bundle, run.observe())
        if not self.was_denied:
            agreed = survey.agreed(policy)
            run.consent(erase=agreed, force=policy.force)
            if not policy.keep_data:
                run.tie_approval_to([*agreed, *left_to_operators(survey.seen, survey.cascade.roots)])
        return survey

    def leave_out_kept(self, survey: TeardownSurvey) -> bool:
        """Take out what `helm uninstall` would spare, and tell whether there was any."""
        kept = set() if self._policy.force else kept_by_helm(survey.inventory)
        self._kept |= kept
        self._bundle = self._bundle.without(kept)
        return bool(kept)

    def leave_out_refused(self, survey: TeardownSurvey) -> bool:
        """Take the objects that the survey refuses out of the selection, and tell whether it has become smaller."""
        newer = list(survey.newer_than_consent(self._policy))
        own = [each for each in survey.refusals(self._policy) if each not in newer]
        self._refusals += own
        self._stoppers = own + newer
        return self._narrow(survey)

    def is_stopped(self, survey: TeardownSurvey) -> bool:
        """Tell whether a lasting refusal, a manager or a rejected manifest stands in the way of the whole teardown."""
        stoppers = self._stoppers or TeardownManagers(survey, self._managers).refusals()
        if not (stoppers or self._is_rehearsed):
            stoppers, self._is_rehearsed = rejected_manifests(self._run, survey.inventory), True
        self._refusals += stoppers
        return bool(stoppers)

    def go_on_after(self, survey: TeardownSurvey) -> bool:
        """Tell whether only single objects were denied in this round, and others wait that do not depend on them."""
        results = self._run.results
        denied = results.refused | results.targets("failed")
        objects = {live.ref for live in survey.inventory.selected.values()} | {Ref.of(PV, v) for v in survey.volumes}
        if results.errors or not denied or not denied <= objects:
            return False
        if (results.targets("skipped") & objects) <= self._needs_of(survey).staying_with(denied):
            return False
        self._denied |= denied
        results.set_problems_aside()
        return self._narrow(survey)

    def tell(self) -> None:
        """Add the refusals to the run's results, and a note on what stays with the refused objects."""
        self._run.results.refusals += self._refusals
        if self._kept:
            names = listed(sorted(map(str, self._kept)), 20)
            self._run.report.notes.append(f"These stay, as they have helm.sh/resource-policy: keep: {names}.")
        if staying := self._bundle.spared.intersection(self._whole.items) - self._refused() - self._kept:
            names = listed(sorted(map(str, staying)))
            note = f"These stay with what was refused, which needs them or would go with them: {names}."
            self._run.report.notes.append(note)

    def _refused(self) -> set[Ref]:
        return {each.target for each in self._refusals} | self._denied

    def _needs_of(self, survey: TeardownSurvey) -> Needs:
        """From the first survey: a narrower one no longer shows, say, the RBAC that marks an operator."""
        self._needs = self._needs or Needs(survey)
        return self._needs

    def _narrow(self, survey: TeardownSurvey) -> bool:
        refused = self._refused()
        more = self._needs_of(survey).staying_with(refused) - self._bundle.spared if refused else set()
        self._bundle = self._bundle.without(more)
        return bool(more)
