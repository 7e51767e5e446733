"""The snapshot that recover takes first is the newest, so it comes back with the password of its time."""

import pytest
from role_links import run_chain

from in_process import call
from lab.applications import encoded
from lab.clock import HOUR, NIGHT
from lab.database import Database
from repairs import JOURNAL, rebind, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")


def night(lab, space, keep_last):
    lab.pass_time(NIGHT)
    return succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, retain=True, keep_last=keep_last))


def recover(lab, space, **options):
    return succeeded(run_chain("pv_rebind", lab.kubeconfig, namespaces=space, allow_downtime=True, **options))


def restore(lab, space, **options):
    return succeeded(rebind(lab, namespaces=space, from_snapshot=True, allow_downtime=True, timeout=40, **options))


def is_copied(lab, password):
    return any(encoded(password) in each.get("data", {}).values() for each in lab.api.list("secret", JOURNAL))


def on_tuesday(lab, space, deleted="pv"):
    """A database that was protected under an earlier password, and whose PV or PVC is being deleted."""
    db = Database(lab, space, "gce").install()
    night(lab, space, keep_last=1)
    lab.pass_time(HOUR)
    db.write("Tuesday")
    db.change_password()
    if deleted == "pv":
        lab.api.delete("pv", lab.api.get("pvc", "data-db-0", space)["spec"]["volumeName"])
    else:
        lab.api.delete("pvc", "data-db-0", space)
    return db, db.password


def go_on_to_friday(lab, db):
    lab.pass_time(HOUR)
    db.write("Friday")
    db.change_password()


@pytest.mark.parametrize(("deleted", "name"), [("pv", None), ("pvc", None), ("pv", "before-the-repair")])
def test_restore_takes_the_password_back_with_it(lab, space, deleted, name):
    db, tuesday = on_tuesday(lab, space, deleted)
    recover(lab, space, snapshot_name=name)
    assert not recover(lab, space)["changed"]
    go_on_to_friday(lab, db)

    restore(lab, space, snapshot_name=name)

    assert (db.writes(), db.secret() == tuesday, db.why_not_ready()) == ({"Tuesday"}, True, "")


def test_it_does_so_after_the_namespace_has_been_deleted(lab, space):
    db, tuesday = on_tuesday(lab, space)
    recover(lab, space)
    go_on_to_friday(lab, db)
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)

    restore(lab, space)

    assert (db.writes(), db.secret() == tuesday) == ({"Tuesday"}, True)


def test_retention_keeps_the_password_as_long_as_the_snapshot(lab, space):
    db, tuesday = on_tuesday(lab, space)
    [written] = succeeded(rebind(lab, namespaces=space))["checkpoints"]
    go_on_to_friday(lab, db)
    db.restart().wait_ready()

    def what_is_kept():
        listed = succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, state="list"))["snapshots"]
        return written["claims"][0]["snapshot"] in [each["id"] for each in listed], is_copied(lab, tuesday)

    night(lab, space, keep_last=2)
    assert what_is_kept() == (True, True)
    night(lab, space, keep_last=2)
    assert what_is_kept() == (False, False)
