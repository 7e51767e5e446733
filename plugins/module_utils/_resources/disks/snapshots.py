"""Steps that take snapshots."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..._cloud import choice, tags
from ..._cloud.clouds import Until, unwrap
from ..._cloud.model import Snapshot, SnapshotRequest
from ..._engine.context import Context
from ..._engine.plan import Apply, Job, Outcome, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._errors import BadInput, LifeboatError
from ..._kube.objects import Obj, Ref
from ..._text import listed
from .disks import Disks, DiskState
from .findings import describe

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

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Naming:
        minutes = options.get("snapshot_reuse_minutes", cls.reuse_minutes)
        if minutes < 0:
            raise BadInput(f"lifeboat_snapshot_reuse_minutes is {minutes}; use 0 to reuse no snapshot.")
        name = tags.clean_name(options.get("snapshot_name") or "")
        return cls(name, minutes, is_required=bool(name) and not options.get("from_snapshot"))


@dataclass(eq=False)
class Wanted:
    """One disk to snapshot. `snapshot` is filled in: at once if one is reused, else by the step that takes it."""

    subjects: tuple[Ref, ...]
    state: DiskState
    claim: Obj | None = None
    snapshot: Snapshot | None = None
    reused: bool = False
    is_planned: bool = False


def plan_snapshots(disks: Disks, wanted: Sequence[Wanted], naming: Naming, until: Until) -> Plan:
    """Start all the snapshots, then wait for them together.

    A disk that cannot be snapshotted gives a refusal whose target is `state.target`. Other volumes give a note,
    unless the snapshot is required.
    """
    plan = Plan([start := Stage(SNAPSHOT_STAGE), finish := Stage("Wait for snapshots")])
    known = disks.snapshots(item.state.ref for item in wanted if item.state.disk)
    waiter = _Waiter(disks, wanted, until)
    # Two volumes may name one disk, which then needs only one snapshot.
    takers: dict[str, _Taker] = {}
    for item in wanted:
        state = item.state
        if state.status == "other":
            if naming.is_required:
                plan.refusals.append(not_taken(state.target, naming, state.reason))
            continue
        earlier = known[state.ref] if state.ref and state.disk else []
        if state.disk is None or isinstance(earlier, LifeboatError):
            plan.refusals.append(Refusal(state.target, f"No snapshot can be taken. {state.reason or earlier}"))
            continue
        request = _request(disks, item, naming)
        own = next((each for each in earlier if each.id in naming.taken and each.state != "failed"), None)
        item.snapshot = own or choice.reusable(request, earlier)
        item.reused, item.is_planned = item.snapshot is not None, True
        taker = takers.setdefault(state.disk.uid, _Taker(disks, request, earlier, own))
        start.jobs.append(Job(item.subjects, [_step(item, partial(taker.take, item))]))
        wait = Step("wait_snapshot", state.target, "Wait for the snapshot", partial(waiter.wait, item), writes=False)
        finish.jobs.append(Job(item.subjects, [wait]))
    others = [item.state.target.name for item in wanted if item.state.status == "other"]
    if others and not naming.is_required:
        plan.notes.append(
            f"Not snapshotted, as they are not single EBS, Compute Engine or Azure disks: {listed(others)}."
        )
    return plan


def not_taken(target: Ref, naming: Naming, reason: str) -> Refusal:
    way_past = "mend that, or back it up another way and leave it out of the selection"
    return Refusal(target, f"The snapshot {naming.name!r} was not taken. {reason}", way_past)


def snapshot_step(disks: Disks, item: Wanted, naming: Naming, until: Until) -> Step:
    """For a snapshot in the middle of a job, as after stopping its pods: takes it and waits. Give a token."""
    request = _request(disks, item, naming)

    def apply(context: Context) -> Outcome:
        outcome = _Taker(disks, request, None).take(item, context)
        _Waiter(disks, [item], until).wait(item, context)
        return outcome

    return _step(item, apply)


def _request(disks: Disks, item: Wanted, naming: Naming) -> SnapshotRequest:
    state = item.state
    if state.disk is None:
        raise LifeboatError(f"{state.target}: no snapshot can be taken. {state.reason}")
    seconds = naming.reuse_minutes * 60
    return SnapshotRequest(state.disk, naming.name, naming.token, seconds, state.volume, item.claim, disks.cluster)


def _step(item: Wanted, apply: Apply) -> Step:
    detail = f"Snapshot disk {item.state.ref}"
    return Step("snapshot", item.state.target, detail, apply, writes=not item.reused, needs_approval=False)


@dataclass
class _Taker:
    disks: Disks
    request: SnapshotRequest
    known: list[Snapshot] | None
    taken: Snapshot | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def take(self, item: Wanted, context: Context) -> Outcome:
        created = False
        with self.lock:
            if self.taken is None:
                self.taken, created = self.disks.clouds.snapshot(self.request, self.known)
        item.snapshot, item.reused = self.taken, not created
        if created and self.taken.record and self.taken.record.omitted:
            left_out = ", ".join(self.taken.record.omitted)
            context.report.notes.append(f"{item.state.target}: the snapshot's tags have no room for: {left_out}.")
        name = self.taken.id if created else describe(self.taken)
        detail = f"{'Took' if created else 'Reused'} snapshot {name} of disk {item.state.ref}"
        return Outcome(detail, created, {"snapshot": self.taken.summary()})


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
        item.snapshot = unwrap(self._results[item])
