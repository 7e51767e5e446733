"""cloud_disk_snapshot and cloud_disk_restore, on the real control plane and the cloud simulators."""

import json

import pytest
import yaml

from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.entry import Entry
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.journal import Journal
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.client import Client
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.connection import Connection
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.transport import Transport
from in_process import call, done
from lab.clouds.builder import cloud_claim

SNAPSHOT, RESTORE = "cloud_disk_snapshot", "cloud_disk_restore"


@pytest.fixture
def clouds(lab, space, monkeypatch):
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)
    lab.clouds.azure.retry_after = 0
    for cloud in lab.clouds:
        cloud.rate_limits = False
    return lab.clouds


@pytest.fixture
def run(lab, clouds):
    return lambda module, **options: call(module, lab.kubeconfig, **options)


def stage(lab, cloud, space, name, **options):
    return cloud_claim(lab, cloud, space, name, pod=False, **options)


def task(module, register, **options):
    return {f"lifeboat.k8s.{module}": options, "register": register}


def policy(lab, volume):
    return lab.api.get("pv", volume)["spec"]["persistentVolumeReclaimPolicy"]


def remove(lab, claim):
    """Delete a claim and its volume, whose policy Delete takes the disk along."""
    lab.api.delete("pvc", claim.name, claim.namespace)
    lab.api.wait_gone("pv", claim.volume)


def test_snapshot_and_restore_on_three_clouds_through_ansible(lab, space, clouds):
    staged = {cloud.name: stage(lab, cloud, space, cloud.name) for cloud in clouds}
    env = clouds.env
    credentials = {
        "aws": {"access_key": env["AWS_ACCESS_KEY_ID"], "secret_key": env["AWS_SECRET_ACCESS_KEY"]},
        "gcp": {"access_token": env["GCP_ACCESS_TOKEN"]},
        "azure": {"secret": env["AZURE_SECRET"]},
    }
    options = {"namespaces": [space], "snapshot_name": "Before Upgrade", **credentials}
    secrets = ("AWS_SECRET_ACCESS_KEY", "GCP_ACCESS_TOKEN", "AZURE_SECRET")
    tasks = [task(SNAPSHOT, "taken", retain=True, **options), task(RESTORE, "restored", **options)]
    played = lab.tasks(tasks, env=dict.fromkeys(secrets), args=["-vvvv"]).succeeded()

    assert sorted((s["claim"], s["state"]) for s in played["taken"]["snapshots"]) == [
        (f"{space}/{name}", "ready") for name in sorted(staged)
    ]
    assert sorted(disk["cloud"] for disk in played["restored"]["disks"]) == sorted(staged)
    for disk in played["restored"]["disks"]:
        cloud, old = clouds[disk["cloud"]], staged[disk["cloud"]]
        assert cloud.disk(disk["id"]).content == cloud.disk(old.disk).content == old.claim.content
        assert cloud.locate(disk["volume_manifest"]) == disk["id"] != old.disk.id
        assert policy(lab, old.claim.volume) == "Retain"
    stored = json.dumps(
        [lab.api.list("configmaps", "lifeboat-system"), [s.raw for c in clouds for s in c.snapshots()]], default=str
    )
    assert [name for name in secrets if env[name] in played.stdout + stored] == []

    writes = [len(cloud.writes) for cloud in clouds]
    again = [call(SNAPSHOT, lab.kubeconfig, retain=True, **options), call(RESTORE, lab.kubeconfig, **options)]
    assert [(result["succeeded"], result["changed"]) for result in again] == [(True, False)] * 2
    assert [len(cloud.writes) for cloud in clouds] == writes


def test_the_roles_need_no_cluster_for_named_disks(lab, clouds, tmp_path):
    disk = clouds.aws.create_disk(content="rows")
    playbook = tmp_path / "roles.yml"
    roles = [f"lifeboat.k8s.{role}" for role in (SNAPSHOT, SNAPSHOT, RESTORE)]
    tasks = [{"ansible.builtin.include_role": {"name": role}} for role in roles]
    playbook.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    env = {"KUBECONFIG": tmp_path / "absent"}
    played = lab.playbook(playbook, env=env, lifeboat_disks=f" {disk.id},\n", lifeboat_snapshot_name="").succeeded()
    assert played.changed == 2
    assert len(clouds.aws.snapshots()) == 1
    assert [each.content for each in clouds.aws.disks()] == ["rows", "rows"]
    assert lab.requests(played) == []


