"""Delete objects, and see them go."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.errors import NotFound
from ..._kube.kinds import NAMESPACE, PV, PVC, Kind
from ..._kube.objects import Obj, Ref, dig, is_terminating, owners_of, parse_time, uid_of
from ..._resources.volumes.pairs import policy_of, volume_name_of
from ..._text import listed
from ..unstick.finish import finish_deletions
from ..unstick.policy import Policy

# The garbage collector learns of a new resource type only every 30 s, so it is not waited for longer than this.
_COLLECTOR_SECONDS = 2
_ATTENDED_GRACES = 10


@dataclass(frozen=True)
class Remover:
    run: Run
    policy: Policy

    def delete_step(self, ref: Ref, obj: Obj, detail: str = "Delete") -> Step:
        needs = may("get list delete", ref.kind, ref.namespace)
        return Step("delete", ref, detail, partial(self._delete, ref, obj), needs)

    def finish_step(self, ref: Ref) -> Step:
        """Puts an object that is being deleted already into the plan. The wait that follows does the work."""
        return Step("finish_deletion", ref, "See its deletion through", lambda _: None)

    def wait_step(self, whole: Ref, refs: list[Ref], *, attended: bool = False) -> Step:
        """`attended`: their operator is running, and may be busy with something outside the cluster."""
        return Step("wait", whole, "Wait until they are gone", partial(self._wait, refs, attended), writes=False)

    def _delete(self, ref: Ref, obj: Obj, context: Context) -> Outcome:
        def check(current: Obj) -> None:
            if self.policy.keep_data and ref.kind in (PVC, NAMESPACE):
                _require_retained(context, [current] if ref.kind == PVC else context.client.list(PVC, ref.name))

        context.client.delete(ref.kind, obj, check=check)
        return Outcome()

    def _wait(self, refs: list[Ref], attended: bool, context: Context) -> Outcome:
        grace = self.policy.grace_seconds * (_ATTENDED_GRACES if attended else 1)
        left: dict[Ref, Obj] = {ref: {} for ref in refs}
        started = time.monotonic()

        def gone_or_hung() -> bool:
            nonlocal left
            left = remaining(context, left)
            if time.monotonic() - started > _COLLECTOR_SECONDS:
                self._collect(context, left)
            return not left or any(_is_overdue(obj, grace, context) for obj in left.values())

        while left:
            context.wait(lambda: f"{listed(left)} to go", gone_or_hung, context.timeout + grace * attended, pace=0.25)  # noqa: B023
            hung = [ref for ref, obj in left.items() if _is_overdue(obj, grace, context)]
            if hung and (stuck := finish_deletions(self.run, hung, self.policy)):
                raise LifeboatError(f"The later stages were not begun, because of {listed(stuck)}.")
            left = {ref: obj for ref, obj in left.items() if ref not in hung}
        return Outcome()

    def _collect(self, context: Context, left: dict[Ref, Obj]) -> None:
        present = {ref.uid for ref in left}
        for ref, obj in left.items():
            if not is_terminating(obj) and present.isdisjoint(owner["uid"] for owner in owners_of(obj)):
                self._delete(ref, context.client.get_same(ref) or obj, context)


def _is_overdue(obj: Obj, grace: int, context: Context) -> bool:
    # A pod's deletionTimestamp is the end of its own grace period.
    since = dig(obj, "metadata", "deletionTimestamp")
    return bool(since) and context.client.now() - parse_time(since) > grace + 1


def remaining(context: Context, refs: Iterable[Ref]) -> dict[Ref, Obj]:
    """Those that still exist, by uid: one request for each kind and namespace."""
    groups: dict[tuple[Kind, str], dict[str, Ref]] = defaultdict(dict)
    for ref in refs:
        groups[ref.kind, ref.namespace][ref.uid] = ref
    found: dict[Ref, Obj] = {}
    for (kind, namespace), wanted in groups.items():
        try:
            if len(wanted) == 1:
                objects = list(filter(None, map(context.client.get, wanted.values())))
            else:
                objects = context.client.list(kind, namespace, metadata_only=True)
        except NotFound:
            continue  # Its type is no longer served.
        found |= {wanted[uid_of(obj)]: obj for obj in objects if uid_of(obj) in wanted}
    return found


def _require_retained(context: Context, claims: list[Obj]) -> None:
    for claim in claims:
        name = volume_name_of(claim)
        volume = context.client.get(Ref(PV, "", name)) if name else None
        if volume and policy_of(volume) != "Retain" and dig(volume, "spec", "claimRef", "uid") == uid_of(claim):
            raise LifeboatError(off_retain(name))


def off_retain(volume: str) -> str:
    return (
        f"Volume {volume} is not on Retain: it is new, or something set its policy back. Its claim was not deleted. "
        "Pause whatever applies it (Argo CD, Flux), and run the same command again."
    )
