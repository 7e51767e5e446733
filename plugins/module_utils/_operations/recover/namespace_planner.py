"""Plan the return of one namespace: itself, then its saved objects in the order of a rebuild."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.observation import Observation
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.report import Finding, Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import NAMESPACE, PV, PVC, SECRET, SERVICE
from ..._kube.objects import Obj, Ref, annotations_of, format_time, is_terminating, name_of, phase_of, uid_of
from ..._kube.tokens import account_of
from ..._procedures.checkpoints.write import missing_findings
from ..._procedures.objects.answers import hooks_served_by, wait_for_answers
from ..._procedures.objects.asking import ADDRESSES, new_token_finding, report_changes, withdrawal_steps
from ..._procedures.objects.former import not_started_findings
from ..._procedures.objects.inventory import each
from ..._procedures.objects.object_set import ObjectSet
from ..._procedures.objects.operated import Operated, to_create_again
from ..._procedures.objects.operator_claims import OPERATOR_CLAIMS, Taking
from ..._procedures.objects.order import CLAIMS, NAMESPACES, SUPPORT, in_stages
from ..._procedures.objects.put_off import allow_putting_off
from ..._procedures.objects.readiness import ReadinessWait
from ..._procedures.objects.restore import (
    asks_of,
    create_step,
    has_owners,
    is_restored,
    is_untouched_default,
    relink_step,
    restore_field_managers,
)
from ..._procedures.volumes.binding import point
from ..._procedures.volumes.survey import Request
from ..._resources.assigned import assigned_to
from ..._resources.checkpoints.manifests import RECREATED_FROM
from ..._resources.checkpoints.model import SECRETS, Saved
from ..._resources.checkpoints.namespace_entry import NamespaceEntry
from ..._resources.checkpoints.releases import of_other_installs
from ..._resources.volumes.pairs import may_be_erasing, reserve, set_retain, volume_name_of
from ..._resources.workloads.templates import WORKLOAD_KINDS, claims_among
from ..._text import listed
from .namespace_claims import Claims, claims_of, refuse_taken_disks
from .namespace_origin import Origin, from_checkpoint

# How long a load balancer has to give its address, and an operator to adopt a PVC that has no pod.
_GRACE_SECONDS = 30


class Return:
    """One namespace, as one observation shows it. One that is Terminating counts as gone."""

    def __init__(
        self, run: Run, seen: Observation, name: str, origin: Origin, named: Collection[Ref], request: Request
    ) -> None:
        self._request = request
        self.ref, self._run, self._seen, self._origin = Ref(NAMESPACE, "", name), run, seen, origin
        found = seen.get(self.ref)
        self.live = None if is_terminating(found) else found
        self._checkpoint = origin.checkpoint
        self._saved, self._not_started = to_create_again(origin.checkpoint, origin.contents.all, request.manager_types)
        self._operated = Operated(self._saved, request.manager_types)
        self._begun = NamespaceEntry.open_for(seen.unfinished, self.ref)
        self._entries = [each.entry for each in self._begun]
        self._is_ours = self.live is None or origin.is_back or RECREATED_FROM in annotations_of(self.live)
        self.claims = Claims()
        if origin.checkpoint or not origin.is_back:
            self.claims = claims_of(seen, name, self.live, origin, named)
        if self.live and (origin.is_back or not self._saved):
            self.claims.to_bring_back = {
                ref: copy for ref, copy in self.claims.to_bring_back.items() if not self.is_bound(ref)
            }
        self.claims.to_bring_back = {
            ref: copy
            for ref, copy in self.claims.to_bring_back.items()
            if not self._was_back(ref) or seen.find(ref) or copy.volume_ref in named
        }
        for ref, copy in self.claims.to_bring_back.items():
            if copy.claim:
                self.claims.to_bring_back[ref] = replace(
                    copy, claim=self._operated.marked(copy.claim, origin.checkpoint)
                )
        refuse_taken_disks(seen, request.disks, self.claims, self.live)

    @property
    def is_due(self) -> bool:
        return bool(self._saved or self._entries or self.claims.to_bring_back or self.claims.refusals)

    def plan_namespace(self) -> Plan:
        if self._checkpoint and self._origin.contents.secrets is None and SECRETS not in self._checkpoint.missing:
            detail = "This account may not read its saved Secrets, and without them the application could make others."
            return Plan(refusals=[Refusal(self.ref, detail, "Apply rbac/save.yml, and run the same command again.")])
        if self.live:
            return Plan()
        # First, so that whatever applies the application again finds these disks, and gets no empty ones.
        steps = []
        for claim, volume in self._to_reserve().items():
            ref = Ref(PV, "", name_of(volume))
            apply = partial(_reserve, ref, claim)
            steps.append(Step("reserve", ref, f"Reserve it for {claim}", apply, may("get patch", PV)))
        steps.append(create_step(self._saved_namespace()))
        entries = self._entries or [NamespaceEntry.new(self.ref)]
        return Plan([Stage(NAMESPACES, [Job((self.ref,), steps, entries, closes_entries=False)])])

    @property
    def _has_lost_a_disk(self) -> bool:
        disks, volumes = self._request.disks, [copy.volume for copy in self.claims.to_bring_back.values()]
        return disks is not None and any(state.status == "missing" for state in disks.states(volumes).values())

    def plan_secrets(self) -> Plan:
        """Create the Secrets ahead of a restore, which treats them as live ones: it saves them, and takes some back."""
        if self._why_no_objects(set()) or not self._has_lost_a_disk:
            return Plan()
        absent = [saved for saved, live in self._objects if saved.kind == SECRET and live is None]
        absent = [saved for saved in absent if not account_of(saved.live)]  # A token follows its ServiceAccount.
        return Plan(
            [Stage(SUPPORT, [self._job(each, None, SUPPORT) for each in absent if not self._was_back(each.ref)])]
        )

    def as_written(self, created: Collection[Ref]) -> dict[Ref, Obj]:
        """Return the objects as the rounds before the repair leave them. Those rounds make the `created` Secrets."""
        written = {saved.ref: saved.manifest for saved in self._saved if saved.kind == SECRET and saved.ref in created}
        if self.live:
            return written
        saved = self._saved_namespace()
        namespace = written[self.ref] = deepcopy(saved.manifest)
        # It is younger than each PV, and creation times have whole seconds.
        namespace["metadata"]["creationTimestamp"] = format_time(self._seen.now() + 1)
        namespace["metadata"].setdefault("annotations", {})[RECREATED_FROM] = saved.ref.uid
        for claim, volume in self._to_reserve().items():
            reserved = written[Ref.of(PV, volume)] = {**deepcopy(volume), "status": {"phase": "Available"}}
            set_retain(reserved)
            reserve(reserved, claim)
        return written

    def _saved_namespace(self) -> Saved:
        bare = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.ref.name}}
        return next((saved for saved in self._saved if saved.ref.kind == NAMESPACE), Saved(NAMESPACE, bare))

    def _to_reserve(self) -> dict[Ref, Obj]:
        """Return, by PVC, the PVs that are reserved before the namespace is created."""
        volumes = {claim: copy.volume for claim, copy in self.claims.to_bring_back.items()}
        return {claim: pv for claim, pv in volumes.items() if not (is_terminating(pv) or _may_be_lost(pv))}

    def plan_objects(self, without_data: set[Ref]) -> Plan:
        """What could start on an empty disk, or without its Secret, is held back."""
        plan = Plan(refusals=list(self.claims.refusals))
        if self._checkpoint:
            plan.findings += missing_findings(self._checkpoint)
        if refusal := self._why_no_objects(without_data):
            plan.refusals.append(refusal)
            return plan
        lacking = {ref.name for ref in (*without_data, *(refusal.target for refusal in self.claims.refusals))}
        back = self._sort_out(plan, lacking)
        claims = [
            saved for saved in self._saved if saved.ref in self.claims.to_bring_back and saved.ref not in without_data
        ]
        by_stage = in_stages([*back, *claims], self._set)
        lives = {saved.ref: live for saved, live in self._objects}
        started: list[Saved] = []
        for title, members in by_stage.items():
            if members:
                plan.stages.append(Stage(title, [self._job(saved, lives.get(saved.ref), title) for saved in members]))
            if title not in (SUPPORT, CLAIMS):
                started += members
        allow_putting_off(plan.stages, self._set)
        plan.stages += self._stages_after_creation(back, claims, lives)
        plan.findings += not_started_findings(self._not_started)
        for saved in back:
            if account_of(saved.live):
                plan.findings.append(new_token_finding(saved.ref, self._set))
        entries = self._entries
        if not entries and (back or claims or not self._origin.is_back):
            entries = [NamespaceEntry.new(self.ref)]
        if entries:
            self._add_bookkeeping(plan, entries, is_last_run=not (lacking or plan.refusals))
        if back or claims:
            verify = partial(self._verify, started, back)
            wait = Step("verify", self.ref, "Wait until all is ready", verify, writes=False)
            plan.stages.append(Stage("Readiness", [Job((self.ref,), [wait])]))
        return plan

    def _stages_after_creation(
        self, back: list[Saved], claims: list[Saved], lives: dict[Ref, Obj | None]
    ) -> list[Stage]:
        def stage(title: str, steps: Iterable[Step]) -> Stage:
            return Stage(title, [Job((step.target, self.ref), [step]) for step in steps])

        stages = [stage(title, steps) for title, steps in self._operated.ending_steps(back, lives).items()]
        stages.append(Stage(ADDRESSES, self._withdrawal_jobs(back, lives)))
        to_take = self._operated.to_take(claims)
        owned = (saved for saved in (*back, *claims) if has_owners(saved) and saved.ref not in to_take)
        stages.append(stage("Owners", map(relink_step, owned)))
        there = {*(saved.ref for saved in back), *(ref for ref, live in lives.items() if live)}
        to_take = {claim: resource for claim, resource in to_take.items() if resource in there}
        taking = Taking(to_take, _GRACE_SECONDS, force=self._request.force)
        stages.append(stage(OPERATOR_CLAIMS, taking.waiting_steps(self.ref)))
        return [*stages, stage(OPERATOR_CLAIMS, taking.linking_steps())]

    @cached_property
    def _set(self) -> ObjectSet:
        """The saved objects, and the webhooks and APIServices that have outlasted them and wait for their Services."""
        services = {saved.ref for saved in self._saved if saved.kind == SERVICE}
        return ObjectSet.from_save([*self._saved, *hooks_served_by(self._seen, services)])

    def _withdrawal_jobs(self, back: list[Saved], lives: dict[Ref, Obj | None]) -> list[Job]:
        jobs = []
        for saved in back:
            if steps := withdrawal_steps(saved.ref, asks_of(saved), lives.get(saved.ref), _GRACE_SECONDS):
                jobs.append(Job((saved.ref,), steps))
        return jobs

    def _why_no_objects(self, without_data: set[Ref]) -> Refusal | None:
        """Refuse to fill a namespace that someone else has made, unless a disk ties it to the checkpoint."""
        if self._is_ours or self._origin.is_asked_for or not (self._checkpoint and self._checkpoint.members):
            return None
        if self.claims.to_bring_back.keys() - without_data:
            return None
        # With lifeboat_allow_replace, a disk comes back under the PV of the newer PVC.
        names = (volume_name_of(claim) for claim in self._seen.list(PVC, self.ref.name))
        if any(map(self._checkpoint.has_data_of, filter(None, (self._seen.find(Ref(PV, "", name)) for name in names)))):
            return None
        detail = (
            f"None of the disks of {self._checkpoint} is back, so none of its objects is created: the namespace "
            "that has this name now may be another application."
        )
        return Refusal(self.ref, detail, "Mend that, and run the same command again.")

    def _sort_out(self, plan: Plan, lacking: set[str]) -> list[Saved]:
        """Return the objects to create or finish, and tell in the plan why any other is not."""
        held: list[Ref] = []
        back: list[Saved] = []
        for saved, live in self._objects:
            if live is None and self._was_back(saved.ref):
                continue  # It has been deleted since.
            if self._origin.is_back and is_restored(saved, live):
                continue
            if live and not (is_restored(saved, live) or is_untouched_default(saved, live)):
                if not _is_alike(saved, live):
                    plan.findings.append(self._made_since(saved))
            elif not self._seen.kind(saved.ref.kind.api_version, saved.ref.kind.name):
                detail = "The cluster no longer serves its type."
                plan.refusals.append(Refusal(saved.ref, detail, "Install its CRD, and run the same command again."))
            elif not live and lacking and _may_use(saved, lacking):
                held.append(saved.ref)
            else:
                back.append(saved)
        if held:
            detail = f"Held back until {listed(sorted(lacking))} has its data, and still saved: {listed(held)}."
            plan.refusals.append(Refusal(self.ref, detail, "Mend that, and run the same command again."))
        return back

    def _add_bookkeeping(self, plan: Plan, entries: list[Entry], *, is_last_run: bool) -> None:
        """Record how far the recovery has come, so that no later run brings back what is deleted from now on."""
        created = [job.subjects[0] for job in plan.jobs()]
        if not self._is_ours:
            detail, needs = "Note on it that it continues the deleted one", may("get patch", NAMESPACE)
            job = Job((self.ref,), [Step("annotate", self.ref, detail, self._annotate, needs)])
            plan.stages.insert(0, Stage(NAMESPACES, [job]))
        note = Step("record", self.ref, "Record what is not back", partial(self._record, entries), writes=False)
        plan.stages.append(Stage("Record", [Job((), [note], entries, closes_entries=is_last_run)]))
        if is_last_run:
            end = Step("record", self.ref, "Record that all is back", lambda _: None, writes=False)
            plan.stages.append(Stage("Record", [Job((self.ref, *created), [end], entries)]))

    def _job(self, saved: Saved, live: Obj | None, stage: str) -> Job:
        """Return the job that creates an object, or that finishes one which the repair or an earlier run created."""
        if saved.ref in self.claims.to_bring_back or is_restored(saved, live):
            step = _finishing_step(saved, live)
        else:
            step = create_step(saved, self._operated.asks(saved))
        if stage in (SUPPORT, CLAIMS) and saved.ref.kind != SECRET:
            return Job((step.target,), [step])
        # The namespace as a subject: if a Secret fails, nothing starts that could make another in its place.
        return Job((step.target, self.ref), [step])

    def _was_back(self, ref: Ref) -> bool:
        """Tell whether an earlier run, which could not finish, left this object in the namespace."""
        for begun in self._begun:
            if begun.owed is not None and (begun.namespace_uid, begun.checkpoint) == self._recovery:
                return ref in self._refs and _label(ref) not in begun.owed
        return False

    @property
    def _recovery(self) -> tuple[str, str]:
        return uid_of(self.live), self._checkpoint.id if self._checkpoint else ""

    @cached_property
    def _refs(self) -> set[Ref]:
        return {saved.ref for saved in self._saved if saved.kind != NAMESPACE}

    @cached_property
    def _objects(self) -> list[tuple[Saved, Obj | None]]:
        """Each with what has its name now. A PVC that had a PV is the repair's."""

        def is_plain(saved: Saved) -> bool:
            if saved.ref.kind != PVC:
                return saved.ref.kind != NAMESPACE
            is_refused = any(refusal.target == saved.ref for refusal in self.claims.refusals)
            return not (volume_name_of(saved.manifest) or saved.ref in self.claims.to_bring_back or is_refused)

        stale = of_other_installs(self._seen, self._saved)
        plain = [saved for saved in self._saved if is_plain(saved) and saved.key not in stale]
        lives = each(self._run, lambda saved: self._seen.client.get(saved.ref) if self.live else None, plain)
        return list(zip(plain, lives, strict=True))

    def is_bound(self, claim: Ref) -> bool:
        found = self._seen.find(claim) if self.live else None
        return volume_name_of(found) == self.claims.to_bring_back[claim].volume_ref.name

    def _made_since(self, saved: Saved) -> Finding:
        detail = "Someone has made it again, and it differs from the saved one. It is kept, and so is the saved one."
        if saved.ref.kind == SECRET:
            detail += " If it is a password, the old disks know only the saved one."
        assert self._checkpoint is not None
        step = f"For the saved one, delete this, and run `{from_checkpoint(self._checkpoint)}`"
        return Finding("made_since", "warning", saved.ref, detail, step)

    def notes(self) -> list[str]:
        """Say which checkpoint it comes back from, how old that is, and what it does not hold."""
        checkpoint, again = self._checkpoint, "apply the application again"
        if not self.is_due:
            return self._origin.notes
        if checkpoint is None:
            nothing = f"Nothing was saved of {self.ref}. Its PVCs come back from their PVs: {again}."
            return [nothing, *self._origin.notes]
        said = [f"{self.ref} comes back from {checkpoint.describe(self._seen.now())}.", *checkpoint.remarks]
        if checkpoint.reason != "deletion":
            said.append("Later changes to its objects are lost. The disks are as they were at the deletion.")
        if checkpoint.scope != "objects":
            said.append(f"It holds only the {'Secrets and ' if checkpoint.scope == 'secrets' else ''}PVCs: {again}.")
        if not self._is_ours:
            said.append("Someone has made the namespace again, so it keeps the labels and annotations that it has now.")
        return [" ".join(said), *self._origin.notes]

    def _verify(self, started: list[Saved], back: list[Saved], context: Context) -> Outcome:
        """Wait for the workloads, custom resources and PVCs. An object that failed has been reported."""
        refs = [saved.ref for saved in started if not self._run.results.is_blocked([saved.ref])]
        to_bring_back = {
            claim: copy.volume_ref for claim, copy in self.claims.to_bring_back.items() if self.is_bound(claim)
        }
        try:
            ReadinessWait(context, refs, to_bring_back).wait()
            if not self._run.results.has_problems:  # Or else a webhook's backend may have been held back.
                wait_for_answers(context, self._set)
        finally:
            assigned = {saved.ref: assigned_to(saved.kind, saved.live) for saved in back}
            report_changes(context, self._set, assigned, _GRACE_SECONDS)
        return Outcome("PVCs are Bound and workloads are ready")

    def _annotate(self, context: Context) -> None:
        former = self._checkpoint.namespace.uid if self._checkpoint else ""

        def change(namespace: Obj) -> None:
            namespace["metadata"].setdefault("annotations", {})[RECREATED_FROM] = former

        assert self.live is not None
        context.client.edit(NAMESPACE, self.live, change)

    def _record(self, entries: list[Entry], context: Context) -> None:
        """Save in the entries which objects this run has not brought back. It runs whatever has failed before it."""
        there = {saved.ref for saved, live in self._objects if live}
        due = [ref for ref in self._refs - there if not self._was_back(ref)]
        lives = each(self._run, context.client.get, due)
        owed = [_label(ref) for ref, live in zip(due, lives, strict=True) if live is None]
        for entry in map(NamespaceEntry, entries):
            entry.namespace_uid, entry.checkpoint = self._recovery
            entry.owed = sorted(owed)
        context.journal.save(entries)


