"""Flux's Kustomizations and HelmReleases."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

from ..._kube.objects import Obj, Ref, annotations_of, dig, labels_of, managed_fields_of
from ..._kube.view import View
from .description import ManagerType, OutOfReach, with_condition

_KUSTOMIZE, _HELM = "kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"
_SUSPEND = {"spec": {"suspend": True}}
# A reconciliation that has begun runs to its end.
_BUSY = (with_condition("Reconciling", reason="Progressing"),)


def is_applied_by_flux(obj: Obj) -> bool:
    return any(_name_in(group, obj) for group in (_KUSTOMIZE, _HELM))


def _name_in(group: str, obj: Obj) -> str:
    is_exempt = group == _KUSTOMIZE and (
        _says(obj, f"{group}/reconcile", "disabled") or _says(obj, f"{group}/ssa", "ignore")
    )
    return "" if is_exempt else labels_of(obj).get(f"{group}/name", "")


def _says(obj: Obj, key: str, value: str) -> bool:
    return value in (labels_of(obj).get(key, "").lower(), annotations_of(obj).get(key, "").lower())


def _labelled(group: str, kind_name: str, view: View, _ref: Ref, obj: Obj) -> Iterator[Ref | OutOfReach]:
    if not (name := _name_in(group, obj)):
        return
    namespace, kind = labels_of(obj).get(f"{group}/namespace", "flux-system"), view.kind_in(group, kind_name)
    manager = view.get(Ref(kind, namespace, name)) if kind else None
    # One with a kubeConfig applies to another cluster, and merely has the same name.
    if kind and manager and not dig(manager, "spec", "kubeConfig"):
        yield Ref.of(kind, manager)
    else:
        yield OutOfReach(f"Flux's {kind_name} {namespace}/{name}, which is in another cluster or gone")


def _kustomization_of_deleted(view: View, ref: Ref, obj: Obj) -> Iterable[Ref | OutOfReach]:
    """An exemption that was put on the live object goes with it. Only one from the source outlasts a deletion."""
    applied = [each.get("fieldsV1") for each in managed_fields_of(obj) if each.get("manager") == "kustomize-controller"]
    metadata = dict(obj["metadata"])
    for part in ("labels", "annotations"):
        metadata[part] = dict(metadata.get(part) or {})
        for key in (f"{_KUSTOMIZE}/reconcile", f"{_KUSTOMIZE}/ssa"):
            if all(dig(fields, "f:metadata", f"f:{part}", f"f:{key}") is None for fields in applied):
                metadata[part].pop(key, None)
    return _labelled(_KUSTOMIZE, "Kustomization", view, ref, {"metadata": metadata})


def _corrects_no_drift(release: Obj, managed: Obj) -> bool:
    is_exempt = _says(managed, f"{_HELM}/driftDetection", "disabled")
    return is_exempt or dig(release, "spec", "driftDetection", "mode") != "enabled"


KUSTOMIZATION = ManagerType(
    "Flux",
    _KUSTOMIZE,
    "Kustomization",
    _SUSPEND,
    find=partial(_labelled, _KUSTOMIZE, "Kustomization"),
    find_for_deleted=_kustomization_of_deleted,
    busy=_BUSY,
)
HELM_RELEASE = ManagerType(
    "Flux",
    _HELM,
    "HelmRelease",
    _SUSPEND,
    find=partial(_labelled, _HELM, "HelmRelease"),
    is_dormant=_corrects_no_drift,
    busy=_BUSY,
    # It still says Progressing when its chart, its values or a dependency has stopped it.
    given_up=with_condition("Ready", "False"),
)
