"""A StatefulSet that writes and syncs a counter, and the check of its disk against what it acknowledged."""

from lab.node.disks import serial_of
from lab.reconciler import is_terminating
from lab.storage import claim_spec, merged
from lab.waiting import wait_until

NAME, POD, CLAIM = "db", "db-0", "data-db-0"
# The image is busybox alone, so the pod borrows the node's Python.
_FROM_THE_NODE = {"usr": "/usr", "lib": "/lib", "lib64": "/lib64", "program": "/lab", "pipe": "/run/lab"}


class Writer:
    def __init__(self, lab, namespace, storage_class, pod_spec=None):
        self._lab, self.namespace = lab, namespace
        self.manifest = _statefulset(namespace, storage_class, pod_spec)

    def start(self):
        self._lab.api.create(self.manifest)
        self.wait_for_writes()
        self.pv = self._present_pv()
        self.node = self.pod["spec"]["nodeName"]
        return self

    @property
    def pod(self):
        return self._lab.api.get("pod", POD, self.namespace)

    @property
    def lives(self):
        """How many containers have written so far."""
        return len({record.partition(":")[0] for record in self.reported("synced", "failed")})

    def reported(self, *outcomes):
        lines = (line.split() for machine in self._lab.machines.values() for line in machine.log("writes"))
        return [record for writer, outcome, record in lines if writer == self.namespace and outcome in outcomes]

    def wait_for_writes(self):
        """Until a pod runs and has tried five more writes."""
        self._lab.api.wait_for(
            "pod", POD, self.namespace, lambda pod: pod["status"]["phase"] == "Running" and not is_terminating(pod)
        )
        wanted = len(self.reported("synced", "failed")) + 5
        wait_until(lambda: len(self.reported("synced", "failed")) >= wanted, f"writes in {self.namespace}")

    def hold(self):
        """Once deleted, the pod writes on until `release`, or the end of its grace period."""
        self._lab.machines[self.node].run(f"touch /run/lab/hold-{self.namespace}")

    def release(self):
        self._lab.machines[self.node].run(f"rm /run/lab/hold-{self.namespace}")

    def scale(self, replicas):
        self._lab.api.patch("statefulset", NAME, {"spec": {"replicas": replicas}}, self.namespace)

    def check(self):
        """Assert that a pod writes, that no write has failed, and that the PVC's disk has each synced one.

        It stops the pod, and reads the image once it is unplugged. Returns the number of synced writes.
        """
        self.wait_for_writes()
        pv = self._present_pv()
        self.scale(0)
        self._lab.api.wait_gone("pod", POD, self.namespace)
        wait_until(lambda: serial_of(pv) not in self._lab.attacher.plugged, "the disk to be unplugged")
        synced, failed = self.reported("synced"), self.reported("failed")
        on_disk = set((self._lab.disks.read(pv) or "").split())
        lost = [record for record in synced if record not in on_disk]
        if lost or failed:
            raise AssertionError(
                f"{len(lost)} of {len(synced)} synced writes are lost, and {len(failed)} writes failed."
            )
        return len(synced)

    def _present_pv(self):
        return self._lab.api.get("pv", self._lab.api.get("pvc", CLAIM, self.namespace)["spec"]["volumeName"])


def _statefulset(namespace, storage_class, pod_spec):
    container = {
        "name": "main",
        "image": "lab.example/busybox:1",
        "imagePullPolicy": "Never",
        "command": ["/usr/bin/python3", "-S", "/lab/counter.py", namespace],
        "volumeMounts": [
            {"name": name, "mountPath": path} for name, path in (_FROM_THE_NODE | {"data": "/disk"}).items()
        ],
    }
    pod = {
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "containers": [container],
        "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in _FROM_THE_NODE.items()],
    }
    spec = {
        "replicas": 1,
        "serviceName": NAME,
        "selector": {"matchLabels": {"app": NAME}},
        "template": {"metadata": {"labels": {"app": NAME}}, "spec": merged(pod, pod_spec)},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec(storage_class)}],
    }
    metadata = {"name": NAME, "namespace": namespace}
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec}
