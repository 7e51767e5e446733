"""Where one volume and its claim should end up. A goal lives in the journal, so any run can reach it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..._command import NextStep
from ..._engine.entry import Entry
from ..._errors import LifeboatError
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating
from ..._options import DowntimeOptions
from ..._resources.volumes.copies import CHANGED_BY, Change, RebindEntry
from ..._resources.volumes.manifests import has_same_source
from ..._resources.volumes.pairs import Pair, reserved_for, volume_name_of
from ..._resources.volumes.sharing import FILLED_BY

# On a PV that was put on a snapshot: when that was.
RESTORED_AT = "lifeboat.k8s/restored-at"

CONSENTS = ("allow_downtime", "allow_managed", "pause_managers")


class Refused(LifeboatError):
    """One pair cannot be repaired as things stand."""

    def __init__(self, detail: str, next_step: NextStep = "") -> None:
        super().__init__(detail)
        self.next_step = next_step


@dataclass(frozen=True)
class DesiredState:
    """What is asked for beyond making the pair live and Bound."""

    to_claim: str = ""
    to_zone: str = ""
    to_csi: bool = False
    to_node: str = ""
    # The cloud's ID of the snapshot to put the claim on.
    snapshot: str = ""
    # The ID of the checkpoint whose Secrets go with the other disk, and the PVCs, by name, that change with this one.
    checkpoint: str = ""
    together: tuple[str, ...] = ()
    # For a rollback: the volume as it was.
    previous: Obj | None = None
    previous_is_same_disk: bool = False
    allow_downtime: bool = False
    allow_managed: bool = False
    pause_managers: bool = False
    restore_policy: bool = False

    @property
    def changes_something(self) -> bool:
        return bool(self.to_claim or self.to_zone or self.to_csi or self.to_node or self.snapshot or self.previous)

    @classmethod
    def consented(cls, options: DowntimeOptions) -> DesiredState:
        """No change, with the consent that a module's options give."""
        return cls(
            allow_downtime=options.allow_downtime,
            allow_managed=options.managers.allow_managed,
            pause_managers=options.managers.pause_managers,
        )

    @classmethod
    def from_json(cls, data: Obj) -> DesiredState:
        return cls(
            to_claim=data["to_claim"],
            to_zone=data["to_zone"],
            to_csi=data["to_csi"],
            to_node=data.get("to_node", ""),
            snapshot=data["snapshot"],
            checkpoint=data.get("checkpoint", ""),
            together=tuple(data.get("together", ())),
            previous=data["previous"],
            previous_is_same_disk=data["previous_is_same_disk"],
            allow_downtime=data["allow_downtime"],
            allow_managed=data["allow_managed"],
            pause_managers=data.get("pause_managers", False),
            restore_policy=data["restore_policy"],
        )

    def to_json(self) -> Obj:
        return {
            "to_claim": self.to_claim,
            "to_zone": self.to_zone,
            "to_csi": self.to_csi,
            **({"to_node": self.to_node} if self.to_node else {}),
            "snapshot": self.snapshot,
            **({"checkpoint": self.checkpoint} if self.checkpoint else {}),
            **({"together": list(self.together)} if self.together else {}),
            "previous": self.previous,
            "previous_is_same_disk": self.previous_is_same_disk,
            "allow_downtime": self.allow_downtime,
            "allow_managed": self.allow_managed,
            **({"pause_managers": True} if self.pause_managers else {}),
            "restore_policy": self.restore_policy,
        }

    def without_changes(self) -> DesiredState:
        unmoved = replace(self, to_claim="", to_zone="", to_csi=False, to_node="")
        return replace(unmoved, snapshot="", checkpoint="", together=(), previous=None)


