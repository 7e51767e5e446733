"""Remove the checkpoints of a teardown that has erased all data of their time, so that no copies of Secrets pile up."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from dataclasses import replace

from ..._cloud.clouds import unwrap
from ..._cloud.handles import cloud_of
from ..._engine.context import Context
from ..._engine.letting_go import deleting
from ..._engine.observation import Observation
from ..._engine.plan import Outcome, Step
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden, NotFound
from ..._kube.kinds import CONFIG_MAP, NAMESPACE, POD, PV, SECRET
from ..._kube.objects import Obj, Ref, dig, name_of
from ..._manifests.helm import release_recorded_in
from ..._procedures.checkpoints.remove import drop_unused_step, remove_step
from ..._procedures.checkpoints.write import Draft, Writer
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.object_set import Member
from ..._procedures.objects.saved_by_teardown import SavedByTeardown
from ..._resources.checkpoints.model import Checkpoint, SavedContents, id_at
from ..._resources.disks.csi.objects import CONTENT
from ..._resources.disks.disks import Disks
from ..._resources.volumes.pairs import reserved_for
from ..._resources.workloads.templates import WORKLOAD_KINDS
from ..._resources.workloads.users import pods_using, secrets_used_by


class Erased:
    """`leaves_data` tells, once the PVs have gone, whether a disk or folder of the selection still holds data.

    In the `operated` namespaces, an operator may yet delete any Secret.
    """

    def __init__(
        self,
        run: Run,
        disks: Disks,
        bundle: Bundle,
        saved: SavedByTeardown,
        operated: set[str],
        leaves_data: Callable[[], bool],
    ) -> None:
        self._run, self._bundle, self._saved, self._leaves_data = run, bundle, saved, leaves_data
        self._disks, self._operated = disks, operated
        self.removed: set[str] = set()
        # The checkpoints that hold only the history of the named Helm releases.
        self.histories: list[Checkpoint] = []

    def steps(self) -> list[Step]:
        if not self._saved.checkpoints or self._bundle.spared:
            return []
        home, detail = self._run.journal.namespace, "Remove its checkpoints, unless a disk or snapshot of theirs stays"
        holders = deleting(Ref(SECRET, home, ""), Ref(CONFIG_MAP, home, ""))
        ref = self._bundle.ref
        return [Step("remove_checkpoint", ref, detail, self._remove, needs_approval=False, lets_go=holders)]

    def _remove(self, context: Context) -> Outcome:
        seen, writer, home = Observation(context), Writer(self._run), context.journal.namespace
        for name in () if self._leaves_data() else sorted(self._saved.checkpoints):
            every = writer.store.every(name)
            own = [each for each in every if each.id in self._saved.checkpoints[name]]
            if any(self._is_needed(seen, each, every) for each in own):
                continue
            if newest := next((each for each in own if each.is_complete), None):
                self._keep_history(writer, newest, context)
            for checkpoint in reversed(every):
                if checkpoint.source == "header" and (checkpoint in own or self._is_outdated(checkpoint, own)):
                    remove_step(checkpoint, home).apply(context)
                    self.removed.add(checkpoint.id)
            drop_unused_step(Ref(NAMESPACE, "", name), home).apply(context)
        if self.removed:
            return Outcome("Removed its checkpoints, since no disk or snapshot of their time stays")
        return Outcome("Its checkpoints stay, for the disks or snapshots of their time", changed=False)

    def _is_outdated(self, checkpoint: Checkpoint, own: list[Checkpoint]) -> bool:
        """Tell whether an earlier teardown of the selection wrote it, of no other disks than those just erased."""
        if not own or (checkpoint.reason, checkpoint.selection) != ("teardown", self._bundle.ref.name):
            return False
        if checkpoint.cluster != own[0].cluster or checkpoint.time > own[0].time:
            return False
        if not checkpoint.members:
            return not checkpoint.whole_types  # It holds only an earlier history.
        return all(any(each.has_data_of(member.volume) for each in own) for member in checkpoint.members)

    def _is_needed(self, seen: Observation, checkpoint: Checkpoint, every: list[Checkpoint]) -> bool:
        """Tell whether a disk stays that may need its Secrets, or a snapshot of such a disk."""
        if not checkpoint.members:
            return False
        staying = [volume for volume in seen.list(PV) if checkpoint.has_data_of(volume)]
        if staying and checkpoint.namespace.name in self._operated:
            return True
        if not all(self._is_anothers(seen, volume) for volume in staying):
            return True
        others = set(map(reserved_for, staying))
        erased = [member.volume for member in checkpoint.members if member.claim not in others]
        for other in every:
            taken = [member.volume for member in other.members if other.snapshots.get(member.claim.name)]
            if any(checkpoint.has_data_of(volume) and reserved_for(volume) not in others for volume in taken):
                return True
        return _has_volume_snapshots(seen, erased) or self._may_have_cloud_snapshots(checkpoint, erased)

    def _may_have_cloud_snapshots(self, checkpoint: Checkpoint, volumes: list[Obj]) -> bool:
        """Ask the clouds, since a repair's snapshots, older ones and other tools' are in no checkpoint."""
        try:
            return self._has_cloud_snapshots(volumes)
        except LifeboatError as error:
            self._run.report.notes.append(
                f"The Secrets in {checkpoint} of {checkpoint.namespace} stay, since its erased disks may have "
                f"snapshots that need them. {error}"
            )
            return True

    def _has_cloud_snapshots(self, volumes: list[Obj]) -> bool:
        """Raises LifeboatError if that cannot be known."""
        refs = []
        for volume in volumes:
            if cloud := cloud_of(volume):
                if not self._disks.may_ask(cloud):
                    raise LifeboatError(f"No cloud was asked about PV {name_of(volume)}, as lifeboat_cloud is false.")
                refs.append(self._disks.locate(volume))
        for snapshots in self._disks.snapshots(refs).values():
            if any(snapshot.state != "failed" for snapshot in unwrap(snapshots)):
                return True
        return False

    def _is_anothers(self, seen: Observation, volume: Obj) -> bool:
        """Tell whether pods outside the selection use this PV, and none of the Secrets that have gone."""
        pods = pods_using(seen, set(filter(None, [reserved_for(volume)])))
        for pod in pods:
            for name in secrets_used_by(POD, pod):
                ref = Ref(SECRET, pod["metadata"]["namespace"], name)
                if ref in self._saved.secrets or ref in self._bundle.items:
                    return False
        return bool(pods)

    def _keep_history(self, writer: Writer, whole: Checkpoint, context: Context) -> None:
        """Write a checkpoint of only the named Helm releases' history, from which a rebuild reads their manifests."""
        if not self._bundle.releases:
            return
        contents = writer.store.contents(whole)
        records = [each for each in contents.secrets or () if release_recorded_in(each.live) in self._bundle.releases]
        if records:
            # A hook's Job may have made these, and no rebuild runs it again.
            used = {name for item in self._bundle.of_kind(*WORKLOAD_KINDS) for name in _secrets_of(item)}
            unlisted = [each for each in contents.secrets or () if each.ref not in self._bundle.items]
            records += [each for each in unlisted if each.ref in used and each.ref in self._saved.secrets]
            time = whole.time + 0.01
            history = replace(whole, id=id_at(time, secrets.token_hex(3)), time=time, is_complete=False)
            history.members, history.whole_types, history.missing = [], [], {}
            namespace = [each for each in contents.objects if each.kind == NAMESPACE]
            writer.write_step(Draft(history, SavedContents(namespace, records))).apply(context)
            self.histories.append(history)


def _secrets_of(workload: Member) -> list[Ref]:
    return [Ref(SECRET, workload.ref.namespace, name) for name in secrets_used_by(workload.ref.kind, workload.manifest)]


def _has_volume_snapshots(seen: Observation, volumes: list[Obj]) -> bool:
    handles = {dig(volume, "spec", "csi", "volumeHandle") for volume in volumes} - {None}
    try:
        contents = seen.list(CONTENT) if handles else []
    except NotFound:
        return False
    except Forbidden:
        return True
    return any(dig(content, "spec", "source", "volumeHandle") in handles for content in contents)
