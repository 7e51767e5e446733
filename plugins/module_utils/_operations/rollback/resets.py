"""Undo a reset: make each of its namespaces identical to the checkpoint that it wrote, on the disks that it kept."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from ..._cloud.handles import cloud_of
from ..._command import Command
from ..._engine.entry import Entry, Operation
from ..._engine.observation import Observation
from ..._engine.phases import Phases
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref
from ..._procedures.deletions.policy import Policy
from ..._procedures.resets.going_back import make_identical
from ..._procedures.resets.point import Means, ResetPoint
from ..._procedures.volumes.goal import DesiredState, Goal, Refused
from ..._procedures.volumes.going_back.pvcs import GoingBack
from ..._procedures.volumes.repair import repair
from ..._procedures.volumes.replaced import in_place_of
from ..._procedures.volumes.survey import Request, Target
from ..._procedures.volumes.targets import pair_now
from ..._resources.cascade.risk import pairs_at_stake
from ..._resources.checkpoints.model import Checkpoint, SavedClaim
from ..._resources.checkpoints.reset_entry import ResetEntry, is_kept_by_a_reset
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.guard.policy import guarded
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.pairs import reserved_for, reserved_uid
from ..._resources.volumes.sharing import has_same_data, is_same_disk
from .operations import ref_of
from .undo import undo_the_rest
from .volumes import rebinds_of, to_reverse, to_settle


def undo_resets(run: Run, operation: Operation, consent: DesiredState, request: Request) -> Phases[list[Obj]]:
    """Return the summaries of the checkpoints that were read or written."""
    seen, store = run.observe(), CheckpointStore(run.context)
    request = replace(request, only_disks=True)
    points, ids = [], {operation.id}
    # Its entries are marked last, one record after another.
    is_back = any(entry.state == "undone" for entry in operation.entries)
    for reset in _latest_entries(seen, operation):
        ids.update(reset.operations)
        if reset.progress == "preparing" or is_back or reset.entry.state == "undone":
            continue
        try:
            checkpoint = _checkpoint_before(seen, store, reset, consent)
        except Refused as refused:
            run.results.refusals.append(Refusal(reset.namespace, str(refused), refused.next_step))
            continue
        find_disks = partial(_kept_disks, run, reset.operations, checkpoint, consent)
        points.append(ResetPoint(checkpoint, store.contents(checkpoint), find_disks, keeps_volumes=True))
    if run.results.refusals:
        run.results.refusals.append(Refusal(ref_of(operation), "Nothing of it is undone, because of the above."))
        return []
    result: Obj = {"checkpoints": []}
    if points:
        yield from repair(run, request, partial(_half_way, ids, consent), seen)
        managers = ManagerPolicy(consent.pause_managers, consent.allow_managed, request.manager_types)
        result = yield from make_identical(run, run.observe(), points, Means(Policy(), managers, request))
    for each in sorted(ids) if not run.results.has_problems else ():
        yield from undo_the_rest(run, each)
    return list(result["checkpoints"])


def _latest_entries(seen: Observation, operation: Operation) -> list[ResetEntry]:
    """Return for each of its namespaces the entry of the last run that went on with it."""
    own = (each for each in ResetEntry.in_journal(seen.history) if operation.id in each.operations)
    return list({each.namespace: each for each in own}.values())


def _checkpoint_before(
    seen: Observation, store: CheckpointStore, reset: ResetEntry, consent: DesiredState
) -> Checkpoint:
    if reset.entry.state != "open" and reset.entry.operation in reset.erasing:
        raise Refused("Its reset had lifeboat_keep_data=false, so what that replaced is erased.")
    if not reset.saved_in:
        raise Refused("It had gone before the reset.", Command("teardown", namespaces=reset.namespace.name))
    checkpoint = next((each for each in store.of(reset.namespace.name) if each.id == reset.saved_in), None)
    if checkpoint is None or store.contents(checkpoint).secrets is None:
        raise Refused(f"Checkpoint {reset.saved_in}, with what its reset replaced, is gone or may not be read.")
    if reset.namespace in guarded(seen):
        raise Refused("It is guarded.", Command("guard", namespaces=reset.namespace.name, state="absent"))
    if not consent.allow_downtime:
        raise Refused(
            "This needs downtime: its pods must stop.", "the same command with -e lifeboat_allow_downtime=true"
        )
    return checkpoint


def _half_way(ids: Collection[str], consent: DesiredState, seen: Observation) -> list[Target]:
    """Return the repairs to settle first. One that a killed rollback had only planned would meet running pods."""
    targets = to_settle(seen, _as_one(seen, ids), consent)
    return [each for each in targets if each.prior and (each.prior.is_past_return or each.prior.entry.operation in ids)]


def _as_one(seen: Observation, ids: Collection[str]) -> Operation:
    """Return the last of these operations, with the entries of all."""
    operations = [each for each in seen.history.operations if each.id in ids]
    return replace(operations[-1], entries=[entry for each in operations for entry in each.entries])


def _kept_disks(
    run: Run, ids: list[str], checkpoint: Checkpoint, consent: DesiredState, seen: Observation, _: Collection[Ref]
) -> GoingBack:
    """Give each PVC of the checkpoint the PV that it had, and that PV its disk."""
    whole, volumes = _as_one(seen, ids), {Ref.of(PV, member.volume): member for member in checkpoint.members}
    rebinds = [each for each in RebindEntry.among(rebinds_of(whole)) if each.entry.subjects[0] in volumes]
    first = {each.entry.subjects[0]: each.entry for each in reversed(rebinds)}
    entries = list((_moved_by_later_resets(seen, volumes) | first).values())
    before = len(run.results.refusals)
    # A later reset that has kept nothing cannot be undone first.
    targets = to_reverse(seen, replace(whole, entries=entries), consent, run, past_later_ones=True)
    found = GoingBack(list(map(_keeping_its_disk, targets)))
    found.refusals, run.results.refusals[before:] = run.results.refusals[before:], []
    reversing = {target.pair.volume_ref for target in found.targets}
    for pair in pairs_at_stake(seen, seen.list(PV), seen.list(PVC)):
        member = volumes.get(pair.volume_ref) if pair.volume_ref else None
        if member and pair.volume and pair.volume_ref not in reversing and has_same_data(member.volume, pair.volume):
            found.targets.append(Target(pair, consent, named=True))
    for ref, member in volumes.items():
        owner = reserved_for(seen.find(Ref(PV, "", ref.name)))
        if owner and owner != member.claim:
            back = Command("move", volumes=ref.name, to_claim=member.claim.full_name, allow_downtime=True)
            found.refusals.append(Refusal(ref, f"It has been given to {owner} since.", back))
    return found


def _keeping_its_disk(target: Target) -> Target:
    """Have the disk that leaves get a PV, as in a reset. Only a cloud could show it without one."""
    live, previous = target.pair.volume, target.desired.previous
    if live is None or previous is None or cloud_of(live) or is_same_disk(live, previous):
        return target
    return replace(target, desired=replace(target.desired, previous=in_place_of(live, previous)))


def _moved_by_later_resets(seen: Observation, members: Mapping[Ref, SavedClaim]) -> dict[Ref, Entry]:
    """Return, by PV, the repair that has taken the data which was set aside on it to another PV or into a copy."""
    found = {}
    for operation in seen.history.operations:
        for entry in rebinds_of(operation):
            if member := members.get(entry.subjects[0]):
                volume = Goal.from_entry(entry, pair_now(seen, entry)).volume
                if volume and is_kept_by_a_reset(volume) and reserved_uid(volume) == member.claim.uid:
                    found[entry.subjects[0]] = entry
    return found
