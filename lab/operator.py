"""Stands in for the operator of examples/operator: it handles its finalizer only while its Deployment is up."""

import threading
import time

import urllib3

from lab.api import ApiError
from lab.reconciler import finalizers, is_terminating

FINALIZER = "demo.example.com/clean-up"


class Operator:
    """`with Operator(lab) as operator:`. `cleaned` names each Widget whose deletion it has seen to."""

    def __init__(self, lab, namespace="widgets", group="demo.example.com"):
        self.cleaned = []
        self._delay, self._deleted_at = 0, {}
        self._api, self._namespace = lab.api, namespace
        self._root = f"/apis/{group}/v1"
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True, name="lab-operator")

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_error):
        self._stopped.set()
        self._thread.join()

    def slowly(self, seconds):
        """Take this long over each deletion, writing nothing meanwhile."""
        self._delay = seconds
        return self

    def reconcile(self):
        """One pass over the Widgets. Tests call it to be sure that each has its finalizer."""
        with self._lock:
            if self._is_up():
                for widget in self._api.request("GET", f"{self._root}/widgets")["items"]:
                    self._sync(widget)

    def _work(self):
        while not self._stopped.wait(0.2):
            try:
                self.reconcile()
            except (ApiError, urllib3.exceptions.HTTPError):  # its CRD is not served, or a Widget has changed
                continue

    def _is_up(self):
        deployment = self._api.get("deployment", "widget-operator", self._namespace)
        return bool(deployment and not is_terminating(deployment) and deployment["status"].get("readyReplicas"))

    def _sync(self, widget):
        metadata, wanted = widget["metadata"], not is_terminating(widget)
        if (FINALIZER in finalizers(widget)) == wanted:
            return
        now = time.monotonic()
        if not wanted and now - self._deleted_at.setdefault(metadata["uid"], now) < self._delay:
            return
        names = [name for name in finalizers(widget) if name != FINALIZER] + [FINALIZER] * wanted
        patch = {"metadata": {"finalizers": names, "resourceVersion": metadata["resourceVersion"]}}
        path = f"{self._root}/namespaces/{metadata['namespace']}/widgets/{metadata['name']}"
        self._api.request("PATCH", path, patch, "application/merge-patch+json")
        if not wanted:
            self.cleaned.append(metadata["name"])
