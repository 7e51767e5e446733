"""What commit 3ec74ac stored opens whole. The fixture is history: never record it again."""

import json
from pathlib import Path

import pytest
from frozen import JOURNAL, manifests_of, thaw

from in_process import call
from lab.database_server import Data
from repairs import refusal, succeeded

SCENES = json.loads(Path(__file__).with_name("before_checkpoints.json").read_text())
SCENES |= json.loads(Path(__file__).with_name("before_checkpoints_reinstalled.json").read_text())


@pytest.fixture
def lab(new_lab):
    """A scene's PVs always have the same names, and a shared lab would remember them as attached."""
    return new_lab()


def scene(lab, name):
    return thaw(lab, SCENES[name], hours_ago=24)


def state(db):
    return db.why_not_ready(), db.writes(), db.secret()


def saved(lab, db, kind):
    return lab.api.list(kind, JOURNAL, labelSelector=f"lifeboat.k8s/saved-from={db.namespace}")


def forget(lab, db, *, superseded):
    for each in saved(lab, db, "secret"):
        if ("lifeboat.k8s/superseded" in each["metadata"]["labels"]) == superseded:
            lab.api.delete("secret", each["metadata"]["name"], JOURNAL)


def snapshotted(lab):
    return sorted(Data.parse(text).write for text in lab.snapshotter.stored().values())


def listing(lab):
    return succeeded(call("k8s_recovery_journal", lab.kubeconfig))


def discard(lab, db, **options):
    return call("k8s_recovery_journal", lab.kubeconfig, state="discarded", namespaces=[db.namespace], **options)


def discard_as_approved(lab, db, **options):
    plan = succeeded(discard(lab, db, check=True, **options))["plan_id"]
    return succeeded(discard(lab, db, expect_plan=plan, **options))


def test_a_deleted_namespace_comes_back_as_its_last_life_with_nothing_rewritten(lab):
    db = scene(lab, "deleted")
    before = saved(lab, db, "configmap"), saved(lab, db, "secret")
    options = {"namespaces": [db.namespace], "recreate_namespace": True}
    mark = lab.mark()
    succeeded(call("pv_rebind", lab.kubeconfig, check=True, **options))
    assert lab.writes(mark) == []

    succeeded(call("pv_rebind", lab.kubeconfig, **options))

    assert state(db) == ("", {"Tuesday"}, "second")
    assert lab.api.get("configmap", "retired", db.namespace) is None
    assert (saved(lab, db, "configmap"), saved(lab, db, "secret")) == before


def test_one_life_is_discarded_out_of_the_holders_that_it_shares_with_another(lab):
    db = scene(lab, "deleted")
    # The PVs that the first life has left behind are listed by themselves, with its Secret.
    last, first, _ = listing(lab)["checkpoints"]
    assert "last copy of Secret db" in refusal(discard(lab, db, snapshot_name=first["id"]))

    discard_as_approved(lab, db, snapshot_name=first["id"])

    assert listing(lab)["checkpoints"] == [last]
    assert len(saved(lab, db, "secret")) == 1
    assert "retired" not in json.dumps([each["data"] for each in saved(lab, db, "configmap")])


@pytest.mark.parametrize(
    ("name", "is_pruned", "write"), [("", False, "Tuesday"), ("", True, "Tuesday"), ("golden", False, "Monday")]
)
def test_a_rebuild_gets_the_password_that_a_teardown_saved(lab, tmp_path, name, is_pruned, write):
    db = scene(lab, "torn_down")
    if is_pruned:
        for record in lab.api.list("configmap", JOURNAL, labelSelector="lifeboat.k8s/operation"):
            lab.api.delete("configmap", record["metadata"]["name"], JOURNAL)
    assert [len(each["claims"]) for each in listing(lab)["checkpoints"]] == [2]

    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(manifests_of(db, tmp_path))], snapshot_name=name))

    assert state(db) == ("", {write}, "generated")


def test_snapshots_are_restored_with_the_password_of_their_time(lab):
    db = scene(lab, "nightly").wait_ready()
    db.change_password("third")
    options = {"namespaces": [db.namespace], "from_snapshot": True, "allow_downtime": True}

    succeeded(call("pv_rebind", lab.kubeconfig, **options))
    assert state(db) == ("", {"Wednesday"}, "second")

    succeeded(call("pv_rebind", lab.kubeconfig, snapshot_name="golden", **options))
    assert state(db) == ("", {"Monday"}, "first")


def test_a_password_that_changed_between_the_last_save_and_a_snapshot_stays(lab):
    db = scene(lab, "nightly").wait_ready()
    forget(lab, db, superseded=False)

    succeeded(call("pv_rebind", lab.kubeconfig, namespaces=[db.namespace], from_snapshot=True, allow_downtime=True))

    assert state(db) == ("", {"Wednesday"}, "second")


def volumes_with(lab, write):
    volumes = lab.api.list("pv")
    return [each["metadata"]["name"] for each in volumes if Data.parse(lab.disks.read(each)).write == write]


def test_each_earlier_installation_comes_back_with_its_superseded_password(lab):
    db = scene(lab, "reinstalled").wait_ready()

    for write, password in (("Monday", "first"), ("Tuesday", "second")):
        options = {"volumes": volumes_with(lab, write), "allow_replace": True, "allow_downtime": True}
        succeeded(call("pv_rebind", lab.kubeconfig, **options))
        assert state(db) == ("", {write}, password)


def test_an_earlier_installation_is_discarded_by_itself(lab):
    db = scene(lab, "reinstalled")
    last, second, first = listing(lab)["checkpoints"]
    assert "last copy of Secret db" in refusal(discard(lab, db, snapshot_name=second["id"]))

    discard_as_approved(lab, db, snapshot_name=second["id"])

    assert (listing(lab)["checkpoints"], len(saved(lab, db, "secret"))) == ([last, first], 2)
    discard_as_approved(lab, db)
    assert saved(lab, db, "secret") == saved(lab, db, "configmap") == []


def test_retention_removes_whole_nights_and_keeps_the_named_set_with_its_password(lab):
    db = scene(lab, "nightly").wait_ready()

    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[db.namespace], keep_last=2))

    assert snapshotted(lab) == sorted(["Monday", "Wednesday", "Thursday"] * 2)
    assert len(saved(lab, db, "secret")) == 2


def test_a_discard_takes_snapshots_and_a_superseded_secret_only_by_an_approved_plan(lab):
    db = scene(lab, "nightly")
    (superseded,) = (
        each for each in saved(lab, db, "secret") if "lifeboat.k8s/superseded" in each["metadata"]["labels"]
    )
    assert superseded["metadata"]["name"] in str(listing(lab)["notes"])

    assert "6 snapshots, and the last copy of Secret db" in refusal(discard(lab, db))
    assert (len(snapshotted(lab)), len(saved(lab, db, "secret"))) == (6, 2)

    discard_as_approved(lab, db, snapshot_name="golden")
    assert snapshotted(lab) == sorted(["Tuesday", "Wednesday"] * 2)
    discard_as_approved(lab, db)
    assert snapshotted(lab) == saved(lab, db, "secret") == saved(lab, db, "configmap") == []


def test_a_discard_that_erased_only_saved_objects_still_does(lab):
    db = scene(lab, "nightly")
    forget(lab, db, superseded=True)

    assert "snapshots of namespace nightly stay" in str(succeeded(discard(lab, db))["notes"])

    assert (len(snapshotted(lab)), saved(lab, db, "secret"), saved(lab, db, "configmap")) == (6, [], [])
