"""The way past a manifest that asks for another size than its PVCs have."""

from __future__ import annotations

from contextlib import suppress

from ..._command import Command, NextStep
from ..._kube.objects import Obj, Ref
from ..._resources.volumes.sizes import Size, grow_template, request_of, templates_of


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