@dataclass(eq=False)
class Goal:
    """Every field but `pair`, `restarts` and `entry` is stored."""

    pair: Pair
    desired: DesiredState
    # The objects as they were; None for one that was gone without a copy.
    volume: Obj | None
    claim: Obj | None
    new_volume: Obj
    # The claim that the volume ends up with, as namespace/name, and its manifest if it has to be created.
    target: str
    new_claim: Obj | None = None
    change: Change = ""
    in_place: bool = False
    # The change needs the disk detached. It is `ready` once the pods have stopped and `new_volume` is final.
    offline: bool = False
    ready: bool = False
    # These make snapshots and new disks repeatable.
    token: str = ""
    attempt: int = 0
    # The other PVs that named the disk while the PVC still had it. They do not stop a run that finishes this goal.
    sharers: tuple[str, ...] = ()
    # The ID of the checkpoint that has the disk which it leaves, with that disk's Secrets.
    saved_in: str = ""
    # Its pod's other disks, or these Secrets, may have been changed already, so it can no longer be dropped.
    is_begun: bool = False
    secrets: tuple[str, ...] = ()
    # In a restore in place: its files may have been changed, and the ID of the snapshot that has the earlier ones.
    is_overwritten: bool = False
    kept_as: str = ""
    # A pod runs on a disk that has been detached under it, or is about to be.
    restarts: bool = False
    entry: Entry = field(default_factory=RebindEntry.blank)

    @classmethod
    def from_entry(cls, entry: Entry, pair: Pair) -> Goal:
        stored = RebindEntry(entry)
        return cls(
            pair=pair,
            desired=DesiredState.from_json(stored.desired),
            volume=stored.volume,
            claim=stored.claim,
            new_volume=stored.new_volume,
            target=stored.target,
            new_claim=stored.new_claim,
            change=stored.change,
            in_place=stored.in_place,
            offline=stored.offline,
            ready=stored.ready,
            token=stored.token,
            attempt=stored.attempt,
            sharers=tuple(stored.sharers),
            saved_in=stored.saved_in,
            is_begun=stored.is_begun,
            secrets=tuple(stored.secrets),
            is_overwritten=stored.is_overwritten,
            kept_as=stored.kept_as,
            entry=entry,
        )

    def written(self) -> Entry:
        """Return the entry, brought up to date but not yet saved."""
        self.entry.subjects = self.subjects
        RebindEntry(self.entry).write(
            desired=self.desired.to_json(),
            volume=self.volume,
            claim=self.claim,
            new_volume=self.new_volume,
            target=self.target,
            new_claim=self.new_claim,
            change=self.change,
            in_place=self.in_place,
            offline=self.offline,
            ready=self.ready,
            token=self.token,
            attempt=self.attempt,
            sharers=self.sharers,
            saved_in=self.saved_in,
            is_begun=self.is_begun,
            secrets=self.secrets,
            is_overwritten=self.is_overwritten,
            kept_as=self.kept_as,
        )
        return self.entry

    @property
    def volume_ref(self) -> Ref:
        return self.pair.volume_ref or Ref.of(PV, self.new_volume)

    @property
    def target_ref(self) -> Ref | None:
        return Ref(PVC, *self.target.split("/")) if self.target else None

    @property
    def subjects(self) -> tuple[Ref, ...]:
        former = Ref.of(PVC, self.claim) if self.claim else None
        return tuple(dict.fromkeys(filter(None, (self.volume_ref, self.pair.claim_ref, former, self.target_ref))))

    @property
    def holder(self) -> Obj | None:
        """The live claim that names the volume."""
        return self.pair.claim if volume_name_of(self.pair.claim) == self.volume_ref.name else None

    @property
    def holder_must_go(self) -> bool:
        holder = self.holder
        return bool(holder and self.new_claim and (is_terminating(holder) or Ref.of(PVC, holder) != self.target_ref))

    def has_changed(self, volume: Obj | None) -> bool:
        return annotations_of(volume).get(CHANGED_BY) == self.entry.id

    @property
    def change_is_due(self) -> bool:
        return bool(self.change) and not self.has_changed(self.pair.volume)

    @property
    def offline_change_is_due(self) -> bool:
        return self.offline and self.change_is_due and not (self.ready and self.pair.volume is None)

    @property
    def is_committed(self) -> bool:
        """The change was made, or the old volume object was given up for it."""
        if self.pair.volume is None:
            return bool(self.change) and (self.ready or not self.offline)
        return self.has_changed(self.pair.volume)

    @property
    def is_past_return(self) -> bool:
        old_claim_has_gone = bool(self.desired.to_claim) and (not self.holder_must_go or is_terminating(self.holder))
        return self.is_committed or self.is_begun or old_claim_has_gone

    @property
    def is_outdated(self) -> bool:
        """The volume of this name is now another disk, or has served another claim since."""
        live = self.pair.volume
        if live is None:
            return False
        same_disk = any(known and has_same_source(live, known) for known in (self.volume, self.new_volume))
        return not same_disk or reserved_for(live) not in (None, reserved_for(self.volume), *self.entry.subjects)

    @property
    def refills(self) -> bool:
        """Its PV keeps its disk, and gets a snapshot's files in place of its own."""
        return self.change == "disk" and FILLED_BY in annotations_of(self.new_volume)

    @property
    def needs_stop(self) -> bool:
        return self.holder_must_go or self.offline_change_is_due or self.restarts
