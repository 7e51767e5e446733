"""A repair succeeds only if the pods then run on their own data, and otherwise fails with the cause."""

import threading
import time

import pytest
from verdicts import (
    assert_clears,
    assert_for_a_person,
    command_in,
    diagnose,
    follow,
    found,
    hours_later,
    incidents,
    run_step,
)

from in_process import call, done
from lab import drivers, kubelet, wait_until
from lab.admission import restrict_pods
from lab.clouds.builder import cloud_claim
from lab.examples import manifest
from lab.incidents import dead_node
from lab.sidecars import PROVISIONER_FINALIZER
from lab.storage import claim_spec
from repairs import (
    assert_healthy,
    assert_pod_sees,
    check_run_and_repeat,
    creates_a_volume,
    delete_claims,
    policy,
    rebind,
    refusal,
    sends,
    succeeded,
)

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


@pytest.fixture
def clouds(lab, monkeypatch):
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(lab.clouds.aws, "rate_limits", False)
    return lab.clouds


def pinned(node):
    return {"spec": {"nodeAffinity": drivers.affinity("kubernetes.io/hostname", node)}}


def running_on(lab, space, app):
    """At once, with no wait: a run that reports success has waited already."""
    pods = [pod for pod in lab.pods(space, app) if pod["status"]["phase"] == "Running"]
    return [(pod["spec"]["nodeName"], lab.pod_content(space, pod["metadata"]["name"])) for pod in pods]


def with_scratch(lab):
    scratch = {"volumeClaimTemplate": {"spec": claim_spec(lab.storage_class())}}
    return {"name": "scratch", "ephemeral": scratch}


def with_volumes(claim, *others):
    volumes = [{"name": "disk-0", "persistentVolumeClaim": {"claimName": claim.name}}, *others]
    return {"spec": {"template": {"spec": {"volumes": volumes}}}}


class TestStoppingPods:
    @pytest.mark.parametrize("kind", ["deployment", "statefulset"])
    def test_none_stops_if_admission_would_refuse_its_successor(self, lab, space, kind):
        if kind == "deployment":
            lab.deployment(space, "db", claim := lab.claim(space, "data"))
        else:
            [claim] = lab.statefulset(space, "db", replicas=1)
        restrict_pods(lab, space)
        delete_claims(lab, [claim])
        pods = lab.pod_uids(space)

        assert "violates PodSecurity" in refusal(rebind(lab, namespaces=space, allow_downtime=True))
        assert (lab.pod_uids(space), policy(lab, claim)) == (pods, "Retain")

        restrict_pods(lab, space, False)
        succeeded(rebind(lab, namespaces=space, allow_downtime=True))
        assert [content for _, content in running_on(lab, space, "db")] == [claim.content]

    def test_success_waits_for_a_slow_start_and_a_pod_that_never_starts_is_a_failure(self, lab, space):
        slow = {"spec": {"template": {"metadata": {"annotations": {kubelet.SLOW_START: "3"}}}}}
        lab.deployment(space, "db", claim := lab.claim(space, "data", "nfs"), extra=slow)
        delete_claims(lab, [claim])
        result = succeeded(rebind(lab, namespaces=space, allow_downtime=True))
        assert [content for _, content in running_on(lab, space, "db")] == [claim.content]
        [before], [after] = result["chains"], result["chains_after"]
        assert (before["claim"]["broken"], after["claim"]["broken"], after["volume"]["policy"]) == (
            True,
            False,
            "Retain",
        )

        lab.pod(space, "stuck", claim, wait=False, extra={"metadata": {"annotations": {kubelet.SLOW_START: "forever"}}})
        assert f"waiting for Pod {space}/stuck to start" in refusal(rebind(lab, namespaces=space, timeout=1))

    def test_resuming_waits_for_the_pods_too(self, lab, space):
        slow = {"spec": {"template": {"metadata": {"annotations": {kubelet.SLOW_START: "2"}}}}}
        lab.deployment(space, "db", claim := lab.claim(space, "data", "nfs"), extra=slow)
        for state in ("paused", "resumed"):
            succeeded(call("k8s_workload_pause", lab.kubeconfig, namespaces=space, state=state))
        assert [content for _, content in running_on(lab, space, "db")] == [claim.content]

    def test_a_budget_that_the_stop_breaks_is_named_in_the_plan_and_the_report(self, lab, space):
        lab.deployment(space, "db", claim := lab.claim(space, "data", "nfs"))
        for name, spec in {"strict": {"minAvailable": 1}, "lax": {"maxUnavailable": 1}}.items():
            spec |= {"selector": {"matchLabels": {"app": "db"}}}
            lab.api.create(manifest("PodDisruptionBudget", name, space, "policy/v1", spec=spec))
            lab.api.wait_for("poddisruptionbudget", name, space, lambda budget: budget["status"]["currentHealthy"])
        delete_claims(lab, [claim])
        for check in (True, False):
            result = succeeded(rebind(lab, namespaces=space, allow_downtime=True, check=check))
            [pause] = (action["detail"] for action in result["actions"] if action["action"] == "pause")
            for text in (pause, " ".join(result["notes"])):
                assert f"breaks PodDisruptionBudget {space}/strict" in text
                assert "/lax" not in text


