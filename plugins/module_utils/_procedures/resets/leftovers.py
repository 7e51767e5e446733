"""The data that a reset takes out of a namespace: it is set aside, or erased with all that tells of it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial

from ..._claim_ref import is_kept_released
from ..._engine.context import Context
from ..._engine.entry import Operation
from ..._engine.letting_go import LetGo, deleting
from ..._engine.observation import Observation
from ..._engine.plan import Outcome, Step
from ..._kube.access import may
from ..._kube.kinds import ATTACHMENT, CONFIG_MAP, PV
from ..._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, name_of, parse_time, uid_of
from ..._kube.view import View
from ..._resources.checkpoints.model import Checkpoint, content_of
from ..._resources.checkpoints.reset_entry import KEPT_FOR, ResetEntry, is_kept_by_a_reset
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.contents import created_at
from ..._resources.disks.providers import is_scaffold
from ..._resources.topology.csi import PROVISIONED_BY
from ..._resources.volumes.pairs import (
    NO_CLAIM,
    original_policy,
    reserved_for,
    reserved_uid,
    volume_bound_to,
    volume_name_of,
)
from ..._resources.volumes.sharing import is_same_disk
from ..checkpoints.remove import drop_unused_step, remove_step
from ..objects.selected_volumes import place_of
from ..volumes.binding import Binding, create_volume
from ..volumes.erasure import dispose_step
from ..volumes.goal import Goal
from ..volumes.replaced import REPLACED, keeper_manifest
from ..volumes.writes import edit_on_retain, reserve_volume


def leaving_volumes(seen: Observation, source: Checkpoint, removed: Iterable[Obj], goals: list[Goal]) -> list[Obj]:
    """Return what `ResetEntry.leaving` holds for these goals and `removed` PVCs.

    A disk that is replaced may be erased, unless an earlier reset has kept it. Any other goes only by its own policy,
    as it would without this collection.
    """
    items = []
    for goal in goals:
        is_kept = is_kept_by_a_reset(goal.volume)
        if goal.pair.volume and goal.change_is_due and (is_kept or not goal.refills):
            items.append(_item(goal.pair.volume, is_erasable=not is_kept))
    others = {name_of(each): each for claim in removed if (each := volume_bound_to(seen, claim))}
    own, older = {name_of(member.volume) for member in source.members}, {}
    for volume in _released(seen, source.namespace):
        if name_of(volume) in own or created_at(volume) > source.time:
            others[name_of(volume)] = volume
        elif _may_have_served_since(volume, source):
            older[name_of(volume)] = volume
    for goal in goals:
        others.pop(goal.volume_ref.name, None)
    items += [_item(each, is_erasable=False) for each in older.values()]
    return items + [_item(each, is_erasable=original_policy(each) != "Retain") for each in others.values()]


def setting_aside_step(volume: Obj, *, for_good: bool) -> Step:
    """Return the step after which no later PVC of the same name gets this PV by chance.

    With `for_good`, no later reset erases it either.
    """
    ref, detail = Ref.of(PV, volume), f"Keep the {place_of(volume)} on Retain, with its data"
    apply = partial(_set_aside, volume, for_good)
    return Step("set_aside", ref, detail, apply, may("get patch", PV), needs_approval=False)


def erasing_step(volume: Obj, grace: int) -> Step:
    ref, anyone = Ref.of(PV, volume), Ref(PV, "", "")
    needs = may("get list create patch delete", PV) + may("list", ATTACHMENT)
    lets_go = (LetGo("policy", anyone), *deleting(anyone))
    return Step("erase", ref, f"ERASE the {place_of(volume)}", partial(_erase, volume, grace), needs, lets_go=lets_go)


def forgetting_step(reset: ResetEntry, home: str) -> Step:
    """Return the step that removes the checkpoints of what a reset has erased."""

    def forget(context: Context) -> None:
        for checkpoint in CheckpointStore(context).every(reset.namespace.name):
            if checkpoint.operation in reset.erasing:
                remove_step(checkpoint, home).apply(context)
        drop_unused_step(reset.namespace, home).apply(context)

    needs, holders = may("get list delete", CONFIG_MAP, home), deleting(Ref(CONFIG_MAP, home, ""))
    return Step(
        "forget", reset.namespace, "Remove the checkpoint of what was erased", forget, needs, False, False, holders
    )


def pruning_step(namespaces: Collection[Ref], home: str) -> Step:
    """Return the step that removes the records of earlier resets which kept nothing. This run's outdate them."""

    def prune(context: Context) -> None:
        for operation in context.journal.read().operations:
            if operation.id != context.journal.operation.id and _is_spent(operation, namespaces):
                for record in operation.records:
                    context.journal.remove(record)

    needs, records = may("get delete", CONFIG_MAP, home), deleting(Ref(CONFIG_MAP, home, ""))
    return Step("prune", min(namespaces, key=str), "Remove earlier records", prune, needs, False, False, records)


