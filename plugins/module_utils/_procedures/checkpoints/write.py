"""Write a checkpoint: its header first, then what it holds, and last the mark that it is complete.

So a kill leaves it whole or visibly incomplete, and whoever removes unused parts knows which are about to be used.
"""

from __future__ import annotations

import hashlib
import secrets
import threading
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import islice

from ..._engine.context import Context
from ..._engine.entry import DamagedRecord
from ..._engine.letting_go import deleting
from ..._engine.observation import Observation
from ..._engine.phases import Phases, Protect
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.report import Finding, Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.access import Access, may
from ..._kube.errors import AlreadyExists, Forbidden, KubeError, Unreachable
from ..._kube.kinds import CONFIG_MAP, NAMESPACE, POD, PV, PVC, SECRET, Kind
from ..._kube.objects import Obj, Ref, name_of
from ..._resources.checkpoints import format as stored
from ..._resources.checkpoints.capture import Capture, other_kinds
from ..._resources.checkpoints.choice import of_this_application
from ..._resources.checkpoints.model import SECRETS, Checkpoint, Reason, SavedClaim, SavedContents, Scope, content_of
from ..._resources.checkpoints.reset_entry import half_done_resets
from ..._resources.checkpoints.store import FEW_NAMESPACES, CheckpointStore
from ..._resources.volumes.pairs import reserved_for, volume_name_of
from ..._resources.volumes.sharing import source_of
from ..._text import listed

STAGE = "Checkpoint"
# An eighth of etcd's default quota, for all checkpoints together.
MOST_STORE_BYTES = 256 * 2**20
NO_RIGHT = "this account may not keep copies of them (see rbac/save.yml)"
# As many names as fit beside the members of an index.
_MOST_MISSING = 120
_PASSING = ("resourceVersion", "managedFields")


@dataclass
class Draft:
    """A checkpoint that has been read from the cluster, and is yet to be written."""

    checkpoint: Checkpoint
    contents: SavedContents
    # The names in `missing` that are left out on purpose, since they must not be created again.
    left_out: set[str] = field(default_factory=set)
    # Why the namespace is too large, if it is.
    too_much: str = ""


