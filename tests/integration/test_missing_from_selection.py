"""A run names what its selection asks for and the cluster lacks, does the rest, and fails."""

import pytest
from role_links import run_chain

from in_process import call, done
from lab.applications import encoded, saved
from lab.clouds.builder import cloud_claim
from lab.examples import deployment, manifest
from lab.incidents import _deletions as deletions
from repairs import delete_volumes, lose_volume, policy, rebind, refusal, release, succeeded

OPERATIONS = {
    "protect": ("k8s_pv_retain", {}),
    "recover": ("pv_rebind", {"cloud": False}),
    "grow": ("pvc_grow", {"size": "1Gi", "cloud": False}),
    "pause": ("k8s_workload_pause", {"state": "resumed"}),
    "undelete": ("pv_etcd_undelete", {}),
}
EVERY_OPERATION = pytest.mark.parametrize("operation", OPERATIONS)


def run(lab, operation, **selection):
    module, options = OPERATIONS[operation]
    return call(module, lab.kubeconfig, **options, **selection)


def refused(result):
    assert not result["succeeded"]
    return {(each["kind"], each["name"]) for each in result["refusals"]}


@EVERY_OPERATION
def test_names_that_select_nothing_and_a_pvc_that_a_pod_waits_for(lab, space, operation):
    empty = lab.namespace()
    lab.claim(space, "data")
    lab.api.create(deployment(space, "stateless"))
    lab.pod(space, "db", ["wal"], wait=False)

    result = run(lab, operation, namespaces=[space, empty], workloads=[f"{space}/deployment/stateless"])

    assert refused(result) == {("Namespace", empty), ("Deployment", "stateless"), ("PersistentVolumeClaim", "wal")}


def test_the_rest_is_done(lab, space):
    claim = lab.claim(space, "data")
    lab.pod(space, "db", claim)
    delete_volumes(lab, [claim])

    result = run_chain("pv_rebind", lab.kubeconfig, namespaces=[space, lab.namespace()], cloud=False)

    assert "It has no PVC" in refusal(result)
    assert done(result, "swap_volume") == [claim.volume]


def test_a_named_pvc_that_the_selector_leaves_out(lab, space):
    chosen = lab.claim(space, "data", claim_extra={"metadata": {"labels": {"app": "db"}}})
    other = lab.claim(space, "logs")

    result = run(lab, "protect", claims=[chosen.ref, other.ref], selector="app=db")

    assert refused(result) == {("PersistentVolumeClaim", "logs")}
    assert policy(lab, chosen) == "Retain"


def test_recover_fails_while_a_pod_waits_for_the_pvc_of_a_released_pv(lab, space):
    claim = lab.claim(space, "data", policy="Retain")
    release(lab, claim)
    succeeded(run(lab, "recover", namespaces=[space]))
    lab.pod(space, "db", ["data"], wait=False)

    assert f"lifeboat_volumes={claim.volume}" in refusal(run(lab, "recover", namespaces=[space]))
    succeeded(run(lab, "recover", namespaces=[space], volumes=[claim.volume]))
    assert lab.content(space, "data") == claim.content


def test_protect_names_what_only_the_journal_has_and_a_pvc_without_its_pv(lab, space):
    _, gone, lost = lab.claims(space, 3)
    succeeded(run(lab, "protect", namespaces=[space]))
    release(lab, gone)
    delete_volumes(lab, [gone])
    lab.api.wait_gone("pv", gone.volume)

    assert f"{gone.ref} (PV {gone.volume})" in " ".join(succeeded(run(lab, "protect", namespaces=[space]))["notes"])
    assert refused(run(lab, "protect", claims=[gone.ref, lost.ref])) == {("PersistentVolumeClaim", gone.name)}
    lose_volume(lab, lost)
    assert refused(run(lab, "protect", namespaces=[space])) == {("PersistentVolumeClaim", lost.name)}


@pytest.mark.usefixtures("cloud_environment")
def test_restore_names_what_it_has_not_restored(lab, space):
    for name in ("data", "gone"):
        cloud_claim(lab, lab.clouds.aws, space, name, pod=False)
    gone = lab.bound(space, "gone")
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[space], retain=False))
    lab.api.delete("pvc", "gone", space)
    lab.api.wait_gone("pv", gone.volume)
    files = lab.claim(space, "files", "nfs")

    result = rebind(lab, namespaces=[space, f"{space}x"], from_snapshot=True, allow_downtime=True, check=True)

    assert refused(result) == {("Namespace", f"{space}x"), ("PersistentVolumeClaim", files.name)}
    assert f"lifeboat_claims={space}/gone" in " ".join(result["notes"])


def test_teardown_names_a_namespace_or_crd_that_never_was_and_can_be_repeated(lab, space):
    names = {"namespaces": [space, f"{space}x"], "crds": ["typos.example.com"]}

    result = call("k8s_teardown", lab.kubeconfig, **names)

    assert refused(result) == {("Namespace", f"{space}x"), ("CustomResourceDefinition", "typos.example.com")}
    assert lab.api.get("namespace", space) is None
    succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=[space]))
    succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=[space, lab.namespace()]))


def test_unstick_fails_for_a_near_miss_of_a_namespace_that_is_stuck(lab, space):
    deletions.resource(lab, deletions.install(lab), space)
    deletions.delete_namespaces(lab, space)

    result = call("ns_force_finalize", lab.kubeconfig, namespaces=[f"{space}x"])

    assert f"Did you mean {space}" in refusal(result)


def test_a_discard_names_a_namespace_of_which_nothing_is_saved(lab, space):
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space], save_objects=True))

    result = call("k8s_recovery_journal", lab.kubeconfig, state="discarded", namespaces=[space, f"{space}x"])

    assert refused(result) == {("Namespace", f"{space}x")}
    assert saved(lab, space) == []


@pytest.mark.parametrize("hidden", ["secrets", "services"])
def test_a_save_fails_if_the_account_may_not_read_some_of_it(lab, space, hidden):
    claim = lab.claim(space, "data")
    lab.api.create(manifest("Secret", "db", space, data={"password": encoded("one")}))
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[lab.namespace()], save_objects=True))
    core = [each["name"] for each in lab.api.request("GET", "/api/v1")["resources"] if each["name"] != hidden]
    groups = [each["name"] for each in lab.api.request("GET", "/apis")["groups"]]
    rules = [
        {"apiGroups": [""], "resources": core, "verbs": ["*"]},
        {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
    ]
    kubeconfig = lab.kubeconfig_for(lab.service_account(space, rules))

    for check in (True, False):
        result = call("k8s_pv_retain", kubeconfig, namespaces=[space], save_objects=True, check=check)
        assert f"may not list them (see rbac/save.yml): {hidden}" in refusal(result).lower()

    assert policy(lab, claim) == "Retain"
    assert saved(lab, space)
