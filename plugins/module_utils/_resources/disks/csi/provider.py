"""CSI VolumeSnapshots as a provider. It asks only the API server, so it needs no cloud's credentials."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from ...._cloud import record as records
from ...._cloud import tags
from ...._cloud.errors import CloudError, NotFound, NotTogether
from ...._cloud.handles import csi_ref
from ...._cloud.model import Disk, DiskCheck, DiskRef, NewSnapshot, Record, RestoreRequest, Snapshot
from ...._cloud.original import volume_of
from ...._cloud.patience import Deadline
from ...._engine.letting_go import LetGo, deleting
from ...._engine.plan import Step
from ...._errors import BadInput
from ...._kube.access import may
from ...._kube.client import Client
from ...._kube.errors import AlreadyExists, Forbidden
from ...._kube.kinds import CSI_NODE, EVENT, NODE, POD, PV, PVC, STORAGE_CLASS
from ...._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, name_of, namespace_of, uid_of
from ...._kube.view import View
from ...._text import split_list
from ...volumes.pairs import reserved_for
from ..providers import ClusterProvider, is_scaffold
from .classes import SnapshotClasses
from .groups import Groups, rights_to_remove
from .objects import (
    API,
    CONTENT,
    RECORD,
    VOLUME_SNAPSHOT,
    Bound,
    bind,
    content_name,
    disk_of,
    group_of,
    handle_of,
    release,
    remove,
    restores_from,
)
from .placement import nodes_in, storage_class_for
from .scaffold import Scaffold, dropping_step
from .secrets import may_be_copied

# An object's annotations may take 256 kB in all.
_RECORD_BYTES = 64_000


class CsiProvider(ClusterProvider):
    name = "csi"
    snapshot_id_form = r"snapcontent-[\w.-]+"
    snapshots_claims = True
    snapshot_noun = "VolumeSnapshot"

    def __init__(self, client: Client, classes: SnapshotClasses, labels: Mapping[str, str], timeout: float) -> None:
        """`timeout` is how long the cluster's controllers get to answer."""
        self._client, self._classes, self._labels, self._timeout = client, classes, labels, timeout

    @property
    def is_installed(self) -> bool:
        return self._classes.is_served

    @property
    def denial(self) -> str:
        return self._classes.denial

    def locate(self, volume: Obj) -> DiskRef | None:
        return csi_ref(volume) if dig(volume, "spec", "csi") else None

    def disk_of(self, volume: Obj) -> Disk:
        return disk_of(volume)

    def is_set_up_for(self, ref: DiskRef) -> bool:
        return self._classes.has_any(ref.account)

    def why_no_snapshot(self, ref: DiskRef) -> str:
        return "" if self._classes.choose(ref.account) else self._classes.why_none(ref.account)

    def why_no_snapshot_now(self, claim: Obj | None, *, is_bound: bool) -> str:
        # The snapshot controller must be able to put its finalizer on the PVC.
        if is_terminating(claim):
            return "Kubernetes takes no VolumeSnapshot of a PVC that is Terminating."
        return "" if is_bound else "Kubernetes takes a VolumeSnapshot only of a Bound PVC."

    def why_no_disk_alone(self, snapshot: Snapshot) -> str:
        return f"Snapshot {snapshot.id} is a VolumeSnapshot. The playbook restore uses those."

    def check_restore(self, seen: View, volume: Obj) -> None:
        storage_class_for(seen, volume)

    def uids_of(self, snapshot: Snapshot) -> list[str]:
        return list(snapshot.settings["uids"])

    def taking(self, step: Step, namespace: str) -> Step:
        # The rights to a group are no need, since without them each disk gets a snapshot of its own.
        return self._letting_go_of_a_group(_with_rights_to_take(step, namespace), namespace)

    def deleting(self, step: Step, snapshot: Snapshot) -> Step:
        namespace = snapshot.settings["namespace"]
        if snapshot.settings["is_member"] and (kinds := self._classes.group_kinds):
            step = replace(step, needs=step.needs + rights_to_remove(kinds, namespace))
            step = self._letting_go_of_a_group(step, namespace)
        return _with_rights_to_remove(step, namespace)

    def _letting_go_of_a_group(self, step: Step, namespace: str) -> Step:
        if kinds := self._classes.group_kinds:
            going = deleting(Ref(kinds.snapshot, namespace, ""), Ref(kinds.content, "", ""))
            return replace(step, lets_go=step.lets_go + going)
        return step

    def restoring(self, step: Step, seen: View, request: RestoreRequest, target: Disk) -> Step:
        namespace = target.settings["claim"].partition("/")[0]
        return _with_rights_to_restore(step, namespace, copies_class=may_be_copied(seen, volume_of(request)))

    def steps_after_restore(self, volume: Ref) -> list[Step]:
        return [dropping_step(volume)]

    def resolve(self, ref: DiskRef) -> DiskRef:
        return ref

    def scope(self, ref: DiskRef) -> str:
        return "cluster"

    def check(self, refs: Sequence[DiskRef]) -> list[DiskCheck]:
        """Kubernetes cannot ask a driver for a disk, so none is ever missing."""
        named = {disk.ref: disk for disk in self.disks(refs[0])}
        return [
            DiskCheck(ref, "present", named[ref])
            if ref in named
            else DiskCheck(ref, "unknown", reason="No PV names it.")
            for ref in refs
        ]

    def disks(self, near: DiskRef) -> Iterator[Disk]:
        return map(disk_of, self._client.list(PV, keep=lambda volume: volume if "csi" in volume["spec"] else None))

    def snapshots_of(self, refs: Sequence[DiskRef]) -> list[Snapshot]:
        # In this order, a content that is made in between is not missed.
        snapshots, contents = self._client.list(VOLUME_SNAPSHOT), self._client.list(CONTENT)
        names = Counter((each["spec"]["driver"], handle_of(each)) for each in contents if handle_of(each))
        found = []
        for bound in bind(snapshots, [each for each in contents if not is_scaffold(Ref.of(CONTENT, each))]):
            is_shared = names[dig(bound.content, "spec", "driver"), handle_of(bound.content)] > 1
            held = "another VolumeSnapshotContent names it" if is_shared else ""
            found.append(replace(self._read(self._with_group(bound)), held=held))
        return found

    def own_snapshots(self, near: DiskRef) -> list[Snapshot]:
        return [snapshot for snapshot in self.snapshots_of([]) if snapshot.ours]

    def get_snapshot(self, snapshot_id: str, near: DiskRef) -> Snapshot | None:
        every = self.snapshots_of([])
        named = (each for each in every if each.settings["name"] == snapshot_id and each.source == near)
        return next((each for each in every if each.id == snapshot_id.lower()), None) or next(named, None)

    def refresh(self, snapshots: Sequence[Snapshot]) -> list[Snapshot | None]:
        found = (self._kept(self._get(snapshot)) for snapshot in snapshots)
        return [self._read(bound) if bound.snapshot or bound.content else None for bound in found]

    def create_snapshot(self, record: Record, key: str, extra_tags: Mapping[str, str], deadline: Deadline) -> Snapshot:
        namespace, _, claim = record.claim_name.partition("/")
        driver = record.disk.ref.account
        if not claim or not (snapshot_class := self._classes.choose(driver)):
            cause = self._classes.why_none(driver) if claim else "It has no PVC."
            raise CloudError(f"Disk {record.disk.ref} cannot get a VolumeSnapshot. {cause}")
        name = tags.resource_name(f"{claim}-{record.name}" if record.is_named else claim, key)
        metadata = {"namespace": namespace, "name": name, "labels": dict(self._labels)}
        manifest = {
            "apiVersion": API,
            "kind": VOLUME_SNAPSHOT.name,
            "metadata": {**metadata, "annotations": {RECORD: records.to_text(record, _RECORD_BYTES)}},
            "spec": {"volumeSnapshotClassName": snapshot_class, "source": {"persistentVolumeClaimName": claim}},
        }
        with suppress(AlreadyExists):
            return self._read(Bound(self._client.create(VOLUME_SNAPSHOT, manifest), None))
        made = self._client.get(ref := Ref(VOLUME_SNAPSHOT, namespace, name))
        if made is None or RECORD not in annotations_of(made):
            raise CloudError(f"The name of {ref} is taken. Run the same command again.")
        return self._read(Bound(made, self._client.get(Ref(CONTENT, "", content_name(made)))))

    def prepare_group(self, wanted: Sequence[NewSnapshot], deadline: Deadline) -> Callable[[], list[Snapshot]]:
        if self._groups is None:
            raise NotTogether("The cluster has no VolumeGroupSnapshot API.")
        group_class = self._classes.choose_for_group(wanted[0].record.disk.ref.account)
        take = self._groups.prepare([each.record for each in wanted], group_class, deadline)
        return lambda: [self._read(member) for member in take()]

    @cached_property
    def _groups(self) -> Groups | None:
        kinds = self._classes.group_kinds
        return Groups(self._client, kinds, self._labels, self._timeout) if kinds else None

    def withdraw(self, snapshot: Snapshot) -> bool:
        """The controller would go on trying, hold the PVC meanwhile, and might succeed hours later under this name."""
        bound = self._get(snapshot)
        if bound.snapshot is None or is_terminating(bound.snapshot) or self._read(bound).state != "failed":
            return False
        if bound.group_uid:
            return False  # A member is not tried again, and goes only with its group.
        remove(self._client, self._kept(bound), "Retain", lambda ref: None)
        return True

    def delete_snapshot(self, snapshot: Snapshot, deadline: Deadline) -> bool:
        bound, patience = self._get(snapshot), Deadline(self._timeout)

        def wait(ref: Ref) -> None:
            while self._client.get_same(ref):
                patience.pause(f"{ref} to go (`kubectl describe` gives the cause)")

        if bound.snapshot:
            claims = self._client.list(PVC, namespace_of(bound.snapshot))
            if user := next((each for each in claims if restores_from(each) == name_of(bound.snapshot)), None):
                raise CloudError(f"{Ref.of(PVC, user)} waits to be filled from it, so it was not deleted.")
        if bound.content and bound.group_uid:
            self._leave_group(bound, bound.content, wait)
        remove(self._client, self._get(snapshot) if bound.group_uid else bound, "Delete", wait)
        return bool(bound.snapshot or bound.content)

    def _leave_group(self, member: Bound, content: Obj, wait: Callable[[Ref], object]) -> None:
        """Give a member up. The last one erases the group, before its own content goes, so that a kill leaks none."""
        if self._groups is None:
            raise CloudError("It is a member of a group, and the cluster no longer has the VolumeGroupSnapshot API.")
        if member.snapshot:
            # The controller lets no member's VolumeSnapshot go while their group is there.
            if group := self._groups.find(namespace_of(member.snapshot), group_of(member.snapshot).get("name", "-")):
                self._groups.dissolve(group, wait)
            wait(Ref.of(VOLUME_SNAPSHOT, member.snapshot))
        self._groups.erase_if_unused(release(self._client, content, "Delete"), member.group_uid, wait)

    def original(self, request: RestoreRequest) -> Disk:
        snapshot, volume = request.snapshot, volume_of(request)
        if not dig(volume, "spec", "csi") or csi_ref(volume).account != snapshot.source.account:
            raise BadInput(
                f"Snapshot {snapshot.id} can be restored only for a PV of the driver {snapshot.source.account}."
            )
        claim = reserved_for(volume) or Ref(PVC, snapshot.settings["namespace"], "")
        recorded = snapshot.record.claim if snapshot.record else None
        settings = {"volume": volume, "claim": f"{claim.namespace}/{claim.name}", "recorded_claim": recorded}
        return replace(disk_of(volume), settings=settings, origin=snapshot.id)

    def target(self, snapshot: Snapshot, like: Disk, zone: str, group: str) -> Disk:
        if zone:
            nodes_in(View(self._client), zone)
        return replace(like, zones=tuple(split_list(zone)), size_gib=max(like.size_gib, snapshot.size_gib))

    def find_restored(self, target: Disk, key: str) -> Disk | None:
        return Scaffold(self._client, self._labels, target, key).finished_disk()

    def create_disk(self, snapshot: Snapshot, target: Disk, key: str, deadline: Deadline) -> Disk:
        content = self._get(snapshot).content
        if content is None or is_terminating(content):
            raise NotFound(f"Snapshot {snapshot.id} has been deleted.")
        return Scaffold(self._client, self._labels, target, key).make_disk(content, deadline)

    def _read(self, bound: Bound) -> Snapshot:
        return bound.as_snapshot(self._client.now(), self._timeout)

    def _get(self, snapshot: Snapshot) -> Bound:
        place = snapshot.settings
        named = self._client.get(Ref(VOLUME_SNAPSHOT, place["namespace"], place["name"]))
        content = self._client.get(Ref(CONTENT, "", snapshot.id))
        return self._with_group(Bound(named if uid_of(named) in place["uids"] else None, content))

    def _with_group(self, bound: Bound) -> Bound:
        """Add the VolumeGroupSnapshot, which has the record of a member that is not kept yet."""
        owner = group_of(bound.snapshot)
        if bound.snapshot and not bound.is_kept and owner.get("name", "").startswith("lifeboat-") and self._groups:
            with suppress(Forbidden):
                group = self._groups.find(namespace_of(bound.snapshot), owner["name"])
                return replace(bound, group=group if uid_of(group) == owner["uid"] else None)
        return bound

    def _kept(self, bound: Bound) -> Bound:
        """At every look, since the sidecar replaces all of a content's annotations when it adds one of its own."""
        if bound.is_loose and bound.group and self._groups:
            self._groups.secure(bound.group)
        return bound.kept(self._client, self._labels)


