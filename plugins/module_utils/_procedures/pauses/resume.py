"""The journal entry of a stopped workload or pod, and the steps that start it again."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.fields import FieldChangeEntry, read
from ..._engine.plan import Job, Outcome, Step
from ..._engine.recreate import create_or_find
from ..._engine.typed_entry import Key
from ..._engine.undo import LeftAsItIs, Undo, UndoSteps
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import CRON_JOB, JOB, POD, PV, PVC, Kind
from ..._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, phase_of
from ..._resources.managers.records import BY_REPAIR
from ..._resources.volumes.copies import CHANGED_BY
from ..._resources.workloads.templates import named_claims, pod_spec_path


class PauseEntry(FieldChangeEntry):
    """A workload that was stopped by a `change`, or a bare `pod` that was deleted. Its PVCs are subjects too."""

    TYPE = "pause"
    pod = Key[Obj | None]("object", lambda: None)
    # BY_REPAIR, BY_REQUEST or BY_RESET.
    by = Key[str]("by")
    # By the name of each PVC, the name of its PV.
    volumes = Key[dict[str, str]]("volumes")
    # By the name of each PVC that is getting another, the new one as namespace/name.
    moves = Key[dict[str, str]]("moves", dict)
    # By a PV's name, the entry that must have changed it. Until all have, its disks and Secrets are of two times.
    awaits = Key[dict[str, str]]("awaits", dict)

    @classmethod
    def of_pod(cls, manifest: Obj, pod: Ref, *claims: Ref) -> PauseEntry:
        return cls(Entry(cls.TYPE, (pod, *claims), {"object": manifest}))

    def merged_into(self, earlier: Entry) -> Entry:
        """Return a copy of the earlier entry that is brought up to date by this one, and is saved in its place."""
        return replace(earlier, subjects=self.entry.subjects, data=earlier.data | self.entry.data)

    def undo(self) -> Undo:
        # A user that could not follow its PVC to a new name was left stopped.
        if self.entry.state == "open" or self.moves:
            return UndoSteps(resume_steps([self.entry]))
        return LeftAsItIs("It has been started again.")


def resume_steps(entries: list[Entry]) -> list[Step]:
    """Return the steps that start these workloads and pods again.

    CronJobs come last, so that they start nothing beside a Job that has yet to go on.
    """
    steps = []
    for entry in sorted(entries, key=lambda entry: entry.subjects[0].kind == CRON_JOB):
        user = entry.subjects[0]
        needs = may("get create" if user.kind == POD else "get patch", user.kind, user.namespace)
        steps.append(Step("resume", user, _description(entry), partial(_resume, entry), needs))
    return steps


def resume_jobs(entries: list[Entry]) -> list[Job]:
    return [Job(entry.subjects, resume_steps([entry]), [entry]) for entry in entries]


def note_move(entry: Entry, source: Ref, target: Ref) -> None:
    """Note in the entry that a PVC is getting another name, which its workload or pod must follow."""
    if source in entry.subjects:
        paused = PauseEntry(entry)
        paused.moves = {**paused.moves, source.name: target.full_name}


def _description(entry: Entry) -> str:
    paused = PauseEntry(entry)
    if paused.pod is not None:
        return "Create the pod again"
    first = paused.change.fields[0]
    return f"Scale back to {first.before}" if first.path[-1] == "replicas" else "Let it run again"


def _resume(entry: Entry, context: Context) -> Outcome:
    if is_stopped(entry, context):
        _require_one_time(entry, context)
        outcome = _start(entry, _moves_made(entry, context), context)
    else:
        outcome = Outcome("It is not stopped, so there is nothing to resume.", changed=False)
    context.journal.close([entry])
    return outcome


def _require_one_time(entry: Entry, context: Context) -> None:
    for name, change in PauseEntry(entry).awaits.items():
        if annotations_of(context.client.get(Ref(PV, "", name))).get(CHANGED_BY) != change:
            finish = Command("rollback", operation=entry.operation, state="finished")
            raise LifeboatError(
                f"It stays stopped until PV {name} has its other disk, since its disks and Secrets are of two times "
                f"now. Mend the cause, and run the same command again, or: `{finish}`"
            )


def is_stopped(entry: Entry, context: Context) -> bool:
    paused = PauseEntry(entry)
    if paused.pod is not None:
        pod = context.client.get(entry.subjects[0])
        return pod is None or is_terminating(pod)
    workload = context.client.get_same(entry.subjects[0])
    fields = paused.change.fields
    return workload is not None and any(read(workload, item.path) == item.after for item in fields)


def _moves_made(entry: Entry, context: Context) -> dict[str, Ref]:
    """Return the new name of each PVC that has been renamed, by its old name.

    Raises unless every claim is fit for use: a StatefulSet would replace a missing one with an empty one.
    """
    paused, moves = PauseEntry(entry), {}
    for ref in entry.subjects[1:]:
        claim = context.client.get(ref)
        if target := paused.moves.get(ref.name):
            moved = Ref(PVC, *target.split("/"))
            if claim is None and (claim := context.client.get(moved)):
                moves[ref.name] = moved
        volume = paused.volumes.get(ref.name, "") if paused.by == BY_REPAIR else ""
        if not _is_fit(claim, volume, context):
            drop = Command("rollback", operation=entry.operation, state="abandoned")
            raise LifeboatError(
                f"It is not resumed until {ref} is live and on its own volume, which recover sees to. "
                f"If you have dealt with it by hand, drop the record: `{drop}`"
            )
    return moves


def _is_fit(claim: Obj | None, volume: str, context: Context) -> bool:
    if claim is None or is_terminating(claim):
        return False
    if not volume:
        return True  # It had none when the pods stopped, or the user chose the pause and may have changed it.
    is_bound = phase_of(claim) == "Bound" and dig(claim, "spec", "volumeName") == volume
    return is_bound and context.client.get(Ref(PV, "", volume)) is not None


def _start(entry: Entry, moves: dict[str, Ref], context: Context) -> Outcome:
    paused, user = PauseEntry(entry), entry.subjects[0]
    obj = copy.deepcopy(paused.pod) if paused.pod is not None else context.client.get_same(user)
    if obj and moves:
        targets = ", ".join(target.full_name for target in moves.values())
        if not _can_follow(user, obj, moves):
            detail = f"It stays stopped, since it cannot use {targets}. Deploy it with that claim's name."
            context.report.notes.append(f"{user}: {detail}")
            return Outcome(detail, changed=False)
        context.report.notes.append(f"In the manifest of {user}, change the claimName to that of {targets}.")
        if user.kind == POD:
            _follow(POD, moves, obj)
        else:
            context.client.edit(user.kind, obj, partial(_follow, user.kind, moves))
    if obj is None or user.kind != POD:
        return paused.change.undo(context)
    context.wait(f"the old {user} to go", lambda: not is_terminating(context.client.get(user)))
    if context.client.get(user):
        return Outcome("It is there already.", changed=False)
    create_or_find(context, POD, obj)
    return Outcome()


def _can_follow(user: Ref, obj: Obj, moves: dict[str, Ref]) -> bool:
    """Tell whether the workload or pod can be pointed at the renamed PVCs.

    It cannot in another namespace, nor where the name comes from a volumeClaimTemplate or is immutable.
    """
    named = named_claims(user.kind, obj)
    near = all(new.namespace == user.namespace and named & {old, new.name} for old, new in moves.items())
    return near and user.kind != JOB


def _follow(kind: Kind, moves: dict[str, Ref], obj: Obj) -> None:
    for volume in dig(obj, *pod_spec_path(kind), "volumes") or []:
        if target := moves.get(dig(volume, "persistentVolumeClaim", "claimName")):
            volume["persistentVolumeClaim"]["claimName"] = target.name
