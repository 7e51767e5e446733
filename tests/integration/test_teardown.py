"""What a teardown refuses, what it leaves alone, and how it gets past what hangs."""

import pytest

from in_process import call, done
from lab import examples, wait_until
from lab.examples import CLAIMS, deployment, manifest, statefulset, write
from lab.incidents import namespace_deleted_first
from lab.operator import FINALIZER, Operator
from lab.storage import claim_spec

pytestmark = pytest.mark.core(order=8)


def run(lab, module, path=None, **options):
    result = call(module, lab.kubeconfig, manifests=[str(path)] if path else None, **options)
    assert result["succeeded"], result["msg"]
    return result


def refusal(lab, path=None, **options):
    mark = lab.mark()
    result = call("k8s_teardown", lab.kubeconfig, manifests=[str(path)] if path else None, **options)
    assert not result["succeeded"]
    assert lab.writes(mark) == []
    return result["msg"]


def webhook(name, namespace, resources, group=""):
    hook = {
        "name": "check.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": namespace, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"apiGroups": [group], "apiVersions": ["*"], "operations": ["DELETE"], "resources": resources}],
    }
    return manifest("ValidatingWebhookConfiguration", name, None, "admissionregistration.k8s.io/v1", webhooks=[hook])


def test_bad_input_is_refused_before_anything_is_deleted(lab, space, tmp_path):
    good = lab.api.create(manifest("ConfigMap", "settings", space))
    path = tmp_path / "app.yaml"
    cases = {
        "app.yaml, line 9: the kind Gadget of example.com/v1 is unknown": manifest(
            "Gadget", "g", space, "example.com/v1"
        ),
        "the kind Deploymnet of apps/v1 is unknown": manifest("Deploymnet", "d", space, "apps/v1"),
        "is defined twice, differently": manifest("ConfigMap", "settings", space, data={"a": "b"}),
    }
    for message, bad in cases.items():
        assert message in refusal(lab, write(path, manifest("ConfigMap", "settings", space, data={"a": "c"}), bad))
    for message, bad in {
        "Namespace kube-system: It is a system namespace": manifest("Namespace", "kube-system"),
        "Namespace lifeboat-system: It is a system namespace": manifest("Namespace", "lifeboat-system"),
        "kube-system/x: It is in a system namespace": manifest("ConfigMap", "x", "kube-system"),
    }.items():
        assert message in refusal(lab, write(path, bad))
    assert "system namespace" in refusal(lab, namespaces=["default"], force=True)
    assert "cannot be the name of a namespace" in refusal(lab, namespaces=["a/b"])
    assert "set lifeboat_manifests" in refusal(lab)
    assert lab.api.get("configmap", "settings", space) == good


def test_a_missing_permission_stops_only_what_needs_it(lab, space, tmp_path):
    path = write(tmp_path / "app.yaml", deployment(space, "web"), manifest("Secret", "key", space))
    run(lab, "k8s_rebuild", path)
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create", "patch"]},
        {"apiGroups": ["apps", "coordination.k8s.io"], "resources": ["*"], "verbs": ["delete"]},
    ]
    result = call("k8s_teardown", lab.kubeconfig_for(lab.service_account(space, rules)), manifests=[str(path)])
    assert "delete secrets" in result["msg"]
    assert (done(result), bool(lab.api.get("secret", "key", space))) == (["web"], True)


def test_neighbours_are_left_alone_or_stop_the_teardown(lab, space, tmp_path):
    theirs = lab.statefulset(space, "db-2", replicas=1)[0]
    pods = lab.pod_uids(space)
    ours = statefulset(None, lab.storage_class(), replicas=1)
    path = write(tmp_path / "app.yaml", ours | {"metadata": {"name": "db", "namespace": space}})
    run(lab, "k8s_rebuild", path)

    whole = write(tmp_path / "whole.yaml", manifest("Namespace", space), statefulset(space, "x"))
    assert "not in the manifests: StatefulSet db-2." in refusal(lab, whole, check=True)
    assert "StatefulSet db-2" in refusal(lab, path, namespaces=[space], check=True)
    assert f"PersistentVolumeClaim {theirs.name}" in refusal(lab, whole, keep_data=False, check=True)
    assert "db-2" in [a["name"] for a in run(lab, "k8s_teardown", whole, force=True, check=True)["actions"]]

    lab.pod(space, "backup", "data-db-0", node=lab.api.get("pod", "db-0", space)["spec"]["nodeName"])
    assert "Pod backup, which is outside the selection, holds it" in refusal(lab, path)
    lab.api.delete("pod", "backup", space)

    run(lab, "k8s_teardown", path, keep_data=False)
    assert lab.pod_uids(space) == pods
    assert [claim["metadata"]["name"] for claim in lab.api.list("pvc", space)] == [theirs.name]
    assert lab.content(space, theirs.name) == theirs.content


