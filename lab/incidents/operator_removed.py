"""An operator was removed first. Its CRD and its namespace, which holds a database, stay Terminating."""

from lab.incidents import _deletions as deletions


def build(lab, namespace, finalizers=()):
    """A custom resource with the operator's finalizer, and a claim that it owns. Nothing is deleted yet."""
    crd = deletions.install(lab)
    extra = deletions.owned_by(deletions.resource(lab, crd, namespace))
    extra["metadata"]["finalizers"] = list(finalizers)
    return crd, lab.claim(namespace, "data", claim_extra=extra)


def stage(lab, namespace):
    # Without its finalizer the claim would go, and the disk with it, seconds after the namespace is deleted.
    crd, _ = build(lab, namespace, [deletions.FINALIZER])
    lab.api.delete("crd", crd.name)
    deletions.delete_namespaces(lab, namespace)
    return deletions.unstick_command(namespaces=namespace, crds=crd.name)
