"""What to do when someone starts a workload again while its pods are stopping."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from ..._engine.context import Context
from ..._engine.fields import FieldChange, read
from ..._engine.writers import writer_of
from ..._errors import LifeboatError, TimedOut
from ..._kube.kinds import POD
from ..._kube.objects import Obj, Ref, dig, is_terminating, parse_time
from .templates import is_scheduled
from .users import claims_of_pod

# How long after its grace period a pod may take to go.
_SLACK_SECONDS = 5


def started_again(context: Context, changes: list[FieldChange]) -> LifeboatError | None:
    for change in changes:
        workload = context.client.get_same(change.target)
        if workload and not change.is_in_effect(workload):
            return _stops_here(f"{change.target} has been started again by {writer_of(workload, change.fields)}")
    return None


def pod_started(context: Context, pod: Obj) -> LifeboatError:
    ref = Ref.of(POD, pod)
    writers = dig(context.client.get(ref), "metadata", "managedFields") or []
    creators = [each["manager"] for each in writers if dig(each, "fieldsV1", "f:spec", "f:containers")]
    maker = f"the field manager {creators[0]}" if creators else "someone else"
    return _stops_here(f"Pod {ref.name} has started on the claim, made by {maker}")


def outlast(
    context: Context, changes: list[FieldChange], claims: Collection[Ref], meanwhile: Callable[[Context], None]
) -> None:
    """Keep the workloads stopped until the PVCs that are past saving have gone, and `meanwhile` has seen that.

    A StatefulSet that is running when such a PVC goes makes an empty one in its place at once.
    """

    def have_gone() -> bool:
        is_due = any(_is_about_to_go(context, claim) for claim in claims)
        for change in changes if is_due else ():
            _make_again(context, change)
        meanwhile(context)
        return not is_due

    with suppress(TimedOut):
        context.wait("deleted PVCs to go, so that they can be made again", have_gone, pace=0.03)


def _is_about_to_go(context: Context, claim: Ref) -> bool:
    if not is_terminating(context.client.get(claim)):
        return False
    holders = (pod for pod in context.client.list(POD, claim.namespace) if claim in claims_of_pod(pod))
    ends = (dig(pod, "metadata", "deletionTimestamp") for pod in holders if is_scheduled(pod))
    return all(end and context.client.now() < parse_time(end) + _SLACK_SECONDS for end in ends)


def _make_again(context: Context, change: FieldChange) -> None:
    workload = context.client.get_same(change.target)
    if workload and not change.is_in_effect(workload):
        fields = tuple(replace(item, before=read(workload, item.path)) for item in change.fields)
        with suppress(LifeboatError):  # The next pass tries again.
            replace(change, fields=fields).make(context)


def _stops_here(what: str) -> LifeboatError:
    return LifeboatError(
        f"{what}, so the work stops here. Pause whatever does that, or describe it in lifeboat_operators, "
        "then run the same command again."
    )
