"""A named PV whose PVC has been made again on another disk: its disk takes the place of the newer one."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ..._command import Command
from ..._engine.observation import Observation
from ..._errors import BadInput
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, name_of
from ..._resources.managers.sources import drop_marks
from ..._resources.topology.local import has_lost_its_node, pinned_nodes
from ..._resources.volumes.classes import class_mismatch
from ..._resources.volumes.copies import DISK_FROM
from ..._resources.volumes.manifests import binding_mismatch, has_same_source, volume_manifest
from ..._resources.volumes.pairs import (
    Pair,
    is_erased_on_release,
    may_be_erasing,
    policy_of,
    reserve,
    reserved_for,
    volume_bound_to,
)
from ..._resources.volumes.sharing import is_same_disk
from ..._resources.workloads.secrets import joined, uses_in
from ..._text import listed
from .goal import Goal, Refused
from .replaced import earlier_volume, in_place_of
from .survey import Survey, Target


def with_earlier_disks(seen: Observation, targets: list[Target], *, allowed: bool, force: bool = False) -> list[Target]:
    """A PVC can never name another PV, so the PV that it has is given the named one's disk."""
    found: dict[Ref | None, Target] = {}
    superseded, asked = set[Ref | None](), Counter[Ref | None]()
    resumed = {target.pair.claim_ref: target for target in targets if target.prior and not target.prior.is_outdated}
    for target in targets:
        earlier, claim, volume = target.pair.volume_ref, target.pair.claim_ref, target.pair.volume
        if not target.named or target.prior or target.pair.claim or target.desired.changes_something or not earlier:
            continue
        under_way = resumed.get(claim)
        if under_way and under_way.prior and _has_disk_of(under_way.prior.new_volume, target.pair):
            previous = under_way.prior.desired.previous if allowed else under_way.desired.previous
            found[under_way.pair.volume_ref] = replace(under_way, desired=replace(under_way.desired, previous=previous))
        elif not (newer := newer_pair(seen, claim)) or newer.volume is None:
            continue
        elif _has_disk_of(newer.volume, target.pair):
            found[newer.volume_ref] = replace(target, pair=newer, last_seen=None)  # That has been done.
        elif volume and is_same_disk(newer.volume, volume):
            # A swap would set this very disk aside as the replaced one, for the user to delete.
            note = (
                f"{claim} has the disk of {earlier} already, by {newer.volume_ref}, so there is nothing to put back. "
                f"While the earlier PV is on Retain, `kubectl delete pv {earlier.name}` removes it and keeps the disk."
            )
            found[newer.volume_ref] = replace(target, pair=newer, last_seen=None, note=note)
        elif allowed and volume:
            previous = _under_its_name(seen, volume, newer.volume)
            found[newer.volume_ref] = Target(newer, replace(target.desired, previous=previous), named=True)
            asked[claim] += 1
        else:
            continue
        superseded.add(earlier)
    for claim in (claim for claim, count in asked.items() if count > 1):
        raise BadInput(f"lifeboat_volumes names several earlier PVs of {claim}. Name the one that it is to get back.")
    superseded.update(found)
    whole = _with_their_pods(seen, list(found.values()), force=force)
    return [*(each for each in targets if each.pair.volume_ref not in superseded), *whole]


def _with_their_pods(seen: Observation, targets: list[Target], *, force: bool) -> list[Target]:
    """Tie together the PVCs of a pod that get earlier disks, and refuse them if another is left out that has one."""
    due = {each.pair.claim_ref for each in targets if each.desired.previous}
    found = []
    for target in targets:
        claim = target.pair.claim_ref
        if claim is None or claim not in due or (target.prior and target.prior.is_past_return):
            found.append(target)
            continue
        pods = joined([{claim.name}, *(use.claims for use in uses_in(seen, claim.namespace, [claim.name]))])
        mates = [replace(claim, name=name) for pod in pods if claim.name in pod for name in sorted(pod)]
        together = tuple(mate.name for mate in mates if mate in due)
        tied = replace(target, desired=replace(target.desired, together=together if len(together) > 1 else ()))
        left_out = {mate: volume for mate in mates if mate not in due and (volume := _last_left(seen, mate))}
        if left_out and not force:
            named = [annotations_of(each.desired.previous).get(DISK_FROM, "") for each in targets]
            volumes = ",".join(sorted({*named, *map(name_of, left_out.values())} - {""}))
            detail = (
                f"Its pod also uses {listed(left_out)}, which has an earlier disk too, and would start on disks of two "
                "times. They come back together. If that is what you mean, add -e lifeboat_force=true."
            )
            command = Command("recover", volumes=volumes, allow_replace=True, allow_downtime=True)
            tied = replace(tied, refused=Refused(detail, command))
        found.append(tied)
    return found


