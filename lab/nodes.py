"""Node objects, as a kubelet and its CSI plugins register them."""

import datetime
import hashlib

from lab import drivers

DEFAULT_NODES = ("node-1", "node-2")


def now():
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_ready(node):
    return any(c["type"] == "Ready" and c["status"] == "True" for c in node["status"].get("conditions", []))


def _ready_condition(ready):
    status, reason = ("True", "KubeletReady") if ready else ("Unknown", "NodeStatusUnknown")
    return {"type": "Ready", "status": status, "reason": reason, "lastTransitionTime": now()}


class Nodes:
    def __init__(self, api):
        self._api = api

    def install(self):
        for name in drivers.BY_NAME:
            metadata = {"name": name}
            spec = {"attachRequired": True}
            self._api.ensure(
                {"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": metadata, "spec": spec}
            )
        self.restore_defaults()

    def restore_defaults(self):
        for name in DEFAULT_NODES:
            if not (node := self._api.get("node", name)):
                self.add(name)
            elif not is_ready(node) or node["spec"].get("taints"):
                self.set_ready(name, True)

    def add(self, name, zone=drivers.LAB.default_zone, labels=None, *, runs=drivers.STANDARD, machine=None, taint=None):
        """Add a Ready node. A label whose value is None is left out. `machine` is its systemUUID."""
        standard = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
        standard |= {drivers.ZONE_LABEL: zone, drivers.REGION_LABEL: drivers.region_of(zone)}
        standard |= {driver.zone_key: zone for driver in runs}
        metadata = {
            "name": name,
            "labels": {key: value for key, value in (standard | (labels or {})).items() if value is not None},
            "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        }
        self._register_drivers(name, zone, runs)
        room = {"cpu": "1000", "memory": "4Ti", "pods": "5000"}
        status = {"capacity": room, "allocatable": room, "conditions": [_ready_condition(True)]}
        status["nodeInfo"] = {"systemUUID": machine or f"machine-of-{name}"}
        self._api.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})
        return self._api.patch("node", name, {"spec": {"taints": taint and [taint]}})

    def remove(self, name):
        self._api.delete("node", name)
        self._api.delete("csinode", name)

    def set_ready(self, name, ready):
        """A node that is not Ready neither starts nor ends pods, and takes no new ones."""
        self._api.patch("node", name, {"status": {"conditions": [_ready_condition(ready)]}}, subresource="status")
        taints = None if ready else [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]
        self._api.patch("node", name, {"spec": {"taints": taints}})

    def in_zone(self, zone):
        """The name of a node in the zone, added if there is none."""
        found = self._api.list("node", labelSelector=f"{drivers.ZONE_LABEL}={zone}")
        return (found[0] if found else self.add(f"node-{zone}", zone))["metadata"]["name"]

    def _register_drivers(self, name, zone, runs):
        node_ids = {
            drivers.EBS.name: f"i-{hashlib.sha256(name.encode()).hexdigest()[:17]}",
            drivers.GCE.name: f"projects/lab-project/zones/{zone}/instances/{name}",
        }
        entries = [
            {"name": driver.name, "nodeID": node_ids.get(driver.name, name), "topologyKeys": [driver.zone_key]}
            for driver in runs
        ]
        migrated = ",".join(filter(None, (driver.in_tree_plugin for driver in runs)))
        metadata = {"name": name, "annotations": {"storage.alpha.kubernetes.io/migrated-plugins": migrated}}
        spec = {"drivers": entries}
        self._api.apply({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": spec})
