"""Manifests that name another StorageClass than the one that a PVC's data is on."""

from __future__ import annotations

from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref, name_of
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.selected_volumes import place_of
from ..._resources.volumes.classes import class_mismatch, class_of, way_to_another_class


def refuse_other_class(
    seen: Observation, bundle: Bundle, claim: Ref, volume: Obj, *, is_in_use: bool = False
) -> Refusal | None:
    """Refuse a PVC that the manifests would put on its kept PV under the name of another class."""
    listed = bundle.items.get(Ref.of(PV, volume))
    # A manifest of the PV itself may give the same storage another class.
    offered = listed.manifest if listed and place_of(listed.manifest) == place_of(volume) else volume
    cause = class_mismatch(seen, offered, bundle.claim_manifest(claim) or {})
    if not cause:
        return None
    first = "run teardown, which keeps the data, then " if is_in_use else ""
    way = (
        f'Put storageClassName: "{class_of(offered)}" in the manifest, and rebuild. Or, to move the data, '
        f"{first}{way_to_another_class(claim, volume)}. Then rebuild."
    )
    return Refusal(claim, f"Its data is on PV {name_of(volume)}, and a rebuild moves no data: {cause}.", way)
