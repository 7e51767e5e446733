"""What a teardown writes down, since the objects that tell what belongs to it are the ones that it deletes."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._engine.entry import Entry
from .._engine.run import Observation
from .._kube.kinds import PVC
from .._kube.objects import Ref
from .._text import playbook_command
from .bundle import Bundle

TEARDOWN = "teardown"


@dataclass
class Memory:
    """The last teardown of a selection. `entry` is set while it is unfinished."""

    entry: Entry | None = None
    keep_data: bool = True
    # The uids of deleted objects whose dependents may still be there.
    owners: set[str] = field(default_factory=set)
    claims: set[Ref] = field(default_factory=set)
    # The claim that each volume had, and where its data is.
    volumes: dict[str, tuple[Ref | None, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, seen: Observation, bundle: Bundle) -> Memory:
        entries = [e for e in seen.history.entries(TEARDOWN) if e.subjects[0] == bundle.ref and e.state != "cancelled"]
        if not entries:
            return cls()
        entry = entries[-1]
        volumes = {name: (_claim(claim), place) for name, (claim, place) in entry.data["volumes"].items()}
        if entry.state != "open":
            return cls(volumes=volumes)
        claims = {ref for ref in map(_claim, entry.data["claims"]) if ref}
        return cls(entry, entry.data["keep_data"], set(entry.data["owners"]), claims, volumes)

    def to_entry(self, bundle: Bundle) -> Entry:
        entry = self.entry or Entry(TEARDOWN, (bundle.ref,), {})
        entry.data = {
            "keep_data": self.keep_data,
            "owners": sorted(self.owners),
            "claims": sorted(claim.full_name for claim in self.claims),
            "volumes": {name: [ref.full_name if ref else "", place] for name, (ref, place) in self.volumes.items()},
            "cannot_undo": "Objects that a teardown deleted come back from their manifests: "
            + playbook_command("rebuild", manifests="PATH"),
        }
        return entry


def _claim(text: str) -> Ref | None:
    namespace, _, name = text.partition("/")
    return Ref(PVC, namespace, name) if name else None
