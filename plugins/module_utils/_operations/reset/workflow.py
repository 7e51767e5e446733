"""The workflow of k8s_reset."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from ..._cloud import tags
from ..._command import Command
from ..._engine.entry import DamagedRecord
from ..._engine.observation import Observation
from ..._engine.phases import Phases
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, is_terminating, name_of
from ..._options import DowntimeOptions, RepairOptions
from ..._procedures.checkpoints.deletion import checkpoint_deletions
from ..._procedures.deletions.policy import Policy
from ..._procedures.disks.retain_snapshots import retain_condemned_snapshots
from ..._procedures.disks.snapshots import Naming
from ..._procedures.resets.going_back import make_identical
from ..._procedures.resets.point import Means, ResetPoint
from ..._procedures.volumes.goal import DesiredState, Refused
from ..._procedures.volumes.going_back.decide import with_snapshots
from ..._procedures.volumes.going_back.pvcs import GoingBack
from ..._procedures.volumes.repair import repair, request_from
from ..._procedures.volumes.retain import retain_at_risk
from ..._procedures.volumes.survey import Request, Target
from ..._procedures.volumes.targets import as_first_asked, targets_of
from ..._resources.cascade.risk import pairs_at_stake
from ..._resources.checkpoints.choice import Wish
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.disks.disks import Disks
from ..._resources.guard.policy import guarded
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.system import is_system
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.pairs import may_be_erasing
from ..._resources.volumes.selection import Selected, Selection
from ..._resources.workloads.users import pods_using
from ..._text import did_you_mean, is_namespace_name, split_list
from .choice import choose
from .options import ResetOptions

_AGREED = DesiredState(allow_downtime=True, allow_managed=True)


def reset(run: Run, options: ResetOptions) -> Phases[Obj]:
    names = list(dict.fromkeys(split_list(options.namespaces)))
    if not names:
        raise BadInput("Say what to reset: set lifeboat_namespaces.")
    for name in names:
        if not is_namespace_name(name):
            raise BadInput(f"lifeboat_namespaces has {name!r}, which cannot be the name of a namespace.")
    seen = run.observe()
    seen.read_ahead(lambda: seen.list(PV), lambda: seen.list(PVC), lambda: guarded(seen))
    pairs = pairs_at_stake(seen, seen.list(PV), seen.list(PVC))
    yield from retain_at_risk(run, [pair for pair in pairs if pair.claim_ref and pair.claim_ref.namespace in names])
    too_late = run.results.targets("failed")
    if too_late and not any(map(run.client.get, too_late)):
        # Whoever deleted their PVCs has erased them, and all that the checkpoint needs is its snapshots.
        run.results.drop_failures()
    yield from retain_condemned_snapshots(run, seen, names)
    yield from checkpoint_deletions(run, seen, names)
    if not Disks.are_wanted(options.clouds):
        raise BadInput("This needs snapshots, and lifeboat_cloud is false. For VolumeSnapshots, name their class.")
    disks = RepairOptions(options.clouds, DowntimeOptions(options.managers, True), from_snapshot=True, force=True)
    means = Means(
        Policy.from_options(options.deletion), ManagerPolicy.of(run, options.managers), request_from(run, disks)
    )
    wish = Wish.typed(tags.clean_name(options.snapshot_name), options.before, seen.now())
    store, points = CheckpointStore(run.context), []
    for ref in (Ref(NAMESPACE, "", name) for name in names):
        try:
            points.append(_point(run, seen, store, ref, wish, means.repair))
        except (Refused, DamagedRecord) as error:
            run.results.refusals.append(Refusal(ref, str(error), getattr(error, "next_step", "")))
    in_use = partial(_swapped_and_in_use, [point.namespace.name for point in points])
    if in_use(seen):
        yield from repair(run, replace(means.repair, only_disks=True, from_snapshot=False), in_use, seen)
    return (yield from make_identical(run, seen, points, means))


def _swapped_and_in_use(namespaces: Collection[str], seen: Observation) -> list[Target]:
    """Return the unfinished repairs whose new disk a pod has. Only once they have ended does that disk go back."""
    targets = []
    for entry in seen.unfinished.entries(RebindEntry.TYPE, "open"):
        claims = {ref for ref in entry.subjects if ref.namespace in namespaces}
        if claims and pods_using(seen, claims):
            targets.append(as_first_asked(seen, entry, _AGREED))
    return [each for each in targets if each.prior and each.prior.is_committed]


def _point(run: Run, seen: Observation, store: CheckpointStore, ref: Ref, wish: Wish, request: Request) -> ResetPoint:
    if is_system(ref.name, run.journal.namespace):
        raise Refused("It is a system namespace, and is never reset. Give the application a namespace of its own.")
    if ref in guarded(seen):
        raise Refused("It is guarded, so it is not reset.", Command("guard", namespaces=ref.name, state="absent"))
    if not (seen.get(ref) or store.of(ref.name)):
        near = did_you_mean(ref.name, map(name_of, seen.list(NAMESPACE)))
        raise Refused(f"There is no such namespace, and no checkpoint of one.{near}")
    assert request.disks is not None
    checkpoint, passed_over = choose(seen, store, request.disks, ref, wish)
    run.report.notes += passed_over
    contents = store.contents(checkpoint)
    if contents.secrets is None:
        raise Refused("This account may not read its saved Secrets.", "Apply rbac/save.yml, and run again.")
    request = replace(request, naming=Naming(checkpoint.id))
    return ResetPoint(checkpoint, contents, partial(_from_snapshots, request, checkpoint))


def _from_snapshots(request: Request, checkpoint: Checkpoint, seen: Observation, back: Collection[Ref]) -> GoingBack:
    """Give each PVC of the checkpoint its snapshot. One that has gone gets the PV that it had, if that is left."""
    if not checkpoint.snapshots:
        return GoingBack([])
    members = {member.claim: member for member in checkpoint.members}
    pairs = []
    for pair in pairs_at_stake(seen, seen.list(PV), seen.list(PVC)):
        if pair.claim_ref is None or pair.claim_ref.name not in checkpoint.snapshots or pair.claim_ref not in members:
            continue
        is_left = members[pair.claim_ref].is_left_as(pair) and not seen.find(pair.claim_ref)
        # A provisioner that is at work on it would go on to delete any PV of that name.
        if pair.claim or (is_left and pair.volume and not (is_terminating(pair.volume) or may_be_erasing(pair.volume))):
            pairs.append(pair)
    selected = Selected(Selection(frozenset([checkpoint.namespace.name])), frozenset(), pairs, pairs)
    found = with_snapshots(seen, request, selected, targets_of(seen, selected, _AGREED), _AGREED, back)
    targets = [each for each in found.targets if each.desired.snapshot or each.is_restored or each.refused]
    for target in found.targets:
        prior, claim = target.prior, target.pair.claim_ref
        if prior and claim and prior.is_past_return and prior.desired.snapshot != checkpoint.snapshots.get(claim.name):
            finish = Command("rollback", operation=prior.entry.operation, state="finished")
            found.refusals.append(Refusal(claim, "It is half way to another disk. Finish that first.", finish))
    return GoingBack(targets, refusals=found.refusals)
