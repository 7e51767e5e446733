"""Start a PVC from a copy of files: the copy goes into the folder of its PV, which is absent meanwhile."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.letting_go import removing
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError
from ..._kube.objects import Ref
from ..._procedures.disks.refills import Refill, filling_steps, keeping_step, rehearsal_step
from ..._procedures.volumes.binding import Binding
from ..._procedures.volumes.keeping import wait_until_offered
from ..._procedures.volumes.swap import SWAP_NEEDS, despite_a_late_patch, remove_volume, swap
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.disks.entries import FromSnapshotEntry
from ..._resources.volumes.pairs import reserved_for, volume_name_of


def refilling_steps(refill: Refill, claim: Ref, entry: Entry, look: list[Step]) -> list[Step]:
    """Return the steps that leave the entry's PV reserved for the PVC, with the copy's files.

    `look` is the last check of who has the folder.
    """
    ref, claim = refill.ref, replace(claim, uid="")
    keeping = []
    if refill.work.is_copied:
        keeping.append(keeping_step([refill], partial(_last_checkpoint, refill, claim), lambda *_: None))
    remove = partial(_remove, ref, claim, entry)
    away = "Remove it for that time, so that no pod can mount its files"
    back = f"Create it with the restored files, reserved for claim {claim.full_name}"
    place = partial(_place, Binding(FromSnapshotEntry(entry).volume, claim))
    return [
        rehearsal_step([refill]),
        *look,
        *keeping,
        Step("remove_volume", ref, away, remove, SWAP_NEEDS, lets_go=removing(ref)),
        *filling_steps([refill]),
        Step("replace_volume", ref, back, place, SWAP_NEEDS, lets_go=removing(ref)),
    ]


def _last_checkpoint(refill: Refill, claim: Ref, context: Context) -> str:
    """Return the ID of the newest checkpoint with the folder's present files, which has their Secrets."""
    checkpoints = CheckpointStore(context).of(claim.namespace)
    return next((each.id for each in checkpoints if each.has_data_of(refill.volume)), "")


def _remove(ref: Ref, claim: Ref, entry: Entry, context: Context) -> Outcome:
    current = context.client.get(ref)
    if volume_name_of(context.client.get(claim)) or (current and reserved_for(current) != claim):
        raise LifeboatError("It has been claimed meanwhile, so it keeps its files. Run teardown first.")
    if current:
        remove_volume(context, current)
    FromSnapshotEntry(entry).is_overwritten = True
    context.journal.save([entry])
    return Outcome() if current else Outcome("It is absent already", changed=False)


def _place(binding: Binding, context: Context) -> None:
    ref = binding.volume_ref
    if context.client.get(ref):
        raise LifeboatError(
            "Something has created it while its files were being replaced. Pause whatever applies it, run teardown, "
            "and then the same command again."
        )
    swap(context, None, binding)
    despite_a_late_patch(lambda _: wait_until_offered(context, ref), binding, context)
