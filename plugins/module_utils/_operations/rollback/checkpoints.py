"""List and discard checkpoints.

A snapshot, or a Secret that data may need, goes only by an approved plan. No variable could stand for that consent: one
that is set for a teardown or a rebuild reaches a discard in the same play too.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ..._cloud.model import Snapshot
from ..._command import Command
from ..._engine.entry import DamagedRecord
from ..._engine.phases import Phases
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import BadInput, LifeboatError
from ..._kube.access import Access, may
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, PV, SECRET
from ..._kube.objects import Obj, Ref, is_terminating, name_of
from ..._manifests.helm import release_recorded_in
from ..._procedures.disks.snapshot_deletion import Deletions
from ..._resources.checkpoints.catalog import catalog_of
from ..._resources.checkpoints.choice import Wish
from ..._resources.checkpoints.expiry import Held
from ..._resources.checkpoints.model import Checkpoint, age_in_words, values_of
from ..._resources.checkpoints.store import CheckpointStore, putting_back
from ..._resources.checkpoints.whole import snapshots_in
from ..._resources.disks.disks import SNAPSHOT, Disks, Unread
from ..._resources.volumes.pairs import reserved_for
from ..._text import did_you_mean, listed
from .options import RollbackOptions


def list_checkpoints(run: Run) -> list[Obj]:
    """Note each namespace's checkpoints in one line, and return them all. No cloud is asked."""
    try:
        checkpoints = CheckpointStore(run.context).every()
    except DamagedRecord as error:
        run.results.errors.append(str(error))
        return []
    by_namespace = defaultdict(list)
    for checkpoint in checkpoints:
        by_namespace[checkpoint.namespace.name].append(checkpoint)
    now = run.client.now()
    for name, own in sorted(by_namespace.items()):
        # A month of nightly ones must not hide those that somebody may look for.
        notable = [each for each in own[1:] if each.name or not each.is_complete or each.reason != "protect"]
        ordered = [own[0], *notable, *(each for each in own[1:] if each not in notable)]
        run.report.notes.append(
            f"Checkpoints of namespace {name}: {listed((_brief(each, now) for each in ordered), 8)}."
        )
        for copy in dict.fromkeys(copy for each in own for copy in each.secret_copies if copy.is_superseded):
            secret = Ref(SECRET, name, copy.name)
            way = putting_back(secret, copy.holder)
            run.report.notes.append(f"An earlier {secret} is kept as {copy.holder}. To put its values back: `{way}`")
    if by_namespace:
        example = next(iter(by_namespace)) if len(by_namespace) == 1 else "NAMESPACE"
        run.report.notes.append(f"To erase a namespace's checkpoints: `{_command(example)}`")
    return [{**checkpoint.summary(), "use": "read"} for checkpoint in checkpoints]


def _brief(checkpoint: Checkpoint, now: float) -> str:
    facts = [checkpoint.reason, f"{age_in_words(now - checkpoint.time)} ago"]
    if checkpoint.name:
        facts.insert(0, repr(checkpoint.name))
    if count := sum(map(bool, checkpoint.snapshots.values())):
        facts.append(f"{count} snapshots")
    if not checkpoint.is_complete:
        facts.append("only superseded Secrets" if checkpoint.source == "saved" else "INCOMPLETE")
    return f"{checkpoint.id} ({', '.join(facts)})"


@dataclass
class _Going:
    checkpoint: Checkpoint
    snapshots: list[Snapshot] = field(default_factory=list)
    # The Secrets whose values it may be the last to hold, while there may be data that needs them.
    secrets: list[str] = field(default_factory=list)


