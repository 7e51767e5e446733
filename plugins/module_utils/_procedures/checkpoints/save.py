"""Save namespaces. What an earlier save has and this one lacks is kept, since a deletion may have taken it since."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._engine.phases import Phases, Protect
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.report import Finding, Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import Obj, Ref, is_terminating, name_of
from ..._resources.saved.capture import GONE, SECRETS, Capture
from ..._resources.saved.model import Saved
from ..._resources.saved.store import SavedObjects, SavedSecrets, abridged, deleting_holders
from ..._text import listed

STAGE = "Save"
NO_RIGHT = "this account may not keep Secrets in the journal's namespace (see rbac/save.yml)"


@dataclass
class SavedNamespace:
    """All that is saved of one namespace. `secrets` is None for an account that may not read those."""

    objects: SavedObjects = field(default_factory=SavedObjects)
    secrets: SavedSecrets | None = None

    @classmethod
    def read(cls, run: Run, namespace: str) -> SavedNamespace:
        objects = SavedObjects.read(run.client, run.journal.namespace, namespace)
        try:
            return cls(objects, SavedSecrets.read(run.client, run.journal.namespace, namespace))
        except Forbidden:
            return cls(objects)

    def add(self, read: SavedNamespace) -> None:
        """What this run has read, and could not write or is in check mode."""
        self.objects.objects |= read.objects.objects
        self.objects.missing = read.objects.missing
        if self.secrets and read.secrets:
            self.secrets.current |= read.secrets.current

    @property
    def all(self) -> list[Saved]:
        return [*(self.secrets.current.values() if self.secrets else ()), *self.objects.objects.values()]


def save_namespaces(
    run: Run, seen: Observation, names: Iterable[str], *, ahead: bool = False
) -> Phases[dict[str, SavedNamespace]]:
    """Those that are being deleted, and with `ahead` the others too. Returns what is saved of each, or would be."""
    found = filter(None, (_namespace(seen, name, is_needed=ahead) for name in sorted(set(names))))
    captures = [
        Capture(run.client, each, "deletion" if is_terminating(each) else "ahead")
        for each in found
        if (ahead or is_terminating(each)) and name_of(each) != run.journal.namespace
    ]
    # It is the reading that races the deletion, so nothing is written until all has been read.
    for capture in captures:
        capture.read_secrets()
    for capture in captures:
        capture.read_the_rest(seen.discovery, run.settings.concurrency)
    saved = {}
    for capture in captures:
        try:
            saved[capture.ref.name] = yield from _save(run, capture, is_asked=ahead)
        except LifeboatError as error:
            run.results.refusals.append(Refusal(capture.ref, f"Its objects are not saved. {error}"))
    return saved


def _namespace(seen: Observation, name: str, *, is_needed: bool) -> Obj | None:
    ref = Ref(NAMESPACE, "", name)
    try:
        found = seen.read(ref)
    except Forbidden:
        if is_needed:
            raise
        return None
    # One out of a list has no field managers.
    return seen.get(ref) if is_needed or is_terminating(found) else found


def _causes(missing: Mapping[str, str]) -> str:
    by_cause: dict[str, list[str]] = {}
    for name, cause in sorted(missing.items()):
        by_cause.setdefault(cause, []).append(name)
    return " ".join(f"Not saved, since {cause}: {listed(names, 10)}." for cause, names in by_cause.items())


def _unsaved(capture: Capture) -> dict[str, str]:
    """Return what a save was meant to hold and does not. A namespace that is too large has a refusal of its own."""
    return {
        name: cause
        for name, cause in capture.missing.items()
        if name not in capture.left_out and cause != capture.too_much
    }


def missing_findings(namespace: Ref, missing: Mapping[str, str]) -> list[Finding]:
    detail, step = _causes(missing), "Apply what is missing from your manifests."
    return [Finding("not_saved", "warning", namespace, detail, step, {"missing": dict(missing)})] if missing else []


def _save(run: Run, capture: Capture, *, is_asked: bool) -> Phases[SavedNamespace]:
    earlier, ref = SavedNamespace.read(run, capture.ref.name), capture.ref
    secrets, unwritten = None, {}
    if earlier.secrets is None:
        capture.missing.setdefault(SECRETS, NO_RIGHT)
    else:
        secrets = _merged(earlier.secrets.current.values(), capture.secrets, capture)
        new = earlier.secrets.unsaved(capture.secrets)
        gone = earlier.secrets.current.keys() - {each.ref.name for each in secrets}
        detail = f"Save {len(new)} Secrets, as Secrets in {run.journal.namespace}"
        write = partial(_write_secrets, earlier.secrets, new, gone)
        if (new or gone) and not (yield from _write(run, Step("save_secrets", ref, detail, write))):
            unwritten = {SECRETS: "they could not be written to the journal's namespace"}
    objects = {each.key: each for each in _merged(earlier.objects.objects.values(), capture.objects, capture)}
    missing = _still_missing(earlier.objects, capture, [*objects.values(), *(secrets or ())])
    if (objects, abridged(missing | unwritten)) != (earlier.objects.objects, earlier.objects.missing):
        detail = f"Save its metadata and {len(objects) - 1} other objects in {run.journal.namespace}"
        arguments = (ref.name, objects.values(), missing | unwritten)
        yield from _write(
            run, Step("save_objects", ref, detail, lambda context: earlier.objects.replace_with(context, *arguments))
        )
    run.report.findings += missing_findings(ref, missing | unwritten)
    if is_asked and (unsaved := _unsaved(capture)):
        detail = f"Not all of it is saved. {_causes(unsaved)}"
        way = "Mend that, and run the same command again. The rights that a save needs are in rbac/save.yml."
        run.results.refusals.append(Refusal(ref, detail, way))
    if capture.too_much:
        saved = "Only its Secrets and metadata are" if capture.secrets else "Only its metadata is"
        export = f"kubectl -n {ref.name} get all,configmap,secret -o yaml"
        detail = f"{saved} saved: {capture.too_much}. Its PVs are on Retain."
        run.results.refusals.append(Refusal(ref, detail, f"Export what you need, such as with `{export}`"))
    now = None if secrets is None else SavedSecrets({each.ref.name: each for each in secrets})
    return SavedNamespace(SavedObjects(objects, missing), now)


def _write(run: Run, step: Step) -> Phases[bool]:
    """Take the step and tell whether it went through. Its job has no subject, so a failure holds nothing back."""
    step = replace(step, lets_go=deleting_holders(run.journal.namespace))
    done = yield Protect(Plan([Stage(STAGE, [Job((), [step])])]))
    return all(action.status != "failed" for action in done.actions)


def _merged(earlier: Iterable[Saved], fresh: Iterable[Saved], capture: Capture) -> list[Saved]:
    def was_deleted_on_purpose(old: Saved) -> bool:
        is_routine = old.occasion == capture.occasion == "ahead" and old.home == capture.ref.uid
        return is_routine and old.ref.kind.resource in capture.complete and old.key not in new

    new = {each.key: each for each in fresh}
    merged = {old.key: old for old in earlier if not was_deleted_on_purpose(old)}
    merged |= {key: each for key, each in new.items() if not (key in merged and merged[key].stands_for(each))}
    return list(merged.values())


def _still_missing(earlier: SavedObjects, capture: Capture, saved: list[Saved]) -> dict[str, str]:
    """What showed that an object is missing may itself have gone by the second attempt."""
    own = earlier.objects.get((NAMESPACE.resource, capture.ref.name))
    missing = capture.missing
    if own and own.occasion == "deletion" and own.home == capture.ref.uid:
        missing = earlier.missing | {name: cause for name, cause in missing.items() if cause != GONE}
    have = {f"{each.ref.kind.name} {each.ref.name}" for each in saved}
    # A type that can be read only now may have lost its objects meanwhile, unless some are still there.
    have |= {SECRETS if each.key[0] == "secrets" else each.key[0] for each in saved} - capture.missing.keys()
    return {name: cause for name, cause in missing.items() if name not in have}


def _write_secrets(earlier: SavedSecrets, new: list[Saved], gone: set[str], context: Context) -> None:
    earlier.add(context, new)
    earlier.set_aside(context, gone)
