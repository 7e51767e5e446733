"""Objects that are brought up or taken down together, whether they come from files, a Helm release or a save."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from ..._kube.client import FIELD_MANAGER
from ..._kube.kinds import API_SERVICE, CRD, Kind
from ..._kube.objects import Obj, Ref, dig
from ..._resources.checkpoints.model import Saved


@dataclass(frozen=True)
class Member:
    ref: Ref
    manifest: Obj = field(repr=False)
    # Where it comes from, for messages.
    origin: str
    # Its type comes from an APIService of the set that is not answering, so `ref.kind` is a guess.
    unserved: bool = False
    # The field manager in whose name it is applied.
    manager: str = FIELD_MANAGER
    # As in `Document`.
    release: str = ""
    is_made_once: bool = False


@dataclass
class ObjectSet:
    items: dict[Ref, Member] = field(default_factory=dict)
    # Custom types, as CRD names, whose operator may be in the set although their CRD is not among the items.
    named_crds: tuple[str, ...] = ()

    @staticmethod
    def from_save(objects: Iterable[Saved]) -> ObjectSet:
        """Return the set of a namespace's saved objects.

        A save holds no CRD, ClusterRoleBinding or webhook configuration, so it cannot show that an operator runs
        elsewhere. Each custom type in it therefore counts as its own.
        """
        items = {saved.ref: Member(saved.ref, saved.manifest, "the checkpoint") for saved in objects}
        custom_types = {ref.kind.resource for ref in items if ref.kind.is_custom}
        return ObjectSet(items, tuple(sorted(custom_types)))

    def of_kind(self, *kinds: Kind) -> list[Member]:
        return [item for item in self.items.values() if item.ref.kind in kinds]

    @cached_property
    def crds(self) -> set[str]:
        """The names of the set's own CRDs."""
        return {*self.named_crds, *(item.ref.name for item in self.of_kind(CRD))}

    @cached_property
    def aggregated(self) -> set[str]:
        """The API versions that the set's APIServices serve."""
        return {api_version_served_by(item.manifest) for item in self.of_kind(API_SERVICE)}


def api_version_served_by(api_service: Obj) -> str:
    return f"{dig(api_service, 'spec', 'group')}/{dig(api_service, 'spec', 'version')}"
