"""Enlarge one PVC: whether it can be, the request, and the wait for its driver."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._engine.report import Refusal
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.errors import Forbidden, Invalid
from ..._kube.kinds import EVENT, POD, PVC, STORAGE_CLASS
from ..._kube.objects import (
    Obj,
    Ref,
    annotations_of,
    condition_of,
    dig,
    is_terminating,
    name_of,
    parse_time,
    phase_of,
)
from ..._kube.view import View
from ..._resources.verdict.advice import kubectl, sentence
from ..._resources.volumes.pairs import Pair
from ..._resources.volumes.sizes import Size, capacity_of, request_of, set_request
from ..._resources.workloads.templates import is_finished, is_scheduled
from ..._resources.workloads.users import pods_using

_ERROR_CONDITIONS = ("ControllerResizeError", "NodeResizeError")
_ERROR_EVENTS = ("VolumeResizeFailed", "FileSystemResizeFailed")
# Kubernetes has no plugin and no CSI migration that expands these, whatever their class says.
_FIXED_SOURCES = ("cephfs", "fc", "flocker", "hostPath", "iscsi", "local", "nfs", "quobyte", "scaleIO", "storageos")
# File systems and buckets that have no size, and whose drivers run no resizer.
_FIXED_DRIVERS = ("efs.csi.aws.com", "gcsfuse.csi.storage.gke.io", "s3.csi.aws.com")
_NODE_IS_DUE = "FileSystemResizePending"
# How long a driver may go on retrying after an error that it does not call final.
_RETRY_SECONDS = 30
# Events and pods are lists, so they are read less often than the PVC.
_LIST_SECONDS = 3


def needs_request(claim: Obj, size: Size) -> bool:
    """Tell whether the PVC's request has to change. It need not if its capacity is just this size already."""
    return request_of(claim) != size and capacity_of(claim) != size


def objection(view: View, pair: Pair, claim: Obj, size: Size) -> Refusal | None:
    ref, asked, has = Ref.of(PVC, claim), request_of(claim), capacity_of(claim)
    if pair.is_marked or pair.why_condemned:
        detail = (
            f"It will be deleted, since {pair.why_condemned}."
            if pair.why_condemned
            else "It or its PV is Lost or being deleted."
        )
        return Refusal(ref, detail, Command("recover", claims=ref.full_name))
    if not pair.is_bound:
        detail = f"It is {phase_of(claim)}, and only a Bound PVC can be enlarged."
        return Refusal(ref, detail, Command("diagnose", claims=ref.full_name))
    if size > has and (fixed := _nothing_expands(ref, pair.volume or {})):
        return fixed
    if asked == size:
        return None
    if size < (disk := max(has, Size.of(dig(pair.volume, "spec", "capacity", "storage")))):
        detail = f"It has {disk}, and a volume cannot shrink to {size}."
        return Refusal(ref, detail, f"Set lifeboat_size to {disk} or more, or leave this PVC out of the selection.")
    if size == has:
        detail = f"It asks for {asked} and has {has}. Kubernetes lets a request fall only to more than it has."
        return Refusal(ref, detail, f"Set lifeboat_size to a little more than {has}.") if asked > size else None
    return _cannot_expand(view, ref, claim) or _rejection(view, ref, claim, size)


def _nothing_expands(ref: Ref, volume: Obj) -> Refusal | None:
    """Refuse a PV of a type that Kubernetes cannot expand.

    The server takes a request for any PV whose class allows expansion, and never lets it fall back.
    """
    source = next((name for name in _FIXED_SOURCES if name in volume["spec"]), None)
    driver = dig(volume, "spec", "csi", "driver")
    if source is None and driver not in _FIXED_DRIVERS:
        return None
    detail = f"Its PV {name_of(volume)} is of the type {source or driver}, which nothing in Kubernetes can expand."
    way = "Make room with the storage's own tools, which needs no change to the PVC, and leave it out of the selection."
    return Refusal(ref, detail, way)


