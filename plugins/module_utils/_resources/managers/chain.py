"""Find every manager above some objects, and read its state."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from ..._engine.fields import Field
from ..._kube.errors import Forbidden
from ..._kube.kinds import POD, PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, dig, owners_of, uid_of
from ..._kube.view import View
from ..workloads.templates import kind_of_owner
from .catalogue import ManagerPolicy
from .description import ManagerType, OutOfReach
from .patches import fields_of


@dataclass
class ManagerLink:
    """A manager, and the first object found that it manages."""

    ref: Ref
    obj: Obj
    type: ManagerType
    below: Ref
    # idle: it is paused, or would undo nothing. dormant: not until its source changes.
    is_idle: bool
    is_dormant: bool
    # What it would do to the object below it after the repair.
    effects_of_resume: list[str] = field(default_factory=list)
    # More than that of any manager below it.
    height: int = 0

    @property
    def fields(self) -> tuple[Field, ...]:
        """What pausing it would change."""
        return tuple(fields_of(self.obj, self.type.pause_of(self.obj)))

    def __str__(self) -> str:
        return f"{self.ref} ({self.type.product})"


@dataclass
class Chain:
    policy: ManagerPolicy
    # From the top down.
    links: list[ManagerLink] = field(default_factory=list)
    # Each object that has a manager which cannot be paused, and what that is.
    out_of_reach: list[tuple[Ref, OutOfReach]] = field(default_factory=list)

    @property
    def active(self) -> list[ManagerLink]:
        return [link for link in self.links if not link.is_idle]


class Climber:
    """`ours` are the uids of managers that the journal holds paused, and `going` those of objects to be deleted.

    `forgotten` are the names of the Helm releases whose records are to be deleted.
    """

    def __init__(
        self,
        view: View,
        policy: ManagerPolicy,
        ours: Collection[str] = (),
        going: Collection[str] | None = None,
        forgotten: Collection[str] = (),
    ) -> None:
        self._view, self._policy, self._ours, self._going = view, policy, ours, going
        self._types = {(each.group, each.kind.lower()): each for each in policy.types if each.role != "data"}
        self._forgotten = forgotten

    def type_of(self, group: str, kind: str) -> ManagerType | None:
        return self._types.get((group, kind.lower()))

    def chain_above(self, roots: Iterable[tuple[Ref, Obj]]) -> Chain:
        """A root that is itself a manager is one whose own pause is to stop the pods."""
        links: dict[str, ManagerLink] = {}
        out_of_reach: dict[OutOfReach, Ref] = {}

        def climb(ref: Ref, obj: Obj, height: int, trail: tuple[str, ...]) -> None:
            for found in self._managers_of(ref, obj):
                if isinstance(found, OutOfReach):
                    out_of_reach.setdefault(found, ref)
                elif found.ref.uid not in trail:  # Flux's first Kustomization, for one, manages itself.
                    add(found, height, trail)

        def add(found: ManagerLink, height: int, trail: tuple[str, ...]) -> None:
            known = links.get(found.ref.uid)
            if known:
                known.effects_of_resume += found.effects_of_resume
            if known and known.height >= height and (known.is_idle, known.is_dormant) == (found.is_idle, False):
                return
            link = links.setdefault(found.ref.uid, found)
            link.is_idle, link.is_dormant = link.is_idle and found.is_idle, link.is_dormant and found.is_dormant
            link.height = max(link.height, height)
            is_left_alone = link.is_idle or (link.is_dormant and not self._policy.pause)
            if link.ref.uid in self._ours or not is_left_alone:
                climb(link.ref, link.obj, link.height + 1, (*trail, link.ref.uid))

        for ref, obj in roots:
            own = self.type_of(ref.kind.group, ref.kind.name) if self._going is None else None
            if own and own.role == "stops":
                add(ManagerLink(ref, obj, own, ref, own.idles(obj, obj), False), 0, ())
            else:
                climb(ref, obj, 1, (uid_of(obj),))
        top_down = sorted(links.values(), key=lambda link: (-link.height, str(link.ref)))
        return Chain(self._policy, top_down, [(ref, why) for why, ref in out_of_reach.items()])

    def owner(self, namespace: str, reference: Obj) -> tuple[Ref, Obj] | None:
        """None if it is gone, or its CRD is, so that nothing reconciles it."""
        kind = self._view.kind_in(reference["apiVersion"].rpartition("/")[0], reference["kind"])
        obj = self._view.get(Ref(kind, namespace if kind.namespaced else "", reference["name"])) if kind else None
        return (Ref.of(kind, obj), obj) if kind and obj and uid_of(obj) == reference["uid"] else None

    def _managers_of(self, ref: Ref, obj: Obj) -> Iterator[ManagerLink | OutOfReach]:
        for owner in owners_of(obj):
            known = self.type_of(owner["apiVersion"].rpartition("/")[0], owner["kind"])
            if kind_of_owner(owner) or owner["uid"] in (self._going or ()) or not (known or owner.get("controller")):
                continue
            try:
                if found := self.owner(ref.namespace, owner):
                    yield from self._links(known, *found, ref, obj)
            except Forbidden:
                yield OutOfReach(f"the operator of {owner['kind']} {owner['name']}, which this account may not read")
        is_deleted = uid_of(obj) in self._going if self._going is not None else ref.kind in (PV, PVC, POD)
        for each in self._types.values():
            find = (each.find_for_deleted if is_deleted else None) or each.find
            if find and not (each.role == "scales" and self._going is not None):
                yield from self._marked(each, find(self._view, ref, obj), ref, obj)
        if bundle := annotations_of(obj).get("objectset.rio.cattle.io/id"):
            yield OutOfReach(f"Rancher Fleet or another Rancher controller, as {bundle}, which has no pause here")

    def _marked(
        self, known: ManagerType, marks: Iterable[Ref | OutOfReach], ref: Ref, obj: Obj
    ) -> Iterator[ManagerLink | OutOfReach]:
        try:
            for mark in marks:
                if isinstance(mark, OutOfReach):
                    yield mark
                elif (manager := self._view.get(mark)) and uid_of(manager) not in (self._going or ()):
                    yield from self._links(known, Ref.of(mark.kind, manager), manager, ref, obj)
        except Forbidden:
            yield OutOfReach(f"a {known.kind} of {known.product}, which this account may not read")

    def _links(
        self, known: ManagerType | None, ref: Ref, obj: Obj, below: Ref, managed: Obj
    ) -> Iterator[ManagerLink | OutOfReach]:
        if known is None:
            if not any(dig(obj, "spec", key) is True for key in ("paused", "pause", "suspend")):
                yield OutOfReach(
                    f"the operator of {ref.kind.name} {ref.name}, whose way to pause is not known "
                    "(lifeboat_operators can describe it)"
                )
        elif known.role in ("relays", "lists_pods"):
            above = list(self._managers_of(ref, obj))
            yield from above or [OutOfReach(f"{ref}, which has no pause, and no manager that has one")]
        elif known.role != "stops" or known.idles(obj, managed):
            effect_of_resume = known.effect_of_resume(obj, below, managed) if self._going is None else ""
            # A release without records counts as absent, and is installed again.
            is_forgotten = annotations_of(managed).get("meta.helm.sh/release-name") in self._forgotten
            state = known.idles(obj, managed), known.is_dormant(obj, managed) and not is_forgotten
            yield ManagerLink(ref, obj, known, below, *state, [effect_of_resume] if effect_of_resume else [])
        elif self._going is not None or below.kind not in (PV, PVC):
            yield OutOfReach(f"{ref} ({known.product}), which goes on reconciling even when paused")
