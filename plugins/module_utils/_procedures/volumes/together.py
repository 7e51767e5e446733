"""What goes with a disk that is replaced: the other disks of its pod, its Secrets, and a checkpoint of how things are.

The Secrets are changed first and the PVs last, so a pod whose PVs have all been changed may start.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from ..._cloud.model import Snapshot
from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import DamagedRecord
from ..._engine.letting_go import deleting
from ..._engine.plan import Outcome, Plan, Step
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, PV, PVC, SECRET
from ..._kube.objects import Obj, Ref, annotations_of, controller_of, is_terminating, name_of, parse_time, uid_of
from ..._resources.cascade.collateral import secrets_named_by
from ..._resources.checkpoints.catalog import catalog_of
from ..._resources.checkpoints.last_known import before_release
from ..._resources.checkpoints.model import SECRETS, Checkpoint, Reason, Saved, SavedContents, values_of
from ..._resources.checkpoints.store import CheckpointStore, putting_back
from ..._resources.volumes.copies import DISK_FROM
from ..._resources.volumes.pairs import reserved_for, volume_bound_to
from ..._resources.volumes.sharing import is_same_disk
from ..._resources.workloads.secrets import PodUse, uses_in, uses_of
from ..._text import listed
from ..checkpoints.secrets import SecretChange, change_for, changed_meanwhile, rehearsal_steps, secret_step, take_back
from ..checkpoints.write import Writer, causes, missing_findings
from ..pauses.resume import PauseEntry
from ..pauses.stop import Stop
from .goal import Goal
from .survey import Survey

# An object's creation time, and the server's time as a run knows it, are each right to within a second.
_CLOCK_ERROR_SECONDS = 2


@dataclass
class AroundSwaps:
    """The steps that one job takes beside its swaps."""

    before_stopping: list[Step] = field(default_factory=list)
    before_swapping: list[Step] = field(default_factory=list)
    on_failure: list[Step] = field(default_factory=list)


@dataclass
class _Secrets:
    """What happens to the Secrets of some PVCs that come from one checkpoint."""

    goals: list[Goal]
    source: Checkpoint | None = None
    # For the snapshots of Released PVs, those PVs. `source` is then the last checkpoint with their disks.
    released: list[Obj] = field(default_factory=list)
    changes: list[SecretChange] = field(default_factory=list)
    # By name, the values of each Secret that was compared; None for one that is absent.
    compared: dict[str, Obj | None] = field(default_factory=dict, repr=False)
    # By the name of each Secret that changes, the PVCs that it goes with.
    claims_of: dict[str, set[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    refusals: dict[Goal, Refusal] = field(default_factory=dict)


class Together:
    """It reads nothing for a plan in which every PVC keeps its disk."""

    def __init__(self, survey: Survey, plan: Plan, checkpoints: list[Obj]) -> None:
        self._survey, self._seen, self._plan, self._checkpoints = survey, survey.seen, plan, checkpoints
        self._run = None if survey.request.only_disks else survey.request.run
        self._store = CheckpointStore(self._run.context) if self._run else None
        self._secrets: list[_Secrets] = []
        self._written: dict[str, tuple[Checkpoint, SavedContents]] = {}
        self._lock = threading.Lock()

    def refuse_mixes(self, goals: list[Goal]) -> set[Goal]:
        """Refuse each goal that would leave a pod with disks or Secrets of two times, and return those."""
        due = [goal for goal in goals if _leaves_its_disk(goal)]
        refused: dict[Goal, Refusal] = {}
        while due and self._store:
            found = _without_their_mates(due, [goal for goal in goals if goal not in refused])
            if not found:
                sources = self._by_source(self._store, due)
                found = self._beside_later_disks(sources, due)
            if not found:
                self._secrets = [self._compare(self._store, *each) for each in sources]
                found = {goal: refusal for each in self._secrets for goal, refusal in each.refusals.items()}
            if not found:
                break
            refused |= found
            due, self._secrets = [goal for goal in due if goal not in refused], []
        self._plan.refusals += refused.values()
        for each in self._secrets:
            self._plan.notes += each.notes
            if each.source:
                self._plan.findings += missing_findings(each.source)
                self._checkpoints.append({**each.source.summary(), "use": "read"})
        return set(refused)

    @property
    def groups(self) -> list[set[Ref]]:
        """The PVCs that must change in one stop: those of one pod, and those that share a Secret that changes."""
        groups = []
        for each in self._secrets:
            namespace = _claim_of(each.goals[0]).namespace
            for names in (*each.claims_of.values(), *(goal.desired.together for goal in each.goals)):
                groups.append({Ref(PVC, namespace, name) for name in names})
        return groups

    def steps(self, all_goals: list[Goal], stop: Stop) -> AroundSwaps:
        goals, around = [goal for goal in all_goals if _leaves_its_disk(goal)], AroundSwaps()
        if self._survey.request.only_disks and any(goal.refills for goal in goals):
            for goal in goals:
                goal.saved_in = goal.saved_in or self._survey.request.saved_in.get(stop.namespace, "")
            around.before_swapping = [_beginning_step(goals, [], stop)]
        if not goals or self._run is None:
            return around
        names = {_claim_of(goal).name for goal in goals}
        changes, compared = list[SecretChange](), dict[str, Obj | None]()
        for each in self._secrets:
            own = [change for change in each.changes if each.claims_of[change.ref.name] & names]
            if each.source and own and not set(goals).isdisjoint(each.goals):
                changes += own
                around.before_swapping += [secret_step(change, each.source) for change in own]
                compared |= {change.ref.name: each.compared[change.ref.name] for change in own}
        around.before_stopping = [step for change in changes for step in rehearsal_steps(change)]
        namespace = self._seen.get(Ref(NAMESPACE, "", stop.namespace))
        overwrites = any(change.live for change in changes)
        has_disks = any(uid_of(goal.volume) for goal in goals)
        # Once a killed run has changed a Secret, the disks that are to be left no longer go with the live ones.
        is_saved = all(goal.is_begun and goal.saved_in for goal in goals) and self._holds(goals[0], changes)
        if namespace and (overwrites or has_disks) and not is_saved:
            needs = may("list create", SECRET, self._run.journal.namespace) if overwrites else ()
            detail = "Write a checkpoint of its PVCs and Secrets as they are now"
            write = partial(self._write, self._run, namespace, goals, compared)
            target = Ref(NAMESPACE, "", stop.namespace)
            around.before_stopping.append(Step("checkpoint", target, detail, write, needs, needs_approval=False))
        if changes or any(goal.is_begun or goal.desired.together or goal.refills for goal in goals):
            first, is_resumed = goals[0].volume_ref, any(goal.is_begun for goal in goals)
            around.before_swapping.insert(0, _beginning_step(goals, changes, stop))
            if not is_resumed:
                call_off, going = partial(_call_off, goals, changes, stop), deleting(*(each.ref for each in changes))
                around.on_failure = [Step("salvage", first, "Call it off", call_off, writes=False, lets_go=going)]
        return around

    # The pod's other disks.

    def _beside_later_disks(
        self, sources: list[tuple[Checkpoint | None, list[Goal]]], due: list[Goal]
    ) -> dict[Goal, Refusal]:
        """Refuse each earlier disk whose pod has got another PVC since, which stays as it is."""
        refused: dict[Goal, Refusal] = {}
        if self._survey.request.force:
            return refused
        leaving = {_claim_of(goal) for goal in due}
        for source, goals in sources:
            for goal in goals:
                if goal.desired.snapshot or not goal.desired.previous or goal.is_begun:
                    continue
                if later := [mate for mate in self._later_mates(goal, source) if mate not in leaving]:
                    detail = (
                        f"It stays on its disk. Its pod also uses {listed(later)}, which is newer than the earlier "
                        "disk, and would start on disks of two times."
                    )
                    way = "take that PVC out of the workload, and run the same command again"
                    if self._reason(goals) != "rollback":
                        way += "; or, if the mix is what you mean, add -e lifeboat_force=true"
                    refused[goal] = Refusal(_claim_of(goal), detail, way)
        return refused

    def _later_mates(self, goal: Goal, source: Checkpoint | None) -> list[Ref]:
        """Return the other PVCs of a goal's pod that were not there in the time of its earlier disk."""
        claim = _claim_of(goal)
        if source:
            since = source.time - _CLOCK_ERROR_SECONDS
        elif goal.pair.claim and self._reason([goal]) != "rollback":
            since = _created(goal.pair.claim)  # It has taken the place of the earlier disk's PVC.
        else:
            return []
        names = set[str]()
        for use in self._survey.request.pod_uses(self._seen, claim.namespace, [claim.name]):
            if claim.name in use.claims:
                names |= use.claims
        later = []
        for name in sorted(names - {claim.name, *goal.desired.together}):
            ref = Ref(PVC, claim.namespace, name)
            mate = self._seen.find(ref)
            volume = volume_bound_to(self._seen, mate) if mate and _created(mate) >= since else None
            if volume and not (source.has_data_of(volume) if source else DISK_FROM in annotations_of(volume)):
                later.append(ref)
        return later

    # The Secrets.

    def _compare(self, store: CheckpointStore, source: Checkpoint | None, goals: list[Goal]) -> _Secrets:
        result, namespace = _Secrets(goals, source), _claim_of(goals[0]).namespace
        if not (goals[0].desired.snapshot or goals[0].desired.previous):
            return result  # A move copies the data as it is.
        if goals[0].desired.snapshot and (source is None or (source.source == "snapshots" and not source.has_secrets)):
            self._find_source_of_released(store, result)
            source = result.source
        names = {_claim_of(goal).name for goal in goals}
        existing = {name_of(claim) for claim in self._seen.list(PVC, namespace)}
        existing |= self._survey.request.claims_to_return(namespace)
        today = self._survey.request.pod_uses(self._seen, namespace, existing | names)
        used = _secrets_of(names, today, goals)
        subject = listed(f"{namespace}/{name}" for name in sorted(names))
        if source and (goals[0].desired.previous or result.released):
            result.notes += [f"The earlier disk of {subject} is last in {source.describe(self._seen.now())}."]
            result.notes += source.remarks
        contents = store.contents(source) if source else SavedContents()
        objects = contents.objects if used or not source else _objects_near(store, source)
        then = uses_of(((each.kind, each.live) for each in objects), names)
        for name, claims in _secrets_of(names, then, goals).items():
            used.setdefault(name, set()).update(claims)
        if not used:
            return result
        try:
            live = {name: self._seen.get(Ref(SECRET, namespace, name)) for name in sorted(used)}
        except Forbidden:
            live = {}
        if cause := _why_unknown(source, contents, may_read=bool(live)):
            result.notes.append(
                f"The Secrets that go with the earlier data of {subject} are unknown, since {cause}. These stay as "
                f"they are, and may not open it: {listed(sorted(used), 10)}."
            )
            return result
        # After a kill, a run goes on with this checkpoint's snapshots, and a Released PV's are not among them.
        for goal in () if result.released else goals:
            goal.desired = replace(goal.desired, checkpoint=source.id if source else "")
        for name, secret in live.items():
            self._compare_one(result, contents, Ref(SECRET, namespace, name), secret, used[name], today, existing)
        return result

    def _compare_one(
        self,
        result: _Secrets,
        contents: SavedContents,
        ref: Ref,
        live: Obj | None,
        claims: set[str],
        today: list[PodUse],
        existing: set[str],
    ) -> None:
        saved, goals = contents.secret(ref.name), result.goals
        if saved is None:
            if live:
                result.notes.append(f"{ref} is not in {result.source}, so it stays as it is.")
            return
        users = [use for use in today if ref.name in use.secrets]
        keys = {key for use in users for key in use.secrets[ref.name]}
        change, note = change_for(saved, live, keys, self._seen.now())
        result.notes += filter(None, [note])
        if change is None:
            return
        if result.released and uid_of(live) == saved.ref.uid and not _has_had_other_disks(goals, result.released):
            result.notes.append(
                f"{ref} has changed since {result.source}, and no other disk has been used with it, so it stays as it "
                f"is. To give it the earlier values: `{putting_back(ref, contents.copies[ref.name])}`"
            )
            return
        restored = {_claim_of(goal).name for goal in goals} | self._restored_already(goals)
        others = [use for use in users if not use.claims & restored]
        # A replica that was scaled away does not hold back those that run on. One of a stopped workload does.
        running = {use.user for use in users if use.claims & restored and (use.is_listed or self._is_paused(use))}
        due = [use for use in others if use.is_listed or use.user not in running]
        staying = {name for use in due for name in use.claims & existing}
        staying |= self._claims_of_volumes_naming(ref) - restored
        is_begun = any(goal.is_begun for goal in goals)
        is_decided = any(ref.name in goal.secrets for goal in goals)
        if live and staying and not is_decided:
            shared = f"{ref} has changed since {result.source}, and also goes with {listed(sorted(staying))}"
            by_hand = putting_back(ref, contents.copies[ref.name])
            if is_begun or self._survey.request.force:
                result.notes.append(f"{shared}, so it stays as it is. To give it the earlier values: `{by_hand}`")
                return
            detail = f"{shared}, whose data stays as it is. One Secret cannot serve both times."
            way: Command | str
            if self._reason(goals) == "rollback":
                way = f"scale those replicas away, or give it the earlier values: `{by_hand}`. Then run this again"
            else:
                detail += " Take them all back; or add -e lifeboat_force=true, which leaves the Secret as it is."
                way = self._with_all(result, staying, today)
            for goal in goals:
                if _claim_of(goal).name in claims:
                    result.refusals[goal] = Refusal(_claim_of(goal), detail, way)
            return
        result.changes.append(change)
        result.compared[ref.name], result.claims_of[ref.name] = live and values_of(live), claims
        if live is None:
            result.notes.append(f"{ref} has been deleted, and comes back from {result.source}.")
            return
        note = f"{ref} goes back to its values in {result.source}. Its present ones are saved first."
        owner = controller_of(live)
        note += f" Change them in {owner['kind']} {owner['name']} too." if owner else " Change your manifests to match."
        if readers := dict.fromkeys(use.user for use in others if use.is_listed):
            note += f" It is also used by {listed(readers)}, which is not stopped: restart that."
        result.notes.append(note)

    def _is_paused(self, use: PodUse) -> bool:
        """Tell whether an unfinished operation has stopped this pod."""
        claims = {Ref(PVC, use.user.namespace, name) for name in use.claims}
        return any(
            claims.intersection(each.subjects) for each in self._seen.unfinished.entries(PauseEntry.TYPE, "open")
        )

    def _by_source(self, store: CheckpointStore, goals: list[Goal]) -> list[tuple[Checkpoint | None, list[Goal]]]:
        """Sort the goals by the checkpoint that has their Secrets."""
        groups = defaultdict(list)
        for goal in goals:
            desired = goal.desired
            kind = "snapshot" if desired.snapshot else "earlier" if desired.previous else "copy"
            groups[_claim_of(goal).namespace, kind, desired.checkpoint].append(goal)
        found: list[tuple[Checkpoint | None, list[Goal]]] = []
        for (namespace, kind, wanted), group in groups.items():
            source = self._named(store, namespace, wanted, group) if wanted else None
            rest = group if source is None and kind == "earlier" else []
            if not rest:
                found.append((source, group))
            while rest:
                source = self._last_with_disks(store, store.of(namespace), {goal: goal.new_volume for goal in rest})
                held = [goal for goal in rest if source is None or source.has_data_of(goal.new_volume)]
                found.append((source, held))
                rest = [goal for goal in rest if goal not in held]
        return found

    def _named(self, store: CheckpointStore, namespace: str, wanted: str, goals: list[Goal]) -> Checkpoint | None:
        known = store.every(namespace)
        if goals[0].desired.snapshot and all(each.id != wanted for each in known):
            known = catalog_of(namespace, known, self._snapshots_near(goals)).checkpoints
        return next((each for each in known if each.id == wanted), None)

    def _snapshots_near(self, goals: list[Goal]) -> list[Snapshot]:
        disks = self._survey.request.disks
        if disks is None:
            return []
        near = list(disks.located(goal.new_volume for goal in goals).values())
        near = near or [ref for goal in goals for _, ref in disks.cluster_disks(goal.new_volume)]
        return disks.own_snapshots(near, {})

    def _find_source_of_released(self, store: CheckpointStore, result: _Secrets) -> None:
        """If all these snapshots are of Released PVs, take the Secrets from the last checkpoint with their disks."""
        checkpoints, volumes = store.of(_claim_of(result.goals[0]).namespace), {}
        snapshots = {each.id.lower(): each for each in self._snapshots_near(result.goals)} if checkpoints else {}
        for goal in result.goals:
            snapshot = snapshots.get(goal.desired.snapshot.lower())
            if not (snapshot and snapshot.record and snapshot.record.volume):
                return
            checkpoints, volumes[goal] = before_release(snapshot, checkpoints), snapshot.record.volume
        if last := self._last_with_disks(store, checkpoints, volumes):
            result.source, result.released = last, list(volumes.values())

    def _last_with_disks(
        self, store: CheckpointStore, checkpoints: list[Checkpoint], volumes: dict[Goal, Obj]
    ) -> Checkpoint | None:
        """Return the newest checkpoint with these earlier disks and their Secrets, or with as many as any has.

        That of a half-deleted application has the disks, and no longer the Secrets.
        """
        goals = list(volumes)
        namespace, names = _claim_of(goals[0]).namespace, {_claim_of(goal).name for goal in goals}
        wanted = _secrets_of(names, uses_in(self._seen, namespace, names), goals).keys()
        best, most = None, (0, -1)
        for checkpoint in checkpoints:
            disks = sum(map(checkpoint.has_data_of, volumes.values()))
            if not disks:
                continue
            secrets = len(wanted & store.contents(checkpoint).copies.keys()) if checkpoint.has_secrets else 0
            if (disks, secrets) > most:
                best, most = checkpoint, (disks, secrets)
            if most == (len(goals), len(wanted)):
                break
        return best

    def _restored_already(self, goals: list[Goal]) -> set[str]:
        """Return the PVCs that have got their disks from the same checkpoint, in this operation or just before it."""
        names = {name for goal in goals for name in goal.desired.together}
        for target in self._survey.targets:
            claim = target.pair.claim_ref
            is_done = target.is_restored or (target.prior is not None and target.prior.is_committed)
            if claim and is_done and claim.namespace == _claim_of(goals[0]).namespace:
                names.add(claim.name)
        return names

    def _claims_of_volumes_naming(self, secret: Ref) -> set[str]:
        names = set()
        for volume in self._seen.list(PV):
            claim = reserved_for(volume)
            if claim and secret in secrets_named_by(volume) and self._seen.find(claim):
                names.add(claim.name if claim.namespace == secret.namespace else claim.full_name)
        return names

    def _with_all(self, result: _Secrets, staying: set[str], today: list[PodUse]) -> Command | str:
        goal, source = result.goals[0], result.source
        if source is None or not goal.desired.snapshot:
            return "the same command, with the earlier PVs of those PVCs in lifeboat_volumes too"
        names = staying.union(*(use.claims for use in today if use.claims & staying))
        if not all(source.snapshots.get(name) for name in names):
            return "the same command with -e lifeboat_force=true, since the checkpoint does not have them all"
        names.update(_claim_of(each).name for each in result.goals)
        claims = ",".join(source.claim_ref(name).full_name for name in sorted(names))
        return Command("restore", claims=claims, snapshot_name=source.id, allow_downtime=True)

    # The checkpoint of how things are.

    def _holds(self, goal: Goal, changes: list[SecretChange]) -> bool:
        """Tell whether the checkpoint that a killed run wrote has the values that are about to be replaced."""
        assert self._store is not None
        for checkpoint in self._store.of(_claim_of(goal).namespace):
            if checkpoint.id == goal.saved_in:
                contents = self._store.contents(checkpoint)
                return all(_has_values(contents, each.ref.name, each.live and values_of(each.live)) for each in changes)
        return False

    def _reason(self, goals: list[Goal]) -> Reason:
        if self._run and self._run.journal.operation.module == "k8s_recovery_journal":
            return "rollback"
        return "restore" if goals[0].desired.snapshot else "recover"

    def _write(
        self, run: Run, namespace: Obj, goals: list[Goal], compared: dict[str, Obj | None], context: Context
    ) -> Outcome:
        """Write the namespace's checkpoint, once for all its jobs. It is read only now, as disks may take an hour."""
        name, is_new = name_of(namespace), False
        replaced = [secret for secret, values in compared.items() if values is not None]
        with self._lock:
            if name not in self._written:
                writer = Writer(run)
                [draft] = writer.read(run.observe(), [namespace], self._reason(goals), "secrets")
                earlier = writer.unchanged_since(draft)
                try:
                    if earlier is None:
                        writer.write_step(draft).apply(context)
                except LifeboatError as error:
                    if replaced or isinstance(error, DamagedRecord):
                        raise
                    said = f"Namespace {name} has no checkpoint of this moment, and no Secret is replaced. {error}"
                    context.report.notes.append(said)
                    return Outcome(said, changed=False)
                self._written[name], is_new = (earlier or draft.checkpoint, draft.contents), earlier is None
                self._checkpoints.append({**self._written[name][0].summary(), "use": "written" if is_new else "reused"})
        checkpoint, contents = self._written[name]
        if replaced and not checkpoint.has_secrets:
            raise LifeboatError(
                f"{listed(replaced)} would be overwritten, and could not be saved first: {checkpoint.missing[SECRETS]}."
            )
        for secret in replaced:
            if not _has_values(contents, secret, compared[secret]):
                raise changed_meanwhile(Ref(SECRET, name, secret))
        if not checkpoint.has_secrets:
            context.report.notes.append(f"{checkpoint} of namespace {name}: {causes(checkpoint.missing)}")
        for goal in goals:
            if not (goal.is_begun and goal.saved_in):
                goal.saved_in = checkpoint.id  # It reaches the journal before the first Secret or PV changes.
        return Outcome(f"{'Wrote' if is_new else 'It is as in'} {checkpoint}", is_new, {"checkpoint": checkpoint.id})


