"""The lab's simulated node and storage behave as the tests that stand on them assume."""

import tempfile
import threading
from pathlib import Path

import pytest

from lab import wait_until
from lab.sidecars import PROVISIONER_FINALIZER
from lab.storage import KINDS

pytestmark = pytest.mark.core(order=17)


def attachments(lab, volume):
    return [a for a in lab.api.list("volumeattachment") if a["spec"]["source"]["persistentVolumeName"] == volume]


def attach_error(lab, volume):
    def message():
        return "".join(a["status"].get("attachError", {}).get("message", "") for a in attachments(lab, volume))

    return wait_until(message, "an attach error")


def test_a_pod_reads_every_kind_of_volume(lab, space):
    claims = [lab.claim(space, kind, kind, cloud=False) for kind in KINDS]
    for claim in claims:
        lab.pod(space, claim.name, claim, wait=False)
    for claim in claims:
        lab.api.wait_for("pod", claim.name, space, "Running")
        assert lab.pod_content(space, claim.name) == lab.content(space, claim.name) == f"data of {claim.ref}"
        assert len(attachments(lab, claim.volume)) == (claim.name not in ("hostpath", "nfs", "local"))


def test_every_kind_of_workload_runs(lab, space):
    claim = lab.claim(space, "shared", "nfs", access_mode="ReadWriteMany")
    lab.deployment(space, "web", claim, replicas=2)
    lab.daemonset(space, "agent", claim)
    lab.job(space, "import", claim)
    lab.cronjob(space, "report", claim, active=True)
    assert lab.job(space, "done", claim, exit_code=0)["status"]["succeeded"] == 1
    assert sorted(pod["status"]["phase"] for pod in lab.pods(space)) == ["Running"] * 5 + ["Succeeded"]

    lab.finish_pod(space, *lab.pod_uids(space, "import"))
    lab.api.wait_for("job", "import", space, lambda job: job["status"].get("succeeded"))


@pytest.mark.parametrize(
    ("kind", "late", "source"),
    [("csi", False, "csi"), ("csi", True, "csi"), ("gce-in-tree", True, "gcePersistentDisk")],
)
def test_volumes_are_provisioned(lab, space, kind, late, source):
    storage_class = lab.storage_class(kind, wait_for_consumer=late, cloud=False)
    claims = lab.statefulset(space, "db", replicas=2, storage_class=storage_class)
    assert [lab.pod_content(space, f"db-{index}") for index in range(2)] == [f"data of {c.ref}" for c in claims]
    assert all(source in claim.pv["spec"] for claim in claims)


def test_a_held_pod_keeps_its_disk_and_writes_before_it_stops(lab, space):
    claim = lab.claim(space, "data")
    node = lab.pod(space, "db", claim, hold="forever", last_write="flushed")["spec"]["nodeName"]
    lab.api.delete("pod", "db", space)
    lab.pod(space, "later")  # the kubelet has seen the deletion by now
    assert lab.pod_content(space, "db") == claim.content
    assert claim.pv["spec"]["csi"]["volumeHandle"] in str(lab.api.get("node", node)["status"]["volumesInUse"])

    lab.release_pod(space, "db")
    lab.api.wait_gone("pod", "db", space)
    assert lab.content(space, "data") == "flushed"
    wait_until(lambda: not attachments(lab, claim.volume), "the detach")


def test_a_kubelet_whose_cache_lags_mounts_no_disk_that_is_being_detached(lab, space, monkeypatch):
    claim = lab.claim(space, "data")
    node = lab.pod(space, "old", claim)["spec"]["nodeName"]
    cache, caught_up = lab.kubelet._cluster, threading.Event()
    store = cache._store

    def store_late(kind, *event):
        if kind in ("node", "volumeattachment"):
            caught_up.wait()
        store(kind, *event)

    monkeypatch.setattr(cache, "_store", store_late)
    try:
        lab.api.delete("pod", "old", space)
        wait_until(lambda: "deletionTimestamp" in attachments(lab, claim.volume)[0]["metadata"], "the detach to start")
        lab.pod(space, "new", claim, wait=False, extra={"spec": {"nodeName": node}})
        lab.pod(space, "later")  # the kubelet has seen the new pod by now
        assert lab.api.get("pod", "new", space)["status"]["phase"] == "Pending"
    finally:
        caught_up.set()

    lab.api.wait_for("pod", "new", space, "Running")
    assert lab.pod_content(space, "new") == claim.content


def test_the_attacher_refuses_a_terminating_volume_and_a_missing_disk(lab, space):
    deleted, missing = lab.claims(space, 2)
    lab.api.delete("pv", deleted.volume)
    lab.disks.delete(missing.pv)
    for claim in (deleted, missing):
        lab.pod(space, claim.name, claim, wait=False)
    assert "marked for deletion" in attach_error(lab, deleted.volume)
    assert "does not exist" in attach_error(lab, missing.volume)
    assert {pod["status"]["phase"] for pod in lab.pods(space)} == {"Pending"}


def test_retain_drops_the_provisioners_finalizer_and_keeps_the_disk(lab, space):
    claim = lab.dynamic_claim(space, "data")
    assert PROVISIONER_FINALIZER in claim.pv["metadata"]["finalizers"]
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    lab.api.wait_for("pv", claim.volume, until=lambda pv: PROVISIONER_FINALIZER not in pv["metadata"]["finalizers"])
    lab.api.delete("pv", claim.volume)
    lab.api.delete("pvc", "data", space)
    lab.api.wait_gone("pv", claim.volume)
    assert lab.disks.read(claim.pv) == claim.content


