"""Each operation as a service account that holds only the roles in rbac/."""

import os
from unittest import mock

import pytest
from file_copies import discard
from resetting import Demo, golden

from in_process import call, done
from lab import Lab, applications, examples, wait_until
from lab.clouds.builder import left_behind
from lab.database import Database
from lab.environment import ROOT
from lab.group_snapshots import GROUP_CONTENT, GroupSnapshotter
from lab.incidents import dead_node


@pytest.fixture(scope="module")
def lab():
    """As strict as OpenShift: an owner reference needs permissions of its own."""
    with Lab(apiserver_flags=["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]) as strict:
        yield strict


def account(lab, name, *files, may):
    """A kubeconfig for a shipped account, once the authorizer knows that it `may` do something."""
    for file in files:
        lab.kubectl("apply", "-f", ROOT / "rbac" / f"{file}.yml")
    user = f"--as=system:serviceaccount:lifeboat-system:{name}"
    for question in (may, "list configmaps -n lifeboat-system"):
        wait_until(lambda q=question: not lab.kubectl("auth", "can-i", *q.split(), user, check=False).returncode, may)
    return lab.kubeconfig_for(lab.kubectl("create", "token", name, "-n", "lifeboat-system").stdout.strip())


def succeed(module, kubeconfig, **options):
    result = call(module, kubeconfig, **options)
    assert result["succeeded"], result["msg"]
    return result


def denied(lab, mark):
    return {(each.verb, each.resource) for each in lab.requests(mark) if each.code == 403}


def test_the_read_role_sees_incidents_and_can_change_nothing(lab, space):
    reader = account(lab, "lifeboat-read", "read", may="list nodes")
    claim = lab.claim(space, "data")
    lab.deployment(space, "db", claim)
    lab.api.delete("pv", claim.volume)

    for selection in ({"namespaces": [space]}, {"workloads": [f"{space}/deployment/db"]}, {}):
        result = succeed("k8s_recovery_info", reader, **selection)
        assert "pv_terminating" in {finding["code"] for finding in result["findings"]}
        assert [text for text in result["unseen"] if "orphans and blockers" not in text] == []
    assert "rbac/" in call("pv_rebind", reader, namespaces=[space])["msg"]
    assert lab.api.get("pv", claim.volume)["spec"]["persistentVolumeReclaimPolicy"] == "Delete"


def test_the_repair_role_suffices_for_every_repair(lab, space):
    repairer = account(lab, "lifeboat", "repair", may="create persistentvolumes")
    owned = lab.statefulset(space, "db", replicas=2, when_deleted="Delete", when_scaled="Delete")
    users = {"pod": lab.pod, "deployment": lab.deployment, "daemonset": lab.daemonset, "job": lab.job}
    used = [lab.claim(space, name) for name in users]
    for claim in used:
        users[claim.name](space, claim.name, claim)
    lab.cronjob(space, "nightly", used[0])
    live, released = lab.claim(space, "live"), lab.claim(space, "released", policy="Retain")
    lab.pod(space, "live", live)
    for claim in (*owned, *used, released):
        lab.api.delete("pvc", claim.name, space)
    for claim in (live, owned[0]):
        lab.api.delete("pv", claim.volume)
    lab.api.wait_for("pv", released.volume, until="Released")
    mark = lab.mark()

    options = {"namespaces": [space], "volumes": [released.volume], "allow_downtime": True}
    assert succeed("pv_rebind", repairer, check=True, **options)["changed"]
    succeed("pv_rebind", repairer, reclaim_policy="original", **options)
    moved = succeed("pv_rebind", repairer, claims=[live.ref], to_claim=f"{space}/renamed", allow_downtime=True)
    assert lab.content(space, "renamed") == live.content
    succeed("k8s_recovery_journal", repairer, operation=moved["operation"], state="undone", allow_downtime=True)

    for claim in (*owned, *used, released, live):
        assert lab.content(space, claim.name) == claim.content, claim.name
        assert "deletionTimestamp" not in lab.api.get("pvc", claim.name, space)["metadata"]
    assert denied(lab, mark) == set()
    assert lab.api.get("pvc", owned[0].name, space)["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet"


@pytest.mark.full
def test_the_repair_role_suffices_for_a_dead_node(lab, space):
    repairer = account(lab, "lifeboat", "repair", may="patch nodes")
    node, claims = dead_node.deploy(lab, space)
    mark = lab.mark()
    succeed("pv_rebind", repairer, dead_nodes=[node])
    assert (lab.pod_content(space, "db-0"), denied(lab, mark)) == (claims["db"].content, set())


def test_the_repair_role_suffices_for_adopt(lab, space):
    repairer = account(lab, "lifeboat", "repair", may="create namespaces")
    lab.storage_class("ebs")
    disk, mark = left_behind(lab.clouds.aws, f"{space}-new", "data"), lab.mark()
    with mock.patch.dict(os.environ, lab.clouds.aws.env):
        succeed("pv_adopt", repairer, namespaces=[f"{space}-new"])
    assert lab.content(f"{space}-new", "data") == disk.content
    assert denied(lab, mark) == set()


@pytest.mark.full
def test_the_save_and_rebuild_roles_bring_a_namespace_back(lab, space):
    [claim], password = applications.install(lab, space, when_deleted="Delete")
    lab.api.wait_for("pvc", claim.name, space, lambda pvc: pvc["metadata"].get("ownerReferences"))
    saver = account(lab, "lifeboat", "repair", "save", may="create secrets -n lifeboat-system")
    mark = lab.mark()
    assert succeed("k8s_pv_retain", saver, namespaces=[space], save_objects=True)["findings"] == []
    lab.api.delete("namespace", space)

    restorer = account(lab, "lifeboat", "rebuild", may="create services")
    succeed("pv_rebind", restorer, namespaces=[space], recreate_namespace=True)
    assert (lab.content(space, claim.name), applications.password_of(lab, space)) == (claim.content, password)
    assert denied(lab, mark) == set()


def test_unstick_needs_the_deletion_role_and_no_more(lab, space):
    metadata = {"name": "held", "finalizers": ["example.com/gone"]}
    lab.api.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}, space)
    lab.api.delete("namespace", space)
    options = {"namespaces": [space], "grace_seconds": 0}

    repairer = account(lab, "lifeboat", "repair", may="create persistentvolumes")
    assert not call("ns_force_finalize", repairer, timeout=1, **options)["succeeded"]
    assert lab.api.get("secret", "held", space)

    deleter = account(lab, "lifeboat", "deletion", may="delete secrets")
    assert "held" in done(succeed("ns_force_finalize", deleter, **options))
    assert lab.api.get("namespace", space) is None


def test_teardown_and_rebuild_with_their_roles(lab, space, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(lab.bin), prepend=":")
    overlay = examples.database(lab, space, tmp_path)
    lab.kubectl("apply", "-k", overlay)
    lab.wait_running(space, "db", 3)
    written = examples.fill(lab, space)

    deleter = account(lab, "lifeboat", "repair", "deletion", may="delete secrets")
    succeed("k8s_teardown", deleter, manifests=[str(overlay)])
    assert lab.api.list("pvc", space) == []

    succeed("k8s_rebuild", account(lab, "lifeboat", "rebuild", may="create secrets"), manifests=[str(overlay)])
    assert {name: lab.content(space, name) for name in examples.CLAIMS} == written


def test_grow_with_its_role(lab, space):
    storage_class = lab.storage_class(extra={"allowVolumeExpansion": True})
    [claim] = lab.statefulset(space, "db", replicas=1, storage_class=storage_class, when_deleted="Delete")
    grower = account(lab, "lifeboat", "repair", "grow", may="create statefulsets")
    mark = lab.mark()

    assert done(succeed("pvc_grow", grower, namespaces=[space], size="2Gi")) == [claim.name, "db", "db"]
    assert denied(lab, mark) == set()


def test_guard_with_its_role(lab, space):
    lab.claim(space, "data")
    guarder = account(lab, "lifeboat", "repair", "guard", may="create validatingadmissionpolicies")
    mark = lab.mark()

    for options in ({"warn_only": True}, {}, {"state": "absent"}):
        assert succeed("k8s_deletion_guard", guarder, namespaces=[space], **options)["changed"]
    assert denied(lab, mark) == {("delete", "namespaces"), ("create", "persistentvolumes")}  # The guard's own answers.


@pytest.mark.full
@pytest.mark.parametrize("may_create_groups", [True, False])
def test_the_repair_role_takes_groups_and_one_without_that_right_takes_single_snapshots(lab, space, may_create_groups):
    repairer = account(lab, "lifeboat", "repair", may="create persistentvolumes")
    lab.snapshotter.add_class()
    Database(lab, space, disks=("data", "wal")).install()
    with GroupSnapshotter(lab) as groups:
        groups.add_class()
        if not may_create_groups:
            role = lab.api.get("clusterrole", "lifeboat-repair")
            [rule] = [each for each in role["rules"] if each["resources"] == ["volumegroupsnapshots"]]
            rule["verbs"] = ["get", "list"]
            lab.api.replace(role)
            user = "--as=system:serviceaccount:lifeboat-system:lifeboat"
            question = ("auth", "can-i", "create", "volumegroupsnapshots", user)
            wait_until(lambda: lab.kubectl(*question, check=False).returncode, "the right to be gone")
        mark = lab.mark()

        for _ in range(2):
            succeed("cloud_disk_snapshot", repairer, namespaces=[space], snapshot_reuse_minutes=0, keep_last=1)

        assert (len(lab.api.list(GROUP_CONTENT)), len(lab.api.list("volumesnapshotcontent"))) == (may_create_groups, 2)
    assert [each for each in denied(lab, mark) if "snapshot" in each[1] and each[0] != "list"] == []
    lab.snapshotter.erase()


def test_the_repair_role_suffices_for_volume_snapshots(lab, space):
    repairer = account(lab, "lifeboat", "repair", may="create persistentvolumes")
    lab.snapshotter.add_class()
    claim = lab.dynamic_claim(space, "data")
    mark = lab.mark()
    for _ in range(2):
        succeed("cloud_disk_snapshot", repairer, namespaces=[space], snapshot_reuse_minutes=0, keep_last=1)
    lab.disks.write(claim.pv, "damaged")

    succeed("pv_rebind", repairer, namespaces=[space], from_snapshot=True)

    assert (lab.content(space, "data"), len(lab.snapshotter.stored())) == (claim.content, 1)
    assert [each for each in denied(lab, mark) if "snapshot" in each[1]] == []


def test_a_changed_secret_goes_back_only_with_the_restore_role(lab, space):
    lab.snapshotter.add_class()
    db = Database(lab, space).install()
    saver = account(lab, "lifeboat", "repair", "save", may="create secrets -n lifeboat-system")
    succeed("cloud_disk_snapshot", saver, namespaces=[space])
    earlier, later = db.password, db.change_password()
    options = {"namespaces": [space], "from_snapshot": True, "allow_downtime": True}

    assert "patch secrets" in call("pv_rebind", saver, **options)["msg"]
    assert (db.passwords(), db.secret()) == ({later}, later)

    succeed("pv_rebind", account(lab, "lifeboat", "restore", may=f"patch secrets -n {space}"), **options)
    assert (db.passwords(), db.secret(), db.why_not_ready()) == ({earlier}, earlier, "")


def test_the_reset_role_suffices_in_the_namespaces_where_it_is_bound(lab, space):
    lab.snapshotter.add_class()
    demo, other = Demo(lab, space), lab.namespace()
    golden(lab, other)
    lab.api.create(examples.manifest("ConfigMap", "added", other))
    lab.kubectl("apply", "-n", space, "-f", ROOT / "rbac/reset.yml")
    presenter = account(lab, "lifeboat", "repair", "save", may=f"delete services -n {space}")
    for change in (demo.db.write, demo.db.change_password, demo.add_workload, demo.label, demo.delete_web):
        change()

    succeed("k8s_reset", presenter, namespaces=space, keep_data=False)

    lab.api.delete("rolebinding", "lifeboat-reset", space)
    demo.assert_golden()
    assert "Permission is missing to: delete configmaps" in call("k8s_reset", presenter, namespaces=other)["msg"]


def test_the_copy_role_suffices_to_copy_restore_and_discard_files(lab, space):
    Database(lab, space, "hostpath").install().write("golden")
    copier = account(lab, "lifeboat", "repair", "save", "restore", may="create secrets")
    options = {"namespaces": [space], "snapshot_name": "golden", "allow_downtime": True}
    role = lab.api.get("clusterrole", "lifeboat-repair")
    next(rule for rule in role["rules"] if rule.get("resources") == ["pods"])["verbs"].remove("create")
    lab.api.replace(role)
    wait_until(
        lambda: "create pods" in call("cloud_disk_snapshot", copier, check=True, **options).get("msg", ""), "RBAC"
    )

    account(lab, "lifeboat", "copy", may="create pods -n lifeboat-system")
    succeed("cloud_disk_snapshot", copier, retain=True, **options)
    assert done(succeed("pv_rebind", copier, from_snapshot=True, **options), "restore_files")
    assert len(done(discard(lab, space, copier), "delete_snapshot")) == 2
