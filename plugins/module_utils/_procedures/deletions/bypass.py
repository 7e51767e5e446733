"""Get a dead webhook or APIService out of the way, and put bypassed webhooks back.

A bypassed admission webhook is also marked by an annotation, written in the same patch, because such a webhook can
reject the journal itself.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from functools import cache, partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.fields import Field, FieldChange, FieldChangeEntry
from ..._engine.lease import DURATION_SECONDS, running_operations
from ..._engine.letting_go import deleting
from ..._engine.phases import CleanUp, Phases
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.recreate import create_or_find
from ..._engine.run import Run
from ..._engine.typed_entry import Key
from ..._engine.undo import LeftAsItIs, Undo, UndoFirst, UndoSteps
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.errors import Forbidden, KubeError
from ..._kube.kinds import API_SERVICE, CRD
from ..._kube.objects import Obj, Ref, annotations_of, as_manifest, dig
from ..._resources.blockers import WEBHOOK_KINDS, Blocker, fails_closed, is_webhook_failure
from ..._text import listed

STAGE = "Clear cluster-wide blockers"
_PUT_BACK = "Put bypassed webhooks back"
# The operation's id, then the names of the webhooks whose failurePolicy was Fail.
MARK = "lifeboat.k8s/bypassed"


class BypassEntry(FieldChangeEntry):
    """An admission or conversion webhook that a `change` has taken out of the way until the run ends."""

    TYPE = "bypass"

    def undo(self) -> Undo:
        if self.entry.state == "open":
            return UndoFirst(put_back)
        return LeftAsItIs("Its run has put the webhook back.")


class RemovedBlockerEntry(FieldChangeEntry):
    """A blocker that is out of the way for good: by a `change`, or else deleted, with its `manifest` kept."""

    TYPE = "removed_blocker"
    manifest = Key[Obj]("object")

    @classmethod
    def of_deletion(cls, blocker: Blocker) -> Entry:
        return Entry(cls.TYPE, (blocker.ref,), {"object": as_manifest(blocker.obj)})

    def is_change_in_effect(self, obj: Obj) -> bool:
        return self.has_change and self.change.is_in_effect(obj)

    def undo(self) -> Undo:
        if self.has_change:
            return UndoSteps([self.change.undo_step("put_back", "Put its settings back")])
        ref = self.entry.subjects[0]
        return UndoSteps([Step("put_back", ref, "Create it again", self._create_again, may("get create", ref.kind))])

    def _create_again(self, context: Context) -> Outcome:
        ref = self.entry.subjects[0]
        if context.client.get(ref):
            return Outcome("One of that name is there again, and is kept.", changed=False)
        create_or_find(context, ref.kind, self.manifest)
        return Outcome()


def clearing_jobs(blockers: Iterable[Blocker]) -> list[Job]:
    """Plan to bypass these webhooks until `put_back`. An APIService has no bypass, so it is removed."""
    jobs = []
    for ref, group in _by_object(blockers).items():
        if ref.kind == API_SERVICE:
            jobs.append(_removal_job(group[0]))
        else:
            jobs.append(Job((ref,), [_conversion_step(group[0]) if ref.kind == CRD else _ignore_step(ref, group)]))
    return jobs


def removal_jobs(blockers: Iterable[Blocker]) -> list[Job]:
    """Plan to remove blockers whose backend is gone. A configuration with other webhooks in it is kept."""
    jobs = []
    for ref, group in _by_object(blockers).items():
        hooks = group[0].obj.get("webhooks") or []
        services = [dig(hook, "clientConfig", "service") or {} for hook in hooks]
        gone = {(b.backend.service.namespace, b.backend.service.name) for b in group if b.backend.service}
        if all((service.get("namespace"), service.get("name")) in gone for service in services):
            jobs.append(_removal_job(group[0]))
        else:
            names = [blocker.webhook for blocker in group]
            change = FieldChange(ref, _ignoring(names))
            step = change.step("ignore_webhook", f"Set failurePolicy to Ignore on {listed(names)}. {group[0]}")
            jobs.append(Job((ref,), [step], [RemovedBlockerEntry.of_change(change).entry]))
    return jobs


def put_back(run: Run) -> Phases[None]:
    """Undo this run's bypasses, and those of runs that were killed. A journal fault is raised only afterwards."""
    is_alive = cache(partial(_is_alive, run))
    own = run.journal.operation
    try:
        yield from _undo(run, own.entries, is_alive)
        journal = run.observe().unfinished
        yield from _undo(
            run, (entry for other in journal.operations if other.id != own.id for entry in other.entries), is_alive
        )
        for error in journal.damaged.values():
            raise error
    finally:
        jobs = [Job((), [_restore_step(ref, words)]) for ref, words in _marked(run).items() if not is_alive(words[0])]
        yield CleanUp(Plan([Stage(_PUT_BACK, jobs)]))


