"""Keep a disk's marks on the PVC that has it, so that adopt finds the right disk when the cluster is gone."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from ..._cloud.errors import HandleError, Transient
from ..._cloud.handles import cloud_of, locate, same_disk
from ..._cloud.marks import marks_of
from ..._cloud.model import Disk, DiskRef
from ..._command import Command
from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError, TimedOut
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, phase_of
from ..._resources.disks.disks import Disks, DiskState
from ..._resources.volumes.pairs import reserved_for
from .snapshots import Naming, Wanted, snapshot_step


def is_mismarked(disk: Disk | None, claim: Ref) -> bool:
    return disk is not None and marks_of(disk).contradict(claim.namespace, claim.name)


def marking_steps(
    disks: Disks | None, volume: Obj, claim: Ref, notes: list[str], left: Sequence[Obj] = ()
) -> list[Step]:
    """Mark the disk that the PV has by then for this PVC, and retire the disks of `left`, the PVC's former PVs.

    Where no cloud may be asked, there is a note in place of a step.
    """
    cloud = cloud_of(volume)
    if cloud is None:
        return []
    if disks is None or not disks.may_ask(cloud):
        notes.append(_not_marked(claim, "This run asks no cloud."))
        return []
    return [marking_step(disks, Ref.of(PV, volume), claim, left)]


def marking_step(disks: Disks, ref: Ref, claim: Ref, left: Sequence[Obj] = ()) -> Step:
    detail = f"Mark its disk as that of {claim.full_name}, and any former disk as retired"
    return Step("mark_disk", ref, detail, partial(_mark, disks, ref, claim, left), needs_approval=False)


def _mark(disks: Disks, ref: Ref, claim: Ref, left: Sequence[Obj], context: Context) -> Outcome:
    volume = context.client.get(Ref(PV, "", ref.name))
    place = _place(disks, volume) if volume and reserved_for(volume) == claim else None
    if volume is None or place is None:
        return Outcome("It names no single disk for that PVC, so none was marked", changed=False)
    # If this fails, so does the step: only the PVs tell which disks the PVC has left, and who has those now.
    volumes = [each for each in disks.seen.list(PV) if cloud_of(each) == place.cloud]
    disk = None
    try:
        disk = disks.clouds.disk(place)
        # In this order, a kill leaves two disks for the PVC, between which adopt does not choose.
        disks.clouds.mark(disk, claim.namespace, claim.name)
        for former in _former_disks(disks, disk, claim, left, volumes):
            disks.clouds.mark(former, claim.namespace, claim.name, is_retired=True)
    except (Transient, TimedOut):
        raise  # The same command will get through.
    except LifeboatError as error:
        state = disk and DiskState(ref, "present", disk.ref, disk, volume=volume)
        if state and (taken := _record_instead(disks, state, claim, context)):
            return replace(taken, detail=f"{taken.detail}, to record that it is that of {claim.full_name}. {error}")
        context.report.notes.append(_not_marked(claim, str(error)))
        return Outcome("Its disk could not be marked", changed=False)
    return Outcome()


def _record_instead(disks: Disks, state: DiskState, claim: Ref, context: Context) -> Outcome | None:
    """Take a snapshot, whose record names the PVC, of a disk that may not be tagged. None if that fails."""
    live = context.client.get(Ref(PVC, claim.namespace, claim.name))
    if not (disks.takes_snapshots and live):
        return None
    try:
        return snapshot_step(disks, Wanted((claim,), state, live), Naming(), "captured").apply(context)
    except LifeboatError:
        return None


def _former_disks(disks: Disks, present: Disk, claim: Ref, left: Sequence[Obj], volumes: list[Obj]) -> list[Disk]:
    """The disks of `left` and of the PVC's earlier PVs, Released or reserved, unless something uses them now."""
    earlier = [each for each in volumes if reserved_for(each) == claim and phase_of(each) != "Bound"]
    places = [place for place in _places(disks, [*left, *earlier]) if not same_disk(place, present.ref)]
    if not places:
        return []
    taken = _places(disks, (each for each in volumes if phase_of(each) == "Bound" and reserved_for(each) != claim))
    found = []
    for check in disks.clouds.check(dict.fromkeys(places)).values():
        disk = check.disk
        if disk is None or disk.attached or marks_of(disk).is_retired:
            continue
        if not any(same_disk(disk.ref, place) for place in taken):
            found.append(disk)
    return found


def _places(disks: Disks, volumes: Iterable[Obj]) -> list[DiskRef]:
    return [place for volume in volumes if (place := _place(disks, volume))]


def _place(disks: Disks, volume: Obj) -> DiskRef | None:
    """The PV's cloud disk, also where its snapshots are left to its driver."""
    try:
        ref = locate(volume)
    except HandleError:
        return None
    return ref and disks.completed(ref)


def _not_marked(claim: Ref, cause: str) -> str:
    return (
        f"The disk of {claim.full_name} was not marked for it in the cloud. {cause} If the cluster is lost, adopt may "
        f"offer a former disk. To mend that, run this with the cloud's credentials: "
        f"`{Command('protect', claims=claim.full_name)}`"
    )