def _with_rights_to_take(step: Step, namespace: str) -> Step:
    """Add what a step needs to take a VolumeSnapshot, and to withdraw one that has failed."""
    step = _with_rights_to_remove(step, namespace)
    return replace(step, needs=step.needs + may("create", VOLUME_SNAPSHOT, namespace))


def _with_rights_to_remove(step: Step, namespace: str) -> Step:
    needs = may("get delete", VOLUME_SNAPSHOT, namespace) + may("get patch delete", CONTENT)
    going = deleting(Ref(VOLUME_SNAPSHOT, namespace, ""), Ref(CONTENT, "", ""))
    going += (LetGo("policy", Ref(CONTENT, "", "")),)
    return replace(step, needs=step.needs + needs, lets_go=step.lets_go + going)


def _with_rights_to_restore(step: Step, namespace: str, *, copies_class: bool) -> Step:
    step = _with_rights_to_take(step, namespace)
    step = replace(step, lets_go=step.lets_go + deleting(Ref(STORAGE_CLASS, "", "")))
    if copies_class:
        step = replace(step, needs=step.needs + may("create delete", STORAGE_CLASS))
    needs = may("create", CONTENT) + may("get create patch delete", PVC, namespace) + may("get list patch", PV)
    needs += may("list", EVENT, namespace) + may("list", POD, namespace)
    needs += may("get list", STORAGE_CLASS) + may("list", NODE) + may("list", CSI_NODE)
    return replace(step, needs=step.needs + needs, lets_go=step.lets_go + deleting(Ref(PVC, namespace, "")))
