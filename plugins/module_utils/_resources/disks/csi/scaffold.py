"""Have a CSI driver make a disk from a snapshot, which it does only for a new PVC.

That PVC, its VolumeSnapshot and their content are a scaffold, which comes down once the disk is there. Its PV stays, on
Retain, until the real PV names the disk: so the run after a kill finds the disk again.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from ...._cloud.errors import CloudError
from ...._cloud.handles import DRIVERS, RESTORE_KEY, csi_ref
from ...._cloud.marks import SCAFFOLD_PREFIX
from ...._cloud.model import Disk
from ...._cloud.patience import Deadline
from ...._engine.context import Context
from ...._engine.letting_go import deleting
from ...._engine.plan import Outcome, Step
from ...._errors import LifeboatError
from ...._kube.access import may
from ...._kube.client import Client
from ...._kube.errors import AlreadyExists, Forbidden, Invalid
from ...._kube.kinds import EVENT, PV, PVC, STORAGE_CLASS, Kind
from ...._kube.objects import (
    Obj,
    Ref,
    annotations_of,
    dig,
    is_terminating,
    labels_of,
    name_of,
    parse_time,
    phase_of,
    uid_of,
)
from ...._kube.view import View
from ...volumes.pairs import policy_of, reserved_for, volume_name_of
from ..providers import is_scaffold
from . import objects
from .objects import (
    API,
    CONTENT,
    NOT_FINAL,
    SNAPSHOT_CLASS,
    VOLUME_SNAPSHOT,
    Bound,
    bytes_of,
    disk_of,
    error_of,
    group_of,
    handle_of,
    remove,
)
from .placement import node_for, storage_class_for
from .secrets import annotations_for, filled_in

_PARTS = (PVC, VOLUME_SNAPSHOT, CONTENT, STORAGE_CLASS)
_LONGEST_NAME = 253
# The scheduler's word to the provisioner. With it, WaitForFirstConsumer needs no pod.
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_MANAGED_BY_NODE = "snapshot.storage.kubernetes.io/managed-by"
# The binder gives a PVC any Available PV that fits, whatever its data source, and marks the PV with this.
_BOUND_BY_BINDER = "pv.kubernetes.io/bound-by-controller"


class _NotProvisioned(CloudError):
    """The driver refuses to make the disk."""


class Scaffold:
    def __init__(self, client: Client, labels: Mapping[str, str], target: Disk, key: str) -> None:
        self._client, self._labels, self._target, self._key = client, labels, target, key
        self._volume: Obj = target.settings["volume"]
        self._owner = Ref(PVC, *target.settings["claim"].split("/"))
        self._name, self._namespace = SCAFFOLD_PREFIX + key, self._owner.namespace
        # A cloud's driver writes the PVC's name on the disk. That needs no credentials of ours, and adopt reads it.
        telling = f"{self._name}-{self._owner.name}"
        is_marked = csi_ref(self._volume).account in DRIVERS and self._owner.name and len(telling) <= _LONGEST_NAME
        self._claim_name = telling if is_marked else self._name

    def finished_disk(self) -> Disk | None:
        volume = self._provisioned()
        is_down = not any(self._client.get(self._ref(kind)) for kind in _PARTS)
        return self._disk(volume) if volume and is_down and policy_of(volume) == "Retain" else None

    def make_disk(self, source: Obj, deadline: Deadline) -> Disk:
        """`source` is the snapshot's content. Safe to repeat."""
        deadline = deadline.for_the_cluster()
        snapshot_size = dig(source, "status", "restoreSize") or 0
        size = max(_size_of(self._volume), snapshot_size)
        try:
            volume = self._provisioned() or self._provision(source, size, deadline)
        except _NotProvisioned:
            if snapshot_size in (0, size):
                raise
            # Some drivers restore only at the snapshot's size, and each has its own words for that.
            volume = self._provisioned() or self._provision(source, snapshot_size, deadline)
        volume = self._client.edit(PV, volume, lambda pv: pv["spec"].update(persistentVolumeReclaimPolicy="Retain"))
        if policy_of(volume) != "Retain":
            raise CloudError(f"Retain did not hold on the new {Ref.of(PV, volume)}: exempt it from what rewrites it.")
        if _size_of(volume) >= size or not self._client.get(self._ref(PVC)):
            self._take_down(deadline)
            return self._disk(volume)
        volume = self._enlarge(volume, size, deadline)
        self._take_down(deadline)
        return self._disk(volume).remarking(
            "The driver restores only at the snapshot's size, so the disk was enlarged afterwards. Most drivers grow "
            "the file system when they mount it. If `df` shows the earlier size, have grow enlarge the PVC a little."
        )

    def _enlarge(self, volume: Obj, size: int, deadline: Deadline) -> Obj:
        """Have the driver enlarge the new disk through the scaffold's PVC, and return its PV."""

        def ask(claim: Obj) -> None:
            if bytes_of(claim["spec"]["resources"]["requests"]["storage"]) < size:
                claim["spec"]["resources"]["requests"]["storage"] = str(size)

        while phase_of(claim := self._require(PVC)) != "Bound":
            deadline.pause(f"{self._ref(PVC)} to be Bound")
        failure = f"The driver made the disk at the size of snapshot {self._target.origin}, and it was not enlarged"
        try:
            self._client.edit(PVC, claim, ask)
        except (Forbidden, Invalid) as refusal:
            raise CloudError(f"{failure}. {refusal} Mend that, and run the same command again.") from refusal
        while _size_of(volume := self._client.get(Ref.of(PV, volume)) or volume) < size:
            error, since = self._latest_error(self._require(PVC), "VolumeResizeFailed")
            if self._is_lasting(error, since):
                raise CloudError(f"{failure}: {error}. Mend that, and run the same command again.")
            deadline.pause(f"the driver to enlarge the disk of {self._ref(PVC)}{error and ': '}{error}")
        return volume

    def _disk(self, volume: Obj) -> Disk:
        settings = {"provisioned": volume, "key": self._key}
        return replace(disk_of(volume), settings=settings, origin=self._target.origin)

    def _provisioned(self) -> Obj | None:
        """The scaffold's PV, or the real one once that has the disk."""

        def keep(volume: Obj) -> Obj | None:
            is_new = reserved_for(volume) == self._ref(PVC) and _BOUND_BY_BINDER not in annotations_of(volume)
            is_ours = is_new or annotations_of(volume).get(RESTORE_KEY) == self._key
            is_safe = policy_of(volume) == "Retain" or phase_of(volume) in ("Pending", "Bound")
            return volume if is_ours and is_safe and "csi" in volume["spec"] else None

        return next(iter(self._client.list(PV, keep=keep)), None)

    def _provision(self, source: Obj, size: int, deadline: Deadline) -> Obj:
        seen = View(self._client)
        storage_class = storage_class_for(seen, self._volume)
        class_copy = self._class_copy(storage_class)
        claim = self._claim(seen, size, class_copy or storage_class)
        if member := self._member_of_live_group(source):
            claim["spec"]["dataSource"]["name"] = member
        if any(is_terminating(self._client.get(self._ref(kind))) for kind in (PVC, VOLUME_SNAPSHOT, CONTENT)):
            self._take_down(deadline)
        try:
            with suppress(AlreadyExists):
                self._client.create(PVC, claim, dry_run=True)  # A quota or a policy says no before anything is made.
            if not member:
                self._create(CONTENT, self._content(seen, source))
                self._create(
                    VOLUME_SNAPSHOT, self._manifest(VOLUME_SNAPSHOT, source={"volumeSnapshotContentName": self._name})
                )
                self._wait_until_ready(deadline)
            if class_copy:
                self._create(STORAGE_CLASS, class_copy)
            self._create(PVC, claim)
            return self._wait_until_bound(deadline)
        except CloudError:
            if not self._provisioned():
                self._take_down(deadline)
            raise

    def _member_of_live_group(self, source: Obj) -> str:
        """Return the name of the content's own VolumeSnapshot, if that is here and in a VolumeGroupSnapshot.

        The controller would take a second VolumeSnapshot for a member too, and keep it as long as the group exists.
        """
        own = source["spec"]["volumeSnapshotRef"]
        if not objects.group_handle_of(source) or own["namespace"] != self._namespace:
            return ""
        snapshot = self._client.get_same(Ref(VOLUME_SNAPSHOT, own["namespace"], own["name"], own.get("uid", "")))
        return own["name"] if group_of(snapshot) and not is_terminating(snapshot) else ""

    def _wait_until_ready(self, deadline: Deadline) -> None:
        while not dig(snapshot := self._require(VOLUME_SNAPSHOT), "status", "readyToUse"):
            error = error_of(snapshot)
            self._fail_if_lasting(error, dig(snapshot, "status", "error", "time"))
            deadline.pause(f"{self._ref(VOLUME_SNAPSHOT)} to be ready{error and ': '}{error}")

    def _wait_until_bound(self, deadline: Deadline) -> Obj:
        while not (name := volume_name_of(claim := self._require(PVC))):
            error, since = self._latest_error(claim, "ProvisioningFailed")
            self._fail_if_lasting(error, since, _NotProvisioned)
            deadline.pause(f"the driver to make the disk of {self._ref(PVC)}{error and ': '}{error}")
        volume = self._client.get(Ref(PV, "", name))
        if volume is None or _BOUND_BY_BINDER in annotations_of(volume):
            raise LifeboatError(
                f"{self._ref(PVC)} was bound to {name}, which the driver did not make for it. Make sure that this PV "
                "is on Retain, delete that PVC, and run again."
            )
        return volume

    def _latest_error(self, claim: Obj, reason: str) -> tuple[str, str | None]:
        """Return the message of the PVC's latest event with this reason, and when that first occurred."""
        events = self._client.list(EVENT, self._namespace, fields=f"involvedObject.uid={uid_of(claim)},reason={reason}")
        latest = max(events, key=lambda event: event.get("lastTimestamp") or "", default={})
        return latest.get("message", "").rstrip("."), dig(latest, "metadata", "creationTimestamp")

    def _is_lasting(self, error: str, since: str | None) -> bool:
        is_old = since and self._client.now() - parse_time(since) > objects.ERROR_SECONDS
        return bool(error and is_old and not NOT_FINAL.search(error))

    def _fail_if_lasting(self, error: str, since: str | None, failure: type[CloudError] = CloudError) -> None:
        if self._is_lasting(error, since):
            raise failure(f"The driver made no disk from snapshot {self._target.origin}: {error}.")

    def _take_down(self, deadline: Deadline) -> None:
        def wait(ref: Ref) -> None:
            while self._client.get_same(ref):
                deadline.pause(f"{ref} to go")

        if claim := self._client.get(self._ref(PVC)):
            if not is_terminating(claim):
                self._client.delete(PVC, claim)
            wait(Ref.of(PVC, claim))
        bound = Bound(self._client.get(self._ref(VOLUME_SNAPSHOT)), self._client.get(self._ref(CONTENT)))
        remove(self._client, bound, "Retain", wait)
        if class_copy := self._client.get(self._ref(STORAGE_CLASS)):
            self._client.delete(STORAGE_CLASS, class_copy)

    def _class_copy(self, storage_class: Obj) -> Obj | None:
        """A class like this one that names the real PVC's Secret; None if this one does."""
        filled = filled_in(storage_class, self._volume, self._owner)
        if not filled:
            return None
        identity = {"apiVersion": STORAGE_CLASS.api_version, "kind": STORAGE_CLASS.name}
        metadata = {"name": self._name, "labels": dict(self._labels)}
        return {**storage_class, **identity, "metadata": metadata, "parameters": storage_class["parameters"] | filled}

    def _claim(self, seen: View, size: int, storage_class: Obj) -> Obj:
        offer = self._volume["spec"]
        _require_no_spare(seen, storage_class, size)
        claim = self._manifest(
            PVC,
            accessModes=offer["accessModes"],
            storageClassName=storage_class["metadata"]["name"],
            resources={"requests": {"storage": str(size)}},
            dataSource={"apiGroup": VOLUME_SNAPSHOT.group, "kind": VOLUME_SNAPSHOT.name, "name": self._name},
            **{key: offer[key] for key in ("volumeMode", "volumeAttributesClassName") if offer.get(key)},
        )
        real = (self._owner.name and seen.get(self._owner)) or self._target.settings["recorded_claim"]
        annotations = claim["metadata"]["annotations"] = annotations_for(storage_class, real, self._owner)
        if node := node_for(seen, self._volume, self._owner, storage_class, ",".join(self._target.zones)):
            annotations[_SELECTED_NODE] = node
        return claim

    def _content(self, seen: View, source: Obj) -> Obj:
        """A content's VolumeSnapshot can never change, so a second content names the same snapshot."""
        spec = source["spec"]
        kept = {"sourceVolumeMode": spec.get("sourceVolumeMode")}
        # The class may name the Secret with which the driver looks the snapshot up.
        if (name := spec.get("volumeSnapshotClassName")) and seen.get(Ref(SNAPSHOT_CLASS, "", name)):
            kept["volumeSnapshotClassName"] = name
        content = self._manifest(
            CONTENT,
            driver=spec["driver"],
            deletionPolicy="Retain",
            source={"snapshotHandle": handle_of(source)},
            volumeSnapshotRef={
                "apiVersion": API,
                "kind": VOLUME_SNAPSHOT.name,
                "namespace": self._namespace,
                "name": self._name,
            },
            **{key: value for key, value in kept.items() if value},
        )
        if node := labels_of(source).get(_MANAGED_BY_NODE):
            content["metadata"]["labels"][_MANAGED_BY_NODE] = node
        return content

    def _manifest(self, kind: Kind, **spec: object) -> Obj:
        place = {"namespace": self._namespace} if kind.namespaced else {}
        metadata = {"name": self._ref(kind).name, **place, "labels": dict(self._labels)}
        return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}

    def _ref(self, kind: Kind) -> Ref:
        return Ref(kind, self._namespace if kind.namespaced else "", self._claim_name if kind == PVC else self._name)

    def _create(self, kind: Kind, manifest: Obj) -> None:
        with suppress(AlreadyExists):
            self._client.create(kind, manifest)

    def _require(self, kind: Kind) -> Obj:
        found = self._client.get(self._ref(kind))
        if found is None or is_terminating(found):
            raise CloudError(f"{self._ref(kind)} was deleted meanwhile. Run the same command again.")
        return found