def _leaves_its_disk(goal: Goal) -> bool:
    if not goal.offline_change_is_due or goal.target_ref is None:
        return False
    is_other = goal.volume is not None and not is_same_disk(goal.volume, goal.new_volume)
    return goal.change == "disk" or (goal.change == "previous" and is_other)


def _has_had_other_disks(goals: list[Goal], released: list[Obj]) -> bool:
    """Tell whether these PVCs have gone on with other disks than those of the Released PVs."""
    present = [goal.pair.volume for goal in goals if goal.pair.volume and goal.pair.claim]
    return any(not any(is_same_disk(volume, each) for each in released) for volume in present)


def _created(obj: Obj) -> float:
    return parse_time(obj["metadata"]["creationTimestamp"])


def _claim_of(goal: Goal) -> Ref:
    claim = goal.pair.claim_ref or goal.target_ref
    assert claim is not None
    return claim


def _without_their_mates(due: list[Goal], goals: list[Goal]) -> dict[Goal, Refusal]:
    """Refuse the goals whose pod has another disk that was to come back, and does not."""
    planned = {goal.target_ref for goal in goals if goal.change}
    refused = {}
    for goal in due:
        claim = _claim_of(goal)
        absent = [name for name in goal.desired.together if Ref(PVC, claim.namespace, name) not in planned]
        if absent and not goal.is_begun:
            detail = f"It stays on its disk, since its pod also uses {listed(absent)}, which cannot come back with it."
            refused[goal] = Refusal(claim, detail, "see the refusal of that PVC, and run the same command again")
    return refused


