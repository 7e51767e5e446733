"""All checkpoints of a namespace, with their snapshots: those in the store, and those that only snapshots tell of."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta

from ..._cloud import choice, tags
from ..._cloud.handles import RESTORED_FROM
from ..._cloud.model import Record, Snapshot
from ..._kube.kinds import NAMESPACE, PVC
from ..._kube.objects import Ref, annotations_of, name_of
from ..volumes.sharing import is_same_disk
from .migration import secrets_at
from .model import Checkpoint, SavedClaim, id_at
from .store import newest_first

# How far apart the snapshots of one run may be.
_ONE_RUN = timedelta(minutes=15)


@dataclass
class Catalog:
    # Newest first, with the incomplete ones and those of other clusters.
    checkpoints: list[Checkpoint] = field(default_factory=list)
    # By a checkpoint's ID, the snapshots that still exist, in any state.
    _snapshots: dict[str, list[Snapshot]] = field(default_factory=dict)

    def snapshots_of(self, checkpoint: Checkpoint) -> dict[str, Snapshot]:
        """Return its snapshots by the names of their PVCs, in any state. One that has been deleted is left out."""
        found = {snapshot.id.lower(): snapshot for snapshot in self.every_snapshot_of(checkpoint)}
        return {claim: found[each.lower()] for claim, each in checkpoint.snapshots.items() if each.lower() in found}

    def every_snapshot_of(self, checkpoint: Checkpoint) -> list[Snapshot]:
        """Return what goes when it is removed: also the failed tries, and what a killed run has taken for it."""
        return self._snapshots.get(checkpoint.id, [])


@dataclass(frozen=True)
class _Taken:
    snapshot: Snapshot
    record: Record
    member: SavedClaim


def catalog_of(namespace: str, stored: Iterable[Checkpoint], snapshots: Iterable[Snapshot]) -> Catalog:
    """Join `CheckpointStore.every(namespace)` with our snapshots, which may be of any namespace and cluster."""
    headers = list(stored)
    by_id = {snapshot.id.lower(): snapshot for snapshot in snapshots}
    by_checkpoint = defaultdict(list)
    for key, snapshot in by_id.items():
        if snapshot.record and snapshot.record.checkpoint:
            by_checkpoint[snapshot.record.checkpoint].append(key)

    held: dict[str, list[Snapshot]] = {}
    accounted_for: set[str] = set()
    for checkpoint in headers:
        keys = {each.lower() for each in checkpoint.snapshots.values()} | set(by_checkpoint[checkpoint.id])
        held[checkpoint.id] = [by_id[key] for key in sorted(keys) if key in by_id]
        accounted_for |= keys

    others = []
    for key, snapshot in by_id.items():
        record = snapshot.record
        if key in accounted_for or record is None or record.volume is None:
            continue
        claim_namespace, _, claim_name = record.claim_name.partition("/")
        if claim_namespace == namespace:
            others.append(_Taken(snapshot, record, SavedClaim(Ref(PVC, namespace, claim_name), record.volume)))

    derived = []
    for group in _groups(others):
        checkpoint = _checkpoint_of(namespace, group)
        _place_among(headers, checkpoint)
        held[checkpoint.id] = [each.snapshot for each in group]
        derived.append(checkpoint)
    return Catalog(newest_first([*headers, *derived]), held)


def namespaces_of(snapshots: Iterable[Snapshot], cluster: str) -> set[str]:
    """Return the names of the namespaces whose PVCs this cluster has snapshotted."""
    records = (snapshot.record for snapshot in snapshots)
    return {each.claim_name.partition("/")[0] for each in records if each and each.cluster == cluster} - {""}


def _groups(snapshots: list[_Taken]) -> list[list[_Taken]]:
    """Sort snapshots into checkpoints: by the ID in their records, else by their name, else by their time."""
    by_id, by_name, unnamed = defaultdict(list), defaultdict(list), defaultdict(list)
    for each in sorted(snapshots, key=lambda each: (each.snapshot.created, each.snapshot.id)):
        record = each.record
        if record.checkpoint:
            by_id[record.checkpoint].append(each)
        elif record.is_named:
            by_name[record.cluster, tags.clean_name(record.name).casefold()].append(each)
        else:
            unnamed[record.cluster, bool(record.token), each.snapshot.is_replaced_data].append(each)
    groups = list(by_id.values())
    for called in by_name.values():
        groups += [called] if _has_each_claim_once(called) else _runs(called, timedelta.max)
    for alike in unnamed.values():
        groups += _runs(alike, _ONE_RUN)
    return groups


def _runs(snapshots: list[_Taken], longest: timedelta) -> list[list[_Taken]]:
    """Split snapshots, which come oldest first, into the runs that took them."""
    # A Released PV bears a PVC's name long after that PVC has gone on with another disk.
    in_use = [each for each in snapshots if each.record.claim is not None]
    released = [each for each in snapshots if each.record.claim is None]
    return [*_join_the_closest(in_use, longest), *_join_the_closest(released, longest)]


def _join_the_closest(snapshots: list[_Taken], longest: timedelta) -> list[list[_Taken]]:
    """Join neighbours in time, the closest first, so that a run which lacks a PVC takes nothing from the next one."""
    times = [each.snapshot.created for each in snapshots]
    last_of = {index: index for index in range(len(snapshots))}
    first_of = dict(last_of)
    for right in sorted(range(1, len(snapshots)), key=lambda index: times[index] - times[index - 1]):
        first, last = first_of[right - 1], last_of[right]
        if times[last] - times[first] <= longest and _has_each_claim_once(snapshots[first : last + 1]):
            del last_of[right], first_of[right - 1]
            last_of[first], first_of[last] = last, first
    return [snapshots[first : last + 1] for first, last in last_of.items()]


def _has_each_claim_once(snapshots: list[_Taken]) -> bool:
    names = [each.member.claim.name for each in snapshots if each.snapshot.state != "failed"]
    return len(names) == len(set(names))


def _checkpoint_of(namespace: str, group: list[_Taken]) -> Checkpoint:
    first, time = group[0], group[0].snapshot.created.timestamp()
    by_claim: dict[str, _Taken] = {}
    for each in group:
        if each.snapshot.state != "failed" or each.member.claim.name not in by_claim:
            by_claim[each.member.claim.name] = each
    checkpoint = Checkpoint(
        id=first.record.checkpoint or id_at(time, tags.digest(first.snapshot.id.lower())),
        time=time,
        cluster=first.record.cluster,
        namespace=Ref(NAMESPACE, "", namespace),
        reason="restore" if first.record.token and not first.record.checkpoint else "protect",
        scope="disks",
        source="snapshots",
        name=first.record.name if first.record.is_named else "",
        is_complete=len(by_claim) >= first.record.members,
        members=[each.member for _, each in sorted(by_claim.items())],
        snapshots={name: each.snapshot.id for name, each in sorted(by_claim.items())},
        at_one_instant=choice.at_one_instant({name: each.snapshot for name, each in by_claim.items()}),
    )
    if first.snapshot.is_replaced_data:
        checkpoint.reason, checkpoint.is_complete = "restore", False
        checkpoint.missing["Snapshots"] = "it has only the files that a restore replaced"
    elif not checkpoint.is_complete:
        checkpoint.missing["Snapshots"] = f"only {len(by_claim)} of its {first.record.members} were found"
    return checkpoint


def _place_among(stored: list[Checkpoint], checkpoint: Checkpoint) -> None:
    """Add what no snapshot records, from the checkpoints that have one of its disks: a namespace's uid and Secrets."""
    related = [each for each in stored if each.cluster == checkpoint.cluster and _share_a_disk(each, checkpoint)]
    if related:
        checkpoint.namespace = min(related, key=lambda each: abs(each.time - checkpoint.time)).namespace
    checkpoint.secret_copies = secrets_at(checkpoint.time, related)
    if checkpoint.secret_copies:
        checkpoint.scope = "secrets"


def _share_a_disk(stored: Checkpoint, checkpoint: Checkpoint) -> bool:
    for member in checkpoint.members:
        other = stored.member(member.claim.name)
        if other and is_same_disk(other.volume, member.volume):
            return True
        # A save names only the PV, which a restore has put on a new disk.
        is_restored = other and stored.source == "saved" and RESTORED_FROM in annotations_of(other.volume)
        if other and is_restored and name_of(other.volume) == name_of(member.volume):
            return True
    return False
