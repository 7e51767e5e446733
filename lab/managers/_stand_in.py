"""What the stand-ins share: their CRDs, their writes, and their slowness."""

import time
from dataclasses import dataclass

from lab.adversaries._controller import Controller
from lab.incidents._deletions import error_of
from lab.storage import merged
from lab.waiting import wait_until


@dataclass(frozen=True)
class Type:
    """A custom resource by its real names. Its schema is not the real one: it takes any field."""

    api_version: str
    kind: str
    plural: str
    status_subresource: bool = True

    @property
    def name(self):
        return f"{self.plural}.{self.api_version.partition('/')[0]}"

    def install(self, lab):
        group, version = self.api_version.split("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = {"name": version, "served": True, "storage": True, "schema": schema}
        served["subresources"] = {"status": {}} if self.status_subresource else {}
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": self.kind, "plural": self.plural}}
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        lab.api.ensure(head | {"metadata": {"name": self.name}, "spec": spec | {"versions": [served]}})
        wait_until(lambda: not error_of(lambda: lab.api.list(self.name)), f"{self.name} to be served")


def wait_collected(lab, namespace, type_):
    """Wait until the garbage collector watches this type, and so all earlier ones. It takes up to 30 s."""
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "collected"}}
    owner = lab.api.create(head, namespace)
    dependent = {"apiVersion": type_.api_version, "kind": type_.kind, "metadata": {"name": "collected"}, "spec": {}}
    lab.api.create(merged(dependent, owned_by(owner)), namespace)
    lab.api.delete("configmap", "collected", namespace)
    lab.api.wait_gone(type_.name, "collected", namespace)


class StandIn(Controller):
    """`fights` names each object that it has put back."""

    types = ()
    field_manager = "operator"
    # How long it takes to notice a change of its own resource. Only one that gives proof of a pause is slow.
    lag = 0

    def __init__(self, lab, namespace, *, outlives_namespace=False):
        super().__init__()
        self._outlives_namespace = outlives_namespace
        self.lab, self.api, self.namespace, self.fights = lab, lab.api, namespace, []
        self._seen = {}
        for each in self.types:
            each.install(lab)

    def reconcile(self):
        if self.api.get("namespace", self.namespace):
            self.act()
        elif not self._outlives_namespace:
            self._stopped.set()

    def act(self):
        raise NotImplementedError

    def create(self, type_, name, spec, extra=None):
        manifest = {"apiVersion": type_.api_version, "kind": type_.kind, "metadata": {"name": name}, "spec": spec}
        return self.api.create(merged(manifest, extra), self.namespace)

    def resources(self, type_):
        """As its cache has them, which is `lag` seconds old."""
        history, now = self._seen.setdefault(type_, []), time.monotonic()
        history.append((now, self.api.list(type_.name, self.namespace)))
        while len(history) > 1 and now - history[1][0] >= self.lag:
            history.pop(0)
        return history[0][1]

    def live(self, obj):
        return self.api.get(kind_of(obj), obj["metadata"]["name"], obj["metadata"].get("namespace"))

    def patch(self, obj, patch, subresource=None):
        path = self.api.path(kind_of(obj), obj["metadata"]["name"], obj["metadata"].get("namespace"), subresource)
        return self.api.request("PATCH", path, patch, "application/merge-patch+json", fieldManager=self.field_manager)

    def report(self, obj, status):
        if merged(obj.get("status", {}), status) != obj.get("status"):
            self.patch(obj, {"status": status}, "status")

    def enforce(self, wanted):
        """Create the object, or put back the fields that differ. Other fields are left alone."""
        live = self.live(wanted)
        if live is None:
            self.api.create(wanted)
        elif merged(live, wanted) != live:
            self.patch(wanted, wanted)
        else:
            return
        self.fights.append(wanted["metadata"]["name"])


def kind_of(obj):
    return f"{obj['kind']}.{obj['apiVersion'].rpartition('/')[0]}"


def manifest_of(obj):
    """What its author would keep in Git."""
    keys = ("name", "namespace", "labels", "annotations", "ownerReferences")
    metadata = {key: obj["metadata"][key] for key in keys if key in obj["metadata"]}
    spec = {key: value for key, value in obj["spec"].items() if key not in ("claimRef", "volumeName")}
    if annotations := metadata.get("annotations"):
        metadata["annotations"] = {key: value for key, value in annotations.items() if "kubernetes.io/" not in key}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata, "spec": spec}


def owned_by(owner, controller=True):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": controller}
    return {"metadata": {"ownerReferences": [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]}}


def condition(name, holds, reason=""):
    return {"conditions": [{"type": name, "status": str(holds), "reason": reason}]}


def mark(obj, part, key):
    return obj["metadata"].get(part, {}).get(key)
