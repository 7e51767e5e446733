"""Steps that put a copy's files back into a PV's own folder, for a provider that works in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ..._cloud import record, tags
from ..._cloud.handles import RESTORED_FROM
from ..._cloud.model import GENERATED_NAME, NewSnapshot, Snapshot, SnapshotRequest
from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref
from ..._kube.view import View
from ..._resources.disks.disks import Disks
from ..._resources.disks.findings import describe
from ..._resources.disks.providers import FolderWork, InPlaceProvider
from ..._resources.volumes.sharing import FILLED_BY, filling_of
from ..._text import listed


@dataclass(frozen=True)
class Refill:
    """One folder that is to hold a copy's files. `volume` and `claim` are as they were before."""

    provider: InPlaceProvider
    work: FolderWork
    copy: Snapshot
    volume: Obj
    claim: Obj | None
    # The ID of the journal entry that it is done for.
    token: str

    @classmethod
    def plan(
        cls, seen: View, disks: Disks, copy: Snapshot, volume: Obj, claim: Obj | None, token: str, *, keeps: bool
    ) -> Refill | None:
        """Return None for a snapshot that makes a new disk. Raises if the files cannot be put back."""
        provider = disks.in_place(copy.cloud)
        if provider is None:
            return None
        return cls(provider, FolderWork(provider.place(seen, volume, copy), copy, keeps), copy, volume, claim, token)

    @property
    def ref(self) -> Ref:
        return Ref.of(PV, self.volume)

    def mark(self, manifest: Obj) -> None:
        """Make the PV's manifest say whose data the folder has afterwards, and on which node."""
        annotations = manifest["metadata"].setdefault("annotations", {})
        annotations[RESTORED_FROM], annotations[FILLED_BY] = self.copy.id, self.token
        if self.copy.is_replaced_data and self.copy.record and self.copy.record.volume:
            # These are the very files that the checkpoints from before that restore tell of.
            annotations[FILLED_BY] = filling_of(self.copy.record.volume)
        if affinity := self.work.folder.settings.get("affinity"):
            manifest["spec"]["nodeAffinity"] = affinity


def rehearsal_step(refills: Sequence[Refill]) -> Step:
    """Return the step that finds, while the pods still run, whatever would keep the files from coming back."""
    provider, work = refills[0].provider, [each.work for each in refills]
    detail = "Check the copy, and that there is room"
    return provider.working(Step("check", refills[0].ref, detail, lambda _: provider.rehearse(work), writes=False))


def keeping_step(
    refills: Sequence[Refill], checkpoint: Callable[[Context], str], note_kept: Callable[[Refill, Snapshot], None]
) -> Step:
    """Return the step that copies what is about to be replaced. The copies go with `checkpoint`, by its ID."""
    provider = refills[0].provider

    def keep(context: Context) -> Outcome:
        wanted = []
        for each in refills:
            request = SnapshotRequest(
                each.work.folder,
                token=each.token,
                volume=each.volume,
                claim=each.claim,
                cluster=context.cluster["uid"],
                checkpoint=checkpoint(context),
            )
            stored = record.build(request, datetime.now(UTC).strftime(GENERATED_NAME))
            wanted.append(NewSnapshot(stored, tags.digest(each.token, each.work.folder.uid), {}))
        kept = provider.keep(wanted, [each.work for each in refills])
        for each, copy in zip(refills, kept, strict=True):
            note_kept(each, copy)
            context.report.notes.append(
                f"The files that {each.ref} had until now are kept as snapshot {copy.id}, on node "
                f"{copy.settings['node']}."
            )
        return Outcome(f"Copied the present files to {listed(copy.id for copy in kept)}")

    detail = f"Copy the present files of {listed(each.ref.name for each in refills)}, and verify the copy"
    return provider.working(Step("snapshot", refills[0].ref, detail, keep))


def filling_steps(refills: Sequence[Refill]) -> list[Step]:
    """Return a step for each folder. The first fills them all, side by side."""
    provider, steps = refills[0].provider, list[Step]()

    def fill(context: Context) -> None:
        provider.fill([each.work for each in refills])

    for each in refills:
        folder = each.work.folder
        detail = f"Replace its files on node {folder.settings['node']} with those of snapshot {describe(each.copy)}"
        if "affinity" in folder.settings:
            detail += ", and tie it to that node"
        step = Step("restore_files", each.ref, detail, (lambda _: None) if steps else fill)
        steps.append(provider.working(replace(step, content=[each.copy.id, folder.settings["node"]])))
    return steps
