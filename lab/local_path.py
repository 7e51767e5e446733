"""The simulated local-path provisioner of kind and k3s: a folder on the first consumer's node."""

from lab import drivers
from lab.reconciler import annotations, is_terminating
from lab.sidecars import PROVISIONED_BY

PROVISIONER = "rancher.io/local-path"
_HOSTNAME = "kubernetes.io/hostname"


class LocalPathProvisioner:
    def __init__(self, reconciler, disks):
        self._cluster, self._api, self._files = reconciler, reconciler.api, disks.files
        reconciler.on("pvc", "provisioner", self._sync_claim)
        reconciler.on("pv", "provisioner", self._sync_volume)

    def _sync_claim(self, _key, claim):
        if not claim or claim["spec"].get("volumeName") or is_terminating(claim):
            return
        if annotations(claim).get("volume.kubernetes.io/storage-provisioner") != PROVISIONER:
            return
        node = self._cluster.lookup("node", annotations(claim).get("volume.kubernetes.io/selected-node"))
        storage_class = self._cluster.lookup("storageclass", claim["spec"].get("storageClassName"))
        if node and storage_class and not self._cluster.lookup("pv", f"pvc-{claim['metadata']['uid']}"):
            volume = _volume(claim, storage_class, node)
            self._files.create(volume)
            self._api.ensure(volume)

    def _sync_volume(self, key, pv):
        if not pv or annotations(pv).get(PROVISIONED_BY) != PROVISIONER or is_terminating(pv):
            return
        if pv["status"].get("phase") == "Released" and pv["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
            if self._files.owns(pv):
                self._files.delete(pv)
            self._api.delete("pv", key[1])


def _volume(claim, storage_class, node):
    meta, name = claim["metadata"], f"pvc-{claim['metadata']['uid']}"
    path = f"/opt/local-path-provisioner/{name}_{meta['namespace']}_{meta['name']}"
    marks = {PROVISIONED_BY: PROVISIONER, "local.path.provisioner/selected-node": node["metadata"]["name"]}
    reference = {key: meta[key] for key in ("namespace", "name", "uid", "resourceVersion")}
    spec = {
        "capacity": claim["spec"]["resources"]["requests"],
        "accessModes": claim["spec"]["accessModes"],
        "storageClassName": storage_class["metadata"]["name"],
        "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
        "claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **reference},
        "hostPath": {"path": path, "type": "DirectoryOrCreate"},
        "nodeAffinity": drivers.affinity(_HOSTNAME, node["metadata"]["labels"][_HOSTNAME]),
    }
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": marks},
        "spec": spec,
    }
