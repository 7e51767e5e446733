"""Finishing deletions that finalizers, pods and attachments hold up."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._kube import transport
from in_process import call, done
from lab import wait_until
from lab.incidents import _deletions as deletions
from lab.incidents import operator_removed
from lab.incidents._deletions import keys_of, open_records

pytestmark = pytest.mark.core(order=5)


def unstick(lab, kubeconfig=None, **options):
    return call("ns_force_finalize", kubeconfig or lab.kubeconfig, **{"grace_seconds": 0, "timeout": 90} | options)


def action(result, name, verb):
    (found,) = (each for each in result["actions"] if (each["name"], each["action"]) == (name, verb))
    return found


def refusal(result, name):
    (found,) = (each for each in result["refusals"] if each["name"] == name)
    return found


def assert_kept(lab, claim):
    volume = lab.api.wait_for("pv", claim.volume, until="Available")
    reserved = volume["spec"]["claimRef"]
    assert volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert (reserved["namespace"], reserved["name"], reserved.get("uid")) == (claim.namespace, claim.name, None)
    assert lab.disks.read(volume) == claim.content


def test_the_playbook_clears_the_operator_incident_in_both_orders_and_spares_a_bystander(lab, space):
    spaces = [space, lab.namespace()]
    crds, claims = zip(*(operator_removed.build(lab, name, [deletions.FINALIZER]) for name in spaces), strict=True)
    other = lab.namespace()
    bystander = lab.claim(other, "data")
    lab.pod(other, "db", bystander)
    lab.api.delete("pvc", "data", other)
    lab.api.delete("crd", crds[0].name)
    deletions.delete_namespaces(lab, *spaces)
    lab.api.delete("crd", crds[1].name)
    names = [crd.name for crd in crds]
    typed = {"lifeboat_namespaces": f" {spaces[0]},\n{spaces[1]}\n", "lifeboat_crds": ", ".join(names)}

    preview = unstick(lab, check=True, namespaces=spaces, crds=names, grace_seconds=2)
    run = lab.playbook("unstick", lifeboat_expect_plan=preview["plan_id"], lifeboat_grace_seconds="2", **typed)

    writes = lab.writes(run.succeeded())
    assert {write.name for write in writes[:2]} == {claim.volume for claim in claims}
    assert not [w for w in writes if w.namespace == other or w.name == bystander.volume]
    assert keys_of(lab, *spaces, *names, *(crd.group for crd in crds)) == []
    assert lab.pod_content(other, "db") == bystander.content
    assert open_records(lab) == []

    mark = lab.mark()
    again = unstick(lab, namespaces=spaces, crds=names)
    assert (again["succeeded"], again["changed"], lab.writes(mark)) == (True, False, [])
    assert f"Namespace {space} is already gone." in " ".join(again["notes"])

    for crd, claim in zip(crds, claims, strict=True):
        assert_kept(lab, claim)
        lab.namespace(claim.namespace)
        deletions.install(lab, crd)
        assert lab.api.list(crd.name) == []


def test_a_plan_that_has_changed_since_its_approval_removes_nothing(lab, space):
    crd = deletions.install(lab)
    deletions.resource(lab, crd, space)
    lab.api.delete("crd", crd.name)
    result = unstick(lab, crds=[crd.name], expect_plan="0123456789abcdef")
    assert (result["changed"], "lifeboat_expect_plan" in result["msg"]) == (False, True)


def test_the_crd_first_keeps_claims_that_its_resources_own_through_a_statefulset(lab, space):
    crd, direct = operator_removed.build(lab, space)
    owner = lab.api.get(crd.name, "main", space)
    (replica,) = lab.statefulset(space, "db", replicas=1, when_deleted="Delete", extra=deletions.owned_by(owner))
    lab.api.wait_for("pvc", replica.name, space, lambda claim: claim["metadata"].get("ownerReferences"))
    unrelated = lab.claim(lab.namespace(), "unrelated")
    lab.api.delete("crd", crd.name)

    mark = lab.mark()
    preview = call("crd_force_delete", lab.kubeconfig, check=True, crds=[crd.name])
    assert lab.writes(mark) == []
    planned = {(each["action"], each["name"]) for each in preview["actions"]}
    assert {("retain", replica.volume), ("remove_finalizer", "main"), ("reserve", direct.volume)} <= planned

    def collect():
        """The garbage collector's part: it takes up to 30 s to learn of a new type."""
        wait_until(lambda: not keys_of(lab, crd.group), "the resource to go")
        lab.api.delete("pvc", direct.name, space)
        lab.api.delete("statefulset", "db", space)

    with ThreadPoolExecutor() as pool:
        collected = pool.submit(collect)
        result = call("crd_force_delete", lab.kubeconfig, crds=[f"crd/{crd.name}"], grace_seconds=0)
        collected.result()

    assert result["succeeded"], result["msg"]
    assert sorted(done(result, "retain")) == sorted([direct.volume, replica.volume])
    assert keys_of(lab, crd.group, crd.name) == []
    assert_kept(lab, direct)
    assert_kept(lab, replica)
    assert lab.api.get("pv", unrelated.volume)["spec"] == unrelated.pv["spec"]


