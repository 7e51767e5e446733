"""Replace a volume object, keeping its disk. Pods that have it mounted do not notice."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable
from dataclasses import replace

from ..._engine.context import Context
from ..._engine.plan import Apply, Outcome
from ..._engine.recreate import create_or_find, rehearse
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.errors import NotFound
from ..._kube.kinds import PV
from ..._kube.objects import (
    Obj,
    Ref,
    annotations_of,
    drop_finalizers,
    finalizers_of,
    is_terminating,
    labels_of,
    phase_of,
    uid_of,
)
from ..._resources.volumes.manifests import has_same_source
from ..._resources.volumes.pairs import reserve, reserved_for
from ..._resources.volumes.retain import edit_on_retain, set_retain
from .goal import CHANGED_BY

SWAP_NEEDS = may("get create patch delete", PV)
_NOT_THE_DISK = ("claimRef", "persistentVolumeReclaimPolicy")
_PROTECTION = "kubernetes.io/pv-protection"
# How long controllers get to take their own finalizers off a volume that no claim holds.
_CONTROLLER_SECONDS = 5
# The longest that a webhook can keep a request waiting.
_ADMISSION_SECONDS = 30


class VolumeGone(LifeboatError):
    """A PV that a step works on is absent."""


def swap(context: Context, old: Obj | None, manifest: Obj, claim: Ref | None) -> None:
    """`manifest` must be in the journal. Without the claim's uid in the new volume, the claim would stay Lost."""
    manifest = copy.deepcopy(manifest)
    if claim:
        reserve(manifest, claim)
    if old:
        rehearse(context, PV, manifest)
    has_overtaken = old is not None and _remove(context, old)

    def created() -> Obj | None:
        found = create_or_find(context, PV, manifest)
        return None if uid_of(found) == uid_of(old) else found

    ref = Ref.of(PV, manifest)
    _adopt(context, context.wait(f"the old {ref} to go", created), manifest)
    if has_overtaken and _is_hit_by_a_late_patch(context, ref):
        _create_once_more(context, manifest, claim)


def despite_a_late_patch(apply: Apply, manifest: Obj, claim: Ref | None, context: Context) -> Outcome | None:
    """For what comes straight after a swap, when a controller's patch to the old PV can still delete the new one."""
    try:
        return apply(context)
    except VolumeGone:
        _create_once_more(context, manifest, claim)
        return apply(context)


def _create_once_more(context: Context, manifest: Obj, claim: Ref | None) -> None:
    context.report.notes.append(f"The new {Ref.of(PV, manifest)} was deleted at once, and was created once more.")
    swap(context, None, manifest, claim if claim is None or context.client.get_same(claim) else replace(claim, uid=""))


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


def _remove(context: Context, old: Obj) -> bool:
    """True if we took off a last finalizer whose controller may be doing the same."""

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
        is_held = phase_of(current) == "Bound" and _PROTECTION in finalizers_of(current)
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


def _adopt(context: Context, found: Obj, manifest: Obj) -> None:
    """A GitOps tool may have been quicker, and made the volume from its own manifest."""
    if not has_same_source(found, manifest):
        raise LifeboatError(
            "Something else created a different volume of this name meanwhile. The journal has the original, and its "
            "disk is untouched. Set the other one to Retain, delete it, and run the same command again."
        )

    def keep_its_claim(current: Obj) -> None:
        if reserved_for(current) is None and "claimRef" in manifest["spec"]:
            current["spec"]["claimRef"] = manifest["spec"]["claimRef"]

    edit_on_retain(context, found, keep_its_claim)
    if annotations_of(found).get(CHANGED_BY) != annotations_of(manifest).get(CHANGED_BY):
        raise LifeboatError(
            "Something else created it again from its own manifest, without the change. It is on Retain. "
            "Pause whatever applies it (Argo CD, Flux, an operator), then run the same command again."
        )
