"""The simulated snapshot controller and the CSI drivers' snapshotter sidecar, with the three CRDs that they serve."""

import contextlib
import time
import uuid

from lab import drivers
from lab.api import ApiError
from lab.nodes import now
from lab.reconciler import Reconciler, annotations, finalizers, is_terminating
from lab.sidecars import gibibytes
from lab.waiting import wait_until

GROUP = "snapshot.storage.k8s.io"
API = f"{GROUP}/v1"
SNAPSHOT, CONTENT, CLASS = "volumesnapshot", "volumesnapshotcontent", "volumesnapshotclass"
_OWN = "snapshot.storage.kubernetes.io/"
DEFAULT_CLASS = f"{_OWN}is-default-class"
HOLDS_CLAIM = f"{_OWN}pvc-as-source-protection"
_AS_SOURCE, _BOUND = f"{_OWN}volumesnapshot-as-source-protection", f"{_OWN}volumesnapshot-bound-protection"
_HOLDS_CONTENT, _BEING_DELETED = f"{_OWN}volumesnapshotcontent-bound-protection", f"{_OWN}volumesnapshot-being-deleted"
IN_GROUP = f"{_OWN}volumesnapshot-in-group-protection"
GROUP_HANDLE = "groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle"


def _object(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def _one_fixed(*names):
    rules = [f"has(self.{names[0]}) != has(self.{names[1]})", "self == oldSelf"]
    return _object(**dict.fromkeys(names, _TEXT)) | {"x-kubernetes-validations": [{"rule": rule} for rule in rules]}


_TEXT, _NUMBER, _FLAG = {"type": "string"}, {"type": "integer", "format": "int64"}, {"type": "boolean"}
_POLICY, _ERROR = _TEXT | {"enum": ["Delete", "Retain"]}, _object(message=_TEXT, time=_TEXT)
_SCHEMAS = {
    "VolumeSnapshot": _object(
        ["spec"],
        spec=_object(
            ["source"],
            source=_one_fixed("persistentVolumeClaimName", "volumeSnapshotContentName"),
            volumeSnapshotClassName=_TEXT,
        ),
        status=_object(
            volumeGroupSnapshotName=_TEXT,
            boundVolumeSnapshotContentName=_TEXT,
            creationTime=_TEXT,
            readyToUse=_FLAG,
            restoreSize=_TEXT,
            error=_ERROR,
        ),
    ),
    "VolumeSnapshotContent": _object(
        ["spec"],
        spec=_object(
            ["deletionPolicy", "driver", "source", "volumeSnapshotRef"],
            deletionPolicy=_POLICY,
            driver=_TEXT,
            source=_one_fixed("volumeHandle", "snapshotHandle"),
            sourceVolumeMode=_TEXT,
            volumeSnapshotClassName=_TEXT,
            volumeSnapshotRef=_object(
                ["name", "namespace"], **dict.fromkeys(("apiVersion", "kind", "name", "namespace", "uid"), _TEXT)
            ),
        ),
        status=_object(
            snapshotHandle=_TEXT,
            volumeGroupSnapshotHandle=_TEXT,
            creationTime=_NUMBER,
            readyToUse=_FLAG,
            restoreSize=_NUMBER,
            error=_ERROR,
        ),
    ),
    "VolumeSnapshotClass": _object(
        ["deletionPolicy", "driver"],
        deletionPolicy=_POLICY,
        driver=_TEXT,
        parameters={"type": "object", "additionalProperties": _TEXT},
    ),
}


def _crd(kind, schema):
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    version |= {"subresources": {"status": {}}} if "status" in schema["properties"] else {}
    scope = "Namespaced" if kind == "VolumeSnapshot" else "Cluster"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}", "annotations": {"api-approved.kubernetes.io": "unapproved, a lab"}},
        "spec": {"group": GROUP, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]},
    }


def _status(resource):
    return resource.get("status") or {}


def _source_claim(snapshot):
    return snapshot["spec"]["source"].get("persistentVolumeClaimName")


