"""Keep the volumes of claims that are about to go: Retain before, and a reservation by name afterwards."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.phases import CleanUp, Phases
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.run import Run
from ..._engine.typed_entry import TypedEntry
from ..._engine.undo import LeftAsItIs, Undo, UndoFirst
from ..._errors import TimedOut
from ..._kube.errors import KubeError
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, is_terminating, phase_of, uid_of
from ..._kube.view import View
from ..._resources.contents import look_up
from ..._resources.volumes.pairs import Pair, pair_up, policy_of, reserved_for, reserved_uid, volume_phase
from ..._text import listed
from .hold import release, release_step, releasing
from .retain import only_retain_keeps, plan_retain
from .writes import reserve_volume

_STAGE = "Reserve the kept volumes"
# The garbage collector starts on an owner's dependents at once, but their pods take time to stop.
_COLLECTOR_SECONDS = 5
_STOPPING_SECONDS = 60


class KeepEntry(TypedEntry):
    """A PV that is to be reserved once its PVC has gone. Those two are its subjects, and it has no keys."""

    TYPE = "keep"

    @classmethod
    def new(cls, subjects: tuple[Ref, ...]) -> Entry:
        return Entry(cls.TYPE, subjects, {})

    def undo(self) -> Undo:
        if self.entry.state == "open":
            return UndoFirst(reserve_released)  # A deleted PVC does not come back, so its PV is still made safe.
        return LeftAsItIs("The reservation keeps the PV for a new PVC of that name.")


def plan_keep(run: Run, pairs: Collection[Pair]) -> list[Plan]:
    """Set Retain, and then note in the journal that each volume is to be reserved once its claim has gone."""
    noted = {keep.entry.subjects for keep in KeepEntry.among(run.journal.operation.entries, "open")}
    notes = [
        f"{pair.volume_ref} was deleted too, so it goes with its claim. Its disk stays, and the journal has a "
        f"copy of both. To bring them back: {Command('recover', volumes=pair.volume_ref.name)}"
        for pair in pairs
        if pair.claim and is_terminating(pair.volume) and pair.volume_ref
    ]
    entries = [KeepEntry.new(subjects) for subjects in _reservations(pairs) if subjects not in noted]
    return [plan_retain(pairs), Plan(entries=entries, notes=notes)]


def reserve_released(run: Run, foreseen: Iterable[Pair] = (), *, owned: Collection[Pair] | None = None) -> Phases[None]:
    """Reserve each kept volume whose claim has gone, also for a run that was killed.

    Check mode has no journal of its own, and shows `foreseen`. The claims of `owned` get time to follow their owners.
    Those that stay, or without `owned` all that this run has kept and not deleted, are dropped from the journal.
    """
    if claims := [claim for _, claim in _reservations(owned or ())]:
        wait = partial(_await_collection, claims)
        step = Step("wait", claims[0], "Wait for the PVCs to go", wait, writes=False, lets_go=releasing(claims))
        yield CleanUp(Plan([Stage(_STAGE, [Job((), [step, release_step(claims)])])]))
    entries = run.observe().unfinished.entries(KeepEntry.TYPE, "open")
    own = [entry.subjects for entry in entries if entry.operation == run.journal.operation.id]
    settled = set(own if owned is None else _reservations(owned))
    live = look_up(run.client, (entry.subjects[1] for entry in entries))
    by_volume: dict[tuple[Ref, ...], list[Entry]] = {}
    spared = []
    for entry in entries:
        claim = live.get(entry.subjects[1])
        if uid_of(claim) != entry.subjects[1].uid:
            by_volume.setdefault(entry.subjects, []).append(entry)
        elif entry.subjects in settled and not is_terminating(claim):
            spared.append(entry)
    plan = _plan_reservations(by_volume)
    preview = _plan_reservations({subjects: [] for subjects in _reservations(foreseen)} | by_volume)
    if spared:
        plan.closes = dict.fromkeys(spared, "cancelled")
        names = listed(dict.fromkeys(entry.subjects[1].full_name for entry in spared))
        volumes = listed(dict.fromkeys(entry.subjects[0].name for entry in spared))
        plan.notes.append(f"These PVCs are still there, and may yet be deleted: {names}. {only_retain_keeps(volumes)}")
    yield CleanUp(plan, preview)


def reserve_released_since(run: Run, entries: Iterable[Entry]) -> Phases[None]:
    """Of an operation's entries: the PVs whose PVC was still there at its end, and which an operator deleted later."""
    seen, late = run.observe(), dict[tuple[Ref, ...], list[Entry]]()
    for ref, claim in (keep.entry.subjects for keep in KeepEntry.among(entries, "cancelled")):
        volume = seen.read(ref)
        is_same = (uid_of(volume), reserved_uid(volume)) == (ref.uid, claim.uid)
        if is_same and volume_phase(volume) == "Released" and policy_of(volume or {}) == "Retain":
            late[ref, claim] = []
    yield CleanUp(_plan_reservations(late))


