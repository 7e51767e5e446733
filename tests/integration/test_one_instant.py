"""A pod's disks get their snapshots at one instant where the storage can, and the checkpoint says whether they did."""

import itertools
import json
import threading

import pytest
from cloud_models import misfits

from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud import patience
from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.clouds import Clouds, anywhere
from in_process import call
from lab import wait_until
from lab.clouds.model import Disconnect
from lab.database import Database
from lab.database_server import Data
from lab.group_snapshots import GROUP_CONTENT, GROUP_SNAPSHOT, GroupSnapshotter
from lab.snapshotter import CONTENT, SNAPSHOT
from repairs import JOURNAL, rebind, sends, succeeded

BOTH = [["data-db-0", "wal-db-0"]]
APART = "not at one instant"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(patience, "FIRST_PAUSE", 0.02)
    monkeypatch.setattr(patience, "LONGEST_RETRY_AFTER", 0.05)


@pytest.fixture
def aws(lab, space, monkeypatch):
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)
    lab.clouds.aws.rate_limits = False
    yield lab.clouds.aws
    assert misfits(lab.clouds.aws) == []


@pytest.fixture
def on_ebs(lab, space, aws):
    """The database, on an instance that has another pod's volume too."""
    db = Database(lab, space, "ebs", disks=("data", "wal")).install()
    db.volumes = [aws.locate(pv) for pv in volumes_of(db)]
    db.instance = aws.create_instance(*db.volumes, aws.create_disk(content="another pod's"))
    return db


@pytest.fixture
def groups(lab, snapshots):
    snapshots.add_class()
    with GroupSnapshotter(lab) as started:
        started.add_class()
        yield started
    snapshots.after_cut.clear()


@pytest.fixture
def on_csi(lab, space, groups):
    return Database(lab, space, disks=("data", "wal")).install()


def volumes_of(db):
    claims = [db.lab.api.get("pvc", name, db.namespace) for name in db.claims().values()]
    return [db.lab.api.get("pv", claim["spec"]["volumeName"]) for claim in claims]


def protect(db, kubeconfig=None, **options):
    return call("cloud_disk_snapshot", kubeconfig or db.lab.kubeconfig, namespaces=db.namespace, **options)


def at_one_instant(db, result):
    """What the stored checkpoint of this result says."""
    [checkpoint] = succeeded(result)["checkpoints"]
    for record in db.lab.api.list("configmap", JOURNAL, labelSelector="lifeboat.k8s/checkpoint"):
        if checkpoint["id"] in record["metadata"]["name"]:
            [text] = record["data"].values()
            return json.loads(text)["at_one_instant"]
    raise AssertionError("The checkpoint has no header.")


def restore(db):
    options = {"from_snapshot": True, "allow_downtime": True, "snapshot": False, "snapshot_timeout": 60}
    return succeeded(rebind(db.lab, namespaces=db.namespace, **options))


def write_around_each_call(db, aws):
    """The database writes between any two of the cloud's writes, which come one at a time."""
    turn = threading.Lock()
    aws.before_write.append(lambda _: turn.acquire())
    aws.after_write.append(lambda _: (db.write(), turn.release()))


def stop_writing(aws):
    aws.before_write.clear()
    aws.after_write.clear()


def writes_in(snapshots):
    return {Data.parse(text).write for text in snapshots}


def assert_each_has_its_own_record(db, aws):
    """Also, nothing but the pod's disks has a snapshot."""
    assert {each.disk_id for each in aws.snapshots()} == set(db.volumes)
    claims = dict(zip(db.volumes, db.claims().values(), strict=True))
    for read in Clouds().own_snapshots(anywhere("aws")):
        stored = aws.snapshot(read.id)
        assert read.record.claim_name == stored.tags["lifeboat-claim"] == f"{db.namespace}/{claims[stored.disk_id]}"
        assert (stored.tags["lifeboat-format"], read.loose) == ("1", False)
        assert stored.tags["kubernetes.io/created-for/pv/name"] == read.record.volume["metadata"]["name"]


