"""Goals that put a claim on a new disk: from an existing snapshot, or from a fresh one in another zone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ..._cloud.handles import RESTORED_FROM, point_at
from ..._cloud.model import Disk, RestoreRequest, Snapshot
from ..._cloud.record import manifests
from ..._command import Command
from ..._engine.context import Context
from ..._engine.plan import Outcome, Plan, Step
from ..._engine.report import Refusal
from ..._kube.objects import Obj, Ref, uid_of
from ..._resources.checkpoints.reset_entry import is_kept_by_a_reset
from ..._resources.disks.disks import Disks, DiskState
from ..._resources.disks.findings import disk_findings
from ..._resources.topology.zones import region_of, volume_zones
from ..._text import listed, split_list
from ..disks.refills import Refill
from ..disks.restores import choose_snapshot, restore_step, undelete_step
from ..disks.snapshots import Naming, Wanted, snapshot_step
from ..pauses.stop import Stop
from .changes import conflict_of, mark
from .goal import Goal, Refused
from .replaced import in_place_of
from .survey import Survey, Target


@dataclass(frozen=True)
class DiskWork:
    """The cloud's share of a goal."""

    state: DiskState | None = None
    # Runs while the pods still do.
    early: Step | None = None
    # A copy into another zone, which can only be made once they have stopped.
    zone: str = ""
    # What `early` restores.
    restore: RestoreRequest | None = None
    # For a restore that makes no disk.
    refill: Refill | None = None


def require_cloud(survey: Survey) -> Disks:
    if survey.request.disks is None:
        raise Refused("This needs the cloud, and lifeboat_cloud is false.")
    return survey.request.disks


def plan_disk(survey: Survey, target: Target, goal: Goal, plan: Plan) -> DiskWork:
    state = survey.disk_of(goal.volume) if goal.volume else None
    if target.is_restored:
        return DiskWork(state)
    source, is_restore = state, bool(goal.desired.snapshot or survey.request.from_snapshot)
    if is_restore and target.refused:
        raise target.refused
    if is_restore and goal.volume:
        source = require_cloud(survey).to_restore(goal.volume)
    if source and source.status == "other" and not target.named:
        if survey.request.from_snapshot or goal.desired.to_zone:
            detail, way = f"It stays on its disk. {source.reason}", "Select the others by lifeboat_claims."
            plan.refusals.append(Refusal(goal.pair.subjects[0], detail, way))
        return DiskWork(state)
    if is_restore:
        return replace(_from_snapshot(survey, goal, source, plan), state=state)
    is_mended = goal.change == "csi" and state is not None and state.status == "unknown" and state.ref is None
    if is_mended and not (goal.desired.to_zone or survey.request.naming.is_required):
        plan.notes.append(f"{goal.volume_ref} gets no snapshot first: only its handle changes, and that names no disk.")
        return DiskWork()
    if goal.desired.to_zone:
        return _to_zone(survey, goal, state)
    return _if_missing(survey, target, goal, state, plan)


def _if_missing(survey: Survey, target: Target, goal: Goal, state: DiskState | None, plan: Plan) -> DiskWork:
    if state is None or state.status != "missing" or state.ref is None or goal.volume is None:
        return DiskWork(state)
    disks = require_cloud(survey)
    finding = disk_findings(disks, [goal.volume])[0]
    if finding.data["recycle_bin"]:
        return DiskWork(state, undelete_step(disks, goal.volume_ref, state.ref))
    if survey.request.allow_restore and finding.next:
        if target.refused:
            raise target.refused
        return _from_snapshot(survey, goal, state, plan)
    plan.findings.append(finding)
    consent = " Restoring loses what was written since, so it needs lifeboat_allow_restore." if finding.next else ""
    raise Refused(finding.detail + consent, finding.next)


def objects_from_snapshot(survey: Survey, claim: Ref, pinned: str) -> tuple[Obj, Obj | None]:
    """The volume and claim as a snapshot records them, for when the cluster has neither."""
    snapshot = _choose(survey, None, claim, pinned or survey.request.naming.name, pinned=bool(pinned))
    if snapshot.record is None or snapshot.record.volume is None:
        raise Refused(
            f"Snapshot {snapshot.id} does not describe a volume, and the cluster has none for this claim. "
            "Make a disk with the module cloud_disk_restore, and write a volume for it."
        )
    return manifests(snapshot.record, snapshot.record.disk)


def copy_steps(disks: Disks, goal: Goal, work: DiskWork, stop: Stop) -> tuple[Step, Step]:
    """The final snapshot and the disk made from it. They are apart so that several snapshots upload at once."""
    assert work.state is not None
    state = work.state
    wanted = Wanted(goal.subjects, state, goal.claim)

    def take(context: Context) -> Outcome | None:
        token = f"{goal.entry.id}:{goal.attempt}:{stop.fingerprint(context)}"
        return snapshot_step(disks, wanted, Naming(token=token), "captured").apply(context)

    def request() -> RestoreRequest:
        assert wanted.snapshot is not None
        return RestoreRequest(wanted.snapshot, goal.token, work.zone, like=state.disk, volume=goal.volume)

    snapshot = Step("snapshot", goal.volume_ref, f"Snapshot disk {state.ref} with its pods stopped", take)
    restore = restore_step(disks, goal.volume_ref, request, lambda disk: _use(disks, goal, disk))
    return snapshot, replace(restore, content=work.zone)


