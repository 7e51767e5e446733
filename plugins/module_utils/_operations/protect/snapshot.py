"""The workflow of cloud_disk_snapshot."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from ..._cloud import choice, tags
from ..._cloud.model import DiskRef, Snapshot, SnapshotRequest
from ..._engine.entry import Entry
from ..._engine.link import Link
from ..._engine.observation import Observation
from ..._engine.phases import Phases, Protect
from ..._engine.plan import Job, Plan, Stage
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import BadInput, LifeboatError
from ..._kube.errors import Forbidden
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, name_of, phase_of
from ..._procedures.chain import TO_SNAPSHOT, TO_VERIFY, snapshots_taken
from ..._procedures.disks.snapshot_deletion import disk_refs, finish_deletions
from ..._procedures.disks.snapshots import Naming, Wanted, not_taken, plan_snapshots
from ..._procedures.volumes.hold import binding_meanwhile_steps, can_be_bound_meanwhile, may_be_held
from ..._procedures.volumes.retain import retain
from ..._resources.checkpoints.catalog import namespaces_of
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.disks.disks import DISK, SNAPSHOT, Disks, Unread
from ..._resources.disks.expiry import Retention
from ..._resources.disks.findings import describe, disk_findings
from ..._resources.disks.providers import is_scaffold
from ..._resources.disks.targets import named_disks, selects_volumes
from ..._resources.volumes.copies import copies_in
from ..._resources.volumes.pairs import pair_up
from ..._resources.volumes.selection import Selected, Selection, require_some, select
from ..._text import did_you_mean, listed
from .at_rest import AtRest, resume_left_stopped
from .before_hook import drop_kept_objects
from .checkpoints import FREE_THE_NAME, Checkpoints, Point
from .half_done import without_half_done
from .marks import plan_marks
from .options import SnapshotOptions
from .retention import Expiry, ready_ones


def has_nothing_to_snapshot(link: Link, options: SnapshotOptions) -> bool:
    return options.state == "present" and _is_before_repair(link) and not link.facts[TO_SNAPSHOT]


def _is_before_repair(link: Link) -> bool:
    return TO_SNAPSHOT in link.facts and TO_VERIFY not in link.facts


def manage_snapshots(run: Run, options: SnapshotOptions) -> Phases[Obj]:
    if options.state == "present":
        take = _take_before_repair if _is_before_repair(run.link) else _take
        earlier = [each for each in run.link.returned.get("snapshots", ()) if "reused" in each]
        taken = yield from take(run, options)
        return {**taken, "snapshots": _joined(earlier, taken["snapshots"])}
    name, retention = options.naming.snapshot_name.strip(), Retention.from_options(options.retention)
    if options.state == "absent" and not (name or retention):
        raise BadInput(
            "Say which snapshots to delete: set lifeboat_snapshot_name, lifeboat_older_than or lifeboat_keep_last."
        )
    disks = Disks(run, options.clouds)
    reached, concerns, selected = _find(run, disks, options)
    every = choice.newest_first({snapshot.id.lower(): snapshot for snapshot in reached}.values())
    if options.state == "list":
        return {"snapshots": _listed(run, every, name, retention)}
    expiry = Expiry(run, disks, selected)
    expiry.look(_namespaces_ever(expiry.store, disks, selected, every) if selected else [], (), every)
    if retention and not name:
        return (yield from expiry.by_rules(every, retention, concerns))
    return (yield from expiry.by_name(name, every, retention, concerns))


def finish_snapshots(run: Run, options: SnapshotOptions) -> Phases[None]:
    """Finish a killed run: start the pods that it has stopped, and delete what it meant to. No snapshot is taken."""
    entries = run.finishes.entries if run.finishes else []
    yield from resume_left_stopped(run, {ref for entry in entries for ref in entry.subjects if ref.kind == PVC})
    yield from finish_deletions(run, options.clouds)


def _listed(run: Run, every: list[Snapshot], name: str, retention: Retention | None) -> list[Obj]:
    called = [snapshot for snapshot in every if not name or choice.is_called(snapshot, name)]
    if name and not (called or run.results.has_problems):
        run.report.notes.append(f"No snapshot is called {name!r}.{did_you_mean(name, (s.name for s in every))}")
    found = [snapshot for snapshot in called if not retention or choice.age_seconds(snapshot) > retention.seconds]
    run.report.notes += [f"Snapshot {describe(snapshot)} is of disk {snapshot.source}." for snapshot in found]
    return [snapshot.summary() for snapshot in found]


def _namespaces_ever(store: CheckpointStore, disks: Disks, selected: Selected, snapshots: list[Snapshot]) -> list[str]:
    """Return the namespaces that the selection means, also those that have gone."""
    names = {*selected.selection.namespaces, *namespaces_of(snapshots, disks.cluster)}
    names.update(pair.claim_ref.namespace for pair in selected.pairs if pair.claim_ref)
    if selected.selection.everything:
        with suppress(Forbidden):
            names.update(checkpoint.namespace.name for checkpoint in store.every())
    return sorted(names)


def _take(run: Run, options: SnapshotOptions) -> Phases[Obj]:
    named = named_disks(options.disks, options.selection)
    seen = run.observe()
    selected = None if named else _select(run, seen, options)
    if selected and options.retain:
        yield from retain(run, selected.pairs)
        seen = run.observe()
    naming, retention = replace(_naming(run, options), is_the_job=True), Retention.from_options(options.retention)
    disks, wanted = _disks(run, options, naming, retention), []
    at_rest = AtRest(run, disks, options.downtime)
    if disks and selected:
        seen = yield from at_rest.resume_earlier(seen, selected.pairs if naming.name else [])
        wanted = _wanted(run, disks, selected, naming)
        _mark_condemned(disks, selected, wanted, is_retained=options.retain)
    elif disks:
        wanted = [Wanted((state.target,), state) for state in disks.named(named)]
    checkpoints = Checkpoints(run, options, naming, disks)
    if selected:
        wanted = without_half_done(run, seen, checkpoints.choose(seen, selected, wanted))
    if disks and naming.name:
        wanted = _with_a_free_name(run, disks, wanted, naming, options)
    removed = []
    drafts = [point.draft for point in checkpoints.points if point.draft]
    no_room = checkpoints.writer.why_no_room(drafts) if drafts and (retention or run.is_preview) else ""
    if no_room and not retention:
        run.results.refusals += (Refusal(draft.checkpoint.namespace, no_room) for draft in drafts)
    elif no_room and retention:
        expiry = _expiry(run, disks, options, selected, checkpoints.points, wanted)
        removed += (yield from expiry.to_make_room(retention))["checkpoints"]
    wanted = yield from at_rest.stop(wanted)
    plan = _plan(disks, wanted, naming, options) if disks else Plan()
    checkpoints.surround(plan)
    _bind_meanwhile(plan, wanted)
    at_rest.surround(plan, wanted)
    if retention and not (
        plan.refusals
        or run.results.refusals
        or run.link.has_refusals
        or any(item.is_planned for item in wanted)
        or options.save_objects
    ):
        plan.refusals += _nothing_to_keep(wanted)
    yield Protect(plan)
    yield Protect(checkpoints.conclude())
    yield from at_rest.verify()
    if disks and (options.wait or not run.link.position):  # In a chain, the application may still be quiesced.
        yield Protect(plan_marks(disks, wanted))
    yield from drop_kept_objects(run, has_waited=options.wait)
    if retention and options.wait:
        expiry = _expiry(run, disks, options, selected, checkpoints.points, ready_ones(run, wanted))
        removed += (yield from expiry.after_snapshots(checkpoints.points, wanted, naming, retention))["checkpoints"]
    elif retention and options.continues is None:
        run.results.errors.append(
            "No old snapshot was deleted, since the new ones were not waited for. Set wait: true."
        )
    own = checkpoints.summaries() + removed
    again = {each["id"] for each in own}
    earlier = [each for each in run.link.returned.get("checkpoints", ()) if each["id"] not in again]
    return {"snapshots": _summaries(run, wanted), "checkpoints": earlier + own}


def _select(run: Run, seen: Observation, options: SnapshotOptions) -> Selected:
    """Resolve the selection. It may lack a PVC only where a namespace's objects are the point."""
    selected = select(seen, Selection.from_options(options.selection))
    wants_objects = options.save_objects or (options.naming.snapshot_name.strip() and options.save_objects is None)
    if not ((wants_objects and selected.selection.namespaces) or run.link.returned.get("checkpoints")):
        require_some(selected)
    return selected


