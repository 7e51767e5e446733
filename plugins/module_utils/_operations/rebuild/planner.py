"""Plan a rebuild: each thing is applied once all that it needs is there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from ..._command import NextStep
from ..._engine.context import Context
from ..._engine.letting_go import LetGo
from ..._engine.observation import Observation
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError, TimedOut
from ..._kube.errors import KubeError, Unreachable
from ..._kube.kinds import CRD, NAMESPACE, PV, PVC, SECRET, STATEFUL_SET
from ..._kube.objects import Obj, Ref, is_terminating, name_of, phase_of
from ..._procedures.checkpoints.write import STAGE, Writer
from ..._procedures.deletions.policy import Policy
from ..._procedures.objects.answers import wait_for_answers
from ..._procedures.objects.appliers import as_its_tool_applies, recorded_appliers
from ..._procedures.objects.apply import apply_step, rejection, would_change
from ..._procedures.objects.asking import ADDRESSES, report_changes, withdrawal_steps
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.interim import ending_steps
from ..._procedures.objects.inventory import custom_types, each, read_listed
from ..._procedures.objects.object_set import Member
from ..._procedures.objects.operator_claims import OPERATOR_CLAIMS, Taking
from ..._procedures.objects.order import (
    CLAIMS,
    CRDS,
    HOOKS,
    OPERATORS,
    RESOURCES,
    SUPPORT,
    VOLUMES,
    WORKLOADS,
    in_stages,
    operators_in,
)
from ..._procedures.objects.put_off import allow_putting_off
from ..._procedures.objects.readiness import ReadinessWait
from ..._procedures.objects.removed_hooks import HOOKS_STAGE, RemovedHookEntry, put_back_jobs
from ..._procedures.objects.selected_volumes import place_of, select_pvs
from ..._procedures.objects.sequence import Sequence
from ..._procedures.objects.teardown_record import TeardownRecord, unfinished_restores
from ..._procedures.volumes.called_off import bind_if_it_stays_step
from ..._procedures.volumes.erasure import own_policy
from ..._procedures.volumes.hold import hold_step
from ..._procedures.volumes.put_back import put_back_step
from ..._resources.checkpoints.choice import Wish
from ..._resources.checkpoints.teardown_entry import TeardownEntry
from ..._resources.disks.disks import Disks
from ..._resources.managers.description import ManagerType
from ..._resources.volumes.manifests import binding_mismatch
from ..._resources.volumes.pairs import policy_of, reserved_for, volume_name_of
from ..._resources.workloads.templates import ordinal_of
from .checkpoints import RebuildCheckpoints
from .former import FormerObjects
from .from_snapshots import SnapshotPlanner
from .giving import Handovers
from .lost_volumes import plan_lost_volumes
from .mismatches import for_kept_volume, for_live_templates, refuse_other_class
from .operator_claims import OperatorClaims
from .operator_identity import OperatorIdentities
from .secrets import Secrets
from .updates import Updates, is_being_scaled_away

_ERASING = "To start empty instead, run teardown with lifeboat_keep_data=false, which erases the data."


@dataclass
class RebuildPlan(Plan):
    subjects: list[Ref] = field(default_factory=list)
    # The PVCs that it scales away, which have our finalizer meanwhile.
    held: list[Ref] = field(default_factory=list)
    checkpoints: RebuildCheckpoints | None = None


class Rebuild:
    def __init__(
        self,
        run: Run,
        bundle: Bundle,
        disks: Disks,
        wish: Wish,
        policy: Policy,
        seen: Observation,
        *,
        keep_secrets: bool | None,
        ask_cloud: bool,
        types: tuple[ManagerType, ...],
    ) -> None:
        self._run, self._bundle, self._grace, self._seen = run, bundle, policy.grace_seconds, seen
        self._force, self._types = policy.force, types
        self._record = TeardownRecord.of(seen, bundle)
        self._live = _surviving(read_listed(run, bundle), run.results.targets("planned", action="delete"))
        writer = Writer(run)
        self._claims = OperatorClaims(seen, writer.store, bundle, self._record, self._live, types)
        unlisted = self._record.claims.union(self._claims.kept, self._claims.staying)
        self._pvs = select_pvs(seen, bundle, self._record, unlisted)
        self._restores = SnapshotPlanner(seen, bundle, disks, writer.store, wish, self._claims).plan(self._pvs)
        # An earlier round's writes make these differ from their manifests, which check mode has to foresee.
        self._touched = run.results.targets("planned")
        self._custom = custom_types(run.client, bundle)
        self._operators = operators_in(bundle)
        self._volume_by_claim = {
            p.claim_ref: volume for p, volume in self._pvs.volumes() if p.claim_ref
        } | self._restores.volumes
        self._lost = plan_lost_volumes(seen, bundle, self._record, set(self._volume_by_claim), force=policy.force)
        self._volume_by_claim |= self._lost.volumes
        cloud = disks if ask_cloud else None
        self._handovers = Handovers(seen, cloud, bundle, self._pvs.pairs, self._volume_by_claim, self._restores.volumes)
        self._claims.plan(self._volume_by_claim, self._restores.claims, self._restores.checkpoints, force=policy.force)
        restored, with_disks = self._restores.checkpoints, self._claims.resources_with_disks()
        self._identities = OperatorIdentities(
            seen, writer.store, bundle, self._live, self._volume_by_claim, restored, with_disks, types
        )
        self._refusals = [*self._pvs.refusals, *self._restores.refusals, *self._lost.refusals, *self._claims.refusals]
        self._refusals += self._identities.refusals
        saved = self._record.saved
        self._checkpoints = RebuildCheckpoints(
            run, writer, seen, bundle, saved, self._live, self._volume_by_claim, self._claims.without_resource
        )
        self._secrets = Secrets(seen, bundle, saved, self._checkpoints, self._live, self._volume_by_claim)
        self._secrets.settle(wish, self._restores.checkpoints, keep_secrets, self._restores.in_use)
        self._former = FormerObjects(seen, bundle, saved, self._checkpoints.chosen, self._live, self._volume_by_claim)

    def _subjects(self, updates: Updates) -> list[Ref]:
        """The PVCs and PVs that the verdict is to judge. What the manifests scale away is meant to go."""
        kept = (Ref(PV, "", name) for name in self._record.volumes)
        going = (*updates.scaled_away, *(pair for pair in self._pvs.pairs if is_being_scaled_away(pair, self._live)))
        volumes = {*(Ref.of(PV, volume) for volume in self._volume_by_claim.values()), *kept} - {
            p.volume_ref for p in going
        }
        return [*self._bundle.expected_claims(), *sorted(volumes, key=str)]

    def plan(self) -> RebuildPlan:
        appliers = recorded_appliers(self._seen.history)
        wanted = [item for item in self._bundle.items.values() if item.ref not in self._former.left_out]
        wanted = [item for item in wanted if not (item.is_made_once and item.ref in self._live)]
        winners = map(self._secrets.winning, wanted)
        items = [as_its_tool_applies(item, self._live.get(item.ref), appliers) for item in winners]
        due = [item for item, is_due in zip(items, each(self._run, self._is_due, items), strict=True) if is_due]
        updates = Updates(self._seen, due, self._live, self._pvs.pairs)
        self._refusals += [*self._mismatches(), *self._dangling(), *(update_refusals := list(updates.refusals()))]
        secrets = [item for item in due if item.ref.kind == SECRET and item.ref in self._live]
        overwritten = [item.ref for item in secrets if updates.loses_values(item)] + self._secrets.reverted
        self._refusals += self._secrets.refusals
        checkpoints, saving = self._checkpoints, []
        if not self._refusals:
            saving = checkpoints.writing_jobs(overwritten, self._restores.replaced, force=self._force)
        self._refusals += checkpoints.refusals
        operator_claims = list(self._claims.creating_steps())
        if due or self._lost.jobs or operator_claims:
            self._refusals += self._handovers.refusals()
        if self._refusals:
            retaining = [Stage("Retain", updates.retain_jobs())] if update_refusals else []
            refusals = sorted(self._refusals, key=str)
            return RebuildPlan(retaining, refusals, notes=checkpoints.notes, checkpoints=checkpoints)
        by_stage = in_stages(due, self._bundle, self._custom)
        sequence = Sequence(self._bundle.ref)
        sequence.add_jobs("Retain", updates.retain_jobs())
        sequence.add_jobs(STAGE, saving)
        sequence.add("Hold", [hold_step(updates.held)] if updates.held else [])
        sequence.add_jobs("Kept volumes", self._lost.jobs)
        for title, members in by_stage.items():
            if title == SUPPORT:
                sequence.add_jobs("Saved Secrets", self._secrets.first_jobs())
            if title == VOLUMES:  # A VolumeSnapshot is restored in its namespace, through a StorageClass.
                sequence.add_jobs("Disks from snapshots", self._restores.jobs)
                sequence.add("Check the disks once more", self._handovers.last_look() if due else [])
            sequence.add(title, (self._apply_step(updates, item) for item in members))
            if title == CLAIMS:
                sequence.add(title, operator_claims)
            if title == CRDS and due:
                sequence.add(title, self._wait_for([item.ref for item in self._bundle.of_kind(CRD)], None))
            if title == HOOKS and (by_stage[WORKLOADS] or by_stage[RESOURCES]):
                sequence.add(OPERATORS, self._wait_for(list(self._operators), self._grace))
        allow_putting_off(sequence.stages, self._bundle)
        for title, steps in ending_steps(self._identities.interims, self._types).items():
            sequence.add(title, steps)
        sequence.add(ADDRESSES, self._withdrawal_steps())
        sequence.add("Bind again", self._binding_steps())
        sequence.add("Owners", self._secrets.relinking_steps())
        taking = Taking(self._claims.to_take, self._grace, force=self._force, stayed=self._claims.stayed)
        sequence.add(OPERATOR_CLAIMS, taking.waiting_steps(self._bundle.ref))
        sequence.add(OPERATOR_CLAIMS, taking.linking_steps())
        step = Step("verify", self._bundle.ref, "Wait until all is ready", self._verify, writes=False)
        sequence.conclude("Readiness", step, [*filter(None, [self._record.entry]), *self._restores.entries])
        sequence.add_jobs(
            HOOKS_STAGE, put_back_jobs(self._seen.history.entries(RemovedHookEntry.TYPE), self._brings_back)
        )
        notes = [
            *checkpoints.notes,
            *self._restores.notes,
            *self._lost.notes,
            *self._secrets.notes,
            *self._claims.notes,
        ]
        return RebuildPlan(
            sequence.stages,
            findings=[*checkpoints.findings, *self._secrets.findings, *self._former.findings()],
            entries=self._former.entries() if due else [],
            notes=[*notes, *self._claims.notes, *self._notes(), *updates.notes()],
            subjects=self._subjects(updates),
            held=updates.held,
            checkpoints=checkpoints,
        )

    def _withdrawal_steps(self) -> Iterator[Step]:
        for ref in self._bundle.items:
            yield from withdrawal_steps(ref, self._former.asks(ref), self._live.get(ref), self._grace)

    def _binding_steps(self) -> Iterator[Step]:
        """Bind the PVCs that a scale-down was about to delete, and that the manifests have a replica for."""
        expected = set(self._bundle.expected_claims())
        for pair, volume in self._pvs.volumes():
            if pair.claim and pair.claim_ref in expected and is_being_scaled_away(pair, self._live):
                yield bind_if_it_stays_step(Ref.of(PVC, pair.claim), Ref.of(PV, volume))

    def _brings_back(self, service: Ref) -> bool:
        """Tell whether the Service is in the manifests, or in a namespace of theirs, where an operator may make it."""
        return service in self._bundle.items or service.namespace in self._bundle.namespaces

    def _is_due(self, item: Member) -> bool:
        if item.ref not in self._live or any(name_of(v) == item.ref.name for v in self._restores.volumes.values()):
            return True
        try:
            return would_change(self._run.client, item, self._live[item.ref]) or item.ref in self._touched
        except Unreachable:
            raise
        except KubeError as error:
            self._refusals.append(Refusal(item.ref, rejection(item, error), self._way_past(item)))
            return False

    def _way_past(self, item: Member) -> NextStep:
        """A teardown keeps the PVs, so it is no way to a PVC that they cannot serve."""
        live = self._live[item.ref]
        if item.ref.kind == STATEFUL_SET and (way := for_live_templates(live, item.manifest)):
            return way
        for claim, volume in self._volume_by_claim.items():
            is_its_own = claim == item.ref or (
                item.ref.kind == STATEFUL_SET and ordinal_of(claim.name, live) is not None
            )
            if not (is_its_own and claim.namespace == item.ref.namespace):
                continue
            if other_class := refuse_other_class(self._seen, self._bundle, claim, volume, is_in_use=True):
                return f"A teardown and a rebuild would leave the data where it is. {other_class.next}"
            if cause := _mismatch(volume, self._bundle.claim_spec(claim) or {}):
                growing = for_kept_volume(claim, self._bundle.claim_spec(claim) or {}, volume)
                return growing or f"Put the manifest's earlier value back, since {cause}."
        return "Correct it. For a field that cannot change, run teardown first, which keeps the data."

    def _apply_step(self, updates: Updates, item: Member) -> Step:
        asks = [*self._former.asks(item.ref), *self._identities.asks.get(item.ref, ())]
        step = apply_step(item, item.ref in self._live, self._former_claim(item), asks)
        if self._identities.asks.get(item.ref):
            step = replace(step, detail="Create it, to be left alone until it has its identity")
        if item.ref in self._former.suspended:
            step = replace(step, detail="Create it suspended, since it had ended")
        # As it was written: what is added for its field manager depends on the live object, which a repair replaces.
        written = self._secrets.winning(self._bundle.items[item.ref]).manifest
        return replace(step, lets_go=updates.lets_go(item.ref), content=written)

    def _former_claim(self, item: Member) -> Ref | None:
        """A listed volume that a teardown deleted may have kept its data, which is still that claim's."""
        if item.ref.kind != PV or item.ref in self._live:
            return None
        for pair in self._pvs.pairs:
            if pair.volume_ref == item.ref and phase_of(pair.claim) in ("Lost", "Bound"):
                return pair.claim_ref
        if reserved_for(item.manifest):
            return None
        claim = self._record.volumes.get(item.ref.name, (None,))[0]
        spec = self._bundle.claim_spec(claim) if claim and claim not in self._volume_by_claim else None
        if spec is None or spec.get("volumeName") or _mismatch(item.manifest, spec):
            return None
        return claim

    def _mismatches(self) -> Iterator[Refusal]:
        """The binder would pass over such a volume, and give the claim an empty one."""
        for claim, volume in self._volume_by_claim.items():
            spec, item = self._bundle.claim_spec(claim), self._bundle.items.get(Ref.of(PV, volume))
            if spec is None or volume_name_of(self._seen.find(claim)):
                continue
            if other_class := refuse_other_class(self._seen, self._bundle, claim, volume):
                yield other_class
            cause = _mismatch(item.manifest if item and place_of(item.manifest) == place_of(volume) else volume, spec)
            if spec.get("volumeName") not in (None, "", name_of(volume)):
                cause = f"the claim names the volume {spec['volumeName']}"
            if cause:
                detail = f"Its data is on volume {name_of(volume)}, which it would not get back: {cause}."
                way = for_kept_volume(claim, spec, volume) or "Correct the manifest, and rebuild."
                yield Refusal(claim, detail, f"{way} {_ERASING}")
        for item in self._bundle.of_kind(PV):
            asked, actual = reserved_for(item.manifest), reserved_for(self._live.get(item.ref))
            if asked and actual and asked != actual:
                yield Refusal(item.ref, f"{item.origin} gives it to {asked}, but it holds the data of {actual}.")

    def _dangling(self) -> Iterator[Refusal]:
        namespaces = {item.ref.namespace for item in self._bundle.items.values()} - self._bundle.namespaces - {""}
        for ref in (Ref(NAMESPACE, "", name) for name in namespaces):
            found = self._seen.get(ref)
            if found is None or is_terminating(found):
                detail = f"It {'is being deleted' if found else 'does not exist'}, and the manifests do not create it."
                yield Refusal(ref, detail, f"Add it to them, or set lifeboat_namespaces={ref.name}")
        known = {name_of(volume) for volume in self._volume_by_claim.values()} | {
            item.ref.name for item in self._bundle.of_kind(PV)
        }
        for item in self._bundle.of_kind(PVC):
            name = volume_name_of(item.manifest)
            if name and name not in known and not self._seen.find(Ref(PV, "", name)):
                detail = f"{item.origin} names the volume {name}, which is in neither the cluster nor the manifests."
                yield Refusal(item.ref, detail, "Add the volume, or remove spec.volumeName to start empty.")

    def _notes(self) -> Iterator[str]:
        if self._record.entry and not self._record.keep_data and self._pvs.volumes():
            yield (
                "A teardown without lifeboat_keep_data had not finished. A rebuild erases nothing, so the volumes that "
                "it had not reached have their data. For an empty start, run that teardown again."
            )
        for item in self._bundle.of_kind(PV):
            live = self._live.get(item.ref)
            if live and place_of(live) != place_of(item.manifest):
                yield f"{item.ref} stays on the {place_of(live)}, not its manifest's {place_of(item.manifest)}."

    def _wait_for(self, refs: list[Ref], patience: int | None) -> list[Step]:
        return [Step("wait", self._bundle.ref, "Wait", partial(_wait, refs, patience), writes=False)] if refs else []

    def _verify(self, context: Context) -> Outcome:
        watched = [item.ref for item in self._bundle.items.values() if not item.unserved]
        watched = [ref for ref in watched if ref not in self._former.left_out]
        expected = dict.fromkeys(self._bundle.expected_claims())
        volume_by_claim = {
            claim: Ref.of(PV, volume)
            for claim, volume in self._volume_by_claim.items()
            if claim in expected or not self._is_bound_replica(claim, volume)
        }
        try:
            ReadinessWait(context, [*expected, *watched], volume_by_claim).wait()
            wait_for_answers(context, self._bundle)
        finally:  # A new address may be the very reason why something is not ready.
            report_changes(context, self._bundle, self._former.to_compare(), self._grace)
        self._require_own_disks(context)
        if (entry := self._record.saved.entry) and not self._record.saved.is_rebuilt:
            TeardownEntry(entry).is_rebuilt = True
            context.journal.save([entry])
        return Outcome("Claims are Bound and workloads are ready")

    def _require_own_disks(self, context: Context) -> None:
        """A PV's name does not prove its disk: something may have made it again meanwhile."""
        planned = {
            name_of(v): (claim, place_of(v))
            for claim, v in self._volume_by_claim.items()
            if claim not in self._restores.volumes
        }
        for volume in (
            context.client.list(PV, keep=lambda each: each if name_of(each) in planned else None) if planned else ()
        ):
            claim, place = planned[name_of(volume)]
            if place_of(volume) != place:
                raise LifeboatError(
                    f"{claim} is on the {place_of(volume)}, and its data on the {place}: something has replaced its PV "
                    f"{name_of(volume)}. Pause whatever applies that PV, and create it again for the earlier disk."
                )

    def _is_bound_replica(self, claim: Ref, volume: Obj) -> bool:
        """Past the manifest's replica count such a claim gets no PV back, and its StatefulSet may be deleting it."""
        return self._bundle.claim_spec(claim) is not None and volume_name_of(self._seen.find(claim)) == name_of(volume)


