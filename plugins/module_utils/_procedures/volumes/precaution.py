"""Give the snapshots that a repair takes as a precaution a checkpoint, with the Secrets that open them.

They are the newest of their PVCs, so a later restore reads them. The checkpoint is written after the repair, which may
be racing a deletion, and which gives each PVC its PV again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial

from ..._cloud import choice, tags
from ..._cloud.model import Snapshot
from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._engine.plan import Job, Outcome, Stage, Step
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, POD, PVC
from ..._kube.objects import Obj, Ref, condition_holds, is_terminating, name_of
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.volumes.sharing import is_same_disk
from ..._resources.workloads.users import pods_using, secrets_used_by
from ..checkpoints.write import Writer
from ..disks.snapshots import Wanted
from .goal import Goal
from .survey import Survey


def checkpoint_snapshots(
    survey: Survey, snapshots: Mapping[Ref, Wanted], goals: Iterable[Goal], summaries: list[Obj]
) -> list[Stage]:
    """Return the stage that writes these checkpoints, if any is due. It adds each of them to `summaries`.

    `snapshots` are by their PVs. A PVC that leaves its disk or its name is left out.
    """
    run, naming = survey.request.run, survey.request.naming
    leaving = {goal.volume_ref for goal in goals if goal.change in ("disk", "previous") or goal.desired.to_claim}
    by_namespace: dict[str, list[Wanted]] = defaultdict(list)
    for volume, item in snapshots.items():
        # One from before this operation may have been written with other Secrets.
        is_new = item.is_planned and (item.snapshot is None or item.snapshot.id in naming.taken)
        if is_new and item.claim and volume not in leaving:
            by_namespace[Ref.of(PVC, item.claim).namespace].append(item)
    due = {name: items for name, items in by_namespace.items() if _runs_with_secrets(survey.seen, items)}
    if not (run and due and Writer(run).may_copy_secrets):
        return []
    stage = Stage("Checkpoint the snapshots")
    for name, items in due.items():
        ref, detail = Ref(NAMESPACE, "", name), "Write a checkpoint with its snapshots and their Secrets"
        write = partial(_write, run, ref, items, naming.name if naming.is_required else "", summaries)
        # It has no subject, since the snapshot of a PVC whose repair has failed needs its Secrets all the more.
        stage.jobs.append(Job((), [Step("checkpoint", ref, detail, write, needs_approval=False)]))
    return [stage]


def _runs_with_secrets(seen: Observation, items: list[Wanted]) -> bool:
    """Tell whether a pod that uses a Secret is Ready on one of these disks, which shows that the Secret opens it."""
    try:
        pods = pods_using(seen, {Ref.of(PVC, item.claim) for item in items if item.claim})
    except Forbidden:
        return False
    return any(condition_holds(pod, "Ready") and secrets_used_by(POD, pod) for pod in pods)


def _write(run: Run, ref: Ref, items: list[Wanted], name: str, summaries: list[Obj], context: Context) -> Outcome:
    """Write one namespace's checkpoint. A failure gives a note, since the repair has not failed."""
    try:
        seen, writer = run.observe(), Writer(run)
        namespace = seen.get(ref)
        if namespace is None or is_terminating(namespace):
            return Outcome("It has been deleted meanwhile", changed=False)
        [draft] = writer.read(seen, [namespace], "recover", "secrets")
        checkpoint, earlier = draft.checkpoint, writer.store.of(ref.name)
        held = {snapshot for each in earlier for snapshot in each.snapshots.values()}
        taken = {claim: each for claim, each in _of_members(checkpoint, items).items() if each.id not in held}
        if not taken:
            return Outcome("It has no new snapshot of a PVC that is on its disk", changed=False)
        checkpoint.snapshots = {claim: snapshot.id for claim, snapshot in taken.items()}
        checkpoint.at_one_instant = choice.at_one_instant(taken)
        if name and not any(tags.same_name(each.name, name) for each in earlier):
            checkpoint.name = name
        outcome = writer.write_step(draft).apply(context)
    except LifeboatError as error:
        said = f"The Secrets that go with the new snapshots of {ref} are not saved. {error}"
        context.report.notes.append(said)
        return Outcome(said, changed=False)
    summaries.append({**checkpoint.summary(), "use": "written"})
    return outcome or Outcome()


def _of_members(checkpoint: Checkpoint, items: list[Wanted]) -> dict[str, Snapshot]:
    """Return the snapshots that were taken, by the names of the PVCs that are still on those disks."""
    taken = {}
    for item in items:
        member = checkpoint.member(name_of(item.claim)) if item.claim else None
        snapshot, volume = item.snapshot, item.state.volume
        if member and volume and snapshot and snapshot.state != "failed" and is_same_disk(member.volume, volume):
            taken[member.claim.name] = snapshot
    return taken
