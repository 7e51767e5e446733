"""Replace a volume object, keeping its disk. Pods that have it mounted do not notice."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from ..._engine.context import Context
from ..._engine.plan import Apply, Outcome
from ..._engine.recreate import rehearse
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.errors import NotFound
from ..._kube.kinds import PV
from ..._kube.objects import (
    PV_PROTECTION,
    Obj,
    Ref,
    annotations_of,
    drop_finalizers,
    finalizers_of,
    is_terminating,
    labels_of,
    phase_of,
)
from ..._resources.volumes.copies import CHANGED_BY
from ..._resources.volumes.pairs import reserved_for, set_retain
from .binding import Binding, VolumeGone, create_volume

SWAP_NEEDS = may("get create patch delete", PV)
_NOT_THE_DISK = ("claimRef", "persistentVolumeReclaimPolicy")
# How long controllers get to take their own finalizers off a volume that no claim holds.
_CONTROLLER_SECONDS = 5
# The longest that a webhook can keep a request waiting.
_ADMISSION_SECONDS = 30


def swap(context: Context, old: Obj | None, binding: Binding) -> None:
    """Put the binding's PV in the place of `old`, which may have gone already. The journal must have that PV.

    A live PVC stays Lost unless the binding has its uid.
    """
    has_overtaken = False
    if old:
        rehearse(context, PV, binding.manifest())
        has_overtaken = remove_volume(context, old)
    created = create_volume(context, binding, replaces=old)
    if annotations_of(created).get(CHANGED_BY) != annotations_of(binding.volume).get(CHANGED_BY):
        raise LifeboatError(
            "Something else created it again from its own manifest, without the change. It is on Retain. "
            "Pause whatever applies it (Argo CD, Flux, an operator), then run the same command again."
        )
    if has_overtaken and _is_hit_by_a_late_patch(context, binding.volume_ref):
        _create_once_more(context, binding)


def despite_a_late_patch(apply: Apply, binding: Binding, context: Context) -> Outcome | None:
    """Run the step that follows a swap, and create the PV once more if a late patch to the old one has deleted it."""
    try:
        return apply(context)
    except VolumeGone:
        _create_once_more(context, binding)
        return apply(context)


def _create_once_more(context: Context, binding: Binding) -> None:
    context.report.notes.append(f"The new {binding.volume_ref} was deleted at once, and was created once more.")
    if binding.claim and context.client.get_same(binding.claim) is None:
        binding = replace(binding, claim=replace(binding.claim, uid=""))
    swap(context, None, binding)


def _is_hit_by_a_late_patch(context: Context, ref: Ref) -> bool:
    try:
        limit = min(_ADMISSION_SECONDS, context.timeout)
        return context.wait(f"late patches to the old {ref} to end", lambda: not context.client.get(ref), limit, 0.25)
    except TimedOut:
        return False


def change_in_place(manifest: Obj, volume: Obj) -> None:
    """Give the volume the manifest's affinity and labels."""
    if "nodeAffinity" in manifest["spec"]:
        volume["spec"]["nodeAffinity"] = manifest["spec"]["nodeAffinity"]
    volume["metadata"]["labels"] = labels_of(manifest)
    volume["metadata"].setdefault("annotations", {})[CHANGED_BY] = annotations_of(manifest)[CHANGED_BY]


def essence(volume: Obj) -> Obj:
    return {key: value for key, value in volume["spec"].items() if key not in _NOT_THE_DISK}


def remove_volume(context: Context, old: Obj) -> bool:
    """Delete the PV, as the first half of a swap. The journal must have its successor.

    Return True if we took off a last finalizer whose controller may be doing the same.
    """

    def check(current: Obj) -> None:
        if essence(current) != essence(old) or reserved_for(current) != reserved_for(old):
            raise LifeboatError("It changed while the repair was being prepared. Run the same command again.")

    # On a live volume the controller would put its finalizer straight back, so the deletion comes first.
    marked: Obj | None = old
    if not is_terminating(old):
        context.client.delete(PV, old, check=check)
        marked = context.client.get_same(Ref.of(PV, old))
    return marked is not None and _let_go(context, marked, check)


def _let_go(context: Context, marked: Obj, check: Callable[[Obj], None]) -> bool:
    """A patch that removes the last finalizer deletes by name, whatever uid it gives.

    If ours overtook a controller's, that one could delete the new volume. So controllers go first, unless a claim
    keeps them waiting.
    """
    ref, deadline = Ref.of(PV, marked), time.monotonic() + _CONTROLLER_SECONDS
    volume, is_our_turn, has_overtaken = marked, False, False

    def strip(current: Obj) -> None:
        nonlocal is_our_turn, has_overtaken
        is_held = phase_of(current) == "Bound" and PV_PROTECTION in finalizers_of(current)
        is_our_turn = is_held or time.monotonic() > deadline
        if is_our_turn:
            check(current)
            has_overtaken = not is_held and len(finalizers_of(current)) == 1
            drop_finalizers(current)
        else:
            set_retain(current)  # A GitOps tool may put Delete back while we wait.

    def gone() -> bool:
        nonlocal volume
        try:
            context.client.edit(PV, volume, strip)
        except NotFound:
            return True
        if is_our_turn or (current := context.client.get_same(ref)) is None:
            return True
        volume = current
        return False

    context.wait(f"the old {ref} to go", gone, _CONTROLLER_SECONDS + context.timeout, pace=0.25)
    return has_overtaken
