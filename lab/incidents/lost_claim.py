"""A volume was forced out and created again from its manifest. Its claim stays Lost."""

from lab.incidents import recover_command
from lab.storage import merged


def stage(lab, namespace):
    claim = lab.claim(namespace, "uploads", policy="Retain")
    lab.deployment(namespace, "web", claim)
    lab.api.delete("pv", claim.volume)
    lab.api.patch("pv", claim.volume, {"metadata": {"finalizers": None}})
    lab.api.wait_for("pvc", claim.name, namespace, "Lost")
    spec = merged(claim.pv["spec"], {"claimRef": {"uid": None, "resourceVersion": None}})
    lab.api.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": claim.volume}, "spec": spec})
    return recover_command(namespace)
