"""The workflow of pv_rebind, behind the playbooks recover, restore and move."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..._cloud.choice import is_called
from ..._cloud.handles import cloud_of
from ..._cloud.model import Snapshot
from ..._engine.observation import Observation
from ..._engine.phases import Phases
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.kinds import NAMESPACE, PV
from ..._kube.objects import Obj, Ref
from ..._procedures.chain import TO_SNAPSHOT, claims_gone_since, note_at_risk, snapshots_taken
from ..._procedures.checkpoints.save import save_namespaces
from ..._procedures.disks.retain_snapshots import namespaces_of, retain_condemned_snapshots
from ..._procedures.disks.snapshots import SNAPSHOT_STAGE
from ..._procedures.volumes.dead_nodes import claims_held
from ..._procedures.volumes.earlier_disk import with_earlier_disks
from ..._procedures.volumes.goal import DesiredState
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
from ..._resources.disks.disks import Disks, Unread
from ..._resources.disks.unnamed import pointing_to_the_cloud
from ..._resources.saved.model import way_back
from ..._resources.volumes.pairs import Pair
from ..._resources.volumes.selection import Selected, Selection, parse_claim, require_some, select
from .gone_claims import claims_to_bring_back
from .missing import name_missing
from .options import RecoverOptions
from .read_ahead import read_ahead


def rebind(run: Run, options: RecoverOptions) -> Phases[Obj]:
    desired, request, seen = desired_from(options), request_from(run, options.repair), run.observe()
    request = replace(request, naming=replace(request.naming, taken=snapshots_taken(run.link)))
    endangered, find_targets = yield from _begin(run, options, desired, request, seen)
    pairs = [each.pair for each in find_targets(seen) if _is_of_cloud(each.pair, request.only_cloud)]
    plan = yield from repair(run, request, find_targets, seen, endangered)
    if _finished_another_change(run, plan) and (desired.changes_something or request.from_snapshot):
        # If that was this very change, there is nothing left to do.
        yield from repair(run, replace(request, force=False), find_targets, run.observe())
    name_missing(run, seen, options, request, plan)
    states = {each.goal.volume_ref.name: each.disk.state for each in plan.repairs if each.disk.state}
    chains = chains_of(plan.troubled, plan.findings, disks=states)
    note_for_verification(run.link, pairs, [each.goal for each in plan.repairs], plan.troubled)
    verified = (yield from verify(run)) if options.verify else {}
    return {"volumes": [each.goal.volume_ref.name for each in plan.repairs], "chains": chains, **verified}


def _is_of_cloud(pair: Pair, cloud: str) -> bool:
    return not cloud or pair.volume is None or cloud_of(pair.volume) == cloud


def retain_for_repair(run: Run, options: RecoverOptions) -> Phases[list[Pair]]:
    """The first link of a chain: set Retain wherever `rebind` would, and return the pairs that it will work on."""
    desired, request, seen = desired_from(options), request_from(run, options.repair), run.observe()
    endangered, find_targets = yield from _begin(run, options, desired, request, seen)
    note_at_risk(run.link, endangered)
    plan = plan_repairs(Survey(seen, request, where_retain_held(run, find_targets(seen))))
    safe = {pair.volume_ref for pair in endangered}
    yield from retain(run, [pair for pair in plan.troubled if pair.volume_ref not in safe])
    run.require_approval()  # So that no hook runs for a plan that will be refused.
    first_snapshots = (job for stage in plan.stages if stage.title == SNAPSHOT_STAGE for job in stage.jobs)
    run.link.facts[TO_SNAPSHOT] = [job.steps[0].target.name for job in first_snapshots]
    return [each.goal.pair for each in plan.repairs]


def _begin(
    run: Run, options: RecoverOptions, desired: DesiredState, request: Request, seen: Observation
) -> Phases[tuple[list[Pair], Callable[[Observation], list[Target]]]]:
    """Set Retain on what is at risk. Returns those pairs, and how to find the targets in any later observation."""
    selection = Selection.from_options(options.selection, required=not request.dead_nodes)
    is_by_node = selection.everything and not (selection.selector or options.selection.all)
    if is_by_node:
        selection = Selection(claims=claims_held(seen, request.dead_nodes))
    with pointing_to_the_cloud(request.disks, seen, selection):
        selected = select(seen, selection, may_be_gone=request.from_snapshot)
    if desired.to_claim:
        _require_one_named(selected)
    ever_selected = claims_gone_since(run.link, seen, selected)
    selected = selected.with_claims_gone_since(ever_selected)
    endangered = yield from retain_at_risk(run, selected.pairs, for_repair=True)
    yield from retain_condemned_snapshots(run, seen, namespaces_of(selected))
    read_ahead(seen, selected.pairs, lambda: seen.history)
    homes = {*selection.namespaces, *(pair.claim_ref.namespace for pair in endangered if pair.claim_ref)} - {""}
    saved = yield from save_namespaces(run, seen, homes)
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
    require_cloud_access(request, selected.pairs)
    if not (desired.changes_something or request.from_snapshot):
        point_out_gone_volumes(run, seen, selected)
    ever_selected += selected.pairs
    snapshots = _named_set(run, request, selection)

    def find_targets(observation: Observation) -> list[Target]:
        current = selected
        if observation is not seen:
            current = select(observation, selection, may_be_gone=request.from_snapshot)
            current = current.with_claims_gone_since(ever_selected)
            ever_selected.extend(current.pairs)
            read_ahead(observation, current.pairs)
        targets = [each for each in targets_of(observation, current, desired) if each.named or not desired.to_claim]
        if not request.from_snapshot:
            targets = with_earlier_disks(observation, targets, allowed=options.allow_replace)
        targets = _with_claims_in_snapshots(snapshots, current, targets, desired)
        if not (targets or is_by_node):
            with pointing_to_the_cloud(request.disks, observation, selection):
                require_some(current)
        return targets

    return endangered, find_targets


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


def _named_set(run: Run, request: Request, selection: Selection) -> list[Snapshot]:
    """The snapshots that a restore of whole namespaces is asked for."""
    name = request.naming.name
    if not (request.from_snapshot and request.disks and name and selection.namespaces):
        return []
    unread: Unread = {}
    found = [snapshot for snapshot in request.disks.own_snapshots(unread=unread) if is_called(snapshot, name)]
    run.results.refusals += (
        Refusal(Ref(NAMESPACE, "", namespace), f"Its PVCs that are only in that cloud's snapshots are unknown. {error}")
        for error in unread.values()
        for namespace in sorted(selection.namespaces)
    )
    return found


def _with_claims_in_snapshots(
    snapshots: list[Snapshot], selected: Selected, targets: list[Target], desired: DesiredState
) -> list[Target]:
    """A named set of snapshots brings back the selected namespaces' claims that have gone since."""
    known = {target.pair.claim_ref for target in targets}
    present = {target.pair.claim_ref for target in targets if target.pair.claim or target.named}
    found, released = {}, set()
    for snapshot in snapshots:
        record = snapshot.record
        if record and record.claim_name:
            claim = parse_claim(record.claim_name, "The snapshot's record")
            if claim not in known and selected.includes([claim], (record.volume, record.claim)):
                found[claim] = Target(Pair(None, claim), desired, named=True)
            elif claim not in present and record.volume:
                released.add((claim, Ref.of(PV, record.volume)))
    named = (replace(t, named=True) if (t.pair.claim_ref, t.pair.volume_ref) in released else t for t in targets)
    return [*named, *found.values()]
