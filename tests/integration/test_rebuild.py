"""Rebuilding over what others have left, and from snapshots."""

import json
import os

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.rebuild import unfinished_teardown
from in_process import call, done
from lab import examples, wait_until
from lab.examples import CLAIMS, deployment, manifest, statefulset, write
from lab.incidents import hung_kustomize_delete
from lab.operator import Operator
from lab.storage import claim_spec
from repairs import sends

pytestmark = pytest.mark.core(order=11)


def run(lab, module, path, **options):
    result = call(module, lab.kubeconfig, manifests=[str(path)], **options)
    assert result["succeeded"], result["msg"]
    return result


def refusal(lab, path, **options):
    result = call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], **options)
    assert not result["succeeded"]
    assert done(result, "apply") == []
    return result["msg"]


def authored(claim):
    """The volume and claim as someone would write them into Git: the volume reserves the claim by name."""
    spec = {key: value for key, value in claim.pv["spec"].items() if key != "claimRef"}
    spec |= {"claimRef": {"namespace": claim.namespace, "name": claim.name}, "persistentVolumeReclaimPolicy": "Delete"}
    return [
        manifest("PersistentVolume", claim.volume, spec=spec),
        manifest("PersistentVolumeClaim", claim.name, claim.namespace, spec=claim_spec("")),
    ]


def test_over_a_hung_kubectl_delete(lab, space, monkeypatch):
    monkeypatch.setenv("PATH", f"{lab.bin}{os.pathsep}{os.environ['PATH']}")
    overlay = hung_kustomize_delete.stage(lab, space).rpartition("=")[2]
    written = examples.contents(lab, space)

    run(lab, "k8s_rebuild", overlay)

    assert examples.contents(lab, space) == written == {name: f"data of {name}" for name in CLAIMS}
    assert not any("deletionTimestamp" in volume["metadata"] for volume in lab.api.list("pv"))
    assert not run(lab, "k8s_rebuild", overlay)["changed"]


@pytest.mark.full
def test_over_a_namespace_that_hangs_on_its_operators_finalizer(lab, space, tmp_path):
    name = f"{space}-widgets"
    folder = examples.operator(tmp_path, name)
    write(folder / "db.yaml", statefulset(name, lab.storage_class(policy="Retain")))
    run(lab, "k8s_rebuild", folder)
    written = examples.fill(lab, name)
    Operator(lab, name, f"{name}.example.com").reconcile()
    old = lab.api.delete("namespace", name)

    run(lab, "k8s_rebuild", folder, grace_seconds=1)

    assert lab.api.get("namespace", name)["metadata"]["uid"] != old["metadata"]["uid"]
    widgets = lab.api.list(f"widgets.{name}.example.com", name)
    assert ["deletionTimestamp" in widget["metadata"] for widget in widgets] == [False, False]
    assert examples.contents(lab, name) == written


def test_a_released_volume_is_reserved_and_never_given_the_manifests_delete_policy(lab, space, tmp_path):
    ours, control = (lab.claim(space, name, "hostpath", policy="Retain") for name in ("ours", "control"))
    for claim in (ours, control):
        lab.api.delete("pvc", claim.name, space)
        lab.api.wait_for("pv", claim.volume, until="Released")
    lab.kubectl("patch", "pv", control.volume, "-p", '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}')
    lab.wait_disk_gone(control.pv)
    volume, claim = authored(ours)
    del volume["spec"]["claimRef"]
    lab.api.create(claim)
    thief = lab.api.create(manifest("PersistentVolumeClaim", "ours", lab.namespace(), spec=claim_spec("")))

    run(lab, "k8s_rebuild", write(tmp_path / "app.yaml", volume, claim))

    assert lab.content(space, "ours") == ours.content
    assert lab.api.get("pvc", "ours", thief["metadata"]["namespace"])["status"]["phase"] == "Pending"


