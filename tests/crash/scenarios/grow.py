"""Enlarging a StatefulSet that deletes its PVCs when it goes. The comparison sees a pod or a PVC that was replaced."""

import contextlib

from growing import GIB, database, template_sizes

from crash.scenarios.catalogue import scenario
from crash.scene import Command
from lab.managers import ArgoCd


def _has_grown(scene):
    assert template_sizes(scene.lab, scene.name) == ["2Gi"]
    for ref in scene.contents:
        assert scene.lab.disks.size(scene.lab.bound(*ref.split("/")).pv) == 2 * GIB
    stateful_set = scene.api.get("statefulset", "db", scene.name)
    writers = {each["manager"] for each in stateful_set["metadata"]["managedFields"]}
    assert "lifeboat" not in writers, "Some of the StatefulSet's fields are still ours."


def _grow(scene, claims, **options):
    for index, claim in enumerate(claims):
        scene.adopt(claim.volume, f"PV-{index}")
        scene.adopt(claim.pv["spec"]["storageClassName"], "CLASS")
    return Command("pvc_grow", {"workloads": f"{scene.name}/statefulset/db", "size": "2Gi", **options})


@scenario("grow", check=_has_grown)
def grow_statefulset(scene):
    """The controller looks after the first PVC's owner reference. The second PVC has no pod, so it does not."""
    used, idle = database(scene.lab, scene.name, when_deleted="Delete")
    scene.api.patch("statefulset", "db", {"spec": {"replicas": 1}}, scene.name)
    scene.api.wait_gone("pod", "db-1", scene.name)
    return _grow(scene, [scene.expect(used), scene.expect(idle, pods=0)])


@scenario("grow", check=_has_grown)
def grow_under_argo_cd(scene):
    [claim] = database(scene.lab, scene.name, replicas=1)
    argo_cd = contextlib.ExitStack().enter_context(ArgoCd(scene.lab, scene.name))
    argo_cd.application(f"{scene.name}-shop", [scene.api.get("statefulset", "db", scene.name)])
    return _grow(scene, [scene.expect(claim)], pause_managers=True)