def _cannot_expand(view: View, ref: Ref, claim: Obj) -> Refusal | None:
    name = annotations_of(claim).get("volume.beta.kubernetes.io/storage-class") or claim["spec"].get("storageClassName")
    if not name:
        detail = "It has no StorageClass, and Kubernetes enlarges only a PVC whose class allows that."
        return Refusal(ref, detail, "Enlarge the disk and its file system with the storage's own tools.")
    storage_class = view.read(Ref(STORAGE_CLASS, "", name))
    if storage_class is None:
        detail = f"Its StorageClass {name} does not exist, and only a class can allow expansion."
        return Refusal(ref, detail, "Create that class again, with allowVolumeExpansion: true.")
    if storage_class.get("allowVolumeExpansion"):
        return None
    allow = kubectl("patch", "storageclass", name, "-p", '{"allowVolumeExpansion":true}')
    detail = f"Its StorageClass {name} does not allow expansion."
    return Refusal(ref, detail, f"If the driver {storage_class['provisioner']} can expand volumes: `{allow}`")


def _rejection(view: View, ref: Ref, claim: Obj, size: Size) -> Refusal | None:
    """Try the new size in a dry run, and return a refusal if a quota, LimitRange or webhook objects."""
    try:
        _require_request(view.client.edit(PVC, claim, partial(set_request, size=size), dry_run=True), size)
    except (Forbidden, Invalid, _Rewritten) as error:
        is_lowered = size < request_of(claim) and isinstance(error, Invalid)
        way = f"A request can be lowered from Kubernetes 1.32 on. {_recreate(ref)}" if is_lowered else ""
        return Refusal(ref, f"The server would not take a request for {size}: {sentence(str(error))}", way)
    return None


class _Rewritten(LifeboatError):
    """The server stored another size than was sent."""


def _require_request(reply: Obj, size: Size) -> None:
    if request_of(reply) != size:
        raise _Rewritten(f"A mutating webhook or policy changes the request to {request_of(reply)}.")


def request_step(claim: Obj, size: Size) -> Step:
    ref = Ref.of(PVC, claim)

    def change(current: Obj) -> None:
        if is_terminating(current) or request_of(current) not in (request_of(claim), size):
            raise LifeboatError("It was deleted or resized meanwhile. Run the same command again.")
        set_request(current, size)

    def apply(context: Context) -> None:
        _require_request(context.client.edit(PVC, claim, change), size)

    detail = f"Ask for {size} (was {request_of(claim)})"
    return Step("grow", ref, detail, apply, may("get patch", PVC, ref.namespace))


def waits_for_a_mount(view: View, claim: Obj) -> bool:
    """Tell whether the PVC's file system has yet to be enlarged, and no pod has it on a node that could do so.

    Until a node has done it, a resizer does not begin on a later request either.
    """
    if not condition_of(claim, _NODE_IS_DUE):
        return False
    pods = pods_using(view, {Ref.of(PVC, claim)})
    return not any(is_scheduled(pod) and not is_finished(pod) and not is_terminating(pod) for pod in pods)


def unmounted_note(ref: Ref, size: Size) -> str:
    return f"No pod mounts {ref}, so it reaches {size} only at the next mount. That needs no further run."


def _is_at_another_size(claim: Obj, size: Size) -> bool:
    """Tell whether the PVC's status is about an earlier request. A resizer before Kubernetes 1.32 does not say."""
    allocated = dig(claim, "status", "allocatedResources", "storage")
    return bool(allocated) and Size.of(allocated) != size


def wait_step(ref: Ref, size: Size) -> Step:
    needs = may("get", PVC, ref.namespace) + may("list", POD, ref.namespace)
    return Step(
        "wait", ref, f"Wait for {size}", lambda context: _ExpansionWait(context, ref, size).run(), needs, writes=False
    )


