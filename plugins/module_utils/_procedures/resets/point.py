"""Where a namespace is to go back to, and how far the run may go for that."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from ..._engine.observation import Observation
from ..._kube.kinds import PVC
from ..._kube.objects import Ref, annotations_of
from ..._kube.view import View
from ..._resources.checkpoints.difference import Difference
from ..._resources.checkpoints.model import Checkpoint, Saved, SavedContents
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.description import made_for, type_of_owner
from ..._resources.volumes.operator_claims import former_owners
from ..._resources.workloads.ended import why_not_to_start
from ..deletions.policy import Policy
from ..volumes.going_back.pvcs import GoingBack
from ..volumes.survey import Request
from .releases import cluster_objects


@dataclass(frozen=True)
class Means:
    deletion: Policy
    managers: ManagerPolicy
    repair: Request


@dataclass(frozen=True)
class ResetPoint:
    checkpoint: Checkpoint
    contents: SavedContents
    # Gives the targets of the repair that puts its PVCs on their data, less the PVCs that are there already.
    find_disks: Callable[[Observation, Collection[Ref]], GoingBack]
    # Whether each PVC must have the very PV that it had. Otherwise any PV will do, since it gets another disk.
    keeps_volumes: bool = False

    @property
    def namespace(self) -> Ref:
        return self.checkpoint.namespace

    def compare(self, seen: View, live: list[Saved], means: Means, earlier: Iterable[Saved] = ()) -> Difference:
        """Compare it with the live objects. `earlier` are the Secrets from before an unfinished reset."""
        saved = self.contents.all
        wanted, present = cluster_objects(seen, self.contents.secrets or (), [*earlier, *live])
        by_operators = {made for each in (*saved, *live) for made in made_for(means.managers.types, each.ref)}
        served = {each.key: each.kind for each in saved}

        def counts(obj: Saved) -> bool:
            return (obj.kind.name, obj.ref.name) not in by_operators

        def in_saved_version(obj: Saved) -> Saved:
            kind = served.get(obj.key, obj.kind)
            found = seen.get(Ref(kind, obj.ref.namespace, obj.ref.name)) if kind != obj.kind else None
            return Saved(kind, found) if found else obj

        then = [_unadopted(each, means) for each in (*saved, *wanted) if counts(each)]
        now = [_unadopted(in_saved_version(each), means) for each in (*live, *present) if counts(each)]
        difference = Difference.between(self.checkpoint, then, now)
        difference.deleted = [each for each in difference.deleted if not why_not_to_start(each.kind, each.live)]
        return difference


def _unadopted(obj: Saved, means: Means) -> Saved:
    """Return a PVC without the annotations that it gets so that its operator adopts it, and anything else as it is."""
    marks: set[str] = set()
    for owner in former_owners(obj.live) if obj.kind == PVC else ():
        if known := type_of_owner(means.managers.types, owner):
            marks.update(known.pvc_annotations(owner["name"], obj.live))
    if not marks:
        return obj
    annotations = {key: value for key, value in annotations_of(obj.live).items() if key not in marks}
    return Saved(PVC, {**obj.live, "metadata": obj.live["metadata"] | {"annotations": annotations}})
