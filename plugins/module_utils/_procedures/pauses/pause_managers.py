"""Pause the managers of a plan from the top down, each journalled first."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property, partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.fields import FieldChange, read
from ..._engine.observation import Observation
from ..._engine.plan import Job, Outcome, Stage, Step
from ..._engine.writers import writer_of
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.objects import Obj, Ref
from ..._resources.managers.advice import left_to_the_user
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.chain import Chain, Climber, ManagerLink
from ..._resources.managers.patches import in_words
from ..._resources.managers.records import AWAITS, BY_REPAIR, ManagerPauseEntry, paused_managers
from .resume_managers import resume_stage, resume_step

# For a manager that gives no proof to notice its pause. The pods are still running meanwhile.
_GRACE_SECONDS = 2


class ManagerPauses:
    """One for each plan, so that a manager above several workloads has one entry."""

    def __init__(self, seen: Observation, by: str) -> None:
        self._seen, self._by = seen, by
        self.stage = Stage("Pause managers")
        self.entries: list[Entry] = []
        self.notes: list[str] = []
        # The uids of the managers that this run has seen paused.
        self._held: set[str] = set()

    @cached_property
    def _open(self) -> dict[str, Entry]:
        return {entry.subjects[0].uid: entry for entry in paused_managers(self._seen.unfinished)}

    def chain_above(
        self,
        roots: Iterable[tuple[Ref, Obj]],
        policy: ManagerPolicy,
        going: Collection[str] | None = None,
        forgotten: Collection[str] = (),
    ) -> Chain:
        return Climber(self._seen, policy, self._open.keys(), going, forgotten).chain_above(roots)

    def add(self, chain: Chain, subjects: tuple[Ref, ...]) -> list[Entry]:
        """Plan the pauses that the work on `subjects` needs. If one fails, that work is skipped."""
        policy, steps, entries = chain.policy, [], []
        links = [link for link in chain.links if link.type.role != "stops"]
        for link in links:
            pauses = policy.pause and not link.is_idle
            entry = self._entry(link, subjects, pauses) if pauses or link.ref.uid in self._open else None
            change = ManagerPauseEntry(entry).change if entry else None
            if change and pauses:
                step = change.step("pause_manager", f"Pause {link.type.product}: {in_words(link.fields)}")
                steps.append(replace(step, apply=partial(self._pause, change)))
            if _is_unproven(link, pauses) and (pauses or (link.is_idle and (entry or not policy.allow))):
                steps.append(_proof_step(link, change if pauses else None))
            if entry:
                entries.append(entry)
        if policy.pause and entries:
            made = [ManagerPauseEntry(entry).change for entry in entries]
            needs_no_grace = all(link.is_idle or _will_give_proof(link) for link in links)
            grace = 0 if needs_no_grace else _GRACE_SECONDS
            check = partial(_require_all, [change for change in made if self._is_due(change, links)], grace=grace)
            steps.append(Step("check", made[0].target, "Look at the managers once more", check, writes=False))
        if steps or entries:
            self.stage.jobs.append(Job(subjects, steps, entries, self._retreat(entries), closes_entries=False))
        own = {link.ref.uid for link in chain.links if link.below == link.ref and (policy.pause or link.is_idle)}
        self.notes += left_to_the_user(chain, {*self._open, *own})
        return entries

    def resume_stage(self, chosen: Collection[Ref]) -> Stage:
        """Plan to resume the managers that this plan pauses, and those that an earlier run left for `chosen`."""
        own = (entry for entry in self._open.values() if ManagerPauseEntry(entry).by == self._by)
        due = [entry for entry in own if entry in self.entries or not set(chosen).isdisjoint(entry.subjects)]
        return resume_stage(due, held=self._held)

    def _entry(self, link: ManagerLink, subjects: tuple[Ref, ...], pauses: bool) -> Entry:
        """Return the manager's journal entry, brought up to date. An open entry keeps its original values."""
        entry = self._open.setdefault(link.ref.uid, ManagerPauseEntry.new(link.ref, self._by))
        paused = ManagerPauseEntry(entry)
        if pauses:
            fields = {item.path: item for item in link.fields}
            for old in paused.change.fields:
                if read(link.obj, old.path) == old.after:
                    fields[old.path] = replace(fields.get(old.path, old), before=old.before)
            paused.set_fields(fields.values())
        paused.height = max(paused.height, link.height)
        entry.subjects = tuple(dict.fromkeys((*entry.subjects, *subjects)))
        if entry not in self.entries:
            self.entries.append(entry)
        return entry

    def _retreat(self, entries: list[Entry]) -> list[Step]:
        """Return the steps that resume these managers after a pause has failed.

        A repair has a later stage for this, and a manager that other work shares stays paused.
        """
        refs = {entry.subjects[0] for entry in entries}
        shared = {entry for job in self.stage.jobs for entry in job.entries}
        for job in self.stage.jobs:
            job.on_failure = [step for step in job.on_failure if step.target not in refs]
        own = [entry for entry in entries if self._by != BY_REPAIR and not entry.record and entry not in shared]
        return [resume_step(entry, "cancelled", self._held, [AWAITS]) for entry in reversed(own)]

    def _is_due(self, change: FieldChange, links: list[ManagerLink]) -> bool:
        """Tell whether this change has to be in effect. It need not if the user has since paused in another way."""
        link = next(link for link in links if link.ref.uid == change.target.uid)
        return not link.is_idle or change.is_in_effect(link.obj)

    def _pause(self, change: FieldChange, context: Context) -> Outcome:
        outcome = change.make(context)
        _require_all([change], context)
        self._held.add(change.target.uid)
        return outcome


def _will_give_proof(link: ManagerLink) -> bool:
    """Tell whether the manager has yet to show that it has stopped acting.

    What it shows before the pause proves nothing, as with KEDA holding a number of replicas.
    """
    return bool(link.type.proof) and not link.type.has_settled(link.obj)


def _is_unproven(link: ManagerLink, pauses: bool) -> bool:
    known = link.type
    return bool(known.drops or (pauses and (known.proof or known.busy)) or not known.has_settled(link.obj))


def _proof_step(link: ManagerLink, change: FieldChange | None) -> Step:
    dropped = link.type.drops(link.obj) if link.type.drops else None

    def has_settled(context: Context) -> bool:
        manager = context.client.get_same(link.ref)
        if manager and change:
            _require(change, manager)
        return manager is None or (link.type.has_settled(manager) and not (dropped and context.client.get(dropped)))

    def wait(context: Context) -> None:
        try:
            what = f"{link} to show that it has stopped acting"
            context.wait(what, partial(has_settled, context), context.timeout * link.type.patience)
        except TimedOut as error:
            raise TimedOut(
                f"{error} Nothing below it was stopped. If its controller is down, or its sync hangs, "
                "pause it by hand and set lifeboat_allow_managed=true."
            ) from error

    needs = may("get", link.ref.kind, link.ref.namespace)
    if dropped:
        needs += may("get", dropped.kind, dropped.namespace)
    return Step("wait", link.ref, "Wait for the pause to take hold", wait, needs, writes=False)


def _require_all(changes: list[FieldChange], context: Context, grace: float = 0) -> None:
    time.sleep(grace)
    for change in changes:
        if manager := context.client.get_same(change.target):
            _require(change, manager)


def _require(change: FieldChange, manager: Obj) -> None:
    if not change.is_in_effect(manager):
        raise LifeboatError(
            f"The pause of {change.target} did not hold, so nothing below it was stopped. It was undone by "
            f"{writer_of(manager, change.fields)}, or dropped by a webhook or the CRD. Pause that, and run again."
        )
