"""Any repair's scenario, with the guard put on once the incident has happened."""

from dataclasses import replace

from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.guard import policy
from guarding import is_held
from lab import wait_until

OPERATIONS = ("recover", "move", "restore")


def under_guard(scenario):
    def stage(scene):
        command = scenario.stage(scene)
        # The collection's own policy under the scene's name, so that scenes can run side by side.
        mode = replace(policy.DENY, name=f"{scene.name}-guard")
        for _, manifest in policy.manifests(mode, frozenset({policy.namespace_ref(scene.name)})):
            scene.api.create(manifest)
        wait_until(lambda: is_held(scene.lab, "namespace", scene.name), "the guard to be in force")
        return command

    name, operation = f"guarded-{scenario.name}", f"{scenario.operation}, guarded"
    return replace(scenario, name=name, operation=operation, stage=stage, since="1.30", check=require_guarded)


def require_guarded(scene):
    for namespace, name in (ref.split("/") for ref in scene.contents):
        volume = scene.api.get("pvc", name, namespace)["spec"]["volumeName"]
        assert is_held(scene.lab, "pvc", name, namespace), f"PVC {name} is no longer guarded."
        assert is_held(scene.lab, "pv", volume), f"PV {volume} is no longer guarded."
