"""Which checkpoints a namespace's snapshots make, where no header accounts for them."""

from datetime import UTC, datetime, timedelta
from itertools import count

from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.model import Disk, DiskRef, Record, Snapshot
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import NAMESPACE
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.checkpoints.catalog import catalog_of
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.checkpoints.choice import of_this_application
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.checkpoints.model import Checkpoint

START = datetime(2026, 3, 1, tzinfo=UTC)
DAY = 86400
NUMBERS = count()


def taken(claim, second, name="", *, disk="", namespace="shop", released=False, state="ready", **record):
    ref = DiskRef("csi", disk or claim)
    spec = {"csi": {"driver": "d", "volumeHandle": ref.name}, "claimRef": {"namespace": namespace, "name": claim}}
    volume = {"metadata": {"name": f"pv-{claim}"}, "spec": spec}
    pvc = None if released else {"metadata": {"namespace": namespace, "name": claim}, "spec": {}}
    name = name or "lifeboat-20260301-000000"
    stored = Record(name, Disk(ref, ref.name, 1), volume=volume, claim=pvc, **{"cluster": "here", **record})
    created = START + timedelta(seconds=second)
    return Snapshot(f"snap-{next(NUMBERS)}", name, ref, ref.name, state, created, ours=True, record=stored)


def header(checkpoint_id, **fields):
    return Checkpoint(checkpoint_id, 0, "here", Ref(NAMESPACE, "", "shop", "uid"), "protect", "objects", **fields)


def seconds(*snapshots):
    catalog = catalog_of("shop", [], snapshots)
    return [
        {claim: (snapshot.created - START).total_seconds() for claim, snapshot in catalog.snapshots_of(each).items()}
        for each in catalog.checkpoints
    ]


def test_a_night_that_lacks_a_disk_borrows_none_from_another():
    assert seconds(taken("data", 0), taken("wal", 1), taken("data", DAY)) == [{"data": DAY}, {"data": 0, "wal": 1}]


def test_a_run_that_lacks_a_disk_takes_none_from_the_run_a_minute_later():
    assert seconds(taken("data", 0), taken("wal", 60), taken("data", 61)) == [{"wal": 60, "data": 61}, {"data": 0}]


def test_a_name_that_was_used_again_on_a_new_disk_leaves_the_first_set_whole():
    snapshots = taken("data", 0, "golden"), taken("wal", 1, "Golden"), taken("data", DAY, "golden", disk="second")
    assert seconds(*snapshots) == [{"data": DAY}, {"data": 0, "wal": 1}]


def test_a_released_pv_of_the_same_name_does_not_split_a_run():
    snapshots = taken("data", 0), taken("data", 1, disk="former", released=True), taken("wal", 2)
    assert seconds(*snapshots) == [{"data": 1}, {"data": 0, "wal": 2}]


def test_clusters_and_namespaces_stay_apart():
    snapshots = [taken("data", 0, "x"), taken("wal", 1, "x", cluster="other"), taken("log", 2, "x", namespace="blog")]
    found = catalog_of("shop", [], snapshots).checkpoints
    assert [(each.cluster, *each.snapshots) for each in found] == [("other", "wal"), ("here", "data")]


def test_without_its_header_a_checkpoint_is_complete_only_with_all_its_snapshots():
    both = [taken(claim, 0, checkpoint="one", members=2) for claim in ("data", "wal")]
    assert [(each.id, each.is_complete) for each in catalog_of("shop", [], both).checkpoints] == [("one", True)]
    assert [each.is_complete for each in catalog_of("shop", [], both[:1]).checkpoints] == [False]


def test_the_snapshots_of_an_incomplete_header_stay_with_it_under_its_name():
    snapshot = taken("data", 0, "golden", checkpoint="one", members=1)
    catalog = catalog_of("shop", [header("one")], [snapshot])
    (checkpoint,) = catalog.checkpoints
    assert (checkpoint.is_complete, checkpoint.name, catalog.every_snapshot_of(checkpoint)) == (False, "", [snapshot])


def test_snapshots_from_before_a_namespace_are_its_own_only_by_their_disk():
    kept, retired, later = taken("data", 0), taken("data", DAY, disk="retired"), taken("data", 3 * DAY, disk="lost")
    namespace = {"metadata": {"uid": "uid", "creationTimestamp": "2026-03-03T00:00:00Z"}}
    found = catalog_of("shop", [], [kept, retired, later]).checkpoints
    own = of_this_application(found, namespace, [kept.record.volume])
    assert [each.snapshots["data"] for each in own] == [later.id, kept.id]
