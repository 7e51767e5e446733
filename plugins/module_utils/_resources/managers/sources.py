"""Who has a PV in its source, and so creates it again once it is deleted.

A manager that is paused counts too, since a pause ends.
"""

from __future__ import annotations

import shlex
from dataclasses import dataclass

from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref, annotations_of, dig, labels_of, name_of, namespace_of
from ..._kube.view import View
from ..._text import split_list
from .argo_cd import APPLICATION
from .description import OutOfReach
from .flux import HELM_RELEASE, KUSTOMIZATION

_HELM_RELEASE = "meta.helm.sh/release-name"
_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
_RANCHER = "objectset.rio.cattle.io/id"
_MARK_LABELS = (
    *(f"{manager.group}/{key}" for manager in (KUSTOMIZATION, HELM_RELEASE) for key in ("name", "namespace")),
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    "objectset.rio.cattle.io/hash",
)
_MARK_ANNOTATIONS = ("argocd.argoproj.io/tracking-id", _HELM_RELEASE, "meta.helm.sh/release-namespace", _RANCHER)


@dataclass(frozen=True)
class Source:
    """`manager` is in words. `keep` is the annotation that stops it from deleting a PV that leaves its source."""

    manager: str
    keep: str = ""


def sources_listing(view: View, name: str) -> list[Source]:
    """The managers whose own status lists the PV of this name. That holds for a PV that is absent too."""
    sources = []
    for kustomization in _managers(view, KUSTOMIZATION.group, KUSTOMIZATION.kind):
        entries = dig(kustomization, "status", "inventory", "entries") or []
        is_here = not dig(kustomization, "spec", "kubeConfig")
        if is_here and any(entry.get("id") == f"_{name}__{PV.name}" for entry in entries):
            sources.append(_flux(f"{namespace_of(kustomization)}/{name_of(kustomization)}"))
    if _managers(view, APPLICATION.group, APPLICATION.kind):
        for source, resource in _applications(view, {"metadata": {"name": name}}):
            if resource:
                sources.append(source)
    return sources


def sources_of(view: View, volume: Obj) -> list[Source]:
    """The managers that list a PV that exists, or whose marks it has and whose status does not rule it out."""
    labels, annotations = labels_of(volume), annotations_of(volume)
    sources = sources_listing(view, name_of(volume))
    # An exemption such as `reconcile: disabled` goes with the object, so it does not stop Flux from creating it.
    if (full_name := _kustomization_name(volume)) and not dig(_kustomization(view, full_name), "status", "inventory"):
        sources.append(_flux(full_name))
    if release := labels.get(f"{HELM_RELEASE.group}/name"):
        sources.append(Source(f"Flux's HelmRelease {release}", "helm.sh/resource-policy=keep"))
    elif release := annotations.get(_HELM_RELEASE):
        sources.append(Source(f"the next upgrade of the Helm release {release}", "helm.sh/resource-policy=keep"))
    sources += (source for source, _ in _applications(view, volume))
    if bundle := annotations.get(_RANCHER):
        sources.append(Source(f"Rancher's bundle {bundle}"))
    return list(dict.fromkeys(sources))


def sources_forcing(view: View, volume: Obj) -> list[Source]:
    """The managers that would delete this PV and create it from their manifest, if its disk differed from that."""
    labels, annotations, sources = labels_of(volume), annotations_of(volume), []
    if full_name := _kustomization_name(volume):
        key = f"{KUSTOMIZATION.group}/force"
        is_marked = "enabled" in (labels.get(key, "").lower(), annotations.get(key, "").lower())
        if is_marked or dig(_kustomization(view, full_name), "spec", "force"):
            sources.append(_flux(full_name))
    if {"Force=true", "Replace=true"} <= set(split_list(annotations.get(_SYNC_OPTIONS))):
        sources += (source for source, _ in _applications(view, volume))
    return [source for source in sources if source in sources_of(view, volume)]


def is_discovered(volume: Obj) -> bool:
    """Whether the local static provisioner made it. That makes a PV for each of its folders that has none."""
    return annotations_of(volume).get("pv.kubernetes.io/provisioned-by", "").startswith("local-volume-provisioner-")


def way_out_of(sources: list[Source], volume: Obj) -> str:
    """How to take a PV out of these sources and still have it."""
    name, steps = name_of(volume), []
    if keeps := sorted({source.keep for source in sources if source.keep}):
        steps.append(
            f"Keep it from being pruned: `{shlex.join(['kubectl', 'annotate', '--overwrite', 'pv', name, *keeps])}`."
        )
    steps.append(f"Take PV {name} out of Git or its chart, and let that be applied.")
    labels = [f"{key}-" for key in _MARK_LABELS if key in labels_of(volume)]
    annotations = [f"{key}-" for key in _MARK_ANNOTATIONS if key in annotations_of(volume)]
    commands = []
    for verb, keys in (("label", labels), ("annotate", annotations)):
        if keys:
            commands.append(shlex.join(["kubectl", verb, "pv", name, *keys]))
    if commands:
        steps.append(f"Take its marks off: `{' && '.join(commands)}`.")
    return " ".join([*steps, "Then run the same command again."])


def drop_marks(manifest: Obj) -> None:
    """Take the managers' marks off a PV that gets another name. By them, a manager would prune it as a stray."""
    for key in _MARK_LABELS:
        labels_of(manifest).pop(key, None)
    for key in _MARK_ANNOTATIONS:
        annotations_of(manifest).pop(key, None)


def _flux(full_name: str) -> Source:
    return Source(f"Flux's Kustomization {full_name}", f"{KUSTOMIZATION.group}/prune=disabled")


def _managers(view: View, group: str, kind_name: str) -> list[Obj]:
    """List the managers of a kind, if it is installed. Raises Forbidden: a PV's marks do not tell what these do."""
    kind = view.kind_in(group, kind_name)
    return view.list(kind) if kind else []


def _kustomization_name(volume: Obj) -> str:
    labels, group = labels_of(volume), KUSTOMIZATION.group
    name = labels.get(f"{group}/name")
    return f"{labels.get(f'{group}/namespace', 'flux-system')}/{name}" if name else ""


def _kustomization(view: View, full_name: str) -> Obj | None:
    """One with a kubeConfig applies to another cluster, and merely has the same name."""
    for kustomization in _managers(view, KUSTOMIZATION.group, KUSTOMIZATION.kind):
        if f"{namespace_of(kustomization)}/{name_of(kustomization)}" == full_name:
            return None if dig(kustomization, "spec", "kubeConfig") else kustomization
    return None


def _applications(view: View, volume: Obj) -> list[tuple[Source, Obj | None]]:
    """Argo CD's Applications that may have the PV in Git, each with its line on the PV if it has one."""
    assert APPLICATION.find is not None
    keep, name = f"{_SYNC_OPTIONS}=Prune=false", name_of(volume)
    found: list[tuple[Source, Obj | None]] = []
    for mark in APPLICATION.find(view, Ref(PV, "", name), volume):
        if isinstance(mark, OutOfReach):
            found.append((Source(mark.why, keep), None))
            continue
        resources = dig(view.get(mark), "status", "resources") or []
        resource = next((each for each in resources if (each.get("kind"), each.get("name")) == (PV.name, name)), None)
        if not dig(resource, "requiresPruning"):
            found.append((Source(f"Argo CD's Application {mark.full_name}", keep), resource))
    return found
