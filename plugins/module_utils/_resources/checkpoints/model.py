"""A checkpoint: one record of a namespace, or of a part of it, at one time."""

from __future__ import annotations

from base64 import b64encode
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal, TypeAlias

from ..._cloud.handles import RESTORED_FROM
from ..._command import Command
from ..._kube.kinds import POD, PV, PVC, SECRET, Kind
from ..._kube.objects import Obj, Ref, annotations_of, format_time, name_of
from ..volumes.pairs import Pair, reserved_for
from ..volumes.sharing import has_same_data, is_same_disk
from .manifests import without_assigned

# protect: asked for. deletion: found Terminating. restored, moved: its PVCs had just got new disks.
# hook: never complete; it has the objects while protect's hooks run.
# The others name the operation that it was written before.
Reason: TypeAlias = Literal[
    "protect",
    "deletion",
    "teardown",
    "unstick",
    "rebuild",
    "restore",
    "recover",
    "rollback",
    "reset",
    "restored",
    "moved",
    "hook",
]
# What was read beside the PVCs and their PVs: every object, only the Secrets, or nothing.
Scope: TypeAlias = Literal["objects", "secrets", "disks"]
# header: its own record. snapshots: only their records tell of it. saved: the saved objects from before checkpoints.
Source: TypeAlias = Literal["header", "snapshots", "saved"]
# The key in `missing` that stands for all Secrets.
SECRETS = "Secrets"


@dataclass(frozen=True)
class Saved:
    """An object as it was live, with its status."""

    kind: Kind
    live: Obj = field(repr=False)

    @cached_property
    def ref(self) -> Ref:
        """It has the uid that the object had."""
        return Ref.of(self.kind, self.live)

    @cached_property
    def manifest(self) -> Obj:
        """The object as it can be created again. Its owners and field managers are put back separately."""
        return without_assigned(self.kind, self.live)

    @property
    def key(self) -> tuple[str, str]:
        """The same in every version of its type."""
        return self.kind.resource, self.ref.name


@dataclass(frozen=True)
class SavedClaim:
    """A PVC with the PV that it had, which names its disk. `claim` has the PVC's uid."""

    claim: Ref
    volume: Obj = field(repr=False)

    def is_left_as(self, pair: Pair) -> bool:
        """Tell whether the pair has its PV, or another PV that has been given its disk."""
        has_its_disk = pair.volume is not None and is_same_disk(self.volume, pair.volume)
        return has_its_disk or pair.volume_ref == Ref.of(PV, self.volume)

    def was_restored_as(self, volume: Obj) -> bool:
        """Tell whether this is its PV on a restored disk. A restore leaves a PV's name and PVC as they are."""
        is_same_place = (name_of(self.volume), self.claim) == (name_of(volume), reserved_for(volume))
        return is_same_place and RESTORED_FROM in annotations_of(volume)


@dataclass(frozen=True)
class SecretCopy:
    """One version of a Secret among the saved objects from before checkpoints."""

    name: str
    holder: Ref
    # The Secret had these values from the first time to the second, and perhaps for longer.
    since: float
    saved_at: float
    is_superseded: bool


@dataclass
class SavedContents:
    """The objects of a checkpoint: the Namespace, the PVCs, and whatever else its scope covers."""

    objects: list[Saved] = field(default_factory=list)
    # None if this account may not read the copies.
    secrets: list[Saved] | None = field(default_factory=list)
    # By a Secret's name, its copy in the journal's namespace.
    copies: dict[str, Ref] = field(default_factory=dict)

    @property
    def all(self) -> list[Saved]:
        return [*(self.secrets or ()), *self.objects]

    def secret(self, name: str) -> Saved | None:
        return next((saved for saved in self.secrets or () if saved.ref.name == name), None)


