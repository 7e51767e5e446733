"""The narrowest moments of a repair: before its journal entry, while its pods stop, and after a PV is made again."""

import pytest

from crash.scene import Command, Scene
from lab import wait_until
from lab.adversaries import release_pods, slow_pods
from lab.examples import manifest, write
from lab.reconciler import finalizers, is_terminating
from lab.storage import claim_spec
from repairs import (
    assert_healthy,
    assert_pod_sees,
    creates_a_volume,
    delete_both,
    delete_claims,
    delete_volumes,
    sends,
    takes_the_lease,
)

HOLD = "lifeboat.k8s/hold"


@pytest.fixture
def scene(lab, forks):
    with lab.scope(), Scene(lab, forks) as made:
        yield made


@pytest.fixture
def claim(lab, scene):
    made = scene.claim("data")
    lab.deployment(scene.name, "data", made)
    return made


def recover(scene):
    return Command("pv_rebind", {"namespaces": scene.name, "allow_downtime": True})


def holds(lab, namespace):
    objects = (obj for kind in ("pvc", "pod", "pv") for obj in lab.api.list(kind, namespace))
    return [obj["metadata"]["name"] for obj in objects if HOLD in finalizers(obj)]


@pytest.mark.parametrize("killed", ["after Retain", "before the lease"])
@pytest.mark.parametrize("deleted", ["pvc", "pvc and pv"])
def test_a_pvc_that_goes_after_a_kill_before_the_journal_entry_comes_back(lab, scene, claim, killed, deleted):
    delete_volumes(lab, [claim] * ("pv" in deleted.split()))
    delete_claims(lab, [claim])
    with lab.proxy() as proxy:
        process = scene.prepare(recover(scene), proxy.kubeconfig)
        if killed == "after Retain":
            proxy.kill_after(sends("PATCH", "/persistentvolumes/"), process.kill)
        else:
            proxy.kill_before(takes_the_lease, process.kill)
        assert process.start().wait() is None
    for pod, uid in lab.pod_uids(scene.name).items():
        lab.api.delete("pod", pod, scene.name)
        lab.api.wait_gone("pod", pod, scene.name, uid)
    wait_until(lambda: holds(lab, scene.name) or not lab.api.get("pvc", "data", scene.name), "the PVC to go")

    if (killed, deleted) == ("after Retain", "pvc and pv"):
        # Both objects went, and Retain comes before any record of them.
        lab.api.wait_gone("pv", claim.volume)
        assert not scene.run(recover(scene))["succeeded"]
        assert lab.disks.read(claim.pv) == claim.content
        return
    scene.succeed(recover(scene))

    assert lab.content(scene.name, "data") == claim.content
    assert_pod_sees(lab, scene.name, "data", [claim.content])


def test_the_finalizer_that_a_killed_run_left_is_explained_and_removed_by_the_next(lab, scene, claim):
    slow_pods(lab, scene.name)
    delete_claims(lab, [claim])
    process = scene.prepare(recover(scene)).start()
    wait_until(lambda: any(map(is_terminating, lab.pods(scene.name))), "the pod to be stopped")
    process.kill()
    assert process.wait() is None
    scene.expire_leases()
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
    assert holds(lab, scene.name)
    release_pods(lab, scene.name)
    wait_until(lambda: lab.pod_content(scene.name, next(iter(lab.pod_uids(scene.name)), "")) is None, "the pod to end")

    findings = scene.run(Command("k8s_recovery_info", {"namespaces": scene.name}))["findings"]
    scene.succeed(recover(scene))

    assert any(HOLD in found["detail"] and found["next"] for found in findings)
    assert_healthy(lab, [claim])
    assert_pod_sees(lab, scene.name, "data", [claim.content])
    assert holds(lab, scene.name) == []


@pytest.mark.parametrize("module", ["pv_rebind", "k8s_teardown"])
def test_a_pv_that_a_late_patch_deletes_is_made_once_more_before_success(lab, scene, claim, module):
    """Such a patch removes the key from etcd, whatever finalizers the new PV has. test_found.py sends a real one."""
    delete_both(lab, claim)
    live = lab.api.get("deployment", "data", scene.name)
    objects = [
        manifest("PersistentVolumeClaim", "data", scene.name, spec=claim_spec("")),
        manifest("Deployment", "data", scene.name, "apps/v1", spec=live["spec"]),
    ]
    options = {"manifests": [str(write(lab.folder / f"{scene.name}.yaml", *objects))]}
    key = f"{lab.etcd.prefix}/persistentvolumes/{claim.volume}"

    with lab.proxy() as proxy:
        late = proxy.on(creates_a_volume, after=lambda _request: lab.etcd.delete(key))
        command = recover(scene) if module == "pv_rebind" else Command(module, options)
        scene.succeed(command, kubeconfig=proxy.kubeconfig, timeout=30)

    assert late.hits == 1
    assert lab.api.get("pv", claim.volume)
    scene.succeed(Command("k8s_rebuild", options))
    assert_pod_sees(lab, scene.name, "data", [claim.content])
