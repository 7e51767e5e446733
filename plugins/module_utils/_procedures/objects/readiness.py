"""Wait until what was applied works."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ..._engine.context import Context
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden, NotFound
from ..._kube.kinds import API_SERVICE, CRD, DAEMON_SET, EVENT, JOB, POD, PVC, STATEFUL_SET, STORAGE_CLASS, Kind
from ..._kube.objects import Obj, Ref, condition_holds, condition_of, dig, is_terminating, phase_of
from ..._kube.view import View
from ..._resources.verdict.causes import WHILE_STARTING, Causes, cause
from ..._resources.verdict.judge import look
from ..._resources.volumes.pairs import volume_name_of
from ..._resources.workloads.templates import WORKLOAD_KINDS
from ..._text import listed
from ..volumes.binding import taken_name
from ..volumes.overlooked import Overlooked
from ..volumes.writes import nudge
from .bundle import kinds_defined_by

_FIRST_NUDGE_SECONDS = 1.0
_LOOK_SECONDS = 5
_JOB_FAILURES = (
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "PodFailurePolicy",
    "MaxFailedIndexesExceeded",
    "FailedIndexes",
)


def shortfall(kind: Kind, obj: Obj, *, has_conditions: bool = False) -> str:
    """What the object lacks to be ready; empty if nothing. Raises if it has failed for good.

    `has_conditions`: its CRD declares them, so having none means that its controller has yet to look.
    """
    has_ended = kind == JOB and (condition_holds(obj, "Complete") or condition_holds(obj, "Failed"))
    if is_terminating(obj) and not has_ended:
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
    if has_conditions and not conditions:
        return "no status yet from its controller"
    generation = obj["metadata"].get("generation", 0)
    if condition and condition.get("observedGeneration", generation) < generation:
        return "not yet seen by its controller"
    if condition is None:
        return "" if wanted == "Ready" else f"not {wanted}"
    return "" if condition.get("status") == "True" else f"not {wanted}: {condition.get('message', 'no reason given')}"


def _run_shortfall(kind: Kind, obj: Obj) -> str:
    if condition_holds(obj, "Failed") or phase_of(obj) == "Failed":
        reason = dig(condition_of(obj, "Failed"), "message") or "see its logs"
        raise LifeboatError(f"{Ref.of(kind, obj)} has failed ({reason}). Correct it, delete it and run again.")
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
        refusal = dig(condition_of(obj, "ReplicaFailure"), "message")
        return f"{ready} of {wanted} pods ready" + (f": {refusal}" if refusal else "")
    strategy = dig(obj, "spec", "strategy") or dig(obj, "spec", "updateStrategy")
    held = dig(obj, "spec", "paused") or dig(strategy, "type") in (None, "OnDelete")
    old_pods = status.get("replicas", 0) > wanted and kind != STATEFUL_SET
    behind = updated < wanted - (dig(strategy, "rollingUpdate", "partition") or 0)
    return "still rolling out" if (behind or old_pods) and not held else ""


class ReadinessWait:
    """`expected_volumes` gives the volume that each claim is to get back. A claim that only it names need not exist."""

    def __init__(
        self, context: Context, refs: Iterable[Ref], expected_volumes: Mapping[Ref, Ref] | None = None
    ) -> None:
        self._context, self._expected_volumes = context, expected_volumes or {}
        self._required = dict.fromkeys(refs, "not looked at yet")
        self._waiting = self._required | dict.fromkeys(self._expected_volumes, "")
        self._known = View(context.client)
        self._claims = [ref for ref in self._waiting if ref.kind == PVC]
        self._job_uids: dict[Ref, str] = {}
        self._causes = Causes(context.progress, WHILE_STARTING)
        self._overlooked = Overlooked(context)
        self._next_look = time.monotonic() + _FIRST_NUDGE_SECONDS
        self._pause = _FIRST_NUDGE_SECONDS
        self._next_nudge = time.monotonic() + self._pause

    def wait(self, timeout: float | None = None) -> None:
        self._context.wait(self._state, self._look, timeout, pace=0.25)
        for ref in self._expected_volumes.keys() - self._required.keys():
            self._lack_of_claim(ref, self._context.client.get(ref), may_nudge=False)

    def _state(self) -> str:
        state = listed(f"{ref} ({lack})" for ref, lack in self._waiting.items())
        causes = listed((cause(finding).rstrip(".") for finding in self._causes.current), 3)
        return f"{state}, because of {causes}" if causes else state

    def _ask_why(self) -> None:
        """Show each cause as soon as the verdict has it, and give up on one that stays."""
        self._next_look = time.monotonic() + _LOOK_SECONDS
        verdict = look(self._context, self._claims)
        self._overlooked.wake(verdict.facts)
        self._causes.update(verdict.findings)
        for finding in self._causes.current:
            if self._causes.is_final(finding):
                raise LifeboatError(f"{cause(finding)} Next: {finding.next}")

    def _look(self) -> bool:
        may_nudge = time.monotonic() >= self._next_nudge
        if may_nudge:
            self._pause *= 2
            self._next_nudge = time.monotonic() + self._pause
        lacks = {ref: self._lack(ref, may_nudge) for ref in self._waiting}
        self._waiting = {ref: lack for ref, lack in lacks.items() if lack}
        if self._waiting and self._claims and time.monotonic() >= self._next_look:
            self._ask_why()
        return not self._waiting

    def _lack(self, ref: Ref, may_nudge: bool) -> str:
        obj = self._context.client.get(ref)
        if ref.kind == PVC:
            return self._lack_of_claim(ref, obj, may_nudge)
        if obj is None:
            return self._lack_of_gone_job(ref) if ref.kind == JOB else "absent"
        if ref.kind == JOB:
            self._job_uids[ref] = obj["metadata"]["uid"]
        lack = shortfall(ref.kind, obj, has_conditions=self._declares_conditions(ref.kind))
        return lack or ("" if ref.kind != CRD or self._is_served(obj) else "not served")

    def _lack_of_gone_job(self, ref: Ref) -> str:
        """A Job may delete itself when it ends, in success or failure. Its events outlive it."""
        about = f"involvedObject.kind=Job,involvedObject.name={ref.name}"
        events = self._context.client.list(EVENT, ref.namespace, fields=about)
        newest = max(events, key=lambda event: int(event["metadata"]["resourceVersion"]), default=None)
        uid = self._job_uids.get(ref) or dig(newest, "involvedObject", "uid")
        said = {event["reason"]: event["message"] for event in events if event["involvedObject"]["uid"] == uid}
        if failure := next(filter(None, map(said.get, _JOB_FAILURES)), None):
            raise LifeboatError(f"{ref} has failed ({failure}) and was then deleted. Correct it and run again.")
        return "" if "Completed" in said else "gone, and no event says that it completed"

    def _declares_conditions(self, kind: Kind) -> bool:
        try:
            crd = self._known.get(Ref(CRD, "", kind.resource)) if "." in kind.group else None
        except Forbidden:
            return False
        schemas = (
            dig(version, "schema", "openAPIV3Schema", "properties", "status", "properties", "conditions")
            for version in dig(crd, "spec", "versions") or ()
            if f"{kind.group}/{version['name']}" == kind.api_version
        )
        return any(schemas)

    def _lack_of_claim(self, ref: Ref, claim: Obj | None, may_nudge: bool) -> str:
        if claim is None:
            return "absent" if ref in self._required else ""
        if ref in self._expected_volumes and volume_name_of(claim) not in ("", self._expected_volumes[ref].name):
            raise LifeboatError(taken_name(ref, volume_name_of(claim), self._expected_volumes[ref]))
        lack = shortfall(PVC, claim)
        if lack == "Pending" and self._waits_for_a_pod(claim):
            return ""
        if lack and may_nudge:
            # When claims race for the same volume, the losers would wait 15 s for the binder's next pass.
            with suppress(NotFound):
                nudge(self._context, claim)
        return lack

    def _waits_for_a_pod(self, claim: Obj) -> bool:
        """If a workload uses it, that workload's readiness covers it."""
        name = dig(claim, "spec", "storageClassName")
        found = self._known.get(Ref(STORAGE_CLASS, "", name)) if name and not volume_name_of(claim) else None
        return bool(dig(found, "volumeBindingMode") == "WaitForFirstConsumer")

    def _is_served(self, crd: Obj) -> bool:
        view = View(self._context.client)
        return all(view.kind(kind.api_version, kind.name) for kind in kinds_defined_by(crd))
