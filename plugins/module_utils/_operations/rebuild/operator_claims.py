"""The PVCs that are in no manifest, since an operator made them. They come back before its resource does."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._engine.plan import Outcome, Step
from ..._engine.report import Refusal
from ..._kube.access import may
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, is_terminating, labels_of, name_of, owners_of, uid_of
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.restore import create, create_step
from ..._procedures.objects.selected_volumes import set_aside_from
from ..._procedures.objects.teardown_record import TeardownRecord, entries_of_last_teardown
from ..._procedures.volumes.binding import point
from ..._procedures.volumes.kept import KeepEntry
from ..._resources.checkpoints.model import Checkpoint, Saved
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.disks.providers import is_scaffold
from ..._resources.managers.description import ManagerType, type_among
from ..._resources.volumes.copies import copies_in
from ..._resources.volumes.operator_claims import Awaited, as_its_operator_adopts, belongs_to, is_owned_by, resource_of
from ..._resources.volumes.pairs import may_be_erasing, reserved_for, volume_name_of
from ..._resources.volumes.sizes import Size, request_of
from ..._resources.workloads.ephemeral import is_ephemeral
from ..._resources.workloads.users import is_in_service

_START_EMPTY = "To start empty instead, add -e lifeboat_force=true."


@dataclass(frozen=True)
class SavedPVC:
    """A PVC as it was, with its resource among the manifests if that is known."""

    claim: Obj
    resource: Ref | None
    was_used: bool = False


class OperatorClaims:
    """`live` has the manifests' objects that exist."""

    def __init__(
        self,
        seen: Observation,
        store: CheckpointStore,
        bundle: Bundle,
        record: TeardownRecord,
        live: Mapping[Ref, Obj],
        types: Sequence[ManagerType],
    ) -> None:
        self._seen, self._store, self._bundle, self._record, self._types = seen, store, bundle, record, types
        self._resources = {ref: item.manifest for ref, item in bundle.items.items() if ref.kind.is_custom}
        self._absent = {ref for ref in self._resources if ref not in live}
        self._to_create: dict[Ref, tuple[SavedPVC, Obj]] = {}
        # The resource of each PVC that is to be taken.
        self.to_take: dict[Ref, Ref] = {}
        # The same for those that had a pod, and have stayed through the teardown.
        self.stayed: dict[Ref, Ref] = {}
        self.refusals: list[Refusal] = []
        self.notes: list[str] = []

    @cached_property
    def kept(self) -> dict[Ref, SavedPVC]:
        """Return the PVCs that have gone from their PVs, and are to come back.

        Each resource's are those of one time, so that an instance which it had dropped does not return.
        """
        found: dict[Ref, SavedPVC] = {}
        settled: set[Ref | None] = set()
        for claims in self._records():
            for ref, saved in claims.items():
                is_returning = saved.resource in self._absent and saved.resource not in settled
                if ref in self._loose and (ref in self._went or is_returning):
                    found.setdefault(ref, saved)
            settled.update(saved.resource for saved in claims.values())
        return found

    @cached_property
    def staying(self) -> set[Ref]:
        """Return the bound PVCs that are in no manifest, and whose resource has gone without a teardown."""
        if self._record.saved.is_awaited or not self._absent:
            return set()
        found = set()
        for claim in self._seen.list(PVC):
            saved = self._described(claim) if volume_name_of(claim) and not is_terminating(claim) else None
            if saved and saved.resource in self._absent:
                found.add(replace(Ref.of(PVC, claim), uid=""))
        return found - {ref for ref in found if is_in_service(self._seen, {ref})}

    @property
    def without_resource(self) -> set[Ref]:
        """Return the PVCs, kept or staying, whose resource is to be created."""
        return self.staying | {ref for ref, saved in self.kept.items() if saved.resource in self._absent}

    def resources_with_disks(self) -> set[Ref]:
        """Return the resources to be created that have a bound PVC, or get one by `plan`."""
        found = self._absent.intersection(self.to_take.values())
        for claim in self._seen.list(PVC) if self._absent else ():
            if volume_name_of(claim) and not is_terminating(claim):
                found.update(ref for ref in self._absent if belongs_to(claim, ref, self._resources[ref]))
        return found

    def claims_in(self, checkpoint: Checkpoint) -> list[str]:
        """Return the names of the PVCs that the manifests' resources had at that time."""
        return [ref.name for ref, saved in self._read(checkpoint).items() if saved.resource]

    def plan(
        self,
        volume_by_claim: Mapping[Ref, Obj],
        restored: Mapping[Ref, Obj | None],
        checkpoints: Mapping[str, Checkpoint],
        *,
        force: bool,
    ) -> None:
        """Decide which PVCs to create. `restored` are those that get a disk from a snapshot, as that records them."""
        if not self._resources:
            return
        due = dict(self.kept)
        of_their_time = {ref: saved for each in checkpoints.values() for ref, saved in self._read(each).items()}
        for ref, recorded in restored.items():
            if saved := of_their_time.get(ref) or (self._described(recorded) if recorded else None):
                due[ref] = saved
        for ref, saved in due.items():
            live = self._seen.find(ref)
            if ref in volume_by_claim and (live is None or is_terminating(live)):
                self._to_create[ref] = saved, volume_by_claim[ref]
                if saved.resource:
                    self.to_take[ref] = saved.resource
            elif ref not in volume_by_claim and saved.resource and ref not in self._record.kept.values():
                self._without_volume(ref, saved, force=force)
        for claim in self._seen.list(PVC):
            self._look_at_live(claim, force=force)
        self._find_stayed()
        for ref in () if force else sorted(self._loose - due.keys() - self._known, key=str):
            self._refuse_unmarked(ref, None)
            self._refuse_namesake(ref, due)

    def creating_steps(self) -> Iterator[Step]:
        for ref, (saved, volume) in sorted(self._to_create.items(), key=lambda each: str(each[0])):
            was_used = saved.was_used if saved.resource else None
            claim = as_its_operator_adopts(saved.claim, self._types, was_used=was_used)
            spec, capacity = claim["spec"], volume["spec"]["capacity"]["storage"]
            # So nothing is provisioned for it, and no populator fills it.
            spec["volumeName"] = name_of(volume)
            if request_of(claim) > Size.of(capacity):  # It was still growing, and would not bind.
                spec["resources"]["requests"]["storage"] = capacity
            waiting = Saved(PVC, claim)
            step = create_step(waiting)
            yield replace(
                step,
                detail=f"Create it as it was, on PV {name_of(volume)}, before {saved.resource or 'the resources'}",
                apply=partial(_create, ref, waiting),
                needs=step.needs + may("get patch", PV),
            )

    def _find_stayed(self) -> None:
        for name in sorted({ref.namespace for ref in self._resources} - {""}):
            awaited = self._record.saved.awaited_checkpoint(self._store, name)
            for member in awaited.members if awaited else ():
                live, ref = self._seen.find(member.claim), replace(member.claim, uid="")
                is_same = uid_of(live) == member.claim.uid and not is_terminating(live)
                resource = resource_of(live, self._resources) if live and is_same else None
                if awaited and resource and ref.name in awaited.used:
                    self.stayed[ref] = resource

    def _look_at_live(self, claim: Obj, *, force: bool) -> None:
        ref = replace(Ref.of(PVC, claim), uid="")
        if ref in self._to_create or ref in self._bundle.items:
            return
        if Awaited.on(claim) and not is_terminating(claim):
            # An earlier run has created it.
            if resource := resource_of(claim, self._resources):
                self.to_take[ref] = resource
        elif force or ref in self._record.claims:
            return
        elif owners_of(claim) and (owner := next((each for each in self._absent if is_owned_by(claim, each)), None)):
            detail = f"It goes with the earlier {owner}, so the new one would start empty."
            way = "Run protect on it, and the same command once it has gone."
            self.refusals.append(Refusal(ref, detail, f"{way} {_START_EMPTY}"))
        else:
            self._refuse_unmarked(ref, claim)

    def _refuse_unmarked(self, ref: Ref, claim: Obj | None) -> None:
        """Refuse a disk that has the name of an operator's PVC, and nothing by which that operator would know it."""
        for resource in sorted(self._absent, key=str):
            known = type_among(self._types, resource.kind.group, resource.kind.name)
            is_near = resource.namespace == ref.namespace
            marks = known.pvc_marks(self._resources[resource], ref.name) if known and known.pvc_marks else None
            if not (is_near and marks) or marks["labels"].keys() & labels_of(claim).keys():
                continue
            commands = []
            for verb, part in (("label", "labels"), ("annotate", "annotations")):
                if pairs := [f"{key}={value}" for key, value in marks.get(part, {}).items()]:
                    commands.append(shlex.join(["kubectl", "-n", ref.namespace, verb, "pvc", ref.name, *pairs]))
            lack = "It lacks its operator's labels" if claim else "Only its PV is left, and no copy of it"
            first = "If it" if claim else "Bring it back with recover, by its PV's name. If it"
            way = f"{first} has the latest data, mark it: `{' && '.join(commands)}`."
            detail = f"{lack}, so {resource} would start empty, and may initialise this disk."
            self.refusals.append(Refusal(ref, detail, f"{way} {_START_EMPTY}"))

    def _refuse_namesake(self, ref: Ref, due: Mapping[Ref, SavedPVC]) -> None:
        """Refuse a PV whose PVC was named after a resource that would get no disk at all.

        After a teardown, or beside other disks of that resource, it is one that the resource had dropped.
        """
        is_torn_down = self._record.saved.entry is not None and not self._record.saved.is_rebuilt
        if is_torn_down or is_scaffold(ref) or any(each.target == ref for each in self.refusals):
            return
        volumes = [each for each in self._seen.index(PV, "", _reservations)[ref] if not set_aside_from(each)]
        claims = [*(saved.claim for saved in due.values()), *self._seen.list(PVC)]
        for resource in sorted(self._absent, key=str) if volumes else ():
            is_namesake = resource.namespace == ref.namespace and f"-{resource.name}-" in f"-{ref.name}-"
            if is_namesake and not any(belongs_to(each, resource, self._resources[resource]) for each in claims):
                detail = f"Only its PV is left, with no copy. It is named after {resource}, which would start empty."
                way = f"Bring it back first: `{Command('recover', volumes=name_of(volumes[0]))}`."
                self.refusals.append(Refusal(ref, detail, f"{way} {_START_EMPTY}"))
                return

    def _without_volume(self, ref: Ref, saved: SavedPVC, *, force: bool) -> None:
        had = f"PV {volume_name_of(saved.claim)}, which was kept for it, is gone or is another PVC's"
        if force:
            self.notes.append(f"{ref} does not get its earlier data back: {had}.")
            return
        way = "Create a PV for its disk, on Retain and with a claimRef to this PVC's name, and run again."
        self.refusals.append(Refusal(ref, f"{saved.resource} would start empty: {had}.", f"{way} {_START_EMPTY}"))

    @cached_property
    def _went(self) -> set[Ref]:
        """The PVCs that went with a teardown which no rebuild has followed."""
        if not (self._resources and self._record.saved.is_awaited and self._record.keep_data):
            return set()
        keeps = KeepEntry.among(entries_of_last_teardown(self._seen, self._bundle))
        claims = {*filter(None, self._record.kept.values()), *(keep.entry.subjects[1] for keep in keeps)}
        return {replace(ref, uid="") for ref in claims}

    @cached_property
    def _loose(self) -> set[Ref]:
        """The PVCs that are in no manifest and have gone, although a PV or the teardown still names them."""
        if not self._resources:
            return set()
        named, homes = set(self._went), {ref.namespace for ref in self._absent}
        for volume in self._seen.list(PV) if homes else ():
            claim = reserved_for(volume)
            if claim and homes & {"", claim.namespace} and not (is_terminating(volume) or may_be_erasing(volume)):
                named.add(replace(claim, uid=""))
        # Check mode has not finished the deletions of an interrupted teardown.
        going = {ref for ref in named & self._went if is_terminating(self._seen.find(ref))}
        gone = {ref for ref in named if self._seen.find(ref) is None} | going
        return {ref for ref in gone if self._bundle.claim_spec(ref) is None}

    @cached_property
    def _known(self) -> set[Ref]:
        """The PVCs of which there is a copy."""
        return {ref for claims in self._records() for ref in claims}

    def _records(self) -> Iterator[dict[Ref, SavedPVC]]:
        """Yield the PVCs of each record that has a loose one: the teardown's first, then the newest."""
        for name in sorted({ref.namespace for ref in self._loose}):
            awaited = self._record.saved.awaited_checkpoint(self._store, name)
            for checkpoint in sorted(self._store.of(name), key=lambda each: each is not awaited):
                claims = self._read(checkpoint) if self._has_a_loose_disk(checkpoint) else {}
                yield {ref: saved for ref, saved in claims.items() if self._is_current(checkpoint, ref)}
        # The journal has a copy of each PVC whose PV a run has set to Retain, also from before there were checkpoints.
        copies: dict[Ref, SavedPVC] = {}
        for each in copies_in(self._seen.history) if self._loose else ():
            if each.claim and each.claim_ref in self._loose and (saved := self._described(each.claim)):
                copies.setdefault(replace(Ref.of(PVC, each.claim), uid=""), saved)
        yield {ref: saved for ref, saved in copies.items() if ref in self._went}
        yield copies

    def _has_a_loose_disk(self, checkpoint: Checkpoint) -> bool:
        loose = (member.claim for member in checkpoint.members if member.claim in self._loose)
        return any(self._is_current(checkpoint, claim) for claim in loose)

    def _is_current(self, checkpoint: Checkpoint, claim: Ref) -> bool:
        """Tell whether the checkpoint knows this PVC's present disk, and not only its name."""
        volumes = self._seen.index(PV, "", _reservations)[claim]
        return not volumes or claim in self._went or any(map(checkpoint.knows, volumes))

    def _read(self, checkpoint: Checkpoint) -> dict[Ref, SavedPVC]:
        claims = {}
        for saved in self._store.objects(checkpoint) if self._resources else ():
            is_member = saved.kind == PVC and checkpoint.member(saved.ref.name)
            if is_member and (described := self._described(saved.live)):
                claims[replace(saved.ref, uid="")] = replace(described, was_used=saved.ref.name in checkpoint.used)
        return claims

    def _described(self, claim: Obj) -> SavedPVC | None:
        """Return None for a PVC that the manifests or a pod will make."""
        ref = Ref.of(PVC, claim)
        if self._bundle.claim_spec(ref) is not None or is_ephemeral(claim) or is_scaffold(ref):
            return None
        return SavedPVC(claim, resource_of(claim, self._resources))


def _reservations(volume: Obj) -> Collection[Ref]:
    return list(filter(None, [reserved_for(volume)]))


def _create(ref: Ref, waiting: Saved, context: Context) -> Outcome:
    if context.client.get(ref) is None:
        point(context, Ref(PV, "", volume_name_of(waiting.live)), ref, is_repair=False)
    return create(waiting, context)
