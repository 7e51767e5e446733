"""The copies of volumes and claims that the journal holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ..._engine.entry import Entry
from ..._engine.journal import JournalContents
from ..._engine.typed_entry import Key, TypedEntry
from ..._engine.undo import LeftAsItIs, Undo, UndoneTogether, UndoPolicy
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, uid_of
from .pairs import policy_of, reserved_for

# Names the entry that changed a volume or created a claim, so that a later run can tell that it did.
CHANGED_BY = "lifeboat.k8s/changed-by"
# On a PV that was given an earlier PV's disk: the name of that one, which is deleted.
DISK_FROM = "lifeboat.k8s/disk-from"

Change: TypeAlias = Literal["", "affinity", "csi", "disk", "previous"]


@dataclass(frozen=True)
class Copy:
    volume: Obj
    claim: Obj | None
    is_for_repair: bool = False

    @property
    def volume_ref(self) -> Ref:
        return Ref.of(PV, self.volume)

    @property
    def claim_ref(self) -> Ref | None:
        return Ref.of(PVC, self.claim) if self.claim else reserved_for(self.volume)


class RetainEntry(TypedEntry):
    """A PV and its PVC, as they were before Retain was set."""

    TYPE = "retain"
    volume = Key[Obj]("volume")
    claim = Key[Obj | None]("claim")
    # True if a repair wrote it of a Terminating PVC, which a later repair then has to bring back.
    is_for_repair = Key[bool]("for_repair", bool)

    @classmethod
    def new(cls, subjects: tuple[Ref, ...], volume: Obj, claim: Obj | None, *, is_for_repair: bool) -> Entry:
        return Entry(cls.TYPE, subjects, {"volume": volume, "claim": claim, "for_repair": is_for_repair}, "done")

    def undo(self) -> Undo:
        if policy_of(self.volume) == "Retain":
            return LeftAsItIs("The PV was on Retain before.")
        return UndoPolicy(self.volume)


class RebindEntry(TypedEntry):
    """The stored form of a repair's `Goal`, which explains the fields. Its subjects are the PV, and then its PVCs."""

    TYPE = "rebind"
    # A `DesiredState`, as JSON.
    desired = Key[Obj]("wishes")
    volume = Key[Obj | None]("volume")
    claim = Key[Obj | None]("claim")
    new_volume = Key[Obj]("new_volume")
    target = Key[str]("target")
    new_claim = Key[Obj | None]("new_claim")
    change = Key[Change]("change")
    in_place = Key[bool]("in_place")
    offline = Key[bool]("offline")
    ready = Key[bool]("ready")
    token = Key[str]("token")
    attempt = Key[int]("attempt")
    sharers = Key[list[str]]("sharers", list)
    saved_in = Key[str]("saved_in", str)
    is_begun = Key[bool]("begun", bool)
    # Their names, never their values.
    secrets = Key[list[str]]("secrets", list)
    is_overwritten = Key[bool]("overwritten", bool)
    kept_as = Key[str]("kept_as", str)

    @classmethod
    def blank(cls) -> Entry:
        """Return an entry that `write` has yet to fill."""
        return Entry(cls.TYPE, (), {})

    def write(
        self,
        *,
        desired: Obj,
        volume: Obj | None,
        claim: Obj | None,
        new_volume: Obj,
        target: str,
        new_claim: Obj | None,
        change: Change,
        in_place: bool,
        offline: bool,
        ready: bool,
        token: str,
        attempt: int,
        sharers: tuple[str, ...],
        saved_in: str = "",
        is_begun: bool = False,
        secrets: tuple[str, ...] = (),
        is_overwritten: bool = False,
        kept_as: str = "",
    ) -> None:
        self.entry.data = {
            "wishes": desired,
            "volume": volume,
            "claim": claim,
            "new_volume": new_volume,
            "target": target,
            "new_claim": new_claim,
            "change": change,
            "in_place": in_place,
            "offline": offline,
            "ready": ready,
            "token": token,
            "attempt": attempt,
            **({"sharers": list(sharers)} if sharers else {}),
            **({"saved_in": saved_in} if saved_in else {}),
            **({"begun": True, "secrets": list(secrets)} if is_begun else {}),
            **({"overwritten": True, "kept_as": kept_as} if is_overwritten else {}),
        }

    @property
    def desired_snapshot(self) -> str:
        """The ID of the snapshot that the PVC is to be put on, if any."""
        return self.desired.get("snapshot") or ""

    @property
    def desired_volume(self) -> Obj | None:
        """The manifest that a rollback or an adoption wants the PV to have."""
        return self.desired.get("previous")

    def undo(self) -> Undo:
        return UndoneTogether("to_settle and to_reverse, which give a repair its targets")


def copies_in(journal: JournalContents) -> list[Copy]:
    """Newest first, each as its operation left it."""
    wanted = {*journal.entries(RetainEntry.TYPE), *journal.entries(RebindEntry.TYPE)}
    copies: list[Copy] = []
    for operation in reversed(journal.operations):
        # Within one operation, Retain came before any rebind.
        entries = sorted(
            wanted.intersection(operation.entries), key=lambda entry: (entry.type == RetainEntry.TYPE, entry.id)
        )
        copies += filter(None, map(_copy_of, entries))
    # A repair that was resumed may have ended after a later operation took its copy.
    done = RebindEntry.in_journal(journal, "done")
    replaced = {uid_of(rebind.volume) for rebind in done if rebind.change} - {""}
    return sorted(copies, key=lambda copy: uid_of(copy.volume) in replaced)


def _copy_of(entry: Entry) -> Copy | None:
    if entry.type == RetainEntry.TYPE:
        retained = RetainEntry(entry)
        return Copy(retained.volume, retained.claim, retained.is_for_repair)
    rebind = RebindEntry(entry)
    if entry.state == "done":
        return Copy(rebind.new_volume, rebind.new_claim or rebind.claim)
    return Copy(rebind.volume, rebind.claim) if rebind.volume else None