def _undo(run: Run, entries: Iterable[Entry], is_alive: Callable[[str], bool]) -> Phases[None]:
    due = [bypass.entry for bypass in BypassEntry.among(entries, "open") if not is_alive(bypass.entry.operation)]
    conversions = [entry for entry in due if entry.subjects[0].kind == CRD]
    detail = "Put the conversion webhook back"
    jobs = [Job((), [BypassEntry(entry).change.undo_step("put_back", detail)], [entry]) for entry in conversions]
    yield CleanUp(Plan([Stage(_PUT_BACK, jobs)]))
    # First, since the webhooks may reject it afterwards. From here on their annotations are the record.
    yield CleanUp(Plan(closes={entry: "undone" for entry in due if entry not in conversions}))


def _by_object(blockers: Iterable[Blocker]) -> dict[Ref, list[Blocker]]:
    grouped: dict[Ref, dict[str, Blocker]] = {}
    for blocker in blockers:
        grouped.setdefault(blocker.ref, {})[blocker.webhook] = blocker
    return {ref: list(group.values()) for ref, group in grouped.items()}


def _removal_job(blocker: Blocker) -> Job:
    def remove(context: Context) -> None:
        def still_gone(current: Obj) -> None:
            same = all(current.get(key) == blocker.obj.get(key) for key in ("spec", "webhooks"))
            if not same or (blocker.backend.service and context.client.get(blocker.backend.service)):
                raise LifeboatError("It is being installed again, so it is kept. Run the same command again.")

        context.client.delete(blocker.ref.kind, blocker.obj, check=still_gone)
        context.wait(f"{blocker.ref} to go", lambda: context.client.get_same(blocker.ref) is None)

    detail = f"Remove it, keeping a copy for rollback: {blocker.backend.detail}"
    step = Step(
        "remove_blocker",
        blocker.ref,
        detail,
        remove,
        may("get delete", blocker.ref.kind),
        lets_go=deleting(blocker.ref),
    )
    return Job((blocker.ref,), [step], [RemovedBlockerEntry.of_deletion(blocker)])


def _ignoring(names: Iterable[str]) -> tuple[Field, ...]:
    return tuple(Field(("webhooks", {"name": name}, "failurePolicy"), "Fail", "Ignore") for name in names)


def _mark(before: str | None, after: str) -> Field:
    return Field(("metadata", "annotations", MARK), before, after)


def _ignore_step(ref: Ref, blockers: list[Blocker]) -> Step:
    wanted = {blocker.webhook for blocker in blockers}

    def bypass(context: Context) -> Outcome:
        obj = context.client.get_same(ref)
        names = [hook["name"] for hook in dig(obj, "webhooks") or [] if hook["name"] in wanted and fails_closed(hook)]
        if not names:
            return Outcome(changed=False)
        earlier = annotations_of(obj).get(MARK)
        words = [context.journal.operation.id, *(earlier or "").split()[1:], *names]
        change = FieldChange(ref, (*_ignoring(names), _mark(earlier, " ".join(words))))
        try:
            context.journal.save([BypassEntry.of_change(change).entry])
        except KubeError as error:
            if not is_webhook_failure(str(error)):
                raise
        return change.make(context)

    detail = f"Set failurePolicy to Ignore on {listed(sorted(wanted))}, and put it back when the run ends"
    return Step("bypass_webhook", ref, detail, bypass, may("get list patch", ref.kind))


def _conversion_step(blocker: Blocker) -> Step:
    field = Field(("spec", "conversion"), blocker.obj["spec"]["conversion"], {"strategy": "None"})
    change = FieldChange(blocker.ref, (field,))

    def bypass(context: Context) -> Outcome:
        context.journal.save([BypassEntry.of_change(change).entry])
        return change.make(context)

    detail = "Set the conversion strategy to None, and put it back when the run ends"
    return Step("bypass_conversion", blocker.ref, detail, bypass, may("get patch", CRD))


def _marked(run: Run) -> dict[Ref, list[str]]:
    marked = {}
    for kind in WEBHOOK_KINDS:
        with contextlib.suppress(Forbidden):  # Such an account is refused a bypass, and could not undo one.
            for obj in run.client.list(kind, metadata_only=True):
                if words := annotations_of(obj).get(MARK, "").split():
                    marked[Ref.of(kind, obj)] = words
    return marked


def _is_alive(run: Run, operation: str) -> bool:
    """Whether it is another run's, and still going. A killed run looks alive until its lease runs out."""
    if operation == run.journal.operation.id:
        return False

    def has_ended() -> bool:
        return operation not in running_operations(run.client, run.journal.namespace)

    with contextlib.suppress(TimedOut):
        run.context.wait("another run's bypass to end", has_ended, DURATION_SECONDS + 2)
    return not has_ended()


def _restore_step(ref: Ref, words: list[str]) -> Step:
    change = FieldChange(ref, (*_ignoring(words[1:]), _mark(None, " ".join(words))))
    return Step("put_back", ref, f"Put failurePolicy back to Fail on {listed(words[1:])}", change.undo)
