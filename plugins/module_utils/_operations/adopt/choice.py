"""Which disk each PVC gets. Every doubt is a refusal: a wrong answer starts a database on another's data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..._cloud import tags
from ..._command import Command, NextStep
from ..._engine.observation import Observation
from ..._engine.plan import Plan
from ..._engine.report import Refusal
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating, name_of, uid_of
from ..._procedures.volumes.goal import Refused
from ..._procedures.volumes.replaced import REPLACED
from ..._resources.disks.disks import Disks
from ..._resources.disks.home import ADOPTED
from ..._resources.disks.inventory import Found, VolumesByDisk
from ..._resources.volumes.pairs import Pair, reserved_for, reserved_uid, volume_name_of
from ..._text import did_you_mean, listed
from .search import Search, WantedDisks


@dataclass(frozen=True)
class Adoption:
    found: Found
    target: Ref
    claim: Obj | None = None
    # The PV that an earlier run made for the disk.
    begun: Obj | None = None
    # The PV on whose disk the PVC runs now.
    newer: Obj | None = None


class Chooser:
    """Refusals and notes go into `plan`. PVCs in `busy` belong to an unfinished operation."""

    def __init__(self, seen: Observation, disks: Disks, wanted: WantedDisks, plan: Plan, busy: dict[Ref, str]) -> None:
        self._seen, self._wanted, self._plan, self._busy = seen, wanted, plan, busy
        self._volumes = VolumesByDisk(disks, seen.list(PV))
        seen.list(PVC)

    def choose(self, search: Search, resumed: set[Ref]) -> Iterator[Adoption]:
        by_claim: dict[Ref, list[Found]] = defaultdict(list)
        for found in map(self._as_adopted, search.found):
            is_kept = any(REPLACED in annotations_of(volume) for volume in self._volumes.naming(found.disk))
            if found.claim and (self._wanted.named or not is_kept):
                by_claim[found.claim].append(found)
        mixed = self._mixed_namespaces(by_claim)
        answered = resumed | search.refused
        for target, every in sorted(by_claim.items(), key=lambda item: item[0].full_name):
            current = next((found for found in every if self._runs_on(target, found)), None)
            others = [found for found in every if found is not current and self._wanted.is_from_its_cluster(found)]
            if current or others:
                answered.add(target)
            try:
                if others and target not in resumed:
                    yield from self._choose(target, current, others, mixed.get(target.namespace, []))
            except Refused as refused:
                self._plan.refusals += (Refusal(found.ref, str(refused), refused.next_step) for found in others)
        self._refuse_unanswered(search, answered)

    def _as_adopted(self, found: Found) -> Found:
        """A disk that was adopted under another name keeps its old marks."""
        adopted = [volume for volume in self._volumes.naming(found.disk) if ADOPTED in annotations_of(volume)]
        if adopted and not self._wanted.to_claim and (owner := reserved_for(adopted[0])) and owner != found.claim:
            is_wanted = self._wanted.named or self._wanted.selects(owner)
            return replace(found, claim=owner if is_wanted else None)
        return found

    def _runs_on(self, target: Ref, found: Found) -> bool:
        claim = self._seen.find(target)
        return any(Pair(None, target, volume, claim).is_bound for volume in self._volumes.naming(found.disk))

    def _mixed_namespaces(self, by_claim: dict[Ref, list[Found]]) -> dict[str, list[str]]:
        clusters: dict[str, set[str]] = defaultdict(set)
        for target, every in by_claim.items() if not (self._wanted.named or self._wanted.from_cluster) else ():
            free = (found for found in every if not self._volumes.naming(found.disk))
            clusters[target.namespace] |= {found.marks.cluster for found in free} - {""}
        return {namespace: sorted(names) for namespace, names in clusters.items() if len(names) > 1}

    def _choose(
        self, target: Ref, current: Found | None, others: list[Found], clusters: list[str]
    ) -> Iterator[Adoption]:
        claim = self._seen.find(target)
        held = self._seen.find(Ref(PV, "", volume_name_of(claim))) if volume_name_of(claim) else None
        was_chosen = ADOPTED in annotations_of(held) or bool(current and tags.KEY in current.disk.tags)
        if was_chosen and Pair(None, target, held, claim).is_bound and not self._wanted.named:
            self._plan.notes.append(
                f"{target} stays on the disk that it was given. Also made for it: {listed(others)}. "
                "To use that instead, name it in lifeboat_disks."
            )
            return
        begun = [
            (found, pv) for found in others for pv in self._volumes.naming(found.disk) if self._is_begun(pv, target)
        ]
        found = begun[0][0] if begun else self._only_one(target, others, clusters)
        self._require_sound(target, claim)
        if begun:
            yield Adoption(found, target, claim, begun=begun[0][1])
            return
        self._require_free(found, target)
        if held and claim:
            self._require_replaceable(found, current, Pair(Ref.of(PV, held), target, held, claim))
        yield Adoption(found, target, claim, newer=held)

    def _is_begun(self, volume: Obj, target: Ref) -> bool:
        claim = self._seen.find(target)
        is_waiting = reserved_uid(volume) in ("", uid_of(claim)) and volume_name_of(claim) in ("", name_of(volume))
        is_ours = ADOPTED in annotations_of(volume) and not is_terminating(volume)
        return is_ours and reserved_for(volume) == target and is_waiting

    def _only_one(self, target: Ref, candidates: list[Found], clusters: list[str]) -> Found:
        if len(candidates) > 1:
            by_age = sorted(candidates, key=lambda found: -found.disk.created)
            narrow = ", or set lifeboat_from_cluster" if len({each.marks.cluster for each in by_age}) > 1 else ""
            raise Refused(
                f"Several disks were made for {target}. Newest first: {listed(by_age)}. The newest may be an empty "
                f"one. Name the right one, and only that, in lifeboat_disks{narrow}."
            )
        if clusters:
            raise Refused(
                f"The disks for namespace {target.namespace} are of several clusters: {listed(clusters)}. "
                "Set lifeboat_from_cluster to one of them."
            )
        return candidates[0]

    def _require_sound(self, target: Ref, claim: Obj | None) -> None:
        if operation := self._busy.get(target):
            raise Refused(f"The unfinished operation {operation} is at work on {target}.", Command("rollback"))
        if is_terminating(self._seen.get(Ref(NAMESPACE, "", target.namespace))):
            raise Refused(f"The namespace of {target} is being deleted. Run again when it has gone.")
        if is_terminating(claim):
            raise Refused(f"{target} is being deleted.", Command("diagnose", claims=target.full_name))

    def _require_free(self, found: Found, target: Ref) -> None:
        for volume in self._volumes.naming(found.disk):
            name, owner = name_of(volume), reserved_for(volume)
            raise Refused(
                f"PV {name} already names it{f', for {owner}' if owner else ''}. A second PV would let two pods write "
                f"to it, so {target} gets none. Use that PV, or set it to Retain, delete it and run again.",
                self._way_to_use(volume, target),
            )
        if found.disk.attached:
            raise Refused(
                f"It is attached to {listed(found.disk.machines) or 'a machine'}, which may still write to it. Make "
                f"sure that {found.marks.cluster or 'its former cluster'} no longer uses it, detach it and run again."
            )

    def _way_to_use(self, volume: Obj, target: Ref) -> NextStep:
        name, owner = name_of(volume), reserved_for(volume)
        is_used = owner is not None and Pair(None, owner, volume, self._seen.find(owner)).is_bound
        if is_used or volume_name_of(self._seen.find(target)) not in ("", name):
            return ""
        return Command("recover", volumes=name, **({} if owner == target else {"to_claim": target.full_name}))

    def _require_replaceable(self, found: Found, current: Found | None, pair: Pair) -> None:
        target = pair.subjects[0]
        if not pair.is_healthy:
            raise Refused(
                f"{target} names a PV that it is not safely Bound to.", Command("recover", claims=target.full_name)
            )
        is_older = current is not None and current.disk.created < found.disk.created and not self._wanted.named
        if self._wanted.allow_replace and not is_older:
            return
        runs_on = f"disk {current}" if current else str(pair.volume_ref)
        renamed = {"to_claim": target.full_name} if self._wanted.to_claim else {}
        raise Refused(
            f"{target} runs on {'an older' if is_older else 'another'} disk: {runs_on}. {found} can take its place, "
            f"with lifeboat_allow_replace{' and its ID in lifeboat_disks' * is_older}. The pods are stopped for that, "
            "and the other disk is kept on Retain.",
            Command("adopt", disks=found.disk.ref.id, **renamed, allow_replace=True, allow_downtime=True),
        )

    def _refuse_unanswered(self, search: Search, answered: set[Ref]) -> None:
        """Success with nothing found would read as "the data is back"."""
        chosen, namespaces = self._wanted.selection, {claim.namespace for claim in answered}
        if chosen is None:
            strangers = [found for found in search.found if found.claim not in answered]
            for found in (found for found in strangers if not self._wanted.is_from_its_cluster(found)):
                self._plan.refusals.append(Refusal(found.ref, f"It is not of cluster {self._wanted.from_cluster}."))
            return
        if search.unread:
            return  # Its refusal fails the run, and what was not read is not missing.
        for claim in sorted(chosen.claims - answered, key=str):
            near = did_you_mean(claim.full_name, (other.full_name for other in search.passed_over))
            self._refuse_empty(claim, [found for found in search.found if found.claim == claim], near)
        for name in sorted(chosen.namespaces - namespaces):
            near = did_you_mean(name, (other.namespace for other in search.passed_over))
            elsewhere = [found for found in search.found if found.claim and found.claim.namespace == name]
            self._refuse_empty(Ref(NAMESPACE, "", name), elsewhere, near)
        if chosen.everything and not answered:
            self._refuse_empty(Ref(NAMESPACE, "", "*"), search.found, "")

    def _refuse_empty(self, ref: Ref, elsewhere: list[Found], near: str) -> None:
        detail = (
            f"No disk is marked for it.{near} Check the region and the account. A disk without marks needs "
            "lifeboat_disks and lifeboat_to_claim. If the disk is gone and has a snapshot, use restore."
        )
        if elsewhere and self._wanted.from_cluster:
            clusters = listed(sorted({found.marks.cluster or "no cluster" for found in elsewhere}))
            detail = f"None of its disks is of cluster {self._wanted.from_cluster}. They are marked with: {clusters}."
        self._plan.refusals.append(Refusal(ref, detail))
