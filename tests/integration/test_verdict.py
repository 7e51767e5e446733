"""Each finding of the verdict: it is staged, named with its cause, and cleared by the step that it prints."""

import pytest
from growing import grow
from verdicts import assert_clears, assert_for_a_person, diagnose, follow, found, hours_later, incidents

from lab import drivers, sidecars, wait_until
from lab.admission import restrict_pods
from lab.examples import manifest
from lab.storage import claim_spec
from repairs import assert_pod_sees, release


def pending_claim(lab, space, storage_class, name="data", **spec):
    lab.api.create(manifest("PersistentVolumeClaim", name, space, spec=claim_spec(storage_class) | spec))


def named_class(lab, name, **extra):
    return lab.storage_class(extra={"metadata": {"name": name}, **extra})


def touch(lab, space, name="data"):
    """So that the binder looks now, and not at its next pass."""
    lab.api.patch("pvc", name, {"metadata": {"annotations": {"lab.example/look": "now"}}}, space)


def set_status(lab, claim, status):
    """The lab has no resizer, so this writes what external-resizer does."""
    lab.api.patch("pvc", claim.name, {"status": status}, claim.namespace, "status")


class TestAPendingClaim:
    @pytest.mark.follows("pvc_pending")
    def test_whose_class_does_not_exist(self, lab, space):
        pending_claim(lab, space, space)
        assert found(lab, space, "pvc_pending")["severity"] == "warning"
        lab.pod(space, "db", "data", wait=False)
        finding = found(lab, space, "pvc_pending", f"StorageClass {space} does not exist")
        assert finding["severity"] == "error"
        assert_for_a_person(finding, f"Create the StorageClass {space}")
        named_class(lab, space)
        touch(lab, space)
        assert_clears(lab, space)

    def test_whose_provisioner_is_not_installed(self, lab, space, monkeypatch):
        pending_claim(lab, space, named_class(lab, space, provisioner="efs.csi.aws.com"))
        lab.pod(space, "db", "data", wait=False)
        assert found(lab, space, "pvc_pending", "no CSI driver of that name")["data"]["passing"]
        hours_later(monkeypatch)
        finding = found(lab, space, "pvc_pending")
        assert finding["severity"] == "error"
        assert_for_a_person(finding, "Install efs.csi.aws.com")

    def test_that_its_driver_refuses(self, lab, space):
        refusing = {sidecars.FAIL: "code = ResourceExhausted desc = VolumeLimitExceeded"}
        pending_claim(lab, space, named_class(lab, space, parameters=refusing))
        assert_for_a_person(found(lab, space, "pvc_pending", "VolumeLimitExceeded"), "Mend what the provisioner names")

    def test_that_names_a_volume_which_is_too_small_or_taken(self, lab, space):
        lab.volume(space, policy="Retain")
        pending_claim(lab, space, "", volumeName=space, resources={"requests": {"storage": "9Gi"}})
        assert_for_a_person(found(lab, space, "pvc_pending", "requested PV is too small"), "create it again")
        lab.api.delete("pvc", "data", space)
        pending_claim(lab, space, "", "second", volumeName=lab.claim(space, "owner").volume)
        found(lab, space, "pvc_pending", f"belongs to PersistentVolumeClaim {space}/owner")

    @pytest.mark.follows("pod_unschedulable")
    def test_that_waits_for_a_consumer_is_quiet_until_a_pod_finds_no_volume(self, lab, space):
        static = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
        pending_claim(lab, space, named_class(lab, space, **static))
        assert incidents(lab, namespaces=space) == []
        lab.pod(space, "db", "data", wait=False)
        finding = found(lab, space, "pod_unschedulable", "didn't find available persistent volumes")
        assert_for_a_person(finding, "Create a PV of its class")
        with lab.paused("scheduler"):  # If it tried while the PV was still Pending, it would then wait for minutes.
            lab.volume(space, storage_class=space)
            lab.api.wait_for("pv", space, until="Available")
        assert_clears(lab, space)


@pytest.mark.follows("pvc_missing")
def test_a_pod_that_names_no_claim(lab, space):
    lab.pod(space, "db", "dta", wait=False)
    assert_for_a_person(found(lab, space, "pvc_missing", "pod db waits"), "Create the PVC")
    lab.claim(space, "dta")
    assert_clears(lab, space)


