"""Two PVCs whose disk only Retain would keep: one that goes before a teardown holds it, and one that is undeleted."""

from in_process import call
from lab.adversaries import LabelOperator, delete_owner
from repairs import succeeded


def test_teardown_reserves_the_pv_of_a_condemned_pvc_right_after_retain(lab, space):
    claim = lab.claim(space, "data")
    delete_owner(lab, space, ("pvc", claim.name))

    result = call("k8s_teardown", lab.kubeconfig, namespaces=[space], check=True)

    first = [(action["action"], action["name"]) for action in result["actions"][:2]]
    assert first == [("retain", claim.volume), ("reserve", claim.volume)]


def test_an_undeleted_pvc_gets_the_warning_that_its_operator_may_delete_it(lab, space):
    [claim] = lab.statefulset(space, "pg", replicas=1)
    with LabelOperator(lab, space) as operator:
        operator.suspended = True
        operator.adopt("pg", [claim], finalizer=True)
        lab.api.delete(operator.crd.name, "pg", space)
        lab.api.delete("pvc", claim.name, space)

        result = call("pv_etcd_undelete", lab.kubeconfig, namespaces=[space], etcd_endpoint=lab.etcd.endpoint)

    assert f"its operator may delete PersistentVolumeClaim {claim.ref}" in " ".join(succeeded(result)["notes"])
