"""Resources that come back on their operator's PVCs, with their identity."""

from crash.scenarios.catalogue import rebind, scenario
from crash.scene import Command
from lab import wait_until
from lab.adversaries import delete_namespace
from lab.examples import write
from lab.managers import OPERATORS
from lab.managers._stand_in import wait_collected


def _installed(scene, name):
    """Return the modules' options."""
    operator = scene.operator = OPERATORS[name](scene.lab, scene.name, outlives_namespace=True)
    wait_collected(scene.lab, scene.name, operator.types[-1])
    scene.running_beside.enter_context(operator)
    storage_class = scene.lab.storage_class(extra={"metadata": {"name": scene.name}})
    manifests = operator.manifests("db", 1, storage_class)
    for each in manifests:
        scene.api.apply(each, manager="kubectl")
    for claim in operator.fill("db", 1):
        scene.adopt(claim.volume, "PV")
        if name == "strimzi":
            scene.adopt(claim.content.split()[0], "CLUSTER-ID")
        scene.expect(claim)
    for secret in scene.api.list("secret", scene.name):
        scene.adopt(secret["data"]["password"], "PASSWORD")
    return {"manifests": [str(write(scene.lab.folder / f"{scene.name}.yaml", *manifests))]}


def did_no_harm(scene):
    assert scene.operator.harm == []


def _torn_down(scene, name):
    options = _installed(scene, name)
    scene.succeed(Command("k8s_teardown", options))
    wait_until(lambda: not scene.api.list("pvc", scene.name), "the PVCs to go")
    return Command("k8s_rebuild", options)


@scenario("rebuild", check=did_no_harm)
def rebuild_a_cloudnative_pg_cluster(scene):
    return _torn_down(scene, "cloudnative-pg")


@scenario("rebuild", check=did_no_harm)
def rebuild_a_kafka(scene):
    return _torn_down(scene, "strimzi")


@scenario("recover", check=did_no_harm, reads_every_type=True)
def recreate_the_namespace_of_a_kafka(scene):
    _installed(scene, "strimzi")
    scene.succeed(Command("cloud_disk_snapshot", {"namespaces": scene.name, "retain": True, "cloud": False}))
    delete_namespace(scene.lab, scene.name)
    scene.api.wait_gone("namespace", scene.name)
    return rebind(scene, recreate_namespace=True)
