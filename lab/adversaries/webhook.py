"""Stands in for a policy engine, such as Kyverno, whose rule sets the reclaim policy of PVs."""

import uuid

from lab.admission import volume_webhook

_LABEL = "lab.example/policy"


def policy_webhook(lab, *volumes, policy="Delete"):
    """Within its `with` block, every write to these PVs succeeds and leaves them with `policy`."""
    labels = {_LABEL: uuid.uuid4().hex[:8]}
    for volume in volumes:
        lab.api.patch("pv", volume, {"metadata": {"labels": labels}})
    patch = [{"op": "add", "path": "/spec/persistentVolumeReclaimPolicy", "value": policy}]
    return volume_webhook(lab, "Mutating", ["CREATE", "UPDATE"], lambda _request: patch, volumes[0], labels)
