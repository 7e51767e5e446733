"""The one way in to the clouds: many disks at once, by the same rules on each.

A method that takes many things gives each its own result or its own error, so one failure does not stop the rest.
"""

from __future__ import annotations

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal, Protocol, TypeVar

from .._claim_ref import claim_ref_of
from .._errors import BadInput, LifeboatError, TimedOut
from . import choice, marks, record, tags
from .disk_types import type_of
from .errors import CloudError, NotFound, SnapshotFailed
from .handles import same_disk
from .model import (
    GENERATED_NAME,
    Cloud,
    Destination,
    Disk,
    DiskCheck,
    DiskRef,
    Manifest,
    NewSnapshot,
    RestoreRequest,
    Snapshot,
    SnapshotRequest,
)
from .options import resolve
from .original import original, volume_of
from .patience import Deadline
from .provider import Provider
from .registry import configured_clouds, make_provider
from .verdict import settle

T = TypeVar("T")
R = TypeVar("R")
Options = Mapping[str, Any]
Until = Literal["captured", "ready"]
Progress = Callable[[str], None]
_SNAPSHOT_IDS: dict[Cloud, str] = {
    "aws": r"(arn:aws\S+/)?snap-[0-9a-f]{8}([0-9a-f]{9})?",
    "gcp": r"(\S*/)?projects/[\w.:-]+/global/snapshots/[a-z0-9-]+",
    "azure": r"/subscriptions/[\w-]+/resourceGroups/[\w.()-]+/providers/Microsoft\.Compute/snapshots/[\w.-]+",
}


def anywhere(cloud: Cloud) -> DiskRef:
    """For `near`, when no disk is known: the region, project or subscription of the options."""
    return DiskRef(cloud, "")


class Cluster(Protocol):
    """The cluster that the disks are for. It is asked only when its answer matters."""

    def region(self) -> str: ...

    def destination(self, volume: Manifest) -> Destination: ...


