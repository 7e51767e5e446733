"""Steps that take snapshots."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..._cloud import choice, tags
from ..._cloud.clouds import Until, unwrap
from ..._cloud.errors import SnapshotFailed
from ..._cloud.model import Snapshot, SnapshotRequest
from ..._command import Command
from ..._engine.context import Context
from ..._engine.plan import Apply, Job, Outcome, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._errors import BadInput, LifeboatError
from ..._kube.kinds import PVC
from ..._kube.objects import Obj, Ref, name_of, namespace_of, phase_of, uid_of
from ..._options import NamingOptions
from ..._resources.disks.disks import SNAPSHOT, Disks, DiskState
from ..._resources.disks.findings import describe
from ..._resources.volumes.pairs import reserved_uid
from ..._text import listed
from .taking import DiskToTake, PodSnapshots, by_pod

SNAPSHOT_STAGE = "Snapshot"


@dataclass(frozen=True)
class Naming:
    """Which earlier snapshot serves: one that this chain took, else by token, else by name, else a recent one."""

    name: str = ""
    reuse_minutes: int = 15
    token: str = ""
    taken: frozenset[str] = frozenset()
    # The name was asked for, so a volume that gets no snapshot is a failure. In a restore, it only says which to use.
    is_required: bool = False
    # The snapshots are the job, and no precaution. So a PVC that could have one and gets none is a failure.
    is_the_job: bool = False

    @classmethod
    def from_options(cls, options: NamingOptions, *, from_snapshot: bool = False) -> Naming:
        minutes = options.snapshot_reuse_minutes
        if minutes < 0:
            raise BadInput(f"lifeboat_snapshot_reuse_minutes is {minutes}; use 0 to reuse no snapshot.")
        name = tags.clean_name(options.snapshot_name)
        return cls(name, minutes, is_required=bool(name) and not from_snapshot)


@dataclass(eq=False)
class Wanted:
    """One disk to snapshot. `snapshot` is filled in: at once if one is reused, else by the step that takes it."""

    subjects: tuple[Ref, ...]
    state: DiskState
    claim: Obj | None = None
    snapshot: Snapshot | None = None
    reused: bool = False
    is_planned: bool = False
    # False for a PV that nothing uses and that nobody named: a set of snapshots is whole without it.
    is_needed: bool = True
    # Its PVC is Lost only because a run has made its PV safe, and the caller binds it for the snapshot.
    is_bound_meanwhile: bool = False
    # The ID of the checkpoint that its snapshot belongs to, and how many snapshots that has. No other's serves then.
    checkpoint: str = ""
    members: int = 0
    # Takes the place of `Naming.token`, and is by default the checkpoint's ID.
    token: str = ""


def plan_snapshots(disks: Disks, wanted: Sequence[Wanted], naming: Naming, until: Until) -> Plan:
    """Start all the snapshots, those of one pod together, and then wait for them all.

    A disk that cannot be snapshotted gives a refusal whose target is `state.target`. Other volumes give a note,
    unless the snapshot is required, or was within reach.
    """
    plan = Plan([start := Stage(SNAPSHOT_STAGE), finish := Stage("Wait for snapshots")])
    known = disks.snapshots(item.state.ref for item in wanted if item.state.disk)
    waiter = _Waiter(disks, wanted, until)
    # Two volumes may name one disk, which then needs only one snapshot in a checkpoint.
    to_take: dict[tuple[str, str], DiskToTake] = {}
    new_by_claim: dict[Ref, DiskToTake] = {}
    pods: dict[DiskToTake, PodSnapshots] = {}
    left_out = defaultdict(list)
    for item in wanted:
        state = item.state
        for_now = _why_not_now(disks, item)
        if reason := _why_never(disks, state) or for_now:
            if not (item.is_needed and (naming.is_required or _was_within_reach(disks, item, naming))):
                left_out[reason].append(state.target.name)
            elif reason == for_now:
                plan.refusals.append(_not_taken_yet(state.target, naming, reason))
            else:
                plan.refusals.append(not_taken(state.target, naming, reason))
            continue
        earlier = known[state.ref] if state.ref and state.disk else []
        if state.disk is None or isinstance(earlier, LifeboatError):
            plan.refusals.append(Refusal(state.target, f"No snapshot can be taken. {state.reason or earlier}"))
            continue
        request = _request(disks, item, naming)
        own = next((each for each in earlier if each.id in naming.taken and each.state != "failed"), None)
        own = item.snapshot if item.checkpoint else own
        item.snapshot = own or choice.reusable(request, earlier)
        item.reused, item.is_planned = item.snapshot is not None, True
        disk = to_take.setdefault((state.disk.uid, item.checkpoint), DiskToTake(request, earlier, own))
        step = _step(disks, item, partial(_take, item, disk, pods), earlier)
        disk.lets_go, pods[disk] = step.lets_go, PodSnapshots(disks.clouds, [disk])
        if item.claim and not item.reused:
            new_by_claim[Ref(PVC, namespace_of(item.claim), name_of(item.claim))] = disk
        start.jobs.append(Job(item.subjects, [step]))
        wait = Step("wait_snapshot", state.target, "Wait for the snapshot", partial(waiter.wait, item), writes=False)
        finish.jobs.append(Job(item.subjects, [_with_rights(disks, wait, item)]))
    for members in by_pod(disks.seen, new_by_claim):
        pods.update(dict.fromkeys(members, PodSnapshots(disks.clouds, members)))
    plan.notes += (f"Not snapshotted: {listed(names)}. {reason}" for reason, names in left_out.items())
    return plan


def is_due(disks: Disks, item: Wanted) -> bool:
    """Tell whether the disk is of a kind that gets snapshots here, so that a checkpoint without one is not whole."""
    return not _why_never(disks, item.state) or _was_within_reach(disks, item, Naming(is_the_job=True))


def can_be_taken(disks: Disks, item: Wanted) -> bool:
    """Tell whether nothing is known that keeps the disk from getting a snapshot now."""
    return item.state.disk is not None and not (_why_never(disks, item.state) or _why_not_now(disks, item))


def _why_never(disks: Disks, state: DiskState) -> str:
    if state.ref and (reason := disks.traits(state.ref.cloud).why_no_snapshot(state.ref)):
        return reason
    return state.reason if state.status == "other" else ""


def _was_within_reach(disks: Disks, item: Wanted, naming: Naming) -> bool:
    """Whether a PV that gets no snapshot could have had one, as far as is known."""
    volume, ref = item.state.volume, item.state.ref
    candidates = disks.cluster_disks(volume) if volume else []
    # A copy costs downtime, so it is never expected where it was not asked for.
    candidates = [(provider, disk) for provider, disk in candidates if not disks.in_place(disk.cloud)]
    if not candidates:
        return False
    is_set_up = any(provider.is_set_up_for(disk) for provider, disk in candidates)
    if not naming.is_the_job:
        return is_set_up and not _why_not_now(disks, item)  # A repair is what ends the other causes.
    is_denied = any(provider.denial for provider, _ in candidates)
    # Earlier snapshots show that the driver takes them, and that its class has gone.
    return item.claim is not None and bool(is_set_up or is_denied or (ref and disks.snapshots([ref])[ref]))


def _why_not_now(disks: Disks, item: Wanted) -> str:
    claim, volume = item.claim, item.state.volume
    if not (item.state.ref and volume):
        return ""
    is_bound = phase_of(claim) == phase_of(volume) == "Bound" and uid_of(claim) == reserved_uid(volume)
    return disks.traits(item.state.ref.cloud).why_no_snapshot_now(claim, is_bound=is_bound or item.is_bound_meanwhile)


def not_taken(target: Ref, naming: Naming, reason: str) -> Refusal:
    way_past = "mend that, or back it up another way and leave it out of the selection"
    called = f" {naming.name!r}" if naming.is_required else ""
    return Refusal(target, f"The snapshot{called} was not taken. {reason}", way_past)


def _not_taken_yet(volume: Ref, naming: Naming, reason: str) -> Refusal:
    """Its target is the snapshot, since a repair of the PV is what ends the cause, and must not be held up."""
    again = Command("protect", volumes=volume.name, **({"snapshot_name": naming.name} if naming.name else {}))
    refusal = not_taken(Ref(SNAPSHOT, "", volume.name), naming, reason)
    return replace(refusal, next=f"once its PVC is repaired: `{again}`")


def snapshot_step(disks: Disks, item: Wanted, naming: Naming, until: Until) -> Step:
    """For a snapshot in the middle of a job, as after stopping its pods: takes it and waits. Give a token."""
    request = _request(disks, item, naming)

    def apply(context: Context) -> Outcome:
        disk = DiskToTake(request, None, lets_go=step.lets_go)
        outcome = _take(item, disk, {disk: PodSnapshots(disks.clouds, [disk])}, context)
        _Waiter(disks, [item], until).wait(item, context)
        return outcome

    step = _step(disks, item, apply)
    return step


def _request(disks: Disks, item: Wanted, naming: Naming) -> SnapshotRequest:
    state = item.state
    if state.disk is None:
        raise LifeboatError(f"{state.target}: no snapshot can be taken. {state.reason}")
    return SnapshotRequest(
        state.disk,
        naming.name,
        item.token or naming.token or item.checkpoint,
        naming.reuse_minutes * 60,
        state.volume,
        item.claim,
        disks.cluster,
        item.checkpoint,
        item.members,
    )


def _step(disks: Disks, item: Wanted, apply: Apply, known: Iterable[Snapshot] = ()) -> Step:
    detail, writes = f"Snapshot disk {item.state.ref}", not item.reused or any(each.loose for each in known)
    step = Step("snapshot", item.state.target, detail, apply, writes=writes, needs_approval=False)
    return _with_rights(disks, step, item)


def _with_rights(disks: Disks, step: Step, item: Wanted) -> Step:
    if item.state.ref is None:
        return step
    return disks.traits(item.state.ref.cloud).taking(step, namespace_of(item.claim or {}))


def _take(item: Wanted, disk: DiskToTake, pods: Mapping[DiskToTake, PodSnapshots], context: Context) -> Outcome:
    pods[disk].start(context)
    if disk.result is None:
        raise LifeboatError("Its snapshot was not started, since that of another of its pod's disks has failed.")
    taken = item.snapshot = unwrap(disk.result)
    # Of two PVs that name one disk, the one that is in the record has taken it.
    created = disk.is_new and disk.request.volume is item.state.volume
    item.reused = not created
    context.report.notes += taken.remarks
    if created and taken.record and taken.record.omitted:
        left_out = ", ".join(taken.record.omitted)
        context.report.notes.append(f"{item.state.target}: the snapshot's tags have no room for: {left_out}.")
    name = taken.id if created else describe(taken)
    detail = f"{'Took' if created else 'Reused'} snapshot {name} of disk {item.state.ref}"
    if created and taken.record and taken.record.group:
        detail += ", at one instant with its pod's other disks"
    return Outcome(detail, created or disk.is_tidied, {"snapshot": taken.summary()})


class _Waiter:
    """The first job to wait does so for all, so that the cloud is polled in batches."""

    def __init__(self, disks: Disks, wanted: Iterable[Wanted], until: Until) -> None:
        self._disks, self._wanted, self._until = disks, wanted, until
        self._results: dict[Wanted, Snapshot | LifeboatError] = {}
        self._lock = threading.Lock()

    def wait(self, item: Wanted, context: Context) -> None:
        with self._lock:
            if not self._results:
                started = {each: each.snapshot for each in self._wanted if each.snapshot}
                ended = self._disks.clouds.wait(list(started.values()), self._until, progress=context.progress)
                self._results = dict(zip(started, ended, strict=True))
        if item.snapshot and isinstance(self._results[item], SnapshotFailed):
            self._disks.clouds.tidy([replace(item.snapshot, state="failed", loose=False)])
        item.snapshot = unwrap(self._results[item])
        context.report.notes += item.snapshot.remarks
