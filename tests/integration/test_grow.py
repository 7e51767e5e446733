"""grow on the real control plane, with the lab's resizer."""

import shlex
from unittest import mock

import pytest
import yaml
from growing import GIB, assert_grown, database, expanding, grow, template_sizes
from managed import restored

from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.grow import expansion
from guarding import guard, is_held
from in_process import call, done
from lab import wait_until
from lab.admission import volume_webhook
from lab.examples import manifest, statefulset
from lab.managers import OPERATORS, ArgoCd, Flux
from lab.managers._stand_in import owned_by
from lab.storage import claim_spec
from repairs import check_run_and_repeat, open_records, rebind, refusal, sends, succeeded

pytestmark = pytest.mark.core(order=9)


def owners(lab, claim):
    return [
        each["uid"] for each in lab.api.get("pvc", claim.name, claim.namespace)["metadata"].get("ownerReferences", [])
    ]


def the_set(lab, space):
    return lab.api.get("statefulset", "db", space)


def used_claim(lab, space, name="data", kind="csi"):
    claim = lab.dynamic_claim(space, name, expanding(lab, kind))
    lab.pod(space, name, claim)
    return claim


def test_a_statefulset_grows_with_no_pod_restarted_and_no_pvc_collected(lab, space):
    claims = database(lab, space, when_deleted="Delete", when_scaled="Delete")
    bystander = lab.dynamic_claim(space, "other", expanding(lab))
    succeeded(guard(lab, space))
    pods, before = lab.pod_uids(space), the_set(lab, space)

    check_run_and_repeat(lab, "grow", [bystander], lifeboat_workloads=f"{space}/sts/db", lifeboat_size="5 GiB")

    after = the_set(lab, space)
    before["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = "5Gi"
    assert (after["spec"], after["metadata"]["labels"]) == (before["spec"], before["metadata"]["labels"])
    assert after["status"]["updateRevision"] == before["status"]["updateRevision"]
    assert lab.pod_uids(space) == pods
    assert_grown(lab, claims, 5)
    assert [owners(lab, claim) for claim in claims] == [[after["metadata"]["uid"]]] * 2
    assert is_held(lab, "pvc", claims[0].name, space)
    lab.api.patch("statefulset", "db", {"spec": {"replicas": 3}}, space)
    assert lab.disks.size(lab.bound(space, "data-db-2").pv) == 5 * GIB


def test_a_server_side_apply_meets_no_conflict_afterwards(lab, space):
    def apply(size_gib, **spec):
        wanted = statefulset(space, storage_class, 0, size_gib, **spec)
        lab.kubectl("apply", "--server-side", "-f", "-", stdin=yaml.safe_dump(wanted))

    storage_class = expanding(lab)
    apply(1, minReadySeconds=1)
    succeeded(grow(lab, "2Gi", workloads=f"{space}/sts/db"))
    apply(2, minReadySeconds=2)
    assert the_set(lab, space)["spec"]["minReadySeconds"] == 2


def test_a_template_follows_once_all_its_pvcs_have_the_size(lab, space):
    wanted = statefulset(space, expanding(lab), 2)
    wanted["spec"]["volumeClaimTemplates"].append(
        {**wanted["spec"]["volumeClaimTemplates"][0], "metadata": {"name": "wal"}}
    )
    lab.api.create(wanted)
    first, second, wal = (lab.fill(space, name) for name in ("data-db-0", "data-db-1", "wal-db-0"))
    lab.wait_running(space, "db", 2)

    assert "data-db-1 is not selected" in succeeded(grow(lab, "2Gi", claims=first.ref))["notes"][0]
    assert template_sizes(lab, space) == ["1Gi", "1Gi"]
    succeeded(grow(lab, "2048Mi", claims=second.ref))

    assert template_sizes(lab, space) == ["2Gi", "1Gi"]
    assert_grown(lab, [first, second], 2)
    assert_grown(lab, [wal], 1)


def test_the_same_size_changes_nothing_also_where_the_driver_rounds_up(lab, space):
    claim = used_claim(lab, space)
    assert not succeeded(grow(lab, "1024Mi", claims=claim.ref))["changed"]
    succeeded(grow(lab, "1.1Gi", claims=claim.ref))
    mark = lab.mark()

    for size in ("1.1Gi", "2Gi"):
        assert not succeeded(grow(lab, size, claims=claim.ref))["changed"]
    assert lab.writes(mark) == []
    assert_grown(lab, [claim], 2)


def test_a_pvc_that_no_pod_mounts_grows_at_its_next_mount(lab, space):
    claim = lab.dynamic_claim(space, "data", expanding(lab))
    for is_first in (True, False):
        result = succeeded(grow(lab, "3Gi", claims=claim.ref))
        assert (result["changed"], lab.disks.size(claim.pv)) == (is_first, 3 * GIB)
        assert "at the next mount" in result["notes"][0]
    assert "4Gi only at the next mount" in succeeded(grow(lab, "4Gi", claims=claim.ref))["notes"][0]
    lab.pod(space, "db", claim)
    succeeded(grow(lab, "4Gi", claims=claim.ref))
    assert_grown(lab, [claim], 4)


def test_what_cannot_be_done_is_refused_before_any_write(lab, space):
    large = lab.dynamic_claim(space, "large", expanding(lab), size_gib=10)
    fixed, static = lab.dynamic_claim(space, "fixed"), lab.claim(space, "static")
    lab.api.create(manifest("PersistentVolumeClaim", "pending", space, spec=claim_spec("absent")))
    limit = {"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "20Gi"}}]}
    lab.api.create(manifest("LimitRange", "most", space, spec=limit))
    wait_until(lambda: not grow(lab, "30Gi", claims=large.ref, check=True)["succeeded"], "the limit to apply")
    mark = lab.mark()

    for size, claim, words in [
        ("5Gi", large.ref, "It has 10Gi, and a volume cannot shrink to 5Gi"),
        ("10G", large.ref, "cannot shrink"),
        ("200", large.ref, "no unit"),
        (None, large.ref, "set lifeboat_size"),
        ("30Gi", large.ref, "maximum storage usage per PersistentVolumeClaim is 20Gi"),
        ("5Gi", fixed.ref, "does not allow expansion"),
        ("5Gi", static.ref, "no StorageClass"),
        ("5Gi", f"{space}/pending", "only a Bound PVC"),
    ]:
        assert words in refusal(grow(lab, size, claims=claim))
    assert lab.writes(mark) == []

    lab.kubectl(*shlex.split(grow(lab, "5Gi", claims=fixed.ref)["refusals"][0]["next"].split("`")[1])[1:])
    result = grow(lab, "5Gi", namespaces=space)
    assert (done(result), len(result["refusals"])) == (["fixed"], 3)


def test_one_refused_pvc_leaves_its_statefulset_alone(lab, space):
    first, second = database(lab, space)
    succeeded(grow(lab, "10Gi", claims=first.ref))
    mark = lab.mark()

    assert f"grow -e lifeboat_claims={second.ref} -e lifeboat_size=5Gi" in refusal(grow(lab, "5Gi", namespaces=space))
    assert lab.writes(mark) == []


def test_a_failed_expansion_is_told_in_the_drivers_words_and_the_way_back_works(lab, space):
    [claim] = database(lab, space, replicas=1)
    uid = the_set(lab, space)["metadata"]["uid"]

    said = refusal(grow(lab, "900Ti", namespaces=space))

    assert "code = OutOfRange desc = the largest disk has 4096 GiB" in said
    assert f"above 1Gi: ansible-playbook lifeboat.k8s.grow -e lifeboat_claims={claim.ref} -e lifeboat_size=" in said
    assert (the_set(lab, space)["metadata"]["uid"], open_records(lab)) == (uid, [])
    assert "a little more than 1Gi" in refusal(grow(lab, "1Gi", claims=claim.ref))
    succeeded(grow(lab, "2Gi", claims=claim.ref))
    assert_grown(lab, [claim], 2)
    assert template_sizes(lab, space) == ["2Gi"]


@pytest.mark.parametrize(("side", "way"), [("errors", "keeps trying"), ("node_errors", "on the node")])
def test_an_error_that_may_pass_is_reported_and_the_next_run_goes_on(lab, space, monkeypatch, side, way):
    monkeypatch.setattr(expansion, "_RETRY_SECONDS", 1)
    claim = used_claim(lab, space)
    with mock.patch.dict(getattr(lab.resizer, side), {claim.volume: ("Internal", "the pool is full")}):
        said = refusal(grow(lab, "2Gi", claims=claim.ref))
    assert "the pool is full" in said
    assert way in said

    monkeypatch.undo()
    succeeded(grow(lab, "2Gi", claims=claim.ref))
    assert_grown(lab, [claim], 2)


def test_a_missing_resizer_is_no_success(lab, space):
    claim = used_claim(lab, space)
    with lab.paused("resizer"):
        assert "no resizer has taken it up" in refusal(grow(lab, "2Gi", claims=claim.ref, timeout=1))


@pytest.mark.parametrize("way", ["another size", "finished", "undone"])
def test_a_statefulset_that_was_left_absent_comes_back(lab, space, way):
    [claim] = database(lab, space, replicas=1, when_deleted="Delete")
    pods = lab.pod_uids(space)
    with lab.proxy() as proxy:
        proxy.answer(sends("POST", "/statefulsets"), 422)
        failed = grow(lab, "2Gi", proxy.kubeconfig, namespaces=space)
    assert "It is absent" in refusal(failed)
    assert the_set(lab, space) is None

    if way == "another size":
        assert "cannot shrink" in refusal(grow(lab, "1Gi", workloads=f"{space}/sts/db"))
    else:
        succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=failed["operation"], state=way))

    assert (template_sizes(lab, space), lab.pod_uids(space), open_records(lab)) == (["2Gi"], pods, [])
    assert owners(lab, claim) == [the_set(lab, space)["metadata"]["uid"]]
    assert_grown(lab, [claim], 2)


