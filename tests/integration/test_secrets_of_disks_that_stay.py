"""A disk that is left as it is keeps its password, whatever retention, a restore or a rebuild does beside it."""

import time

import pytest

from in_process import call
from lab.applications import encoded, password_of
from lab.clock import NIGHT
from lab.database import Database
from repairs import JOURNAL, rebind, refusal, sends, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")


class Reports(Database):
    """A second database, which uses the first one's Secret."""

    def __init__(self, db):
        super().__init__(db.lab, db.namespace, "gce", name="reports", secret_in_manifests=False)
        self.password = db.password

    def secret(self):
        return password_of(self.lab, self.namespace, "db")

    def _secret(self):
        secret = super()._secret()
        secret["metadata"]["name"] = "db"
        return secret

    def _workload(self):
        workload = super()._workload()
        workload["spec"]["template"]["spec"]["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"]["name"] = "db"
        return workload


def protect(lab, space, **options):
    return call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, retain=True, **options)


def night(lab, space):
    lab.pass_time(NIGHT)
    return succeeded(protect(lab, space, keep_last=1))


def restore(lab, kubeconfig=None, **options):
    return rebind(lab, kubeconfig, from_snapshot=True, allow_downtime=True, timeout=40, **options)


def roll_back(lab, result):
    return call("k8s_recovery_journal", lab.kubeconfig, operation=result["operation"], allow_downtime=True, timeout=40)


def run(lab, module, db, **options):
    return call(f"k8s_{module}", lab.kubeconfig, manifests=[str(db.folder)], timeout=40, **options)


def is_copied(lab, password):
    return any(encoded(password) in each.get("data", {}).values() for each in lab.api.list("secret", JOURNAL))


def change_both_passwords(db, reports):
    db.write("Friday")
    reports._rewrite(password=db.change_password())


def test_retention_keeps_the_password_of_a_replica_that_was_scaled_away(lab, space):
    db = Database(lab, space, "gce", replicas=2).install()
    first = db.password
    night(lab, space)
    db.scale(1)
    second = db.change_password()
    night(lab, space)
    db.change_password()
    db.restart().wait_ready()

    night(lab, space)

    assert (is_copied(lab, first), is_copied(lab, second)) == (True, False)


def test_retention_keeps_the_password_that_an_upgrade_has_overwritten(lab, space):
    db = Database(lab, space, "gce").install()
    night(lab, space)
    lab.api.patch("secret", "db", {"data": {"password": encoded("rendered anew")}}, space)
    assert "wrong password" in db.restart().why_not_ready()

    night(lab, space)

    assert is_copied(lab, db.password)


def test_and_that_of_a_pod_which_has_not_read_the_new_one_yet(lab, space):
    db = Database(lab, space, "gce").install()
    night(lab, space)
    time.sleep(1.5)  # A pod's start and a Secret's write are known to the second.
    lab.api.patch("secret", "db", {"data": {"password": encoded("rendered anew")}}, space)

    night(lab, space)
    night(lab, space)

    assert (db.why_not_ready(), is_copied(lab, db.password)) == ("", True)


def test_protect_takes_no_checkpoint_of_a_half_done_restore(lab, space):
    db = Database(lab, space, "gce", disks=("data", "wal")).install()
    db.write("Monday")
    night(lab, space)
    db.write("Friday")
    db.change_password()
    wal = lab.api.get("pvc", "wal-db-0", space)["spec"]["volumeName"]
    with lab.proxy() as proxy:
        proxy.answer(sends("DELETE", f"/persistentvolumes/{wal}"), 422, times=99)
        assert "It stays stopped" in refusal(restore(lab, proxy.kubeconfig, namespaces=space, verify=False))
    lab.pass_time(NIGHT)

    nightly = protect(lab, space, keep_last=1)

    assert "at two times" in refusal(nightly)
    succeeded(restore(lab, namespaces=space))
    succeeded(restore(lab, namespaces=space, force=True))
    assert (db.writes(), db.why_not_ready()) == ({"Monday"}, "")
    night(lab, space)


@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "generated"])
def test_a_rebuild_from_golden_does_not_take_back_a_shared_secret(lab, space, tmp_path, is_listed):
    db = Database(lab, space, "gce", folder=tmp_path / "db", secret_in_manifests=is_listed).install()
    reports, golden = Reports(db).install(), db.write("golden")
    succeeded(protect(lab, space, snapshot_name="golden"))
    change_both_passwords(db, reports)
    succeeded(run(lab, "teardown", db))

    result = run(lab, "rebuild", db, snapshot_name="golden")

    assert "also goes with data-reports-0" in refusal(result)
    assert not result["changed"]
    succeeded(restore(lab, claims=f"{space}/data-reports-0", snapshot_name="golden"))
    succeeded(run(lab, "rebuild", db, snapshot_name="golden"))
    assert (db.writes(), db.why_not_ready(), reports.why_no_restart()) == ({golden}, "", "")


def test_nor_that_of_a_disk_in_use_that_came_from_golden(lab, space, tmp_path):
    db = Database(lab, space, "gce", folder=tmp_path / "both").install()
    other = Database(lab, space, "gce", name="other", folder=db.folder).install()
    golden = db.write("golden")
    succeeded(protect(lab, space, snapshot_name="golden"))
    succeeded(run(lab, "teardown", db))
    succeeded(run(lab, "rebuild", db, snapshot_name="golden"))
    db.write("Friday")
    db.change_password()
    other.uninstall()

    result = run(lab, "rebuild", db, snapshot_name="golden")

    assert "also goes with data-db-0" in refusal(result)
    assert (db.writes(), db.why_no_restart()) == ({"Friday"}, "")
    succeeded(restore(lab, claims=f"{space}/data-db-0", snapshot_name="golden"))
    succeeded(run(lab, "rebuild", db, snapshot_name="golden"))
    assert (db.writes(), db.why_no_restart(), other.why_not_ready()) == ({golden}, "", "")


def test_a_restore_does_not_take_back_the_secret_of_a_stopped_statefulset(lab, space):
    db = Database(lab, space, "gce").install()
    reports = Reports(db).install()
    night(lab, space)
    change_both_passwords(db, reports)
    reports.scale(0)

    result = restore(lab, claims=f"{space}/data-db-0")

    assert "also goes with data-reports-0" in refusal(result)
    assert (db.writes(), db.secret()) == ({"Friday"}, db.password)


def test_nor_that_of_another_replica_while_all_are_stopped(lab, space):
    db = Database(lab, space, "gce", replicas=2).install()
    night(lab, space)
    db.change_password()
    db.scale(0)

    result = restore(lab, claims=f"{space}/data-db-0")

    assert "also goes with data-db-1" in refusal(result)
    assert db.secret() == db.password


def test_rollback_starts_no_disk_under_the_password_of_a_later_replica(lab, space):
    db = Database(lab, space, "gce").install()
    night(lab, space)
    db.change_password()
    restored = succeeded(restore(lab, namespaces=space))
    db.scale(2)

    result = roll_back(lab, restored)

    assert "also goes with data-db-1" in refusal(result)
    assert db.why_no_restart() == ""
    db.scale(1)
    succeeded(roll_back(lab, restored))
    assert (db.secret(), db.why_not_ready()) == (db.password, "")
