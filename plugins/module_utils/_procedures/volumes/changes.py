"""Changes to a volume on its own disk: renamed topology keys, and the form that its CSI driver serves."""

from __future__ import annotations

import json
from functools import partial

from ..._engine.plan import Plan
from ..._kube.kinds import CSI_DRIVER, PV
from ..._kube.objects import LAST_APPLIED, Obj, Ref, annotations_of, is_terminating, merge_patch, name_of, phase_of
from ..._placement import ZONE
from ..._resources.topology.conflict import PlacementConflict, explain
from ..._resources.topology.csi import to_csi, to_twin, twin_to_use, with_full_handle
from ..._resources.topology.keys import in_tree_driver, keys_used
from ..._resources.topology.pods import allowed_nodes
from ..._resources.topology.rename import renamed
from ..._resources.topology.zones import volume_zones
from ..._resources.volumes.copies import CHANGED_BY, Change
from ..._resources.workloads.templates import is_finished
from ..._resources.workloads.users import pods_using
from .goal import Goal, Refused
from .survey import Survey, Target
from .swap import change_in_place, essence


def mark(goal: Goal, change: Change, manifest: Obj, *, offline: bool) -> None:
    manifest["metadata"].setdefault("annotations", {})[CHANGED_BY] = goal.entry.id
    goal.new_volume, goal.change, goal.offline = manifest, change, goal.offline or offline


def conflict_of(survey: Survey, volume: Obj) -> PlacementConflict | None:
    return explain(volume, survey.nodes) if keys_used(volume) else None


def repair_affinity(survey: Survey, goal: Goal) -> None:
    """Rename keys where that is the cure. Any other conflict is the verdict's to report."""
    conflict = conflict_of(survey, goal.new_volume)
    if conflict is None:
        return
    if manifest := renamed(goal.new_volume, survey.nodes):
        only_change = not goal.change
        mark(goal, goal.change or "affinity", manifest, offline=False)
        live = goal.pair.volume
        if only_change and live and not is_terminating(live):
            goal.in_place = survey.seen.would_accept(PV, live, partial(change_in_place, manifest))


def refuse_if_stranded(survey: Survey, goal: Goal) -> None:
    conflict = conflict_of(survey, goal.new_volume)
    if conflict and conflict.cause == "node_gone":
        raise Refused(
            f"{conflict.detail} Its data is on that node, so it cannot be moved: bring the node back, "
            "or name the node that has its disk now in lifeboat_to_node."
        )


def convert_to_csi(survey: Survey, target: Target, goal: Goal, plan: Plan) -> None:
    volume = goal.new_volume
    driver = in_tree_driver(volume)
    if "csi" in volume["spec"]:
        _mend_csi(survey, goal, plan)
        return
    if driver is None and not target.named:
        return
    state = survey.disk_of(volume)
    manifest, same_handle = to_csi(volume, survey.nodes, state.disk.ref.account if state and state.disk else None)
    if twin_to_use(manifest, survey.nodes, _nodes_for_its_pods(survey, goal)):
        manifest, same_handle = _as_twin(manifest, plan), False
    elif driver and not survey.nodes.with_driver(driver):
        registered = survey.seen.get(Ref(CSI_DRIVER, "", driver))
        raise Refused(f"The CSI driver {driver} {'runs on no node' if registered else 'is not installed'}. Install it.")
    # Under another handle, an attached disk would be attached again and then detached from under its pod.
    mark(goal, "csi", manifest, offline=not same_handle)


def _mend_csi(survey: Survey, goal: Goal, plan: Plan) -> None:
    """Another driver or another handle means another attachment, so the pods must let go of the old one."""
    volume = goal.new_volume
    if twin_to_use(volume, survey.nodes, _nodes_for_its_pods(survey, goal)):
        mark(goal, "csi", _as_twin(volume, plan), offline=True)
    elif manifest := with_full_handle(volume, survey.nodes):
        mark(goal, "csi", manifest, offline=True)


def _as_twin(volume: Obj, plan: Plan) -> Obj:
    plan.notes.append(
        "Each EBS driver's IAM policy lets it attach only disks with its tag: eks:eks-cluster-name=CLUSTER on EKS Auto "
        "Mode, else ebs.csi.aws.com/cluster=true. The disks' tags are not changed: add that one if an attach is denied."
    )
    return to_twin(volume)


def _nodes_for_its_pods(survey: Survey, goal: Goal) -> frozenset[str]:
    """Where they would go next, in its zone. A pod that waits for a driver counts where it is."""
    nodes, claims = survey.nodes, {goal.pair.claim_ref} if goal.pair.claim_ref else set()
    pods = [pod for pod in pods_using(survey.seen, claims) if not is_finished(pod)]
    if waiting := nodes.alive & {pod["spec"].get("nodeName") for pod in pods if phase_of(pod) == "Pending"}:
        return waiting
    allowed = nodes.names.intersection(*(allowed_nodes(pod["spec"], nodes) for pod in pods or [{"spec": {}}]))
    zones = volume_zones(goal.new_volume)
    return allowed & nodes.with_value(ZONE, zones) if zones else allowed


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
