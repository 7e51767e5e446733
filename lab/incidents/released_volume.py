"""A claim was deleted and applied again. It stays Pending, because its retained volume is Released."""

from lab.incidents import recover_command
from lab.storage import claim_spec


def stage(lab, namespace):
    claim = lab.claim(namespace, "uploads", policy="Retain")
    lab.api.delete("pvc", claim.name, namespace)
    lab.api.wait_for("pv", claim.volume, until="Released")
    spec = claim_spec("") | {"volumeName": claim.volume}
    manifest = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": claim.name}, "spec": spec}
    lab.api.create(manifest, namespace)
    lab.deployment(namespace, "web", claim, wait=False)
    return recover_command(namespace)
