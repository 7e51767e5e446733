"""Repairs for a node that has died or gone."""

from crash.scenarios.catalogue import rebind, scenario
from crash.scene import Command
from lab import drivers, wait_until


@scenario("recover", since="1.29")
def dead_node(scene):
    claims = [scene.claim(name, "csi", used=True) for name in ("web", "bare")]
    # Other scenes run meanwhile: the taint keeps their pods off this node, and these pods only prefer it.
    taint = {"key": "lab.example/scene", "value": scene.name, "effect": "NoSchedule"}
    scene.lab.nodes.add(scene.name, taint=taint)
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [scene.name]}]}
    preference = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": here}]}
    pod = {"spec": {"tolerations": [taint], "affinity": {"nodeAffinity": preference}}}
    scene.lab.deployment(scene.name, "web", claims[0], extra={"spec": {"template": pod}})
    scene.lab.pod(scene.name, "bare", claims[1], extra=pod)
    assert {each["spec"]["nodeName"] for each in scene.lab.pods(scene.name)} == {scene.name}
    # The template names the scene, so its hash differs between stagings.
    scene.adopt(scene.lab.pods(scene.name, "web")[0]["metadata"]["labels"]["pod-template-hash"], "HASH")
    scene.lab.nodes.set_ready(scene.name, False)
    return Command("pv_rebind", {"cloud": False, "dead_nodes": scene.name})


@scenario("move")
def move_to_node(scene):
    gone = {"spec": {"nodeAffinity": drivers.affinity("kubernetes.io/hostname", "gone")}}
    scene.lab.deployment(scene.name, "db", scene.claim("data", "local", extra=gone), wait=False)
    wait_until(lambda: scene.lab.pods(scene.name), "the pod")
    return rebind(scene, to_node="node-2")
