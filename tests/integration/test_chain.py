"""The roles' chains: one operation over several modules, and the user's tasks between them."""

import json
import os

import ansible_runner
import pytest
from role_links import run_chain

from in_process import call, done
from lab import environment
from lab.clouds.builder import cloud_claim
from lab.incidents import _deletions as deletions
from repairs import assert_healthy, delete_claims, delete_volumes, policy, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")
FAIL = {"name": "Quiesce", "ansible.builtin.fail": {"msg": "no {{ '{{ lock }}' }}"}}


def hook(folder, name, *tasks):
    """A hook that first writes down what it was given."""
    note = {"content": "{{ lifeboat_affected | to_json }}", "dest": str(folder / f"{name}.json")}
    path = folder / f"{name}.yml"
    path.write_text(json.dumps([{"name": name, "ansible.builtin.copy": note}, *tasks]))
    return {f"lifeboat_{name}": str(path)}


def given_to(folder, name):
    path = folder / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def terminating(lab, space, name="data"):
    claim = cloud_claim(lab, lab.clouds.aws, space, name, pod=False).claim
    delete_volumes(lab, [claim])
    return claim


def is_repaired(lab, claim):
    return "deletionTimestamp" not in lab.api.get("pv", claim.volume)["metadata"]


def test_awx_sees_each_link_and_the_users_task_and_one_snapshot_is_taken(lab, space, tmp_path):
    claim = terminating(lab, space)
    cloud_claim(lab, lab.clouds.aws, space, "healthy", pod=False)
    (project := tmp_path / "project").mkdir()
    hook(project, "after_snapshot")
    env = environment.guarded() | lab.env | {"ANSIBLE_COLLECTIONS_PATH": str(environment.ROOT / "collections")}
    variables = {"namespaces": space, "after_snapshot": "after_snapshot.yml", "snapshot_reuse_minutes": 0}

    job = ansible_runner.run(
        private_data_dir=str(tmp_path),
        playbook="lifeboat.k8s.recover_eks",
        extravars={f"lifeboat_{name}": value for name, value in variables.items()},
        envvars=env | {"HOME": str(tmp_path)},
        quiet=True,
    )

    assert job.status == "successful", job.stdout.read()
    events = sorted(job.events, key=lambda event: event["counter"])
    ended = [e["event_data"] for e in events if e["event"] == "runner_on_ok"]
    chain = ["k8s_pv_retain", "cloud_disk_snapshot", "copy", "pv_rebind", "k8s_recovery_info"]
    links = [(name, each) for each in ended if (name := each["task_action"].rpartition(".")[2]) in chain]
    assert [name for name, _ in links] == chain
    assert [each["res"]["changed"] for _, each in links] == [True, True, True, True, False]
    assert [snapshot.content for snapshot in lab.clouds.aws.snapshots()] == [claim.content]
    assert given_to(project, "after_snapshot") == [{"namespace": space, "name": "data", "volume": claim.volume}]
    assert_healthy(lab, [claim], same_uid=True)


def test_the_role_leaves_every_value_that_the_module_returns_alone(lab, space):
    claim = terminating(lab, space)
    alone = call("pv_rebind", lab.kubeconfig, check=True, namespaces=space)
    show = {"ansible.builtin.debug": {"var": "lifeboat_result"}}

    run = lab.tasks(
        [{"ansible.builtin.include_role": {"name": "lifeboat.k8s.pv_rebind"}}, show], lifeboat_claims=claim.ref
    )

    result = run.succeeded()[-1]["lifeboat_result"]
    assert set(alone) <= set(result)
    assert (result["changed"], result["succeeded"], result["volumes"]) == (True, True, [claim.volume])
    assert (result["plan_id"], result["chains"][0]["disk"]) == (alone["plan_id"], alone["chains"][0]["disk"])


