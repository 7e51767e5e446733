"""Which snapshot a restore takes, and which volumes share a disk."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.model import (
    Disk,
    DiskCheck,
    DiskRef,
    Record,
    Snapshot,
)
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import PV, PVC
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.disks.restores import NoSnapshot, choose_snapshot
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.disks import DiskState
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.findings import shared_findings
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.providers import ProviderTraits

CLAIM = Ref(PVC, "shop", "data")


def snapshot(day, disk="now", cluster="here", state="ready", uid=None):
    ref, name = DiskRef("gcp", disk), f"day-{day}"
    claim = {"metadata": {"namespace": "shop", "name": "data"}}
    record = Record(name, Disk(ref, uid or disk, 1), cluster=cluster, claim=claim)
    return Snapshot(name, name, ref, uid or disk, state, datetime(2026, 1, day, tzinfo=UTC), ours=True, record=record)


def choose(snapshots, name="", status="missing"):
    ref = DiskRef("gcp", "now")
    disks = SimpleNamespace(
        cluster="here",
        clouds=SimpleNamespace(check=lambda refs: {ref: DiskCheck(ref, "missing") for ref in refs}),
        snapshots=lambda refs: {ref: [s for s in snapshots if s.source == ref] for ref in refs},
        own_snapshots=lambda near, unread: snapshots,
        traits=lambda cloud: ProviderTraits(),
    )
    state = status and DiskState(Ref(PV, "", "pv"), status, ref, Disk(ref, "now", 1) if status == "present" else None)
    return choose_snapshot(disks, state, CLAIM, name).id


def test_the_newest_completed_snapshot_is_taken():
    assert choose([snapshot(1), snapshot(2), snapshot(3, state="captured"), snapshot(4, state="failed")]) == "day-2"


def test_a_claims_earlier_disk_serves_only_when_named():
    earlier = [snapshot(1, disk="before")]
    with pytest.raises(NoSnapshot, match="Set lifeboat_snapshot_name to one of: day-1"):
        choose(earlier)
    assert choose(earlier, "Day-1") == "day-1"


def test_a_namesake_of_the_present_disk_is_not_taken_unasked():
    with pytest.raises(NoSnapshot):
        choose([snapshot(1, uid="namesake")], status="present")


def test_another_clusters_claim_serves_only_a_rebuild_and_only_if_it_is_the_one():
    staging = snapshot(3, disk="x", cluster="staging")
    with pytest.raises(NoSnapshot):
        choose([staging], "day-3")
    assert choose([snapshot(1), staging], status=None) == "day-1"
    assert choose([staging], status=None) == "day-3"
    with pytest.raises(NoSnapshot, match="Several clusters"):
        choose([staging, snapshot(2, disk="y", cluster="production")], status=None)


@pytest.mark.parametrize(("policy", "severity"), [("Delete", "critical"), ("Retain", "warning")])
def test_a_disk_shared_with_an_unselected_volume(policy, severity):
    in_tree = {"awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-1234abcd"}}
    specs = {
        "new": {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1234abcd"}},
        "old": in_tree | {"persistentVolumeReclaimPolicy": policy},
        "broken": {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "?"}},
    }
    volumes = [{"metadata": {"name": name}, "spec": spec} for name, spec in specs.items()]
    [finding] = shared_findings(volumes[:1], volumes)
    assert (finding.code, finding.severity, finding.data["volumes"]) == ("disk_shared", severity, ["old"])
