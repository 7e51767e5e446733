"""A database's volumes were deleted while it runs. They are Terminating, with policy Delete."""

from lab.incidents import recover_command


def stage(lab, namespace):
    for claim in lab.statefulset(namespace, "db"):
        lab.api.delete("pv", claim.volume)
    return recover_command(namespace)
