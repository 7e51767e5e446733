"""Retention: which of a namespace's checkpoints have expired, and which of those something still needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..._cloud import choice
from ..._cloud.model import Snapshot
from ..._engine.entry import DamagedRecord
from ..._engine.observation import Observation
from ..._kube.errors import Forbidden
from ..._kube.kinds import POD, PV, SECRET
from ..._kube.objects import Obj, Ref, condition_holds, is_terminating, name_of, namespace_of, phase_of
from ..disks.disks import Disks
from ..disks.expiry import GOOD, Retention
from ..volumes.pairs import reserved_for
from ..volumes.sharing import ByDisk
from ..workloads.secrets import proves_its_secrets
from ..workloads.users import claims_of_pod
from .last_known import before_release
from .model import Checkpoint, SavedClaim
from .store import CheckpointStore

# Helm keeps each revision in a Secret of its own, and deletes the old ones.
_HELM_REVISION = "sh.helm.release."


@dataclass(eq=False)
class Held:
    """A checkpoint, with those of its snapshots that still exist."""

    checkpoint: Checkpoint
    snapshots: list[Snapshot] = field(default_factory=list)
    # Whether it is complete, and each snapshot that it was due is ready.
    is_whole: bool = False
    is_named: bool = False

    def age(self, now: float) -> float:
        """Return how old its youngest part is, in seconds."""
        return min(map(choice.age_seconds, self.snapshots), default=now - self.checkpoint.time)

    @classmethod
    def of(cls, checkpoint: Checkpoint, snapshots: list[Snapshot]) -> Held:
        good = {snapshot.id.lower() for snapshot in snapshots if snapshot.state in GOOD}
        is_whole = checkpoint.is_complete and all(each.lower() in good for each in checkpoint.snapshots.values())
        return cls(checkpoint, snapshots, is_whole, bool(checkpoint.name))


def expired(held: list[Held], retention: Retention, claims: Collection[str], now: float) -> list[Held]:
    """Return those that the rules let go. `held` come newest first, and `claims` are the namespace's PVCs by now."""
    found = []
    whole: list[Held] = []
    for each in held:
        newer = [other for other in whole if _stands_in_for(other.checkpoint, each.checkpoint, claims)]
        if each.is_whole and _is_by_protect(each.checkpoint) and each.checkpoint.source != "saved":
            whole.append(each)
        is_uploading = any(snapshot.state in ("pending", "captured") for snapshot in each.snapshots)
        # The objects that were saved before there were checkpoints have the Secrets of all older snapshots.
        if each.is_named or is_uploading or each.checkpoint.source == "saved":
            continue
        is_past_count = sum(not other.is_named for other in newer) >= retention.keep_last
        is_past_rules = is_past_count and each.age(now) > retention.seconds
        has_failed = not each.is_whole and (_is_by_protect(each.checkpoint) or not each.checkpoint.is_complete)
        if (newer and has_failed) or (is_past_rules and (newer or each.snapshots)):
            found.append(each)
    return found


def _is_by_protect(checkpoint: Checkpoint) -> bool:
    return checkpoint.reason == "protect" or (checkpoint.reason == "deletion" and bool(checkpoint.snapshots))


def _stands_in_for(newer: Checkpoint, older: Checkpoint, claims: Collection[str]) -> bool:
    """Tell whether the newer one has a snapshot of each PVC that the older one has, and that still exists."""
    if newer.source == "snapshots" and older.source != "snapshots":
        return False  # It has none of the objects.
    if newer.reason == "deletion" and older.reason != "deletion":
        return False  # The deletion may have taken some of them.
    return all(name in newer.snapshots for name, snapshot in older.snapshots.items() if snapshot and name in claims)


