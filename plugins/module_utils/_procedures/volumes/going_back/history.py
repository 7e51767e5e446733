"""A namespace's checkpoints and snapshots, and which of them the user's words ask for."""

from __future__ import annotations

from dataclasses import replace

from ...._cloud import choice
from ...._cloud.model import Snapshot
from ...._engine.report import Refusal
from ...._errors import BadInput
from ...._kube.kinds import NAMESPACE
from ...._kube.objects import Ref
from ...._resources.checkpoints.catalog import catalog_of
from ...._resources.checkpoints.choice import Wish
from ...._resources.checkpoints.model import Checkpoint
from ...._resources.checkpoints.store import CheckpointStore
from ...._resources.disks.disks import Unread
from ...._resources.volumes.sharing import is_same_disk
from .pvcs import NamespacePVCs


class NamespaceHistory:
    def __init__(self, pvcs: NamespacePVCs, store: CheckpointStore) -> None:
        self._pvcs, self.store = pvcs, store
        self._seen, self._request, self._disks = pvcs.seen, pvcs.request, pvcs.disks
        # The clouds whose snapshots could not be listed.
        self.unread: Unread = {}
        self._every: list[Checkpoint] = []

    def read_checkpoints(self, due: set[str]) -> list[Checkpoint]:
        """Return the complete ones, of any cluster, and note their snapshots."""
        disks = self._disks
        near = [state.ref for state in self._pvcs.states.values() if state.ref]
        snapshots = disks.own_snapshots(near, self.unread) if near else []
        is_whole_set = self._pvcs.may_bring_back_all()
        if is_whole_set or due - self._pvcs.states.keys():
            try:
                snapshots += disks.own_snapshots(unread=self.unread)
            except BadInput:  # Nothing says where to look.
                if due or self._request.naming.name:
                    raise
        for error in self.unread.values() if is_whole_set and self._request.naming.name else ():
            detail = f"Its PVCs that are only in that cloud's snapshots are unknown. {error}"
            self._pvcs.result.refusals.append(Refusal(Ref(NAMESPACE, "", self._pvcs.name), detail))
        self._pvcs.snapshots = {snapshot.id.lower(): snapshot for snapshot in snapshots}
        self._every = catalog_of(self._pvcs.name, self.store.every(self._pvcs.name), snapshots).checkpoints
        return [each for each in self._every if each.is_complete and not self._is_of_a_former_disk(each)]

    def _is_of_a_former_disk(self, checkpoint: Checkpoint) -> bool:
        """Tell whether it is only the snapshots of Released PVs, which bear a PVC's name long after it has left."""
        if checkpoint.source != "snapshots" or self._had_claims(checkpoint):
            return False
        for member in checkpoint.members:
            earlier = (each.member(member.claim.name) for each in self._every if self._had_claims(each))
            last = next(filter(None, earlier), None)
            if last is None or not is_same_disk(last.volume, member.volume):
                return True
        return False

    def _had_claims(self, checkpoint: Checkpoint) -> bool:
        if checkpoint.source != "snapshots":
            return True
        records = (self._pvcs.snapshots[each.lower()].record for each in checkpoint.snapshots.values())
        return any(record and record.claim for record in records)

    def wish(self, checkpoints: list[Checkpoint]) -> tuple[Wish, str]:
        """Return what is asked for, and the PVC if that is one of its snapshots, by ID."""
        request = self._request
        returning = request.returning.get(self._pvcs.name)
        if returning and returning.checkpoint:
            return Wish(returning.checkpoint), ""
        name = request.naming.name if request.from_snapshot else ""
        wish = Wish.typed(name, request.before, self._seen.now())
        for checkpoint in checkpoints if name and not Wish(name).among(checkpoints) else ():
            for claim, snapshot_id in checkpoint.snapshots.items():
                snapshot = self._pvcs.snapshots.get(snapshot_id.lower())
                is_meant = claim in self._pvcs.targets or (not self._pvcs.live and self._pvcs.may_bring_back_all())
                if is_meant and snapshot and choice.is_called(replace(snapshot, name=""), name):
                    return replace(wish, name=checkpoint.id), claim
        # The command that was killed goes on with its checkpoint, although "newest" or "2d" may mean another by now.
        arguments = {operation.id: operation.arguments for operation in self._seen.unfinished.operations}
        for prior in (each.prior for each in self._pvcs.all_targets if each.prior and each.prior.desired.checkpoint):
            then = arguments.get(prior.entry.operation, {})
            is_same = not name and not then.get("snapshot_name") and (then.get("before") or "") == request.before
            if is_same and prior.desired.snapshot and Wish(prior.desired.checkpoint).among(checkpoints):
                return Wish(prior.desired.checkpoint), ""
        return wish, ""

    def without_unread(self, claims: set[str]) -> set[str]:
        """Refuse the PVCs whose snapshots could not be listed, since the newest may be among them."""
        for name in claims:
            state = self._pvcs.states.get(name)
            if state and state.ref and state.ref.cloud in self.unread:
                self._pvcs.refuse({name}, self.unread[state.ref.cloud])
        return claims - self._pvcs.decided.keys()

    def has_own_data(self) -> bool:
        """Tell whether any PVC here is on a disk that did not come from another cluster."""
        theirs = [each for each in self._every if each.cluster != self._disks.cluster]
        for volume in filter(None, (pair.volume for pair in self._pvcs.live.values())):
            if not any(each.has_data_of(volume) for each in theirs):
                return True
        return False

    def may_use(self, snapshot: Snapshot, is_own_and_alone: bool) -> bool:
        """Tell whether a snapshot serves by itself. Of an incomplete checkpoint, none does."""
        if snapshot.is_replaced_data:
            return False
        for checkpoint in self._every:
            is_its = snapshot.record is not None and snapshot.record.checkpoint == checkpoint.id
            if is_its and not checkpoint.is_complete:
                return False
            if snapshot.id in checkpoint.snapshots.values() and not self._is_of_a_former_disk(checkpoint):
                return is_own_and_alone and (checkpoint.source == "snapshots" and not checkpoint.has_secrets)
        return True
