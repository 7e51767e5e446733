"""A deleted namespace that has also lost a disk comes back with no pod on disks or Secrets of two times."""

from in_process import call
from lab.clock import NIGHT
from lab.database import Database
from repairs import open_records, rebind, succeeded


def test_the_other_disk_and_the_password_go_back_with_the_missing_one(lab, space, cloud_environment):
    db = Database(lab, space, "gce", disks=("data", "wal")).install()
    db.write("Monday")
    [monday] = succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, retain=True))["checkpoints"]
    lab.pass_time(NIGHT)
    password, lost = db.password, lab.bound(space, "data-db-0").pv
    db.write("Friday")
    db.change_password()
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space, save_objects=True))
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    lab.disks.delete(lost)
    options = {"recreate_namespace": True, "allow_restore": True, "allow_downtime": True, "timeout": 40}

    check, result = (succeeded(rebind(lab, namespaces=space, check=check, **options)) for check in (True, False))

    assert (db.writes(), db.secret() == password, db.why_not_ready()) == ({"Monday"}, True, "")
    for each in (check, result):
        assert f"is restored from checkpoint {monday['id']}" in " ".join(each["notes"])
    assert "made_since" not in [finding["code"] for finding in result["findings"]]
    assert open_records(lab) == []
    assert not succeeded(rebind(lab, namespaces=space, **options))["changed"]
