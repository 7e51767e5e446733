"""A database's volumes and claims were all deleted. Only its running pods hold them."""

from lab.incidents import recover_command


def stage(lab, namespace):
    for claim in lab.statefulset(namespace, "db"):
        lab.api.delete("pv", claim.volume)
        lab.api.delete("pvc", claim.name, namespace)
    return recover_command(namespace, downtime=True)