def test_a_change_just_before_the_delete_is_kept(lab, space):
    database(lab, space, replicas=1, when_deleted="Delete")
    with lab.proxy() as proxy:
        change = {"spec": {"minReadySeconds": 1}}
        proxy.on(sends("DELETE", "/statefulsets"), before=lambda _: lab.api.patch("statefulset", "db", change, space))
        succeeded(grow(lab, "2Gi", proxy.kubeconfig, namespaces=space))
    spec = the_set(lab, space)["spec"]
    assert (spec["minReadySeconds"], spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"]) == (1, "Delete")


def test_the_gate_stops_the_delete_while_a_pvc_names_the_set_as_its_owner(lab, space):
    [claim] = database(lab, space, replicas=1, when_deleted="Delete")
    other, before = lab.claim(space, "other"), the_set(lab, space)

    def own(_request):
        lab.api.patch("pvc", other.name, owned_by(before, controller=False), space)
        lab.api.patch("statefulset", "db", {"metadata": {"labels": {"seen": "yes"}}}, space)

    with lab.proxy() as proxy:
        proxy.on(sends("DELETE", "/statefulsets"), before=own)
        assert "could be collected with it" in refusal(grow(lab, "2Gi", proxy.kubeconfig, claims=claim.ref))

    after = the_set(lab, space)
    assert (after["metadata"]["uid"], after["spec"], open_records(lab)) == (
        before["metadata"]["uid"],
        before["spec"],
        [],
    )
    wait_until(lambda: owners(lab, claim) == [before["metadata"]["uid"]], "the PVC to have its owner again")


@pytest.mark.parametrize("obstacle", ["finalizer", "partition"])
def test_a_set_that_cannot_be_replaced_safely_gets_only_larger_pvcs(lab, space, obstacle):
    [claim] = database(lab, space, replicas=1)
    held = {"updateStrategy": {"rollingUpdate": {"partition": 1}}, "template": {"metadata": {"labels": {"new": "yes"}}}}
    change = {"spec": held} if obstacle == "partition" else {"metadata": {"finalizers": ["example.com/clean"]}}
    generation = lab.api.patch("statefulset", "db", change, space)["metadata"]["generation"]
    lab.api.wait_for("statefulset", "db", space, lambda each: each["status"]["observedGeneration"] == generation)

    assert obstacle in refusal(grow(lab, "2Gi", namespaces=space))
    assert template_sizes(lab, space) == ["1Gi"]
    assert_grown(lab, [claim], 2)


def test_a_webhook_that_would_restart_the_pods_is_seen_beforehand(lab, space):
    [claim] = database(lab, space, replicas=1)
    uid = the_set(lab, space)["metadata"]["uid"]
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["statefulsets"]}

    def inject(request):
        patch = [{"op": "add", "path": "/spec/template/metadata/labels/mesh", "value": "on"}]
        return patch if request["kind"]["kind"] == "StatefulSet" else None

    with volume_webhook(lab, "Mutating", ["UPDATE"], inject, claim.volume, more_rules=[rule]):
        assert "would restart its pods" in refusal(grow(lab, "2Gi", namespaces=space))
    assert the_set(lab, space)["metadata"]["uid"] == uid


