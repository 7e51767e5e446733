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
from ..._kube.objects import Obj, dig, name_of, phase_of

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


def kind_called(text: str) -> Kind | None:
    """By any name that kubectl takes."""
    word = text.lower().partition(".")[0]
    return next((k for k, short in _SHORT_NAMES.items() if word in (short, k.plural, k.name.lower())), None)


def kind_of_owner(owner: Obj) -> Kind | None:
    """The built-in kind that an ownerReference names. Operators reuse names such as StatefulSet in their groups."""
    group = owner["apiVersion"].rpartition("/")[0]
    return next((kind for kind in WORKLOAD_KINDS if (kind.group, kind.name) == (group, owner["kind"])), None)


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
        if match := re.fullmatch(re.escape(f"{name_of(template)}-{name_of(stateful_set)}-") + r"(\d+)", claim):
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
