"""What the tests of the guard have in common."""

from in_process import call
from lab import ApiError

POLICIES, BINDINGS = "validatingadmissionpolicies", "validatingadmissionpolicybindings"
ALLOW = "lifeboat.k8s/allow-delete"


def guard(lab, *namespaces, kubeconfig=None, **options):
    return call("k8s_deletion_guard", kubeconfig or lab.kubeconfig, namespaces=list(namespaces), **options)


def is_held(lab, kind, name, namespace=None):
    """Whether the guard refuses a plain delete, tried as a dry run."""
    try:
        lab.api.request("DELETE", lab.api.path(kind, name, namespace), dryRun="All")
    except ApiError as error:
        if "is guarded" not in str(error):
            raise
        return True
    return False


def allow(lab, kind, name, namespace=None):
    lab.api.patch(kind, name, {"metadata": {"annotations": {ALLOW: "true"}}}, namespace)


def installed(lab):
    return [(each["kind"], each["metadata"]["name"]) for kind in (POLICIES, BINDINGS) for each in lab.api.list(kind)]
