"""Another tool's snapshots that a deletion would erase are retained, as PVs are."""

import shlex

import pytest

from in_process import call, done
from lab.examples import manifest, write
from lab.group_snapshots import GROUP_API, GROUP_CONTENT, GROUP_SNAPSHOT, GroupSnapshotter
from lab.incidents._deletions import held, install, owned_by, resource, wait_terminating
from lab.snapshotter import CONTENT, SNAPSHOT
from repairs import rebind, refusal, sends, succeeded


def backup_of(lab, claim, name="nightly"):
    """Returns the name of its content, which says Delete."""
    lab.snapshotter.snapshot(claim, name, lab.snapshotter.add_class())
    ready = lab.api.wait_for(SNAPSHOT, name, claim.namespace, lambda s: s.get("status", {}).get("readyToUse"))
    return ready["status"]["boundVolumeSnapshotContentName"]


def policy(lab, content, kind=CONTENT):
    return lab.api.get(kind, content)["spec"]["deletionPolicy"]


def stored(lab):
    return sorted(lab.snapshotter.stored().values())


@pytest.mark.parametrize(
    ("module", "options"),
    [
        ("pv_rebind", {"snapshot": False}),
        ("pv_rebind", {"snapshot": False, "recreate_namespace": True}),
        ("k8s_pv_retain", {}),
        ("ns_force_finalize", {"grace_seconds": 0}),
    ],
    ids=["recover", "recreate_namespace", "protect", "unstick"],
)
def test_the_snapshots_of_a_deleted_namespace_are_retained(lab, space, module, options):
    claim, other = lab.claim(space, "data"), lab.claim(lab.namespace(), "other")
    content, others = backup_of(lab, claim), backup_of(lab, other)

    with lab.paused("snapshot-controller"):
        lab.api.delete("namespace", space)
        mark = lab.mark()
        check = call(module, lab.kubeconfig, namespaces=[space], check=True, **options)
        assert lab.writes(mark) == []
        result = call(module, lab.kubeconfig, namespaces=[space], timeout=2, **options)
        assert (policy(lab, content), policy(lab, others)) == ("Retain", "Delete")

    assert content in [action["name"] for action in check["actions"]]
    assert f"lifeboat_claims={claim.ref} -e lifeboat_snapshot_name={content}" in " ".join(result["notes"])
    assert stored(lab) == sorted([claim.content, other.content])


def test_a_kept_snapshot_is_restored_by_the_command_that_teardown_prints(lab, space):
    claim = lab.dynamic_claim(space, "data", lab.storage_class())
    backup_of(lab, claim)
    lab.fill(space, "data", "written later")

    notes = succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=[space]))["notes"]

    [command] = [note.split("`")[1] for note in notes if "lifeboat.k8s.restore" in note]
    lab.playbook("restore", args=shlex.split(command)[2:]).succeeded()
    assert lab.content(space, "data") == claim.content


@pytest.mark.parametrize("deleted", ["owner", "owner's CRD", "snapshot"])
def test_a_snapshot_that_goes_with_its_owner_is_retained_and_an_expired_one_is_not(lab, space, deleted):
    claim, crd = lab.claim(space, "data"), install(lab)
    content = backup_of(lab, claim)
    lab.api.patch(SNAPSHOT, "nightly", owned_by(resource(lab, crd, space, "backup")), space)
    targets = {
        "owner": (crd.name, "backup", space),
        "owner's CRD": ("crd", crd.name),
        "snapshot": (SNAPSHOT, "nightly", space),
    }

    with lab.paused("snapshot-controller"):
        lab.api.delete(*targets[deleted])
        succeeded(rebind(lab, namespaces=space, snapshot=False))

        assert policy(lab, content) == ("Delete" if deleted == "snapshot" else "Retain")
        assert not succeeded(rebind(lab, namespaces=space, snapshot=False))["changed"]


def test_unstick_retains_the_snapshots_of_a_deleted_crds_resources(lab, space):
    crd, content = install(lab), backup_of(lab, lab.claim(space, "data"))
    lab.api.patch(SNAPSHOT, "nightly", owned_by(resource(lab, crd, space, "backup")), space)
    lab.api.delete("crd", crd.name)
    wait_terminating(lab, crd.name, "backup", space)

    succeeded(call("crd_force_delete", lab.kubeconfig, crds=[crd.name], grace_seconds=0))

    assert policy(lab, content) == "Retain"


def test_unstick_leaves_a_namespace_whose_snapshot_cannot_be_retained(lab, space):
    content = backup_of(lab, lab.claim(space, "data"))
    held(lab, space)
    with lab.paused("snapshot-controller"), lab.proxy() as proxy:
        lab.api.delete("namespace", space)
        wait_terminating(lab, SNAPSHOT, "nightly", space)
        proxy.answer(sends("PATCH", "/volumesnapshotcontents/"), 403, times=None)

        result = call("ns_force_finalize", proxy.kubeconfig, namespaces=[space], grace_seconds=0)

        assert content in refusal(result)
        assert done(result, "remove_finalizer") == []


@pytest.mark.parametrize("keep_data", [True, False])
def test_teardown_erases_a_groups_snapshots_only_when_asked(lab, space, tmp_path, keep_data):
    claims = lab.claims(space, 2)
    with GroupSnapshotter(lab) as groups:
        content = groups.snapshot(claims, "nightly", member_policy="Retain")
        path = write(tmp_path / "backup.yaml", manifest("VolumeGroupSnapshot", "nightly", space, GROUP_API))

        succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(path)], keep_data=keep_data))

    assert stored(lab) == (sorted(claim.content for claim in claims) if keep_data else [])
    assert bool(lab.api.get(GROUP_CONTENT, content)) == keep_data


def test_the_gate_stops_a_teardown_once_a_groups_content_says_delete_again(lab, space, tmp_path):
    claims = lab.claims(space, 2)
    with GroupSnapshotter(lab) as groups, lab.proxy() as proxy:
        content = groups.snapshot(claims, "nightly", member_policy="Retain")
        path = write(tmp_path / "backup.yaml", manifest("VolumeGroupSnapshot", "nightly", space, GROUP_API))
        delete_again = {"spec": {"deletionPolicy": "Delete"}}
        proxy.on(sends("POST", "/leases"), before=lambda _: lab.api.patch(GROUP_CONTENT, content, delete_again))

        result = call("k8s_teardown", proxy.kubeconfig, manifests=[str(path)])

        assert f"kubectl patch volumegroupsnapshotcontent {content}" in refusal(result)
        assert lab.api.get(GROUP_SNAPSHOT, "nightly", space)
    assert len(stored(lab)) == 2


def test_protect_retains_the_group_snapshot_of_a_deleted_namespace(lab, space):
    claims = lab.claims(space, 2)
    with GroupSnapshotter(lab) as groups:
        content = groups.snapshot(claims, "nightly")
        lab.api.delete("namespace", space)

        call("k8s_pv_retain", lab.kubeconfig, namespaces=[space])

        lab.api.wait_gone(GROUP_SNAPSHOT, "nightly", space)
    assert stored(lab) == sorted(claim.content for claim in claims)
    assert policy(lab, content, GROUP_CONTENT) == "Retain"
