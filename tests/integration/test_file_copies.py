"""protect, restore and rollback on PVs that have no snapshots. The lab runs the copying pod's real command."""

import os

import pytest
from file_copies import copying_pods, discard, folder, protect, records, restore, roll_back, stored, tree

from in_process import done
from lab.clock import NIGHT
from lab.database import Database
from repairs import open_records, refusal, succeeded

pytestmark = pytest.mark.core(order=5)


def golden_and_demo(lab, space, **options):
    """A database with a checkpoint called golden, and new data under a new password since."""
    db = Database(lab, space, "hostpath", **options).install()
    db.write("golden")
    succeeded(protect(lab, space))
    password = db.password
    db.write("demo")
    db.change_password()
    return db, password


def state(db):
    return db.why_not_ready(), db.writes(), db.secret()


def test_a_restore_and_its_rollback_take_files_and_password_back_and_forth(lab, space):
    db = Database(lab, space, "hostpath", disks=("data", "wal"), replicas=2).install()
    db.write("golden")
    golden, paths = db.password, {pv["metadata"]["name"]: pv["spec"]["hostPath"] for pv in lab.api.list("pv")}
    variables = {"lifeboat_namespaces": space, "lifeboat_snapshot_name": "golden", "lifeboat_allow_downtime": True}

    lab.playbook("protect", **variables).succeeded()
    assert state(db) == ("", {"golden"}, golden)
    db.write("demo")
    demo = db.change_password()

    restored = lab.playbook("restore", **variables).succeeded()
    assert state(db) == ("", {"golden"}, golden)
    assert {pv["metadata"]["name"]: pv["spec"]["hostPath"] for pv in lab.api.list("pv")} == paths

    undone = succeeded(roll_back(lab, restored.report))
    assert state(db) == ("", {"demo"}, demo)
    assert not roll_back(lab, restored.report)["changed"]

    succeeded(roll_back(lab, undone))
    assert state(db) == ("", {"golden"}, golden)
    assert (copying_pods(lab), open_records(lab)) == ([], [])


def test_check_mode_writes_nothing_and_a_second_run_changes_nothing(lab, space):
    db = Database(lab, space, "hostpath").install()
    for run in (protect, restore):
        mark = lab.mark()
        planned = [each["action"] for each in succeeded(run(lab, space, check=True))["actions"]]
        assert lab.writes(mark) == []
        assert {"pause", "snapshot", "resume"} <= set(planned)

        assert succeeded(run(lab, space))["changed"]
        pods = lab.pod_uids(space, "db")
        assert not succeeded(run(lab, space))["changed"]
        assert (lab.pod_uids(space, "db"), db.why_not_ready()) == (pods, "")


@pytest.mark.parametrize("kind", ["hostpath", "local", "nfs"])
def test_owners_modes_links_and_holes_come_back_on_a_static_pv(lab, space, kind):
    claim = lab.claim(space, "data", kind, policy="Retain")
    lab.deployment(space, "db", [claim])
    root = folder(lab, claim)
    (root / "empty").mkdir(mode=0o700)
    (root / "shared" / "private").mkdir(mode=0o700, parents=True)
    (root / "shared").chmod(0o2770)
    (root / "-rf $(x) `y`\n*").write_text("odd")
    (root / ".hidden").write_text("hidden")
    (root / "hard").hardlink_to(root / "data")
    (root / "soft").symlink_to("/nowhere")
    os.mkfifo(root / "pipe")
    with (root / "sparse").open("wb") as sparse:
        sparse.seek(2**26)
        sparse.write(b"end")
    if os.geteuid() == 0:
        for number, path in enumerate([root, *root.iterdir()]):
            os.lchown(path, 900 + number, 800 + number)
    (root / ".hidden").chmod(0o4751)
    root.chmod(0o2770)
    before = tree(root)

    [copy] = succeeded(protect(lab, space))["snapshots"]
    assert (stored(lab)[copy["id"]] / "files.tar").stat().st_size < 2**20
    for name in ("hard", "soft", "sparse"):
        (root / name).unlink()
    (root / "empty" / "added").write_text("added")
    (root / "data").write_text("changed")
    root.chmod(0o2777)

    succeeded(restore(lab, space))
    assert tree(root) == before
    assert (root / "sparse").stat().st_blocks * 512 < 2**20


def test_no_pod_stops_without_a_name_and_without_consent(lab, space):
    Database(lab, space, "hostpath").install()
    pods = lab.pod_uids(space, "db")

    assert "-e lifeboat_allow_downtime=true" in refusal(protect(lab, space, allow_downtime=False))
    assert succeeded(protect(lab, space, ""))["snapshots"] == []
    assert (lab.pod_uids(space, "db"), records(lab)) == (pods, set())

    succeeded(protect(lab, space))
    lab.pass_time(NIGHT)
    pods = lab.pod_uids(space, "db")
    assert done(succeeded(protect(lab, space, "")), "snapshot") == []
    assert lab.pod_uids(space, "db") == pods


def test_the_replaced_files_are_never_taken_for_the_newest_checkpoint(lab, space):
    db, golden = golden_and_demo(lab, space)
    succeeded(restore(lab, space))
    db.write("second demo")

    succeeded(restore(lab, space, "", force=True))
    assert state(db) == ("", {"golden"}, golden)


def test_a_discard_deletes_the_copies_from_the_nodes(lab, space):
    golden_and_demo(lab, space)
    succeeded(restore(lab, space))
    copies = records(lab)
    assert len(copies & stored(lab).keys()) == 2

    succeeded(discard(lab, space))
    assert (records(lab), copies & stored(lab).keys(), copying_pods(lab)) == (set(), set(), [])
