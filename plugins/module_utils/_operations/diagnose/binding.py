"""Findings about the bond between a claim and its volume.

Details leave out the names of the claim and the volume, so that a report can say each once for many rows.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..._command import Command, NextStep
from ..._engine.report import Finding, Severity
from ..._kube.kinds import PV, PVC, Kind
from ..._kube.objects import Obj, Ref, dig, finalizers_of, is_terminating, phase_of
from ..._resources.volumes.pairs import Pair, policy_of, reserved_for
from ..._text import listed


@dataclass(frozen=True)
class Surroundings:
    """What bears on a pair from outside it."""

    dying_namespaces: frozenset[str]
    bound_claims: frozenset[Ref]
    # Whether the journal has a copy of a volume; None if it cannot be read.
    journalled: Callable[[Ref], bool | None]
    # The kinds that could not be listed.
    hidden: frozenset[Kind]


def selecting(pair: Pair) -> dict[str, str]:
    """The variable that selects this pair and no other."""
    if pair.claim and pair.claim_ref and (pair.volume is None or dig(pair.claim, "spec", "volumeName")):
        return {"claims": pair.claim_ref.full_name}
    return {"volumes": pair.volume_ref.name if pair.volume_ref else ""}


def recover(pair: Pair, **consents: bool) -> Command:
    return Command("recover", **selecting(pair), **consents)


def binding_findings(pair: Pair, around: Surroundings) -> Iterator[Finding]:
    if pair.claim_ref and is_terminating(pair.claim):
        yield _claim_terminating(pair, pair.claim_ref, around)
    if pair.claim_ref and phase_of(pair.claim) == "Lost":
        yield _claim_lost(pair, pair.claim_ref, around)
    if pair.volume is None or pair.volume_ref is None or pair.contested:
        return
    if is_terminating(pair.volume):
        yield _volume_terminating(pair, pair.volume_ref, pair.volume)
    if phase_of(pair.volume) == "Released":
        yield _volume_released(pair, pair.volume_ref, pair.volume, around)
    if phase_of(pair.volume) == "Failed":
        yield _volume_failed(pair, pair.volume_ref, pair.volume)


def _destroys(volume: Obj | None) -> bool:
    return volume is not None and policy_of(volume) != "Retain"


def _claim_terminating(pair: Pair, ref: Ref, around: Surroundings) -> Finding:
    severity: Severity = "critical"
    command: NextStep = recover(pair, allow_downtime=True)
    detail = "The claim is being deleted, and goes when its last pod does."
    if not dig(pair.claim, "spec", "volumeName"):
        severity, command = "warning", shlex.join(["kubectl", "-n", ref.namespace, "describe", "pvc", ref.name])
        detail = f"The claim is being deleted and has no volume. It waits for {listed(finalizers_of(pair.claim))}."
    elif PV in around.hidden:
        detail += " Unless its volume's policy is Retain, the disk is then destroyed."
    elif pair.volume and _destroys(pair.volume):
        detail += f" The policy {policy_of(pair.volume)} then destroys the disk."
    else:
        severity = "error"
        detail += " No new pod can use it."
    if ref.namespace in around.dying_namespaces:
        detail += " Its namespace is being deleted too, so the claim cannot be kept, but the volume can."
        command = Command("unstick", namespaces=ref.namespace)
    return Finding("pvc_terminating", severity, ref, detail, command)


def _claim_lost(pair: Pair, ref: Ref, around: Surroundings) -> Finding:
    severity: Severity = "critical" if _destroys(pair.volume) and not pair.contested else "error"
    command: NextStep = recover(pair)
    if pair.contested:
        detail = f"Its volume belongs to the live claim {getattr(reserved_for(pair.volume), 'full_name', '')}."
        command = "Decide which claim the data belongs to, and delete the other once the volume's policy is Retain."
    elif pair.volume:
        detail = "The claim is Lost: its volume exists, but no longer points back at it."
    elif PV in around.hidden or not pair.volume_ref:
        detail = "The claim is Lost: its volume is gone, or no longer points back at it."
    elif (journalled := around.journalled(pair.volume_ref)) is False:
        severity, command = "critical", Command("restore", claims=ref.full_name, allow_downtime=True)
        detail = (
            "The volume object is gone, and the journal has no copy. If its disk remains, create the volume again "
            "under the same name and run recover. Otherwise the data can only come from a snapshot."
        )
    else:
        detail = f"The volume object is gone. The journal {'has' if journalled else 'may have'} a copy of it."
    return Finding("pvc_lost", severity, ref, detail, command)


def _volume_terminating(pair: Pair, ref: Ref, volume: Obj) -> Finding:
    command = recover(pair)
    if phase_of(volume) != "Bound":
        severity: Severity = "error" if pair.claim else "warning"
        detail = f"The volume is being deleted, and waits for {listed(finalizers_of(volume))}."
        if pair.claim is None:
            detail += " unstick finishes that and keeps the disk; recover, with the same variable, brings it back."
            command = command if _destroys(volume) else Command("unstick", volumes=ref.name)
    elif _destroys(volume):
        severity = "critical"
        detail = f"The volume is being deleted. If its claim goes, the policy {policy_of(volume)} may destroy the disk."
    else:
        severity = "error"
        detail = "The volume is being deleted. Its disk is retained, but cannot be attached to another node."
    return Finding("pv_terminating", severity, ref, detail, command)


def _volume_released(pair: Pair, ref: Ref, volume: Obj, around: Surroundings) -> Finding:
    severity: Severity = "warning"
    command = recover(pair)
    if pair.claim:
        severity, detail = "error", "The volume is reserved for an earlier claim of this name, so this one cannot bind."
    elif pair.claim_ref and pair.claim_ref in around.bound_claims:
        detail = "The volume's claim was made again and has another volume now. The earlier data is on this one."
        command = Command("move", volumes=ref.name, to_claim=f"{pair.claim_ref.full_name}-earlier")
    elif PVC in around.hidden:
        detail = "The claim that the volume was bound to has been deleted."
    else:
        detail = "The volume's claim is gone. Recover it if the data is still wanted."
    if _destroys(volume):
        severity = "critical"
        detail += f" The policy {policy_of(volume)} is destroying the disk, or is about to."
    return Finding("pv_released", severity, ref, detail, command)


def _volume_failed(pair: Pair, ref: Ref, volume: Obj) -> Finding:
    cause = str(dig(volume, "status", "message") or "it gave no cause").rstrip(". ")
    detail = f"Kubernetes failed to reclaim the volume: {cause}."
    if _destroys(volume):
        detail += f" The policy is {policy_of(volume)}, so the disk is destroyed if another try succeeds."
    return Finding("pv_failed", "critical" if _destroys(volume) else "error", ref, detail, recover(pair))
