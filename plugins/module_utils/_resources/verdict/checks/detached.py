"""`disk_detached`: a disk is taken from under a pod that runs. Its writes fail, and the pod stays Running."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...._engine.report import Finding
from ...._kube.kinds import ATTACHMENT
from ...._kube.objects import Obj, Ref, dig, finalizers_of, is_terminating, parse_time, phase_of
from ...topology.keys import driver_of
from ...volumes.attachments import node_of
from ...volumes.pairs import Pair
from ..advice import recover
from ..facts import Facts
from ..pods import Pod

# An attachment's time is the API server's, and a container's the node's.
_CLOCK_SKEW_SECONDS = 15
_Drivers = Callable[[str], Obj | None]
_Reader = Callable[[Ref], Obj | None]


def detached_findings(facts: Facts) -> Iterator[Finding]:
    if facts.attachments is None or facts.nodes is None:
        return

    def driver_named(name: str) -> Obj | None:
        return (facts.csi_drivers or {}).get(name)

    def read(ref: Ref) -> Obj | None:
        return facts.view.attempt(str(ref), lambda: facts.view.get(ref))

    for pair in facts.pairs:
        if pair.volume_ref is None or pair.contested:
            continue
        running = (pod for pod in facts.pods_of(pair) if pod.is_wanted and pod.has_mounted)
        faults = {
            pod.ref: fault
            for pod in running
            if pod.node in facts.nodes.alive
            and (fault := lost_device(pod, facts.attachments_of(pair.volume_ref), pair.volume, driver_named, read))
            and _still_runs(pod, read(pod.ref))
        }
        if faults:
            yield detached(pair, pair.volume_ref, next(iter(faults.values())))


def detached(pair: Pair, ref: Ref, fault: str) -> Finding:
    detail = f"{fault} Only a new pod mounts the disk again."
    return Finding("disk_detached", "critical", ref, detail, recover(pair, allow_downtime=True))


def lost_device(pod: Pod, attachments: list[Obj], volume: Obj | None, driver_named: _Drivers, read: _Reader) -> str:
    """Say how a pod that runs has lost, or is losing, the PV's disk; empty if it is not."""
    here = [attachment for attachment in attachments if node_of(attachment) == pod.node]
    under = f"{pod.node} while pod {pod.ref.name} runs on it"
    if not here:
        return f"It has been detached from {under}, so every write fails." if _attaches(volume, driver_named) else ""
    if all(map(is_terminating, here)):
        return f"{Ref.of(ATTACHMENT, here[0])} is being deleted, which takes the disk from {under}."
    attached = min(parse_time(attachment["metadata"]["creationTimestamp"]) for attachment in here)
    if _ran_before(attached, pod, read):
        return f"It was attached anew to {under}, so the pod's mount is of a device that has gone."
    return ""


def _ran_before(attached: float, pod: Pod, read: _Reader) -> bool:
    if pod.started is None or attached <= pod.started:
        return False
    if attached > pod.started + _CLOCK_SKEW_SECONDS:
        return True
    # The node's clock may be behind. The server dates each write to the status, and one of those said that it runs.
    whole = read(pod.ref)
    writes = dig(whole, "metadata", "managedFields") or ()
    times = [parse_time(each["time"]) for each in writes if each.get("subresource") == "status" and each.get("time")]
    is_same = dig(whole, "metadata", "uid") == pod.ref.uid
    return is_same and bool(times) and attached > max(times)


def _attaches(volume: Obj | None, driver_named: _Drivers) -> bool:
    """Tell whether the PV's driver needs a VolumeAttachment for it.

    The attacher's finalizer shows that this PV has had attachments, which the in-tree plugins never make.
    """
    if volume is None or not any(name.startswith("external-attacher/") for name in finalizers_of(volume)):
        return False
    return dig(driver_named(driver_of(volume) or ""), "spec", "attachRequired") is True


def _still_runs(pod: Pod, now: Obj | None) -> bool:
    """Tell whether the pod still runs. It may have ended in the ordinary way since the pods were listed."""
    is_same = dig(now, "metadata", "uid") == pod.ref.uid
    return is_same and not is_terminating(now) and phase_of(now) in ("Pending", "Running")
