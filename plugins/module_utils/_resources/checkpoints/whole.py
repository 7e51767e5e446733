"""Choose the one checkpoint of a namespace from which some PVCs get their disks back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ..._cloud.model import DiskRef, Snapshot
from ..._errors import LifeboatError
from ..._kube.objects import Obj
from ..._text import listed
from ..disks.disks import Disks, Unread
from ..volumes.pairs import reserved_uid
from .choice import Wish, ask_which, lives_of, of_this_application
from .model import Checkpoint


class NoCheckpoint(LifeboatError):
    """None of a namespace's checkpoints serves. The message says which there are."""


@dataclass(frozen=True)
class Application:
    """What a cluster has of an application now."""

    # None if it has gone.
    namespace: Obj | None
    # By a PVC's name, the PV that it is bound to: for every PVC of the namespace that has one.
    volumes: Mapping[str, Obj] = field(default_factory=dict)
    # The uids of the earlier namespaces that the caller knows to have been this application.
    lives: Collection[str] = ()
    # With no disks to tell by: whether it may be the application that a checkpoint is of.
    could_be: Callable[[Checkpoint], bool] = field(default=lambda checkpoint: True)


@dataclass
class Chosen:
    checkpoint: Checkpoint
    # By a PVC's name, its snapshot: for every member that has a usable one, whether or not it was asked for.
    snapshots: dict[str, Snapshot]
    # For each newer checkpoint that was passed over, a sentence that says what it lacks.
    passed_over: list[str] = field(default_factory=list)

    def lacking(self, claims: Iterable[str]) -> list[str]:
        """Return those of these PVCs of which it has no usable snapshot."""
        return sorted(name for name in claims if name not in self.snapshots)


def choose_checkpoint(
    disks: Disks,
    checkpoints: list[Checkpoint],
    wish: Wish,
    application: Application,
    groups: Sequence[Collection[str]] = (),
) -> Chosen:
    """Return the newest whole checkpoint that the wish allows, with its snapshots. Raises NoCheckpoint.

    `checkpoints` are the complete ones of the namespace's name, newest first. Each of the `groups` names PVCs that come
    back together, and leaves out those that can have no snapshot. If no checkpoint is whole for all groups, the one
    that serves the most is returned: see `Chosen.lacking`. With no groups, its own members are the one group.
    """
    now = disks.seen.now()
    allowed = wish.among(checkpoints)
    allowed = [each for each in allowed if each.snapshots] or allowed
    ours = _of_this_cluster(disks, checkpoints, allowed, wish, application)
    clusters = {each.cluster for each in ours}
    mine = of_application([each for each in checkpoints if each.cluster in clusters], application)
    ours = [each for each in ours if each in mine or wish.is_id_of(each)]
    if not wish.name and wish.before is None:
        asked = [name for group in groups for name in group]
        ours = [each for each in ours if not _has_namesakes(each, application, asked)]
    if not ours and any(each.snapshots for each in allowed):
        raise NoCheckpoint(ask_which(allowed, disks.cluster, now))

    known = snapshots_in(disks, ours, {name for group in groups for name in group})
    best, most_served, passed_over = None, 0, list[str]()
    for checkpoint in ours:
        candidate = Chosen(checkpoint, usable_snapshots(checkpoint, known, is_named=bool(wish.name)), list(passed_over))
        wanted = groups or [list(checkpoint.snapshots)]
        served = [group for group in wanted if group and not candidate.lacking(group)]
        if len(served) > most_served:
            best, most_served = candidate, len(served)
        if len(served) == len(wanted):
            break
        if checkpoint.snapshots or wish.name:
            lacking = candidate.lacking(name for group in wanted for name in group)
            passed_over.append(f"There is no usable snapshot of {listed(lacking) or 'any PVC'} in {checkpoint}.")
    if best is None:
        raise NoCheckpoint(" ".join([*passed_over[:3], wish.why_none(ours or checkpoints, now)]))
    return best