def test_a_chain_is_one_operation_that_check_mode_shows_and_one_rollback_undoes(lab, space):
    claim = cloud_claim(lab, lab.clouds.aws, space, "data", pod=False).claim
    options = {"claims": claim.ref, "to_claim": f"{space}/renamed", "allow_downtime": True}
    mark = lab.mark()
    plan = succeeded(run_chain("move", lab.kubeconfig, check=True, **options))
    assert lab.writes(mark) == []

    result = succeeded(run_chain("move", lab.kubeconfig, expect_plan=plan["plan_id"], **options))

    steps = [(action["action"], action["name"]) for action in result["actions"]]
    assert steps == [(action["action"], action["name"]) for action in plan["actions"]]
    assert [action for action, _ in steps[:2]] == ["retain", "snapshot"]
    listing = call("k8s_recovery_journal", lab.kubeconfig)["operations"]
    assert [(each["id"], each["module"]) for each in listing] == [(result["operation"], "pv_rebind")]
    succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=result["operation"], allow_downtime=True))
    assert_healthy(lab, [claim])
    assert (policy(lab, claim), lab.api.get("pvc", "renamed", space)) == ("Delete", None)


def test_a_users_own_chain_is_one_operation(lab, space):
    first, second = lab.claim(space, "first"), lab.claim(space, "second")
    one = call("k8s_pv_retain", lab.kubeconfig, claims=first.ref)
    two = call("k8s_pv_retain", lab.kubeconfig, claims=second.ref, continues=one)

    assert (done(two), two["operation"]) == ([first.volume, second.volume], one["operation"])
    succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=two["operation"]))
    assert [policy(lab, claim) for claim in (first, second)] == ["Delete", "Delete"]

    elsewhere = {**one, "cluster": {**one["cluster"], "uid": "another"}}
    for earlier, message in [
        (elsewhere, "same connection options"),
        ({"results": [one]}, "whole registered result"),
        ({"failed": True, "msg": "It crashed."}, "It crashed."),
    ]:
        assert message in call("k8s_pv_retain", lab.kubeconfig, claims=first.ref, continues=earlier)["msg"]
    assert policy(lab, first) == "Delete"


def test_a_failed_snapshot_stops_only_its_own_repair(lab, space):
    gcp = lab.clouds.gcp
    lucky, unlucky = (cloud_claim(lab, gcp, space, name, pod=False) for name in ("lucky", "unlucky"))
    delete_volumes(lab, [lucky.claim, unlucky.claim])
    gcp.inject("create_snapshot", "quota", times=None, match=unlucky.disk.name)

    # The repair would now get its snapshot, but not between the user's hooks.
    result = run_chain("recover_gke", lab.kubeconfig, namespaces=space, before={"pv_rebind": gcp.clear_faults})

    assert [a["name"] for a in result["actions"] if a["status"] == "failed"] == [unlucky.claim.volume]
    assert [is_repaired(lab, each.claim) for each in (lucky, unlucky)] == [True, False]
    assert (result["succeeded"], policy(lab, unlucky.claim), len(gcp.snapshots())) == (False, "Retain", 1)


def test_a_terminating_pvc_that_goes_between_two_links_comes_back(lab, space):
    claim = lab.claim(space, "data")
    lab.pod(space, "user", claim)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, claims=claim.ref))  # The journal's copy predates the deletion.
    delete_claims(lab, [claim])

    def pod_ends():
        lab.api.delete("pod", "user", space)
        lab.api.wait_for("pv", claim.volume, until="Available")

    succeeded(
        run_chain("pv_rebind", lab.kubeconfig, namespaces=space, allow_downtime=True, before={"pv_rebind": pod_ends})
    )

    assert_healthy(lab, [claim], same_uid=False)


def test_the_verification_fails_on_what_broke_after_the_repair(lab, space):
    claim = lab.claim(space, "data")
    delete_volumes(lab, [claim])
    again = {"k8s_recovery_info": lambda: delete_volumes(lab, [claim])}

    result = run_chain("pv_rebind", lab.kubeconfig, namespaces=space, before=again)

    failed = [(each["action"], each["name"]) for each in result["actions"] if each["status"] == "failed"]
    assert failed == [("verify", claim.volume)]
    assert result["chains_after"][0]["volume"]["state"] == "Terminating"
    assert not result["succeeded"]


def test_a_stale_approval_stops_the_chain_after_retain(lab, space):
    claim = terminating(lab, space)
    result = run_chain("pv_rebind", lab.kubeconfig, namespaces=space, expect_plan="0123456789abcdef")
    assert "The targets have changed" in result["msg"]
    assert (done(result), lab.clouds.aws.snapshots()) == ([claim.volume], [])


@pytest.mark.parametrize("text", [None, "- no_such_module: {}\n"], ids=["missing", "unknown module"])
def test_an_unusable_hook_is_reported_after_retain_and_before_any_other_write(lab, space, tmp_path, text):
    claim, path = terminating(lab, space), tmp_path / "resume.yml"
    if text:
        path.write_text(text)
    hooks = hook(tmp_path, "before_snapshot") | hook(tmp_path, "after_snapshot")

    run = lab.playbook("recover", lifeboat_namespaces=space, lifeboat_after_repair=path, **hooks)

    [error] = run.report["errors"]
    assert (run.failed, f"lifeboat_after_repair is {path}" in error) == (1, True)
    assert (done(run.report), policy(lab, claim), is_repaired(lab, claim)) == ([claim.volume], "Retain", False)
    assert (lab.clouds.aws.snapshots(), list(tmp_path.glob("*.json"))) == ([], [])


def test_a_failed_hook_stops_the_chain_and_the_application_is_still_resumed(lab, space, tmp_path):
    claim = terminating(lab, space)
    hooks = hook(tmp_path, "before_snapshot", FAIL) | hook(tmp_path, "after_snapshot") | hook(tmp_path, "after_repair")

    run = lab.playbook("recover", lifeboat_namespaces=space, **hooks)

    [error] = run.report["errors"]
    assert "lifeboat_before_snapshot failed at the task 'Quiesce': no {{ lock }}" in error
    assert (run.failed, policy(lab, claim), is_repaired(lab, claim)) == (1, "Retain", False)
    assert (bool(given_to(tmp_path, "after_snapshot")), given_to(tmp_path, "after_repair")) == (True, None)
    assert lab.clouds.aws.snapshots() == []


@pytest.mark.full
def test_the_after_snapshot_hook_runs_when_the_snapshot_failed(lab, space, tmp_path):
    cloud_claim(lab, lab.clouds.aws, space, "data", pod=False)
    lab.clouds.aws.inject("create_snapshot", "quota", times=None)

    run = lab.playbook("protect", lifeboat_namespaces=space, **hook(tmp_path, "after_snapshot"))

    assert [action["action"] for action in run.report["actions"] if action["status"] == "failed"] == ["snapshot"]
    assert (run.failed, len(given_to(tmp_path, "after_snapshot"))) == (1, 1)


def test_protect_resumes_the_application_and_then_waits_for_its_one_snapshot(lab, space, tmp_path):
    cloud_claim(lab, lab.clouds.aws, space, "data", pod=False)
    variables = {"lifeboat_snapshot_reuse_minutes": 0, **hook(tmp_path, "after_snapshot")}

    run = lab.playbook("protect", lifeboat_namespaces=space, **variables).succeeded()

    assert [(each["state"], each["reused"]) for each in run["lifeboat_result"]["snapshots"]] == [("ready", False)]
    assert len(lab.clouds.aws.snapshots()) == 1


