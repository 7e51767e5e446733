"""Deprecated label keys and in-tree plugins, and which of them a volume depends on."""

from __future__ import annotations

from dataclasses import dataclass

from ..._kube.objects import Obj, labels_of
from ..._placement import BETA_REGION, BETA_ZONE, REGION, ZONE, expressions_in, terms_of

HOSTNAME = "kubernetes.io/hostname"

# Exactly the renames that an API server may accept on an existing volume.
STABLE_KEY = {
    BETA_ZONE: ZONE,
    BETA_REGION: REGION,
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
}

# On a volume, these labels bind the scheduler just as an affinity does.
PLACING_LABELS = (BETA_ZONE, BETA_REGION, ZONE, REGION)


@dataclass(frozen=True)
class InTreePlugin:
    """A volume plugin that was built into Kubernetes, and the CSI driver that replaces it."""

    source: str
    name: str
    driver: str
    scheduled_by_driver_key: bool = False


IN_TREE_PLUGINS = (
    InTreePlugin("awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com", scheduled_by_driver_key=True),
    InTreePlugin("gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io", scheduled_by_driver_key=True),
    InTreePlugin("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org", scheduled_by_driver_key=True),
    InTreePlugin("azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    InTreePlugin("azureFile", "kubernetes.io/azure-file", "file.csi.azure.com"),
    InTreePlugin("vsphereVolume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
    InTreePlugin("portworxVolume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
)


def in_tree_plugin(pv: Obj) -> InTreePlugin | None:
    return next((plugin for plugin in IN_TREE_PLUGINS if plugin.source in pv["spec"]), None)


def in_tree_driver(pv: Obj) -> str | None:
    """The CSI driver that replaces this volume's in-tree plugin, if it uses one."""
    plugin = in_tree_plugin(pv)
    return plugin.driver if plugin else None


def driver_of(pv: Obj) -> str | None:
    """The CSI driver that serves the volume, directly or through migration."""
    return pv["spec"].get("csi", {}).get("driver") or in_tree_driver(pv)


def placing_labels(pv: Obj) -> dict[str, str]:
    labels = labels_of(pv)
    return {key: labels[key] for key in PLACING_LABELS if key in labels}


def keys_used(pv: Obj) -> set[str]:
    return {expression["key"] for expression in expressions_in(terms_of(pv))} | set(placing_labels(pv))


def deprecated_keys(pv: Obj) -> list[str]:
    """The beta keys that the volume depends on, in its affinity or its labels."""
    return sorted(keys_used(pv) & STABLE_KEY.keys())


def is_zone(value: str) -> bool:
    """False for what Azure writes where there is no zone: nothing, or a fault domain's number."""
    return bool(value) and not value.isdigit()
