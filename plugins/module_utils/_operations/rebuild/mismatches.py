"""Manifests that ask for another StorageClass or size than their PVCs have, and the way past each."""

from __future__ import annotations

from contextlib import suppress

from ..._command import Command, NextStep
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref, name_of
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.selected_volumes import place_of
from ..._resources.volumes.classes import class_mismatch, class_of, way_to_another_class
from ..._resources.volumes.sizes import Size, grow_template, request_of, templates_of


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


def for_live_templates(live: Obj, manifest: Obj) -> NextStep:
    """Empty if no claim template differs in its size."""
    with suppress(ValueError):
        for name, template in templates_of(live).items():
            has, wants = request_of(template), request_of(templates_of(manifest).get(name, template))
            if wants > has:
                return grow_template(live, name, wants)
            if wants < has:
                return f"Put {has} in its claim template {name}, which is what it has. A volume cannot shrink."
    return ""


def for_kept_volume(claim: Ref, spec: Obj, volume: Obj) -> str:
    """A volume is enlarged through a PVC that is Bound to it. Empty if it is large enough."""
    with suppress(ValueError):
        has, wants = Size.of(volume["spec"]["capacity"]["storage"]), request_of({"spec": spec})
        if wants > has:
            grow = Command("grow", claims=claim.full_name, size=wants.text)
            return f"Rebuild with {has} in the manifest, which keeps the data. Then enlarge it: `{grow}`."
    return ""