def _is_spent(operation: Operation, namespaces: Collection[Ref]) -> bool:
    resets = ResetEntry.among(operation.entries)
    is_erasing = all(operation.id in each.erasing and each.namespace in namespaces for each in resets)
    # Such a record tells the earlier reset's rollback where that data has gone.
    has_moved_kept_data = any(is_kept_by_a_reset(item["volume"]) for each in resets for item in each.leaving)
    return bool(resets) and is_erasing and not has_moved_kept_data and not operation.is_open


def _item(volume: Obj, *, is_erasable: bool) -> Obj:
    return {"volume": content_of(volume), "is_erasable": is_erasable}


def _released(seen: Observation, namespace: Ref) -> Iterator[Obj]:
    """Yield the PVs whose PVCs have been deleted, but for those that an earlier reset has kept."""
    for volume in seen.list(PV):
        claim = reserved_for(volume)
        if claim is None or claim.namespace != namespace.name or REPLACED in annotations_of(volume):
            continue
        is_released = bool(reserved_uid(volume)) and volume_name_of(seen.find(claim)) != name_of(volume)
        if is_released and not (is_kept_by_a_reset(volume) or is_terminating(volume) or is_scaffold(claim)):
            yield volume


def _may_have_served_since(volume: Obj, source: Checkpoint) -> bool:
    """Tell whether a PV from before the checkpoint may have had a PVC after it. Only from 1.29 does a PV say."""
    released = dig(volume, "status", "lastPhaseTransitionTime")
    # That time is rounded down to a second.
    return not released or parse_time(released) + 1 > source.time


def _is_in_use(volume: Obj, context: Context) -> bool:
    claim = reserved_for(volume)
    return claim is not None and volume_name_of(context.client.get(claim)) == name_of(volume)


def _set_aside(volume: Obj, for_good: bool, context: Context) -> Outcome:
    live, claim = context.client.get_same(Ref.of(PV, volume)), reserved_for(volume)
    if live is None or claim is None or reserved_for(live) != claim or _is_in_use(live, context):
        return Outcome(changed=False)

    gone = replace(claim, uid=reserved_uid(live) or claim.uid or NO_CLAIM)

    def is_still_its(current: Obj) -> bool:
        if for_good:
            current["metadata"].setdefault("annotations", {})[KEPT_FOR] = gone.uid
        return reserved_for(current) == claim

    if is_kept_released(live) and (is_kept_by_a_reset(live) or not for_good):
        return Outcome(changed=False)
    reserve_volume(context, live, gone, when=is_still_its, stays_released=True)
    return Outcome()


def _erase(volume: Obj, grace: int, context: Context) -> Outcome:
    on_disk = [each for each in context.client.list(PV) if is_same_disk(each, volume)]
    claim, place = reserved_for(volume), place_of(volume)
    if claim is None or any(_is_in_use(each, context) or not _is_left_by(each, claim) for each in on_disk):
        return Outcome(f"The {place} stays, since a PV still has it.", changed=False)
    if not on_disk:  # A cloud's disk is left with no PV, and only a PV can have its provisioner erase it.
        on_disk = [create_volume(context, Binding(keeper_manifest(View(context.client), volume, claim)))]
    outcome = Outcome()
    for each in on_disk:
        holder = edit_on_retain(context, each, _name_its_deleter)
        context.gate.allow_erasing(uid_of(holder), reserved_uid(holder))
        step = dispose_step(holder, "Delete", grace, _tell, [uid_of(holder)])
        outcome = step.apply(context) or outcome
    return outcome


def _is_left_by(volume: Obj, claim: Ref) -> bool:
    return reserved_for(volume) == claim or annotations_of(volume).get(REPLACED) == claim.full_name


def _name_its_deleter(volume: Obj) -> None:
    """A CSI provisioner erases only the PVs that name it, which those that were written by hand do not."""
    if "csi" in volume["spec"]:
        volume["metadata"].setdefault("annotations", {}).setdefault(PROVISIONED_BY, volume["spec"]["csi"]["driver"])


def _tell(context: Context, sentence: str) -> None:
    context.report.notes.append(sentence)
