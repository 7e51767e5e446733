"""Each claim's chain (workload, claim, volume, disk, snapshot), with its broken links marked. See docs/reports.md."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from .._cloud import choice
from .._cloud.errors import HandleError
from .._cloud.handles import locate
from .._cloud.model import Snapshot
from .._engine.report import Finding
from .._kube.kinds import PV, PVC, Kind
from .._kube.objects import Obj, Ref, dig, is_terminating, phase_of
from .disks.disks import DiskState
from .volumes.pairs import Pair, policy_of, volume_phase

# For each claim: its workloads, such as "StatefulSet db", and how many of their pods are in each state.
Users: TypeAlias = dict[Ref, dict[str, Counter[str]]]
UNSCHEDULED = "unscheduled"
_BREAKS_VOLUME = {
    "affinity_conflict": "fits no node",
    "attachment_stuck": "attachment stuck",
    "disk_detached": "detached",
    "driver_missing": "has no driver",
    "handle_malformed": "malformed",
    "multi_attach": "attached elsewhere",
    "node_down": "on a dead node",
}
_PATHS = (("csi", "volumeHandle"), ("nfs", "path"), ("local", "path"), ("hostPath", "path"))


def chains_of(
    pairs: Iterable[Pair],
    findings: Iterable[Finding] = (),
    *,
    users: Users | None = None,
    disks: Mapping[str, DiskState] | None = None,
    snapshots: Mapping[str, list[Snapshot]] | None = None,
    hidden: Iterable[Kind] = (),
) -> list[Obj]:
    """`disks` and `snapshots` are by volume name. `hidden` are the kinds that could not be listed."""
    codes: dict[str, set[str]] = defaultdict(set)
    down: set[Ref] = set()
    for finding in findings:
        codes[volume_concerned(finding)].add(finding.code)
        if finding.severity in ("critical", "error"):
            down.update(subjects_of(finding))
    unlisted = set(hidden)
    chains = []
    for pair in pairs:
        name = pair.volume_ref.name if pair.volume_ref else ""
        own = codes[name] if name else set()
        chains.append(
            {
                "workloads": None if users is None else _workloads(pair, users, bool(down.intersection(pair.subjects))),
                "claim": pair.claim_ref and _claim(pair.claim_ref, pair.claim, unlisted, pair.claim_ref in down),
                "volume": pair.volume_ref and _volume(pair.volume_ref, pair.volume, own, unlisted),
                "disk": pair.volume and _disk(pair.volume, (disks or {}).get(name), own),
                "snapshot": _snapshot((snapshots or {}).get(name, [])),
            }
        )
    return chains


def volume_concerned(finding: Finding) -> str:
    """The name of the volume that a finding is about, directly or as an attachment's."""
    if finding.target.kind.name == "PersistentVolume":
        return finding.target.name
    return str(finding.data.get("volume") or "")


def subjects_of(finding: Finding) -> list[Ref]:
    """The PVs and PVCs that a finding is about: its target, or those that its data names."""
    if finding.target.kind in (PV, PVC):
        return [finding.target]
    claims = [Ref(PVC, *name.split("/")) for name in finding.data.get("claims", ())]
    return [*claims, Ref(PV, "", name)] if (name := volume_concerned(finding)) else claims


def _link(name: str, state: str, broken: bool) -> Obj:
    return {"name": name, "state": state, "broken": broken}


def _workloads(pair: Pair, users: Users, is_troubled: bool) -> list[Obj]:
    # The pods of a claim that has another volume now are not this volume's users.
    workloads = users.get(pair.claim_ref, {}) if pair.claim_ref and (pair.claim or not pair.volume) else {}
    return [
        _link(
            name,
            ", ".join(f"{count} {state}" for state, count in pods.items()),
            UNSCHEDULED in pods or (is_troubled and ("Pending" in pods or set(pods) == {"Terminating"})),
        )
        for name, pods in sorted(workloads.items())
    ]


def _object(ref: Ref, obj: Obj | None, unlisted: set[Kind]) -> Obj:
    if obj is None:
        return _link(ref.full_name, "not seen", False) if ref.kind in unlisted else _link(ref.full_name, "gone", True)
    phase = volume_phase(obj) if ref.kind == PV else phase_of(obj)
    state = "Terminating" if is_terminating(obj) else phase
    return _link(ref.full_name, state, state in ("Terminating", "Lost", "Released", "Failed"))


def _claim(ref: Ref, claim: Obj | None, unlisted: set[Kind], is_troubled: bool) -> Obj:
    link = _object(ref, claim, unlisted)
    return {**link, "broken": True} if is_troubled and link["state"] == "Pending" else link


def _volume(ref: Ref, volume: Obj | None, codes: set[str], unlisted: set[Kind]) -> Obj:
    link = _object(ref, volume, unlisted)
    if faults := [text for code, text in _BREAKS_VOLUME.items() if code in codes]:
        link = _link(ref.name, ", ".join([link["state"], *faults] if link["broken"] else faults), True)
    return {**link, "policy": policy_of(volume) if volume else ""}


def _disk(volume: Obj, checked: DiskState | None, codes: set[str]) -> Obj | None:
    try:
        ref = (checked and checked.ref) or locate(volume)
    except HandleError:
        ref = None
    name = ref.id if ref else next(filter(None, (dig(volume, "spec", *path) for path in _PATHS)), "")
    state = checked.status if checked and checked.status != "other" else "not checked"
    if "disk_shared" in codes and state != "missing":
        return {**_link(name, "shared", True), "cloud": ref.cloud if ref else ""}
    return {**_link(name, state, state == "missing"), "cloud": ref.cloud if ref else ""} if name else None


def _snapshot(snapshots: list[Snapshot]) -> Obj | None:
    best = choice.newest_ready(snapshots) or next(iter(snapshots), None)
    if best is None:
        return None
    return _link(best.id, f"{best.state}, taken {best.created:%Y-%m-%d %H:%M} UTC", best.state == "failed")
