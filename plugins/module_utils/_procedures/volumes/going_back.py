"""Decide which snapshot each PVC goes back to: one checkpoint for a namespace, and all of a pod's disks or none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta

from ..._cloud import choice
from ..._cloud.clouds import unwrap
from ..._cloud.errors import CloudError
from ..._cloud.handles import RESTORED_FROM, cloud_of
from ..._cloud.model import Snapshot
from ..._command import Command
from ..._engine.entry import DamagedRecord
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._errors import BadInput, LifeboatError
from ..._kube.errors import KubeError
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, format_time, name_of, parse_time
from ..._resources.checkpoints.catalog import catalog_of
from ..._resources.checkpoints.choice import Wish
from ..._resources.checkpoints.model import Checkpoint, age_in_words
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.checkpoints.whole import Application, Chosen, NoCheckpoint, choose_checkpoint
from ..._resources.disks.disks import Disks, DiskState, Unread
from ..._resources.disks.findings import describe
from ..._resources.disks.providers import is_scaffold
from ..._resources.volumes.copies import CHANGED_BY
from ..._resources.volumes.pairs import Pair
from ..._resources.volumes.selection import Selected
from ..._resources.volumes.sharing import is_same_disk
from ..._resources.workloads.ephemeral import is_ephemeral
from ..._resources.workloads.secrets import joined, uses_in, uses_of
from ..._text import listed
from ..disks.restores import NoSnapshot, choose_snapshot, require_present_disk
from .goal import RESTORED_AT, DesiredState, Refused
from .survey import Request, Target

# How far apart a pod's snapshots may be, where nothing else says that one run took them.
_ONE_RUN = timedelta(minutes=15)
_ALONE = "To restore only some of them all the same, name those in lifeboat_claims and add -e lifeboat_force=true."


@dataclass
class GoingBack:
    targets: list[Target]
    # What the report says first: that this restore has been done, and when.
    done_before: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    read: list[Checkpoint] = field(default_factory=list)


def with_snapshots(
    seen: Observation,
    request: Request,
    selected: Selected,
    targets: list[Target],
    desired: DesiredState,
    finished: Collection[Ref] = (),
) -> GoingBack:
    """Give each target that goes back its snapshot, or its refusal, and add the PVCs that have gone and come along.

    `finished` are the PVCs that an earlier round of this run has worked on.
    """
    result = GoingBack(targets)
    disks = request.disks
    if disks is None or request.run is None or not (request.from_snapshot or request.allow_restore):
        return result
    disks.states(target.pair.volume for target in targets if target.pair.volume)
    by_namespace: dict[str, list[Target]] = defaultdict(list)
    for name in sorted(selected.selection.namespaces) if request.from_snapshot else ():
        by_namespace[name] = []
    for target in targets:
        by_namespace[target.pair.claim_ref.namespace if target.pair.claim_ref else ""].append(target)
    result.targets = by_namespace.pop("", [])
    store = CheckpointStore(request.run.context)
    for name, own in by_namespace.items():
        _Namespace(seen, request, disks, store, selected, name, own, result).decide(desired, finished)
    return result


class _Namespace:
    def __init__(
        self,
        seen: Observation,
        request: Request,
        disks: Disks,
        store: CheckpointStore,
        selected: Selected,
        name: str,
        targets: list[Target],
        result: GoingBack,
    ) -> None:
        self._seen, self._request, self._disks, self._store = seen, request, disks, store
        self._selected, self._name, self._result = selected, name, result
        self._all_targets = targets
        # By name: the PVCs that exist, and the targets that could be put on a snapshot.
        self._live: dict[str, Pair] = {}
        for pair in selected.all_pairs:
            if pair.claim and pair.claim_ref and pair.claim_ref.namespace == name and not is_scaffold(pair.claim_ref):
                self._live[pair.claim_ref.name] = pair
        self._targets: dict[str, Target] = {}
        self._decided: dict[str, Target] = {}
        self._states: dict[str, DiskState] = {}
        self._unread: Unread = {}
        self._snapshots: dict[str, Snapshot] = {}
        self._every: list[Checkpoint] = []

    def decide(self, desired: DesiredState, finished: Collection[Ref]) -> None:
        self._desired, self._finished = desired, finished
        if self._request.from_snapshot or any(map(self._has_lost_its_disk, self._all_targets)):
            self._find_restorable()
            self._decide()
        replaced = {id(self._targets[name]) for name in self._decided if name in self._targets}
        self._result.targets += [each for each in self._all_targets if id(each) not in replaced]
        self._result.targets += self._decided.values()

    def _has_lost_its_disk(self, target: Target) -> bool:
        volume = target.pair.volume
        if volume is None or self._request.only_cloud not in ("", cloud_of(volume)):
            return False
        state = self._disks.states([volume])[name_of(volume)]
        if state.status != "missing" or state.ref is None:
            return False
        return self._disks.clouds.each(self._disks.clouds.in_recycle_bin, [state.ref])[0] is not True

    def _find_restorable(self) -> None:
        for target in self._all_targets:
            pair = target.pair
            is_settled = target.prior is not None and (target.prior.is_past_return or target.prior.is_outdated)
            if pair.claim_ref is None or is_settled or pair.contested or target.desired.previous:
                continue
            is_leftover = pair.claim is None and pair.claim_ref.name in self._live
            if is_leftover or is_ephemeral(pair.claim) or (pair.volume and not (pair.claim or target.named)):
                continue
            if pair.volume:
                state = self._disks.to_restore(pair.volume)
                if state.ref is None:
                    continue  # The planner says why it has no disk to restore.
                self._states[pair.claim_ref.name] = state
            self._targets[pair.claim_ref.name] = target

    def _decide(self) -> None:
        request = self._request
        due = {name for name, each in self._targets.items() if request.from_snapshot or self._has_lost_its_disk(each)}
        checkpoints = self._read_checkpoints(due)
        wish, named_claim = self._wish(checkpoints)
        known = {*self._live, *self._targets, *(m.claim.name for each in checkpoints for m in each.members)}
        today = [use.claims for use in uses_in(self._seen, self._name, known)]
        asked = self._without_unread({named_claim} if named_claim else due)
        try:
            chosen, cause, groups = self._choose(checkpoints, wish, asked, today, takes_gone=not named_claim)
        except (CloudError, DamagedRecord) as error:  # Other namespaces go on.
            self._refuse(due, error)
            self._result.refusals += [] if due else [Refusal(Ref(NAMESPACE, "", self._name), str(error))]
            return
        for group in groups:
            try:
                if chosen and not chosen.lacking(group):
                    self._from_checkpoint(group, chosen)
                else:
                    self._without_checkpoint(group, checkpoints, wish, chosen, cause)
            except KubeError:
                raise
            except LifeboatError as error:
                self._refuse(group & due or group, error)
        for name in due - self._decided.keys():
            self._refuse({name}, NoSnapshot(f"Snapshot {request.naming.name} is of {self._ref(named_claim)}."))

    # The checkpoints, and the one that is read.

    def _read_checkpoints(self, due: set[str]) -> list[Checkpoint]:
        """Return the complete ones, of any cluster, and note their snapshots."""
        disks = self._disks
        near = [state.ref for state in self._states.values() if state.ref]
        snapshots = disks.own_snapshots(near, self._unread) if near else []
        is_whole_set = self._may_bring_back_all()
        if is_whole_set or due - self._states.keys():
            try:
                snapshots += disks.own_snapshots(unread=self._unread)
            except BadInput:  # Nothing says where to look.
                if due or self._request.naming.name:
                    raise
        for error in self._unread.values() if is_whole_set and self._request.naming.name else ():
            detail = f"Its PVCs that are only in that cloud's snapshots are unknown. {error}"
            self._result.refusals.append(Refusal(Ref(NAMESPACE, "", self._name), detail))
        self._snapshots = {snapshot.id.lower(): snapshot for snapshot in snapshots}
        self._every = catalog_of(self._name, self._store.every(self._name), snapshots).checkpoints
        return [each for each in self._every if each.is_complete and not self._is_of_a_former_disk(each)]

    def _may_bring_back_all(self) -> bool:
        """Tell whether the PVCs that have gone are asked for. Otherwise they may have been deleted on purpose."""
        is_selected = self._request.from_snapshot and self._name in self._selected.selection.namespaces
        return is_selected and bool(self._request.naming.name or self._request.before or not self._live)

    def _is_of_a_former_disk(self, checkpoint: Checkpoint) -> bool:
        """Tell whether it is only the snapshots of Released PVs, which bear a PVC's name long after it has left."""
        if checkpoint.source != "snapshots" or self._had_claims(checkpoint):
            return False
        for member in checkpoint.members:
            earlier = (each.member(member.claim.name) for each in self._every if self._had_claims(each))
            last = next(filter(None, earlier), None)
            if last is None or not is_same_disk(last.volume, member.volume):
                return True
        return False

    def _had_claims(self, checkpoint: Checkpoint) -> bool:
        if checkpoint.source != "snapshots":
            return True
        records = (self._snapshots[each.lower()].record for each in checkpoint.snapshots.values())
        return any(record and record.claim for record in records)

    def _wish(self, checkpoints: list[Checkpoint]) -> tuple[Wish, str]:
        """Return what is asked for, and the PVC if that is one of its snapshots, by ID."""
        request = self._request
        name = request.naming.name if request.from_snapshot else ""
        wish = Wish.typed(name, request.before, self._seen.now())
        for checkpoint in checkpoints if name and not Wish(name).among(checkpoints) else ():
            for claim, snapshot_id in checkpoint.snapshots.items():
                snapshot = self._snapshots.get(snapshot_id.lower())
                if claim in self._targets and snapshot and choice.is_called(replace(snapshot, name=""), name):
                    return replace(wish, name=checkpoint.id), claim
        # The command that was killed goes on with its checkpoint, although "newest" or "2d" may mean another by now.
        arguments = {operation.id: operation.arguments for operation in self._seen.unfinished.operations}
        for prior in (each.prior for each in self._all_targets if each.prior and each.prior.desired.checkpoint):
            then = arguments.get(prior.entry.operation, {})
            is_same = not name and not then.get("snapshot_name") and (then.get("before") or "") == request.before
            if is_same and prior.desired.snapshot and Wish(prior.desired.checkpoint).among(checkpoints):
                return Wish(prior.desired.checkpoint), ""
        return wish, ""

    def _without_unread(self, claims: set[str]) -> set[str]:
        """Refuse the PVCs whose snapshots could not be listed, since the newest may be among them."""
        for name in claims:
            state = self._states.get(name)
            if state and state.ref and state.ref.cloud in self._unread:
                self._refuse({name}, self._unread[state.ref.cloud])
        return claims - self._decided.keys()

    def _choose(
        self, checkpoints: list[Checkpoint], wish: Wish, asked: set[str], today: list[frozenset[str]], takes_gone: bool
    ) -> tuple[Chosen | None, str, list[frozenset[str]]]:
        """Return the checkpoint or why there is none, and the groups of PVCs that come back together."""
        volumes = {name: pair.volume for name, pair in self._live.items() if pair.volume and not pair.contested}
        volumes |= {name: state.volume for name, state in self._states.items() if state.volume}
        application = Application(self._seen.get(Ref(NAMESPACE, "", self._name)), volumes)
        pods, tried = list(today), set[str]()
        groups = self._groups(asked, pods, None)
        if not (groups or (takes_gone and self._may_bring_back_all())):
            return None, "", []
        newest = next((each for each in wish.among(checkpoints) if each.snapshots), None)
        if newest and self._unread and not groups:
            # No checkpoint can be shown to be whole, but the PVCs in the clouds that answer can come back.
            groups = self._groups(self._gone_claims(newest, today), pods, newest)
        while True:
            try:
                chosen = choose_checkpoint(self._disks, checkpoints, wish, application, groups)
            except NoCheckpoint as error:
                if checkpoints and not self._all_targets:
                    self._result.refusals.append(Refusal(Ref(NAMESPACE, "", self._name), str(error)))
                return None, str(error), groups
            # Its own pods, and the PVCs that only it knows, may show that another checkpoint is needed.
            checkpoint = chosen.checkpoint
            objects = ((each.kind, each.live) for each in self._store.contents(checkpoint).objects)
            pods = [*today, *(use.claims for use in uses_of(objects, checkpoint.snapshots))]
            gone = self._gone_claims(checkpoint, today) if takes_gone else set()
            then = self._groups(asked | gone, pods, checkpoint)
            if then == groups or not then or checkpoint.id in tried:
                return chosen, "", then
            tried.add(checkpoint.id)
            groups = then

    def _gone_claims(self, checkpoint: Checkpoint, today: list[frozenset[str]]) -> set[str]:
        """Return the checkpoint's PVCs that have gone, are in the selection, and are asked for or needed by a pod."""
        if not self._request.from_snapshot or (checkpoint.cluster != self._disks.cluster and self._has_own_data()):
            return set()
        gone = set()
        for name, snapshot_id in checkpoint.snapshots.items():
            is_wanted = self._may_bring_back_all() or any(name in claims for claims in today)
            is_unread = self._disks.clouds.cloud_of_snapshot_id(snapshot_id) in self._unread
            if is_wanted and not is_unread and name not in self._live and self._target_for(name, checkpoint):
                gone.add(name)
        return gone

    def _has_own_data(self) -> bool:
        """Tell whether any PVC here is on a disk that did not come from another cluster."""
        theirs = [each for each in self._every if each.cluster != self._disks.cluster]
        for volume in filter(None, (pair.volume for pair in self._live.values())):
            if not any(each.has_data_of(volume) for each in theirs):
                return True
        return False

    def _groups(self, asked: set[str], pods: list[frozenset[str]], source: Checkpoint | None) -> list[frozenset[str]]:
        """Return each of the asked PVCs with the others of its pods that have, or had, a disk with snapshots."""
        under_way = {each.pair.claim_ref.name for each in self._all_targets if each.pair.claim_ref and _is_begun(each)}
        counted = set(asked)
        near = {name for group in joined(pods) if group & asked for name in group}
        for name in near - under_way:
            if name in self._targets or (source and name in source.snapshots) or self._could_have_snapshots(name):
                counted.add(name)
        groups = joined([*({name} for name in asked - under_way), *(claims & counted for claims in pods)])
        return [group for group in groups if group & asked]

    def _could_have_snapshots(self, name: str) -> bool:
        pair = self._live.get(name)
        if pair is None or pair.volume is None or is_ephemeral(pair.claim):
            return False
        return self._disks.to_restore(pair.volume).status != "other"

    def _target_for(self, name: str, checkpoint: Checkpoint | None) -> Target | None:
        """Return the target of a PVC, also of one that has gone, unless the selection leaves it out."""
        if name in self._targets or name in self._live:
            return self._targets.get(name)
        member = checkpoint.member(name) if checkpoint else None
        if checkpoint is None or member is None:
            return None
        ref, snapshot = self._ref(name), self._snapshots.get(checkpoint.snapshots.get(name, "").lower())
        for target in self._all_targets:
            if target.pair.claim_ref == ref and _is_begun(target):
                return None
            if target.pair.claim_ref == ref and target.pair.volume_ref == Ref.of(PV, member.volume):
                self._targets[name] = target  # Its PV is Released.
                return target
        claim = snapshot.record.claim if snapshot and snapshot.record else None
        if self._selected.includes([ref], (member.volume, claim)):
            return Target(Pair(None, ref), self._desired, named=True)
        return None

    # One group of PVCs.

    def _from_checkpoint(self, group: frozenset[str], chosen: Chosen) -> None:
        checkpoint = chosen.checkpoint
        unasked = [name for name in group - self._live.keys() if not self._selected.names(self._ref(name))]
        if unasked and checkpoint.cluster != self._disks.cluster and self._has_own_data():
            raise Refused(f"Its pod needs {listed(unasked)}, which only {checkpoint} of another cluster has.")
        snapshots = {name: chosen.snapshots[name] for name in self._selected_of(group, checkpoint)}
        if not (self._request.naming.name or self._request.before):
            for name, snapshot in snapshots.items():
                if name not in self._states and name not in self._live:
                    require_present_disk(self._disks, snapshot, self._ref(name))
        if checkpoint.source == "snapshots" and not any(s.record and s.record.checkpoint for s in snapshots.values()):
            self._require_one_run(snapshots)
        if checkpoint not in self._result.read:
            self._result.read.append(checkpoint)
        if self._is_done(snapshots, str(checkpoint), checkpoint):
            return
        self._put_on(snapshots, checkpoint)
        origin = "" if checkpoint.cluster == self._disks.cluster else f", of cluster {checkpoint.cluster}"
        self._result.notes += [
            f"Namespace {self._name} is restored from {checkpoint.describe(self._seen.now())}{origin}. The restored "
            "PVCs lose all that was written since. A disk that they leave is kept.",
            *chosen.passed_over[:3],
            *checkpoint.remarks,
            *self._newer_snapshots(snapshots),
        ]
        is_one_instant = any(snapshots.keys() <= set(each) for each in checkpoint.at_one_instant)
        if not (is_one_instant or checkpoint.is_quiesced):
            self._note_spread(snapshots)

    def _without_checkpoint(
        self, group: frozenset[str], checkpoints: list[Checkpoint], wish: Wish, chosen: Chosen | None, cause: str
    ) -> None:
        """Use snapshots that are in no checkpoint, such as another tool's, or refuse."""
        if self._is_meant_alone(group) and chosen and not chosen.lacking(group & self._targets.keys()):
            self._from_checkpoint(group, chosen)
            return
        if chosen:
            lacking = listed(chosen.lacking(group))
            cause = f"The namespace is restored from {chosen.checkpoint}, which has no usable snapshot of {lacking}."
        is_known = any(name in each.snapshots for each in wish.among(checkpoints) for name in group)
        try:
            names = self._selected_of(group, None)
            if self._is_done_from_elsewhere(names, checkpoints):
                return
            snapshots = {name: self._loose_snapshot(name, wish, is_alone=len(group) == 1) for name in names}
            self._require_one_run(snapshots)
        except (NoSnapshot, Refused) as error:
            if not (is_known or (wish.name and checkpoints and isinstance(error, NoSnapshot))):
                raise
            raise self._not_whole(group, chosen, cause if is_known else f"{error} {cause}") from error
        described = listed(map(describe, snapshots.values()))
        if not self._is_done(snapshots, f"snapshot {described}", None):
            self._put_on(snapshots, None)
            self._result.notes.append(
                f"No checkpoint has what {listed(map(self._ref, sorted(snapshots)))} is restored from: {described}. "
                "All that was written since is lost to it. A disk that it leaves is kept."
            )
            self._note_spread(snapshots)

    def _not_whole(self, group: frozenset[str], chosen: Chosen | None, cause: str) -> Refused:
        if len(group) > 1:
            cause = f"A pod uses {listed(sorted(group))}, which come back together or not at all. {cause} {_ALONE}"
        return Refused(cause, self._command(group) if chosen and not self._request.naming.name else "")

    def _loose_snapshot(self, name: str, wish: Wish, *, is_alone: bool) -> Snapshot:
        disks, state, ref = self._disks, self._states.get(name), self._ref(name)
        called = self._request.naming.name if self._request.from_snapshot else ""
        if state and state.ref and not called:
            for snapshot in choice.newest_first(unwrap(disks.snapshots([state.ref])[state.ref])):
                is_in_time = wish.before is None or snapshot.created.timestamp() < wish.before
                is_of_disk = state.disk is None or snapshot.source_uid == state.disk.uid
                if snapshot.state == "ready" and is_in_time and is_of_disk and self._may_use(snapshot, is_alone):
                    return snapshot
        is_only_target = len(self._selected.pairs) <= 1
        snapshot = choose_snapshot(disks, state, ref, called, alone=is_only_target)
        if wish.before is not None and snapshot.created.timestamp() >= wish.before:
            raise NoSnapshot("It has no snapshot from before lifeboat_before.")
        if called and choice.is_called(replace(snapshot, name=""), called):
            return snapshot
        record = snapshot.record
        is_of_its_disk = state is not None and state.disk is not None and snapshot.source_uid == state.disk.uid
        if record and record.cluster not in ("", disks.cluster) and not is_of_its_disk and self._has_own_data():
            raise NoSnapshot(f"Snapshot {describe(snapshot)} is of cluster {record.cluster}. Only its ID asks for it.")
        if not self._may_use(snapshot, is_alone and is_of_its_disk):
            raise NoSnapshot(f"Snapshot {describe(snapshot)} is of no checkpoint that serves. Only its ID asks for it.")
        return snapshot

    def _may_use(self, snapshot: Snapshot, is_own_and_alone: bool) -> bool:
        """Tell whether a snapshot serves by itself. Of an incomplete checkpoint, none does."""
        for checkpoint in self._every:
            is_its = snapshot.record is not None and snapshot.record.checkpoint == checkpoint.id
            if is_its and not checkpoint.is_complete:
                return False
            if snapshot.id in checkpoint.snapshots.values() and not self._is_of_a_former_disk(checkpoint):
                return is_own_and_alone and (checkpoint.source == "snapshots" and not checkpoint.has_secrets)
        return True

    def _selected_of(self, group: frozenset[str], checkpoint: Checkpoint | None) -> list[str]:
        """Return the PVCs of a group, or raise if the selection leaves some of them out."""
        inside = sorted(name for name in group if self._target_for(name, checkpoint))
        if len(inside) < len(group) and not self._is_meant_alone(group):
            raise Refused(
                f"Its pod also uses {listed(sorted(group.difference(inside)))}, and would start on disks of two times. "
                f"They come back together. {_ALONE}",
                self._command(group),
            )
        if len(inside) < len(group):
            self._result.notes.append(
                f"As lifeboat_force is set, {listed(sorted(group.difference(inside)))} of namespace {self._name} is "
                "not restored, so its pod starts on disks of two times."
            )
        return inside

    def _is_meant_alone(self, group: frozenset[str]) -> bool:
        selection = self._selected.selection
        is_by_name = not (selection.namespaces or selection.workloads or selection.everything)
        return self._request.force and is_by_name and not group <= self._targets.keys()

    def _require_one_run(self, snapshots: dict[str, Snapshot]) -> None:
        if _spread(snapshots.values()) > _ONE_RUN:
            raise Refused(
                f"A pod's snapshots are {age_in_words(_spread(snapshots.values()).total_seconds())} apart, so it would "
                f"start on disks of two times: {listed(map(describe, snapshots.values()))}. {_ALONE}"
            )

    def _note_spread(self, snapshots: dict[str, Snapshot]) -> None:
        if len(snapshots) > 1:
            self._result.notes.append(
                f"The snapshots of {listed(sorted(snapshots))} in namespace {self._name} were not taken at one "
                "instant, and no hook is known to have quiesced the application. Have it check its data."
            )

    def _newer_snapshots(self, snapshots: dict[str, Snapshot]) -> list[str]:
        """Point out another tool's snapshots that would lose less."""
        if self._request.from_snapshot and (self._request.naming.name or self._request.before):
            return []
        notes, found = [], self._disks.snapshots(state.ref for state in self._states.values())
        for name, used in snapshots.items():
            state = self._states.get(name)
            every = found[state.ref] if state and state.ref else []
            newer = choice.newest_ready(each for each in every if not each.ours) if isinstance(every, list) else None
            if newer and newer.created > used.created:
                notes.append(
                    f"{self._ref(name)} has a newer snapshot that is in no checkpoint, {describe(newer)}. To use it, "
                    "give restore its ID in lifeboat_snapshot_name."
                )
        return notes

    # A restore that has been done.

    def _is_done_from_elsewhere(self, names: list[str], checkpoints: list[Checkpoint]) -> bool:
        """Tell whether they were restored from the snapshots that are meant, which their new disks do not list."""
        called, origins = self._request.naming.name, {}
        for name in names:
            state = self._states.get(name)
            origin = annotations_of(state.volume).get(RESTORED_FROM) if state else None
            if not (state and state.ref and origin) or any(origin in each.snapshots.values() for each in checkpoints):
                return False
            found = self._disks.clouds.find(origin, state.ref)
            if not called and choice.newest_ready(unwrap(self._disks.snapshots([state.ref])[state.ref])):
                return False
            if not found or (called and not choice.is_called(found[0], called)):
                return False
            origins[name] = found[0]
        described = listed(map(describe, origins.values()))
        if not self._is_done(origins, f"snapshot {described}", None):
            self._put_on(origins, None)
        return True

    def _is_done(self, snapshots: dict[str, Snapshot], source: str, checkpoint: Checkpoint | None) -> bool:
        """Tell whether these PVCs have just been restored from these snapshots. Raises if that was longer ago."""
        times = []
        for name, snapshot in snapshots.items():
            state = self._states.get(name)
            if state is None or state.volume is None or state.status == "missing":
                return False
            marks = annotations_of(state.volume)
            if marks.get(RESTORED_FROM) != snapshot.id or CHANGED_BY not in marks:
                return False  # A PV that a rebuild has made has only the first of these.
            times.append(_restored_at(state.volume))
        age, claims = self._seen.now() - max(times), [self._ref(name) for name in sorted(snapshots)]
        is_finished = any(claim in self._finished for claim in claims)
        if not self._request.from_snapshot or (self._request.force and not is_finished):
            return False
        said = f"was restored from {source} at {format_time(max(times))}, {age_in_words(age)} ago"
        again = self._command(snapshots, checkpoint, force=True)
        minutes = self._request.naming.reuse_minutes
        if not (minutes and age <= 60 * minutes) and not is_finished:
            raise Refused(f"It {said}, and may have been written to since. Going back again discards that.", again)
        if not is_finished:
            self._result.done_before.append(
                f"{listed(claims)} {said}, so it is left alone. To go back once more, and discard what was written "
                f"since: `{again}`"
            )
        for name in snapshots:
            self._decided[name] = replace(self._targets[name], is_restored=True)
        return True

    # The results.

    def _put_on(self, snapshots: dict[str, Snapshot], checkpoint: Checkpoint | None) -> None:
        together = tuple(sorted(snapshots)) if len(snapshots) > 1 else ()
        for name, snapshot in snapshots.items():
            target = self._target_for(name, checkpoint)
            assert target is not None
            source = checkpoint.id if checkpoint else ""
            desired = replace(target.desired, snapshot=snapshot.id, checkpoint=source, together=together)
            self._decided[name] = replace(target, desired=desired, named=target.named or target.pair.claim is None)

    def _refuse(self, names: Iterable[str], error: LifeboatError) -> None:
        for name in names:
            target = self._targets.get(name)
            if target is None:
                self._result.refusals.append(Refusal(self._ref(name), str(error), getattr(error, "next_step", "")))
            else:
                self._decided[name] = replace(target, refused=error)

    def _command(self, names: Iterable[str], checkpoint: Checkpoint | None = None, *, force: bool = False) -> Command:
        """Return the command that restores these PVCs, with what else this run was asked."""
        request, desired = self._request, self._desired
        variables: dict[str, str | bool] = {
            "claims": ",".join(self._ref(name).full_name for name in sorted(names)),
            "snapshot_name": checkpoint.id if checkpoint else request.naming.name if request.from_snapshot else "",
            "before": "" if checkpoint else request.before,
            "snapshot_class": self._disks.classes.named,
            "to_zone": desired.to_zone,
            "allow_downtime": True,
            "allow_managed": desired.allow_managed,
            "pause_managers": desired.pause_managers,
            "force": force,
        }
        return Command("restore", **{name: value for name, value in variables.items() if value})

    def _ref(self, name: str) -> Ref:
        return Ref(PVC, self._name, name)


def _is_begun(target: Target) -> bool:
    return target.prior is not None and target.prior.is_past_return


def _spread(snapshots: Collection[Snapshot]) -> timedelta:
    times = [snapshot.created for snapshot in snapshots]
    return max(times) - min(times)


def _restored_at(volume: Obj) -> float:
    """Return when the PV got its restored disk. Without the annotation, that is when it was last created."""
    return parse_time(annotations_of(volume).get(RESTORED_AT) or volume["metadata"]["creationTimestamp"])