def test_check_mode_shows_the_plan_and_writes_nothing(lab, space, clouds, run):
    staged = stage(lab, clouds.aws, space, "data")
    run(SNAPSHOT, namespaces=[space], snapshot_name="old")
    writes = len(clouds.aws.writes)
    played = lab.tasks(
        [task(SNAPSHOT, "new", namespaces=[space], snapshot_name="new", retain=True)], check=True, diff=True
    )
    assert [(a["action"], a["status"]) for a in played.succeeded()["new"]["actions"]] == [
        ("retain", "planned"),
        ("checkpoint", "planned"),
        ("snapshot", "planned"),
        ("name_checkpoint", "planned"),
    ]
    assert f"Snapshot disk {staged.disk.id}" in played.stdout
    for module, options in ((SNAPSHOT, {"state": "absent"}), (RESTORE, {})):
        planned = run(module, check=True, namespaces=[space], snapshot_name="old", **options)
        assert {action["status"] for action in planned["actions"]} == {"planned"}
    assert (len(clouds.aws.writes), lab.writes(played)) == (writes, [])


def test_each_bad_disk_is_named_and_the_others_go_on(lab, space, clouds, run):
    aws = clouds.aws
    good, quota, failing, gone = (stage(lab, aws, space, name) for name in ("good", "quota", "failing", "gone"))
    aws.inject("create_snapshot", "quota", times=None, match=quota.disk.id)
    aws.inject("create_snapshot", "fail", match=failing.disk.id)
    aws.delete_disk(gone.disk)
    intact = clouds.gcp.create_disk()
    sources = {
        "malformed": {"csi": {"driver": clouds.gcp.driver, "volumeHandle": intact.id.split("/", 2)[2]}},
        "unmanaged": {"azureDisk": {"diskName": "x", "diskURI": "https://127.0.0.1/vhds/x.vhd", "kind": "Shared"}},
    }
    for name, source in sources.items():
        spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], **source}
        spec |= {"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"namespace": space, "name": name}}
        lab.api.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})

    result = run(SNAPSHOT, namespaces=[space], retain=True)

    assert not result["succeeded"]
    assert [snapshot["disk"] for snapshot in result["snapshots"]] == [good.disk.id]
    failures = [action for action in result["actions"] if action["status"] == "failed"]
    causes = {item["name"]: item["detail"] for item in failures + result["refusals"]}
    expected = {
        quota.claim.volume: "LimitExceeded",
        failing.claim.volume: f"of disk {failing.disk.id} failed",
        gone.claim.volume: f"AWS has no disk {gone.disk.id}",
        "malformed": f"its whole handle is {intact.id}",
        "unmanaged": "unmanaged Azure disk",
    }
    assert causes.keys() == expected.keys()
    for volume, cause in expected.items():
        assert cause in causes[volume]
        assert policy(lab, volume) == "Retain"
    codes = {finding["name"]: finding["code"] for finding in result["findings"]}
    assert codes == {gone.claim.volume: "disk_missing", "malformed": "disk_unknown", "unmanaged": "disk_unknown"}


def test_retain_happens_without_cloud_access(lab, space, clouds, run):
    first, second = (stage(lab, clouds.aws, space, name).claim for name in ("first", "second"))
    offline = run(SNAPSHOT, claims=[first.ref], retain=True, cloud=False)
    assert (offline["succeeded"], clouds.aws.requests) == (True, [])
    denied = run(SNAPSHOT, claims=[second.ref], retain=True, aws={"access_key": "a", "secret_key": "wrong-secret"})
    assert "AuthFailure" in denied["msg"]
    assert [finding["code"] for finding in denied["findings"]] == ["disk_unknown"]
    assert [policy(lab, claim.volume) for claim in (first, second)] == ["Retain"] * 2


def test_a_missing_disk_is_reported_with_what_is_left(lab, space, clouds, run):
    aws = clouds.aws
    binned, copied, lost = (stage(lab, aws, space, name, form="in-tree") for name in ("binned", "copied", "lost"))
    aws.create_snapshot(binned.disk)
    foreign = aws.create_snapshot(copied.disk, "nightly")
    for staged in (binned, copied, lost):
        aws.delete_disk(staged.disk, recycle=staged is binned)

    found = {finding["name"]: finding for finding in run(SNAPSHOT, namespaces=[space])["findings"]}
    assert {finding["code"] for finding in found.values()} == {"disk_missing"}
    assert found[binned.claim.volume]["data"]["recycle_bin"]
    assert foreign.id in found[copied.claim.volume]["detail"]
    assert "lifeboat_allow_restore=true" in found[copied.claim.volume]["next"]
    assert "It has no snapshot" in found[lost.claim.volume]["detail"]
    assert "The choices left" in found[lost.claim.volume]["detail"]

    result = run(RESTORE, namespaces=[space], missing_only=True)
    assert done(result, "undelete_disk") == [binned.claim.volume]
    assert lab.content(space, "binned") == binned.claim.content
    assert [aws.disk(disk["id"]).content for disk in result["disks"]] == [copied.claim.content]
    assert [refusal["name"] for refusal in result["refusals"]] == [lost.claim.volume]
    assert not run(RESTORE, namespaces=[space], missing_only=True)["changed"]


