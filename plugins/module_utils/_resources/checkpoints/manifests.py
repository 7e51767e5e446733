"""Which objects are worth saving, and each as it can be created again."""

from __future__ import annotations

import json

from ..._cloud.record import GROUP_LABEL
from ..._engine.labels import MANAGED_BY
from ..._kube.guard_pass import drop_exemption
from ..._kube.kinds import JOB, NAMESPACE, POD, PVC, SECRET, SERVICE, Kind
from ..._kube.objects import (
    Obj,
    annotations_of,
    as_manifest,
    controller_of,
    labels_of,
    managed_fields_of,
    name_of,
    owners_of,
)
from ..disks.csi.objects import group_of
from ..volumes.pairs import REBOUND_AT
from ..workloads.templates import pod_manifest

# On an object that was created from a saved one: the uid that it had.
RECREATED_FROM = "lifeboat.k8s/recreated-from"
DERIVED_TYPES = ("events", "events.events.k8s.io", "leases.coordination.k8s.io", "controllerrevisions.apps")
_PUBLISHED = ("kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert")
_SNAPSHOTS = ("VolumeSnapshot", "VolumeGroupSnapshot")
_JOB_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")


def is_derived(kind: Kind, obj: Obj) -> bool:
    """Whether it is made again by itself. No controller can make the same Secret again."""
    if kind in (SECRET, PVC):
        return False
    if kind.name in _SNAPSHOTS:
        # Ours are no part of the application, and a group's members come with their group.
        return MANAGED_BY.items() <= labels_of(obj).items() or bool(controller_of(obj) or group_of(obj))
    if kind.resource == "configmaps" and name_of(obj) in _PUBLISHED:
        return True
    if kind.resource == "serviceaccounts" and name_of(obj) == "default":
        return not (obj.get("imagePullSecrets") or annotations_of(obj) or "automountServiceAccountToken" in obj)
    if kind.resource == "endpoints" and any(
        entry["manager"] == "kube-controller-manager" for entry in managed_fields_of(obj)
    ):
        return True
    is_of_a_pod = any(owner["kind"] == POD.name for owner in owners_of(obj))
    return bool(controller_of(obj)) or is_of_a_pod


def why_not_again(kind: Kind) -> str:
    """For what would mean something else if it were created a second time."""
    if kind.name in _SNAPSHOTS:
        return "a new one would be of the disk as it is then"
    if kind.is_custom and "Restore" in kind.name:
        return "its operator could restore a backup over the data again"
    return ""


def without_assigned(kind: Kind, obj: Obj) -> Obj:
    """Return a copy without what the cluster assigned to the object. Controllers add their finalizers again."""
    manifest = pod_manifest(obj) if kind == POD else as_manifest(obj)
    metadata, spec = manifest["metadata"], manifest.get("spec") or {}
    metadata.pop("finalizers", None)
    drop_exemption(manifest)
    for name in ("deployment.kubernetes.io/revision", RECREATED_FROM, REBOUND_AT):
        annotations_of(manifest).pop(name, None)
    if labels_of(manifest).pop(GROUP_LABEL, None) and not labels_of(manifest):
        del metadata["labels"]
    if managers := [entry for entry in managed_fields_of(obj) if not entry.get("subresource")]:
        metadata["managedFields"] = managers
    if kind == NAMESPACE:
        manifest.pop("spec", None)
    elif kind == SERVICE:
        _drop_allocations(spec, json.dumps(managers))
    elif kind == JOB and not spec.get("manualSelector"):
        spec.pop("selector", None)
        for label in _JOB_LABELS:
            labels_of(manifest).pop(label, None)
            labels_of(spec["template"]).pop(label, None)
    return manifest


def _drop_allocations(spec: Obj, written: str) -> None:
    """An address or port that somebody chose has a field manager. One that the server allocated has none."""
    if spec.get("clusterIP") != "None" and '"f:clusterIP' not in written:
        spec.pop("clusterIP", None)
        spec.pop("clusterIPs", None)
    if '"f:healthCheckNodePort"' not in written:
        spec.pop("healthCheckNodePort", None)
    if '"f:nodePort"' not in written:
        for port in spec.get("ports", ()):
            port.pop("nodePort", None)
