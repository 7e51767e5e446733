"""The roles' whole chains, on incidents that other scenarios give to one module."""

from dataclasses import replace

from crash.scenarios import clouds, deletions
from crash.scenarios.catalogue import scenario


@scenario("recover", ["aws"])
def recover_chain(scene):
    return replace(clouds.snapshot_and_swap(scene), role="recover_eks")


@scenario("protect", ["aws"])
def protect_chain(scene):
    scene.claim("data", used=False)
    return replace(clouds.snapshot(scene), role="protect")


@scenario("restore", ["gcp"])
def restore_chain(scene):
    return replace(clouds.restore_in_use(scene), role="restore")


@scenario("move", ["azure"])
def move_chain(scene):
    return replace(clouds.move_to_zone(scene), role="move")


@scenario("unstick")
def unstick_chain(scene):
    return replace(deletions.operator_removed(scene), role="unstick")
