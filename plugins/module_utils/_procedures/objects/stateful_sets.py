"""Give a StatefulSet larger claim templates. They cannot be edited, so the set is orphaned and created again."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.letting_go import LetGo
from ..._engine.observation import Observation
from ..._engine.phases import Phases, Work
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.recreate import create_or_find, rehearse
from ..._engine.run import Run
from ..._engine.typed_entry import Key, TypedEntry
from ..._engine.undo import Undo, UndoneTogether
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import Permission, may
from ..._kube.errors import Forbidden, KubeError, NotFound
from ..._kube.kinds import POD, PVC, STATEFUL_SET
from ..._kube.objects import (
    Obj,
    Ref,
    as_manifest,
    controller_of,
    dig,
    finalizers_of,
    is_terminating,
    managed_fields_of,
    name_of,
    owners_of,
    uid_of,
)
from ..._kube.view import View
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.chain import Climber
from ..._resources.volumes.sizes import Size, request_of, set_request, templates_of
from ..._resources.workloads.templates import is_finished
from ..._text import listed
from .field_managers import give_back_fields

_RETENTION = "persistentVolumeClaimRetentionPolicy"
_ORPHAN = "Orphan"


class ReplacementEntry(TypedEntry):
    """A StatefulSet that is deleted and created again. Its subjects are the set, and then its PVCs."""

    TYPE = "template_replacement"
    # By claim template, its new size.
    sizes = Key[dict[str, str]]("sizes")
    original = Key[Obj]("original")
    # Whether anything may have been changed.
    begun = Key[bool]("begun")
    # By PVC, the owner reference that was taken off it.
    owned = Key[dict[str, Obj]]("owned")

    @classmethod
    def new(cls, stateful_set: Obj, sizes: Mapping[str, Size], claims: Iterable[Ref]) -> ReplacementEntry:
        texts = {name: size.text for name, size in sizes.items()}
        data = {"sizes": texts, "original": stateful_set, "begun": False, "owned": {}}
        return cls(Entry(cls.TYPE, (Ref.of(STATEFUL_SET, stateful_set), *claims), data))

    def begin(self, live: Obj) -> None:
        self.original, self.begun = live, True

    def undo(self) -> Undo:
        return UndoneTogether("finish_replacements, which leaves a whole StatefulSet, since a disk cannot shrink")


def obstacle(context: Context, stateful_set: Obj, sizes: Mapping[str, Size]) -> str:
    """Why it could not be replaced with its pods left running; empty if it can."""
    status = stateful_set.get("status") or {}
    if finalizers := finalizers_of(stateful_set):
        return f"Its finalizer {listed(finalizers)} may act on its deletion, or hold it. Take that off first."
    is_rolling = status.get("currentRevision") != status.get("updateRevision")
    if is_rolling and dig(stateful_set, "spec", "updateStrategy", "rollingUpdate", "partition"):
        return (
            "A partition holds its update back, and a new StatefulSet would not know the revision to keep. "
            "Finish or undo that update first."
        )
    manifest = _manifest(stateful_set, sizes)
    try:
        rehearse(context, STATEFUL_SET, manifest)
        context.client.delete(STATEFUL_SET, stateful_set, propagation=_ORPHAN, dry_run=True)
    except LifeboatError as error:
        return str(error)
    if _would_be_mutated(context, manifest):
        return "A webhook or policy would change the pod template of the new StatefulSet, which would restart its pods."
    return ""


def _would_be_mutated(context: Context, manifest: Obj) -> bool:
    """Under its own name a dry run ends at AlreadyExists, and does not show what would be stored."""
    name, probe = name_of(manifest), copy.deepcopy(manifest)
    probe["metadata"]["name"] = other = f"{name[:40].rstrip('-.')}-lifeboat"
    try:
        reply = context.client.create(STATEFUL_SET, probe, dry_run=True)
    except KubeError:
        return False  # A quota or a rule about names. The reply to the real create is checked as well.
    return bool(json.loads(json.dumps(reply["spec"]["template"]).replace(other, name)) != manifest["spec"]["template"])


def replacement_job(stateful_set: Obj, sizes: Mapping[str, Size], claims: Iterable[Ref]) -> Job:
    ref, replacement = Ref.of(STATEFUL_SET, stateful_set), ReplacementEntry.new(stateful_set, sizes, claims)
    detail, orphan = "Delete it alone, leaving its pods and PVCs", partial(_orphan, replacement)
    needs = may("get patch delete", STATEFUL_SET, ref.namespace) + may("list patch", PVC, ref.namespace)
    steps = [
        Step("orphan", ref, detail, orphan, needs, lets_go=(LetGo("orphan", ref),)),
        *_creation(replacement, is_late=False),
    ]
    retreat = Step("tidy", ref, "Put back what was changed for its replacement", partial(_retreat, replacement))
    return Job(replacement.entry.subjects, steps, [replacement.entry], [retreat])


def unfinished_job(view: View, replacement: ReplacementEntry) -> Job:
    """Leave a whole StatefulSet: the new one if the old one was deleted, else the old one as it was."""
    ref = replacement.entry.subjects[0]
    live = view.get(ref)
    if replacement.begun and (uid_of(live) != ref.uid or is_terminating(live)):
        return Job(replacement.entry.subjects, _creation(replacement, is_late=True), [replacement.entry])
    detail = "Put back what was changed for its replacement"
    step = Step("tidy", ref, detail, partial(_retreat, replacement), _to_tidy(ref))
    return Job(replacement.entry.subjects, [step], [replacement.entry], closes_entries=False)


def _creation(replacement: ReplacementEntry, *, is_late: bool) -> list[Step]:
    ref, sizes = replacement.entry.subjects[0], listed(f"{size} for {name}" for name, size in replacement.sizes.items())
    needs = may("get create", STATEFUL_SET, ref.namespace) + _to_tidy(ref)
    adoption, listing = partial(_await_adoption, replacement), may("list", POD, ref.namespace)
    return [
        Step("create", ref, f"Create it again, with {sizes}", partial(_create, replacement, is_late), needs),
        Step("wait", ref, "Wait until it has its pods", adoption, listing, writes=False),
    ]


def _to_tidy(ref: Ref) -> tuple[Permission, ...]:
    return may("get patch", STATEFUL_SET, ref.namespace) + may("get patch", PVC, ref.namespace)


def _manifest(stateful_set: Obj, sizes: Mapping[str, Size]) -> Obj:
    manifest = as_manifest(stateful_set)
    for name, size in sizes.items():
        set_request(templates_of(manifest)[name], size)
    return manifest


def _when_deleted(stateful_set: Obj | None) -> str:
    return dig(stateful_set, "spec", _RETENTION, "whenDeleted") or "Retain"


def _set_when_deleted(policy: str, stateful_set: Obj) -> None:
    if _when_deleted(stateful_set) != policy:
        stateful_set["spec"][_RETENTION]["whenDeleted"] = policy


def _live(ref: Ref, context: Context) -> Obj:
    found = context.client.get_same(ref)
    if found is None or is_terminating(found):
        raise LifeboatError("Something else has deleted it meanwhile.")
    return found


def _has_settled(stateful_set: Obj) -> bool:
    return bool((dig(stateful_set, "status", "observedGeneration") or 0) >= stateful_set["metadata"]["generation"])


def _orphan(replacement: ReplacementEntry, context: Context) -> None:
    """The garbage collector misses an owner reference that is added while it orphans, so none may be left or come."""
    ref, client = replacement.entry.subjects[0], context.client
    replacement.begin(_live(ref, context))
    context.journal.save([replacement.entry])
    reply = client.edit(STATEFUL_SET, replacement.original, partial(_set_when_deleted, "Retain"))
    if _when_deleted(reply) != "Retain":
        raise LifeboatError("A webhook or policy keeps its whenDeleted at Delete, so it was not deleted.")
    context.wait(f"the controller to take note of {ref}", lambda: _has_settled(_live(ref, context)))
    _disown(replacement, context)
    client.delete(
        STATEFUL_SET, _live(ref, context), check=partial(_keep_copy, replacement, context), propagation=_ORPHAN
    )


def _disown(replacement: ReplacementEntry, context: Context) -> None:
    """The controller does this only for the replicas that have a pod."""
    ref = replacement.entry.subjects[0]
    claims = context.client.list(PVC, ref.namespace)
    owned = {name_of(claim): owner for claim in claims for owner in owners_of(claim) if owner["uid"] == ref.uid}

    def change(claim: Obj) -> None:
        if any(owner["uid"] == ref.uid for owner in owners_of(claim)):
            claim["metadata"]["ownerReferences"] = [owner for owner in owners_of(claim) if owner["uid"] != ref.uid]

    replacement.owned |= owned
    context.journal.save([replacement.entry])
    for claim in (claim for claim in claims if name_of(claim) in owned):
        with suppress(NotFound):
            context.client.edit(PVC, claim, change)


def _keep_copy(replacement: ReplacementEntry, context: Context, live: Obj) -> None:
    """The delete names this very version, so whatever was changed up to it, such as a scaling, is in the journal."""
    if is_terminating(live):
        return  # Our own delete, whose reply was lost.
    if _when_deleted(live) != "Retain":
        raise LifeboatError("Something has put its whenDeleted back to Delete. Pause that, and run again.")
    latest = copy.deepcopy(live)
    _set_when_deleted(_when_deleted(replacement.original), latest)
    if as_manifest(latest) != as_manifest(replacement.original):
        replacement.original = latest
        context.journal.save([replacement.entry])


def _create(replacement: ReplacementEntry, is_late: bool, context: Context) -> None:
    """`is_late`: an earlier run began this, so a set that is there may have been changed on purpose since."""
    ref, sizes = replacement.entry.subjects[0], {name: Size.of(text) for name, text in replacement.sizes.items()}
    context.wait(f"the garbage collector to let {ref} go", lambda: context.client.get_same(ref) is None)
    manifest = _manifest(replacement.original, sizes)
    manifest["metadata"]["ownerReferences"] = [each for each in owners_of(manifest) if _may_live(each, ref, context)]
    try:
        live = create_or_find(context, STATEFUL_SET, manifest)
    except (KubeError, TimedOut) as error:
        raise LifeboatError(
            f"It is absent, and its pods run on without it. The journal has it, and the same command goes on. {error}"
        ) from error
    _tidy(replacement, live, context)
    is_small = any(request_of(templates_of(live).get(name)) < size for name, size in sizes.items())
    if not is_late and (is_small or live["spec"]["template"] != manifest["spec"]["template"]):
        context.journal.close([replacement.entry])
        what = "a smaller claim template" if is_small else "another pod template, so its pods may be restarted"
        raise LifeboatError(f"A manager or a webhook got in between: it is back, but with {what}. Look, and run again.")


def _may_live(owner: Obj, ref: Ref, context: Context) -> bool:
    """For an owner that has gone meanwhile, the garbage collector would delete the new set, with its pods."""
    try:
        found = Climber(View(context.client), ManagerPolicy()).owner(ref.namespace, owner)
    except Forbidden:
        return True
    return found is not None and not is_terminating(found[1])


def _retreat(replacement: ReplacementEntry, context: Context) -> Outcome:
    """While the old set is still there. Once it is deleted, the only way is forward."""
    live = context.client.get_same(replacement.entry.subjects[0])
    if replacement.begun:
        if live is None or is_terminating(live):
            return Outcome("Nothing is put back, since the old one was deleted.", changed=False)
        policy = _when_deleted(replacement.original)
        _tidy(replacement, context.client.edit(STATEFUL_SET, live, partial(_set_when_deleted, policy)), context)
    context.journal.close([replacement.entry], "cancelled")
    return Outcome(changed=replacement.begun)


def _tidy(replacement: ReplacementEntry, live: Obj, context: Context) -> None:
    """Give the PVCs their owner back, and the fields theirs, so that a server-side apply meets no conflict."""
    original, namespace = replacement.original, replacement.entry.subjects[0].namespace

    def own(reference: Obj, claim: Obj) -> None:
        # One with another controller, or a pod as its owner, has been taken over or scaled away since.
        if not any(e["uid"] == uid_of(live) or e["kind"] == "Pod" or e.get("controller") for e in owners_of(claim)):
            claim["metadata"]["ownerReferences"] = [*owners_of(claim), {**reference, "uid": uid_of(live)}]

    for name, reference in replacement.owned.items() if _when_deleted(live) == _when_deleted(original) else ():
        if claim := context.client.get(Ref(PVC, namespace, name)):
            with suppress(NotFound):
                context.client.edit(PVC, claim, partial(own, reference))
    context.client.edit(STATEFUL_SET, live, partial(give_back_fields, former=managed_fields_of(original)))


def _await_adoption(replacement: ReplacementEntry, context: Context) -> Outcome:
    ref = replacement.entry.subjects[0]

    def is_replica(pod: Obj) -> bool:
        head, _, ordinal = name_of(pod).rpartition("-")
        return head == ref.name and ordinal.isdigit() and not is_terminating(pod) and not is_finished(pod)

    def has_its_pods() -> bool:
        live = context.client.get(ref)
        if live is None or is_terminating(live):
            raise LifeboatError("Something else has deleted the new StatefulSet. The same command creates it again.")
        labels = ",".join(
            f"{key}={value}" for key, value in (live["spec"]["selector"].get("matchLabels") or {}).items()
        )
        pods = context.client.list(POD, ref.namespace, labels=labels) if _has_settled(live) else None
        return pods is not None and all(controller_of(pod) for pod in pods if is_replica(pod))

    context.wait(f"{ref} to adopt its pods", has_its_pods)
    return Outcome("No pod of it is left without an owner")


def finish_replacements(run: Run, seen: Observation, is_chosen: Callable[[Entry], bool]) -> Phases[bool]:
    """Create each StatefulSet again that an earlier run left absent, and return whether there was any."""

    def planner(now: Observation) -> Plan:
        entries = filter(is_chosen, now.unfinished.entries(ReplacementEntry.TYPE, "open"))
        return Plan([Stage("Finish", [unfinished_job(now, ReplacementEntry(entry)) for entry in entries])])

    if is_due := any(map(is_chosen, seen.unfinished.entries(ReplacementEntry.TYPE, "open"))):
        yield Work(planner, seen)
    return is_due
