"""Give one group of PVCs its snapshots, out of the chosen checkpoint or from outside any, and say what is lost."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta

from ...._cloud import choice
from ...._cloud.clouds import unwrap
from ...._cloud.model import Snapshot
from ...._resources.checkpoints.choice import Wish
from ...._resources.checkpoints.model import Checkpoint, age_in_words
from ...._resources.checkpoints.whole import Chosen
from ...._resources.disks.findings import describe
from ...._text import listed
from ...disks.restores import NoSnapshot, choose_snapshot, require_present_disk
from ..goal import Refused
from .history import NamespaceHistory
from .pvcs import NamespacePVCs
from .repeats import Repeats

# How far apart a pod's snapshots may be, where nothing else says that one run took them.
_ONE_RUN = timedelta(minutes=15)
_ALONE = "To restore only some of them all the same, name those in lifeboat_claims and add -e lifeboat_force=true."


class SnapshotSources:
    def __init__(self, pvcs: NamespacePVCs, history: NamespaceHistory) -> None:
        self._pvcs, self._history, self._repeats = pvcs, history, Repeats(pvcs)
        self._seen, self._request, self._disks = pvcs.seen, pvcs.request, pvcs.disks

    def from_checkpoint(self, group: frozenset[str], chosen: Chosen) -> None:
        checkpoint = chosen.checkpoint
        unasked = [
            name for name in group - self._pvcs.live.keys() if not self._pvcs.selected.names(self._pvcs.ref(name))
        ]
        if unasked and checkpoint.cluster != self._disks.cluster and self._history.has_own_data():
            raise Refused(f"Its pod needs {listed(unasked)}, which only {checkpoint} of another cluster has.")
        snapshots = {name: chosen.snapshots[name] for name in self._selected_of(group, checkpoint)}
        if not (self._request.naming.name or self._request.before):
            for name, snapshot in snapshots.items():
                if name not in self._pvcs.states and name not in self._pvcs.live:
                    require_present_disk(self._disks, snapshot, self._pvcs.ref(name))
        if checkpoint.source == "snapshots" and not any(s.record and s.record.checkpoint for s in snapshots.values()):
            self._require_one_run(snapshots)
        if checkpoint not in self._pvcs.result.read:
            self._pvcs.result.read.append(checkpoint)
        if self._repeats.is_done(snapshots, str(checkpoint), checkpoint):
            return
        self._pvcs.put_on(snapshots, checkpoint)
        origin = "" if checkpoint.cluster == self._disks.cluster else f", of cluster {checkpoint.cluster}"
        is_in_place = all(self._disks.in_place(snapshot.cloud) for snapshot in snapshots.values())
        kept = "" if is_in_place else " A disk that they leave is kept."
        self._pvcs.result.notes += [
            f"Namespace {self._pvcs.name} is restored from {checkpoint.describe(self._seen.now())}{origin}. The "
            f"restored PVCs lose all that was written since.{kept}",
            *chosen.passed_over[:3],
            *checkpoint.remarks,
            *self._newer_snapshots(snapshots),
        ]
        is_one_instant = any(snapshots.keys() <= set(each) for each in checkpoint.at_one_instant)
        if not (is_one_instant or is_in_place or checkpoint.is_quiesced):
            self._note_spread(snapshots)

    def without_checkpoint(
        self, group: frozenset[str], checkpoints: list[Checkpoint], wish: Wish, chosen: Chosen | None, cause: str
    ) -> None:
        """Use snapshots that are in no checkpoint, such as another tool's, or refuse."""
        if self._is_meant_alone(group) and chosen and not chosen.lacking(group & self._pvcs.targets.keys()):
            self.from_checkpoint(group, chosen)
            return
        if chosen:
            lacking = listed(chosen.lacking(group))
            cause = f"The namespace is restored from {chosen.checkpoint}, which has no usable snapshot of {lacking}."
        is_known = any(name in each.snapshots for each in wish.among(checkpoints) for name in group)
        try:
            names = self._selected_of(group, None)
            if self._repeats.is_done_from_elsewhere(names, checkpoints):
                return
            snapshots = {name: self._loose_snapshot(name, wish, is_alone=len(group) == 1) for name in names}
            self._require_one_run(snapshots)
        except (NoSnapshot, Refused) as error:
            if not (is_known or (wish.name and checkpoints and isinstance(error, NoSnapshot))):
                raise
            raise self._not_whole(group, chosen, cause if is_known else f"{error} {cause}") from error
        described = listed(map(describe, snapshots.values()))
        if not self._repeats.is_done(snapshots, f"snapshot {described}", None):
            self._pvcs.put_on(snapshots, None)
            self._pvcs.result.notes.append(
                f"No checkpoint has what {listed(map(self._pvcs.ref, sorted(snapshots)))} is restored from: "
                f"{described}. All that was written since is lost to it. A disk that it leaves is kept."
            )
            self._note_spread(snapshots)

    def _not_whole(self, group: frozenset[str], chosen: Chosen | None, cause: str) -> Refused:
        if len(group) > 1:
            cause = f"A pod uses {listed(sorted(group))}, which come back together or not at all. {cause} {_ALONE}"
        return Refused(cause, self._pvcs.command(group) if chosen and not self._request.naming.name else "")

    def _loose_snapshot(self, name: str, wish: Wish, *, is_alone: bool) -> Snapshot:
        disks, state, ref = self._disks, self._pvcs.states.get(name), self._pvcs.ref(name)
        called = self._request.naming.name if self._request.from_snapshot else ""
        if state and state.ref and not called:
            for snapshot in choice.newest_first(unwrap(disks.snapshots([state.ref])[state.ref])):
                is_in_time = wish.before is None or snapshot.created.timestamp() < wish.before
                is_of_disk = state.disk is None or snapshot.source_uid == state.disk.uid
                if (
                    snapshot.state == "ready"
                    and is_in_time
                    and is_of_disk
                    and self._history.may_use(snapshot, is_alone)
                ):
                    return snapshot
        is_only_target = len(self._pvcs.selected.pairs) <= 1
        snapshot = choose_snapshot(disks, state, ref, called, alone=is_only_target)
        if wish.before is not None and snapshot.created.timestamp() >= wish.before:
            raise NoSnapshot("It has no snapshot from before lifeboat_before.")
        if called and choice.is_called(replace(snapshot, name=""), called):
            return snapshot
        record = snapshot.record
        is_of_its_disk = state is not None and state.disk is not None and snapshot.source_uid == state.disk.uid
        if record and record.cluster not in ("", disks.cluster) and not is_of_its_disk and self._history.has_own_data():
            raise NoSnapshot(f"Snapshot {describe(snapshot)} is of cluster {record.cluster}. Only its ID asks for it.")
        if not self._history.may_use(snapshot, is_alone and is_of_its_disk):
            raise NoSnapshot(f"Snapshot {describe(snapshot)} is of no checkpoint that serves. Only its ID asks for it.")
        return snapshot

    def _selected_of(self, group: frozenset[str], checkpoint: Checkpoint | None) -> list[str]:
        """Return the PVCs of a group, or raise if the selection leaves some of them out."""
        inside = sorted(name for name in group if self._pvcs.target_for(name, checkpoint))
        if len(inside) < len(group) and not self._is_meant_alone(group):
            raise Refused(
                f"Its pod also uses {listed(sorted(group.difference(inside)))}, and would start on disks of two times. "
                f"They come back together. {_ALONE}",
                self._pvcs.command(group),
            )
        if len(inside) < len(group):
            self._pvcs.result.notes.append(
                f"As lifeboat_force is set, {listed(sorted(group.difference(inside)))} of namespace {self._pvcs.name} "
                "is not restored, so its pod starts on disks of two times."
            )
        return inside

    def _is_meant_alone(self, group: frozenset[str]) -> bool:
        selection = self._pvcs.selected.selection
        is_by_name = not (selection.namespaces or selection.workloads or selection.everything)
        return self._request.force and is_by_name and not group <= self._pvcs.targets.keys()

    def _require_one_run(self, snapshots: dict[str, Snapshot]) -> None:
        if _spread(snapshots.values()) > _ONE_RUN:
            raise Refused(
                f"A pod's snapshots are {age_in_words(_spread(snapshots.values()).total_seconds())} apart, so it would "
                f"start on disks of two times: {listed(map(describe, snapshots.values()))}. {_ALONE}"
            )

    def _note_spread(self, snapshots: dict[str, Snapshot]) -> None:
        if len(snapshots) > 1:
            self._pvcs.result.notes.append(
                f"The snapshots of {listed(sorted(snapshots))} in namespace {self._pvcs.name} were not taken at one "
                "instant, and no hook is known to have quiesced the application. Have it check its data."
            )

    def _newer_snapshots(self, snapshots: dict[str, Snapshot]) -> list[str]:
        """Point out another tool's snapshots that would lose less."""
        if self._request.from_snapshot and (self._request.naming.name or self._request.before):
            return []
        notes, found = [], self._disks.snapshots(state.ref for state in self._pvcs.states.values())
        for name, used in snapshots.items():
            state = self._pvcs.states.get(name)
            every = found[state.ref] if state and state.ref else []
            newer = choice.newest_ready(each for each in every if not each.ours) if isinstance(every, list) else None
            if newer and newer.created > used.created:
                notes.append(
                    f"{self._pvcs.ref(name)} has a newer snapshot that is in no checkpoint, {describe(newer)}. To use "
                    "it, give restore its ID in lifeboat_snapshot_name."
                )
        return notes


def _spread(snapshots: Collection[Snapshot]) -> timedelta:
    times = [snapshot.created for snapshot in snapshots]
    return max(times) - min(times)
