"""After a move, a PVC's newest snapshot is of the disk that it has left."""

import re

import pytest
from role_links import run_chain

from in_process import call
from lab.clock import HOUR
from lab.clouds.builder import add_nodes
from lab.database import Database
from repairs import refusal, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")


def restore(lab, space, **options):
    return run_chain("restore", lab.kubeconfig, namespaces=space, allow_downtime=True, timeout=40, **options)


def moved_on_tuesday(lab, space):
    """A database that has had three passwords. Returns it, and that of the time of its move."""
    gcp = lab.clouds.gcp
    add_nodes(lab, gcp)
    db = Database(lab, space, storage_class=lab.storage_class("gce", zone=gcp.zones[0])).install()
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, retain=True))
    lab.pass_time(HOUR)
    db.write("Tuesday")
    tuesday = db.change_password()
    succeeded(run_chain("move", lab.kubeconfig, namespaces=space, to_zone=gcp.zones[1], allow_downtime=True))
    lab.pass_time(HOUR)
    db.write("Friday")
    db.change_password()
    return db, tuesday


def test_a_deleted_namespace_is_refused_aloud_and_the_named_snapshot_brings_its_password(lab, space):
    db, tuesday = moved_on_tuesday(lab, space)
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)

    said = refusal(restore(lab, space))

    assert "is of a disk that it has left since" in said
    [final] = [each for each in lab.clouds.gcp.snapshots() if re.search(rf"{re.escape(each.id)}\b", said)]
    succeeded(restore(lab, space, snapshot_name=final.id))
    assert (db.writes(), db.secret() == tuesday) == ({"Tuesday"}, True)


def test_the_final_snapshot_takes_the_password_of_the_move_back(lab, space):
    db, tuesday = moved_on_tuesday(lab, space)
    newest = succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, state="list"))["snapshots"][0]

    succeeded(restore(lab, space, snapshot_name=newest["id"]))

    assert (db.writes(), db.secret() == tuesday, db.why_not_ready()) == ({"Tuesday"}, True, "")
