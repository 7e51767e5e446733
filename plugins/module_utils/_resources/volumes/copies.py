"""The copies of volumes and claims that the journal holds."""

from __future__ import annotations

from dataclasses import dataclass

from ..._engine.entry import Entry
from ..._engine.journal import Contents
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, uid_of
from .pairs import reserved_for

# Both types hold `volume` and `claim` as they were. A rebind also holds `new_volume` and `new_claim`.
RETAIN = "retain"
REBIND = "rebind"
# True in a retain entry that a repair wrote of a Terminating PVC, which is then owed its return.
FOR_REPAIR = "for_repair"
# On a PV that was given an earlier PV's disk: the name of that one, which is deleted.
DISK_FROM = "lifeboat.k8s/disk-from"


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


def copies_in(journal: Contents) -> list[Copy]:
    """Newest first, each as its operation left it."""
    wanted = {*journal.entries(RETAIN), *journal.entries(REBIND)}
    copies: list[Copy] = []
    for operation in reversed(journal.operations):
        # Within one operation, Retain came before any rebind.
        entries = sorted(wanted.intersection(operation.entries), key=lambda entry: (entry.type == RETAIN, entry.id))
        copies += filter(None, map(_copy_of, entries))
    # A repair that was resumed may have ended after a later operation took its copy.
    done = journal.entries(REBIND, "done")
    replaced = {uid_of(entry.data["volume"]) for entry in done if entry.data["change"]} - {""}
    return sorted(copies, key=lambda copy: uid_of(copy.volume) in replaced)


def _copy_of(entry: Entry) -> Copy | None:
    data = entry.data
    if entry.type == REBIND and entry.state == "done":
        return Copy(data["new_volume"], data["new_claim"] or data["claim"])
    return Copy(data["volume"], data["claim"], data.get(FOR_REPAIR, False)) if data["volume"] else None