@pytest.mark.full
def test_an_export_comes_back_and_mends_an_earlier_import_of_itself(lab, space, tmp_path):
    (claim,) = lab.statefulset(space, "db", replicas=1, policy="Retain")
    path = tmp_path / "export.json"
    items = json.loads(lab.kubectl("get", "sts,pod,pvc,cm", "-n", space, "-o", "json").stdout)["items"]
    items.append(json.loads(lab.kubectl("get", "pv", claim.volume, "-o", "json").stdout))
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    run(lab, "k8s_teardown", path, keep_data=False)
    run(lab, "k8s_rebuild", path)
    assert lab.pod_content(space, "db-0") == claim.content

    run(lab, "k8s_teardown", path, keep_data=False)
    for item in items:
        if item["kind"].startswith("PersistentVolume"):
            lab.kubectl("create", "-f", "-", stdin=json.dumps(item))
    lab.api.wait_for("pvc", claim.name, space, "Lost")
    run(lab, "k8s_rebuild", path)
    assert lab.pod_content(space, "db-0") == claim.content


def test_a_claimref_in_the_manifests_does_not_make_the_claim_lost_as_flux_does(lab, space, tmp_path):
    claim = lab.claim(space, "data", "nfs")
    volume, _ = manifests = authored(claim)
    volume["metadata"]["labels"] = {"kustomize.toolkit.fluxcd.io/name": "apps", "release": "2"}
    volume["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/namespace"] = "flux-system"
    path = write(tmp_path / "app.yaml", *manifests)
    assert done(run(lab, "k8s_rebuild", path)) == [claim.volume]
    assert lab.api.get("pv", claim.volume)["spec"]["claimRef"]["uid"] == claim.uid

    # What Flux's apply does on servers that treat claimRef as one value.
    lab.api.patch(
        "pv", claim.volume, [{"op": "replace", "path": "/spec/claimRef", "value": volume["spec"]["claimRef"]}]
    )
    lab.api.patch("pvc", "data", {"metadata": {"labels": {"synced": "now"}}}, space)
    lab.api.wait_for("pvc", "data", space, "Lost")
    result = run(lab, "k8s_rebuild", path)

    assert lab.bound(space, "data").uid == claim.uid
    assert lab.content(space, "data") == claim.content
    assert any("Flux" in note for note in result["notes"])


def test_the_users_own_manifest_still_applies_after_a_cycle(lab, space, tmp_path):
    path = write(
        tmp_path / "app.yaml", manifest("PersistentVolumeClaim", "data", space, spec=claim_spec(lab.storage_class()))
    )
    lab.kubectl("apply", "-f", path)
    before = lab.fill(space, "data")
    run(lab, "k8s_teardown", path)
    run(lab, "k8s_rebuild", path)
    lab.kubectl("apply", "--server-side", "-f", path)
    lab.kubectl("apply", "-f", path)
    lab.kubectl("apply", "-f", path)
    assert (lab.bound(space, "data").volume, lab.content(space, "data")) == (before.volume, before.content)


def test_listed_volumes_that_were_deleted_go_back_to_their_own_replicas(lab, space, tmp_path):
    claims = [
        lab.claim(space, name, "nfs", policy="Retain", volume=f"{space}-{9 - n}") for n, name in enumerate(CLAIMS)
    ]
    volumes = [manifest("PersistentVolume", c.volume, spec=c.pv["spec"] | {"claimRef": None}) for c in claims]
    path = write(tmp_path / "app.yaml", statefulset(space, ""), *volumes)
    assert len(run(lab, "k8s_teardown", path, keep_data=False)["data_left"]) == 3
    result = run(lab, "k8s_rebuild", path)
    assert sum("reserved for claim" in action["detail"] for action in result["actions"]) == 3
    assert examples.contents(lab, space) == {claim.name: claim.content for claim in claims}

    # As after the usual cure for a hung delete: stripping the volume's finalizers.
    lab.api.delete("pv", claims[0].volume)
    lab.api.patch("pv", claims[0].volume, {"metadata": {"finalizers": None}})
    lab.api.wait_for("pvc", claims[0].name, space, "Lost")
    run(lab, "k8s_rebuild", path)
    assert lab.content(space, claims[0].name) == claims[0].content