@pytest.mark.follows("attachment_stuck")
def test_an_attachment_that_the_driver_refuses_fails_recover_with_the_drivers_words(lab, space, monkeypatch):
    claim = lab.claim(space, "data")
    monkeypatch.setitem(lab.attacher.errors, claim.volume, "rpc error: code = Internal desc = VolumeInUse by i-0abc")
    lab.pod(space, "db", claim, wait=False)
    assert found(lab, space, "attachment_stuck", "VolumeInUse")["severity"] == "warning"
    with monkeypatch.context() as later:
        hours_later(later)
        assert_for_a_person(found(lab, space, "attachment_stuck", "VolumeInUse"), "Mend what the driver names")
        assert "VolumeInUse by i-0abc" in refusal(rebind(lab, namespaces=space))
    del lab.attacher.errors[claim.volume]
    succeeded(rebind(lab, namespaces=space))
    assert_pod_sees(lab, space, "db", [claim.content])


class TestADeadNode:
    @pytest.mark.follows("node_out_of_service")
    def test_its_disks_are_freed_and_the_replacement_runs(self, lab, space):
        node, claims = dead_node.deploy(lab, space)
        findings = incidents(lab, namespaces=space)
        assert [(f["code"], f["severity"], f["data"]["nodes"]) for f in findings] == [
            ("node_down", "error", [node])
        ] * 2
        assert all(f"lifeboat_dead_nodes={node}" in command_in(finding["next"]) for finding in findings)
        assert f"Node {node} is not Ready" in refusal(rebind(lab, namespaces=space))

        run = check_run_and_repeat(lab, "recover", lifeboat_dead_nodes=node)

        for app, claim in claims.items():
            [(host, content)] = running_on(lab, space, app)
            assert (host != node, content) == (True, claim.content)
        assert f"kubectl taint node {node} {OUT_OF_SERVICE}-" in run.stdout
        assert incidents(lab, namespaces=space) == []
        lab.api.patch("node", node, {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, None, "status")
        [tainted] = (finding for finding in incidents(lab) if finding["name"] == node)
        follow(lab, tainted)
        assert [finding for finding in incidents(lab) if finding["name"] == node] == []

    @pytest.mark.full  # The real controller takes a minute to forget a pod whose PV has been unbound.
    def test_a_bare_pod_is_made_again_elsewhere_even_if_its_pvc_was_deleted_too(self, lab, space):
        claims = lab.claims(space, 2)
        with dead_node.only(lab, space):
            for claim in claims:
                lab.pod(space, claim.name, claim)
        lab.nodes.set_ready(space, False)
        delete_claims(lab, claims[1:])
        assert "Select it too" in refusal(rebind(lab, claims=claims[0].ref, dead_nodes=space))
        assert "is not repaired in this run" in refusal(rebind(lab, dead_nodes=space))
        assert "lifeboat_dead_nodes" in refusal(rebind(lab, claims=claims[1].ref, allow_downtime=True))
        assert OUT_OF_SERVICE not in str(lab.api.get("node", space))
        succeeded(rebind(lab, dead_nodes=space, allow_downtime=True))
        assert_healthy(lab, claims)
        for claim in claims:
            assert [content for _, content in running_on(lab, space, claim.name)] == [claim.content]

    @pytest.mark.follows("node_down")
    def test_the_printed_step_also_mends_a_pv_that_was_deleted(self, lab, space):
        with dead_node.only(lab, space):
            [claim] = lab.statefulset(space, "db", replicas=1)
        lab.nodes.set_ready(space, False)
        finding = found(lab, space, "node_down")
        lab.api.delete("pv", claim.volume)
        assert f"lifeboat_dead_nodes={space}" in refusal(rebind(lab, namespaces=space))
        follow(lab, finding)
        assert [content for _, content in running_on(lab, space, "db")] == [claim.content]
        assert_healthy(lab, [claim], same_uid=True)

    @pytest.mark.full
    def test_a_statefulset_whose_pvc_was_deleted_stops_before_the_taint_and_rollback_finishes_it(self, lab, space):
        with dead_node.only(lab, space):
            [claim] = lab.statefulset(space, "db", replicas=1)
        lab.nodes.set_ready(space, False)
        delete_claims(lab, [claim])
        lab.api.delete("pod", "db-0", space)
        with lab.proxy() as proxy:
            proxy.answer(sends("PATCH", "/nodes/"), 403, times=1000)
            result = rebind(lab, proxy.kubeconfig, dead_nodes=space, allow_downtime=True)
        assert (result["succeeded"], done(result, "pause")) == (False, ["db"])
        succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=result["operation"], state="finished"))
        assert [content for _, content in running_on(lab, space, "db")] == [claim.content]

    def test_a_second_run_still_waits_for_the_replacement(self, lab, space):
        claim = lab.claim(space, "data", "nfs")
        slow = {"spec": {"template": {"metadata": {"annotations": {kubelet.SLOW_START: "forever"}}}}}
        with dead_node.only(lab, space):
            lab.deployment(space, "db", claim, wait=False, extra=slow)
            wait_until(lambda: any("nodeName" in pod["spec"] for pod in lab.pods(space)), "the pod to be placed")
        lab.nodes.set_ready(space, False)
        for changed in (True, False):
            result = rebind(lab, dead_nodes=space, timeout=2)
            assert ("Gave up after 2 s" in refusal(result), result["changed"]) == (True, changed)

    def test_one_that_is_ready_or_unknown_is_refused_and_not_written_to(self, lab, space):
        lab.pod(space, "db", lab.claim(space, "data"), node="node-1")
        mark = lab.mark()
        assert "It is Ready" in refusal(rebind(lab, namespaces=space, dead_nodes="node-1"))
        assert "Did you mean node-" in refusal(rebind(lab, namespaces=space, dead_nodes="nod-1"))
        assert lab.writes(mark) == []


