"""Work that runs once, of any kind. Its status alone says that it has run, and a new object has none."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator

from ..._kube.kinds import JOB, POD, Kind
from ..._kube.objects import Obj, annotations_of, condition_holds, dig
from .templates import is_finished

# On a Job that was created suspended, in the place of one that had ended.
HAD_ENDED = "lifeboat.k8s/had-ended"

_END_TIMES = (
    "completed",
    "completedAt",
    "completionTime",
    "completionTimestamp",
    "endTime",
    "finishTime",
    "finishedAt",
    "stoppedAt",
    "terminationTime",
)
_ENDS = {"succeeded", "complete", "completed", "finished"}
# What goes on running reports these, and may call its last rollout Succeeded or Completed.
_LASTING_CONDITIONS = {"Ready", "Available", "Healthy", "Promoted"}
_PROGRAM_KEYS = ("image", "command", "args", "script")


def has_ended(kind: Kind, obj: Obj) -> bool:
    """Tell whether its status says that it has run to its end, in success or failure.

    A phase of Failed is not enough, since a database has that too when its pods go.
    """
    if kind == JOB:
        return condition_holds(obj, "Complete") or condition_holds(obj, "Failed")
    if kind == POD:
        return is_finished(obj)
    status = obj.get("status")
    if not (kind.is_custom and isinstance(status, dict)) or _is_scheduled(obj):
        return False
    conditions = _conditions(obj)
    if any(isinstance(status.get(key), str) and status[key][:4].isdecimal() for key in _END_TIMES):
        return True
    if conditions.keys() & _LASTING_CONDITIONS or dig(obj, "spec", "replicas") is not None:
        return False
    said = {str(status.get(key)).lower() for key in ("phase", "state")}
    said |= {name.lower() for name, value in conditions.items() if value == "True"}
    return bool(said & _ENDS) or conditions.get("Succeeded") == "False"


def why_not_to_start(kind: Kind, obj: Obj) -> str:
    """Say why a saved object must not be created again, if so. What was running when it was saved may have ended."""
    if has_ended(kind, obj):
        return "it had ended"
    if kind == POD and dig(obj, "spec", "restartPolicy") in ("Never", "OnFailure"):
        return "it runs once, and would start over"
    if not kind.is_custom or _is_scheduled(obj):
        return ""
    conditions = _conditions(obj)
    # Tekton, like all that follows Knative's conventions, gives work that ends this condition in the place of Ready.
    if "Succeeded" in conditions and not conditions.keys() & _LASTING_CONDITIONS:
        return "it runs once, and would start over"
    if kind.name.endswith(("Backup", "Snapshot")):
        return "a new one would be of the data as it is now"
    return ""


def stands_for_ended(kind: Kind, obj: Obj | None) -> bool:
    """Tell whether it is a Job that is kept suspended, since the one before it had ended."""
    return kind == JOB and HAD_ENDED in annotations_of(obj) and bool(dig(obj, "spec", "suspend"))


def programs_of(obj: Obj) -> set[str]:
    """Return a digest of each image, command and script in it. A manifest that has another is new work.

    Other fields do not count: servers and webhooks rewrite them, and a false difference would start it again.
    """
    return {hashlib.sha256(text.encode()).hexdigest()[:12] for text in _programs(obj.get("spec"))}


def _programs(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _programs(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key == "image" and isinstance(item, str):
                # A webhook may put a mirror before it, or a digest after it.
                yield item.partition("@")[0].rpartition("/")[2].removesuffix(":latest")
            elif key in _PROGRAM_KEYS and item and not isinstance(item, dict):
                yield json.dumps(item, sort_keys=True, default=str)
            else:
                yield from _programs(item)


def _is_scheduled(obj: Obj) -> bool:
    """Tell whether it runs again and again, so that its status is only that of its last run."""
    return any(dig(obj, "spec", key) for key in ("schedule", "schedules", "cron"))


def _conditions(obj: Obj) -> dict[str, str]:
    """Return each condition's status by its type. A custom resource may have anything in their place."""
    conditions = dig(obj, "status", "conditions")
    if not isinstance(conditions, list):
        return {}
    return {str(dig(each, "type")): str(dig(each, "status")) for each in conditions}
