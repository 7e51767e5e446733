"""VolumeSnapshots in protect, before a repair, in restore and rebuild, and in diagnose."""

import json
import shlex

import pytest
from verdicts import assert_clears, assert_for_a_person, follow, found, hours_later

from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.csi import objects
from in_process import call, done
from lab import incidents, wait_until
from lab.snapshotter import CONTENT, HOLDS_CLAIM, SNAPSHOT
from lab.storage import claim_spec
from repairs import (
    JOURNAL,
    assert_healthy,
    assert_pod_sees,
    check_run_and_repeat,
    delete_claims,
    delete_volumes,
    open_records,
    rebind,
    refusal,
    sends,
    succeeded,
)

DAY = 86400
FULL = "code = ResourceExhausted desc = the pool is full"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(objects, "ERROR_SECONDS", 1)


def protect(lab, space, kubeconfig=None, **options):
    return call("cloud_disk_snapshot", kubeconfig or lab.kubeconfig, namespaces=space, **options)


def restore(lab, space, **options):
    return rebind(lab, namespaces=space, from_snapshot=True, snapshot_timeout=120, **options)


def notes(result):
    return " ".join(succeeded(result)["notes"])


def handle(claim):
    return claim.pv["spec"]["csi"]["volumeHandle"]


def stored(snapshots):
    return sorted(snapshots.stored().values())


def scaffolds(lab):
    every = [each for kind in ("pv", "pvc", SNAPSHOT, CONTENT) for each in lab.api.list(kind)]
    names = (each["spec"].get("claimRef", each["metadata"])["name"] for each in every)
    return [name for name in names if name.startswith("lifeboat-restore-")]


def erase_journal(lab):
    for record in lab.api.list("configmap", JOURNAL):
        lab.api.delete("configmap", record["metadata"]["name"], JOURNAL)


@pytest.mark.parametrize("disks", ["erased", "retained"])
def test_the_first_bytes_come_back_after_the_namespace_and_the_journal(lab, space, snapshots, disks):
    snapshots.add_class()
    claims = lab.statefulset(space, "db", replicas=2, storage_class=lab.storage_class(wait_for_consumer=True))
    succeeded(protect(lab, space, snapshot_name="Before Upgrade", retain=disks == "retained"))
    for claim in claims:
        lab.disks.write(claim.pv, "overwritten")
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    for claim in claims if disks == "erased" else ():
        lab.api.wait_gone("pv", claim.volume)
    erase_journal(lab)

    succeeded(restore(lab, space, snapshot_name="before upgrade"))

    assert_healthy(lab, claims)
    assert [lab.disks.read(claim.pv) for claim in claims] == [None if disks == "erased" else "overwritten"] * 2
    assert (scaffolds(lab), stored(snapshots)) == ([], sorted(claim.content for claim in claims))
    assert not succeeded(restore(lab, space, snapshot_name="before upgrade"))["changed"]


@pytest.mark.full
def test_the_playbooks_snapshot_and_restore_a_running_database(lab, space, snapshots):
    snapshots.add_class(default=True)
    [claim] = lab.statefulset(space, "db", replicas=1, storage_class=lab.storage_class(wait_for_consumer=True))
    lab.playbook("protect", lifeboat_namespaces=space, lifeboat_snapshot_name="good").succeeded()
    lab.disks.write(claim.pv, "damaged")

    variables = {"lifeboat_snapshot_name": "good", "lifeboat_allow_downtime": True}
    run = check_run_and_repeat(lab, "restore", lifeboat_namespaces=space, **variables)

    assert_healthy(lab, [claim], same_uid=True)
    assert_pod_sees(lab, space, "db", [claim.content])
    [keeper] = done(run.report, "keep_volume")
    assert (lab.disks.read(lab.api.get("pv", keeper)), scaffolds(lab)) == ("damaged", [])
    assert "only of a Bound PVC" in notes(protect(lab, space, snapshot_name="after"))
    options = {"operation": run.report["operation"], "allow_downtime": True}
    succeeded(call("k8s_recovery_journal", lab.kubeconfig, **options))
    assert (lab.content(space, claim.name), lab.api.get("pv", keeper)) == ("damaged", None)


