"""Correct the marks of disks that changed hands by hand, or in a run without the cloud's credentials."""

from __future__ import annotations

from collections import defaultdict

from ..._cloud.handles import sharers
from ..._cloud.marks import marks_of
from ..._engine.plan import Job, Plan, Stage
from ..._kube.errors import Forbidden
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, name_of, phase_of
from ..._procedures.disks.marking import is_mismarked, marking_step
from ..._procedures.disks.snapshots import Wanted
from ..._procedures.volumes.replaced import REPLACED
from ..._resources.disks.disks import Disks


def plan_marks(disks: Disks, wanted: list[Wanted]) -> Plan:
    plan = Plan([stage := Stage("Mark disks")])
    claims = {}
    for item in wanted:
        if item.claim and item.state.disk and disks.traits(item.state.disk.ref.cloud).marks_disks:
            claims[item] = Ref.of(PVC, item.claim)
    try:
        volumes = disks.seen.list(PV) if claims else []
    except Forbidden:
        return plan  # The new snapshots' records name the PVCs too.
    kept = _kept_and_not_retired(disks, volumes, {claim.full_name for claim in claims.values()})
    # A disk that two PVCs use is no more the one's than the other's.
    shared = sharers(disks.located(volume for volume in volumes if phase_of(volume) == "Bound"))
    for item, claim in claims.items():
        volume, left = item.state.target, kept[claim.full_name]
        if volume.name not in shared and (left or is_mismarked(item.state.disk, claim)):
            stage.jobs.append(Job((claim,), [marking_step(disks, volume, claim, left)]))
    return plan


def _kept_and_not_retired(disks: Disks, volumes: list[Obj], claims: set[str]) -> dict[str, list[Obj]]:
    """By the PVC's name: the PVs that keep a disk which it has left, where the disk does not say so yet."""
    keepers = [each for each in volumes if annotations_of(each).get(REPLACED) in claims and phase_of(each) != "Bound"]
    states, kept = disks.states(keepers), defaultdict(list)
    for keeper in keepers:
        disk, claim = states[name_of(keeper)].disk, annotations_of(keeper)[REPLACED]
        if disk is None or disk.attached:
            continue
        marks = marks_of(disk)
        if not marks.is_retired and f"{marks.namespace}/{marks.claim}" == claim:
            kept[claim].append(keeper)
    return kept