class SecretsNeeded:
    """Tells which expired checkpoints have the last copy of what may open a disk, or one of its snapshots."""

    def __init__(self, seen: Observation, store: CheckpointStore, disks: Disks | None) -> None:
        self._seen, self._store, self._disks = seen, store, disks

    def among(
        self,
        held: list[Held],
        going: Collection[Held],
        kept_snapshots: Collection[Snapshot],
        unwritten: Mapping[str, Mapping[str, str]],
        is_selected: Callable[[Ref], bool],
    ) -> dict[Held, str]:
        """Return why each of them stays. `unwritten` has the Secrets of those that check mode only foresees."""
        snapshotted = ByDisk(
            (each.record.volume, each) for each in kept_snapshots if each.record and each.record.volume
        )
        stayers: ByDisk[Checkpoint] = ByDisk(())
        proven: ByDisk[Checkpoint] = ByDisk(())
        reasons = {}
        by_checkpoint = {each.checkpoint: each for each in held}
        for snapshot in kept_snapshots:
            for last in before_release(snapshot, by_checkpoint)[:1]:
                if by_checkpoint[last] in going:
                    reasons[by_checkpoint[last]] = f"it has the Secrets that go with snapshot {snapshot.id}"
        for each in held:
            checkpoint = each.checkpoint
            if not checkpoint.is_complete or checkpoint.source != "header":
                continue
            for member in checkpoint.members if each in going else []:
                newer = stayers.on_disk_of(member.volume)
                ran_last = member.claim.name not in checkpoint.idle and not proven.on_disk_of(member.volume)
                if not self._is_last_for(member, checkpoint, newer, unwritten, is_selected, ran_last=ran_last):
                    continue
                if snapshotted.on_disk_of(member.volume) or self._may_exist(member.volume):
                    reasons[each] = f"it is the last with the Secrets of the disk that PV {name_of(member.volume)} had"
                    break
            for member in filter(checkpoint.is_proven_for, checkpoint.members):
                proven.add(member.volume, checkpoint)
            if each not in going or each in reasons:
                for member in checkpoint.members:
                    stayers.add(member.volume, checkpoint)
        return reasons

    def _is_last_for(
        self,
        member: SavedClaim,
        checkpoint: Checkpoint,
        newer: list[Checkpoint],
        unwritten: Mapping[str, Mapping[str, str]],
        is_selected: Callable[[Ref], bool],
        *,
        ran_last: bool,
    ) -> bool:
        """Tell whether the disk may need Secrets that the `newer` ones lack.

        With `ran_last`, no later checkpoint shows a pod that was Ready on the disk.
        """
        user = self._user_of(member.volume)
        if not newer and not (user and is_selected(user)):
            return True
        is_saved_since = not newer or any(each.has_secrets for each in newer)
        ready = self._ready_pods(user) if user and is_saved_since else []
        # A pod that has yet to read a changed Secret keeps only the last checkpoint that is proven.
        if ready and (not ran_last or any(map(self._proves_its_secrets, ready))):
            return False
        own, kept = self._secrets_in(checkpoint), dict[str, str]()
        for each in newer:
            kept |= unwritten[each.id] if each.id in unwritten else self._secrets_in(each)
        if ran_last:  # An edit of a Secret does not reach a disk that no pod runs on.
            return not own.keys() <= kept.keys()
        # A PVC outlives its chart's Secret, and the next installation makes up another password.
        return not set(own.values()) <= set(kept.values())

    def _secrets_in(self, checkpoint: Checkpoint) -> dict[str, str]:
        """Return the uids of its Secrets, by the names of their copies."""
        try:
            items = self._store.items(checkpoint) if checkpoint.has_secrets else []
        except DamagedRecord:
            return {}
        refs = {item["copy"]: Ref.from_json(item["ref"]) for item in items if "copy" in item}
        return {copy: ref.uid for copy, ref in refs.items() if not ref.name.startswith(_HELM_REVISION)}

    def _user_of(self, volume: Obj) -> Ref | None:
        """Return the PVC that is on this PV's disk now."""
        live = self._volumes.on_disk_of(volume) if self._volumes else []
        return next((reserved_for(each) for each in live if phase_of(each) == "Bound"), None)

    def _ready_pods(self, claim: Ref) -> list[Obj]:
        try:
            pods = [pod for pod in self._seen.list(POD, claim.namespace) if claim in claims_of_pod(pod)]
        except Forbidden:
            return []
        return [pod for pod in pods if condition_holds(pod, "Ready") and not is_terminating(pod)]

    def _proves_its_secrets(self, pod: Obj) -> bool:
        try:
            return proves_its_secrets(pod, lambda name: self._seen.get(Ref(SECRET, namespace_of(pod), name)))
        except Forbidden:
            return True  # Then no checkpoint has them either.

    def _may_exist(self, volume: Obj) -> bool:
        if self._disks is None or self._volumes is None or self._volumes.on_disk_of(volume):
            return True
        return self._disks.states([volume])[name_of(volume)].status != "missing"

    @cached_property
    def _volumes(self) -> ByDisk[Obj] | None:
        try:
            return ByDisk((volume, volume) for volume in self._seen.list(PV))
        except Forbidden:
            return None
