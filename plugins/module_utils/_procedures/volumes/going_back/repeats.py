"""Recognise a restore that has been done, so that the same command does not discard what was written since."""

from __future__ import annotations

from dataclasses import replace

from ...._cloud import choice
from ...._cloud.clouds import unwrap
from ...._cloud.handles import RESTORED_FROM
from ...._cloud.model import Snapshot
from ...._kube.objects import Obj, annotations_of, format_time, parse_time
from ...._resources.checkpoints.model import Checkpoint, age_in_words
from ...._resources.disks.findings import describe
from ...._resources.volumes.copies import CHANGED_BY
from ...._text import listed
from ..goal import RESTORED_AT, Refused
from .pvcs import NamespacePVCs


class Repeats:
    def __init__(self, pvcs: NamespacePVCs) -> None:
        self._pvcs = pvcs
        self._seen, self._request, self._disks = pvcs.seen, pvcs.request, pvcs.disks

    def is_done(self, snapshots: dict[str, Snapshot], source: str, checkpoint: Checkpoint | None) -> bool:
        """Tell whether these PVCs have just been restored from these snapshots. Raises if that was longer ago."""
        times = []
        for name, snapshot in snapshots.items():
            state = self._pvcs.states.get(name)
            if state is None or state.volume is None or state.status == "missing":
                return False
            marks = annotations_of(state.volume)
            if marks.get(RESTORED_FROM) != snapshot.id or CHANGED_BY not in marks:
                return False  # A PV that a rebuild has made has only the first of these.
            times.append(_restored_at(state.volume))
        age, claims = self._seen.now() - max(times), [self._pvcs.ref(name) for name in sorted(snapshots)]
        is_finished = any(claim in self._pvcs.finished for claim in claims)
        if not self._request.from_snapshot or (self._request.force and not is_finished):
            return False
        said = f"was restored from {source} at {format_time(max(times))}, {age_in_words(age)} ago"
        again = self._pvcs.command(snapshots, checkpoint, force=True)
        minutes = self._request.naming.reuse_minutes
        if not (minutes and age <= 60 * minutes) and not is_finished:
            raise Refused(f"It {said}, and may have been written to since. Going back again discards that.", again)
        if not is_finished:
            self._pvcs.result.done_before.append(
                f"{listed(claims)} {said}, so it is left alone. To go back once more, and discard what was written "
                f"since: `{again}`"
            )
        for name in snapshots:
            self._pvcs.decided[name] = replace(self._pvcs.targets[name], is_restored=True)
        return True

    def is_done_from_elsewhere(self, names: list[str], checkpoints: list[Checkpoint]) -> bool:
        """Tell whether they were restored from the snapshots that are meant, which their new disks do not list."""
        called, origins = self._request.naming.name, {}
        for name in names:
            state = self._pvcs.states.get(name)
            origin = annotations_of(state.volume).get(RESTORED_FROM) if state else None
            if not (state and state.ref and origin) or any(origin in each.snapshots.values() for each in checkpoints):
                return False
            found = self._disks.clouds.find(origin, state.ref)
            if not called and choice.newest_ready(unwrap(self._disks.snapshots([state.ref])[state.ref])):
                return False
            if not found or (called and not choice.is_called(found[0], called)):
                return False
            origins[name] = found[0]
        described = listed(map(describe, origins.values()))
        if not self.is_done(origins, f"snapshot {described}", None):
            self._pvcs.put_on(origins, None)
        return True


def _restored_at(volume: Obj) -> float:
    """Return when the PV got its restored disk. Without the annotation, that is when it was last created."""
    return parse_time(annotations_of(volume).get(RESTORED_AT) or volume["metadata"]["creationTimestamp"])
