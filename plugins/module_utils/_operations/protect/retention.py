"""Retention, and deletion by name: whole checkpoints, and the snapshots that belong to none."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from ..._cloud import choice
from ..._cloud.clouds import anywhere, unwrap
from ..._cloud.model import CLOUD_TITLES, DiskRef, Snapshot
from ..._engine.entry import Entry
from ..._engine.phases import Phases, Protect
from ..._engine.plan import Job, Plan, Stage
from ..._engine.run import Run
from ..._kube.errors import Forbidden
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, phase_of
from ..._procedures.checkpoints.write import naming_step
from ..._procedures.disks.snapshot_deletion import Deletions, disk_refs
from ..._procedures.disks.snapshots import Naming, Wanted
from ..._resources.checkpoints.catalog import catalog_of
from ..._resources.checkpoints.choice import Wish
from ..._resources.checkpoints.expiry import Held, SecretsNeeded, expired
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.disks.disks import Disks, Unread
from ..._resources.disks.expiry import Retention, last_good, last_of_lost_disks
from ..._resources.volumes.pairs import reserved_for
from ..._resources.volumes.selection import Selected
from ..._resources.volumes.sharing import ByDisk
from ..._text import did_you_mean, listed
from .checkpoints import Point

# A key of Link.facts. The IDs of the checkpoints that the chain has removed, or in check mode would have.
_REMOVED = "removed"


class Expiry:
    """What one pass of retention or deletion removes. Call `look`, then one of the methods that delete."""

    def __init__(self, run: Run, disks: Disks, selected: Selected | None, *, sees_snapshots: bool = True) -> None:
        self._run, self._disks, self._selected, self._sees_snapshots = run, disks, selected, sees_snapshots
        self.store = CheckpointStore(run.context)
        self._needed = SecretsNeeded(disks.seen, self.store, disks if sees_snapshots else None)
        pairs = selected.all_pairs if selected else []
        self._claims = {pair.claim_ref for pair in pairs if pair.claim}
        self._chosen = {pair.claim_ref for pair in selected.pairs if pair.claim} if selected else set()
        self._users = ByDisk((pair.volume, pair.claim_ref) for pair in pairs if pair.volume and pair.claim)
        self._every: list[Snapshot] = []
        # By namespace, newest first.
        self._held: dict[str, list[Held]] = {}
        # The checkpoints whose snapshots could not be looked for.
        self._unknown: set[str] = set()
        # By ID, `Point.secrets` of each checkpoint that check mode only foresees.
        self._unwritten: dict[str, dict[str, str]] = {}

    def look(self, namespaces: Collection[str], near: Iterable[DiskRef], known: Iterable[Snapshot]) -> None:
        """Read these namespaces' checkpoints, and our snapshots wherever those have any. `known` are the freshest."""
        try:
            self.store.read_ahead(namespaces)
            stored = {name: self.store.every(name) for name in namespaces}
        except Forbidden:
            stored = {}  # Such an account has written none, and must not take another's apart.
        places = {each.id: self._places_of(each) for found in stored.values() for each in found}
        everywhere = {*near, *(ref for refs in places.values() for ref in refs or ())}
        everywhere.update(self._disks.places_of_replaced_data() if self._sees_snapshots and stored else ())
        unread: Unread = {}
        ours = self._disks.own_snapshots(everywhere, unread) if everywhere and stored else []
        self._unknown = {key for key, refs in places.items() if refs is None or any(r.cloud in unread for r in refs)}
        if self._unknown:
            why = " ".join(map(str, unread.values())) or "This run does not ask their provider."
            kept = listed(sorted(self._unknown))
            self._run.report.notes.append(f"These checkpoints stay, as their snapshots are unknown: {kept}. {why}")
        self._every = choice.newest_first({snapshot.id.lower(): snapshot for snapshot in (*ours, *known)}.values())
        removed = self._run.link.facts.get(_REMOVED, ())
        for name, found in stored.items():
            catalog, self._held[name] = catalog_of(name, found, self._every), []
            for checkpoint in catalog.checkpoints:
                snapshots = catalog.every_snapshot_of(checkpoint)
                # The snapshots of a PV that has no PVC are no state of the application.
                is_of_claims = checkpoint.source != "snapshots" or any(s.record and s.record.claim for s in snapshots)
                if checkpoint.reason == "hook":
                    continue  # It stays for as long as what that hook has stopped is stopped: see before_hook.py.
                if checkpoint.cluster == self._disks.cluster and is_of_claims and checkpoint.id not in removed:
                    self._held[name].append(Held.of(checkpoint, snapshots))

    def after_snapshots(
        self, points: Sequence[Point], wanted: Sequence[Wanted], naming: Naming, retention: Retention
    ) -> Phases[Obj]:
        """Apply retention to each namespace whose new checkpoint is whole, and each disk with a new snapshot."""
        safe = ready_ones(self._run, wanted)
        own = {item.snapshot.id for item in safe if item.snapshot}
        # In check mode the new snapshots are only foreseen.
        coming = {item.state.disk.uid for item in safe if item.state.disk and not item.snapshot}
        loose = self._earlier_ones(safe)
        failed = {Ref.of(PVC, item.claim).full_name for item in wanted if item.claim and item not in safe}
        old = []
        for snapshot in self._loose(retention.expired(loose, () if naming.name else coming)):
            # A PVC's former disk may have got its snapshot, under a PV of its own, while its present disk got none.
            if snapshot.id not in own and not (snapshot.record and snapshot.record.claim_name in failed):
                old.append(snapshot)
        going: list[Held] = []
        for point in points:
            if point.is_whole and point.checkpoint.namespace.name in self._held:
                self._foresee(point, naming)
                expiring = self._expired(point.checkpoint.namespace.name, retention)
                going += (each for each in expiring if each.checkpoint.id != point.checkpoint.id)
        subjects = {Ref.of(PVC, item.claim) for item in safe if item.claim} | disk_refs(i.state.ref for i in safe)
        spared = self._last_good_ones(coming)
        return (yield from self._delete(old, going, spared, lambda entry: not subjects.isdisjoint(entry.subjects)))

    def to_make_room(self, retention: Retention) -> Phases[Obj]:
        """Apply retention ahead of the new checkpoints, which the store has no room for."""
        going: list[Held] = []
        for name, held in self._held.items():
            newest = next((each for each in held if each.is_whole), None)
            going += (each for each in self._expired(name, retention) if newest and each is not newest)
        removed = yield from self._delete([], going, self._last_good_ones(()), lambda entry: False)
        self._disks.forget()
        return removed

    def by_rules(self, found: list[Snapshot], retention: Retention, concerns: Callable[[Entry], bool]) -> Phases[Obj]:
        """Apply retention without a new snapshot. `found` are the snapshots of the selection."""
        old = self._loose(retention.expired(found))
        going = [each for name in self._held for each in self._expired(name, retention)]
        leaving = [*old, *(snapshot for each in going for snapshot in each.snapshots)]
        return (yield from self._delete(old, going, last_of_lost_disks(self._disks, leaving, self._every), concerns))

    def by_name(
        self, name: str, found: list[Snapshot], retention: Retention | None, concerns: Callable[[Entry], bool]
    ) -> Phases[Obj]:
        """Delete the selection's snapshots of this name or ID, and each checkpoint of it that is left with none."""
        now, reach = self._disks.seen.now(), {snapshot.id for snapshot in found}
        seconds = retention.seconds if retention else float("-inf")
        stored = [each for held in self._held.values() for each in held if each.checkpoint.source == "header"]
        # A snapshot's record keeps a name that its checkpoint has lost. One that failed has never had its name.
        renamed: set[str] = set()
        for each in stored:
            could_have_it = each.checkpoint.is_complete and all(each.checkpoint.snapshots.values())
            if could_have_it and not Wish(name).among([each.checkpoint]):
                renamed.update(snapshot.id for snapshot in each.snapshots)
        called = {}
        for snapshot in found:
            if choice.is_called(replace(snapshot, name="") if snapshot.id in renamed else snapshot, name):
                called[snapshot.id] = snapshot
        going = []
        for each in (each for held in self._held.values() for each in held if Wish(name).among([each.checkpoint])):
            called |= {snapshot.id: snapshot for snapshot in each.snapshots if snapshot.id in reach}
            is_emptied = reach.issuperset(snapshot.id for snapshot in each.snapshots)
            if each in stored and is_emptied and self._is_in_reach(each) and each.age(now) > seconds:
                going.append(each)
        old = [snapshot for snapshot in called.values() if choice.age_seconds(snapshot) > seconds]
        if not (called or going or self._run.results.has_problems):
            near = did_you_mean(name, (snapshot.name for snapshot in found if snapshot.id not in renamed))
            self._run.report.notes.append(f"No snapshot is called {name!r}.{near}")
        needed = self._why_needed(going, {snapshot.id for snapshot in old})
        going = [each for each in going if each not in needed]
        within = {snapshot.id for each in going for snapshot in each.snapshots}
        deletions = Deletions(
            self._disks,
            [s for s in old if s.id not in within],
            concerns,
            checkpoints=going,
            namespaces=list(self._held),
        )
        result = yield from self._carry_out(deletions)
        if not self._run.results.has_problems:
            home = self._run.journal.namespace
            for each, why in needed.items():
                self._run.report.notes.append(f"The objects of {each.checkpoint} stay, without snapshots: {why}.")
            jobs = [Job((), [naming_step(each.checkpoint, "", home)]) for each in needed if each.checkpoint.name]
            yield Protect(Plan([Stage("Name checkpoints", jobs)]))
        return result

    def _places_of(self, checkpoint: Checkpoint) -> list[DiskRef] | None:
        """Return where its snapshots are, or None if this run cannot look there."""
        if checkpoint.source != "header" or checkpoint.cluster != self._disks.cluster:
            return []
        if not self._sees_snapshots:
            return None if checkpoint.snapshots else []
        places = []
        for member in checkpoint.members:
            if member.claim.name not in checkpoint.snapshots:
                continue
            cloud = self._disks.clouds.cloud_of_snapshot_id(checkpoint.snapshots[member.claim.name])
            refs = [ref for ref in self._disks.located([member.volume]).values() if self._disks.may_ask(ref.cloud)]
            if cloud and cloud not in CLOUD_TITLES:
                refs = [anywhere(cloud)]
            elif cloud and not refs:
                return None
            places += refs
        return places

    def _foresee(self, point: Point, naming: Naming) -> None:
        """Make check mode see the namespace as the run will: with its new checkpoint, which has taken the name."""
        checkpoint, held = point.checkpoint, self._held[point.checkpoint.namespace.name]
        if not checkpoint.is_complete:
            foreseen = replace(checkpoint, is_complete=True, snapshots=dict.fromkeys(point.items, ""))
            held[:] = [Held(foreseen), *(each for each in held if each.checkpoint.id != checkpoint.id)]
            self._unwritten[checkpoint.id] = point.secrets
        for each in held:
            if each.checkpoint.id == checkpoint.id:
                each.is_whole, each.is_named = True, each.is_named or bool(naming.name)
            elif naming.name and each.checkpoint.source == "header" and Wish(naming.name).among([each.checkpoint]):
                each.is_named = False

    def _expired(self, namespace: str, retention: Retention) -> list[Held]:
        claims = {claim.name for claim in self._claims if claim and claim.namespace == namespace}
        going = []
        for each in expired(self._held[namespace], retention, claims, self._disks.seen.now()):
            if not self._is_in_reach(each):
                continue
            if outside := self._outside_selection(each):
                note = f"{namespace} keeps {each.checkpoint}: it has a snapshot of {outside}, which is not selected."
                self._run.report.notes.append(note)
            else:
                going.append(each)
        return going

    def _is_in_reach(self, held: Held) -> bool:
        """Tell whether the selection means this checkpoint, and all its snapshots are known."""
        checkpoint, selected = held.checkpoint, self._selected
        if selected is None or checkpoint.id in self._unknown:
            return False
        if selected.includes([checkpoint.claim_ref("")], ()):
            return True
        for member in checkpoint.members:
            is_meant = member.claim in self._chosen or selected.includes([member.claim, Ref.of(PV, member.volume)], ())
            if is_meant and (member.claim.name in checkpoint.snapshots or not checkpoint.snapshots):
                return True
        return False

    def _outside_selection(self, held: Held) -> Ref | None:
        """Return a PVC that is not selected, and whose snapshot would go with this checkpoint."""
        for snapshot in held.snapshots:
            record = snapshot.record
            if not (record and record.volume and record.claim_name):
                continue
            claim = Ref(PVC, *record.claim_name.split("/", 1))
            if claim in self._claims and claim not in self._chosen:
                return claim
            # A disk that another PVC has now keeps its snapshots until it has one under that PVC's name.
            for user in self._users.on_disk_of(record.volume):
                if user and user not in self._chosen and not self._has_snapshot_as(user, snapshot):
                    return user
        return None

    def _has_snapshot_as(self, claim: Ref, earlier: Snapshot) -> bool:
        for snapshot in last_good(each for each in self._every if each.source_uid == earlier.source_uid):
            if snapshot.record and snapshot.record.claim_name == claim.full_name:
                return True
        return False

    def _loose(self, snapshots: Iterable[Snapshot]) -> list[Snapshot]:
        """Leave out those that go only with their checkpoint."""
        held = {snapshot.id for each in self._held.values() for one in each for snapshot in one.snapshots}
        loose = []
        for snapshot in snapshots:
            record = snapshot.record
            is_anothers = record and self._disks.cluster and record.cluster != self._disks.cluster
            if snapshot.id not in held and record and (is_anothers or not record.checkpoint):
                loose.append(snapshot)
            elif self._selected is None:
                note = "Snapshots that belong to a checkpoint go only with it: select its namespace, not its disks."
                self._run.report.notes.append(note)
        return loose

    def _earlier_ones(self, items: Sequence[Wanted]) -> list[Snapshot]:
        """Return the snapshots of these disks, and of those that their PVCs had before."""
        disks, refs = self._disks, [item.state.ref for item in items if item.state.ref]
        claims = {Ref.of(PVC, item.claim) for item in items if item.claim}
        present = [snapshot for found in disks.snapshots(refs).values() for snapshot in unwrap(found)]
        earlier = _of_claims(disks, disks.own_snapshots(refs), claims) if claims else []
        new = [item.snapshot for item in items if item.snapshot]
        every = {each.id.lower(): each for each in (*_without_those_in_use(disks, earlier, claims), *present, *new)}
        self._every = choice.newest_first(({each.id.lower(): each for each in self._every} | every).values())
        return list(every.values())

    def _last_good_ones(self, coming: Collection[str]) -> dict[str, str]:
        last = (snapshot for snapshot in last_good(self._every) if snapshot.source_uid not in coming)
        return {snapshot.id: f"it is the last good one of disk {snapshot.source}" for snapshot in last}

    def _why_needed(self, going: Collection[Held], leaving: Collection[str]) -> dict[Held, str]:
        kept = [snapshot for snapshot in self._every if snapshot.id not in leaving]
        reasons: dict[Held, str] = {}
        for name in {each.checkpoint.namespace.name for each in going}:
            reasons |= self._needed.among(self._held[name], going, kept, self._unwritten, self._chosen.__contains__)
        return reasons

    def _delete(
        self, old: list[Snapshot], going: list[Held], spared: dict[str, str], concerns: Callable[[Entry], bool]
    ) -> Phases[Obj]:
        free = [each for each in going if spared.keys().isdisjoint(snapshot.id for snapshot in each.snapshots)]
        leaving = {snapshot.id for snapshot in (*old, *(s for each in free for s in each.snapshots))} - spared.keys()
        needed = self._why_needed(free, leaving)
        for each, why in needed.items():
            self._run.report.notes.append(f"{each.checkpoint.namespace.name} keeps {each.checkpoint}: {why}.")
        going = [each for each in going if each not in needed]
        deletions = Deletions(self._disks, old, concerns, spared, self._every, going, list(self._held))
        return (yield from self._carry_out(deletions))

    def _carry_out(self, deletions: Deletions) -> Phases[Obj]:
        plan = yield from deletions.carry_out(self._run)
        removed = [each for each in plan.removed if not self._run.results.is_blocked([each.namespace])]
        if removed:
            self._run.link.facts[_REMOVED] = [*self._run.link.facts.get(_REMOVED, ()), *(each.id for each in removed)]
        return {
            "snapshots": [snapshot.summary() for snapshot in plan.going],
            "checkpoints": [{**each.summary(), "use": "removed"} for each in removed],
        }


