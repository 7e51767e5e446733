"""grow writes no request that nothing will meet, and succeeds only if the pods run at its end."""

import pytest
from growing import assert_grown, database, expanding, grow, template_sizes

from lab.admission import restrict_pods
from repairs import refusal, sends, succeeded


@pytest.mark.parametrize("kind", ["nfs", "hostpath", "local"])
def test_a_pv_that_nothing_expands_is_refused_before_any_write(lab, space, kind):
    [claim] = lab.statefulset(space, "db", replicas=1, kind=kind, storage_class=expanding(lab))
    mark = lab.mark()

    said = refusal(grow(lab, "2Gi", workloads=f"{space}/sts/db", timeout=3))

    assert lab.writes(mark) == []
    assert f"Its PV {claim.volume} is of the type {kind}" in said.replace("hostPath", "hostpath")
    assert template_sizes(lab, space) == ["1Gi"]
    assert not succeeded(grow(lab, "1Gi", claims=claim.ref))["changed"]


def test_a_request_that_was_raised_in_vain_is_not_waited_for(lab, space):
    claim, other = lab.claim(space, "data", "nfs", storage_class=expanding(lab)), database(lab, space, replicas=1)
    lab.api.patch("pvc", "data", {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}, space)

    said = refusal(grow(lab, "2Gi", namespaces=space, timeout=20))

    assert f"{claim.ref}: Its PV {claim.volume} is of the type nfs" in said
    assert_grown(lab, other, 2)


def test_a_file_system_without_a_size_is_refused(lab, space):
    extra = {"spec": {"csi": {"driver": "efs.csi.aws.com"}}}
    claim = lab.claim(space, "data", storage_class=expanding(lab), policy="Retain", extra=extra)
    mark = lab.mark()
    assert "nothing in Kubernetes can expand" in refusal(grow(lab, "2Gi", claims=claim.ref, timeout=3))
    assert lab.writes(mark) == []


@pytest.mark.parametrize("kind", ["statefulset", "deployment"])
def test_a_pod_that_goes_and_cannot_come_back_fails_the_run(lab, space, kind):
    if kind == "statefulset":
        claims = database(lab, space, replicas=1)
        moment = sends("POST", "/statefulsets")
    else:
        claims = [lab.dynamic_claim(space, "data", expanding(lab))]
        lab.deployment(space, "db", claims[0])
        moment = sends("PATCH", "/persistentvolumeclaims/")
    restrict_pods(lab, space)

    def lose_the_pod(*_):
        for name, uid in lab.pod_uids(space).items():
            lab.api.delete("pod", name, space)
            lab.api.wait_gone("pod", name, space, uid)

    with lab.proxy() as proxy:
        proxy.on(moment, before=lose_the_pod, times=1)
        assert "PodSecurity" in refusal(grow(lab, "2Gi", proxy.kubeconfig, namespaces=space, timeout=6))
    assert "PodSecurity" in refusal(grow(lab, "2Gi", namespaces=space, timeout=2))
