"""protect's retention, and the failure of a named snapshot that was not taken."""

import json

import pytest

from in_process import call, done
from lab.clouds.builder import cloud_claim
from repairs import JOURNAL, open_records, policy, rebind, refusal, succeeded

DAY = 86400


@pytest.fixture
def aws(lab, cloud_environment):
    lab.clouds.aws.rate_limits = False
    return lab.clouds.aws


def protect(lab, space, **options):
    return call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, **options)


def night(lab, space, aws, **options):
    for snapshot in aws.snapshots():
        aws.age_snapshot(snapshot, DAY)
    return protect(lab, space, **options)


def ids(result):
    return {snapshot["id"] for snapshot in succeeded(result)["snapshots"]}


def left(aws):
    return {snapshot.id for snapshot in aws.snapshots()}


def journalled(lab):
    texts = (text for record in lab.api.list("configmap", JOURNAL) for text in record["data"].values())
    entries = (json.loads(text) for text in texts if text.startswith("{"))
    return {entry["data"]["deleted"]["id"] for entry in entries if entry.get("type") == "delete_snapshot"}


@pytest.mark.full
def test_thirty_nights_leave_seven_snapshots_a_disk_and_the_named_ones(lab, space, aws):
    staged = [cloud_claim(lab, aws, space, name, pod=False) for name in ("a", "b")]
    spared = ids(protect(lab, space, snapshot_name="golden")) | {aws.create_snapshot(staged[0].disk, "theirs").id}
    spared |= ids(protect(lab, space, snapshot_name="lifeboat-20250101-000000"))

    nights = [ids(night(lab, space, aws, keep_last=7)) for _ in range(30)]

    assert left(aws) == spared.union(*nights[-7:])
    assert len(left(aws)) == 5 + 2 * 7
    assert journalled(lab) == set().union(*nights[:-7])
    assert open_records(lab) == []
    assert not succeeded(protect(lab, space, keep_last=7))["changed"]


def test_the_playbook_deletes_by_age_what_its_check_showed(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    golden, old, young = (ids(night(lab, space, aws, snapshot_name=name)) for name in ("golden", "", ""))
    aws.age_snapshot(*young, DAY)
    for snapshot in golden | old:
        aws.age_snapshot(snapshot, 40 * DAY)
    planned = succeeded(protect(lab, space, older_than="30 days", check=True))
    assert {a["name"] for a in planned["actions"] if a["action"] == "delete_snapshot"} == old <= left(aws)

    run = lab.playbook("protect", lifeboat_namespaces=space, lifeboat_older_than="30d").succeeded()

    assert set(done(run.report, "delete_snapshot")) == old
    assert len(left(aws) - golden - young) == 1


def test_either_rule_keeps_and_an_approval_fits_the_run(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    first, second, third = (ids(night(lab, space, aws)) for _ in range(3))
    assert done(succeeded(protect(lab, space, keep_last=1, older_than="30d"))) == []
    assert done(succeeded(protect(lab, space, keep_last=3, older_than="0m"))) == []

    approved = night(lab, space, aws, keep_last=2, check=True)["plan_id"]
    result = succeeded(protect(lab, space, keep_last=2, expect_plan=approved))

    assert set(done(result, "delete_snapshot")) == first | second
    assert left(aws) == third | ids(result)


def test_nothing_goes_until_the_new_checkpoint_is_whole(lab, space, aws):
    failing, _ = (cloud_claim(lab, aws, space, name, pod=False) for name in ("failing", "fine"))
    before = ids(protect(lab, space))
    aws.inject("create_snapshot", "fail", match=failing.disk.id)

    result = night(lab, space, aws, keep_last=1)

    assert "failed" in refusal(result)
    assert left(aws) >= before
    assert done(night(lab, space, aws, keep_last=1, wait=False), "delete_snapshot") == []
    assert ids(night(lab, space, aws, keep_last=1)) == left(aws)


def test_nothing_goes_when_the_snapshot_failed_before_the_hook(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    last = ids(protect(lab, space))
    aws.inject("create_snapshot", "deny")
    before_hook = night(lab, space, aws, keep_last=1, wait=False)

    refusal(protect(lab, space, keep_last=1, continues=before_hook))

    assert left(aws) == last


def test_an_earlier_disk_keeps_its_last_snapshot_and_an_open_restore_its_own(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    [needed], [other], [last] = (ids(night(lab, space, aws)) for _ in range(3))
    with lab.proxy() as proxy:
        proxy.answer(lambda r: r.method == "DELETE" and "/persistentvolumes/" in r.path, 403, times=None)
        proxy.answer(lambda r: r.method == "PATCH" and "/configmaps/" in r.path, 403, times=None)
        refusal(rebind(lab, proxy.kubeconfig, namespaces=space, from_snapshot=True, snapshot_name=needed))

    result = succeeded(protect(lab, space, older_than="0m"))

    assert done(result, "delete_snapshot") == [other]
    assert "the unfinished operation" in " ".join(result["notes"])
    succeeded(rebind(lab, namespaces=space, from_snapshot=True, snapshot_name=needed))
    assert ids(night(lab, space, aws, older_than="0m")) | {last} == left(aws)


def test_a_deletion_that_was_denied_is_finished_by_its_next_step(lab, space, aws):
    cloud_claim(lab, aws, space, "data", pod=False)
    old = ids(protect(lab, space))
    aws.inject("delete_snapshot", "deny")
    operation = night(lab, space, aws, keep_last=1)["operation"]
    assert (old <= left(aws), len(open_records(lab))) == (True, 1)

    result = succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=operation, state="finished"))

    assert (set(done(result)), len(left(aws)), open_records(lab)) == (old, 1, [])


@pytest.mark.parametrize(("options", "words"), [({"keep_last": 0}, "at least 1"), ({"older_than": "30"}, "a unit")])
def test_a_bad_rule_is_refused_before_any_snapshot(lab, space, aws, options, words):
    claim = cloud_claim(lab, aws, space, "data", pod=False).claim
    assert words in refusal(protect(lab, space, retain=True, **options))
    assert (policy(lab, claim), left(aws)) == ("Retain", set())


def test_a_named_snapshot_that_was_not_taken_is_a_failure(lab, space, aws):
    disk = cloud_claim(lab, aws, space, "disk", pod=False).disk
    others = [lab.claim(space, "csi"), lab.claim(space, "block", "local", extra={"spec": {"volumeMode": "Block"}})]
    assert "Not snapshotted" in " ".join(succeeded(protect(lab, space))["notes"])

    result = protect(lab, space, snapshot_name="before-upgrade", retain=True)

    assert "'before-upgrade' was not taken" in refusal(result)
    assert {each["name"] for each in result["refusals"]} == {claim.volume for claim in others}
    assert [snapshot["disk"] for snapshot in result["snapshots"]] == [disk.id]
    assert {policy(lab, claim) for claim in others} == {"Retain"}
    for switch in ("cloud", "snapshot"):
        assert f"lifeboat_{switch} is false" in refusal(protect(lab, space, snapshot_name="x", **{switch: False}))


def test_a_repair_does_not_go_on_without_its_named_snapshot(lab, space):
    claim = lab.claim(space, "files", "nfs")
    lab.api.delete("pv", claim.volume)
    assert "lifeboat_snapshot=false" in refusal(rebind(lab, namespaces=space, snapshot_name="before"))
    assert "deletionTimestamp" in lab.api.get("pv", claim.volume)["metadata"]
    assert succeeded(rebind(lab, namespaces=space, snapshot_name="before", snapshot=False))["changed"]
