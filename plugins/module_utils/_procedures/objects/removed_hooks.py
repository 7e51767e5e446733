"""Webhooks and APIServices that a teardown removed along with their Services, and their way back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.plan import Job, Outcome, Step
from ..._engine.recreate import create_or_find
from ..._engine.typed_entry import Key, TypedEntry
from ..._engine.undo import Undo, UndoneTogether
from ..._kube.access import may
from ..._kube.objects import Obj, Ref, as_manifest, is_terminating, owners_of, uid_of
from ..._kube.view import View
from ..._resources.webhooks import backends_of
from ..._text import listed

HOOKS_STAGE = "Others' webhooks and APIServices"


class RemovedHookEntry(TypedEntry):
    """A webhook configuration or APIService that a teardown removed."""

    TYPE = "removed_hook"
    manifest = Key[Obj]("object")

    @classmethod
    def new(cls, ref: Ref, hook: Obj) -> Entry:
        return Entry(cls.TYPE, (ref,), {"object": as_manifest(hook)}, state="done")

    def undo(self) -> Undo:
        return UndoneTogether("put_back_jobs, which takes the newest copy of each hook whose Services are back")


def put_back_jobs(entries: Iterable[Entry], is_back: Callable[[Ref], bool]) -> list[Job]:
    """Return a job for each removed hook of which `is_back` accepts every Service. `entries` come oldest first."""
    by_hook = defaultdict(list)
    for removed in RemovedHookEntry.among(entries, "done"):
        by_hook[removed.entry.subjects[0]].append(removed.entry)
    jobs = []
    for ref, copies in by_hook.items():
        if all(map(is_back, backends_of(ref.kind, RemovedHookEntry(copies[-1]).manifest))):
            detail = "Create it again, since its Service is back"
            step = Step("put_back", ref, detail, partial(_put_back, ref, copies), may("get create", ref.kind))
            jobs.append(Job((ref,), [step]))
    return jobs


def _put_back(ref: Ref, copies: list[Entry], context: Context) -> Outcome:
    seen, hook = View(context.client), RemovedHookEntry(copies[-1]).manifest
    if seen.get(ref):
        context.journal.close(copies, "undone")
        return Outcome("One of that name is there again, and is kept.", changed=False)
    services = sorted(backends_of(ref.kind, hook), key=str)
    if absent := [service for service in services if not seen.get(service) or is_terminating(seen.get(service))]:
        detail = f"It stays in the journal: without {listed(absent)} it would block the cluster."
        context.report.notes.append(f"{ref}: {detail}")
        return Outcome(detail, changed=False)
    # The garbage collector would delete it at once for an owner that has gone.
    owners = [owner for owner in owners_of(hook) if _exists(seen, owner)]
    create_or_find(context, ref.kind, {**hook, "metadata": {**hook["metadata"], "ownerReferences": owners}})
    context.journal.close(copies, "undone")
    return Outcome()


def _exists(seen: View, owner: Obj) -> bool:
    _, found = seen.owner("", owner)
    return bool(uid_of(found) == owner["uid"])
