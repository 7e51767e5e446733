"""Bring namespaces back, in three rounds: each namespace itself, its PVCs by a repair, and its other objects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from ..._engine.observation import Observation
from ..._engine.phases import Phases, Work
from ..._engine.plan import Plan, Stage
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, name_of
from ..._procedures.checkpoints.write import Draft
from ..._procedures.foreseen import Foreseen
from ..._procedures.volumes.earlier_disk import with_earlier_disks
from ..._procedures.volumes.going_back.decide import with_snapshots
from ..._procedures.volumes.going_back.pvcs import GoingBack
from ..._procedures.volumes.namespaces import waiting_job
from ..._procedures.volumes.repair import repair, request_from
from ..._procedures.volumes.survey import Request, Returning, Target
from ..._procedures.volumes.targets import targets_of
from ..._procedures.volumes.verification import note_for_verification
from ..._resources.cascade.risk import pairs_at_stake
from ..._resources.checkpoints.choice import Wish
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.volumes.copies import copies_in
from ..._resources.volumes.pairs import Pair
from ..._resources.volumes.selection import Selected, Selection
from ..._text import did_you_mean
from .in_place import desired_from
from .namespace_origin import Origin, OriginFinder
from .namespace_planner import Return
from .options import RecoverOptions


class Namespaces:
    """The named namespaces. Those are due that are being deleted, are gone, or are not whole again yet."""

    def __init__(
        self,
        run: Run,
        options: RecoverOptions,
        seen: Observation,
        pairs: list[Pair],
        going: Mapping[str, Draft],
    ) -> None:
        naming = options.repair.naming
        wish, store = Wish.typed(naming.snapshot_name, naming.before, seen.now()), CheckpointStore(run.context)
        # They say which checkpoint to read, so the snapshots that a repair takes do not get that name.
        options = replace(options, repair=replace(options.repair, naming=replace(naming, snapshot_name="", before="")))
        self._run, self._options, self._selection = run, options, Selection.from_options(options.selection)
        self._request = request_from(run, options.repair)
        named = self._selection.volumes
        # Chosen once, since the rounds change the very things that the choice goes by.
        self._origins = {
            name: OriginFinder(seen, store, name, going.get(name)).find(wish, named, self._request.disks)
            for name in self._selection.namespaces
        }
        returns = self._returns(seen, sorted(self._selection.namespaces))
        for each in (each for each in returns if not (each.is_due or each.live)):
            near = did_you_mean(each.ref.name, map(name_of, seen.list(NAMESPACE)))
            raise BadInput(f"There is no namespace {each.ref.name}, and no PV or checkpoint of one.{near}")
        homes = {pair.volume_ref: pair.claim_ref.namespace for pair in pairs if pair.claim_ref}
        known = {*homes, *(copy.volume_ref for copy in copies_in(seen.history))}
        for ref in sorted(self._selection.volumes - known, key=str):
            near = did_you_mean(ref.name, (each.name for each in homes if each))
            raise BadInput(f"There is no {ref}, in the cluster or in the journal.{near}")
        self._due = [each for each in returns if each.is_due]
        returning = {each.ref.name: _returning(self._origins[each.ref.name], wish) for each in self._due}
        self._request = replace(self._request, before=naming.before, returning=returning)
        # What the latest targets are restored from, and the checkpoints that the repair has read and written.
        self._going_back, self._repair_checkpoints = GoingBack([]), list[Obj]()
        self._notes = [note for each in returns for note in each.notes()]
        self._whole = set(homes.values()) - {each.ref.name for each in self._due}
        self._volumes = [ref.name for ref in self._selection.volumes if homes.get(ref) in self._whole]

    def the_rest(self) -> RecoverOptions | None:
        """The options for a plain repair of the others, if they have PVCs."""
        if not self._whole:
            return None
        selection = replace(self._options.selection, namespaces=sorted(self._whole), volumes=self._volumes)
        return replace(self._options, selection=selection, verify=False)

    def bring_back(self) -> Phases[list[str]]:
        """Returns the names of the PVs that a repair was planned for."""
        run = self._run
        run.report.notes += self._notes
        if not self._due:
            return []
        run.require_approval()
        waits = Stage("Wait", [waiting_job(each.ref) for each in self._due if each.live is None])
        yield Work(lambda _: Plan([waits]), needs_lease=False)
        names = [each.ref.name for each in self._due if not run.results.is_blocked([each.ref])]
        done = yield Work(partial(self._plan_namespaces, names))
        refused = {refusal.target for refusal in done.plan.refusals}
        seen = run.observe()
        there = (each.ref for each in self._returns(seen, names) if each.live or run.is_preview)
        names = [ref.name for ref in there if ref not in refused and not run.results.is_blocked([ref])]
        if not names:
            return []
        if self._request.allow_restore:
            yield Work(partial(self._plan_secrets, names))
            names, seen = (
                [name for name in names if not run.results.is_blocked([Ref(NAMESPACE, "", name)])],
                run.observe(),
            )
        foreseen: list[str] = []
        if run.is_preview:
            foreseen, seen = self._foresee(seen, names)
        request = replace(self._request, disks=request_from(run, self._options.repair).disks)
        plan = yield from repair(run, request, partial(self._targets, request, names), seen)
        self._tell_of_restores()
        self._repair_checkpoints += plan.checkpoints
        yield Work(partial(self._plan_objects, names), preview=partial(self._preview_objects, names))
        # A namespace that is only foreseen has nothing to verify.
        live = set(names).difference(foreseen)
        inside = [pair for pair in _pairs(run.observe()) if pair.claim and pair.subjects[0].namespace in live]
        goals = [each.goal for each in plan.repairs if each.goal.target.partition("/")[0] not in foreseen]
        troubled = [pair for pair in plan.troubled if pair.subjects[0].namespace not in foreseen]
        note_for_verification(run.link, inside, goals, troubled)
        return [each.goal.volume_ref.name for each in plan.repairs]

    def checkpoints(self) -> list[Obj]:
        """Return the checkpoints that were read or written, as the module's result gives them."""
        origins = [self._origins[each.ref.name] for each in self._due]
        read = [checkpoint for origin in origins for checkpoint in (origin.checkpoint, origin.secrets_from)]
        summaries = [checkpoint.summary() | {"use": "read"} for checkpoint in read if checkpoint]
        return list({each["id"]: each for each in (*summaries, *self._repair_checkpoints)}.values())

    def _returns(self, seen: Observation, names: Iterable[str]) -> list[Return]:
        named = self._selection.volumes
        return [Return(self._run, seen, name, self._origins[name], named, self._request) for name in names]

    def _plan_namespaces(self, names: list[str], seen: Observation) -> Plan:
        return _joined(each.plan_namespace() for each in self._returns(seen, names))

    def _plan_secrets(self, names: list[str], seen: Observation) -> Plan:
        return _joined(each.plan_secrets() for each in self._returns(seen, names))

    def _foresee(self, seen: Observation, names: list[str]) -> tuple[list[str], Observation]:
        """Return the namespaces that check mode has not created, and the cluster as it would be if it had."""
        returns, written = self._returns(seen, names), dict[Ref, Obj]()
        for each in returns:
            written |= each.as_written(self._shown_as_created())
        absent = [each.ref.name for each in returns if not each.live]
        return absent, Foreseen(self._run.context, absent, written)

    def _shown_as_created(self) -> set[Ref]:
        return self._run.results.targets("planned", action="restore_object")

    def _tell_of_restores(self) -> None:
        latest, self._going_back = self._going_back, GoingBack([])
        self._run.report.notes += latest.notes
        self._run.results.refusals += latest.refusals
        self._repair_checkpoints += [checkpoint.summary() | {"use": "read"} for checkpoint in latest.read]

    def _targets(self, request: Request, names: list[str], seen: Observation) -> list[Target]:
        to_bring_back = {
            copy.volume_ref: copy for each in self._returns(seen, names) for copy in each.claims.to_bring_back.values()
        }
        pairs = _pairs(seen)
        selection = Selection(frozenset(names), volumes=frozenset(to_bring_back))
        chosen = [pair for pair in pairs if pair.volume_ref in to_bring_back]
        selected = Selected(selection, frozenset(), chosen, pairs, dict(to_bring_back.items()))
        desired = desired_from(self._options)
        targets = with_earlier_disks(seen, targets_of(seen, selected, desired), allowed=self._options.allow_replace)
        self._going_back = with_snapshots(seen, request, selected, targets, desired)
        return self._going_back.targets

    def _plan_objects(self, names: list[str], seen: Observation) -> Plan:
        plans = []
        for each in self._returns(seen, names):
            if each.is_due:
                unbound = {claim for claim in each.claims.to_bring_back if not each.is_bound(claim)}
                plans.append(each.plan_objects(self._failed_claims(each) | unbound))
        return _joined(plans)

    def _preview_objects(self, names: list[str], seen: Observation) -> Plan:
        """Plan the objects as if each PVC whose repair has not failed were Bound by now, and its Secrets there."""
        due = [each for each in self._returns(seen, names) if each.is_due]
        plan, created = _joined(each.plan_objects(self._failed_claims(each)) for each in due), self._shown_as_created()
        for stage in plan.stages:
            for job in stage.jobs:
                job.steps = [
                    step for step in job.steps if step.action != "restore_object" or step.target not in created
                ]
        return plan

    def _failed_claims(self, namespace: Return) -> set[Ref]:
        results, failed = self._run.results, set()
        refused = results.refused
        for claim, copy in namespace.claims.to_bring_back.items():
            if results.is_blocked([claim]) or claim in refused or copy.volume_ref in refused:
                failed.add(claim)
        return failed


def _returning(origin: Origin, wish: Wish) -> Returning:
    named = origin.checkpoint if wish.name else None
    return Returning(origin.contents.objects, named.id if named and named.snapshots else "")


def _pairs(seen: Observation) -> list[Pair]:
    return pairs_at_stake(seen, seen.list(PV), seen.list(PVC))


def _joined(plans: Iterable[Plan]) -> Plan:
    """Join the namespaces' plans. What one has put off may need another's objects, so all are created first."""
    whole, later = Plan(), list[Stage]()
    for plan in plans:
        cut = next((index for index, stage in enumerate(plan.stages) if stage.takes_up), len(plan.stages))
        whole.stages += plan.stages[:cut]
        later += plan.stages[cut:]
        whole.refusals += plan.refusals
        whole.findings += plan.findings
        whole.notes += plan.notes
    whole.stages += later
    return whole
