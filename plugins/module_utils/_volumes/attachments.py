"""VolumeAttachments: which are stuck, which are in flight, and how a stuck one is removed."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from .._engine.context import Context
from .._engine.plan import Step
from .._errors import TimedOut
from .._kube.access import may
from .._kube.errors import NotFound
from .._kube.kinds import ATTACHMENT
from .._kube.objects import Obj, Ref, dig, is_terminating, name_of, parse_time

# Clouds take a minute or two to attach or detach, and report passing errors meanwhile.
STUCK_AFTER_SECONDS = 300
_ATTACHER_SECONDS = 5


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


def removal_step(stuck: Stuck) -> Step:
    ref = Ref.of(ATTACHMENT, stuck.attachment)
    detail = f"Remove the attachment of volume {volume_of(stuck.attachment)}. {stuck.cause}"
    return Step("remove_attachment", ref, detail, partial(_remove, ref), may("get patch delete", ATTACHMENT))


def wait_for_attachments(context: Context, volume: str, *, until_none: bool) -> None:
    """Wait until none is in flight, or until none is left."""
    blocking: list[Obj] = []

    def settled() -> bool:
        own = context.client.list(ATTACHMENT, keep=lambda each: each if volume_of(each) == volume else None)
        blocking[:] = own if until_none else filter(is_in_flight, own)
        return not blocking

    verb = "detach from" if until_none else "finish attaching to or detaching from"
    context.wait(lambda: f"volume {volume} to {verb} node {node_of(blocking[0])}", settled, pace=2)


def _remove(ref: Ref, context: Context) -> None:
    attachment = context.client.get_same(ref)
    if attachment is None:
        return
    if not is_terminating(attachment):
        context.client.delete(ATTACHMENT, attachment)
        # An attacher that still works detaches properly, which is better than forgetting the attachment.
        with suppress(TimedOut):
            context.wait(f"{ref} to go", lambda: context.client.get_same(ref) is None, _ATTACHER_SECONDS)
    if attachment := context.client.get_same(ref):
        with suppress(NotFound):
            context.client.edit(ATTACHMENT, attachment, lambda current: current["metadata"].pop("finalizers", None))
    context.wait(f"{ref} to go", lambda: context.client.get_same(ref) is None)
