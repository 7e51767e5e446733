"""Saved Secrets in a rebuild: bring back those that no manifest has, and tell of those that a manifest changes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._engine.plan import Outcome, Step
from ..._engine.report import Finding, Refusal
from ..._engine.run import Run
from ..._kube.access import may
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, SECRET
from ..._kube.objects import Obj, Ref, format_time, is_terminating, owners_of, uid_of
from ..._manifests.helm import release_owning, release_recorded_in
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.object_set import Member
from ..._procedures.objects.restore import create_step, has_owners, is_restored, relink_step
from ..._resources.cascade.collateral import secrets_named_by
from ..._resources.saved.manifests import without_assigned
from ..._resources.saved.model import Saved, discarding, values_of
from ..._resources.saved.releases import of_other_installs
from ..._resources.saved.store import SavedSecrets, deleting_holders, putting_back
from ..._text import listed


class Secrets:
    """`volume_by_claim` gives the kept PV of each PVC."""

    def __init__(
        self,
        run: Run,
        seen: Observation,
        bundle: Bundle,
        live: Mapping[Ref, Obj],
        volume_by_claim: Mapping[Ref, Obj],
        keep: bool,
    ) -> None:
        self._seen, self._bundle, self._live, self._keep = seen, bundle, live, keep
        self._journal_namespace = run.journal.namespace
        self._with_disks = {claim.namespace for claim in volume_by_claim}
        self._keys = {ref for volume in volume_by_claim.values() for ref in secrets_named_by(volume)}
        self.notes: list[str] = []
        self.findings: list[Finding] = []
        names = {ref.namespace for ref in bundle.items} | bundle.namespaces
        self._stores = {name: store for name in sorted(names - {""}) if (store := self._store(name))}
        # By what becomes of them: to be saved before they are overwritten, to be created, to be removed once back.
        self._overwritten: list[Ref] = []
        # Those whose live values lifeboat_keep_secrets is to bring back.
        self._wanted_back: set[Ref] = set()
        self._to_create: list[Saved] = []
        self._to_relink: list[Saved] = []
        self._to_forget: list[Saved] = []
        self._winners: dict[Ref, Obj] = {}
        for item in bundle.of_kind(SECRET):
            self._settle_listed(item)
        for store in self._stores.values():
            self._settle_unlisted([saved for saved in store.current.values() if saved.ref not in bundle.items])

    def winning(self, item: Member) -> Member:
        """With the earlier values in the place of the manifest's, where those win."""
        if not (values := self._winners.get(item.ref)):
            return item
        rest = {key: value for key, value in item.manifest.items() if key != "stringData"}
        return replace(item, manifest={**rest, "data": values_of(item.manifest) | values})

    def save_first(self, overwritten: Iterable[Member], *, force: bool) -> list[Refusal]:
        """Plan a copy of each live Secret that is to lose values, and refuse those that can have none."""
        refusals = []
        for ref in (item.ref for item in overwritten):
            if ref.namespace in self._stores:
                self._overwritten.append(ref)
            elif force:
                self.notes.append(f"{ref} is overwritten with no copy, since lifeboat_force is set.")
            else:
                detail = (
                    "Its manifest changes its values, and this account may not keep a copy of the present ones in "
                    f"{self._journal_namespace}."
                )
                way = "Apply rbac/deletion.yml. To overwrite it with no copy, add -e lifeboat_force=true."
                refusals.append(Refusal(ref, detail, way))
        return refusals

    def first_steps(self) -> Iterator[Step]:
        needs = may("list create", SECRET, self._journal_namespace)
        holders = deleting_holders(self._journal_namespace)
        for ref in self._overwritten:
            detail = "Save its present values, since the rebuild changes them"
            yield Step("save_secrets", ref, detail, partial(self._save, ref), needs, lets_go=holders)
        yield from map(create_step, self._to_create)

    def relinking_steps(self) -> Iterator[Step]:
        return map(relink_step, self._to_relink)

    def last_steps(self) -> Iterator[Step]:
        for name in sorted({saved.ref.namespace for saved in self._to_forget}):
            ref, detail = Ref(NAMESPACE, "", name), "Remove the saved Secrets that are back"
            holders = deleting_holders(self._journal_namespace)
            yield Step("forget_saved", ref, detail, partial(self._forget, name), lets_go=holders)

    def _store(self, namespace: str) -> SavedSecrets | None:
        try:
            return SavedSecrets.read(self._seen.client, self._journal_namespace, namespace)
        except Forbidden:
            if self._keep:
                raise
            self.notes.append(f"This account may not read the Secrets saved in {self._journal_namespace}, if any are.")
            return None

    def _settle_listed(self, item: Member) -> None:
        ref, live, store = item.ref, self._live.get(item.ref), self._stores.get(item.ref.namespace)
        saved = store.current.get(ref.name) if store else None
        if saved and saved.occasion == "ahead" and live:
            saved = None
        if release_recorded_in(item.manifest):
            self._to_forget += filter(None, [saved])
            return
        wanted = values_of(item.manifest)
        # A copy that the manifest agrees with says nothing of a value that someone has changed since.
        is_outdated = saved and live and not _changed(saved.manifest, wanted) and _changed(live, wanted)
        earlier = values_of(saved.manifest if saved and not is_outdated else live or {})
        changed = {key: value for key, value in earlier.items() if wanted.get(key, value) != value}
        # A release's manifest is no newer than its Secret, which may have been filled in or rotated since.
        wins = self._keep or release_owning(item.manifest) in self._bundle.releases
        if saved and not live and earlier.keys() - wanted.keys() and _can_be_updated(saved, item):
            self._to_create.append(saved)  # For the keys that something else has added.
        if changed and wins:
            self._winners[ref] = changed
            self.notes.append(f"{ref} keeps its earlier {listed(sorted(changed))}, not its manifest's.")
        elif changed and self._guards_data(ref):
            self.findings.append(self._differs(ref, sorted(changed)))
            if live and (is_outdated or not saved):
                self._wanted_back.add(ref)
            return
        if saved and self._is_to_come_back(saved) and not (is_outdated and wins):
            self._to_forget.append(saved)

    def _settle_unlisted(self, group: list[Saved]) -> None:
        stale, left = of_other_installs(self._seen, group), []
        for saved in filter(self._is_ours, group):
            if saved.key in stale or (saved.was_listed and saved.ref not in self._keys):
                left.append(saved.ref.name)
                continue
            live = None if self._home_of(saved) is None else self._seen.find(saved.ref)
            if live and not values_of(saved.manifest).items() <= values_of(live).items():
                detail = "Something has made it again, with other values. It is kept, and so is the saved one."
                step = "If the disks need the saved one, delete this and run the same command again."
                self.findings.append(Finding("made_since", "warning", saved.ref, detail, step))
                continue
            self._to_create += [] if live else [saved]
            self._to_relink += [saved] if has_owners(saved) and (not live or is_restored(saved, live)) else []
            self._to_forget.append(saved)
        if left:
            discard = discarding(group[0].ref.namespace)
            self.notes.append(
                f"These Secrets are in no manifest now, and stay saved until `{discard}`: {listed(left)}."
            )

    def _home_of(self, saved: Saved) -> Obj | None:
        namespace = self._seen.get(Ref(NAMESPACE, "", saved.ref.namespace))
        return None if is_terminating(namespace) else namespace

    def _is_to_come_back(self, saved: Saved) -> bool:
        """Not what protect keeps of a namespace that is still there."""
        return saved.occasion != "ahead" or saved.home != uid_of(self._home_of(saved))

    def _is_ours(self, saved: Saved) -> bool:
        """In a namespace that stayed, it may be another application's."""
        if saved.home != uid_of(self._home_of(saved)):
            return True
        names = {(ref.kind.name, ref.name) for ref in self._bundle.items if ref.namespace == saved.ref.namespace}
        has_its_owner = any((owner["kind"], owner["name"]) in names for owner in owners_of(saved.manifest))
        is_needed = has_its_owner or saved.ref in self._keys or saved.selection == self._bundle.ref.name
        return is_needed and self._is_to_come_back(saved)

    def _guards_data(self, ref: Ref) -> bool:
        return ref.namespace in self._with_disks or ref in self._keys

    def _differs(self, ref: Ref, keys: list[str]) -> Finding:
        detail = (
            f"Its manifest changes {listed(keys)}, and the kept disks were written with the earlier one. "
            "If that is a password or a key, the application cannot open its data. The earlier Secret stays saved."
        )
        discard = discarding(ref.namespace)
        step = (
            "Run the same command with -e lifeboat_keep_secrets=true, and restart the pods. "
            f"If the change is meant, this erases all that is saved of the namespace: `{discard}`"
        )
        return Finding("secret_differs", "warning", ref, detail, step, {"keys": keys})

    def _as_saved(self, ref: Ref, live: Obj) -> Saved:
        home, now = uid_of(self._seen.get(Ref(NAMESPACE, "", ref.namespace))), self._seen.now()
        saved = Saved(Ref.of(SECRET, live), without_assigned(SECRET, live), home, "teardown", "")
        return replace(saved, saved_at=format_time(now, "milliseconds"), was_listed=True)

    def _save(self, ref: Ref, context: Context) -> Outcome:
        """Save what the server has now: it may have been rotated since the plan was made."""
        live = context.client.get(ref)
        if live is None:
            return Outcome("It has been deleted meanwhile.", changed=False)
        store = self._stores[ref.namespace]
        holder = store.keep(context, self._as_saved(ref, live), as_current=ref in self._wanted_back)
        context.report.notes.append(
            f"The values that {ref} had are kept as {holder}. To put them back: `{putting_back(ref, holder)}`"
        )
        return Outcome(f"Saved its present values as {holder}")

    def _forget(self, namespace: str, context: Context) -> Outcome:
        """By what the server has now: a webhook or an operator may have rewritten it."""
        store, back, has_superseded = self._stores[namespace], [], False
        for saved in (saved for saved in self._to_forget if saved.ref.namespace == namespace):
            live, holder = context.client.get(saved.ref), store.holder_of(saved.ref.name)
            live = None if is_terminating(live) else live
            is_replaced = live is not None and saved.ref in self._bundle.items and not self._guards_data(saved.ref)
            has_its_values = live is not None and values_of(saved.manifest).items() <= values_of(live).items()
            if has_its_values or (is_replaced and release_recorded_in(saved.manifest)):
                back.append(saved.ref.name)
            elif is_replaced:
                cause = f"{saved.ref} had other values. To put them back: `{putting_back(saved.ref, holder)}`."
                store.supersede(context, saved.ref.name, cause)
                has_superseded = True
            else:
                detail = "It lacks values that it had, or something has rewritten them. The earlier Secret stays saved."
                finding = Finding("secret_differs", "warning", saved.ref, detail, f"See {holder}.")
                context.report.findings.append(finding)
        store.remove(context, back)
        return Outcome(changed=bool(back) or has_superseded)


def _can_be_updated(saved: Saved, item: Member) -> bool:
    return not saved.manifest.get("immutable") and saved.manifest.get("type") == item.manifest.get("type", "Opaque")


def _changed(secret: Obj, wanted: Obj) -> bool:
    return any(wanted.get(key, value) != value for key, value in values_of(secret).items())
