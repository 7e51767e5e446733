"""Keep the volumes of claims that are about to go: Retain before, and a reservation by name afterwards."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterable
from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.run import Run
from ..._errors import LifeboatError, TimedOut
from ..._kube.errors import Forbidden, KubeError, ServerError
from ..._kube.kinds import CRD, NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, dig, is_terminating, owners_of, phase_of, uid_of
from ..._kube.view import View
from ..._text import listed
from ..contents import look_up
from .pairs import Pair, pair_up, policy_of, reserved_for, reserved_uid
from .retain import retain

KEEP = "keep"
_STAGE = "Reserve the kept volumes"
# The garbage collector starts on an owner's dependents at once, but their pods take time to stop.
_COLLECTOR_SECONDS = 5
_STOPPING_SECONDS = 60


class Dependents:
    """Finds the volumes that would be released by some deletions, following owners to the top."""

    def __init__(self, seen: View, targets: Collection[Ref]) -> None:
        self._seen = seen
        self._targets = set(targets)
        self._by_uid: dict[str, Ref | None] = {target.uid: target for target in targets if target.uid}
        self._has_owners = any(target.kind not in (PV, PVC) for target in targets)

    def pairs(self) -> dict[Ref, list[Pair]]:
        """By the target that takes them along."""
        found: dict[Ref, list[Pair]] = {}
        volumes = self._seen.list(PV)
        for pair in pair_up(volumes, self._seen.list(PVC)) if volumes else ():
            if pair.volume and not pair.contested and (cause := self._cause(pair)):
                found.setdefault(cause, []).append(pair)
        return found

    def _cause(self, pair: Pair) -> Ref | None:
        space = Ref(NAMESPACE, "", pair.claim_ref.namespace) if pair.claim_ref else None
        for ref in (pair.volume_ref, pair.claim_ref):
            if ref in self._targets and (ref == pair.volume_ref or _is_claimed(pair)):
                return ref
        # What a namespace released before it went is no longer part of its deletion.
        if space and space in self._targets and _is_claimed(pair) and (pair.claim or self._seen.find(space)):
            return space
        if not self._has_owners:
            return None
        home = self._seen.find(space) if space and pair.claim else None
        return self._owner(pair.claim) or self._owner(pair.volume) or self._owner(home)

    def _owner(self, obj: Obj | None) -> Ref | None:
        namespace = dig(obj, "metadata", "namespace") or ""
        for owner in owners_of(obj):
            if owner["uid"] not in self._by_uid:
                self._by_uid[owner["uid"]] = None  # Owners can form a circle.
                self._by_uid[owner["uid"]] = self._follow(owner, namespace)
            if cause := self._by_uid[owner["uid"]]:
                return cause
        return None

    def _follow(self, owner: Obj, namespace: str) -> Ref | None:
        # Whatever owns a claim from outside its namespace is cluster-wide, and a volume or claim owns none.
        suspects = [t for t in self._targets if t.namespace in ("", namespace) and t.kind not in (PV, PVC, NAMESPACE)]
        if not suspects:
            return None
        try:
            kind = self._seen.kind(owner["apiVersion"], owner["kind"])
            if kind is None:
                return None
            if Ref(CRD, "", kind.resource) in self._targets:
                return Ref(CRD, "", kind.resource)
            return self._owner(self._seen.get(Ref(kind, namespace if kind.namespaced else "", owner["name"])))
        except (Forbidden, ServerError):
            return min(suspects, key=str)  # An owner that cannot be read may lead to any of them.


def _is_claimed(pair: Pair) -> bool:
    """A volume that is only reserved by name has no claim to lose."""
    return pair.claim is not None or bool(reserved_uid(pair.volume))


def retain_claims(run: Run, claims: Iterable[Ref]) -> list[Pair]:
    """Call before deleting these claims, or the namespaces and owners given in their place."""
    pairs = [pair for group in Dependents(run.observe(), list(claims)).pairs().values() for pair in group]
    keep(run, pairs)
    return pairs


def keep(run: Run, pairs: Collection[Pair]) -> None:
    """Set Retain, and note in the journal that each volume is to be reserved once its claim has gone."""
    retain(run, pairs)
    if not run.settings.check_mode:
        noted = {
            entry.subjects for entry in run.journal.operation.entries if (entry.type, entry.state) == (KEEP, "open")
        }
        run.journal.save(Entry(KEEP, subjects, {}) for subjects in _reservations(pairs) if subjects not in noted)
    for pair in pairs:
        if pair.claim and is_terminating(pair.volume) and pair.volume_ref:
            command = Command("recover", volumes=pair.volume_ref.name)
            run.report.notes.append(
                f"{pair.volume_ref} was deleted too, so it goes with its claim. Its disk stays, and the journal has a "
                f"copy of both. To bring them back: {command}"
            )


def reserve_released(run: Run, foreseen: Iterable[Pair] = (), *, owned: Collection[Pair] | None = None) -> None:
    """Reserve each kept volume whose claim has gone, also for a run that was killed.

    Check mode has no journal of its own, and shows `foreseen`. The claims of `owned` get time to follow their owners.
    Those that stay, or without `owned` all that this run has kept and not deleted, are dropped from the journal.
    """
    entries = run.observe().unfinished.entries(KEEP, "open")
    by_volume: dict[tuple[Ref, ...], list[Entry]] = {}
    if run.settings.check_mode:
        by_volume = {subjects: [] for subjects in _reservations(foreseen)}
    elif owned:
        _await_collection(run, [claim for _, claim in _reservations(owned)])
    own = [entry.subjects for entry in entries if entry.operation == run.journal.operation.id]
    settled = set(own if owned is None else _reservations(owned))
    claims = look_up(run.client, (entry.subjects[1] for entry in entries))
    spared = []
    for entry in entries:
        claim = claims.get(entry.subjects[1])
        if uid_of(claim) != entry.subjects[1].uid:
            by_volume.setdefault(entry.subjects, []).append(entry)
        elif entry.subjects in settled and not is_terminating(claim):
            spared.append(entry)
    jobs = [Job((), [_reserve_step(*subjects)], group) for subjects, group in by_volume.items()]
    run.apply_at_once(Plan([Stage(_STAGE, jobs)]))
    if spared and not run.settings.check_mode:
        run.journal.close(spared, "cancelled")
        names = listed(dict.fromkeys(entry.subjects[1].full_name for entry in spared))
        run.report.notes.append(f"These claims are still there, and their volumes stay on Retain: {names}.")


def _reservations(pairs: Iterable[Pair]) -> list[tuple[Ref, ...]]:
    claimed = ((pair, reserved_for(pair.volume)) for pair in pairs if not is_terminating(pair.volume))
    return [(pair.volume_ref, claim) for pair, claim in claimed if pair.volume_ref and claim and claim.uid]


def _await_collection(run: Run, claims: list[Ref]) -> None:
    started = time.monotonic()

    def have_settled() -> bool:
        live = look_up(run.client, claims)
        left = [live[claim] for claim in claims if uid_of(live.get(claim)) == claim.uid]
        # One that is not deleted by now has another owner.
        return not left or (time.monotonic() > started + _COLLECTOR_SECONDS and not any(map(is_terminating, left)))

    with contextlib.suppress(TimedOut):  # The journal then keeps the reservation for the next run.
        limit = min(_STOPPING_SECONDS, run.settings.timeout)
        run.context.wait("the claims of the deleted owners to go", have_settled, limit)


def _reserve_step(volume: Ref, claim: Ref) -> Step:
    detail = f"Keep it, reserved for a new claim {claim.full_name}"
    return Step("reserve", volume, detail, partial(_reserve, volume, claim), needs_approval=False)


def _reserve(ref: Ref, claim: Ref, context: Context) -> Outcome:
    volume = context.client.get_same(ref)
    if volume is None or is_terminating(volume):
        return Outcome("The volume object was deleted, so there is nothing to reserve.", changed=False)

    def change(current: Obj) -> None:
        if dig(current, "spec", "claimRef", "uid") != claim.uid:
            return
        if policy_of(current) != "Retain":
            raise KubeError(f"Its policy is {policy_of(current)}, so its disk may be gone. It was not reserved.")
        current["spec"]["claimRef"].pop("uid")
        current["spec"]["claimRef"].pop("resourceVersion", None)

    reply = context.client.edit(PV, volume, change)
    if dig(reply, "spec", "claimRef", "uid") == claim.uid:
        raise LifeboatError("Something put the old claim's uid back, so a new claim cannot bind it.")
    with contextlib.suppress(TimedOut):  # The reservation holds even while controller-manager is down.
        context.wait(f"{ref} to be Available", lambda: phase_of(context.client.get(ref)) != "Released", 5)
    return Outcome(changed=reply is not volume)
