"""PVCs that are not marked deleted yet, but will be, or may be."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from ..._kube.kinds import POD, PVC
from ..._kube.objects import Obj, Ref, name_of
from ..._kube.view import View
from ..volumes.pairs import Pair, pair_up
from ..workloads.ephemeral import is_ephemeral
from .operator_reach import OperatorReach
from .walk import UnderWay


def pairs_at_stake(seen: View, volumes: Iterable[Obj], claims: Iterable[Obj]) -> list[Pair]:
    """Like `pair_up`, but each pair's `why_condemned` and `threat` follow the cascade, when they are first asked."""
    suspect = suspicion(seen)
    return [replace(pair, suspect=suspect) for pair in pair_up(volumes, claims, foresight(seen))]


def suspicion(seen: View) -> Callable[[Obj], Ref | None]:
    """Return a function that gives the Terminating custom resource whose operator could delete a PVC."""
    operators = OperatorReach(seen)
    return lambda claim: None if is_ephemeral(claim) else operators.threat_to(Ref.of(PVC, claim))


def foresight(seen: View) -> Callable[[Obj], str]:
    cascade = UnderWay(seen)

    def why_condemned(claim: Obj) -> str:
        # An ephemeral PVC goes with each of its pods, as its author meant.
        cause = None if is_ephemeral(claim) else cascade.cause(PVC, claim)
        if cause is None:
            return ""
        if cause.kind == POD and name_of(claim).endswith(f"-{cause.name}"):
            return f"its StatefulSet is scaling {cause} away, and has whenScaled: Delete"
        return f"{cause} is being deleted, and takes it along" if cause.kind != POD else f"its owner {cause} is going"

    return why_condemned


def goes_with_a_pod(seen: View, claim: Obj) -> bool:
    """As after a scale-down: it is marked only once that pod has gone, when nothing holds it any more."""
    cause = None if is_ephemeral(claim) else UnderWay(seen).cause(PVC, claim)
    return cause is not None and cause.kind == POD
