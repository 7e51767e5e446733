"""Which snapshot to restore, and the steps that bring a disk back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta

from ..._cloud import choice
from ..._cloud.clouds import unwrap
from ..._cloud.marks import marks_of
from ..._cloud.model import Disk, DiskRef, RestoreRequest, Snapshot
from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError
from ..._kube.objects import Ref, name_of
from ..._resources.disks.disks import Disks, DiskState, Unread
from ..._resources.disks.findings import describe
from ..._text import did_you_mean, listed
from .volume_mode import guess_note, mode_of, recorded_mode, safety_step

# How far apart the snapshots of one run may be.
_ONE_RUN = timedelta(minutes=15)


class NoSnapshot(LifeboatError):
    """Nothing to restore from, or no way to tell which snapshot is meant."""


def choose_snapshot(
    disks: Disks, state: DiskState | None, claim: Ref | None, name: str = "", *, alone: bool = False
) -> Snapshot:
    """The snapshot to restore for a volume's disk, or for a claim whose volume is gone (`state` is None).

    Without a name: the newest completed one. With `alone`, a cloud's ID may name a snapshot of any disk; with
    several targets that would give them all one disk's data.
    """
    name, ref = name.strip(), state.ref if state else None
    if state and ref is None:
        raise NoSnapshot(f"It has no disk to restore. {state.reason}")
    if name and alone and disks.clouds.cloud_of_snapshot_id(name):
        return _by_id(disks, name, ref)
    own = unwrap(disks.snapshots([ref])[ref]) if ref else []
    if state and state.disk and not name:
        own = [snapshot for snapshot in own if snapshot.source_uid == state.disk.uid]
    if found := _pick(own, name):
        return found
    # The claim's earlier disks may hold unrelated data, so while it has a disk they serve only when named.
    earlier = _of_claim(disks, claim, ref) if claim else []
    if (name or not ref) and (found := _pick(earlier, name)):
        found = _of_its_last_disk(_unambiguous(found, earlier, name), earlier, name)
        if not name:
            require_present_disk(disks, found, claim)
        return found
    if not name and state and state.disk and (origin := next(filter(state.disk.came_from, earlier), None)):
        return origin
    raise NoSnapshot(_why_none(choice.newest_first({s.id: s for s in (*own, *earlier)}.values()), name))


def _by_id(disks: Disks, snapshot_id: str, near: DiskRef | None) -> Snapshot:
    found = disks.clouds.find(snapshot_id, near)
    if not found:
        raise NoSnapshot(f"There is no snapshot {snapshot_id}. Check its ID, and the region and account.")
    if near and found[0].cloud != near.cloud:
        raise NoSnapshot(f"Snapshot {snapshot_id} is in another cloud than disk {near}.")
    return found[0]


def _of_claim(disks: Disks, claim: Ref, near: DiskRef | None) -> list[Snapshot]:
    """Another cluster's count only when the volume is gone and this cluster has made none, as after a rebuild."""
    unread: Unread = {}
    records = [(s, s.record) for s in disks.own_snapshots([near] if near else [], unread) if s.record]
    ours = [(snapshot, record) for snapshot, record in records if record.claim_name == claim.full_name]
    here = [snapshot for snapshot, record in ours if record.cluster == disks.cluster]
    if unread and not ours:
        raise next(iter(unread.values()))
    return here if here or near else [snapshot for snapshot, _ in ours]


def _of_its_last_disk(found: Snapshot, among: Sequence[Snapshot], name: str) -> Snapshot:
    """Pass over the snapshots of a Released PV, which bear the PVC's name long after it has gone on with another."""
    called = [each for each in choice.newest_first(among) if not name or choice.is_called(each, name)]
    usable = [each for each in called if each.state != "failed"]
    others = [each for each in usable if each.source_uid != found.source_uid]
    used = next(filter(_was_in_use, usable), None)
    if _was_in_use(found) or not others or (used and used.source_uid == found.source_uid):
        return found
    released = [each for each in usable if each.source_uid == found.source_uid and not _was_in_use(each)]
    had_left_it = used and any(each.created <= used.created + _ONE_RUN for each in released)
    of_used = [each for each in others if used and each.source_uid == used.source_uid]
    if had_left_it and (last := _pick(of_used, name)):
        return last
    newest = {each.source_uid: each for each in reversed(usable)}.values()
    choices = listed(f"{describe(each)} of disk {each.source}" for each in newest)
    raise NoSnapshot(
        f"It has had several disks, and nothing says which was last. Set lifeboat_snapshot_name to one ID: {choices}."
    )


def _was_in_use(snapshot: Snapshot) -> bool:
    return snapshot.record is not None and snapshot.record.claim is not None


def require_present_disk(disks: Disks, snapshot: Snapshot, claim: Ref | None) -> None:
    """Refuse a PVC's newest snapshot if its disk says that the PVC went on with another one."""
    if claim is None or not disks.traits(snapshot.cloud).marks_disks:
        return
    disk = disks.clouds.check([snapshot.source])[snapshot.source].disk
    if disk and (marks := marks_of(disk)).stamp and marks.contradict(claim.namespace, claim.name):
        raise NoSnapshot(
            f"Its newest snapshot, {describe(snapshot)}, is of a disk that it has left since. adopt gives it its "
            "present disk. To go back to this snapshot all the same, set lifeboat_snapshot_name to its ID."
        )


