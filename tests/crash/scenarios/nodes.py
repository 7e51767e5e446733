"""Repairs for a node that has died or gone."""

from crash.scenarios.catalogue import rebind, scenario
from lab import drivers
from lab.incidents.dead_node import only


@scenario("recover", alone=True, since="1.29")
def dead_node(scene):
    claims = [scene.claim(name, "csi", used=True) for name in ("web", "bare")]
    with only(scene.lab, scene.name):
        scene.lab.deployment(scene.name, "web", claims[0])
        scene.lab.pod(scene.name, "bare", claims[1])
    scene.lab.nodes.set_ready(scene.name, False)
    return rebind(scene, dead_nodes=scene.name)


@scenario("move")
def move_to_node(scene):
    gone = {"spec": {"nodeAffinity": drivers.affinity("kubernetes.io/hostname", "gone")}}
    scene.lab.deployment(scene.name, "db", scene.claim("data", "local", extra=gone), wait=False)
    return rebind(scene, to_node="node-2")
