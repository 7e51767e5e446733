"""Finishing deletions."""

from crash.scenarios.catalogue import scenario
from crash.scene import Command
from lab.incidents import _deletions as deletions


def unstick(**options):
    return Command("ns_force_finalize", {"grace_seconds": 0, **options})


def own_crd(scene, **options):
    return deletions.install(scene.lab, deletions.Crd(f"{scene.name}.example"), **options)


@scenario("unstick")
def operator_removed(scene):
    lab, crd = scene.lab, own_crd(scene)
    deletions.resource(lab, crd, scene.name)
    lab.claim(scene.name, "data", claim_extra={"metadata": {"finalizers": [deletions.FINALIZER]}})
    scene.api.delete("crd", crd.name)
    deletions.delete_namespaces(lab, scene.name)
    deletions.wait_terminating(lab, "pvc", "data", scene.name)
    return unstick(namespaces=scene.name, crds=crd.name)


@scenario("unstick", alone=True)
def dead_webhook(scene):
    deletions.held(scene.lab, scene.name)
    name = scene.adopt(deletions.dead_webhook(scene.lab, scene.name, ["UPDATE"], backend=_gone(scene)), "guard")
    witness = scene.api.get("validatingwebhookconfiguration", name)["webhooks"][1]["name"]
    scene.adopt(witness.partition(".")[0], "witness")
    deletions.delete_namespaces(scene.lab, scene.name)
    return unstick(namespaces=scene.name, fix_cluster_blockers=True)


@scenario("unstick")
def orphans(scene):
    deletions.held(scene.lab, scene.name)
    deletions.finalize_by_hand(scene.lab, scene.name)
    return unstick(namespaces=scene.name)


@scenario("unstick", alone=True)
def dead_apiservice(scene):
    deletions.dead_api_service(scene.lab, _gone(scene), f"{scene.name}.example")
    deletions.delete_namespaces(scene.lab, scene.name)
    return unstick(namespaces=scene.name, fix_cluster_blockers=True)


def _gone(scene):
    return {"namespace": "default", "name": f"{scene.name}-gone"}
