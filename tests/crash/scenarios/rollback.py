"""Undoing and finishing journalled operations."""

from crash.scenarios import clouds, volumes
from crash.scenarios.catalogue import scenario
from crash.scene import Command
from crash.state import require_data
from crash.tap import KILL_AFTER, KILL_BEFORE, Tap


def rollback(scene, operation, **options):
    options = {"operation": operation, "allow_downtime": True, "cloud": bool(scene.cloud), **options}
    return Command("k8s_recovery_journal", options)


def killed(scene, command, write, fault):
    """Run the command up to a kill, and return the id of its operation."""
    assert Tap(scene, command, write, fault).run() is None
    scene.expire_leases()
    (record,) = scene.open_records()
    return record["metadata"]["labels"]["lifeboat.k8s/operation"]


@scenario("rollback")
def undo_move_to_claim(scene):
    operation = scene.succeed(volumes.move_to_claim(scene))["operation"]
    require_data(scene)
    scene.contents = {f"{scene.name}/data": scene.running[0]}
    return rollback(scene, operation)


@scenario("rollback", ["gcp"])
def undo_move_to_zone(scene):
    operation = scene.succeed(clouds.move_to_zone(scene))["operation"]
    require_data(scene)
    return rollback(scene, operation)


@scenario("rollback")
def undo_killed_repair(scene):
    command = volumes.claim_of_statefulset(scene)
    operation = killed(scene, command, "PATCH /persistentvolumes/SCENE-data-db-0 annotations claimRef #1", KILL_AFTER)
    scene.api.wait_for("pv", f"{scene.name}-data-db-0", until="Available")
    return rollback(scene, operation)


@scenario("rollback")
def finish_killed_repair(scene):
    operation = killed(scene, volumes.original_policy(scene), "POST /persistentvolumes/SCENE-data #1", KILL_BEFORE)
    return rollback(scene, operation, state="finished")
