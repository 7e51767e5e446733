"""teardown, unstick and rebuild report success only for what they have read back."""

import threading

import pytest
from verdicts import found

from ansible_collections.lifeboat.k8s.plugins.module_utils._ansible.runner import PROGRESS_VARIABLE
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.deletions import finalizers
from in_process import call, done
from lab import wait_until
from lab.examples import deployment, manifest, statefulset, write
from lab.storage import claim_spec
from lab.workloads import pod_template
from repairs import refusal, succeeded


def rebuild(lab, path, **options):
    return call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], **{"cloud": False, "timeout": 120} | options)


def torn_down(lab, space, path):
    """A database that was built, written to, and torn down with its data kept."""
    write(path, statefulset(space, lab.storage_class(), replicas=1))
    succeeded(rebuild(lab, path))
    claim = lab.fill(space, "data-db-0")
    succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(path)]))
    return claim


def test_a_pending_pvc_shows_its_cause_at_once_and_fails_with_it(lab, space, tmp_path, monkeypatch):
    monkeypatch.setenv(PROGRESS_VARIABLE, str(progress := tmp_path / "progress"))
    claim = manifest("PersistentVolumeClaim", "data", space, spec=claim_spec("gp2"))
    result = rebuild(lab, write(tmp_path / "app.yaml", claim, deployment(space, "web", "data")), timeout=8)
    assert "Its StorageClass gp2 does not exist" in refusal(result)
    assert f"PersistentVolumeClaim {space}/data: The PVC is Pending. Its StorageClass gp2" in progress.read_text()


def test_a_kept_volume_that_the_binder_would_pass_over_is_refused_before_anything_is_applied(lab, space, tmp_path):
    if lab.version < "v1.34":
        pytest.skip("VolumeAttributesClass is off in this version")
    claim = torn_down(lab, space, path := tmp_path / "db.yaml")
    lab.api.patch("pv", claim.volume, {"spec": {"volumeAttributesClassName": "fast"}})
    result = rebuild(lab, path)
    assert ("volumeAttributesClassName" in refusal(result), done(result, "apply")) == (True, [])

    wanted = statefulset(space, claim.pv["spec"]["storageClassName"], replicas=1)
    wanted["spec"]["volumeClaimTemplates"][0]["spec"]["volumeAttributesClassName"] = "fast"
    succeeded(rebuild(lab, write(path, wanted)))
    assert lab.pod_content(space, "db-0") == claim.content


class TestAKeptVolumeThatWasDeleted:
    @pytest.fixture
    def claim(self, lab, space, tmp_path):
        claim = torn_down(lab, space, tmp_path / "db.yaml")
        lab.api.delete("pv", claim.volume)
        lab.api.wait_gone("pv", claim.volume)
        return claim

    def test_comes_back_from_the_journal_once(self, lab, space, tmp_path, claim):
        assert done(succeeded(rebuild(lab, tmp_path / "db.yaml")), "create_volume") == [claim.volume]
        assert lab.pod_content(space, "db-0") == claim.content
        assert not succeeded(rebuild(lab, tmp_path / "db.yaml"))["changed"]

        # What the user erases after a rebuild is no longer owed.
        lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
        lab.api.delete("statefulset", "db", space)
        lab.api.delete("pvc", claim.name, space)
        lab.api.wait_gone("pv", claim.volume)
        succeeded(rebuild(lab, tmp_path / "db.yaml"))
        assert lab.pod_content(space, "db-0") == ""

    def test_is_refused_with_its_disk_if_the_journal_has_no_copy(self, lab, space, tmp_path, claim):
        for record in lab.api.list("configmap", "lifeboat-system"):
            if any('"type":"retain"' in text and claim.volume in text for text in record.get("data", {}).values()):
                lab.api.delete("configmap", record["metadata"]["name"], "lifeboat-system")
        result = rebuild(lab, tmp_path / "db.yaml")
        assert (claim.pv["spec"]["csi"]["volumeHandle"] in refusal(result), done(result)) == (True, [])
        succeeded(rebuild(lab, tmp_path / "db.yaml", force=True))
        assert (lab.pod_content(space, "db-0"), lab.disks.read(claim.pv)) == ("", claim.content)


