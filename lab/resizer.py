"""The simulated external-resizer, and the kubelet's half of an expansion."""

from lab import drivers
from lab.api import ApiError
from lab.nodes import now
from lab.sidecars import gibibytes

MOST_GIB = 4096  # The driver answers a larger request with OutOfRange.
_INFEASIBLE = ("InvalidArgument", "OutOfRange", "NotFound")
_NODE_IS_DUE = "FileSystemResizePending"


def _asked(claim):
    return claim["spec"]["resources"]["requests"]["storage"]


def _conditions(claim):
    return {each["type"]: each for each in claim["status"].get("conditions", ())}


class Resizer:
    def __init__(self, reconciler, disks, kubelet, version):
        self._cluster, self._api, self._disks, self._kubelet = reconciler, reconciler.api, disks, kubelet
        # Without RecoverVolumeExpansionFailure, a PVC shows neither the size being tried nor an error. Events do.
        self._recovers = version >= "v1.32"
        # By volume name: the gRPC code and the message with which the driver refuses, in its controller or on the node.
        self.errors, self.node_errors = {}, {}
        reconciler.on("pvc", "resizer", self._expand_disk)
        reconciler.on("pvc", "kubelet", self._expand_file_system)

    def _volume_to_grow(self, claim):
        has = claim and claim["status"].get("capacity", {}).get("storage")
        if not has or has == _asked(claim) or "deletionTimestamp" in claim["metadata"]:
            return None
        pv = self._cluster.lookup("pv", claim["spec"]["volumeName"])
        is_ours = pv and drivers.attachable(pv)[0] in drivers.BY_NAME
        is_bound = is_ours and pv["spec"].get("claimRef", {}).get("uid") == claim["metadata"]["uid"]
        return pv if is_bound and gibibytes(_asked(claim)) > gibibytes(has) else None

    def _expand_disk(self, _key, claim):
        if not (pv := self._volume_to_grow(claim)) or _NODE_IS_DUE in _conditions(claim):
            return
        name, size = pv["metadata"]["name"], gibibytes(_asked(claim))
        allocated = claim["status"].get("allocatedResources", {}).get("storage")
        if "Resizing" not in _conditions(claim) or (self._recovers and allocated != _asked(claim)):
            self._set(claim, {"Resizing": ""}, "ControllerResizeInProgress", allocated=_asked(claim))
            return
        too_large = ("OutOfRange", f"the largest disk has {MOST_GIB} GiB") if size > MOST_GIB else None
        gone = None if self._disks.exists(pv) else ("NotFound", "the disk does not exist")
        if error := gone or too_large or self.errors.get(name):
            self._fail(claim, "Controller", "Resizing", "VolumeResizeFailed", *error)
            return
        self._disks.resize(pv, size)
        self._api.patch("pv", name, {"spec": {"capacity": {"storage": f"{size}Gi"}}})
        if pv["spec"].get("volumeMode") == "Block":
            self._set(claim, {}, None, capacity=f"{size}Gi")
        else:
            waiting = "Waiting for user to (re-)start a pod to finish file system resize of volume on node."
            self._set(claim, {_NODE_IS_DUE: waiting}, "NodeResizePending")

    def _expand_file_system(self, key, claim):
        if not claim or _NODE_IS_DUE not in _conditions(claim):
            return
        pv = self._cluster.lookup("pv", claim["spec"].get("volumeName"))
        sandboxes = list(self._kubelet.sandboxes.items())
        if not pv or not any(namespace == key[0] and key[1] in each.volumes for (namespace, _), each in sandboxes):
            self._cluster.again_in(0.5)
        elif error := self.node_errors.get(pv["metadata"]["name"]):
            self._fail(claim, "Node", _NODE_IS_DUE, "VolumeResizeFailed", *error)
        else:
            self._set(claim, {}, None, capacity=f"{self._disks.size(pv) // 2**30}Gi")

    def _fail(self, claim, side, condition, reason, code, description):
        message = f"rpc error: code = {code} desc = {description}"
        if self._recovers and _conditions(claim).get(f"{side}ResizeError", {}).get("message") != message:
            stage = f"{side}Resize{'Infeasible' if code in _INFEASIBLE else 'InProgress'}"
            self._set(claim, {condition: "", f"{side}ResizeError": message}, stage)
        place = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
        name, latest = f"{place['uid']}.{reason.lower()}", {"message": message, "lastTimestamp": now()}
        event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": name}, "type": "Warning", "reason": reason}
        try:
            self._api.patch("event", name, latest, place["namespace"])
        except ApiError:
            about = {"involvedObject": {"kind": "PersistentVolumeClaim", **place}}
            self._api.ensure(event | about | latest, place["namespace"])
        self._cluster.again_in(1)

    def _set(self, claim, conditions, stage, allocated=None, capacity=None):
        common = {"status": "True", "lastTransitionTime": now()}
        status = {
            "conditions": [{"type": name, "message": text, **common} for name, text in conditions.items()] or None
        }
        if capacity:
            status["capacity"] = {"storage": capacity}
        if self._recovers:
            status["allocatedResourceStatuses"] = stage and {"storage": stage}
            status |= {"allocatedResources": {"storage": allocated}} if allocated else {}
        metadata = claim["metadata"]
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        self._api.patch("pvc", metadata["name"], patch, metadata["namespace"], "status")
