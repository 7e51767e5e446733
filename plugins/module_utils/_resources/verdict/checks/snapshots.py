"""`snapshot_failed` and `snapshot_stuck`: VolumeSnapshots, whoever made them, that are no backup or will not go."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ...._command import Command, NextStep
from ...._engine.report import Finding
from ...._kube.errors import NotFound
from ...._kube.kinds import PVC
from ...._kube.objects import Obj, Ref, dig, is_terminating, name_of, namespace_of, parse_time
from ...._text import listed
from ...disks.csi.objects import VOLUME_SNAPSHOT, error_of, restores_from, source_claim
from ...volumes.pairs import policy_of
from ..advice import kubectl
from ..facts import Facts


def snapshot_findings(facts: Facts) -> Iterator[Finding]:
    for snapshot in facts.view.attempt("the VolumeSnapshots", partial(_unsettled, facts)) or ():
        ref, error = Ref.of(VOLUME_SNAPSHOT, snapshot), error_of(snapshot)
        since = parse_time(snapshot["metadata"].get("deletionTimestamp") or snapshot["metadata"]["creationTimestamp"])
        data = {"claim": source_claim(snapshot), "error": error}
        if is_terminating(snapshot):
            if facts.is_overdue(since):
                yield Finding("snapshot_stuck", "warning", ref, *_not_going(facts, ref), data)
        elif error:
            holds, step = _way_on(facts, snapshot)
            yield Finding("snapshot_failed", "warning", ref, f"It cannot be restored: {error}.{holds}", step, data)
        elif facts.is_overdue(since) and not dig(snapshot, "status", "creationTime"):
            silent = "driver's csi-snapshotter sidecar" if snapshot.get("status") else "snapshot controller"
            detail = f"It has not been taken, and has no error: the {silent} has not answered."
            yield Finding("snapshot_stuck", "warning", ref, detail, f"Start the {silent}, or read its log.", data)


def _unsettled(facts: Facts) -> list[Obj]:
    def keep(snapshot: Obj) -> Obj | None:
        is_settled = dig(snapshot, "status", "readyToUse") and not is_terminating(snapshot)
        return None if is_settled or not facts.covers(_claim_of(snapshot)) else snapshot

    view, scope = facts.view, facts.scope
    namespaces = scope.namespaces | {pair.claim_ref.namespace for pair in facts.pairs if pair.claim_ref}
    if not (namespaces or scope.everywhere) or not view.kind(VOLUME_SNAPSHOT.api_version, VOLUME_SNAPSHOT.name):
        return []
    try:
        return view.within(VOLUME_SNAPSHOT, [""] if scope.everywhere else namespaces, keep)
    except NotFound:
        return []  # Discovery lags behind a CRD's deletion.


def _claim_of(snapshot: Obj) -> Ref:
    return Ref(PVC, namespace_of(snapshot), source_claim(snapshot))


def _way_on(facts: Facts, snapshot: Obj) -> tuple[str, NextStep]:
    """Return what to add to a failed VolumeSnapshot's finding, and the next step.

    Deleting it is advised only where that can end neither a snapshot nor a disk.
    """
    if dig(snapshot, "status", "creationTime") or not source_claim(snapshot):
        return "", "Look at its VolumeSnapshotContent, and at the snapshot on the storage itself."
    pair = facts.pair_of(_claim_of(snapshot))
    if pair and pair.volume and is_terminating(pair.claim) and policy_of(pair.volume) != "Retain":
        holds = " It may be all that holds its Terminating PVC, whose disk is then erased: set Retain first."
        return holds, Command("protect", volumes=name_of(pair.volume))
    holds = " The controller keeps trying, and its PVC cannot be deleted meanwhile. Mend the cause, or delete it."
    return holds, kubectl("delete", "volumesnapshot", name_of(snapshot), namespace=namespace_of(snapshot))


def _not_going(facts: Facts, ref: Ref) -> tuple[str, str]:
    claims = (claim for claim in facts.view.list(PVC) if namespace_of(claim) == ref.namespace)
    if waiting := [name_of(claim) for claim in claims if restores_from(claim) == ref.name]:
        detail = f"It is being deleted, and is held for the Pending PVC {listed(waiting)}, which it can no longer fill."
        return detail, kubectl("delete", "pvc", *waiting, namespace=ref.namespace)
    step = "Check that the snapshot controller and the driver's sidecar run, and read the events of its content."
    return "It is being deleted, and its finalizers stay.", step