def test_what_could_not_work_is_refused_before_anything_is_applied(lab, space, tmp_path):
    storage, path = lab.storage_class(), tmp_path / "app.yaml"
    settings = manifest("ConfigMap", "settings", space)
    run(lab, "k8s_rebuild", write(path, statefulset(space, storage, 1)))
    assert "lifeboat.k8s.grow" in refusal(lab, write(path, settings, statefulset(space, storage, 1, size_gib=2)))
    run(lab, "k8s_teardown", path)
    assert "the claim asks for 2Gi, and the volume has 1Gi" in refusal(lab, path)

    lab.volume(f"{space}-rival", reserved_for=(space, "data-db-0"))
    assert "Several PVs once belonged to it" in refusal(lab, path)
    assert "lifeboat_namespaces=nowhere" in refusal(lab, write(path, settings, deployment("nowhere", "web")))
    pinned = manifest("PersistentVolumeClaim", "x", space, spec=claim_spec("") | {"volumeName": "typo"})
    assert "names the volume typo" in refusal(lab, write(path, settings, pinned))


def test_an_approval_holds_only_for_the_plan_that_was_seen(lab, space, tmp_path):
    path = write(tmp_path / "app.yaml", manifest("ConfigMap", "one", space))
    approved = run(lab, "k8s_rebuild", path, check=True)["plan_id"]
    other = write(tmp_path / "other.yaml", manifest("ConfigMap", "two", space))
    assert "changed since plan" in refusal(lab, other, expect_plan=approved)
    assert done(run(lab, "k8s_rebuild", path, expect_plan=approved)) == ["one"]


def test_what_does_not_come_up_is_named(lab, space, tmp_path):
    path = tmp_path / "app.yaml"
    unused = manifest(
        "PersistentVolumeClaim", "later", space, spec=claim_spec(lab.storage_class(wait_for_consumer=True))
    )
    run(lab, "k8s_rebuild", write(path, unused))
    write(path, deployment(space, "web", node="no-such-node"))
    assert f"Deployment {space}/web (" in call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], timeout=1)["msg"]
    write(path, deployment(space, "typo") | {"spec": {"replics": 1}})
    assert "app.yaml, line 1" in call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)])["msg"]


@pytest.mark.parametrize(
    "kind", ["ebs", pytest.param("gce", marks=pytest.mark.full), pytest.param("azure", marks=pytest.mark.full)]
)
@pytest.mark.full
def test_every_demo_starts_from_the_same_snapshots(lab, space, tmp_path, monkeypatch, kind):
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)
    cloud, claims = lab.clouds[{"ebs": "aws", "gce": "gcp"}.get(kind, kind)], CLAIMS[:2]
    path = write(tmp_path / "app.yaml", statefulset(space, lab.storage_class(kind), 2))
    run(lab, "k8s_rebuild", path)
    golden = examples.fill(lab, space, "golden", claims)
    assert call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[space], snapshot_name="golden")["succeeded"]
    assert "Run teardown first" in refusal(lab, path, snapshot_name="golden")

    for keep_data, disks in ((False, 2), (True, 4), (False, 4))[: 2 if kind == "ebs" else 3]:
        examples.fill(lab, space, "scribbles", claims)
        run(lab, "k8s_teardown", path, keep_data=keep_data)
        assert "Did you mean golden" in refusal(lab, path, snapshot_name="goldn")
        result = run(lab, "k8s_rebuild", path, snapshot_name="golden")
        assert examples.contents(lab, space, claims) == golden
        assert not run(lab, "k8s_rebuild", path, snapshot_name="golden")["changed"]
        wait_until(lambda disks=disks: len(cloud.disks()) == disks, "only the kept disks to be left")
        assert sum("is kept" in note for note in result["notes"]) == 2 * keep_data


@pytest.mark.full
def test_a_listed_volume_stays_on_the_disk_that_a_snapshot_gave_it(lab, space, tmp_path, monkeypatch):
    claim = lab.claim(space, "data", "ebs")
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)
    path = write(tmp_path / "app.yaml", *authored(claim))
    assert call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[space], snapshot_name="golden")["succeeded"]
    run(lab, "k8s_teardown", path, keep_data=False)
    assert not lab.disks.exists(claim.pv)

    run(lab, "k8s_rebuild", path, snapshot_name="golden")

    assert lab.content(space, "data") == claim.content
    again = run(lab, "k8s_rebuild", path)
    assert not again["changed"]
    assert "stays on the disk" in again["notes"][0]


