"""Delete snapshots and checkpoints: under the lease, through the gate, and with a journal entry for each snapshot.

A checkpoint's snapshots go first, then its header, and last what only it held. So no kill leaves a snapshot without the
Secrets that open it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..._cloud.model import DiskRef, Snapshot
from ..._engine.context import Context
from ..._engine.entry import Entry, State
from ..._engine.journal import JournalContents
from ..._engine.letting_go import deleting
from ..._engine.observation import Observation
from ..._engine.phases import Done, Phases, Work
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Ref, name_of
from ..._options import CloudOptions
from ..._resources.checkpoints.expiry import Held
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.disks.disks import DISK, SNAPSHOT, Disks
from ..._resources.disks.entries import SnapshotDeletionEntry
from ..._resources.disks.expiry import awaited
from ..._resources.disks.findings import describe
from ..checkpoints.remove import drop_unused_step, remove_step, unused_holders


@dataclass
class DeletionPlan(Plan):
    going: list[Snapshot] = field(default_factory=list)
    removed: list[Checkpoint] = field(default_factory=list)


@dataclass(frozen=True)
class Deletions:
    disks: Disks
    snapshots: Sequence[Snapshot]
    # Whether the entry that an earlier run left open is this run's to settle.
    concerns: Callable[[Entry], bool]
    # Why some stay, by ID.
    spared: Mapping[str, str] = field(default_factory=dict)
    # All snapshots of the same disks, to tell which an unfinished operation needs. None for a deletion by name.
    among: Sequence[Snapshot] | None = None
    # Each goes with all its snapshots, which are not among `snapshots`, or stays with all of them.
    checkpoints: Sequence[Held] = ()
    # Where a killed run may have left parts and Secrets that no checkpoint holds.
    namespaces: Sequence[str] = ()

    def delete(self, run: Run) -> Phases[list[Snapshot]]:
        """Delete the snapshots, and return those that were to go."""
        return (yield from self.carry_out(run)).going

    def carry_out(self, run: Run) -> Phases[DeletionPlan]:
        """Delete the snapshots and checkpoints, and return the plan that says which were to go."""
        every = [*self.snapshots, *(snapshot for held in self.checkpoints for snapshot in held.snapshots)]
        ours = [each for each in every if each.ours]
        if uids := [uid for each in ours for uid in self.disks.traits(each.cloud).uids_of(each)]:
            run.consent(erase=({"metadata": {"uid": uid}} for uid in uids))
        # Named disks need no cluster, and then there is no journal.
        done: Done[DeletionPlan] = yield Work(
            lambda seen: self._plan(run, seen if run.cluster else None), needs_lease=bool(run.cluster)
        )
        return done.plan

    def _plan(self, run: Run, seen: Observation | None) -> DeletionPlan:
        plan = DeletionPlan([stage := Stage("Delete snapshots")])
        journal = seen.unfinished if seen else JournalContents()
        begun = {entry.subjects[0]: entry for entry in journal.entries(SnapshotDeletionEntry.TYPE, "open")}
        spared = {**self.spared, **awaited(self.among or (), journal)}
        plan.going = [snapshot for snapshot in self.snapshots if self._may_go(plan, snapshot, spared)]
        unfinished = {operation.id for operation in journal.operations}
        headers = Stage("Remove checkpoints")
        for held in self.checkpoints:
            checkpoint = held.checkpoint
            keeps = f"{checkpoint.namespace.name} keeps {checkpoint}"
            if self.among is not None and checkpoint.reason != "protect" and checkpoint.operation in unfinished:
                plan.notes.append(f"{keeps}: the unfinished operation {checkpoint.operation} needs it.")
            elif staying := [each.id for each in held.snapshots if not self._may_go(plan, each, spared)]:
                plan.notes.append(f"{keeps}, since its snapshot {staying[0]} is kept.")
            else:
                plan.going += held.snapshots
                plan.removed.append(checkpoint)
                if checkpoint.source != "snapshots":
                    # It shares a subject with each snapshot's job, so that it is skipped if one of those fails.
                    subjects = (checkpoint.namespace, *(_entry(each).subjects[-1] for each in held.snapshots))
                    headers.jobs.append(Job(subjects, [remove_step(checkpoint, run.journal.namespace)]))
        for snapshot in plan.going:
            entry = begun.pop(Ref(SNAPSHOT, "", snapshot.id), None) or _entry(snapshot)
            stage.jobs.append(Job(entry.subjects[-1:], [self._step(snapshot)], [entry] if seen else []))
        stage.jobs += map(self._settling_job, filter(self.concerns, begun.values()))
        plan.stages += [headers, self._dropping_unused(run, {job.subjects[0].name for job in headers.jobs})]
        return plan

    def _may_go(self, plan: Plan, snapshot: Snapshot, spared: Mapping[str, str]) -> bool:
        """Tell whether the snapshot can be deleted, and if not, say why in the plan."""
        ref = Ref(SNAPSHOT, "", snapshot.id)
        if not snapshot.ours:
            plan.refusals.append(Refusal(ref, "It was not made by lifeboat.k8s. Delete it with the tool that made it."))
        elif snapshot.held:
            held = f"Snapshot {snapshot.id} is kept: {snapshot.held}."
            if self.among is None:
                plan.refusals.append(Refusal(ref, held, "delete that content, with its deletionPolicy on Retain"))
            else:
                plan.notes.append(held)
        elif reason := spared.get(snapshot.id):
            plan.notes.append(
                f"Snapshot {snapshot.id} is kept: {reason}. To delete it, give its ID as lifeboat_snapshot_name "
                "to the role cloud_disk_snapshot, with lifeboat_state=absent."
            )
        else:
            return True
        return False

    def _dropping_unused(self, run: Run, shrinking: set[str]) -> Stage:
        stage = Stage("Remove what checkpoints held")
        for name in sorted({*shrinking, *self.namespaces}):
            if name in shrinking or unused_holders(run.context, name):
                ref = Ref(NAMESPACE, "", name)
                step = drop_unused_step(ref, run.journal.namespace)
                # After a header's removal, that step says it all.
                stage.jobs.append(Job((ref,), [replace(step, writes=name not in shrinking, needs_approval=False)]))
        return stage

    def _step(self, snapshot: Snapshot) -> Step:
        ref = Ref(SNAPSHOT, "", snapshot.id)

        def delete(context: Context) -> Outcome:
            context.gate.before_letting_go("delete", ref, {})
            return Outcome(changed=self.disks.clouds.delete(snapshot))

        detail = f"Delete snapshot {describe(snapshot)} of disk {snapshot.source}"
        step = Step("delete_snapshot", ref, detail, delete, lets_go=deleting(ref))
        return self.disks.traits(snapshot.cloud).deleting(step, snapshot)

    def _settling_job(self, entry: Entry) -> Job:
        state: State = "cancelled" if _look_up(self.disks, entry) else "done"
        outcome = "deleted it" if state == "done" else "did not delete it, and it stays"
        detail = f"Record that operation {entry.operation} {outcome}"
        step = Step("close_entry", entry.subjects[0], detail, partial(_close, entry, state), needs_approval=False)
        return Job(entry.subjects[-1:], [step])


def finish_deletions(run: Run, options: CloudOptions) -> Phases[None]:
    """For a run that finishes another: it deletes what that one meant to, and no more."""
    disks, entries = Disks(run, options), run.finishes.entries if run.finishes else []
    begun = {each.entry.id: each.entry for each in SnapshotDeletionEntry.among(entries, "open")}
    left = [snapshot for entry in begun.values() for snapshot in _look_up(disks, entry)]
    yield from Deletions(disks, left, lambda entry: entry.id in begun, among=left).delete(run)


def disk_refs(refs: Iterable[DiskRef | None]) -> set[Ref]:
    """As an entry names them."""
    return {Ref(DISK, "", ref.name.lower()) for ref in refs if ref}


def _entry(snapshot: Snapshot) -> Entry:
    """Its last subject is the one whose lease a restore from this snapshot would hold."""
    record, subjects = snapshot.record, [Ref(SNAPSHOT, "", snapshot.id), *disk_refs([snapshot.source])]
    if record and record.volume:
        subjects.append(Ref(PV, "", name_of(record.volume)))
    if record and record.claim_name:
        subjects.append(Ref(PVC, *record.claim_name.split("/", 1)))
    return SnapshotDeletionEntry.new(tuple(subjects), snapshot, f"Snapshot {describe(snapshot)} was deleted.")


def _look_up(disks: Disks, entry: Entry) -> list[Snapshot]:
    return disks.clouds.find(entry.subjects[0].name, SnapshotDeletionEntry(entry).disk)


def _close(entry: Entry, state: State, context: Context) -> None:
    context.journal.close([entry], state)