class _ExpansionWait:
    def __init__(self, context: Context, ref: Ref, size: Size) -> None:
        self._context, self._ref, self._size = context, ref, size
        self._began, self._listed_at = context.client.now(), 0.0
        self._claim: Obj = {}
        self._event: Obj | None = None
        self._failing_since: float | None = None

    def run(self) -> Outcome:
        try:
            return self._context.wait(lambda: f"{self._ref} to have {self._size}: {self._state()}", self._look)
        except TimedOut as error:
            if said := self._words() or dig(self._event, "message"):
                raise self._failure("The driver last said", said) from error
            raise

    def _look(self) -> Outcome | None:
        self._claim = claim = self._context.client.get_same(self._ref) or {}
        if capacity_of(claim) >= self._size:
            return Outcome(f"It has {capacity_of(claim)}")
        if not claim or is_terminating(claim):
            raise LifeboatError(f"It was deleted meanwhile. Next: {Command('recover', claims=self._ref.full_name)}")
        if request_of(claim) < self._size:
            raise LifeboatError(f"Something has set its request back to {request_of(claim)}. Stop that, and run again.")
        if time.monotonic() - self._listed_at > _LIST_SECONDS:
            self._listed_at, self._event = time.monotonic(), self._newest_failure()
            if waits_for_a_mount(View(self._context.client), claim):
                self._context.report.notes.append(unmounted_note(self._ref, self._size))
                return Outcome()
        self._require_hope()
        return None

    def _require_hope(self) -> None:
        said = self._words()
        if self._stage().endswith("Infeasible"):
            raise self._failure("The driver cannot do that", said or dig(self._event, "message") or "it gives no cause")
        self._failing_since = (self._failing_since or time.monotonic()) if said else None
        if self._failing_since and time.monotonic() - self._failing_since > _RETRY_SECONDS:
            raise self._failure("The driver says", said)

    def _stage(self) -> str:
        stage = dig(self._claim, "status", "allocatedResourceStatuses", "storage") or ""
        return "" if _is_at_another_size(self._claim, self._size) else stage

    def _words(self) -> str:
        """Return what the driver says now. An event outlives its cause, so it counts only while it is repeated."""
        messages = (dig(condition_of(self._claim, each), "message") for each in _ERROR_CONDITIONS)
        if said := next(filter(None, messages), ""):
            return str(said)
        since = max(self._began - 1, self._context.client.now() - _RETRY_SECONDS)
        return str(self._event["message"]) if self._event and _time_of(self._event) >= since else ""

    def _newest_failure(self) -> Obj | None:
        with suppress(Forbidden):
            events = self._context.client.list(EVENT, self._ref.namespace, fields=f"involvedObject.uid={self._ref.uid}")
            return max((each for each in events if each.get("reason") in _ERROR_EVENTS), key=_time_of, default=None)
        return None

    def _state(self) -> str:
        if said := self._words():
            return f"the driver says {said}"
        if condition_of(self._claim, _NODE_IS_DUE):
            return "the disk has grown, and the node is to enlarge its file system, which may need the pod restarted"
        if condition_of(self._claim, "Resizing"):
            return "the driver is at it"
        return "no resizer has taken it up, so see that the driver's external-resizer runs"

    def _failure(self, lead: str, said: str) -> LifeboatError:
        has, stage = capacity_of(self._claim), self._stage()
        lower = Command("grow", claims=self._ref.full_name, size="SIZE")
        way = f"The way back is a SIZE that the driver allows, above {has}: {lower}"
        if stage.startswith("Node") or condition_of(self._claim, _NODE_IS_DUE):
            way = "The disk has grown, and cannot shrink. Mend that on the node, or restart the pod, and run again."
        elif not dig(self._claim, "status", "allocatedResources"):
            way = f"The driver keeps trying, so mend that and run again. {_recreate(self._ref)}"
        elif not stage.endswith("Infeasible"):
            way = f"The driver keeps trying, so mend that and run again. {way}"
        head = f"It asks for {self._size} and still has {has}; its data is untouched."
        return LifeboatError(f"{head} {lead}: {sentence(said)} {way}")


def _recreate(ref: Ref) -> str:
    retain = Command("protect", claims=ref.full_name)
    return (
        f"On this server the way back is a new PVC for the same PV: run `{retain}`, stop its pods, delete the PVC, "
        "create it with the earlier size and the same volumeName, and run recover on it."
    )


def _time_of(event: Obj) -> float:
    when = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp")
    return parse_time(when or event["metadata"]["creationTimestamp"])