def _label(ref: Ref) -> str:
    return f"{ref.kind.resource}/{ref.name}"


def _is_alike(saved: Saved, live: Obj) -> bool:
    return _covers(live, {key: value for key, value in saved.manifest.items() if key != "metadata"})


def _covers(live: object, saved: object) -> bool:
    """Equal but for what the server has assigned."""
    if isinstance(live, dict) and isinstance(saved, dict):
        return all(_covers(live.get(key), value) for key, value in saved.items())
    if isinstance(live, list) and isinstance(saved, list) and len(live) == len(saved):
        return all(map(_covers, live, saved))
    return live == saved


def _may_use(saved: Saved, claims: set[str]) -> bool:
    kind = saved.ref.kind
    return kind.is_custom or (kind in WORKLOAD_KINDS and bool(claims_among(claims, kind, saved.manifest)))


def _finishing_step(saved: Saved, live: Obj | None) -> Step:
    """For what is there already. It changes no field, so it is not reported."""

    def finish(context: Context) -> None:
        if found := live or context.client.get(saved.ref):
            restore_field_managers(saved, found, context)

    return Step("hand_over", saved.ref, "Give its fields back to their managers", finish, writes=False)


def _may_be_lost(volume: Obj) -> bool:
    """Such a PV is left as it is for the repair to judge."""
    return may_be_erasing(volume) and phase_of(volume) != "Bound"


def _reserve(volume: Ref, claim: Ref, context: Context) -> Outcome:
    if is_terminating(context.client.get(Ref(NAMESPACE, "", claim.namespace))):
        raise LifeboatError("Its namespace is being deleted. Run the same command again.")
    return Outcome(changed=point(context, volume, claim))
