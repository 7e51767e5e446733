"""Bind a PVC again whose deletion was called off after a run had reserved its PV by name."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._engine.phases import Phases
from ..._engine.plan import Outcome, Step
from ..._engine.run import Run
from ..._kube.errors import Forbidden
from ..._kube.kinds import PVC, STATEFUL_SET
from ..._kube.objects import Ref, is_terminating, owners_of, uid_of
from ..._kube.view import View
from ..._resources.cascade.risk import foresight
from ..._resources.guard.reach import standing_owners
from ..._resources.volumes.copies import copies_in
from ..._resources.volumes.pairs import Pair, reserved_uid
from ..._resources.workloads.templates import ordinal_of
from .binding import point
from .goal import DesiredState
from .repair import repair_pairs
from .writes import stamped


def bind_those_that_stay(run: Run, seen: Observation, pairs: Iterable[Pair]) -> Phases[None]:
    """Bind each such PVC of these. Kubernetes leaves it Lost, so that it starts no pod."""
    if staying := [pair for pair in pairs if pair.is_unbound and _stays(seen, pair) and _was_left_so(seen, pair)]:
        yield from repair_pairs(run, staying, DesiredState())


def bind_if_it_stays_step(claim: Ref, volume: Ref) -> Step:
    """Return the step that follows a write which may call this PVC's deletion off. `claim` has its uid."""
    detail = f"Bind it to PV {volume.name} again, unless it is deleted all the same"
    return Step("bind", claim, detail, partial(_bind_if_it_stays, claim, volume), needs_approval=False)


def _bind_if_it_stays(claim: Ref, volume: Ref, context: Context) -> Outcome:
    def is_decided() -> bool:
        found = context.client.get_same(claim)
        return found is None or not (is_terminating(found) or foresight(View(context.client))(found))

    context.wait(f"{claim} to go, or its deletion to be called off", is_decided)
    if context.client.get_same(claim) is None:
        _wake_its_stateful_set(claim, context)
        return Outcome("It has gone, and its PV is reserved for the next PVC of its name", changed=False)
    return Outcome(changed=point(context, volume, claim))


def _wake_its_stateful_set(claim: Ref, context: Context) -> None:
    """Its controller waits for the old PVC to go before it makes the next, and does not watch PVCs."""
    now = context.client.now()
    for found in context.client.list(STATEFUL_SET, claim.namespace):
        if ordinal_of(claim.name, found) is not None:
            context.client.edit(STATEFUL_SET, found, lambda current: current.update(stamped(current, now)))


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
