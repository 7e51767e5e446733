"""A PVC that names another StorageClass than its PV. The binder allows that of a reserved PV, and moves no data."""

from __future__ import annotations

from ..._command import Command
from ..._engine.observation import Observation
from ..._kube.objects import Obj, Ref, annotations_of, dig, name_of
from .copies import copies_in
from .pairs import volume_name_of

_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"


def class_of(obj: Obj | None) -> str:
    """Return the StorageClass that a PV or PVC names. The old annotation wins, as it does in Kubernetes."""
    return str(annotations_of(obj).get(_BETA_CLASS) or dig(obj, "spec", "storageClassName") or "")


def class_mismatch(seen: Observation, volume: Obj, claim: Obj) -> str:
    """Say how the PVC would show a StorageClass that its data is not on. Empty if it would not.

    A PVC that by the journal named this class when it last had the PV asks for no change.
    """
    has, wants = class_of(volume), class_of(claim)
    if wants in ("", has):
        return ""
    for copy in copies_in(seen.history):
        had_it = name_of(copy.volume) == name_of(volume) == volume_name_of(copy.claim)
        if had_it and (class_of(copy.volume), class_of(copy.claim)) == (has, wants):
            return ""
    its_own = f"of StorageClass {has}" if has else "of no StorageClass"
    return f"the PVC names the StorageClass {wants}, and the PV is {its_own}, where the data would stay"


def way_to_another_class(claim: Ref, volume: Obj) -> str:
    """Say how to get the data of a PV that no PVC has into a PVC of another StorageClass."""
    beside = Command("move", volumes=name_of(volume), to_claim=f"{claim.full_name}-old")
    return (
        f"give it a PVC of its own in that namespace (`{beside}`), create the PVC {claim.name} with the new class, "
        "and copy the files in a pod that mounts both"
    )