def ready_ones(run: Run, wanted: Sequence[Wanted]) -> list[Wanted]:
    """Return the disks whose new snapshot is ready, or in check mode would be."""
    troubled = run.results.refused | run.results.targets("failed")
    # One that failed in an earlier link of the chain is skipped in this one, and leaves no failure in its report.
    taken = (item for item in wanted if item.is_planned and not run.results.is_blocked(item.subjects))
    return [item for item in taken if item.state.target not in troubled]


def _without_those_in_use(disks: Disks, snapshots: list[Snapshot], claims: set[Ref]) -> list[Snapshot]:
    """Leave out the disks that other PVCs have now. Their old snapshots go when those PVCs get a new one."""
    try:
        volumes = disks.seen.list(PV) if snapshots else []
    except Forbidden:
        return []
    others = [each for each in volumes if phase_of(each) == "Bound" and reserved_for(each) not in claims]
    refs = list(disks.located(others).values())
    refs += [ref for volume in others for _, ref in disks.cluster_disks(volume)]
    in_use = {ref.name.lower() for ref in refs}
    return [snapshot for snapshot in snapshots if snapshot.source.name.lower() not in in_use]


def _of_claims(disks: Disks, ours: list[Snapshot], claims: set[Ref]) -> list[Snapshot]:
    """Also of the disks that they had before. Another cluster may have claims of the same names."""
    names = {claim.full_name for claim in claims}
    here = (s for s in ours if s.record and disks.cluster and s.record.cluster == disks.cluster)
    return [snapshot for snapshot in here if snapshot.record and snapshot.record.claim_name in names]