class TestALocalVolumeWhoseNodeHasANewName:
    @pytest.mark.follows("affinity_conflict")
    def test_the_same_machine_is_offered_and_takes_the_pod(self, lab, space):
        lab.nodes.add(space, machine="rack-7")
        claim = lab.claim(space, "data", "local", extra=pinned(space))
        lab.deployment(space, "db", claim)
        lab.nodes.set_ready(space, False)
        lab.nodes.add(f"{space}-new", machine="rack-7")
        finding = found(lab, space, "affinity_conflict", "not Ready")
        assert (finding["severity"], finding["data"]["cause"]) == ("error", "node_down")
        assert "lifeboat_to_node" in refusal(rebind(lab, namespaces=space))
        assert policy(lab, claim) == "Retain"
        assert "Make sure that it is off" in refusal(rebind(lab, claims=claim.ref, to_node=f"{space}-new"))

        follow(lab, finding)

        assert running_on(lab, space, "db") == [(f"{space}-new", claim.content)]
        assert_healthy(lab, [claim], same_uid=True)
        assert not run_step(lab, finding)["changed"]

    def test_with_its_node_deleted_it_is_retained_and_only_its_own_is_moved(self, lab, space):
        lab.nodes.add(space)
        claim, bystander = lab.claim(space, "data", "local", extra=pinned(space)), lab.claim(space, "other", "local")
        lab.nodes.remove(space)
        lab.deployment(space, "db", claim, wait=False)
        assert "lifeboat_to_node=NODE" in found(lab, space, "affinity_conflict", "no longer in the cluster")["next"]
        assert "lifeboat_to_node" in refusal(rebind(lab, namespaces=space))
        assert policy(lab, claim) == "Retain"
        assert "Did you mean node-" in refusal(rebind(lab, namespaces=space, to_node="nod-2"))

        check_run_and_repeat(lab, "move", [bystander], lifeboat_namespaces=space, lifeboat_to_node="node-2")

        assert running_on(lab, space, "db") == [("node-2", claim.content)]

    def test_a_leftover_gets_no_pvc_unless_a_node_is_named(self, lab, space):
        claim = lab.claim(space, "data", "local", policy="Retain", extra=pinned("gone"))
        delete_claims(lab, [claim])
        lab.api.wait_for("pv", claim.volume, until="Released")
        assert "A leftover" in refusal(rebind(lab, volumes=claim.volume))
        assert lab.api.get("pvc", "data", space) is None
        succeeded(rebind(lab, volumes=claim.volume, to_node="node-2"))
        assert_healthy(lab, [claim])


