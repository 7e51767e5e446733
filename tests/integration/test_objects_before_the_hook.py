"""A hook that stops the application for its snapshots does not get it saved as stopped."""

import json

from lab.applications import encoded, password_of
from lab.database import Database
from lab.examples import manifest
from repairs import JOURNAL, rebind, succeeded


def test_the_replicas_are_those_before_the_hook_and_the_secrets_those_of_the_snapshots(lab, space, tmp_path):
    def hook(name, *commands):
        kubectl = [str(lab.bin / "kubectl"), f"--kubeconfig={lab.kubeconfig}", "-n", space]
        tasks = [{"ansible.builtin.command": {"argv": [*kubectl, *each]}} for each in commands]
        (tmp_path / name).write_text(json.dumps(tasks))
        return {f"lifeboat_{name}": str(tmp_path / name)}

    def scale(replicas):
        return ["scale", "statefulset/db", f"--replicas={replicas}"]

    def set_key(value):
        return ["patch", "secret/key", "-p", json.dumps({"data": {"password": encoded(value)}})]

    lab.snapshotter.add_class()
    db = Database(lab, space).install()
    lab.api.create(manifest("Secret", "key", space, data={"password": encoded("before")}))
    hooks = hook("before_snapshot", scale(0), set_key("quiesced")) | hook("after_snapshot", scale(1), set_key("after"))

    lab.playbook("protect", lifeboat_namespaces=space, **hooks).succeeded()

    selector = f"lifeboat.k8s/checkpoint-of={space},lifeboat.k8s/checkpoint"
    assert len(lab.api.list("configmap", JOURNAL, labelSelector=selector)) == 1
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    succeeded(rebind(lab, namespaces=[space], recreate_namespace=True, cloud=False))
    assert lab.api.get("statefulset", "db", space)["spec"]["replicas"] == 1
    assert (db.why_not_ready(), password_of(lab, space, "key")) == ("", "quiesced")
