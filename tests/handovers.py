"""What the tests of who may be given a disk have in common."""

import re
import subprocess

from lab.examples import manifest
from lab.storage import claim_spec
from repairs import (
    refusal,
)

TAKEN = "two writers can corrupt it"


def copy_volume(lab, pv, namespace, name="copy", **spec):
    """What someone does to look at a disk: a second PV, reserved for a PVC of their own."""
    spec = pv["spec"] | {"persistentVolumeReclaimPolicy": "Retain", "storageClassName": ""} | spec
    spec["claimRef"] = {"namespace": namespace, "name": name}
    return lab.api.create(manifest("PersistentVolume", f"{namespace}-{name}", spec=spec))["metadata"]["name"]


def mount_copy(lab, pv, namespace):
    name = copy_volume(lab, pv, namespace)
    spec = claim_spec("") | {"volumeName": name}
    lab.api.create(manifest("PersistentVolumeClaim", "copy", namespace, spec=spec))
    lab.pod(namespace, "reader", lab.bound(namespace, "copy"))
    return name


def inline_pod(lab, namespace, source):
    pod = {"containers": [{"name": "main", "image": "lab.example/shell:1"}], "volumes": [{"name": "disk", **source}]}
    lab.api.create(manifest("Pod", "inline", namespace, spec=pod | {"nodeName": "node-1"}))


def remove_volume(lab, name):
    lab.api.delete("pv", name)
    lab.api.wait_gone("pv", name)


def assert_refused(lab, attempt, *texts):
    """Check mode shows the refusal and writes nothing. The run refuses too, and stops no pod."""
    pods, mark = {pod["metadata"]["uid"] for pod in lab.api.list("pod")}, lab.mark()
    previewed = refusal(attempt(check=True))
    assert lab.writes(mark) == []
    result = attempt(check=False)
    for text in texts:
        assert text in previewed
        assert text in refusal(result)
    assert pods <= {pod["metadata"]["uid"] for pod in lab.api.list("pod")}
    return result


def run_commands(lab, result):
    """Each kubectl command that the refusal prints."""
    commands = [text for text in re.findall(r"`([^`]+)`", result["refusals"][0]["next"]) if "kubectl" in text]
    assert commands
    for command in commands:
        environment = {"PATH": str(lab.bin), "KUBECONFIG": str(lab.kubeconfig), "HOME": str(lab.kubeconfig.parent)}
        subprocess.run(["/bin/sh", "-c", command], env=environment, check=True, capture_output=True)
