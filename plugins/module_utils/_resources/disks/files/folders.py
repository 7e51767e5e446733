"""The folder behind a hostPath, local or NFS PV, and the node from which a pod can reach it."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from posixpath import normpath

from ...._cloud import tags
from ...._cloud.handles import RESTORED_FROM
from ...._cloud.model import Disk, DiskRef, Snapshot
from ...._errors import LifeboatError
from ...._kube.errors import Forbidden
from ...._kube.kinds import NODE, PV
from ...._kube.objects import Obj, annotations_of, name_of, phase_of
from ...._kube.view import View
from ...._text import listed
from ...topology.keys import HOSTNAME
from ...topology.nodes import Nodes
from ...topology.scheduler import fitting_nodes
from ...volumes.disk_users import DiskUsers
from ...volumes.pairs import reserved_for
from ...volumes.sharing import Sharing, is_same_disk
from ...workloads.templates import is_finished
from ...workloads.users import pods_using

NAME = "files"
# On each node, the folder that has its copies.
STORE = "/var/lib/lifeboat.k8s/copies"
_SOURCES = ("hostPath", "local", "nfs")


def ref_of(volume: Obj) -> DiskRef | None:
    """Name the PV's folder. The PV's own name is a part of that, since one path is another folder on each node."""
    for source in _SOURCES:
        if source in volume["spec"]:
            return DiskRef(NAME, f"{name_of(volume)}:{volume['spec'][source].get('path')}")
    return None


def folder_of(volume: Obj) -> Disk:
    """Describe the folder of a PV that `ref_of` accepts. It has no node yet."""
    from kubernetes.utils import parse_quantity

    ref = ref_of(volume)
    assert ref is not None
    size = parse_quantity(volume["spec"]["capacity"]["storage"])
    origin = annotations_of(volume).get(RESTORED_FROM, "")
    return Disk(ref, tags.digest(ref.name), math.ceil(size / 2**30), origin=origin)


def place(seen: View, volume: Obj, copy: Snapshot | None) -> Disk:
    """Return the folder with its `node` and its `source` as a pod's volume. Raises if no pod may work on it.

    `copy` is the one that is to be put into it, if any.
    """
    _require_a_folder(volume)
    nodes = Nodes(seen.list(NODE))
    node = _node_for(seen, nodes, volume, copy.settings["node"] if copy else "")
    if node not in nodes.alive:
        state = "is not Ready" if node in nodes.names else "has gone"
        raise LifeboatError(f"Its {'copy is' if copy else 'files are'} on node {node}, which {state}.")
    settings = {"node": node, "source": _source_of(volume, may_be_gone=copy is not None)}
    pinned = volume
    if "nfs" not in volume["spec"] and len(fitting_nodes(volume, nodes)) > 1:
        if volume["spec"].get("nodeAffinity"):
            raise LifeboatError("Its nodeAffinity allows several nodes, and each has a folder of its own at that path.")
        settings["affinity"] = _affinity(nodes.labels[node].get(HOSTNAME, node))
        pinned = {**volume, "spec": {**volume["spec"], "nodeAffinity": settings["affinity"]}}
    _require_no_other_user(seen, pinned)
    return replace(folder_of(volume), settings=settings)


def _require_a_folder(volume: Obj) -> None:
    spec = volume["spec"]
    if spec.get("volumeMode") == "Block":
        raise LifeboatError("It is a raw block device (volumeMode: Block), which has no files to copy.")
    if "nfs" in spec:
        return
    source = spec.get("hostPath") or spec["local"]
    if source.get("type", "") not in ("", "Directory", "DirectoryOrCreate"):
        raise LifeboatError(f"Its hostPath is of type {source['type']}, and only a folder can be copied.")
    path, store = PurePosixPath("/", normpath(source["path"]).lstrip("/")), PurePosixPath(STORE)
    if store.is_relative_to(path) or path.is_relative_to(store):
        raise LifeboatError(f"Its folder {path} overlaps {STORE}, where the copies are kept.")


def _node_for(seen: View, nodes: Nodes, volume: Obj, node_of_copy: str) -> str:
    claim = reserved_for(volume)
    hosts = set()
    for pod in pods_using(seen, {claim} if claim else set()):
        if pod["spec"].get("nodeName") and not is_finished(pod):
            hosts.add(pod["spec"]["nodeName"])
    fitting = fitting_nodes(volume, nodes)
    if "nfs" in volume["spec"]:
        usable = sorted(hosts & nodes.alive) or sorted(fitting & nodes.alive)
        if not (node_of_copy or usable):
            raise LifeboatError("No node that could mount it is Ready.")
        return node_of_copy or usable[0]
    if not fitting:
        raise LifeboatError("Its nodeAffinity fits no node of the cluster.")
    if len(fitting) == 1:
        hosts = set(fitting)
    if node_of_copy and hosts - {node_of_copy}:
        raise LifeboatError(
            f"Its copy is on node {node_of_copy}, and its folder is used on {listed(sorted(hosts))}. A copy does not "
            f"leave its node: run the pods on {node_of_copy}."
        )
    if node_of_copy or len(hosts) == 1:
        return node_of_copy or hosts.pop()
    patch = json.dumps({"spec": {"nodeAffinity": _affinity("NODE")}}, separators=(",", ":"))
    users = f"its pods are on {listed(sorted(hosts))}" if hosts else "no pod shows which"
    raise LifeboatError(
        f"Each node has a folder of its own at that path. Its PV does not say which has the data, and {users}. "
        f"Name the node: `kubectl patch pv {name_of(volume)} -p '{patch}'`"
    )


def _affinity(hostname: str) -> Obj:
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [hostname]}]}
    return {"required": {"nodeSelectorTerms": [term]}}


def _source_of(volume: Obj, *, may_be_gone: bool) -> Obj:
    spec = volume["spec"]
    if "nfs" in spec:
        return {"nfs": {"server": spec["nfs"]["server"], "path": spec["nfs"]["path"]}}
    # A provisioner erases its folder with the PV. An administrator's local PV is often a disk that must be mounted.
    is_made = "hostPath" in spec or "local.path.provisioner/selected-node" in annotations_of(volume)
    path = (spec.get("hostPath") or spec["local"])["path"]
    return {"hostPath": {"path": path, "type": "DirectoryOrCreate" if may_be_gone and is_made else "Directory"}}


def _require_no_other_user(seen: View, volume: Obj) -> None:
    """Raise if others have files in the folder: their pods would not be stopped, and a restore would reach them."""
    for other in Sharing(seen.list(PV)).erased_with(volume):
        if phase_of(other) == "Bound" or not is_same_disk(other, volume):
            raise LifeboatError(f"PV {name_of(other)} has its files in the same folder. Give each a folder of its own.")
    with suppress(Forbidden):
        if pods := DiskUsers(seen).pods_naming(volume):
            raise LifeboatError(f"{listed(pods)} can write to its folder without the PVC. Stop that first.")
