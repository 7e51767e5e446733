"""A teardown's checkpoints, written before it deletes anything: a disk is of no use without its password or key."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import DamagedRecord, Entry
from ..._engine.plan import Job, Outcome, Step
from ..._engine.report import Finding, Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import NAMESPACE, POD, PVC, SECRET
from ..._kube.objects import Obj, Ref, controller_of, is_terminating, labels_of, managed_fields_of, name_of
from ..._manifests.helm import release_recorded_in
from ..._procedures.checkpoints.write import Draft, Writer, missing_findings
from ..._procedures.deletions.policy import Policy
from ..._procedures.objects.inventory import Live
from ..._resources.cascade.operated import resources_among
from ..._resources.cascade.operator_reach import EVERYWHERE, OperatorReach
from ..._resources.checkpoints.format import MOST_BYTES_OF_ONE, copy_name, to_text
from ..._resources.checkpoints.model import SECRETS, Checkpoint, Saved, SavedContents, values_of
from ..._resources.checkpoints.teardown_entry import TeardownEntry
from ..._resources.volumes.operator_claims import claims_kept_open_by
from ..._resources.workloads.templates import WORKLOAD_KINDS
from ..._resources.workloads.users import is_in_service, secrets_used_by
from .survey import TeardownSurvey

_WITHOUT = "To go on without a copy of the Secrets: lifeboat_force=true"


class TeardownCheckpoints:
    """Each has all Secrets of its namespace. `leaves_data` tells that an erasing teardown is known to leave a disk."""

    def __init__(self, run: Run, survey: TeardownSurvey, policy: Policy, *, leaves_data: bool) -> None:
        self._survey, self._seen, self._bundle = survey, survey.seen, survey.inventory.bundle
        self._keeps_disks, self._force = policy.keep_data or leaves_data, policy.force
        self._writer = Writer(run)
        self._selected = list(survey.inventory.selected.values())
        self._resources = [resource for _, resource in resources_among(self._seen, survey.cascade.roots)]
        self.operated = self._reach_of_operators()
        self.jobs: list[Job] = []
        self.refusals: list[Refusal] = []
        self.findings: list[Finding] = []
        # Each checkpoint that holds a namespace for this teardown, with whether it is written or reused.
        self.used: list[tuple[Checkpoint, str]] = []
        # A teardown that no rebuild has followed is one with this one, which sees only what that has left.
        earlier = survey.inventory.record.saved
        self.saved = earlier.continued()
        if earlier.entry and earlier.entry.subjects[0] != self._bundle.ref:
            self.saved.lives = {}  # Only the namespace's name ties that teardown to this one.
        # The Secrets that count as going only because an operator could delete them.
        self._doubtful: set[Ref] = set()
        names = {live.ref.name if live.ref.kind == NAMESPACE else live.ref.namespace for live in self._selected}
        names = (names | survey.reach.namespaces | self.operated) - {"", run.journal.namespace}
        namespaces = filter(None, (self._namespace(name) for name in sorted(names)))
        for draft in self._writer.read(self._seen, namespaces, "teardown", "secrets"):
            namespace, draft.checkpoint.selection = draft.checkpoint.namespace, self._bundle.ref.name
            known = self.saved.lives.get(namespace.name, ())
            self.saved.lives[namespace.name] = sorted({*known, namespace.uid, *draft.checkpoint.continues})
            self._plan(draft, earlier.awaited_checkpoint(self._writer.store, namespace.name))

    def settling_steps(self, entry: Entry) -> list[Step]:
        """Return the step that notes, at the end, which Secrets the operators have left."""
        if not self._doubtful:
            return []
        detail = "Look which Secrets have gone"
        return [Step("check", self._bundle.ref, detail, partial(self._settle, entry), writes=False)]

    def _namespace(self, name: str) -> Obj | None:
        listed = self._survey.inventory.objects.values()
        ref = Ref(NAMESPACE, "", name)
        return next((live.obj for live in listed if live.ref == ref), None) or self._seen.read(ref)

    def _reach_of_operators(self) -> set[str]:
        """Return the namespaces in which an operator could delete Secrets. Of all, only those with a disk count."""
        operators = OperatorReach(self._seen)
        names: set[str] = set()
        for resource in self._resources:
            names |= operators.reach_of(resource) | operators.named_by(resource)
        for pair in (*self._survey.operated, *self._survey.dependents):
            if pair.claim_ref:
                names.add(pair.claim_ref.namespace)
        return names - {EVERYWHERE}

    def _plan(self, draft: Draft, earlier: Checkpoint | None) -> None:
        checkpoint, name = draft.checkpoint, draft.checkpoint.namespace.name
        going = self._note_going(draft)
        has_disks = any(self._survey.cascade.cause(PVC, each.live) for each in _claims_in(draft))
        has_history = any(release_recorded_in(each.live) in self._bundle.releases for each in going)
        statuses = self._add_what_operators_need(draft, earlier)
        if not (going or has_disks or statuses or SECRETS in checkpoint.missing):
            return
        if not (self._keeps_disks or has_history or checkpoint.members):
            return
        if draft.too_much and not self._force:
            detail = f"The Secrets of {checkpoint.namespace} cannot be saved: {draft.too_much}."
            self.refusals.append(Refusal(self._bundle.ref, detail, _WITHOUT))
            return
        self.findings += _unsaved(checkpoint)
        serves = earlier is not None and self._go_on_from(earlier, draft)
        if earlier and serves:
            self.used.append((earlier, "reused"))
            self.saved.checkpoints.setdefault(name, [earlier.id])
            if self._has_all(earlier, draft) or self._writer.unchanged_since(draft):
                return
        is_vital = not self._force and any(map(self._would_be_lost, going))
        step = self._writer.write_step(draft)
        needs = may("list create", SECRET, self._writer.store.home) if is_vital else ()
        self.jobs.append(Job((), [replace(step, apply=partial(_write, step.apply, checkpoint, is_vital), needs=needs)]))
        self.used.append((checkpoint, "written"))
        if not serves:
            self.saved.checkpoints[name] = [*self.saved.checkpoints.get(name, ()), checkpoint.id]

    def _add_what_operators_need(self, draft: Draft, earlier: Checkpoint | None) -> bool:
        """Add which PVCs have a pod, and the status of each custom resource, and tell whether there is any of those.

        A status may hold the identity without which the disks cannot be opened.
        """
        checkpoint, name = draft.checkpoint, draft.checkpoint.namespace.name
        used = set(earlier.used if earlier else ())
        statuses: list[Saved] = []
        for live in self._selected if checkpoint.members else ():
            if live.ref.kind == POD and live.ref.namespace == name:
                used |= claims_kept_open_by(live.obj)
            elif live.ref.namespace in (name, "") and live.ref.kind.is_custom and not controller_of(live.obj):
                statuses += filter(None, [_only_status(live)])
        checkpoint.used = sorted(used.intersection(member.claim.name for member in checkpoint.members))
        draft.contents.objects = [*draft.contents.objects, *statuses]
        return bool(statuses)

    def _note_going(self, draft: Draft) -> list[Saved]:
        """Return the Secrets that go or may go, and note for a rebuild those that no manifest would bring back."""
        name = draft.checkpoint.namespace.name
        used: set[str] = set()
        for live in self._selected:
            if live.ref.namespace == name and live.ref.kind in WORKLOAD_KINDS:
                used |= secrets_used_by(live.ref.kind, live.obj)
        going = []
        for saved in draft.contents.secrets or ():
            is_reached = bool(self._survey.cascade.cause(SECRET, saved.live))
            if not (is_reached or name in self.operated):
                continue
            going.append(saved)
            if saved.ref in self._bundle.items:
                continue
            if not (is_reached or saved.ref.name in used or self._is_named_after_a_resource(saved.live)):
                self._doubtful.add(saved.ref)
            self.saved.secrets.add(saved.ref)
        return going

    def _is_named_after_a_resource(self, secret: Obj) -> bool:
        """An operator without a finalizer may delete such a Secret after the teardown has ended."""
        words = f"-{name_of(secret).replace('.', '-')}-"
        names = {resource.ref.name for resource in self._resources}
        return any(f"-{name}-" in words or name in labels_of(secret).values() for name in names)

    def _would_be_lost(self, secret: Saved) -> bool:
        if release_recorded_in(secret.live) in self._bundle.releases:
            return True
        item = self._bundle.items.get(secret.ref)
        is_in_manifests = item is not None and values_of(secret.live).items() <= values_of(item.manifest).items()
        return self._keeps_disks and not is_in_manifests

    def _go_on_from(self, earlier: Checkpoint, draft: Draft) -> bool:
        """Tell whether the earlier attempt's checkpoint stays the one for the disks, and fit the draft to that.

        If it does, the draft is left with no disks. If not, it gets what that attempt took away, so that the newest
        checkpoint of a disk is never the poorer one.
        """
        checkpoint, secrets, before = draft.checkpoint, draft.contents.secrets or [], self._contents(earlier)
        if earlier.source == "saved":  # It holds only the Secrets that went.
            self.saved.secrets.update(secret.ref for secret in before.secrets or ())
        known = {member.claim.uid for member in earlier.members}
        new_claims = {member.claim for member in checkpoint.members if member.claim.uid not in known}
        if not new_claims and self._has_all(earlier, draft):
            checkpoint.members = []
            return True
        with_its_disks = {member.claim for member in checkpoint.members if earlier.has_data_of(member.volume)}
        if earlier.namespace.uid != checkpoint.namespace.uid and not with_its_disks:
            return False  # It is another namespace of that name.
        selected = {live.ref for live in self._selected}
        new_claims &= selected
        if is_in_service(self._seen, new_claims):
            return False  # Someone has brought the application back, and it does without whatever is missing.
        is_on_kept_disks = bool(earlier.members) and new_claims <= with_its_disks
        has_another = any(_is_made_anew(secret, before.secret(secret.ref.name)) for secret in secrets)
        if is_on_kept_disks and has_another and not is_in_service(self._seen, with_its_disks & selected):
            checkpoint.members = []  # Nothing shows that the application ever ran with that Secret.
            return True
        present = {secret.ref for secret in secrets}
        for secret in before.secrets or ():
            if secret.ref not in present and (secret.ref in self.saved.secrets or secret.ref in self._bundle.items):
                secrets.append(secret)
        checkpoint.members += [member for member in earlier.members if not checkpoint.member(member.claim.name)]
        return False

    def _has_all(self, earlier: Checkpoint, draft: Draft) -> bool:
        before = self._contents(earlier)
        copies = {copy.name for copy in before.copies.values()}
        return bool(before.objects) and copies.issuperset(map(copy_name, draft.contents.secrets or ()))

    def _contents(self, checkpoint: Checkpoint) -> SavedContents:
        try:
            return self._writer.store.contents(checkpoint)
        except DamagedRecord:
            return SavedContents()  # The new one holds what is left.

    def _settle(self, entry: Entry, context: Context) -> None:
        """A Secret that has outlasted the teardown is not the application's, so no rebuild is to bring it back."""
        staying: set[Ref] = set()
        for name in sorted({ref.namespace for ref in self._doubtful}):
            found = context.client.list(SECRET, name, metadata_only=True)
            staying.update(Ref.of(SECRET, each) for each in found if not is_terminating(each))
        if staying & self._doubtful:
            self.saved.secrets -= staying & self._doubtful
            TeardownEntry(entry).write_saved(self.saved.checkpoints, self.saved.secrets)
            context.journal.save([entry])


