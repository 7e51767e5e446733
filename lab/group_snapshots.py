"""VolumeGroupSnapshots: how the snapshot controller and the sidecar take a group, and delete it."""

import hashlib
import uuid

from lab import drivers
from lab.nodes import now
from lab.reconciler import Reconciler, annotations, finalizers, is_terminating
from lab.snapshotter import API, CONTENT, GROUP_HANDLE, IN_GROUP, SNAPSHOT

GROUP_API = "groupsnapshot.storage.k8s.io/v1beta2"
GROUP_SNAPSHOT, GROUP_CONTENT = "volumegroupsnapshot", "volumegroupsnapshotcontent"
_OWN = "groupsnapshot.storage.kubernetes.io/"
_BOUND, _HOLDS_CONTENT = (
    f"{_OWN}volumegroupsnapshot-bound-protection",
    f"{_OWN}volumegroupsnapshotcontent-bound-protection",
)
_BEING_DELETED = f"{_OWN}volumegroupsnapshot-being-deleted"
_BEING_CREATED = f"{_OWN}volumegroupsnapshot-being-created"
_CLASS = "volumegroupsnapshotclass"


def _crd(kind, scope):
    group, version = GROUP_API.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved, a lab"}},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def _status(resource):
    return (resource or {}).get("status") or {}