def attach_just_before_the_call(db, aws):
    def attach(request):
        if request.action == "CreateSnapshots":
            aws.attach(aws.create_disk(content="a newcomer's"), db.instance)

    aws.before_write.append(attach)


# EC2


def test_ebs_disks_restore_to_one_time_although_the_database_writes_all_the_while(on_ebs, aws):
    db, before = on_ebs, on_ebs.write()
    assert protect(db, check=True)["changed"]
    assert aws.writes == []
    write_around_each_call(db, aws)

    result = protect(db, concurrency=1)

    stop_writing(aws)
    assert writes_in(each.content for each in aws.snapshots()) == {before} != db.writes()
    assert at_one_instant(db, result) == BOTH
    assert_each_has_its_own_record(db, aws)
    assert "DeleteSnapshot" not in [request.action for request in aws.writes]
    assert not protect(db)["changed"]
    for volume in db.volumes:
        aws.attach(volume, None)
    restore(db)
    assert (db.why_not_ready(), db.writes()) == ("", {before})


@pytest.mark.parametrize("obstacle", ["create_snapshots", "get_instance", "crowded", "two instances"])
def test_without_the_group_call_each_disk_gets_a_snapshot_and_the_checkpoint_says_so(on_ebs, aws, obstacle):
    if obstacle == "crowded":
        for _ in range(40):
            aws.attach(aws.create_disk(), on_ebs.instance)
    elif obstacle == "two instances":
        aws.create_instance(on_ebs.volumes[0])
    else:
        aws.inject(obstacle, "deny", times=None)
    write_around_each_call(on_ebs, aws)

    result = protect(on_ebs)

    stop_writing(aws)
    assert at_one_instant(on_ebs, result) == []
    assert APART in " ".join(result["notes"])
    assert len(writes_in(each.content for each in aws.snapshots())) == 2
    assert_each_has_its_own_record(on_ebs, aws)


def test_a_lost_reply_leaves_one_snapshot_of_each_disk_and_none_of_a_newcomer(on_ebs, aws):
    aws.inject("create_snapshots", "drop")
    attach_just_before_the_call(on_ebs, aws)

    assert at_one_instant(on_ebs, protect(on_ebs)) == BOTH

    assert len(aws.snapshots()) == 2
    assert_each_has_its_own_record(on_ebs, aws)


def test_a_disk_that_is_detached_just_before_the_call_gets_a_snapshot_of_its_own(on_ebs, aws):
    aws.before_write.append(lambda _: aws.attach(on_ebs.volumes[0], None))

    assert at_one_instant(on_ebs, protect(on_ebs)) == []

    assert_each_has_its_own_record(on_ebs, aws)


def test_what_the_policy_lets_us_neither_tag_nor_delete_is_usable_and_reported(on_ebs, aws):
    aws.inject(("tag", "delete_snapshot"), "deny", times=None, match="snap-")
    attach_just_before_the_call(on_ebs, aws)

    result = protect(on_ebs)

    assert at_one_instant(on_ebs, result) == BOTH
    [unasked] = [each for each in aws.snapshots() if each.disk_id not in on_ebs.volumes]
    assert f"--snapshot-id {unasked.id}" in " ".join(result["notes"])
    read = {each.id: each.record and each.record.disk.uid for each in Clouds().own_snapshots(anywhere("aws"))}
    assert read == {each.id: None if each == unasked else each.disk_id for each in aws.snapshots()}
    assert not succeeded(protect(on_ebs))["changed"]


class Killed(BaseException):
    """Nothing in the product catches it, so the run makes no further call to the cloud."""


