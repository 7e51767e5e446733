"""A teardown's journal entry."""

from __future__ import annotations

from ..._engine.entry import Entry
from ..._engine.typed_entry import IrreversibleEntry, Key
from ..._kube.objects import Ref
from .model import Checkpoint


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
    # By the name of each namespace that it reached: its uid, and those of the earlier ones that it came back from.
    lives = Key[dict[str, list[str]]]("lives", dict)
    # True once a rebuild has taken up the PVs and the Secrets that were kept.
    is_rebuilt = Key[bool]("rebuilt", bool)

    @classmethod
    def blank(cls, selection: Ref) -> Entry:
        """Return an entry that has yet to be filled."""
        return Entry(cls.TYPE, (selection,), {})

    def clear(self) -> None:
        """Drop all that an earlier attempt has stored."""
        self.entry.data = {}

    def write_saved(self, checkpoints: dict[str, list[str]], secrets: set[Ref]) -> None:
        self.checkpoints, self.secrets = checkpoints, sorted(ref.full_name for ref in secrets)

    def has_written(self, checkpoint: Checkpoint) -> bool:
        if "checkpoints" not in self.entry.data:
            return checkpoint.selection == self.entry.subjects[0].name
        return checkpoint.id in self.checkpoints.get(checkpoint.namespace.name, ())

    def say_where_data_is(self, volume: str, sentence: str) -> None:
        self.volumes[volume][1] = sentence
