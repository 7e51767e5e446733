"""Write a checkpoint before a deletion is finished, since that takes Secrets which the disks that stay may need."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial

from ..._engine.observation import Observation
from ..._engine.phases import Phases
from ..._engine.report import Finding
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.access import Access, may
from ..._kube.errors import Forbidden, KubeError
from ..._kube.kinds import CONFIG_MAP, NAMESPACE, POD, PV, PVC, SECRET
from ..._kube.objects import Ref, is_terminating, uid_of
from ..._resources.blockers import Blockers, is_webhook_failure
from ..._resources.cascade.operated import resources_among
from ..._resources.checkpoints.model import SECRETS
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.volumes.pairs import may_erase, reserved_for
from ..checkpoints.deletion import checkpoint_deletions
from ..checkpoints.write import Writer, missing_findings, write_checkpoints
from .assessment import Hold
from .policy import Policy, unstick_command

# The key of Link.facts for the summaries of the checkpoints.
CHECKPOINTS = "deletion_checkpoints"
# How long the bypass of a dead webhook is waited for, before the deletion goes on with what could be written.
_BYPASS_SECONDS = 5


@dataclass
class SecretKeeper:
    """A target whose checkpoint fails is passed to `refuse`, unless the cause is a dead webhook or it is forced."""

    run: Run
    policy: Policy
    refuse: Callable[[Ref, list[Hold]], None]
    after_teardown: bool
    _written: set[str] = field(default_factory=set, init=False)
    _bypass_deadline: float | None = field(default=None, init=False)

    def write(self, seen: Observation, targets: list[Ref]) -> Phases[None]:
        """Write a checkpoint of each namespace in which these deletions can take a Secret, if data of it stays."""
        for name, causes in sorted(self._by_namespace(seen, targets).items()):
            ref, home = Ref(NAMESPACE, "", name), self.run.journal.namespace
            rights = (*may("list", SECRET, name), *may("list create", SECRET, home))
            if not all(map(Access(self.run.client).allows, rights)):
                self.run.report.notes.append(f"This account may not save the Secrets of {ref} (see rbac/save.yml).")
            elif failure := (yield from self._write_one(seen, ref)):
                self._report(ref, causes, failure)
            self._written.add(name)

    def _by_namespace(self, seen: Observation, targets: list[Ref]) -> dict[str, list[Ref]]:
        """Return the targets by each namespace that they have objects in, and that is still to get a checkpoint."""
        found = defaultdict(list)
        needs_one = cache(partial(self._needs_one, seen))
        for target in targets:
            try:
                for name in _namespaces_of(seen, target) - self._written - {self.run.journal.namespace}:
                    if needs_one(name):
                        found[name].append(target)
            except KubeError as error:
                cause = f"It is left as it is, since the Secrets that it would take are unknown. {error}"
                self.refuse(target, [Hold(cause.rstrip("."), unstick_command(target))])
        return found

    def _needs_one(self, seen: Observation, name: str) -> bool:
        try:
            namespace = seen.get(Ref(NAMESPACE, "", name))
        except Forbidden:
            return False
        if namespace is None:
            return False
        own = []
        with suppress(LifeboatError):  # If one is needed, writing it fails with the cause.
            store = CheckpointStore(self.run.context)
            # Asked first, since reading the store lists Secrets too, and a failing list is retried for long.
            checkpoints = store.of(name) if store.holders(CONFIG_MAP, name) else []
            own = [each for each in checkpoints if each.namespace.uid == uid_of(namespace)]
        if self.after_teardown and own and own[0].reason in ("teardown", "rebuild"):
            return False
        for volume in seen.list(PV):
            claim = reserved_for(volume)
            if claim and claim.namespace == name and not may_erase(seen.consent, volume):
                return True
        return any(each.snapshots for each in own) or _has_volume_snapshots(seen, name)

    def _write_one(self, seen: Observation, ref: Ref) -> Phases[str]:
        """Write it, and return why that failed, if it did. The caller decides whether that fails the run."""
        run, results = self.run, self.run.results
        if self._bypass_deadline:
            self._raise_for_dead_webhook()
        actions, refusals = len(results.actions), len(results.refusals)
        namespace = seen.get(ref)
        assert namespace is not None
        if is_terminating(namespace):
            drafts = list((yield from checkpoint_deletions(run, seen, [ref.name], warns=False)).values())
            held = [draft.checkpoint for draft in drafts]
        else:
            writer = Writer(run)
            try:
                drafts = writer.read(seen, [namespace], "unstick", "secrets")
            except LifeboatError as error:
                return str(error)
            held = list((yield from write_checkpoints(run, writer, drafts, warns=False)).values())
        failures = [each.detail for each in results.actions[actions:] if each.status == "failed"]
        if not drafts:
            failures += [each.detail for each in results.refusals[refusals:]]
        # That it was too large for more than its Secrets is among the findings, and holds nothing up.
        del results.refusals[refusals:]
        results.actions[actions:] = [each for each in results.actions[actions:] if each.status != "failed"]
        if failures or any(SECRETS in draft.checkpoint.missing for draft in drafts):
            self._raise_for_dead_webhook()  # After a bypass, another attempt is made, so no warning comes before this.
        if not failures:
            run.report.findings += (finding for checkpoint in held for finding in missing_findings(checkpoint))
            use = "written" if len(results.actions) > actions else "reused"
            run.link.facts.setdefault(CHECKPOINTS, []).extend(
                each.checkpoint.summary() | {"use": use} for each in drafts
            )
        return " ".join(failures)

    def _raise_for_dead_webhook(self) -> None:
        """Raise the server's error if a webhook that this run may bypass rejects a checkpoint. The caller does that."""
        run = self.run
        if run.is_preview or not self.policy.fix_cluster_blockers:
            return
        self._bypass_deadline = self._bypass_deadline or time.monotonic() + _BYPASS_SECONDS
        for kind in (CONFIG_MAP, SECRET):
            try:
                run.client.create(kind, run.context.journal.home.manifest(kind, "checkpoint-probe", {}), dry_run=True)
            except KubeError as error:
                is_dead = is_webhook_failure(str(error)) and Blockers(run.client).behind(str(error))
                if is_dead and time.monotonic() < self._bypass_deadline:
                    raise

    def _report(self, namespace: Ref, targets: list[Ref], failure: str) -> None:
        if self.policy.force or is_webhook_failure(failure):
            detail = f"No checkpoint of it could be written. {failure}"
            step = "Apply what is missing from your manifests."
            self.run.report.findings.append(Finding("not_saved", "warning", namespace, detail, step))
            return
        for target in set(targets) - self.run.results.refused:
            cause = f"It is left as it is, since no checkpoint of {namespace} could be written. {failure.rstrip('.')}"
            self.refuse(target, [Hold(cause, unstick_command(target))])


def _namespaces_of(seen: Observation, target: Ref) -> set[str]:
    """Return the namespaces that this target has objects in. A pod, a PVC or a PV takes no Secret along."""
    if target.kind in (POD, PVC, PV) or not is_terminating(seen.get(target)):
        return set()
    if target.kind == NAMESPACE:
        return {target.name}
    return {target.namespace, *(resource.ref.namespace for _, resource in resources_among(seen, [target]))} - {""}


def _has_volume_snapshots(seen: Observation, namespace: str) -> bool:
    with suppress(LifeboatError):
        kind = seen.kind_in("snapshot.storage.k8s.io", "VolumeSnapshot")
        return bool(kind and seen.list(kind, namespace))
    return False
