"""Deletions that reach a PVC only later: through its namespace or its owner, and once slow pods have stopped."""

import contextlib

from lab.api import ApiError
from lab.incidents._deletions import held, owned_by
from lab.kubelet import HOLD
from lab.reconciler import is_terminating
from lab.waiting import wait_until


def slow_pods(lab, namespace, seconds="forever", app=None):
    """The pods that exist now run on for so long once they are deleted, or until `release_pods`."""
    for name in lab.pod_uids(namespace, app):
        with _unless_gone():
            lab.api.patch("pod", name, {"metadata": {"annotations": {HOLD: seconds and str(seconds)}}}, namespace)


def release_pods(lab, namespace, app=None):
    slow_pods(lab, namespace, None, app)


def delete_namespace(lab, namespace):
    """Returns once its pods are being deleted. From Kubernetes 1.33 its PVCs are not marked until those have gone."""
    lab.api.delete("namespace", namespace)
    wait_until(lambda: all(map(is_terminating, lab.pods(namespace))), f"the pods of {namespace} to be deleted")


def delete_owner(lab, namespace, *dependents, name="owner"):
    """Give each (kind, name) an owner, and delete that. A finalizer delays it; call the result to let it go."""
    owner = held(lab, namespace, name)
    for kind, dependent in dependents:
        lab.api.patch(kind, dependent, owned_by(owner), namespace)
    lab.api.delete("configmap", name, namespace)

    def let_go():
        with _unless_gone():
            lab.api.patch("configmap", name, {"metadata": {"finalizers": None}}, namespace)

    return let_go


@contextlib.contextmanager
def _unless_gone():
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise
