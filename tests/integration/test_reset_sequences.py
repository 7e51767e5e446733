"""reset after other ordinary steps: an earlier reset, a rollback, a run that has failed."""

import time

import pytest
from resetting import golden, reset, roll_back

from in_process import call
from lab.applications import encoded
from lab.database import Database
from lab.examples import manifest
from lab.storage import claim_spec
from repairs import JOURNAL, rebind, refusal, sends, succeeded

BOTH = pytest.mark.parametrize("kind", ["csi", "hostpath"])
FULL = pytest.mark.full


@pytest.fixture(autouse=True)
def csi(snapshots):
    snapshots.add_class()


def golden_database(lab, space, kind, **options):
    db = Database(lab, space, kind, **options).install()
    db.write("golden")
    golden(lab, space)
    return db


def reinstall(db):
    db.uninstall()
    db.delete_claims()
    db.install()


def state_of(db):
    return db.why_not_ready(), db.writes(), db.secret()


def failing_at_the_config_map(lab, space, run):
    """Run it so that it fails once the disks have gone back, and before any pod starts."""
    with lab.proxy() as proxy:
        proxy.answer(sends("PATCH", f"/{space}/configmaps/web"), 422, times=100)
        result = run(proxy.kubeconfig)
    refusal(result)
    return result


def recolour(lab, space, colour):
    lab.api.apply(manifest("ConfigMap", "web", space, data={"colour": colour}), manager="kubectl")


@FULL
@BOTH
def test_a_reset_after_a_rollback_that_failed_takes_the_disks_back(lab, space, kind):
    recolour(lab, space, "gold")
    db = golden_database(lab, space, kind)
    db.write("demo")
    recolour(lab, space, "red")
    first = succeeded(reset(lab, space))
    options = {"operation": first["operation"], "allow_downtime": True, "timeout": 40}
    failing_at_the_config_map(lab, space, lambda kubeconfig: call("k8s_recovery_journal", kubeconfig, **options))

    succeeded(reset(lab, space))

    assert state_of(db) == ("", {"golden"}, db.password)


@FULL
@BOTH
def test_a_reset_that_failed_can_be_aimed_at_another_checkpoint(lab, space, kind):
    recolour(lab, space, "gold")
    db = golden_database(lab, space, kind)
    db.write("second lesson")
    golden(lab, space, "second")
    db.write("demo")
    recolour(lab, space, "red")
    failing_at_the_config_map(lab, space, lambda kubeconfig: reset(lab, space, kubeconfig))

    result = succeeded(reset(lab, space, snapshot_name="golden"))

    assert state_of(db) == ("", {"golden"}, db.password)
    succeeded(roll_back(lab, result))
    assert state_of(db) == ("", {"demo"}, db.password)


def test_a_workload_with_an_autoscaler_does_not_stay_at_zero(lab, space):
    lab.deployment(space, "web", [])
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 3}
    lab.api.create(manifest("HorizontalPodAutoscaler", "web", space, "autoscaling/v2", spec=spec))
    golden(lab, space)
    lab.api.patch("deployment", "web", {"spec": {"replicas": 0}}, space)

    succeeded(reset(lab, space))

    assert lab.api.get("deployment", "web", space)["spec"]["replicas"] == 1


def test_a_bare_pod_that_has_ended_since_runs_again(lab, space):
    lab.pod(space, "shell", [])
    golden(lab, space)
    lab.finish_pod(space, "shell", 0)
    lab.api.wait_for("pod", "shell", space, "Succeeded")

    succeeded(reset(lab, space, timeout=10))

    assert lab.api.get("pod", "shell", space)["status"]["phase"] == "Running"


def test_a_suspended_job_that_the_demo_has_run_can_be_run_again(lab, space):
    lab.job(space, "load", [], wait=False, exit_code=0, extra={"spec": {"suspend": True}})
    golden(lab, space)
    lab.api.patch("job", "load", {"spec": {"suspend": False}}, space)
    lab.api.wait_for("job", "load", space, lambda job: job["status"].get("completionTime"))

    succeeded(reset(lab, space, timeout=10))

    job = lab.api.get("job", "load", space)
    assert (job["spec"]["suspend"], job["status"].get("succeeded")) == (True, None)


