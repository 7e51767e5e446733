"""A deleted namespace that has also lost a disk comes back with no pod on disks or Secrets of two times."""

import pytest
from role_links import run_chain

from in_process import call
from lab.clock import NIGHT
from lab.database import Database
from lab.incidents._deletions import held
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


@pytest.mark.parametrize("is_gone", [True, False], ids=["gone", "terminating"])
def test_check_mode_shows_each_step_so_that_an_approval_covers_them(lab, space, cloud_environment, is_gone):
    db = Database(lab, space, "gce", disks=("data", "wal")).install()
    db.write("Monday")
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, retain=True))
    lab.pass_time(NIGHT)
    password, lost = db.password, lab.bound(space, "data-db-0").pv
    db.change_password()
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space, save_objects=True))
    options = {"recreate_namespace": True, "allow_restore": True, "allow_downtime": True, "timeout": 40}

    def recover(**more):
        return succeeded(run_chain("pv_rebind", lab.kubeconfig, namespaces=space, **options, **more))

    if not is_gone:
        held(lab, space, "slow")
    lab.api.delete("namespace", space)
    for name in db.claims().values():
        lab.api.wait_gone("pvc", name, space)
    if is_gone:
        lab.api.wait_gone("namespace", space)
    lab.disks.delete(lost)
    if not is_gone:
        succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space, save_objects=True))
    check = recover(check=True)
    if not is_gone:
        lab.api.patch("configmap", "slow", {"metadata": {"finalizers": None}}, space)
        lab.api.wait_gone("namespace", space)

    result = recover(expect_plan=check["plan_id"])

    assert (db.writes(), db.secret() == password, db.why_not_ready()) == ({"Monday"}, True, "")
    assert {("restore_secret", "db"), ("checkpoint", space)} < steps(check, "planned")
    assert steps(result, "done") <= steps(check, "planned")
    for stage in ("Checkpoint the new disks", "Repair with the pods stopped"):
        assert all(stage in [action["stage"] for action in each["actions"]] for each in (check, result))


def steps(result, status):
    return {(each["action"], each["name"]) for each in result["actions"] if each["status"] == status}