def _last_left(seen: Observation, claim: Ref) -> Obj | None:
    """Return the newest PV that is still reserved for a PVC which has been made again on another disk."""
    pair = newer_pair(seen, claim)
    if pair is None or pair.volume is None or DISK_FROM in annotations_of(pair.volume):
        return None
    left = [each for each in seen.list(PV) if reserved_for(each) == claim and not is_same_disk(each, pair.volume)]
    return max(left, key=lambda each: each["metadata"]["creationTimestamp"], default=None)


def require_sound_earlier_disk(survey: Survey, goal: Goal, notes: list[str]) -> None:
    """Refuse a disk that cannot serve the PVC. Whether it exists and is free is judged in giving.py."""
    volume = goal.new_volume
    is_elsewhere = goal.volume is not None and not is_same_disk(goal.volume, volume)
    if is_elsewhere and has_lost_its_node(volume, survey.nodes):
        raise Refused(
            f"It stays on its disk, since the earlier one is on a node that is gone: {listed(pinned_nodes(volume))}.",
            "Bring that node back, and run the same command again.",
        )
    if (earlier := earlier_volume(survey, goal)) is None:
        return
    name = name_of(earlier)
    stays = f"It stays on its newer disk, since PV {name}"
    if reserved_for(earlier) != goal.target_ref:
        raise Refused(f"{stays} belongs to {reserved_for(earlier)} now.")
    # Nobody has asked for the data to change its class, and the application is without that data until it is back.
    if goal.claim and (difference := class_mismatch(survey.seen, earlier, goal.claim)):
        notes.append(f"{goal.target_ref} gets the disk of PV {name} as it is: {difference}.")
    if goal.claim and (cause := binding_mismatch(earlier, goal.claim)):
        beside = Command("move", volumes=name, to_claim=f"{goal.target}-earlier")
        raise Refused(f"{stays} cannot serve it: {cause}. Give the old data a PVC of its own, and copy it.", beside)
    if may_be_erasing(earlier) and policy_of(earlier) == "Retain" and not survey.request.force:
        raise Refused(
            f"{stays} still has its provisioner's finalizer, so its disk may be being erased. Run the same command "
            "again. If the provisioner does not run and the disk is there, add -e lifeboat_force=true."
        )
    if is_erased_on_release(earlier):
        raise Refused(f"{stays} was Released with the policy {policy_of(earlier)}.", Command("diagnose", volumes=name))


def newer_pair(seen: Observation, ref: Ref | None) -> Pair | None:
    claim = seen.find(ref) if ref else None
    volume = volume_bound_to(seen, claim) if claim else None
    return Pair(Ref.of(PV, volume), Ref.of(PVC, claim), volume, claim) if claim and volume else None


def _has_disk_of(volume: Obj, earlier: Pair) -> bool:
    is_marked = earlier.volume_ref is not None and annotations_of(volume).get(DISK_FROM) == earlier.volume_ref.name
    return is_marked and (earlier.volume is None or has_same_source(volume, earlier.volume))


def _under_its_name(seen: Observation, earlier: Obj, newer: Obj) -> Obj:
    manifest = volume_manifest(seen, earlier)
    manifest["metadata"]["name"] = name_of(newer)
    drop_marks(manifest)
    manifest["metadata"].setdefault("annotations", {})[DISK_FROM] = name_of(earlier)
    if claim := reserved_for(newer):
        reserve(manifest, claim)
    return in_place_of(newer, manifest)
