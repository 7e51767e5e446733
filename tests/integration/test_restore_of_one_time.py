"""restore, and recover where it gives a PVC another disk: a pod's disks and Secrets are all of one time."""

import base64
import shlex
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from secrecy import LOUD, assert_unseen

from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.csi import objects
from in_process import call, done
from lab import examples
from lab.applications import encoded
from lab.clock import HOUR, NIGHT
from lab.database import Database
from repairs import open_records, rebind, refusal, sends, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")
TWO = ("data", "wal")


def protect(lab, space, **options):
    options = options if "claims" in options else {"namespaces": space, **options}
    return succeeded(call("cloud_disk_snapshot", lab.kubeconfig, retain=True, **options))


def restore(lab, space=None, kubeconfig=None, **options):
    options = {"allow_downtime": True, "namespaces": space, "timeout": 40} | options
    return rebind(lab, kubeconfig, from_snapshot=True, **options)


def roll_back(lab, operation):
    return call("k8s_recovery_journal", lab.kubeconfig, operation=operation, allow_downtime=True, timeout=40)


def follow(lab, result):
    """Run the command that the first refusal gives."""
    _, playbook, *words = shlex.split(result["refusals"][0]["next"])
    options = dict(word.removeprefix("lifeboat_").split("=", 1) for word in words if word != "-e")
    return rebind(lab, from_snapshot=playbook.endswith("restore"), **options)


def monday_and_friday(lab, space, **options):
    """A database with a checkpoint of Monday, and new data under a new password. Returns it, and Monday's password."""
    db = Database(lab, space, "gce", **options).install()
    db.write("Monday")
    protect(lab, space)
    lab.pass_time(NIGHT)
    monday = db.password
    db.write("Friday")
    db.change_password()
    return db, monday


def assert_runs_on(db, write, password):
    assert (db.writes(), db.secret() == password, db.why_not_ready(), db.why_no_restart()) == ({write}, True, "", "")


def volume_of(lab, space, claim):
    return lab.api.get("pvc", claim, space)["spec"]["volumeName"]


def notes(result):
    return " ".join(result["notes"])


def test_the_password_goes_back_with_the_disks_and_forward_again_and_is_never_shown(lab, space):
    db, monday = monday_and_friday(lab, space, disks=TWO)
    variables = {"lifeboat_namespaces": space, "lifeboat_allow_downtime": True, "lifeboat_timeout": 30, "args": LOUD}

    check = lab.playbook("restore", check=True, **variables).succeeded()
    assert lab.writes(check) == []
    run = lab.playbook("restore", lifeboat_expect_plan=check.report["plan_id"], **variables).succeeded()

    assert_runs_on(db, "Monday", monday)
    assert "hours ago" in notes(check.report)
    assert "not taken at one instant" in notes(check.report)
    back = {"lifeboat_operation": run.report["operation"], "lifeboat_allow_downtime": True}
    undone = lab.playbook("rollback", args=LOUD, **back).succeeded()
    assert_runs_on(db, "Friday", db.password)
    # One before the disks are replaced, and one with the new disks.
    assert done(run.report, "checkpoint") == [space, space]
    assert space in done(undone.report, "checkpoint")
    assert_unseen(lab, [monday, db.password], check, run, undone)


def test_rollback_takes_the_password_forward_whoever_has_put_it_back(lab, space):
    db, monday = monday_and_friday(lab, space)
    restored = succeeded(restore(lab, space, verify=False))
    lab.api.patch("secret", "db", {"data": {"password": encoded(monday)}}, space)
    assert_runs_on(db, "Monday", monday)

    undone = roll_back(lab, restored["operation"])

    assert_runs_on(db, "Friday", db.password)
    succeeded(undone)


