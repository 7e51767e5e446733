"""An operator may delete any PVC within its reach, whatever that PVC's labels say."""

import pytest

from in_process import call, done
from lab import wait_until
from lab.adversaries import LabelOperator
from lab.examples import manifest, write
from lab.incidents._deletions import Crd, install, resource, unique
from lab.reconciler import finalizers
from repairs import assert_disks_outlive, open_records, rebind, refusal, sends, succeeded

RBAC = "rbac.authorization.k8s.io"
ID = "7f3a9c"


def run(lab, module, folder, *objects, kubeconfig=None, **options):
    path = write(folder / "app.yaml", *objects)
    return call(module, kubeconfig or lab.kubeconfig, manifests=[str(path)], **options)


def policy(lab, claim):
    return lab.api.get("pv", claim.volume)["spec"]["persistentVolumeReclaimPolicy"]


def assert_untouched(lab, claim):
    """Apart from its PV's policy."""
    pvc = lab.api.get("pvc", claim.name, claim.namespace)
    assert (pvc["status"]["phase"], finalizers(pvc)) == ("Bound", ["kubernetes.io/pvc-protection"])
    assert lab.api.get("pv", claim.volume)["spec"]["claimRef"]["uid"] == pvc["metadata"]["uid"]


def cluster_wide_crd(lab):
    return install(lab, Crd(f"{unique('operator')}.example", "Database", namespaced=False))


def test_teardown_keeps_a_disk_whose_label_does_not_name_the_resource(lab, space, tmp_path):
    claim, bystander, far = lab.claim(space, "data"), lab.claim(space, "other"), lab.claim(lab.namespace(), "far")
    with LabelOperator(lab, space) as operator:
        database = operator.adopt("pg", [claim], label=ID)
        mark = lab.mark()
        check = succeeded(run(lab, "k8s_teardown", tmp_path, database, check=True))
        assert lab.writes(mark) == []

        succeeded(run(lab, "k8s_teardown", tmp_path, database))

        assert_disks_outlive(lab, [claim])
    assert claim.volume in [action["name"] for action in check["actions"]]
    assert "uid" not in lab.api.get("pv", claim.volume)["spec"]["claimRef"]
    assert_untouched(lab, bystander)
    assert (policy(lab, far), open_records(lab)) == ("Delete", [])
    assert not succeeded(run(lab, "k8s_teardown", tmp_path, database))["changed"]
    succeeded(call("k8s_pv_retain", lab.kubeconfig, claims=bystander.ref, reclaim_policy="original"))
    assert policy(lab, bystander) == "Delete"


@pytest.mark.parametrize("keep_data", [True, False])
@pytest.mark.parametrize("where", ["cluster-wide", "another namespace"])
def test_teardown_keeps_the_disks_that_an_operator_takes_in_another_namespace(lab, space, tmp_path, where, keep_data):
    claim = lab.claim(space, "data")
    crd = cluster_wide_crd(lab) if where == "cluster-wide" else None
    with LabelOperator(lab, space, crd, home=lab.namespace()) as operator:
        spec = {} if crd else {"destination": {"namespace": space}}
        database = operator.adopt("pg", [claim], label=ID, spec=spec)

        succeeded(run(lab, "k8s_teardown", tmp_path, database, keep_data=keep_data))

        assert_disks_outlive(lab, [claim])


def test_consent_to_erase_lets_the_operator_erase_its_own_and_changes_no_other_pv(lab, space, tmp_path):
    claim, bystander = lab.claim(space, "data"), lab.claim(space, "other")
    with LabelOperator(lab, space) as operator:
        succeeded(run(lab, "k8s_teardown", tmp_path, operator.adopt("pg", [claim], label=ID), keep_data=False))

        lab.wait_disk_gone(claim.pv)
    assert policy(lab, bystander) == "Delete"


