"""Let a volume go by its own policy, and tell whether its data went with it."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.letting_go import LetGo, deleting
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.errors import NotFound
from ..._kube.kinds import ATTACHMENT, PV
from ..._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, phase_of, uid_of
from ..._resources.topology.csi import PROVISIONED_BY
from ..._resources.volumes.pairs import (
    NO_CLAIM,
    ORIGINAL_POLICY,
    can_be_released,
    original_policy,
    policy_of,
    reserve,
    reserved_for,
    reserved_uid,
)
from ..objects.bundle import Bundle
from ..objects.selected_volumes import place_of
from .attachments import wait_for_attachments

# How long a provisioner gets to delete a detached disk, at the least.
_DELETER_SECONDS = 30


def own_policy(bundle: Bundle, volume: Obj) -> str:
    """The policy before we set Retain, unless the manifests have asked for Retain since."""
    item = bundle.items.get(Ref.of(PV, volume))
    return policy_of(volume) if item and policy_of(item.manifest) == "Retain" else original_policy(volume)


def will_be_erased(volume: Obj, policy: str, once_bound: Collection[str] = ()) -> bool:
    """`once_bound` are the uids of the PVs that the journal has seen with a PVC. A reserved PV does not show that."""
    was_kept = ORIGINAL_POLICY in annotations_of(volume) or uid_of(volume) in once_bound
    was_used = bool(reserved_uid(volume) or (reserved_for(volume) and was_kept))
    has_deleter = "csi" not in volume["spec"] or PROVISIONED_BY in annotations_of(volume)
    return policy != "Retain" and was_used and has_deleter and not is_terminating(volume)


def left_behind(volume: Obj, policy: str, once_bound: Collection[str]) -> str:
    """A sentence if its data will outlast it, else empty."""
    if will_be_erased(volume, policy, once_bound):
        return ""
    if policy == "Retain":
        return f"The {place_of(volume)} still holds its data: its policy is Retain."
    if is_terminating(volume):
        return f"The {place_of(volume)} may still hold its data: the volume was deleted before its claim."
    return f"The {place_of(volume)} still holds its data: no claim released it, or nothing provisions it."


def dispose_step(
    volume: Obj, policy: str, grace: int, not_erased: Callable[[Context, str], None], once_bound: Collection[str] = ()
) -> Step:
    """`not_erased` is told before a volume is deleted that should have been erased and was not."""
    ref = Ref.of(PV, volume)
    erase = will_be_erased(volume, policy, once_bound)
    detail = f"ERASE the {place_of(volume)}, by its policy {policy}" if erase else "Delete the volume, but not its data"
    apply = partial(_dispose, volume, policy if erase else "", max(grace, _DELETER_SECONDS), not_erased)
    needs = may("get list patch delete", PV) + may("list", ATTACHMENT)
    return Step(
        "erase" if erase else "delete", ref, detail, apply, needs, lets_go=(LetGo("policy", ref), *deleting(ref))
    )


def _dispose(
    planned: Obj, policy: str, patience: int, tell: Callable[[Context, str], None], context: Context
) -> Outcome:
    ref = Ref.of(PV, planned)
    volume = context.client.get_same(ref)
    if volume and reserved_for(volume) not in (None, reserved_for(planned)):
        raise LifeboatError(f"{reserved_for(volume)} has taken it meanwhile, so it stays.")
    if volume and policy:
        try:
            context.client.edit(PV, volume, partial(_release, policy))
        except NotFound:
            return Outcome()
    wait_for_attachments(context, ref.name, until_none=True)
    volume = _after_reclaim(context, ref, patience) if policy else context.client.get_same(ref)
    if volume is None:
        return Outcome()
    failed = bool(policy) and phase_of(volume) != "Available" and not is_terminating(volume)
    if failed:
        cause = dig(volume, "status", "message") or f"nothing erased it in {patience} s"
        tell(context, f"The {place_of(volume)} may still hold its data: {cause}.")
    context.client.delete(PV, volume)
    return Outcome("Deleted the volume; its data was not erased" if failed else "")


def _release(policy: str, volume: Obj) -> None:
    volume["spec"]["persistentVolumeReclaimPolicy"] = policy
    annotations_of(volume).pop(ORIGINAL_POLICY, None)
    if (claim := reserved_for(volume)) and not can_be_released(volume):
        reserve(volume, replace(claim, uid=claim.uid or NO_CLAIM))


def _after_reclaim(context: Context, ref: Ref, patience: int) -> Obj | None:
    deadline = time.monotonic() + patience
    volume: Obj | None = None

    def settled() -> bool:
        nonlocal volume
        volume = context.client.get_same(ref)
        recycled = phase_of(volume) == "Available" and not reserved_uid(volume)
        ended = volume is None or is_terminating(volume) or phase_of(volume) == "Failed"
        return ended or recycled or time.monotonic() > deadline

    context.wait(f"{ref} to be erased", settled, patience + context.timeout, pace=0.25)
    return volume
