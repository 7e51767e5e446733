"""The disk check: what Kubernetes cannot see."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..._cloud import choice
from ..._cloud.errors import HandleError
from ..._cloud.handles import locate, sharers
from ..._cloud.model import DiskRef, Snapshot
from ..._command import Command
from ..._engine.report import Finding
from ..._errors import LifeboatError
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref, dig, name_of
from ..._text import listed
from .disks import Disks, DiskState

_MOST_SNAPSHOTS = 20


def disk_findings(disks: Disks, volumes: Iterable[Obj]) -> list[Finding]:
    """`disk_missing` and `disk_unknown`."""
    states = disks.states(volumes).values()
    missing = [(state, state.ref) for state in states if state.status == "missing" and state.ref]
    snapshots = disks.snapshots(ref for _, ref in missing)
    binned = disks.clouds.each(disks.clouds.in_recycle_bin, (ref for _, ref in missing))
    return [
        *(_missing(state, ref, snapshots[ref], held) for (state, ref), held in zip(missing, binned, strict=True)),
        *(_unknown(state) for state in states if state.status == "unknown"),
    ]


def shared_findings(volumes: Iterable[Obj], every_volume: Sequence[Obj]) -> list[Finding]:
    """`disk_shared`, for those of `volumes` whose disk any other volume names. No cloud is called."""
    refs = {}
    for volume in every_volume:
        try:
            if ref := locate(volume):
                refs[name_of(volume)] = ref
        except HandleError:
            continue  # Reported as disk_unknown.
    shared = sharers(refs)
    deleting = {name_of(v) for v in every_volume if dig(v, "spec", "persistentVolumeReclaimPolicy") == "Delete"}
    findings = []
    for volume in volumes:
        name = name_of(volume)
        if others := shared.get(name):
            hazard = sorted(deleting & {name, *others})
            detail = f"Its disk {refs[name]} is also that of {listed(others)}. Two writers can corrupt it."
            if hazard:
                detail += f" Releasing {listed(hazard)} would delete it under the rest: set Retain first."
            command = Command("protect", volumes=",".join(sorted([name, *others])))
            data = {"disk": refs[name].id, "volumes": others}
            findings.append(
                Finding("disk_shared", "critical" if hazard else "warning", Ref.of(PV, volume), detail, command, data)
            )
    return findings


def _unknown(state: DiskState) -> Finding:
    subject = f"Its disk {state.ref}" if state.ref else "Its disk"
    detail = f"{subject} could not be checked, which does not mean that it is gone. {state.reason}"
    command = "Give the run credentials that may read the disk, or look it up in the cloud yourself."
    return Finding(
        "disk_unknown", "warning", state.target, detail, command, {"disk": state.ref.id if state.ref else ""}
    )


def _missing(
    state: DiskState, ref: DiskRef, snapshots: list[Snapshot] | LifeboatError, binned: bool | LifeboatError
) -> Finding:
    usable = [s for s in snapshots if s.state != "failed"] if isinstance(snapshots, list) else []
    sentences = [state.reason]
    if binned is True:
        sentences.append("It is in the Recycle Bin, and can come back with nothing lost.")
    elif isinstance(binned, LifeboatError):
        sentences.append(f"It may be in the Recycle Bin. {binned}")
    newest = choice.newest_ready(usable)
    if isinstance(snapshots, LifeboatError):
        sentences.append(f"Whether it has snapshots is unknown. {snapshots}")
    elif usable:
        sentences.append(f"Its snapshots, newest first: {listed(map(describe, usable), most=3)}.")
        if not newest:
            sentences.append("None can be restored until it completes or is brought back from the archive.")
    elif binned is not True:
        sentences.append(
            "It has no snapshot, so lifeboat.k8s cannot bring its data back. The choices left: restore a copy kept in "
            "another region or account, or by a backup tool; restore the application's own backup; ask the cloud's "
            "support at once; or delete the claim and the volume to start again with an empty disk."
        )
    name = state.target.name
    restorable = binned is True or newest
    command = Command("recover", volumes=name, allow_restore=True, allow_downtime=True) if restorable else ""
    data = {"disk": ref.id, "recycle_bin": binned is True, "snapshots": [s.summary() for s in usable[:_MOST_SNAPSHOTS]]}
    return Finding("disk_missing", "critical", state.target, " ".join(sentences), command, data)


def describe(snapshot: Snapshot) -> str:
    called = "" if snapshot.id.endswith(snapshot.name) else f"{snapshot.name!r}, "
    state = "" if snapshot.state == "ready" else f", {snapshot.state}"
    return f"{snapshot.id} ({called}taken {snapshot.created:%Y-%m-%d %H:%M:%S} UTC{state})"
