"""What a teardown writes down, since the objects that tell what belongs to it are the ones that it deletes."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._command import Command
from ..._engine.entry import Entry
from ..._engine.observation import Observation
from ..._kube.kinds import PVC
from ..._kube.objects import Ref
from ..._resources.checkpoints.teardown_entry import TeardownEntry
from ..._resources.disks.entries import FromSnapshotEntry
from .bundle import Bundle
from .saved_by_teardown import SavedByTeardown


@dataclass
class TeardownRecord:
    """The last teardown of a selection. `entry` is set while it is unfinished."""

    entry: Entry | None = None
    keep_data: bool = True
    # The uids of deleted objects whose dependents may still be there.
    owners: set[str] = field(default_factory=set)
    claims: set[Ref] = field(default_factory=set)
    # The claim that each volume had, and where its data is.
    volumes: dict[str, tuple[Ref | None, str]] = field(default_factory=dict)
    planned_at: float = 0
    # Its entry, finished or not, for as long as no rebuild has taken up the volumes that it kept.
    not_rebuilt: Entry | None = None
    # Where the data of each kept volume is.
    places: dict[str, str] = field(default_factory=dict)
    # When it last read `volumes`, if that was stored. Unlike `planned_at`, it outlasts the teardown and its consent.
    seen_at: float | None = None
    saved: SavedByTeardown = field(default_factory=SavedByTeardown)

    @property
    def kept(self) -> dict[str, Ref | None]:
        """Return the PVC of each PV that has yet to be given back."""
        return {name: claim for name, (claim, _) in self.volumes.items()} if self.not_rebuilt else {}

    @classmethod
    def of(cls, seen: Observation, bundle: Bundle) -> TeardownRecord:
        entries = [entry for entry in seen.history.entries(TeardownEntry.TYPE) if _is_about(entry, bundle)]
        if not entries:
            return cls()
        entry = entries[-1]
        stored = TeardownEntry(entry)
        volumes = {name: (_claim(claim), place) for name, (claim, place) in stored.volumes.items()}
        if entry.subjects[0] != bundle.ref:
            volumes = {name: had for name, had in volumes.items() if had[0] and had[0].namespace in bundle.namespaces}
        not_rebuilt = entry if volumes and stored.keep_data and not stored.is_rebuilt else None
        places, seen_at, saved = stored.places, stored.planned_at or None, SavedByTeardown.of(entry)
        if entry.state != "open":
            return cls(volumes=volumes, not_rebuilt=not_rebuilt, places=places, seen_at=seen_at, saved=saved)
        claims = {ref for ref in map(_claim, stored.claims) if ref}
        owners = set(stored.owners)
        if entry.subjects[0] != bundle.ref:
            # What that selection had outside the namespaces is no part of this one.
            owners, claims = set(), {claim for claim in claims if claim.namespace in bundle.namespaces}
        return cls(
            entry,
            stored.keep_data,
            owners,
            claims,
            volumes,
            stored.planned_at,
            not_rebuilt,
            places,
            seen_at,
            saved,
        )

    def to_entry(self, bundle: Bundle) -> Entry:
        entry = self.entry or TeardownEntry.blank(bundle.ref)
        stored = TeardownEntry(entry)
        stored.clear()
        stored.keep_data, stored.planned_at = self.keep_data, int(self.planned_at)
        stored.namespaces, stored.owners = sorted(bundle.namespaces), sorted(self.owners)
        stored.claims = sorted(claim.full_name for claim in self.claims)
        stored.volumes = {name: [ref.full_name if ref else "", place] for name, (ref, place) in self.volumes.items()}
        if self.places:
            stored.places = self.places
        way_back = Command("rebuild", manifests="PATH")
        stored.reason = f"Objects that a teardown deleted come back from their manifests: {way_back}"
        return entry


def _is_about(entry: Entry, bundle: Bundle) -> bool:
    """A teardown of namespaces by name and one of their manifests are about the same things."""
    same_namespaces = bool(bundle.namespaces) and set(TeardownEntry(entry).namespaces) == bundle.namespaces
    return entry.state in ("open", "done") and (entry.subjects[0] == bundle.ref or same_namespaces)


def _claim(text: str) -> Ref | None:
    namespace, _, name = text.partition("/")
    return Ref(PVC, namespace, name) if name else None


def entries_of_last_teardown(seen: Observation, bundle: Bundle) -> list[Entry]:
    own = [entry.operation for entry in seen.history.entries(TeardownEntry.TYPE) if _is_about(entry, bundle)][-1:]
    return [entry for operation in seen.history.operations if operation.id in own for entry in operation.entries]


def unfinished_restores(seen: Observation, bundle: Bundle) -> list[Entry]:
    return [entry for entry in seen.unfinished.entries(FromSnapshotEntry.TYPE, "open") if bundle.ref in entry.subjects]
