"""The steps that wait for VolumeAttachments, and that remove a stuck one."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ..._engine.context import Context
from ..._engine.letting_go import removing
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.errors import NotFound
from ..._kube.kinds import ATTACHMENT, NODE
from ..._kube.objects import Obj, Ref, dig, drop_finalizers, is_terminating, parse_time
from ..._resources.volumes.attachments import Stuck, is_in_flight, node_of, volume_of

_ATTACHER_SECONDS = 30
# How long the attach-detach controller gets to notice that a pod has gone.
_CONTROLLER_SECONDS = 5


def removal_step(stuck: Stuck, *, is_detached: bool) -> Step:
    """`is_detached`: the cloud has confirmed it. Otherwise the node must be gone."""
    ref = Ref.of(ATTACHMENT, stuck.attachment)
    detail = f"Remove the attachment of volume {volume_of(stuck.attachment)}. {stuck.cause}"
    needs = may("get patch delete", ATTACHMENT) + may("get", NODE)
    return Step("remove_attachment", ref, detail, partial(_remove, ref, is_detached), needs, lets_go=removing(ref))


def removal_step_for_missing_disk(attachment: Obj, is_still_missing: Callable[[], bool]) -> Step:
    """Remove an attachment whose pods have stopped and whose disk is gone, as there is nothing to detach."""
    ref = Ref.of(ATTACHMENT, attachment)
    detail = f"Remove the attachment of volume {volume_of(attachment)}, whose disk is gone"
    apply = partial(_remove_for_missing_disk, ref, is_still_missing)
    return Step("remove_attachment", ref, detail, apply, may("get patch delete", ATTACHMENT), lets_go=removing(ref))


def wait_for_attachments(context: Context, volume: str, *, until_none: bool) -> None:
    """Wait until none is in flight, or until none is left."""
    blocking: list[Obj] = []

    def blocks(attachment: Obj | None) -> bool:
        return attachment is not None and volume_of(attachment) == volume and (until_none or is_in_flight(attachment))

    def settled() -> bool:
        # They cannot be listed by volume, so the whole list is read only to begin and to confirm.
        if any(blocks(context.client.get(Ref.of(ATTACHMENT, each))) for each in blocking):
            return False
        blocking[:] = context.client.list(ATTACHMENT, keep=lambda each: each if blocks(each) else None)
        return not blocking

    verb = "detach from" if until_none else "finish attaching to or detaching from"
    context.wait(lambda: f"volume {volume} to {verb} node {node_of(blocking[0])}", settled, pace=2)


def _remove_for_missing_disk(ref: Ref, is_still_missing: Callable[[], bool], context: Context) -> Outcome | None:
    def is_given_up() -> bool:
        attachment = context.client.get_same(ref)
        return attachment is None or is_terminating(attachment)

    # The controller goes first: it would create the attachment again for as long as it believes in the pod.
    with suppress(TimedOut):
        context.wait(f"the controller to delete {ref}", is_given_up, min(_CONTROLLER_SECONDS, context.timeout))
    if context.client.get_same(ref) is None:
        return Outcome("It went with its pod", changed=False)
    if not is_still_missing():
        return Outcome("It is left to detach, since the cloud no longer says that its disk is gone", changed=False)
    _remove(ref, True, context)
    return None


def _remove(ref: Ref, is_detached: bool, context: Context) -> None:
    def is_gone() -> bool:
        return context.client.get_same(ref) is None

    attachment = context.client.get_same(ref)
    if attachment is None:
        return
    if not is_detached and context.client.get(Ref(NODE, "", node_of(attachment))):
        raise LifeboatError(f"Its node {node_of(attachment)} is in the cluster after all, so it is kept.")
    if not is_terminating(attachment):
        context.client.delete(ATTACHMENT, attachment)
    if not is_detached and not dig(attachment, "status", "detachError"):
        # An attacher that still works detaches properly, which is better than forgetting the attachment.
        asked = dig(attachment, "metadata", "deletionTimestamp")
        left = _ATTACHER_SECONDS - (context.client.now() - parse_time(asked) if asked else 0)
        with suppress(TimedOut):
            context.wait(f"the attacher to remove {ref}", is_gone, min(left, context.timeout))
    if attachment := context.client.get_same(ref):
        with suppress(NotFound):
            context.client.edit(ATTACHMENT, attachment, drop_finalizers)
    context.wait(f"{ref} to go", is_gone)


def detach_step(volume: Ref, detail: str = "Wait for it to detach") -> Step:
    wait = partial(wait_for_attachments, volume=volume.name, until_none=True)
    return Step("wait", volume, detail, wait, may("list", ATTACHMENT), writes=False)
