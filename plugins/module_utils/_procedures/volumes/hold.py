"""Keep a PV from being Released while pods stop, since anyone may put Delete back in that time.

Our finalizer goes on the PVC or, if that is Terminating and takes no new finalizer, on the pods that hold it. It comes
off only after the PV has been unbound, so that no moment depends on the reclaim policy.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.letting_go import LetGo, removing_finalizers
from ..._engine.plan import Job, Plan, Stage, Step
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.errors import Forbidden, Invalid, NotFound
from ..._kube.kinds import NAMESPACE, POD, PV, PVC, Kind
from ..._kube.objects import (
    PVC_PROTECTION,
    Obj,
    Ref,
    dig,
    drop_finalizers,
    finalizers_of,
    is_terminating,
    namespace_of,
    phase_of,
    uid_of,
)
from ..._kube.view import View
from ..._resources.cascade.risk import foresight, goes_with_a_pod
from ..._resources.volumes.pairs import HOLD, Pair, reserved_for, reserved_uid, volume_bound_to, volume_name_of
from ..._resources.workloads.ephemeral import is_ephemeral
from ..._resources.workloads.templates import is_scheduled
from ..._resources.workloads.users import claims_of_pod, pods_using
from ..._text import listed
from .writes import edit_on_retain, nudge, reserve_volume

_STAGE = "Release holds"
_BINDER_SECONDS = 5


def needs_hold(pair: Pair) -> bool:
    """Whatever its policy is or was: Retain may have been set by hand a minute ago, while Git says Delete."""
    return pair.claim is not None and reserved_uid(pair.volume) == uid_of(pair.claim) and not is_ephemeral(pair.claim)


def hold_step(claims: Collection[Ref]) -> Step:
    """Like the lease, it lasts only as long as the run, so it is no change to report."""
    return Step("hold", min(claims, key=str), "Hold the PVCs", partial(_hold, claims), writes=False)


def release_step(claims: Collection[Ref], *, only_when_stopped: bool = False) -> Step:
    apply = partial(release, claims, only_when_stopped=only_when_stopped)
    return Step("release_hold", min(claims, key=str), "Release", apply, writes=False, lets_go=releasing(claims))


def release_plan(claims: Collection[Ref]) -> Plan:
    return Plan([Stage(_STAGE, [Job((), [release_step(claims)])] if claims else [])])


def plan_wait_for_held(claims: Collection[Ref], patience: float) -> Plan:
    """Give held PVCs that are on their way out some time to go. Those that outlast it are unbound instead."""
    if not claims:
        return Plan()
    apply = partial(_wait_for_held, claims, patience)
    wait = Step("wait", min(claims, key=str), "Wait for them to go", apply, writes=False, lets_go=releasing(claims))
    return Plan([Stage(_STAGE, [Job((), [wait, release_step(claims)])])])


def can_be_bound_meanwhile(seen: View, pair: Pair) -> bool:
    """Tell whether its PVC is going to be deleted, but can still take our finalizer."""
    if pair.claim is None or is_terminating(pair.claim) or is_terminating(pair.volume):
        return False
    # By the claimRef, since a killed run may have left the PVC Lost with its uid in place.
    is_its_own = pair.is_unbound or reserved_uid(pair.volume) == uid_of(pair.claim)
    return is_its_own and bool(pair.why_condemned) and not _namespace_is_going(seen, pair.claim)


def binding_meanwhile_steps(claim: Ref, volume: Ref) -> tuple[Step, Step]:
    """Return a step that holds such a PVC and binds it, and one that reserves its PV by name again and lets go."""
    bind, let_go = partial(_bind_meanwhile, claim, volume), partial(_let_go_again, claim)
    return (
        Step("hold", claim, "Hold it, and bind it for that time", bind, writes=False),
        Step("release_hold", claim, "Release", let_go, writes=False, lets_go=releasing([claim])),
    )


def may_be_held(pair: Pair) -> bool:
    """Whether its PVC or that one's pods could have our finalizer from an earlier run."""
    return HOLD in finalizers_of(pair.claim) or is_terminating(pair.claim)


