"""The built-in kinds that run pods, and the claims that they use."""

from __future__ import annotations

import re

from ..._kube.kinds import (
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    POD,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    STATEFUL_SET,
    Kind,
)
from ..._kube.objects import Obj, as_manifest, dig, labels_of, managed_fields_of, name_of, phase_of, uid_of

_SHORT_NAMES = {
    DEPLOYMENT: "deploy",
    STATEFUL_SET: "sts",
    DAEMON_SET: "ds",
    CRON_JOB: "cj",
    JOB: "job",
    REPLICA_SET: "rs",
    REPLICATION_CONTROLLER: "rc",
    POD: "po",
}
WORKLOAD_KINDS = tuple(_SHORT_NAMES)
_STORAGE_IMAGE = re.compile(r"(provisioner|csi-attacher|csi-node-driver-registrar)[^/]*$")
# A larger number at the end of a name is a date.
_MOST_REPLICAS = 100_000


def kind_called(text: str) -> Kind | None:
    """By any name that kubectl takes."""
    word = text.lower().partition(".")[0]
    return next((k for k, short in _SHORT_NAMES.items() if word in (short, k.plural, k.name.lower())), None)


def kind_of_owner(owner: Obj) -> Kind | None:
    """The built-in kind that an ownerReference names. Operators reuse names such as StatefulSet in their groups."""
    group = owner["apiVersion"].rpartition("/")[0]
    return next((kind for kind in WORKLOAD_KINDS if (kind.group, kind.name) == (group, owner["kind"])), None)


def pod_manifest(pod: Obj) -> Obj:
    """Return a copy of the pod that can be created again. The pod must have been read with its managedFields."""
    manifest = as_manifest(pod)
    manifest["metadata"].pop("finalizers", None)
    manifest["spec"].pop("ephemeralContainers", None)
    # The scheduler's choice leaves no managed field; a node that the author chose does.
    if not any(dig(entry, "fieldsV1", "f:spec", "f:nodeName") is not None for entry in managed_fields_of(pod)):
        manifest["spec"].pop("nodeName", None)
    return manifest


def pod_spec_path(kind: Kind) -> tuple[str, ...]:
    if kind == POD:
        return ("spec",)
    template = ("spec", "template", "spec")
    return ("spec", "jobTemplate", *template) if kind == CRON_JOB else template


def named_claims(kind: Kind, workload: Obj) -> set[str]:
    """The claims that its pod spec names. For a pod, this includes those made for its ephemeral volumes."""
    claims = set()
    for volume in dig(workload, *pod_spec_path(kind), "volumes") or []:
        if "persistentVolumeClaim" in volume:
            claims.add(volume["persistentVolumeClaim"]["claimName"])
        elif "ephemeral" in volume and kind == POD:
            claims.add(f"{name_of(workload)}-{volume['name']}")
    return claims


def ordinal_of(claim: str, stateful_set: Obj) -> int | None:
    """The replica whose claim this is, if it comes from one of the set's claim templates."""
    for template in dig(stateful_set, "spec", "volumeClaimTemplates") or []:
        if match := re.fullmatch(re.escape(f"{name_of(template)}-{name_of(stateful_set)}-") + r"(0|[1-9]\d*)", claim):
            return int(match[1])
    return None


def claims_among(names: set[str], kind: Kind, workload: Obj) -> set[str]:
    """Those of the claim names that are this workload's."""
    templated = {name for name in names if ordinal_of(name, workload) is not None} if kind == STATEFUL_SET else set()
    return (names & named_claims(kind, workload)) | templated


def is_finished(pod: Obj) -> bool:
    return phase_of(pod) in ("Succeeded", "Failed")


def is_scheduled(pod: Obj) -> bool:
    """Only a pod that has a node holds a claim, whether it runs or has finished."""
    return bool(dig(pod, "spec", "nodeName"))


def replica_ordinals(stateful_set: Obj) -> range:
    first, count = dig(stateful_set, "spec", "ordinals", "start") or 0, dig(stateful_set, "spec", "replicas")
    return range(first, first + (1 if count is None else count))


def is_made_by(claim: Obj, stateful_set: Obj) -> bool:
    """A name is not enough: data-pg-20240131 may be a backup. A set puts its selector's labels on what it makes."""
    ordinal = ordinal_of(name_of(claim), stateful_set)
    if ordinal is None:
        return False
    selected = dig(stateful_set, "spec", "selector", "matchLabels") or {}
    has_labels = not uid_of(claim) or selected.items() <= labels_of(claim).items()
    return ordinal in replica_ordinals(stateful_set) or (has_labels and ordinal < _MOST_REPLICAS)


def is_scaled_away(claim: str, stateful_set: Obj) -> bool:
    """Whether the set's retention policy deletes this PVC when the replica that has it stops."""
    ordinal = ordinal_of(claim, stateful_set)
    deletes = dig(stateful_set, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete"
    return deletes and ordinal is not None and ordinal not in replica_ordinals(stateful_set)


def serves_storage(kind: Kind, workload: Obj) -> bool:
    """A CSI driver or a provisioner, which must outlast the volumes that it detaches and erases."""
    if named_claims(kind, workload) or dig(workload, "spec", "volumeClaimTemplates"):
        return False  # Its own claim could not go before it.
    containers = dig(workload, *pod_spec_path(kind), "containers") or []
    return any(_STORAGE_IMAGE.search(container.get("image", "")) for container in containers)
