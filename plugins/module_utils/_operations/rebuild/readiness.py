"""Wait until what was applied works."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ..._engine.context import Context
from ..._errors import LifeboatError
from ..._kube.errors import NotFound
from ..._kube.kinds import API_SERVICE, CRD, DAEMON_SET, JOB, POD, PVC, STATEFUL_SET, STORAGE_CLASS, Kind
from ..._kube.objects import Obj, Ref, condition_holds, condition_of, dig, format_time, is_terminating, phase_of
from ..._kube.view import View
from ..._resources.volumes.pairs import volume_name_of
from ..._resources.workloads.templates import WORKLOAD_KINDS
from ..._text import listed
from ..repair.binding import REBOUND_AT, taken_name
from ..teardown.bundle import kinds_defined_by

_FIRST_NUDGE_SECONDS = 1.0


def shortfall(kind: Kind, obj: Obj) -> str:
    """What the object lacks to be ready; empty if nothing. Raises if it has failed for good."""
    if is_terminating(obj):
        raise LifeboatError(f"{Ref.of(kind, obj)} has been deleted meanwhile. Run the same command again.")
    if kind in (JOB, POD):
        return _run_shortfall(kind, obj)
    if kind in WORKLOAD_KINDS:
        return "" if kind.name == "CronJob" else _replica_shortfall(kind, obj)
    if kind == PVC:
        return "" if phase_of(obj) == "Bound" else phase_of(obj)
    wanted = {CRD: "Established", API_SERVICE: "Available"}.get(kind, "Ready")
    conditions = dig(obj, "status", "conditions")
    stated = (c for c in conditions if dig(c, "type") == wanted) if isinstance(conditions, list) else iter(())
    condition = next(stated, None)
    if condition is None:
        return "" if wanted == "Ready" else f"not {wanted}"
    return "" if condition.get("status") == "True" else f"not {wanted}: {condition.get('message', 'no reason given')}"


def _run_shortfall(kind: Kind, obj: Obj) -> str:
    if condition_holds(obj, "Failed") or phase_of(obj) == "Failed":
        cause = dig(condition_of(obj, "Failed"), "message") or "see its logs"
        raise LifeboatError(f"{Ref.of(kind, obj)} has failed ({cause}). Correct it, delete it and run again.")
    if kind == JOB:
        return "" if condition_holds(obj, "Complete") or dig(obj, "spec", "suspend") else "not complete"
    return "" if condition_holds(obj, "Ready") or phase_of(obj) == "Succeeded" else phase_of(obj)


def _replica_shortfall(kind: Kind, obj: Obj) -> str:
    status = obj.get("status") or {}
    if status.get("observedGeneration", 0) < obj["metadata"].get("generation", 0):
        return "not yet seen by its controller"
    if kind == DAEMON_SET:
        wanted, ready, updated = (
            status.get(key, 0) for key in ("desiredNumberScheduled", "numberReady", "updatedNumberScheduled")
        )
    else:
        wanted, ready, updated = (
            obj["spec"]["replicas"],
            status.get("readyReplicas", 0),
            status.get("updatedReplicas", 0),
        )
    if ready < wanted:
        return f"{ready} of {wanted} pods ready"
    strategy = dig(obj, "spec", "strategy") or dig(obj, "spec", "updateStrategy")
    held = dig(obj, "spec", "paused") or dig(strategy, "type") in (None, "OnDelete")
    old_pods = status.get("replicas", 0) > wanted and kind != STATEFUL_SET
    behind = updated < wanted - (dig(strategy, "rollingUpdate", "partition") or 0)
    return "still rolling out" if (behind or old_pods) and not held else ""


class Watch:
    """`owed` gives the volume that each claim is to get back. A claim that only it names need not exist."""

    def __init__(self, context: Context, refs: Iterable[Ref], owed: Mapping[Ref, Ref] | None = None) -> None:
        self._context, self._owed = context, owed or {}
        self._required = dict.fromkeys(refs, "not looked at yet")
        self._waiting = self._required | dict.fromkeys(self._owed, "")
        self._classes = View(context.client)
        self._pause = _FIRST_NUDGE_SECONDS
        self._next_nudge = time.monotonic() + self._pause

    def wait(self, timeout: float | None = None) -> None:
        self._context.wait(self._state, self._look, timeout, pace=0.25)
        for ref in self._owed.keys() - self._required.keys():
            self._lack_of_claim(ref, self._context.client.get(ref), nudge=False)

    def _state(self) -> str:
        return listed(f"{ref} ({lack})" for ref, lack in self._waiting.items())

    def _look(self) -> bool:
        nudge = time.monotonic() >= self._next_nudge
        if nudge:
            self._pause *= 2
            self._next_nudge = time.monotonic() + self._pause
        lacks = {ref: self._lack(ref, nudge) for ref in self._waiting}
        self._waiting = {ref: lack for ref, lack in lacks.items() if lack}
        return not self._waiting

    def _lack(self, ref: Ref, nudge: bool) -> str:
        obj = self._context.client.get(ref)
        if ref.kind == PVC:
            return self._lack_of_claim(ref, obj, nudge)
        if obj is None:
            return "" if ref.kind == JOB else "absent"  # A finished Job may delete itself.
        return shortfall(ref.kind, obj) or ("" if ref.kind != CRD or self._is_served(obj) else "not served")

    def _lack_of_claim(self, ref: Ref, claim: Obj | None, nudge: bool) -> str:
        if claim is None:
            return "absent" if ref in self._required else ""
        if ref in self._owed and volume_name_of(claim) not in ("", self._owed[ref].name):
            raise LifeboatError(taken_name(ref, volume_name_of(claim), self._owed[ref]))
        lack = shortfall(PVC, claim)
        if lack == "Pending" and self._waits_for_a_pod(claim):
            return ""
        if lack and nudge:
            # When claims race for the same volume, the losers would wait 15 s for the binder's next pass.
            stamp = {REBOUND_AT: format_time(self._context.client.now(), "milliseconds")}
            with suppress(NotFound):
                self._context.client.edit(
                    PVC, claim, lambda c: c["metadata"].setdefault("annotations", {}).update(stamp)
                )
        return lack

    def _waits_for_a_pod(self, claim: Obj) -> bool:
        """If a workload uses it, that workload's readiness covers it."""
        name = dig(claim, "spec", "storageClassName")
        found = self._classes.get(Ref(STORAGE_CLASS, "", name)) if name and not volume_name_of(claim) else None
        return bool(dig(found, "volumeBindingMode") == "WaitForFirstConsumer")

    def _is_served(self, crd: Obj) -> bool:
        view = View(self._context.client)
        return all(view.kind(kind.api_version, kind.name) for kind in kinds_defined_by(crd))
