"""One namespace's part of a reset: what it finds, and its jobs for each stage."""

from __future__ import annotations

import copy
from contextlib import suppress
from dataclasses import replace

from ..._engine.context import Context
from ..._engine.entry import DamagedRecord
from ..._engine.fields import read, write
from ..._engine.letting_go import LetGo
from ..._engine.observation import Observation
from ..._engine.plan import Apply, Job, Step
from ..._engine.run import Run
from ..._errors import LifeboatError, TimedOut
from ..._kube.kinds import PV, PVC, SECRET
from ..._kube.objects import Ref, annotations_of
from ..._kube.view import View
from ..._resources.checkpoints.capture import Capture
from ..._resources.checkpoints.difference import may_lack
from ..._resources.checkpoints.model import SECRETS, Saved
from ..._resources.checkpoints.reset_entry import Progress, ResetEntry
from ..._resources.managers.records import ManagerPauseEntry, paused_managers
from ..._resources.volumes.copies import CHANGED_BY
from ..._resources.volumes.pairs import volume_name_of
from ..._resources.workloads.users import pods_using
from ..checkpoints.write import Draft, Writer, causes
from ..pauses.pause_managers import ManagerPauses
from ..volumes.goal import Goal, Refused
from .changes import Changes
from .leftovers import leaving_volumes
from .point import Means, ResetPoint
from .stopping import Stopping

# How long controllers get to settle before a difference counts.
_SETTLING_SECONDS = 5


