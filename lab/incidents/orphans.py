"""A namespace was forced out through /finalize. Its custom resource and its Secret are still in etcd."""

from lab.incidents import _deletions as deletions


def stage(lab, namespace):
    deletions.resource(lab, deletions.install(lab), namespace)
    deletions.held(lab, namespace, "password", finalizer=None, kind="Secret")
    deletions.finalize_by_hand(lab, namespace)
    return deletions.unstick_command(namespaces=namespace)
