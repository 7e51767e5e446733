"""What a manager does about an object that is larger than its own source says."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from ..._kube.kinds import PVC
from ..._kube.objects import Obj, Ref, annotations_of, dig, labels_of
from ..._resources.managers import argo_cd, flux
from ..._resources.managers.chain import ManagerLink
from ..._resources.volumes.sizes import Size
from ..._text import listed, split_list

_GITOPS = (argo_cd.APPLICATION, flux.KUSTOMIZATION, flux.HELM_RELEASE)
_STORAGE_WORDS = ("storage", "volume", "persist", "disk")


def backlash(link: ManagerLink, ref: Ref, obj: Obj, size: Size) -> str:
    """Say why a pause is not enough: once resumed, the manager could delete the object to put the old size back."""
    if link.type in _GITOPS:
        if not _replaces(link, obj):
            return ""
        return (
            f"{link} is set to force: it deletes and creates again an object that it cannot update, as {ref} would be "
            f"while its source has the old size. Pause it yourself, run this, put {size} in its source, and resume it."
        )
    # No operator deletes a PVC for its size, but some do so with a StatefulSet whose template they cannot update.
    stated = {*_sizes_in(link.obj.get("spec"), is_storage=False)} if ref.kind != PVC else set()
    if not stated or size in stated:
        return ""
    return (
        f"{link} asks for {listed(sorted(stated))}, and its operator would put that back into {ref}. Put {size} there "
        "first: many operators then enlarge the PVCs themselves. lifeboat_allow_managed=true enlarges only the PVCs."
    )


def reminder(link: ManagerLink, ref: Ref, size: Size) -> str:
    return f"Put {size} for {ref} in the source of {link}, unless it is there. It cannot apply a smaller size."


def _replaces(link: ManagerLink, obj: Obj) -> bool:
    if link.type is argo_cd.APPLICATION:
        own = split_list(annotations_of(obj).get("argocd.argoproj.io/sync-options"))
        return "Force=true" in (*own, *(dig(link.obj, "spec", "syncPolicy", "syncOptions") or ()))
    if link.type is flux.KUSTOMIZATION:
        mark = (labels_of(obj) | annotations_of(obj)).get("kustomize.toolkit.fluxcd.io/force", "")
        return dig(link.obj, "spec", "force") is True or mark.lower() == "enabled"
    return False  # Helm's force is a PUT, which the server refuses like any other update.


def _sizes_in(value: object, *, is_storage: bool) -> Iterator[Size]:
    """Yield every size below a key that speaks of storage, since operators have no common field for it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _sizes_in(inner, is_storage=is_storage or any(word in key.lower() for word in _STORAGE_WORDS))
    elif isinstance(value, list):
        for inner in value:
            yield from _sizes_in(inner, is_storage=is_storage)
    elif is_storage and isinstance(value, str) and value[:1].isdigit() and value.endswith(("i", "M", "G", "T")):
        with suppress(ValueError):
            yield Size.of(value)
