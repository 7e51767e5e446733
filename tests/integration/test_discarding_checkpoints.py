"""Listing and discarding. Snapshots, and Secrets that data may need, go only by an approved plan."""

import pytest

from in_process import call, done
from lab.database import Database
from repairs import refusal, sends, succeeded

HOME = "lifeboat-system"
pytestmark = pytest.mark.usefixtures("snapshots")


def protect(lab, space, **options):
    result = call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[space], snapshot_reuse_minutes=0, **options)
    return succeeded(result)["checkpoints"][0]["id"]


def save(lab, space):
    return succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space], save_objects=True))


def discard(lab, space, kubeconfig=None, **options):
    return call("k8s_recovery_journal", kubeconfig or lab.kubeconfig, state="discarded", namespaces=[space], **options)


def approved(lab, space, kubeconfig=None, **options):
    plan = succeeded(discard(lab, space, check=True, **options))["plan_id"]
    return discard(lab, space, kubeconfig, expect_plan=plan, **options)


def listing(lab):
    return succeeded(call("k8s_recovery_journal", lab.kubeconfig))


def ids(lab, space):
    return [each["id"] for each in listing(lab)["checkpoints"] if each["namespace"] == space]


def holders(lab, space, kinds=("secret", "configmap")):
    selector = f"lifeboat.k8s/checkpoint-of={space}"
    return [each for kind in kinds for each in lab.api.list(kind, HOME, labelSelector=selector)]


@pytest.fixture
def db(lab, space):
    lab.snapshotter.add_class()
    return Database(lab, space).install()


def test_snapshots_go_only_by_the_approved_plan_and_one_checkpoint_goes_by_its_name(lab, space, db):
    protect(lab, space, snapshot_name="golden")
    db.change_password()
    nightly = protect(lab, space)
    lab.pass_time(3600)
    succeeded(call("k8s_recovery_journal", lab.kubeconfig, state="pruned", older_than="1m"))
    assert "'golden', protect" in str(listing(lab)["notes"])

    for options in ({}, {"snapshot_name": "golden"}):
        assert "needs an approved plan" in refusal(discard(lab, space, **options))
    assert not discard(lab, space, expect_plan="0" * 16)["succeeded"]
    mark = lab.mark()
    preview = succeeded(discard(lab, space, check=True, snapshot_name="golden"))
    assert "erases 1 snapshots, and the last copy of Secret db" in str(preview["notes"])
    assert (lab.writes(mark), len(ids(lab, space)), len(lab.snapshotter.stored())) == ([], 2, 2)

    variables = {"lifeboat_namespaces": space, "lifeboat_snapshot_name": "golden", "lifeboat_state": "discarded"}
    lab.playbook("rollback", lifeboat_expect_plan=preview["plan_id"], **variables).succeeded()
    assert (ids(lab, space), len(lab.snapshotter.stored()), len(holders(lab, space, ["secret"]))) == ([nightly], 1, 1)
    assert not succeeded(discard(lab, space, snapshot_name="golden", expect_plan=preview["plan_id"]))["changed"]

    assert [each["id"] for each in succeeded(approved(lab, space))["checkpoints"]] == [nightly]
    assert (holders(lab, space), lab.snapshotter.stored()) == ([], {})


def test_copies_of_live_secrets_go_unasked_and_the_last_copy_for_a_kept_disk_does_not(lab, space, db):
    save(lab, space)
    assert succeeded(discard(lab, space))["changed"]
    assert holders(lab, space) == []
    assert not succeeded(discard(lab, space))["changed"]

    save(lab, space)
    db.uninstall()
    assert "the last copy of Secret db" in refusal(discard(lab, space))
    assert len(holders(lab, space, ["secret"])) == 1
    succeeded(approved(lab, space))
    assert holders(lab, space) == []


def test_a_checkpoint_stays_with_a_snapshot_that_cannot_be_deleted(lab, space, db):
    checkpoint = protect(lab, space)
    with lab.proxy() as proxy:
        proxy.answer(sends("DELETE", "/volumesnapshot"), 422, times=100)
        result = approved(lab, space, proxy.env["KUBECONFIG"])
    assert not result["succeeded"]
    assert (ids(lab, space), len(holders(lab, space, ["secret"]))) == ([checkpoint], 1)


def test_the_same_command_erases_the_copies_that_a_killed_discard_has_left(lab, space, db):
    checkpoint = save(lab, space)["checkpoints"][0]["id"]
    lab.api.delete("configmap", f"checkpoint-{checkpoint}", HOME)

    assert done(succeeded(discard(lab, space))) == [space]
    assert holders(lab, space) == []


def test_an_incomplete_checkpoint_is_listed_as_such_and_can_be_discarded(lab, space, db):
    with lab.proxy() as proxy:
        proxy.answer(sends("PATCH", "/configmaps/checkpoint-"), 422, times=100)
        assert not call("k8s_pv_retain", proxy.env["KUBECONFIG"], namespaces=[space], save_objects=True)["succeeded"]
    assert "INCOMPLETE" in str(listing(lab)["notes"])

    succeeded(discard(lab, space))
    assert holders(lab, space) == []
