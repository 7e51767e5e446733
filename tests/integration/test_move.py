"""Renamed topology keys, and `move`."""

import pytest

from in_process import done
from lab.clouds.builder import add_nodes, cloud_claim
from lab.incidents import aks_upgrade
from repairs import (
    assert_healthy,
    assert_pod_sees,
    check_run_and_repeat,
    open_records,
    policy,
    rebind,
    refusal,
    succeeded,
)

pytestmark = [pytest.mark.core(order=4), pytest.mark.usefixtures("cloud_environment")]


def attachment_uids(lab, claim):
    own = (each for each in lab.api.list("volumeattachment") if claim.volume in each["spec"]["source"].values())
    return {attachment["metadata"]["uid"] for attachment in own}


@pytest.mark.parametrize(
    ("version", "action"), [("1.34", "rename_topology"), pytest.param("1.25", "swap_volume", marks=pytest.mark.full)]
)
def test_after_an_aks_upgrade_the_scheduler_places_the_pod_again(new_lab, version, action):
    lab = new_lab(version)
    space = lab.namespace()
    claim = aks_upgrade.deploy(lab, space)

    run = lab.playbook("recover_aks", lifeboat_namespaces=space).succeeded()

    assert [each["action"] for each in run.report["actions"]] == ["retain", "snapshot", action]
    assert_pod_sees(lab, space, "web", [claim.content])
    assert_healthy(lab, [claim], same_uid=True)
    volume = lab.api.get("pv", claim.volume)
    assert volume["spec"]["csi"] == claim.pv["spec"]["csi"]
    assert (volume["metadata"]["uid"] == claim.pv["metadata"]["uid"]) is (action == "rename_topology")
    assert "failure-domain" not in str([volume["spec"], volume["metadata"]["labels"]])
    assert not succeeded(rebind(lab, namespaces=space, cloud=False))["changed"]


def test_a_disk_in_a_zone_without_nodes_is_refused_with_the_move_that_cures_it(lab, space):
    gcp = lab.clouds.gcp
    claim = cloud_claim(lab, gcp, space, "web", pod=False, zone=gcp.zones[0]).claim
    lab.nodes.remove(lab.nodes.in_zone(gcp.zones[0]))
    lab.nodes.in_zone(gcp.zones[1])
    lab.deployment(space, "web", claim, wait=False)

    result = rebind(lab, claims=claim.ref)

    assert gcp.zones[0] in refusal(result)
    assert f"lifeboat.k8s.move -e lifeboat_claims={claim.ref} -e lifeboat_to_zone={gcp.zones[1]}" in refusal(result)
    assert lab.api.get("pv", claim.volume)["spec"]["nodeAffinity"] == claim.pv["spec"]["nodeAffinity"]
    succeeded(rebind(lab, claims=claim.ref, to_zone=gcp.zones[1], allow_downtime=True))
    assert_pod_sees(lab, space, "web", [claim.content])


@pytest.mark.parametrize(("name", "form"), [("aws", "in-tree"), ("gcp", "csi"), ("azure", "csi")])
def test_a_move_to_another_zone_carries_the_last_write(lab, space, name, form):
    cloud = lab.clouds[name]
    cloud.rate_limits = False
    add_nodes(lab, cloud)
    staged = cloud_claim(
        lab, cloud, space, "web", form, pod=False, zone=cloud.zones[0], extra={"metadata": {"name": f"{space}-static"}}
    )
    lab.deployment(space, "web", staged.claim, last_write="the last order")
    options = {"claims": staged.claim.ref, "to_zone": cloud.zones[1], "allow_downtime": True}

    if name == "aws":
        report = check_run_and_repeat(
            lab, "move", **{f"lifeboat_{key}": value for key, value in options.items()}
        ).report
    else:
        report = succeeded(rebind(lab, **options))
        assert not succeeded(rebind(lab, **options))["changed"]

    assert_pod_sees(lab, space, "web", ["the last order"])
    assert lab.api.get("pvc", "web", space)["metadata"]["uid"] == staged.claim.uid
    assert sorted(disk.zones[0] for disk in cloud.disks()) == sorted(cloud.zones[:2])
    assert sorted(snapshot.content for snapshot in cloud.snapshots()) == [staged.claim.content, "the last order"]
    assert any(staged.disk.id in note for note in report["notes"])
    assert any("in your manifests" in note for note in report["notes"])


def test_a_move_whose_final_snapshot_fails_leaves_the_pods_running_on_the_old_disk(lab, space):
    gcp = lab.clouds.gcp
    add_nodes(lab, gcp)
    staged = cloud_claim(lab, gcp, space, "web", zone=gcp.zones[0])
    gcp.inject("create_snapshot", "quota", times=None)

    refusal(rebind(lab, namespaces=space, to_zone=gcp.zones[1], allow_downtime=True, snapshot=False))

    assert_pod_sees(lab, space, "web", [staged.claim.content])
    assert len(gcp.disks()) == 1
    assert open_records(lab) == []
    assert not succeeded(rebind(lab, namespaces=space))["changed"], "recover does not go on with a dropped move"