def _plan_reservations(entries: Mapping[tuple[Ref, ...], list[Entry]]) -> Plan:
    return Plan([Stage(_STAGE, [Job((), [_reserve_step(*subjects)], group) for subjects, group in entries.items()])])


def _reservations(pairs: Iterable[Pair]) -> list[tuple[Ref, ...]]:
    claimed = ((pair, reserved_for(pair.volume)) for pair in pairs if not is_terminating(pair.volume))
    return [(pair.volume_ref, claim) for pair, claim in claimed if pair.volume_ref and claim and claim.uid]


def _await_collection(claims: list[Ref], context: Context) -> None:
    started = time.monotonic()

    def have_settled() -> bool:
        release(claims, context, only_when_stopped=True)
        live = look_up(context.client, claims)
        left = [live[claim] for claim in claims if uid_of(live.get(claim)) == claim.uid]
        # One that is not deleted by now has another owner.
        return not left or (time.monotonic() > started + _COLLECTOR_SECONDS and not any(map(is_terminating, left)))

    with contextlib.suppress(TimedOut):  # The journal then keeps the reservation for the next run.
        limit = min(_STOPPING_SECONDS, context.timeout)
        context.wait("the claims of the deleted owners to go", have_settled, limit)


def _reserve_step(volume: Ref, claim: Ref) -> Step:
    detail = f"Keep it, reserved for a new claim {claim.full_name}"
    return Step("reserve", volume, detail, partial(_reserve, volume, claim), needs_approval=False)


def _reserve(ref: Ref, claim: Ref, context: Context) -> Outcome:
    volume = context.client.get_same(ref)
    if volume is None or is_terminating(volume):
        return Outcome("The volume object was deleted, so there is nothing to reserve.", changed=False)

    def is_still_released(current: Obj) -> bool:
        if reserved_uid(current) != claim.uid:
            return False
        if policy_of(current) != "Retain":
            raise KubeError(f"Its policy is {policy_of(current)}, so its disk may be gone. It was not reserved.")
        return True

    reply = reserve_volume(context, volume, replace(claim, uid=""), when=is_still_released)
    with contextlib.suppress(TimedOut):  # The reservation holds even while controller-manager is down.
        context.wait(f"{ref} to be Available", lambda: phase_of(context.client.get(ref)) != "Released", 5)
    return Outcome(changed=reply is not volume or not reserved_uid(reply))


def still_bound(seen: View, entries: Iterable[Entry]) -> list[Pair]:
    """Return the pairs that a killed run was keeping, and that are still there. It may have left holds on them."""
    wanted = {(keep.entry.subjects[0].uid, keep.entry.subjects[1].uid) for keep in KeepEntry.among(entries, "open")}
    pairs = pair_up(seen.list(PV), seen.list(PVC)) if wanted else []
    return [pair for pair in pairs if (uid_of(pair.volume), uid_of(pair.claim)) in wanted]