@pytest.mark.full
def test_the_example_hooks_lock_and_unlock_only_the_affected_database(lab, space, tmp_path):
    """The lab's pods run no programs, so a wrapper notes each `kubectl exec` and passes on the rest."""
    claim, bystander = lab.claim(space, "data"), lab.claim(space, "other")
    for each in (claim, bystander):
        lab.pod(space, each.name, each, extra={"metadata": {"labels": {"app": "mongodb"}}})
    delete_volumes(lab, [claim])
    wrapper, log = tmp_path / "kubectl", tmp_path / "execs"
    wrapper.write_text(f'#!/bin/sh\n[ "$3" = exec ] || exec {lab.bin}/kubectl "$@"\necho "$5/$6 $*" >> {log}\n')
    wrapper.chmod(0o755)
    folder = environment.ROOT / "examples/hooks"
    hooks = {"lifeboat_before_snapshot": folder / "quiesce.yml", "lifeboat_after_snapshot": folder / "resume.yml"}

    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    lab.playbook("recover", env=env, lifeboat_namespaces=space, **hooks).succeeded()

    calls = [(words[0], words[-1]) for words in map(str.split, log.read_text().splitlines())]
    assert calls == [(f"{space}/data", "db.fsyncLock()"), (f"{space}/data", "db.fsyncUnlock()")]


@pytest.mark.full
def test_a_failed_last_hook_leaves_the_data_on_retain(lab, space, tmp_path):
    claim = lab.claim(space, "data")
    delete_volumes(lab, [claim])
    variables = {"lifeboat_reclaim_policy": "original", **hook(tmp_path, "after_repair", FAIL)}

    run = lab.playbook("recover", lifeboat_namespaces=space, **variables)

    assert "lifeboat_after_repair failed" in run.report["errors"][0]
    assert (run.failed, is_repaired(lab, claim), policy(lab, claim)) == (1, True, "Retain")


@pytest.mark.parametrize("with_namespace", [True, False])
@pytest.mark.full
def test_unstick_retains_first_and_finishes_a_crd_once(lab, space, with_namespace):
    crd = deletions.install(lab, deletions.Crd(f"{space}.example"))
    deletions.resource(lab, crd, space)
    claim = lab.claim(space, "data", claim_extra={"metadata": {"finalizers": [deletions.FINALIZER]}})
    lab.api.delete("crd", crd.name)
    if with_namespace:
        deletions.delete_namespaces(lab, space)
    variables = {"lifeboat_namespaces": space if with_namespace else "", "lifeboat_grace_seconds": 0}

    run = lab.playbook("unstick", lifeboat_crds=crd.name, **variables).succeeded()

    changed = [each["action"].rpartition(".")[2] for each in run.results if each["result"]["changed"]]
    assert changed == ["k8s_pv_retain", "ns_force_finalize" if with_namespace else "crd_force_delete"]
    assert (run["lifeboat_result"]["remaining"], lab.api.get("crd", crd.name)) == ([], None)
    assert policy(lab, claim) == "Retain"  # The resource's operator could take it.
    assert "[WARNING]" not in run.stdout


def test_become_in_the_users_configuration_does_not_change_who_talks_to_the_cluster(lab, space):
    claim = lab.claim(space, "data")
    env = {"ANSIBLE_BECOME": "true", "ANSIBLE_BECOME_USER": "nobody", "ANSIBLE_BECOME_EXE": "false"}
    lab.playbook("protect", env=env, lifeboat_claims=claim.ref, lifeboat_cloud=False).succeeded()
    assert policy(lab, claim) == "Retain"


def test_become_still_reaches_the_etcd_host(lab, tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexit 255\n')
    ssh.chmod(0o755)
    (tmp_path / "hosts").write_text("etcd-node ansible_python_interpreter=python3 ansible_pipelining=true\n")
    arguments, env = ["-i", tmp_path / "hosts", "--become"], {"ANSIBLE_SSH_EXECUTABLE": ssh}
    lab.playbook("undelete_etcd", args=arguments, env=env, lifeboat_etcd_host="etcd-node", lifeboat_all=True)
    assert "sudo" in (tmp_path / "calls").read_text()
