"""The lab's CSI storage behind the cloud simulators' interface, so that one contract suite serves every provider."""

import itertools
from types import SimpleNamespace

from ansible_collections.lifeboat.k8s.plugins.module_utils._cloud.clouds import Clouds
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.client import Client
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.connection import Connection
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.transport import Transport
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.view import View
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.csi.classes import SnapshotClasses
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.disks.csi.provider import CsiProvider
from lab import drivers

_REQUESTS = {
    "create_snapshot": ("POST", "/volumesnapshots"),
    "create_disk": ("POST", "/persistentvolumeclaims"),
    "delete_snapshot": ("DELETE", "/volumesnapshotcontents/snapcontent-"),
    "list_snapshots": ("GET", "/volumesnapshotcontents"),
}


class CsiAsCloud:
    name = "csi"

    def __init__(self, lab, namespace, proxy):
        self._lab, self._namespace, self._proxy, self._snapshots = lab, namespace, proxy, lab.snapshotter
        self._class, self._storage_class = self._snapshots.add_class(), lab.storage_class()
        self._names, self._rules = itertools.count(), []
        client = Client(Transport(Connection({"kubeconfig": str(proxy.kubeconfig)})))
        provider = CsiProvider(client, SnapshotClasses(View(client), ""), {}, 120)
        self.clouds = Clouds(timeout=120, providers={"csi": provider})

    def create_disk(self, content=""):
        name = f"data-{next(self._names)}"
        claim = self._lab.claim(self._namespace, name, content=content, storage_class=self._storage_class)
        return SimpleNamespace(id=claim.pv["spec"]["csi"]["volumeHandle"], content=content, claim=claim)

    def pv(self, disk):
        return disk.claim.pv

    def objects(self, disk):
        return {"volume": disk.claim.pv, "claim": self._lab.api.get("pvc", disk.claim.name, self._namespace)}

    def write(self, disk, content):
        self._lab.disks.write(disk.claim.pv, content)

    def disk(self, handle):
        source = {"driver": drivers.LAB.name, "volumeHandle": handle}
        return SimpleNamespace(content=self._lab.disks.read({"spec": {"csi": source}}))

    def disks(self):
        return [pv for pv in self._lab.api.list("pv") if pv["spec"]["storageClassName"] == self._storage_class]

    def create_snapshot(self, disk, name="foreign"):
        self._snapshots.snapshot(disk.claim, name, self._class)
        ready = self._lab.api.wait_for(
            "volumesnapshot", name, self._namespace, lambda s: s.get("status", {}).get("readyToUse")
        )
        return self.snapshot(ready["status"]["boundVolumeSnapshotContentName"])

    def snapshots(self):
        return [
            SimpleNamespace(id=handle.replace("snapshot", "snapcontent"), content=content, state="completed")
            for handle, content in self._snapshots.stored().items()
        ]

    def snapshot(self, snapshot_id):
        return next(snapshot for snapshot in self.snapshots() if snapshot.id == snapshot_id)

    def age_snapshot(self, snapshot_id, seconds):
        self._snapshots.age(seconds, snapshot_id)

    def hold(self):
        self._snapshots.completes = False

    def release(self):
        self._snapshots.completes = True

    def inject(self, operation, fault, times=1):
        if fault == "fail":
            self._snapshots.errors |= {pv["spec"]["csi"]["volumeHandle"]: "code = Internal" for pv in self.disks()}
        elif operation in _REQUESTS:
            method, part = _REQUESTS[operation]

            def matches(request):
                return request.method == method and part in request.path and "dryRun" not in request.query

            status = {"deny": 403, "throttle": 429, "error": 500}.get(fault)
            rule = self._proxy.answer(matches, status, times=times) if status else self._proxy.drop_reply(matches)
            self._rules.append((rule, fault))

    def clear_faults(self):
        self._snapshots.errors.clear()

    @property
    def writes(self):
        return [SimpleNamespace(fault=fault) for rule, fault in self._rules for _ in range(rule.hits)]