class Discard:
    def __init__(self, run: Run, options: RollbackOptions, namespaces: list[str]) -> None:
        if not namespaces:
            raise BadInput("Say whose checkpoints to discard: set lifeboat_namespaces.")
        self._run, self._options, self._namespaces = run, options, namespaces
        self._wish = Wish(options.snapshot_name.strip())
        self._seen, self._store, self._disks = run.observe(), CheckpointStore(run.context), Disks(run, options.clouds)

    def perform(self) -> Phases[list[Obj]]:
        """Delete the snapshots, and then each checkpoint whose snapshots have all gone. Return those checkpoints."""
        run, home = self._run, self._store.home
        if not Access(run.client).allows(*may("list", SECRET, home)):
            detail = "This account may not see the Secrets that are saved here, so no checkpoint is discarded."
            run.results.refusals.append(Refusal(Ref(NAMESPACE, "", home), detail, "Apply rbac/save.yml."))
            return []
        found = {name: self._going_of(name) for name in self._namespaces}
        self._tell_of_empty([name for name, going in found.items() if going == []])
        going = [each for name, own in found.items() for each in self._allowed(name, own or [])]

        # Oldest first, so that a killed run leaves no earlier state as the newest.
        held = [Held(each.checkpoint, each.snapshots) for each in reversed(going)]
        snapshots = [snapshot for each in going for snapshot in each.snapshots]
        refs = {Ref(SNAPSHOT, "", snapshot.id) for snapshot in snapshots}
        deletions = Deletions(
            self._disks,
            [],
            lambda entry: entry.subjects[0] in refs,
            among=snapshots,
            checkpoints=held,
            namespaces=self._namespaces,
        )
        plan = yield from deletions.carry_out(run)
        removed = []
        for checkpoint in (each.checkpoint for each in going):
            if checkpoint not in plan.removed:
                self._refuse(checkpoint.namespace.name, f"Its {checkpoint} stays, and a note says why.")
            elif not run.results.is_blocked([checkpoint.namespace]):
                removed.append({**checkpoint.summary(), "use": "removed"})
        return removed

    def _going_of(self, namespace: str) -> list[_Going] | None:
        """Return what the selection covers, or None if it is refused."""
        stored = self._store.every(namespace)
        try:
            snapshots = self._snapshots([each for each in self._wish.among(stored) if any(each.snapshots.values())])
        except LifeboatError as error:
            self._refuse(namespace, f"Its checkpoints' snapshots cannot be read. {error}", "Mend that, and run again.")
            return None
        catalog, cluster = catalog_of(namespace, stored, snapshots), self._disks.cluster
        ours = [each for each in catalog.checkpoints if each.source != "snapshots" or each.cluster == cluster]
        chosen = self._wish.among(ours)
        if ours and not chosen:
            self._run.report.notes.append(f"Namespace {namespace}: {self._wish.why_none(ours, self._seen.now())}")
        staying = [each for each in ours if each not in chosen]
        shared = {snapshot.id for each in staying for snapshot in catalog.every_snapshot_of(each)}
        kept_copies = self._copies_in(staying)
        has_data = any(each.members for each in catalog.checkpoints) or self._has_volumes(namespace)
        going = []
        for checkpoint in chosen:
            own = [each for each in catalog.every_snapshot_of(checkpoint) if each.id not in shared]
            if checkpoint.cluster != cluster:
                own = []  # Its header has been copied here, and its snapshots are that cluster's.
            going.append(_Going(checkpoint, own, self._last_copies(checkpoint, kept_copies) if has_data else []))
        return going

    def _snapshots(self, stored: list[Checkpoint]) -> list[Snapshot]:
        """Return all of ours that can be found. Raises unless that includes those of these checkpoints."""
        if not Disks.are_wanted(self._options.clouds):
            if stored:
                raise LifeboatError("lifeboat_cloud is false.")
            return []
        found = list(snapshots_in(self._disks, stored).values())
        unread: Unread = {}
        try:
            found += self._disks.own_snapshots(unread=unread)
        except BadInput:
            return found  # The cluster has no disk that could have a snapshot.
        for error in unread.values():
            self._run.report.notes.append(f"Any snapshots that no checkpoint names stay. {error}")
        return found

    def _has_volumes(self, namespace: str) -> bool:
        claims = map(reserved_for, self._seen.list(PV))
        return any(claim and claim.namespace == namespace for claim in claims)

    def _copies_in(self, checkpoints: list[Checkpoint]) -> set[str]:
        names = set()
        for checkpoint in checkpoints:
            if checkpoint.source == "header" and checkpoint.is_complete and checkpoint.has_secrets:
                try:
                    names |= {item["copy"] for item in self._store.items(checkpoint) if "copy" in item}
                except DamagedRecord:
                    continue
        return names

    def _last_copies(self, checkpoint: Checkpoint, kept_copies: set[str]) -> list[str]:
        """Return the names of its Secrets whose values are neither live nor in a checkpoint that stays."""
        if checkpoint.source == "snapshots":
            return []  # Its Secrets are those of a save, which is a checkpoint of its own.
        try:
            contents = self._store.contents(checkpoint)
        except DamagedRecord:
            return ["that it may still hold"] if checkpoint.has_secrets else []
        if contents.secrets is None:
            return ["that it holds"]
        live = self._live_secrets(checkpoint.namespace.name)
        names = {copy.name for copy in checkpoint.secret_copies if copy.is_superseded}
        for saved in contents.secrets:
            name = saved.ref.name
            is_live = values_of(saved.live).items() <= values_of(live.get(name, {})).items()
            if not (is_live or contents.copies[name].name in kept_copies or release_recorded_in(saved.live)):
                names.add(name)
        return sorted(names)

    def _live_secrets(self, namespace: str) -> dict[str, Obj]:
        try:
            if is_terminating(self._seen.read(Ref(NAMESPACE, "", namespace))):
                return {}
            return {name_of(each): each for each in self._seen.list(SECRET, namespace) if not is_terminating(each)}
        except Forbidden:
            return {}

    def _allowed(self, namespace: str, going: list[_Going]) -> list[_Going]:
        """Return those that may go in this run, and tell what needs an approved plan."""
        run, harmful = self._run, [each for each in going if each.snapshots or each.secrets]
        if not harmful:
            return going
        losses = []
        if count := len({snapshot.id for each in harmful for snapshot in each.snapshots}):
            losses.append(f"{count} snapshots")
        if secrets := sorted({name for each in harmful for name in each.secrets}):
            losses.append(
                f"the last copy of Secret {listed(secrets, 10)}, which a disk or snapshot that stays may need"
            )
        loss = f"Discarding {listed(each.checkpoint for each in harmful)} erases {', and '.join(losses)}."
        way = f"Review `{_command(namespace, self._wish.name)} --check`, and give its plan as lifeboat_expect_plan."
        if run.is_preview or run.approval:
            needs = "" if run.settings.expect_plan else " That is done only with this plan as lifeboat_expect_plan."
            run.report.notes.append(f"Namespace {namespace}: {loss}{needs}")
            run.require_approval()
            return going
        if self._wish.name or any(each.checkpoint.source != "snapshots" for each in harmful):
            self._refuse(namespace, f"{loss} That needs an approved plan.", way)
        else:  # All that the journal's namespace holds of it does go.
            run.report.notes.append(f"The snapshots of namespace {namespace} stay. {loss} {way}")
        return [each for each in going if each not in harmful]

    def _tell_of_empty(self, empty: list[str]) -> None:
        known = {each.namespace.name for each in self._store.every()} if empty else set()
        for name in empty:
            if self._wish.name and name in known:
                continue
            near = did_you_mean(name, known)
            if known.isdisjoint(self._namespaces):  # As after the same command.
                self._run.report.notes.append(f"Namespace {name} has no checkpoint to discard.{near}")
            else:
                self._refuse(name, f"It has no checkpoint.{near}")

    def _refuse(self, namespace: str, detail: str, way: str = "") -> None:
        self._run.results.refusals.append(Refusal(Ref(NAMESPACE, "", namespace), detail, way))


def _command(namespace: str, name: str = "") -> Command:
    return Command("rollback", state="discarded", namespaces=namespace, **({"snapshot_name": name} if name else {}))
