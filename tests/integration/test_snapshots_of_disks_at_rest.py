"""The snapshot of a deleted namespace's or a Released PV's disk comes back with the Secrets that open it."""

from role_links import run_chain

from lab.clock import NIGHT
from lab.database import Database
from repairs import rebind, succeeded


def protect(lab, space, **options):
    return succeeded(run_chain("protect", lab.kubeconfig, namespaces=space, **options))


def go_on_for_two_nights(lab, db):
    db.write("Friday")
    db.change_password()
    for _ in range(2):
        lab.pass_time(NIGHT)
        protect(lab, db.namespace, keep_last=1)


def test_the_snapshots_of_a_terminating_namespace_are_in_a_checkpoint_with_its_secrets(lab, space, cloud_environment):
    db = Database(lab, space, "gce").install()
    db.write("Monday")
    password = db.password
    with lab.paused("controller-manager"):
        lab.api.delete("namespace", space)
        result = protect(lab, space, snapshot_name="last")
        assert not protect(lab, space, snapshot_name="last")["changed"]
    [named] = (each for each in result["checkpoints"] if each["name"] == "last")
    assert [claim["snapshot"] for claim in named["claims"]] == [each["id"] for each in result["snapshots"]]
    lab.api.wait_gone("namespace", space)
    succeeded(rebind(lab, namespaces=space, recreate_namespace=True))
    go_on_for_two_nights(lab, db)

    succeeded(rebind(lab, namespaces=space, from_snapshot=True, snapshot_name="last", allow_downtime=True))

    assert (db.writes(), db.secret() == password, db.why_not_ready()) == ({"Monday"}, True, "")


def test_the_snapshot_of_a_released_pv_has_the_secrets_of_its_last_pvc(lab, space, cloud_environment):
    db = Database(lab, space, "gce").install()
    protect(lab, space)
    db.write("Monday")
    password = db.password
    db.uninstall()
    lab.pass_time(NIGHT)
    [snapshot] = protect(lab, space, snapshot_name="uninstalled")["snapshots"]
    db = Database(lab, space, "gce").install()
    go_on_for_two_nights(lab, db)

    options = {"from_snapshot": True, "snapshot_name": snapshot["id"], "allow_downtime": True}
    succeeded(rebind(lab, claims=f"{space}/data-db-0", **options))

    assert (db.writes(), db.secret() == password, db.why_not_ready()) == ({"Monday"}, True, "")