def changed_secrets(run: Run, bundle: Bundle, wish: Wish, keep: bool | None, seen: Observation) -> Plan:
    """Return the refusals of Secrets that would change over kept disks, to be known before anything is repaired."""
    if wish.name or keep is not None or unfinished_restores(seen, bundle):
        return Plan()
    record, live = TeardownRecord.of(seen, bundle), _surviving(read_listed(run, bundle), set())
    volumes = select_pvs(seen, bundle, record, record.claims).volumes()
    volume_by_claim = {pair.claim_ref: volume for pair, volume in volumes if pair.claim_ref}
    checkpoints = RebuildCheckpoints(run, Writer(run), seen, bundle, record.saved, live, volume_by_claim)
    secrets = Secrets(seen, bundle, record.saved, checkpoints, live, volume_by_claim)
    secrets.settle(wish, {}, keep)
    return Plan(refusals=secrets.refusals, notes=checkpoints.notes)


def plan_policies(run: Run, bundle: Bundle, seen: Observation) -> Plan:
    """Only ever on a Bound volume: on a Released one, Delete destroys the disk."""
    expected, retained = set(bundle.expected_claims()), run.results.targets("planned", action="retain")
    # Check mode has only planned the repairs, so a PV that one of them is to mend counts as Bound.
    is_foreseen = run.results.has_planned
    stage, notes = Stage("Put policies back"), []
    for pair, volume in select_pvs(seen, bundle, TeardownRecord.of(seen, bundle)).volumes():
        is_bound = pair.is_healthy or ((pair.claim is None or is_foreseen) and pair.claim_ref in expected)
        policy = own_policy(bundle, volume)
        if not is_bound or policy == ("Retain" if pair.volume_ref in retained else policy_of(volume)):
            continue
        if pair.is_healthy and (hazards := seen.hazards([LetGo("policy", Ref.of(PV, volume), volume)])):
            notes.append(f"{hazards[0].target}: {hazards[0].detail}")
        else:
            stage.jobs.append(Job(pair.subjects, [put_back_step(Ref.of(PV, volume), policy)]))
    return Plan([stage], notes=notes)


def _wait(refs: list[Ref], patience: int | None, context: Context) -> None:
    if patience is None:
        ReadinessWait(context, refs).wait()
        return
    # An operator may need a later object in order to start. The last stage waits for it in earnest.
    with suppress(TimedOut):
        ReadinessWait(context, refs).wait(patience)


def _mismatch(volume: Obj, claim_spec: Obj) -> str:
    try:
        return binding_mismatch(volume, {"spec": claim_spec})
    except (KeyError, TypeError, ValueError):
        return "the size or the access modes are missing or invalid"


def _surviving(objects: dict[Ref, Obj], deleted: set[Ref]) -> dict[Ref, Obj]:
    """In check mode, deletions that the run would have finished by now are still there."""
    going = deleted | {ref for ref, obj in objects.items() if is_terminating(obj) and ref.kind != PV}
    return {
        ref: obj
        for ref, obj in objects.items()
        if going.isdisjoint((ref, Ref(NAMESPACE, "", ref.namespace), Ref(CRD, "", ref.kind.resource)))
    }
