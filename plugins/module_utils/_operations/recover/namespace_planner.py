"""Plan the return of one namespace: itself, then its saved objects in the order of a rebuild."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property, partial

from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.report import Finding, Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import NAMESPACE, PV, PVC, SECRET
from ..._kube.objects import Obj, Ref, is_terminating, phase_of, uid_of
from ..._procedures.checkpoints.save import SavedNamespace, missing_findings
from ..._procedures.objects.inventory import each
from ..._procedures.objects.object_set import ObjectSet
from ..._procedures.objects.order import CLAIMS, NAMESPACES, SUPPORT, in_stages
from ..._procedures.objects.readiness import ReadinessWait
from ..._procedures.objects.restore import (
    create_step,
    has_owners,
    is_restored,
    is_untouched_default,
    relink_step,
    restore_field_managers,
)
from ..._procedures.volumes.binding import point
from ..._procedures.volumes.survey import Request
from ..._resources.checkpoints.namespace_entry import NamespaceEntry
from ..._resources.disks.findings import disk_findings
from ..._resources.saved.capture import SECRETS
from ..._resources.saved.model import Saved, discarding
from ..._resources.saved.releases import of_other_installs
from ..._resources.saved.store import deleting_holders
from ..._resources.volumes.pairs import may_be_erasing, volume_name_of
from ..._resources.workloads.templates import WORKLOAD_KINDS, claims_among
from ..._text import listed
from .namespace_claims import claims_of, refuse_taken_disks


class Return:
    """One namespace, as one observation shows it. One that is Terminating counts as gone."""

    def __init__(
        self, run: Run, seen: Observation, name: str, contents: SavedNamespace, named: Collection[Ref], request: Request
    ) -> None:
        self._request = request
        self.ref, self._run, self._seen, self._contents = Ref(NAMESPACE, "", name), run, seen, contents
        found = seen.get(self.ref)
        self.live = None if is_terminating(found) else found
        # What was saved of the namespace that is there now has not been lost with it.
        self._saved = [saved for saved in contents.all if saved.home != uid_of(self.live)]
        self._entries = [
            entry for entry in seen.unfinished.entries(NamespaceEntry.TYPE, "open") if self.ref in entry.subjects
        ]
        self.claims = claims_of(seen, name, self.live, self._saved, named)
        refuse_taken_disks(seen, request.disks, self.claims, self.live)
        if self.live and not self._saved:
            self.claims.to_bring_back = {
                ref: copy for ref, copy in self.claims.to_bring_back.items() if not self.is_bound(ref)
            }

    @property
    def is_due(self) -> bool:
        return bool(self._saved or self._entries or self.claims.to_bring_back or self.claims.refusals)

    def plan_namespace(self) -> Plan:
        if self._contents.secrets is None and self._saved and SECRETS not in self._contents.objects.missing:
            detail = "This account may not read its saved Secrets, and without them the application could make others."
            return Plan(refusals=[Refusal(self.ref, detail, "Apply rbac/save.yml, and run the same command again.")])
        if self.live:
            return Plan()
        manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.ref.name}}
        saved = next((saved for saved in self._saved if saved.ref.kind == NAMESPACE), None)
        # First, so that whatever applies the application again finds these disks, and gets no empty ones.
        steps = [
            Step("reserve", ref, f"Reserve it for {claim}", partial(_reserve, ref, claim), may("get patch", PV))
            for claim, copy in self.claims.to_bring_back.items()
            if (ref := Ref(PV, "", copy.volume_ref.name))
            and not (is_terminating(copy.volume) or _may_be_lost(copy.volume))
        ]
        steps.append(create_step(saved or Saved(self.ref, manifest, "", "deletion", "")))
        entries = self._entries or [NamespaceEntry.new(self.ref)]
        return Plan([Stage(NAMESPACES, [Job((self.ref,), steps, entries, closes_entries=False)])])

    def foresee(self) -> Plan:
        """All three rounds. Until the namespace is back, the repair cannot plan the PVCs."""
        if (first := self.plan_namespace()).refusals:
            return first
        steps = (
            Step("create_claim", ref, f"Create it on volume {copy.volume_ref.name}", lambda _: None)
            for ref, copy in self.claims.to_bring_back.items()
            if not self.is_bound(ref)
        )
        claims, last = Stage(CLAIMS, [Job((self.ref,), [step]) for step in steps]), self.plan_objects(set())
        refusals = [*last.refusals, *self._missing_disks()]
        return replace(last, stages=[*first.stages, claims, *last.stages], refusals=refusals)

    def _missing_disks(self) -> Iterator[Refusal]:
        """What the repair will refuse."""
        disks, volumes = self._request.disks, [copy.volume for copy in self.claims.to_bring_back.values()]
        for found in disk_findings(disks, volumes) if disks else ():
            may_come_back = found.data.get("recycle_bin") or (self._request.allow_restore and found.next)
            if found.code == "disk_missing" and not may_come_back:
                yield Refusal(found.target, found.detail, found.next)

    def plan_objects(self, without_data: set[Ref]) -> Plan:
        """What could start on an empty disk, or without its Secret, is held back."""
        plan = Plan(refusals=list(self.claims.refusals), notes=list(self._notes()))
        plan.findings += missing_findings(self.ref, self._contents.objects.missing if self._saved else {})
        lacking = {ref.name for ref in (*without_data, *(refusal.target for refusal in self.claims.refusals))}
        held: list[Ref] = []
        back: list[Saved] = []
        for saved, live in self._objects:
            if live and not (is_restored(saved, live) or is_untouched_default(saved, live)):
                plan.findings += [] if _is_alike(saved, live) else [self._made_since(saved)]
            elif not self._seen.kind(saved.ref.kind.api_version, saved.ref.kind.name):
                detail = "The cluster no longer serves its type, so it stays saved."
                plan.refusals.append(Refusal(saved.ref, detail, "Install its CRD, and run the same command again."))
            elif not live and lacking and _may_use(saved, lacking):
                held.append(saved.ref)
            else:
                back.append(saved)
        if held:
            detail = f"Held back until {listed(sorted(lacking))} has its data, and still saved: {listed(held)}."
            plan.refusals.append(Refusal(self.ref, detail, "Mend that, and run the same command again."))
        claims = [
            saved for saved in self._saved if saved.ref in self.claims.to_bring_back and saved.ref not in without_data
        ]
        by_stage = in_stages([*back, *claims], ObjectSet.from_save(self._saved))
        lives = {saved.ref: live for saved, live in self._objects}
        started: list[Saved] = []
        for title, members in by_stage.items():
            if members:
                plan.stages.append(Stage(title, [self._job(saved, lives.get(saved.ref), title) for saved in members]))
            if title not in (SUPPORT, CLAIMS):
                started += members
        owned = (saved for saved in (*back, *claims) if has_owners(saved))
        plan.stages.append(Stage("Owners", [Job((saved.ref, self.ref), [relink_step(saved)]) for saved in owned]))
        if back or claims:
            wait = Step("verify", self.ref, "Wait until all is ready", partial(self._verify, started), writes=False)
            plan.stages.append(Stage("Readiness", [Job((self.ref,), [wait])]))
        if not (lacking or held) and (back or claims or self._entries or self._is_due_to_forget()):
            detail, holders = "Remove the saved objects that are back", deleting_holders(self._run.journal.namespace)
            step = Step("forget_saved", self.ref, detail, self._forget, lets_go=holders)
            plan.stages.append(Stage("Tidy up", [Job((self.ref,), [step], self._entries)]))
        return plan

    def _job(self, saved: Saved, live: Obj | None, stage: str) -> Job:
        """Return the job that creates an object, or that finishes one which the repair or an earlier run created."""
        if saved.ref in self.claims.to_bring_back or is_restored(saved, live):
            step = _finishing_step(saved, live)
        else:
            step = create_step(saved)
        if stage in (SUPPORT, CLAIMS) and saved.ref.kind != SECRET:
            return Job((step.target,), [step])
        # The namespace as a subject: if a Secret fails, nothing starts that could make another in its place.
        return Job((step.target, self.ref), [step])

    def _is_due_to_forget(self) -> bool:
        return bool(self._are_back() if self.live else self._saved)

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
        discard = discarding(self.ref.name)
        step = f"For the saved one, delete this and run the same command again. To erase what is saved: `{discard}`"
        return Finding("made_since", "warning", saved.ref, detail, step)

    def _notes(self) -> Iterator[str]:
        own = next((saved for saved in self._saved if saved.ref.kind == NAMESPACE), None)
        if own is None:
            what = "Only Secrets were" if self._saved else "Nothing was"
            yield f"{what} saved of {self.ref}. Its PVCs come back from their PVs: apply the application again."
        elif self.live and not is_restored(own, self.live):
            yield f"Someone has made {self.ref} again, so it keeps the labels and annotations that it has now."
        if own and own.occasion == "deletion":
            yield f"{self.ref} was saved while it was being deleted, at {own.saved_at}. It may have lost objects first."
        if ahead := [saved for saved in self._saved if saved.occasion == "ahead"]:
            yield f"{len(ahead)} objects of {self.ref} are as protect last saved them, without any later change."
        for holder, old in (
            self._contents.secrets.superseded if self._contents.secrets and self.claims.to_bring_back else ()
        ):
            yield f"If the application cannot open its data: an earlier {old.ref} is kept as {Ref.of(SECRET, holder)}."

    def _verify(self, started: list[Saved], context: Context) -> Outcome:
        """Wait for the workloads, custom resources and PVCs. An object that failed has been reported."""
        refs = [saved.ref for saved in started if not self._run.results.is_blocked([saved.ref])]
        to_bring_back = {
            claim: copy.volume_ref for claim, copy in self.claims.to_bring_back.items() if self.is_bound(claim)
        }
        ReadinessWait(context, refs, to_bring_back).wait()
        return Outcome("PVCs are Bound and workloads are ready")

    def _are_back(self) -> list[Saved]:
        """The Namespace comes last, since it dates the save."""
        lives = each(self._run, lambda saved: self._run.client.get(saved.ref), self._saved)
        back = [
            saved
            for saved, live in zip(self._saved, lives, strict=True)
            if saved.ref.kind != NAMESPACE
            and (_is_done_with(saved, live) or (saved.ref.kind == PVC and saved.ref not in self.claims.to_bring_back))
        ]
        rest = [saved for saved in self._saved if saved.ref.kind == NAMESPACE]
        return back + rest if len(back) + len(rest) == len(self._saved) else back

    def _forget(self, context: Context) -> Outcome:
        keys, contents = {saved.key for saved in self._are_back()}, self._contents
        if contents.secrets:
            contents.secrets.remove(context, [name for resource, name in keys if resource == SECRET.resource])
        left = [saved for key, saved in contents.objects.objects.items() if key not in keys]
        if len(left) < len(contents.objects.objects):
            contents.objects.replace_with(context, self.ref.name, left, contents.objects.missing)
        return Outcome(changed=bool(keys))


def _is_done_with(saved: Saved, live: Obj | None) -> bool:
    """A webhook may have rewritten a Secret as it was created, and then only the copy has its values."""
    if live is None or is_terminating(live):
        return False
    if saved.ref.kind == SECRET:
        return _is_alike(saved, live)
    return saved.ref.kind == PVC or is_restored(saved, live) or _is_alike(saved, live)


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
