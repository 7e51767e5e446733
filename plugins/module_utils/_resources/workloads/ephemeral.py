"""A generic ephemeral PVC belongs to its pod: it is made for it, and is meant to go with it."""

from __future__ import annotations

from ..._kube.objects import Obj, controller_of, name_of


def is_ephemeral(claim: Obj | None) -> bool:
    """A StatefulSet's PVC may be owned by its pod too, but there the pod's name comes last."""
    owner = controller_of(claim)
    return bool(claim and owner and owner["kind"] == "Pod" and name_of(claim).startswith(f"{owner['name']}-"))
