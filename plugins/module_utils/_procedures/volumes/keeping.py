"""Keep a volume whose claim goes: on Retain, reserved for that claim's name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.letting_go import removing
from ..._engine.observation import Observation
from ..._engine.plan import Job, Plan, Step
from ..._engine.report import Refusal
from ..._engine.typed_entry import Key, TypedEntry
from ..._engine.undo import LeftAsItIs, Undo
from ..._kube.access import may
from ..._kube.kinds import ATTACHMENT, PV
from ..._kube.objects import Obj, Ref, is_terminating, phase_of
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.manifests import volume_manifest
from ..._resources.volumes.pairs import Pair, policy_of, reserve, reserved_for, reserved_uid, volume_name_of
from ..objects.bundle import Bundle
from .attachments import wait_for_attachments
from .binding import Binding, VolumeGone, point, taken_name
from .swap import SWAP_NEEDS, despite_a_late_patch, swap

_DETACH_NEEDS = may("list", ATTACHMENT)


class OutliveEntry(TypedEntry):
    """A PV that was itself being deleted, and so vanishes with its PVC. `manifest` takes its place."""

    TYPE = "outlive_claim"
    manifest = Key[Obj]("object")

    @classmethod
    def new(cls, volume: Ref, selection: Ref, manifest: Obj) -> Entry:
        return Entry(cls.TYPE, (volume, selection), {"object": manifest})

    def undo(self) -> Undo:
        return LeftAsItIs("The new PV is all that names the disk. The way back from a teardown is rebuild.")


def keep_jobs(seen: Observation, bundle: Bundle, volumes: Iterable[tuple[Pair, Obj]]) -> Iterator[Job]:
    """To run once the claims are gone."""
    begun = {entry.subjects[0]: entry for entry in unfinished_keeps(seen, bundle)}
    for pair, volume in volumes:
        ref = Ref.of(PV, volume)
        claim = pair.claim_ref and replace(pair.claim_ref, uid="")
        if is_terminating(volume):
            if ref not in begun or begun[ref].subjects[0].uid != ref.uid:
                entry = _outlive_entry(seen, bundle, pair, volume)
                yield Job((ref,), [_recreate_step(entry)], [entry])
        elif claim and (pair.claim or reserved_uid(volume)):
            detail = f"Keep it, reserved for claim {claim.full_name}"
            step = Step("reserve", ref, detail, partial(_reserve, ref, claim), may("get patch", PV) + _DETACH_NEEDS)
            yield Job((ref,), [step])
    for ref, entry in begun.items():
        live = seen.find(ref)
        is_done = live is not None and Ref.of(PV, live).uid != ref.uid
        yield Job((ref,), [] if is_done else [_recreate_step(entry)], [entry])


def unfinished_keeps(seen: Observation, bundle: Bundle) -> list[Entry]:
    """Also those of a teardown that selected the same claims in another way."""

    def is_ours(entry: Entry) -> bool:
        claim = reserved_for(OutliveEntry(entry).manifest)
        has_claim = claim and (claim.namespace in bundle.namespaces or bundle.claim_spec(claim) is not None)
        return bool(has_claim) or bundle.ref in entry.subjects or entry.subjects[0] in bundle.items

    return list(filter(is_ours, seen.unfinished.entries(OutliveEntry.TYPE, "open")))


def catch_up(bundle: Bundle, seen: Observation, earlier: Iterable[Pair]) -> Plan:
    """Deletions go on while a run waits, and the volumes that were to be kept must still count.

    One that has vanished with its claim is journalled, so that this run or the next creates it again.
    """
    plan = Plan()
    for pair in earlier:
        if not (pair.volume and pair.is_marked):
            continue
        ref, claim = Ref.of(PV, pair.volume), seen.find(pair.claim_ref) if pair.claim_ref else None
        if pair.claim_ref and (other := volume_name_of(claim)) not in ("", ref.name):
            plan.refusals.append(Refusal(pair.claim_ref, taken_name(pair.claim_ref, other, ref)))
        elif seen.find(ref) is None and _leaves_its_disk(pair) and _is_unowned(seen, ref, claim):
            plan.entries.append(_outlive_entry(seen, bundle, pair, pair.volume))
    return plan


def _leaves_its_disk(pair: Pair) -> bool:
    """Any other volume may have gone because its disk was erased."""
    if pair.volume is None or not is_terminating(pair.volume):
        return False
    return not pair.is_released or policy_of(pair.volume) == "Retain"


def _is_unowned(seen: Observation, volume: Ref, claim: Obj | None) -> bool:
    """Neither an unfinished operation nor the repair of a Lost claim will create it."""
    entries = (
        entry for kind in (OutliveEntry.TYPE, RebindEntry.TYPE) for entry in seen.unfinished.entries(kind, "open")
    )
    return (claim is None or phase_of(claim) == "Pending") and all(entry.subjects[0] != volume for entry in entries)


def _outlive_entry(seen: Observation, bundle: Bundle, pair: Pair, volume: Obj) -> Entry:
    manifest = volume_manifest(seen, volume)
    if pair.claim_ref:
        reserve(manifest, replace(pair.claim_ref, uid=""))
    return OutliveEntry.new(Ref.of(PV, volume), bundle.ref, manifest)


def _recreate_step(entry: Entry) -> Step:
    ref, manifest = entry.subjects[0], OutliveEntry(entry).manifest
    claim = reserved_for(manifest)
    detail = "It was being deleted: create it again on its disk" + (f", for claim {claim.full_name}" if claim else "")
    return Step(
        "recreate_volume",
        ref,
        detail,
        partial(_recreate, ref, manifest),
        SWAP_NEEDS + _DETACH_NEEDS,
        lets_go=removing(ref),
    )


def _recreate(ref: Ref, manifest: Obj, context: Context) -> None:
    wait_for_attachments(context, ref.name, until_none=True)
    swap_and_offer(context, context.client.get_same(ref), Binding(manifest))


def swap_and_offer(context: Context, old: Obj | None, binding: Binding) -> None:
    """Create a PV for a PVC that is yet to come, in the place of `old` if there is one, and wait for the binder."""
    swap(context, old, binding)
    despite_a_late_patch(lambda _: wait_until_offered(context, binding.volume_ref), binding, context)


def _reserve(ref: Ref, claim: Ref, context: Context) -> None:
    point(context, ref, claim, is_repair=False)
    wait_until_offered(context, ref)
    if context.client.get(claim) is None:
        wait_for_attachments(context, ref.name, until_none=True)


def wait_until_offered(context: Context, ref: Ref) -> None:
    """Until the binder has seen the reservation, a new claim of that name could be given an empty volume."""

    def offered() -> bool:
        volume = context.client.get(ref)
        if volume is None:
            raise VolumeGone("The volume has gone meanwhile. Check that its disk still exists.")
        return phase_of(volume) == "Available" or (phase_of(volume) == "Bound" and bool(reserved_uid(volume)))

    context.wait(f"{ref} to be Available", offered, pace=0.25)
