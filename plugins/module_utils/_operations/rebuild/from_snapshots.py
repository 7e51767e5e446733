"""Before the claims exist, give each a new disk made from the snapshots of a named checkpoint."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from ..._cloud import record
from ..._cloud.handles import RESTORED_FROM
from ..._cloud.model import Disk, RestoreRequest, Snapshot
from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.letting_go import removing
from ..._engine.observation import Observation
from ..._engine.plan import Job, Outcome, Step
from ..._engine.report import Refusal
from ..._errors import LifeboatError
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, name_of
from ..._procedures.disks.marking import marking_steps
from ..._procedures.disks.refills import Refill
from ..._procedures.disks.restores import choose_snapshot, restore_step
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.releases import called_among
from ..._procedures.objects.selected_volumes import SelectedPVs, place_of
from ..._procedures.objects.teardown_record import unfinished_restores
from ..._procedures.volumes.binding import Binding
from ..._procedures.volumes.goal import RESTORED_AT
from ..._procedures.volumes.keeping import wait_until_offered
from ..._procedures.volumes.last_look import LastLook
from ..._procedures.volumes.left_disk import left_disk_jobs
from ..._procedures.volumes.replaced import keep_disk
from ..._procedures.volumes.swap import SWAP_NEEDS, despite_a_late_patch, swap
from ..._resources.checkpoints.catalog import catalog_of
from ..._resources.checkpoints.choice import Wish
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.checkpoints.whole import Application, Chosen, NoCheckpoint, choose_checkpoint
from ..._resources.disks.disks import Disks, DiskState
from ..._resources.disks.entries import FromSnapshotEntry
from ..._resources.disks.providers import is_scaffold
from ..._resources.volumes.copies import CHANGED_BY
from ..._resources.volumes.giving import Handover
from ..._resources.volumes.manifests import free_volume_name, volume_manifest
from ..._resources.volumes.pairs import Pair, policy_of, reserved_for, set_retain, volume_name_of
from ..._resources.volumes.sharing import FILLED_BY, filling_of, is_same_disk
from ..._resources.volumes.sizes import Size, request_of
from ..._resources.workloads.templates import WORKLOAD_KINDS, claims_among, ordinal_of
from ..._text import listed
from .identity import Identity
from .operator_claims import OperatorClaims
from .refilling import refilling_steps


@dataclass
class Restores:
    jobs: list[Job] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    # The volume that each claim is to get.
    volumes: dict[Ref, Obj] = field(default_factory=dict)
    # Each of those PVCs as its snapshot records it.
    claims: dict[Ref, Obj | None] = field(default_factory=dict)
    # By namespace, the checkpoint that its disks are made from.
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    # The kept PVs that are to get another disk, by their PVCs.
    replaced: dict[Ref, Obj] = field(default_factory=dict)
    # The PVCs that an earlier run has started from these snapshots. They keep what was written since.
    in_use: set[Ref] = field(default_factory=set)
    refusals: list[Refusal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class SnapshotPlanner:
    def __init__(
        self,
        seen: Observation,
        bundle: Bundle,
        disks: Disks,
        store: CheckpointStore,
        wish: Wish,
        operator_claims: OperatorClaims,
    ) -> None:
        self._operator_claims = operator_claims
        self._seen, self._bundle, self._disks, self._store = seen, bundle, disks, store
        self._wish, self._name = wish, wish.name
        self._restores = Restores()
        self._begun = {entry.subjects[0]: entry for entry in unfinished_restores(seen, bundle)}
        # By namespace, its checkpoint, or why it has none.
        self._chosen: dict[str, Chosen] = {}
        self._why_none: dict[str, str] = {}
        self._without: dict[Ref, str] = {}
        self._matched: set[Ref] = set()
        self._last_look = LastLook(seen, disks)

    def plan(self, pvs: SelectedPVs) -> Restores:
        """With no name, only what an interrupted run has begun is finished."""
        if not self._name and not self._begun:
            return self._restores
        pairs = {pair.claim_ref: pair for pair in pvs.pairs if pair.claim_ref and not is_scaffold(pair.claim_ref)}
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
        self._restores.refusals += self._mixed_pods(pairs)
        if not self._matched and not self._restores.refusals:
            cause = next(iter(self._without.values()), "The manifests have no PVC that can have one.")
            self._restores.refusals.append(Refusal(self._bundle.ref, f"No PVC has a snapshot {self._name!r}. {cause}"))
        self._restores.notes += [
            f"{claim} does not start from a snapshot. {why}" for claim, why in self._without.items()
        ]
        return self._restores

    def _candidates(self, pairs: dict[Ref, Pair]) -> list[Ref]:
        """Choose each namespace's checkpoint. It may also hold PVCs that an operator will make in those of the set."""
        claims = list(dict.fromkeys([*self._bundle.expected_claims(), *pairs]))
        homes = {ref.namespace for ref in self._bundle.items if ref.kind.is_custom} - {""}
        for name in sorted({claim.namespace for claim in claims} | self._bundle.namespaces | homes):
            own = [claim.name for claim in claims if claim.namespace == name]
            try:
                self._chosen[name] = chosen = self._choose(name, own, pairs)
            except NoCheckpoint as error:
                self._why_none[name] = str(error)
                continue
            claims += map(chosen.checkpoint.claim_ref, self._unlisted_in(chosen.checkpoint))
        return claims

    def _unlisted_in(self, checkpoint: Checkpoint) -> list[str]:
        """Return the names of its PVCs with snapshots that come back although no manifest may name them."""
        if checkpoint.namespace.name in self._bundle.namespaces:
            return list(checkpoint.snapshots)
        return [name for name in self._operator_claims.claims_in(checkpoint) if name in checkpoint.snapshots]

    def _choose(self, name: str, claims: list[str], pairs: dict[Ref, Pair]) -> Chosen:
        checkpoints, wish = self._checkpoints_of(name), self._wish
        called = called_among(checkpoints, wish)
        if called and not wish.among(checkpoints):
            wish = Wish(called[0].id)
        claims = [*claims, *(claim for checkpoint in called for claim in self._unlisted_in(checkpoint))]
        volumes = {claim.name: pair.volume for claim, pair in pairs.items() if claim.namespace == name and pair.volume}
        identity, namespace = Identity(self._seen, self._bundle), self._seen.get(Ref(NAMESPACE, "", name))
        application = Application(namespace, volumes, identity.lives(name, checkpoints), identity.could_be)
        return choose_checkpoint(self._disks, checkpoints, wish, application, [[claim] for claim in set(claims)])

    def _checkpoints_of(self, namespace: str) -> list[Checkpoint]:
        catalog = catalog_of(namespace, self._store.every(namespace), self._disks.own_snapshots())
        return [checkpoint for checkpoint in catalog.checkpoints if checkpoint.is_complete]

    def _consider(self, claim: Ref, pair: Pair, state: DiskState | None, alone: bool) -> None:
        if claim in self._begun:
            self._resume(claim, pair, self._begun[claim])
        elif state and state.status == "other":
            self._without[claim] = state.reason
        elif state and state.status == "unknown":
            raise LifeboatError(f"Its disk cannot be checked. {state.reason}")
        elif snapshot := self._snapshot(claim, state, alone):
            self._matched.add(claim)
            if volume_name_of(pair.claim):
                self._leave_in_use(claim, state, snapshot)
            else:
                self._begin(claim, pair, snapshot)

    def _snapshot(self, claim: Ref, state: DiskState | None, alone: bool) -> Snapshot | None:
        """Return its snapshot, or None if it may start empty. A lone PVC can be given any snapshot by its ID."""
        chosen = self._chosen.get(claim.namespace)
        if chosen and claim.name in chosen.snapshots:
            return chosen.snapshots[claim.name]
        if chosen is None and alone and self._disks.clouds.cloud_of_snapshot_id(self._name):
            return choose_snapshot(self._disks, state, claim, self._name, alone=True)
        if chosen is None:
            cause = self._why_none[claim.namespace]
        else:
            cause = f"There is no usable snapshot of it in {chosen.checkpoint}."
        if state or (chosen and claim.name in chosen.checkpoint.snapshots):
            raise LifeboatError(cause)
        self._without[claim] = cause
        return None

    def _mixed_pods(self, pairs: dict[Ref, Pair]) -> Iterator[Refusal]:
        """Refuse a PVC that is newer than the checkpoint, and would start empty beside a pod's restored disks."""
        for claim in self._without:
            chosen, pair = self._chosen.get(claim.namespace), pairs.get(claim)
            if chosen is None or chosen.checkpoint.member(claim.name) or (pair and pair.volume):
                continue
            if beside := sorted(each.name for each in self._matched if self._share_a_pod(claim, each)):
                detail = (
                    f"It is not in {chosen.checkpoint}, and its pod also has {listed(beside)}. A pod's disks come back "
                    "together or not at all."
                )
                yield Refusal(claim, detail, "Name a later checkpoint, or use the manifests of that time.")

    def _share_a_pod(self, one: Ref, other: Ref) -> bool:
        names = {one.name, other.name}
        for item in self._bundle.of_kind(*WORKLOAD_KINDS):
            if item.ref.namespace == one.namespace == other.namespace:
                replicas = {ordinal_of(name, item.manifest) for name in names} - {None}
                if claims_among(names, item.ref.kind, item.manifest) == names and len(replicas) < 2:
                    return True
        return False

    def _leave_in_use(self, claim: Ref, state: DiskState | None, snapshot: Snapshot) -> None:
        if not (state and state.disk and state.disk.came_from(snapshot)):
            restore = Command("restore", claims=claim.full_name, snapshot_name=self._name)
            raise LifeboatError(f"It is in use on another disk. Run teardown first, or replace its disk: {restore}")
        self._restores.in_use.add(claim)
        self._restores.notes.append(
            "Claims that are in use keep what was written since. To reset them, tear down first."
        )

    def _begin(self, claim: Ref, pair: Pair, snapshot: Snapshot) -> None:
        if pair.volume:
            volume = volume_manifest(self._seen, pair.volume)
        else:
            volume = _recorded_volume(snapshot)
            recorded, capacity = name_of(volume), volume["spec"]["capacity"]
            asked = request_of({"spec": self._bundle.claim_spec(claim) or {}})
            if asked > Size.of(capacity["storage"]):  # It has grown since the snapshot.
                capacity["storage"] = str(asked)
            volume["metadata"]["name"] = free_volume_name(self._seen, recorded)
            if name_of(volume) != recorded:
                self._restores.notes.append(f"{claim} gets PV {name_of(volume)}. PV {recorded} stays as it is.")
        _note_origin(volume, snapshot)
        entry = FromSnapshotEntry.new(
            claim,
            self._bundle.ref,
            name=self._name,
            snapshot_id=snapshot.id,
            volume=volume,
            replaces=bool(pair.volume),
            reason=f"{claim} was started from a snapshot. Before, it had the {place_of(volume)}.",
        )
        if chosen := self._chosen.get(claim.namespace):
            FromSnapshotEntry(entry).checkpoint = chosen.checkpoint.id
            self._restores.checkpoints[claim.namespace] = chosen.checkpoint
        if pair.volume:
            self._restores.replaced[claim] = pair.volume
        self._add(claim, entry, snapshot, pair)

    def _resume(self, claim: Ref, pair: Pair, entry: Entry) -> None:
        self._matched.add(claim)
        begun = FromSnapshotEntry(entry)
        if self._name not in ("", begun.snapshot_name):
            raise LifeboatError(
                f"An earlier rebuild has begun to start it from {begun.snapshot_name!r}. "
                "Finish that one by leaving lifeboat_snapshot_name out, then tear down and rebuild."
            )
        for checkpoint in self._checkpoints_of(claim.namespace) if begun.checkpoint else ():
            if checkpoint.id == begun.checkpoint:
                self._restores.checkpoints[claim.namespace] = checkpoint
        if volume_name_of(pair.claim):
            if pair.volume and not _is_restored(pair.volume, begun):
                raise LifeboatError(
                    f"It was bound to another disk before a rebuild could start it from {begun.snapshot_name!r}. "
                    "Run teardown, and then rebuild with that name again."
                )
            self._restores.jobs += left_disk_jobs(self._seen, self._disks, entry, self._restores.notes)
            self._restores.entries.append(entry)
            return
        found = self._disks.clouds.find(begun.snapshot_id, self._disks.locate(begun.volume))
        if not found:
            raise LifeboatError(f"Snapshot {begun.snapshot_id} has been deleted. Run teardown to give it up.")
        self._add(claim, entry, found[0], pair)

    def _add(self, claim: Ref, entry: Entry, snapshot: Snapshot, pair: Pair) -> None:
        begun = FromSnapshotEntry(entry)
        volume, recorded = begun.volume, snapshot.record
        present = pair.volume or copy.deepcopy(volume)
        refill = Refill.plan(self._seen, self._disks, snapshot, present, None, entry.id, keeps=not begun.is_overwritten)
        steps = self._refilling_steps(claim, entry, refill) if refill else self._new_disk_steps(claim, entry, snapshot)
        self._restores.jobs.append(Job((claim, Ref.of(PV, volume)), steps, [entry]))
        self._restores.entries.append(entry)
        self._restores.volumes[claim] = volume
        self._restores.claims[claim] = record.manifests(recorded)[1] if recorded and recorded.volume else None

    def _refilling_steps(self, claim: Ref, entry: Entry, refill: Refill) -> list[Step]:
        begun = FromSnapshotEntry(entry)
        refill.mark(begun.volume)
        if _is_restored(refill.volume, begun) and self._seen.find(refill.ref):
            return []
        look = self._last_look.steps_for([Handover(begun.volume, claim, changes_disk=True, is_made=True)])
        return refilling_steps(refill, claim, entry, look)

    def _new_disk_steps(self, claim: Ref, entry: Entry, snapshot: Snapshot) -> list[Step]:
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
        return [restore, *look, place, *keep, *tidy]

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


