"""Choose the checkpoint that a namespace is reset to. It must have all of it: objects, Secrets and every disk."""

from __future__ import annotations

from ..._command import Command
from ..._engine.observation import Observation
from ..._kube.kinds import PVC
from ..._kube.objects import Ref, is_terminating, name_of
from ..._procedures.volumes.goal import Refused
from ..._resources.checkpoints.choice import Wish, ask_which
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.checkpoints.whole import Application, of_application, snapshots_in, usable_snapshots
from ..._resources.disks.disks import Disks
from ..._resources.volumes.pairs import volume_bound_to
from ..._resources.workloads.ephemeral import is_ephemeral
from ..._text import listed


def choose(
    seen: Observation, store: CheckpointStore, disks: Disks, namespace: Ref, wish: Wish
) -> tuple[Checkpoint, list[str]]:
    """Return the newest whole checkpoint that the wish allows, and why newer ones were passed over. Raises Refused."""
    every = store.of(namespace.name)
    # Without a name, the checkpoint that the last reset has written would be the newest.
    allowed = [each for each in wish.among(every) if wish.name or each.reason == "protect"]
    own = _of_this_namespace(seen, namespace, every)
    candidates = [each for each in allowed if each in own or wish.is_id_of(each)]
    if allowed and not candidates:
        raise Refused(ask_which(allowed, disks.cluster, seen.now()))
    passed_over: list[str] = []
    for checkpoint in candidates:
        if lack := _lack_of(checkpoint, store, disks, wish):
            passed_over.append(f"There is no {lack} in {checkpoint}.")
        elif checkpoint.name or checkpoint.snapshots or not passed_over:  # Or it may be from before the application.
            return checkpoint, passed_over[:3]
    take = Command("protect", namespaces=namespace.name, snapshot_name="golden", allow_downtime=True)
    detail = " ".join([*passed_over[:3], wish.why_none(every, seen.now())])
    raise Refused(detail, f"Put it into the state to go back to, and run `{take}`")


def _of_this_namespace(seen: Observation, ref: Ref, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """Leave out those of earlier namespaces of this name. One that has gone stands for the last."""
    namespace = seen.get(ref)
    if namespace is None or is_terminating(namespace):
        last = [{"metadata": {"uid": each.namespace.uid}} for each in checkpoints[:1]]
        return of_application(checkpoints, Application(last[0])) if last else []
    bound = {name_of(claim): volume_bound_to(seen, claim) for claim in seen.list(PVC, ref.name)}
    return of_application(checkpoints, Application(namespace, {name: pv for name, pv in bound.items() if pv}))


def _lack_of(checkpoint: Checkpoint, store: CheckpointStore, disks: Disks, wish: Wish) -> str:
    if checkpoint.scope != "objects" or "Objects other than Secrets" in checkpoint.missing:
        return "copy of the objects"
    if not checkpoint.has_secrets:
        return "copy of the Secrets"
    usable = usable_snapshots(checkpoint, snapshots_in(disks, [checkpoint]), is_named=bool(wish.name))
    lacking = {member.claim.name for member in checkpoint.members} - usable.keys()
    if lacking:
        lacking -= {each.ref.name for each in store.objects(checkpoint) if each.kind == PVC and is_ephemeral(each.live)}
    return f"usable snapshot of {listed(sorted(lacking))}" if lacking else ""
