"""Plan the policies and bindings that a request leads to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.letting_go import deleting
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.recreate import create_or_find
from ..._engine.report import Refusal
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import NAMESPACE, PV, Kind
from ..._kube.objects import Obj, Ref, is_terminating, labels_of
from ..._kube.view import View
from ..._resources.guard.policy import BINDING, DENY, POLICY, WARN, Mode, lists_keys, manifests, names_in
from ..._resources.guard.reach import keys_of
from ..._text import listed
from .proof import Proof
from .request import GuardRequest, require_room


@dataclass(frozen=True)
class Change:
    targets: frozenset[Ref]
    refusals: list[Refusal]
    # What each policy is to list. The requested mode is first, so that a change of mode leaves no gap.
    wanted: dict[Mode, frozenset[Ref]]
    proof: Proof
    labels: Mapping[str, str]
    # The keys that each policy is to list, where it cannot learn them from the PVs.
    keys: dict[Mode, list[Ref]]

    @classmethod
    def of(cls, view: View, request: GuardRequest, labels: Mapping[str, str], *, list_keys: bool = False) -> Change:
        targets = request.targets(view)
        going = {ref for ref in targets if request.mode and is_terminating(view.get(ref))}
        targets -= going
        wanted, keys = {}, {}
        for mode in sorted((DENY, WARN), key=lambda mode: mode != request.mode):
            present = names_in(view.get(mode.policy))
            wanted[mode] = present | targets if mode == request.mode else present - targets
            require_room(wanted[mode])
            is_listing = list_keys or lists_keys(view.get(mode.policy))
            keys[mode] = list(keys_of(view.list(PV), wanted[mode])) if is_listing else []
        refusals = list(map(_too_late, sorted(going, key=str)))
        return cls(targets, refusals, wanted, Proof.of(view, targets, request.mode), labels, keys)

    def manifests(self) -> list[Obj]:
        found = []
        for mode, names in self.wanted.items():
            if names:
                found += [manifest for _, manifest in manifests(mode, names, self.labels, self.keys[mode])]
        return found

    def plan(self, view: View) -> Plan:
        steps: list[Step] = []
        for mode, names in self.wanted.items():
            steps += _steps(view, mode, names, self.labels, self.keys[mode])
        if not steps:
            return Plan(refusals=self.refusals)
        # With the namespaces as subjects, no teardown of one of them runs meanwhile.
        subjects = (DENY.policy, *sorted(self.targets, key=str))
        job = Job(subjects, [*steps, self.proof.step(after_change=True)])
        return Plan([Stage("Guard", [job])], self.refusals)


def _too_late(ref: Ref) -> Refusal:
    detail = "It is being deleted already, which no guard can stop."
    if ref.kind == NAMESPACE:
        return Refusal(ref, detail, Command("recover", namespaces=ref.name))
    return Refusal(ref, detail, Command("diagnose"))


def _steps(view: View, mode: Mode, names: frozenset[Ref], labels: Mapping[str, str], keys: list[Ref]) -> Iterator[Step]:
    """Yield the steps that make this mode's policy and bindings list `names`, or delete them if there are none."""
    if not names:
        for ref in (mode.keys_binding, mode.binding, mode.policy):
            if found := view.get(ref):
                ref = Ref.of(ref.kind, found)
                detail = f"Delete it, lifting {_titles(names_in(found))}" if ref.kind == POLICY else "Delete it"
                delete = partial(_delete, ref.kind, found)
                yield Step("delete", ref, detail, delete, lets_go=deleting(ref))
        return
    for kind, manifest in manifests(mode, names, labels, keys):
        ref = Ref.of(kind, manifest)
        found = view.get(ref)
        if found is None or found["spec"] != manifest["spec"] or not labels.items() <= labels_of(found).items():
            detail = _binding_detail(mode, ref) if kind == BINDING else _policy_detail(mode, names_in(found), names)
            # The other rights are granted by name, which a review of the whole kind would not see.
            action, needs = ("update", ()) if found else ("create", may("create", kind))
            yield Step(action, ref, detail, partial(_put, kind, found, manifest), needs, content=manifest)


def _binding_detail(mode: Mode, binding: Ref) -> str:
    purpose = " for the Secrets that PVs name" if binding == mode.keys_binding else ""
    return f"Put the policy in force{purpose}, with the action {mode.action}"


def _policy_detail(mode: Mode, before: frozenset[Ref], after: frozenset[Ref]) -> str:
    if after - before:
        return f"{'Guard' if mode == DENY else 'Only warn about'} {_titles(after - before)}"
    return f"Lift {_titles(before - after)}" if before - after else "Put its rules and labels as they should be"


def _titles(names: frozenset[Ref]) -> str:
    return listed(sorted(names, key=str), 20)


def _put(kind: Kind, planned_from: Obj | None, manifest: Obj, context: Context) -> None:
    def change(current: Obj) -> None:
        # Ours is worked out from the earlier list, and would drop a name that was added since.
        if current["spec"] != manifest["spec"] and (planned_from is None or current["spec"] != planned_from["spec"]):
            raise LifeboatError("Something else has just changed it. Run the same command again.")
        current["spec"] = manifest["spec"]
        current["metadata"]["labels"] = labels_of(current) | labels_of(manifest)

    stored = context.client.edit(kind, planned_from or create_or_find(context, kind, manifest), change)
    if stored["spec"] != manifest["spec"]:
        raise LifeboatError("The server stored it with other rules than were sent. Look for a mutating webhook.")


def _delete(kind: Kind, planned_from: Obj, context: Context) -> None:
    def unchanged(current: Obj) -> None:
        if current["spec"] != planned_from["spec"]:
            raise LifeboatError("Something else has just changed it. Run the same command again.")

    context.client.delete(kind, planned_from, check=unchanged)
