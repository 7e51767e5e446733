"""The gate sees what a creation or an apply lets go of, as it does for a patch."""

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._ansible.runner import Module
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.letting_go import LetGo
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.phases import Protect
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.plan import Job, Plan, Stage, Step
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import PV, PVC
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref, as_manifest
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.csi.objects import CONTENT
from in_process import call, execute
from lab.examples import manifest, write
from lab.storage import claim_spec
from repairs import policy, refusal, release, succeeded


def run_step(lab, send, lets_go=()):
    step = Step("test", Ref(PV, "", "any"), "", lambda context: send(context.client) and None, lets_go=lets_go)
    plan = Plan([Stage("Test", [Job((), [step])])])

    def workflow(run, _):
        yield Protect(plan)

    return execute(Module("test", {}, workflow), lab.kubeconfig)


def volume(space, reclaim_policy, **claim):
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/nowhere"}}
    spec |= {"persistentVolumeReclaimPolicy": reclaim_policy, "claimRef": {"namespace": space, "name": "data", **claim}}
    return manifest("PersistentVolume", space, spec=spec)


def content(space, deletion_policy, **snapshot):
    spec = {"deletionPolicy": deletion_policy, "driver": "lab.example", "source": {"snapshotHandle": "one"}}
    spec["volumeSnapshotRef"] = {"namespace": space, "name": "nightly", **snapshot}
    return manifest("VolumeSnapshotContent", space, api_version=CONTENT.api_version, spec=spec)


@pytest.mark.parametrize("verb", ["create", "apply"])
@pytest.mark.parametrize("reclaim_policy", ["Delete", "Recycle"])
def test_no_pv_is_made_that_its_policy_would_erase_at_once(lab, space, verb, reclaim_policy):
    def send(client):
        return getattr(client, verb)(PV, volume(space, reclaim_policy, uid="of-no-pvc"))

    assert "No step declared" in refusal(run_step(lab, send))
    assert "not Bound to a live PVC" in refusal(run_step(lab, send, (LetGo("policy", Ref(PV, "", space)),)))
    assert lab.api.get("pv", space) is None


def test_a_pv_on_delete_may_be_made_for_a_live_pvc_and_not_be_tied_to_another_uid(lab, space):
    claim = lab.api.create(manifest("PersistentVolumeClaim", "data", space, spec=claim_spec("")))
    succeeded(run_step(lab, lambda client: client.create(PV, volume(space, "Delete", uid=claim["metadata"]["uid"]))))

    def repoint(client):
        return client.edit(PV, client.get(Ref(PV, "", space)), lambda pv: pv["spec"]["claimRef"].update(uid="other"))

    assert "No step declared" in refusal(run_step(lab, repoint))


def test_an_apply_does_not_put_delete_back_on_a_released_pv(lab, space):
    claim = lab.claim(space, "data", policy="Retain")
    release(lab, claim)
    wanted = as_manifest(lab.api.get("pv", claim.volume))
    wanted["spec"]["persistentVolumeReclaimPolicy"] = "Delete"
    declared = (LetGo("policy", Ref(PV, "", claim.volume)),)

    assert "It stays on Retain" in refusal(run_step(lab, lambda client: client.apply(PV, wanted), declared))
    assert policy(lab, claim) == "Retain"


def test_an_apply_drops_no_finalizer_unseen_and_a_rebuild_drops_only_the_manifests_own(lab, space, tmp_path):
    bare = manifest("PersistentVolumeClaim", "data", space, spec=claim_spec(lab.storage_class()))
    finalizers = ["kubernetes.io/pvc-protection", "example.com/keep"]
    path = write(tmp_path / "app.yaml", {**bare, "metadata": {**bare["metadata"], "finalizers": finalizers}})
    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)]))

    entries = lab.api.get("pvc", "data", space)["metadata"]["managedFields"]
    (manager,) = (entry["manager"] for entry in entries if entry["operation"] == "Apply")

    result = run_step(lab, lambda client: client.apply(PVC, bare, manager=manager))

    assert "No step declared this finalizer" in refusal(result)
    assert lab.api.get("pvc", "data", space)["metadata"]["finalizers"] == finalizers

    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(write(path, bare))]))
    assert lab.api.get("pvc", "data", space)["metadata"]["finalizers"] == finalizers[:1]
    assert not succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)]))["changed"]


def test_a_snapshots_content_is_not_put_on_delete(lab, space, tmp_path):
    assert lab.snapshotter
    stale, declared = content(space, "Delete", uid="of-no-snapshot"), (LetGo("policy", Ref(CONTENT, "", space)),)
    assert "No step declared" in refusal(run_step(lab, lambda client: client.create(CONTENT, stale)))
    lab.api.create(content(space, "Retain"))
    erasing = content(space, "Delete")

    assert "It stays on Retain" in refusal(run_step(lab, lambda client: client.apply(CONTENT, erasing), declared))
    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(write(tmp_path / "app.yaml", erasing))]))
    assert lab.api.get("volumesnapshotcontent", space)["spec"]["deletionPolicy"] == "Retain"
