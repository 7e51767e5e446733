"""The simulated CSI sidecars: external-provisioner, which also deletes, and external-attacher."""

import contextlib
import math
import re
import time

from lab import drivers
from lab.nodes import now
from lab.reconciler import annotations, finalizers, is_terminating

PROVISIONER_FINALIZER = "external-provisioner.volume.kubernetes.io/finalizer"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
FAIL = "lab.example/fail"  # a class parameter: the error with which its driver refuses to make a disk
RAW = "raw bytes: "  # content that starts so has no file system
_SECRETS = {
    "provisioner": None,
    "controller-publish": "controllerPublishSecretRef",
    "controller-expand": "controllerExpandSecretRef",
    "node-stage": "nodeStageSecretRef",
    "node-publish": "nodePublishSecretRef",
    "node-expand": "nodeExpandSecretRef",
}
_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def attacher_finalizer(driver):
    return "external-attacher/" + driver.replace(".", "-")


def gibibytes(quantity):
    number, unit = re.fullmatch(r"([\d.]+)(\w*)", quantity).groups()
    return math.ceil(float(number) * _UNITS[unit] / 2**30)


def _is_attached_somewhere(cluster, pv):
    name = pv["metadata"]["name"]
    return any(a["spec"]["source"].get("persistentVolumeName") == name for a in cluster.all("volumeattachment"))


def _secrets_of(storage_class, claim, volume_name):
    """The Secrets that a class names for this PVC, by purpose. Raises ValueError for a token that has no value."""
    parameters, meta = storage_class.get("parameters", {}), claim["metadata"]
    for_namespaces = {"pv.name": volume_name, "pvc.namespace": meta["namespace"]}
    for_names = for_namespaces | {"pvc.name": meta["name"]}
    for_names |= {f"pvc.annotations['{key}']": value for key, value in annotations(claim).items()}

    def resolve(template, tokens):
        try:
            return re.sub(r"\$\{([^}]*)\}", lambda token: tokens[token[1]], template)
        except KeyError as missing:
            raise ValueError(f"error resolving value {template!r}: invalid tokens: [{missing}]") from None

    return {
        purpose: {
            "name": resolve(parameters[key], for_names),
            "namespace": resolve(parameters.get(f"{key}space", ""), for_namespaces),
        }
        for purpose in _SECRETS
        if (key := f"csi.storage.k8s.io/{purpose}-secret-name") in parameters
    }


