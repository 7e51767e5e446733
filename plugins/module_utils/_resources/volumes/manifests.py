"""The manifests of volumes and claims that are created again: all that is still valid, and nothing else."""

from __future__ import annotations

from ..._kube.errors import Forbidden
from ..._kube.kinds import POD, PV
from ..._kube.objects import (
    LAST_APPLIED,
    Obj,
    Ref,
    annotations_of,
    as_manifest,
    finalizers_of,
    is_terminating,
    name_of,
    namespace_of,
    owners_of,
    uid_of,
)
from ..._kube.view import View
from ..workloads.templates import kind_of_owner
from .pairs import CLAIM_TO_REPAIR, set_retain

GARBAGE_COLLECTOR_FINALIZERS = ("foregroundDeletion", "orphan")
# These wait for a disk to be deleted. Their controllers add them again if the policy goes back to Delete.
_DELETER_FINALIZERS = ("kubernetes.io/pv-controller", "external-provisioner.volume.kubernetes.io/finalizer")
# A claim that is created with bind-completed is Lost at once.
BINDING_ANNOTATIONS = (
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.kubernetes.io/selected-node",
)


def volume_manifest(view: View, volume: Obj) -> Obj:
    """On Retain. The attacher's finalizer is kept, since it adds that only when it attaches."""
    manifest = as_manifest(volume)
    set_retain(manifest)
    annotations_of(manifest).pop(CLAIM_TO_REPAIR, None)
    dropped = (*GARBAGE_COLLECTOR_FINALIZERS, *_DELETER_FINALIZERS)
    manifest["metadata"]["finalizers"] = [name for name in finalizers_of(volume) if name not in dropped]
    manifest["metadata"]["ownerReferences"] = _living_owners(view, volume)
    return manifest


def free_volume_name(view: View, name: str) -> str:
    """Return this name for a new PV or, while another PV has it, one that is derived from it."""
    free, number = name, 1
    while view.find(Ref(PV, "", free)):
        number += 1
        free = f"{name[:240].rstrip('.')}-{number}"
    return free


def claim_manifest(view: View, claim: Obj, volume_name: str, target: Ref) -> Obj:
    """Pinned to its volume, so that nothing is provisioned for it, from a data source or otherwise."""
    manifest = as_manifest(claim)
    metadata, spec = manifest["metadata"], manifest["spec"]
    metadata.pop("finalizers", None)
    for name in BINDING_ANNOTATIONS:
        metadata.get("annotations", {}).pop(name, None)
    if (metadata["namespace"], metadata["name"]) == (target.namespace, target.name):
        metadata["ownerReferences"] = _living_owners(view, claim)
    else:
        metadata.update(namespace=target.namespace, name=target.name, ownerReferences=[])
        metadata.get("annotations", {}).pop(LAST_APPLIED, None)
        for source in ("dataSource", "dataSourceRef"):
            spec.pop(source, None)
    spec["volumeName"] = volume_name
    return manifest


def claim_for(volume: Obj, target: Ref) -> Obj:
    """When no copy of the claim is left: one that asks for just what the volume offers."""
    offer = volume["spec"]
    spec = {
        "accessModes": offer["accessModes"],
        "resources": {"requests": {"storage": offer["capacity"]["storage"]}},
        "storageClassName": offer.get("storageClassName", ""),
        "volumeMode": offer.get("volumeMode", "Filesystem"),
        "volumeName": name_of(volume),
        **{key: offer[key] for key in ("volumeAttributesClassName",) if key in offer},
    }
    metadata = {"namespace": target.namespace, "name": target.name}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def has_same_source(volume: Obj, manifest: Obj) -> bool:
    """Whether both name the same storage. The server adds defaults and drops empty values."""
    for key, wanted in manifest["spec"].items():
        if isinstance(wanted, dict) and key not in ("capacity", "claimRef", "nodeAffinity"):
            actual = volume["spec"].get(key)
            if actual is None or any(value and actual.get(name) != value for name, value in wanted.items()):
                return False
    return True


def binding_mismatch(volume: Obj, claim: Obj) -> str:
    """Why the volume cannot serve the claim. For some of these the binder passes over even a reserved volume."""
    from kubernetes.utils import parse_quantity

    offer, asked = volume["spec"], claim["spec"]
    size, wanted = offer["capacity"]["storage"], asked["resources"]["requests"]["storage"]
    if parse_quantity(size) < parse_quantity(wanted):
        return f"the claim asks for {wanted}, and the volume has {size}"
    if offer.get("volumeMode", "Filesystem") != asked.get("volumeMode", "Filesystem"):
        return "one is a block device, and the other a file system"
    if lacking := set(asked["accessModes"]) - set(offer["accessModes"]):
        return f"the volume does not offer {', '.join(sorted(lacking))}"
    has, wants = (spec.get("volumeAttributesClassName") or "none" for spec in (offer, asked))
    if has != wants and not asked.get("volumeName"):
        return f"the volume's volumeAttributesClassName is {has}, and the claim's is {wants}"
    return ""


def _living_owners(view: View, obj: Obj) -> list[Obj]:
    """The garbage collector would delete the new object for an owner that is gone, or a pod that is about to go."""
    living = []
    for owner in owners_of(obj):
        if kind_of_owner(owner) == POD:
            continue
        try:
            _, found = view.owner(namespace_of(obj), owner)
        except Forbidden:
            continue  # Without the reference the object merely outlives its owner.
        if uid_of(found) == owner["uid"] and not is_terminating(found):
            living.append(owner)
    return living
