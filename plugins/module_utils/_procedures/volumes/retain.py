"""Make a PV's disk safe.

Retain alone is not enough for a PV whose PVC has gone or is going, since GitOps or a person can put Delete back after
the run. Such a PV also loses the uid in its claimRef, so that Kubernetes never releases it.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from copy import deepcopy
from dataclasses import replace
from functools import partial

from ..._claim_ref import keep_released
from ..._command import Command
from ..._engine.context import Context
from ..._engine.phases import Phases, Protect
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.report import Finding
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden, NotFound
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating, labels_of, name_of, phase_of, uid_of
from ..._kube.view import View
from ..._resources.cascade.operator_reach import threat_in_words
from ..._resources.cascade.walk import UnderWay
from ..._resources.checkpoints.model import content_of
from ..._resources.managers.argo_cd import is_applied_by_argo_cd
from ..._resources.managers.flux import is_applied_by_flux
from ..._resources.volumes.copies import RetainEntry
from ..._resources.volumes.pairs import (
    CLAIM_TO_REPAIR,
    Pair,
    can_be_released,
    policy_of,
    reserved_for,
    reserved_uid,
    set_retain,
    unbind,
)
from ..._resources.workloads.ephemeral import is_ephemeral
from ..._resources.workloads.users import pods_using
from ..._text import listed
from .writes import reserve_volume, retain_did_not_hold

_MOST_ANNOTATION_BYTES = 64_000
RETAIN_STAGE = "Retain"
_RESERVING = "reserve it for its PVC's name, which keeps the disk even if Delete is put back"
_KEEPING_RELEASED = "move the uid in its claimRef into the name, which keeps the disk even if Delete is put back"


def retain(run: Run, pairs: Iterable[Pair]) -> Phases[None]:
    """Make all of these safe, whether they are at risk or not."""
    pairs = list(pairs)
    yield Protect(plan_retain(pairs))
    yield Protect(_plan_for_condemned(run.observe(), pairs))


def protection_of(seen: View, pairs: Collection[Pair]) -> Protect:
    """Return what `retain` does as one phase, for a planner that has found these pairs in `seen`."""
    return Protect(plan_retain(pairs), _plan_for_condemned(seen, pairs))


def retain_at_risk(run: Run, pairs: Collection[Pair], *, for_repair: bool = False) -> Phases[list[Pair]]:
    """Make those safe that are at risk, and return them. This is the first write of every operation."""
    # What is marked does not wait for the reads that show what will be.
    yield Protect(plan_retain((pair for pair in pairs if pair.is_marked), for_repair=for_repair))
    yield Protect(plan_retain(pair for pair in pairs if not pair.is_marked and pair.is_at_risk))
    at_risk = [pair for pair in pairs if pair.is_at_risk]
    yield Protect(_plan_for_condemned(run.observe(), at_risk))
    return at_risk


def only_retain_keeps(volumes: str) -> str:
    """Return the warning for PVs that stay bound to PVCs which may go after the run."""
    return f"Then only the policy Retain keeps the disk of {volumes}, so make sure that nothing puts Delete back."


def plan_retain(pairs: Iterable[Pair], *, for_repair: bool = False) -> Plan:
    """Plan one write for each PV that needs it. Afterwards, copies of the PVs and PVCs go into the journal.

    It is enough only where the PVCs are to stay bound, or get a hold. Others need `retain` or `protection_of`.
    """
    by_volume = {Ref.of(PV, pair.volume): (pair.volume, pair) for pair in pairs if pair.volume and not pair.contested}
    jobs = []
    for volume, pair in by_volume.values():
        if step := retain_step(volume, pair, for_repair):
            jobs.append(Job(pair.subjects, [step]))
    copy = partial(_keep_copies, by_volume.values(), for_repair)
    copying = [Job((), [Step("copy", ref, "Copy them", copy, writes=False)]) for ref in list(by_volume)[:1]]
    return Plan([Stage(RETAIN_STAGE, jobs, is_urgent=True), Stage(RETAIN_STAGE, copying)])


def retain_step(volume: Obj, pair: Pair, for_repair: bool) -> Step | None:
    """Return the write that makes the PV safe by what the two objects show, or None if it is safe already."""
    more = ""
    if can_be_released(volume) and pair.is_released:
        more = _KEEPING_RELEASED
    elif loses_its_claim(pair):
        more = _RESERVING
    ref, apply = Ref.of(PV, volume), partial(_retain, volume, pair, for_repair)
    if policy_of(volume) != "Retain":
        detail = f"Set the policy to Retain (was {policy_of(volume)})"
        return Step("retain", ref, f"{detail}, and {more}" if more else detail, apply)
    return Step("reserve", ref, _capitalized(more), apply, needs_approval=False) if more else None


def _capitalized(text: str) -> str:
    return text[0].upper() + text[1:]


def loses_its_claim(pair: Pair) -> bool:
    """Tell whether the PV is bound to a Terminating PVC, and can be unbound. A Terminating PV would go at once."""
    if not is_terminating(pair.claim) or is_ephemeral(pair.claim) or is_terminating(pair.volume):
        return False
    return can_be_released(pair.volume) and reserved_uid(pair.volume) == uid_of(pair.claim)


def _operator_warnings(pairs: Iterable[Pair]) -> list[str]:
    """Return a note for each of these PVCs that an operator may delete, and that therefore stays bound."""
    notes = []
    for pair in pairs:
        if pair.volume and not pair.why_condemned and (threat := pair.threat):
            notes.append(operator_warning(threat, pair.claim_ref, pair.volume))
    return notes


def operator_warning(resource: Ref, claim: Ref | None, volume: Obj) -> str:
    return f"{threat_in_words(resource)}, and its operator may delete {claim}. {only_retain_keeps(name_of(volume))}"


def _plan_for_condemned(seen: View, pairs: Collection[Pair]) -> Plan:
    """Plan the reservation of PVs whose PVC is not marked yet, and which Kubernetes itself is going to delete."""
    deletions, plan = UnderWay(seen), Plan([stage := Stage(RETAIN_STAGE)])
    condemned = []
    for pair in pairs:
        volume, claim = pair.volume, pair.claim
        if volume is None or claim is None or pair.contested:
            continue
        if tool := _applied_by(volume):
            plan.notes.append(
                f"{tool} applies {Ref.of(PV, volume)}, and may put its own policy back. Make sure that Git says Retain."
            )
        if is_terminating(volume) or is_terminating(claim) or is_ephemeral(claim):
            continue
        if reserved_uid(volume) == uid_of(claim) and deletions.cause(PVC, claim):
            stage.jobs.append(Job(pair.subjects, [reserve_step(volume)]))
            condemned.append(Ref.of(PVC, claim).full_name)
    plan.notes += _operator_warnings(pairs)
    if condemned:
        plan.notes.append(
            f"Kubernetes is about to delete these PVCs: {listed(condemned)}. To keep their disks they are left Lost, "
            "and start no container. If you call that deletion off, as by scaling up again, bind them: "
            f"`{Command('recover', claims=','.join(condemned))}`"
        )
    return plan


def has_no_running_pod(seen: View, claim: Ref) -> bool:
    try:
        return all(is_terminating(pod) for pod in pods_using(seen, {claim}))
    except Forbidden:
        return False


def reserve_step(volume: Obj) -> Step:
    return Step(
        "reserve", Ref.of(PV, volume), _capitalized(_RESERVING), partial(_reserve, volume), needs_approval=False
    )


def _reserve(volume: Obj, context: Context) -> Outcome:
    def has_same_claim(current: Obj) -> bool:
        return reserved_uid(current) == reserved_uid(volume)

    claim = reserved_for(volume)
    assert claim is not None
    try:
        reserve_volume(context, volume, replace(claim, uid=""), when=has_same_claim, retain_anyway=True)
    except NotFound:
        return Outcome("It has gone meanwhile, along with its PVC.", changed=False)
    return Outcome()


def _applied_by(volume: Obj) -> str:
    if is_applied_by_flux(volume):
        return "Flux"
    return "Argo CD" if is_applied_by_argo_cd(Ref.of(PV, volume), volume) else ""


def _note_claim(claim: Obj, volume: Obj) -> None:
    text = json.dumps(content_of(claim), separators=(",", ":"))
    if len(text) < _MOST_ANNOTATION_BYTES:
        volume["metadata"].setdefault("annotations", {})[CLAIM_TO_REPAIR] = text


def _retain(volume: Obj, pair: Pair, for_repair: bool, context: Context) -> None:
    def change(current: Obj) -> None:
        set_retain(current)
        if loses_its_claim(replace(pair, volume=current)):
            unbind(current)
        elif _is_released(current, pair, context):
            keep_released(current)
        if for_repair and pair.claim and is_terminating(pair.claim):
            _note_claim(pair.claim, current)

    try:
        reply = context.client.edit(PV, volume, change)
    except NotFound as error:
        raise LifeboatError("The PV went before Retain could be set, and its disk may have gone too.") from error
    # The deleter does not look at the policy again, so a success on a Released PV proves nothing.
    if policy_of(volume) != "Retain" and phase_of(reply) in ("Released", "Failed"):
        ref = Ref.of(PV, volume)
        detail = (
            f"It was already {phase_of(reply)} with the policy {policy_of(volume)}, so Retain may have come too late. "
            "Check that its disk still exists."
        )
        context.report.notes.append(f"{ref}: {detail}")
        step = Command("recover", volumes=ref.name)
        context.report.findings.append(Finding(f"pv_{phase_of(reply).lower()}", "critical", ref, detail, step))
    if policy_of(reply) != "Retain":
        if can_be_released(reply) and _is_about_to_go(pair, View(context.client)):
            reply = context.client.edit(PV, reply, unbind)
        raise retain_did_not_hold(reply)


def _is_released(volume: Obj, pair: Pair, context: Context) -> bool:
    """Tell whether the PV's PVC has gone. The phase may lag, and so may the list that the pair came from."""
    claim = reserved_for(volume)
    if claim is None or not can_be_released(volume):
        return False
    is_said = phase_of(volume) in ("Released", "Failed")
    was_seen = pair.is_released and claim.uid == reserved_uid(pair.volume)
    if is_said and was_seen:
        return True
    return (is_said or was_seen) and context.client.get_same(claim) is None


