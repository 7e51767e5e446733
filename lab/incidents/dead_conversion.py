"""A CRD's conversion webhook is gone, so its resources cannot be listed and it stays Terminating."""

from lab.incidents import _deletions as deletions


def build(lab, namespace):
    """Returns the CRD and its conversion settings. Nothing is deleted yet."""
    crd = deletions.install(lab, versions=("v1alpha1", "v1"))
    deletions.resource(lab, crd, namespace, version="v1alpha1")
    return crd, deletions.break_conversion(lab, crd)


def stage(lab, namespace):
    crd, _ = build(lab, namespace)
    lab.api.delete("crd", crd.name)
    return deletions.unstick_command(crds=crd.name, fix_cluster_blockers="true")
