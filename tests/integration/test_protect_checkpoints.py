"""protect writes one checkpoint for each namespace, and a name means one of them."""

import base64
import importlib
import json

import pytest
from role_links import run_chain

from in_process import call, done
from lab.clock import DAY
from lab.clouds.builder import cloud_claim
from repairs import JOURNAL, policy, rebind, refusal, succeeded


@pytest.fixture
def aws(lab, cloud_environment):
    lab.clouds.aws.rate_limits = False
    return lab.clouds.aws


def protect(lab, space, **options):
    return run_chain("protect", lab.kubeconfig, **{"namespaces": [space], **options})


def night(lab, space, **options):
    lab.pass_time(DAY)
    return succeeded(protect(lab, space, **options))


def remove(lab, space, **options):
    return call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, state="absent", **options)


def set_key(lab, space, value):
    metadata = {"name": "db", "namespace": space}
    lab.api.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": value}})


def saved_keys(lab, space):
    """The values that the journal's namespace has of this namespace's Secrets, in whatever store."""
    copies = (each for each in lab.api.list("secret", JOURNAL) if space in each["metadata"].get("labels", {}).values())
    return {base64.b64decode(value).decode() for each in copies for value in each["data"].values()}


def headers(lab, space):
    """By ID, oldest first: each checkpoint's record, with its name."""
    selector = f"lifeboat.k8s/checkpoint-of={space},lifeboat.k8s/checkpoint"
    found = lab.api.list("configmap", JOURNAL, labelSelector=selector)
    records = {}
    for header in sorted(found, key=lambda each: each["metadata"]["annotations"]["lifeboat.k8s/time"]):
        name = header["metadata"]["annotations"].get("lifeboat.k8s/name", "")
        records[header["metadata"]["labels"]["lifeboat.k8s/checkpoint"]] = {
            **json.loads(header["data"]["header"]),
            "name": name,
        }
    return records


def names(lab, space):
    return [record["name"] for record in headers(lab, space).values()]


def snapshots(result):
    return {snapshot["id"] for snapshot in result["snapshots"]}


def left(aws):
    return {snapshot.id for snapshot in aws.snapshots()}


def test_a_checkpoint_is_reused_only_while_its_secrets_are_unchanged(lab, space, aws):
    for name in ("data", "wal"):
        cloud_claim(lab, aws, space, name, pod=False)
    set_key(lab, space, "monday")

    checked = succeeded(protect(lab, space, check=True))
    assert "checkpoint" in [action["action"] for action in checked["actions"]]
    assert (headers(lab, space), left(aws)) == ({}, set())

    first = succeeded(protect(lab, space))
    [record] = headers(lab, space).values()
    assert (record["complete"], set(record["snapshots"].values())) == (True, snapshots(first))
    assert saved_keys(lab, space) == {"monday"}

    again = succeeded(protect(lab, space))
    assert not again["changed"]
    assert [(each["id"], each["use"]) for each in again["checkpoints"]] == [(first["checkpoints"][0]["id"], "reused")]

    set_key(lab, space, "friday")
    later = succeeded(protect(lab, space))
    assert (len(headers(lab, space)), len(left(aws))) == (2, 4)
    assert snapshots(later).isdisjoint(snapshots(first))


