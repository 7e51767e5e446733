"""Which changes of an object can end data, whether they are sent as a patch, an apply or a creation."""

from __future__ import annotations

from dataclasses import dataclass

from .kinds import PV, PVC, Kind
from .objects import Obj, Ref, dig, finalizers_of

SNAPSHOT_CONTENTS = "volumesnapshotcontents.snapshot.storage.k8s.io"


@dataclass(frozen=True)
class PolicyField:
    """The field of `spec` that can have an object's storage erased, once the object that `reference` names goes."""

    field: str
    reference: str
    holder_kind: Kind

    def erases(self, obj: Obj) -> bool:
        return dig(obj, "spec", self.field) not in (None, "Retain")

    def is_changed(self, before: Obj, after: Obj) -> bool:
        return bool(dig(before, "spec", self.field) != dig(after, "spec", self.field))

    def new_holder(self, before: Obj | None, after: Obj) -> Ref | None:
        """Return the object whose uid the write puts into the reference. Without a uid, the policy never acts."""
        named = dig(after, "spec", self.reference) or {}
        if not named.get("uid") or named["uid"] == dig(before, "spec", self.reference, "uid"):
            return None
        return Ref(self.holder_kind, named.get("namespace", ""), named.get("name", ""), named["uid"])


# By resource type.
POLICIES = {
    PV.resource: PolicyField("persistentVolumeReclaimPolicy", "claimRef", PVC),
    SNAPSHOT_CONTENTS: PolicyField(
        "deletionPolicy",
        "volumeSnapshotRef",
        Kind("snapshot.storage.k8s.io/v1", "VolumeSnapshot", "volumesnapshots", True),
    ),
}


def drops_finalizers(before: Obj, after: Obj) -> bool:
    return not set(finalizers_of(before)) <= set(finalizers_of(after))
