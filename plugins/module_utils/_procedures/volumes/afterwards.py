"""Write a checkpoint once PVCs are on new disks, since no earlier one says which Secrets open those."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterable

from ..._engine.context import Context
from ..._engine.plan import Job, Stage, Step
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Unreachable
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import Obj, Ref, is_terminating
from ..._resources.checkpoints.model import Reason
from ..checkpoints.write import Writer
from .goal import Goal


def checkpoint_new_disks(run: Run | None, goals: Iterable[Goal], summaries: list[Obj]) -> Stage:
    """Return the stage for the goals that make a disk. It adds each checkpoint that it writes to `summaries`."""
    stage = Stage("Checkpoint the new disks")
    if run is None:
        return stage
    by_namespace = defaultdict(list)
    for goal in goals:
        if goal.change == "disk" and goal.target_ref:
            by_namespace[goal.target_ref.namespace].append(goal)
    for name, own in by_namespace.items():
        ref = Ref(NAMESPACE, "", name)
        write = _NewDisks(run, ref, own, summaries).write
        step = Step("record", ref, "Write a checkpoint with its new disks", write, writes=False)
        # Each goal's entry stays open until then, so the run after a kill makes up for it.
        stage.jobs += [Job(goal.subjects, [step], [goal.written()]) for goal in own]
    return stage


class _NewDisks:
    """One namespace's checkpoint, which the first of its jobs writes."""

    def __init__(self, run: Run, namespace: Ref, goals: list[Goal], summaries: list[Obj]) -> None:
        self._run, self._namespace, self._goals, self._summaries = run, namespace, goals, summaries
        self._lock, self._is_settled = threading.Lock(), False

    def write(self, context: Context) -> None:
        # A pod that is only half way back has disks and Secrets of two times. The run that finishes it writes this.
        if any(goal.is_begun and self._run.results.is_blocked(goal.subjects) for goal in self._goals):
            return
        with self._lock:
            if self._is_settled:
                return
            try:
                self._write(context)
            except Unreachable:
                raise
            except LifeboatError as error:
                context.report.notes.append(f"{self._namespace} has no checkpoint with its new disks. {error}")
            self._is_settled = True

    def _write(self, context: Context) -> None:
        seen, writer = self._run.observe(), Writer(self._run)
        namespace = seen.get(self._namespace)
        if namespace is None or is_terminating(namespace):
            return
        reason: Reason = "restored" if any(goal.desired.snapshot for goal in self._goals) else "moved"
        [draft] = writer.read(seen, [namespace], reason, "secrets")
        if writer.unchanged_since(draft) is None:
            writer.write_step(draft).apply(context)
            self._summaries.append({**draft.checkpoint.summary(), "use": "written"})
