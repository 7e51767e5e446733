"""Delete objects, and see them go."""

from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..._engine.context import Context
from ..._engine.letting_go import deleting
from ..._engine.phases import Done, Phases, Resume
from ..._engine.plan import Outcome, Step
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import PVC
from ..._kube.objects import Obj, Ref, dig, is_terminating, owners_of, parse_time
from ..._resources.contents import look_up
from ..._text import listed
from ..volumes.hold import release, releasing, unbind_claim
from .finalizers import ATTENDED_GRACES
from .finish import finish_deletions
from .policy import Policy

# The garbage collector learns of a new resource type only every 30 s, so it is not waited for longer than this.
_COLLECTOR_SECONDS = 2


@dataclass(frozen=True)
class Remover:
    policy: Policy
    # The PVCs that have, or whose pods have, our finalizer.
    held: frozenset[Ref] = frozenset()
    # The hung deletions that `resume` has dealt with, each with why it is still there, if it is.
    _dealt_with: dict[Ref, str] = field(default_factory=dict)

    def resume(self, run: Run, done: Done[Any]) -> Phases[None]:
        """Finish each hung deletion that holds up a plan with this remover's waits, and take the rest of that plan."""
        while done.held_up_by:
            cause = ""
            try:
                if stuck := (yield from finish_deletions(run, done.held_up_by, self.policy, after_teardown=True)):
                    cause = f"The later stages were not begun, because of {listed(stuck)}."
            except LifeboatError as error:
                cause = str(error)
            self._dealt_with.update(dict.fromkeys(done.held_up_by, cause))
            done = yield Resume()
        self._dealt_with.clear()

    def delete_step(self, ref: Ref, obj: Obj, detail: str = "Delete") -> Step:
        needs = may("get list delete", ref.kind, ref.namespace)
        return Step("delete", ref, detail, partial(self._delete, ref, obj), needs, lets_go=deleting(ref))

    def finish_step(self, ref: Ref) -> Step:
        """Return a step that shows an object that is being deleted already. The wait that follows does the work."""
        return Step("finish_deletion", ref, "See its deletion through", lambda _: None)

    def wait_step(self, whole: Ref, refs: list[Ref], *, attended: bool = False) -> Step:
        """Return a step that waits for these to go. If one hangs, the plan is held up until `resume`.

        `attended` says that their operator is running, and may be busy with something outside the cluster.
        """
        wait, lets_go = partial(self._wait, refs, attended), (*deleting(*refs), *releasing(self.held))
        return Step("wait", whole, "Wait until they are gone", wait, writes=False, lets_go=lets_go)

    def _delete(self, ref: Ref, obj: Obj, context: Context) -> Outcome:
        if self.policy.keep_data and ref.kind == PVC:
            # Between its release and its reservation, a PV would depend on nobody putting Delete back.
            context.client.delete(PVC, obj, dry_run=True)
            unbind_claim(context, obj)
        context.client.delete(ref.kind, obj)
        return Outcome()

    def _wait(self, refs: list[Ref], attended: bool, context: Context) -> Outcome:
        grace = self.policy.grace_seconds * (ATTENDED_GRACES if attended else 1)
        for ref in refs:
            if cause := self._dealt_with.get(ref):
                raise LifeboatError(cause)
        left: dict[Ref, Obj] = {ref: {} for ref in refs if ref not in self._dealt_with}
        is_resumed = len(left) < len(refs)
        started = time.monotonic()

        def gone_or_hung() -> bool:
            nonlocal left
            release(self.held, context, only_when_stopped=True)
            left = remaining(context, left)
            if is_resumed or time.monotonic() - started > _COLLECTOR_SECONDS:
                self._collect(context, left)
            return not left or any(_is_overdue(obj, grace, context) for obj in left.values())

        if left:
            limit = context.timeout + grace if attended else context.timeout
            context.wait(lambda: f"{listed(left)} to go", gone_or_hung, limit, pace=0.25)
        return Outcome(held_up_by=tuple(ref for ref, obj in left.items() if _is_overdue(obj, grace, context)))

    def _collect(self, context: Context, left: dict[Ref, Obj]) -> None:
        present = {ref.uid for ref in left}
        for ref, obj in left.items():
            if not is_terminating(obj) and present.isdisjoint(owner["uid"] for owner in owners_of(obj)):
                self._delete(ref, context.client.get_same(ref) or obj, context)


def _is_overdue(obj: Obj, grace: int, context: Context) -> bool:
    # A pod's deletionTimestamp is the end of its own grace period.
    since = dig(obj, "metadata", "deletionTimestamp")
    return bool(since) and context.client.now() - parse_time(since) > grace + 1


def remaining(context: Context, refs: Collection[Ref]) -> dict[Ref, Obj]:
    """Return those of these objects that still exist with the same uid."""
    uids = {ref.uid for ref in refs}
    return {ref: obj for ref, obj in look_up(context.client, refs).items() if ref.uid in uids}
