"""Reserve a volume, create its claim, and see the two bound."""

from __future__ import annotations

import time
from dataclasses import replace

from ..._claim_ref import is_kept_released
from ..._command import Command
from ..._engine.context import Context
from ..._engine.plan import Outcome
from ..._engine.recreate import create_or_find
from ..._errors import LifeboatError
from ..._kube.kinds import PVC
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating, phase_of, uid_of
from ..._resources.volumes.nudge import nudge, stamped
from ..._resources.volumes.pairs import CLAIM_TO_REPAIR, Pair, reserved_for, reserved_uid, volume_name_of
from ..._resources.volumes.retain import reserve_volume
from .swap import VolumeGone


def point(context: Context, volume_ref: Ref, claim: Ref, *, is_repair: bool = True) -> bool:
    """Give a PV to a PVC, unless it is bound to another. Return whether the PV was changed.

    A `claim` with no uid reserves the PV for that name.
    The claimRef is never emptied: any PVC in the cluster could then take the PV.
    """
    volume = _present(volume_ref, context.client.get(volume_ref))

    def is_due(current: Obj) -> bool:
        annotations_of(current).pop(CLAIM_TO_REPAIR, None)
        owner = reserved_for(current)
        holder = context.client.get(owner) if owner else None
        if holder and volume_name_of(holder) == volume_ref.name and uid_of(holder) == reserved_uid(current):
            if owner == claim:
                return False
            raise LifeboatError(f"{volume_ref} is now bound to {owner}, and stays so.")
        if owner == claim and reserved_uid(current) == claim.uid and not is_kept_released(current):
            return False
        if is_repair:
            current.update(stamped(current, context.client.now()))
        return True

    return reserve_volume(context, volume, claim, when=is_due) is not volume


def bind(volume_ref: Ref, target: Ref, manifest: Obj | None, context: Context) -> Outcome:
    """Give the volume to the claim of that name, creating the claim from `manifest` if there is none."""
    claim = context.client.get(target)
    created = claim is None
    if claim is None:
        if manifest is None:
            again = Command("recover", volumes=volume_ref.name)
            raise LifeboatError(f"The claim has gone meanwhile. Its volume is on Retain. Next: {again}")
        point(context, volume_ref, replace(target, uid=""))
        claim = create_or_find(context, PVC, manifest)
    _require_own(claim, volume_ref)
    return Outcome(changed=point(context, volume_ref, Ref.of(PVC, claim)) or created)


def wait_until_gone(claim: Ref, context: Context) -> None:
    """By uid: a controller may already have made another claim of that name."""
    context.wait(f"the old {claim} to go", lambda: context.client.get_same(claim) is None, pace=0.2)


def verify(volume_ref: Ref, target: Ref, context: Context, *, may_be_terminating: bool = False) -> None:
    """Read both objects back until each names the other and both are Bound."""
    state, next_nudge, pause = "", 0.0, 1.0

    def bound() -> bool:
        nonlocal state, next_nudge, pause
        volume = _present(volume_ref, context.watch.get(context.client, volume_ref))
        state = f"the volume is {phase_of(volume)}"
        if phase_of(volume) == "Pending":
            return False  # The binder has not seen it yet, so it could still mark the claim Lost.
        may_lag, claim = context.watch.may_lag(target, volume_ref, volume), context.watch.get(context.client, target)
        if may_lag and phase_of(claim) == "Bound" and not next_nudge:
            claim = context.client.get(target)  # The watch may not have told yet that it was Lost.
        if claim is None and may_be_terminating:
            return True
        if claim is None or is_terminating(volume) or (is_terminating(claim) and not may_be_terminating):
            raise LifeboatError("The volume or its claim was deleted again meanwhile. Run the same command again.")
        _require_own(claim, volume_ref)
        pair = Pair(volume_ref, target, volume, claim)
        if pair.is_bound or (may_be_terminating and is_terminating(claim) and pair.is_unbound):
            return True
        state += f", the claim is {phase_of(claim)}"
        if time.monotonic() >= next_nudge:
            nudge(context, claim)
            next_nudge, pause = time.monotonic() + pause, pause * 2
        return False

    context.wait(lambda: f"{target} to bind ({state})", bound)


def _present(ref: Ref, volume: Obj | None) -> Obj:
    if volume is None:
        raise VolumeGone(f"{ref} has gone meanwhile. The journal has it: run the same command again.")
    return volume


def _require_own(claim: Obj, volume_ref: Ref) -> None:
    if volume_name_of(claim) not in ("", volume_ref.name):
        raise LifeboatError(taken_name(Ref.of(PVC, claim), volume_name_of(claim), volume_ref))


def taken_name(claim: Ref, other_volume: str, volume: Ref) -> str:
    rename = Command("recover", volumes=volume.name, to_claim=f"{claim.full_name}-rescued")
    back = Command("recover", volumes=volume.name, allow_replace=True, allow_downtime=True)
    return (
        f"A newer {claim} is bound to another volume, {other_volume}. The old data is on {volume.name}. "
        f"Either put it back under the claim, which keeps the newer disk too ({back}), "
        f"or give it another name ({rename})."
    )
