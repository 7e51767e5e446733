"""What a rebuild's new objects take over from the ones before them: addresses, ports, CAs, and having ended."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping

from ..._engine.entry import Entry
from ..._engine.observation import Observation
from ..._engine.report import Finding
from ..._kube.kinds import JOB
from ..._kube.objects import Obj, Ref, dig, name_of
from ..._procedures.objects.appliers import key_of
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.former import Former, FormerEntry, not_started_findings
from ..._procedures.objects.saved_by_teardown import SavedByTeardown
from ..._resources.assigned import Ask, asks_for
from ..._resources.checkpoints.teardown_entry import TeardownEntry
from ..._resources.workloads.ended import HAD_ENDED, programs_of
from .checkpoints import CheckpointToRead

_SUSPENDED = [Ask(("spec", "suspend"), True), Ask(("metadata", "annotations", HAD_ENDED), "true")]


class FormerObjects:
    """It knows them from the teardowns' notes, and from `sources`, the checkpoints that the rebuild reads."""

    def __init__(
        self,
        seen: Observation,
        bundle: Bundle,
        saved: SavedByTeardown,
        sources: Mapping[str, CheckpointToRead],
        live: Mapping[Ref, Obj],
        volume_by_claim: Mapping[Ref, Obj],
    ) -> None:
        self._bundle, self._saved, self._live = bundle, saved, live
        self._volumes = set(map(name_of, volume_by_claim.values()))
        notes = FormerEntry.in_journal(seen.history)
        checkpointed = {name: _former_in(source) for name, source in sources.items()}
        self._assigned: dict[str, Obj] = {}
        for former in sorted([*(note.former for note in notes), *checkpointed.values()], key=lambda each: each.time):
            self._assigned |= former.assigned
        noted: dict[str, list[str]] = {}
        is_restored = any(source.is_restored for source in sources.values())
        for operation in seen.history.operations:
            for note in filter(self._is_about_this_data, FormerEntry.among(operation.entries)):
                noted |= note.former.ended
            # A static PV keeps its name when its data is erased.
            if not is_restored and any(map(self._has_erased, TeardownEntry.among(operation.entries, "done"))):
                noted = {}
        # The absent objects whose work had ended, and of those the ones that only a checkpoint tells of.
        self._ended: list[Ref] = []
        self._unnoted = Former(seen.now())
        for ref, item in bundle.items.items():
            key, source = key_of(ref), sources.get(ref.namespace)
            programs = checkpointed[ref.namespace].ended.get(key) if source else None
            # Disks that go back in time have nothing of the work that has ended since.
            if not (source and source.is_restored and source.checkpoint.scope == "objects"):
                programs = noted.get(key, programs)
            if ref not in live and programs is not None and programs_of(item.manifest) <= set(programs):
                self._ended.append(ref)
                if key not in noted:
                    self._unnoted.ended[key] = programs
        # A Job comes back suspended instead, so that no later apply, by any tool, starts it.
        self.left_out = {ref for ref in self._ended if ref.kind != JOB}
        self.suspended = {ref for ref in self._ended if ref.kind == JOB and dig(bundle.items[ref].manifest, "spec")}

    def asks(self, ref: Ref) -> list[Ask]:
        """Return what an object is to be created with, beyond its manifest."""
        if ref in self.suspended:
            return _SUSPENDED
        return asks_for(ref.kind, self._bundle.items[ref].manifest, self._assigned.get(key_of(ref), {}))

    def to_compare(self) -> dict[Ref, Obj]:
        """Return what was assigned to the objects that are new, by this rebuild or by one that was cut off."""
        is_unfinished = self._saved.entry is not None and not self._saved.is_rebuilt
        new = (ref for ref in self._bundle.items if is_unfinished or ref not in self._live)
        return {ref: self._assigned[key_of(ref)] for ref in new if key_of(ref) in self._assigned}

    def entries(self) -> list[Entry]:
        """Return the notes that keep the next rebuild, which reads no checkpoint, from starting what is left out."""
        return FormerEntry.for_all(self._bundle.ref, self._unnoted, self._volumes)

    def findings(self) -> Iterator[Finding]:
        yield from not_started_findings({ref: "it had ended" for ref in self._ended if ref in self.left_out})
        for ref in sorted(self.suspended, key=str):
            resume = ["kubectl", "-n", ref.namespace, "patch", "job", ref.name, "-p", '{"spec":{"suspend":false}}']
            detail = "It had ended, so it comes back suspended."
            yield Finding("not_started", "warning", ref, detail, f"To run it on this data: `{shlex.join(resume)}`")

    def _is_about_this_data(self, note: FormerEntry) -> bool:
        """Tell whether what the noted work has done is still there. On empty disks it has to run again."""
        if note.volumes:
            return not self._volumes.isdisjoint(note.volumes)
        return self._is_of_this_selection(note.entry)

    def _has_erased(self, teardown: TeardownEntry) -> bool:
        return not teardown.keep_data and self._is_of_this_selection(teardown.entry)

    def _is_of_this_selection(self, entry: Entry) -> bool:
        last_teardown = self._saved.entry
        return self._bundle.ref in entry.subjects or bool(last_teardown and entry.subjects == last_teardown.subjects)


def _former_in(source: CheckpointToRead) -> Former:
    objects = source.contents.objects if source.checkpoint.scope == "objects" else []
    return Former.of(source.checkpoint.time, ((saved.ref, saved.live) for saved in objects))