@pytest.mark.full
def test_a_crd_in_use_elsewhere_is_refused_and_an_absent_operator_is_not_waited_for(lab, space, tmp_path):
    name = f"{space}-widgets"
    folder, crd = examples.operator(tmp_path, name), f"widgets.{name}.example.com"
    up = run(lab, "k8s_rebuild", folder)
    assert [a["stage"] for a in up["actions"] if a["kind"] in ("Deployment", "Widget")] == [
        "Operators",
        *["Custom resources"] * 2,
    ]
    Operator(lab, name, f"{name}.example.com").reconcile()
    assert lab.api.get(crd, "small", name)["metadata"]["finalizers"] == [FINALIZER]
    lab.api.create(manifest("Widget", "theirs", space, f"{name}.example.com/v1"))
    assert f"outside the selection: {space}/theirs" in refusal(lab, folder, force=True)
    assert f"{name}/large, {name}/small" in refusal(lab, crds=[crd], namespaces=[space], check=True)
    lab.api.delete(crd, "theirs", space)
    busy = {"manifests": [str(folder)], "grace_seconds": 2}
    with lab.proxy() as proxy, Operator(lab, name, f"{name}.example.com").slowly(4) as operator:
        late = manifest("Widget", "late", space, f"{name}.example.com/v1")
        proxy.on(lambda r: r.method == "DELETE" and "clusterroles/" in r.path, before=lambda *_: lab.api.create(late))
        assert f"it has gained Widget {space}/late" in call("k8s_teardown", proxy.kubeconfig, **busy)["msg"]
    assert sorted(operator.cleaned) == ["large", "small"]
    lab.api.delete(crd, "late", space)
    lab.api.create(late | {"metadata": {"name": "abandoned", "namespace": name, "finalizers": [FINALIZER]}})

    run(lab, "k8s_teardown", namespaces=[name], crds=[crd], grace_seconds=1)

    assert [key for key in examples.stored(lab) if name in key and "clusterrole" not in key] == []
    assert not run(lab, "k8s_teardown", namespaces=[name], crds=[crd])["changed"]


def test_a_set_whose_namespace_was_deleted_first_is_finished(lab, space):
    path = namespace_deleted_first.stage(lab, space).rpartition("=")[2]
    result = run(lab, "k8s_teardown", path)
    assert result["actions"][0]["kind"] == "APIService"
    assert [key for key in examples.stored(lab) if space in key] == []


def test_dead_webhooks_go_first_and_those_of_others_only_with_consent(lab, space, tmp_path):
    service = manifest("Service", "absent", space, spec={"ports": [{"port": 443}]})
    path = write(
        tmp_path / "app.yaml", deployment(space, "web"), service, webhook(space, space, ["deployments"], "apps")
    )
    dead = call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], timeout=8)
    assert "waiting for an answer from ValidatingWebhookConfiguration" in dead["msg"]
    lab.api.create(webhook(f"{space}-theirs", space, ["services"]))
    assert "lifeboat_fix_cluster_blockers=true" in refusal(lab, path, check=True)

    result = run(lab, "k8s_teardown", path, fix_cluster_blockers=True)

    assert done(result) == [space, f"{space}-theirs", "web", "absent"]
    assert f"{space}-theirs" in str(lab.api.list("configmap", "lifeboat-system"))


