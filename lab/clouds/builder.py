"""Claims and pods on simulated cloud disks, for what `lab.claim` cannot say: keys, tags, regional disks and so on."""

import uuid
from dataclasses import dataclass

from lab.sidecars import PROVISIONER_FINALIZER
from lab.storage import Claim, claim_spec, merged

from .model import Disk


@dataclass(frozen=True)
class CloudClaim:
    claim: Claim
    disk: Disk


def add_nodes(lab, cloud):
    """Make sure that each of the cloud's zones has a node, and return their names."""
    return [lab.nodes.in_zone(zone) for zone in cloud.zones]


def cloud_claim(lab, cloud, namespace, name, form="csi", *, pod=True, policy="Delete", extra=None, **disk_options):
    """A Bound claim on a new disk, used by a running Deployment of the same name unless `pod` is false.

    `disk_options` are those of `Cloud.create_disk`; `extra` is merged into the volume.
    """
    disk = cloud.create_disk(**{"content": f"data of {namespace}/{name}"} | disk_options)
    for zone in disk.zones:
        lab.nodes.in_zone(zone)
    if not disk.zones and not lab.api.get("node", "node-no-zone"):
        lab.nodes.add("node-no-zone", f"{cloud.region_of(disk)}-0", {cloud.topology_key: ""})
    reserved = {
        "metadata": {"finalizers": [PROVISIONER_FINALIZER] if policy == "Delete" else []},
        "spec": {"persistentVolumeReclaimPolicy": policy, "claimRef": {"namespace": namespace, "name": name}},
    }
    volume = lab.api.create(merged(merged(cloud.pv(disk, form=form), reserved), extra))
    spec = claim_spec(volume["spec"].get("storageClassName", ""), disk.size_gib, volume["spec"]["accessModes"][0])
    spec |= {"volumeName": volume["metadata"]["name"], "volumeMode": volume["spec"]["volumeMode"]}
    lab.api.create(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}, namespace
    )
    claim = lab.fill(namespace, name, disk.content)
    if pod:
        lab.deployment(namespace, name, claim)
    return CloudClaim(claim, disk)


def left_behind(cloud, namespace, name, *, cluster="", driver=None, size_gib=10, zone=None, content=None, **parameters):
    """A disk as the driver of a cluster that is gone made it for that PVC. `parameters` are a StorageClass's."""
    marks = {"csi.storage.k8s.io/pvc/namespace": namespace, "csi.storage.k8s.io/pvc/name": name}
    with cloud.settled():
        present, cloud.cluster_name = cloud.cluster_name, cluster
        try:
            disk = cloud.provision(driver or cloud.driver, f"pvc-{uuid.uuid4()}", size_gib, zone, parameters | marks)
        finally:
            cloud.cluster_name = present
        cloud.write(disk, f"data of {namespace}/{name}" if content is None else content)
        return cloud.disk(disk)
