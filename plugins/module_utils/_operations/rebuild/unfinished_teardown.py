"""Before a rebuild: end what a teardown, ours or kubectl's, has left half done. No data is given up for it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

from ..._engine.letting_go import Consent
from ..._engine.observation import Observation
from ..._engine.phases import Phases, Protect, Work
from ..._engine.plan import Plan, Step
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.kinds import CRD, NAMESPACE, POD, PV, PVC, STATEFUL_SET
from ..._kube.objects import Obj, Ref, dig, is_terminating, name_of, phase_of, uid_of
from ..._procedures.deletions.removal import Remover
from ..._procedures.disks.retain_snapshots import plan_keep_snapshots
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.inventory import read_listed
from ..._procedures.objects.object_set import Member
from ..._procedures.objects.selected_volumes import select_pvs
from ..._procedures.objects.sequence import Sequence
from ..._procedures.objects.teardown_record import TeardownRecord
from ..._procedures.volumes.erasure import dispose_step
from ..._procedures.volumes.goal import DesiredState
from ..._procedures.volumes.hold import hold_step, leftover_holds
from ..._procedures.volumes.keeping import catch_up, keep_jobs, unfinished_keeps
from ..._procedures.volumes.repair import repair_pairs
from ..._procedures.volumes.retain import protection_of
from ..._procedures.volumes.survey import Request
from ..._resources.cascade.consent import erasable
from ..._resources.cascade.operated import operated_by
from ..._resources.cascade.walk import IfDeleted
from ..._resources.contents import created_at
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.pairs import Pair, policy_of, volume_name_of
from ..._resources.webhooks import HOOK_KINDS, is_dead
from ..._resources.workloads.templates import is_scheduled, named_claims, ordinal_of
from .mismatches import refuse_other_class
from .updates import is_being_scaled_away

# An owner that goes in one round releases its claims for the next.
_ROUNDS = 3
# After this long, a volume that is being erased is more likely an accident than an abandoned teardown's work.
_CONSENT_SECONDS = 900


def finish_teardown(
    run: Run,
    bundle: Bundle,
    remover: Remover,
    desired: DesiredState,
    request: Request,
    objections: Callable[[Observation], Plan],
) -> Phases[tuple[Observation, list[Pair]]]:
    """Finish what an earlier deletion left. Return a view of the cluster afterwards, and the pairs still at risk.

    If there is anything to finish, `objections` is asked first for refusals, which leave it all as it is.
    """
    rounds = _Rounds(run, bundle, remover, objections)
    seen = rounds.damage.seen
    for rounds_left in range(_ROUNDS, -1, -1):
        done = yield Work(partial(rounds.plan, rounds_left), seen)
        yield from remover.resume(run, done)
        broken = rounds.damage.broken() if rounds_left else []
        if broken and not run.results.has_problems:
            yield from repair_pairs(run, broken, desired, request)
        # After a failure the next round only protects what this one has put at risk.
        if run.is_preview or not (done.plan.stages or broken) or rounds.has_stopped:
            break
        rounds.begin_next()
        seen = run.observe()
    return rounds.damage.seen, [pair for pair, _ in rounds.damage.kept if pair.is_at_risk]


class _Rounds:
    """Plans each round, from the damage as it is then."""

    def __init__(self, run: Run, bundle: Bundle, remover: Remover, objections: Callable[[Observation], Plan]) -> None:
        self._run, self._bundle, self._remover, self._objections = run, bundle, remover, objections
        self.damage = _Damage(run, bundle, run.observe())
        self._as_first_seen: dict[str, Pair] = {}
        self._has_kept_snapshots = False
        self._retained: set[Ref | None] = set()
        # Whether a failure or a refusal has kept the latest round from being planned.
        self.has_stopped = False

    def plan(self, rounds_left: int, seen: Observation) -> Plan | Protect:
        if seen is not self.damage.seen:
            caught = catch_up(self._bundle, seen, self._as_first_seen.values())
            if caught.entries or caught.refusals:
                self.has_stopped = not caught.entries
                return Protect(caught) if caught.entries else caught
            self.damage = self.damage.later(seen)
        # Our own Retain must not hide that a PV was being erased.
        self._as_first_seen = {uid_of(p.volume): p for p, _ in self.damage.kept if p.is_marked} | self._as_first_seen
        self._run.consent(erase=self.damage.being_erased(), force=self._remover.policy.force)
        if exposed := [pair for pair in self.damage.endangered() if pair.volume_ref not in self._retained]:
            self._retained.update(pair.volume_ref for pair in exposed)
            return protection_of(seen, exposed)
        if not self._has_kept_snapshots:
            self._has_kept_snapshots = True
            if any((snapshots := self.damage.snapshot_protection()).jobs()):
                return Protect(snapshots)
        self.has_stopped = self._run.results.has_problems
        if self.has_stopped:
            return Plan()
        plan = self.damage.plan(self._remover) if rounds_left else self._give_up()
        if rounds_left == _ROUNDS and (plan.stages or self.damage.broken()):
            objections = self._objections(seen)
            self.has_stopped = bool(objections.refusals)
            return objections if objections.refusals else plan
        return plan

    def begin_next(self) -> None:
        self._retained.clear()
        self._as_first_seen = {uid_of(pair.volume): pair for pair, _ in self.damage.kept}

    def _give_up(self) -> Plan:
        detail = "It has gone with its claim, and is yet to be created again."
        absent = (entry.subjects[0] for entry in unfinished_keeps(self.damage.seen, self._bundle))
        return Plan(refusals=[Refusal(ref, detail, "Run the same command again.") for ref in absent])


class _Damage:
    def __init__(self, run: Run, bundle: Bundle, seen: Observation, earlier_claims: Collection[Ref] = ()) -> None:
        self.seen, self._run, self._bundle = seen, run, bundle
        self._record = TeardownRecord.of(seen, bundle)
        self._pvs = select_pvs(seen, bundle, self._record, self._record.claims.union(earlier_claims))
        self._listed = read_listed(run, bundle)
        self._ending = {Ref.of(ref.kind, obj) for ref, obj in self._listed.items() if is_terminating(obj)}
        self._rebinding = {ref for entry in seen.unfinished.entries(RebindEntry.TYPE, "open") for ref in entry.subjects}
        volumes = self._pvs.volumes()
        self._erasing = [(pair, volume) for pair, volume in volumes if self._is_being_erased(pair, volume)]
        self.kept = [found for found in volumes if found not in self._erasing]

    def later(self, seen: Observation) -> _Damage:
        return _Damage(self._run, self._bundle, seen, self._pvs.bound_claims())

    def being_erased(self) -> list[Obj]:
        return erasable(self.seen, (), [volume for _, volume in self._erasing])

    def endangered(self) -> list[Pair]:
        may_lose_any = bool(self._ending) or any(map(self._would_drop_claims, self._bundle.of_kind(STATEFUL_SET)))
        operated = (pair for pairs in operated_by(self.seen, self._ending, Consent()).values() for pair in pairs)
        unkept = [pair for pair in operated if policy_of(pair.volume or {}) != "Retain"]
        return [*(pair for pair, _ in self.kept if pair.is_at_risk or may_lose_any), *unkept]

    def snapshot_protection(self) -> Plan:
        return plan_keep_snapshots(IfDeleted(self.seen, self._ending), Consent())

    def _would_drop_claims(self, item: Member) -> bool:
        live = self._listed.get(item.ref)
        policies = (
            dig(each, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") for each in (live, item.manifest)
        )
        keeps = all(dig(live, "spec", key) == item.manifest["spec"].get(key) for key in ("replicas", "ordinals"))
        return live is not None and "Delete" in policies and not keeps

    def broken(self) -> list[Pair]:
        """Pairs whose claim is to stay, and that are not sound."""
        return [pair for pair in self._pvs.pairs if self._needs_repair(pair)]

    def plan(self, remover: Remover) -> Plan:
        if refusals := self._pvs.refusals or self._other_classes() or self._condemned():
            return Plan(refusals=refusals)
        whole, sequence = self._bundle.ref, Sequence(self._bundle.ref)
        sequence.add_jobs("Release holds", leftover_holds(self.seen, self._not_being_repaired()).jobs)
        if any(ref.kind in (NAMESPACE, CRD) for ref in self._ending):
            hooks = ((Ref.of(ref.kind, obj), obj) for ref, obj in self._listed.items() if ref.kind in HOOK_KINDS)
            dead = [(ref, obj) for ref, obj in hooks if is_dead(self.seen, ref.kind, obj)]
            detail = "Delete it until its backend is back"
            sequence.add("Clear the way", (remover.delete_step(ref, obj, detail) for ref, obj in dead))
        claims = [pair.claim_ref for pair in self._pvs.pairs if pair.claim_ref and self._is_leaving(pair)]
        # Their pods are stopping already and take no finalizer, so this unbinds the PVs and leaves nothing to release.
        sequence.add("Hold", [hold_step(claims)] if claims else [])
        going = sorted({*(ref for ref in self._ending if ref.kind not in (PV, PVC)), *claims}, key=str)
        sequence.add("Finish the teardown", map(remover.finish_step, going))
        sequence.add("Finish the teardown", [remover.wait_step(whole, going)] if going else [])
        sequence.add("Finish the teardown", (self._erase_step(volume, remover) for _, volume in self._erasing))
        erased = [Ref.of(PV, volume) for _, volume in self._erasing]
        sequence.add("Finish the teardown", [remover.wait_step(whole, erased)] if erased else [])
        loose = [(pair, volume) for pair, volume in self.kept if self._is_loose(pair)]
        sequence.add_jobs("Reserve volumes", keep_jobs(self.seen, self._bundle, loose))
        return Plan(sequence.stages)

    def _other_classes(self) -> list[Refusal]:
        """Refuse here already the PVCs that are to be made again, so that nothing is finished in vain."""
        refusals = []
        for pair, volume in self.kept:
            if pair.claim_ref and (pair.claim is None or self._is_leaving(pair)):
                refusals.append(refuse_other_class(self.seen, self._bundle, pair.claim_ref, volume))
        return list(filter(None, refusals))

    def _condemned(self) -> list[Refusal]:
        """Refuse the manifests' PVCs that go with a deletion which the rebuild neither finishes nor calls off."""
        if self._ending:
            return []
        refusals, expected = [], set(self._bundle.expected_claims())
        for pair, volume in self.kept:
            if pair.claim_ref in expected and pair.why_condemned and not is_being_scaled_away(pair, self._listed):
                detail = (
                    f"It will be deleted, and that cannot be stopped: {pair.why_condemned}. "
                    f"Its PV {name_of(volume)} is kept for it."
                )
                refusals.append(Refusal(pair.subjects[0], detail, "Run the same command once it has gone."))
        return refusals

    def _not_being_repaired(self) -> list[Pair]:
        return [pair for pair in self._pvs.pairs if not self._needs_repair(pair)]

    def _erase_step(self, volume: Obj, remover: Remover) -> Step:
        grace = remover.policy.grace_seconds
        return dispose_step(volume, policy_of(volume), grace, lambda context, said: context.report.notes.append(said))

    def _is_being_erased(self, pair: Pair, volume: Obj) -> bool:
        """As a teardown was asked to. Retain might come too late now, and a half-erased disk must not be reused."""
        asked = not self._record.keep_data and pair.volume_ref and pair.volume_ref.name in self._record.volumes
        is_recent = self.seen.now() - self._record.planned_at < _CONSENT_SECONDS
        was_there = created_at(volume) <= self._record.planned_at
        return bool(asked) and is_recent and was_there and policy_of(volume) != "Retain" and pair.is_released

    def _is_leaving(self, pair: Pair) -> bool:
        """Whether its claim goes by itself, with nothing there to make an empty one in its place."""
        if pair.claim is None or pair.claim_ref is None or self._rebinding.intersection(pair.subjects):
            return False
        namespace, name = pair.claim_ref.namespace, pair.claim_ref.name
        if Ref(NAMESPACE, "", namespace) in self._ending:
            return True
        if not is_terminating(pair.claim):
            return False
        pods = (pod for pod in self.seen.list(POD, namespace) if is_scheduled(pod) and not is_terminating(pod))
        sets = (found for found in self.seen.list(STATEFUL_SET, namespace) if not is_terminating(found))
        held = any(name in named_claims(POD, pod) for pod in pods)
        return not held and all(ordinal_of(name, found) is None for found in sets)

    def _is_loose(self, pair: Pair) -> bool:
        if self._rebinding.intersection(pair.subjects):
            return False
        is_off = pair.is_released or is_terminating(pair.volume)
        return self._is_leaving(pair) or (is_off and not self._is_held(pair))

    def _is_held(self, pair: Pair) -> bool:
        """A claim that merely names its volume, and has never been bound, takes it up once it is reserved."""
        return bool(volume_name_of(pair.claim)) and phase_of(pair.claim) != "Pending"

    def _needs_repair(self, pair: Pair) -> bool:
        if self._rebinding.intersection(pair.subjects):
            return True
        # A listed volume that is absent is simply created for its claim.
        if self._is_leaving(pair) or (pair.volume is None and pair.volume_ref in self._bundle.items):
            return False
        troubled = is_terminating(pair.claim) or is_terminating(pair.volume) or pair.is_released
        # A PVC that is about to be deleted is Lost on purpose.
        is_lost = phase_of(pair.claim) == "Lost" and not pair.why_condemned
        return self._is_held(pair) and (troubled or is_lost)
