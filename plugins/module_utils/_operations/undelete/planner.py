"""Which deletions can be cancelled in etcd."""

from __future__ import annotations

from collections.abc import Callable

from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.observation import Observation
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._etcd.errors import EncryptedValue, UnreadableValue
from ..._etcd.store import Store
from ..._etcd.value import without_deletion_mark
from ..._kube.access import may
from ..._kube.guard_pass import ALLOW_DELETE, drop_exemption
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, is_terminating, uid_of
from ..._procedures.volumes.retain import loses_its_claim
from ..._resources.guard.gaps import is_exempt
from ..._resources.volumes.pairs import Pair
from ..._resources.volumes.selection import Selected
from ..._resources.volumes.undelete_entry import UndeleteEntry
from .obstacles import obstacle
from .steps import TooLate, Undelete, read_same, rebinding_steps


def plan_undelete(seen: Observation, selected: Selected, first_seen: list[Pair], store: Callable[[], Store]) -> Plan:
    """Plan to cancel the deletion of the selected PVs and PVCs. etcd is opened only if there is one to cancel."""
    plan = Plan([stage := Stage("Cancel deletions")])
    marked = _marked(selected.pairs)
    subjects = {ref for pair in selected.pairs for ref in pair.subjects}
    entries = [entry for entry in seen.unfinished.entries(UndeleteEntry.TYPE, "open") if entry.subjects[0] in subjects]
    unfinished = {entry.subjects[0].uid: entry for entry in entries}
    for ref, obj in marked.items():
        planned = obstacle(seen, ref, obj) or _job(store(), ref, unfinished.get(ref.uid))
        if isinstance(planned, Refusal):
            plan.refusals.append(planned)
        else:
            if is_exempt(obj):
                planned.steps.insert(0, _unexempt_step(ref))
            stage.jobs.append(planned)
    # What an interrupted run cleared only needs to be read back.
    for uid in unfinished.keys() - {ref.uid for ref in marked}:
        entry = unfinished[uid]
        stage.jobs.append(Job(entry.subjects, [Undelete(entry.subjects[0], entry).verify_step()], [entry]))
    plan.stages.append(_binding_stage(selected.pairs, stage))
    too_late = _unbound_since(first_seen, selected)
    detail = "It or its claim has gone since this run began, so that deletion can no longer be cancelled."
    plan.refusals += (Refusal(ref, detail, _recover_command(ref)) for ref in too_late)
    for pair in selected.pairs:
        if pair.volume_ref in too_late:
            continue
        if (refusal := _already_gone(pair)) and selected.names(*pair.subjects):
            plan.refusals.append(refusal)
        elif refusal:
            plan.notes.append(str(refusal))
    return plan


def _binding_stage(pairs: list[Pair], cancelling: Stage) -> Stage:
    """Give each PVC that stays its PV back. The run's first write has unbound it, or in check mode would have."""
    jobs = {job.subjects[0]: job for job in cancelling.jobs}
    stage = Stage("Bind")
    for pair in pairs:
        claim, volume = pair.claim_ref, pair.volume_ref
        if claim is None or volume is None or claim not in jobs:
            continue
        if pair.is_unbound or loses_its_claim(pair):
            stage.jobs.append(Job(pair.subjects, rebinding_steps(volume, claim), jobs[claim].entries))
    return stage


def _marked(pairs: list[Pair]) -> dict[Ref, Obj]:
    """Return the Terminating PVCs and PVs. PVCs come first, because one is gone as soon as its last pod ends."""
    claims = [(PVC, pair.claim) for pair in pairs]
    volumes = [(PV, pair.volume) for pair in pairs if not pair.contested]
    return {Ref.of(kind, obj): obj for kind, obj in claims + volumes if obj and is_terminating(obj)}


def _unbound_since(first_seen: list[Pair], selected: Selected) -> list[Ref]:
    """Return the PVs that were being deleted, or whose PVC was, and that no longer have that very PVC."""
    claim_uids = {
        pair.volume_ref: uid_of(pair.claim) for pair in selected.all_pairs if pair.is_bound or pair.is_unbound
    }
    lost = []
    for pair in first_seen:
        was_going = (pair.is_bound or pair.is_unbound) and (is_terminating(pair.volume) or is_terminating(pair.claim))
        if pair.volume_ref and was_going and claim_uids.get(pair.volume_ref) != uid_of(pair.claim):
            lost.append(pair.volume_ref)
    return lost


def _already_gone(pair: Pair) -> Refusal | None:
    gone = None
    if pair.volume_ref and pair.volume is None:
        gone = pair.volume_ref
    elif (pair.is_released or pair.claim is None) and not pair.contested:
        gone = pair.claim_ref
    if gone is None:
        return None
    return Refusal(gone, "It is already gone, so there is no deletion to cancel.", _recover_command(gone))


def _recover_command(ref: Ref) -> Command:
    if ref.kind == PVC:
        return Command("recover", claims=ref.full_name)
    return Command("recover", volumes=ref.name)


def _job(store: Store, ref: Ref, unfinished: Entry | None) -> Job | Refusal:
    try:
        stored = read_same(store, ref)
        without_deletion_mark(stored.value)
    except (EncryptedValue, UnreadableValue) as error:
        return Refusal(ref, f"It cannot be edited in etcd: {error}. Repair it through the API.", _recover_command(ref))
    except TooLate as error:
        return Refusal(ref, str(error), _recover_command(ref))
    undelete = Undelete(ref, unfinished or UndeleteEntry.new(ref, store.key(ref), stored.revision, stored.value))
    return Job((ref,), [undelete.clear_step(store), undelete.verify_step()], [undelete.entry])


def _unexempt_step(ref: Ref) -> Step:
    """Return the step that has the guard cover an object again whose deletion is cancelled."""

    def apply(context: Context) -> None:
        if obj := context.client.get_same(ref):
            context.client.edit(ref.kind, obj, drop_exemption)

    return Step("unexempt", ref, f"Remove the annotation {ALLOW_DELETE}", apply, may("patch", ref.kind, ref.namespace))