def _size_of(volume: Obj) -> int:
    return bytes_of(volume["spec"]["capacity"]["storage"])


def _require_no_spare(seen: View, storage_class: Obj, size: int) -> None:
    if storage_class.get("volumeBindingMode") == "WaitForFirstConsumer":
        return
    for volume in seen.list(PV):
        is_free = volume["spec"].get("storageClassName") == name_of(storage_class) and not reserved_for(volume)
        if is_free and bytes_of(volume["spec"]["capacity"]["storage"]) >= size:
            raise LifeboatError(
                f"Kubernetes would bind the Available {Ref.of(PV, volume)}, in place of making a disk from the "
                "snapshot. Reserve that PV with a claimRef until the restore is done."
            )


def dropping_step(volume: Ref) -> Step:
    """For once this PV names the restored disk."""

    def drop(context: Context) -> Outcome:
        client = context.client
        real = client.get(volume)
        scaffolds = client.list(PV, keep=lambda each: each if is_scaffold(reserved_for(each)) else None)
        twins = [each for each in scaffolds if dig(real, "spec", "csi") and real and csi_ref(each) == csi_ref(real)]
        for twin in twins:
            client.delete(PV, twin)
        context.wait("the scaffold's PV to go", lambda: not any(client.get_same(Ref.of(PV, twin)) for twin in twins))
        return Outcome(changed=bool(twins))

    detail = "Delete the PV that held its new disk until now"
    return Step("delete_scaffold", volume, detail, drop, may("get list delete", PV), lets_go=deleting(Ref(PV, "", "")))