def test_the_class_is_the_named_one_else_the_default_else_the_only_one(lab, space, snapshots):
    lab.claim(space, "data")

    def used(name, **options):
        [taken] = succeeded(protect(lab, space, snapshot_name=name, **options))["snapshots"]
        spec = lab.api.get(CONTENT, taken["id"])["spec"]
        assert spec["deletionPolicy"] == "Retain"
        return spec["volumeSnapshotClassName"]

    snapshots.add_class("ebs", default=True)
    assert "has no VolumeSnapshotClass" in refusal(protect(lab, space, snapshot_name="0"))
    assert snapshots.add_class(name="fast") == used("1")
    snapshots.add_class(name="cheap")
    assert "one of: cheap, fast" in refusal(protect(lab, space))
    assert "one of: cheap, fast" in refusal(protect(lab, space, snapshot_name="2"))
    assert snapshots.add_class(name="usual", default=True) == used("3")
    assert used("4", snapshot_class=" cheap ") == "cheap"
    assert "Did you mean cheap?" in refusal(protect(lab, space, snapshot_class="chaep"))
    assert len(stored(snapshots)) == 3


def test_a_class_spares_a_cloud_user_the_credentials(lab, space, snapshots):
    claim = lab.dynamic_claim(space, "data", lab.storage_class("ebs", cloud=False))
    options = {"snapshot_class": snapshots.add_class("ebs"), "snapshot_name": "good", "aws": {"profile": "none"}}
    assert succeeded(protect(lab, space, **options))["findings"] == []
    lab.disks.write(claim.pv, "damaged")
    assert succeeded(restore(lab, space, **options))["findings"] == []
    assert_healthy(lab, [claim], same_uid=True)


def test_a_repair_takes_its_snapshot_and_goes_on_where_the_pvc_is_terminating(lab, space, snapshots):
    snapshots.add_class()
    first, second = lab.claim(space, "first"), lab.claim(space, "second")
    lab.deployment(space, "db", second)
    delete_volumes(lab, [first])
    delete_claims(lab, [second])

    result = rebind(lab, namespaces=space, allow_downtime=True)

    assert f"{second.volume}. Kubernetes takes no VolumeSnapshot of a PVC that is Terminating" in notes(result)
    assert stored(snapshots) == [first.content]
    assert_healthy(lab, [first, second])
    delete_claims(lab, [second])
    named = rebind(lab, namespaces=space, allow_downtime=True, snapshot_name="before")
    assert "'before' was not taken" in refusal(named)
    assert_healthy(lab, [second])
    assert f"protect -e lifeboat_volumes={second.volume} -e lifeboat_snapshot_name=before" in refusal(named)


def test_a_move_is_not_refused_for_the_snapshot_that_its_chain_took(lab, space, snapshots):
    snapshots.add_class()
    claim = lab.claim(space, "data")
    snapshots.completes = False
    succeeded(protect(lab, space, wait=False))
    assert HOLDS_CLAIM in lab.api.get("pvc", "data", space)["metadata"]["finalizers"]

    with lab.proxy() as proxy:
        proxy.on(sends("POST", "/leases"), after=lambda _: setattr(snapshots, "completes", True))
        succeeded(rebind(lab, proxy.kubeconfig, claims=claim.ref, to_claim=f"{space}/moved"))

    assert (lab.content(space, "moved"), stored(snapshots)) == (claim.content, [claim.content])


def test_a_failed_snapshot_is_withdrawn_so_that_its_name_never_gets_later_data(lab, space, snapshots, impatient):
    snapshots.add_class()
    full, fine = lab.claim(space, "full"), lab.claim(space, "fine")
    snapshots.errors[handle(full)] = FULL

    assert "the pool is full" in refusal(protect(lab, space, snapshot_name="before"))

    wait_until(lambda: len(lab.api.list(CONTENT)) == len(lab.api.list(SNAPSHOT, space)) == 1, "it to be withdrawn")
    lab.api.wait_for("pvc", "full", space, lambda claim: HOLDS_CLAIM not in claim["metadata"]["finalizers"])
    assert stored(snapshots) == [fine.content]
    snapshots.errors.clear()
    again = succeeded(protect(lab, space, snapshot_name="before"))
    assert set(done(again, "snapshot")) == {full.volume, fine.volume}
    assert [checkpoint["name"] for checkpoint in again["checkpoints"]] == ["before"]