def test_gitops_is_paused_for_the_replacement_and_resumed(lab, space):
    claims = database(lab, space, replicas=1)
    with ArgoCd(lab, space) as argo_cd:
        application, mark = argo_cd.application(f"{space}-shop", [the_set(lab, space)]), lab.mark()
        assert "lifeboat_pause_managers=true" in refusal(grow(lab, "2Gi", namespaces=space))
        assert lab.writes(mark) == []

        with restored(lab, [application]):
            result = succeeded(grow(lab, "2Gi", namespaces=space, pause_managers=True))

        assert done(result) == [claims[0].name, f"{space}-shop", "db", "db", f"{space}-shop"]
        assert any("in the source of Application" in note for note in result["notes"])
        assert (argo_cd.fights, template_sizes(lab, space), open_records(lab)) == ([], ["2Gi"], [])


@pytest.mark.parametrize("kind", ["statefulset", "pvc"])
def test_gitops_that_would_delete_what_it_cannot_shrink_is_left_to_the_user(lab, space, kind):
    [claim] = database(lab, space, replicas=1) if kind == "statefulset" else [used_claim(lab, space, "db")]
    flux = Flux(lab, space)
    made, mark = flux.kustomization("shop", [lab.api.get(kind, "db", space)], force=True), lab.mark()

    assert "is set to force" in refusal(grow(lab, "2Gi", namespaces=space, pause_managers=True))
    assert lab.writes(mark) == []
    flux.patch(made, {"spec": {"suspend": True}})
    succeeded(grow(lab, "2Gi", namespaces=space))
    assert_grown(lab, [claim], 2)


