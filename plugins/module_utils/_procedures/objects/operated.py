"""What the operators of a checkpoint's resources need in order to take up their data again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..._engine.plan import Step
from ..._kube.objects import Obj, Ref, name_of
from ..._resources.assigned import Ask, asking
from ..._resources.checkpoints.model import Checkpoint, Saved
from ..._resources.managers.description import ManagerType, made_for, type_among
from ..._resources.managers.interim import Interim, asks_for_identity, identity_of
from ..._resources.volumes.operator_claims import as_its_operator_adopts, former_owners, resource_of
from ..._resources.workloads.ended import why_not_to_start
from .interim import ending_steps


def to_create_again(
    checkpoint: Checkpoint | None, objects: list[Saved], types: Sequence[ManagerType]
) -> tuple[list[Saved], dict[Ref, str]]:
    """Return the saved objects that come back, and the work that must not start again, each with the cause."""
    if checkpoint and checkpoint.scope != "objects":
        # Of a custom resource, such a checkpoint has only the status.
        objects = [each for each in objects if not each.kind.is_custom]
    made_by_operators = {made for saved in objects for made in made_for(types, saved.ref)}
    back, not_started = [], {}
    for saved in objects:
        if cause := why_not_to_start(saved.kind, saved.live):
            not_started[saved.ref] = cause
        elif (saved.kind.name, saved.ref.name) not in made_by_operators:
            back.append(saved)
    return back, not_started


class Operated:
    """The custom resources among the saved objects, with their PVCs and their identity."""

    def __init__(self, saved: Iterable[Saved], types: Sequence[ManagerType]) -> None:
        self._types = types
        self._resources = {each.ref: each.live for each in saved if each.kind.is_custom}

    def marked(self, claim: Obj, checkpoint: Checkpoint | None) -> Obj:
        """Return a PVC that is to be created, with what its operator needs in order to adopt it."""
        resource = resource_of(claim, self._resources)
        if not (resource or former_owners(claim)):
            return claim
        was_used = checkpoint is not None and name_of(claim) in checkpoint.used
        return as_its_operator_adopts(claim, self._types, was_used=was_used if resource else None)

    def to_take(self, claims: Iterable[Saved]) -> dict[Ref, Ref]:
        """Return the resource of each of these PVCs that has one."""
        found = {replace(each.ref, uid=""): resource_of(each.live, self._resources) for each in claims}
        return {claim: replace(resource, uid="") for claim, resource in found.items() if resource}

    def asks(self, saved: Saved) -> list[Ask]:
        """Return what a resource is created with, so that it is left alone until it has its identity."""
        known = type_among(self._types, saved.kind.group, saved.kind.name) if saved.ref in self._resources else None
        return asks_for_identity(known, saved.manifest, identity_of(known, saved.live)) if known else []

    def ending_steps(self, back: Iterable[Saved], lives: Mapping[Ref, Obj | None]) -> dict[str, list[Step]]:
        interims = {}
        for saved in back:
            if saved.ref in self._resources:
                obj = lives.get(saved.ref) or asking(saved.manifest, self.asks(saved))
                if interim := Interim.on(obj):
                    interims[saved.ref] = interim
        return ending_steps(interims, self._types)