class TestOneRunOverManyNamespaces:
    @pytest.fixture(scope="class")
    @classmethod
    def staged(cls, lab):
        with lab.scope():
            names = {key: lab.namespace() for key in ("plain", "balancer", "argo", "guard", "pod", "own", "ordered")}
            crd = deletions.install(lab)
            deletions.resource(lab, crd, names["plain"], "plain")
            deletions.resource(lab, crd, bystander := lab.namespace(), "bystander")
            lab.api.delete(crd.name, "bystander", bystander)
            deletions.held(lab, names["balancer"], "front", "service.kubernetes.io/load-balancer-cleanup")
            status = {"resources": [{"kind": "Deployment", "namespace": "shop", "name": "web"}]}
            deletions.resource(
                lab, crd, names["argo"], "app", ["resources-finalizer.argocd.argoproj.io"], status=status
            )
            secret = {"kind": "Secret", "stringData": {"key": "hunter2-hunter2"}}
            deletions.held(lab, names["guard"], "mon", "ceph.rook.io/disaster-protection", **secret)
            claim = lab.claim(names["pod"], "data")
            lab.pod(names["pod"], "db", claim, hold="forever", extra={"spec": {"terminationGracePeriodSeconds": 1}})
            deletions.held(lab, names["pod"], "password", finalizer=None, **secret)
            lab.api.patch("namespace", names["own"], {"metadata": {"finalizers": ["manager.example/namespace"]}})
            lab.pod(names["ordered"], "web", extra={"metadata": {"finalizers": [deletions.FINALIZER]}})
            deletions.held(lab, names["ordered"], "after-the-pod")
            deletions.delete_namespaces(lab, *names.values())
            mark = lab.mark()
            # The pod never stops, so each of these runs lasts until its time-out.
            result = unstick(lab, namespaces=list(names.values()), timeout=30)
            yield names | {"crd": crd, "bystander": bystander, "claim": claim, "writes": lab.writes(mark)}, result

    def test_those_that_can_go_leave_no_key(self, lab, staged):
        names, result = staged
        assert keys_of(lab, *(names[key] for key in ("plain", "balancer", "argo", "own", "ordered"))) == []
        assert sorted(result["remaining"]) == sorted(f"Namespace {names[key]}" for key in ("guard", "pod"))
        assert not result["succeeded"]

    def test_the_controller_finishes_where_it_can(self, staged):
        names, result = staged
        assert names["plain"] in done(result, "nudge")
        assert done(result, "finalize") == [names["own"]]

    def test_each_finalizer_is_reported_with_what_it_may_leave(self, staged):
        _, result = staged
        assert action(result, "front", "remove_finalizer")["data"]["may_leave"] == ["a cloud load balancer"]
        assert "Deployment shop/web" in action(result, "app", "remove_finalizer")["detail"]

    def test_a_terminating_bystander_of_the_same_type_is_untouched(self, lab, staged):
        names, _ = staged
        assert not [write for write in names["writes"] if write.namespace == names["bystander"]]
        assert lab.api.get(names["crd"].name, "bystander", names["bystander"])["metadata"]["finalizers"]

    def test_a_guard_and_a_running_pod_are_named(self, lab, staged):
        names, result = staged
        assert "disaster-protection" in refusal(result, names["guard"])["detail"]
        assert refusal(result, names["guard"])["next"].endswith("-e lifeboat_force=true")
        assert f"Pod {names['pod']}/db to stop" in refusal(result, names["pod"])["detail"]
        assert not unstick(lab, namespaces=[names["guard"], names["pod"]], timeout=3)["changed"]

    def test_force_lists_the_orphans_and_leaves_a_used_claim_protected(self, lab, staged):
        names, _ = staged
        space = names["pod"]
        result = unstick(lab, namespaces=[names["guard"], space], force=True, timeout=15)

        assert result["succeeded"], result["msg"]
        assert keys_of(lab, names["guard"]) == []
        orphans = {f"Pod {space}/db", f"PersistentVolumeClaim {space}/data"}
        assert set(action(result, space, "finalize")["data"]["orphans"]) == orphans
        assert {found["name"] for found in result["findings"] if found["code"] == "orphaned_object"} == {"db", "data"}
        assert len(keys_of(lab, space)) == len(orphans)
        assert lab.api.get("pvc", "data", space)["metadata"]["finalizers"] == ["kubernetes.io/pvc-protection"]
        assert lab.pod_content(space, "db") == names["claim"].content
        assert "hunter2" not in json.dumps(lab.api.list("configmap", "lifeboat-system"))


