"""An APIService outlived its backend. No namespace can finish being deleted."""

from lab.incidents import _deletions as deletions


def stage(lab, namespace):
    deletions.dead_api_service(lab)
    deletions.delete_namespaces(lab, namespace)
    return deletions.unstick_command(namespaces=namespace, fix_cluster_blockers="true")