class Writer:
    """Makes the drafts of one run, and the steps that write them."""

    def __init__(self, run: Run) -> None:
        self._run, self.store = run, CheckpointStore(run.context)
        self._sizes: dict[str, int] | None = None
        self._lock = threading.Lock()

    def namespaces(self, seen: Observation, names: Collection[str]) -> list[Obj]:
        """Return those of these namespaces that exist, with their field managers."""
        if len(names) > FEW_NAMESPACES:
            with suppress(Forbidden):
                wanted = set(names)
                return [each for each in seen.client.list(NAMESPACE, managed_fields=True) if name_of(each) in wanted]
        with ThreadPoolExecutor(seen.concurrency) as pool:
            return [found for found in pool.map(seen.get, (Ref(NAMESPACE, "", name) for name in names)) if found]

    def read(self, seen: Observation, namespaces: Iterable[Obj], reason: Reason, scope: Scope) -> list[Draft]:
        """Read these namespaces. It is the reading that races a deletion, so the Secrets of all come first."""
        captures = [Capture(self._run.client, namespace) for namespace in namespaces]
        if len(captures) > FEW_NAMESPACES:
            self._read_together(seen, captures, scope)
        for capture in captures:
            if scope != "disks":
                capture.read_secrets()
        for capture in captures:
            if scope == "objects":
                capture.read_the_rest(seen.discovery, self._run.settings.concurrency)
            if PVC.resource not in capture.complete:
                capture.read_claims()
        self.store.read_ahead([capture.ref.name for capture in captures])
        return [self._draft(seen, capture, reason, scope) for capture in captures]

    def unchanged_since(self, draft: Draft) -> Checkpoint | None:
        """Return the namespace's newest checkpoint of the same reason, if the draft would add nothing to it."""
        new = draft.checkpoint
        for earlier in self.store.of(new.namespace.name):
            if (earlier.reason, earlier.selection) == (new.reason, new.selection):
                return earlier if self.adds_nothing(draft, earlier) else None
        return None

    def adds_nothing(self, draft: Draft, earlier: Checkpoint) -> bool:
        """Tell whether the earlier checkpoint has the draft's disks, Secrets and objects, as they are now."""
        new = draft.checkpoint
        # Only whole types count, which have no space in their name: the fingerprint tells of single objects.
        lacked = {name for name in earlier.missing if " " not in name}
        has_all = lacked <= new.missing.keys() or not self.may_copy_secrets
        return has_all and (earlier.namespace.uid, earlier.fingerprint) == (new.namespace.uid, _fingerprint(draft))

    @cached_property
    def may_copy_secrets(self) -> bool:
        return all(map(Access(self._run.client).allows, may("list create", SECRET, self.store.home)))

    def write_step(self, draft: Draft, *, completes: bool = True) -> Step:
        """Return the step that writes it. If snapshots are still to be added, `complete_step` follows them."""
        held = f"{len(draft.contents.secrets or ())} Secrets and {len(draft.contents.objects) - 1} other objects"
        detail = f"Write a checkpoint of {held} in {self.store.home}"
        apply = partial(self._write, draft, completes)
        return Step("checkpoint", replace(draft.checkpoint.namespace, uid=""), detail, apply, needs_approval=False)

    def complete_step(self, checkpoint: Checkpoint) -> Step:
        """Return the step that adds `checkpoint.snapshots`, as they are by then, and marks it complete."""
        apply = partial(_complete, checkpoint)
        return Step("complete", replace(checkpoint.namespace, uid=""), "Mark it complete", apply, writes=False)

    def why_no_room(self, drafts: Iterable[Draft]) -> str:
        """Return the refusal that writing these would meet at the store's limit, or nothing."""
        sizes = self._sizes_now()
        for draft in drafts:
            header, parts, copies = _holders_of(draft)
            sizes |= {name_of(holder): stored.bytes_of(holder) for holder in (header, *parts, *copies)}
        return self._why_too_much(sizes)

    def _read_together(self, seen: Observation, captures: list[Capture], scope: Scope) -> None:
        read = partial(Capture.read_together, self._run.client, captures)
        if scope != "disks":
            read(SECRET)
        with ThreadPoolExecutor(seen.concurrency) as pool:
            list(pool.map(read, other_kinds(seen.discovery) if scope == "objects" else [PVC]))

    def _draft(self, seen: Observation, capture: Capture, reason: Reason, scope: Scope) -> Draft:
        # The server's clock is known only to a second, and the order of checkpoints must be right.
        now = max([capture.time, *(each.time + 0.01 for each in self.store.of(capture.ref.name)[:1])])
        checkpoint = Checkpoint(
            id=f"{datetime.fromtimestamp(now, UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
            time=now,
            cluster=self._run.cluster["uid"],
            namespace=capture.ref,
            reason=reason,
            scope=scope,
            operation=self._run.journal.operation.id,
            members=_members(seen, capture),
            missing=capture.missing,
            whole_types=sorted(capture.complete),
        )
        if POD.resource in capture.complete:
            claims = {member.claim.name for member in checkpoint.members}
            checkpoint.idle, checkpoint.used = sorted(claims - capture.in_service), sorted(claims & capture.in_use)
        volumes = [member.volume for member in checkpoint.members]
        earlier = of_this_application(self.store.of(capture.ref.name), capture.objects[0].live, volumes)
        checkpoint.continues = sorted({each.namespace.uid for each in earlier} - {capture.ref.uid})
        reset = half_done_resets(seen.unfinished).get(capture.ref)
        if reset and self._run.journal.operation.id not in reset.operations:
            checkpoint.members = []
            checkpoint.remarks.append("It was written while a reset was half done, so its Secrets go with no disk.")
        return Draft(checkpoint, SavedContents(capture.objects, capture.secrets), capture.left_out, capture.too_much)

    def _write(self, draft: Draft, completes: bool, context: Context) -> Outcome:
        checkpoint, name = draft.checkpoint, draft.checkpoint.namespace.name
        header, parts, copies = _holders_of(draft)
        self._require_room([header, *parts, *copies])
        context.journal.home.ensure()
        _create(context, CONFIG_MAP, header)
        with ThreadPoolExecutor(min(2, context.concurrency)) as pool:
            adding_parts = pool.submit(self._add, context, CONFIG_MAP, name, parts)
            adding_copies = pool.submit(self._add, context, SECRET, name, copies)
        adding_parts.result()
        try:
            adding_copies.result()
        except LifeboatError as error:
            checkpoint.missing[SECRETS] = NO_RIGHT if isinstance(error, Forbidden) else str(error).rstrip(".")
        if completes:
            _complete(checkpoint, context)
        return Outcome(f"Wrote {checkpoint}", data={"checkpoint": checkpoint.id})

    def _add(self, context: Context, kind: Kind, namespace: str, holders: list[Obj]) -> None:
        """Create those that the store lacks. It is asked only now, since the header keeps them from being removed."""
        present = set(map(name_of, self.store.holders(kind, namespace))) if holders else set()
        new = [holder for holder in holders if name_of(holder) not in present]
        with ThreadPoolExecutor(context.concurrency) as pool:
            list(pool.map(partial(_create, context, kind), new))

    def _sizes_now(self) -> dict[str, int]:
        known = self.store.holders(CONFIG_MAP)
        if self.may_copy_secrets:
            known += self.store.holders(SECRET)
        return {name_of(holder): stored.bytes_of(holder) for holder in known}

    def _why_too_much(self, sizes: dict[str, int]) -> str:
        total = sum(sizes.values())
        if total <= MOST_STORE_BYTES:
            return ""
        return (
            f"With the new one, the checkpoints in {self.store.home} would take {total >> 20} MiB of etcd, and the "
            f"limit is {MOST_STORE_BYTES >> 20} MiB. Run protect with a lower lifeboat_keep_last than you have "
            "checkpoints, or discard those of namespaces that you no longer need: rollback lists them."
        )

    def _require_room(self, holders: list[Obj]) -> None:
        with self._lock:
            if self._sizes is None:
                self._sizes = self._sizes_now()
            sizes = self._sizes | {name_of(holder): stored.bytes_of(holder) for holder in holders}
            if why := self._why_too_much(sizes):
                raise LifeboatError(why)
            self._sizes = sizes