@pytest.mark.parametrize("fate", ["immutable", "deleted"])
def test_a_secret_that_cannot_be_patched_is_created_again(lab, space, fate):
    db, monday = monday_and_friday(lab, space)
    if fate == "deleted":
        lab.api.delete("secret", "db", space)
    else:
        lab.api.patch("secret", "db", {"immutable": True}, space)

    succeeded(restore(lab, space))

    assert_runs_on(db, "Monday", monday)
    assert lab.api.get("secret", "db", space).get("immutable", False) is (fate == "immutable")


def certificate(days):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name([]), datetime.now(UTC)
    built = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(90), now + timedelta(days))
    return built.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def test_only_the_secrets_that_open_its_data_go_back(lab, space):
    def put(time, pem):
        secrets = {name: ("Opaque", {"key": time}) for name in ("mounted", "projected", "env", "of-pv", "unused")}
        secrets["mixed"] = "Opaque", {"key": time, "ca.crt": pem}
        secrets["tls"] = "kubernetes.io/tls", {"tls.crt": time, "tls.key": time}
        secrets["pull"] = "kubernetes.io/dockerconfigjson", {".dockerconfigjson": f'{{"{time}": 1}}'}
        for name, (kind, values) in secrets.items():
            data = {key: encoded(value) for key, value in values.items()}
            lab.api.apply(examples.manifest("Secret", name, space, type=kind, data=data), manager="kubectl")
        lab.api.patch("secret", "of-pv", {"immutable": time == "Friday"}, space)

    def values(name):
        return {base64.b64decode(each).decode() for each in lab.api.get("secret", name, space)["data"].values()}

    put("Monday", certificate(-1))
    named = {"spec": {"csi": {"nodeStageSecretRef": {"namespace": space, "name": "of-pv"}}}}
    lab.claim(space, "data", "gce", extra=named)
    volumes = [
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        *({"name": name, "secret": {"secretName": name}} for name in ("mounted", "mixed", "tls")),
        {"name": "projected", "projected": {"sources": [{"secret": {"name": "projected"}}]}},
    ]
    container = {"name": "main", "image": "app", "envFrom": [{"secretRef": {"name": "env"}}]}
    pod = {"containers": [container], "volumes": volumes, "imagePullSecrets": [{"name": "pull"}]}
    template = {"metadata": {"labels": {"app": "app"}}, "spec": pod}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "app"}}, "template": template}
    lab.api.create(examples.manifest("Deployment", "app", space, "apps/v1", spec=spec), space)
    protect(lab, space)
    put("Friday", renewed := certificate(90))

    result = succeeded(restore(lab, space))

    assert [values(name) for name in ("mounted", "projected", "env", "of-pv")] == [{"Monday"}] * 4
    assert [values(name) for name in ("unused", "tls", "pull")] == [{"Friday"}, {"Friday"}, {'{"Friday": 1}'}]
    assert values("mixed") == {"Monday", renewed}
    assert all(said in notes(result) for said in ("a pull secret", "a TLS certificate", "have expired"))


def test_a_secret_that_another_replica_needs_takes_that_replica_along(lab, space):
    db, monday = monday_and_friday(lab, space, replicas=2)

    alone = restore(lab, claims=f"{space}/data-db-1")

    assert "also goes with data-db-0" in refusal(alone)
    assert_runs_on(db, "Friday", db.password)
    succeeded(follow(lab, alone))
    assert_runs_on(db, "Monday", monday)


def test_the_newest_whole_checkpoint_serves_and_before_goes_further_back(lab, space):
    db = Database(lab, space, "gce", disks=TWO).install()
    for day in ("Sunday", "Monday"):
        db.write(day)
        protect(lab, space)
        lab.pass_time(NIGHT)
    db.write("Thursday")
    lab.clouds.gcp.inject("create_snapshot", "quota", times=None, match=volume_of(lab, space, "wal-db-0"))
    refusal(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space))

    succeeded(restore(lab, space))
    assert_runs_on(db, "Monday", db.password)

    succeeded(restore(lab, space, before="36h"))
    assert_runs_on(db, "Sunday", db.password)