def leftover_step(kind: Kind, obj: Obj) -> Step:
    ref, detail = Ref.of(kind, obj), f"Remove the finalizer {HOLD}, once its PV cannot be Released"
    apply, needs = partial(release_one, kind, obj), may("patch", kind, ref.namespace)
    return Step("release_hold", ref, detail, apply, needs, needs_approval=False, lets_go=removing_finalizers(ref))


def releasing(claims: Iterable[Ref]) -> tuple[LetGo, ...]:
    """What a step declares that calls `release`."""
    return removing_finalizers(*{Ref(kind, claim.namespace, "") for claim in claims for kind in (PVC, POD)})


def release(claims: Collection[Ref], context: Context, *, only_when_stopped: bool = False) -> None:
    """`only_when_stopped` takes off just the holds that are all that a deletion still waits for."""
    seen = View(context.client)
    for kind, obj in _held(seen, claims):
        is_stopped = dig(obj, "metadata", "deletionGracePeriodSeconds") == 0 and PVC_PROTECTION not in finalizers_of(
            obj
        )
        if is_stopped or not only_when_stopped:
            release_one(kind, obj, context)


def release_one(kind: Kind, obj: Obj, context: Context) -> None:
    def drop(current: Obj) -> None:
        seen = View(context.client)
        claims = [current] if kind == PVC else filter(is_terminating, map(seen.get, claims_of_pod(current)))
        for claim in filter(None, claims):
            if is_terminating(claim) or goes_with_a_pod(seen, claim):
                unbind_claim(context, claim)
            elif volume := volume_bound_to(seen, claim):
                edit_on_retain(context, volume)  # As the hold found it, whatever was put back meanwhile.
        drop_finalizers(current, [HOLD])

    with suppress(NotFound):
        context.client.edit(kind, obj if "spec" in obj else context.client.get(Ref.of(kind, obj)) or obj, drop)


def unbind_claim(context: Context, claim: Obj) -> None:
    """Reserve the PV of a PVC that is about to go for that PVC's name."""

    def can_be_unbound(current: Obj) -> bool:
        # A Terminating PV would go at once, and its pods could no longer unmount it.
        return reserved_uid(current) == uid_of(claim) and not is_terminating(current)

    volume = volume_bound_to(View(context.client), claim)
    if volume and not is_ephemeral(claim):
        name = replace(Ref.of(PVC, claim), uid="")
        with suppress(NotFound):
            reserve_volume(context, volume, name, when=can_be_unbound, retain_anyway=True)


def leftover_holds(seen: View, pairs: Iterable[Pair]) -> Stage:
    """What a killed run left. The lease keeps a live run's holds out of reach of this stage."""
    claims = [pair.claim_ref for pair in pairs if pair.claim_ref and may_be_held(pair)]
    steps = (leftover_step(kind, obj) for kind, obj in _held(seen, claims))
    return Stage(_STAGE, [Job((step.target,), [step]) for step in steps])


def _hold(claims: Collection[Ref], context: Context) -> None:
    seen = View(context.client)
    for claim in filter(None, map(seen.read, claims)):
        volume = volume_bound_to(seen, claim)
        if volume is None:
            _bind_while_held(context, seen, claim)
            continue
        edit_on_retain(context, volume)
        if _namespace_is_going(seen, claim):
            unbind_claim(context, claim)  # A finalizer would only hold up what cannot be stopped.
            continue
        if _add_finalizer(context, PVC, claim) or not _is_going(context, claim):
            continue
        # Unbinding needs no pod, and no right to change one. It comes last since it can delay a detach by a minute.
        if not _hold_pods(context, seen, claim):
            unbind_claim(context, claim)


def _hold_pods(context: Context, seen: View, claim: Obj) -> bool:
    pods = [pod for pod in pods_using(seen, {Ref.of(PVC, claim)}) if is_scheduled(pod)]
    return bool(pods) and all(_add_finalizer(context, POD, pod) for pod in pods)


