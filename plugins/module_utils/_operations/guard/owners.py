"""Keep the garbage collector from waiting on what the guard holds, and from taking it once the guard is lifted."""

from __future__ import annotations

from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.errors import Forbidden
from ..._kube.objects import Obj, Ref, owners_of
from ..._kube.view import View
from ..._resources.guard.reach import GuardCoverage, standing_owners
from ..._text import listed


def plan_owners(view: View, reach: GuardCoverage, *, is_lifting: bool) -> Plan:
    """Remove the references to owners that have gone. While the guard stays, let no other one block its owner."""
    plan = Plan([stage := Stage("Owners")])
    for ref in reach.unreadable:
        detail = "A guarded PV needs it, and this account may not read it, so whether it is being deleted is unknown."
        plan.refusals.append(Refusal(ref, detail, "Apply the collection's rbac/guard.yml, and run again."))
    for ref, obj in reach.owned().items():
        try:
            standing = standing_owners(view, ref, obj)
        except Forbidden as error:
            standing = owners_of(obj)
            if is_lifting:
                detail = f"If its owner has gone, lifting the guard deletes it, and that is unknown. {error}"
                plan.refusals.append(Refusal(ref, detail, "Grant that right, and run again."))
        gone = [owner for owner in owners_of(obj) if owner not in standing]
        blocked = [owner for owner in standing if owner.get("blockOwnerDeletion") and not is_lifting]
        needs, steps = may("patch", ref.kind, ref.namespace), []
        if gone:
            detail = f"Keep it: remove the reference to its deleted owner {_titles(gone)}"
            steps.append(Step("disown", ref, detail, partial(_disown, ref, gone), needs))
        if blocked:
            detail = f"Set blockOwnerDeletion to false, so that deleting {_titles(blocked)} does not wait for it"
            steps.append(Step("unblock", ref, detail, partial(_unblock, ref), needs))
        if steps:
            stage.jobs.append(Job((ref,), steps))
    return plan


def _titles(owners: list[Obj]) -> str:
    return listed(f"{owner['kind']} {owner['name']}" for owner in owners)


def _disown(ref: Ref, gone: list[Obj], context: Context) -> None:
    uids = {owner["uid"] for owner in gone}

    def change(obj: Obj) -> None:
        if owners_of(obj):
            obj["metadata"]["ownerReferences"] = [owner for owner in owners_of(obj) if owner["uid"] not in uids]

    if obj := context.client.get(ref):
        reply = context.client.edit(ref.kind, obj, change)
        if any(owner["uid"] in uids for owner in owners_of(reply)):
            raise LifeboatError("A mutating webhook or policy puts that reference back. Exempt it, and run again.")


def _unblock(ref: Ref, context: Context) -> None:
    def change(obj: Obj) -> None:
        for owner in owners_of(obj):
            if owner.get("blockOwnerDeletion"):
                owner["blockOwnerDeletion"] = False

    if obj := context.client.get(ref):
        context.client.edit(ref.kind, obj, change)
