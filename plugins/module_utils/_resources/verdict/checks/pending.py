"""`pvc_pending`: a PVC gets no PV. `pvc_missing`: a pod names a PVC that does not exist."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...._engine.report import Finding
from ...._kube.kinds import PV, PVC
from ...._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, parse_time, phase_of
from ...volumes.manifests import binding_mismatch
from ...volumes.pairs import Pair, reserved_for, volume_name_of
from ..advice import sentence
from ..facts import Facts

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
# A provisioner that runs says Provisioning well within this time.
_ANSWER_SECONDS = 15
_AGAIN = "A PVC's spec cannot change, and this one holds no data: delete it, and create it again"


@dataclass(frozen=True)
class _Cause:
    detail: str
    step: str
    # Whether it is known to last until someone acts.
    is_certain: bool = True


def pending_findings(facts: Facts) -> Iterator[Finding]:
    for pair, ref, claim in facts.claims():
        if phase_of(claim) != "Pending" or is_terminating(claim) or ref in facts.explained:
            continue
        created = parse_time(claim["metadata"]["creationTimestamp"])
        cause = _of_named(facts, pair, ref, claim) if pair.volume_ref else _of_class(facts, ref, claim, created)
        if cause:
            is_needed = any(pod.is_wanted for pod in facts.pods_naming(ref))
            is_down = is_needed and (cause.is_certain or facts.is_overdue(created))
            data = {"passing": is_needed and not cause.is_certain}
            detail = f"The PVC is Pending. {cause.detail}"
            yield Finding("pvc_pending", "error" if is_down else "warning", ref, detail, cause.step, data)
    yield from _missing(facts)


def _missing(facts: Facts) -> Iterator[Finding]:
    if PVC in facts.view.hidden:
        return
    for pod in facts.pods or ():
        if not pod.waits or pod.node:
            continue
        for claim in pod.claims:
            if facts.covers(claim) and facts.pair_of(claim) is None and claim not in facts.explained:
                said = facts.said_of(pod.ref, ("FailedBinding",))
                detail = f"It does not exist, and pod {pod.ref.name} waits for it. {said and sentence(said)}".strip()
                step = "Create the PVC, or correct the pod's claimName. If it had data, recover takes its PV by name."
                # The controller makes an ephemeral PVC just after its pod.
                is_young = claim.name.startswith(f"{pod.ref.name}-") and not facts.is_overdue(pod.created)
                yield Finding("pvc_missing", "warning" if is_young else "error", claim, detail, step, {"passing": True})


def _of_named(facts: Facts, pair: Pair, ref: Ref, claim: Obj) -> _Cause | None:
    name = pair.volume_ref.name if pair.volume_ref else ""
    if pair.volume is None:
        gone = _Cause(f"It names the PV {name}, which does not exist.", "Create that PV for its disk, on Retain.")
        return None if PV in facts.view.hidden else gone
    if (owner := reserved_for(pair.volume)) not in (None, ref):
        return _Cause(f"It names the PV {name}, which belongs to {owner}.", f"{_AGAIN} for another PV.")
    said = facts.said_of(ref, ("VolumeMismatch",))
    if mismatch := (said or (not volume_name_of(claim) and binding_mismatch(pair.volume, claim))):
        return _Cause(f"Its PV {name} does not match it: {sentence(mismatch)}", f"{_AGAIN} to match the PV.")
    return None


def _of_class(facts: Facts, ref: Ref, claim: Obj, created: float) -> _Cause | None:
    name = annotations_of(claim).get(_BETA_CLASS) or dig(claim, "spec", "storageClassName")
    if not name:
        default = ", or mark a StorageClass as the default" if name is None else ""
        return _Cause("It has no StorageClass, and no PV matches it.", f"Create a PV for it{default}.")
    if facts.storage_classes is None:
        return None
    if (found := facts.storage_classes.get(name)) is None:
        return _Cause(f"Its StorageClass {name} does not exist.", f"Create the StorageClass {name}, or a PV of it.")
    if found.get("volumeBindingMode") == "WaitForFirstConsumer" and _SELECTED_NODE not in annotations_of(claim):
        is_needed = any(pod.is_wanted for pod in facts.pods_naming(ref))
        if not (is_needed and facts.said_of(ref, ("ProvisioningFailed",))):
            return None  # If it has a pod, the scheduler has the word.
    return _of_provisioner(facts, ref, found["provisioner"], facts.view.now() - created)


def _of_provisioner(facts: Facts, ref: Ref, provisioner: str, age: float) -> _Cause | None:
    if provisioner == _NO_PROVISIONER:
        return _Cause("Its StorageClass provisions nothing, and no PV matches it.", "Create a PV of that class for it.")
    if said := facts.said_of(ref, ("ProvisioningFailed",)):
        step = "Mend what the provisioner names. It then tries again by itself."
        return _Cause(f"{provisioner} says: {sentence(said)}", step, is_certain=False)
    if facts.said_of(ref, ("Provisioning",)):
        detail = f"{provisioner} has been making its disk for {age:.0f} s."
        return _Cause(detail, "Wait, or read the provisioner's log.", is_certain=False)
    is_known = provisioner in (facts.csi_drivers or ()) or bool(facts.nodes and facts.nodes.with_driver(provisioner))
    if is_known:
        detail, step = f"Its provisioner {provisioner} has not answered.", "See why the provisioner does not run."
        return _Cause(detail, step, is_certain=False) if age > _ANSWER_SECONDS else None
    detail = f"Its provisioner {provisioner} has not answered, and no CSI driver of that name is installed."
    return _Cause(detail, f"Install {provisioner}.", is_certain=age > _ANSWER_SECONDS)