def _is_about_to_go(pair: Pair, seen: View) -> bool:
    """Tell whether its PVC goes even if no pod is stopped."""
    if pair.claim is None or pair.claim_ref is None or is_ephemeral(pair.claim):
        return False
    if is_terminating(pair.claim):
        return has_no_running_pod(seen, pair.claim_ref)
    return bool(pair.why_condemned)


def _keep_copies(volumes: Iterable[tuple[Obj, Pair]], for_repair: bool, context: Context) -> None:
    def is_kept(volume: Obj, claim: Obj | None) -> bool:
        copy = newest.get(uid_of(volume))
        if copy is None or policy_of(volume) != "Retain" or (is_to_come_back(claim) and not copy.is_for_repair):
            return False
        retained = deepcopy(copy.volume)
        set_retain(retained)
        return (_substance(retained), _substance(copy.claim)) == (_substance(volume), _substance(claim))

    def is_to_come_back(claim: Obj | None) -> bool:
        return for_repair and is_terminating(claim)

    try:
        newest = {uid_of(copy.volume): copy for copy in RetainEntry.in_journal(context.journal.read())}
        context.journal.save(
            RetainEntry.new(pair.subjects, v, pair.claim, is_for_repair=is_to_come_back(pair.claim))
            for v, pair in volumes
            if not is_kept(v, pair.claim)
        )
    except LifeboatError as error:
        context.report.notes.append(f"No copy of the volumes and claims could be kept in the journal. {error}")


def _substance(obj: Obj | None) -> tuple[object, ...]:
    """Return what a copy of the object has to tell."""
    if obj is None:
        return ()
    annotations = {key: value for key, value in annotations_of(obj).items() if key != CLAIM_TO_REPAIR}
    spec = {key: value for key, value in obj["spec"].items() if key != "claimRef"}
    return (uid_of(obj), is_terminating(obj), spec, reserved_for(obj), labels_of(obj), annotations)