def write_checkpoints(
    run: Run,
    writer: Writer,
    drafts: list[Draft],
    is_enough: Callable[[Draft], Checkpoint | None] | None = None,
    *,
    warns: bool = True,
) -> Phases[dict[str, Checkpoint]]:
    """Write each draft that adds something. Return, by namespace, the checkpoint that holds it, or in check mode would.

    A namespace whose checkpoint could not be written is left out, and has a failed step. `is_enough` finds an earlier
    checkpoint that serves in a draft's place; by default that is `Writer.unchanged_since`. Without `warns`, it is the
    caller who reports what each lacks.
    """
    written, new = {}, []
    for draft in drafts:
        earlier = (is_enough or writer.unchanged_since)(draft)
        written[draft.checkpoint.namespace.name] = earlier or draft.checkpoint
        if earlier is None:
            new.append(draft)
    # The jobs have no subjects, so that a failure holds back only what the caller decides.
    done = yield Protect(Plan([Stage(STAGE, [Job((), [writer.write_step(draft)]) for draft in new])]))
    for action in done.actions:
        if action.status == "failed":
            del written[action.target.name]
    if warns:
        for checkpoint in written.values():
            run.report.findings += missing_findings(checkpoint)
    run.results.refusals += [too_large(draft) for draft in drafts if draft.too_much]
    return written


def naming_step(checkpoint: Checkpoint, name: str, home: str) -> Step:
    """Return the step that gives a checkpoint this name, or with an empty one takes its name away."""

    def change(header: Obj) -> None:
        header["metadata"]["annotations"].pop(stored.NAME, None)
        if name:
            header["metadata"]["annotations"][stored.NAME] = name

    def rename(context: Context) -> Outcome:
        header = context.client.get(Ref(CONFIG_MAP, home, stored.header_name(checkpoint.id)))
        if header is None:
            raise LifeboatError(f"The header of {checkpoint} has been deleted. Run this again.")
        context.client.edit(CONFIG_MAP, header, change)
        checkpoint.name = name
        return Outcome(data={"checkpoint": checkpoint.id})

    detail = f"Call the new checkpoint {name!r}" if name else f"Take the name from {checkpoint}, which stays"
    target = replace(checkpoint.namespace, uid="")
    return Step("name_checkpoint" if name else "unname_checkpoint", target, detail, rename, needs_approval=False)


def missing_findings(checkpoint: Checkpoint) -> list[Finding]:
    """Return the warning that whatever writes or uses a checkpoint gives, if it lacks something."""
    if not checkpoint.missing:
        return []
    step, data = "Apply what is missing from your manifests.", {"missing": dict(checkpoint.missing)}
    return [Finding("not_saved", "warning", checkpoint.namespace, causes(checkpoint.missing), step, data)]


def causes(missing: dict[str, str]) -> str:
    by_cause: dict[str, list[str]] = {}
    for name, cause in sorted(missing.items()):
        by_cause.setdefault(cause, []).append(name)
    return " ".join(f"Not saved, since {cause}: {listed(names, 10)}." for cause, names in by_cause.items())


def too_large(draft: Draft) -> Refusal:
    ref = draft.checkpoint.namespace
    saved = "Only its Secrets, PVCs and metadata are" if draft.contents.secrets else "Only its PVCs and metadata are"
    export = f"kubectl -n {ref.name} get all,configmap,secret -o yaml"
    detail = f"{saved} saved: {draft.too_much}. Its PVs are on Retain."
    return Refusal(ref, detail, f"Export what you need, such as with `{export}`")


