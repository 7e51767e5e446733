"""What the tests of the guard have in common."""

import time

from in_process import call
from lab import ApiError, wait_until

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


def own(lab, owner, kind, name, namespace=None):
    """Make `owner` the object's controller, as operators do."""
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    reference |= {"controller": True, "blockOwnerDeletion": True}
    lab.api.patch(kind, name, {"metadata": {"ownerReferences": [reference]}}, namespace)


def found(lab, code, namespace):
    result = call("k8s_recovery_info", lab.kubeconfig, cloud=False, namespaces=[namespace])
    return [finding for finding in result["findings"] if finding["code"] == code]


def wait_for_the_collector(lab, owner, namespace):
    """Returns a function that waits until the garbage collector has dealt with the owner's dependents."""
    name = f"witness-{owner['metadata']['uid']}"
    lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}, namespace)
    own(lab, owner, "configmap", name, namespace)

    def wait():
        wait_until(lambda: lab.api.get("configmap", name, namespace) is None, "the garbage collector")
        time.sleep(0.5)  # Its workers run side by side.

    return wait


def installed(lab):
    return [(each["kind"], each["metadata"]["name"]) for kind in (POLICIES, BINDINGS) for each in lab.api.list(kind)]