@pytest.mark.full
def test_a_rebuild_from_snapshots_that_failed_midway_makes_no_second_disk(lab, space, tmp_path, monkeypatch):
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)
    path = write(tmp_path / "app.yaml", statefulset(space, lab.storage_class("ebs"), 1))
    run(lab, "k8s_rebuild", path)
    golden = examples.fill(lab, space, "golden", CLAIMS[:1])
    assert call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[space], snapshot_name="golden")["succeeded"]
    run(lab, "k8s_teardown", path)
    options = {"manifests": [str(path)], "snapshot_name": "golden"}
    for method, resource in (("POST", "persistentvolumes"), ("PATCH", "statefulsets")):
        with lab.proxy() as proxy:
            proxy.answer(sends(method, resource), 403)
            assert not call("k8s_rebuild", proxy.kubeconfig, **options)["succeeded"]

    run(lab, "k8s_rebuild", path, snapshot_name="golden")

    assert examples.contents(lab, space, CLAIMS[:1]) == golden
    assert len(lab.clouds.aws.disks()) == 2


def test_scaling_down_by_manifest_keeps_the_disk_and_no_secret_is_shown(lab, space, tmp_path):
    storage, path = lab.storage_class(), tmp_path / "app.yaml"
    retention = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    run(lab, "k8s_rebuild", write(path, statefulset(space, storage, 2, **retention)))
    last = lab.fill(space, "data-db-1")
    run(lab, "k8s_rebuild", write(path, statefulset(space, storage, 1, **retention)))
    lab.api.wait_gone("pvc", last.name, space)
    lab.api.wait_for("pv", last.volume, until="Available")
    assert lab.disks.read(last.pv) == last.content

    write(path, manifest("Secret", "key", space, stringData={"password": 83920174}))
    result = call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)])
    assert "rejects this Secret" in result["msg"]
    assert "83920174" not in json.dumps(result)


@pytest.mark.parametrize("replicas", [1, 3])
def test_a_claim_may_be_seen_going_only_if_the_manifest_scales_it_away(lab, space, tmp_path, replicas):
    storage, path = lab.storage_class(), tmp_path / "app.yaml"
    retention = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    run(lab, "k8s_rebuild", write(path, statefulset(space, storage, 2, **retention)))
    last = lab.fill(space, "data-db-1")
    lab.api.patch("pvc", last.name, {"metadata": {"finalizers": ["lab.example/slow"]}}, space)
    write(path, statefulset(space, storage, replicas, **retention))
    with lab.proxy() as proxy:
        proxy.on(sends("PATCH", "/statefulsets/"), after=lambda _: lab.api.delete("pvc", last.name, space))
        result = call("k8s_rebuild", proxy.kubeconfig, manifests=[str(path)])
    assert result["succeeded"] == (replicas == 1), result.get("msg")
    assert ("data-db-1 has been deleted meanwhile" in result.get("msg", "")) == (replicas == 3)
    assert lab.api.get("pv", last.volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


def test_an_abandoned_teardown_is_no_consent_to_erase_later(lab, space, tmp_path, monkeypatch):
    claim = lab.claim(space, "data")
    path = write(tmp_path / "app.yaml", *authored(claim))
    with lab.proxy() as proxy:
        proxy.answer(lambda request: request.method == "DELETE" and "claims" in request.path, 403)
        assert not call("k8s_teardown", proxy.kubeconfig, manifests=[str(path)], keep_data=False)["succeeded"]
    monkeypatch.setattr(unfinished_teardown, "_CONSENT_SECONDS", -5)
    with lab.paused("provisioner"):
        lab.api.delete("pvc", "data", space)
        lab.api.wait_for("pv", claim.volume, until="Released")
        run(lab, "k8s_rebuild", path)
    assert lab.content(space, "data") == claim.content
