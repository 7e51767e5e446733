"""Stands in for an operator such as Zalando's, which finds what it made by label and sets no owner reference."""

from lab.adversaries._controller import Controller
from lab.incidents._deletions import Crd, install, resource
from lab.reconciler import finalizers, is_terminating

FINALIZER = "operator.example/delete-cluster"
_MADE = ("statefulset", "deployment", "pvc", "secret")


class LabelOperator(Controller):
    """When a Database is deleted, deletes the workloads, PVCs and Secrets labelled `cluster-name=NAME` there.

    It rests while `suspended` is true. Several may share the `crd` that `install_crd` returns. `home` is the
    namespace of the Databases, if that is another.
    """

    def __init__(self, lab, namespace, crd=None, home=None):
        super().__init__()
        self.crd, self.suspended = crd or self.install_crd(lab, f"{namespace}.operator.example"), False
        self._lab, self._api, self._namespace, self._databases = lab, lab.api, namespace, []
        self._home, self._labels = (home or namespace) if self.crd.namespaced else None, {}

    @staticmethod
    def install_crd(lab, group):
        return install(lab, Crd(group, "Database"))

    def adopt(self, name, claims, *, finalizer=False, label=None, secrets=(), **fields):
        """Create the Database, and label these PVCs and Secrets and the workload of its name. Returns its manifest.

        `label` is the value that it goes by in place of the name, as an ID that the operator has chosen.
        """
        self._labels[name] = label or name
        labels = {"metadata": {"labels": {"application": "spilo", "cluster-name": self._labels[name]}}}
        for claim in claims:
            self._api.patch("pvc", claim.name, labels, self._namespace)
        for secret in secrets:
            self._api.patch("secret", secret, labels, self._namespace)
        for kind in _MADE[:2]:
            if self._api.get(kind, name, self._namespace):
                self._api.patch(kind, name, labels, self._namespace)
        made = resource(self._lab, self.crd, self._home, name, [FINALIZER] * finalizer, **fields)
        self._databases.append(name)
        return made | {"metadata": {"name": name} | ({"namespace": self._home} if self._home else {})}

    @property
    def is_idle(self):
        return not any(self._is_deleted(self._get(name)) for name in list(self._databases))

    def reconcile(self):
        for name in list(self._databases):
            # In this order, or it could act on a deletion that came after it was suspended.
            if self._is_deleted(database := self._get(name)) and not self.suspended:
                for kind in _MADE:
                    for made in self._api.list(
                        kind, self._namespace, labelSelector=f"cluster-name={self._labels[name]}"
                    ):
                        self._api.delete(kind, made["metadata"]["name"], self._namespace)
                if database and FINALIZER in finalizers(database):
                    self._api.patch(self.crd.name, name, {"metadata": {"finalizers": None}}, self._home)
                self._databases.remove(name)

    def _get(self, name):
        return self._api.get(self.crd.name, name, self._home)

    @staticmethod
    def _is_deleted(database):
        return database is None or is_terminating(database)