def test_the_record_rebuilds_a_claim_that_is_wholly_gone(lab, space, clouds, run):
    staged = stage(lab, clouds.gcp, space, "data")
    run(SNAPSHOT, namespaces=[space])
    remove(lab, staged.claim)
    assert clouds.gcp.disks() == []
    assert [s["claim"] for s in run(SNAPSHOT, namespaces=[space], state="list")["snapshots"]] == [staged.claim.ref]

    [disk] = run(RESTORE, claims=[staged.claim.ref], to_zone=clouds.gcp.zones[1])["disks"]
    lab.api.create(disk["volume_manifest"])
    lab.api.create(disk["claim_manifest"], space)
    assert lab.bound(space, "data").content == staged.claim.content
    assert disk["zones"] == [clouds.gcp.zones[1]]


def test_snapshots_of_a_claim_that_is_gone_are_deleted_once(lab, space, clouds, run):
    claim = stage(lab, clouds.aws, space, "data").claim
    run(SNAPSHOT, claims=[claim.ref], snapshot_name="last")
    remove(lab, claim)
    results = [run(SNAPSHOT, claims=[claim.ref], snapshot_name="last", state="absent") for _ in range(2)]
    assert [(result["succeeded"], result["changed"]) for result in results] == [(True, True), (True, False)]
    assert clouds.aws.snapshots() == []


def test_deleting_touches_only_our_matching_snapshots_of_the_selection(lab, space, clouds, run):
    azure = clouds.azure
    mine, other = (stage(lab, azure, space, name) for name in ("mine", "other"))
    foreign = azure.create_snapshot(mine.disk, "theirs")
    old = {s["claim"]: s["id"] for s in run(SNAPSHOT, namespaces=[space])["snapshots"]}
    named = [s["id"] for s in run(SNAPSHOT, namespaces=[space], snapshot_name="new")["snapshots"]]
    for snapshot in (foreign.id, *old.values(), *named):
        azure.age_snapshot(snapshot, 31 * 86400)
    selection = {"claims": [mine.claim.ref]}
    assert len(run(SNAPSHOT, state="list", **selection)["snapshots"]) == 3

    by_age = run(SNAPSHOT, state="absent", older_than="30d", **selection)
    assert not by_age["changed"]
    assert f"{other.claim.ref}, which is not selected" in " ".join(by_age["notes"])
    assert done(run(SNAPSHOT, state="absent", snapshot_name=old[mine.claim.ref], **selection)) == [old[mine.claim.ref]]
    assert "not made by lifeboat" in run(SNAPSHOT, state="absent", snapshot_name="theirs", **selection)["msg"]
    assert not run(SNAPSHOT, state="absent", snapshot_name=old[other.claim.ref], **selection)["changed"]
    assert len(done(run(SNAPSHOT, state="absent", snapshot_name="NEW", **selection))) == 1
    assert (len(azure.snapshots(mine.disk)), len(azure.snapshots(other.disk))) == (1, 2)


@pytest.mark.parametrize("name", ["aws", *(pytest.param(n, marks=pytest.mark.full) for n in ("gcp", "azure"))])
def test_age_alone_spares_what_is_still_needed_and_deleting_honours_the_approval(lab, space, clouds, run, name):
    cloud, taken = clouds[name], {}
    live, lost = (stage(lab, cloud, space, claim) for claim in ("live", "lost"))
    for label, days in (("older", 50), ("newer", 40)):
        for each in (live, lost):
            [snapshot] = run(SNAPSHOT, claims=[each.claim.ref])["snapshots"]
            cloud.age_snapshot(snapshot["id"], days * 86400)
            taken[snapshot["claim"].partition("/")[2], label] = snapshot["id"]
    cloud.delete_disk(lost.disk)
    journal = Journal(Client(Transport(Connection({"kubeconfig": str(lab.kubeconfig)}))), "lifeboat-system", "", {})
    journal.save([restore := Entry("rebind", (), {"wishes": {"snapshot": taken["live", "older"]}})])
    expire = {"namespaces": [space], "state": "absent", "older_than": "30d"}

    stale = run(SNAPSHOT, expect_plan="0123456789abcdef", **expire)
    result = run(SNAPSHOT, expect_plan=run(SNAPSHOT, check=True, **expire)["plan_id"], **expire)
    journal.close([restore])

    assert (stale["changed"], "lifeboat_expect_plan" in stale["msg"]) == (False, True)
    expired = {taken["live", "newer"], taken["lost", "older"]}
    assert set(done(result, "delete_snapshot")) == {s["id"] for s in result["snapshots"]} == expired
    assert all(words in " ".join(result["notes"]) for words in ("which is missing", journal.operation.id))
    assert done(run(SNAPSHOT, snapshot_name=taken["lost", "newer"], **expire)) == [taken["lost", "newer"]]


