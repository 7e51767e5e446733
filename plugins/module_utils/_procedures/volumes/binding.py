"""A disk under a PV, for a PVC: create the PV, point it at the PVC, create that PVC, and see the two Bound."""

from __future__ import annotations

import copy
import time
from dataclasses import dataclass, replace

from ..._claim_ref import is_kept_released
from ..._command import Command
from ..._engine.context import Context
from ..._engine.plan import Outcome
from ..._engine.recreate import create_or_find
from ..._errors import LifeboatError
from ..._kube.errors import AlreadyExists
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating, name_of, phase_of, uid_of
from ..._resources.volumes.manifests import has_same_source
from ..._resources.volumes.pairs import (
    CLAIM_TO_REPAIR,
    Pair,
    can_be_released,
    policy_of,
    reserve,
    reserved_for,
    reserved_uid,
    set_retain,
    volume_name_of,
)
from .writes import edit_on_retain, nudge, reserve_volume, retain_did_not_hold, stamped

_EXEMPT_IT = "Exempt it from the mutating webhook or policy that does so, and run the same command again."


class VolumeGone(LifeboatError):
    """A PV that a step works on is absent."""


@dataclass(frozen=True)
class Binding:
    """This disk, under this PV, reserved for or bound to this PVC."""

    # The PV's manifest, which names the disk.
    volume: Obj
    # With a uid, the PV is bound to that very PVC; without, it is reserved for the name. None keeps the manifest's.
    claim: Ref | None = None
    # For a user's own manifest: its reclaim policy stays, as long as no uid in the claimRef lets that policy act.
    keeps_policy: bool = False

    @property
    def volume_ref(self) -> Ref:
        return Ref.of(PV, self.volume)

    def manifest(self) -> Obj:
        """Return the PV as it is to be created."""
        manifest = copy.deepcopy(self.volume)
        if self.claim:
            reserve(manifest, self.claim)
        if can_be_released(manifest) or not self.keeps_policy:
            set_retain(manifest)
        return manifest


def create_volume(context: Context, binding: Binding, *, replaces: Obj | None = None, manager: str = "") -> Obj:
    """Create the binding's PV, or accept one of that name which is on the same disk, and return it.

    A PV that the server would give another disk, claimRef or policy is not created. `replaces` is a PV of that name
    which has just been deleted: its successor must not wait for a dry run, and is mended afterwards instead.
    With a `manager`, the PV is created by server-side apply, as that field manager.
    """
    manifest = binding.manifest()
    if replaces is None:
        _require_unaltered(context, manifest, manager)

    def created() -> Obj | None:
        if manager:
            return context.client.apply(PV, manifest, manager=manager)
        found = create_or_find(context, PV, manifest)
        return None if uid_of(found) == uid_of(replaces) else found

    return _mend(context, context.wait(f"the old {binding.volume_ref} to go", created), manifest)


def _require_unaltered(context: Context, manifest: Obj, manager: str) -> None:
    """Raise if a dry run shows that the server would change what keeps the PV's data safe."""
    try:
        if manager:
            reply = context.client.apply(PV, manifest, manager=manager, dry_run=True)
        else:
            reply = context.client.create(PV, manifest, dry_run=True)
    except AlreadyExists:
        return
    if policy_of(manifest) == "Retain" and policy_of(reply) != "Retain":
        cause = f"turns its policy into {policy_of(reply)}, which would erase the disk with its PVC"
    elif not has_same_source(reply, manifest):
        cause = "changes which disk it names"
    elif _is_for_another_claim(reply, manifest):
        cause = "changes its claimRef, so another PVC could get its data"
    else:
        return
    raise LifeboatError(f"PV {name_of(manifest)} was not created: the server {cause}. {_EXEMPT_IT}")


def _mend(context: Context, found: Obj, manifest: Obj) -> Obj:
    """Put back the Retain and the claimRef that a new PV lacks. A webhook may have acted, or GitOps been quicker."""
    if not has_same_source(found, manifest):
        raise LifeboatError(
            "Something else created a different volume of this name meanwhile. The disk that was meant is untouched. "
            "Set the other PV to Retain, delete it, and run the same command again."
        )
    claim, needs_retain = reserved_for(manifest), policy_of(manifest) == "Retain"
    if claim and is_kept_released(manifest):
        claim = replace(claim, uid="")  # With the uid of a PVC that has gone, the PV would be Released.
    if claim:
        found = reserve_volume(context, found, claim, when=lambda pv: not reserved_for(pv), retain_anyway=needs_retain)
    elif needs_retain:
        found = edit_on_retain(context, found)
    if needs_retain and policy_of(found) != "Retain":
        raise retain_did_not_hold(found)
    if is_terminating(found):
        raise LifeboatError(f"PV {name_of(found)} was deleted again meanwhile. Run the same command again.")
    if _is_for_another_claim(found, manifest):
        raise LifeboatError(
            f"Something else has given PV {name_of(found)} to {reserved_for(found)}, in place of {claim}. "
            "Pause whatever does so (a webhook, Argo CD, Flux, an operator), and run the same command again."
        )
    return found


def _is_for_another_claim(volume: Obj, manifest: Obj) -> bool:
    return reserved_for(manifest) is not None and reserved_for(volume) != reserved_for(manifest)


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
