"""The workflow of cloud_disk_restore."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

from ..._cloud import record
from ..._cloud.handles import point_at
from ..._cloud.model import Disk, RestoreRequest, Snapshot
from ..._engine.phases import Phases, Work
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import BadInput, LifeboatError
from ..._kube.objects import Obj, Ref, as_manifest, name_of
from ..._procedures.disks.restores import choose_snapshot, restore_step, undelete_step
from ..._resources.disks.disks import SNAPSHOT, Disks, DiskState, Unread
from ..._resources.disks.targets import named_disks, selects_volumes
from ..._resources.volumes.missing import refuse_missing
from ..._resources.volumes.selection import Selection, require_some, select
from .options import RestoreDiskOptions


@dataclass
class _Target:
    ref: Ref
    state: DiskState | None = None
    claim: Ref | None = None
    snapshot: Snapshot | None = None
    disk: Disk | None = None
    steps: list[Step] = field(default_factory=list)


def restore_disks(run: Run, options: RestoreDiskOptions) -> Phases[Obj]:
    disks = Disks(run, options.clouds)
    targets = _targets(run, disks, options)
    disks.snapshots(target.state.ref for target in targets if target.state)
    plan = Plan([stage := Stage("Restore disks")])
    problems = disks.clouds.each(partial(_plan, disks, options, plan, len(targets) == 1), targets)
    for target, problem in zip(targets, problems, strict=True):
        if problem:
            plan.refusals.append(Refusal(target.ref, str(problem)))
        elif target.steps:
            stage.jobs.append(Job((target.ref,), target.steps))
    yield Work(lambda _: plan, needs_lease=False)
    return {
        "disks": [
            _result(target, target.snapshot, target.disk) for target in targets if target.snapshot and target.disk
        ]
    }


def _targets(run: Run, disks: Disks, options: RestoreDiskOptions) -> list[_Target]:
    name = options.snapshot_name.strip()
    if named := named_disks(options.disks, options.selection):
        return [_Target(state.target, state) for state in disks.named(named)]
    if not selects_volumes(options.selection):
        if not disks.clouds.cloud_of_snapshot_id(name):
            raise BadInput(
                "Select claims or volumes, set lifeboat_disks, or set lifeboat_snapshot_name to a cloud's ID."
            )
        return [_Target(Ref(SNAPSHOT, "", name))]
    seen, selection = run.observe(), Selection.from_options(options.selection)
    require_some(selected := select(seen, selection, may_be_gone=True))
    if (
        nowhere := {p.subjects[0] for p in selected.pairs if not (p.volume_ref or p.claim)}
    ) and not disks.clouds.cloud_of_snapshot_id(name):
        unread: Unread = {}
        recorded = {snapshot.record.claim_name for snapshot in disks.own_snapshots(unread=unread) if snapshot.record}
        if not unread:
            # Raises, with near matches, for a claim that not even a snapshot knows.
            select(seen, Selection(claims=frozenset(ref for ref in nowhere if ref.full_name not in recorded)))
    states = disks.states(pair.volume for pair in selected.pairs if pair.volume)
    refuse_missing(run, seen, selected, [pair.claim_ref for pair in selected.pairs if pair.claim_ref])
    targets = []
    for pair in selected.pairs:
        state = states[name_of(pair.volume)] if pair.volume and not pair.contested else None
        if state and state.status == "other" and not selected.names(*pair.subjects):
            way = "Select the others by lifeboat_claims."
            run.results.refusals.append(Refusal(state.target, f"It is left out. {state.reason}", way))
        else:
            targets.append(_Target(state.target if state else pair.subjects[0], state, pair.claim_ref))
    return targets


def _plan(disks: Disks, options: RestoreDiskOptions, plan: Plan, alone: bool, target: _Target) -> None:
    state, name = target.state, options.snapshot_name.strip()
    if options.missing_only and state:
        if state.status == "present":
            return
        if state.status != "missing" or state.ref is None:
            raise LifeboatError(f"Its disk is not known to be missing. {state.reason}")
        try:
            if disks.clouds.in_recycle_bin(state.ref):
                target.steps.append(undelete_step(disks, target.ref, state.ref))
                return
        except LifeboatError as error:
            plan.notes.append(f"{target.ref}: a newer copy may be in the Recycle Bin. {error}")
    target.snapshot = choose_snapshot(disks, state, target.claim, name, alone=alone)
    if reason := disks.traits(target.snapshot.cloud).why_no_disk_alone(target.snapshot):
        raise LifeboatError(reason)
    like, volume = (state.disk, state.volume) if state else (None, None)
    request = RestoreRequest(target.snapshot, options.restore_id, options.to_zone, like=like, volume=volume)
    target.disk = disks.clouds.find_restored(request)
    if target.disk is None:
        target.steps.append(restore_step(disks, target.ref, request, partial(setattr, target, "disk")))


def _result(target: _Target, snapshot: Snapshot, disk: Disk) -> Obj:
    volume, claim = None, None
    if target.state and target.state.volume:
        volume = point_at(as_manifest(target.state.volume), disk)
    elif snapshot.record and snapshot.record.volume:
        volume, claim = record.manifests(snapshot.record, disk)
    return {
        "id": disk.ref.id,
        "cloud": disk.ref.cloud,
        "size_gib": disk.size_gib,
        "zones": list(disk.zones),
        "snapshot": snapshot.summary(),
        "volume_manifest": volume,
        "claim_manifest": claim,
    }