def test_a_claim_gets_another_name_and_its_deployment_follows(lab, space):
    claim = lab.claim(space, "old")
    lab.deployment(space, "web", claim, last_write="the last order")

    run = check_run_and_repeat(
        lab, "move", lifeboat_claims=claim.ref, lifeboat_to_claim=f"{space}/new", lifeboat_allow_downtime=True
    )

    assert lab.api.get("pvc", "old", space) is None
    assert lab.api.get("pvc", "new", space)["spec"]["volumeName"] == claim.volume
    assert_pod_sees(lab, space, "web", ["the last order"])
    assert any("change the claimName" in note for note in run.report["notes"])


def test_a_claim_goes_to_another_namespace_and_its_statefulset_stays_stopped(lab, space):
    [claim] = lab.statefulset(space, "db", replicas=1, last_write="the last order")
    other = lab.namespace()

    result = succeeded(rebind(lab, claims=claim.ref, to_claim=f"{other}/data", allow_downtime=True))

    assert any("stays stopped" in note for note in result["notes"])
    assert lab.api.list("pvc", space) == [], "a running StatefulSet would have made an empty claim"
    lab.pod(other, "db", "data")
    assert_pod_sees(lab, other, "db", ["the last order"])


@pytest.mark.parametrize(("name", "live"), [("aws", True), ("azure", True), ("gcp", False)])
def test_in_tree_volumes_become_csi_volumes_live_only_where_the_handle_stays(lab, space, name, live):
    cloud = lab.clouds[name]
    staged = cloud_claim(
        lab, cloud, space, "web", "in-tree", pod=False, extra={"metadata": {"name": f"{space}-static"}}
    )
    lab.deployment(space, "web", staged.claim, last_write="the last order")
    pods, attachments = lab.pod_uids(space), attachment_uids(lab, staged.claim)

    result = rebind(lab, namespaces=space, to_csi=True)
    if not live:
        assert "needs downtime" in refusal(result)
        result = rebind(lab, namespaces=space, to_csi=True, allow_downtime=True)

    assert done(succeeded(result), "swap_volume") == [staged.claim.volume]
    assert lab.api.get("pv", staged.claim.volume)["spec"]["csi"]["volumeHandle"] == staged.disk.id
    assert_pod_sees(lab, space, "web", [staged.claim.content if live else "the last order"])
    assert (lab.pod_uids(space) == pods) is live
    assert (attachment_uids(lab, staged.claim) == attachments) is live
    assert any("set spec.csi to" in note for note in result["notes"])
    assert not succeeded(rebind(lab, namespaces=space, to_csi=True))["changed"]


def test_impossible_moves_are_refused_before_any_pod_stops(lab, space):
    aws = lab.clouds.aws
    claim = cloud_claim(lab, aws, space, "web", "in-tree", zone=aws.zones[0]).claim
    taken = lab.claim(space, "taken")
    gone_node = {
        "required": {
            "nodeSelectorTerms": [
                {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["long-gone"]}]}
            ]
        }
    }
    local = lab.claim(space, "local", "local", extra={"spec": {"nodeAffinity": gone_node}})
    pods = lab.pod_uids(space)

    for target, options, cause in [
        (claim, {"to_zone": aws.zones[1]}, f"No node is in zone {aws.zones[1]}"),
        (claim, {"to_zone": "ap-south-1a"}, "another region"),
        (claim, {"to_claim": taken.ref}, "already exists"),
        (claim, {"to_claim": "nowhere/data"}, "does not exist"),
        (claim, {"to_claim": f"{space}/Not Valid"}, "would not create"),
        (claim, {"require_move": True}, "Say where to move"),
        (local, {"to_claim": f"{space}/other"}, "long-gone, which is no longer in the cluster"),
        (taken, {"to_zone": aws.zones[0]}, "cannot be moved"),
    ]:
        assert cause in refusal(rebind(lab, claims=target.ref, allow_downtime=True, snapshot=False, **options))
    with lab.proxy() as proxy:
        empty = {"items": [], "metadata": {}}
        proxy.answer(lambda request: request.path.endswith("/csinodes"), 200, body=empty, times=10)
        proxy.answer(lambda request: "/csidrivers/" in request.path, 404, times=10)
        result = rebind(lab, claims=claim.ref, to_csi=True, kubeconfig=proxy.kubeconfig)
    assert f"{aws.driver} is not installed" in refusal(result)
    assert lab.pod_uids(space) == pods
    assert policy(lab, taken) == "Retain"
    assert open_records(lab) == []
