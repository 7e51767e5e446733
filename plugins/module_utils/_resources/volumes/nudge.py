"""Touch a PVC, so that those who watch it look again."""

from __future__ import annotations

from ..._engine.context import Context
from ..._kube.kinds import PVC
from ..._kube.objects import Obj, format_time

REBOUND_AT = "lifeboat.k8s/rebound-at"


def nudge(context: Context, claim: Obj) -> None:
    """The binder's next pass of its own is up to 15 s away, and the scheduler's five minutes."""
    stamp = {REBOUND_AT: format_time(context.client.now(), "milliseconds")}
    context.client.edit(PVC, claim, lambda current: current["metadata"].setdefault("annotations", {}).update(stamp))
