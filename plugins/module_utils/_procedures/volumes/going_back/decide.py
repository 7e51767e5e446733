"""Decide which snapshot each PVC goes back to: one checkpoint for a namespace, and all of a pod's disks or none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from ...._cloud.errors import CloudError
from ...._engine.entry import DamagedRecord
from ...._engine.observation import Observation
from ...._engine.report import Refusal
from ...._errors import LifeboatError
from ...._kube.errors import KubeError
from ...._kube.kinds import NAMESPACE
from ...._kube.objects import Ref
from ...._resources.checkpoints.store import CheckpointStore
from ...._resources.volumes.selection import Selected
from ...disks.restores import NoSnapshot
from ..goal import DesiredState
from ..survey import Request, Target
from .grouping import PodGrouping
from .history import NamespaceHistory
from .pvcs import GoingBack, NamespacePVCs
from .sources import SnapshotSources


def with_snapshots(
    seen: Observation,
    request: Request,
    selected: Selected,
    targets: list[Target],
    desired: DesiredState,
    finished: Collection[Ref] = (),
) -> GoingBack:
    """Give each target that goes back its snapshot, or its refusal, and add the PVCs that have gone and come along.

    `finished` are the PVCs that an earlier round of this run has worked on.
    """
    result = GoingBack(targets)
    disks = request.disks
    if disks is None or request.run is None or not (request.from_snapshot or request.allow_restore):
        return result
    disks.states(target.pair.volume for target in targets if target.pair.volume)
    by_namespace: dict[str, list[Target]] = defaultdict(list)
    for name in sorted(selected.selection.namespaces) if request.from_snapshot else ():
        by_namespace[name] = []
    for target in targets:
        by_namespace[target.pair.claim_ref.namespace if target.pair.claim_ref else ""].append(target)
    result.targets = by_namespace.pop("", [])
    store = CheckpointStore(request.run.context)
    for name, own in by_namespace.items():
        pvcs = NamespacePVCs(seen, request, disks, selected, name, own, desired, finished, result)
        if request.from_snapshot or any(map(pvcs.has_lost_its_disk, own)):
            _decide(pvcs, NamespaceHistory(pvcs, store))
        result.targets += pvcs.outcome()
    return result


def _decide(pvcs: NamespacePVCs, history: NamespaceHistory) -> None:
    request, grouping, sources = pvcs.request, PodGrouping(pvcs, history), SnapshotSources(pvcs, history)
    pvcs.find_restorable()
    due = {name for name, each in pvcs.targets.items() if request.from_snapshot or pvcs.has_lost_its_disk(each)}
    checkpoints = history.read_checkpoints(due)
    wish, named_claim = history.wish(checkpoints)
    known = {*pvcs.live, *pvcs.targets, *(m.claim.name for each in checkpoints for m in each.members)}
    today = [use.claims for use in request.pod_uses(pvcs.seen, pvcs.name, known)]
    asked = history.without_unread({named_claim} if named_claim else due)
    try:
        chosen, cause, groups = grouping.choose(checkpoints, wish, asked, today, takes_gone=not named_claim)
    except (CloudError, DamagedRecord) as error:  # Other namespaces go on.
        pvcs.refuse(due, error)
        pvcs.result.refusals += [] if due else [Refusal(Ref(NAMESPACE, "", pvcs.name), str(error))]
        return
    for group in groups:
        try:
            if chosen and not chosen.lacking(group):
                sources.from_checkpoint(group, chosen)
            else:
                sources.without_checkpoint(group, checkpoints, wish, chosen, cause)
        except KubeError:
            raise
        except LifeboatError as error:
            pvcs.refuse(group & due or group, error)
    for name in due - pvcs.decided.keys():
        pvcs.refuse({name}, NoSnapshot(f"Snapshot {request.naming.name} is of {pvcs.ref(named_claim)}."))
