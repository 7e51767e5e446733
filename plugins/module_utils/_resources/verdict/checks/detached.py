"""`disk_detached`: a disk is taken from under a pod that runs. Its writes fail, and the pod stays Running."""

from __future__ import annotations

from collections.abc import Iterator

from ...._engine.report import Finding
from ...._kube.kinds import ATTACHMENT
from ...._kube.objects import Obj, Ref, dig, finalizers_of, is_terminating, parse_time, phase_of
from ...topology.keys import driver_of
from ...volumes.attachments import node_of
from ..advice import recover
from ..facts import Facts
from ..pods import Pod

# An attachment's time is the API server's, and a container's the node's.
_CLOCK_SKEW_SECONDS = 15


def detached_findings(facts: Facts) -> Iterator[Finding]:
    if facts.attachments is None or facts.nodes is None:
        return
    for pair in facts.pairs:
        if pair.volume_ref is None or pair.contested:
            continue
        running = (pod for pod in facts.pods_of(pair) if pod.is_wanted and pod.has_mounted)
        faults = {
            pod.ref: fault
            for pod in running
            if pod.node in facts.nodes.alive
            and (fault := _fault(facts, pod, pair.volume_ref, pair.volume))
            and _still_runs(facts, pod)
        }
        if faults:
            detail = f"{next(iter(faults.values()))} Only a new pod mounts the disk again."
            data = {"pods": [pod.name for pod in faults]}
            step = recover(pair, allow_downtime=True)
            yield Finding("disk_detached", "critical", pair.volume_ref, detail, step, data)


def _fault(facts: Facts, pod: Pod, ref: Ref, volume: Obj | None) -> str:
    here = [attachment for attachment in facts.attachments_of(ref) if node_of(attachment) == pod.node]
    under = f"{pod.node} while pod {pod.ref.name} runs on it"
    if not here:
        return f"It has been detached from {under}, so every write fails." if _attaches(facts, volume) else ""
    if all(map(is_terminating, here)):
        return f"{Ref.of(ATTACHMENT, here[0])} is being deleted, which takes the disk from {under}."
    attached = min(parse_time(attachment["metadata"]["creationTimestamp"]) for attachment in here)
    if pod.started is not None and attached > pod.started + _CLOCK_SKEW_SECONDS:
        return f"It was attached anew to {under}, so the pod's mount is of a device that has gone."
    return ""


def _attaches(facts: Facts, volume: Obj | None) -> bool:
    """The attacher's finalizer shows that this PV has had attachments, which the in-tree plugins never make."""
    if volume is None or not any(name.startswith("external-attacher/") for name in finalizers_of(volume)):
        return False
    return dig((facts.csi_drivers or {}).get(driver_of(volume) or ""), "spec", "attachRequired") is True


def _still_runs(facts: Facts, pod: Pod) -> bool:
    """It may have ended in the ordinary way since the pods were listed."""
    now = facts.view.attempt(str(pod.ref), lambda: facts.view.get(pod.ref))
    is_same = dig(now, "metadata", "uid") == pod.ref.uid
    return is_same and not is_terminating(now) and phase_of(now) in ("Pending", "Running")
