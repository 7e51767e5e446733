"""Give each Secret of a rebuild the values that its disks were written with, by one checkpoint for each namespace."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ..._engine.observation import Observation
from ..._engine.plan import Job, Step
from ..._engine.report import Finding, Refusal
from ..._kube.kinds import PVC, SECRET
from ..._kube.objects import Obj, Ref, is_terminating, name_of, owners_of, uid_of
from ..._kube.tokens import account_of
from ..._manifests.helm import release_recorded_in
from ..._procedures.checkpoints.secrets import SecretChange, change_for, rehearsal_steps, secret_step
from ..._procedures.objects.asking import new_token_finding
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.object_set import Member
from ..._procedures.objects.releases import has_moved_on
from ..._procedures.objects.restore import create_step, has_owners, is_restored, relink_step
from ..._procedures.objects.saved_by_teardown import SavedByTeardown
from ..._resources.cascade.collateral import secrets_named_by
from ..._resources.checkpoints.choice import Wish
from ..._resources.checkpoints.model import Checkpoint, Saved, values_of
from ..._resources.volumes.operator_claims import belongs_to
from ..._resources.workloads.secrets import uses_in
from ..._resources.workloads.templates import WORKLOAD_KINDS, claims_among
from ..._resources.workloads.users import secrets_used_by
from ..._text import listed
from .checkpoints import CheckpointToRead, RebuildCheckpoints, way_to_earlier_values

_WAY_TO_CHOOSE = (
    "Add -e lifeboat_keep_secrets=true for the values that the disks were written with, or "
    "-e lifeboat_keep_secrets=false if the change is meant."
)


class Secrets:
    """`keep` is lifeboat_keep_secrets, which may be unset. `live` has the manifests' objects that exist."""

    def __init__(
        self,
        seen: Observation,
        bundle: Bundle,
        saved: SavedByTeardown,
        checkpoints: RebuildCheckpoints,
        live: Mapping[Ref, Obj],
        volume_by_claim: Mapping[Ref, Obj],
    ) -> None:
        self._seen, self._bundle, self._saved, self._checkpoints, self._live = seen, bundle, saved, checkpoints, live
        self._claims = set(volume_by_claim)
        self._keys = {ref for volume in volume_by_claim.values() for ref in secrets_named_by(volume)}
        self.notes: list[str] = []
        self.findings: list[Finding] = []
        self.refusals: list[Refusal] = []
        # The values that a listed Secret gets in the place of its manifest's.
        self._winners: dict[Ref, Obj] = {}
        # The namespaces in which a checkpoint has decided something.
        self._drawn_on: set[str] = set()
        self._to_create: list[Saved] = []
        self._to_relink: list[Saved] = []
        # The live Secrets that are in no manifest, and get the checkpoint's values.
        self._to_revert: list[tuple[SecretChange, Checkpoint]] = []

    def settle(
        self, wish: Wish, restored: Mapping[str, Checkpoint], keep: bool | None, in_use: Collection[Ref] = ()
    ) -> None:
        """Decide on every Secret. To name a checkpoint is to ask for its values.

        `in_use` are the manifests' PVCs that stay on their present data while others go back.
        """
        sources = self._checkpoints.sources(wish, restored)
        if keep is None and (wish.name or restored):
            keep = True
        for item in self._bundle.of_kind(SECRET):
            if not release_recorded_in(item.manifest):
                self._settle_listed(item, sources.get(item.ref.namespace), keep)
        for name, source in sources.items():
            if source.contents.secrets is None and keep:
                detail = f"This account may not read the Secrets of {source.checkpoint}, which its disks may need."
                way = "Apply rbac/deletion.yml. To go on without them, add -e lifeboat_keep_secrets=false."
                self.refusals.append(Refusal(source.checkpoint.namespace, detail, way))
            self._settle_unlisted(source, keep)
            if source.is_restored and keep:
                self._refuse_shared(source, in_use)
            is_back = source.is_restored or source.gives_disks_back or (source.is_awaited and not source.is_running)
            if is_back or name in self._drawn_on:
                self._checkpoints.tell_of(source.checkpoint, source.contents)

    def winning(self, item: Member) -> Member:
        """Return the manifest with the earlier values in the place of its own, where those win."""
        if not (values := self._winners.get(item.ref)):
            return item
        rest = {key: value for key, value in item.manifest.items() if key != "stringData"}
        return replace(item, manifest={**rest, "data": values_of(item.manifest) | values})

    @property
    def reverted(self) -> list[Ref]:
        return [change.ref for change, _ in self._to_revert]

    def first_jobs(self) -> Iterator[Job]:
        for step in map(create_step, self._to_create):
            yield Job((step.target,), [step])
        for change, checkpoint in self._to_revert:
            yield Job((change.ref,), [*rehearsal_steps(change), secret_step(change, checkpoint)])

    def relinking_steps(self) -> Iterator[Step]:
        return map(relink_step, self._to_relink)

    def _settle_listed(self, item: Member, source: CheckpointToRead | None, keep: bool | None) -> None:
        ref, live, wanted = item.ref, self._live.get(item.ref), values_of(item.manifest)
        saved = source.contents.secret(ref.name) if source else None
        if source and saved and live and not self._outranks(source, saved, live):
            saved = None
        # A copy that the manifest agrees with says nothing against a value that someone has set since.
        if source and saved and live and not source.is_restored and not _changed(saved.live, wanted):
            saved = None
        earlier = saved.live if saved else live or {}
        if saved:
            self._drawn_on.add(ref.namespace)
        if saved and not live and values_of(earlier).keys() - wanted.keys() and _can_be_updated(saved, item):
            self._to_create.append(saved)  # For the keys that something else has added.
        changed = _changed(earlier, wanted)
        if not changed:
            return
        # A release's manifest is no newer than its Secret, which may have been filled in or rotated since.
        if keep or item.release:
            self._winners[ref] = changed
            self.notes.append(f"{ref} keeps its earlier {listed(sorted(changed))}, not its manifest's.")
        elif keep is None and self._guards_data(ref):
            self._refuse(ref, f"Its manifest changes {listed(sorted(changed))}")
        elif source and saved and ref.name in source.contents.copies and not (live and not _changed(live, wanted)):
            self.notes.append(way_to_earlier_values(ref, source.contents.copies[ref.name]))

    def _settle_unlisted(self, source: CheckpointToRead, keep: bool | None) -> None:
        name, left = source.checkpoint.namespace.name, []
        unlisted = [saved for saved in source.contents.secrets or () if saved.ref not in self._bundle.items]
        if not unlisted:
            return
        found = self._seen.list(SECRET, name) if self._checkpoints.namespace(name) else []
        present = {Ref.of(SECRET, secret): secret for secret in found if not is_terminating(secret)}
        needed = self._needed(source)
        for saved in unlisted:
            live, release = present.get(saved.ref), release_recorded_in(saved.live)
            if live and is_restored(saved, live) and has_owners(saved) and not owners_of(live):
                self._to_relink += [saved] if source.is_awaited or source.is_restored else []
            if source.is_running or release in self._bundle.releases:
                continue
            is_its = saved.ref in needed or self._went(source, saved)
            if release and has_moved_on(release, unlisted, present.values()):
                continue
            if live and is_its and not release:
                self._settle_live(source, saved, live, keep, is_needed=saved.ref in needed)
            elif not live and is_its:
                self._drawn_on.add(name)
                self._to_create.append(saved)
                self.findings += [new_token_finding(saved.ref, self._bundle)] if account_of(saved.live) else []
                self._to_relink += [saved] if has_owners(saved) else []
            elif not live and (source.is_awaited or source.is_restored):
                left.append(saved.ref.name)
        if left:
            self.notes.append(
                f"These Secrets of {source.checkpoint} are gone and do not come back, since no manifest has them and "
                f"nothing shows that the application needs them: {listed(left)}."
            )

    def _settle_live(
        self, source: CheckpointToRead, saved: Saved, live: Obj, keep: bool | None, *, is_needed: bool
    ) -> None:
        """Decide on a Secret that is in no manifest and is there, perhaps with other values than it had."""
        if keep is False or not self._outranks(source, saved, live):
            return
        # The keys that have been added since stay.
        change, note = change_for(saved, live, values_of(live), self._seen.now())
        self.notes += filter(None, [note])
        if change is None:
            return
        if not keep and is_needed and self._guards_data(saved.ref):
            self._refuse(saved.ref, "Something has made it again, with other values")
        elif not keep:
            detail = "Something has made it again, with other values. It is kept, and so is the saved one."
            step = "If the disks need the saved one, run the same command with -e lifeboat_keep_secrets=true."
            self.findings.append(Finding("made_since", "warning", saved.ref, detail, step))
        else:
            self._to_revert.append((change, source.checkpoint))

    def _refuse_shared(self, source: CheckpointToRead, in_use: Collection[Ref]) -> None:
        """Refuse to take a Secret back that opens a disk which stays: one outside the manifests, or one in use."""
        name = source.checkpoint.namespace.name
        going_back = {*self._bundle.items, *self.reverted, *(saved.ref for saved in self._to_create)}
        secrets = [saved for saved in source.contents.secrets or () if saved.ref in going_back]
        if not (secrets and self._checkpoints.namespace(name)):
            return
        others = {name_of(claim) for claim in self._seen.list(PVC, name) if Ref.of(PVC, claim) not in self._claims}
        others |= {claim.name for claim in in_use if claim.namespace == name}
        uses = uses_in(self._seen, name, others) if others else []
        for saved in secrets:
            staying = {claim for use in uses if saved.ref.name in use.secrets for claim in use.claims & others}
            if not staying:
                continue
            present = self._seen.get(saved.ref) or self._checkpoints.left_by_teardown(saved.ref)
            if present and change_for(saved, present, values_of(present), self._seen.now())[0]:
                detail = (
                    f"It has changed since {source.checkpoint}, and also goes with {listed(sorted(staying))}, whose "
                    "data stays as it is. One Secret cannot serve both times."
                )
                way = (
                    "Restore those PVCs from that checkpoint first; or add -e lifeboat_keep_secrets=false, which "
                    "takes no Secret back."
                )
                self.refusals.append(Refusal(saved.ref, detail, way))

    def _outranks(self, source: CheckpointToRead, saved: Saved, live: Obj) -> bool:
        """Tell whether the checkpoint says what the disks were written with, although the Secret is there.

        The same Secret with other values has been rotated. So has, perhaps, any that the application has run with.
        """
        if source.is_restored:
            return True
        if source.is_running or uid_of(live) == saved.ref.uid:
            return False
        return source.is_awaited or (source.gives_disks_back and not self._has_run_since(source))

    def _has_run_since(self, source: CheckpointToRead) -> bool:
        return self._saved.is_rebuilt and self._saved.has(source.checkpoint)

    def _went(self, source: CheckpointToRead, saved: Saved) -> bool:
        """Tell whether a Secret that is in no manifest went with the application, and has not been back since."""
        checkpoint = source.checkpoint
        name = checkpoint.namespace.name
        if (source.is_restored or source.gives_disks_back) and self._is_of_absent_resource(saved):
            return True
        if source.is_restored:
            is_its = name in self._bundle.namespaces or bool(self._bundle.release_of(saved.live))
            return is_its or saved.ref in self._saved.secrets or self._has_its_owner(saved)
        if source.is_awaited:
            return saved.ref in self._saved.secrets or checkpoint.source == "saved" or self._has_its_owner(saved)
        if not source.gives_disks_back or self._has_run_since(source):
            return False
        if saved.ref in self._saved.secrets and not self._saved.is_rebuilt:
            return True
        return self._has_its_owner(saved) or uid_of(self._checkpoints.namespace(name)) != checkpoint.namespace.uid

    def _is_of_absent_resource(self, saved: Saved) -> bool:
        """Tell whether it belongs to a custom resource that is to be created, whose operator would make another."""
        if release_recorded_in(saved.live):
            return False
        absent = (item for ref, item in self._bundle.items.items() if ref.kind.is_custom and ref not in self._live)
        return any(belongs_to(saved.live, item.ref, item.manifest) for item in absent)

    def _has_its_owner(self, saved: Saved) -> bool:
        names = {(ref.kind.name, ref.name) for ref in self._bundle.items if ref.namespace == saved.ref.namespace}
        return any((owner["kind"], owner["name"]) in names for owner in owners_of(saved.live))

    def _needed(self, source: CheckpointToRead) -> set[Ref]:
        """Return the Secrets that the PVs name, the manifests' workloads use, or the disks' workloads used then."""
        name = source.checkpoint.namespace.name
        claims = {claim.name for claim in self._claims if claim.namespace == name}
        used: set[str] = set()
        for item in self._bundle.of_kind(*WORKLOAD_KINDS):
            if item.ref.namespace == name:
                used |= secrets_used_by(item.ref.kind, item.manifest)
        for each in source.contents.objects:
            is_unlisted = each.kind in WORKLOAD_KINDS and each.ref not in self._bundle.items
            if is_unlisted and claims_among(claims, each.kind, each.live):
                used |= secrets_used_by(each.kind, each.live)
        return self._keys | {Ref(SECRET, name, each) for each in used}

    def _guards_data(self, ref: Ref) -> bool:
        """Any Secret beside a disk may: a web application's key, for one, encrypts what the database holds."""
        return ref in self._keys or any(claim.namespace == ref.namespace for claim in self._claims)

    def _refuse(self, ref: Ref, change: str) -> None:
        detail = (
            f"{change}, and the kept disks were written with the earlier value. If that is a password or a key, the "
            "application could not open its data."
        )
        self.refusals.append(Refusal(ref, detail, _WAY_TO_CHOOSE))


def _can_be_updated(saved: Saved, item: Member) -> bool:
    return not saved.live.get("immutable") and saved.live.get("type") == item.manifest.get("type", "Opaque")


def _changed(secret: Obj, wanted: Obj) -> Obj:
    """Return those of the Secret's values in whose place `wanted` has another."""
    return {key: value for key, value in values_of(secret).items() if wanted.get(key, value) != value}
