"""Steps that begin and end the interim changes to custom resources, and that put their identity back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from ..._engine.context import Context
from ..._engine.fields import FieldChange
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.errors import NotFound
from ..._kube.objects import Obj, Ref
from ..._resources.managers.description import ManagerType, matches, type_among
from ..._resources.managers.interim import Interim, differing, identity_of, write_identity
from ..._resources.managers.patches import fields_of, in_words
from ..._text import listed
from .field_managers import give_back_fields

IDENTITY = "Identity"
RESUMING = "Resume operators"


def sparing_step(ref: Ref, obj: Obj, patch: Obj) -> Step:
    """Return the step after which deleting the resource leaves the data inside its disks alone."""
    detail = f"Keep its data inside the disks: {in_words(fields_of(obj, patch))}"
    return Step("spare_data", ref, detail, partial(_spare, ref, patch), may("get patch", ref.kind, ref.namespace))


def ending_steps(interims: Mapping[Ref, Interim], types: Sequence[ManagerType]) -> dict[str, list[Step]]:
    """Return two stages by their titles. No resource is resumed before all have their identity."""
    stages: dict[str, list[Step]] = {IDENTITY: [], RESUMING: []}
    for ref, interim in interims.items():
        target, needs = Ref(ref.kind, ref.namespace, ref.name), may("get patch", ref.kind, ref.namespace)
        if interim.identity:
            known, detail = type_among(types, ref.kind.group, ref.kind.name), f"Put back {listed(interim.identity)}"
            stages[IDENTITY].append(Step("restore_identity", target, detail, partial(_identify, target, known), needs))
        stages[RESUMING].append(Step("resume", target, "Leave it to its operator", partial(_end, target), needs))
    return stages


def _spare(ref: Ref, patch: Obj, context: Context) -> Outcome:
    live = context.client.get_same(ref)
    if live is None or matches(live, patch):
        return Outcome(changed=False)
    interim = Interim(list(fields_of(live, patch)), {})
    if not FieldChange(ref, tuple(interim.fields)).is_in_effect(context.client.edit(ref.kind, live, interim.begin)):
        raise LifeboatError(
            f"The server does not let this run {in_words(interim.fields)}, so deleting it would erase data inside a "
            "kept disk. Upgrade its operator, or stop that first."
        )
    return Outcome()


def _identify(ref: Ref, known: ManagerType | None, context: Context) -> Outcome:
    interim = Interim.on(context.client.get(ref))
    if interim is None:
        return Outcome(changed=False)
    if known and known.proof and interim.fields:
        # Its operator writes the whole status as it notices the pause, from a copy that may lack the identity.
        context.wait(f"{ref} to show that it is paused", lambda: matches(context.client.get(ref), known.proof))

    def change(resource: Obj) -> None:
        if not interim.fields and (paths := differing(resource, interim.identity)):
            raise LifeboatError(
                f"Its operator has given it another {listed(paths)} already. Tear it down, and rebuild it while that "
                "operator is paused or stopped."
            )
        write_identity(resource, interim.identity)

    live = context.client.get(ref)
    if live is None:
        raise LifeboatError("It has been deleted meanwhile. Run the same command again.")
    try:
        reply = context.client.edit(ref.kind, live, change, subresource="status")
    except NotFound:  # Its CRD has no status subresource.
        reply = context.client.edit(ref.kind, live, change)
    if known and (dropped := set(known.identity) & interim.identity.keys() - identity_of(known, reply).keys()):
        raise LifeboatError(f"The server drops {listed(sorted(dropped))} from its status. Check its CRD's version.")
    return Outcome(changed=reply is not live)


def _end(ref: Ref, context: Context) -> Outcome:
    live = context.client.get(ref)
    interim = Interim.on(live)
    if live is None or interim is None:
        return Outcome(changed=False)
    context.client.edit(ref.kind, context.client.edit(ref.kind, live, interim.end), give_back_fields)
    return Outcome()
