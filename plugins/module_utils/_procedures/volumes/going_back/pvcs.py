"""The PVCs of one namespace that could go back to a snapshot, and what has been decided for each."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from ...._cloud.handles import cloud_of
from ...._cloud.model import Snapshot
from ...._command import Command
from ...._engine.observation import Observation
from ...._engine.report import Refusal
from ...._errors import LifeboatError
from ...._kube.kinds import PVC
from ...._kube.objects import Ref, name_of
from ...._resources.checkpoints.model import Checkpoint
from ...._resources.disks.disks import Disks, DiskState
from ...._resources.disks.providers import is_scaffold
from ...._resources.volumes.pairs import Pair
from ...._resources.volumes.selection import Selected
from ...._resources.workloads.ephemeral import is_ephemeral
from ..goal import DesiredState
from ..survey import Request, Target


@dataclass
class GoingBack:
    targets: list[Target]
    # What the report says first: that this restore has been done, and when.
    done_before: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    read: list[Checkpoint] = field(default_factory=list)


class NamespacePVCs:
    """`finished` are the PVCs that an earlier round of this run has worked on."""

    def __init__(
        self,
        seen: Observation,
        request: Request,
        disks: Disks,
        selected: Selected,
        name: str,
        targets: list[Target],
        desired: DesiredState,
        finished: Collection[Ref],
        result: GoingBack,
    ) -> None:
        self.seen, self.request, self.disks, self.selected = seen, request, disks, selected
        self.name, self.all_targets, self.result = name, targets, result
        self.desired, self.finished = desired, finished
        # By name: the PVCs that exist, and the targets that could be put on a snapshot.
        self.live: dict[str, Pair] = {}
        for pair in selected.all_pairs:
            if pair.claim and pair.claim_ref and pair.claim_ref.namespace == name and not is_scaffold(pair.claim_ref):
                self.live[pair.claim_ref.name] = pair
        self.targets: dict[str, Target] = {}
        self.decided: dict[str, Target] = {}
        self.states: dict[str, DiskState] = {}
        # Our snapshots by their ID in lower case, once the checkpoints have been read.
        self.snapshots: dict[str, Snapshot] = {}

    def has_lost_its_disk(self, target: Target) -> bool:
        volume = target.pair.volume
        if volume is None or self.request.only_cloud not in ("", cloud_of(volume)):
            return False
        state = self.disks.states([volume])[name_of(volume)]
        if state.status != "missing" or state.ref is None:
            return False
        return self.disks.clouds.each(self.disks.clouds.in_recycle_bin, [state.ref])[0] is not True

    def find_restorable(self) -> None:
        for target in self.all_targets:
            pair = target.pair
            is_settled = target.prior is not None and (target.prior.is_past_return or target.prior.is_outdated)
            if pair.claim_ref is None or is_settled or pair.contested or target.desired.previous:
                continue
            is_leftover = pair.claim is None and pair.claim_ref.name in self.live
            if is_leftover or is_ephemeral(pair.claim) or (pair.volume and not (pair.claim or target.named)):
                continue
            if pair.volume:
                state = self.disks.to_restore(pair.volume)
                if state.ref is None:
                    continue  # The planner says why it has no disk to restore.
                self.states[pair.claim_ref.name] = state
            self.targets[pair.claim_ref.name] = target

    def may_bring_back_all(self) -> bool:
        """Tell whether the PVCs that have gone are asked for. Otherwise they may have been deleted on purpose."""
        is_selected = self.request.from_snapshot and self.name in self.selected.selection.namespaces
        return is_selected and bool(self.request.naming.name or self.request.before or not self.live)

    def target_for(self, name: str, checkpoint: Checkpoint | None) -> Target | None:
        """Return the target of a PVC, also of one that has gone, unless the selection leaves it out."""
        if name in self.targets or name in self.live:
            return self.targets.get(name)
        member = checkpoint.member(name) if checkpoint else None
        if checkpoint is None or member is None:
            return None
        ref, snapshot = self.ref(name), self.snapshots.get(checkpoint.snapshots.get(name, "").lower())
        for target in self.all_targets:
            if target.pair.claim_ref == ref and is_begun(target):
                return None
            if target.pair.claim_ref == ref and member.is_left_as(target.pair):
                self.targets[name] = target  # Its PV is Released.
                return target
        claim = snapshot.record.claim if snapshot and snapshot.record else None
        if self.selected.includes([ref], (member.volume, claim)):
            return Target(Pair(None, ref), self.desired, named=True)
        return None

    def put_on(self, snapshots: dict[str, Snapshot], checkpoint: Checkpoint | None) -> None:
        together = tuple(sorted(snapshots)) if len(snapshots) > 1 else ()
        for name, snapshot in snapshots.items():
            target = self.target_for(name, checkpoint)
            assert target is not None
            source = checkpoint.id if checkpoint else ""
            desired = replace(target.desired, snapshot=snapshot.id, checkpoint=source, together=together)
            self.decided[name] = replace(target, desired=desired, named=target.named or target.pair.claim is None)

    def refuse(self, names: Iterable[str], error: LifeboatError) -> None:
        for name in names:
            target = self.targets.get(name)
            if target is None or is_passed_over(target):
                self.result.refusals.append(Refusal(self.ref(name), str(error), getattr(error, "next_step", "")))
            else:
                self.decided[name] = replace(target, refused=error)

    def command(self, names: Iterable[str], checkpoint: Checkpoint | None = None, *, force: bool = False) -> Command:
        """Return the command that restores these PVCs, with what else this run was asked."""
        request, desired = self.request, self.desired
        variables: dict[str, str | bool] = {
            "claims": ",".join(self.ref(name).full_name for name in sorted(names)),
            "snapshot_name": checkpoint.id if checkpoint else request.naming.name if request.from_snapshot else "",
            "before": "" if checkpoint else request.before,
            "snapshot_class": self.disks.class_name,
            "to_zone": desired.to_zone,
            "allow_downtime": True,
            "allow_managed": desired.allow_managed,
            "pause_managers": desired.pause_managers,
            "force": force,
        }
        return Command("restore", **{name: value for name, value in variables.items() if value})

    def ref(self, name: str) -> Ref:
        return Ref(PVC, self.name, name)

    def outcome(self) -> list[Target]:
        """Return all its targets, each as it has been decided."""
        replaced = {id(self.targets[name]) for name in self.decided if name in self.targets}
        return [*(each for each in self.all_targets if id(each) not in replaced), *self.decided.values()]


def is_passed_over(target: Target) -> bool:
    """Tell whether it is a Released PV that nobody has named. The planner gives no refusal for such a target."""
    return not (target.pair.claim or target.named or target.prior)


def is_begun(target: Target) -> bool:
    return target.prior is not None and target.prior.is_past_return