def test_a_scope_removes_what_was_made_in_it_and_nothing_else(lab, space):
    kept = lab.claim(space, "kept")
    with lab.scope():
        inner = lab.namespace()
        claims = lab.statefulset(inner, "db", replicas=1)
        lab.nodes.add("extra", "lab-b")
        lab.nodes.remove("node-2")
    assert [key for key in lab.etcd.keys() if inner in key or claims[0].volume in key] == []  # noqa: SIM118
    assert [node["metadata"]["name"] for node in lab.api.list("node")] == ["node-1", "node-2"]
    assert lab.content(space, "kept") == kept.content


def test_tasks_run_through_ansible_with_the_guard_inside_the_module(lab, tmp_path):
    (tmp_path / "probe.py").write_text(
        "import sys\n"
        "from ansible.module_utils.basic import AnsibleModule\n"
        "module = AnsibleModule({})\n"
        "try:\n"
        "    sys.audit('socket.connect', None, ('192.0.2.1', 443))\n"  # only the event: nothing is sent
        "except PermissionError as error:\n"
        "    module.exit_json(changed=True, refusal=str(error))\n"
        "module.fail_json('not guarded')\n"
    )
    run = lab.tasks([{"probe": {}, "register": "probe"}], env={"ANSIBLE_LIBRARY": tmp_path}).succeeded()
    assert "only loopback" in run["probe"]["refusal"]
    assert (run.changed, run.failed, run.report) == (1, 0, None)


def test_cloud_disks_are_mounted_and_really_deleted(lab, space):
    claims = [lab.claim(space, kind, kind) for kind in KINDS if kind.startswith(("ebs", "gce", "azure"))]
    claims += [lab.dynamic_claim(space, f"new-{kind}", lab.storage_class(kind)) for kind in ("ebs", "gce", "azure")]
    for claim in claims:
        lab.pod(space, claim.name, claim, wait=False)
    for claim in claims:
        lab.api.wait_for("pod", claim.name, space, "Running")
        assert lab.pod_content(space, claim.name) == f"data of {claim.ref}"
    assert {disk.content for cloud in lab.clouds for disk in cloud.disks()} == {claim.content for claim in claims}

    for claim in claims:
        lab.api.delete("pvc", claim.name, space)
        lab.api.delete("pod", claim.name, space)
    for claim in claims:
        lab.api.wait_gone("pv", claim.volume)
    assert [disk for cloud in lab.clouds for disk in cloud.disks()] == []


def test_a_manifests_own_host_path_is_the_folder_that_the_controller_erases(lab, space):
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        folder = Path(parent, "db")
        source = {"hostPath": {"path": str(folder), "type": "DirectoryOrCreate"}}
        claim = lab.claim(space, "data", "hostpath", extra={"spec": source})
        lab.pod(space, "db", claim)
        lab.fill(space, "data", "orders")
        assert (folder / "data").read_text() == "orders"
        lab.api.delete("pod", "db", space)
        lab.api.delete("pvc", "data", space)
        lab.api.wait_gone("pv", claim.volume)
        assert lab.disks.read(claim.pv) is None


def test_a_node_that_is_not_ready_ends_no_pod(lab, space):
    lab.nodes.add("flaky")
    lab.pod(space, "db", node="flaky")
    lab.nodes.set_ready("flaky", False)
    lab.pod(space, "before")  # gives the kubelet time to see each change
    lab.api.delete("pod", "db", space)
    lab.pod(space, "after")
    assert lab.api.get("pod", "db", space)["status"]["phase"] == "Running"
    lab.nodes.set_ready("flaky", True)
    lab.api.wait_gone("pod", "db", space)


def test_what_outlives_an_erased_namespace_is_swept(lab, space):
    erased = lab.namespace()
    for namespace in (space, erased):
        lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "late"}}, namespace)
    lab.erase(*lab.etcd.keys(f"namespaces/{erased}"))
    lab.remove_stragglers()
    assert [bool(lab.etcd.get(f"configmaps/{namespace}/late")) for namespace in (space, erased)] == [True, False]


def test_a_scope_removes_cloud_disks_and_stuck_custom_resources(lab, space):
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"kind": "Gadget", "plural": "gadgets"}
    crd["metadata"] = {"name": "gadgets.lab.example"}
    crd["spec"] = {"group": "lab.example", "scope": "Namespaced", "names": names, "versions": [version]}
    gadget = {"apiVersion": "lab.example/v1", "kind": "Gadget", "metadata": {"name": "g", "finalizers": ["a.b/c"]}}
    kept = lab.claim(space, "kept", "gce")
    with lab.scope():
        inner = lab.namespace()
        dropped = lab.claim(inner, "dropped", "gce")
        lab.api.create(crd)
        lab.api.create(gadget, inner)
        lab.api.delete("crd", "gadgets.lab.example")
    assert [key for key in lab.etcd.keys() if "gadgets" in key] == []  # noqa: SIM118
    assert (lab.disks.exists(kept.pv), lab.disks.exists(dropped.pv)) == (True, False)