@pytest.mark.follows("placement_conflict")
def test_of_two_disks_in_different_zones_the_smaller_is_moved(lab, space, clouds):
    aws = clouds.aws
    large = lab.claim(space, "large", "ebs", zone=aws.zones[0], size_gib=50)
    small = cloud_claim(lab, aws, space, "small", pod=False, zone=aws.zones[1]).claim
    lab.deployment(space, "notebook", [large, small], wait=False)
    finding = found(lab, space, "placement_conflict", f"The disk of {small.ref} must move")
    assert finding["severity"] == "error"
    assert "must move" in refusal(rebind(lab, namespaces=space))
    follow(lab, finding)
    [pod] = lab.pod_uids(space)
    assert [lab.pod_content(space, pod, claim.name) for claim in (large, small)] == [large.content, small.content]


@pytest.mark.parametrize("zone_key", [drivers.EBS.zone_key, drivers.ZONE_LABEL])
def test_an_ebs_volume_is_converted_for_auto_mode_nodes_and_back(lab, space, zone_key):
    zone = "us-east-1d"
    lab.nodes.add(space, zone, runs=[drivers.EKS_AUTO])
    affinity = {"spec": {"nodeAffinity": drivers.affinity(zone_key, zone)}}
    claim = lab.claim(space, "data", "ebs", cloud=False, zone=zone, extra=affinity)
    lab.deployment(space, "db", claim, wait=False)
    if zone_key == drivers.ZONE_LABEL:  # The node lacks the driver's own key, so with that one the pod is not placed.
        lab.wait_attach_failed(space)
    wait_until(lambda: [f["severity"] for f in incidents(lab, namespaces=space)] == ["error"], "the pod to be down")
    [finding] = incidents(lab, namespaces=space)
    assert drivers.EBS.name in finding["detail"]
    assert drivers.EKS_AUTO.name in finding["detail"]

    assert "eks:eks-cluster-name" in " ".join(follow(lab, finding, cloud=False)["notes"])

    assert running_on(lab, space, "db") == [(space, claim.content)]
    assert not run_step(lab, finding, cloud=False)["changed"]
    lab.nodes.add(f"{space}-classic", zone)
    lab.kubectl("cordon", space)
    run_step(lab, finding, cloud=False)
    assert running_on(lab, space, "db") == [(f"{space}-classic", claim.content)]
    assert lab.api.get("pv", claim.volume)["spec"]["csi"]["driver"] == drivers.EBS.name


@pytest.mark.follows("handle_malformed")
def test_a_compute_engine_handle_gets_its_project(lab, space, clouds):
    whole = lab.volume(space, "gce", content="ledger", policy="Retain")
    lab.api.delete("pv", space)
    lab.api.wait_gone("pv", space)
    handle = whole["spec"]["csi"]["volumeHandle"]
    whole["spec"]["csi"]["volumeHandle"] = handle.split("/", 2)[2]
    lab.api.create(manifest("PersistentVolume", space, spec=whole["spec"]))
    lab.api.create(manifest("PersistentVolumeClaim", "data", space, spec=claim_spec("") | {"volumeName": space}))
    lab.api.wait_for("pvc", "data", space, "Bound")
    lab.deployment(space, "db", "data", wait=False)
    lab.wait_attach_failed(space)
    finding = found(lab, space, "handle_malformed", "projects/PROJECT", cloud=True)
    assert "malformed handle" in refusal(rebind(lab, namespaces=space))

    follow(lab, finding)

    assert lab.api.get("pv", space)["spec"]["csi"]["volumeHandle"] == handle
    assert [content for _, content in running_on(lab, space, "db")] == ["ledger"]