def _secrets_of(claims: set[str], uses: list[PodUse], goals: list[Goal]) -> dict[str, set[str]]:
    """Return the names of the Secrets that go with these PVCs, each with the PVCs that it goes with."""
    used = defaultdict[str, set[str]](set)
    for use in uses:
        for name in use.secrets if use.claims & claims else ():
            used[name] |= use.claims & claims
    for goal in goals:
        for secret in secrets_named_by(goal.new_volume):
            if secret.namespace == _claim_of(goal).namespace:
                used[secret.name].add(_claim_of(goal).name)
    return dict(used)


def _objects_near(store: CheckpointStore, source: Checkpoint) -> list[Saved]:
    """Return the objects that tell which Secrets its pods used. If it has only Secrets, they are an earlier one's."""
    for each in store.of(source.namespace.name) if source.scope == "secrets" else ():
        if each.scope == "objects" and each.namespace.uid == source.namespace.uid and each.time <= source.time:
            with suppress(DamagedRecord):
                return store.contents(each).objects
    return store.contents(source).objects


def _why_unknown(source: Checkpoint | None, contents: SavedContents, *, may_read: bool) -> str:
    if source is None:
        return "no checkpoint has that data"
    if not source.has_secrets:
        return f"{source} has no Secrets"
    if contents.secrets is None or not may_read:
        return "this account may not read them (see rbac/save.yml)"
    return ""