def test_a_pod_with_a_disk_that_the_checkpoint_lacks_is_left_as_it_is(lab, space):
    db, other = Database(lab, space, "gce").install(), Database(lab, space, "gce", name="other").install()
    other.write("Monday")
    protect(lab, space, snapshot_name="monday")
    db.add_disk("wal")
    db.write("Friday")
    other.write("Friday")

    result = restore(lab, space, snapshot_name="monday")

    assert_runs_on(db, "Friday", db.password)
    assert_runs_on(other, "Monday", other.password)
    assert "together or not at all" in refusal(result)


@pytest.mark.parametrize("by", ["claim", "snapshot's ID"])
def test_naming_one_disk_of_a_pod_is_refused_with_the_command_for_all(lab, space, by):
    db = Database(lab, space, "gce", disks=TWO).install()
    db.write("Monday")
    [taken] = [each["id"] for each in protect(lab, space)["snapshots"] if "/data-" in each["claim"]]
    db.write("Friday")

    result = restore(lab, claims=f"{space}/data-db-0", snapshot_name="" if by == "claim" else taken)

    assert_runs_on(db, "Friday", db.password)
    succeeded(follow(lab, result))
    assert_runs_on(db, "Monday", db.password)


def test_a_missing_disk_takes_the_other_disk_and_the_password_back_with_it(lab, space):
    db, monday = monday_and_friday(lab, space, disks=TWO)
    lost = volume_of(lab, space, "data-db-0")
    lab.disks.delete(lab.api.get("pv", lost))
    consent = {"allow_restore": True, "allow_downtime": True, "timeout": 30}

    assert f"{space}/wal-db-0" in refusal(rebind(lab, volumes=lost, **consent))
    succeeded(rebind(lab, namespaces=space, **consent))

    assert_runs_on(db, "Monday", monday)


@pytest.mark.parametrize(("failing", "then"), [("data", "restore"), ("wal", "restore"), ("wal", "rollback")])
def test_a_failure_on_one_disk_starts_no_pod_on_a_mix(lab, space, failing, then):
    db, monday = monday_and_friday(lab, space, disks=TWO)
    with lab.proxy() as proxy:
        proxy.answer(sends("DELETE", f"/persistentvolumes/{volume_of(lab, space, f'{failing}-db-0')}"), 422, times=99)
        failed = restore(lab, space, proxy.kubeconfig, verify=False)

    if failing == "data":  # It is the first, so all can be called off.
        assert_runs_on(db, "Friday", db.password)
    else:
        assert "It stays stopped" in refusal(failed)
        assert lab.api.get("statefulset", "db", space)["spec"]["replicas"] == 0
        lab.pass_time(NIGHT)
    if then == "rollback":
        succeeded(roll_back(lab, failed["operation"]))
        assert_runs_on(db, "Friday", db.password)
    else:
        succeeded(restore(lab, space))
        assert_runs_on(db, "Monday", monday)
    assert open_records(lab) == []


def test_the_same_restore_changes_nothing_at_first_and_is_refused_later(lab, space):
    db = Database(lab, space, "gce").install()
    db.write("Monday")
    protect(lab, space)
    lab.pass_time(NIGHT)
    db.write("damage")
    succeeded(restore(lab, space))
    db.write("new damage")

    again = succeeded(restore(lab, space))
    lab.pass_time(HOUR)
    later = restore(lab, space)

    assert (again["changed"], db.writes()) == (False, {"new damage"})
    assert "60 minutes ago" in refusal(later)
    assert "was restored from" in again["notes"][0]
    succeeded(follow(lab, later))
    assert_runs_on(db, "Monday", db.password)