def _is_restored(volume: Obj, begun: FromSnapshotEntry) -> bool:
    """Tell whether this is the entry's PV, and no longer has the disk or the files that it had."""
    is_refilled = begun.is_overwritten and annotations_of(volume).get(FILLED_BY) == filling_of(begun.volume)
    return name_of(volume) == name_of(begun.volume) and (is_refilled or not is_same_disk(volume, begun.volume))


def _note_origin(volume: Obj, snapshot: Snapshot) -> None:
    """Tie the PV to the snapshot's checkpoint, and drop what an earlier restore has noted of its former disk."""
    annotations = volume["metadata"].setdefault("annotations", {})
    annotations[RESTORED_FROM] = snapshot.id
    for key in (RESTORED_AT, CHANGED_BY):
        annotations.pop(key, None)


def _recorded_volume(snapshot: Snapshot) -> Obj:
    if not (snapshot.record and snapshot.record.volume):
        raise LifeboatError(f"Snapshot {snapshot.id} records no volume, and the claim has none to copy.")
    volume = copy.deepcopy(record.manifests(snapshot.record)[0])
    # Noting the recorded policy lets a teardown without keep_data erase the new disk in its turn.
    volume["spec"]["persistentVolumeReclaimPolicy"] = policy_of(snapshot.record.volume)
    set_retain(volume)
    return volume