class TestAnEphemeralPvc:
    @pytest.mark.parametrize("by_name", [False, True])
    def test_goes_with_its_pod_while_the_data_pvc_is_repaired(self, lab, space, by_name):
        claim = lab.claim(space, "data")
        lab.deployment(space, "db", claim, extra=with_volumes(claim, with_scratch(lab)))
        scratch = lab.bound(space, f"{next(iter(lab.pod_uids(space)))}-scratch")
        delete_claims(lab, [claim, scratch])
        severities = {finding["name"]: finding["severity"] for finding in incidents(lab, namespaces=space)}
        assert severities == {"data": "critical", scratch.name: "warning"}

        selection = {"claims": [claim.ref, scratch.ref]} if by_name else {"namespaces": space}
        succeeded(rebind(lab, **selection, allow_downtime=True, cloud=False))

        assert_pod_sees(lab, space, "db", [claim.content])
        if not by_name:
            lab.wait_disk_gone(scratch.pv)

    def test_is_not_protected_restored_or_kept(self, lab, space, clouds):
        claim = cloud_claim(lab, clouds.aws, space, "data", pod=False).claim
        scratch = {
            "name": "scratch",
            "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(lab.storage_class("ebs"))}},
        }
        lab.deployment(space, "db", claim, extra=with_volumes(claim, scratch))
        for module, options in (("k8s_pv_retain", {}), ("cloud_disk_snapshot", {"snapshot_name": "golden"})):
            result = succeeded(call(module, lab.kubeconfig, namespaces=space, **options))
            assert set(done(result)) - {space} == {claim.volume}
        lab.disks.write(claim.pv, "later")

        result = succeeded(
            rebind(lab, namespaces=space, from_snapshot=True, snapshot_name="golden", allow_downtime=True)
        )

        assert result["volumes"] == [claim.volume]
        assert [content for _, content in running_on(lab, space, "db")] == [claim.content]
        last = lab.bound(space, f"{next(iter(lab.pod_uids(space)))}-scratch")
        succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=space))
        lab.wait_disk_gone(last.pv)
        assert policy(lab, claim) == "Retain"


class TestAReleasedVolumeOnDelete:
    def test_gets_no_pvc_while_its_provisioner_is_erasing_the_disk(self, lab, space):
        claim, results = lab.claim(space, "data"), []
        with lab.provisioner.slow_deletion(claim.volume):
            delete_claims(lab, [claim])
            wait_until(lambda: claim.volume in lab.provisioner.deleting, "DeleteVolume to begin")
            assert "may still be erasing" in refusal(rebind(lab, volumes=claim.volume, timeout=2))
            assert PROVISIONER_FINALIZER in lab.api.get("pv", claim.volume)["metadata"]["finalizers"]
            found(lab, space, "pv_released", "still erasing the disk despite Retain")
            with lab.proxy() as proxy:
                run = threading.Thread(
                    target=lambda: results.append(rebind(lab, proxy.kubeconfig, volumes=claim.volume))
                )
                run.start()
                wait_until(lambda: sum(r.path.endswith(claim.volume) for r in proxy.requests) > 3, "the wait")
                lab.provisioner.finish(claim.volume)
                run.join()
        assert "Retain came too late" in refusal(results[0])
        assert lab.api.get("pvc", "data", space) is None

    def test_is_recovered_with_force_while_its_provisioner_is_down(self, lab, space):
        claim = lab.claim(space, "data")
        with lab.paused("provisioner"):
            delete_claims(lab, [claim])
            lab.api.wait_for("pv", claim.volume, until="Released")
            assert "lifeboat_force" in refusal(rebind(lab, volumes=claim.volume, timeout=1))
            succeeded(rebind(lab, volumes=claim.volume, force=True))
        assert_healthy(lab, [claim])