def _from_snapshot(survey: Survey, goal: Goal, state: DiskState | None, plan: Plan) -> DiskWork:
    disks, request = require_cloud(survey), survey.request
    name = request.naming.name if request.from_snapshot else ""
    source, pinned = state if goal.pair.volume or goal.holder else None, goal.desired.snapshot
    snapshot = _choose(survey, source, goal.pair.claim_ref, pinned or name, pinned=bool(pinned))
    if state and state.status == "unknown":
        # In a zone outage this is the only way out, so a snapshot and a zone that are both named go ahead.
        if not ((name or request.before or goal.entry.record) and goal.desired.to_zone):
            raise Refused(
                f"Its disk could not be checked, so it is not replaced. {state.reason} If its zone is down, name a "
                "snapshot in lifeboat_snapshot_name and another zone in lifeboat_to_zone."
            )
        plan.notes.append(
            f"{goal.volume_ref} leaves disk {state.ref} behind, which could not be checked. Nothing deletes it, and "
            "it may hold newer data than the snapshot. When it can be reached again, rollback goes back to it."
        )
    goal.desired = replace(goal.desired, snapshot=snapshot.id)
    keeps = (request.keeps_replaced_data or is_kept_by_a_reset(goal.volume)) and not goal.is_overwritten
    volume = goal.volume or goal.new_volume
    if refill := Refill.plan(survey.seen, disks, snapshot, volume, goal.claim, goal.entry.id, keeps=keeps):
        if goal.desired.to_zone:
            raise Refused(f"Snapshot {snapshot.id} goes back into the PV's own folder. Unset lifeboat_to_zone.")
        mark(goal, "disk", goal.new_volume, offline=True)
        refill.mark(goal.new_volume)
        return DiskWork(state, refill=refill)
    like = state.disk if state else None
    # The disk may have moved since the snapshot was taken, and the pods with it.
    zones = like.zones if like else volume_zones(goal.new_volume) if goal.pair.volume else ()
    zone = goal.desired.to_zone or (",".join(zones) if like or len(zones) == 1 else "")
    restore = RestoreRequest(snapshot, goal.token, zone, like=like, volume=goal.new_volume)
    traits = disks.traits(snapshot.cloud)
    if traits.chooses_zone:
        _check_placement(survey, goal, disks.clouds.restore_target(restore))
    else:
        disks.clouds.restore_target(restore := replace(restore, zone=goal.desired.to_zone))
        traits.check_restore(survey.seen, goal.new_volume)
        if goal.pair.volume:  # With no PV, nothing would show the old disk, nor could erase it.
            goal.new_volume = in_place_of(goal.pair.volume, goal.new_volume)
    mark(goal, "disk", goal.new_volume, offline=True)
    goal.new_volume["metadata"]["annotations"][RESTORED_FROM] = snapshot.id
    return DiskWork(
        state, restore_step(disks, goal.volume_ref, restore, lambda disk: _use(disks, goal, disk)), restore=restore
    )


def _choose(survey: Survey, state: DiskState | None, claim: Ref | None, name: str, pinned: bool = False) -> Snapshot:
    return choose_snapshot(require_cloud(survey), state, claim, name, alone=pinned or len(survey.targets) == 1)


def _to_zone(survey: Survey, goal: Goal, state: DiskState | None) -> DiskWork:
    disks, zones = require_cloud(survey), split_list(goal.desired.to_zone)
    if state is None or state.disk is None:
        raise Refused(f"Its disk cannot be moved. {state.reason if state else ''}")
    disk = state.disk
    if set(zones) <= set(disk.zones):
        if conflict_of(survey, goal.new_volume):
            mark(goal, "affinity", point_at(goal.new_volume, disk), offline=False)  # Only the volume was wrong.
        return DiskWork(state)
    home = disk.ref.region or next(filter(None, map(region_of, disk.zones)), "")
    for zone in zones:
        if home and region_of(zone) not in (None, home):
            raise Refused(f"Zone {zone} is in another region than its disk, which is in {home}. Choose a zone there.")
    if not set(zones) & set(survey.nodes.zones):
        raise Refused(f"No node is in zone {listed(zones)}. The nodes are in {listed(survey.nodes.zones) or 'none'}.")
    rehearsal = Snapshot(disk.ref.id, "", disk.ref, disk.uid, "ready", datetime.now(UTC), region=home)
    request = RestoreRequest(rehearsal, goal.token, ",".join(zones), like=disk, volume=goal.volume)
    _check_placement(survey, goal, disks.clouds.restore_target(request))
    mark(goal, "disk", goal.new_volume, offline=True)
    return DiskWork(state, zone=",".join(zones))


def _check_placement(survey: Survey, goal: Goal, disk: Disk) -> None:
    conflict = conflict_of(survey, point_at(goal.new_volume, disk))
    if conflict and conflict.cause != "renamed_key":
        command = Command("restore", volumes=goal.volume_ref.name, to_zone="ZONE")
        raise Refused(f"No node could use the new disk. {conflict.detail}", command if goal.desired.snapshot else "")


def _use(disks: Disks, goal: Goal, disk: Disk) -> None:
    goal.new_volume = disks.point_at(goal.new_volume, disk)


def token_for(goal: Goal) -> str:
    """The same for a run that starts over after a failure, so that it finds the disk that the first one made."""
    return uid_of(goal.pair.volume) or goal.entry.id
