"""Bind a PVC again whose deletion was called off after a run had reserved its PV by name."""

from __future__ import annotations

from collections.abc import Iterable

from ..._engine.observation import Observation
from ..._engine.phases import Phases
from ..._engine.run import Run
from ..._kube.errors import Forbidden
from ..._kube.kinds import PVC
from ..._kube.objects import Ref, is_terminating, owners_of, uid_of
from ..._resources.guard.reach import standing_owners
from ..._resources.volumes.copies import copies_in
from ..._resources.volumes.pairs import Pair, reserved_uid
from .goal import DesiredState
from .repair import repair_pairs


def bind_those_that_stay(run: Run, seen: Observation, pairs: Iterable[Pair]) -> Phases[None]:
    """Bind each such PVC of these. Kubernetes leaves it Lost, so that it starts no pod."""
    if staying := [pair for pair in pairs if pair.is_unbound and _stays(seen, pair) and _was_left_so(seen, pair)]:
        yield from repair_pairs(run, staying, DesiredState())


def _stays(seen: Observation, pair: Pair) -> bool:
    claim = pair.claim
    if claim is None or is_terminating(claim) or is_terminating(pair.volume) or pair.why_condemned:
        return False
    try:
        return not owners_of(claim) or bool(standing_owners(seen, Ref.of(PVC, claim), claim))
    except Forbidden:
        return False  # The run that reserved the PV may have seen that this owner is going.


def _was_left_so(seen: Observation, pair: Pair) -> bool:
    """Tell whether a run has seen these very objects bound, and no operation is still at work on them."""
    for operation in seen.unfinished.operations:
        if any(entry.state == "open" and pair.claim_ref in entry.subjects for entry in operation.entries):
            return False
    bonds = ((uid_of(copy.volume), reserved_uid(copy.volume)) for copy in copies_in(seen.history))
    return (uid_of(pair.volume), uid_of(pair.claim)) in bonds
