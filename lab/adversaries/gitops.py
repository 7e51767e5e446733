"""Stands in for Argo CD with self-heal and pruning."""

import time

from lab.adversaries._controller import Controller
from lab.reconciler import annotations, is_terminating
from lab.storage import merged

TRACKING = "argocd.argoproj.io/tracking-id"


class GitOps(Controller):
    """Acts `delay` seconds after it sees a drift. With `marks=False` it leaves no sign of itself on the objects.

    `healed` and `pruned` name what it has acted on. It rests while `suspended` is true.
    """

    def __init__(self, lab, application="shop", *, delay=0, marks=True):
        super().__init__()
        self.healed, self.pruned, self.suspended = [], [], False
        self._api, self._application, self._delay, self._marks = lab.api, application, delay, marks
        # By (kind, name, namespace): the fields that Git holds, or None for an object that has left Git.
        self._git, self._drifted_at = {}, {}

    def heal(self, kind, name, fields, namespace=None):
        """Put these fields back whenever they differ."""
        return self._track((kind, name, namespace), fields)

    def heal_policy(self, volume, policy="Delete"):
        return self.heal("pv", volume, {"spec": {"persistentVolumeReclaimPolicy": policy}})

    def prune(self, kind, name, namespace=None):
        """Delete the object, and any later one of its name that still carries the mark."""
        return self._track((kind, name, namespace), None)

    @property
    def is_synced(self):
        return not any(self._drifted(key) for key in list(self._git))

    def reconcile(self):
        for key, fields in list(self._git.items()):
            live = None if self.suspended else self._drifted(key)
            if live is None:
                self._drifted_at.pop(key, None)
            elif time.monotonic() - self._drifted_at.setdefault(key, time.monotonic()) >= self._delay:
                if fields is None:
                    self._api.delete(*key, preconditions={"uid": live["metadata"]["uid"]})
                else:
                    self._patch(key, fields)
                (self.pruned if fields is None else self.healed).append(key[1])
                del self._drifted_at[key]

    def _track(self, key, fields):
        if self._marks:
            live = self._api.get(*key)
            group = live["apiVersion"].rpartition("/")[0]
            mark = f"{self._application}:{group}/{live['kind']}:{key[2] or ''}/{key[1]}"
            self._patch(key, {"metadata": {"annotations": {TRACKING: mark}}})
        self._git[key] = fields
        return self

    def _drifted(self, key):
        live, fields = self._api.get(*key), self._git[key]
        if live is None:
            return None
        if fields is None:
            is_ours = not self._marks or TRACKING in annotations(live)
            return live if is_ours and not is_terminating(live) else None
        return live if merged(live, fields) != live else None

    def _patch(self, key, patch):
        manager = {"fieldManager": "argocd-controller"} if self._marks else {}
        self._api.request("PATCH", self._api.path(*key), patch, "application/merge-patch+json", **manager)
