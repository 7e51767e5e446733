"""A database's claims were deleted while it runs. The next pod restart destroys a disk."""

from lab.incidents import recover_command


def stage(lab, namespace):
    for claim in lab.statefulset(namespace, "db"):
        lab.api.delete("pvc", claim.name, namespace)
    return recover_command(namespace, downtime=True)