def test_one_snapshots_id_never_serves_several_claims(lab, space, clouds, run):
    first, second = (stage(lab, clouds.aws, space, name) for name in ("first", "second"))
    [snapshot] = run(SNAPSHOT, claims=[first.claim.ref])["snapshots"]
    result = run(RESTORE, namespaces=[space], snapshot_name=snapshot["id"])
    assert done(result) == [first.claim.volume]
    assert [refusal["name"] for refusal in result["refusals"]] == [second.claim.volume]


def test_not_waiting_returns_once_the_content_is_fixed(clouds, run):
    disk = clouds.gcp.create_disk()
    clouds.gcp.hold()
    [snapshot] = run(SNAPSHOT, disks=[disk.id], wait=False)["snapshots"]
    assert (snapshot["state"], snapshot["reused"]) == ("captured", False)
    late = run(SNAPSHOT, disks=[disk.id], snapshot_timeout=1)
    assert "is not complete" in late["msg"]
    assert (late["changed"], len(clouds.gcp.snapshots())) == (False, 1)


def test_bad_input_is_refused_with_its_remedy(lab, space, clouds, run):
    claim = stage(lab, clouds.aws, space, "data").claim
    run(SNAPSHOT, claims=[claim.ref], snapshot_name="nightly")
    writes = len(clouds.aws.writes)
    chosen = {"claims": [claim.ref]}
    cases = [
        (SNAPSHOT, {}, "Nothing is selected"),
        (SNAPSHOT, {"disks": ["my-disk"]}, "is not a disk's ID"),
        (SNAPSHOT, {"disks": ["vol-1234abcd"], **chosen}, "not both"),
        (SNAPSHOT, {"state": "absent", **chosen}, "Say which snapshots"),
        (SNAPSHOT, {"state": "absent", "snapshot_name": "nightly"}, "Nothing is selected"),
        (SNAPSHOT, {"state": "absent", "older_than": "30", **chosen}, "with a unit"),
        (SNAPSHOT, {"state": "list", "claims": [f"{space}/dta"]}, "Did you mean"),
        (SNAPSHOT, {"snapshot_name": "x" * 200, **chosen}, "at most 128"),
        (SNAPSHOT, {"snapshot_reuse_minutes": -1, **chosen}, "use 0"),
        (RESTORE, {}, "Select claims"),
        (RESTORE, {"claims": [f"{space}/dta"]}, "Did you mean"),
        (RESTORE, {"snapshot_name": "nigthly", **chosen}, "Did you mean nightly?"),
        (RESTORE, {"snapshot_name": "snap-0123456789abcdef0"}, "There is no snapshot"),
        (RESTORE, {"to_zone": "eu-west-1a", **chosen}, "is not a zone of us-east-1"),
    ]
    for module, options, expected in cases:
        result = run(module, **options)
        assert expected in result.get("msg", ""), (module, options)
    assert len(clouds.aws.writes) == writes


def test_an_eks_context_tells_that_the_credentials_are_for_another_account(lab, space, clouds, tmp_path):
    staged = stage(lab, clouds.aws, space, "data")
    clouds.aws.delete_disk(staged.disk)
    config = yaml.safe_load(lab.kubeconfig.read_text())
    for account, code in (("999999999999", "disk_unknown"), (clouds.aws.account, "disk_missing")):
        config["current-context"] = config["contexts"][0]["name"] = f"arn:aws:eks:us-east-1:{account}:cluster/shop"
        (tmp_path / "config").write_text(json.dumps(config))
        [finding] = call(SNAPSHOT, tmp_path / "config", namespaces=[space])["findings"]
        assert (finding["code"], account in finding["detail"]) == (code, True)


def test_an_in_tree_google_disk_is_sought_in_the_nodes_project(lab, space, clouds, run, monkeypatch):
    staged = stage(lab, clouds.gcp, space, "data", form="in-tree")
    provider_id = f"gce://{clouds.gcp.project}/{clouds.gcp.zones[0]}/gke-node"
    lab.api.create(
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "gke"}, "spec": {"providerID": provider_id}}
    )
    monkeypatch.setenv("GCP_PROJECT", "the-credentials-own-project")
    assert [snapshot["disk"] for snapshot in run(SNAPSHOT, namespaces=[space])["snapshots"]] == [staged.disk.id]


def test_two_volumes_on_one_disk_get_one_snapshot(lab, space, clouds, run):
    staged = stage(lab, clouds.aws, space, "data")
    lab.api.create(clouds.aws.pv(staged.disk, "twin", "in-tree"))
    result = run(SNAPSHOT, volumes=["twin", staged.claim.volume], snapshot_reuse_minutes=0)
    assert (result["succeeded"], len(done(result, "snapshot")), len(clouds.aws.snapshots())) == (True, 1, 1)
