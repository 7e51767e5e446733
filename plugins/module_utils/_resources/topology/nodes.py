"""A cluster's nodes, indexed by label so that thousands of volumes can be judged against them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from ..._kube.objects import Obj, condition_of, dig, labels_of, name_of
from ..._placement import REGION_KEYS, ZONE_KEYS
from .keys import is_zone

MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def trim_node(node: Obj) -> Obj:
    """As much as `Nodes` reads. A node's status lists its images, which are most of its size."""
    ready = condition_of(node, "Ready")
    status = {"conditions": [ready] if ready else [], "nodeInfo": dig(node, "status", "nodeInfo")}
    return {"metadata": {"name": name_of(node), "labels": labels_of(node)}, "spec": node.get("spec"), "status": status}


class Nodes:
    """Build one per run.

    `csi_nodes` and the server's `minor` version both affect the scheduler's verdict. Without them no node counts as
    migrated to CSI, and the server counts as current.
    """

    def __init__(self, nodes: Iterable[Obj], csi_nodes: Iterable[Obj] | None = None, minor: int | None = None):
        self.minor = minor
        self.knows_drivers = csi_nodes is not None
        self.labels: dict[str, dict[str, str]] = {}
        self.provider_ids: list[str] = []
        # What the CSI drivers call the nodes.
        self.driver_ids: list[str] = []
        # By node: the taints that keep pods off, a cordon included, and the ID of its hardware.
        self.taints: dict[str, list[Obj]] = {}
        self.machines: dict[str, str] = {}
        self.down: set[str] = set()
        self.renames_by_placement: dict[str, dict[str, str] | None] = {}
        self._by_label: dict[str, dict[str, set[str]]] = {}
        self._by_driver: dict[str, set[str]] = defaultdict(set)
        self._by_migrated_plugin: dict[str, set[str]] = defaultdict(set)
        for node in nodes:
            self._add_node(node)
        for csi_node in csi_nodes or ():
            self._add_csi_node(csi_node)
        self.names = frozenset(self.labels)
        self.alive = self.names - self.down
        self.out_of_service = {
            n for n, taints in self.taints.items() if any(t["key"] == OUT_OF_SERVICE for t in taints)
        }
        self._by_key = {key: frozenset().union(*values.values()) for key, values in self._by_label.items()}
        self.zones = tuple(sorted({value for key in ZONE_KEYS for value in self.values(key) if is_zone(value)}))
        self.regions = tuple(sorted({value for key in REGION_KEYS for value in self.values(key)}))

    @classmethod
    def of(cls, nodes: NodesLike) -> Nodes:
        return nodes if isinstance(nodes, Nodes) else cls(nodes)

    def values(self, key: str) -> Mapping[str, set[str]]:
        """Each value of a label, with the nodes that carry it."""
        return self._by_label.get(key, {})

    def with_key(self, key: str) -> frozenset[str]:
        return self._by_key.get(key, frozenset())

    def with_value(self, key: str, values: Iterable[str]) -> frozenset[str]:
        carriers = self.values(key)
        return frozenset().union(*(carriers.get(value, ()) for value in values))

    def with_driver(self, driver: str) -> frozenset[str]:
        """The nodes on which a CSI driver has registered."""
        return self.names & self._by_driver.get(driver, set())

    def migrated(self, plugin: str) -> frozenset[str]:
        """The nodes that serve an in-tree plugin's volumes through its CSI driver."""
        return self.names & self._by_migrated_plugin.get(plugin, set())

    def _add_node(self, node: Obj) -> None:
        name = node["metadata"]["name"]
        self.labels[name] = labels_of(node)
        self.provider_ids.append(dig(node, "spec", "providerID") or "")
        taints = [taint for taint in dig(node, "spec", "taints") or () if taint["effect"] != "PreferNoSchedule"]
        if taints := taints + ([_CORDON] if dig(node, "spec", "unschedulable") else []):
            self.taints[name] = taints
        if machine := dig(node, "status", "nodeInfo", "systemUUID"):
            self.machines[name] = machine
        if dig(condition_of(node, "Ready"), "status") in ("False", "Unknown"):
            self.down.add(name)
        for key, value in self.labels[name].items():
            self._by_label.setdefault(key, {}).setdefault(value, set()).add(name)

    def _add_csi_node(self, csi_node: Obj) -> None:
        name = csi_node["metadata"]["name"]
        for driver in csi_node.get("spec", {}).get("drivers") or ():
            self._by_driver[driver["name"]].add(name)
            self.driver_ids.append(driver.get("nodeID", ""))
        for plugin in (csi_node["metadata"].get("annotations") or {}).get(MIGRATED_PLUGINS, "").split(","):
            self._by_migrated_plugin[plugin].add(name)


NodesLike = Nodes | Iterable[Obj]