@pytest.mark.follows("pv_released")
def test_a_pod_whose_claim_has_gone_is_sent_to_its_released_volume(lab, space):
    release(lab, claim := lab.claim(space, "data", policy="Retain"))
    lab.pod(space, "db", claim, wait=False)
    finding = found(lab, space, "pv_released", "a pod waits")
    assert finding["severity"] == "error"
    follow(lab, finding)
    assert_pod_sees(lab, space, "db", [claim.content])


@pytest.mark.follows("multi_attach")
def test_a_rolling_update_that_cannot_end_for_multi_attach(lab, space, monkeypatch):
    lab.deployment(space, "web", claim := lab.claim(space, "data"), node="node-1")
    elsewhere = {"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "node-2"}}}}}
    lab.api.patch("deployment", "web", elsewhere, space)
    assert found(lab, space, "multi_attach", "the old pod must stop first")["severity"] == "warning"
    with monkeypatch.context() as later:
        hours_later(later)
        finding = found(lab, space, "multi_attach")
    assert finding["severity"] == "error"
    follow(lab, finding)
    wait_until(lambda: [pod["spec"]["nodeName"] for pod in lab.wait_running(space, "web", 1)] == ["node-2"], "the move")
    assert_pod_sees(lab, space, "web", [claim.content])
    assert_clears(lab, space)


@pytest.mark.follows("attach_limit")
def test_a_node_that_can_attach_no_more(lab, space):
    lab.nodes.add(space, zone=space, runs=())
    limited = {"name": drivers.LAB.name, "nodeID": space, "allocatable": {"count": 1}}
    lab.api.patch("csinode", space, {"spec": {"drivers": [limited]}})
    lab.api.patch("node", space, {"metadata": {"labels": {drivers.LAB.zone_key: space}}})
    first, second = (lab.claim(space, name, zone=space) for name in ("first", "second"))
    lab.pod(space, "first", first)
    lab.pod(space, "second", second, wait=False)
    assert_for_a_person(found(lab, space, "attach_limit", "exceed max volume count"), "Add a node")
    lab.nodes.add(f"{space}-2", zone=space)
    assert_clears(lab, space)


def test_a_pod_that_asks_for_more_than_any_node_has(lab, space, monkeypatch):
    greedy = [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "9000"}}}]
    lab.pod(space, "db", lab.claim(space, "data"), wait=False, extra={"spec": {"containers": greedy}})
    assert found(lab, space, "pod_unschedulable", "Insufficient cpu")["severity"] == "warning"
    hours_later(monkeypatch)
    finding = found(lab, space, "pod_unschedulable")
    assert finding["severity"] == "error"
    assert_for_a_person(finding, "Add a node")


@pytest.mark.follows("pod_not_running")
def test_a_pod_that_the_kubelet_cannot_mount_for(lab, space):
    claim = lab.claim(space, "data", "nfs")
    lab.disks.delete(claim.pv)
    pod = lab.pod(space, "db", claim, wait=False)
    subject = {"kind": "Pod", "namespace": space, "name": "db", "uid": pod["metadata"]["uid"]}
    said = {"type": "Warning", "reason": "FailedMount", "message": "mount.nfs: No such file or directory"}
    lab.api.create(
        {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "db"}, "involvedObject": subject} | said, space
    )
    assert_for_a_person(found(lab, space, "pod_not_running", "mount.nfs: No such file"), "what the kubelet names")
    lab.disks.files.create(claim.pv)
    assert_clears(lab, space)


@pytest.mark.parametrize("kind", ["deployment", "statefulset"])
@pytest.mark.follows("pod_refused")
def test_a_workload_whose_pods_admission_refuses(lab, space, kind):
    if kind == "deployment":
        lab.deployment(space, "db", lab.claim(space, "data"))
    else:
        lab.statefulset(space, "db", replicas=1)
    restrict_pods(lab, space)
    for name in lab.pod_uids(space):
        lab.api.delete("pod", name, space)
    finding = found(lab, space, "pod_refused", "violates PodSecurity")
    assert finding["severity"] == "error"
    assert_for_a_person(finding, "Change the pod template, or the policy")


@pytest.mark.follows("placement_conflict")
def test_a_cordon_is_a_warning_at_first_and_a_selector_is_an_error(lab, space):
    claim = lab.claim(space, "data", "local")
    lab.kubectl("cordon", "node-1")
    try:
        lab.pod(space, "db", claim, wait=False)
        finding = found(lab, space, "placement_conflict", "cordoned, tainted or not Ready: node-1")
        assert finding["severity"] == "warning"
        assert_for_a_person(finding, "Open one of those nodes")
    finally:
        lab.kubectl("uncordon", "node-1")
    assert_clears(lab, space)
    lab.pod(space, "other", claim, node="node-2", wait=False)
    finding = found(lab, space, "placement_conflict", "rules out the nodes of its disks: data in node-1")
    assert finding["severity"] == "error"
    assert_for_a_person(finding, "Change the pod's nodeSelector")


