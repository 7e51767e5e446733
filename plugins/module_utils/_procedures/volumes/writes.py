"""The single writes to a PV or PVC that steps share: Retain, a reservation, and a stamp that wakes controllers."""

from __future__ import annotations

from collections.abc import Callable

from ..._claim_ref import keep_released
from ..._engine.context import Context
from ..._errors import LifeboatError
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, format_time
from ..._resources.volumes.pairs import (
    CLAIM_TO_REPAIR,
    REBOUND_AT,
    can_be_released,
    is_erased_on_release,
    policy_of,
    reserve,
    reserved_for,
    reserved_uid,
    set_retain,
)


def edit_on_retain(context: Context, volume: Obj, change: Callable[[Obj], object] = lambda volume: None) -> Obj:
    """Set Retain along with another change, and believe only the reply."""

    def both(current: Obj) -> None:
        set_retain(current)
        change(current)

    reply = context.client.edit(PV, volume, both)
    if is_erased_on_release(reply):
        raise retain_did_not_hold(reply)
    return reply


def reserve_volume(
    context: Context,
    volume: Obj,
    claim: Ref,
    *,
    when: Callable[[Obj], bool],
    retain_anyway: bool = False,
    stays_released: bool = False,
) -> Obj:
    """Point a PV's claimRef at a PVC and set Retain, in one patch. Return the PV, or raise if either did not hold.

    A `claim` with a uid binds that very PVC; one without reserves the PV for the name. `when` is given the PV as it is
    just before the write, and says whether the claimRef is still to be written. It may raise, or add annotations to
    the patch. `retain_anyway` sets Retain even if it says no. `stays_released` is for a PVC that has gone, and whose
    successor is not to get the PV.
    """
    is_written = False

    def change(current: Obj) -> None:
        nonlocal is_written
        is_written = when(current)
        if is_written or retain_anyway:
            set_retain(current)
        if is_written:
            reserve(current, claim)
            if stays_released:
                keep_released(current)
            if not claim.uid:
                annotations_of(current).pop(CLAIM_TO_REPAIR, None)

    reply = context.client.edit(PV, volume, change)
    if (is_written or retain_anyway) and is_erased_on_release(reply):
        raise retain_did_not_hold(reply)
    if is_written and (reserved_for(reply) != claim or reserved_uid(reply) != claim.uid):
        raise LifeboatError(
            f"{Ref.of(PV, volume)} could not be reserved for {claim}: the server answered with another claimRef, so a "
            "mutating webhook or policy rewrites it. Exempt it from that webhook "
            "(`kubectl get mutatingwebhookconfigurations`), and run the same command again."
        )
    return reply


def retain_did_not_hold(volume: Obj) -> LifeboatError:
    """Return the error for a PV that came back from a Retain patch with another policy."""
    state = "Its claimRef has no uid, so it cannot be Released and its data is safe."
    if can_be_released(volume):
        state = "Its disk is erased if its PVC goes, so keep its pods running."
    return LifeboatError(
        f"Retain did not hold on {Ref.of(PV, volume)}: the server answered with the policy {policy_of(volume)}, so a "
        f"mutating webhook or policy rewrites it. {state} Exempt it from that webhook "
        "(`kubectl get mutatingwebhookconfigurations`), and run the same command again."
    )


def stamped(obj: Obj, now: float) -> Obj:
    annotations = {**annotations_of(obj), REBOUND_AT: format_time(now, "milliseconds")}
    return {**obj, "metadata": {**obj["metadata"], "annotations": annotations}}


def nudge(context: Context, claim: Obj) -> None:
    """Stamp a PVC, so that the binder and the scheduler look again now, not in up to 15 s and five minutes."""
    now = context.client.now()  # Once, so that a retry finds a write that took effect.
    context.client.edit(PVC, claim, lambda current: current.update(stamped(current, now)))