def _expiry(
    run: Run,
    disks: Disks | None,
    options: SnapshotOptions,
    selected: Selected | None,
    points: list[Point],
    items: list[Wanted],
) -> Expiry:
    expiry = Expiry(run, disks or Disks(run, options.clouds), selected, sees_snapshots=disks is not None)
    near = [item.state.ref for item in items if item.state.ref and item.state.disk]
    new = [item.snapshot for item in items if item.snapshot]
    expiry.look([point.checkpoint.namespace.name for point in points], near, new)
    return expiry


def _with_a_free_name(
    run: Run, disks: Disks, wanted: list[Wanted], naming: Naming, options: SnapshotOptions
) -> list[Wanted]:
    """Hold the disks that are in no checkpoint to the same rule: an old snapshot does not pass for a new one."""
    known = disks.snapshots(item.state.ref for item in wanted if item.state.disk)
    free = []
    for item in wanted:
        ref, disk = item.state.ref, item.state.disk
        earlier = known[ref] if ref and disk and not item.checkpoint else []
        holder = None
        if disk and isinstance(earlier, list):
            holder = choice.reusable(SnapshotRequest(disk, naming.name), earlier)
        if holder and holder.id not in naming.taken and choice.age_seconds(holder) >= naming.reuse_minutes * 60:
            if not options.allow_replace:
                detail = f"The name is in use by its snapshot {describe(holder)}. No snapshot was taken."
                run.results.refusals.append(Refusal(item.state.target, detail, FREE_THE_NAME))
                continue
            item.token = tags.digest(holder.id.lower())
        free.append(item)
    return free