def snapshots_in(disks: Disks, checkpoints: list[Checkpoint], needed: Collection[str] = ()) -> dict[str, Snapshot]:
    """Return these checkpoints' snapshots that still exist, by their ID in lower case.

    Raises if that cannot be known for one of the `needed` PVCs, or with none given for any.
    """
    clouds, places = set(), set[DiskRef]()
    for checkpoint in checkpoints:
        for member in checkpoint.members:
            cloud = disks.clouds.cloud_of_snapshot_id(checkpoint.snapshots.get(member.claim.name, ""))
            if cloud is None:
                continue
            if not needed or member.claim.name in needed:
                clouds.add(cloud)
            refs = [*disks.located([member.volume]).values(), *(ref for _, ref in disks.cluster_disks(member.volume))]
            places.update(ref for ref in refs if ref.cloud == cloud)
    unread: Unread = {}
    found = disks.own_snapshots(places, unread) if places else []
    for cloud in clouds.intersection(unread):
        raise unread[cloud]
    return {snapshot.id.lower(): snapshot for snapshot in found}


def usable_snapshots(checkpoint: Checkpoint, known: dict[str, Snapshot], *, is_named: bool) -> dict[str, Snapshot]:
    """Return its snapshots by PVC. One that is still being uploaded is waited for only if the user has named it."""
    usable = {}
    for claim, snapshot_id in checkpoint.snapshots.items():
        snapshot = known.get(snapshot_id.lower())
        if snapshot and (snapshot.state == "ready" or (is_named and snapshot.state != "failed")):
            usable[claim] = snapshot
    return usable


def _of_this_cluster(
    disks: Disks, checkpoints: list[Checkpoint], allowed: list[Checkpoint], wish: Wish, application: Application
) -> list[Checkpoint]:
    """Leave out other clusters' checkpoints, unless an ID asks for one or this cluster takes a lost one's place."""
    own = [each for each in allowed if each.cluster == disks.cluster or wish.is_id_of(each)]
    if own or any(each.cluster == disks.cluster and each.snapshots for each in checkpoints):
        return own
    if len({each.cluster for each in allowed}) != 1:
        return []
    theirs = [each for each in checkpoints if each.cluster == allowed[0].cluster]
    for volume in application.volumes.values():
        if not any(each.has_data_of(volume) for each in theirs):
            return []  # The application here has data of its own.
    return allowed


def of_application(checkpoints: list[Checkpoint], application: Application) -> list[Checkpoint]:
    """Leave out those of other namespaces of this name. One that is gone or bare stands for the last that had data."""
    volumes = list(application.volumes.values())
    mine = of_this_application(checkpoints, application.namespace, volumes) if application.namespace else []
    known = set(application.lives)
    with_data = [each for each in checkpoints if each.snapshots]
    is_bare = not volumes and not any(each.snapshots for each in mine)
    if with_data and is_bare and (with_data[0].namespace.uid in known or application.could_be(with_data[0])):
        known.add(with_data[0].namespace.uid)
        volumes = [member.volume for member in with_data[0].members]
    known.update(each.namespace.uid for each in checkpoints if any(map(each.has_data_of, volumes)))
    lives = set(known)
    for uid in known:
        lives |= lives_of({"metadata": {"uid": uid}}, checkpoints)
    return [each for each in checkpoints if each in mine or each.namespace.uid in lives]


def _has_namesakes(checkpoint: Checkpoint, application: Application, claims: Iterable[str]) -> bool:
    """Tell whether it has only earlier PVCs of these names, on other disks. Their data may be unrelated to today's."""
    pairs = [(checkpoint.member(name), application.volumes.get(name)) for name in claims]
    compared = [(member, volume) for member, volume in pairs if member and volume]
    for member, volume in compared:
        uid = member.claim.uid
        is_same_claim = uid == reserved_uid(volume) if uid else member.was_restored_as(volume)
        if is_same_claim or checkpoint.has_data_of(volume):
            return False
    return bool(compared)
