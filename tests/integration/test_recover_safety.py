"""What `recover` refuses, and how it fails. These call the module in process, against the real control plane."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from in_process import call, done
from lab import ApiError, wait_until
from lab.adversaries import slow_pods
from lab.storage import claim_spec
from repairs import (
    JOURNAL,
    assert_healthy,
    assert_pod_sees,
    delete_claims,
    delete_volumes,
    lose_volume,
    open_records,
    policy,
    rebind,
    refusal,
    release,
    succeeded,
)


def pending_claim(lab, space, name, **spec):
    manifest = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}}
    return lab.api.create(manifest | {"spec": claim_spec("") | spec}, space)


def doomed(lab, space, name="web", **workload):
    claim = lab.claim(space, name)
    lab.deployment(space, name, claim, **workload)
    delete_claims(lab, [claim])
    return claim


def test_bad_selections_name_the_cause_and_write_nothing(lab, space):
    claim = lab.claim(space, "orders")
    delete_volumes(lab, [claim])
    mark = lab.mark()
    for options, expected in [
        ({}, "lifeboat_all=true"),
        ({"namespaces": " ,\n"}, "lifeboat_all=true"),
        ({"namespaces": [space, space + "x"]}, f"Did you mean {space}"),
        ({"claims": f"{space}/order"}, f"Did you mean {claim.ref}"),
        ({"volumes": claim.volume[:-1]}, f"Did you mean {claim.volume}"),
        ({"claims": "orders"}, "namespace/name"),
        ({"workloads": f"{space}/banana/db"}, "namespace/kind/name"),
        ({"workloads": f"{space}/sts/db"}, f"no StatefulSet {space}/db"),
        ({"selector": "app in db"}, "not a label selector"),
        ({"selector": "app=nothing"}, "matches no claim"),
        ({"namespaces": "default"}, "matches no claim"),
        ({"volumes": [f"v{n}" for n in range(10_001)]}, "the limit is 10000"),
        ({"namespaces": space, "concurrency": 0}, "from 1 to 128"),
    ]:
        assert expected in refusal(rebind(lab, **options))
    assert lab.writes(mark) == []


def test_each_way_to_select_repairs_just_that(lab, space):
    database = lab.statefulset(space, "db", replicas=2)
    labelled = lab.claim(space, "labelled", claim_extra={"metadata": {"labels": {"tier": "gold"}}})
    by_volume, spared = lab.claim(space, "by-volume"), lab.claim(space, "spared")
    delete_volumes(lab, [*database, labelled, by_volume, spared])
    for options, claims in [
        ({"workloads": f"{space}/StatefulSet/db"}, database),
        ({"namespaces": space, "selector": "tier in (gold, silver), !absent"}, [labelled]),
        ({"volumes": f"persistentvolume/{by_volume.volume}"}, [by_volume]),
    ]:
        assert sorted(done(succeeded(rebind(lab, **options)), "swap_volume")) == sorted(c.volume for c in claims)
    assert policy(lab, spared) == "Delete"


def test_a_missing_permission_is_found_before_anything_is_deleted(lab, space):
    claim = lab.claim(space, "data")
    delete_volumes(lab, [claim])
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "patch", "delete"]},
        {"apiGroups": ["*"], "resources": ["namespaces", "configmaps", "leases"], "verbs": ["create"]},
    ]
    result = call("pv_rebind", lab.kubeconfig_for(lab.service_account(space, rules)), namespaces=space)

    assert "missing to: create persistentvolumes" in refusal(result)
    assert lab.api.get("pv", claim.volume)["metadata"]["uid"] == claim.pv["metadata"]["uid"]
    assert policy(lab, claim) == "Retain"
    assert open_records(lab) == []


def test_a_failed_list_of_pods_is_not_taken_for_no_pods(lab, space):
    claim = doomed(lab, space)
    with lab.proxy() as proxy:
        proxy.answer(lambda request: request.path.endswith("/pods"), 500, times=100)
        result = call("pv_rebind", proxy.kubeconfig, namespaces=space, allow_downtime=True)

    assert "HTTP 500" in refusal(result)
    assert done(result) == [claim.volume]
    assert policy(lab, claim) == "Retain"


def test_a_volume_that_the_server_would_not_take_again_is_left_in_place(lab, space):
    claim = lab.claim(space, "data")
    webhook = {
        "name": "dead.lab.example",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:1/"},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["persistentvolumes"]}
        ],
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    lab.api.create({**kind, "metadata": {"name": space}, "webhooks": [webhook]})
    manifest = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "x"}, "spec": claim.pv["spec"]}
    delete_volumes(lab, [claim])
    wait_until(lambda: _is_rejected(lab, manifest), "the webhook to take effect")

    assert "dead.lab.example" in refusal(rebind(lab, namespaces=space))
    assert lab.api.get("pv", claim.volume)["metadata"]["uid"] == claim.pv["metadata"]["uid"]

    lab.api.delete("validatingwebhookconfiguration", space)
    wait_until(lambda: not _is_rejected(lab, manifest), "the webhook to go")
    succeeded(rebind(lab, namespaces=space))
    assert_healthy(lab, [claim], same_uid=True)
    assert open_records(lab) == []


def _is_rejected(lab, manifest):
    try:
        lab.api.request("POST", "/api/v1/persistentvolumes", manifest, dryRun="All")
    except ApiError:
        return True
    return False


def test_no_swap_on_a_node_that_is_not_ready(lab, space):
    lab.nodes.add(name := f"{space}-node")
    claim = lab.claim(space, "data")
    lab.pod(space, "user", claim, node=name)
    lab.nodes.set_ready(name, False)
    delete_volumes(lab, [claim])

    assert "not Ready" in refusal(rebind(lab, namespaces=space))
    assert policy(lab, claim) == "Retain"


def test_stopping_is_refused_if_it_would_let_go_of_an_unselected_terminating_claim(lab, space):
    claims = lab.statefulset(space, "db", replicas=2)
    pods = lab.pod_uids(space)
    delete_claims(lab, claims)

    assert claims[1].ref in refusal(rebind(lab, claims=claims[0].ref, allow_downtime=True))
    assert lab.pod_uids(space) == pods


def test_replicas_below_the_damaged_one_keep_running(lab, space):
    claims = lab.statefulset(space, "db", when_scaled="Delete")
    pods = lab.pod_uids(space)
    delete_claims(lab, claims[1:2])

    succeeded(rebind(lab, namespaces=space, allow_downtime=True, reclaim_policy="original"))

    assert_healthy(lab, claims)
    assert_pod_sees(lab, space, "db", [claim.content for claim in claims])
    assert lab.pod_uids(space)["db-0"] == pods["db-0"]
    assert lab.api.get("pvc", claims[2].name, space)["metadata"]["uid"] == claims[2].uid
    assert [policy(lab, claim) for claim in claims] == ["Delete"] * 3


def test_a_workload_with_an_unknown_controller_is_refused(lab, space):
    owner = lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owner"}}, space)
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    claim = doomed(lab, space, extra={"metadata": {"ownerReferences": [reference | {"controller": True}]}})
    pods = lab.pod_uids(space)

    assert "the operator of ConfigMap owner" in refusal(rebind(lab, namespaces=space, allow_downtime=True))
    assert lab.pod_uids(space) == pods

    succeeded(rebind(lab, namespaces=space, allow_downtime=True, allow_managed=True))
    assert_pod_sees(lab, space, "web", [claim.content])


@pytest.mark.full
def test_pods_that_come_back_stop_the_repair_safely(lab, space):
    claims = lab.statefulset(space, "db", replicas=2)
    slow_pods(lab, space)  # Not in the template, or the pod that comes back would never stop for the second run.
    delete_claims(lab, claims)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(rebind, lab, namespaces=space, allow_downtime=True)
        for name in ("db-0", "db-1"):
            lab.api.wait_for("pod", name, space, lambda pod: pod["metadata"].get("deletionTimestamp"))
        lab.release_pod(space, "db-1")
        lab.api.wait_for("pv", claims[1].volume, until="Available")
        lab.api.patch("sts", "db", {"spec": {"replicas": 2}}, space)
        assert "started again" in refusal(running.result())

    assert_healthy(lab, claims[1:])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(rebind, lab, namespaces=space, allow_downtime=True)
        lab.api.wait_for("sts", "db", space, lambda found: found["spec"]["replicas"] == 0)
        lab.release_pod(space, "db-0")
        succeeded(running.result())
    assert_healthy(lab, claims)
    assert lab.api.get("sts", "db", space)["spec"]["replicas"] == 2
    assert open_records(lab) == []


@pytest.mark.full
def test_a_pod_that_will_not_stop_leaves_the_repair_for_the_next_run(lab, space):
    claim = doomed(lab, space, hold="forever")

    assert "waiting for pods to stop" in refusal(rebind(lab, namespaces=space, allow_downtime=True, timeout=1))
    assert lab.api.get("deploy", "web", space)["spec"]["replicas"] == 0

    lab.release_pod(space, next(iter(lab.pod_uids(space))))
    succeeded(rebind(lab, namespaces=space))
    assert_pod_sees(lab, space, "web", [claim.content])


def test_a_claim_that_another_finalizer_holds_is_refused_before_its_pods_stop(lab, space):
    finalizer = "snapshot.storage.kubernetes.io/pvc-as-source-protection"
    claim = lab.claim(space, "web", claim_extra={"metadata": {"finalizers": [finalizer]}})
    lab.deployment(space, "web", claim)
    pods = lab.pod_uids(space)
    delete_claims(lab, [claim])

    assert finalizer in refusal(rebind(lab, namespaces=space, allow_downtime=True))
    assert lab.pod_uids(space) == pods


def test_the_users_manifest_applies_afterwards_and_a_full_quota_is_no_obstacle(lab, space, tmp_path):
    manifest = tmp_path / "claim.json"
    spec = claim_spec(lab.storage_class())
    head = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    manifest.write_text(json.dumps({**head, "metadata": {"name": "web", "namespace": space}, "spec": spec}))
    lab.kubectl("apply", "-f", str(manifest))
    claim = lab.fill(space, "web")
    lab.pod(space, "web", claim)
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}}
    lab.api.create({**quota, "spec": {"hard": {"persistentvolumeclaims": "1", "pods": "1"}}}, space)
    lab.api.wait_for("quota", "full", space, lambda found: found["status"].get("used"))
    delete_claims(lab, [claim])

    succeeded(rebind(lab, namespaces=space, allow_downtime=True))

    assert_pod_sees(lab, space, "web", [claim.content])
    assert "unchanged" in lab.kubectl("apply", "-f", str(manifest)).stdout


def test_a_released_volume_is_not_revived_by_all_nor_given_to_a_doubtful_claim(lab, space):
    alone, small, stolen = (lab.claim(space, name, policy="Retain") for name in ("alone", "small", "stolen"))
    twins = []
    for number in range(2):
        twins.append(lab.claim(space, "twin", volume=f"{space}-twin-{number}", content=str(number), policy="Retain"))
        release(lab, twins[-1])
    for claim in (alone, small, stolen):
        release(lab, claim)
    pending_claim(lab, space, "twin")
    pending_claim(lab, space, "small", resources={"requests": {"storage": "5Gi"}})
    pending_claim(lab, lab.namespace(), "thief", volumeName=stolen.volume)

    result = rebind(lab, all=True)

    assert {each["action"] for each in result["actions"]} == {"reserve"}
    for cause in (
        "Several PVs once belonged",
        "asks for 5Gi",
        f"holds the data of PersistentVolumeClaim {stolen.ref}",
    ):
        assert cause in refusal(result)
    succeeded(rebind(lab, volumes=twins[0].volume))
    assert lab.content(space, "twin") == "0"


def test_old_data_beside_a_newer_empty_claim_can_be_given_another_name(lab, space):
    old = lab.claim(space, "data", policy="Retain")
    release(lab, old)
    newer = lab.claim(space, "data", volume=f"{space}-newer", content="empty")

    assert f"lifeboat_to_claim={space}/data-rescued" in refusal(rebind(lab, volumes=old.volume))
    succeeded(rebind(lab, volumes=old.volume, to_claim=f"{space}/data-rescued"))

    assert lab.content(space, "data-rescued") == old.content
    assert_healthy(lab, [newer], same_uid=True)


def test_a_lost_claim_is_not_given_the_copy_of_an_earlier_claim_of_its_name(lab, space):
    first = lab.claim(space, "data", "nfs", content="first")
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    release(lab, first)
    delete_volumes(lab, [first])
    lab.api.wait_gone("pv", first.volume)
    lose_volume(lab, lab.claim(space, "data", "nfs", content="second", policy="Retain"))

    assert "the journal has no copy" in refusal(rebind(lab, namespaces=space))


def test_a_claim_and_volume_that_are_both_gone_come_back_from_the_journal(lab, space):
    claim = lab.claim(space, "data", claim_extra={"metadata": {"labels": {"a": "b"}}})
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    release(lab, claim)
    delete_volumes(lab, [claim])
    lab.api.wait_gone("pv", claim.volume)

    succeeded(rebind(lab, claims=claim.ref))

    assert_healthy(lab, [claim])
    assert lab.api.get("pvc", "data", space)["metadata"]["labels"] == {"a": "b"}


def test_retain_that_comes_too_late_is_reported(lab, space):
    claim = lab.claim(space, "data")
    with lab.paused("provisioner"):
        release(lab, claim)
        result = call("k8s_pv_retain", lab.kubeconfig, volumes=claim.volume)
    assert [(found["code"], found["severity"]) for found in result["findings"]] == [("pv_released", "critical")]


def test_the_original_policy_goes_back_only_on_a_volume_that_is_safely_bound(lab, space):
    safe, released, terminating = (lab.claim(space, name) for name in ("safe", "released", "terminating"))
    lab.pod(space, "user", terminating)
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space))
    release(lab, released)
    delete_claims(lab, [terminating])

    result = call("k8s_pv_retain", lab.kubeconfig, namespaces=space, reclaim_policy="original")

    assert {refused["name"] for refused in result["refusals"]} == {released.volume, terminating.volume}
    assert [policy(lab, claim) for claim in (safe, released, terminating)] == ["Delete", "Retain", "Retain"]
    assert lab.api.get("pv", safe.volume)["metadata"]["annotations"] == safe.pv["metadata"]["annotations"]


def test_an_approved_plan_is_refused_once_the_targets_have_changed(lab, space):
    first, second = lab.claim(space, "first"), lab.claim(space, "second")
    delete_volumes(lab, [first])
    approved = rebind(lab, namespaces=space, check=True)["plan_id"]
    delete_volumes(lab, [second])

    result = rebind(lab, namespaces=space, expect_plan=approved)

    assert "targets have changed" in refusal(result)
    assert {action["action"] for action in result["actions"]} == {"retain"}
    succeeded(rebind(lab, claims=first.ref, expect_plan=approved))


def test_a_damaged_journal_record_is_refused_by_name_after_retain(lab, space):
    claim = doomed(lab, space, hold="forever")
    rebind(lab, namespaces=space, allow_downtime=True, timeout=1)
    record = open_records(lab)[0]
    name, key = record["metadata"]["name"], next(key for key in record["data"] if key.endswith(".json"))
    lab.api.patch("configmap", name, {"data": {key: record["data"][key].replace(claim.name, "other")}}, JOURNAL)
    later = lab.claim(space, "later")
    delete_volumes(lab, [later])

    assert f"{name} is damaged" in refusal(rebind(lab, namespaces=space))
    assert policy(lab, later) == "Retain"


def test_pause_and_resume_by_hand(lab, space):
    claims = lab.statefulset(space, "db", replicas=2, when_scaled="Delete")
    lab.pod(space, "bare", bare := lab.claim(space, "bare"))
    spec = lab.api.get("sts", "db", space)["spec"]
    pause = {"lifeboat.k8s.k8s_workload_pause": {"namespaces": [space]}}

    results = lab.tasks([pause | {"register": "first"}, pause | {"register": "second"}])
    assert (results["first"]["changed"], results["second"]["changed"]) == (True, False)
    assert lab.pods(space) == []
    assert not succeeded(rebind(lab, namespaces=space))["changed"], "recover leaves a deliberate pause alone"

    assert succeeded(call("k8s_workload_pause", lab.kubeconfig, namespaces=space, state="resumed"))["changed"]
    assert lab.api.get("sts", "db", space)["spec"] == spec
    assert_healthy(lab, claims, same_uid=True)
    assert_pod_sees(lab, space, "bare", [bare.content])
    assert open_records(lab) == []

    delete_claims(lab, claims[:1])
    assert "is damaged" in refusal(call("k8s_workload_pause", lab.kubeconfig, claims=claims[0].ref))
