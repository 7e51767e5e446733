"""A namespace stays Terminating, and a dead webhook rejects the removal of the finalizer that holds it."""

from lab.incidents import _deletions as deletions


def stage(lab, namespace):
    deletions.held(lab, namespace)
    deletions.dead_webhook(lab, namespace, ["UPDATE"])
    deletions.delete_namespaces(lab, namespace)
    return deletions.unstick_command(namespaces=namespace, fix_cluster_blockers="true")
