"""Which PVCs come back together, and from which checkpoint. Each of the two depends on the other."""

from __future__ import annotations

from ...._engine.report import Refusal
from ...._kube.kinds import NAMESPACE
from ...._kube.objects import Ref
from ...._resources.checkpoints.choice import Wish
from ...._resources.checkpoints.model import Checkpoint
from ...._resources.checkpoints.whole import Application, Chosen, NoCheckpoint, choose_checkpoint
from ...._resources.workloads.ephemeral import is_ephemeral
from ...._resources.workloads.secrets import joined, uses_of
from .history import NamespaceHistory
from .pvcs import NamespacePVCs, is_begun, is_passed_over


class PodGrouping:
    def __init__(self, pvcs: NamespacePVCs, history: NamespaceHistory) -> None:
        self._pvcs, self._history = pvcs, history
        self._seen, self._request, self._disks = pvcs.seen, pvcs.request, pvcs.disks

    def choose(
        self, checkpoints: list[Checkpoint], wish: Wish, asked: set[str], today: list[frozenset[str]], takes_gone: bool
    ) -> tuple[Chosen | None, str, list[frozenset[str]]]:
        """Return the checkpoint or why there is none, and the groups of PVCs that come back together."""
        volumes = {name: pair.volume for name, pair in self._pvcs.live.items() if pair.volume and not pair.contested}
        volumes |= {name: state.volume for name, state in self._pvcs.states.items() if state.volume}
        application = Application(self._seen.get(Ref(NAMESPACE, "", self._pvcs.name)), volumes)
        pods, tried = list(today), set[str]()
        groups = self._groups(asked, pods, None)
        if not (groups or (takes_gone and self._pvcs.may_bring_back_all())):
            return None, "", []
        newest = next((each for each in wish.among(checkpoints) if each.snapshots), None)
        if newest and self._history.unread and not groups:
            # No checkpoint can be shown to be whole, but the PVCs in the clouds that answer can come back.
            groups = self._groups(self._gone_claims(newest, today), pods, newest)
        while True:
            try:
                chosen = choose_checkpoint(self._disks, checkpoints, wish, application, groups)
            except NoCheckpoint as error:
                if checkpoints and all(map(is_passed_over, self._pvcs.all_targets)):
                    self._pvcs.result.refusals.append(Refusal(Ref(NAMESPACE, "", self._pvcs.name), str(error)))
                return None, str(error), groups
            # Its own pods, and the PVCs that only it knows, may show that another checkpoint is needed.
            checkpoint = chosen.checkpoint
            objects = ((each.kind, each.live) for each in self._history.store.contents(checkpoint).objects)
            pods = [*today, *(use.claims for use in uses_of(objects, checkpoint.snapshots))]
            gone = self._gone_claims(checkpoint, today) if takes_gone else set()
            then = self._groups(asked | gone, pods, checkpoint)
            if then == groups or not then or checkpoint.id in tried:
                return chosen, "", then
            tried.add(checkpoint.id)
            groups = then

    def _gone_claims(self, checkpoint: Checkpoint, today: list[frozenset[str]]) -> set[str]:
        """Return the checkpoint's PVCs that have gone, are in the selection, and are asked for or needed by a pod."""
        if not self._request.from_snapshot or (
            checkpoint.cluster != self._disks.cluster and self._history.has_own_data()
        ):
            return set()
        gone = set()
        for name, snapshot_id in checkpoint.snapshots.items():
            is_wanted = self._pvcs.may_bring_back_all() or any(name in claims for claims in today)
            is_unread = self._disks.clouds.cloud_of_snapshot_id(snapshot_id) in self._history.unread
            if is_wanted and not is_unread and name not in self._pvcs.live and self._pvcs.target_for(name, checkpoint):
                gone.add(name)
        return gone

    def _groups(self, asked: set[str], pods: list[frozenset[str]], source: Checkpoint | None) -> list[frozenset[str]]:
        """Return each of the asked PVCs with the others of its pods that have, or had, a disk with snapshots."""
        under_way = {
            each.pair.claim_ref.name for each in self._pvcs.all_targets if each.pair.claim_ref and is_begun(each)
        }
        counted = set(asked)
        near = {name for group in joined(pods) if group & asked for name in group}
        for name in near - under_way:
            if name in self._pvcs.targets or (source and name in source.snapshots) or self._could_have_snapshots(name):
                counted.add(name)
        groups = joined([*({name} for name in asked - under_way), *(claims & counted for claims in pods)])
        return [group for group in groups if group & asked]

    def _could_have_snapshots(self, name: str) -> bool:
        pair = self._pvcs.live.get(name)
        if pair is None or pair.volume is None or is_ephemeral(pair.claim):
            return False
        return self._disks.to_restore(pair.volume).status != "other"
