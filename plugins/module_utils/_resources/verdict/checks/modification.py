"""`resize_stuck` and `modify_stuck`: a PVC does not get the size or the VolumeAttributesClass that it asks for."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ...._engine.report import Finding
from ...._kube.objects import Obj, Ref, condition_of, dig, parse_time, phase_of
from ..advice import kubectl, sentence
from ..facts import Facts

_RESIZE_ERRORS = ("ControllerResizeError", "NodeResizeError")


def modification_findings(facts: Facts) -> Iterator[Finding]:
    for _, ref, claim in facts.claims():
        if phase_of(claim) == "Bound":
            for code, found in (
                ("resize_stuck", _resize(facts, ref, claim)),
                ("modify_stuck", _modify(facts, ref, claim)),
            ):
                if found:
                    yield Finding(code, "warning", ref, *found)


def _resize(facts: Facts, ref: Ref, claim: Obj) -> tuple[str, str] | None:
    asked, has = dig(claim, "spec", "resources", "requests", "storage"), dig(claim, "status", "capacity", "storage")
    if not has or asked == has:
        return None
    from kubernetes.utils import parse_quantity

    if parse_quantity(asked) <= parse_quantity(has):
        return None
    head = f"It asks for {asked} and has {has}."
    said, stage = _message(claim, *_RESIZE_ERRORS), dig(claim, "status", "allocatedResourceStatuses", "storage") or ""
    if not said and stage != "NodeResizePending":  # By then an event is about a try that has since succeeded.
        said = facts.said_of(ref, ("VolumeResizeFailed", "FileSystemResizeFailed"))
    if "Infeasible" in stage:
        detail = f"{head} The driver cannot do that: {sentence(said or 'it gives no cause')}"
        if stage.startswith("Node"):
            return detail, "The disk has grown, and cannot shrink. Mend that on the node, or restart its pod."
        lower = "Run grow for it, with a lifeboat_size that the driver allows."
        return detail, f"{lower} It must stay above {has}."
    if condition_of(claim, "FileSystemResizePending") and not said:
        if any(pod.is_wanted for pod in facts.pods_naming(ref)) and not _is_old(
            facts, claim, "FileSystemResizePending"
        ):
            return None
        return f"{head} The disk has grown, and its file system grows at the next mount.", "Start or restart its pod."
    if said:
        return f"{head} The driver says: {sentence(said)}", "Mend what the driver names. It then tries again by itself."
    if condition_of(claim, "Resizing"):
        slow = (f"{head} The driver is still at it.", "Wait, or read the resizer's log.")
        return slow if _is_old(facts, claim, "Resizing") else None
    return f"{head} No resizer has taken that up.", "See that the driver's external-resizer runs."


def _modify(facts: Facts, ref: Ref, claim: Obj) -> tuple[str, str] | None:
    status = dig(claim, "status", "modifyVolumeStatus", "status")
    if not status:
        return None
    target = dig(claim, "status", "modifyVolumeStatus", "targetVolumeAttributesClassName")
    if target != dig(claim, "spec", "volumeAttributesClassName"):
        return None  # It has been called off.
    if status == "Pending":
        return f"It waits for the VolumeAttributesClass {target}, which does not exist.", f"Create the class {target}."
    said = _message(claim, "ModifyVolumeError") or facts.said_of(ref, ("VolumeModifyFailed",))
    detail = f"Its change to the VolumeAttributesClass {target} fails: {sentence(said or 'the driver gives no cause')}"
    if status != "Infeasible":
        return (detail, "Mend what the driver names, or wait out the disk's cooldown.") if said else None
    if earlier := dig(claim, "status", "currentVolumeAttributesClassName"):
        patch = json.dumps({"spec": {"volumeAttributesClassName": earlier}}, separators=(",", ":"))
        return detail, kubectl("patch", "pvc", ref.name, "--type=merge", "-p", patch, namespace=ref.namespace)
    return detail, "Give the PVC a class whose parameters the driver accepts."


def _message(claim: Obj, *conditions: str) -> str:
    return next(filter(None, (dig(condition_of(claim, each), "message") for each in conditions)), "")


def _is_old(facts: Facts, claim: Obj, condition: str) -> bool:
    since = dig(condition_of(claim, condition), "lastTransitionTime")
    return bool(since) and facts.is_overdue(parse_time(since))
