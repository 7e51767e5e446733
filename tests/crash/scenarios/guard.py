"""Putting the guard on, changing its mode and lifting it, where all scenes would share its one policy; and repairs."""

from crash.guarded import under_guard
from crash.scenarios import clouds, volumes
from crash.scenarios.catalogue import SCENARIOS, Scenario, rebind, scenario
from crash.scene import Command
from guarding import allow, own
from repairs import delete_both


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


@scenario("guard", alone=True, since="1.30")
def guard_lifted_after_owners_went(scene):
    """Only the policy keeps these two disks, until the run has set Retain and removed the owner reference."""
    owner = scene.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owner"}}, scene.name)
    owned, replica = scene.lab.claim(scene.name, "data"), scene.lab.claim(scene.name, "data-db-0")
    own(scene.lab, owner, "pvc", scene.expect(owned, pods=0).name, scene.name)
    scene.succeed(guard(scene))
    scene.api.delete("configmap", "owner", scene.name)
    allow(scene.lab, "pvc", replica.name, scene.name)
    scene.api.delete("pvc", replica.name, scene.name)
    scene.api.wait_gone("pvc", replica.name, scene.name)
    return guard(scene, state="absent")


def let_past(scene):
    """The only way to this incident under the guard. What comes back must not have the annotations."""
    claim = volumes.used(scene, "deployment", kind="nfs")
    allow(scene.lab, "pvc", claim.name, scene.name)
    allow(scene.lab, "pv", claim.volume)
    delete_both(scene.lab, claim)
    return rebind(scene, allow_downtime=True)


# `python -m crash --guard` does this to every scenario of the three operations.
for _each in (
    Scenario("let-past", "recover", let_past),
    Scenario("move-to-claim", "move", volumes.move_to_claim),
    Scenario("restore-in-use-gcp", "restore", clouds.restore_in_use, "gcp"),
):
    SCENARIOS[f"guarded-{_each.name}"] = under_guard(_each)