def test_a_controller_that_does_not_answer_is_named(lab, space, snapshots):
    snapshots.add_class()
    lab.claim(space, "data")
    with lab.paused("snapshot-controller"):
        assert "the snapshot controller has not answered" in refusal(protect(lab, space, timeout=2))
    assert lab.api.list(SNAPSHOT, space) == []


def test_a_content_that_was_left_on_delete_or_without_its_record_is_secured(lab, space, snapshots):
    snapshots.add_class()
    lab.claim(space, "data")
    [taken] = protect(lab, space)["snapshots"]
    for damage in ({"spec": {"deletionPolicy": "Delete"}}, {"metadata": {"annotations": None}}):
        lab.api.patch(CONTENT, taken["id"], damage)
        assert protect(lab, space, check=True)["changed"]
        assert [succeeded(protect(lab, space))["changed"] for _ in range(2)] == [True, False]
        content = lab.api.get(CONTENT, taken["id"])
        assert (content["spec"]["deletionPolicy"], objects.RECORD in content["metadata"]["annotations"]) == (
            "Retain",
            True,
        )


def test_a_record_counts_only_for_the_pvc_that_was_snapshotted(lab, space, snapshots):
    snapshots.add_class()
    lab.claim(space, "data")
    [taken] = protect(lab, space, snapshot_name="set")["snapshots"]
    text = lab.api.get(CONTENT, taken["id"])["metadata"]["annotations"][objects.RECORD]
    other = lab.namespace()
    lab.api.patch(CONTENT, taken["id"], {"metadata": {"annotations": {objects.RECORD: text.replace(space, other)}}})
    refusal(restore(lab, other, snapshot_name="set"))
    assert lab.api.list("pvc", other) == []


def test_a_restore_that_cannot_be_provisioned_changes_nothing(lab, space, snapshots, impatient):
    snapshots.add_class()
    storage_class = lab.storage_class()
    claim = lab.dynamic_claim(space, "data", storage_class)
    succeeded(protect(lab, space))
    assert "No node is in zone lab-z" in refusal(restore(lab, space, to_zone="lab-z"))
    lab.volume(f"{space}-spare", storage_class=storage_class)
    assert f"would bind the Available PersistentVolume {space}-spare" in refusal(restore(lab, space))
    lab.api.patch("pv", f"{space}-spare", {"spec": {"claimRef": {"namespace": "default", "name": "later"}}})
    snapshots.erase()

    assert "does not exist" in refusal(restore(lab, space))

    assert (handle(lab.bound(space, "data")), scaffolds(lab), open_records(lab)) == (handle(claim), [], [])
    lab.api.delete("storageclass", storage_class)
    assert f"Create the class {storage_class}" in refusal(restore(lab, space, check=True))


def test_another_tools_snapshot_is_restored_and_stays(lab, space, snapshots):
    claim = lab.dynamic_claim(space, "data")
    snapshots.snapshot(claim, "theirs", snapshots.add_class())
    lab.api.wait_for(SNAPSHOT, "theirs", space, lambda each: each.get("status", {}).get("readyToUse"))
    lab.disks.write(claim.pv, "damaged")

    assert [succeeded(restore(lab, space))["changed"] for _ in range(2)] == [True, False]

    assert_healthy(lab, [claim])
    assert stored(snapshots) == [claim.content]


@pytest.mark.full
def test_the_staged_incident_ends_with_its_command(lab, space, snapshots):
    _, playbook, *arguments = shlex.split(incidents.load("bad-migration").stage(lab, space))
    lab.playbook(playbook, args=arguments).succeeded()
    assert_pod_sees(lab, space, "db", stored(snapshots))


