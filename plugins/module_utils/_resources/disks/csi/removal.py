"""Remove a VolumeSnapshot and its content, with or without the snapshot behind them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from ...._kube.client import Client
from ...._kube.errors import NotFound
from ...._kube.objects import Obj, Ref, is_terminating
from .objects import CONTENT, VOLUME_SNAPSHOT, Bound

# The driver's sidecar lets go of a content only with this. The controller sets it if it sees the VolumeSnapshot go.
_BEING_DELETED = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"


def remove(client: Client, bound: Bound, policy: Literal["Retain", "Delete"], wait: Callable[[Ref], object]) -> None:
    """The VolumeSnapshot goes first: the controller holds it while a PVC is being filled from it."""

    def release(content: Obj) -> None:
        content["spec"]["deletionPolicy"] = policy
        content["metadata"].setdefault("annotations", {})[_BEING_DELETED] = "yes"

    if bound.snapshot:
        if not is_terminating(bound.snapshot):
            client.delete(VOLUME_SNAPSHOT, bound.snapshot)
        wait(Ref.of(VOLUME_SNAPSHOT, bound.snapshot))
    if bound.content:
        with suppress(NotFound):
            if not is_terminating(content := client.edit(CONTENT, bound.content, release)):
                client.delete(CONTENT, content)
        wait(Ref.of(CONTENT, bound.content))
