"""The managers outside a teardown that would put back what it deletes. They stay paused until the rebuild."""

from __future__ import annotations

from ..._engine.plan import Stage
from ..._engine.report import Refusal
from ..._kube.kinds import NAMESPACE, PV, PVC, SECRET
from ..._kube.objects import Ref, is_terminating, labels_of
from ..._procedures.pauses.pause_managers import ManagerPauses
from ..._resources.managers.advice import objection
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.records import BY_TEARDOWN, ManagerPauseEntry
from ..._resources.workloads.templates import WORKLOAD_KINDS
from .survey import TeardownSurvey


class TeardownManagers:
    def __init__(self, survey: TeardownSurvey, policy: ManagerPolicy) -> None:
        self._inventory = inventory = survey.inventory
        selected = inventory.selected
        # What has an owner in the selection goes with it.
        tops = (live for live in selected.values() if not any(o.ref.uid in selected for o in inventory.owners(live)))
        self._roots = [(live.ref, live.obj) for live in tops if not is_terminating(live.obj)]
        volumes = [(Ref.of(PV, volume), volume) for pair, volume in survey.pvs.volumes() if pair.claim]
        self._pauses = ManagerPauses(survey.seen, BY_TEARDOWN)
        records = [labels_of(live.obj) for live in selected.values() if live.ref.kind == SECRET]
        forgotten = {labels.get("name", "") for labels in records if labels.get("owner") == "helm"}
        self._chain = self._pauses.chain_above([*self._roots, *volumes], policy, selected.keys(), forgotten)

    def refusals(self) -> list[Refusal]:
        found = objection(self._chain)
        whole = self._inventory.bundle.ref
        return [Refusal(whole, found.detail, f"the same command with {found.options}")] if found else []

    def plan(self) -> tuple[Stage, list[str]]:
        """The stage that comes before any deletion, and its notes."""
        whole, refs = self._inventory.bundle.ref, [ref for ref, _ in self._roots]
        namespaces = [Ref(NAMESPACE, "", name) for name in sorted({ref.namespace for ref in refs} - {""})]
        main = [ref for ref in refs if ref.kind in (PVC, *WORKLOAD_KINDS) or self._inventory.is_custom(ref.kind)]
        for entry in self._pauses.add(self._chain, (whole, *namespaces)):
            ManagerPauseEntry(entry).await_rebuild(whole.name, map(str, main or refs))
            self._pauses.notes.append(
                f"{entry.subjects[0]} stays paused, or it would put back what is deleted. rebuild resumes it, "
                "and so does rollback of this operation."
            )
        return self._pauses.stage, self._pauses.notes
