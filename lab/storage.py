"""Builders for volumes, claims and storage classes."""

import itertools
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from lab import drivers, local_path
from lab.errors import LabError
from lab.nodes import DEFAULT_NODES
from lab.sidecars import PROVISIONED_BY, PROVISIONER_FINALIZER
from lab.waiting import wait_until

KINDS = ("csi", "hostpath", "nfs", "local", "ebs", "gce", "azure", "ebs-in-tree", "gce-in-tree", "azure-in-tree")


@dataclass(frozen=True)
class Claim:
    """A claim as it was built."""

    namespace: str
    name: str
    volume: str
    content: str
    uid: str
    pv: dict = field(repr=False)

    @property
    def ref(self):
        return f"{self.namespace}/{self.name}"


def merged(base, extra):
    """`base` with `extra` laid over it, as a merge patch would do."""
    result = dict(base)
    for key, value in (extra or {}).items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = merged(result[key], value)
        else:
            result[key] = value
    return result


def claim_spec(storage_class, size_gib=1, access_mode="ReadWriteOnce"):
    return {
        "accessModes": [access_mode],
        "storageClassName": storage_class,
        "resources": {"requests": {"storage": f"{size_gib}Gi"}},
    }


def _driver_of(kind):
    if kind not in KINDS:
        raise LabError(f"There is no volume kind {kind!r}. Use one of {', '.join(KINDS)}.")
    return drivers.BY_KIND.get(kind.removesuffix("-in-tree"))


def _provisioner_of(kind):
    driver = _driver_of(kind)
    return driver.in_tree_plugin if kind.endswith("-in-tree") else driver.name


