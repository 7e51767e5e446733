"""Write a checkpoint once PVCs are on new disks, since no earlier one says which Secrets open those."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..._engine.context import Context
from ..._engine.plan import Job, Outcome, Stage, Step
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Unreachable
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import Obj, Ref, is_terminating
from ..._resources.checkpoints.model import Reason
from ..checkpoints.write import Writer
from .goal import Goal

_STAGE = "Checkpoint the new disks"


def checkpoint_new_disks(run: Run | None, goals: Iterable[Goal], summaries: list[Obj]) -> list[Stage]:
    """Return the stages for the goals that make a disk. They add each checkpoint that they write to `summaries`."""
    if run is None:
        return []
    by_namespace = defaultdict(list)
    for goal in goals:
        if goal.change == "disk" and goal.target_ref:
            by_namespace[goal.target_ref.namespace].append(goal)
    writing, checking = Stage(_STAGE), Stage(_STAGE)
    for name, own in by_namespace.items():
        ref = Ref(NAMESPACE, "", name)
        new = _NewDisks(run, ref, own, summaries)
        detail = "Write a checkpoint with its new disks"
        # It has no subject, so that the PVCs whose repair has failed do not keep the others from it.
        writing.jobs.append(Job((), [Step("checkpoint", ref, detail, new.write, needs_approval=False)]))
        # Each goal's entry stays open until then, so the next run makes up for it.
        check = Step("record", ref, detail, new.require_answer, writes=False)
        checking.jobs += [Job(goal.subjects, [check], [goal.written()]) for goal in own]
    return [writing, checking]


class _NewDisks:
    """One namespace's checkpoint."""

    def __init__(self, run: Run, namespace: Ref, goals: list[Goal], summaries: list[Obj]) -> None:
        self._run, self._namespace, self._goals, self._summaries = run, namespace, goals, summaries
        self._outage: Unreachable | None = None

    def write(self, context: Context) -> Outcome:
        failed = [goal for goal in self._goals if self._run.results.is_blocked(goal.subjects)]
        # A pod that is only half way back has disks and Secrets of two times.
        if len(failed) == len(self._goals) or any(goal.is_begun for goal in failed):
            return Outcome("Left to the run that finishes its repair", changed=False)
        try:
            return self._write(context)
        except Unreachable as error:
            self._outage = error
            raise
        except LifeboatError as error:
            said = f"{self._namespace} has no checkpoint with its new disks. {error}"
            context.report.notes.append(said)
            return Outcome(said, changed=False)

    def require_answer(self, context: Context) -> None:
        """Raise if the server could not be reached for the checkpoint."""
        if self._outage:
            raise self._outage

    def _write(self, context: Context) -> Outcome:
        seen, writer = self._run.observe(), Writer(self._run)
        namespace = seen.get(self._namespace)
        if namespace is None or is_terminating(namespace):
            return Outcome("It has been deleted meanwhile", changed=False)
        reason: Reason = "restored" if any(goal.desired.snapshot for goal in self._goals) else "moved"
        [draft] = writer.read(seen, [namespace], reason, "secrets")
        if earlier := writer.unchanged_since(draft):
            return Outcome(f"It is as in {earlier}", changed=False)
        outcome = writer.write_step(draft).apply(context)
        self._summaries.append({**draft.checkpoint.summary(), "use": "written"})
        return outcome or Outcome()