def test_an_operators_resource_must_have_the_size_first(lab, space):
    with OPERATORS["prometheus"](lab, space) as operator:
        resource, claims = operator.deploy(replicas=1, storage_class=expanding(lab))
        operator.patch(resource, {"spec": {"storage": {"size": "1Gi"}, "resources": {"memory": "2Gi"}}})
        assert "asks for 1Gi" in refusal(grow(lab, "2Gi", namespaces=space, pause_managers=True))
        succeeded(grow(lab, "2Gi", namespaces=space, allow_managed=True))
        assert template_sizes(lab, space) == ["1Gi"]

        operator.patch(resource, {"spec": {"storage": {"size": "2Gi"}}})
        with restored(lab, [resource]):
            succeeded(grow(lab, "2Gi", namespaces=space, pause_managers=True))

    assert template_sizes(lab, space) == ["2Gi"]
    assert the_set(lab, space)["metadata"]["ownerReferences"][0]["uid"] == resource["metadata"]["uid"]
    assert_grown(lab, claims, 2)


@pytest.mark.full
@pytest.mark.usefixtures("cloud_environment")
def test_an_ultra_disk_waits_for_its_snapshots(lab, space):
    azure, ultra = lab.clouds.azure, {"allowVolumeExpansion": True, "parameters": {"skuName": "UltraSSD_LRS"}}
    claim = lab.dynamic_claim(space, "data", lab.storage_class("azure", extra=ultra), size_gib=4)
    lab.pod(space, "db", claim)
    stored = azure.stored_snapshots[azure.create_snapshot(azure.locate(claim.pv)).id.lower()]
    stored.state = "pending"

    assert "still being copied" in refusal(grow(lab, "8Gi", claims=claim.ref, snapshot_timeout=1))
    assert lab.disks.size(claim.pv) == 4 * GIB
    succeeded(grow(lab, "8Gi", claims=claim.ref, cloud=False))
    stored.state = "completed"
    succeeded(grow(lab, "9Gi", claims=claim.ref))
    assert lab.disks.size(claim.pv) == 9 * GIB


@pytest.mark.full
@pytest.mark.usefixtures("cloud_environment")
@pytest.mark.parametrize("kind", ["ebs", "gce", "azure"])
def test_a_snapshot_from_before_restores_at_the_new_size(lab, space, kind):
    claim = lab.dynamic_claim(space, "data", expanding(lab, kind), size_gib=10)
    lab.deployment(space, "db", claim)
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, snapshot_name="before"))
    succeeded(grow(lab, "20Gi", claims=claim.ref))
    assert_grown(lab, [claim], 20)

    succeeded(rebind(lab, namespaces=space, from_snapshot=True, snapshot_name="before", allow_downtime=True))
    assert lab.disks.size(lab.bound(space, "data").pv) == 20 * GIB


@pytest.mark.full
def test_on_the_oldest_server_the_drivers_words_come_from_events(new_lab, monkeypatch):
    monkeypatch.setattr(expansion, "_RETRY_SECONDS", 5)
    old = new_lab("1.25")
    space = old.namespace()
    claims, pods = database(old, space, replicas=1), old.pod_uids(space)
    succeeded(grow(old, "2Gi", namespaces=space))
    assert (template_sizes(old, space), old.pod_uids(space)) == (["2Gi"], pods)
    assert_grown(old, claims, 2)

    assert "the largest disk has" in refusal(grow(old, "900Ti", namespaces=space))
    assert "from Kubernetes 1.32 on" in refusal(grow(old, "3Gi", namespaces=space))