def test_a_live_controller_gets_the_grace_and_more_while_it_works(lab, space):
    crd = deletions.install(lab)
    for name in ("quick", "slow"):
        deletions.resource(lab, crd, space, name)
    lab.api.delete("crd", crd.name)
    deletions.wait_terminating(lab, crd.name, "slow", space)

    def operator():
        for second in range(9):
            time.sleep(1)
            lab.api.patch(crd.name, "slow", {"status": {"draining": second}}, space)
            if second == 0:
                lab.api.patch(crd.name, "quick", {"metadata": {"finalizers": None}}, space)
        lab.api.patch(crd.name, "slow", {"metadata": {"finalizers": None}}, space)

    with ThreadPoolExecutor() as pool:
        working = pool.submit(operator)
        result = unstick(lab, crds=[crd.name], grace_seconds=6)
        working.result()

    assert result["succeeded"], result["msg"]
    assert done(result, "remove_finalizer") == []
    assert lab.api.get("crd", crd.name) is None


@pytest.mark.full
def test_orphans_are_cleared_when_their_namespace_or_crd_is_named(lab, space):
    crd, claim = operator_removed.build(lab, space)
    deletions.held(lab, space, "password", finalizer=None, kind="Secret")
    deletions.finalize_by_hand(lab, space)
    # Only this CRD's resource is left here, so naming the CRD is enough.
    alone, other_crd = lab.namespace(), deletions.install(lab)
    deletions.resource(lab, other_crd, alone)
    deletions.delete_namespaces(lab, alone)
    deletions.finalize_by_hand(lab, alone)
    lab.api.delete("crd", other_crd.name)
    # And here the CRD's finalizer was stripped, and the next install brought a ghost back.
    haunted, reinstalled = lab.namespace(), deletions.install(lab)
    deletions.resource(lab, reinstalled, haunted, "ghost")
    lab.api.delete("crd", reinstalled.name)
    deletions.wait_terminating(lab, reinstalled.name, "ghost", haunted)
    lab.api.patch("crd", reinstalled.name, {"metadata": {"finalizers": None}})
    time.sleep(1.1)  # Timestamps have whole seconds.
    deletions.install(lab, reinstalled)
    deletions.resource(lab, reinstalled, haunted, "living")

    result = unstick(lab, namespaces=[space], crds=[other_crd.name, reinstalled.name])

    assert result["succeeded"], result["msg"]
    assert keys_of(lab, space, alone, other_crd.group) == []
    assert_kept(lab, claim)
    assert lab.api.get("crd", crd.name)
    assert [each["metadata"]["name"] for each in lab.api.list(reinstalled.name)] == ["living"]
    assert open_records(lab) == []


def test_an_attachment_is_cleared_before_its_volume(lab, space):
    volume, attachment = deletions.failed_attachment(lab, f"{space}-a")
    name = volume["metadata"]["name"]
    mark = lab.mark()

    result = unstick(lab, volumes=[name], grace_seconds=30)

    assert result["succeeded"], result["msg"]
    assert [(w.verb, w.name) for w in lab.writes(mark) if not w.namespace and w.resource != "namespaces"] == [
        ("delete", attachment["metadata"]["name"])
    ]
    assert (lab.api.get("pv", name), lab.disks.read(volume)) == (None, "kept")


@pytest.mark.full
def test_volumes_that_their_sidecars_have_abandoned(lab, space):
    provisioner = {"metadata": {"finalizers": ["external-provisioner.volume.kubernetes.io/finalizer"]}}
    unknown, attachment = deletions.failed_attachment(lab, f"{space}-attached", driver="removed.example")
    bound = lab.claim(space, "data")
    with lab.paused("provisioner"):
        retained = lab.volume(f"{space}-retained", content="kept", policy="Retain", extra=provisioner)
        leaky = lab.volume(f"{space}-leaky", content="kept")
        names = [volume["metadata"]["name"] for volume in (retained, leaky, unknown, bound.pv)]
        for name in names:
            lab.api.delete("pv", name)

        result = unstick(lab, volumes=names, keep_data=False)

        assert done(result, "remove_finalizer") == [names[0]]
        assert lab.disks.read(retained) == "kept"
        assert "waits for its provisioner" in refusal(result, names[1])["detail"]
        assert attachment["metadata"]["name"] in refusal(result, names[2])["detail"]
        assert "lifeboat.k8s.recover" in refusal(result, names[3])["next"]

        forced = unstick(lab, volumes=names, force=True)

    assert forced["remaining"] == [f"PersistentVolume {bound.volume}"]
    order = done(forced, "remove_finalizer")
    assert order.index(attachment["metadata"]["name"]) < order.index(names[2])
    assert lab.content(space, "data") == bound.content