@dataclass(eq=False)
class Checkpoint:
    """All that is known of a checkpoint without reading its objects. `CheckpointStore.contents` reads those."""

    id: str
    # Seconds since the epoch, by the API server's clock.
    time: float
    cluster: str
    # It has the namespace's uid, which tells one life of a name from the next. Snapshots alone give none.
    namespace: Ref
    reason: Reason
    scope: Scope
    name: str = ""
    source: Source = "header"
    # The journal's operation that wrote it, and for a teardown its selection.
    operation: str = ""
    selection: str = ""
    # False while it is being written, and for good if that run was killed or its record is damaged.
    is_complete: bool = False
    members: list[SavedClaim] = field(default_factory=list)
    # By a PVC's name, the ID of its snapshot. An empty ID is a snapshot that was due and could not be taken.
    snapshots: dict[str, str] = field(default_factory=dict)
    # The groups of PVCs, by name, whose snapshots the storage took at one instant.
    at_one_instant: list[list[str]] = field(default_factory=list)
    # Whether a hook ran before the snapshots, to quiesce the application.
    is_quiesced: bool = False
    # The PVCs, by name, on which no pod was Ready, so that nothing shows that its Secrets open them. It is known only
    # if pods are among `whole_types`.
    idle: list[str] = field(default_factory=list)
    # The PVCs, by name, that are known to have had a pod, so that one is awaited when they come back.
    used: list[str] = field(default_factory=list)
    # Why each object, or type of objects, is not in it although its scope covers it.
    missing: dict[str, str] = field(default_factory=dict)
    # What else whoever reads it must know, in sentences.
    remarks: list[str] = field(default_factory=list)
    # The types that were read whole, so that an object which is not in it did not exist.
    whole_types: list[str] = field(default_factory=list)
    # The uids of the earlier namespaces of this name that this one was brought back from.
    continues: list[str] = field(default_factory=list)
    # The same for two checkpoints whose disks, Secrets and objects differ at most in status.
    fingerprint: str = ""
    # The names of the ConfigMaps that hold its index and its objects.
    index_parts: list[str] = field(default_factory=list, repr=False)
    object_parts: list[str] = field(default_factory=list, repr=False)
    # Without a header: every version that a save holds, or those of the snapshots' time.
    secret_copies: list[SecretCopy] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        return f"checkpoint {self.name!r} ({self.id})" if self.name else f"checkpoint {self.id}"

    def describe(self, now: float) -> str:
        """Say which it is, what wrote it and how old it is."""
        origin = _ORIGINS.get(self.reason, f"written before {self.reason}")
        if self.source == "snapshots":
            origin = "known from snapshots that were taken"
        return f"{self}, {origin} at {format_time(self.time)}, {age_in_words(now - self.time)} ago"

    def member(self, claim_name: str) -> SavedClaim | None:
        return next((member for member in self.members if member.claim.name == claim_name), None)

    def has_data_of(self, volume: Obj) -> bool:
        """Tell whether this PV holds the data of one of its PVCs."""
        return any(self.is_data_of(member, volume) for member in self.members)

    def is_data_of(self, member: SavedClaim, volume: Obj) -> bool:
        """Tell whether the PV has the member's disk with the same files, or was restored from the member's snapshot.

        A PV's name is no proof, as it stays on a new disk.
        """
        origin = annotations_of(volume).get(RESTORED_FROM, "").lower()
        is_copy = bool(origin) and origin == self.snapshots.get(member.claim.name, "").lower()
        return is_copy or has_same_data(member.volume, volume)

    def knows(self, volume: Obj) -> bool:
        """Tell whether this PV is of its application, although perhaps with the data of another time."""
        return self.has_data_of(volume) or any(member.was_restored_as(volume) for member in self.members)

    def is_proven_for(self, member: SavedClaim) -> bool:
        """Tell whether it has the Secrets of a time when a pod was Ready on this member's disk."""
        return self.has_secrets and POD.resource in self.whole_types and member.claim.name not in self.idle

    @property
    def has_secrets(self) -> bool:
        return (SECRET.resource in self.whole_types or bool(self.secret_copies)) and SECRETS not in self.missing

    def summary(self) -> Obj:
        """Return it as a module's result and the report give it."""
        claims = []
        for member in self.members:
            snapshot = self.snapshots.get(member.claim.name, "")
            claims.append({"name": member.claim.name, "volume": name_of(member.volume), "snapshot": snapshot})
        return {
            "id": self.id,
            "name": self.name,
            "namespace": self.namespace.name,
            "time": format_time(self.time),
            "reason": self.reason,
            "scope": self.scope,
            "complete": self.is_complete,
            "claims": claims,
            "missing": self.missing,
        }

    def claim_ref(self, name: str) -> Ref:
        return Ref(PVC, self.namespace.name, name)


_ORIGINS = {
    "protect": "written by protect",
    "deletion": "written while its namespace was being deleted",
    "restored": "written after a restore",
    "moved": "written after a move",
    "hook": "written before a hook of protect",
}


def id_at(time: float, hex_digits: str) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y%m%d-%H%M%S}-{hex_digits[:6]}"


def age_in_words(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{int(seconds // length)} {unit}"
    return f"{max(int(seconds), 0)} seconds"


def way_back(namespace: str) -> Command:
    return Command("recover", namespaces=namespace, recreate_namespace=True)


def values_of(secret: Obj) -> Obj:
    """Return a Secret's values as the server stores them. What is of the wrong shape is left for it to reject."""
    data, plain = (each if isinstance(each := secret.get(key), dict) else {} for key in ("data", "stringData"))
    stored = {key: "".join(str(value or "").split()) for key, value in data.items()}
    return stored | {key: b64encode(str(text or "").encode()).decode() for key, text in plain.items()}


def content_of(manifest: Obj) -> Obj:
    """Return the manifest without its field managers, which change with each write."""
    metadata = {key: value for key, value in manifest["metadata"].items() if key != "managedFields"}
    return {**manifest, "metadata": metadata}