class GroupSnapshotter:
    """`with GroupSnapshotter(lab) as groups:`. Only the group content's policy erases the members' snapshots."""

    def __init__(self, lab):
        self._api, self._snapshotter = lab.api, lab.snapshotter
        self.reconciler = self._cluster = Reconciler(lab.api, (GROUP_SNAPSHOT, GROUP_CONTENT))
        self._cluster.on(GROUP_SNAPSHOT, "snapshot-controller", self._sync_group)
        self._cluster.on(GROUP_CONTENT, "snapshotter", self._sync_content)
        # The error with which the driver refuses a group.
        self.error = None

    def __enter__(self):
        self._api.ensure(_crd("VolumeGroupSnapshot", "Namespaced"))
        self._api.ensure(_crd("VolumeGroupSnapshotContent", "Cluster"))
        self._api.ensure(_crd("VolumeGroupSnapshotClass", "Cluster"))
        self._snapshotter.groups = self
        self._cluster.start()
        return self

    def __exit__(self, *_error):
        self._snapshotter.groups = None
        self._cluster.stop()
        for crash in self._cluster.crashes:
            raise crash

    def add_class(self, kind="csi", *, name=None, default=False, policy="Delete"):
        metadata = {
            "name": name or f"{kind}-{uuid.uuid4().hex[:6]}",
            "annotations": {f"{_OWN}is-default-class": str(default).lower()},
        }
        body = {"driver": drivers.BY_KIND[kind].name, "deletionPolicy": policy}
        self._api.ensure({"apiVersion": GROUP_API, "kind": "VolumeGroupSnapshotClass", "metadata": metadata, **body})
        return metadata["name"]

    def snapshot(self, claims, name, *, member_policy="Delete"):
        """Another tool's group, whose content says Delete. Returns that content's name, once all members are ready."""
        namespace, selector = claims[0].namespace, {"matchLabels": {"backup": name}}
        for claim in claims:
            self._api.patch("pvc", claim.name, {"metadata": {"labels": selector["matchLabels"]}}, namespace)
        spec = {"volumeGroupSnapshotClassName": self.add_class(), "source": {"selector": selector}}
        manifest = {"apiVersion": GROUP_API, "kind": "VolumeGroupSnapshot", "metadata": {"name": name}, "spec": spec}
        self._api.create(manifest, namespace)
        group = self._api.wait_for(GROUP_SNAPSHOT, name, namespace, lambda each: _status(each).get("readyToUse"))
        for member in self._members(group):
            ready = self._api.wait_for(SNAPSHOT, member, namespace, lambda each: _status(each).get("readyToUse"))
            policy = {"spec": {"deletionPolicy": member_policy}}
            self._api.patch(CONTENT, ready["status"]["boundVolumeSnapshotContentName"], policy)
        return group["status"]["boundVolumeGroupSnapshotContentName"]

    def name_of(self, handle):
        """The name of the VolumeGroupSnapshot that a content with this handle names, whether or not it is there."""
        for content in self._api.list(GROUP_CONTENT):
            if _status(content).get("volumeGroupSnapshotHandle") == handle:
                return content["spec"]["volumeGroupSnapshotRef"]["name"]
        return None

    def exists(self, name, namespace):
        return self._api.get(GROUP_SNAPSHOT, name, namespace) is not None

    # The snapshot controller.

    def _sync_group(self, _key, group):
        if not group:
            return
        content = self._cluster.lookup(GROUP_CONTENT, f"groupsnapcontent-{group['metadata']['uid']}")
        if is_terminating(group):
            self._let_go(group, content)
        elif not content:
            if objection := None if _status(group).get("readyToUse") else self._create_content(group):
                self._fail(GROUP_SNAPSHOT, group, f"failed to create group snapshot content with error {objection}")
                self._cluster.again_in(1)
        elif _BOUND not in finalizers(group):
            self._cluster.set_finalizer(GROUP_SNAPSHOT, group, _BOUND, True)
        elif not _status(group).get("readyToUse"):
            status = _status(content)
            for member in status.get("volumeSnapshotInfoList", ()):
                self._create_member(group, content, member)
            facts = {name: status.get(name) for name in ("creationTime", "readyToUse", "error")}
            bound = content["metadata"]["name"]
            self._set_status(GROUP_SNAPSHOT, group, boundVolumeGroupSnapshotContentName=bound, **facts)

    def _create_content(self, group):
        """The selector is read once, here. No finalizer goes on the PVCs."""
        own, labels = group["metadata"], group["spec"]["source"]["selector"]["matchLabels"]
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        claims = self._api.list("pvc", own["namespace"], labelSelector=selector)
        group_class = self._api.get(_CLASS, group["spec"]["volumeGroupSnapshotClassName"])
        if not group_class:
            return "failed to retrieve the group snapshot class"
        if not claims:
            return f"label selector {selector} for group snapshot not applied to any PVC"
        if any(claim["status"].get("phase") != "Bound" for claim in claims):
            return "a PVC is not yet bound to a PV"
        sources = [self._api.get("pv", claim["spec"]["volumeName"])["spec"].get("csi", {}) for claim in claims]
        if any(source.get("driver") != group_class["driver"] for source in sources):
            return "a volume is not of the CSI driver of the group snapshot class"
        spec = {
            "deletionPolicy": group_class["deletionPolicy"],
            "driver": group_class["driver"],
            "source": {"volumeHandles": [source["volumeHandle"] for source in sources]},
            "volumeGroupSnapshotClassName": group_class["metadata"]["name"],
            "volumeGroupSnapshotRef": {key: own[key] for key in ("namespace", "name", "uid")},
        }
        metadata = {"name": f"groupsnapcontent-{own['uid']}", "finalizers": [_HOLDS_CONTENT]}
        kind = "VolumeGroupSnapshotContent"
        self._api.ensure({"apiVersion": GROUP_API, "kind": kind, "metadata": metadata, "spec": spec})
        return None

    def _create_member(self, group, content, member):
        """A member has no class, and the policy that the group's content has at this moment."""
        own, handle = group["metadata"], content["status"]["volumeGroupSnapshotHandle"]
        suffix = hashlib.sha256((own["uid"] + member["volumeHandle"]).encode()).hexdigest()
        name, content_name, namespace = f"snapshot-{suffix}", f"snapcontent-{suffix}", own["namespace"]
        volumes = self._api.list("pv")
        pv = next(pv for pv in volumes if pv["spec"].get("csi", {}).get("volumeHandle") == member["volumeHandle"])
        spec = {
            "deletionPolicy": content["spec"]["deletionPolicy"],
            "driver": content["spec"]["driver"],
            "source": {"volumeHandle": member["volumeHandle"]},
            "sourceVolumeMode": pv["spec"]["volumeMode"],
            "volumeSnapshotRef": {"kind": "VolumeSnapshot", "namespace": namespace, "name": name},
        }
        metadata = {"name": content_name, "annotations": {GROUP_HANDLE: handle}}
        self._api.ensure({"apiVersion": API, "kind": "VolumeSnapshotContent", "metadata": metadata, "spec": spec})
        owner = {"apiVersion": GROUP_API, "kind": "VolumeGroupSnapshot", "name": own["name"], "uid": own["uid"]}
        metadata = {"name": name, "namespace": namespace, "ownerReferences": [owner], "finalizers": [IN_GROUP]}
        spec = {"source": {"persistentVolumeClaimName": pv["spec"]["claimRef"]["name"]}}
        self._api.ensure({"apiVersion": API, "kind": "VolumeSnapshot", "metadata": metadata, "spec": spec})
        self._api.patch(
            SNAPSHOT, name, {"status": {"boundVolumeSnapshotContentName": content_name}}, namespace, "status"
        )
        self._api.wait_for(CONTENT, content_name, until=lambda each: "uid" in each["spec"]["volumeSnapshotRef"])
        status = {key: value for key, value in member.items() if key != "volumeHandle"}
        self._api.patch(
            CONTENT, content_name, {"status": status | {"volumeGroupSnapshotHandle": handle}}, None, "status"
        )

    def _members(self, group):
        names = []
        for snapshot in self._api.list(SNAPSHOT, group["metadata"]["namespace"]):
            if any(
                owner["uid"] == group["metadata"]["uid"] for owner in snapshot["metadata"].get("ownerReferences", ())
            ):
                names.append(snapshot["metadata"]["name"])
        return names

    def _let_go(self, group, content):
        if content and _BEING_DELETED not in annotations(content):
            marked = {"metadata": {"annotations": {_BEING_DELETED: "yes"}}}
            self._api.patch(GROUP_CONTENT, content["metadata"]["name"], marked)
            return
        for member in self._members(group):
            self._api.delete(SNAPSHOT, member, group["metadata"]["namespace"])
        if content and content["spec"]["deletionPolicy"] == "Delete":
            self._api.delete(GROUP_CONTENT, content["metadata"]["name"])
        else:
            self._cluster.set_finalizer(GROUP_SNAPSHOT, group, _BOUND, False)

    # The sidecar and its driver.

    def _sync_content(self, _key, content):
        if not content:
            return
        spec, status, name = content["spec"], _status(content), content["metadata"]["name"]
        handles = [each["snapshotHandle"] for each in status.get("volumeSnapshotInfoList", ())]
        if is_terminating(content):
            if _BEING_DELETED in annotations(content) and finalizers(content):
                if spec["deletionPolicy"] == "Delete" and handles:
                    self._snapshotter.erase(*handles)
                self._cluster.set_finalizer(GROUP_CONTENT, content, _HOLDS_CONTENT, False)
        elif not handles:
            self._cut(self._api.get(GROUP_CONTENT, name) or content)
        elif not status["readyToUse"]:
            self._set_status(GROUP_CONTENT, content, readyToUse=self._snapshotter.completes)
            self._cluster.again_in(0.3)

    def _cut(self, content):
        if _status(content).get("volumeSnapshotInfoList"):
            return  # The cache was behind.
        spec, name = content["spec"], content["metadata"]["name"]
        handle = name.replace("groupsnapcontent", "group")
        try:
            if self.error:
                raise ValueError(self.error)
            self._api.patch(GROUP_CONTENT, name, {"metadata": {"annotations": {_BEING_CREATED: "yes"}}})
            members = self._snapshotter.cut_group(spec["driver"], spec["source"]["volumeHandles"], handle)
        except ValueError as error:
            self._fail(GROUP_CONTENT, content, f"Failed to create group snapshot: rpc error: {error}")
            self._cluster.again_in(1)
        else:
            facts = {"creationTime": now(), "readyToUse": self._snapshotter.completes, "error": None}
            self._set_status(
                GROUP_CONTENT, content, volumeGroupSnapshotHandle=handle, volumeSnapshotInfoList=members, **facts
            )
        self._api.patch(GROUP_CONTENT, name, {"metadata": {"annotations": {_BEING_CREATED: None}}})

    def _fail(self, kind, resource, message):
        if _status(resource).get("error", {}).get("message") != message:
            self._set_status(kind, resource, readyToUse=False, error={"message": message, "time": now()})

    def _set_status(self, kind, resource, **status):
        if any(_status(resource).get(key) != value for key, value in status.items()):
            metadata = resource["metadata"]
            self._api.patch(kind, metadata["name"], {"status": status}, metadata.get("namespace"))
