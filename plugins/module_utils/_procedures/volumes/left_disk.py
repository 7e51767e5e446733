"""The disk that a rebuild from a snapshot has taken from under its PV, in a run that ended before it kept that disk."""

from __future__ import annotations

from ..._engine.entry import Entry
from ..._engine.plan import Job
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Ref, name_of
from ..._kube.view import View
from ..._resources.disks.disks import Disks
from ..._resources.disks.entries import FromSnapshotEntry
from ..._resources.volumes.sharing import is_same_disk
from .replaced import keep_disk


def left_disk_jobs(seen: View, disks: Disks, entry: Entry, notes: list[str]) -> list[Job]:
    """Return the job that gives such a disk a PV, and cleans up. Whatever closes the entry needs it."""
    begun, claim = FromSnapshotEntry(entry), entry.subjects[0]
    provider = disks.clouds.cloud_of_snapshot_id(begun.snapshot_id)
    if provider is None or disks.traits(provider).chooses_zone:
        return []  # A cloud lists its disks, so they need no PV.
    steps = []
    if begun.replaces and not any(is_same_disk(volume, begun.volume) for volume in seen.list(PV)):
        step, note = keep_disk(seen, begun.volume, Ref(PVC, claim.namespace, claim.name))
        notes.append(note)
        steps.append(step)
    steps += disks.traits(provider).steps_after_restore(Ref(PV, "", name_of(begun.volume)))
    return [Job(tuple(step.target for step in steps), steps)] if steps else []