def _bind_while_held(context: Context, seen: View, claim: Obj) -> None:
    """Hold the pods of a Terminating PVC whose PV was unbound, and bind the two again for as long as that lasts.

    controller-manager finds a stopped pod's disk through its bound PVC, or detaches it a minute later.
    """
    ref, volume_ref = Ref.of(PVC, claim), Ref(PV, "", volume_name_of(claim))
    volume = seen.read(volume_ref) if volume_ref.name and is_terminating(claim) else None
    if volume is None or not Pair(volume_ref, ref, volume, claim).is_unbound or is_terminating(volume):
        return
    if _namespace_is_going(seen, claim) or not _hold_pods(context, seen, claim):
        return

    # A pod that had stopped already holds nothing, and its PVC may have gone.
    current = context.client.get_same(ref)
    if current and PVC_PROTECTION in finalizers_of(current):
        with suppress(TimedOut):
            _bind(context, volume, ref, min(_BINDER_SECONDS, context.timeout))


def _bind(context: Context, volume: Obj, claim: Ref, patience: float) -> None:
    def is_reserved(current: Obj) -> bool:
        return reserved_for(current) == claim and not reserved_uid(current) and not is_terminating(current)

    def is_bound() -> bool:
        current = context.client.get_same(claim)
        if current and phase_of(current) == "Lost":
            nudge(context, current)
        return phase_of(current) != "Lost"

    reserve_volume(context, volume, claim, when=is_reserved, retain_anyway=True)
    with suppress(Forbidden):
        context.wait(f"{claim} to be Bound", is_bound, patience, pace=0.5)


def _bind_meanwhile(ref: Ref, volume_ref: Ref, context: Context) -> None:
    claim, volume = context.client.get_same(ref), context.client.get_same(volume_ref)
    if claim is None or volume is None or not _add_finalizer(context, PVC, claim):
        raise LifeboatError("It is being deleted by now, or this account may not patch it.")
    _bind(context, volume, ref, context.timeout)


def _let_go_again(ref: Ref, context: Context) -> None:
    claim = context.client.get_same(ref)
    if claim and HOLD in finalizers_of(claim):
        if foresight(View(context.client))(claim):
            unbind_claim(context, claim)
        release_one(PVC, claim, context)


def _wait_for_held(claims: Collection[Ref], patience: float, context: Context) -> None:
    def have_gone() -> bool:
        release(claims, context, only_when_stopped=True)
        seen = View(context.client)
        held = (claim for claim in map(seen.read, claims) if claim and HOLD in finalizers_of(claim))
        return not any(is_terminating(claim) or goes_with_a_pod(seen, claim) for claim in held)

    with suppress(TimedOut):
        context.wait(f"{listed(claims)} to go", have_gone, min(patience, context.timeout), pace=0.5)


def _namespace_is_going(seen: View, claim: Obj) -> bool:
    namespace = seen.read(Ref(NAMESPACE, "", namespace_of(claim)))
    return namespace is None or is_terminating(namespace)


def _is_going(context: Context, claim: Obj) -> bool:
    current = context.client.get_same(Ref.of(PVC, claim))
    return current is None or is_terminating(current)


def _add_finalizer(context: Context, kind: Kind, obj: Obj) -> bool:
    def add(current: Obj) -> None:
        if HOLD not in finalizers_of(current) and not is_terminating(current):
            current["metadata"]["finalizers"] = [*finalizers_of(current), HOLD]

    try:
        return HOLD in finalizers_of(context.client.edit(kind, obj, add))
    except (Forbidden, Invalid, NotFound):
        return False


def _held(seen: View, claims: Collection[Ref]) -> Iterator[tuple[Kind, Obj]]:
    live = {ref: claim for ref in claims if (claim := seen.read(ref))}
    yield from ((PVC, claim) for claim in live.values() if HOLD in finalizers_of(claim))
    going = {ref for ref in claims if ref not in live or is_terminating(live[ref])}
    yield from ((POD, pod) for pod in pods_using(seen, going) if HOLD in finalizers_of(pod))
