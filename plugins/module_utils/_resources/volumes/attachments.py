"""VolumeAttachments: which are stuck, and which are in flight."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..._kube.objects import Obj, dig, is_terminating, name_of, parse_time

# Clouds take a minute or two to attach or detach, and report passing errors meanwhile.
STUCK_AFTER_SECONDS = 300


@dataclass(frozen=True)
class Stuck:
    attachment: Obj
    node_is_gone: bool
    cause: str


def volume_of(attachment: Obj) -> str:
    return str(dig(attachment, "spec", "source", "persistentVolumeName") or "")


def node_of(attachment: Obj) -> str:
    return str(attachment["spec"]["nodeName"])


def is_in_flight(attachment: Obj) -> bool:
    """An attach that has failed is not in flight: the attacher refuses a Terminating volume until it is swapped."""
    status = attachment.get("status") or {}
    return is_terminating(attachment) or not (status.get("attached") or status.get("attachError"))


def stuck_attachments(attachments: Iterable[Obj], nodes: Iterable[Obj], now: float) -> list[Stuck]:
    node_names = {name_of(node) for node in nodes}
    stuck = []
    for attachment in attachments:
        node, status, metadata = node_of(attachment), attachment.get("status") or {}, attachment["metadata"]
        since = parse_time(metadata.get("deletionTimestamp") or metadata["creationTimestamp"])
        if node not in node_names:
            stuck.append(Stuck(attachment, True, f"Its node {node} is no longer in the cluster."))
        elif now - since > STUCK_AFTER_SECONDS and (is_terminating(attachment) or not status.get("attached")):
            verb, error = ("detach from", "detachError") if is_terminating(attachment) else ("attach to", "attachError")
            message = dig(status, error, "message") or "the attacher gives no error; check that it runs"
            minutes = (now - since) / 60
            stuck.append(Stuck(attachment, False, f"It has failed to {verb} {node} for {minutes:.0f} min: {message}"))
    return stuck