class StorageBuilders:
    """Part of `Lab`. Wherever `extra` appears, it is merged into the manifest."""

    def storage_class(self, kind="csi", *, policy="Delete", wait_for_consumer=False, zone=None, cloud=True, extra=None):
        """Create a class that provisions volumes of a CSI or in-tree kind, and return its name.

        That of kind `hostpath` is the local-path provisioner's, which always waits for a consumer.
        """
        manifest = {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": f"{kind}-{uuid.uuid4().hex[:6]}"},
            "reclaimPolicy": policy,
            "volumeBindingMode": "WaitForFirstConsumer" if wait_for_consumer or kind == "hostpath" else "Immediate",
        }
        if kind == "hostpath":
            manifest["provisioner"] = local_path.PROVISIONER
        else:
            driver = _driver_of(kind)
            zones = {"key": driver.zone_key, "values": [self._prepare_zone(driver, zone, cloud)]}
            manifest |= {
                "provisioner": _provisioner_of(kind),
                "allowedTopologies": [{"matchLabelExpressions": [zones]}],
            }
        return self.api.create(merged(manifest, extra))["metadata"]["name"]

    def volume(
        self,
        name,
        kind="csi",
        *,
        content="",
        policy="Delete",
        size_gib=1,
        storage_class="",
        access_mode="ReadWriteOnce",
        reserved_for=None,
        zone=None,
        parameters=None,
        cloud=True,
        extra=None,
    ):
        """Create a disk with content and a volume for it. `reserved_for` is (namespace, claim name)."""
        manifest = {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {
                "capacity": {"storage": f"{size_gib}Gi"},
                "accessModes": [access_mode],
                "storageClassName": storage_class,
                "persistentVolumeReclaimPolicy": policy,
            },
        }
        if reserved_for:
            manifest["spec"]["claimRef"] = dict(zip(("namespace", "name"), reserved_for, strict=True))
        if _driver_of(kind):
            manifest = merged(manifest, self._block_disk(name, kind, size_gib, zone, parameters or {}, cloud))
            if policy == "Delete":
                manifest["metadata"]["finalizers"] = [PROVISIONER_FINALIZER]
        else:
            manifest["spec"] |= self._folder_disk(name, kind)
        self.disks.write(manifest, content)
        return self.api.create(merged(manifest, extra))

    def claim(self, namespace, name, kind="csi", *, content=None, volume=None, claim_extra=None, **options):
        """Create a volume and a claim, and return once they are Bound. `options` are those of `volume`."""
        self._create_pair(namespace, name, kind, content, volume, claim_extra, options)
        return self._hurried(namespace, name)

    def claims(self, namespace, count, kind="csi", *, prefix="data", claim_extra=None, **options):
        """Create `count` Bound claims named PREFIX-0, PREFIX-1 and so on."""
        names = [f"{prefix}-{index}" for index in range(count)]

        def create(name):
            self._create_pair(namespace, name, kind, None, None, claim_extra, options)

        for name in names[:1]:  # alone, as it may have to add a node
            create(name)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(create, names[1:]))
        return [self._hurried(namespace, name) for name in names]

    def dynamic_claim(self, namespace, name, storage_class=None, *, content=None, size_gib=1, extra=None):
        """Have a volume provisioned by a class that binds at once."""
        spec = claim_spec(storage_class or self.storage_class(), size_gib)
        self._create_claim(namespace, name, spec, extra)
        return self.fill(namespace, name, content)

    def fill(self, namespace, name, content=None):
        """Wait until a claim is Bound, and write to its disk."""
        self.disks.write(
            self._hurried(namespace, name).pv, f"data of {namespace}/{name}" if content is None else content
        )
        return self.bound(namespace, name)

    def bound(self, namespace, name):
        """Wait until a claim is Bound, and describe it as it is now."""
        claim = self.api.wait_for("pvc", name, namespace, "Bound")
        pv = self.api.wait_for("pv", claim["spec"]["volumeName"], until="Bound")
        return Claim(namespace, name, pv["metadata"]["name"], self.disks.read(pv), claim["metadata"]["uid"], pv)

    def content(self, namespace, name):
        """What is on the disk that this claim has now; None if it has no volume or the disk is gone."""
        claim = self.api.get("pvc", name, namespace)
        volume = claim and claim["spec"].get("volumeName")
        pv = volume and self.api.get("pv", volume)
        if not pv or pv["spec"].get("claimRef", {}).get("uid") != claim["metadata"]["uid"]:
            return None
        return self.disks.read(pv)

    def wait_disk_gone(self, pv):
        wait_until(lambda: not self.disks.exists(pv), f"the disk of {pv['metadata']['name']} to go")

    def _hurried(self, namespace, name):
        """When the binder loses a race it waits 15 s for its next round, unless the claim is touched."""

        def is_bound():
            claim = self.api.wait_for("pvc", name, namespace)
            if claim["status"]["phase"] == "Bound":
                return True
            if next(polls) % 4 == 0:
                for value in ("now", None):
                    self.api.patch("pvc", name, {"metadata": {"annotations": {"lab.example/bind": value}}}, namespace)
            return False

        polls = itertools.count(1)
        wait_until(is_bound, f"claim {namespace}/{name} to be Bound")
        return self.bound(namespace, name)

    def _create_pair(self, namespace, name, kind, content, volume, claim_extra, options):
        content = f"data of {namespace}/{name}" if content is None else content
        volume = volume or f"{namespace}-{name}"
        pv = self.volume(volume, kind, content=content, reserved_for=(namespace, name), **options)["spec"]
        spec = claim_spec(pv.get("storageClassName", ""), access_mode=pv["accessModes"][0])
        spec |= {"volumeName": volume, "volumeMode": pv["volumeMode"], "resources": {"requests": pv["capacity"]}}
        self._create_claim(namespace, name, spec, claim_extra)

    def _create_claim(self, namespace, name, spec, extra):
        manifest = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}
        self.api.create(merged(manifest, extra), namespace)

    def _prepare_zone(self, driver, zone, cloud):
        if cloud and driver is not drivers.LAB:
            self.start_clouds()
        zone = zone or driver.default_zone
        if zone != drivers.LAB.default_zone:
            self.nodes.in_zone(zone)
        return zone

    def _block_disk(self, name, kind, size_gib, zone, parameters, cloud):
        driver = _driver_of(kind)
        zone = self._prepare_zone(driver, zone, cloud)
        csi = (self.disks if cloud else self.disks.files).provision(driver.name, name, size_gib, zone, parameters)
        metadata = {"annotations": {PROVISIONED_BY: _provisioner_of(kind)}}
        if kind.endswith("-in-tree"):
            metadata["labels"] = {drivers.ZONE_LABEL: zone, drivers.REGION_LABEL: drivers.region_of(zone)}
            spec = drivers.in_tree_source(csi, zone) | {"nodeAffinity": drivers.affinity(drivers.ZONE_LABEL, zone)}
        else:
            spec = {"csi": csi, "nodeAffinity": drivers.affinity(driver.zone_key, zone)}
        return {"metadata": metadata, "spec": spec}

    def _folder_disk(self, name, kind):
        unique = f"{name[:100]}-{uuid.uuid4().hex[:6]}"
        path = str(self.disks.files.folder / unique)
        spec = {
            "hostpath": {"hostPath": {"path": path}},
            "nfs": {"nfs": {"server": "127.0.0.1", "path": f"/exports/{unique}"}},
            "local": {
                "local": {"path": path},
                "nodeAffinity": drivers.affinity("kubernetes.io/hostname", DEFAULT_NODES[0]),
            },
        }[kind]
        self.disks.files.create({"spec": spec})
        return spec
