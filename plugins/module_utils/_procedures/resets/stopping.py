"""Stop the pods of a namespace's PVCs for a reset, with their managers paused, and let the derived ones start again."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.fields import Field
from ..._engine.letting_go import causing
from ..._engine.observation import Observation
from ..._engine.plan import Job, Step
from ..._kube.kinds import PVC
from ..._kube.objects import Obj, Ref, is_terminating, owners_of
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.description import type_among
from ..._resources.managers.records import BY_REPAIR, BY_RESET, ManagerPauseEntry
from ..._resources.workloads.templates import WORKLOAD_KINDS
from ..pauses.pause import open_pauses
from ..pauses.pause_managers import ManagerPauses
from ..pauses.resume import resume_steps
from ..pauses.stop import Stop, group_by_user
from ..volumes.consent import require_consent
from ..volumes.managers import users_to_stop
from .changes import Changes


class Stopping:
    """Raises Refused if a manager would undo the work."""

    def __init__(
        self, seen: Observation, namespace: Ref, changes: Changes, policy: ManagerPolicy, managers: ManagerPauses
    ) -> None:
        self._seen, self._namespace, self._changes, self._policy = seen, namespace, changes, policy
        self._managers, self._going = managers, {each.ref.uid for each in (*changes.removed, *changes.derived)}
        paused = [*open_pauses(seen.unfinished, BY_RESET), *open_pauses(seen.unfinished, BY_REPAIR)]
        paused = [entry for entry in paused if entry.subjects[0].namespace == namespace.name]
        groups = group_by_user(seen, changes.claims, paused, policy)
        users = [user for _, its in groups for user in its if user.ref.uid not in self._going]
        self.stop = Stop.plan(seen, changes.claims, users, paused, BY_RESET, policy)
        # With those of an earlier run, whose workloads may have no PVC left.
        self.entries: list[Entry] = list({entry.id: entry for entry in (*paused, *self.stop.entries)}.values())
        self._chain = managers.chain_above(self._managed_objects(), policy)
        self._chain.links = [link for link in self._chain.links if link.ref.uid not in self._going]
        require_consent(self.stop, self._chain, downtime=True)
        self._paused_managers: dict[Ref, tuple[Field, ...]] = {}

    def pause_managers(self) -> None:
        for entry in self._managers.add(self._chain, (self._namespace, *sorted(self._changes.claims, key=str))):
            self._paused_managers[entry.subjects[0]] = ManagerPauseEntry(entry).change.fields

    def pause_of(self, manager: Ref) -> tuple[Field, ...]:
        return self._paused_managers.get(manager, ())

    @property
    def stopped(self) -> list[Ref]:
        """The workloads and resources that this run or an earlier one has stopped."""
        return [entry.subjects[0] for entry in self.entries]

    def stop_jobs(self) -> list[Job]:
        if not self._changes.claims:
            return []
        going = causing(*(each.ref for each in self._changes.removed if each.kind == PVC))
        return [Job((), self.stop.steps(also=going), self.entries, closes_entries=False)]

    def start_jobs(self) -> list[Job]:
        """Return the jobs that end the stop. Putting a saved workload back has started it by then."""
        resumed = [entry for entry in self.entries if self._starts_as_it_was(entry)]
        others = [entry for entry in self.entries if entry not in resumed]
        close = Step("record", self._namespace, "Record that the stop is over", partial(_close, others), writes=False)
        return [Job((), [*resume_steps(resumed), close], self.entries)] if self.entries else []

    def _starts_as_it_was(self, entry: Entry) -> bool:
        """Tell whether this is a workload that no checkpoint holds, and whose operator has nothing to change in it.

        Any other is left to its operator, since it would first run as it was on the data that has gone back.
        """
        ref, changes = entry.subjects[0], self._changes
        obj = self._seen.get(ref)
        if obj is None or ref.uid in self._going or (ref.kind.resource, ref.name) in changes.staying:
            return False
        if not changes.saved_claims.keys() >= set(entry.subjects[1:]):
            return False
        above = {link.ref for link in self._managers.chain_above([(ref, obj)], self._policy).links}
        return not any(match.saved.ref in above and self.pause_of(match.saved.ref) for match in changes.updated)

    def _managed_objects(self) -> Iterator[tuple[Ref, Obj]]:
        yield from users_to_stop(self._seen, self.stop, self._policy)
        changes = self._changes
        touched = [*changes.removed, *(match.live for match in changes.updated)]
        # A manager would create these too, before their disks are back.
        touched += [each for each in changes.created if each.kind in (PVC, *WORKLOAD_KINDS)]
        for each in touched:
            known = type_among(self._policy.types, each.kind.group, each.kind.name)
            follows = any(owner["uid"] in self._going for owner in owners_of(each.live))
            if not (follows or is_terminating(each.live) or (known and known.role == "stops")):
                yield each.ref, each.live


def _close(entries: list[Entry], context: Context) -> None:
    context.journal.close(entries)