class Snapshotter:
    """A stored snapshot is a file with a copy of its disk's content."""

    def __init__(self, api, disks, folder):
        self._api, self._disks, self._folder = api, disks, folder
        self.reconciler = self._cluster = Reconciler(api, (SNAPSHOT, CONTENT, CLASS, "pvc", "pv"))
        self._sizes = {}
        # By volume handle: the error with which the driver refuses a snapshot.
        self.errors = {}
        # vSphere's driver refuses a PVC that is larger than its snapshot.
        self.restores_only_at_its_size = False
        # While false, new snapshots have their content fixed and are not ready, as during an upload.
        self.completes = True
        # Called whenever the storage has fixed the content of a snapshot, or of a whole group.
        self.after_cut = []
        # The `GroupSnapshotter`, while there is one; and by a member's handle, that of its group.
        self.groups, self._group_handles = None, {}
        self._cluster.on(SNAPSHOT, "snapshot-controller", self._sync_snapshot)
        self._cluster.on("pvc", "snapshot-controller", self._sync_claim)
        self._cluster.on(CONTENT, "snapshotter", self._sync_content)

    def start(self):
        self._folder.mkdir(exist_ok=True)
        for kind, schema in _SCHEMAS.items():
            self._api.ensure(_crd(kind, schema))
        wait_until(lambda: len(self._served()) == len(_SCHEMAS), "the snapshot CRDs to be served")
        self._cluster.start()

    def _served(self):
        with contextlib.suppress(ApiError):
            return {each["kind"] for each in self._api.request("GET", f"/apis/{API}")["resources"]}
        return ()

    def add_class(self, kind="csi", *, name=None, default=False, policy="Delete"):
        metadata = {
            "name": name or f"{kind}-{uuid.uuid4().hex[:6]}",
            "annotations": {DEFAULT_CLASS: str(default).lower()},
        }
        body = {"driver": drivers.BY_KIND[kind].name, "deletionPolicy": policy}
        self._api.ensure({"apiVersion": API, "kind": "VolumeSnapshotClass", "metadata": metadata, **body})
        return metadata["name"]

    def snapshot(self, claim, name, snapshot_class=None):
        """Another tool's VolumeSnapshot. It is not waited for."""
        spec = {"source": {"persistentVolumeClaimName": claim.name}, "volumeSnapshotClassName": snapshot_class}
        manifest = {"apiVersion": API, "kind": "VolumeSnapshot", "metadata": {"name": name}, "spec": spec}
        return self._api.create(manifest, claim.namespace)

    def stored(self):
        """What the storage holds: each snapshot's content, by its handle."""
        found = {}
        for path in self._folder.iterdir():
            with contextlib.suppress(FileNotFoundError):  # The sidecar has just erased it.
                found[path.name] = path.read_text()
        return found

    def put(self, handle, content):
        """Store a snapshot of 1 GiB, for a VolumeSnapshotContent that is written straight into etcd."""
        self._sizes[handle] = 2**30
        (self._folder / handle).write_text(content)

    def erase(self, *handles):
        """Erase these stored snapshots, or all."""
        for path in self._folder.iterdir():
            if path.name in handles or not handles:
                path.unlink()

    def age(self, seconds, *contents):
        """Move the creation of these snapshots, or of all, into the past."""
        for content in self._api.list(CONTENT):
            name, created = content["metadata"]["name"], _status(content).get("creationTime")
            if created and (name in contents or not contents):
                self._set_status(CONTENT, content, creationTime=created - seconds * 10**9)

    def content_for(self, claim, driver):
        """For the provisioner: what a PVC's data source holds. Raises ValueError with the real one's objection."""
        name = claim["spec"]["dataSource"]["name"]
        snapshot = self._api.get(SNAPSHOT, name, claim["metadata"]["namespace"])
        if not snapshot or not _status(snapshot).get("readyToUse") or is_terminating(snapshot):
            raise ValueError(f"snapshot {name} is not Ready, or is being deleted")
        content = self._api.get(CONTENT, _status(snapshot)["boundVolumeSnapshotContentName"])
        if not content or content["spec"]["driver"] != driver:
            raise ValueError(f"snapshot {name} is not bound to a content of this driver")
        if content["spec"].get("sourceVolumeMode", claim["spec"]["volumeMode"]) != claim["spec"]["volumeMode"]:
            raise ValueError("the requested volume modifies the mode of the source volume")
        size = gibibytes(claim["spec"]["resources"]["requests"]["storage"]) * 2**30
        if size < _status(content)["restoreSize"]:
            raise ValueError("the requested volume size is less than the size of the source snapshot")
        if self.restores_only_at_its_size and size != _status(content)["restoreSize"]:
            raise ValueError("rpc error: code = InvalidArgument desc = snapshot size mismatch")
        stored = self._folder / _status(content)["snapshotHandle"]
        if not stored.exists():
            raise ValueError(f"code = NotFound desc = snapshot {stored.name} does not exist")
        return stored.read_text()

    def cut_group(self, driver, volume_handles, group_handle):
        """For the group sidecar: copy these disks at one instant, all or none. Raises ValueError as the driver does."""
        members = []
        for volume_handle in volume_handles:
            handle = f"snapshot-{uuid.uuid5(uuid.NAMESPACE_OID, group_handle + volume_handle)}"
            spec, stored = {"driver": driver, "source": {"volumeHandle": volume_handle}}, self._folder / handle
            if error := None if stored.exists() else self._copy(spec, stored):
                self.erase(handle, *(member["snapshotHandle"] for member in members))
                raise ValueError(error)
            self._group_handles[handle] = group_handle
            facts = {"creationTime": time.time_ns(), "readyToUse": self.completes, "restoreSize": self._sizes[handle]}
            members.append({"volumeHandle": volume_handle, "snapshotHandle": handle, **facts})
        self._tell_of_cut()
        return members

    def _tell_of_cut(self):
        for hook in self.after_cut:
            hook()

    # The snapshot controller.

    def _sync_snapshot(self, _key, snapshot):
        if not snapshot:
            return
        name = snapshot["spec"]["source"].get("volumeSnapshotContentName")
        if IN_GROUP in finalizers(snapshot):
            name = _status(snapshot).get("boundVolumeSnapshotContentName")
            if not name and not is_terminating(snapshot):
                return
        content = self._cluster.lookup(CONTENT, name or f"snapcontent-{snapshot['metadata']['uid']}")
        if is_terminating(snapshot):
            self._let_go(snapshot, content if content and self._is_bound(snapshot, content) else None)
        elif _AS_SOURCE not in finalizers(snapshot):
            self._cluster.set_finalizer(SNAPSHOT, snapshot, _AS_SOURCE, True)
        elif content:
            self._bind(snapshot, content)
        elif name or _status(snapshot).get("readyToUse"):
            self._fail(SNAPSHOT, snapshot, "VolumeSnapshotContent is missing")
        elif objection := self._create_content(snapshot):
            self._fail(SNAPSHOT, snapshot, objection)

    def _create_content(self, snapshot):
        metadata, failed = snapshot["metadata"], "Failed to create snapshot content with error"
        claim = self._cluster.lookup("pvc", _source_claim(snapshot), metadata["namespace"])
        if not claim:
            return f"{failed} snapshot controller failed to update {metadata['name']}: cannot get claim from snapshot"
        if is_terminating(claim) and HOLDS_CLAIM not in finalizers(claim):
            return f"{failed} cannot add finalizer on claim because it is being deleted"
        pv = claim["status"].get("phase") == "Bound" and self._cluster.lookup("pv", claim["spec"]["volumeName"])
        if not pv or "csi" not in pv["spec"]:
            return f"{failed} the PVC {claim['metadata']['name']} is not yet bound to a CSI volume"
        wanted, driver = snapshot["spec"].get("volumeSnapshotClassName"), pv["spec"]["csi"]["driver"]
        classes = [
            each
            for each in self._cluster.all(CLASS)
            if each["metadata"]["name"] == wanted
            or (not wanted and each["driver"] == driver and annotations(each).get(DEFAULT_CLASS) == "true")
        ]
        if len(classes) != 1:
            return f"Failed to get snapshot class with error: cannot find {wanted or 'default snapshot class'}"
        self._cluster.set_finalizer("pvc", claim, HOLDS_CLAIM, True)
        spec = {
            "deletionPolicy": classes[0]["deletionPolicy"],
            "driver": classes[0]["driver"],
            "source": {"volumeHandle": pv["spec"]["csi"]["volumeHandle"]},
            "sourceVolumeMode": pv["spec"]["volumeMode"],
            "volumeSnapshotClassName": classes[0]["metadata"]["name"],
            "volumeSnapshotRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
        }
        own = {"name": f"snapcontent-{metadata['uid']}", "finalizers": [_HOLDS_CONTENT]}
        self._api.ensure({"apiVersion": API, "kind": "VolumeSnapshotContent", "metadata": own, "spec": spec})
        return None

    def _is_bound(self, snapshot, content):
        return content["spec"]["volumeSnapshotRef"].get("uid") == snapshot["metadata"]["uid"]

    def _bind(self, snapshot, content):
        name, reference, own = content["metadata"]["name"], content["spec"]["volumeSnapshotRef"], snapshot["metadata"]
        if any(reference.get(key, own[key]) != own[key] for key in ("namespace", "name", "uid")):
            self._fail(SNAPSHOT, snapshot, f"VolumeSnapshotContent [{name}] is bound to a different snapshot")
        elif "uid" not in reference:
            bound = {"metadata": {"finalizers": [_HOLDS_CONTENT]}, "spec": {"volumeSnapshotRef": {"uid": own["uid"]}}}
            self._api.patch(CONTENT, name, bound)
        elif content["spec"]["deletionPolicy"] == "Delete" and _BOUND not in finalizers(snapshot):
            self._cluster.set_finalizer(SNAPSHOT, snapshot, _BOUND, True)
        else:
            status = _status(content)
            taken = status.get("creationTime") and (_status(snapshot).get("creationTime") or now())
            size = status.get("restoreSize") and str(status["restoreSize"])
            facts = {"creationTime": taken, "restoreSize": size, "error": status.get("error")}
            ready = bool(status.get("readyToUse"))
            if self.groups and (handle := status.get("volumeGroupSnapshotHandle")):
                facts["volumeGroupSnapshotName"] = self.groups.name_of(handle)
                if not facts["volumeGroupSnapshotName"]:
                    self._cluster.again_in(0.3)  # It "cannot find the group snapshot", and updates no status.
                    return
            self._set_status(SNAPSHOT, snapshot, boundVolumeSnapshotContentName=name, readyToUse=ready, **facts)

    def _let_go(self, snapshot, content):
        def is_filled_from_it(claim):
            is_near = claim["metadata"]["namespace"] == snapshot["metadata"]["namespace"]
            names_it = claim["spec"].get("dataSource", {}).get("name") == snapshot["metadata"]["name"]
            return is_near and names_it and claim["status"].get("phase") == "Pending"

        if content and any(map(is_filled_from_it, self._cluster.all("pvc"))):
            return
        group = _status(snapshot).get("volumeGroupSnapshotName")
        if group and self.groups and self.groups.exists(group, snapshot["metadata"]["namespace"]):
            self._cluster.again_in(0.2)
            return
        if content and _BEING_DELETED not in annotations(content):
            self._api.patch(
                CONTENT, content["metadata"]["name"], {"metadata": {"annotations": {_BEING_DELETED: "yes"}}}
            )
        elif content and content["spec"]["deletionPolicy"] == "Delete":
            self._api.delete(CONTENT, content["metadata"]["name"])
        elif held := {_AS_SOURCE, _BOUND, IN_GROUP}.intersection(finalizers(snapshot)):
            self._cluster.set_finalizer(SNAPSHOT, snapshot, held.pop(), False)

    def _sync_claim(self, key, claim):
        if claim and HOLDS_CLAIM in finalizers(claim):
            own = (s for s in self._cluster.all(SNAPSHOT) if (s["metadata"]["namespace"], _source_claim(s)) == key)
            if all(_status(snapshot).get("readyToUse") or is_terminating(snapshot) for snapshot in own):
                self._cluster.set_finalizer("pvc", claim, HOLDS_CLAIM, False)

    # The sidecar and its driver.

    def _sync_content(self, _key, content):
        if not content or content["spec"]["driver"] not in drivers.BY_NAME:
            return
        spec, status = content["spec"], _status(content)
        handle = spec["source"].get("snapshotHandle") or content["metadata"]["name"].replace("snapcontent", "snapshot")
        if GROUP_HANDLE in annotations(content):
            handle = status.get("snapshotHandle")
            if not handle and not is_terminating(content):
                return  # A member is never taken on its own.
        stored = self._folder / (handle or "none")
        is_new = not stored.exists()
        if is_terminating(content):
            if _BEING_DELETED in annotations(content) or "uid" not in spec["volumeSnapshotRef"]:
                if spec["deletionPolicy"] == "Delete" and "volumeGroupSnapshotHandle" not in status:
                    stored.unlink(missing_ok=True)
                self._cluster.set_finalizer(CONTENT, content, _HOLDS_CONTENT, False)
        elif status.get("readyToUse"):
            return
        elif error := None if stored.exists() else self._copy(spec, stored):
            self._fail(CONTENT, content, f"Failed to check and update snapshot content: rpc error: {error}")
            self._cluster.again_in(1)
        else:
            facts = {"snapshotHandle": handle, "creationTime": status.get("creationTime") or time.time_ns()}
            if handle in self._group_handles:  # ListSnapshots tells it, also for a second content.
                facts["volumeGroupSnapshotHandle"] = self._group_handles[handle]
            if is_new:
                self._tell_of_cut()
            self._set_status(
                CONTENT, content, **facts, restoreSize=self._sizes[handle], readyToUse=self.completes, error=None
            )
            if not self.completes:
                self._cluster.again_in(0.3)

    def _copy(self, spec, stored):
        source = {"driver": spec["driver"], "volumeHandle": spec["source"].get("volumeHandle")}
        pv = next((pv for pv in self._cluster.all("pv") if source.items() <= pv["spec"].get("csi", {}).items()), None)
        if not pv or not self._disks.exists(pv):
            return f"code = NotFound desc = {source['volumeHandle'] or stored.name} does not exist"
        if source["volumeHandle"] in self.errors:
            return self.errors[source["volumeHandle"]]
        self._sizes[stored.name] = gibibytes(pv["spec"]["capacity"]["storage"]) * 2**30
        stored.write_text(self._disks.read(pv))
        return None

    def _fail(self, kind, resource, message):
        if _status(resource).get("error", {}).get("message") != message:
            self._set_status(kind, resource, readyToUse=False, error={"message": message, "time": now()})

    def _set_status(self, kind, resource, **status):
        if any(_status(resource).get(key) != value for key, value in status.items()):
            metadata = resource["metadata"]
            self._api.patch(kind, metadata["name"], {"status": status}, metadata.get("namespace"), "status")
