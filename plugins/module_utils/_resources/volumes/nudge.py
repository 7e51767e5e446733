"""Stamp a PVC, so that those who watch it look again, or a PV, to show that a repair has bound it."""

from __future__ import annotations

from ..._engine.context import Context
from ..._kube.kinds import PVC
from ..._kube.objects import Obj, annotations_of, format_time

REBOUND_AT = "lifeboat.k8s/rebound-at"


def stamped(obj: Obj, now: float) -> Obj:
    annotations = {**annotations_of(obj), REBOUND_AT: format_time(now, "milliseconds")}
    return {**obj, "metadata": {**obj["metadata"], "annotations": annotations}}


def nudge(context: Context, claim: Obj) -> None:
    """The binder's next pass of its own is up to 15 s away, and the scheduler's five minutes."""
    now = context.client.now()  # Once, so that a retry finds a write that took effect.
    context.client.edit(PVC, claim, lambda current: current.update(stamped(current, now)))