def test_without_keep_data_volumes_go_by_their_own_policy_and_leftovers_are_named(lab, space, tmp_path):
    driver = deployment(space, "driver")
    driver["spec"]["template"]["spec"]["containers"][0]["image"] = "lab.example/csi-provisioner:5"
    claims = {
        "erased": lab.claim(space, "erased"),
        "retained": lab.claim(space, "retained", policy="Retain"),
        "share": lab.claim(space, "share", "nfs"),
    }
    listed = [manifest("PersistentVolumeClaim", name, space, spec=claim_spec("")) for name in claims]
    path = write(tmp_path / "app.yaml", driver, *listed)
    lab.api.create(driver)
    order = [action["name"] for action in run(lab, "k8s_teardown", path, keep_data=False, check=True)["actions"]]
    assert order.index("share") < order.index(claims["share"].volume) < order.index("driver")
    run(lab, "k8s_teardown", path)
    assert all(lab.disks.exists(claim.pv) for claim in claims.values())

    result = run(lab, "k8s_teardown", path, keep_data=False)

    assert [volume for volume in lab.api.list("pv") if space in volume["metadata"]["name"]] == []
    assert [name for name, claim in claims.items() if lab.disks.exists(claim.pv)] == ["retained", "share"]
    retained, share = (left["detail"] for left in result["data_left"])
    assert claims["retained"].pv["spec"]["csi"]["volumeHandle"] in retained
    assert claims["share"].pv["spec"]["nfs"]["path"] in share


def test_claims_that_go_with_their_owner_get_their_provisioned_volumes_back(lab, space, tmp_path):
    retention = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
    path = write(tmp_path / "chart.yaml", statefulset(None, lab.storage_class(wait_for_consumer=True), **retention))
    name = f"{space}-shop"
    run(lab, "k8s_rebuild", path, namespaces=[name])
    written = examples.fill(lab, name)

    run(lab, "k8s_teardown", path, namespaces=[name])

    assert lab.api.get("namespace", name) is None
    volumes = [volume["spec"] for volume in lab.api.list("pv") if name in str(volume)]
    assert sorted(volume["claimRef"]["name"] for volume in volumes) == CLAIMS
    assert {(v["persistentVolumeReclaimPolicy"], v["claimRef"].get("uid")) for v in volumes} == {("Retain", None)}
    run(lab, "k8s_rebuild", path, namespaces=[name])
    assert examples.contents(lab, name) == written


def test_a_claim_keeps_its_disk_when_delete_is_put_back_after_retain(lab, space, tmp_path):
    claim = lab.claim(space, "data")
    path = write(
        tmp_path / "app.yaml", deployment(space, "web"), manifest("PersistentVolumeClaim", "data", space, spec={})
    )
    lab.deployment(space, "web")

    def sync(*_):
        lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})

    with lab.proxy() as proxy:
        proxy.on(lambda request: request.method == "POST" and "leases" in request.path, before=sync)
        result = call("k8s_teardown", proxy.kubeconfig, manifests=[str(path)])
    assert result["succeeded"], result["msg"]
    volume = lab.api.wait_for("pv", claim.volume, until="Available")
    assert volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert lab.disks.read(volume) == claim.content


@pytest.mark.parametrize("next_module", ["k8s_teardown", "k8s_rebuild"])
@pytest.mark.full
def test_a_teardown_that_timed_out_is_taken_up_by_either_command(lab, space, tmp_path, next_module):
    database = statefulset(space, lab.storage_class())
    path = write(tmp_path / "app.yaml", database)
    run(lab, "k8s_rebuild", path)
    written = examples.fill(lab, space)
    lab.api.patch("pod", "db-1", {"metadata": {"annotations": {"lab.example/hold": "forever"}}}, space)
    assert "db-1" in call("k8s_teardown", lab.kubeconfig, manifests=[str(path)], timeout=1)["msg"]
    assert len(lab.api.list("pvc", space)) == 3
    lab.release_pod(space, "db-1")
    wait_until(lambda: not lab.pods(space), "the pods to go")

    run(lab, next_module, path)

    assert lab.api.list("configmap", "lifeboat-system", labelSelector="lifeboat.k8s/state=open") == []
    run(lab, "k8s_rebuild", path)
    assert examples.contents(lab, space) == written


def test_the_snapshot_behind_a_volume_snapshot_is_not_erased_unasked(lab, space):
    group = "snapshot.storage.k8s.io"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind, scope in (("VolumeSnapshot", "Namespaced"), ("VolumeSnapshotContent", "Cluster")):
        spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": f"{kind.lower()}s"}}
        spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        crd = manifest(
            "CustomResourceDefinition", f"{kind.lower()}s.{group}", None, "apiextensions.k8s.io/v1", spec=spec
        )
        crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
        lab.api.create(crd)
    snapshot = lab.api.create(manifest("VolumeSnapshot", "nightly", space, f"{group}/v1"))
    spec = {"deletionPolicy": "Delete", "volumeSnapshotRef": {"uid": snapshot["metadata"]["uid"]}}
    lab.api.create(manifest("VolumeSnapshotContent", "content-1", None, f"{group}/v1", spec=spec))

    assert done(run(lab, "k8s_teardown", namespaces=[space]), "retain_snapshot") == ["content-1"]

    assert lab.api.get("volumesnapshotcontent", "content-1")["spec"]["deletionPolicy"] == "Retain"


