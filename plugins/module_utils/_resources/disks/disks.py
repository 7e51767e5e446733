"""What a planner may know of the clouds: each disk and its snapshots are read once a run, in batches."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

from ..._cloud.clouds import Clouds, anywhere, unwrap
from ..._cloud.errors import HandleError, MalformedHandle, NoSingleDisk
from ..._cloud.handles import DRIVERS, locate, same_disk
from ..._cloud.model import Cloud, Disk, DiskCheck, DiskRef, Snapshot
from ..._engine.run import Run
from ..._errors import BadInput, LifeboatError
from ..._kube.kinds import PV, Kind
from ..._kube.objects import Obj, Ref, dig, name_of
from ..._options import CloudOptions
from ..volumes.pairs import reserved_for
from .csi.classes import SnapshotClasses
from .csi.provider import CsiProvider
from .files.provider import FileCopies
from .home import HomeCluster
from .providers import ClusterProvider, InPlaceProvider, ProviderTraits

# So that a report can name a disk or a snapshot that no Kubernetes object stands for.
DISK = Kind("lifeboat.k8s/v1", "Disk", "disks", False)
SNAPSHOT = Kind("lifeboat.k8s/v1", "Snapshot", "snapshots", False)
# The clouds that could not be read, so that the others can go on.
Unread: TypeAlias = dict[Cloud, LifeboatError]


@dataclass(frozen=True)
class DiskState:
    """`other`: no single cloud disk, so nothing to check or snapshot. `unknown` includes a handle that is unusable."""

    target: Ref
    status: Literal["present", "missing", "unknown", "other"]
    ref: DiskRef | None = None
    disk: Disk | None = None
    reason: str = ""
    volume: Obj | None = None


class Disks:
    def __init__(self, run: Run, options: CloudOptions, *, may_stop_pods: bool = False) -> None:
        """With `may_stop_pods`, the disks get snapshots too that can have one only while no pod uses them."""
        timeout = options.snapshot_timeout
        if timeout < 1:
            raise BadInput(f"lifeboat_snapshot_timeout is {timeout}; it must be at least 1 second.")
        self.seen = run.observe()
        self.takes_snapshots = options.snapshot is not False
        self._asks_clouds = options.cloud
        self.home = HomeCluster(self.seen, run.cluster, self._present)
        self.class_name = options.snapshot_class.strip()
        self.classes = SnapshotClasses(self.seen if run.cluster else None, self.class_name)
        self._is_cloud_off = bool(self.class_name) and not options.cloud
        # A PV that no cloud is asked about goes to the first of these that can serve it.
        in_cluster: list[ClusterProvider] = [
            CsiProvider(run.client, self.classes, run.journal.home.labels, run.settings.timeout),
            FileCopies(run.context, options.copy_image, timeout, takes_copies=may_stop_pods),
        ]
        self._in_cluster = {provider.name: provider for provider in in_cluster}
        self.clouds = Clouds(
            options.aws,
            options.gcp,
            options.azure,
            concurrency=run.settings.concurrency,
            timeout=timeout,
            given_tags=options.tags,
            cluster=self.home,
            providers=self._in_cluster,
        )
        self.cluster = run.cluster.get("uid", "")
        self._project = (options.gcp or {}).get("project")
        self._checks: dict[DiskRef, DiskCheck] = {}
        self._snapshots: dict[DiskRef, list[Snapshot] | LifeboatError] = {}
        self._own: dict[tuple[Cloud, str], list[Snapshot] | LifeboatError] = {}

    @staticmethod
    def are_wanted(options: CloudOptions) -> bool:
        """With the clouds off, a class that is named still gives VolumeSnapshots."""
        return bool(options.cloud or options.snapshot_class.strip())

    def traits(self, cloud: Cloud) -> ProviderTraits:
        """Return what the provider of this name can do, and what it adds to a plan."""
        return self._in_cluster.get(cloud) or ProviderTraits()

    def in_place(self, cloud: Cloud) -> InPlaceProvider | None:
        """Return the provider of this name, if it restores a snapshot onto the PV's own disk."""
        provider = self._in_cluster.get(cloud)
        return provider if isinstance(provider, InPlaceProvider) else None

    def places_of_replaced_data(self) -> list[DiskRef]:
        """Return where the snapshots may be that go with a checkpoint although it does not list them."""
        return [anywhere(name) for name, each in self._in_cluster.items() if self.in_place(name) and each.is_installed]

    def cluster_disks(self, volume: Obj) -> list[tuple[ClusterProvider, DiskRef]]:
        """Return each provider in the cluster that knows this kind of PV, with its name for the PV's disk."""
        return [(provider, ref) for provider in self._in_cluster.values() if (ref := provider.locate(volume))]

    def is_on(self, volume: Obj, disk: DiskRef) -> bool:
        """Tell whether the PV names this disk. Raises HandleError."""
        provider = self._in_cluster.get(disk.cloud)
        own = (provider.locate(volume) if provider else None) or self.locate(volume)
        return own is not None and same_disk(own, disk)

    def point_at(self, volume: Obj, disk: Disk) -> Obj:
        """Return a copy of the PV that names this disk."""
        return self.traits(disk.ref.cloud).point_at(volume, disk)

    def may_ask(self, cloud: Cloud) -> bool:
        """A user who leaves a cloud's disks to their driver may have no credentials, so some must be set."""
        is_left = DRIVERS.get(self.classes.named_driver) == cloud
        return self._asks_clouds and (not is_left or bool(self.clouds.options(cloud)))

    def forget(self) -> None:
        """Before planning another round, once steps have made disks or snapshots."""
        for cache in (self._checks, self._snapshots, self._own):
            cache.clear()

    def locate(self, volume: Obj) -> DiskRef | None:
        """The volume's disk, with the region or account that only the cluster knows. Raises HandleError."""
        ref = None if self._is_left_to_its_driver(volume) else locate(volume)
        return ref and self.completed(ref)

    def _is_left_to_its_driver(self, volume: Obj) -> bool:
        driver = dig(volume, "spec", "csi", "driver")
        return self._is_cloud_off or (driver is not None and driver == self.classes.named_driver)

    def located(self, volumes: Iterable[Obj]) -> dict[str, DiskRef]:
        """By volume name, leaving out the volumes that name no usable cloud disk."""
        found = {}
        for volume in volumes:
            try:
                if ref := self.locate(volume):
                    found[name_of(volume)] = ref
            except HandleError:
                continue
        return found

    def states(self, volumes: Iterable[Obj]) -> dict[str, DiskState]:
        """By volume name. Ask for all volumes at once: they are checked together."""
        volumes = list(volumes)
        refs = self.located(volumes)
        if fresh := [ref for ref in refs.values() if ref not in self._checks]:
            self._checks |= self.clouds.check(fresh, lambda: self._witnesses)
        return {name_of(volume): self._state(volume) for volume in volumes}

    def is_missing_now(self, ref: DiskRef) -> bool:
        """Ask the cloud again. A disk that cannot be checked is not missing."""
        return self.clouds.check([ref], lambda: self._witnesses)[ref].status == "missing"

    def sources(self, volumes: Iterable[Obj]) -> dict[str, DiskState]:
        """Like `states`, but with the disks of the cluster's providers. Those are taken on trust, for snapshots."""
        return {name: self._as_source(state) for name, state in self.states(volumes).items()}

    def to_restore(self, volume: Obj) -> DiskState:
        """Like `sources`, but a PV that neither has nor could have a snapshot is no disk to restore."""
        state = self.states([volume])[name_of(volume)]
        if state.status != "other":
            return state
        for provider, _ in self.cluster_disks(volume):
            if provider.denial:
                return replace(state, status="unknown", reason=provider.denial)
        source = self._as_source(state)
        if source.ref is None:
            return source
        why_none = self.traits(source.ref.cloud).why_no_snapshot(source.ref)
        if not why_none:
            return source
        claim = reserved_for(volume)
        recorded = {snapshot.record.claim_name for snapshot in self.own_snapshots([source.ref]) if snapshot.record}
        if (claim and claim.full_name in recorded) or self.snapshots([source.ref])[source.ref]:
            return source
        return replace(state, reason=f"It has no {self.traits(source.ref.cloud).snapshot_noun}. {why_none}")

    def _as_source(self, state: DiskState) -> DiskState:
        volume = state.volume
        if state.status != "other" or volume is None:
            return state
        for provider, ref in self.cluster_disks(volume):
            if provider.is_installed and not provider.denial:
                return DiskState(state.target, "present", ref, provider.disk_of(volume), volume=volume)
            state = replace(state, reason=provider.why_no_snapshot(ref))
        return state

    def named(self, refs: Iterable[DiskRef]) -> list[DiskState]:
        """For disks that the user gave by ID."""
        checks = self.clouds.check(refs)
        return [DiskState(Ref(DISK, "", c.ref.id), c.status, c.ref, c.disk, c.reason) for c in checks.values()]

    def snapshots(self, refs: Iterable[DiskRef | None]) -> dict[DiskRef, list[Snapshot] | LifeboatError]:
        """For each `DiskState.ref`: its snapshots, newest first, whoever made them. Ask for all at once."""
        wanted = [ref for ref in refs if ref]
        self._snapshots |= self.clouds.snapshots_of(ref for ref in wanted if ref not in self._snapshots)
        return {ref: self._snapshots[ref] for ref in wanted}

    def own_snapshots(self, near: Iterable[DiskRef] = (), unread: Unread | None = None) -> list[Snapshot]:
        """Ours beside these disks; with none, beside the cluster's disks and wherever the options point.

        A cloud that cannot be read raises, unless there is `unread` to note it in.
        """
        places = list(near) or self._places()
        found: dict[str, Snapshot] = {}
        for place in places or self.clouds.places(None):
            try:
                if place.cloud not in (unread or ()):
                    found |= {snapshot.id.lower(): snapshot for snapshot in self._own_in(place)}
            except LifeboatError as error:
                if unread is None:
                    raise
                unread[place.cloud] = error
        return list(found.values())

    def _own_in(self, place: DiskRef) -> list[Snapshot]:
        provider = self.clouds.provider(place.cloud)
        key = (place.cloud, provider.scope(provider.resolve(place)))
        if key not in self._own:
            self._own[key] = self.clouds.each(self.clouds.own_snapshots, [place])[0]
        return unwrap(self._own[key])

    def _places(self) -> list[DiskRef]:
        clouds = []
        if not self.classes.named_driver:
            clouds = [*self._witnesses, *map(anywhere, self.clouds.configured())]
        places = list(clouds)
        for provider in self._in_cluster.values():
            if provider.is_installed and not (provider.denial and clouds):
                places.append(anywhere(provider.name))
        return places

    def _state(self, volume: Obj) -> DiskState:
        target = Ref.of(PV, volume)
        try:
            ref = self.locate(volume)
        except HandleError as error:
            reason = str(error).removeprefix(f"Volume {target.name}: ")
            if isinstance(error, MalformedHandle) and error.guess:
                guess = self.completed(error.guess)
                if found := self.clouds.check([guess])[guess].disk:
                    reason += f" It exists, and its whole handle is {found.ref}."
            status: Literal["other", "unknown"] = "other" if isinstance(error, NoSingleDisk) else "unknown"
            return DiskState(target, status, reason=reason[0].upper() + reason[1:], volume=volume)
        if ref is None:
            reason = "It is not an EBS, Compute Engine or Azure disk."
            if self._is_left_to_its_driver(volume):
                reason = "No cloud is asked about it, as lifeboat_snapshot_class is set."
            return DiskState(target, "other", reason=reason, volume=volume)
        check = self._checks[ref]
        return DiskState(target, check.status, check.ref, check.disk, check.reason, volume)

    @cached_property
    def _witnesses(self) -> list[DiskRef]:
        return list(self.located(self.seen.list(PV)).values())

    def _present(self, volumes: list[Obj]) -> list[Disk]:
        return [state.disk for state in self.states(volumes).values() if state.disk]

    def completed(self, ref: DiskRef) -> DiskRef:
        """With the region or account that only the cluster knows."""
        if ref.cloud == "aws" and not (ref.region and ref.account):
            place = self.home.place("aws")
            return replace(ref, region=ref.region or place.region, account=ref.account or place.account)
        if ref.cloud == "gcp" and not ref.account and not self._project:
            return replace(ref, account=self.home.place("gcp").account)
        return ref
