"""A time-out in the lab says why, and one scope's kinds and policies do not reach into the next."""

import pytest

from lab import LabError, wait_until
from lab.examples import manifest
from lab.incidents._deletions import error_of
from lab.waiting import state_of_labs


def test_a_time_out_shows_what_a_pod_waits_for(lab, space, monkeypatch):
    claim = lab.claim(space, "data")
    monkeypatch.setitem(lab.attacher.errors, claim.volume, "the bus is full")
    lab.pod(space, "fine")
    lab.pod(space, "homeless", node="nowhere", wait=False)
    lab.pod(space, "db", claim, node="node-1", wait=False)
    disk = claim.pv["spec"]["csi"]["volumeHandle"]
    expected = [
        f"{space}/db: Pending; on node-1; the kubelet waits for PV {claim.volume} to be attached",
        f"{space}/homeless: Pending; no node; PodScheduled=False 0/",
        f"{space}/data: Bound; PV {claim.volume}",
        f"{claim.volume}: Bound; Delete; claimRef {space}/data with a uid",
        f"{claim.volume} is not on node-1; the bus is full",
        "node-1: Ready; volumesInUse [",
        disk,
        "Events, newest first:\n    ",
    ]
    wait_until(lambda: all(words in state_of_labs() for words in expected), "the trouble to show")

    for wait in (
        lambda: wait_until(bool, timeout=0),
        lambda: lab.api.wait_for("pod", "db", space, "Running", timeout=0),
        lambda: lab.tasks([{"ansible.builtin.fail": {}}]).succeeded(),
        lambda: lab.start_tasks([{"ansible.builtin.wait_for": {"timeout": 300}}]).wait(0),
    ):
        with pytest.raises((LabError, AssertionError)) as failure:
            wait()
        assert [words for words in expected if words not in str(failure.value)] == []
        assert f"{space}/fine: " not in str(failure.value)


def test_a_kind_is_served_for_as_long_as_its_scope_lasts(lab, space):
    group = "lab.k8s.io"
    for scope in ("Namespaced", "Cluster") * 3:
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        spec = {"group": group, "scope": scope, "names": {"kind": "Gizmo", "plural": "gizmos"}, "versions": [version]}
        crd = manifest("CustomResourceDefinition", f"gizmos.{group}", None, "apiextensions.k8s.io/v1", spec=spec)
        crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
        with lab.scope():
            lab.api.create(crd)
            assert lab.api.request("GET", f"/apis/{group}/v1/gizmos")["items"] == []
            assert (space in lab.api.path(f"gizmos.{group}", "g", space)) == (scope == "Namespaced")
        assert error_of(lambda: lab.api.request("GET", f"/apis/{group}/v1")).startswith("404")


def test_a_policy_ends_with_its_scope(lab, space):
    if lab.version < "v1.30":
        pytest.skip("This version has no ValidatingAdmissionPolicy")

    def refusal():
        path = lab.api.path("configmap", None, space)
        return error_of(lambda: lab.api.request("POST", path, {"metadata": {"name": "banned"}}, dryRun="All"))

    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
    policy = {"matchConstraints": {"resourceRules": [rule]}}
    policy["validations"] = [{"expression": "object.metadata.name != 'banned'"}]
    with lab.scope():
        for kind, spec in (("Policy", policy), ("PolicyBinding", {"policyName": space, "validationActions": ["Deny"]})):
            version = "admissionregistration.k8s.io/v1"
            lab.api.create(manifest(f"ValidatingAdmission{kind}", space, None, version, spec=spec))
        wait_until(refusal, "the policy")
    assert refusal() == ""
