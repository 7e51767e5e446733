"""The workflow of pv_rebind, behind the playbooks recover, restore and move."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..._cloud.handles import cloud_of
from ..._engine.observation import Observation
from ..._engine.phases import Phases
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.objects import Obj, Ref
from ..._procedures.chain import TO_SNAPSHOT, claims_gone_since, note_at_risk, snapshots_taken
from ..._procedures.checkpoints.deletion import checkpoint_deletions
from ..._procedures.disks.retain_snapshots import namespaces_of, retain_condemned_snapshots
from ..._procedures.disks.snapshots import SNAPSHOT_STAGE
from ..._procedures.volumes.dead_nodes import claims_held
from ..._procedures.volumes.earlier_disk import with_earlier_disks
from ..._procedures.volumes.goal import DesiredState
from ..._procedures.volumes.going_back.decide import with_snapshots
from ..._procedures.volumes.going_back.pvcs import GoingBack
from ..._procedures.volumes.planner import RepairPlan, plan_repairs
from ..._procedures.volumes.repair import (
    point_out_gone_volumes,
    repair,
    request_from,
    require_cloud_access,
    where_retain_held,
)
from ..._procedures.volumes.retain import retain, retain_at_risk
from ..._procedures.volumes.survey import Request, Survey, Target
from ..._procedures.volumes.targets import targets_of
from ..._procedures.volumes.verification import note_for_verification, verify
from ..._resources.chains import chains_of
from ..._resources.checkpoints.model import way_back
from ..._resources.disks.disks import Disks
from ..._resources.disks.unnamed import pointing_to_the_cloud
from ..._resources.volumes.pairs import Pair
from ..._resources.volumes.selection import Selected, Selection, parse_claim, require_some, select
from .gone_claims import claims_to_bring_back
from .missing import name_missing, refuse_gone_namespaces
from .options import RecoverOptions
from .read_ahead import read_ahead


@dataclass
class _Finder:
    """Finds the targets in the first observation, and in any later one."""

    options: RecoverOptions
    desired: DesiredState
    request: Request
    first: Observation
    selection: Selection
    selected: Selected
    ever_selected: list[Pair]
    is_by_node: bool
    # The PVs and PVCs that an earlier round of this run has worked on.
    finished: set[Ref] = field(default_factory=set)
    _latest: GoingBack = field(default_factory=lambda: GoingBack([]))

    def targets(self, seen: Observation) -> list[Target]:
        request, desired, current = self.request, self.desired, self.selected
        if seen is not self.first:
            current = select(seen, self.selection, may_be_gone=request.from_snapshot)
            current = current.with_claims_gone_since(self.ever_selected)
            self.ever_selected.extend(current.pairs)
            read_ahead(seen, current.pairs)
        targets = [each for each in targets_of(seen, current, desired) if each.named or not desired.to_claim]
        if not request.from_snapshot:
            targets = with_earlier_disks(seen, targets, allowed=self.options.allow_replace, force=request.force)
        self._latest = with_snapshots(seen, request, current, targets, desired, self.finished)
        if not (self._latest.targets or self._latest.refusals or self.is_by_node):
            with pointing_to_the_cloud(request.disks, seen, self.selection):
                require_some(current)
        return self._latest.targets

    def tell(self, run: Run) -> list[Obj]:
        """Report what the latest targets are restored from, and return the summaries of those checkpoints."""
        latest = self._latest
        for note in latest.done_before:
            run.progress(note)
        run.say_first([*latest.done_before, *latest.notes])
        run.results.refusals += latest.refusals
        return [{**checkpoint.summary(), "use": "read"} for checkpoint in latest.read]


def rebind(run: Run, options: RecoverOptions) -> Phases[Obj]:
    desired, request, seen = desired_from(options), request_from(run, options.repair), run.observe()
    request = replace(request, naming=replace(request.naming, taken=snapshots_taken(run.link)))
    endangered, finder = yield from _begin(run, options, desired, request, seen)
    pairs = [each.pair for each in finder.targets(seen) if _is_of_cloud(each.pair, request.only_cloud)]
    plan = yield from repair(run, request, finder.targets, seen, endangered)
    checkpoints = [*finder.tell(run), *plan.checkpoints]
    if _finished_another_change(run, plan) and (desired.changes_something or request.from_snapshot):
        # If that was this very change, there is nothing left to do.
        finder.finished.update(ref for each in plan.repairs for ref in each.goal.subjects)
        again = yield from repair(run, replace(request, force=False), finder.targets, run.observe())
        checkpoints += [*finder.tell(run), *again.checkpoints]
    name_missing(run, seen, options, request, plan)
    states = {each.goal.volume_ref.name: each.disk.state for each in plan.repairs if each.disk.state}
    chains = chains_of(plan.troubled, plan.findings, disks=states)
    note_for_verification(run.link, pairs, [each.goal for each in plan.repairs], plan.troubled)
    verified = (yield from verify(run)) if options.verify else {}
    result = {"volumes": [each.goal.volume_ref.name for each in plan.repairs], "chains": chains, **verified}
    checkpoints = [*run.link.returned.get("checkpoints", ()), *checkpoints]
    return {**result, "checkpoints": list({each["id"]: each for each in checkpoints}.values())}


def _is_of_cloud(pair: Pair, cloud: str) -> bool:
    return not cloud or pair.volume is None or cloud_of(pair.volume) == cloud


def retain_for_repair(run: Run, options: RecoverOptions) -> Phases[list[Pair]]:
    """The first link of a chain: set Retain wherever `rebind` would, and return the pairs that it will work on."""
    desired, request, seen = desired_from(options), request_from(run, options.repair), run.observe()
    endangered, finder = yield from _begin(run, options, desired, request, seen)
    note_at_risk(run.link, endangered)
    plan = plan_repairs(Survey(seen, request, where_retain_held(run, finder.targets(seen))))
    safe = {pair.volume_ref for pair in endangered}
    yield from retain(run, [pair for pair in plan.troubled if pair.volume_ref not in safe])
    run.require_approval()  # So that no hook runs for a plan that will be refused.
    first_snapshots = (job for stage in plan.stages if stage.title == SNAPSHOT_STAGE for job in stage.jobs)
    run.link.facts[TO_SNAPSHOT] = [job.steps[0].target.name for job in first_snapshots]
    return [each.goal.pair for each in plan.repairs]


def _begin(
    run: Run, options: RecoverOptions, desired: DesiredState, request: Request, seen: Observation
) -> Phases[tuple[list[Pair], _Finder]]:
    """Set Retain on what is at risk. Returns those pairs, and how to find the targets in any later observation."""
    selection = Selection.from_options(options.selection, required=not request.dead_nodes)
    is_by_node = selection.everything and not (selection.selector or options.selection.all)
    if is_by_node:
        selection = Selection(claims=claims_held(seen, request.dead_nodes))
    try:
        with pointing_to_the_cloud(request.disks, seen, selection):
            selected = select(seen, selection, may_be_gone=request.from_snapshot)
    except BadInput:
        if not (desired.changes_something or request.from_snapshot):
            refuse_gone_namespaces(run, seen, selection, [])
        raise
    if desired.to_claim:
        _require_one_named(selected)
    ever_selected = claims_gone_since(run.link, seen, selected)
    selected = selected.with_claims_gone_since(ever_selected)
    endangered = yield from retain_at_risk(run, selected.pairs, for_repair=True)
    yield from retain_condemned_snapshots(run, seen, namespaces_of(selected))
    read_ahead(seen, selected.pairs, lambda: seen.history)
    homes = {*selection.namespaces, *(pair.claim_ref.namespace for pair in endangered if pair.claim_ref)} - {""}
    saved = yield from checkpoint_deletions(run, seen, homes)
    for name in saved:
        run.report.notes.append(
            f"Namespace {name} is being deleted. To bring it back as it is saved: `{way_back(name)}`"
        )
    if options.allow_replace:
        # The journal's copy is what tells a second run of a PV that the first has deleted.
        yield from retain(
            run, [p for p in selected.pairs if selected.names(p.volume_ref) and not (p.claim or p.is_at_risk)]
        )
    if not request.from_snapshot and (to_bring_back := claims_to_bring_back(seen, selected)):
        ever_selected += to_bring_back
        selected = selected.with_claims_gone_since(ever_selected)
    if request.before.strip() and not (request.from_snapshot or request.allow_restore):
        raise BadInput("lifeboat_before says what to restore. Give it to restore, or add lifeboat_allow_restore.")
    require_cloud_access(request, selected.pairs)
    if not (desired.changes_something or request.from_snapshot):
        point_out_gone_volumes(run, seen, selected)
        refuse_gone_namespaces(run, seen, selection, selected.pairs)
    ever_selected += selected.pairs
    return endangered, _Finder(options, desired, request, seen, selection, selected, ever_selected, is_by_node)


def _finished_another_change(run: Run, plan: RepairPlan) -> bool:
    own = run.journal.operation.id
    resumed = any(each.goal.entry.operation != own and each.goal.entry.state == "done" for each in plan.repairs)
    return resumed and not run.results.has_problems


def desired_from(options: RecoverOptions) -> DesiredState:
    clouds, downtime, from_snapshot = options.repair.clouds, options.repair.downtime, options.repair.from_snapshot
    to_claim = options.to_claim.strip()
    desired = DesiredState(
        to_claim=to_claim and parse_claim(to_claim, "lifeboat_to_claim").full_name,
        to_zone=options.to_zone.strip().lower(),
        to_csi=options.to_csi,
        to_node=options.to_node.strip().removeprefix("node/"),
        allow_downtime=downtime.allow_downtime,
        allow_managed=downtime.managers.allow_managed,
        pause_managers=downtime.managers.pause_managers,
        restore_policy=options.reclaim_policy == "original",
    )
    if options.require_move and not desired.changes_something:
        raise BadInput(
            "Say where to move: set lifeboat_to_zone, lifeboat_to_node, lifeboat_to_claim or lifeboat_to_csi."
        )
    if from_snapshot and not Disks.are_wanted(clouds):
        raise BadInput("This needs the cloud, and lifeboat_cloud is false. For VolumeSnapshots, name their class.")
    if not clouds.cloud and ((desired.to_zone and not from_snapshot) or options.repair.provider):
        raise BadInput("This needs the cloud, and lifeboat_cloud is false.")
    if from_snapshot and (desired.to_claim or desired.to_csi):
        raise BadInput("A restore cannot also set lifeboat_to_claim or lifeboat_to_csi. Restore first, then move.")
    if desired.to_node and (desired.to_zone or from_snapshot):
        raise BadInput("lifeboat_to_node is for local PVs, and a new zone or a restore is for cloud disks. Set one.")
    return desired


def _require_one_named(selected: Selected) -> None:
    named = [pair for pair in selected.pairs if selected.names_pair(pair)]
    if len(named) != 1 or selected.selection.namespaces or selected.selection.everything:
        raise BadInput(
            f"lifeboat_to_claim takes one volume, named in lifeboat_claims or lifeboat_volumes, "
            f"and the selection has {len(selected.pairs)}."
        )
