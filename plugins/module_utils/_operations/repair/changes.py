"""Changes to a volume on its own disk: renamed topology keys, and in-tree to CSI."""

from __future__ import annotations

import json
from functools import partial

from ..._command import Command, NextStep
from ..._engine.plan import Plan
from ..._engine.report import Finding, Refusal
from ..._kube.kinds import CSI_DRIVER, PV
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating, merge_patch, name_of
from ..._resources.topology.conflict import Conflict, explain
from ..._resources.topology.csi import to_csi
from ..._resources.topology.keys import in_tree_driver, keys_used
from ..._resources.topology.rename import renamed
from ..._resources.topology.zones import region_of
from ..._resources.volumes.manifests import LAST_APPLIED
from ..._resources.workloads.templates import is_scheduled
from ..._resources.workloads.users import pods_using
from .goal import CHANGED_BY, Change, Goal, Refused
from .survey import Survey, Target
from .swap import change_in_place, essence


def mark(goal: Goal, change: Change, manifest: Obj, *, offline: bool) -> None:
    manifest["metadata"].setdefault("annotations", {})[CHANGED_BY] = goal.entry.id
    goal.new_volume, goal.change, goal.offline = manifest, change, goal.offline or offline


def conflict_of(survey: Survey, volume: Obj) -> Conflict | None:
    return explain(volume, survey.nodes) if keys_used(volume) else None


def repair_affinity(survey: Survey, target: Target, goal: Goal, plan: Plan) -> None:
    """Rename keys where that is the cure. Any other conflict is reported, and refused if it matters now."""
    conflict = conflict_of(survey, goal.new_volume)
    if conflict is None:
        return
    if manifest := renamed(goal.new_volume, survey.nodes):
        only_change = not goal.change
        mark(goal, goal.change or "affinity", manifest, offline=False)
        live = goal.pair.volume
        if only_change and live and not is_terminating(live):
            goal.in_place = survey.seen.would_accept(PV, live, partial(change_in_place, manifest))
        return
    if goal.change == "disk":
        return  # The new disk's zone is checked where it is chosen.
    command = _move_command(goal, conflict)
    detail = conflict.detail + (" Only moving the disk can cure that." if command else "")
    plan.findings.append(Finding("affinity_conflict", "error", goal.volume_ref, detail, command))
    claims = {goal.pair.claim_ref} if goal.pair.claim_ref else set()
    if target.named or not all(map(is_scheduled, pods_using(survey.seen, claims))):
        plan.refusals.append(Refusal(goal.volume_ref, f"{detail} Its affinity is left as it is.", command))


def refuse_if_stranded(survey: Survey, goal: Goal) -> None:
    conflict = conflict_of(survey, goal.new_volume)
    if conflict and conflict.cause == "node_gone":
        raise Refused(f"{conflict.detail} Its data is on that node, so it cannot be moved: bring the node back.")


def convert_to_csi(survey: Survey, target: Target, goal: Goal) -> None:
    volume = goal.new_volume
    driver = in_tree_driver(volume)
    if "csi" in volume["spec"] or (driver is None and not target.named):
        return
    state = survey.disk_of(volume)
    manifest, same_handle = to_csi(volume, survey.nodes, state.disk.ref.account if state and state.disk else None)
    if driver and not survey.nodes.with_driver(driver):
        registered = survey.seen.get(Ref(CSI_DRIVER, "", driver))
        raise Refused(f"The CSI driver {driver} {'runs on no node' if registered else 'is not installed'}. Install it.")
    # Under another handle, an attached disk would be attached again and then detached from under its pod.
    mark(goal, "csi", manifest, offline=not same_handle)


def manifest_advice(goal: Goal) -> str:
    """What to change in the manifest of a volume that someone wrote, now that its immutable fields differ."""
    old = goal.volume
    if old is None or (name_of(old).startswith("pvc-") and LAST_APPLIED not in annotations_of(old)):
        return ""
    before, after = essence(old), essence(goal.new_volume)
    edits = [
        f"set spec.{key} to {json.dumps(after[key])}" if key in after else f"remove spec.{key}"
        for key in merge_patch(before, after)
    ]
    return (
        f"If {goal.volume_ref} is in your manifests, {' and '.join(edits)}, or they no longer apply." if edits else ""
    )


def _move_command(goal: Goal, conflict: Conflict) -> NextStep:
    regions = set(map(region_of, conflict.volume_zones)) - {None}
    zone = next((zone for zone in conflict.node_zones if region_of(zone) in regions), None)
    if conflict.cause != "wrong_value" or zone is None:
        return ""
    return Command("move", volumes=goal.volume_ref.name, to_zone=zone, allow_downtime=True)