def _disks(run: Run, options: SnapshotOptions, naming: Naming, retention: Retention | None) -> Disks | None:
    """Return the way to the disks, or None if snapshots are turned off."""
    if Disks.are_wanted(options.clouds) and options.clouds.snapshot:
        return Disks(run, options.clouds, may_stop_pods=bool(naming.name))
    cause = f"lifeboat_{'cloud' if options.clouds.snapshot else 'snapshot'} is false"
    if naming.name:
        raise BadInput(f"The snapshot {naming.name!r} was not taken: {cause}. Unset that, or the name.")
    if retention and not options.save_objects:
        raise BadInput(
            f"No snapshot was taken, and none was deleted: {cause}. Unset that, or the retention. To keep "
            "checkpoints of only the objects, set lifeboat_save_objects=true."
        )
    run.report.notes.append(f"No snapshot was taken: {cause}.")
    return None


def _mark_condemned(disks: Disks, selected: Selected, wanted: list[Wanted], *, is_retained: bool) -> None:
    """Find the PVCs that Retain has left Lost since they are going to be deleted. A VolumeSnapshot needs them Bound."""
    pairs = {pair.volume_ref: pair for pair in selected.pairs if not pair.contested}
    for item in wanted:
        pair = pairs.get(item.state.target)
        # The pairs were read before this run's own Retain.
        may_be_lost = pair is not None and (is_retained or pair.is_unbound or may_be_held(pair))
        if pair and may_be_lost and item.state.ref and disks.traits(item.state.ref.cloud).snapshots_claims:
            item.is_bound_meanwhile = can_be_bound_meanwhile(disks.seen, pair)


