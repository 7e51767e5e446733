"""Start snapshots: a pod's at one instant where the storage can, and otherwise side by side."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from ..._cloud import choice
from ..._cloud.clouds import Clouds, unwrap
from ..._cloud.model import NewSnapshot, Snapshot, SnapshotRequest
from ..._engine.context import Context
from ..._engine.letting_go import LetGo
from ..._errors import LifeboatError, TimedOut
from ..._kube.errors import Forbidden
from ..._kube.kinds import POD
from ..._kube.objects import Ref
from ..._kube.view import View
from ..._resources.workloads.templates import is_finished
from ..._resources.workloads.users import claims_of_pod

# Pods that share a PVC are taken as one, so there is no bound to their disks.
_MOST_THREADS = 64


@dataclass(eq=False)
class DiskToTake:
    """One disk's snapshot. `result` is set from the start if it is known which one serves."""

    request: SnapshotRequest
    # The disk's snapshots, or None if they are yet to be listed.
    known: Sequence[Snapshot] | None
    result: Snapshot | LifeboatError | None = None
    # What its step has declared to the gate, which holds only for the thread that runs the step.
    lets_go: tuple[LetGo, ...] = ()
    is_new: bool = False
    is_tidied: bool = False


@dataclass(eq=False)
class PodSnapshots:
    """The disks of one pod. The first of their steps starts them all, so the run's concurrency does not part them."""

    clouds: Clouds
    disks: list[DiskToTake]
    _new: dict[DiskToTake, NewSnapshot] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _is_started: bool = False

    def start(self, context: Context) -> None:
        """Give each disk its `result`. All reading is done before the first snapshot starts."""
        with self._lock:
            if self._is_started:
                return
            self._is_started = True
            self._side_by_side(context, [([disk], partial(self._prepare, disk)) for disk in self.disks])
            by_storage = defaultdict(list)
            for disk, new in self._new.items():
                by_storage[new.record.disk.ref.cloud, new.record.disk.ref.account].append(disk)
            starts: list[_Task] = []
            groups = [disks for disks in by_storage.values() if len(disks) > 1]
            self._side_by_side(
                context, [(each, partial(self._prepare_group, context, each, starts)) for each in groups]
            )
            grouped = {disk for disks, _ in starts for disk in disks}
            self._side_by_side(context, starts + self._singles(disk for disk in self._new if disk not in grouped))
            # What is left now is of a group that has failed.
            self._side_by_side(context, self._singles(self._new))

    def _prepare(self, disk: DiskToTake) -> None:
        ref, known = disk.request.disk.ref, disk.known
        disk.is_tidied = self.clouds.tidy(known or ())
        if disk.result is None:
            known = unwrap(self.clouds.snapshots_of([ref])[ref]) if known is None else known
            disk.result = choice.reusable(disk.request, known)
            if disk.result is None:
                self._new[disk] = self.clouds.prepare(disk.request, known)

    def _prepare_group(self, context: Context, disks: list[DiskToTake], starts: list[_Task]) -> None:
        try:
            take = self.clouds.prepare_group([self._new[disk] for disk in disks])
        except LifeboatError as error:
            _tell_why_apart(context, error)
        else:
            starts.append((disks, partial(self._start_group, context, disks, take)))

    def _start_group(self, context: Context, disks: list[DiskToTake], take: Callable[[], list[Snapshot]]) -> None:
        try:
            taken = {snapshot.source_uid: snapshot for snapshot in take()}
        except TimedOut:
            raise  # The storage is still at work on it.
        except LifeboatError as error:
            _tell_why_apart(context, error)
            return
        for disk in disks:
            disk.result = taken.get(disk.request.disk.uid)
            disk.is_new = disk.result is not None

    def _singles(self, disks: Iterable[DiskToTake]) -> list[_Task]:
        return [([disk], partial(self._start_single, disk)) for disk in disks if disk.result is None]

    def _start_single(self, disk: DiskToTake) -> None:
        disk.result, disk.is_new = self.clouds.start(self._new[disk]), True

    def _side_by_side(self, context: Context, tasks: list[_Task]) -> None:
        """Run each task in a thread of its own. Its error becomes the result of its disks."""

        def run(task: _Task) -> None:
            disks, work = task
            try:
                with context.gate.step(disks[0].lets_go):
                    work()
            except LifeboatError as error:
                for disk in disks:
                    disk.result = error

        with ThreadPoolExecutor(_MOST_THREADS) as pool:
            list(pool.map(run, tasks))


_Task = tuple[list[DiskToTake], Callable[[], None]]


def _tell_why_apart(context: Context, cause: LifeboatError) -> None:
    note = f"A pod's disks got their snapshots side by side, and not at one instant. {cause}"
    context.report.notes.append(note)


def by_pod(seen: View, disks: Mapping[Ref, DiskToTake]) -> list[list[DiskToTake]]:
    """Return the sets of two or more disks that a pod uses, given each PVC's disk. Pods that share one count as one."""
    namespaces = defaultdict(list)
    for claim, disk in disks.items():
        namespaces[claim.namespace].append(disk)
    sets = {disk: [disk] for disk in disks.values()}
    for namespace, in_it in namespaces.items():
        pods = []
        with suppress(Forbidden):
            pods = seen.list(POD, namespace) if len(in_it) > 1 else []
        for pod in pods:
            used = [disks[claim] for claim in sorted(claims_of_pod(pod), key=str) if claim in disks]
            if not is_finished(pod):
                joined = list(dict.fromkeys(other for disk in used for other in sets[disk]))
                sets.update(dict.fromkeys(joined, joined))
    return [members for disk, members in sets.items() if len(members) > 1 and disk is members[0]]