@pytest.mark.full
def test_without_keep_data_the_disk_goes_as_its_policy_says(lab, space):
    claim = lab.claim(space, "data", claim_extra={"metadata": {"finalizers": [deletions.FINALIZER]}})
    lab.api.delete("namespace", space)
    result = unstick(lab, namespaces=[space], keep_data=False)
    assert (result["succeeded"], done(result, "retain")) == (True, [])
    lab.wait_disk_gone(claim.pv)


def test_what_nobody_deleted_is_refused_without_a_write(lab, space):
    crd = deletions.install(lab)
    claim = lab.claim(space, "data")
    released = {"spec": {"claimRef": {"namespace": f"{space}x", "name": "data", "uid": "long-gone"}}}
    lab.volume(f"{space}-released", policy="Retain", extra=released)
    mark = lab.mark()

    names = [space, "kube-system", "lifeboat-system", f"{space}x"]
    result = unstick(lab, namespaces=names, crds=[crd.name], volumes=[claim.volume], force=True)

    assert lab.writes(mark) == []
    assert (result["succeeded"], result["changed"]) == (False, False)
    for name in (space, crd.name, claim.volume):
        assert "teardown" in refusal(result, name)["detail"]
    assert "system namespace" in refusal(result, "kube-system")["detail"]
    assert "journal" in refusal(result, "lifeboat-system")["detail"]
    assert f"Namespace {space}x is already gone. Did you mean {space}" in " ".join(result["notes"])
    assert "lifeboat_namespaces" in unstick(lab)["msg"]
    assert "lifeboat_grace_seconds" in unstick(lab, namespaces=[space], grace_seconds=-1)["msg"]


def test_a_list_that_fails_is_not_taken_for_empty(lab, space):
    deletions.held(lab, space, kind="Secret")
    deletions.delete_namespaces(lab, space)
    for status in (403, 503):
        with lab.proxy() as proxy:
            proxy.answer(lambda request: "/secrets" in request.path, status, times=None)
            result = unstick(lab, proxy.env["KUBECONFIG"], namespaces=[space])
        assert "secrets cannot be listed" in refusal(result, space)["detail"]
        assert not result["changed"]
    assert lab.api.get("secret", "held", space)


@pytest.mark.full
def test_a_connection_that_is_cut_while_listing_finalizes_nothing(lab, space, monkeypatch):
    monkeypatch.setattr(transport, "_RETRY_SECONDS", 1)
    deletions.held(lab, space, kind="Secret")
    lab.api.delete("namespace", space)
    with lab.proxy() as proxy:
        proxy.on(lambda request: "/secrets" in request.path, cut=True, forward=False)
        result = unstick(lab, proxy.env["KUBECONFIG"], namespaces=[space], force=True)
        assert proxy.writes == []
    assert (result["succeeded"], "cannot be reached" in result["msg"]) == (False, True)


@pytest.mark.full
def test_a_namespace_left_revived_by_a_killed_run_goes_unless_it_has_found_a_use(lab, space):
    spaces = [space, used := lab.namespace()]
    for name in spaces:
        deletions.held(lab, name)
    deletions.delete_namespaces(lab, *spaces)
    for name in spaces:
        deletions.finalize_by_hand(lab, name)
    with lab.proxy() as proxy:
        proxy.answer(lambda r: r.method == "DELETE" and r.path.count("/") == 4, 422, times=None)
        assert not unstick(lab, proxy.env["KUBECONFIG"], namespaces=spaces)["succeeded"]
    assert [lab.api.get("namespace", name)["status"]["phase"] for name in spaces] == ["Active", "Active"]
    deletions.held(lab, used, "new-work", finalizer=None)

    result = unstick(lab, namespaces=spaces, force=True)

    assert keys_of(lab, space) == []
    assert "new-work" in refusal(result, used)["detail"]
    assert lab.api.get("namespace", used)["status"]["phase"] == "Active"
