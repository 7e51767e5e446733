"""A teardown saves the Secrets that go: a disk is of no use without its password or key."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Job, Outcome, Step
from ..._engine.report import Refusal
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import NAMESPACE, SECRET
from ..._kube.objects import Obj, Ref
from ..._kube.view import View
from ..._manifests.helm import release_recorded_in
from ..._procedures.checkpoints.save import missing_findings
from ..._procedures.deletions.policy import Policy
from ..._procedures.objects.inventory import Inventory
from ..._resources.cascade.reach import DeletionReach
from ..._resources.cascade.walk import IfDeleted
from ..._resources.saved.capture import SECRETS, Capture
from ..._resources.saved.model import Saved, values_of
from ..._resources.saved.store import SavedSecrets, deleting_holders

_WITHOUT = "To go on without a copy of the Secrets: lifeboat_force=true"


class SecretsToSave:
    """Without the data, that is only the history of a named Helm release, from which a rebuild reads its manifests."""

    def __init__(self, seen: View, inventory: Inventory, policy: Policy) -> None:
        self._bundle, self._keep_data, self._force = inventory.bundle, policy.keep_data, policy.force
        selected = [live.ref for live in inventory.selected.values()]
        self._cascade = IfDeleted(seen, selected)
        self._captures = []
        wanted = {ref.namespace for ref in selected if self._keep_data or self._bundle.releases}
        if self._keep_data:
            wanted |= DeletionReach(self._cascade).namespaces
        for name in sorted(wanted - {""}):
            namespace = seen.read(Ref(NAMESPACE, "", name)) or {"metadata": {"name": name}}
            self._captures.append(capture := Capture(seen.client, namespace, "teardown"))
            capture.read_secrets(self._goes)
        self.findings = [
            finding
            for each in self._captures
            if SECRETS in each.missing
            for finding in missing_findings(each.ref, {SECRETS: each.missing[SECRETS]})
        ]

    def refusals(self) -> list[Refusal]:
        return [
            Refusal(self._bundle.ref, f"The Secrets of {each.ref} cannot be saved: {each.too_much}.", _WITHOUT)
            for each in self._captures
            if each.too_much and not self._force
        ]

    def jobs(self, journal_namespace: str) -> Iterator[Job]:
        for capture in (each for each in self._captures if each.secrets):
            group = list(map(self._marked, capture.secrets))
            is_vital = not (self._force or all(map(self._is_in_manifests, group)))
            needs = may("list create patch delete", SECRET, journal_namespace) if is_vital else ()
            detail = f"Save {len(group)} Secrets, as Secrets in {journal_namespace}"
            apply, holders = partial(_save, capture.ref, group, is_vital), deleting_holders(journal_namespace)
            yield Job((), [Step("save_secrets", replace(capture.ref, uid=""), detail, apply, needs, lets_go=holders)])

    def _goes(self, secret: Obj) -> bool:
        is_wanted = self._keep_data or release_recorded_in(secret) in self._bundle.releases
        return is_wanted and bool(self._cascade.cause(SECRET, secret))

    def _marked(self, saved: Saved) -> Saved:
        is_listed = saved.ref in self._bundle.items and not release_recorded_in(saved.manifest)
        return replace(saved, selection=self._bundle.ref.name, was_listed=is_listed)

    def _is_in_manifests(self, saved: Saved) -> bool:
        item = self._bundle.items.get(saved.ref) if saved.was_listed else None
        return item is not None and values_of(saved.manifest).items() <= values_of(item.manifest).items()


def _save(namespace: Ref, secrets: list[Saved], is_vital: bool, context: Context) -> Outcome:
    try:
        store = SavedSecrets.read(context.client, context.journal.namespace, namespace.name)
        store.add(context, new := store.unsaved(secrets))
    except LifeboatError as error:
        if is_vital:
            raise LifeboatError(f"Its Secrets could not be saved, so they stay. {error} {_WITHOUT}") from None
        context.report.findings += missing_findings(namespace, {SECRETS: str(error).rstrip(".")})
        return Outcome(changed=False)
    return Outcome(changed=bool(new))
