"""Before the claims exist, give each a new disk made from a named set of snapshots."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial

from ..._cloud import choice, record
from ..._cloud.model import Disk, RestoreRequest, Snapshot
from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.letting_go import removing
from ..._engine.observation import Observation
from ..._engine.plan import Job, Outcome, Step
from ..._engine.report import Refusal
from ..._errors import LifeboatError
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, name_of
from ..._procedures.disks.marking import marking_steps
from ..._procedures.disks.restores import NoSnapshot, choose_snapshot, restore_step
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.selected_volumes import SelectedPVs, place_of
from ..._procedures.objects.teardown_record import unfinished_restores
from ..._procedures.volumes.binding import Binding
from ..._procedures.volumes.keeping import wait_until_offered
from ..._procedures.volumes.last_look import LastLook
from ..._procedures.volumes.replaced import REPLACED, keep_disk
from ..._procedures.volumes.swap import SWAP_NEEDS, despite_a_late_patch, swap
from ..._resources.disks.disks import Disks, DiskState
from ..._resources.disks.entries import FromSnapshotEntry
from ..._resources.disks.providers import is_scaffold
from ..._resources.volumes.giving import Handover
from ..._resources.volumes.manifests import volume_manifest
from ..._resources.volumes.pairs import Pair, policy_of, reserved_for, set_retain, volume_name_of


@dataclass
class Restores:
    jobs: list[Job] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    # The volume that each claim is to get.
    volumes: dict[Ref, Obj] = field(default_factory=dict)
    refusals: list[Refusal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class SnapshotPlanner:
    def __init__(self, seen: Observation, bundle: Bundle, disks: Disks, name: str) -> None:
        self._seen, self._bundle, self._disks, self._name = seen, bundle, disks, name
        self._restores = Restores()
        self._begun = {entry.subjects[0]: entry for entry in unfinished_restores(seen, bundle)}
        self._without: dict[Ref, str] = {}
        self._matched = False
        self._last_look = LastLook(seen, disks)

    def plan(self, pvs: SelectedPVs) -> Restores:
        """With no name, only what an interrupted run has begun is finished."""
        if not self._name and not self._begun:
            return self._restores
        spare = (pair for pair in pvs.pairs if not pair.claim and REPLACED in annotations_of(pair.volume))
        ours = {pair.claim_ref for pair in spare} | {p.claim_ref for p in pvs.pairs if is_scaffold(p.claim_ref)}
        pairs = {pair.claim_ref: pair for pair in pvs.pairs if pair.claim_ref and pair.claim_ref not in ours}
        self._disks.states(volume for _, volume in pvs.volumes())
        claims = list(dict.fromkeys([*self._begun, *(self._candidates(pairs) if self._name else ())]))
        for claim in claims:
            pair = pairs.get(claim) or Pair(None, claim)
            try:
                self._consider(
                    claim, pair, self._disks.to_restore(pair.volume) if pair.volume else None, len(claims) == 1
                )
            except LifeboatError as error:
                self._restores.refusals.append(Refusal(claim, str(error)))
        if not self._matched and not self._restores.refusals:
            cause = next(iter(self._without.values()), "The manifests have no claim that can have one.")
            self._restores.refusals.append(
                Refusal(self._bundle.ref, f"No claim has a snapshot {self._name!r}. {cause}")
            )
        self._restores.notes += [
            f"{claim} does not start from a snapshot. {why}" for claim, why in self._without.items()
        ]
        return self._restores

    def _candidates(self, known: Iterable[Ref]) -> list[Ref]:
        """The set may also hold claims that an operator will make in the manifests' namespaces."""
        inside = (claim for claim in self._recorded if claim.namespace in self._bundle.namespaces)
        return [*self._bundle.expected_claims(), *known, *inside]

    @cached_property
    def _recorded(self) -> list[Ref]:
        called = (s.record for s in self._disks.own_snapshots() if s.record and choice.is_called(s, self._name))
        return [Ref(PVC, *found.claim_name.split("/", 1)) for found in called if found.claim_name]

    def _consider(self, claim: Ref, pair: Pair, state: DiskState | None, alone: bool) -> None:
        if claim in self._begun:
            self._resume(claim, pair, self._begun[claim])
        elif state and state.status == "other":
            self._without[claim] = state.reason
        elif state and state.status == "unknown":
            raise LifeboatError(f"Its disk cannot be checked. {state.reason}")
        elif snapshot := self._snapshot(claim, state, alone):
            self._matched = True
            if volume_name_of(pair.claim):
                self._leave_in_use(claim, state, snapshot)
            else:
                self._begin(claim, pair, snapshot)

    def _snapshot(self, claim: Ref, state: DiskState | None, alone: bool) -> Snapshot | None:
        try:
            return choose_snapshot(self._disks, state, claim, self._name, alone=alone)
        except NoSnapshot as error:
            if state or claim in self._recorded:
                raise
            self._without[claim] = str(error)
            return None

    def _leave_in_use(self, claim: Ref, state: DiskState | None, snapshot: Snapshot) -> None:
        if not (state and state.disk and state.disk.came_from(snapshot)):
            restore = Command("restore", claims=claim.full_name, snapshot_name=self._name)
            raise LifeboatError(f"It is in use on another disk. Run teardown first, or replace its disk: {restore}")
        self._restores.notes.append(
            "Claims that are in use keep what was written since. To reset them, tear down first."
        )

    def _begin(self, claim: Ref, pair: Pair, snapshot: Snapshot) -> None:
        if pair.volume:
            volume = volume_manifest(self._seen, pair.volume)
        else:
            volume = _recorded_volume(snapshot)
            if self._seen.find(Ref.of(PV, volume)):
                raise LifeboatError(f"Its snapshot records the volume {name_of(volume)}, whose name is now taken.")
        entry = FromSnapshotEntry.new(
            claim,
            self._bundle.ref,
            name=self._name,
            snapshot_id=snapshot.id,
            volume=volume,
            replaces=bool(pair.volume),
            reason=f"{claim} was started from a snapshot. Before, it had the {place_of(volume)}.",
        )
        self._add(claim, entry, snapshot)

    def _resume(self, claim: Ref, pair: Pair, entry: Entry) -> None:
        self._matched = True
        begun = FromSnapshotEntry(entry)
        if self._name not in ("", begun.snapshot_name):
            raise LifeboatError(
                f"An earlier rebuild has begun to start it from {begun.snapshot_name!r}. "
                "Finish that one by leaving lifeboat_snapshot_name out, then tear down and rebuild."
            )
        if volume_name_of(pair.claim):
            self._restores.entries.append(entry)
            return
        found = self._disks.clouds.find(begun.snapshot_id, self._disks.locate(begun.volume))
        if not found:
            raise LifeboatError(f"Snapshot {begun.snapshot_id} has been deleted. Run teardown to give it up.")
        self._add(claim, entry, found[0])

    def _add(self, claim: Ref, entry: Entry, snapshot: Snapshot) -> None:
        begun = FromSnapshotEntry(entry)
        volume = begun.volume
        made: list[Disk] = []
        ref = Ref.of(PV, volume)
        restore = restore_step(self._disks, claim, RestoreRequest(snapshot, entry.id, volume=volume), made.append)
        detail = f"Put it on the new disk, reserved for claim {claim.full_name}"
        place = Step(
            "replace_volume", ref, detail, partial(self._place, claim, volume, made), SWAP_NEEDS, lets_go=removing(ref)
        )

        def handover() -> Handover:
            moved = self._disks.point_at(volume, made[0]) if made else volume
            return Handover(moved, claim, changes_disk=True, is_made=True)

        look = self._last_look.steps([handover])
        keep = self._keep_earlier_disk(claim, volume, snapshot) if begun.replaces else []
        tidy = self._disks.traits(snapshot.cloud).steps_after_restore(ref)
        left = [volume] if begun.replaces else []
        tidy += marking_steps(self._disks, volume, claim, self._restores.notes, left)
        self._restores.jobs.append(Job((claim, ref), [restore, *look, place, *keep, *tidy], [entry]))
        self._restores.entries.append(entry)
        self._restores.volumes[claim] = volume

    def _keep_earlier_disk(self, claim: Ref, volume: Obj, snapshot: Snapshot) -> list[Step]:
        """Tell where the PVC's earlier disk stays. One that only the cluster knows gets a PV, as in a restore."""
        if self._disks.traits(snapshot.cloud).chooses_zone:
            self._restores.notes.append(
                f"{claim}: its earlier {place_of(volume)} is kept, with no volume. It holds newer data than the "
                "snapshot, and deleting that disk erases it."
            )
            return []
        step, note = keep_disk(self._seen, volume, Ref(PVC, claim.namespace, claim.name))
        self._restores.notes.append(f"{note} It holds newer data than the snapshot.")
        return [step]

    def _place(self, claim: Ref, volume: Obj, made: list[Disk], context: Context) -> Outcome:
        ref, name = Ref.of(PV, volume), Ref(PVC, claim.namespace, claim.name)
        current = context.client.get(ref)
        binding = Binding(self._disks.point_at(volume, made[0]), name)
        is_placed = current is not None and self._disks.is_on(current, made[0].ref)
        if not is_placed:
            if current and (reserved_for(current) != name or volume_name_of(context.client.get(name))):
                raise LifeboatError("It has been claimed meanwhile, so it stays on its disk. Run teardown first.")
            swap(context, current, binding)
        despite_a_late_patch(lambda _: wait_until_offered(context, ref), binding, context)
        return Outcome(changed=not is_placed)


def _recorded_volume(snapshot: Snapshot) -> Obj:
    if not (snapshot.record and snapshot.record.volume):
        raise LifeboatError(f"Snapshot {snapshot.id} records no volume, and the claim has none to copy.")
    volume = copy.deepcopy(record.manifests(snapshot.record)[0])
    # Noting the recorded policy lets a teardown without keep_data erase the new disk in its turn.
    volume["spec"]["persistentVolumeReclaimPolicy"] = policy_of(snapshot.record.volume)
    set_retain(volume)
    return volume
