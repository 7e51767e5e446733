"""What the tests of the volume repairs have in common."""

from in_process import call
from lab import wait_until

JOURNAL = "lifeboat-system"


def rebind(lab, kubeconfig=None, **options):
    return call("pv_rebind", kubeconfig or lab.kubeconfig, **{"timeout": 120} | options)


def succeeded(result):
    assert result["succeeded"], result["msg"]
    return result


def refusal(result):
    """The text of everything that was refused or failed."""
    assert not result["succeeded"]
    return result["msg"]


def takes_the_lease(request):
    return request.method == "POST" and request.path.endswith("/leases")


def creates_a_volume(request):
    return request.method == "POST" and request.path.endswith("/persistentvolumes") and "dryRun" not in request.query


def sends(method, part):
    """Matches a request with `part` in its path, unless it is a dry run."""
    return lambda request: request.method == method and part in request.path and "dryRun" not in request.query


def delete_volumes(lab, claims):
    for claim in claims:
        lab.api.delete("pv", claim.volume)


def delete_claims(lab, claims):
    for claim in claims:
        lab.api.delete("pvc", claim.name, claim.namespace)


def delete_both(lab, claim):
    delete_volumes(lab, [claim])
    delete_claims(lab, [claim])


def let_go(lab, claim):
    """Its pod ends, so the Terminating claim goes, and the Terminating volume with it."""
    for pod in lab.pod_uids(claim.namespace, claim.name):
        lab.api.delete("pod", pod, claim.namespace)
    lab.api.wait_gone("pv", claim.volume)


def release(lab, claim):
    """Delete an unused claim whose volume is on Retain."""
    delete_claims(lab, [claim])
    lab.api.wait_for("pv", claim.volume, until="Released")


def lose_volume(lab, claim):
    lab.api.delete("pv", claim.volume)
    lab.api.patch("pv", claim.volume, {"metadata": {"finalizers": None}})
    lab.api.patch("pvc", claim.name, {"metadata": {"annotations": {"lab.example/look": "now"}}}, claim.namespace)
    lab.api.wait_for("pvc", claim.name, claim.namespace, "Lost")


def policy(lab, claim):
    return lab.api.get("pv", claim.volume)["spec"]["persistentVolumeReclaimPolicy"]


def assert_healthy(lab, claims, *, same_uid=None):
    for claim in claims:
        pvc, pv = lab.api.get("pvc", claim.name, claim.namespace), lab.api.get("pv", claim.volume)
        for obj in (pvc, pv):
            assert obj["status"]["phase"] == "Bound"
            assert "deletionTimestamp" not in obj["metadata"]
        assert pvc["spec"]["volumeName"] == claim.volume
        assert lab.content(claim.namespace, claim.name) == claim.content
        if same_uid is not None:
            assert (pvc["metadata"]["uid"] == claim.uid) is same_uid


def assert_pod_sees(lab, namespace, app, contents):
    def seen():
        return sorted(filter(None, (lab.pod_content(namespace, name) for name in lab.pod_uids(namespace, app))))

    wait_until(lambda: seen() == sorted(contents), f"the pods of {app} to run on {contents}")


def assert_disks_outlive(lab, claims):
    """Waits until the PVCs have gone, and until each PV has met its policy."""

    def is_settled(claim):
        pv = lab.api.get("pv", claim.volume)
        return pv is None or pv["spec"]["persistentVolumeReclaimPolicy"] == "Retain"

    for claim in claims:
        lab.api.wait_gone("pvc", claim.name, claim.namespace, claim.uid)
    wait_until(lambda: all(map(is_settled, claims)), "the PVs on Delete to go")
    assert [lab.disks.read(claim.pv) for claim in claims] == [claim.content for claim in claims], "A disk was erased."


def assert_out_of_reach(lab, claim):
    """Waits until the PVC has gone and the PV has met its policy, which may be Delete."""
    lab.api.wait_gone("pvc", claim.name, claim.namespace, claim.uid)
    wait_until(lambda: (lab.api.get("pv", claim.volume) or {}).get("status", {}).get("phase") in (None, "Available"))
    assert lab.disks.read(claim.pv) == claim.content, "The disk was erased."


def is_critical(report, claim):
    """Whether a critical finding is about this PVC or its PV."""
    critical = [found for found in report["findings"] if found["severity"] == "critical"]
    return any(
        claim.volume in str(found) or claim.ref in f"{found['namespace']}/{found['name']} {found}" for found in critical
    )


def versions(lab, claims):
    objects = [obj for c in claims for obj in (lab.api.get("pvc", c.name, c.namespace), lab.api.get("pv", c.volume))]
    return [obj["metadata"]["resourceVersion"] for obj in objects]


def open_records(lab):
    return lab.api.list("configmap", JOURNAL, labelSelector="lifeboat.k8s/state=open")


def check_run_and_repeat(lab, playbook, bystanders=(), **variables):
    """What holds for every repair: --check writes nothing, a second run changes nothing, bystanders are untouched."""
    before = versions(lab, bystanders)
    check = lab.playbook(playbook, check=True, diff=True, **variables).succeeded()
    assert check.changed
    assert lab.writes(check) == []
    run = lab.playbook(playbook, **variables).succeeded()
    assert run.changed
    assert _steps(run, "done") == _steps(check, "planned")
    again = lab.playbook(playbook, **variables).succeeded()
    assert again.changed == 0
    assert lab.writes(again) == []
    assert versions(lab, bystanders) == before
    assert open_records(lab) == []
    return run


def _steps(run, status):
    return {(a["action"], a["kind"], a["name"]) for a in run.report["actions"] if a["status"] == status}
