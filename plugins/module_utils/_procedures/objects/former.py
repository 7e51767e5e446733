"""What the cluster had written into a set's objects before they went, for their rebuild from manifests."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ..._engine.entry import Entry
from ..._engine.journal import SHARD_BYTES
from ..._engine.report import Finding
from ..._engine.typed_entry import Key, TypedEntry
from ..._engine.undo import LeftAsItIs, Undo
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import Obj, Ref, controller_of
from ..._resources.assigned import assigned_to
from ..._resources.workloads.ended import has_ended, programs_of, stands_for_ended
from ..._text import listed
from .appliers import key_of


@dataclass
class Former:
    """What was known of some objects at one time. An object is named by `key_of`."""

    time: float
    # As `assigned_to` returns it.
    assigned: dict[str, Obj] = field(default_factory=dict)
    # The work that had ended, each with its `programs_of`.
    ended: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, time: float, objects: Iterable[tuple[Ref, Obj]]) -> Former:
        """Read it from objects as they were live."""
        former = cls(time)
        for ref, obj in objects:
            if controller_of(obj):
                continue  # No manifest has it.
            if assigned := assigned_to(ref.kind, obj):
                former.assigned[key_of(ref)] = assigned
            if has_ended(ref.kind, obj) or stands_for_ended(ref.kind, obj):
                former.ended[key_of(ref)] = sorted(programs_of(obj))
        return former


class FormerEntry(TypedEntry):
    """A `Former`, or a part of one. A teardown's checkpoints have no place for it: they go with their disks."""

    TYPE = "former"
    _time = Key[float]("time")
    _assigned = Key[dict[str, Obj]]("assigned")
    _ended = Key[dict[str, list[str]]]("ended")
    # The names of the selection's PVs, which hold the data that the work has left.
    volumes = Key[list[str]]("volumes")

    @classmethod
    def for_all(cls, selection: Ref, former: Former, volumes: Collection[str]) -> list[Entry]:
        """Return as many entries as it takes. An operator's CRDs may each have a CA of some kilobytes."""
        parts: list[Obj] = []
        size = SHARD_BYTES
        for name, values in (("assigned", former.assigned), ("ended", former.ended)):
            for key, value in values.items():
                if size >= SHARD_BYTES:
                    parts.append({"time": former.time, "assigned": {}, "ended": {}, "volumes": sorted(volumes)})
                    size = 0
                parts[-1][name][key] = value
                size += len(json.dumps([key, value]))
        return [Entry(cls.TYPE, (selection,), part, state="done") for part in parts]

    @property
    def former(self) -> Former:
        return Former(self._time, self._assigned, self._ended)

    def undo(self) -> Undo:
        return LeftAsItIs("It is a note for rebuild, and stands for no change.")


def not_started_findings(causes: Mapping[Ref, str]) -> Iterator[Finding]:
    """Yield a finding for each namespace with work that is not created again, and say why."""
    by_namespace: dict[str, dict[str, str]] = defaultdict(dict)
    for ref, cause in causes.items():
        by_namespace[ref.namespace][f"{ref.kind.name} {ref.name}"] = cause
    for namespace, left in by_namespace.items():
        sentences = []
        for cause in dict.fromkeys(left.values()):
            names = sorted(name for name in left if left[name] == cause)
            sentences.append(f"Not created again, since {cause}: {listed(names, 10)}.")
        # Work that is in no namespace is reported on the first of its objects.
        target = Ref(NAMESPACE, "", namespace) if namespace else next(ref for ref in causes if not ref.namespace)
        step = "If one of them is to run on this data, create it with your own tool."
        yield Finding("not_started", "warning", target, " ".join(sentences), step, {"left_out": left})
