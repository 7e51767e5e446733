"""Keep the PVCs that an unfinished restore or reset has left between two times out of a checkpoint."""

from __future__ import annotations

from ..._command import Command
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Ref, annotations_of
from ..._procedures.disks.snapshots import Wanted
from ..._resources.checkpoints.reset_entry import half_done_resets
from ..._resources.volumes.copies import CHANGED_BY, RebindEntry


def without_half_done(run: Run, seen: Observation, wanted: list[Wanted]) -> list[Wanted]:
    """Refuse those whose pod has got only some of its other disks and Secrets, and return the rest.

    With their snapshots the checkpoint would pass for whole, and retention would remove the last sound one for it.
    """
    if not any(item.checkpoint for item in wanted):
        return wanted
    begun = [
        each.entry for each in RebindEntry.among(seen.unfinished.entries(RebindEntry.TYPE, "open")) if each.is_begun
    ]
    half_done = set()
    for entry in begun:
        if annotations_of(seen.read(Ref(PV, "", entry.subjects[0].name))).get(CHANGED_BY) != entry.id:
            half_done.add(entry.operation)
    operations = {ref: entry.operation for entry in begun if entry.operation in half_done for ref in entry.subjects}
    rest = []
    for item in wanted:
        operation = operations.get(Ref.of(PVC, item.claim)) if item.claim and item.checkpoint else None
        if operation is None:
            rest.append(item)
            continue
        detail = f"It gets no snapshot, since operation {operation} has left its pod's disks and Secrets at two times."
        finish = Command("rollback", operation=operation, state="finished")
        run.results.refusals.append(Refusal(item.state.target, detail, finish))
    return rest


def is_half_reset(run: Run, seen: Observation, namespace: str) -> bool:
    """Tell whether a reset has left the namespace at two times, and refuse it if so."""
    reset = half_done_resets(seen.unfinished).get(Ref(NAMESPACE, "", namespace))
    if reset:
        detail = f"It gets no checkpoint, since the reset in operation {reset.entry.operation} is half done."
        finish = Command("rollback", operation=reset.entry.operation, state="finished")
        run.results.refusals.append(Refusal(reset.namespace, detail, finish))
    return reset is not None
