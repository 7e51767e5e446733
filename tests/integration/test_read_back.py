"""A pause and an undelete succeed only if what they claim still holds at their end."""

from in_process import call
from lab.admission import restrict_pods
from repairs import refusal, sends


def test_a_workload_that_starts_again_while_another_stops_fails_the_pause(lab, space):
    for name in ("early", "late"):
        lab.deployment(space, name, lab.claim(space, name))

    def start_the_first_again(*_):
        assert lab.pods(space, "early") == []
        lab.api.patch("deployment", "early", {"spec": {"replicas": 1}}, space)

    with lab.proxy() as proxy:
        rule = proxy.on(sends("PATCH", "/deployments/late"), before=start_the_first_again, times=1)
        result = call("k8s_workload_pause", proxy.kubeconfig, namespaces=[space], concurrency=1)

    assert rule.hits == 1
    assert f"{space}/early: It is not free: Deployment {space}/early" in refusal(result)


def test_a_second_undelete_fails_as_long_as_the_pod_cannot_run(lab, space):
    claim = lab.claim(space, "data", policy="Retain")
    lab.deployment(space, "db", claim)
    restrict_pods(lab, space)
    for name in lab.pod_uids(space):
        lab.api.delete("pod", name, space)
        lab.api.wait_gone("pod", name, space)
    lab.api.delete("pv", claim.volume)

    for _ in range(2):
        result = call(
            "pv_etcd_undelete", lab.kubeconfig, namespaces=[space], etcd_endpoint=[lab.etcd.endpoint], timeout=4
        )
        assert "PodSecurity" in refusal(result)
    assert "deletionTimestamp" not in lab.api.get("pv", claim.volume)["metadata"]
