"""Put a live object back as it was saved, and restart the pods that have read it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.fields import Field, read, write
from ..._engine.letting_go import deleting
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.errors import Forbidden, Invalid, KubeError, NotFound, Unauthorized, Unreachable
from ..._kube.kinds import CONFIG_MAP, CRD, NAMESPACE, POD, SECRET, SERVICE
from ..._kube.objects import Obj, Ref, apply_merge_patch, managed_fields_of, merge_patch
from ..._kube.view import View
from ..._resources.checkpoints.difference import Match, comparable
from ..._resources.checkpoints.model import Saved
from ..objects.field_managers import give_back_fields, is_ours
from ..objects.restore import edit_saved


def can_be_updated(seen: View, match: Match) -> bool:
    """Ask by a dry run whether the object can go back in place. Otherwise it has to be created again."""
    kind, live = match.saved.kind, match.live.live
    if kind in (CONFIG_MAP, SECRET) and not live.get("immutable") and live.get("type") == match.saved.live.get("type"):
        return True
    try:
        seen.client.edit(kind, live, partial(_go_back, match.saved, ()), dry_run=True)
    except Invalid:
        return kind == CRD  # Deleting it would delete its resources everywhere, so its update is left to fail.
    except (Unreachable, Unauthorized):
        raise
    except KubeError as error:
        # A quota, or a webhook that is down, may well be among what goes back before it.
        return not (kind.is_custom and "denied the request" in str(error))
    return True


def update_step(saved: Saved, detail: str, pause: Sequence[Field] = ()) -> Step:
    """Return the step that puts it back. `pause` stays in effect, since a later step ends that."""
    ref, apply = replace(saved.ref, uid=""), partial(_update, saved, pause)
    # The server looks for the right to a namespace in that namespace.
    needs = may("get patch", ref.kind, ref.name if ref.kind == NAMESPACE else ref.namespace)
    return Step("reset_object", ref, detail, apply, needs, content=comparable(saved))


def has_fields_of_ours(match: Match) -> bool:
    """Tell whether a killed run has put the object back, and has not handed its fields over."""

    def ours(obj: Saved) -> list[Obj]:
        return [entry["fieldsV1"] for entry in managed_fields_of(obj.live) if is_ours(entry)]

    return bool(ours(match.live)) and bool(managed_fields_of(match.saved.live)) and not ours(match.saved)


def handing_over_step(match: Match) -> Step:
    def hand_over(context: Context) -> None:
        try:
            context.client.edit(match.saved.kind, match.live.live, partial(_hand_over, match.saved))
        except (NotFound, Forbidden):
            return  # No field changes, so nothing depends on it.

    return Step("hand_over", match.live.ref, "Give its fields back to their managers", hand_over, writes=False)


def restart_step(pod: Obj) -> Step:
    ref = Ref.of(POD, pod)

    def restart(context: Context) -> None:
        context.client.delete(POD, pod)

    needs, detail = may("get delete", POD, ref.namespace), "Delete it, since its configuration goes back"
    return Step("restart", ref, detail, restart, needs, lets_go=deleting(ref))


def _update(saved: Saved, pause: Collection[Field], context: Context) -> Outcome:
    live = context.client.get(saved.ref)
    if live is None:
        raise LifeboatError("It has been deleted meanwhile. Run the same command again.")
    reply = edit_saved(saved, live, partial(_go_back, saved, pause), context)
    edit_saved(saved, reply, partial(_hand_over, saved), context)
    return Outcome(changed=reply is not live)


def _go_back(saved: Saved, pause: Collection[Field], obj: Obj) -> None:
    in_effect = [each for each in pause if read(obj, each.path) == each.after]
    patch = merge_patch(comparable(Saved(saved.kind, obj)), comparable(saved))
    if saved.kind == SERVICE and patch.get("spec", {}).keys() & {"ports", "type"} and "ports" in saved.live["spec"]:
        patch["spec"]["ports"] = saved.live["spec"]["ports"]  # With the node ports that they had.
    apply_merge_patch(obj, patch)
    for each in in_effect:
        write(obj, each.path, each.after)


def _hand_over(saved: Saved, obj: Obj) -> None:
    """Give each field to the manager that had it, so that the user's next apply meets no conflict."""
    if not any(map(is_ours, managed_fields_of(obj))):
        return
    former = [entry for entry in managed_fields_of(saved.live) if entry.get("subresource") != "status"]
    if former:
        of_status = [entry for entry in managed_fields_of(obj) if entry.get("subresource") == "status"]
        obj["metadata"]["managedFields"] = [*former, *of_status]
    else:
        give_back_fields(obj)