@pytest.mark.follows("driver_missing")
def test_a_driver_that_runs_nowhere(lab, space):
    claim = lab.claim(
        space, "data", "nfs", extra={"spec": {"nfs": None, "csi": {"driver": "rbd.example", "volumeHandle": space}}}
    )
    assert found(lab, space, "driver_missing", "rbd.example runs on no node")["severity"] == "warning"
    lab.pod(space, "db", claim, wait=False)
    finding = found(lab, space, "driver_missing", "where its pod is")
    assert finding["severity"] == "error"
    assert_for_a_person(finding, "Install that CSI driver")


@pytest.mark.follows("resize_stuck")
def test_a_resize_that_does_not_happen(lab, space):
    claim = lab.dynamic_claim(space, "data", named_class(lab, space, allowVolumeExpansion=True))
    with lab.paused("resizer"):
        lab.api.patch("pvc", "data", {"spec": {"resources": {"requests": {"storage": "900Ti"}}}}, space)
        assert_for_a_person(found(lab, space, "resize_stuck", "No resizer"), "external-resizer")
    finding = found(lab, space, "resize_stuck", "the largest disk has")
    assert_for_a_person(finding, "Run grow for it, with a lifeboat_size that the driver allows. It must stay above 1Gi")
    assert grow(lab, "2Gi", claims=claim.ref)["succeeded"]
    assert_for_a_person(found(lab, space, "resize_stuck", "at the next mount"), "restart its pod")
    lab.pod(space, "db", claim)
    assert_clears(lab, space)


@pytest.mark.follows("modify_stuck")
def test_a_change_of_attributes_class_that_the_driver_refuses(lab, space):
    if lab.version < "v1.34":
        pytest.skip("VolumeAttributesClass is off in this version")
    claim = lab.claim(space, "data")
    lab.api.patch("pvc", "data", {"spec": {"volumeAttributesClassName": "fast"}}, space)
    target = {"targetVolumeAttributesClassName": "fast"}
    set_status(
        lab, claim, {"currentVolumeAttributesClassName": "slow", "modifyVolumeStatus": target | {"status": "Pending"}}
    )
    assert_for_a_person(found(lab, space, "modify_stuck", "fast, which does not exist"), "Create the class fast")
    refused = {"type": "ModifyVolumeError", "status": "True", "message": "iops too high"}
    set_status(lab, claim, {"conditions": [refused], "modifyVolumeStatus": target | {"status": "Infeasible"}})
    follow(lab, found(lab, space, "modify_stuck", "iops too high"))
    assert_clears(lab, space)


@pytest.mark.follows("pv_kept")
def test_a_kept_volume_stays_visible_until_something_takes_it(lab, space):
    lab.volume(space, content="kept", policy="Retain", reserved_for=(space, "data"))
    follow(lab, found(lab, space, "pv_kept", "nothing uses its data"))
    assert_clears(lab, space)
    lab.volume(f"{space}-old", content="older", policy="Retain", reserved_for=(space, "data"))
    follow(lab, found(lab, space, "pv_kept", "has another PV now"))
    assert_clears(lab, space)
    assert (lab.content(space, "data"), lab.content(space, "data-earlier")) == ("kept", "older")


@pytest.mark.follows("pv_leftover")
def test_a_released_local_volume_without_its_node_is_a_leftover(lab, space):
    lab.nodes.add(space)
    claim = lab.claim(
        space, "data", "local", extra={"spec": {"nodeAffinity": drivers.affinity("kubernetes.io/hostname", space)}}
    )
    lab.nodes.remove(space)
    lab.api.delete("pvc", "data", space)
    finding = found(lab, space, "pv_leftover", f"node {space}")
    assert finding["severity"] == "warning"
    follow(lab, finding)
    lab.api.wait_gone("pv", claim.volume)


