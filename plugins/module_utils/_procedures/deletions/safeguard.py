"""Keep every PV and snapshot that a deletion could erase on Retain, round after round."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from ..._engine.letting_go import Consent
from ..._engine.observation import Observation
from ..._engine.phases import CleanUp, Phases, Protect
from ..._engine.plan import Job, Stage
from ..._engine.run import Run
from ..._kube.kinds import NAMESPACE, PV
from ..._kube.objects import Obj, Ref
from ..._resources.cascade.dependents import dependents_of
from ..._resources.cascade.operated import operated_by
from ..._resources.cascade.snapshots import Content, known_at_stake
from ..._resources.cascade.walk import IfDeleted
from ..._resources.volumes.pairs import Pair, is_erased_on_release, may_erase, policy_of, set_retain
from ..._text import listed
from ..disks.retain_snapshots import plan_retain_snapshots, set_snapshot_retain
from ..volumes.hold import hold_step, may_be_held, needs_hold, release_plan
from ..volumes.kept import plan_keep, reserve_released, still_bound
from ..volumes.leave_safe import leave_safe
from .assessment import Hold
from .cases import is_in_use
from .policy import Policy, unstick_command


@dataclass(frozen=True)
class _Attempt:
    """What one protection was planned from, and for."""

    seen: Observation
    # Each pair with the target that could release it.
    pairs: list[tuple[Ref, Pair]]
    contents: list[Content]


@dataclass
class Safeguard:
    """A target whose volumes cannot be kept is passed to `refuse`, which takes it out of `pending`."""

    run: Run
    policy: Policy
    pending: Callable[[], list[Ref]]
    refuse: Callable[[Ref, list[Hold]], None]
    # The PVCs that have, or whose pods have, our finalizer.
    held: set[Ref] = field(default_factory=set, init=False)
    # The last observation in which all was safe.
    safe_in: Observation | None = field(default=None, init=False)
    _kept: dict[tuple[Ref, Ref | None], Pair] = field(default_factory=dict, init=False)
    # The uids of the snapshots' contents that Retain has been tried on.
    _retained: set[str] = field(default_factory=set, init=False)
    # The protection that was returned last, until its results have been noted.
    _attempt: _Attempt | None = field(default=None, init=False)

    def protection(self, seen: Observation) -> Protect | None:
        """Plan Retain and holds. Return None once all that the targets could release is safe, or its target refused."""
        if seen is self.safe_in:
            return None
        protect = self._next_protection(seen)
        self.safe_in = None if protect else seen
        return protect

    def _next_protection(self, seen: Observation) -> Protect | None:
        earlier, self._attempt = self._attempt, None
        if earlier:
            self._note_results(earlier)
            if seen is earlier.seen:
                return None  # Check mode looks only once.
        unkept = self._unkept(seen)
        if earlier:
            self._refuse_undone(unkept)
        new = [(target, pair) for target, pair in unkept if target in self.pending()]
        contents = self._unretained_snapshots(seen)
        if not (new or contents):
            return None
        # A bypass that is only shown would not get the next probe through.
        if self.policy.fix_cluster_blockers and not self.run.is_preview:
            if new:
                contents = []  # Retain on the PVs is not to wait for the bypass of a webhook on snapshots.
            _probe(seen, [pair.volume for _, pair in new if pair.volume], contents)
        self._attempt = _Attempt(seen, new, contents)
        retain, record = plan_keep(self.run, [pair for _, pair in new])
        holds = Stage("Hold")
        for target, pair in new:
            if target.kind != PV and pair.claim_ref and needs_hold(pair):
                holds.jobs.append(Job(pair.subjects, [hold_step([pair.claim_ref])]))
                self.held.add(pair.claim_ref)
        record.stages.append(holds)
        return Protect(retain, plan_retain_snapshots(seen, contents), record)

    def forget_attempt(self) -> None:
        """Have the last protection planned again, after an error that may have kept it from being applied."""
        self._attempt = None

    def reserve(self, but: Collection[Ref]) -> Phases[None]:
        """Reserve the PVs that the targets have released, so that their PVCs can return."""
        going = [(target, pair) for (target, _), pair in self._kept.items() if target not in but]
        owned = [pair for target, pair in going if target.kind not in (NAMESPACE, PV)]
        left = [] if but else self._left_by_killed_runs()
        self.held.update(pair.claim_ref for pair in left if pair.claim_ref and may_be_held(pair))
        yield from reserve_released(self.run, (pair for _, pair in going), owned=[*owned, *left])
        yield CleanUp(release_plan(self.held))
        yield from leave_safe(self.run, list(self._kept.values()))

    def _left_by_killed_runs(self) -> list[Pair]:
        """Return what earlier runs on the same CRDs were keeping, since the CRDs that told of it may be gone."""
        own = self.run.finishes or self.run.journal.operation
        crds = own.arguments.get("crds")
        if not crds:
            return []
        seen = self.run.observe()
        earlier = (each for each in seen.unfinished.operations if each.id != self.run.journal.operation.id)
        return still_bound(seen, (e for each in earlier if each.arguments.get("crds") == crds for e in each.entries))

    def _unretained_snapshots(self, seen: Observation) -> list[Content]:
        """Return the contents of the snapshots that the targets would erase, and that Retain has not been tried on."""
        targets = [ref for ref in self.pending() if not (ref.kind == NAMESPACE and is_in_use(seen.find(ref)))]
        at_stake = known_at_stake(IfDeleted(seen, targets), seen.consent)
        return [content for content in at_stake if content.ref.uid not in self._retained]

    def _unkept(self, seen: Observation) -> list[tuple[Ref, Pair]]:
        found = dict(dependents_of(seen, self.pending()))
        known = {pair.volume_ref for pairs in found.values() for pair in pairs}
        for target, pairs in operated_by(seen, self.pending(), seen.consent).items():
            found[target] = [*found.get(target, ()), *(pair for pair in pairs if pair.volume_ref not in known)]
        return [
            (target, pair)
            for target, pairs in found.items()
            if not (target.kind == NAMESPACE and is_in_use(seen.find(target)))
            for pair in pairs
            if pair.volume and not may_erase(seen.consent, pair.volume)
            if is_erased_on_release(pair.volume)
            or (self.policy.keep_data and (target, pair.volume_ref) not in self._kept)
        ]

    def _note_results(self, attempt: _Attempt) -> None:
        """Refuse each target that would release a PV or erase a snapshot on which Retain has failed."""
        self._retained.update(content.ref.uid for content in attempt.contents)
        failed = {content.ref for content in attempt.contents if self.run.results.is_blocked([content.ref])}
        if failed:
            for target in list(self.pending()):
                its_own = known_at_stake(IfDeleted(attempt.seen, [target]), Consent())
                if unkept := [content.ref for content in its_own if content.ref in failed]:
                    self._leave(target, f"{listed(unkept)} could not be set to Retain")
        for target, pair in attempt.pairs:
            self._kept[target, pair.volume_ref] = pair
            if self.run.results.is_blocked(pair.subjects) and target in self.pending():
                self._leave(target, f"{pair.volume_ref} could not be set to Retain")

    def _refuse_undone(self, unkept: list[tuple[Ref, Pair]]) -> None:
        """Refuse each target with a PV that is back on Delete right after it was set to Retain."""
        for target, pair in unkept:
            if target in self.pending() and (target, pair.volume_ref) in self._kept:
                self._leave(target, f"something keeps taking Retain off {pair.volume_ref}. Stop that")

    def _leave(self, target: Ref, cause: str) -> None:
        self.refuse(target, [Hold(f"It is left as it is, since {cause}", unstick_command(target))])


def _probe(seen: Observation, volumes: list[Obj], contents: list[Content]) -> None:
    """Try Retain in a dry run, which raises if a dead webhook has to be bypassed first."""
    exposed = [volume for volume in volumes if policy_of(volume) != "Retain"]
    if exposed:
        seen.would_accept(PV, exposed[0], set_retain)
    if contents:
        seen.would_accept(contents[0].ref.kind, contents[0].obj, set_snapshot_retain)
