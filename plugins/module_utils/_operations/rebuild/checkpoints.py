"""The one checkpoint that a rebuild reads for a namespace, and the one that it writes before it replaces anything."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._engine.plan import Job, Outcome
from ..._engine.report import Finding, Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.kinds import NAMESPACE, PV, SECRET
from ..._kube.objects import Obj, Ref, dig, uid_of
from ..._procedures.checkpoints.write import Draft, Writer, missing_findings
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.saved_by_teardown import SavedByTeardown
from ..._resources.checkpoints.choice import Wish
from ..._resources.checkpoints.format import copy_name
from ..._resources.checkpoints.model import SECRETS, Checkpoint, SavedClaim, SavedContents
from ..._resources.checkpoints.store import putting_back
from ..._resources.volumes.pairs import volume_name_of
from ..._resources.workloads.templates import WORKLOAD_KINDS
from ..._resources.workloads.users import is_in_service
from .identity import Identity

_WITHOUT = "To overwrite it with no copy, add -e lifeboat_force=true."


@dataclass
class CheckpointToRead:
    """A checkpoint, and why a rebuild reads it."""

    checkpoint: Checkpoint
    contents: SavedContents
    # The disks are made from the snapshots of its time.
    is_restored: bool = False
    # It is of a teardown that no rebuild has followed.
    is_awaited: bool = False
    # Disks that no PVC has now go back to theirs.
    gives_disks_back: bool = False
    # The application runs, so it needs nothing that it does not have.
    is_running: bool = False


class RebuildCheckpoints:
    """`volume_by_claim` gives the PV that each PVC has or gets, and `live` the manifests' objects that exist.

    `without_resource` are the PVCs of the operators' resources that are to be created.
    """

    def __init__(
        self,
        run: Run,
        writer: Writer,
        seen: Observation,
        bundle: Bundle,
        saved: SavedByTeardown,
        live: Mapping[Ref, Obj],
        volume_by_claim: Mapping[Ref, Obj],
        without_resource: Collection[Ref] = (),
    ) -> None:
        self._without_resource = without_resource
        self._seen, self._bundle, self._saved, self._live = seen, bundle, saved, live
        self._volume_by_claim, self._writer = volume_by_claim, writer
        self._store, self._is_preview = self._writer.store, run.is_preview
        self._used = [(checkpoint, "read") for checkpoint in bundle.checkpoints]
        # What `sources` has chosen.
        self.chosen: dict[str, CheckpointToRead] = {}
        self.notes: list[str] = []
        self.findings: list[Finding] = []
        self.refusals: list[Refusal] = []

    def sources(self, wish: Wish, restored: Mapping[str, Checkpoint]) -> dict[str, CheckpointToRead]:
        """Return what to read, by namespace. `restored` has the checkpoints whose snapshots are made into disks now."""
        names = {ref.namespace for ref in self._bundle.items} | self._bundle.namespaces
        names |= {name for name in self._saved.checkpoints.keys() - names if self.namespace(name)}
        sources = {}
        for name in sorted(names - {""}):
            named = restored.get(name)
            if restored and wish.name and not named and not self._disks_in(name):
                named = self._named_without_disks(name, wish, restored.values())
            source = self._for_snapshots(named) if named else self._for_kept_disks(name, replace(wish, name=""))
            if source := source or self._with_history(name):
                sources[name] = source
        self.chosen = sources
        return sources

    def tell_of(self, checkpoint: Checkpoint, contents: SavedContents | None = None) -> None:
        """Say that it is read, how old it is, and which of its Secrets cannot come back."""
        self._used.append((checkpoint, "read"))
        self.notes += [f"{checkpoint.namespace} comes back from {checkpoint.describe(self._seen.now())}."]
        self.notes += checkpoint.remarks
        has_secrets = checkpoint.has_secrets or (contents and contents.secrets)
        cause = checkpoint.missing.get(SECRETS, "" if has_secrets else "it holds only disks")
        if contents and contents.secrets is None:
            cause = f"this account may not read their copies in {self._store.home} (see rbac/deletion.yml)"
        if cause:
            self.findings += missing_findings(replace(checkpoint, missing={SECRETS: cause}))

    def namespace(self, name: str) -> Obj | None:
        """Return the Namespace, unless it has gone or is about to."""
        ref = Ref(NAMESPACE, "", name)
        return self._live.get(ref) if name in self._bundle.namespaces else self._seen.get(ref)

    def left_by_teardown(self, secret: Ref) -> Obj | None:
        """Return a Secret as the teardown that is to be followed has found it."""
        awaited = self._saved.awaited_checkpoint(self._store, secret.namespace)
        saved = self._contents(awaited).secret(secret.name) if awaited else None
        return saved.live if saved else None

    def writing_jobs(self, overwritten: Collection[Ref], replaced: Mapping[Ref, Obj], *, force: bool) -> list[Job]:
        """Return the jobs that save the live Secrets that are to lose values, and the PVs that get another disk."""
        unsaved = {}
        for claim, volume in replaced.items():
            earlier = self._saved.awaited_checkpoint(self._store, claim.namespace)
            if earlier and earlier.has_data_of(volume):
                self._used.append((earlier, "reused"))
            else:
                unsaved[claim] = volume
        namespaces = filter(None, map(self.namespace, sorted({ref.namespace for ref in (*overwritten, *unsaved)})))
        jobs = []
        for draft in self._writer.read(self._seen, namespaces, "rebuild", "secrets"):
            name = draft.checkpoint.namespace.name
            secrets = [ref for ref in overwritten if ref.namespace == name]
            if secrets and not (draft.checkpoint.has_secrets and self._writer.may_copy_secrets):
                self._without_copy(secrets, force=force)
                continue
            draft.checkpoint.members += [SavedClaim(ref, pv) for ref, pv in unsaved.items() if ref.namespace == name]
            self.notes += self._ways_back(draft, secrets)
            if earlier := self._writer.unchanged_since(draft):
                self._used.append((earlier, "reused"))
                continue
            step = self._writer.write_step(draft)
            write = partial(_write, step.apply, draft.checkpoint, bool(secrets) and not force)
            jobs.append(Job((), [replace(step, apply=write)]))
            self._used.append((draft.checkpoint, "written"))
        return jobs

    def summaries(self) -> list[Obj]:
        by_id = {checkpoint.id: (checkpoint, use) for checkpoint, use in reversed(self._used)}
        used = [(each, use) for each, use in reversed(by_id.values()) if each.is_complete or self._is_preview]
        return [each.summary() | {"use": use} for each, use in used]

    def _named_without_disks(self, name: str, wish: Wish, restored: Collection[Checkpoint]) -> Checkpoint | None:
        """Return the checkpoint of that name for a namespace that has only Secrets to get back."""
        checkpoints = self._store.of(name)
        if own := wish.among(Identity(self._seen, self._bundle).without_disks(name, checkpoints, restored)):
            return own[0]
        if others := wish.among(checkpoints):
            self._pass_over(others[0])
        return None

    def _pass_over(self, other: Checkpoint) -> None:
        self.notes.append(
            f"{other.namespace} gets nothing from {other.describe(self._seen.now())}, since only the name ties it to "
            "these manifests."
        )

    def _for_snapshots(self, named: Checkpoint) -> CheckpointToRead:
        """Snapshots that were taken without Secrets get those that their disks had next, which is the best there is."""
        checkpoint, name = named, named.namespace.name
        if not named.has_secrets:
            of_its_disks = _with_any(self._store.of(name), [member.volume for member in named.members])
            usable = [each for each in of_its_disks if each.has_secrets]
            if nearest := min(usable, key=lambda each: abs(each.time - named.time), default=None):
                self.notes.append(f"{named.describe(self._seen.now())} has no Secrets, so they are of another time.")
                self._used.append((named, "read"))
                checkpoint = nearest
        return CheckpointToRead(checkpoint, self._contents(checkpoint), is_restored=True)

    def _with_history(self, name: str) -> CheckpointToRead | None:
        """Return what an erasing teardown has left of a Helm release: its history, and what its hooks had made."""
        for checkpoint in self._bundle.checkpoints:
            if checkpoint.namespace.name == name and checkpoint.reason == "teardown" and not checkpoint.members:
                return CheckpointToRead(checkpoint, self._store.contents(checkpoint))
        return None

    def _for_kept_disks(self, name: str, wish: Wish) -> CheckpointToRead | None:
        disks = self._disks_in(name)
        if not (disks or self._saved.is_awaited or self._listed_disks()):
            return None
        kept = {claim: volume for claim, volume in disks.items() if not volume_name_of(self._seen.find(claim))}
        expected = set(self._bundle.expected_claims())
        due = [*(volume for claim, volume in kept.items() if claim in expected), *self._listed_disks()]
        operated = {claim: volume for claim, volume in disks.items() if claim in self._without_resource}
        due += operated.values()
        is_unfinished = self._saved.entry is not None and self._saved.entry.state == "open"
        is_running = not (due or is_unfinished) and self._is_running(name, disks.keys() - kept.keys())
        lacks_a_secret = any(item.ref not in self._live for item in self._bundle.of_kind(SECRET))
        if is_running and not (self._saved.is_awaited or lacks_a_secret):
            return None
        allowed = wish.among(self._store.of(name))
        awaited = self._saved.awaited_checkpoint(self._store, name)
        if awaited not in allowed:
            awaited = None
        if awaited and self._is_anothers(awaited):
            self._pass_over(awaited)
            awaited = None
        if awaited:
            # What a rebuild has saved since may be the very values that do not open the disks.
            allowed = [each for each in allowed if each.reason != "rebuild" and each.time >= awaited.time]
        elif operated:
            # One from after the resource's deletion has its disks too, but not the Secrets that went with it.
            allowed = [each for each in allowed if _is_proven_for_any(each, operated)] or allowed
        checkpoint = awaited if is_unfinished and awaited else _newest_with(allowed, due or list(disks.values()))
        checkpoint = checkpoint or awaited
        if checkpoint is None:
            if wish.before is not None and (due or kept):
                cause = wish.why_none(_with_any(self._store.of(name), [*due, *kept.values()]), self._seen.now())
                self.refusals.append(
                    Refusal(Ref(NAMESPACE, "", name), cause, "Change lifeboat_before, or leave it out.")
                )
            return None
        return CheckpointToRead(
            checkpoint,
            self._contents(checkpoint),
            is_awaited=checkpoint is awaited,
            gives_disks_back=not is_running and any(map(checkpoint.has_data_of, (*due, *kept.values()))),
            is_running=is_running,
        )

    def _contents(self, checkpoint: Checkpoint) -> SavedContents:
        return self._store.contents(checkpoint) if checkpoint.has_secrets else SavedContents()

    def _disks_in(self, name: str) -> dict[Ref, Obj]:
        nearby = ((claim, volume) for claim, volume in self._volume_by_claim.items() if claim.namespace == name)
        return {claim: volume for claim, volume in nearby if self._bundle.may_use(claim)}

    def _listed_disks(self) -> list[Obj]:
        """Return the manifests' PVs that are to be created. A teardown may have deleted one and left its data."""
        absent = (item.manifest for item in self._bundle.of_kind(PV) if item.ref not in self._live)
        return [volume for volume in absent if isinstance(volume.get("spec"), dict)]

    def _is_running(self, name: str, claims: set[Ref]) -> bool:
        if claims:
            return is_in_service(self._seen, claims)
        workloads = [ref for ref in self._bundle.items if ref.namespace == name and ref.kind in WORKLOAD_KINDS]
        return any(dig(self._live.get(ref), "status", "readyReplicas") for ref in workloads)

    def _is_anothers(self, checkpoint: Checkpoint) -> bool:
        """Tell whether only the namespace's name ties a teardown's checkpoint to these manifests."""
        if checkpoint.selection == self._bundle.ref.name:
            return False
        if checkpoint.members:
            return not any(self._bundle.may_use(member.claim) for member in checkpoint.members)
        if uid_of(self.namespace(checkpoint.namespace.name)) == checkpoint.namespace.uid:
            return False
        beside = (self._saved.awaited_checkpoint(self._store, name) for name in self._saved.checkpoints)
        if any(each and each.members and not self._is_anothers(each) for each in beside):
            return False
        contents = self._contents(checkpoint)
        return not Identity(self._seen, self._bundle).may_need(contents.copies)

    def _without_copy(self, secrets: list[Ref], *, force: bool) -> None:
        for ref in secrets:
            if force:
                self.notes.append(f"{ref} is overwritten with no copy, since lifeboat_force is set.")
                continue
            detail = (
                "The rebuild changes its values, and this account may not keep a copy of the present ones in "
                f"{self._store.home}."
            )
            self.refusals.append(Refusal(ref, detail, f"Apply rbac/deletion.yml. {_WITHOUT}"))

    def _ways_back(self, draft: Draft, secrets: list[Ref]) -> list[str]:
        notes = []
        for saved in filter(None, (draft.contents.secret(ref.name) for ref in secrets)):
            notes.append(way_to_earlier_values(saved.ref, Ref(SECRET, self._store.home, copy_name(saved))))
        return notes


