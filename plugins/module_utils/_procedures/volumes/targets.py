"""The pairs that a run works on: those selected, joined with what earlier runs left unfinished."""

from __future__ import annotations

from dataclasses import replace

from ..._engine.entry import Entry
from ..._engine.observation import Observation
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Ref, uid_of
from ..._resources.disks.providers import is_scaffold
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.pairs import Pair, pair_up, volume_name_of
from ..._resources.volumes.selection import Selected, Selection
from .goal import CONSENTS, DesiredState, Goal
from .survey import Target


def targets_of(seen: Observation, selected: Selected, desired: DesiredState) -> list[Target]:
    chosen = {ref for pair in selected.pairs for ref in pair.subjects}
    resumed: dict[Ref, Target] = {}
    outdated = []
    for rebind in RebindEntry.in_journal(seen.unfinished, "open"):
        entry, originals = rebind.entry, (rebind.volume, rebind.claim)
        if chosen.intersection(entry.subjects) or selected.includes(entry.subjects, originals):
            target = resume(seen, entry, desired)
            if target.prior and target.prior.is_outdated:
                outdated.append(target)
            else:
                resumed[entry.subjects[0]] = target
    waiting = {ref for target in resumed.values() if target.prior for ref in target.prior.subjects}
    targets = [*resumed.values(), *outdated]
    for pair in selected.pairs:
        if is_scaffold(pair.claim_ref) and not selected.names_pair(pair):
            continue
        if pair.volume_ref in resumed or (pair.volume is None and pair.claim_ref in waiting):
            continue
        targets.append(
            Target(pair, desired, selected.names_pair(pair), last_seen=selected.last_seen.get(pair.volume_ref))
        )
    return targets


def resume(seen: Observation, entry: Entry, desired: DesiredState) -> Target:
    """What is asked for now counts. The stored state counts only for a change that is too far along to drop."""
    prior = Goal.from_entry(entry, pair_now(seen, entry))
    desired = replace(desired, restore_policy=desired.restore_policy or prior.desired.restore_policy)
    may_aim_anew = bool(desired.to_claim) and prior.pair.claim is None
    if prior.is_past_return and not may_aim_anew:
        consent = {name: getattr(desired, name) for name in (*CONSENTS, "restore_policy")}
        desired = replace(prior.desired, **consent)
    return Target(prior.pair, desired, True, prior)


def as_first_asked(seen: Observation, entry: Entry, consent: DesiredState) -> Target:
    """For finishing an operation by its id: its own desired state, and the consent given then or now."""
    desired = DesiredState.from_json(RebindEntry(entry).desired)
    either = {name: getattr(desired, name) or getattr(consent, name) for name in CONSENTS}
    return resume(seen, entry, replace(desired, **either))


def pair_now(seen: Observation, entry: Entry) -> Pair:
    """The entry's volume, with the claim that holds it, else the claim that is meant to."""
    name, claims = entry.subjects[0].name, [ref for ref in entry.subjects if ref.kind == PVC]
    seen.list(PVC)
    volume = seen.find(Ref(PV, "", name))
    volume_ref = Ref(PV, "", name, uid_of(volume))
    for claim in filter(None, map(seen.find, claims)):
        if volume_name_of(claim) == name:
            return Pair(volume_ref, Ref.of(PVC, claim), volume, claim)
    full_name = RebindEntry(entry).target
    target = Ref(PVC, *full_name.split("/")) if full_name else None
    waiter = seen.find(target) if target else None
    return Pair(volume_ref, target, volume, None if volume_name_of(waiter) else waiter)


def resume_or_start(seen: Observation, pairs: list[Pair], desired: DesiredState) -> list[Target]:
    """The targets for given pairs, as they are now."""
    refs = frozenset(ref for pair in pairs for ref in pair.subjects)
    volumes = frozenset(ref for ref in refs if ref.kind == PV)
    everything = pair_up(seen.list(PV), seen.list(PVC))
    current = [pair for pair in everything if pair.volume_ref in volumes]
    return targets_of(seen, Selected(Selection(volumes=volumes), frozenset(), current, everything), desired)