class Clouds:
    """Thread safe, and cheap to make: a cloud's SDK is imported when its first disk turns up."""

    def __init__(
        self,
        aws: Options | None = None,
        gcp: Options | None = None,
        azure: Options | None = None,
        *,
        concurrency: int = 16,
        timeout: float = 3600,
        given_tags: Mapping[object, object] | None = None,
        cluster: Cluster | None = None,
        providers: Mapping[Cloud, Provider] | None = None,
    ) -> None:
        """`providers` are those that need more than options, as VolumeSnapshots need the cluster."""
        self._options: dict[Cloud, Options] = {"aws": aws or {}, "gcp": gcp or {}, "azure": azure or {}}
        self._concurrency = max(1, concurrency)
        self._timeout = timeout
        self._tags = tags.parse_given(given_tags)
        self._cluster = cluster
        self._providers: dict[Cloud, Provider] = dict(providers or {})
        self._id_forms = _SNAPSHOT_IDS | {name: each.snapshot_id_form for name, each in self._providers.items()}
        self._lock = threading.Lock()

    def cloud_of_snapshot_id(self, text: str) -> Cloud | None:
        """Name the provider whose snapshots have IDs of this form. None if the text is no ID."""
        for cloud, form in self._id_forms.items():
            if form and re.fullmatch(form, text.strip(), re.I):
                return cloud
        return None

    def provider(self, cloud: Cloud) -> Provider:
        with self._lock:
            if cloud not in self._providers:
                # An Azure ID does not say which national cloud it is in. The nodes' region does.
                hint = {"node_region": self._cluster.region()} if cloud == "azure" and self._cluster else {}
                self._providers[cloud] = make_provider(cloud, {**self._options[cloud], **hint})
            return self._providers[cloud]

    def options(self, cloud: Cloud) -> Options:
        return resolve(cloud, self._options[cloud])

    def configured(self) -> list[Cloud]:
        """The clouds whose options or variables say where to look when no volume does."""
        return configured_clouds(self._options)

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> list[R | LifeboatError]:
        """`work` on every item, concurrently; the results or errors in order."""

        def guarded(item: T) -> R | LifeboatError:
            try:
                return work(item)
            except LifeboatError as error:
                return error

        with ThreadPoolExecutor(self._concurrency) as pool:
            return list(pool.map(guarded, items))

    def check_access(self, refs: Iterable[DiskRef]) -> None:
        """Raise unless the SDK is there and the credentials can read disks and snapshots wherever `refs` are."""

        def probe(provider: Provider, batch: list[DiskRef]) -> list[None]:
            provider.check(batch[:1])
            provider.snapshots_of(batch[:1])
            return [None] * len(batch)

        for error in self._in_batches(refs, probe).values():
            if error:
                raise error

    def check(
        self, refs: Iterable[DiskRef], witnesses: Callable[[], Iterable[DiskRef]] = tuple
    ) -> dict[DiskRef, DiskCheck]:
        """Never raises. `witnesses` gives the cluster's other disks: finding one shows that the account is right."""
        return settle(self._look, self._left_a_trace, list(refs), witnesses)

    def _look(self, refs: Sequence[DiskRef]) -> dict[DiskRef, DiskCheck]:
        return {
            ref: DiskCheck(ref, "unknown", reason=str(found)) if isinstance(found, LifeboatError) else found
            for ref, found in self._in_batches(refs, lambda provider, batch: provider.check(batch)).items()
        }

    def _left_a_trace(self, refs: Sequence[DiskRef]) -> set[DiskRef]:
        traced = {ref for ref, found in self.snapshots_of(refs).items() if isinstance(found, list) and found}
        rest = [ref for ref in refs if ref not in traced]
        return traced | {
            ref for ref, held in zip(rest, self.each(self.in_recycle_bin, rest), strict=True) if held is True
        }

    def snapshots_of(self, refs: Iterable[DiskRef]) -> dict[DiskRef, list[Snapshot] | LifeboatError]:
        """Each disk's snapshots, newest first, whoever made them. The disk itself may be gone."""

        def listed(provider: Provider, batch: list[DiskRef]) -> list[list[Snapshot]]:
            by_name = defaultdict(list)
            for snapshot in choice.newest_first(provider.snapshots_of(batch)):
                by_name[snapshot.source.name.lower()].append(snapshot)
            return [[s for s in by_name[ref.name.lower()] if same_disk(s.source, ref)] for ref in batch]

        return self._in_batches(refs, listed)

    def disks(self, near: DiskRef) -> Iterator[Disk]:
        """Every usable disk in the region, project or subscription of `near`, page by page."""
        provider = self.provider(near.cloud)
        return provider.disks(provider.resolve(near))

    def own_snapshots(self, near: DiskRef) -> list[Snapshot]:
        """All of ours in the region, project or subscription of `near`, newest first."""
        provider = self.provider(near.cloud)
        return choice.newest_first(provider.own_snapshots(provider.resolve(near)))

    def find(self, text: str, near: DiskRef | None = None) -> list[Snapshot]:
        """By the cloud's ID, our name or the cloud's name, newest first. They may be of any disk: see `source`."""
        if cloud := self.cloud_of_snapshot_id(text):
            found = self.provider(cloud).get_snapshot(
                text.strip(), near if near and near.cloud == cloud else anywhere(cloud)
            )
            return [found] if found else []
        matches: list[Snapshot] = []
        for place in self.places(near):
            ours = [snapshot for snapshot in self.own_snapshots(place) if choice.is_called(snapshot, text)]
            matches += ours or filter(None, [self.provider(place.cloud).get_snapshot(text.strip(), place)])
        return choice.newest_first(matches)

    def find_for_claim(self, namespace: str, name: str, near: DiskRef | None = None) -> list[Snapshot]:
        """Ours of that claim, newest first. Clusters may share a claim's name: see `record.cluster`."""
        ours = (snapshot for place in self.places(near) for snapshot in self.own_snapshots(place))
        return choice.newest_first(s for s in ours if s.record and s.record.claim_name == f"{namespace}/{name}")

    def places(self, near: DiskRef | None) -> list[DiskRef]:
        places = [near] if near else [anywhere(cloud) for cloud in self.configured()]
        if not places:
            raise BadInput(
                "No volume says where to look for snapshots. Set the aws option's region, "
                "the gcp option's project or the azure option's subscription_id."
            )
        return places

    def snapshot(self, request: SnapshotRequest, known: Sequence[Snapshot] | None = None) -> tuple[Snapshot, bool]:
        """The snapshot, and whether this call started it. `known`, from `snapshots_of`, saves a list call."""
        tags.clean_name(request.name)
        if known is None:
            known = unwrap(self.snapshots_of([request.disk.ref])[request.disk.ref])
        if found := choice.reusable(request, known):
            return found, False
        return self.start(self.prepare(request, known)), True

    def prepare(self, request: SnapshotRequest, known: Sequence[Snapshot]) -> NewSnapshot:
        """Work out all that a new snapshot needs. `known` are the disk's snapshots."""
        disk, name = request.disk, tags.clean_name(request.name)
        # Two runs that see the same snapshots derive the same key, and a failed snapshot is stepped over.
        earlier = sorted(snapshot.id.lower() for snapshot in known if snapshot.ours)
        key = tags.digest(disk.uid, request.token, name.casefold(), *earlier)
        stored = record.build(request, name or datetime.now(UTC).strftime(GENERATED_NAME))
        return NewSnapshot(stored, key, tags.for_snapshot(disk.ref.cloud, disk.tags, self._tags))

    def start(self, new: NewSnapshot) -> Snapshot:
        provider = self.provider(new.record.disk.ref.cloud)
        return _alive(provider.create_snapshot(new.record, new.key, new.extra_tags, Deadline(self._timeout)))

    def prepare_group(self, wanted: Sequence[NewSnapshot]) -> Callable[[], list[Snapshot]]:
        """Return what takes these disks, all of one provider and account, at one instant. Both raise if it cannot."""
        return self.provider(wanted[0].record.disk.ref.cloud).prepare_group(wanted, Deadline(self._timeout))

    def wait(
        self,
        snapshots: Sequence[Snapshot],
        until: Until,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> list[Snapshot | LifeboatError]:
        """Wait until the content is fixed (`captured`) or can be restored (`ready`)."""
        deadline = Deadline(self._timeout if timeout is None else timeout)
        results: list[Snapshot | LifeboatError] = list(snapshots)
        unfinished = ("pending",) if until == "captured" else ("pending", "captured")
        shown = ""
        while waiting := {
            n: s for n, s in enumerate(results) if isinstance(s, Snapshot) and (s.state in unfinished or s.loose)
        }:
            line = ", ".join(
                f"{s.id} {s.state if s.percent is None else f'{s.percent}%'}" for s in list(waiting.values())[:3]
            )
            line = f"Waiting for {len(waiting)} of {len(results)} snapshots: {line}"
            if progress and line != shown:
                progress(shown := line)
            try:
                deadline.pause("this snapshot")
            except TimedOut as error:
                for n, late in waiting.items():
                    cause = late.detail and f": {late.detail}"
                    results[n] = TimedOut(f"Snapshot {late.id} of disk {late.source} is not complete{cause}. {error}")
                break
            for n, fresh in self._refresh(waiting).items():
                results[n] = fresh
        return [_failure(s) if isinstance(s, Snapshot) and s.state == "failed" else s for s in results]

    def _refresh(self, waiting: Mapping[int, Snapshot]) -> dict[int, Snapshot | LifeboatError]:
        batches = defaultdict(list)
        for n, snapshot in waiting.items():
            # Only AWS reads many snapshots by ID in one call.
            batches[snapshot.region if snapshot.cloud == "aws" else n].append(n)
        answers = self.each(
            lambda ns: self.provider(waiting[ns[0]].cloud).refresh([waiting[n] for n in ns]), batches.values()
        )
        results: dict[int, Snapshot | LifeboatError] = {}
        for numbers, answer in zip(batches.values(), answers, strict=True):
            for position, n in enumerate(numbers):
                gone = (
                    f"Snapshot {waiting[n].id} of disk {waiting[n].source} failed or was deleted before it completed."
                )
                results[n] = answer if isinstance(answer, LifeboatError) else answer[position] or SnapshotFailed(gone)
        return results

    def tidy(self, snapshots: Iterable[Snapshot]) -> bool:
        """Finish what a run that was killed left of these: secure the loose, withdraw the failed. True if it did."""
        changed = False
        for snapshot in snapshots:
            provider = self.provider(snapshot.cloud)
            if snapshot.loose:
                [fresh] = provider.refresh([snapshot])
                changed |= not (fresh and fresh.remarks)
            elif snapshot.ours and snapshot.state == "failed":
                changed |= provider.withdraw(snapshot)
        return changed

    def delete(self, snapshot: Snapshot) -> bool:
        """False if it was gone already. Refuses a snapshot that is not ours."""
        if not snapshot.ours:
            raise CloudError(f"Snapshot {snapshot.id} was not made by lifeboat.k8s. Delete it with the cloud's tools.")
        return self.provider(snapshot.cloud).delete_snapshot(snapshot, Deadline(self._timeout))

    def restore_target(self, request: RestoreRequest) -> Disk:
        """The disk that `restore` would make, but for its name and uid. Raises what can be known beforehand."""
        snapshot = _alive(request.snapshot)
        if snapshot.state == "archived":
            raise CloudError(f"Snapshot {snapshot.id} is archived. Bring it back with aws ec2 restore-snapshot-tier.")
        if request.group and snapshot.cloud != "azure":
            raise BadInput(f"Snapshot {snapshot.id} is not on Azure, so its disk cannot go into a resource group.")
        cloud, volume = snapshot.cloud, volume_of(request)
        provider, place = self.provider(cloud), (request.zone.strip().lower(), request.group.strip())
        if own := provider.original(request):
            return provider.target(snapshot, own, *place)
        destination = self._cluster.destination(volume) if self._cluster and not request.like else Destination()
        like = original(request, destination, self.options(cloud))
        target = provider.target(snapshot, like, *place)
        if not (snapshot.record or request.like):
            target = target.remarking(
                f"Snapshot {snapshot.id} records no disk type or performance, so the disk is of type "
                f"{type_of(target)}. The {cloud} option's disk_type chooses another."
            )
        given = tags.for_cloud(cloud, self._tags)
        given |= _corrected_marks(replace(target, tags=tags.foreign(target.tags)), volume, snapshot)
        return replace(target, tags=tags.overlaid(cloud, target.tags, given, tags.MOST_TAGS[cloud] - 1))

    def find_restored(self, request: RestoreRequest) -> Disk | None:
        """The usable disk that an earlier `restore` of this request made. Writes nothing."""
        target = self.restore_target(request)
        found = self.provider(target.ref.cloud).find_restored(target, _restore_key(request, target))
        return found and found.remarking(*target.remarks)

    def restore(self, request: RestoreRequest, timeout: float | None = None, progress: Progress | None = None) -> Disk:
        """Wait for the snapshot, make the disk unless this token has made it, and return it once it is usable."""
        deadline = Deadline(self._timeout if timeout is None else timeout, progress)
        snapshot, target = request.snapshot, self.restore_target(request)  # so that a refusal comes before the wait
        if not (snapshot.instant and target.size_gib <= snapshot.size_gib):
            snapshot = unwrap(self.wait([snapshot], "ready", deadline.seconds, progress)[0])
            # A Google snapshot tells its size only once it is complete.
            target = self.restore_target(replace(request, snapshot=snapshot))
        disk = self.provider(snapshot.cloud).create_disk(snapshot, target, _restore_key(request, target), deadline)
        return disk.remarking(*target.remarks)

    def mark(self, disk: Disk, namespace: str, name: str, *, is_retired: bool = False) -> None:
        """Mark the disk as this PVC's present one, or as one that it has left."""
        added = marks.tags_for(disk.ref.cloud, namespace, name, datetime.now(UTC), is_retired=is_retired)
        self.provider(disk.ref.cloud).add_tags(disk, added, Deadline(self._timeout))

    def in_recycle_bin(self, ref: DiskRef) -> bool:
        provider = self.provider(ref.cloud)
        return provider.in_recycle_bin(provider.resolve(ref))

    def undelete(self, ref: DiskRef) -> Disk:
        """Take a disk out of the Recycle Bin, under its old ID. Safe to repeat."""
        provider = self.provider(ref.cloud)
        return provider.undelete(provider.resolve(ref), Deadline(self._timeout))

    def disk(self, ref: DiskRef) -> Disk:
        """One disk that has to be there."""
        found = self.check([ref])[ref]
        if found.disk is None:
            raise (NotFound if found.status == "missing" else CloudError)(f"Disk {ref}: {found.reason}")
        return found.disk

    def _in_batches(
        self, refs: Iterable[DiskRef], work: Callable[[Provider, list[DiskRef]], Sequence[R]]
    ) -> dict[DiskRef, R | LifeboatError]:
        results: dict[DiskRef, R | LifeboatError] = {}
        batches: dict[tuple[Cloud, str], dict[DiskRef, DiskRef]] = defaultdict(dict)
        broken: dict[Cloud, LifeboatError] = {}
        for ref in refs:
            try:
                provider = broken.get(ref.cloud) or self.provider(ref.cloud)
            except LifeboatError as error:
                provider = broken[ref.cloud] = error
            try:
                resolved = unwrap(provider).resolve(ref)
                batches[ref.cloud, unwrap(provider).scope(resolved)][ref] = resolved
            except LifeboatError as error:
                results[ref] = error
        answers = self.each(lambda key: work(self.provider(key[0]), list(batches[key].values())), batches)
        for batch, answer in zip(batches.values(), answers, strict=True):
            for position, ref in enumerate(batch):
                results[ref] = answer if isinstance(answer, LifeboatError) else answer[position]
        return results


def unwrap(result: T | LifeboatError) -> T:
    """One result of a batch: raises it if it is an error."""
    if isinstance(result, LifeboatError):
        raise result
    return result


def _corrected_marks(copy: Disk, volume: Manifest, snapshot: Snapshot) -> dict[str, str]:
    """Our tags for a new disk, if the driver's marks that it inherits are of another PVC than the volume's."""
    claim = claim_ref_of(volume)
    namespace, name = claim.get("namespace"), claim.get("name")
    if namespace and name and marks.marks_of(copy).contradict(namespace, name):
        # Not the present time: a request that is sent again must be the same.
        return marks.tags_for(copy.ref.cloud, namespace, name, snapshot.created)
    return {}


def _failure(snapshot: Snapshot) -> SnapshotFailed:
    cause = snapshot.detail or "the cloud gave no reason"
    return SnapshotFailed(f"Snapshot {snapshot.id} of disk {snapshot.source} failed: {cause}. Take another.")


def _alive(snapshot: Snapshot) -> Snapshot:
    if snapshot.state == "failed":
        raise _failure(snapshot)
    return snapshot


def _restore_key(request: RestoreRequest, target: Disk) -> str:
    place = replace(target.ref, name="")
    return tags.digest(request.snapshot.id.lower(), request.token, place.id.lower(), *sorted(target.zones))