def _is_made_anew(secret: Saved, earlier: Saved | None) -> bool:
    """Tell whether it was created with other values than the earlier one had, and has not been changed since."""
    if earlier is None or earlier.ref.uid == secret.ref.uid or release_recorded_in(secret.live):
        return False
    created = secret.live["metadata"].get("creationTimestamp", "")
    is_unchanged = all(entry.get("time", "") <= created for entry in managed_fields_of(secret.live))
    return is_unchanged and not values_of(earlier.live).items() <= values_of(secret.live).items()


def _only_status(live: Live) -> Saved | None:
    """Return a resource without its spec, which may have a password, and which its manifest has too."""
    status = live.obj.get("status")
    if not status or len(to_text(status)) > MOST_BYTES_OF_ONE:
        return None
    metadata = {key: live.obj["metadata"][key] for key in ("name", "namespace", "uid") if key in live.obj["metadata"]}
    head = {"apiVersion": live.ref.kind.api_version, "kind": live.ref.kind.name}
    return Saved(live.ref.kind, head | {"metadata": metadata, "status": status})


def _claims_in(draft: Draft) -> list[Saved]:
    return [saved for saved in draft.contents.objects if saved.kind == PVC]


def _unsaved(checkpoint: Checkpoint) -> list[Finding]:
    """Warn if the Secrets are missing. What is left out on purpose, such as a token, is no loss."""
    if SECRETS not in checkpoint.missing:
        return []
    return missing_findings(replace(checkpoint, missing={SECRETS: checkpoint.missing[SECRETS]}))


def _write(
    write: Callable[[Context], Outcome | None], checkpoint: Checkpoint, is_vital: bool, context: Context
) -> Outcome | None:
    """Write a checkpoint. If that fails, the teardown goes on only where no Secret is lost by it."""
    was_known, outcome = SECRETS in checkpoint.missing, None
    try:
        outcome = write(context)
    except LifeboatError as error:
        checkpoint.missing[SECRETS] = str(error).rstrip(".")
    if SECRETS in checkpoint.missing and is_vital:
        raise LifeboatError(f"Its Secrets could not be saved, so they stay: {checkpoint.missing[SECRETS]}. {_WITHOUT}")
    if not was_known:
        context.report.findings += _unsaved(checkpoint)
    return outcome or Outcome("No checkpoint could be written", changed=False)
