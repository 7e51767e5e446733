"""Keep a volume whose claim goes: on Retain, reserved for that claim's name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from .._engine.context import Context
from .._engine.entry import Entry
from .._engine.plan import Job, Outcome, Step
from .._engine.report import Refusal
from .._engine.run import Observation
from .._errors import LifeboatError
from .._kube.access import may
from .._kube.kinds import ATTACHMENT, PV
from .._kube.objects import Obj, Ref, is_terminating, phase_of
from .._repair.binding import point
from .._repair.swap import SWAP_NEEDS, swap
from .._text import playbook_command
from .._volumes.attachments import wait_for_attachments
from .._volumes.copies import REBIND
from .._volumes.manifests import reserve, volume_manifest
from .._volumes.pairs import Pair, reserved_for, reserved_uid
from .bundle import Bundle

# A volume that was itself being deleted, and so vanishes with its claim. `object` takes its place.
OUTLIVE = "outlive_claim"
_DETACH_NEEDS = may("list", ATTACHMENT)


def keep_jobs(seen: Observation, bundle: Bundle, volumes: Iterable[tuple[Pair, Obj]]) -> Iterator[Job]:
    """To run once the claims are gone."""
    begun = {entry.subjects[0]: entry for entry in unfinished_keeps(seen, bundle)}
    for pair, volume in volumes:
        ref = Ref.of(PV, volume)
        claim = pair.claim_ref and replace(pair.claim_ref, uid="")
        if is_terminating(volume):
            if ref not in begun or begun[ref].subjects[0].uid != ref.uid:
                manifest = volume_manifest(seen, volume)
                if claim:
                    reserve(manifest, claim)
                entry = Entry(OUTLIVE, (ref, bundle.ref), {"object": manifest})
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
        claim = reserved_for(entry.data["object"])
        has_claim = claim and (claim.namespace in bundle.namespaces or bundle.claim_spec(claim) is not None)
        return bool(has_claim) or bundle.ref in entry.subjects or entry.subjects[0] in bundle.items

    return list(filter(is_ours, seen.unfinished.entries(OUTLIVE, "open")))


def gone_refusals(seen: Observation, earlier: Iterable[Pair]) -> list[Refusal]:
    """For volumes that were to be kept, and that went with their claims before a run could replace them."""
    ending = {pair.volume_ref for pair in earlier if pair.volume_ref and is_terminating(pair.volume)}
    if not (gone := {ref for ref in ending if seen.find(ref) is None}):
        return []
    gone -= {entry.subjects[0] for kind in (OUTLIVE, REBIND) for entry in seen.unfinished.entries(kind, "open")}
    detail = "It was being deleted, and has gone meanwhile. Its disk stays, but a rebuild would not find it."
    return [Refusal(ref, detail, playbook_command("recover", volumes=ref.name)) for ref in sorted(gone, key=str)]


def _recreate_step(entry: Entry) -> Step:
    ref, manifest = entry.subjects[0], entry.data["object"]
    claim = reserved_for(manifest)
    detail = "It was being deleted: create it again on its disk" + (f", for claim {claim.full_name}" if claim else "")
    return Step("recreate_volume", ref, detail, partial(_recreate, ref, manifest), SWAP_NEEDS + _DETACH_NEEDS)


def _recreate(ref: Ref, manifest: Obj, context: Context) -> None:
    wait_for_attachments(context, ref.name, until_none=True)
    swap(context, context.client.get_same(ref), manifest, None)
    wait_until_offered(context, ref)


def _reserve(ref: Ref, claim: Ref, context: Context) -> Outcome:
    changed = point(context, ref, claim)
    wait_until_offered(context, ref)
    if context.client.get(claim) is None:
        wait_for_attachments(context, ref.name, until_none=True)
    return Outcome(changed=changed)


def wait_until_offered(context: Context, ref: Ref) -> None:
    """Until the binder has seen the reservation, a new claim of that name could be given an empty volume."""

    def offered() -> bool:
        volume = context.client.get(ref)
        if volume is None:
            raise LifeboatError("The volume has gone meanwhile. Check that its disk still exists.")
        return phase_of(volume) == "Available" or (phase_of(volume) == "Bound" and bool(reserved_uid(volume)))

    context.wait(f"{ref} to be Available", offered, pace=0.25)