def _has_values(contents: SavedContents, name: str, values: Obj | None) -> bool:
    saved = contents.secret(name)
    return values is None or (saved is not None and values_of(saved.live) == values)


def _beginning_step(goals: list[Goal], changes: list[SecretChange], stop: Stop) -> Step:
    begin = partial(_begin, goals, changes, stop)
    return Step("record", goals[0].volume_ref, "Record that it has begun", begin, writes=False)


def _begin(goals: list[Goal], changes: list[SecretChange], stop: Stop, context: Context) -> None:
    """From here on, any run finishes all of these goals, and none starts the pods before that."""
    stop.require_stopped(context)
    for goal in goals:
        goal.is_begun = True
        goal.secrets = tuple(sorted({*goal.secrets, *(change.ref.name for change in changes)}))
    for paused in PauseEntry.among(stop.entries):
        paused.awaits = paused.awaits | {goal.volume_ref.name: goal.entry.id for goal in goals}
    context.journal.save([*(goal.written() for goal in goals), *stop.entries])


def _call_off(goals: list[Goal], changes: list[SecretChange], stop: Stop, context: Context) -> Outcome | None:
    """After a failure that has changed no PV, put the Secrets as they were, so that the pods can start."""
    if not any(goal.is_begun for goal in goals):
        return None
    for goal in goals:
        volume = context.client.get(goal.volume_ref)
        if goal.is_overwritten or uid_of(volume) != uid_of(goal.pair.volume) or is_terminating(volume):
            return None
    for change in changes:
        take_back(change, context)
    for goal in goals:
        goal.is_begun, goal.secrets = False, ()
    for paused in PauseEntry.among(stop.entries):
        paused.awaits = {}
    context.journal.save([*(goal.written() for goal in goals), *stop.entries])
    return Outcome("No disk had been replaced, so its Secrets are as they were again") if changes else None