def _pick(snapshots: Sequence[Snapshot], name: str) -> Snapshot | None:
    if not name:
        return choice.newest_ready(snapshots)
    called = [s for s in choice.newest_first(snapshots) if choice.is_called(s, name)]
    return next((s for s in called if s.state != "failed"), called[0] if called else None)


def _unambiguous(found: Snapshot, among: Sequence[Snapshot], name: str) -> Snapshot:
    rivals = [s for s in among if not name or choice.is_called(s, name)]
    by_cluster = {s.record.cluster: s for s in reversed(choice.newest_first(rivals)) if s.record}
    if len(by_cluster) > 1:
        choices = listed(f"{describe(snapshot)} of cluster {uid}" for uid, snapshot in by_cluster.items())
        raise NoSnapshot(
            f"Several clusters have snapshots of such a claim. Set lifeboat_snapshot_name to one ID: {choices}."
        )
    return found


def _why_none(snapshots: Sequence[Snapshot], name: str) -> str:
    if not snapshots:
        return "No snapshot of it was found. If there is one elsewhere, set lifeboat_snapshot_name to its ID."
    there = f"Set lifeboat_snapshot_name to one of: {listed(map(describe, snapshots))}."
    if name:
        return f"It has no snapshot called {name!r}.{did_you_mean(name, (s.name for s in snapshots))} {there}"
    return f"Its disk has no completed snapshot. {there}"


def restore_step(
    disks: Disks, target: Ref, request: RestoreRequest | Callable[[], RestoreRequest], keep: Callable[[Disk], None]
) -> Step:
    """Make the disk, or find the one that this token has made, and hand it to `keep`.

    A request is checked now, and raises if it cannot work. Give a function where an earlier step takes the snapshot.
    """
    detail, is_guess, takes_snapshot = "Make a new disk from the snapshot", False, False
    if isinstance(request, RestoreRequest):
        new_disk = disks.clouds.restore_target(request)
        zones, traits = new_disk.zones, disks.traits(new_disk.ref.cloud)
        detail = (
            f"Make a new disk{' in ' if zones else ''}{' and '.join(zones)} from snapshot {describe(request.snapshot)}"
        )
        is_guess = _is_mode_a_guess(disks, request)
        # The other tool may delete its snapshot at any time. But a PVC that can be snapshotted can be mounted too.
        takes_snapshot = is_guess and disks.takes_snapshots and not traits.snapshots_claims
    if is_guess:
        detail += f". Its volume mode is a guess{', so snapshot the new disk too' if takes_snapshot else ''}"

    def apply(context: Context) -> Outcome:
        wanted = request if isinstance(request, RestoreRequest) else request()
        earlier = disks.clouds.find_restored(wanted)
        keep(disk := earlier or disks.clouds.restore(wanted, progress=context.progress))
        context.report.notes += (f"{target}, on disk {disk.ref}: {remark}" for remark in disk.remarks)
        if is_guess:
            taken = safety_step(disks, target, disk).apply(context) if takes_snapshot else None
            kept = taken.data["snapshot"]["id"] if taken else wanted.snapshot.id
            context.report.notes.append(guess_note(target, f"Keep snapshot {kept} until the data has been read."))
        said = f"{'Found' if earlier else 'Made'} disk {disk.ref} from snapshot {describe(wanted.snapshot)}"
        return Outcome(said, earlier is None, {"disk": disk.ref.id, "snapshot": wanted.snapshot.summary()})

    source = [request.snapshot.id, request.zone] if isinstance(request, RestoreRequest) else None
    step = Step("restore_disk", target, detail, apply, content=source)
    if isinstance(request, RestoreRequest):
        return traits.restoring(step, disks.seen, request, new_disk)
    return step


def _is_mode_a_guess(disks: Disks, request: RestoreRequest) -> bool:
    """Whether the PV is a file system, and nothing says that the snapshot is one. Raises if it is known not to be."""
    snapshot, volume = request.snapshot, request.volume
    if volume is None or mode_of(volume) == "Block":
        return False
    known = recorded_mode(snapshot.record) or snapshot.settings.get("mode")
    if known == "Block":
        raise LifeboatError(
            f"Snapshot {snapshot.id} is of a raw block device, and PV {name_of(volume)} is a file system, so a pod "
            "would format the new disk. Restore it for a PVC with volumeMode: Block."
        )
    return not (disks.is_on(volume, snapshot.source) or known)


def undelete_step(disks: Disks, target: Ref, ref: DiskRef) -> Step:
    """The disk keeps its ID, so its volume needs no change."""

    def apply(context: Context) -> Outcome:
        return Outcome(data={"disk": disks.clouds.undelete(ref).ref.id})

    return Step("undelete_disk", target, f"Take disk {ref} out of the Recycle Bin", apply)
