"""Retention after a snapshot: only for the disks whose new one is ready."""

from __future__ import annotations

from collections.abc import Sequence

from ..._cloud.clouds import unwrap
from ..._cloud.model import Snapshot
from ..._engine.phases import Phases
from ..._engine.run import Run
from ..._kube.errors import Forbidden
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Ref, phase_of
from ..._procedures.disks.snapshot_deletion import Deletions, disk_refs
from ..._procedures.disks.snapshots import Naming, Wanted
from ..._resources.disks.disks import Disks
from ..._resources.disks.expiry import Retention, last_good
from ..._resources.volumes.pairs import reserved_for


def expire(run: Run, disks: Disks, wanted: Sequence[Wanted], naming: Naming, retention: Retention) -> Phases[None]:
    troubled = run.results.refused | run.results.targets("failed")
    # One that failed in an earlier link of the chain is skipped in this one, and leaves no failure in its report.
    taken = (item for item in wanted if item.is_planned and not run.results.is_blocked(item.subjects))
    safe = [item for item in taken if item.state.target not in troubled]
    refs = [item.state.ref for item in safe if item.state.ref]
    claims = {Ref.of(PVC, item.claim) for item in safe if item.claim}
    if not refs:
        return
    present = [snapshot for found in disks.snapshots(refs).values() for snapshot in unwrap(found)]
    earlier = _of_claims(disks, disks.own_snapshots(refs), claims) if claims else []
    earlier = _without_those_in_use(disks, earlier, claims)
    new = [item.snapshot for item in safe if item.snapshot]
    every = list({snapshot.id.lower(): snapshot for snapshot in (*earlier, *present, *new)}.values())
    # In check mode the new snapshots are only foreseen.
    coming = {item.state.disk.uid for item in safe if item.state.disk and not item.snapshot}
    spared = {
        snapshot.id: f"it is the last good one of disk {snapshot.source}"
        for snapshot in last_good(every)
        if snapshot.source_uid not in coming
    }
    own = {snapshot.id for snapshot in new}
    old = [each for each in retention.expired(every, () if naming.name else coming) if each.id not in own]
    # A PVC's former disk may have got its snapshot, under a PV of its own, while the PVC's present disk got none.
    failed = {Ref.of(PVC, item.claim).full_name for item in wanted if item.claim and item not in safe}
    old = [each for each in old if not (each.record and each.record.claim_name in failed)]
    subjects = claims | disk_refs(refs)
    yield from Deletions(disks, old, lambda entry: not subjects.isdisjoint(entry.subjects), spared, every).delete(run)


def _without_those_in_use(disks: Disks, snapshots: list[Snapshot], claims: set[Ref]) -> list[Snapshot]:
    """Leave out the disks that other PVCs have now. Their old snapshots go when those PVCs get a new one."""
    try:
        volumes = disks.seen.list(PV) if snapshots else []
    except Forbidden:
        return []
    others = [each for each in volumes if phase_of(each) == "Bound" and reserved_for(each) not in claims]
    refs = list(disks.located(others).values())
    refs += [ref for volume in others for _, ref in disks.cluster_disks(volume)]
    in_use = {ref.name.lower() for ref in refs}
    return [snapshot for snapshot in snapshots if snapshot.source.name.lower() not in in_use]


def _of_claims(disks: Disks, ours: list[Snapshot], claims: set[Ref]) -> list[Snapshot]:
    """Also of the disks that they had before. Another cluster may have claims of the same names."""
    names = {claim.full_name for claim in claims}
    here = (s for s in ours if s.record and disks.cluster and s.record.cluster == disks.cluster)
    return [snapshot for snapshot in here if snapshot.record and snapshot.record.claim_name in names]
