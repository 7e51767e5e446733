"""A teardown's journal entry, and what that says of its checkpoints."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._engine.entry import Entry
from ..._engine.typed_entry import IrreversibleEntry, Key
from ..._kube.kinds import SECRET
from ..._kube.objects import Ref
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.checkpoints.store import CheckpointStore


class TeardownEntry(IrreversibleEntry):
    """The stored form of a `TeardownRecord`, which explains the fields. Its one subject is the whole selection."""

    TYPE = "teardown"
    keep_data = Key[bool]("keep_data")
    namespaces = Key[list[str]]("namespaces", list)
    planned_at = Key[int]("planned_at", int)
    owners = Key[list[str]]("owners")
    # Each as namespace/name.
    claims = Key[list[str]]("claims", list)
    # By PV, two texts: its PVC as namespace/name or empty, and where its data is.
    volumes = Key[dict[str, list[str]]]("volumes")
    places = Key[dict[str, str]]("places", dict)
    # By namespace, the IDs of its checkpoints. Entries from before there were checkpoints have no such key.
    checkpoints = Key[dict[str, list[str]]]("checkpoints", dict)
    # Each as namespace/name.
    secrets = Key[list[str]]("secrets", list)
    # True once a rebuild has taken up the PVs and the Secrets that were kept.
    is_rebuilt = Key[bool]("rebuilt", bool)

    @classmethod
    def blank(cls, selection: Ref) -> Entry:
        """Return an entry that has yet to be filled."""
        return Entry(cls.TYPE, (selection,), {})

    def write_saved(self, saved: SavedByTeardown) -> None:
        self.checkpoints, self.secrets = saved.checkpoints, sorted(ref.full_name for ref in saved.secrets)

    def has_written(self, checkpoint: Checkpoint) -> bool:
        if "checkpoints" not in self.entry.data:
            return checkpoint.selection == self.entry.subjects[0].name
        return checkpoint.id in self.checkpoints.get(checkpoint.namespace.name, ())

    def say_where_data_is(self, volume: str, sentence: str) -> None:
        self.volumes[volume][1] = sentence


@dataclass
class SavedByTeardown:
    """What the last teardown of a selection has put into checkpoints."""

    # Its entry, finished or not.
    entry: Entry | None = None
    # By namespace, the IDs. The write of one may have been cut off.
    checkpoints: dict[str, list[str]] = field(default_factory=dict)
    # The Secrets that went with it and were in no manifest. Until it has finished: those that may go.
    secrets: set[Ref] = field(default_factory=set)

    @classmethod
    def of(cls, entry: Entry) -> SavedByTeardown:
        stored = TeardownEntry(entry)
        return cls(entry, stored.checkpoints, {Ref(SECRET, *name.split("/", 1)) for name in stored.secrets})

    @property
    def is_rebuilt(self) -> bool:
        return self.entry is not None and TeardownEntry(self.entry).is_rebuilt

    @property
    def is_awaited(self) -> bool:
        """Whether a rebuild has yet to bring it back. After a teardown that has erased all, one starts afresh."""
        if self.entry is None or self.is_rebuilt:
            return False
        return self.entry.state == "open" or TeardownEntry(self.entry).keep_data

    def has(self, checkpoint: Checkpoint) -> bool:
        return self.entry is not None and TeardownEntry(self.entry).has_written(checkpoint)

    def awaited_checkpoint(self, store: CheckpointStore, namespace: str) -> Checkpoint | None:
        """Return its newest checkpoint of a namespace, for as long as a rebuild has yet to bring that back."""
        return next(filter(self.has, store.of(namespace)), None) if self.is_awaited else None

    def continued(self) -> SavedByTeardown:
        """Return what the next teardown starts from, which sees only what this one has left."""
        if not self.is_awaited:
            return SavedByTeardown()
        return SavedByTeardown(None, dict(self.checkpoints), set(self.secrets))
