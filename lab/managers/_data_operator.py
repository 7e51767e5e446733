"""What the stand-ins share that make their own PVCs, and act on what is inside their disks."""

import secrets

from lab.managers._stand_in import StandIn, mark
from lab.reconciler import finalizers, is_terminating
from lab.storage import claim_spec, merged
from lab.workloads import pod_template

INITIALISED = "initialised"


class DataOperator(StandIn):
    """Its pods have the label app=NAME. `harm` tells of each time that it has written over data."""

    def __init__(self, *arguments, **options):
        self.harm = []
        super().__init__(*arguments, **options)

    def manifests(self, name, replicas, storage_class):
        """What its user writes, with the main resource first."""
        raise NotImplementedError

    def deploy(self, name="db", replicas=2, storage_class=None):
        """Create the resource, and return it with its claims, once each has a pod and content of its own."""
        storage_class = storage_class or self.lab.storage_class()
        resource, *_ = [self.api.create(each) for each in self.manifests(name, replicas, storage_class)]
        return self.live(resource), self.fill(name, replicas)

    def fill(self, name="db", replicas=2):
        self.lab.wait_running(self.namespace, name, replicas)
        names = sorted(each["metadata"]["name"] for each in self.api.list("pvc", self.namespace))
        return [self.lab.fill(self.namespace, claim, self.data_for(claim)) for claim in names]

    def data_for(self, claim):
        return f"data of {self.namespace}/{claim}"

    # For its reconciliation.

    def manifest(self, type_, name, spec, **metadata):
        head = {"apiVersion": type_.api_version, "kind": type_.kind}
        return head | {"metadata": {"name": name, "namespace": self.namespace, **metadata}, "spec": spec}

    def present(self, type_):
        """Yield each resource as its cache has it, and as it is now, unless it has been deleted."""
        for cached in self.resources(type_):
            live = self.live(cached)
            if live and live["metadata"]["uid"] == cached["metadata"]["uid"] and not is_terminating(live):
                yield cached, live

    def object(self, api_version, kind, name, marks=None, **body):
        metadata = {"name": name, "namespace": self.namespace}
        return merged({"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}, marks)

    def pod(self, app, claim, marks):
        return merged(self.object("v1", "Pod", claim, marks), pod_template(app, claim))

    def stateful_set(self, name, replicas, template, marks, labels, storage_class=None, disk="data"):
        """With a StorageClass, it has a claim template."""
        template = merged(template, {"metadata": {"labels": labels}})
        spec = {"replicas": replicas, "serviceName": name, "podManagementPolicy": "Parallel", "template": template}
        spec["selector"] = {"matchLabels": template["metadata"]["labels"]}
        if storage_class:
            spec["volumeClaimTemplates"] = [{"metadata": {"name": disk}, "spec": claim_spec(storage_class)}]
        return self.object("apps/v1", "StatefulSet", name, marks, spec=spec)

    def ensure(self, manifest):
        """Create it if it is absent. One of that name that exists will do, whatever it is."""
        if not self.live(manifest):
            self.enforce(manifest)

    def ensure_replicas(self, stateful_set):
        self.ensure(stateful_set)
        self.enforce(stateful_set | {"spec": {"replicas": stateful_set["spec"]["replicas"]}})

    def ensure_claim(self, name, storage_class, marks):
        self.ensure(self.object("v1", "PersistentVolumeClaim", name, marks, spec=claim_spec(storage_class)))

    def ensure_password(self, name, marks):
        self.ensure(self.object("v1", "Secret", name, marks, stringData={"password": secrets.token_hex(12)}))

    def labelled_claims(self, labels):
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        return self.api.list("pvc", self.namespace, labelSelector=selector)

    def overwrite(self, claim, text):
        """Write over a PVC's disk, and tell whether it had one yet."""
        before = self.lab.content(self.namespace, claim)
        if before is None:
            return False
        if before not in ("", INITIALISED, text):
            self.harm.append(f"{claim}: {before!r} became {text!r}")
        self.lab.disks.write(self.lab.bound(self.namespace, claim).pv, text)
        return True

    def erase_on_deletion(self, type_, finalizer, erases):
        """Hold each resource by a finalizer, and at its deletion take what it stands for out of the running disks."""
        for each in self.api.list(type_.name, self.namespace):
            if not is_terminating(each) and finalizer not in finalizers(each):
                self.patch(each, {"metadata": {"finalizers": [finalizer]}})
            elif is_terminating(each) and finalizer in finalizers(each):
                for sandbox in self._sandboxes() if erases(each) else ():
                    for claim in sandbox.volumes:
                        self.overwrite(claim, f"without {each['metadata']['name']}")
                self.patch(each, {"metadata": {"finalizers": None}})

    def _sandboxes(self):
        return [
            each for (namespace, _), each in list(self.lab.kubelet.sandboxes.items()) if namespace == self.namespace
        ]


def labelled(labels, annotations=None):
    return {"metadata": {"labels": labels} | ({"annotations": annotations} if annotations else {})}


def is_controlled_by(obj, owner):
    return any(each["uid"] == owner["metadata"]["uid"] for each in obj["metadata"].get("ownerReferences", ()))


def is_ready(pod):
    return pod["status"]["phase"] == "Running" and not is_terminating(pod)


def label(obj, key):
    return mark(obj, "labels", key)
