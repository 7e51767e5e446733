"""Write the checkpoint of a namespace that is being deleted, in a race with the controller that empties it."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..._engine.entry import DamagedRecord
from ..._engine.observation import Observation
from ..._engine.phases import Phases
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, POD, PV, PVC, SECRET
from ..._kube.objects import Obj, Ref, condition_holds, condition_of, dig, format_time, is_terminating, parse_time
from ..._resources.checkpoints.capture import GONE
from ..._resources.checkpoints.last_known import last_known
from ..._resources.checkpoints.model import SECRETS, Checkpoint, Saved, SavedClaim, SavedContents, content_of
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.volumes.pairs import reserved_for, volume_name_of
from ..._text import listed
from .write import NO_RIGHT, Draft, Writer, write_checkpoints

# The controller waits 5 s before it begins. The server's clock is known only to a second.
_SECONDS_UNTOUCHED = 4
# From this version on, it deletes nothing else until the pods have gone.
_PODS_GO_FIRST = (1, 33)


def checkpoint_deletions(
    run: Run, seen: Observation, names: Iterable[str], *, warns: bool = True
) -> Phases[dict[str, Draft]]:
    """Write a checkpoint of each of these namespaces that is Terminating. Call it right after Retain.

    Return, by namespace, the checkpoint that holds it and what that holds. It is an earlier run's if this one saw
    nothing new. It is not complete in check mode, or if it could not be written: then a step has failed.
    `warns` is as in `write_checkpoints`.
    """
    going = []
    for name in sorted(set(names) - {run.journal.namespace}):
        if namespace := _if_terminating(seen, name):
            going.append(namespace)
    if not going:
        return {}
    writer = Writer(run)
    try:
        drafts = writer.read(seen, going, "deletion", "objects")
        # Asked at once, since it is only what the deletion had done by the end of the reading that counts.
        are_whole = [_is_whole(run, draft) for draft in drafts]
    except LifeboatError as error:
        for namespace in going:
            run.results.refusals.append(Refusal(Ref.of(NAMESPACE, namespace), f"Its objects are not saved. {error}"))
        return {}
    held, enough = {}, {}
    for draft, is_whole in zip(drafts, are_whole, strict=True):
        name = draft.checkpoint.namespace.name
        held[name] = draft
        if earlier := _complete_from_previous(seen, writer, draft, is_whole=is_whole):
            held[name], enough[name] = Draft(earlier, writer.store.contents(earlier)), earlier
    yield from write_checkpoints(
        run, writer, drafts, lambda draft: enough.get(draft.checkpoint.namespace.name), warns=warns
    )
    return held


def drafts_of_deletions(run: Run, seen: Observation, writer: Writer, namespaces: list[Obj]) -> list[Draft]:
    """Return a new draft of each of these Terminating namespaces, with all that has been saved of it so far."""
    drafts = writer.read(seen, namespaces, "deletion", "objects")
    are_whole = [_is_whole(run, draft) for draft in drafts]
    for draft, is_whole in zip(drafts, are_whole, strict=True):
        if earlier := _complete_from_previous(seen, writer, draft, is_whole=is_whole):
            new, contents = draft.checkpoint, writer.store.contents(earlier)
            new.members, new.whole_types = earlier.members, earlier.whole_types
            new.missing, new.remarks = dict(earlier.missing), earlier.remarks
            draft.contents = SavedContents(contents.objects, contents.secrets)
            if contents.secrets is None:
                new.missing[SECRETS] = NO_RIGHT
    return drafts


def _if_terminating(seen: Observation, name: str) -> Obj | None:
    ref = Ref(NAMESPACE, "", name)
    try:
        # One out of a list has no field managers.
        return seen.get(ref) if is_terminating(seen.read(ref)) else None
    except Forbidden:
        return None


def _is_whole(run: Run, draft: Draft) -> bool:
    """Tell whether the deletion is known to have taken nothing but pods before the draft was read."""
    ref = draft.checkpoint.namespace
    namespace = run.client.get_same(ref)
    if namespace is None or GONE in draft.checkpoint.missing.values():
        return False
    if not dig(namespace, "status", "conditions"):  # The controller sets them at the end of its first pass.
        if run.client.now() - parse_time(namespace["metadata"]["deletionTimestamp"]) < _SECONDS_UNTOUCHED:
            return True
    elif not _has_only_met_pods(namespace):
        return False
    version = re.match(r"v?(\d+)\.(\d+)", run.cluster["version"])
    if not version or (int(version[1]), int(version[2])) < _PODS_GO_FIRST:
        return False
    try:
        return bool(run.client.list(POD, ref.name, metadata_only=True))
    except Forbidden:
        return False


def _has_only_met_pods(namespace: Obj) -> bool:
    remaining = "NamespaceContentRemaining"
    types = re.findall(r"(\S+) has \d+ resource", dig(condition_of(namespace, remaining), "message") or "")
    return condition_holds(namespace, remaining) and types == ["pods."]


def _complete_from_previous(seen: Observation, writer: Writer, draft: Draft, *, is_whole: bool) -> Checkpoint | None:
    """Add what the deletion may have taken. Return an earlier checkpoint of this deletion instead, if that has all."""
    new, store = draft.checkpoint, writer.store
    lives = {new.namespace.uid, *new.continues}
    own = [each for each in store.of(new.namespace.name) if each.namespace.uid in lives]
    is_second_run = own and (own[0].reason, own[0].namespace.uid) == ("deletion", new.namespace.uid)
    if is_second_run and (contents := _readable(store, own[0])):
        if not _adds_to(draft, contents, with_secrets=writer.may_copy_secrets):
            return own[0]
        # What showed that an object is missing may itself have gone by now.
        new.missing = {name: cause for name, cause in new.missing.items() if cause != GONE}
        new.missing |= {name: cause for name, cause in own[0].missing.items() if cause == GONE}
        new.remarks = own[0].remarks
        _take_from(seen, draft, own[0], contents.all)
        return None
    if is_whole:
        return None
    # The types that a later checkpoint has whole. What an earlier one has more of them was deleted on purpose.
    settled: set[str] = set()
    for previous in last_known(own, seen.list(PV)):
        types = set(previous.whole_types) - (set() if previous.has_secrets else {SECRET.resource})
        if types - settled and (contents := _readable(store, previous)):
            unsettled = [saved for saved in contents.all if saved.kind.resource not in settled]
            if taken := _take_from(seen, draft, previous, unsettled):
                as_in = f"{previous} at {format_time(previous.time)}"
                new.remarks.append(f"It has {len(taken)} objects as they were in {as_in}: {listed(taken, 10)}.")
            settled |= types
            if previous.scope == "objects" and SECRET.resource in settled:
                break
    new.remarks.insert(0, "The deletion may have taken objects before it was written.")
    return None


def _readable(store: CheckpointStore, checkpoint: Checkpoint) -> SavedContents | None:
    """Return what it holds. A damaged checkpoint must not keep what has just been read from being written."""
    try:
        return store.contents(checkpoint)
    except DamagedRecord:
        return None


def _adds_to(draft: Draft, earlier: SavedContents, *, with_secrets: bool) -> bool:
    """Tell whether the draft has an object that the earlier checkpoint lacks, or a Secret with other values.

    Other changes to an object are the deletion's own work, such as an operator that scales its workload down.
    """
    known = {saved.key for saved in earlier.objects}
    if any(saved.key not in known for saved in draft.contents.objects):
        return True
    if earlier.secrets is None or not with_secrets:
        return False
    values = {saved.key: saved.live.get("data") or {} for saved in earlier.secrets}
    return any(values.get(saved.key) != (saved.live.get("data") or {}) for saved in draft.contents.secrets or ())


def _take_from(seen: Observation, draft: Draft, previous: Checkpoint, objects: list[Saved]) -> list[str]:
    """Add those of the previous checkpoint's objects that the draft lacks, and return their names."""
    present, taken = {saved.key for saved in draft.contents.all}, []
    for saved in objects:
        if saved.key in present:
            continue
        if saved.kind == SECRET:
            draft.contents.secrets = [*(draft.contents.secrets or ()), saved]
        else:
            draft.contents.objects.append(saved)
        if saved.kind == PVC and (member := _member(seen, saved, previous)):
            draft.checkpoint.members.append(member)
        taken.append(f"{saved.kind.name} {saved.ref.name}")
        draft.checkpoint.missing.pop(taken[-1], None)
    return taken


def _member(seen: Observation, claim: Saved, previous: Checkpoint) -> SavedClaim | None:
    """Pair a PVC that has gone with its PV as that is now, since a restore may have given the PV another disk."""
    name = volume_name_of(claim.live)
    volume = seen.read(Ref(PV, "", name)) if name else None
    if volume and reserved_for(volume) == claim.ref:
        return SavedClaim(claim.ref, {**content_of(volume), "status": {}})
    return previous.member(claim.ref.name)