class Provisioner:
    def __init__(self, reconciler, disks):
        self._cluster, self._api, self._disks = reconciler, reconciler.api, disks
        self._made = {}
        # Set while the lab has one. It holds what a PVC with a data source is filled from.
        self.snapshotter = None
        self._slow = set()
        # The volumes whose DeleteVolume call is under way, as they were when it began.
        self.deleting = {}
        reconciler.on("pvc", "provisioner", self._sync_claim)
        reconciler.on("pv", "provisioner", self._sync_volume)

    @contextlib.contextmanager
    def slow_deletion(self, volume):
        """A DeleteVolume call for this volume does not return until the block ends."""
        self._slow.add(volume)
        try:
            yield
        finally:
            self.finish(volume)

    def finish(self, volume):
        self._slow.discard(volume)

    def _sync_claim(self, _key, claim):
        if not claim or claim["spec"].get("volumeName") or is_terminating(claim):
            return
        driver = drivers.BY_NAME.get(annotations(claim).get("volume.kubernetes.io/storage-provisioner"))
        storage_class = self._cluster.lookup("storageclass", claim["spec"].get("storageClassName"))
        name = f"pvc-{claim['metadata']['uid']}"
        if not driver or not storage_class or self._cluster.lookup("pv", name):
            return
        if error := storage_class.get("parameters", {}).get(FAIL):
            self._warn(claim, "ProvisioningFailed", f"failed to provision volume: rpc error: {error}")
        elif zone := self._zone(claim, storage_class, driver):
            size = gibibytes(claim["spec"]["resources"]["requests"]["storage"])
            if name not in self._made:  # a driver's CreateVolume is idempotent by name
                try:
                    self._require_secret(_secrets_of(storage_class, claim, name).get("provisioner"))
                    content = self._source_of(claim, driver)
                except ValueError as objection:
                    self._warn(claim, "ProvisioningFailed", f"failed to provision volume: {objection}")
                    self._cluster.again_in(1)
                    return
                # As with --extra-create-metadata, which the EBS chart and the PD manifests turn on.
                marks = {f"csi.storage.k8s.io/pvc/{key}": claim["metadata"][key] for key in ("namespace", "name")}
                parameters = storage_class.get("parameters", {}) | marks
                self._made[name] = self._disks.provision(driver.name, name, size, zone, parameters)
                if content is not None:
                    self._disks.write({"metadata": {"name": name}, "spec": {"csi": self._made[name]}}, content)
            self._api.ensure(self._volume(name, claim, storage_class, size, zone))

    def _require_secret(self, secret):
        """Only the provisioner's own Secret is read. The others are just named in the PV."""
        if secret and not self._api.get("secret", secret["name"], secret["namespace"]):
            raise ValueError(f"error getting secret {secret['name']} in namespace {secret['namespace']}: not found")

    def _source_of(self, claim, driver):
        is_from_snapshot = claim["spec"].get("dataSource", {}).get("kind") == "VolumeSnapshot"
        return self.snapshotter.content_for(claim, driver.name) if is_from_snapshot and self.snapshotter else None

    def _warn(self, claim, reason, message):
        subject = {
            "kind": "PersistentVolumeClaim",
            **{key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
        }
        event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": f"{subject['uid']}.{reason.lower()}"}}
        event |= {"involvedObject": subject, "type": "Warning", "reason": reason, "message": message}
        self._api.ensure(event | {"lastTimestamp": now()}, subject["namespace"])

    def _zone(self, claim, storage_class, driver):
        if storage_class["volumeBindingMode"] == "WaitForFirstConsumer":
            node = self._cluster.lookup("node", annotations(claim).get("volume.kubernetes.io/selected-node"))
            return node and node["metadata"]["labels"].get(driver.zone_key)
        for term in storage_class.get("allowedTopologies", []):
            return term["matchLabelExpressions"][0]["values"][0]
        return driver.default_zone

    def _volume(self, name, claim, storage_class, size, zone):
        csi = self._made[name]
        reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid", "resourceVersion")}
        metadata = {"name": name, "annotations": {PROVISIONED_BY: storage_class["provisioner"]}}
        for purpose, secret in _secrets_of(storage_class, claim, name).items():
            if field := _SECRETS[purpose]:
                csi = csi | {field: secret}
            else:
                prefix = "volume.kubernetes.io/provisioner-deletion-secret-"
                metadata["annotations"] |= {prefix + part: value for part, value in secret.items()}
        if storage_class["reclaimPolicy"] == "Delete":
            metadata["finalizers"] = [PROVISIONER_FINALIZER]
        spec = {
            "capacity": {"storage": f"{size}Gi"},
            "accessModes": claim["spec"]["accessModes"],
            "volumeMode": claim["spec"]["volumeMode"],
            "storageClassName": storage_class["metadata"]["name"],
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            "mountOptions": storage_class.get("mountOptions"),
            "claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **reference},
        }
        if storage_class["provisioner"] == csi["driver"]:
            spec |= {"csi": csi, "nodeAffinity": drivers.affinity(drivers.BY_NAME[csi["driver"]].zone_key, zone)}
        else:
            spec |= drivers.in_tree_source(csi, zone) | {"nodeAffinity": drivers.affinity(drivers.ZONE_LABEL, zone)}
            metadata["labels"] = {drivers.ZONE_LABEL: zone, drivers.REGION_LABEL: drivers.region_of(zone)}
        return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}

    def _sync_volume(self, key, pv):
        if key[1] in self.deleting:  # its worker is busy, and looks at nothing else until the call returns
            self._finish_deletion(key[1])
            return
        if not pv or drivers.attachable(pv)[0] not in drivers.BY_NAME:
            return
        phase = pv["status"].get("phase")
        if pv["spec"]["persistentVolumeReclaimPolicy"] != "Delete":
            self._cluster.set_finalizer("pv", pv, PROVISIONER_FINALIZER, False)
        elif phase == "Bound" and not is_terminating(pv):
            self._cluster.set_finalizer("pv", pv, PROVISIONER_FINALIZER, True)
        elif phase == "Released" and (PROVISIONER_FINALIZER in finalizers(pv) or not is_terminating(pv)):
            self._destroy(pv)

    def _destroy(self, pv):
        if _is_attached_somewhere(self._cluster, pv):
            return
        self.deleting[pv["metadata"]["name"]] = pv
        self._finish_deletion(pv["metadata"]["name"])

    def _finish_deletion(self, name):
        """Like the real deleter, it deletes the volume by name, whatever its policy and phase are by then."""
        if name in self._slow:
            self._cluster.again_in(0.2)
            return
        self._disks.delete(self.deleting.pop(name))
        self._api.delete("pv", name)
        if left := self._api.get("pv", name):
            self._cluster.set_finalizer("pv", left, PROVISIONER_FINALIZER, False)