def test_rebuild_starts_from_a_named_set(lab, space, snapshots, tmp_path):
    snapshots.add_class()
    storage_class = lab.storage_class()
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": space}}
    metadata = {"name": "data", "namespace": space}
    pvc = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim_spec(storage_class)}
    (path := tmp_path / "app.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [namespace, pvc]})
    )
    claim = lab.dynamic_claim(space, "data", storage_class)
    succeeded(protect(lab, space, snapshot_name="golden"))
    lab.disks.write(claim.pv, "experiments")
    succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(path)], keep_data=False))

    runs = [call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], snapshot_name="golden") for _ in range(2)]

    assert [succeeded(run)["changed"] for run in runs] == [True, False]
    assert (lab.content(space, "data"), scaffolds(lab)) == (claim.content, [])


@pytest.mark.parametrize(("nights", "keep"), [(4, 2), pytest.param(30, 7, marks=pytest.mark.full)])
def test_retention_erases_the_stored_snapshots_and_spares_golden(lab, space, snapshots, nights, keep):
    snapshots.add_class(policy="Retain")
    claim = lab.claim(space, "data", content="golden")
    succeeded(protect(lab, space, snapshot_name="golden"))
    for night in range(nights):
        snapshots.age(DAY)
        lab.disks.write(claim.pv, f"night {night:02}")
        succeeded(protect(lab, space, keep_last=keep))
    assert stored(snapshots) == ["golden", *(f"night {night:02}" for night in range(nights - keep, nights))]
    assert len(lab.api.list(CONTENT)) == len(lab.api.list(SNAPSHOT, space)) == keep + 1


def test_the_last_snapshot_of_a_disk_that_nobody_can_check_goes_only_by_name(lab, space, snapshots):
    snapshots.add_class()
    claim = lab.claim(space, "data")
    [taken] = succeeded(protect(lab, space))["snapshots"]
    snapshots.age(2 * DAY)

    result = protect(lab, space, state="absent", older_than="1d")

    assert stored(snapshots) == [claim.content]
    assert "could not be checked" in notes(result)
    succeeded(protect(lab, space, state="absent", snapshot_name=taken["id"]))
    assert stored(snapshots) == []


@pytest.mark.follows("snapshot_failed")
def test_diagnose_gives_a_failed_snapshots_error_and_never_advice_that_erases_the_disk(lab, space, snapshots):
    claim = lab.claim(space, "data")
    snapshots.errors[handle(claim)] = FULL
    snapshot_class = snapshots.add_class()
    snapshots.snapshot(claim, "nightly", snapshot_class)
    follow(lab, found(lab, space, "snapshot_failed", "the pool is full"))
    assert_clears(lab, space)

    snapshots.snapshot(claim, "again", snapshot_class)
    found(lab, space, "snapshot_failed", "the pool is full")
    delete_claims(lab, [claim])
    for expected in ("lifeboat.k8s.protect", "delete volumesnapshot"):
        findings = call("k8s_recovery_info", lab.kubeconfig, namespaces=space)["findings"]
        [finding] = [each for each in findings if each["code"] == "snapshot_failed"]
        assert expected in " ".join(shlex.split(finding["next"]))
        follow(lab, finding)
    lab.api.wait_for("pv", claim.volume, until="Available")
    assert lab.disks.read(claim.pv) == claim.content


@pytest.mark.follows("snapshot_stuck")
def test_diagnose_reports_a_snapshot_that_nobody_takes_and_one_that_will_not_go(lab, space, snapshots, monkeypatch):
    claim = lab.claim(space, "data")
    with lab.paused("snapshot-controller"):
        snapshots.snapshot(claim, "nightly", snapshots.add_class())
        assert_clears(lab, space)
        hours_later(monkeypatch)
        assert_for_a_person(found(lab, space, "snapshot_stuck", "has not answered"), "Start the snapshot controller")
    assert_clears(lab, space)

    source = {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "nightly"}
    spec = claim_spec(lab.storage_class(wait_for_consumer=True)) | {"dataSource": source}
    lab.api.create(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "copy"}, "spec": spec}, space
    )
    lab.api.delete(SNAPSHOT, "nightly", space)
    follow(lab, found(lab, space, "snapshot_stuck", "held for the Pending PVC copy"))
    assert_clears(lab, space)
