"""What a teardown writes down, since the objects that tell what belongs to it are the ones that it deletes."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._command import Command
from ..._engine.entry import Entry
from ..._engine.run import Observation
from ..._kube.kinds import PVC
from ..._kube.objects import Ref
from .bundle import Bundle

TEARDOWN = "teardown"
REBUILT = "rebuilt"
# Open until the rebuild has ended, since only that tells a fresh disk from one that a demo has written to.
FROM_SNAPSHOT = "seed"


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

    @property
    def kept(self) -> dict[str, Ref | None]:
        """The claim of each volume that is still owed to one."""
        return {name: claim for name, (claim, _) in self.volumes.items()} if self.not_rebuilt else {}

    @classmethod
    def of(cls, seen: Observation, bundle: Bundle) -> TeardownRecord:
        entries = [entry for entry in seen.history.entries(TEARDOWN) if _is_about(entry, bundle)]
        if not entries:
            return cls()
        entry = entries[-1]
        volumes = {name: (_claim(claim), place) for name, (claim, place) in entry.data["volumes"].items()}
        if entry.subjects[0] != bundle.ref:
            volumes = {name: had for name, had in volumes.items() if had[0] and had[0].namespace in bundle.namespaces}
        not_rebuilt = entry if volumes and entry.data["keep_data"] and not entry.data.get(REBUILT) else None
        places = entry.data.get("places", {})
        if entry.state != "open":
            return cls(volumes=volumes, not_rebuilt=not_rebuilt, places=places)
        claims = {ref for ref in map(_claim, entry.data["claims"]) if ref}
        owners = set(entry.data["owners"])
        if entry.subjects[0] != bundle.ref:
            # What that selection had outside the namespaces is no part of this one.
            owners, claims = set(), {claim for claim in claims if claim.namespace in bundle.namespaces}
        return cls(
            entry,
            entry.data["keep_data"],
            owners,
            claims,
            volumes,
            entry.data.get("planned_at", 0),
            not_rebuilt,
            places,
        )

    def to_entry(self, bundle: Bundle) -> Entry:
        entry = self.entry or Entry(TEARDOWN, (bundle.ref,), {})
        way_back = Command("rebuild", manifests="PATH")
        entry.data = {
            "keep_data": self.keep_data,
            "namespaces": sorted(bundle.namespaces),
            "planned_at": int(self.planned_at),
            "owners": sorted(self.owners),
            "claims": sorted(claim.full_name for claim in self.claims),
            "volumes": {name: [ref.full_name if ref else "", place] for name, (ref, place) in self.volumes.items()},
            **({"places": self.places} if self.places else {}),
            "cannot_undo": f"Objects that a teardown deleted come back from their manifests: {way_back}",
        }
        return entry


def _is_about(entry: Entry, bundle: Bundle) -> bool:
    """A teardown of namespaces by name and one of their manifests are about the same things."""
    same_namespaces = bool(bundle.namespaces) and set(entry.data["namespaces"]) == bundle.namespaces
    return entry.state in ("open", "done") and (entry.subjects[0] == bundle.ref or same_namespaces)


def _claim(text: str) -> Ref | None:
    namespace, _, name = text.partition("/")
    return Ref(PVC, namespace, name) if name else None


def entries_of_last_teardown(seen: Observation, bundle: Bundle) -> list[Entry]:
    own = [entry.operation for entry in seen.history.entries(TEARDOWN) if _is_about(entry, bundle)][-1:]
    return [entry for operation in seen.history.operations if operation.id in own for entry in operation.entries]


def unfinished_restores(seen: Observation, bundle: Bundle) -> list[Entry]:
    return [entry for entry in seen.unfinished.entries(FROM_SNAPSHOT, "open") if bundle.ref in entry.subjects]
