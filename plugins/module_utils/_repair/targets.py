"""The pairs that a run works on: those selected, joined with what earlier runs left unfinished."""

from __future__ import annotations

from dataclasses import replace

from .._engine.entry import Entry
from .._engine.run import Observation
from .._kube.kinds import PV, PVC
from .._kube.objects import Ref, uid_of
from .._volumes.copies import REBIND
from .._volumes.pairs import Pair, pair_up, volume_name_of
from .._volumes.selection import Selected, Selection
from .goal import Goal, Wishes
from .survey import Target


def targets_of(seen: Observation, selected: Selected, wishes: Wishes) -> list[Target]:
    chosen = {ref for pair in selected.pairs for ref in pair.subjects}
    resumed: dict[Ref, Target] = {}
    for entry in seen.unfinished.entries(REBIND, "open"):
        originals = (entry.data["volume"], entry.data["claim"])
        if chosen.intersection(entry.subjects) or selected.includes(entry.subjects, originals):
            resumed[entry.subjects[0]] = resume(seen, entry, wishes)
    waiting = {ref for target in resumed.values() if target.prior for ref in target.prior.subjects}
    targets = list(resumed.values())
    for pair in selected.pairs:
        if pair.volume_ref in resumed or (pair.volume is None and pair.claim_ref in waiting):
            continue
        targets.append(Target(pair, wishes, selected.names(*pair.subjects)))
    return targets


def resume(seen: Observation, entry: Entry, wishes: Wishes) -> Target:
    """What was asked for and consented to then still holds. A plain repair gives way to a new wish."""
    prior = Goal.from_entry(entry, pair_now(seen, entry))
    base = wishes if wishes.changes_something and not prior.wishes.changes_something else prior.wishes
    merged = replace(
        base,
        allow_downtime=wishes.allow_downtime or prior.wishes.allow_downtime,
        allow_managed=wishes.allow_managed or prior.wishes.allow_managed,
        restore_policy=wishes.restore_policy or prior.wishes.restore_policy,
    )
    return Target(prior.pair, merged, True, prior)


def pair_now(seen: Observation, entry: Entry) -> Pair:
    """The entry's volume, with the claim that holds it, else the claim that is meant to."""
    name, claims = entry.subjects[0].name, [ref for ref in entry.subjects if ref.kind == PVC]
    seen.list(PVC)
    volume = seen.find(Ref(PV, "", name))
    volume_ref = Ref(PV, "", name, uid_of(volume))
    for claim in filter(None, map(seen.find, claims)):
        if volume_name_of(claim) == name:
            return Pair(volume_ref, Ref.of(PVC, claim), volume, claim)
    target = Ref(PVC, *entry.data["target"].split("/")) if entry.data["target"] else None
    waiter = seen.find(target) if target else None
    return Pair(volume_ref, target, volume, None if volume_name_of(waiter) else waiter)


def resume_or_start(seen: Observation, pairs: list[Pair], wishes: Wishes) -> list[Target]:
    """The targets for given pairs, as they are now."""
    refs = frozenset(ref for pair in pairs for ref in pair.subjects)
    volumes = frozenset(ref for ref in refs if ref.kind == PV)
    everything = pair_up(seen.list(PV), seen.list(PVC))
    current = [pair for pair in everything if pair.volume_ref in volumes]
    return targets_of(seen, Selected(Selection(volumes=volumes), frozenset(), current, everything), wishes)
