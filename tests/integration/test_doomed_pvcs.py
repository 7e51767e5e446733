"""PVCs that are not marked for deletion yet but will be: by a namespace, an owner, a scale-down or an operator."""

import threading

import pytest

from in_process import call, done
from lab import examples
from lab.adversaries import LabelOperator, delete_namespace, delete_owner, release_pods, slow_pods
from lab.examples import deployment, manifest, statefulset, write
from lab.incidents._deletions import install, resource
from repairs import assert_disks_outlive, delete_claims, is_critical, policy, rebind, refusal, succeeded


def test_recover_saves_the_disks_of_a_deleted_namespace_whose_pod_is_slow(lab, space):
    claims = lab.statefulset(space, "db", replicas=2, hold="forever")
    delete_namespace(lab, space)

    diagnosis = lab.playbook("diagnose", lifeboat_namespaces=space).report
    run = lab.start_playbook("recover", lifeboat_namespaces=space, lifeboat_timeout=5).wait()
    release_pods(lab, space)

    assert_disks_outlive(lab, claims)
    assert run.rc != 0
    assert sorted(done(run.report, "retain")) == sorted(claim.volume for claim in claims)
    assert all(is_critical(diagnosis, claim) for claim in claims)


def by_owner(lab, space, _stack):
    claim = lab.claim(space, "data")
    return claim, delete_owner(lab, space, ("pvc", claim.name))


def by_its_sets_retention_policy(lab, space, _stack):
    [claim] = lab.statefulset(space, "db", replicas=1, when_deleted="Delete")
    lab.api.wait_for("pvc", claim.name, space, lambda pvc: pvc["metadata"].get("ownerReferences"))
    return claim, delete_owner(lab, space, ("statefulset", "db"))


def by_scale_down(lab, space, _stack):
    _, claim = lab.statefulset(space, "db", replicas=2, when_scaled="Delete", hold="forever")
    lab.api.patch("statefulset", "db", {"spec": {"replicas": 1}}, space)
    lab.api.wait_for("pod", "db-1", space, lambda pod: "deletionTimestamp" in pod["metadata"])
    return claim, lambda: release_pods(lab, space)


def by_operator(lab, space, stack):
    claim, operator = lab.claim(space, "data"), stack.enter_context(LabelOperator(lab, space))
    operator.suspended = True
    operator.adopt("pg", [claim], finalizer=True)
    lab.api.delete(operator.crd.name, "pg", space)
    return claim, lambda: setattr(operator, "suspended", False)


@pytest.mark.parametrize("doom", [by_owner, by_its_sets_retention_policy, by_scale_down, by_operator])
def test_a_pvc_that_will_be_deleted_is_critical_and_gets_retain(lab, space, stack, doom):
    bystander = lab.claim(space, "bystander")
    claim, let_it_happen = doom(lab, space, stack)

    diagnosis = call("k8s_recovery_info", lab.kubeconfig, namespaces=space)
    rebind(lab, namespaces=space, timeout=5)
    let_it_happen()

    assert_disks_outlive(lab, [claim])
    assert is_critical(diagnosis, claim)
    # Nothing shows which PVCs an operator takes for its own.
    assert is_critical(diagnosis, bystander) == (doom is by_operator)
    assert policy(lab, bystander) == ("Retain" if doom is by_operator else "Delete")


def test_teardown_of_a_resource_keeps_the_disks_that_its_operator_deletes_by_label(lab, space, tmp_path):
    claims, bystander = lab.statefulset(space, "pg", replicas=2), lab.claim(space, "bystander")
    with LabelOperator(lab, space) as operator:
        path = write(tmp_path / "pg.yaml", operator.adopt("pg", claims))

        lab.playbook("teardown", lifeboat_manifests=path).succeeded()

        assert_disks_outlive(lab, claims)
    assert lab.content(space, bystander.name) == bystander.content


def test_teardown_of_a_resource_keeps_the_disks_of_a_set_that_its_operator_deletes_by_label(lab, space, tmp_path):
    [claim] = lab.statefulset(space, "pg", replicas=1, when_deleted="Delete")
    lab.api.wait_for("pvc", claim.name, space, lambda pvc: pvc["metadata"].get("ownerReferences"))
    with LabelOperator(lab, space) as operator:
        succeeded(apply(lab, "k8s_teardown", tmp_path, operator.adopt("pg", [claim])))

        assert_disks_outlive(lab, [claim])


