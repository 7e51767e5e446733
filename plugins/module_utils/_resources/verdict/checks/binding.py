"""Findings about the bond between a claim and its volume.

Details leave out the names of the claim and the volume, so that a report can say each once for many rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache

from ...._command import Command, NextStep
from ...._engine.report import Finding, Severity
from ...._kube.kinds import PV, PVC
from ...._kube.objects import Obj, Ref, dig, finalizers_of, is_terminating, phase_of
from ...._text import listed
from ...topology.local import has_lost_its_node, pinned_nodes
from ...volumes.copies import copies_in
from ...volumes.pairs import Pair, is_erased_on_release, may_be_erasing, policy_of, reserved_for, volume_phase
from ...workloads.ephemeral import is_ephemeral
from ..advice import kubectl, recover
from ..facts import Facts


def binding_findings(facts: Facts) -> Iterator[Finding]:
    @cache
    def copied() -> set[Ref] | None:
        view = facts.view
        return view.attempt("the journal's copies", lambda: {copy.volume_ref for copy in copies_in(view.history)})

    for pair in facts.pairs:
        if pair.claim_ref and is_terminating(pair.claim):
            yield _claim_terminating(pair, pair.claim_ref, facts)
        # A PVC that is going has a finding for that, and is Lost only because a run has made its PV safe.
        is_kept = pair.is_unbound and (is_terminating(pair.claim) or bool(pair.why_condemned))
        if pair.claim_ref and phase_of(pair.claim) == "Lost" and not is_kept:
            yield _claim_lost(pair, pair.claim_ref, facts, copied)
    for pair, ref, volume in facts.volumes():
        is_loose = volume_phase(volume) in ("Released", "Failed")
        if is_loose and pair.claim is None and facts.nodes and has_lost_its_node(volume, facts.nodes):
            yield leftover(pair, ref, volume)
            continue
        if is_terminating(volume):
            yield _volume_terminating(pair, ref, volume)
        if volume_phase(volume) == "Released":
            yield _volume_released(pair, ref, volume, facts)
        if volume_phase(volume) == "Failed":
            yield _volume_failed(pair, ref, volume, facts)


def leftover(pair: Pair, ref: Ref, volume: Obj) -> Finding:
    detail = f"A leftover: its PVC is gone, and so is node {listed(pinned_nodes(volume))}, which had its data."
    if pair.claim_ref:
        detail += " If another node has that disk now, move with lifeboat_to_node brings it back instead."
    step = (
        Command("unstick", volumes=ref.name)
        if is_terminating(volume)
        else kubectl("delete", "pv", ref.name, "--wait=false")
    )
    return Finding("pv_leftover", "warning", ref, detail, step)


def superseded(ref: Ref, newer: Pair) -> Finding:
    detail = (
        "Its PVC was made again and has a newer disk, which began empty: the application runs without the earlier "
        "data, which is on this PV. The command stops the pods and puts this disk back. The newer one is kept."
    )
    step = Command("recover", volumes=ref.name, allow_replace=True, allow_downtime=True)
    data = {"newer_volume": newer.volume_ref.name if newer.volume_ref else ""}
    return Finding("pv_superseded", "warning", ref, detail, step, data)


def _destroys(volume: Obj | None) -> bool:
    return volume is not None and is_erased_on_release(volume)


def _claim_terminating(pair: Pair, ref: Ref, facts: Facts) -> Finding:
    severity: Severity = "critical"
    command: NextStep = recover(pair, allow_downtime=True)
    detail = "The claim is being deleted, and goes when its last pod does."
    if is_ephemeral(pair.claim):
        detail = "This ephemeral PVC is being deleted. It belongs to its pod, and goes when the pod does."
        step = "Nothing, unless its scratch data is wanted: copy that out of the pod. The next pod gets a new PVC."
        return Finding("pvc_terminating", "warning", ref, detail, step)
    if not dig(pair.claim, "spec", "volumeName"):
        severity, command = "warning", "It holds no data. Delete the pods that name it, and it goes."
        detail = f"The claim is being deleted and has no volume. It waits for {listed(finalizers_of(pair.claim))}."
    elif PV in facts.view.hidden:
        detail += " Unless its volume's policy is Retain, the disk is then destroyed."
    elif pair.volume and _destroys(pair.volume):
        detail += f" The policy {policy_of(pair.volume)} then destroys the disk."
    else:
        severity = "error"
        detail += " No new pod can use it."
        if pair.is_unbound:
            detail += " Its PV is reserved for its name. Its pods run on, but a container that ends does not restart."
    if ref.namespace in facts.dying_namespaces:
        detail += (
            " Its namespace is being deleted too, so the claim cannot be kept, but the volume can. If that is a "
            "mistake, run recover on the namespace with lifeboat_recreate_namespace=true instead."
        )
        command = Command("unstick", namespaces=ref.namespace)
    return Finding("pvc_terminating", severity, ref, detail, command)


def _claim_lost(pair: Pair, ref: Ref, facts: Facts, copied: Callable[[], set[Ref] | None]) -> Finding:
    severity: Severity = "critical" if _destroys(pair.volume) and not pair.contested else "error"
    command: NextStep = recover(pair)
    if pair.contested:
        detail = f"Its volume belongs to the live claim {getattr(reserved_for(pair.volume), 'full_name', '')}."
        command = "Decide which claim the data belongs to, and delete the other once the volume's policy is Retain."
    elif pair.volume:
        detail = "The claim is Lost: its volume exists, but no longer points back at it."
    elif PV in facts.view.hidden or not pair.volume_ref:
        detail = "The claim is Lost: its volume is gone, or no longer points back at it."
    elif (copies := copied()) is not None and pair.volume_ref not in copies:
        severity, command = "critical", Command("restore", claims=ref.full_name, allow_downtime=True)
        detail = (
            "The volume object is gone, and the journal has no copy. If its disk remains, create the volume again "
            "under the same name and run recover. Otherwise the data can only come from a snapshot."
        )
    else:
        detail = f"The volume object is gone. The journal {'has' if copies else 'may have'} a copy of it."
    return Finding("pvc_lost", severity, ref, detail, command)


def _volume_terminating(pair: Pair, ref: Ref, volume: Obj) -> Finding:
    command = recover(pair)
    if volume_phase(volume) != "Bound":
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


def _volume_released(pair: Pair, ref: Ref, volume: Obj, facts: Facts) -> Finding:
    severity: Severity = "warning"
    command = recover(pair)
    if pair.claim:
        severity, detail = "error", "The volume is reserved for an earlier claim of this name, so this one cannot bind."
    elif pair.claim_ref and (newer := facts.pair_of(pair.claim_ref)) and newer.volume_ref:
        if not (_destroys(volume) or may_be_erasing(volume)):
            return superseded(ref, newer)
        detail = "The volume's claim was made again and has another volume now. The earlier data is on this one."
        command = Command("move", volumes=ref.name, to_claim=f"{pair.claim_ref.full_name}-earlier")
    elif PVC in facts.view.hidden:
        detail = "The claim that the volume was bound to has been deleted."
    elif pair.claim_ref and any(pod.waits for pod in facts.pods_naming(pair.claim_ref)):
        severity, detail = "error", "The volume's claim is gone, and a pod waits for it."
        facts.explained.add(pair.claim_ref)
    else:
        detail = "The volume's claim is gone. Recover it if the data is still wanted."
    if _destroys(volume):
        severity = "critical"
        detail += f" The policy {policy_of(volume)} is destroying the disk, or is about to."
    elif may_be_erasing(volume):
        detail += " Its provisioner has not let go of it: it is down, or is still erasing the disk despite Retain."
    return Finding("pv_released", severity, ref, detail, command)


def _volume_failed(pair: Pair, ref: Ref, volume: Obj, facts: Facts) -> Finding:
    cause = str(dig(volume, "status", "message") or "it gave no cause").rstrip(". ")
    detail = f"Kubernetes failed to reclaim the volume: {cause}."
    if _destroys(volume):
        detail += f" The policy is {policy_of(volume)}, so the disk is destroyed if another try succeeds."
    is_needed = pair.claim is not None or any(pod.waits for pod in facts.pods_naming(pair.claim_ref))
    severity: Severity = "critical" if _destroys(volume) else "error" if is_needed else "warning"
    return Finding("pv_failed", severity, ref, detail, recover(pair))
