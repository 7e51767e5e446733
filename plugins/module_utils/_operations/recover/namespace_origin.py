"""Which namespace of a name is to come back, and from which one checkpoint. A name alone proves nothing."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ..._command import Command
from ..._engine.entry import DamagedRecord
from ..._engine.observation import Observation
from ..._errors import BadInput
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, name_of, parse_time, phase_of, uid_of
from ..._manifests.helm import release_recorded_in
from ..._procedures.checkpoints.write import Draft
from ..._procedures.volumes.replaced import REPLACED
from ..._resources.checkpoints.choice import Wish, ask_which, lives_of
from ..._resources.checkpoints.last_known import last_known
from ..._resources.checkpoints.manifests import RECREATED_FROM
from ..._resources.checkpoints.model import SECRETS, Checkpoint, SavedContents, values_of
from ..._resources.checkpoints.namespace_entry import NamespaceEntry
from ..._resources.checkpoints.store import CheckpointStore, putting_back
from ..._resources.contents import created_at
from ..._resources.disks.disks import Disks
from ..._resources.volumes.copies import copies_in
from ..._resources.volumes.pairs import reserved_for, reserved_uid
from ..._text import listed


@dataclass
class Origin:
    """What a namespace comes back from. Without a checkpoint, that is only its PVs."""

    checkpoint: Checkpoint | None = None
    contents: SavedContents = field(default_factory=SavedContents)
    # The checkpoint of the kept disks, if the Secrets in `contents` are that one's.
    secrets_from: Checkpoint | None = None
    # The names of the PVs that were of other namespaces of this name.
    foreign: set[str] = field(default_factory=set)
    # True if it was brought back already, so that what it lacks now has been deleted since.
    is_back: bool = False
    # True if the user has named the checkpoint, or a time.
    is_asked_for: bool = False
    notes: list[str] = field(default_factory=list)


def from_checkpoint(checkpoint: Checkpoint) -> Command:
    namespace = checkpoint.namespace.name
    return Command("recover", namespaces=namespace, recreate_namespace=True, snapshot_name=checkpoint.id)


class OriginFinder:
    """`going` is what this run has read of the namespace, if that is Terminating."""

    def __init__(self, seen: Observation, store: CheckpointStore, name: str, going: Draft | None) -> None:
        self._seen, self._store, self._going, self._ref = seen, store, going, Ref(NAMESPACE, "", name)
        self._found = seen.get(self._ref)
        self._live = None if is_terminating(self._found) else self._found
        # What was saved of the namespace that is there now has not been lost with it.
        self._checkpoints = [each for each in store.of(name) if each.namespace.uid != uid_of(self._live)]
        if going:
            others = [each for each in self._checkpoints if each.id != going.checkpoint.id]
            self._checkpoints = [going.checkpoint, *others]
        self._volumes = [volume for volume in seen.list(PV) if self._was_left_behind(volume)]

    def find(self, wish: Wish, named: Collection[Ref], disks: Disks | None) -> Origin:
        """`named` are the PVs that the user has named. They, or a checkpoint's ID, say which namespace is meant."""
        is_asked_for = bool(wish.name) or wish.before is not None
        is_back = self._is_back()
        if is_back and not is_asked_for:
            note = (
                f"{self._ref} has been brought back already, so what it lacks now is taken as deleted on purpose. To "
                "create that again too, name a checkpoint in lifeboat_snapshot_name: rollback lists them."
            )
            return Origin(is_back=True, notes=[note])
        named_volumes = [volume for volume in self._volumes if Ref.of(PV, volume) in named]
        own = self._of_the_one_meant(wish, named_volumes)
        origin = Origin(is_back=is_back, is_asked_for=is_asked_for)
        for volume in self._volumes:
            is_known = any(each.knows(volume) for each in self._checkpoints)
            if is_known and volume not in named_volumes and not any(each.knows(volume) for each in own):
                origin.foreign.add(name_of(volume))
        volumes = named_volumes + self._unnamed(named_volumes, origin.foreign)
        in_order = last_known(own, volumes)
        if is_asked_for:
            allowed = wish.among(in_order if wish.name else own) if own else []
            if not allowed:
                raise BadInput(f"{self._ref}: {wish.why_none(own or self._checkpoints, self._seen.now())}")
            origin.checkpoint = _fullest([each for each in in_order if each in allowed])
        elif own:
            origin.checkpoint = self._with_last_secrets(in_order, origin)
        if origin.checkpoint:
            origin.contents = self._contents(origin.checkpoint)
            if is_asked_for:
                self._take_secrets_of_disks(origin, in_order, _with_their_disks(volumes, disks))
        elif self._checkpoints:
            other = _fullest(self._checkpoints)
            origin.notes.append(
                f"Not used: {other.describe(self._seen.now())}. By its disks it is of another namespace that was "
                f"called {self._ref.name}. If it is the one that you mean: `{from_checkpoint(other)}`"
            )
        if origin.foreign:
            origin.notes.append(f"These PVs were of another namespace of that name: {listed(sorted(origin.foreign))}.")
        return origin

    def _was_left_behind(self, volume: Obj) -> bool:
        claim = reserved_for(volume)
        if claim is None or claim.namespace != self._ref.name or REPLACED in annotations_of(volume):
            return False
        if self._live is None or created_at(volume) < created_at(self._live):
            return True
        return any(each.knows(volume) for each in self._checkpoints)

    def _unnamed(self, named: list[Obj], foreign: set[str]) -> list[Obj]:
        """Return the PVs that may come back for the PVCs whose PV the user has not named."""
        settled = {reserved_for(volume) for volume in named}
        return [each for each in self._volumes if reserved_for(each) not in settled and name_of(each) not in foreign]

    def _is_back(self) -> bool:
        """Tell whether a recovery has ended in the live namespace. Either sign may have been removed since."""
        if self._live is None or NamespaceEntry.open_for(self._seen.unfinished, self._ref):
            return False
        if RECREATED_FROM in annotations_of(self._live):
            return True
        ended = NamespaceEntry.in_journal(self._seen.history, "done")
        return any(entry.namespace_uid == uid_of(self._live) for entry in ended)

    def _of_the_one_meant(self, wish: Wish, named: list[Obj]) -> list[Checkpoint]:
        """Return the checkpoints of the namespace that is to come back, and of those that it was brought back from."""
        if wish.name and (called := wish.among(self._checkpoints)):
            # A name means the namespace that would come back without it. Only an ID asks for another.
            usual = self._of_the_one_meant(Wish(), named)
            if wish.among(usual):
                return usual
            if not wish.is_id_of(called[0]):
                raise BadInput(f"{self._ref}: {ask_which(called, called[0].cluster, self._seen.now())}")
            return self._of_life(called[0].namespace.uid)
        for checkpoint in self._checkpoints:
            if any(checkpoint.knows(volume) for volume in named):
                return self._of_life(checkpoint.namespace.uid)
        if is_terminating(self._found):
            return self._of_life(uid_of(self._found))
        if not named and (begun_from := annotations_of(self._live).get(RECREATED_FROM)):
            return self._of_life(begun_from)
        last = self._of_life(self._checkpoints[0].namespace.uid) if self._checkpoints else []
        return last if self._has_the_disks_of(last, named) else []

    def _of_life(self, uid: str) -> list[Checkpoint]:
        lives = lives_of({"metadata": {"uid": uid}}, self._checkpoints)
        return [each for each in self._checkpoints if each.namespace.uid in lives]

    def _has_the_disks_of(self, own: list[Checkpoint], named: list[Obj]) -> bool:
        """Tell whether the disks that are to come back are this namespace's, and not a later one's of its name."""
        its_own = [volume for volume in self._volumes if any(each.knows(volume) for each in own)]
        unknown = [volume for volume in self._volumes if not any(each.knows(volume) for each in self._checkpoints)]
        # Only a PV that is younger than its checkpoints can be of a later namespace.
        later = [volume for volume in unknown if own and created_at(volume) >= int(own[0].time)]
        if not its_own:
            if self._live:
                return not (any(each.members for each in own) or self._seen.list(PVC, self._ref.name))
            return not (later or named)
        # If another PV is named for each of its PVCs, or may be the right one for each, none of its disks is sure.
        if {reserved_for(volume) for volume in its_own} <= {reserved_for(volume) for volume in (*named, *later)}:
            return False
        let_go = max(map(self._released_at, its_own))
        return not any(created_at(volume) >= let_go for volume in later)

    def _released_at(self, volume: Obj) -> float:
        """Return a time by which the PV had lost its PVC. Reserving it has changed its phase, so a copy knows best."""
        for copy in copies_in(self._seen.history):
            is_same = (uid_of(copy.volume), reserved_uid(copy.volume)) == (uid_of(volume), reserved_uid(volume))
            if is_same and phase_of(copy.volume) == "Released" and phase_of(volume) != "Bound":
                volume = copy.volume
                break
        since = dig(volume, "status", "lastPhaseTransitionTime")
        return parse_time(since) if since and phase_of(volume) != "Bound" else float("inf")

    def _contents(self, checkpoint: Checkpoint) -> SavedContents:
        if self._going and checkpoint is self._going.checkpoint:
            return self._going.contents
        return self._store.contents(checkpoint)

    def _with_last_secrets(self, in_order: list[Checkpoint], origin: Origin) -> Checkpoint:
        """Return the newest that has the objects, unless the disks have run with other Secrets since."""
        fullest = _fullest(in_order)
        last = next(filter(_has_secrets, in_order), fullest)
        if changed := self._changed_secrets(fullest, last):
            origin.notes.append(
                f"The objects are in the earlier {fullest}, but these Secrets have changed since: {listed(changed)}. "
                f"After this run, this adds the objects and keeps the Secrets: `{from_checkpoint(fullest)}`"
            )
            return last
        if fullest is not in_order[0] and in_order[0].scope == "objects":
            origin.notes.append(f"The later {in_order[0]} is not used, since it lacks the Secrets.")
        return fullest

    def _changed_secrets(self, checkpoint: Checkpoint, later: Checkpoint) -> list[str]:
        if later is checkpoint:
            return []
        values = {each.key: each.live.get("data") for each in self._contents(checkpoint).secrets or ()}
        secrets = self._contents(later).secrets or ()
        return [each.ref.name for each in secrets if each.key in values and values[each.key] != each.live.get("data")]

    def _take_secrets_of_disks(self, origin: Origin, in_order: list[Checkpoint], kept: list[Obj]) -> None:
        """Give the origin the Secrets that these PVs' disks last ran with, since those do not go back in time."""
        for checkpoint in in_order:
            if not (_has_secrets(checkpoint) and any(map(checkpoint.has_data_of, kept))):
                continue
            if checkpoint is origin.checkpoint:
                return
            try:
                self._take_secrets(origin, checkpoint)
            except DamagedRecord:
                origin.notes.append(f"The disks were last in {checkpoint}, whose Secrets can no longer be read.")
            else:
                return

    def _take_secrets(self, origin: Origin, last: Checkpoint) -> None:
        """Take all that differ. Nothing shows which of them an operator, or a client of the database, needs."""
        asked, later = origin.contents, self._contents(last).secrets
        if asked.secrets is None or later is None:
            origin.contents = SavedContents(asked.objects, None)
            return
        secrets, taken, ways_back = {each.ref.name: each for each in asked.secrets}, [], []
        for secret in later:
            name, earlier = secret.ref.name, secrets.get(secret.ref.name)
            if release_recorded_in(secret.manifest):
                continue  # A revision of Helm's describes the objects, so it is of their time.
            if earlier is None and origin.is_back:
                continue  # It has come back before, and has been deleted since.
            if earlier and values_of(earlier.live) == values_of(secret.live):
                continue
            secrets[name] = secret
            if self._live and self._seen.get(secret.ref):
                continue  # One that exists is never overwritten.
            taken.append(name)
            if copy := asked.copies.get(name):
                ways_back.append(
                    f"To give {secret.ref} its values in {origin.checkpoint}: `{putting_back(secret.ref, copy)}`"
                )
        origin.contents = SavedContents(asked.objects, list(secrets.values()))
        if taken:
            origin.secrets_from = last
            said = (
                f"The disks that were kept do not go back in time, so these Secrets come from the checkpoint of those "
                f"disks: {listed(taken, 10)}. That is {last.describe(self._seen.now())}. To take the data back too, "
                "run restore afterwards."
            )
            origin.notes += [said, *ways_back]


def _with_their_disks(volumes: list[Obj], disks: Disks | None) -> list[Obj]:
    """Leave out the PVs whose disk is known to be missing."""
    if disks is None:
        return volumes
    states = disks.states(volumes)
    return [volume for volume in volumes if states[name_of(volume)].status != "missing"]


def _has_secrets(checkpoint: Checkpoint) -> bool:
    return checkpoint.scope != "disks" and SECRETS not in checkpoint.missing


def _fullest(checkpoints: list[Checkpoint]) -> Checkpoint:
    """Return the first that has both Secrets and objects, or else the Secrets, or else the objects."""
    return max(checkpoints, key=lambda each: (_has_secrets(each), each.scope == "objects"))
