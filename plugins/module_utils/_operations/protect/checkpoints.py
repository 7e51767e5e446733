"""Give each selected namespace its checkpoint: a recent one that still serves, or a new one around new snapshots."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from ..._cloud import choice, tags
from ..._cloud.model import DiskRef, Snapshot
from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.access import Access, may
from ..._kube.errors import Forbidden
from ..._kube.kinds import CONFIG_MAP, NAMESPACE
from ..._kube.objects import Obj, Ref, is_terminating, name_of, namespace_of
from ..._procedures.checkpoints.deletion import drafts_of_deletions
from ..._procedures.checkpoints.write import (
    NO_RIGHT,
    STAGE,
    Draft,
    Writer,
    causes,
    missing_findings,
    naming_step,
    too_large,
)
from ..._procedures.disks.snapshots import Naming, Wanted, can_be_taken, is_due
from ..._resources.checkpoints.catalog import catalog_of
from ..._resources.checkpoints.choice import Wish
from ..._resources.checkpoints.format import copy_name
from ..._resources.checkpoints.model import SECRETS, Checkpoint, SavedClaim, Scope
from ..._resources.disks.disks import Disks
from ..._resources.volumes.pairs import reserved_for
from ..._resources.volumes.selection import Selected
from ..._resources.volumes.sharing import is_same_disk
from .before_hook import take_kept_objects
from .half_done import is_half_reset
from .options import SnapshotOptions

# A key of Link.facts. By namespace, the checkpoint whose snapshots a link has not waited for.
_UPLOADING = "uploading"
FREE_THE_NAME = (
    "choose another lifeboat_snapshot_name, or take it over: the same command with -e lifeboat_allow_replace=true. "
    "The old one stays."
)


@dataclass(eq=False)
class Point:
    """One namespace's checkpoint in this run."""

    checkpoint: Checkpoint
    # By a PVC's name, the disks that are due a snapshot.
    items: dict[str, Wanted] = field(default_factory=dict)
    # Set while the checkpoint is still to be written.
    draft: Draft | None = None
    is_reused: bool = False
    # Whether the store has it, or in check mode would, and each snapshot that was due has been taken.
    is_whole: bool = False
    # The uids of the Secrets that this run has read for it, by the names of their copies.
    secrets: dict[str, str] = field(default_factory=dict)


def namespaces_in(run: Run, selected: Selected) -> list[str]:
    """Return the namespaces that are named or have a selected PVC, but for the journal's own."""
    names = {*selected.selection.namespaces, *(namespace_of(pair.claim) for pair in selected.pairs if pair.claim)}
    return sorted(names - {run.journal.namespace})


def refuse_unsaved(run: Run, checkpoint: Checkpoint, draft: Draft) -> None:
    """Fail a run that demands the objects, if its checkpoint lacks some that it was meant to hold."""
    unsaved = {}
    for name, cause in checkpoint.missing.items():
        if name not in draft.left_out and cause != draft.too_much:
            unsaved[name] = cause
    if unsaved:
        way = "Mend that, and run the same command again. The rights that a save needs are in rbac/save.yml."
        run.results.refusals.append(Refusal(checkpoint.namespace, f"Not all of it is saved. {causes(unsaved)}", way))