def test_a_claim_elsewhere_that_goes_with_its_owner_keeps_its_disk(lab, space, tmp_path):
    tenant = manifest("ClusterRole", space, None, "rbac.authorization.k8s.io/v1")
    owner = {"apiVersion": tenant["apiVersion"], "kind": "ClusterRole", "name": space}
    owner["uid"] = lab.api.create(tenant)["metadata"]["uid"]
    claim = lab.claim(space, "data", claim_extra={"metadata": {"ownerReferences": [owner]}})
    assert done(run(lab, "k8s_teardown", write(tmp_path / "app.yaml", tenant)), "retain") == [claim.volume]
    lab.api.wait_gone("pvc", "data", space)
    assert lab.disks.read(claim.pv) == claim.content


def test_a_volume_from_an_earlier_life_of_a_claim_is_neither_erased_nor_reused(lab, space, tmp_path):
    old = lab.claim(space, "data")
    assert call("k8s_pv_retain", lab.kubeconfig, namespaces=[space])["succeeded"]
    lab.api.delete("pvc", "data", space)
    lab.api.wait_gone("pvc", "data", space)
    path = write(
        tmp_path / "app.yaml", manifest("PersistentVolumeClaim", "data", space, spec=claim_spec(lab.storage_class()))
    )
    assert not run(lab, "k8s_teardown", path, keep_data=False)["changed"]
    lab.claim(space, "data", volume=f"{space}-newer")
    assert [run(lab, "k8s_teardown", path, keep_data=False)["changed"] for _ in range(2)] == [True, False]
    run(lab, "k8s_rebuild", path)
    assert (lab.content(space, "data"), lab.disks.read(old.pv)) == ("", old.content)


def test_what_would_make_a_gitops_controller_prune_is_refused(lab, space):
    application = manifest("ConfigMap", "shop", space)
    application["metadata"]["finalizers"] = ["resources-finalizer.argocd.argoproj.io/background"]
    lab.api.create(application)
    assert "would delete all that it has deployed" in refusal(lab, namespaces=[space])


def test_a_claim_stays_while_another_owner_does(lab, space, tmp_path):
    made = [lab.api.create(manifest("ConfigMap", name, space)) for name in ("ours", "theirs")]
    owners = [{"apiVersion": "v1", "kind": "ConfigMap"} | {k: m["metadata"][k] for k in ("name", "uid")} for m in made]
    claim = lab.claim(space, "data", claim_extra={"metadata": {"ownerReferences": owners}})
    path = write(tmp_path / "app.yaml", manifest("ConfigMap", "ours", space))
    assert done(run(lab, "k8s_teardown", path, keep_data=False), "delete") == ["ours"]
    assert lab.content(space, "data") == claim.content


def test_a_provisioner_with_a_claim_goes_but_a_driver_that_keeps_disks_as_resources_does_not(lab, space, tmp_path):
    claim = lab.claim(space, "exports")
    server = deployment(space, "nfs", claim.name)
    server["spec"]["template"]["spec"]["containers"][0]["image"] = "lab.example/nfs-provisioner:4"
    lab.api.create(server)
    lab.wait_running(space, "nfs", 1)
    path = write(tmp_path / "app.yaml", server, manifest("PersistentVolumeClaim", claim.name, space, spec={}))
    assert done(run(lab, "k8s_teardown", path), "delete") == ["nfs", claim.name]

    # A driver whose disks are custom resources, as Longhorn's are.
    name = f"{space}-widgets"
    install = examples.operator(tmp_path, name) / "install.yaml"
    install.write_text(install.read_text().replace("busybox", "csi-provisioner"))
    run(lab, "k8s_rebuild", install.parent)
    assert f"may be the disks of {claim.volume}" in refusal(lab, install)


def test_orphans_of_a_namespace_that_was_forced_are_not_called_gone(lab, space):
    lab.api.create(manifest("Secret", "left", space))
    lab.erase(f"namespaces/{space}")
    lab.api.wait_gone("namespace", space)
    result = call("k8s_teardown", lab.kubeconfig, namespaces=[space])
    assert f"Secret {space}/left" in result["msg"]
    assert "lifeboat.k8s.unstick" in result["msg"]
