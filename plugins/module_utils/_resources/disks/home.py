"""What the cluster says about its place in a cloud: its region, account and name, and how its drivers make disks."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from ..._cloud import tags
from ..._cloud.handles import cloud_of
from ..._cloud.model import Cloud, Destination, Disk, DiskRef
from ..._cloud.topology import aws_region
from ..._kube.errors import Forbidden
from ..._kube.kinds import NODE, PV, STORAGE_CLASS, Kind
from ..._kube.objects import Obj, annotations_of, dig, labels_of, name_of
from ..._kube.view import View
from ..._placement import REGION_KEYS
from ..topology.csi import PROVISIONED_BY
from ..topology.keys import driver_of

# On a PV that adopt made: the disk that it was made for.
ADOPTED = "lifeboat.k8s/adopted"
_EKS_ARN = re.compile(r"arn:aws[a-z-]*:eks:(?P<region>[a-z0-9-]+):(?P<account>\d{12}):cluster/(?P<name>.+)")
_AZURE_NODE = re.compile(r"azure:///subscriptions/(?P<account>[\w-]+)/resourceGroups/(?P<group>[^/]+)/", re.IGNORECASE)
_PROVIDER_IDS: dict[str, Cloud] = {"aws": "aws", "gce": "gcp", "azure": "azure"}
_MOST_SIBLINGS = 20


class HomeCluster:
    """All of it is hints: where a list is forbidden, the answer is empty."""

    def __init__(self, seen: View, identity: Mapping[str, str], disks_of: Callable[[list[Obj]], list[Disk]]) -> None:
        self._seen, self._uid, self._disks_of = seen, identity.get("uid", ""), disks_of
        self._has_cluster = bool(identity)
        arn = _EKS_ARN.fullmatch(identity.get("context", ""))
        self._arn = arn.groupdict() if arn else {}
        self._siblings: dict[str, Disk | None] = {}
        self._places: dict[Cloud, DiskRef] = {}
        self._lock = threading.RLock()

    def region(self) -> str:
        return self._region

    @cached_property
    def _region(self) -> str:
        return agreed(labels_of(node).get(key, "") for node in self._nodes for key in REGION_KEYS)

    @cached_property
    def name(self) -> str:
        """The name of an EKS cluster."""
        labelled = (labels_of(node).get("alpha.eksctl.io/cluster-name", "") for node in self._nodes)
        return self._arn.get("name") or agreed(labelled)

    @cached_property
    def clouds(self) -> set[Cloud]:
        """Those that its nodes run in."""
        schemes = {text.partition("://")[0] for text in self._provider_ids}
        return {cloud for scheme, cloud in _PROVIDER_IDS.items() if scheme in schemes}

    def place(self, cloud: Cloud) -> DiskRef:
        """Where the cluster's own disks go, as far as it says."""
        if cloud not in self._places:
            self._places[cloud] = self._place(cloud)
        return self._places[cloud]

    def _place(self, cloud: Cloud) -> DiskRef:
        if cloud == "aws":
            region = self._arn.get("region") or aws_region(self.region())
            return DiskRef(cloud, "", self._arn.get("account", ""), region)
        if cloud == "gcp":
            return DiskRef(cloud, "", agreed(t.split("/")[2] for t in self._provider_ids if t.startswith("gce://")))
        nodes = [found for text in self._provider_ids if (found := _AZURE_NODE.match(text.lower()))]
        return DiskRef(cloud, "", agreed(n["account"] for n in nodes), group=agreed(n["group"] for n in nodes))

    def destination(self, volume: Obj) -> Destination:
        with self._lock:
            known = Destination(self._uid, self.name, node_labels=tuple(map(labels_of, self._nodes)))
            wanted = dig(volume, "spec", "storageClassName")
            classes = (each for each in self._list(STORAGE_CLASS) if name_of(each) == wanted) if wanted else ()
            parameters: Obj = next((each.get("parameters") or {} for each in classes), {})
            # Only the EBS drivers depend on their disks' tags.
            sibling = self.sibling(driver_of(volume) or "") if cloud_of(volume) == "aws" else None
            return replace(known, parameters=parameters, sibling_tags=sibling.tags if sibling else {})

    def sibling(self, driver: str) -> Disk | None:
        """The newest disk that this driver made for this cluster. One that was restored or adopted proves nothing."""
        with self._lock:
            if driver not in self._siblings:
                made = [pv for pv in self._list(PV) if driver_of(pv) == driver and _was_provisioned(pv)]
                made.sort(key=lambda pv: pv["metadata"]["creationTimestamp"], reverse=True)
                disks = self._disks_of(made[:_MOST_SIBLINGS]) if made else []
                self._siblings[driver] = next((disk for disk in disks if tags.KEY not in disk.tags), None)
            return self._siblings[driver]

    @cached_property
    def _nodes(self) -> list[Obj]:
        return self._list(NODE)

    @cached_property
    def _provider_ids(self) -> list[str]:
        return [dig(node, "spec", "providerID") or "" for node in self._nodes]

    def _list(self, kind: Kind) -> list[Obj]:
        try:
            return self._seen.list(kind) if self._has_cluster else []
        except Forbidden:
            return []


def _was_provisioned(volume: Obj) -> bool:
    return PROVISIONED_BY in annotations_of(volume) and ADOPTED not in annotations_of(volume)


def agreed(values: Iterable[str]) -> str:
    distinct = set(values) - {""}
    return distinct.pop() if len(distinct) == 1 else ""