def _bind_meanwhile(plan: Plan, wanted: list[Wanted]) -> None:
    before, after = Stage("Hold"), Stage("Release holds")
    for item in wanted:
        if item.is_bound_meanwhile and item.is_planned and item.claim:
            bind, let_go = binding_meanwhile_steps(Ref.of(PVC, item.claim), item.state.target)
            if not item.reused:
                before.jobs.append(Job(item.subjects, [bind]))
            after.jobs.append(Job((), [let_go]))  # Also after a failure, and for what a killed run has left.
    plan.stages = [before, *plan.stages, after]


def _nothing_to_keep(wanted: list[Wanted]) -> list[Refusal]:
    """A schedule that takes no snapshot at all must not pass for a backup."""
    detail = "Snapshots are to be kept, but neither this PV nor any other of the selection can have one."
    way_past = "install its driver's VolumeSnapshotClass, or unset lifeboat_keep_last and lifeboat_older_than"
    return [Refusal(item.state.target, f"{detail} {item.state.reason}".strip(), way_past) for item in wanted]


def _take_before_repair(run: Run, options: SnapshotOptions) -> Phases[Obj]:
    """Of the PVs that the chain's first link named. One that gets no snapshot is blocked, and so not repaired."""
    seen, disks, names = run.observe(), Disks(run, options.clouds), set(run.link.facts[TO_SNAPSHOT])
    everything = pair_up(seen.list(PV), seen.list(PVC))
    pairs = {name: p for p in everything if p.volume and not p.contested and (name := name_of(p.volume)) in names}
    states = disks.sources(pair.volume for pair in pairs.values() if pair.volume)
    copies = [] if all(pair.claim for pair in pairs.values()) else copies_in(seen.history)
    gone = {copy.volume_ref.name: copy.claim for copy in reversed(copies) if copy.claim}
    wanted = [Wanted(pair.subjects, states[name], pair.claim or gone.get(name)) for name, pair in pairs.items()]
    plan = _plan(disks, wanted, _naming(run, options), options)
    way_past = "mend that, or go on without a snapshot: the same command with -e lifeboat_snapshot=false"
    plan.refusals = [replace(refusal, next=way_past) for refusal in plan.refusals]
    run.link.blocked.update(refusal.target for refusal in plan.refusals)
    yield Protect(plan)
    return {"snapshots": _summaries(run, wanted)}


def _naming(run: Run, options: SnapshotOptions) -> Naming:
    return replace(Naming.from_options(options.naming), taken=snapshots_taken(run.link))


def _plan(disks: Disks, wanted: list[Wanted], naming: Naming, options: SnapshotOptions) -> Plan:
    return plan_snapshots(disks, wanted, naming, "ready" if options.wait else "captured")


def _joined(earlier: list[Obj], own: list[Obj]) -> list[Obj]:
    """One that an earlier link took did not exist before the chain, so it does not count as reused."""
    new, again = {each["id"] for each in earlier if not each["reused"]}, {each["id"] for each in own}
    kept = [each for each in earlier if each["id"] not in again]
    return kept + [{**each, "reused": False} if each["id"] in new else each for each in own]


def _summaries(run: Run, wanted: list[Wanted]) -> list[Obj]:
    failed = run.results.targets("failed")
    taken = [(item, item.snapshot) for item in wanted if item.snapshot and item.state.target not in failed]
    return [{**snapshot.summary(), "reused": item.reused} for item, snapshot in taken]


def _wanted(run: Run, disks: Disks, selected: Selected, naming: Naming) -> list[Wanted]:
    pairs = {name_of(pair.volume): pair for pair in selected.pairs if pair.volume and not pair.contested}
    volumes = [pair.volume for pair in pairs.values() if pair.volume]
    states = disks.sources(volumes)
    run.report.findings += disk_findings(disks, volumes)
    without = [pair for pair in selected.pairs if not pair.volume or pair.contested]
    # A PVC that has never been bound has no data.
    lost = [Ref.of(PVC, pair.claim) for pair in without if pair.claim and phase_of(pair.claim) != "Pending"]
    run.results.refusals += (not_taken(claim, naming, "It has lost its PV.") for claim in lost)
    if bare := [pair.subjects[0].full_name for pair in without if pair.claim_ref not in lost]:
        run.report.notes.append(f"Not snapshotted, as they have no volume of their own now: {listed(bare)}.")
    # A volume whose Retain failed needs its snapshot all the more, so the job has a subject of its own.
    return [
        Wanted(
            (Ref(SNAPSHOT, "", name),),
            states[name],
            pair.claim,
            is_needed=bool(pair.claim) or selected.names_pair(pair),
        )
        for name, pair in pairs.items()
        if not is_scaffold(pair.claim_ref)
    ]


