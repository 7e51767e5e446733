"""Any repair's scenario, with the guard put on once the incident has happened."""

from dataclasses import replace

from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.guard import policy
from guarding import ALLOW, is_held
from lab import ApiError, wait_until
from lab.reconciler import annotations, is_terminating

OPERATIONS = ("recover", "move", "restore")


def under_guard(scenario):
    def stage(scene):
        command = scenario.stage(scene)
        # The collection's own policy under the scene's name, so that scenes can run side by side.
        mode = replace(policy.DENY, name=f"{scene.name}-guard")
        witness = scene.lab.namespace(f"{scene.name}-witness")  # The scene's own namespace may have been deleted.
        for _, manifest in policy.manifests(mode, frozenset(map(policy.namespace_ref, (scene.name, witness)))):
            scene.api.create(manifest)
        wait_until(lambda: is_held(scene.lab, "namespace", witness), "the guard to be in force")
        return command

    def check(scene):
        scenario.check(scene)
        held = require_no_exemption(scene)
        for namespace, name in (ref.split("/") for ref in scene.contents):
            volume = scene.api.get("pvc", name, namespace)["spec"]["volumeName"]
            assert {("pvc", name), ("pv", volume)} <= held, f"PVC {name} or its PV is no longer guarded."

    return replace(
        scenario,
        name=f"guarded-{scenario.name}",
        operation=f"{scenario.operation}, guarded",
        stage=stage,
        since=max(scenario.since, "1.30"),
        check=check,
        check_after_fault=require_no_exemption,
    )


def require_no_exemption(scene):
    """The server refuses to delete each object that is not going already. Returns their kinds and names."""
    volumes = [pv for pv in scene.api.list("pv") if pv["spec"].get("claimRef", {}).get("namespace") == scene.name]
    found = {
        "namespace": [scene.api.get("namespace", scene.name)],
        "pvc": scene.api.list("pvc", scene.name),
        "pv": volumes,
    }
    held = set()
    for kind, objects in found.items():
        for obj in (each for each in objects if each and not is_terminating(each)):
            name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace")
            assert ALLOW not in annotations(obj), f"An exemption is left on {kind} {name}."
            try:
                assert is_held(scene.lab, kind, name, namespace), f"The guard lets {kind} {name} go."
            except ApiError as error:
                if error.status != 404:
                    raise
            else:
                held.add((kind, name))
    return held
