"""What a teardown's journal entry says of its checkpoints."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._engine.entry import Entry
from ..._kube.kinds import SECRET
from ..._kube.objects import Ref
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.checkpoints.teardown_entry import TeardownEntry


@dataclass
class SavedByTeardown:
    """What the last teardown of a selection has put into checkpoints."""

    # Its entry, finished or not.
    entry: Entry | None = None
    # By namespace, the IDs. The write of one may have been cut off.
    checkpoints: dict[str, list[str]] = field(default_factory=dict)
    # The Secrets that went with it and were in no manifest. Until it has finished: those that may go.
    secrets: set[Ref] = field(default_factory=set)
    # As `TeardownEntry.lives`. They outlast the checkpoints, which an erasing teardown removes.
    lives: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, entry: Entry) -> SavedByTeardown:
        stored = TeardownEntry(entry)
        secrets = {Ref(SECRET, *name.split("/", 1)) for name in stored.secrets}
        return cls(entry, stored.checkpoints, secrets, stored.lives)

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
        return SavedByTeardown(None, dict(self.checkpoints), set(self.secrets), dict(self.lives))