def _holders_of(draft: Draft) -> tuple[Obj, list[Obj], list[Obj]]:
    """Return the header, the parts and the copies of Secrets that hold a draft, and note them in its checkpoint."""
    checkpoint = draft.checkpoint
    checkpoint.missing, checkpoint.fingerprint = _abridged(checkpoint.missing), _fingerprint(draft)
    parts = stored.object_parts(checkpoint.namespace.name, draft.contents.all)
    checkpoint.object_parts = [name_of(part) for part in parts]
    index = stored.index_parts(checkpoint)
    checkpoint.index_parts = [name_of(part) for part in index]
    copies = [stored.copy_of(secret) for secret in draft.contents.secrets or ()]
    return stored.header_of(checkpoint, {}), [*index, *parts], copies


def _members(seen: Observation, capture: Capture) -> list[SavedClaim]:
    """Pair each PVC with its PV, which must name it too: a PVC that is Lost may name a PV that is another's by now."""
    members = []
    for saved in sorted(capture.objects, key=lambda each: each.key):
        name = volume_name_of(saved.live) if saved.kind == PVC else ""
        volume = seen.read(Ref(PV, "", name)) if name else None
        if volume and reserved_for(volume) == saved.ref:
            metadata = {key: value for key, value in volume["metadata"].items() if key not in _PASSING}
            members.append(SavedClaim(saved.ref, {**volume, "metadata": metadata, "status": {}}))
    return members


def _fingerprint(draft: Draft) -> str:
    """Hash what a checkpoint would bring back. A Secret counts by its version, never by its values."""
    lines = [draft.checkpoint.scope, *(stored.copy_name(secret) for secret in draft.contents.secrets or ())]
    for saved in draft.contents.objects:
        lines.append(stored.to_text([saved.ref.uid, content_of(saved.manifest)]))
    for member in draft.checkpoint.members:
        lines.append(stored.to_text([member.claim.name, source_of(member.volume)]))
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:24]


def _abridged(missing: dict[str, str]) -> dict[str, str]:
    """Keep as many as fit. Whole types come first, which have no space in their name."""
    return dict(islice(sorted(missing.items(), key=lambda item: (" " in item[0], item)), _MOST_MISSING))


def _complete(checkpoint: Checkpoint, context: Context) -> None:
    header = context.client.get(Ref(CONFIG_MAP, context.journal.namespace, stored.header_name(checkpoint.id)))
    if header is None:
        raise LifeboatError(f"The header of {checkpoint} was deleted while it was being written. Run this again.")
    lacks = {SECRETS: checkpoint.missing[SECRETS]} if SECRETS in checkpoint.missing else {}
    whole = stored.header_of(replace(checkpoint, is_complete=True), lacks)

    def change(current: Obj) -> None:
        if current.get("immutable"):  # Another run has taken this one for a killed run, and has finished its work.
            if stored.checkpoint_in(current, {}).snapshots != checkpoint.snapshots:
                raise LifeboatError(f"Another run has completed {checkpoint} with other snapshots. Run this again.")
            return
        current["metadata"]["annotations"] |= whole["metadata"]["annotations"]
        current |= {"data": whole["data"], "immutable": True}

    context.client.edit(CONFIG_MAP, header, change)
    checkpoint.is_complete = True


def _create(context: Context, kind: Kind, holder: Obj) -> None:
    frame = context.journal.home.manifest(kind, name_of(holder), holder["metadata"]["labels"])
    try:
        written = context.client.create(kind, {**holder, **frame, "metadata": holder["metadata"] | frame["metadata"]})
    except AlreadyExists:
        return  # It is named after its content, so that is there.
    except KubeError as error:
        is_denied = isinstance(error, Forbidden) and str(error).startswith("Permission denied")
        if is_denied or isinstance(error, Unreachable):
            raise
        # The server and its webhooks quote what they reject.
        said = f"HTTP {error.status}" if kind == SECRET else str(error).rstrip(".")
        raise LifeboatError(
            f"The server does not take a {kind.name} in {context.journal.namespace} ({said}). Look for a quota or an "
            "admission policy there. If it demands labels, give them in lifeboat_labels."
        ) from None
    if (written.get("data") or {}) != holder["data"]:
        # Left there, it would pass for the real content in the next run.
        with context.gate.step(deleting(Ref.of(kind, written))):
            context.client.delete(kind, written)
        raise DamagedRecord(f"The server changed the content of {Ref.of(kind, written)} as it was written.")