def test_a_kill_after_each_write_of_the_ec2_call_is_finished_by_the_same_command(on_ebs, aws, monkeypatch):
    from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.aws.api import Ec2

    db, once, killed_after = on_ebs, Ec2.once, []
    attach_just_before_the_call(db, aws)
    for number in range(1, 5):
        limit = len(aws.writes) + number

        def dying(*args, limit=limit, **params):
            reply = once(*args, **params) if len(aws.writes) < limit else None
            if len(aws.writes) >= limit:
                raise Killed
            return reply

        with monkeypatch.context() as patch:
            patch.setattr(Ec2, "once", dying)
            with pytest.raises(Killed):
                protect(db, snapshot_name=f"try {number}")
        killed_after.append(aws.writes[-1].action)
        ours = [each for each in Clouds().own_snapshots(anywhere("aws")) if each.source_uid in db.volumes]
        assert [each.record.disk.uid for each in ours] == [each.source_uid for each in ours]

        assert at_one_instant(db, protect(db, snapshot_name=f"try {number}")) == BOTH
        assert len(aws.snapshots()) == 2 * number
        assert_each_has_its_own_record(db, aws)
    assert killed_after == ["CreateSnapshots", "DeleteSnapshot", "CreateTags", "CreateTags"]


def test_each_pods_snapshots_start_side_by_side_whatever_the_concurrency(lab, space, aws):
    db = Database(lab, space, "ebs", disks=("data", "wal"), replicas=2).install()
    both_are_asked_for = threading.Barrier(2, timeout=10)

    def meet(request):
        try:
            both_are_asked_for.wait()
        except threading.BrokenBarrierError:
            raise Disconnect from None

    aws.before_write.append(meet)

    succeeded(protect(db, concurrency=1))

    pods = {each.disk_id: each.tags["lifeboat-claim"][-1] for each in aws.snapshots()}
    first = aws.requests.index(aws.writes[0])
    assert [pods[each.target] for each in aws.requests[first : first + 4]] in (list("0011"), list("1100"))


# VolumeGroupSnapshots


def leftovers(lab, space):
    """Whatever would go with the namespace or lacks its record, and the PVCs that still have our label."""
    found = [each for each in lab.api.list("pvc", space) if "snapshot-group" in str(each["metadata"].get("labels"))]
    for content in (*lab.api.list(CONTENT), *lab.api.list(GROUP_CONTENT)):
        has_record = "lifeboat.k8s/record" in content["metadata"].get("annotations", {})
        is_group = "volumeGroupSnapshotRef" in content["spec"]
        if content["spec"]["deletionPolicy"] != "Retain" or not (has_record or is_group):
            found.append(content)
    return [each["metadata"]["name"] for each in found]


def test_csi_disks_restore_to_one_time_although_the_database_writes_all_the_while(lab, space, on_csi, snapshots):
    db, before = on_csi, on_csi.write()
    snapshots.after_cut.append(db.write)
    assert protect(db, check=True)["changed"]
    assert lab.api.list(GROUP_SNAPSHOT, space) == leftovers(lab, space) == []

    result = protect(db, concurrency=1)

    snapshots.after_cut.clear()
    assert writes_in(snapshots.stored().values()) == {before} != db.writes()
    assert at_one_instant(db, result) == BOTH
    assert leftovers(lab, space) == []
    assert not protect(db)["changed"]
    restore(db)
    assert (db.why_not_ready(), db.writes()) == ("", {before})
    assert len(lab.api.list(SNAPSHOT, space)) == 2


def test_a_groups_snapshots_outlive_their_namespace_and_can_then_be_deleted(lab, space, on_csi, snapshots):
    before = on_csi.write()
    result = succeeded(protect(on_csi))
    on_csi.write()
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    lab.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": space}})
    on_csi.install(wait=False).why_not_ready()

    options = {"from_snapshot": True, "allow_downtime": True, "snapshot": False, "snapshot_timeout": 60}
    succeeded(rebind(lab, namespaces=space, snapshot_name=result["checkpoints"][0]["id"], **options))

    assert (on_csi.why_not_ready(), on_csi.writes()) == ("", {before})
    for left, snapshot in zip((2, 0), result["snapshots"], strict=True):
        succeeded(protect(on_csi, state="absent", snapshot_name=snapshot["id"]))
        assert len(snapshots.stored()) == left
    assert lab.api.list(CONTENT) == lab.api.list(GROUP_CONTENT) == []