def test_a_cluster_wide_resource_reaches_only_as_far_as_its_operators_rights(lab, space, tmp_path):
    near, far, crd = lab.claim(space, "near"), lab.claim(lab.namespace(), "far"), cluster_wide_crd(lab)
    resource(lab, crd, None, "pg", ())
    lab.service_account(space, [{"apiGroups": [crd.group], "resources": ["*"], "verbs": ["update"]}], "operator")
    rule = {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["delete"]}
    subjects = [{"kind": "ServiceAccount", "name": "operator", "namespace": space}]
    role = {"kind": "Role", "name": "claims"}
    lab.api.create(manifest("Role", "claims", space, f"{RBAC}/v1", rules=[rule]))
    lab.api.create(manifest("RoleBinding", "claims", space, f"{RBAC}/v1", roleRef=role, subjects=subjects))

    result = run(lab, "k8s_teardown", tmp_path, manifest(crd.kind, "pg", None, f"{crd.group}/v1"), check=True)

    changed = {action["name"] for action in succeeded(result)["actions"]}
    assert (near.volume in changed, far.volume in changed) == (True, False)


def test_a_teardown_that_stopped_after_the_resource_went_releases_the_other_pvcs(lab, space, tmp_path):
    bystander, crd = lab.claim(space, "other"), install(lab)
    resource(lab, crd, space, "pg", ())
    database = manifest(crd.kind, "pg", space, f"{crd.group}/v1")
    with lab.proxy() as proxy:
        cut = lambda _: proxy.answer(lambda _: True, 401, times=None)  # noqa: E731
        proxy.on(sends("DELETE", "/widgets/pg"), after=cut)
        refusal(run(lab, "k8s_teardown", tmp_path, database, kubeconfig=proxy.kubeconfig))
    assert "lifeboat.k8s/hold" in finalizers(lab.api.get("pvc", "other", space))

    succeeded(run(lab, "k8s_teardown", tmp_path, database))

    assert_untouched(lab, bystander)
    assert open_records(lab) == []


@pytest.mark.parametrize("module", ["pv_rebind", "ns_force_finalize", "crd_force_delete"])
def test_a_resource_that_is_being_deleted_puts_every_pv_of_its_namespace_at_risk(lab, space, module):
    claim, bystander = lab.claim(space, "data"), lab.claim(space, "other")
    with LabelOperator(lab, space) as operator:
        operator.suspended = True
        operator.adopt("pg", [claim], finalizer=True, label=ID)
        lab.api.delete(*((operator.crd.name, "pg", space) if module == "pv_rebind" else ("crd", operator.crd.name)))
        wait_until(lambda: not operator.is_idle, "the resource to be Terminating")
        findings = call("k8s_recovery_info", lab.kubeconfig, namespaces=space)["findings"]

        if module == "pv_rebind":
            succeeded(rebind(lab, namespaces=space))
        else:
            succeeded(call(module, lab.kubeconfig, crds=[operator.crd.name], grace_seconds=0))
        assert_untouched(lab, bystander)
        lab.api.delete("pvc", claim.name, space)

        assert_disks_outlive(lab, [claim])
    assert ("pvc_condemned", "critical", "data") in [(f["code"], f["severity"], f["name"]) for f in findings]
    assert open_records(lab) == []


def test_delete_is_not_put_back_while_an_operator_may_still_act(lab, space):
    claim, crd = lab.claim(space, "data"), install(lab)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    resource(lab, crd, space, "pg")
    lab.api.delete(crd.name, "pg", space)

    result = call("k8s_pv_retain", lab.kubeconfig, namespaces=space, reclaim_policy="original")

    assert policy(lab, claim) == "Retain"
    assert f"{space}/pg" in refusal(result)


def test_rebuild_keeps_every_pv_that_the_operator_of_an_updated_resource_could_take(lab, space, tmp_path):
    claim, crd = lab.claim(space, "data"), install(lab)

    def rebuild(instances):
        database = manifest(crd.kind, "pg", space, f"{crd.group}/v1", spec={"instances": instances})
        return succeeded(run(lab, "k8s_rebuild", tmp_path, database))

    rebuild(3)
    assert policy(lab, claim) == "Delete"

    assert done(rebuild(1)) == [claim.volume, "pg"]
    assert policy(lab, claim) == "Retain"
    assert_untouched(lab, claim)
