"""The lab's database tells whether its disks and its Secret are of one time, and time can pass."""

import json
import time
from datetime import datetime

import pytest
from role_links import run_chain

from lab.applications import encoded
from lab.clock import DAY, NIGHT
from lab.database import Database
from lab.database_server import INITIALISED, Data
from lab.examples import manifest


@pytest.mark.parametrize(
    ("kind", "workload"),
    [("csi", "StatefulSet"), ("ebs", "Deployment"), ("gce", "StatefulSet"), ("azure", "Deployment")],
)
def test_it_does_not_start_on_disks_of_two_times(lab, space, kind, workload):
    db = Database(lab, space, kind, workload=workload, disks=("data", "wal")).install()
    assert (db.writes(), db.passwords()) == ({INITIALISED}, {db.secret()})
    db.write("Monday")
    monday = lab.bound(space, db.claims()["wal"])
    db.write("Thursday")
    thursday = lab.disks.read(monday.pv)

    lab.disks.write(monday.pv, monday.content)
    assert "not of one time" in db.restart().why_not_ready()
    assert db.writes() == {"Monday", "Thursday"}
    lab.disks.write(monday.pv, "")
    assert "wal, which is empty" in db.why_not_ready()
    lab.disks.write(monday.pv, thursday)
    assert db.why_not_ready() == ""


def test_it_reads_its_secret_when_it_starts(lab, space):
    db = Database(lab, space, secret_in_manifests=False).install()
    first, second = db.password, db.change_password()
    assert (db.restart().why_not_ready(), db.passwords()) == ("", {second})

    lab.api.patch("secret", "db", {"data": {"password": encoded(first)}}, space)
    assert db.why_not_ready() == ""
    assert "wrong password" in db.restart().why_not_ready()
    (pod,) = db.pods()
    assert pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    assert second not in json.dumps(pod)

    lab.api.delete("secret", "db", space)
    assert "not found" in db.restart().why_not_ready()
    assert db.install().passwords() == {second}


@pytest.mark.parametrize("workload", ["StatefulSet", "Deployment"])
def test_its_data_lasts_through_what_users_do(lab, space, tmp_path, workload):
    db = Database(lab, space, workload=workload, folder=tmp_path).install()
    db.write("rows")
    db.add_disk()
    db.upgrade()
    db.scale(0)
    db.scale(1)
    for role in ("k8s_teardown", "k8s_rebuild"):
        result = run_chain(role, lab.kubeconfig, manifests=[str(tmp_path)])
        assert (result["succeeded"], result["changed"]) == (True, True), result["msg"]
    assert [data.write for data in db.wait_ready().read().values()] == ["rows", "rows"]

    db.uninstall()
    assert db.install().writes() == {INITIALISED}


@pytest.mark.parametrize("kind", ["csi", "ebs"])
def test_time_passes_for_snapshots(lab, space, cloud_environment, kind):
    if kind == "csi":
        lab.snapshotter.add_class()
    db = Database(lab, space, kind).install()
    for day, seconds in (("Monday", 0), ("too soon", NIGHT), ("Tuesday", 0)):
        db.write(day)
        result = run_chain("protect", lab.kubeconfig, namespaces=[space])
        assert result["succeeded"], result["msg"]
        lab.pass_time(seconds)

    texts = lab.snapshotter.stored().values() if kind == "csi" else [s.content for s in lab.clouds.aws.snapshots()]
    assert sorted(Data.parse(text).write for text in texts) == ["Monday", "Tuesday"]
    records = lab.api.list("configmap", "lifeboat-system", labelSelector="lifeboat.k8s/operation")
    started = min(datetime.fromisoformat(json.loads(each["data"]["operation"])["started"]) for each in records)
    assert time.time() - started.timestamp() > NIGHT - 60


def test_time_passes_for_checkpoints(lab, space):
    header = manifest("ConfigMap", "header", space)
    header["metadata"]["labels"] = {"lifeboat.k8s/checkpoint": "one"}
    header["metadata"]["annotations"] = {"lifeboat.k8s/time": "2026-04-01T03:00:00.250Z"}
    lab.api.create(header)
    lab.pass_time(90 * DAY, journal=space)
    annotations = lab.api.get("configmap", "header", space)["metadata"]["annotations"]
    assert annotations == {"lifeboat.k8s/time": "2026-01-01T03:00:00.250Z"}