def test_rebuild_leaves_a_pvc_on_retain_that_the_manifest_scales_away(lab, space, tmp_path):
    storage_class, retention = lab.storage_class(), {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}

    def rebuild(replicas, **options):
        path = write(tmp_path / "app.yaml", statefulset(space, storage_class, replicas, **retention))
        return succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], **options))

    rebuild(2)
    staying, condemned = (lab.fill(space, name) for name in examples.CLAIMS[:2])
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    slow_pods(lab, space)
    late = threading.Timer(20, release_pods, [lab, space])  # for a run that waits for the pod
    late.start()

    rebuild(1, reclaim_policy="original")
    late.cancel()
    release_pods(lab, space)

    assert_disks_outlive(lab, [condemned])
    assert policy(lab, staying) == "Delete"


def apply(lab, module, folder, *objects, **options):
    return call(module, lab.kubeconfig, manifests=[str(write(folder / "app.yaml", *objects))], **options)


def test_rebuild_does_not_roll_a_pod_off_a_deleted_pvc_that_the_manifests_lack(lab, space, tmp_path):
    claim = lab.claim(space, "data")
    app = deployment(space, "db", claim)
    app["spec"]["strategy"] = {"type": "Recreate"}
    succeeded(apply(lab, "k8s_rebuild", tmp_path, app))
    pods = lab.pod_uids(space)
    delete_claims(lab, [claim])
    app["spec"]["template"]["spec"]["containers"][0]["image"] = "db:2"

    result = apply(lab, "k8s_rebuild", tmp_path, app, timeout=20)

    assert lab.pod_uids(space) == pods
    assert policy(lab, claim) == "Retain"
    assert f"lifeboat_claims={claim.ref}" in refusal(result)
    succeeded(rebind(lab, claims=claim.ref, allow_downtime=True))
    succeeded(apply(lab, "k8s_rebuild", tmp_path, app))
    assert lab.content(space, "data") == claim.content


def test_rebuild_retains_what_an_operator_may_delete_when_its_resource_changes(lab, space, tmp_path):
    claim = lab.claim(space, "pg-2", claim_extra={"metadata": {"labels": {"cluster-name": "main"}}})
    bystander, crd = lab.claim(lab.namespace(), "bystander"), install(lab)
    resource(lab, crd, space, finalizers=(), spec={"instances": 2})
    smaller = manifest(crd.kind, "main", space, f"{crd.group}/v1", spec={"instances": 1})

    succeeded(apply(lab, "k8s_rebuild", tmp_path, smaller))
    delete_claims(lab, [claim])

    assert_disks_outlive(lab, [claim])
    assert policy(lab, bystander) == "Delete"


def test_a_pvc_that_its_operator_deletes_after_the_teardown_gets_its_disk_back(lab, space, tmp_path):
    storage_class = lab.storage_class()
    claim = lab.dynamic_claim(space, "pgdata", storage_class)
    with LabelOperator(lab, space) as operator:
        operator.suspended = True
        database = operator.adopt("pg", [claim])
        succeeded(apply(lab, "k8s_teardown", tmp_path, database))
        operator.suspended = False
        lab.api.wait_for("pv", claim.volume, until="Released")

    succeeded(apply(lab, "k8s_rebuild", tmp_path, database))

    assert lab.bound(space, claim.name).content == claim.content
    assert not succeeded(apply(lab, "k8s_rebuild", tmp_path, database))["changed"]


@pytest.mark.parametrize("module", ["pv_rebind", "k8s_pv_retain"])
@pytest.mark.parametrize("verbs", ["get list patch", "get patch"])
def test_retain_needs_no_right_to_the_pvcs_of_other_namespaces(lab, space, module, verbs):
    claim = lab.claim(space, "data")
    lab.pod(space, "db", claim)
    delete_claims(lab, [claim])
    rbac, role = "rbac.authorization.k8s.io", {"kind": "Role", "name": "claims"}
    rule = {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["get", "list"]}
    subjects = [{"kind": "ServiceAccount", "name": "tenant", "namespace": space}]
    lab.api.create(manifest("Role", "claims", space, f"{rbac}/v1", rules=[rule]))
    lab.api.create(manifest("RoleBinding", "claims", space, f"{rbac}/v1", roleRef=role, subjects=subjects))
    volumes = {"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": verbs.split()}
    kubeconfig = lab.kubeconfig_for(lab.service_account(space, [volumes], "tenant"))
    lab.wait_allowed(space, "tenant", "list", "persistentvolumeclaims")

    call(module, kubeconfig, namespaces=space)
    lab.api.delete("pod", "db", space)

    assert_disks_outlive(lab, [claim])