def test_a_name_that_is_used_again_months_later_is_refused_until_it_may_be_replaced(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    january = succeeded(protect(lab, space, snapshot_name="before-upgrade"))
    assert not succeeded(protect(lab, space, snapshot_name="before-upgrade"))["changed"]
    lab.pass_time(90 * DAY)

    refused = protect(lab, space, snapshot_name="Before-Upgrade")
    assert not refused["succeeded"]
    assert "90 days ago" in refused["msg"]
    assert "lifeboat_allow_replace=true" in refused["msg"]
    assert left(aws) == snapshots(january)

    succeeded(protect(lab, space, snapshot_name="before-upgrade", allow_replace=True))
    assert (names(lab, space), len(left(aws))) == (["", "before-upgrade"], 2)
    assert not succeeded(protect(lab, space, snapshot_name="before-upgrade", allow_replace=True))["changed"]

    succeeded(remove(lab, space, snapshot_name="before-upgrade"))
    assert (names(lab, space), left(aws)) == ([""], snapshots(january))


def test_golden_is_not_taken_again_of_a_new_disk(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    golden = snapshots(succeeded(protect(lab, space, snapshot_name="golden")))
    succeeded(rebind(lab, namespaces=space, from_snapshot=True, snapshot_name="golden"))
    before = left(aws)

    assert "The name is in use" in refusal(protect(lab, space, snapshot_name="golden"))
    assert left(aws) == before

    aws.inject("create_snapshot", "fail", times=None)
    refusal(protect(lab, space, snapshot_name="golden", allow_replace=True))
    [named] = (record for record in headers(lab, space).values() if record["name"])
    assert set(named["snapshots"].values()) == golden


def test_without_waiting_a_free_name_is_given_and_one_in_use_is_not_taken(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    options = {"namespaces": space, "snapshot_name": "golden", "allow_replace": True}
    for expected in (["golden"], ["golden", ""]):
        lab.pass_time(DAY)
        succeeded(call("cloud_disk_snapshot", lab.kubeconfig, wait=False, **options))
        assert names(lab, space) == expected

    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, **options))

    assert (names(lab, space), len(left(aws))) == (["", "golden"], 2)


def test_a_name_that_only_snapshots_bear_is_in_use_too(lab, space, aws):
    disk = cloud_claim(lab, aws, space, "data", pod=False).disk
    succeeded(protect(lab, space, snapshot_name="golden"))
    for checkpoint in headers(lab, space):
        lab.api.delete("configmap", f"checkpoint-{checkpoint}", JOURNAL)
    lab.pass_time(DAY)
    by_id = {"disks": [f"aws://{disk.zones[0]}/{disk.id}"], "snapshot_name": "golden"}

    assert "The name is in use" in refusal(protect(lab, space, snapshot_name="golden"))
    assert "The name is in use" in refusal(call("cloud_disk_snapshot", lab.kubeconfig, **by_id))
    runs = [call("cloud_disk_snapshot", lab.kubeconfig, allow_replace=True, **by_id) for _ in range(2)]
    assert ([succeeded(run)["changed"] for run in runs], len(left(aws))) == ([True, False], 2)


def test_the_whole_cluster_gets_its_checkpoints_by_one_list_a_type(lab, space, aws):
    spaces = [space, *(lab.namespace() for _ in range(5))]
    for each in spaces:
        cloud_claim(lab, aws, each, "data", pod=False)
        set_key(lab, each, each)
    with lab.proxy() as proxy:
        result = succeeded(run_chain("protect", proxy.kubeconfig, all=True, save_objects=True))
        paths = [request.path.partition("?")[0] for request in proxy.requests]

    assert len(left(aws)) == 6
    assert [saved_keys(lab, each) for each in spaces] == [{each} for each in spaces]
    assert sorted(each["namespace"] for each in result["checkpoints"]) == sorted(spaces)
    assert [path for path in paths if path.endswith("/services")] == ["/api/v1/services"]


def test_a_key_stays_as_long_as_the_snapshots_of_its_time(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    taken = []
    for key in ("first", "second", "third"):
        set_key(lab, space, key)
        taken.append(snapshots(night(lab, space, keep_last=3, save_objects=True)))
    assert saved_keys(lab, space) == {"first", "second", "third"}

    taken.append(snapshots(night(lab, space, keep_last=3, save_objects=True)))

    assert (saved_keys(lab, space), left(aws)) == ({"second", "third"}, set().union(*taken[1:]))
    assert not succeeded(protect(lab, space, keep_last=3, save_objects=True))["changed"]


def test_failed_checkpoints_push_no_whole_one_out_and_go_once_one_is_whole(lab, space, aws):
    _, wal = (cloud_claim(lab, aws, space, name, pod=False) for name in ("data", "wal"))
    monday = snapshots(night(lab, space, keep_last=2))
    fault = aws.inject("create_snapshot", "deny", times=None, match=wal.disk.id)
    for _ in range(2):
        lab.pass_time(DAY)
        refusal(protect(lab, space, keep_last=2))
    assert [record["snapshots"]["wal"] == "" for record in headers(lab, space).values()] == [False, True, True]
    fault.end()

    thursday = snapshots(night(lab, space, keep_last=2))

    assert (left(aws), len(headers(lab, space))) == (monday | thursday, 2)


def test_the_password_of_an_uninstalled_chart_stays_with_its_pvc(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    set_key(lab, space, "first install")
    night(lab, space, keep_last=1)
    lab.api.delete("secret", "db", space)
    night(lab, space, keep_last=1)
    set_key(lab, space, "second install")

    result = night(lab, space, keep_last=1)

    assert (saved_keys(lab, space), len(left(aws))) == ({"first install", "second install"}, 2)
    assert "the last with the Secrets" in " ".join(result["notes"])


def test_a_disk_without_snapshots_keeps_its_secrets_after_its_pvc_has_gone(lab, space):
    old = lab.claim(space, "data", "hostpath")
    set_key(lab, space, "old")
    night(lab, space, keep_last=1, save_objects=True, cloud=False)
    lab.api.delete("pvc", old.name, space)
    lab.api.wait_gone("pvc", old.name, space)
    for key in ("newer", "newest"):
        set_key(lab, space, key)
        night(lab, space, keep_last=1, save_objects=True, cloud=False)

    assert saved_keys(lab, space) == {"old", "newest"}


def test_retention_for_one_pvc_leaves_the_checkpoints_of_another(lab, space, aws):
    for name in ("mine", "other"):
        cloud_claim(lab, aws, space, name, pod=False)
    both = [snapshots(night(lab, space)) for _ in range(2)]
    mine = [snapshots(night(lab, space, namespaces=None, claims=f"{space}/mine", keep_last=1)) for _ in range(2)]
    assert left(aws) == mine[-1].union(*both)

    succeeded(remove(lab, space, keep_last=1))
    assert (left(aws), len(headers(lab, space))) == (mine[-1] | both[-1], 2)


def test_a_snapshot_that_cannot_be_deleted_keeps_its_secrets(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    set_key(lab, space, "old")
    night(lab, space)
    set_key(lab, space, "new")
    aws.inject("delete_snapshot", "deny")

    refusal(protect(lab, space, keep_last=1))
    assert saved_keys(lab, space) == {"old", "new"}

    succeeded(protect(lab, space, keep_last=1))
    assert (saved_keys(lab, space), len(left(aws))) == ({"new"}, 1)


def test_retention_gets_out_of_a_full_store(lab, space, aws, monkeypatch):
    write = importlib.import_module(
        "ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.checkpoints.write"
    )
    monkeypatch.setattr(write, "MOST_STORE_BYTES", 1_100_000)
    first = cloud_claim(lab, aws, space, "data", pod=False).claim
    options = {"journal_namespace": lab.namespace()}
    for letter in "abc":
        set_key(lab, space, letter * 300_000)
        result = protect(lab, space, **options)

    assert "of etcd, and the limit is" in refusal(result)
    assert (policy(lab, first), len(left(aws))) == ("Retain", 3)
    assert "of etcd, and the limit is" in refusal(protect(lab, space, check=True, **options))

    result = succeeded(protect(lab, space, keep_last=1, **options))
    assert left(aws) == snapshots(result)


def test_the_link_that_waits_continues_the_checkpoint_and_fits_its_approval(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    set_key(lab, space, "quiesced")
    old = snapshots(night(lab, space))
    lab.pass_time(DAY)

    def chain(resume, **options):
        options |= {"namespaces": space, "keep_last": 1}
        first = call(
            "cloud_disk_snapshot", lab.kubeconfig, wait=False, quiesced=True, continues={"skipped": True}, **options
        )
        resume()
        return succeeded(call("cloud_disk_snapshot", lab.kubeconfig, continues=first, **options))

    approved = chain(lambda: None, check=True)["plan_id"]
    result = chain(lambda: set_key(lab, space, "resumed"), expect_plan=approved)

    assert [record["quiesced"] for record in headers(lab, space).values()] == [True]
    assert (saved_keys(lab, space), left(aws)) == ({"quiesced"}, snapshots(result))
    assert set(done(result, "delete_snapshot")) == old


def test_objects_are_left_out_on_request_and_no_value_is_ever_shown(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    values = ["tr0ub4dor-monday", "tr0ub4dor-friday"]
    set_key(lab, space, values[0])
    assert [each["scope"] for each in night(lab, space, save_objects=False)["checkpoints"]] == ["disks"]
    assert saved_keys(lab, space) == set()
    night(lab, space)
    set_key(lab, space, values[1])

    run = lab.playbook(
        "protect", args=["-vvvv"], diff=True, lifeboat_namespaces=space, lifeboat_keep_last=1
    ).succeeded()

    assert (saved_keys(lab, space), len(done(run.report, "remove_checkpoint"))) == ({values[1]}, 2)
    shown = run.stdout + json.dumps(run.report) + json.dumps(lab.api.list("configmap", JOURNAL))
    for value in values:
        assert value not in shown
        assert base64.b64encode(value.encode()).decode() not in shown