def test_retention_erases_the_older_group_from_the_storage(lab, space, on_csi, snapshots):
    succeeded(protect(on_csi))
    lab.pass_time(86400)
    newer = on_csi.write()

    result = succeeded(protect(on_csi, keep_last=1))

    assert result["checkpoints"][0]["missing"] == {}
    assert [Data.parse(text).write for text in snapshots.stored().values()] == [newer, newer]
    assert [len(lab.api.list(kind)) for kind in (GROUP_SNAPSHOT, GROUP_CONTENT, SNAPSHOT, CONTENT)] == [1, 1, 2, 2]


@pytest.mark.parametrize("obstacle", ["no class", "denied", "a quota", "the driver refuses", "the feature is off"])
def test_without_a_group_each_pvc_gets_a_volume_snapshot(lab, space, on_csi, groups, snapshots, obstacle):
    with lab.proxy() as proxy:
        if obstacle == "no class":
            [group_class] = lab.api.list("volumegroupsnapshotclass")
            lab.api.delete("volumegroupsnapshotclass", group_class["metadata"]["name"])
        elif obstacle == "denied":
            proxy.answer(sends("GET", "/volumegroupsnapshotclasses"), 403, times=None)
        elif obstacle == "a quota":
            proxy.answer(sends("POST", "/volumegroupsnapshots"), 403, times=None)
        elif obstacle == "the driver refuses":
            groups.error = "code = Unimplemented desc = no groups in this pool"
        else:
            groups.reconciler.paused.add("snapshot-controller")

        result = protect(on_csi, proxy.kubeconfig, timeout=3 if obstacle == "the feature is off" else 60)

    assert at_one_instant(on_csi, result) == []
    assert APART in " ".join(result["notes"])
    wait_until(lambda: not lab.api.list(GROUP_SNAPSHOT) and not lab.api.list(GROUP_CONTENT), "the group to go")
    assert (len(snapshots.stored()), leftovers(lab, space)) == (2, [])


def killed_at(number, monkeypatch, run):
    """Run until that write to a PVC or a snapshot is made, and send nothing more. False if there are fewer."""
    from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.transport import Transport

    request, writes = Transport.request, []

    def dying(self, method, path, *args, **options):
        if len(writes) >= number and "/leases" not in path:
            raise Killed
        reply = request(self, method, path, *args, **options)
        if method != "GET" and ("snapshot.storage" in path or "/persistentvolumeclaims" in path):
            writes.append(path)
        return reply

    with monkeypatch.context() as patch:
        patch.setattr(Transport, "request", dying)
        try:
            succeeded(run())
        except Killed:
            return True
    return False


def test_a_kill_after_each_write_of_a_group_is_finished_by_the_same_command(lab, space, on_csi, snapshots, monkeypatch):
    for number in itertools.count(1):
        options = {"snapshot_name": f"try {number}", "save_objects": False}
        if not killed_at(number, monkeypatch, lambda options=options: protect(on_csi, **options)):
            break
        assert at_one_instant(on_csi, protect(on_csi, **options)) == BOTH
        assert leftovers(lab, space) == []
        assert len(snapshots.stored()) == len(lab.api.list(CONTENT)) == 2 * len(lab.api.list(GROUP_CONTENT))
    # Two labels, the group, its content, two labels again, and two members.
    assert number == 9


@pytest.mark.full
def test_a_kill_after_each_write_of_a_groups_deletion_leaves_nothing_on_the_storage(
    lab, on_csi, snapshots, monkeypatch
):
    for number in itertools.count(1):
        options = {"snapshot_name": f"try {number}", "concurrency": 1}
        succeeded(protect(on_csi, save_objects=False, **options))
        was_killed = killed_at(number, monkeypatch, lambda options=options: protect(on_csi, state="absent", **options))
        if was_killed:
            succeeded(protect(on_csi, state="absent", **options))
        wait_until(lambda: not lab.api.list(GROUP_CONTENT) and not lab.api.list(CONTENT), "the contents to go")
        assert snapshots.stored() == {}
        if not was_killed:
            break
    assert number > 6