class TestADiskThatIsDetachedUnderItsPod:
    @staticmethod
    def interrupt_a_swap(lab, space):
        """recover stops while the PV is absent. Then the kubelet restarts, and then the controller-manager."""
        claim = lab.claim(space, "data")
        lab.deployment(space, "db", claim, node="node-1", last_write="the last write")
        lab.api.delete("pv", claim.volume)
        with lab.proxy() as proxy:
            proxy.answer(creates_a_volume, 403, times=1000)
            refusal(rebind(lab, proxy.kubeconfig, namespaces=space))
        lab.kubelet.restart("node-1")
        lab.restart("controller-manager")

        def is_marked():
            ours = (a for a in lab.api.list("volumeattachment") if claim.volume in a["spec"]["source"].values())
            return any(attachment["status"].get("detachError") for attachment in ours)

        wait_until(is_marked, "the controller-manager to delete the attachment")
        return claim

    @pytest.mark.follows("disk_detached")
    def test_the_pod_is_replaced_before_the_pv_lets_the_detach_through(self, lab, space, monkeypatch):
        monkeypatch.setattr(lab.attacher, "backoff_seconds", 3)
        claim = self.interrupt_a_swap(lab, space)
        [old] = lab.pod_uids(space)
        [finding] = (each for each in incidents(lab, namespaces=space) if each["code"] == "disk_detached")
        assert finding["severity"] == "critical"
        assert "lifeboat_allow_downtime" in refusal(rebind(lab, namespaces=space))
        assert (lab.api.get("pv", claim.volume), lab.pod_content(space, old)) == (None, claim.content)

        follow(lab, finding)

        assert old not in lab.pod_uids(space)
        assert running_on(lab, space, "db") == [("node-1", "the last write")]
        assert_clears(lab, space)

    def test_it_is_found_when_it_is_attached_anew_within_seconds_of_the_pods_start(self, lab, space):
        claim = lab.claim(space, "data")
        lab.deployment(space, "db", claim)
        [old] = lab.pod_uids(space)
        [attachment] = (a for a in lab.api.list("volumeattachment") if claim.volume in a["spec"]["source"].values())
        name = attachment["metadata"]["name"]
        time.sleep(1)  # The server's times are in whole seconds.
        lab.api.delete("volumeattachment", name)
        lab.api.wait_gone("volumeattachment", name, uid=attachment["metadata"]["uid"])
        lab.api.ensure(manifest("VolumeAttachment", name, api_version="storage.k8s.io/v1", spec=attachment["spec"]))

        follow(lab, found(lab, space, "disk_detached", "attached anew"))

        assert old not in lab.pod_uids(space)
        assert [content for _, content in running_on(lab, space, "db")] == [claim.content]

    def test_a_node_whose_clock_is_behind_is_no_such_case(self, lab, space):
        claim = lab.claim(space, "data")
        containers = lab.pod(space, "db", claim)["status"]["containerStatuses"]
        containers[0]["state"]["running"]["startedAt"] = time.strftime("%FT%TZ", time.gmtime(time.time() - 10))
        lab.api.patch("pod", "db", {"status": {"containerStatuses": containers}}, space, "status")

        assert incidents(lab, namespaces=space) == []
        assert not succeeded(rebind(lab, namespaces=space, allow_downtime=True))["changed"]

    @pytest.mark.full
    def test_it_is_still_found_once_the_disk_has_been_attached_anew(self, lab, space):
        claim = lab.claim(space, "data")
        lab.deployment(space, "db", claim)
        [pod] = lab.pods(space)
        pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"] = "2020-01-01T00:00:00Z"
        name, status = pod["metadata"]["name"], {"containerStatuses": pod["status"]["containerStatuses"]}
        [attachment] = (a for a in lab.api.list("volumeattachment") if claim.volume in a["spec"]["source"].values())
        lab.api.delete("volumeattachment", attachment["metadata"]["name"])
        wait_until(lambda: lab.pod_content(space, name) is None, "the device to go")
        found(lab, space, "disk_detached", "has been detached")
        lab.api.create(
            {key: attachment[key] for key in ("spec",)}
            | manifest("VolumeAttachment", attachment["metadata"]["name"], api_version="storage.k8s.io/v1")
        )
        lab.api.patch("pod", name, {"status": status}, space, "status")

        follow(lab, found(lab, space, "disk_detached", "attached anew"))

        assert [content for _, content in running_on(lab, space, "db")] == [claim.content]
        assert diagnose(lab, namespaces=space, fail_on="warning")["succeeded"]