class Checkpoints:
    """The checkpoints of one run of cloud_disk_snapshot. `disks` is None where snapshots are turned off."""

    def __init__(self, run: Run, options: SnapshotOptions, naming: Naming, disks: Disks | None) -> None:
        self._run, self._options, self._naming, self._disks = run, options, naming, disks
        self.writer = Writer(run)
        self._scope: Scope = "disks" if options.save_objects is False else "objects"
        self.points: list[Point] = []
        self._drafts: dict[str, Draft] = {}
        self._written: set[str] = set()
        # The namespaces in which another checkpoint has the name so far.
        self._replacing: set[str] = set()
        self._near: list[DiskRef] = []

    def choose(self, seen: Observation, selected: Selected, wanted: list[Wanted]) -> list[Wanted]:
        """Find or draft each namespace's checkpoint, and tie the disks to it. Return those that are to be planned."""
        items: dict[str, dict[str, Wanted]] = defaultdict(dict)
        if self._disks:
            self._near = [item.state.ref for item in wanted if item.state.ref and item.state.disk]
            self._disks.snapshots(self._near)
            for item in wanted:
                if item.claim and is_due(self._disks, item):
                    items[namespace_of(item.claim)][name_of(item.claim)] = item
        uploading = self._run.link.facts.pop(_UPLOADING, {})
        names = namespaces_in(self._run, selected)
        unread = [name for name in names if name not in uploading or self._is_foreseen(name, uploading[name])]
        for draft in self._read(seen, unread, items):
            take_kept_objects(self._run, self.writer.store, draft)
            self._drafts[draft.checkpoint.namespace.name] = draft
        held_back: set[Wanted] = set()
        for name in names:
            if is_half_reset(self._run, seen, name):
                point = None
            elif name in uploading:
                point = self._continued(name, uploading[name], items[name])
            elif name in self._drafts:
                point = self._point(self._drafts[name], items[name])
            else:
                continue
            if point:
                self.points.append(point)
                held_back.update(item for claim, item in items[name].items() if claim not in point.items)
            else:
                held_back.update(item for item in wanted if _namespace_of(item) == name)
        # A second PV that names one of these disks needs no snapshot of its own.
        covered = {item.state.disk.uid for item in wanted if item.checkpoint and item.state.disk}
        held_back.update(
            item for item in wanted if not item.checkpoint and item.state.disk and item.state.disk.uid in covered
        )
        return [item for item in wanted if item not in held_back]

    def surround(self, plan: Plan) -> None:
        """Add the steps that write each new checkpoint before its snapshots, and complete it after them."""
        new = [(point, point.draft) for point in self.points if point.draft]
        # A checkpoint that cannot be written must not keep the disks from their snapshots, so no job has a subject.
        write = Stage(STAGE, [Job((), [self._write_step(draft)]) for _, draft in new])
        complete = Stage("Complete checkpoints", [Job((), [self._complete_step(point)]) for point, _ in new])
        # An upload may take hours, and a run that is killed meanwhile should leave its checkpoint complete.
        plan.stages.insert(len(plan.stages) - self._options.wait, complete)
        plan.stages.insert(0, write)

    def conclude(self) -> Plan:
        """Judge and report each checkpoint. Return the plan that gives the name to those that are whole."""
        run, stage = self._run, Stage("Name checkpoints")
        for point in self.points:
            checkpoint = point.checkpoint
            point.is_whole = self._is_stored(point) and all(map(self._has_snapshot, point.items.values()))
            if checkpoint.is_complete and not all(checkpoint.snapshots.values()):
                point.is_whole = False
            self._report(point)
            if not self._options.wait:
                facts = {"id": checkpoint.id, "reused": point.is_reused, "whole": point.is_whole}
                run.link.facts.setdefault(_UPLOADING, {})[checkpoint.namespace.name] = facts
            if self._naming.name:
                stage.jobs += self._naming_jobs(point)
        if not self._options.wait:
            for name in self._drafts:  # One whose name was refused is not tried again once the hook has ended.
                run.link.facts.setdefault(_UPLOADING, {}).setdefault(name, {})
        return Plan([stage])

    def summaries(self) -> list[Obj]:
        stored = filter(self._is_stored, self.points)
        return [{**each.checkpoint.summary(), "use": "reused" if each.is_reused else "written"} for each in stored]

    def _read(self, seen: Observation, names: list[str], items: dict[str, dict[str, Wanted]]) -> list[Draft]:
        """Return the drafts. A namespace that is being deleted has its checkpoint, and gets another for snapshots."""
        live, going = [], []
        for namespace in self._existing(names, seen):
            if not is_terminating(namespace):
                live.append(namespace)
            elif any(self._disks and can_be_taken(self._disks, item) for item in items[name_of(namespace)].values()):
                going.append(namespace)
        if self._scope == "disks":
            return self.writer.read(seen, [*live, *going], "protect", "disks")
        deleted = drafts_of_deletions(self._run, seen, self.writer, going)
        return [*deleted, *self.writer.read(seen, live, "protect", "objects")]

    def _existing(self, names: list[str], seen: Observation) -> list[Obj]:
        """Return those of these namespaces that exist, unless this account can write no checkpoint."""
        home = self._run.journal.namespace
        try:
            if names and not all(map(Access(self._run.client).allows, may("list create", CONFIG_MAP, home))):
                self._go_without(names, f"this account may not write ConfigMaps in {home}")
                return []
            return self.writer.namespaces(seen, names)
        except Forbidden:
            self._go_without(names, "this account may not read the namespace")
            return []

    def _go_without(self, names: list[str], cause: str) -> None:
        for name in names:
            nothing = Checkpoint("", 0, "", Ref(NAMESPACE, "", name), "protect", "disks")
            nothing.missing = {"Its checkpoint": f"{cause} (see rbac/repair.yml)"}
            self._run.report.findings += missing_findings(nothing)
            if self._options.save_objects:
                self._run.results.refusals.append(Refusal(nothing.namespace, causes(nothing.missing)))

    def _point(self, draft: Draft, items: dict[str, Wanted]) -> Point | None:
        """Return the checkpoint for this draft, or None if its name is refused."""
        new, name = draft.checkpoint, self._naming.name
        new.is_quiesced = self._options.quiesced
        new.snapshots = dict.fromkeys(items, "")
        earlier = [each for each in self.writer.store.every(new.namespace.name) if each.cluster == new.cluster]
        earlier = [each for each in earlier if each.reason != "hook"]
        if holder := self._holder(new):
            snapshots = self._snapshots_in(holder, items)
            is_repeat = snapshots is not None and self._is_recent(holder, snapshots.values(), new)
            is_repeat = is_repeat and all(
                _is_on_disk_of(holder, each) for each in new.members if each.claim.name in items
            )
            if is_repeat and (not self._options.allow_replace or self._is_unchanged(holder, draft)):
                return self._reusing(holder, items)
            if not self._options.allow_replace:
                detail = f"The name is in use by its {holder.describe(new.time)}. No checkpoint was written."
                self._run.results.refusals.append(Refusal(new.namespace, detail, FREE_THE_NAME))
                return None
            self._replacing.add(new.namespace.name)
            earlier = [each for each in earlier if each.time > holder.time]
        for checkpoint in earlier:
            snapshots = self._snapshots_in(checkpoint, items)
            if snapshots is None or not self._is_recent(checkpoint, snapshots.values(), new):
                continue
            is_called_right = not name or (not checkpoint.name and _are_called(snapshots.values(), name))
            if is_called_right and self._is_unchanged(checkpoint, draft):
                if checkpoint.is_complete:
                    return self._reusing(checkpoint, items)
                # A killed run has started all its snapshots. With only some, the rest would be of another time.
                new.id, new.time = checkpoint.id, checkpoint.time
                return self._tied(Point(new, items, draft))
        if earlier and self._has_only_begun(earlier[0], draft, items):
            new.id = earlier[0].id  # It is the token of a snapshot that was asked for and is not listed yet.
        return self._tied(Point(new, items, draft))

    def _holder(self, new: Checkpoint) -> Checkpoint | None:
        """Return the checkpoint that the name means. Snapshots may bear it without a header."""
        namespace, name = new.namespace.name, self._naming.name
        if not name:
            return None
        if bearers := self._bearers(namespace):
            return bearers[0]
        catalog = catalog_of(namespace, self.writer.store.every(namespace), self._own_snapshots)
        for each in Wish(name).among(catalog.checkpoints):
            snapshots = [snapshot for snapshot in catalog.every_snapshot_of(each) if snapshot.state != "failed"]
            records = [snapshot.record for snapshot in snapshots if snapshot.record and snapshot.record.claim]
            if each.source != "snapshots" or each.cluster != new.cluster or not (each.is_complete and records):
                continue
            # A run that has just failed to write its header must not keep the next try from the name.
            if not (records[0].checkpoint and self._is_recent(each, snapshots, new)):
                return each
        return None

    def _bearers(self, namespace: str) -> list[Checkpoint]:
        """Return those whose header has the name, newest first. A kill while it changes hands leaves two."""
        return [each for each in self.writer.store.of(namespace) if tags.same_name(each.name, self._naming.name)]

    @cached_property
    def _own_snapshots(self) -> list[Snapshot]:
        """Ours beside the selected disks. A disk whose cloud cannot be read is refused when it is planned."""
        return self._disks.own_snapshots(self._near, {}) if self._disks and self._near else []

    def _has_only_begun(self, earlier: Checkpoint, draft: Draft, items: dict[str, Wanted]) -> bool:
        """Tell whether a run of this command was killed just now, before any of its snapshots showed."""
        new = draft.checkpoint
        is_alike = (earlier.reason, earlier.namespace.uid, earlier.snapshots) == (
            new.reason,
            new.namespace.uid,
            new.snapshots,
        )
        if earlier.is_complete or not is_alike or not self._is_recent(earlier, (), new):
            return False
        if earlier.fingerprint and not self._is_unchanged(earlier, draft):
            return False
        return not any(self._snapshot_in(earlier, name, item) for name, item in items.items())

    def _is_recent(self, earlier: Checkpoint, snapshots: Iterable[Snapshot], new: Checkpoint) -> bool:
        age = max([new.time - earlier.time, *map(choice.age_seconds, snapshots)])
        return self._naming.reuse_minutes > 0 and age <= self._naming.reuse_minutes * 60

    def _is_unchanged(self, earlier: Checkpoint, draft: Draft) -> bool:
        is_as_still = earlier.is_quiesced or not draft.checkpoint.is_quiesced
        return earlier.reason == draft.checkpoint.reason and is_as_still and self.writer.adds_nothing(draft, earlier)

    def _snapshots_in(self, checkpoint: Checkpoint, items: dict[str, Wanted]) -> dict[str, Snapshot] | None:
        """Return its snapshot of each disk that could have one now, or None if it lacks any of them."""
        found = {}
        for name, item in items.items():
            if self._disks and can_be_taken(self._disks, item):
                snapshot = self._snapshot_in(checkpoint, name, item)
                if snapshot is None:
                    return None
                found[name] = snapshot
        return found

    def _snapshot_in(self, checkpoint: Checkpoint, name: str, item: Wanted) -> Snapshot | None:
        ref, disk = item.state.ref, item.state.disk
        if not (self._disks and ref and disk):
            return None
        known = self._disks.snapshots([ref])[ref]
        for snapshot in known if isinstance(known, list) else ():
            if checkpoint.is_complete:
                is_its = snapshot.id == checkpoint.snapshots.get(name)
            else:
                is_its = snapshot.record is not None and snapshot.record.checkpoint == checkpoint.id
            if is_its and snapshot.source_uid == disk.uid and snapshot.state not in ("failed", "archived"):
                return snapshot
        return None

    def _reusing(self, checkpoint: Checkpoint, items: dict[str, Wanted]) -> Point:
        self._run.report.notes.append(
            f"{checkpoint.namespace} keeps its {checkpoint.describe(self._run.client.now())}. For a new one, set "
            f"lifeboat_snapshot_reuse_minutes=0{' and lifeboat_allow_replace=true' if self._naming.name else ''}."
        )
        return self._tied(Point(checkpoint, items, is_reused=True))

    def _tied(self, point: Point) -> Point:
        disks = {item.state.disk.uid if item.state.disk else name for name, item in point.items.items()}
        for name, item in point.items.items():
            item.checkpoint, item.members = point.checkpoint.id, len(disks)
            item.snapshot = item.snapshot or self._snapshot_in(point.checkpoint, name, item)
        return point

    def _is_foreseen(self, namespace: str, facts: Obj) -> bool:
        """Tell whether an earlier link has only shown this namespace's checkpoint, in check mode."""
        if not (facts and self._run.is_preview):
            return False
        return facts["whole"] and all(each.id != facts["id"] for each in self.writer.store.of(namespace))

    def _continued(self, namespace: str, facts: Obj, items: dict[str, Wanted]) -> Point | None:
        """Return the checkpoint that an earlier link began. The hook has ended, so no snapshot may be added to it."""
        if draft := self._drafts.get(namespace):
            draft.checkpoint.id = facts["id"]
            return self._tied(Point(draft.checkpoint, items))
        checkpoint = next((each for each in self.writer.store.of(namespace) if each.id == facts.get("id")), None)
        if checkpoint is None:
            return None
        taken = {}
        for name, item in items.items():
            if not (checkpoint.snapshots.get(name) and self._disks):
                continue
            item.snapshot = self._snapshot_in(checkpoint, name, item)
            if item.snapshot is None:  # A list may lag behind.
                item.snapshot = next(iter(self._disks.clouds.find(checkpoint.snapshots[name], item.state.ref)), None)
            if item.snapshot is None:
                detail = f"Its snapshot {checkpoint.snapshots[name]} has gone, so {checkpoint} is not whole."
                self._run.results.refusals.append(Refusal(item.state.target, detail, "Run the same command again."))
                checkpoint.snapshots[name] = ""
            else:
                taken[name] = item
        return self._tied(Point(checkpoint, taken, is_reused=facts["reused"]))

    def _write_step(self, draft: Draft) -> Step:
        step = self.writer.write_step(draft, completes=False)

        def write(context: Context) -> Outcome | None:
            outcome = step.apply(context)
            self._written.add(draft.checkpoint.id)
            return outcome

        return replace(step, apply=write)

    def _complete_step(self, point: Point) -> Step:
        step = self.writer.complete_step(point.checkpoint)
        return replace(step, apply=partial(self._complete, point, step))

    def _complete(self, point: Point, step: Step, context: Context) -> None:
        failed = self._run.results.targets("failed")
        for name, item in point.items.items():
            is_taken = item.snapshot and item.state.target not in failed
            point.checkpoint.snapshots[name] = item.snapshot.id if item.snapshot and is_taken else ""
        snapshots = {name: item.snapshot for name, item in point.items.items() if point.checkpoint.snapshots[name]}
        point.checkpoint.at_one_instant = choice.at_one_instant(snapshots)
        if point.checkpoint.id in self._written:
            step.apply(context)

    def _is_stored(self, point: Point) -> bool:
        return point.checkpoint.is_complete or self._run.is_preview

    def _has_snapshot(self, item: Wanted) -> bool:
        results = self._run.results
        return item.is_planned and not results.is_blocked(item.subjects) and item.state.target not in results.refused

    def _report(self, point: Point) -> None:
        checkpoint, draft = point.checkpoint, self._drafts.get(point.checkpoint.namespace.name)
        if draft is None or not self._is_stored(point):
            return
        if self._run.is_preview and draft.contents.secrets and not self.writer.may_copy_secrets:
            checkpoint.missing.setdefault(SECRETS, NO_RIGHT)
        if checkpoint.has_secrets:
            point.secrets = {copy_name(secret): secret.ref.uid for secret in draft.contents.secrets or ()}
        self._run.report.findings += missing_findings(checkpoint)
        if self._options.save_objects:
            refuse_unsaved(self._run, checkpoint, draft)
            if draft.too_much:
                self._run.results.refusals.append(too_large(draft))

    def _naming_jobs(self, point: Point) -> list[Job]:
        """Name the new one first, since the newest that bears a name is the one that it means."""
        checkpoint, home = point.checkpoint, self._run.journal.namespace
        if not point.is_whole:
            # It got the name before its uploads had ended, and must not keep the next try from it.
            return [Job((), [naming_step(checkpoint, "", home)])] if checkpoint.name and not point.is_reused else []
        if checkpoint.members and not point.items:
            return []  # None of its disks has a snapshot, which the run has refused.
        if checkpoint.namespace.name in self._replacing and not self._options.wait:
            if not self._run.link.position:
                note = f"{checkpoint.namespace}: its new checkpoint takes the name in a run that waits for the uploads."
                self._run.report.notes.append(note)
            return []
        steps = [] if checkpoint.name else [naming_step(checkpoint, self._naming.name, home)]
        for bearer in self._bearers(checkpoint.namespace.name):
            if bearer.id != checkpoint.id:
                steps.append(naming_step(bearer, "", home))
        return [Job((), steps)] if steps else []


def _is_on_disk_of(checkpoint: Checkpoint, member: SavedClaim) -> bool:
    return any(is_same_disk(each.volume, member.volume) for each in checkpoint.members)


def _are_called(snapshots: Iterable[Snapshot], name: str) -> bool:
    return all(tags.same_name(snapshot.name, name) for snapshot in snapshots)


def _namespace_of(item: Wanted) -> str:
    claim = reserved_for(item.state.volume) if item.state.volume else None
    return claim.namespace if claim else ""
