"""VolumeGroupSnapshots: how the snapshot controller and the sidecar delete a group. Taking one is only staged."""

from lab import drivers
from lab.reconciler import Reconciler, annotations, finalizers, is_terminating
from lab.snapshotter import CONTENT, SNAPSHOT

GROUP_API = "groupsnapshot.storage.k8s.io/v1beta2"
GROUP_SNAPSHOT, GROUP_CONTENT = "volumegroupsnapshot", "volumegroupsnapshotcontent"
_OWN = "groupsnapshot.storage.kubernetes.io/"
_BOUND, _HOLDS_CONTENT = (
    f"{_OWN}volumegroupsnapshot-bound-protection",
    f"{_OWN}volumegroupsnapshotcontent-bound-protection",
)
_BEING_DELETED = f"{_OWN}volumegroupsnapshot-being-deleted"


def _crd(kind, scope):
    group, version = GROUP_API.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural = f"{kind.lower()}s"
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


class GroupSnapshotter:
    """`with GroupSnapshotter(lab) as groups:`. Only the group content's policy erases the members' snapshots."""

    def __init__(self, lab):
        self._api, self._snapshotter = lab.api, lab.snapshotter
        self._cluster = Reconciler(lab.api, (GROUP_SNAPSHOT, GROUP_CONTENT))
        self._cluster.on(GROUP_SNAPSHOT, "snapshot-controller", self._sync_group)
        self._cluster.on(GROUP_CONTENT, "snapshotter", self._sync_content)

    def __enter__(self):
        self._api.ensure(_crd("VolumeGroupSnapshot", "Namespaced"))
        self._api.ensure(_crd("VolumeGroupSnapshotContent", "Cluster"))
        self._cluster.start()
        return self

    def __exit__(self, *_error):
        self._cluster.stop()
        for crash in self._cluster.crashes:
            raise crash

    def snapshot(self, claims, name, *, member_policy="Delete"):
        """Take a group snapshot whose content says Delete. Returns that content's name, once all members are ready."""
        namespace, snapshot_class = claims[0].namespace, self._snapshotter.add_class(policy=member_policy)
        metadata = {"name": name, "namespace": namespace, "finalizers": [_BOUND]}
        group = self._api.create({"apiVersion": GROUP_API, "kind": "VolumeGroupSnapshot", "metadata": metadata})
        uid, handles = group["metadata"]["uid"], []
        owner = {"apiVersion": GROUP_API, "kind": "VolumeGroupSnapshot", "name": name, "uid": uid}
        for claim in claims:
            member = self._snapshotter.snapshot(claim, f"{name}-{claim.name}", snapshot_class)["metadata"]["name"]
            ready = self._api.wait_for(SNAPSHOT, member, namespace, lambda s: s.get("status", {}).get("readyToUse"))
            self._api.patch(SNAPSHOT, member, {"metadata": {"ownerReferences": [owner]}}, namespace)
            status = {"status": {"volumeGroupSnapshotHandle": f"group-{uid}"}}
            content = self._api.patch(
                CONTENT, ready["status"]["boundVolumeSnapshotContentName"], status, None, "status"
            )
            handles.append({"snapshotHandle": content["status"]["snapshotHandle"]})
        content = {
            "apiVersion": GROUP_API,
            "kind": "VolumeGroupSnapshotContent",
            "metadata": {"name": f"groupsnapcontent-{uid}", "finalizers": [_HOLDS_CONTENT]},
            "spec": {
                "deletionPolicy": "Delete",
                "driver": drivers.LAB.name,
                "volumeGroupSnapshotRef": {"namespace": namespace, "name": name, "uid": uid},
            },
            "status": {"volumeGroupSnapshotHandle": f"group-{uid}", "volumeSnapshotInfoList": handles},
        }
        return self._api.create(content)["metadata"]["name"]

    def _sync_group(self, _key, group):
        if not group or not is_terminating(group):
            return
        content = self._cluster.lookup(GROUP_CONTENT, f"groupsnapcontent-{group['metadata']['uid']}")
        if content and _BEING_DELETED not in annotations(content):
            marked = {"metadata": {"annotations": {_BEING_DELETED: "yes"}}}
            self._api.patch(GROUP_CONTENT, content["metadata"]["name"], marked)
        elif content and content["spec"]["deletionPolicy"] == "Delete":
            self._api.delete(GROUP_CONTENT, content["metadata"]["name"])
        else:
            self._cluster.set_finalizer(GROUP_SNAPSHOT, group, _BOUND, False)

    def _sync_content(self, _key, content):
        if content and is_terminating(content) and _BEING_DELETED in annotations(content) and finalizers(content):
            if content["spec"]["deletionPolicy"] == "Delete":
                self._snapshotter.erase(
                    *(each["snapshotHandle"] for each in content["status"]["volumeSnapshotInfoList"])
                )
            self._cluster.set_finalizer(GROUP_CONTENT, content, _HOLDS_CONTENT, False)
