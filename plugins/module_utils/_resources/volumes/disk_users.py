"""Who has a disk without a PV of their own: pods that name it inline, and nodes that it is attached to."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from ..._kube.kinds import ATTACHMENT, NODE, POD
from ..._kube.objects import Obj, Ref, condition_holds, dig, labels_of, name_of
from ..._kube.view import View
from ..topology.keys import HOSTNAME
from ..workloads.templates import is_finished
from .attachments import node_of, volume_of
from .sharing import INLINE_SOURCES, ByDisk, is_same_disk, may_be_inline

# The label of our own pods that copy files. They end before any other work on their folder begins.
COPYING_POD = "lifeboat.k8s/copying"
_CSI_PREFIX = "kubernetes.io/csi/"


class DiskUsers:
    """Each list is read once, and only when it is needed."""

    def __init__(self, seen: View) -> None:
        self._seen = seen

    def pods_naming(self, volume: Obj) -> list[Ref]:
        """The pods, in any namespace, that have this PV's disk as an inline volume."""
        return self._inline_volumes.on_disk_of(volume) if may_be_inline(volume) else []

    def nodes_attaching(self, volume_name: str) -> set[str]:
        """The nodes that have a VolumeAttachment for the PV of this name."""
        return self._attachments.get(volume_name, set())

    def nodes_holding(self, volume: Obj) -> set[str]:
        """The nodes that have this PV's disk under any name, even by a PV that has been deleted."""
        return {*self._node_volumes.on_disk_of(volume), *self._inline_attachments.on_disk_of(volume)}

    def still_holds(self, node_name: str, volume: Obj) -> bool:
        """Read the node again, since a detach may have ended between its list and that of the attachments."""
        node = self._seen.client.get(Ref(NODE, "", node_name))
        is_listed = any(is_same_disk(volume, held) for held in _volumes_of_node(node or {}))
        return is_listed or node_name in self._inline_attachments.on_disk_of(volume)

    @cached_property
    def _inline_volumes(self) -> ByDisk[Ref]:
        pods = (pod for pod in self._seen.list(POD) if not (is_finished(pod) or COPYING_POD in labels_of(pod)))
        return ByDisk((volume, Ref.of(POD, pod)) for pod in pods for volume in _volumes_of_pod(pod))

    @cached_property
    def _attachments(self) -> dict[str, set[str]]:
        nodes: dict[str, set[str]] = {}
        for attachment in self._seen.list(ATTACHMENT):
            nodes.setdefault(volume_of(attachment), set()).add(node_of(attachment))
        return nodes

    @cached_property
    def _inline_attachments(self) -> ByDisk[str]:
        specs = ((dig(each, "spec", "source", "inlineVolumeSpec"), each) for each in self._seen.list(ATTACHMENT))
        return ByDisk(({"spec": spec}, node_of(attachment)) for spec, attachment in specs if spec)

    @cached_property
    def _node_volumes(self) -> ByDisk[str]:
        return ByDisk((volume, name_of(node)) for node in self._seen.list(NODE) for volume in _volumes_of_node(node))


def _volumes_of_pod(pod: Obj) -> Iterator[Obj]:
    """Its inline disks, each in the form of a PV. A folder that it only reads is left out."""
    spec = pod["spec"]
    containers = [*spec["containers"], *spec.get("initContainers", ())]
    read_only: dict[str, bool] = {}
    for container in containers:
        for mount in container.get("volumeMounts") or ():
            read_only[mount["name"]] = read_only.get(mount["name"], True) and bool(mount.get("readOnly"))
    for volume in spec.get("volumes") or ():
        for source in INLINE_SOURCES & volume.keys():
            if source != "hostPath":
                yield {"spec": {source: volume[source]}}
            elif spec.get("nodeName") and not read_only.get(volume["name"]):
                term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [spec["nodeName"]]}]}
                yield {"spec": {source: volume[source], "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}


def _volumes_of_node(node: Obj) -> Iterator[Obj]:
    """The CSI disks in its status, each in the form of a PV."""
    names = [each["name"] for each in dig(node, "status", "volumesAttached") or ()]
    # Only the kubelet writes this list, so on a node that is down it outlasts the detach.
    if condition_holds(node, "Ready"):
        names += dig(node, "status", "volumesInUse") or ()
    for name in names:
        if name.startswith(_CSI_PREFIX):
            driver, _, handle = name.removeprefix(_CSI_PREFIX).partition("^")
            yield {"spec": {"csi": {"driver": driver, "volumeHandle": handle}}}
