"""PVs that the last teardown kept, and that have gone since. Without them, their PVCs would start empty."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

from ..._command import Command
from ..._engine.observation import Observation
from ..._engine.plan import Job, Step
from ..._engine.report import Refusal
from ..._kube.access import may
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref, is_terminating, name_of
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.selected_volumes import place_of
from ..._procedures.objects.teardown_record import TeardownRecord
from ..._procedures.volumes.binding import Binding
from ..._procedures.volumes.keeping import swap_and_offer, unfinished_keeps
from ..._resources.checkpoints.teardown_entry import TeardownEntry
from ..._resources.volumes.copies import RebindEntry, RetainEntry, copies_in
from ..._resources.volumes.manifests import volume_manifest
from ..._resources.volumes.pairs import reserve, reserved_for, volume_name_of

_WAY_PAST = (
    "Create a PV for it, on Retain and with a claimRef to this PVC's name, and run again. "
    "To start the PVC empty instead, add -e lifeboat_force=true."
)


@dataclass
class LostVolumes:
    jobs: list[Job] = field(default_factory=list)
    # By PVC, the PV that it is to get.
    volumes: dict[Ref, Obj] = field(default_factory=dict)
    refusals: list[Refusal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan_lost_volumes(
    seen: Observation, bundle: Bundle, record: TeardownRecord, served: set[Ref], *, force: bool
) -> LostVolumes:
    """`served` are the PVCs that have a PV to get back, or a snapshot."""
    lost = LostVolumes()
    promised = {entry.subjects[0] for entry in unfinished_keeps(seen, bundle)}
    by_place = {place_of(volume): volume for volume in seen.list(PV)} if record.kept else {}
    for name, claim in record.kept.items():
        ref = Ref(PV, "", name)
        if claim is None or seen.find(ref) or ref in bundle.items or ref in promised:
            continue
        manifest = _copy(seen, ref, record.places.get(name))
        place = place_of(manifest) if manifest else record.places.get(name, "disk that it had")
        successor = by_place.get(place)
        if successor and _goes_to(seen, bundle, successor, claim):
            continue
        had = f"PV {name}, which the teardown kept, has been deleted since. The data is on the {place}"
        if force or claim in served or volume_name_of(seen.find(claim)):
            lost.notes.append(f"{claim} does not get its earlier data back: {had}.")
        elif manifest:
            reserve(manifest, claim)
            detail = f"It was deleted after the teardown: create it again on the {place}, for claim {claim.full_name}"
            create = partial(swap_and_offer, old=None, binding=Binding(manifest))
            step = Step("create_volume", ref, detail, create, may("get create patch", PV))
            lost.jobs.append(Job((ref,), [step]))
            lost.volumes[claim] = manifest
        else:
            lost.refusals.append(
                Refusal(claim, f"It would start empty: {had}, and the journal has no copy.", _WAY_PAST)
            )
    for claim, name in _vanished(seen, bundle, served | lost.volumes.keys()).items():
        if Ref(PV, "", name) in promised or name in record.volumes:
            continue
        had = f"its PV {name} was being deleted, and has gone since. The disk was on Retain, and the journal has a copy"
        if force:
            lost.notes.append(f"{claim} does not get its earlier data back: {had}.")
        else:
            way_past = (
                f"Bring it back, and run again: `{Command('recover', volumes=name)}`. "
                "To start the PVC empty instead, add -e lifeboat_force=true."
            )
            lost.refusals.append(Refusal(claim, f"It would start empty: {had}.", way_past))
    return lost


def _vanished(seen: Observation, bundle: Bundle, served: set[Ref]) -> dict[Ref, str]:
    """Return the absent PVCs whose PV a run made safe while it was Terminating, each with that PV's name."""
    absent = {claim for claim in bundle.expected_claims() if claim not in served and seen.find(claim) is None}
    last: dict[Ref, Obj | None] = {}
    for operation in seen.history.operations if absent else ():
        for retained in RetainEntry.among(operation.entries):
            if (claim := reserved_for(retained.volume)) in absent and claim:
                last[claim] = retained.volume
        # A repair or a teardown has dealt with these PVCs since.
        for entry in operation.entries:
            if entry.type == RebindEntry.TYPE:
                last |= dict.fromkeys(absent.intersection(entry.subjects))
            elif entry.type == TeardownEntry.TYPE:
                names = {name for name, _ in TeardownEntry(entry).volumes.values()}
                last |= {claim: None for claim in absent if claim.full_name in names}
    vanished = {}
    for claim, volume in last.items():
        if volume and is_terminating(volume):
            ref = Ref.of(PV, volume)
            if ref not in bundle.items and seen.find(ref) is None:
                vanished[claim] = ref.name
    return vanished


def _goes_to(seen: Observation, bundle: Bundle, volume: Obj, claim: Ref) -> bool:
    """Whether a PV that has taken the disk over is for the same PVC."""
    named = (volume_name_of(seen.find(claim)), (bundle.claim_spec(claim) or {}).get("volumeName"))
    return reserved_for(volume) == claim or name_of(volume) in named


def _copy(seen: Observation, ref: Ref, place: str | None) -> Obj | None:
    copies = (copy.volume for copy in copies_in(seen.history) if name_of(copy.volume) == ref.name)
    return next((volume_manifest(seen, volume) for volume in copies if place in (None, place_of(volume))), None)