def way_to_earlier_values(secret: Ref, copy: Ref) -> str:
    return f"The values that {secret} had are kept as {copy}. To put them back: `{putting_back(secret, copy)}`"


def _with_any(checkpoints: list[Checkpoint], volumes: list[Obj]) -> list[Checkpoint]:
    return [each for each in checkpoints if any(map(each.has_data_of, volumes))]


def _is_proven_for_any(checkpoint: Checkpoint, volume_by_claim: Mapping[Ref, Obj]) -> bool:
    """Tell whether it has the Secrets of a time when a pod was Ready on one of these disks."""
    for member in checkpoint.members:
        volume = volume_by_claim.get(member.claim)
        if volume and checkpoint.is_data_of(member, volume) and checkpoint.is_proven_for(member):
            return True
    return False


def _newest_with(checkpoints: list[Checkpoint], volumes: list[Obj]) -> Checkpoint | None:
    """Return the newest with all of these disks, or else with any. One without Secrets serves only if none has any."""
    some = _with_any(checkpoints, volumes)
    some = [each for each in some if each.has_secrets] or some
    whole = [each for each in some if all(map(each.has_data_of, volumes))]
    return next(iter(whole or some), None)


def _write(
    write: Callable[[Context], Outcome | None], checkpoint: Checkpoint, is_vital: bool, context: Context
) -> Outcome | None:
    outcome = write(context)
    if is_vital and SECRETS in checkpoint.missing:
        raise LifeboatError(f"A Secret is to change, and has no copy: {checkpoint.missing[SECRETS]}. {_WITHOUT}")
    return outcome