def test_an_idle_volume_in_a_zone_without_nodes_is_only_a_warning(lab, space):
    claim = lab.claim(space, "data", "ebs", cloud=False, zone="us-east-1c")
    lab.nodes.in_zone("us-east-1a")
    lab.nodes.remove(lab.nodes.in_zone("us-east-1c"))
    finding = found(lab, space, "affinity_conflict")
    assert finding["severity"] == "warning"
    assert_for_a_person(finding, "unless an autoscaler will")
    lab.pod(space, "db", claim, wait=False)
    finding = found(lab, space, "affinity_conflict")
    assert (finding["severity"], "lifeboat_to_zone=us-east-1a" in finding["next"]) == ("error", True)


@pytest.mark.follows("delete_policy", "in_tree_volume", "deprecated_topology")
def test_each_piece_of_advice_is_cleared_by_its_step_or_says_what_to_do(lab, space):
    beta = "failure-domain.beta.kubernetes.io/region"
    lab.nodes.add(space, labels={beta: "old"})
    lab.claim(space, "keys", policy="Retain", extra={"spec": {"nodeAffinity": drivers.affinity(beta, "old")}})
    lab.claim(space, "plugin", "gce-in-tree", cloud=False)
    advice = {finding["code"]: finding for finding in diagnose(lab, namespaces=space)["findings"]}
    follow(lab, advice.pop("delete_policy"))
    follow(lab, advice.pop("in_tree_volume"), cloud=False)
    assert advice["deprecated_topology"]["next"].startswith("Keep those labels")
    upgraded = {"metadata": {"labels": {beta: None, drivers.REGION_LABEL: "old"}}}
    follow(lab, advice["deprecated_topology"], first=lambda: lab.api.patch("node", space, upgraded))
    assert [finding["code"] for finding in diagnose(lab, namespaces=space)["findings"]] == ["unguarded"]


def test_a_healthy_cluster_at_work_passes_a_scheduled_check(new_lab):
    lab = new_lab()
    space = lab.namespace()
    lab.deployment(
        space, "web", lab.claim(space, "shared", "nfs", access_mode="ReadWriteMany"), replicas=2, hold="forever"
    )
    lab.deployment(space, "db", lab.claim(space, "data"), node="node-1")
    slow = {"metadata": {"annotations": {"lab.example/slow-start": "forever"}}}
    lab.api.patch("deployment", "web", {"spec": {"template": slow}}, space)
    moved = {"spec": {"nodeSelector": {"kubernetes.io/hostname": "node-2"}}}
    lab.api.patch(
        "deployment", "db", {"spec": {"template": moved, "strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}, space
    )
    lab.job(space, "migrate", lab.claim(space, "dump"), exit_code=0)
    pending_claim(lab, space, lab.storage_class(wait_for_consumer=True), "unused")
    lab.claim(space, "idle", zone="lab-b")
    lab.nodes.remove(lab.nodes.in_zone("lab-b"))
    wait_until(lambda: len(lab.pods(space, "web")) == 3, "the rolling update to be under way")

    run = lab.playbook("diagnose", lifeboat_fail_on="error").succeeded()

    seen = {(f["code"], f["severity"]) for f in run.report["findings"] if f["severity"] != "advice"}
    assert {("affinity_conflict", "warning")} <= seen <= {("affinity_conflict", "warning"), ("multi_attach", "warning")}
    assert run.report["unseen"] == []


@pytest.mark.follows("template_outgrown")
def test_a_statefulset_whose_pvc_has_outgrown_its_template(lab, space):
    [claim] = lab.statefulset(space, "db", replicas=1, storage_class=named_class(lab, space, allowVolumeExpansion=True))
    lab.api.patch("pvc", claim.name, {"spec": {"resources": {"requests": {"storage": "5Gi"}}}}, space)
    pods = lab.pod_uids(space)

    def outgrown():
        return [each for each in diagnose(lab, namespaces=space)["findings"] if each["code"] == "template_outgrown"]

    [finding] = wait_until(outgrown, "the PVC to grow")
    follow(lab, finding)
    assert (outgrown(), lab.pod_uids(space)) == ([], pods)


@pytest.mark.parametrize("kind", ["nfs", "csi"])
def test_shared_storage_of_any_kind_is_found_with_no_cloud(lab, space, kind):
    claim = lab.claim(space, "data", kind, policy="Retain")
    spec = claim.pv["spec"] | {"claimRef": None, "persistentVolumeReclaimPolicy": "Delete"}
    lab.api.create(manifest("PersistentVolume", f"{space}-twin", spec=spec))
    [finding] = (each for each in incidents(lab, volumes=f"{space}-twin") if each["code"] == "disk_shared")
    assert (finding["severity"], finding["data"]["volumes"]) == ("critical", [claim.volume])
    follow(lab, finding)