class Attacher:
    def __init__(self, reconciler, disks, kubelet):
        self._cluster, self._api, self._disks, self._kubelet = reconciler, reconciler.api, disks, kubelet
        # How long it backs off after a failed detach. The real one has been seen to take 24 s.
        self.backoff_seconds = 0
        self._retry_at = {}
        # By volume name: the error with which the driver refuses to attach it.
        self.errors = {}
        reconciler.on("volumeattachment", "attacher", self._sync_attachment)
        reconciler.on("pv", "attacher", self._sync_volume)

    def _sync_attachment(self, _key, attachment):
        if not attachment or attachment["spec"]["attacher"] not in drivers.BY_NAME:
            return
        if is_terminating(attachment):
            self._detach(attachment)
        elif not attachment["status"]["attached"]:
            self._attach(attachment)

    def _attach(self, attachment):
        finalizer = attacher_finalizer(attachment["spec"]["attacher"])
        name = attachment["spec"]["source"].get("persistentVolumeName")
        pv = self._cluster.lookup("pv", name)
        if not pv:
            self._fail(attachment, "attachError", f'persistentvolume "{name}" not found')
        elif is_terminating(pv):
            self._fail(attachment, "attachError", f'PersistentVolume "{name}" is marked for deletion')
        else:
            self._cluster.set_finalizer("pv", pv, finalizer, True)
            self._cluster.set_finalizer("volumeattachment", attachment, finalizer, True)
            if message := self._objection(attachment, pv):
                self._fail(attachment, "attachError", message)
                self._cluster.again_in(2)
            else:
                self._plug(attachment["spec"]["nodeName"], pv)
                self._set_status(attachment, {"attached": True, "attachError": None})

    def _plug(self, node, pv):
        """A simulated node needs only the attachment's status. Its driver formats a device with no file system."""
        if pv["spec"].get("volumeMode") != "Block" and (self._disks.read(pv) or "").startswith(RAW):
            self._disks.write(pv, "an empty file system")

    def _unplug(self, node, pv):
        self._kubelet.unplug(node, pv["metadata"]["name"])

    def _objection(self, attachment, pv):
        (driver, handle), node = drivers.attachable(pv), attachment["spec"]["nodeName"]
        csi_node = self._api.get("csinode", node)
        if csi_node and driver not in (each["name"] for each in csi_node["spec"]["drivers"] or ()):
            return f"CSINode {node} does not contain driver {driver}"
        if driver == drivers.GCE.name and "csi" in pv["spec"] and not handle.startswith("projects/"):
            return f"rpc error: code = InvalidArgument desc = ControllerPublishVolume volume ID is invalid: {handle}"
        if not self._disks.exists(pv):
            return f"rpc error: code = NotFound desc = disk {handle} does not exist"
        for backend in self._disks.clouds:
            if backend.owns(pv) and (objection := backend.objection(pv)):
                return f"rpc error: {objection}"
        return self.errors.get(pv["metadata"]["name"])

    def _detach(self, attachment):
        finalizer = attacher_finalizer(attachment["spec"]["attacher"])
        name = attachment["spec"]["source"].get("persistentVolumeName")
        if finalizer not in finalizers(attachment):
            return
        if not (pv := self._cluster.lookup("pv", name)):  # the handle to detach is read from the volume
            self._fail(attachment, "detachError", f'persistentvolume "{name}" not found')
            return
        if attachment["status"].get("detachError"):
            due = self._retry_at.setdefault(attachment["metadata"]["uid"], time.monotonic() + self.backoff_seconds)
            if (left := due - time.monotonic()) > 0:
                self._cluster.again_in(left)
                return
        self._unplug(attachment["spec"]["nodeName"], pv)
        self._cluster.set_finalizer("volumeattachment", attachment, finalizer, False)

    def _sync_volume(self, _key, pv):
        if pv and is_terminating(pv) and (driver := drivers.attachable(pv)[0]) in drivers.BY_NAME:
            finalizer = attacher_finalizer(driver)
            if finalizer in finalizers(pv) and not _is_attached_somewhere(self._cluster, pv):
                self._cluster.set_finalizer("pv", pv, finalizer, False)

    def _fail(self, attachment, field, message):
        if attachment["status"].get(field, {}).get("message") != message:
            self._set_status(attachment, {field: {"message": message, "time": now()}})

    def _set_status(self, attachment, status):
        self._api.patch("volumeattachment", attachment["metadata"]["name"], {"status": status}, subresource="status")
