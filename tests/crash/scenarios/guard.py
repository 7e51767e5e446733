"""Putting the guard on, changing its mode and lifting it. All scenes would share its one policy."""

from crash.scenarios.catalogue import scenario
from crash.scene import Command


def guard(scene, **options):
    scene.adopt("lifeboat-guard", "GUARD")
    return Command("k8s_deletion_guard", {"namespaces": scene.name, **options})


@scenario("guard", alone=True, since="1.30")
def guard_on(scene):
    return guard(scene)


@scenario("guard", alone=True, since="1.30")
def guard_after_warning(scene):
    scene.succeed(guard(scene, warn_only=True))
    return guard(scene)


@scenario("guard", alone=True, since="1.30")
def guard_lifted_for_one(scene):
    other = scene.lab.namespace(f"{scene.name}-other")
    scene.succeed(guard(scene, namespaces=[scene.name, other]))
    return guard(scene, state="absent")