def test_a_kept_volume_that_nothing_took_is_named(lab, space, tmp_path):
    name = f"{space}-app"
    path = write(tmp_path / "app.yaml", manifest("Namespace", name), deployment(name, "operator"))
    succeeded(rebuild(lab, path))
    old = lab.dynamic_claim(name, "pgdata-x7k2")
    succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(path)]))

    result = succeeded(rebuild(lab, path))

    assert [(finding["code"], finding["name"]) for finding in result["findings"]] == [("pv_kept", old.volume)]
    lab.dynamic_claim(name, "pgdata-q9m4")
    assert found(lab, name, "pv_kept")["name"] == old.volume


def test_a_resource_with_no_status_is_not_ready_where_its_crd_declares_conditions(lab, space, tmp_path):
    group = f"{space}.example.com"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    status = {"type": "object", "properties": {"conditions": {"type": "array", "items": anything}}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"status": status}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    spec = {"group": group, "scope": "Namespaced", "names": {"plural": "dbs", "kind": "Db"}, "versions": [version]}
    crd = manifest("CustomResourceDefinition", f"dbs.{group}", api_version="apiextensions.k8s.io/v1", spec=spec)
    path = write(tmp_path / "app.yaml", crd, manifest("Db", "main", space, f"{group}/v1"))
    assert "no status yet" in refusal(rebuild(lab, path, timeout=6))
    for ready in ("False", "True"):
        conditions = [{"type": "Ready", "status": ready, "message": "no licence"}]
        lab.api.patch(f"dbs.{group}", "main", {"status": {"conditions": conditions}}, space, "status")
        result = rebuild(lab, path, timeout=2)
        assert result["succeeded"] if ready == "True" else "no licence" in refusal(result)


@pytest.mark.parametrize("exit_code", [0, 1])
def test_a_job_that_deletes_itself_is_judged_by_how_it_ended(lab, space, tmp_path, exit_code):
    template = pod_template("migrate", restart="Never", exit_code=exit_code)
    spec = {"ttlSecondsAfterFinished": 0, "backoffLimit": 0, "template": template}
    path = write(tmp_path / "job.yaml", manifest("Job", "migrate", space, "batch/v1", spec=spec))
    with lab.proxy() as proxy:

        def has_gone(_request):
            if any(request.method == "PATCH" and "/jobs/" in request.path for request in proxy.writes):
                lab.api.wait_gone("job", "migrate", space)

        proxy.on(lambda r: r.method == "GET" and r.path.endswith("/jobs/migrate"), before=has_gone, times=1000)
        result = call("k8s_rebuild", proxy.kubeconfig, manifests=[str(path)], timeout=60)
    assert "backoff limit" in refusal(result) if exit_code else result["succeeded"]


class TestAPodThatStopsSlowly:
    @pytest.fixture(autouse=True)
    def _slow_pod(self, lab, space, monkeypatch):
        monkeypatch.setattr(finalizers, "CONTROL_PLANE_SECONDS", 1)
        brief = {"spec": {"terminationGracePeriodSeconds": 1}}
        lab.pod(space, "db", lab.claim(space, "data"), hold="forever", node="node-1", extra=brief)

    def test_is_waited_for_on_a_ready_node(self, lab, space):
        timer = threading.Timer(10, lab.release_pod, (space, "db"))
        timer.start()
        result = call("k8s_teardown", lab.kubeconfig, namespaces=space, grace_seconds=1, timeout=120)
        timer.join()
        succeeded(result)

    def test_gets_advice_about_its_node_only_if_that_is_not_ready(self, lab, space):
        lab.api.delete("namespace", space)
        wait_until(lambda: "deletionTimestamp" in lab.api.get("pod", "db", space)["metadata"], "the pod to be deleted")

        def unstick():
            return refusal(call("ns_force_finalize", lab.kubeconfig, namespaces=space, grace_seconds=1, timeout=6))

        said = unstick()
        assert ("node-1 is Ready" in said, "machine is off" in said) == (True, False)
        lab.nodes.set_ready("node-1", False)
        assert "machine is off" in unstick()