@pytest.mark.parametrize("disks", [("data",), TWO], ids=["one disk", "two disks"])
def test_an_earlier_disk_comes_back_with_its_own_password(lab, space, disks):
    db = Database(lab, space, "gce", disks=disks).install()
    db.write("first installation")
    protect(lab, space)
    first, old = db.password, [volume_of(lab, space, claim) for claim in db.claims().values()]
    db.uninstall()
    db.password = "that-of-the-second-one"
    db.install().write("second installation")
    lab.pass_time(NIGHT)
    protect(lab, space)

    result = rebind(lab, volumes=old[0], allow_replace=True, allow_downtime=True, timeout=30)
    if len(disks) > 1:
        assert_runs_on(db, "second installation", db.password)
        result = follow(lab, result)

    assert_runs_on(db, "first installation", first)
    undone = succeeded(roll_back(lab, succeeded(result)["operation"]))
    assert [each["use"] for each in undone["checkpoints"]] == ["read", "written"]
    assert undone["checkpoints"][0]["id"] == result["checkpoints"][-1]["id"]
    assert_runs_on(db, "second installation", db.password)


def test_an_earlier_disk_that_no_checkpoint_has_does_not_come_back_beside_a_later_one(lab, space):
    db = Database(lab, space, "gce").install()
    db.add_disk("wal")
    lab.volume(
        old := f"{space}-old", "gce", policy="Retain", reserved_for=(space, "data-db-0"), storage_class=db.storage_class
    )
    asked = {"volumes": old, "allow_replace": True, "allow_downtime": True, "check": True}

    assert "wal-db-0, which is newer than the earlier disk" in refusal(rebind(lab, **asked))
    succeeded(rebind(lab, force=True, **asked))


def test_it_says_so_if_the_secrets_of_an_earlier_disk_are_unknown(lab, space):
    db = Database(lab, space, "gce").install()
    lab.volume(
        old := f"{space}-old", "gce", policy="Retain", reserved_for=(space, "data-db-0"), storage_class=db.storage_class
    )

    result = succeeded(rebind(lab, volumes=old, allow_replace=True, allow_downtime=True, check=True))

    assert "are unknown, since no checkpoint has that data" in notes(result)


def test_another_clusters_snapshots_are_not_taken_for_ones_own(lab, space, new_lab):
    production = new_lab()
    production.share_clouds(lab.clouds)
    production.api.create(examples.manifest("Namespace", space))
    for name in ("data", "customers"):
        production.claim(space, name, "gce", content=f"{name} of production", volume=f"production-{name}")
    protect(production, space, snapshot_name="nightly")
    own = lab.claim(space, "data", "gce", content="of staging")

    before_its_own = restore(lab, space, snapshot_name="nightly")
    assert (lab.content(space, "data"), lab.api.get("pvc", "customers", space)) == ("of staging", None)
    assert "of cluster" in refusal(before_its_own)

    protect(lab, space, snapshot_name="nightly")
    lab.disks.write(own.pv, "damaged")
    succeeded(restore(lab, space, snapshot_name="nightly"))
    assert (lab.content(space, "data"), lab.api.get("pvc", "customers", space)) == ("of staging", None)


def test_a_driver_that_restores_only_at_the_snapshots_size_enlarges_the_disk_afterwards(lab, space, monkeypatch):
    monkeypatch.setattr(objects, "ERROR_SECONDS", 1)
    lab.snapshotter.add_class()
    lab.snapshotter.restores_only_at_its_size = True
    db = Database(lab, space, storage_class=lab.storage_class(extra={"allowVolumeExpansion": True})).install()
    db.write("Monday")
    protect(lab, space)
    succeeded(call("pvc_grow", lab.kubeconfig, namespaces=space, size="5Gi"))
    db.write("Friday")

    result = succeeded(restore(lab, space))

    assert_runs_on(db, "Monday", db.password)
    volume = lab.api.get("pv", volume_of(lab, space, "data-db-0"))
    assert (volume["spec"]["capacity"]["storage"], lab.disks.size(volume)) == ("5Gi", 5 * 2**30)
    assert "enlarged afterwards" in notes(result)
