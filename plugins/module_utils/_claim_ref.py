"""Read and write the claimRef of a PV that is kept Released.

Kubernetes erases a Released PV's disk as soon as anyone sets its policy to Delete. So a PV that is to stay Released has
its claimRef's uid moved into the name. Without a uid it is Available, where no policy acts. No PVC can have that name.
"""

from __future__ import annotations

from typing import Any

_RELEASED = ":released:"


def claim_ref_of(volume: dict[str, Any] | None) -> dict[str, Any]:
    """Return the PV's claimRef, with the PVC's own name and uid even if the PV is kept Released."""
    ref: dict[str, Any] = ((volume or {}).get("spec") or {}).get("claimRef") or {}
    name, is_kept, uid = ref.get("name", "").partition(_RELEASED)
    return {**ref, "name": name, "uid": uid} if is_kept else ref


def is_kept_released(volume: dict[str, Any] | None) -> bool:
    ref = ((volume or {}).get("spec") or {}).get("claimRef") or {}
    return _RELEASED in ref.get("name", "") and not ref.get("uid")


def keep_released(volume: dict[str, Any]) -> None:
    """Move the uid of the PV's claimRef into its name."""
    ref = volume["spec"]["claimRef"]
    if uid := ref.pop("uid", ""):
        ref["name"] = f"{ref.get('name', '')}{_RELEASED}{uid}"
        ref.pop("resourceVersion", None)