def _find(
    run: Run, disks: Disks, options: SnapshotOptions
) -> tuple[list[Snapshot], Callable[[Entry], bool], Selected | None]:
    """Return the snapshots, a test of whether a journal entry is about the same disks, and the selection if any."""
    if not Disks.are_wanted(options.clouds):
        raise BadInput("Snapshots cannot be listed or deleted with lifeboat_cloud=false.")
    if named := named_disks(options.disks, options.selection):
        return _of_disks(run, disks, named), lambda entry: not disk_refs(named).isdisjoint(entry.subjects), None
    if not selects_volumes(options.selection) and disks.clouds.cloud_of_snapshot_id(options.naming.snapshot_name):
        name = options.naming.snapshot_name.strip()
        return disks.clouds.find(name), lambda entry: entry.subjects[0].name == name, None
    selection = Selection.from_options(options.selection)
    seen = run.observe()
    selected = select(seen, selection, may_be_gone=True)
    volumes = [pair.volume for pair in selected.pairs if pair.volume and not pair.contested]
    in_clouds = disks.located(volumes)
    others = disks.sources(volume for volume in volumes if name_of(volume) not in in_clouds).values()
    refs = [*in_clouds.values(), *(state.ref for state in others if state.ref)]
    # Only a selection of live volumes tells where all their snapshots are.
    all_live = selected.pairs and all(pair.volume for pair in selected.pairs)
    unread: Unread = {}
    ours = [] if all_live and not refs else disks.own_snapshots(refs if all_live else (), unread)
    run.results.errors += map(str, unread.values())
    # Another cluster's snapshots of a claim with the same name can be seen, for a rebuild, but not deleted.
    cluster = disks.cluster if options.state == "absent" or all_live else None
    found = _of_disks(run, disks, refs) + [snapshot for snapshot in ours if _was_of(selected, snapshot, cluster)]
    if not (found or unread):
        try:
            require_some(select(seen, selection))
        except BadInput as unknown_name:
            if options.state == "list":
                raise
            # Not an error: an earlier run may have deleted the last trace of that claim.
            run.report.notes.append(str(unknown_name))
    chosen = {ref for pair in selected.pairs for ref in pair.subjects}
    return found, lambda entry: not chosen.isdisjoint(entry.subjects) or selected.includes(entry.subjects, ()), selected


def _of_disks(run: Run, disks: Disks, refs: Iterable[DiskRef]) -> list[Snapshot]:
    answers = disks.snapshots(refs).items()
    failed = ((ref, error) for ref, error in answers if isinstance(error, LifeboatError))
    run.results.refusals += (Refusal(Ref(DISK, "", ref.id), f"Its snapshots are unknown. {why}") for ref, why in failed)
    return [snapshot for _, found in answers if isinstance(found, list) for snapshot in found]


def _was_of(selected: Selected, snapshot: Snapshot, cluster: str | None) -> bool:
    """Whether it was taken of a selected claim or volume, which may be gone or on another disk by now."""
    record = snapshot.record
    if not (record and record.volume) or (cluster is not None and (not cluster or record.cluster != cluster)):
        return False
    namespace, _, name = record.claim_name.partition("/")
    refs = [Ref(PV, "", name_of(record.volume)), *([Ref(PVC, namespace, name)] if name else [])]
    return selected.includes(refs, (record.volume, record.claim))