class NamespaceReset:
    """`draft` is the namespace as it is now, or None if it has gone. Raises Refused."""

    def __init__(
        self,
        run: Run,
        seen: Observation,
        writer: Writer,
        point: ResetPoint,
        draft: Draft | None,
        means: Means,
        managers: ManagerPauses,
    ) -> None:
        self._run, self._seen, self._writer, self._draft, self._means = run, seen, writer, draft, means
        self.point, self.ref = point, replace(point.namespace, uid="")
        self.earlier = ResetEntry.open_for(seen.unfinished, self.ref)
        self._last = self.earlier[-1] if self.earlier else ResetEntry.new(self.ref)
        self._require_whole_reading()
        live = [self._unpaused(each) for each in draft.contents.all] if draft else []
        self.difference = point.compare(seen, live, means, self._secrets_before())
        self.changes = Changes(seen, point, self.difference, means)
        self._require_safe_removal()
        self.stopping = Stopping(seen, self.ref, self.changes, means.managers, managers)
        self.stale_pods = self.changes.stale_pods(self._last.stale_pods)
        # The checkpoint that holds the namespace as it is now. It is the draft's own if that has to be written.
        self.saved = draft.checkpoint if draft else None
        if draft and self.earlier:
            self.saved = writer.unchanged_since(draft) or self.saved
        self.entry = self._new_entry()
        # What still differed at the end. None until that has been compared.
        self.left_over: list[str] | None = None

    @property
    def has_work(self) -> bool:
        return bool(self.earlier or self.changes.claims or self.changes.replaced or self.difference.in_words())

    def claims_that_are_back(self) -> set[Ref]:
        """Return the PVCs that a killed run has put on their data, and that no pod has had since."""
        back = set()
        for claim in self.changes.saved_claims if self._last.progress == "changing" else ():
            volume = self._seen.find(Ref(PV, "", volume_name_of(self._seen.find(claim))))
            is_changed = annotations_of(volume).get(CHANGED_BY, "") != self._last.changed_by.get(claim.name, "")
            if volume and is_changed and not pods_using(self._seen, {claim}):
                back.add(claim)
        return back

    def note_leaving(self, goals: list[Goal]) -> None:
        """Add to the entry the PVs whose data these goals, and the removal of PVCs, take out of the namespace."""
        removed = [each.live for each in self.changes.removed if each.kind == PVC]
        items = [*leaving_volumes(self._seen, self.point.checkpoint, removed, goals), *self.entry.leaving]
        self.entry.leaving = list({item["volume"]["metadata"]["uid"]: item for item in items}.values())

    def has_later_snapshots(self) -> bool:
        """Tell whether another tool may have snapshotted the data that is replaced."""
        source, disks = self.point.checkpoint, self._means.repair.disks
        added = self._draft.left_out - source.missing.keys() if self._draft else set()
        if any("Snapshot " in name for name in added):
            return True
        if disks is None:
            return False
        for found in disks.snapshots(disks.located(item["volume"] for item in self.entry.leaving).values()).values():
            # A cloud may round its times down to a second.
            if isinstance(found, LifeboatError) or any(
                not each.ours and each.created.timestamp() + 1 > source.time for each in found
            ):
                return True
        return False

    def checkpoint_jobs(self) -> list[Job]:
        if self._draft is None or self.saved is not self._draft.checkpoint:
            return []
        return [Job((), [self._writer.write_step(self._draft), self._step("check", "Check", self._require_secrets)])]

    def progress_job(self, progress: Progress) -> Job:
        """Return the job that records how far the reset has come."""

        def record(context: Context) -> None:
            self.entry.progress = progress
            context.journal.save([self.entry.entry])

        # The entry of a job that is skipped is cancelled, which that of an unfinished reset must never be.
        entries = [] if self.earlier else [self.entry.entry]
        return Job((), [self._step("record", "Record how far it has come", record)], entries, closes_entries=False)

    def closing_step(self) -> Step:
        return self._step("record", "Record that it is done", lambda context: context.journal.close([self.entry.entry]))

    def comparing_job(self) -> Job:
        return Job((), [self._step("verify", "Compare it with the checkpoint", self._compare)])

    def _step(self, action: str, detail: str, apply: Apply) -> Step:
        return Step(action, self.ref, detail, apply, writes=False)

    def _new_entry(self) -> ResetEntry:
        entry, last, own = ResetEntry.new(self.ref), self._last, self._run.journal.operation.id
        is_half_done = last.progress == "changing"
        entry.operations = [*last.operations, own] if last.progress != "starting" else [own]
        entry.stale_pods = [pod["metadata"]["uid"] for pod in self.stale_pods]
        entry.erasing = last.erasing
        if not self._means.deletion.keep_data:
            entry.erasing = list(dict.fromkeys([*last.erasing, *entry.operations]))
        if is_half_done or (last.progress == "starting" and last.erasing):
            entry.leaving = last.leaving
        if is_half_done:
            entry.progress, entry.saved_in, entry.changed_by = last.progress, last.saved_in, last.changed_by
        elif self.saved and self._draft:
            entry.saved_in, members = self.saved.id, self._draft.checkpoint.members
            entry.changed_by = {each.claim.name: annotations_of(each.volume).get(CHANGED_BY, "") for each in members}
        return entry

    def _secrets_before(self) -> list[Saved]:
        """Return the Secrets from before a killed run, which may have deleted Helm's later records."""
        for checkpoint in self._writer.store.of(self.ref.name) if self._last.progress == "changing" else ():
            if checkpoint.id == self._last.saved_in:
                with suppress(DamagedRecord):
                    return self._writer.store.contents(checkpoint).secrets or []
        return []

    def _unpaused(self, live: Saved) -> Saved:
        """Return a manager as it will be once it is resumed, and any other object as it is."""
        for entry in paused_managers(self._seen.unfinished) if live.kind.is_custom else ():
            if entry.subjects[0].uid == live.ref.uid:
                resumed = copy.deepcopy(live.live)
                for each in ManagerPauseEntry(entry).change.fields:
                    if read(resumed, each.path) == each.after:
                        write(resumed, each.path, each.before)
                return Saved(live.kind, resumed)
        return live

    def _require_whole_reading(self) -> None:
        """Refuse if what the checkpoint holds cannot be read, since it would count as deleted and stay unsaved."""
        if self._draft is None:
            return
        missing = self._draft.checkpoint.missing
        types = [name for name in missing if " " not in name and name not in self.point.checkpoint.missing]
        if self._draft.too_much or types or any(may_lack(missing, each) for each in self.point.contents.all):
            raise Refused(f"It cannot be compared, or saved first. {causes(missing)}", "Mend that, and run again.")

    def _require_safe_removal(self) -> None:
        for each in self.changes.removed:
            # The checkpoint of this moment keeps it, or the one that it comes back from.
            if each.kind == SECRET and (self._means.deletion.keep_data or each not in self.difference.added):
                self._run.context.gate.allow_erasing(each.ref.uid)
        for hazard in self._seen.hazards([LetGo("delete", each.ref, each.live) for each in self.changes.removed]):
            raise Refused(f"{hazard.target}: {hazard.detail}", hazard.next)

    def _require_secrets(self, context: Context) -> None:
        if self.saved and SECRETS in self.saved.missing:
            raise LifeboatError(
                f"Nothing was changed, as its Secrets could not be saved: {self.saved.missing[SECRETS]}."
            )

    def _compare(self, context: Context) -> None:
        def is_identical() -> bool:
            view = View(context.client)
            namespace = view.get(self.ref)
            if namespace is None:
                raise LifeboatError("It has been deleted meanwhile. Run the same command again.")
            capture = Capture(context.client, namespace)
            capture.read_secrets()
            capture.read_the_rest(view.discovery, context.concurrency)
            self.left_over = self.point.compare(view, [*capture.secrets, *capture.objects], self._means).in_words()
            return not self.left_over

        try:
            context.wait(lambda: f"{self.ref} to settle", is_identical, min(_SETTLING_SECONDS, context.timeout))
        except TimedOut:
            raise LifeboatError(
                f"It is not identical to {self.point.checkpoint}: {'; '.join((self.left_over or [])[:20])}. "
                "Something writes to it meanwhile. Pause that, and run the same command again."
            ) from None
