"""A node formats a device on which it finds no file system. So where Filesystem is a guess, a snapshot comes first."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import partial

from ..._cloud import choice
from ..._cloud.clouds import unwrap
from ..._cloud.model import Disk, Record
from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError
from ..._kube.objects import Obj, Ref, annotations_of, dig
from ..._resources.disks.disks import Disks, DiskState
from .snapshots import Naming, Wanted, snapshot_step

# On a PV whose volume mode is a guess, so that the record of a later snapshot does not make it a fact.
GUESSED = "lifeboat.k8s/volume-mode-guessed"
_NAME = "before-first-mount-"


def mode_of(obj: Obj) -> str:
    return dig(obj, "spec", "volumeMode") or "Filesystem"


def recorded_mode(record: Record | None) -> str:
    """The volume mode that a snapshot's record vouches for; empty if none."""
    if record is None or record.volume is None or GUESSED in annotations_of(record.volume):
        return ""
    return mode_of(record.volume)


def guess_note(subject: object, way_back: str) -> str:
    return (
        f"The volume mode of {subject} is a guess: Filesystem. If the data is that of a raw block device, the first "
        f"pod that mounts it formats it. {way_back}"
    )


def safety_step(disks: Disks, target: Ref, disk: Disk) -> Step:
    """Snapshot the disk. The snapshot has a name, so retention keeps it, and it records no PV, so no guess."""
    detail = f"Snapshot disk {disk.ref} before a pod can format it"
    return Step("snapshot", target, detail, partial(_take, disks, target, disk), needs_approval=False)


def _take(disks: Disks, target: Ref, disk: Disk, context: Context) -> Outcome | None:
    wanted = Wanted((target,), DiskState(target, "present", disk.ref, disk))
    try:
        return snapshot_step(disks, wanted, Naming(_name(disks, disk)), "captured").apply(context)
    except LifeboatError as error:
        raise LifeboatError(
            f"Its volume mode is a guess, so a pod could format disk {disk.ref}, and no snapshot could be taken first. "
            f"{error} If you know that it holds a file system, add -e lifeboat_snapshot=false."
        ) from error


def _name(disks: Disks, disk: Disk) -> str:
    """The name of the snapshot that an interrupted run has just taken, or else a new one."""
    for snapshot in unwrap(disks.clouds.snapshots_of([disk.ref])[disk.ref]):
        is_recent = choice.age_seconds(snapshot) <= Naming.reuse_minutes * 60
        if (
            is_recent
            and snapshot.name.startswith(_NAME)
            and snapshot.record
            and snapshot.record.cluster == disks.cluster
        ):
            return snapshot.name
    return f"{_NAME}{datetime.now(UTC):%Y%m%d-%H%M%S}"