def test_the_disk_of_a_deleted_pvc_that_a_reset_has_kept_outlives_the_next(lab, space):
    db = golden_database(lab, space, "csi")
    db.write("demo")
    disk = lab.bound(space, "data-db-0").pv
    reinstall(db)
    succeeded(reset(lab, space))

    succeeded(reset(lab, space, keep_data=False))

    assert "demo" in (lab.disks.read(disk) or "")


@BOTH
def test_what_a_reset_has_kept_outlives_one_to_a_checkpoint_that_has_its_pvc(lab, space, kind):
    golden(lab, space, "first")
    db = golden_database(lab, space, kind)
    db.write("homework")
    first = succeeded(reset(lab, space, snapshot_name="first"))

    for _ in range(2):
        succeeded(reset(lab, space, snapshot_name="golden", keep_data=False))

    assert state_of(db) == ("", {"golden"}, db.password)
    succeeded(roll_back(lab, first))
    assert state_of(db) == ("", {"homework"}, db.password)


@BOTH
@pytest.mark.parametrize("is_reinstalled", [False, pytest.param(True, marks=FULL)])
def test_rollback_past_a_reset_that_kept_nothing(lab, space, kind, is_reinstalled):
    db = golden_database(lab, space, kind)
    db.write("demo")
    password = db.change_password()
    first = succeeded(reset(lab, space))
    if is_reinstalled:
        reinstall(db)
    succeeded(reset(lab, space, keep_data=False))
    db.write("later")

    undone = succeeded(roll_back(lab, first))

    assert state_of(db) == ("", {"demo"}, password)
    succeeded(roll_back(lab, undone))
    assert state_of(db)[:2] == ("", {"later"})


def test_a_job_that_the_demo_has_started_again_does_not_run_on_the_golden_data(lab, space):
    lab.job(space, "load", [], wait=False, exit_code=0)
    lab.api.wait_for("job", "load", space, lambda job: job["status"].get("completionTime"))
    golden(lab, space)
    lab.kubectl("delete", "job", "load", "-n", space)
    lab.job(space, "load", [])

    succeeded(reset(lab, space, timeout=10))

    assert lab.pods(space) == []


@BOTH
def test_rollback_does_not_take_a_disk_that_has_been_moved_to_another_pvc(lab, space, kind):
    db, other = golden_database(lab, space, kind), lab.namespace()
    db.write("demo")
    first = succeeded(reset(lab, space))
    db.write("moved")
    db.uninstall()
    succeeded(rebind(lab, claims=f"{space}/data-db-0", to_claim=f"{other}/kept", allow_downtime=True))
    mark = lab.mark()

    assert f"{other}/kept since" in refusal(roll_back(lab, first))

    assert [each for each in lab.writes(mark) if "leases" not in each.uri] == []
    assert "moved" in lab.content(other, "kept")


def test_a_pvc_that_was_made_again_on_another_node_goes_back_to_the_node_of_its_copy(lab, space):
    db = golden_database(lab, space, "hostpath")
    node = db.pods()[0]["spec"]["nodeName"]
    lab.kubectl("cordon", node)
    try:
        reinstall(db)
    finally:
        lab.kubectl("uncordon", node)
    db.write("demo")

    result = succeeded(reset(lab, space))

    assert state_of(db)[:2] == ("", {"golden"})
    succeeded(roll_back(lab, result))
    assert state_of(db)[:2] == ("", {"demo"})


def test_the_secrets_stay_for_an_older_static_pv_that_the_demo_has_used(lab, space):
    lab.volume(space, "nfs", policy="Retain", storage_class="pool")
    time.sleep(2)  # A PV's age is known only to a second.
    golden(lab, space)
    lab.api.create(manifest("Secret", "key", space, data={"password": encoded("of the demo")}))
    lab.api.create(manifest("PersistentVolumeClaim", "data", space, spec=claim_spec("pool", 1)))
    lab.api.wait_for("pvc", "data", space, "Bound")
    lab.kubectl("delete", "pvc", "data", "-n", space)

    succeeded(reset(lab, space, keep_data=False))

    assert {"password": encoded("of the demo")} in [each.get("data") for each in lab.api.list("secret", JOURNAL)]
