"""Set Retain, and put the original policy back."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable
from copy import deepcopy
from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.letting_go import LetGo
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.report import Finding, Refusal
from ..._engine.run import Observation, Run
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.errors import Forbidden, NotFound
from ..._kube.kinds import POD, PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating, labels_of, phase_of, uid_of
from ..._kube.view import View
from ..managers.argo_cd import is_applied_by_argo_cd
from ..managers.flux import is_applied_by_flux
from ..workloads.users import claims_of_pod, pods_using
from .copies import FOR_REPAIR, RETAIN
from .pairs import Pair, is_erased_on_release, policy_of, reserved_uid, unbind

# Written in the same patch as the policy, since Retain comes before the journal.
ORIGINAL_POLICY = "lifeboat.k8s/original-reclaim-policy"
# Likewise: the Terminating PVC that a repair is to bring back, in case it goes before the journal has it.
CLAIM_TO_REPAIR = "lifeboat.k8s/claim-to-repair"
_MOST_ANNOTATION_BYTES = 64_000


def retain(run: Run, pairs: Iterable[Pair]) -> None:
    pairs = list(pairs)
    run.apply_at_once(plan_retain(pairs))
    run.apply_at_once(_plan_unbinding(run.observe(), pairs))


def retain_at_risk(run: Run, pairs: Collection[Pair], *, for_repair: bool = False) -> list[Pair]:
    """The first write of every operation. What is marked does not wait for the reads that show what will be."""
    run.apply_at_once(plan_retain((pair for pair in pairs if pair.is_marked), for_repair=for_repair))
    run.apply_at_once(plan_retain(pair for pair in pairs if not pair.is_marked and pair.is_at_risk))
    run.apply_at_once(_plan_unbinding(run.observe(), pairs))
    return [pair for pair in pairs if pair.is_at_risk]


def plan_retain(pairs: Iterable[Pair], *, for_repair: bool = False) -> Plan:
    """Afterwards, copies of the PVs and PVCs go into the journal."""
    by_volume = {Ref.of(PV, pair.volume): (pair.volume, pair) for pair in pairs if pair.volume and not pair.contested}
    jobs = [
        Job(pair.subjects, [_retain_step(volume, pair, for_repair)])
        for volume, pair in by_volume.values()
        if policy_of(volume) != "Retain"
    ]
    copy = partial(_keep_copies, by_volume.values(), for_repair)
    copying = [Job((), [Step("copy", ref, "Copy them", copy, writes=False)]) for ref in list(by_volume)[:1]]
    return Plan([Stage("Retain", jobs, is_urgent=True), Stage("Retain", copying)])


def edit_on_retain(context: Context, volume: Obj, change: Callable[[Obj], object] = lambda volume: None) -> Obj:
    """Set Retain along with another change, and believe only the reply."""

    def both(current: Obj) -> None:
        set_retain(current)
        change(current)

    reply = context.client.edit(PV, volume, both)
    if is_erased_on_release(reply):
        raise _did_not_hold(reply)
    return reply


def set_retain(volume: Obj) -> None:
    if policy_of(volume) != "Retain":
        volume["metadata"].setdefault("annotations", {})[ORIGINAL_POLICY] = policy_of(volume)
        volume["spec"]["persistentVolumeReclaimPolicy"] = "Retain"


def original_policy(volume: Obj) -> str:
    """The policy that the volume had before any run of ours changed it."""
    return annotations_of(volume).get(ORIGINAL_POLICY, "Retain") if policy_of(volume) == "Retain" else policy_of(volume)


def plan_put_back(seen: Observation, pair: Pair) -> Job | Refusal | None:
    """None if the volume has its original policy already."""
    if pair.volume is None or (policy := original_policy(pair.volume)) == policy_of(pair.volume):
        return None
    ref = Ref.of(PV, pair.volume)
    for hazard in seen.hazards([LetGo("policy", ref, pair.volume)]):
        return hazard.refusal()
    return Job(pair.subjects, [put_back_step(ref, policy)])


def put_back_step(volume: Ref, policy: str) -> Step:
    """Works on the volume of that name, so that it can follow a swap. Fails unless the volume is safely Bound."""
    detail = f"Put the policy {policy} back"
    apply, needs = partial(_put_back, volume), may("get patch", PV) + may("get", PVC)
    return Step("restore_policy", volume, detail, apply, needs, lets_go=(LetGo("policy", volume),))


def _retain_step(volume: Obj, pair: Pair, for_repair: bool) -> Step:
    detail = f"Set the policy to Retain (was {policy_of(volume)})"
    return Step("retain", Ref.of(PV, volume), detail, partial(_retain, volume, pair, for_repair))


def _plan_unbinding(seen: View, pairs: Iterable[Pair]) -> Plan:
    """For PVs that were on Retain already. That may have been set by hand or by an earlier run, against Git."""
    plan = Plan([stage := Stage("Retain")])
    for pair in pairs:
        volume = pair.volume
        if not (volume and policy_of(volume) == "Retain" and (tool := _applied_by(volume)) and pair.is_at_risk):
            continue
        ref = Ref.of(PV, volume)
        plan.notes.append(f"{tool} applies {ref}. Make sure that Git says Retain too.")
        if pair.is_bound and not is_terminating(volume) and _is_losing_its_pods(seen, pair):
            detail = f"Reserve it by name alone, which is safe even if {tool} puts Delete back"
            stage.jobs.append(Job(pair.subjects, [Step("reserve", ref, detail, partial(_unbind, volume))]))
    return plan


def _is_losing_its_pods(seen: View, pair: Pair) -> bool:
    try:
        pods = pods_using(seen, {pair.subjects[0]})
    except Forbidden:
        return False
    return all(map(is_terminating, pods)) and (bool(pods) or is_terminating(pair.claim))


def _unbind(volume: Obj, context: Context) -> None:
    def change(current: Obj) -> None:
        if reserved_uid(current) == reserved_uid(volume) and not is_terminating(current):
            unbind(current)

    edit_on_retain(context, volume, change)


def _applied_by(volume: Obj) -> str:
    return "Flux" if is_applied_by_flux(volume) else "Argo CD" * is_applied_by_argo_cd(Ref.of(PV, volume), volume)


def _note_claim(claim: Obj, volume: Obj) -> None:
    metadata = {key: value for key, value in claim["metadata"].items() if key != "managedFields"}
    text = json.dumps({**claim, "metadata": metadata}, separators=(",", ":"))
    if len(text) < _MOST_ANNOTATION_BYTES:
        volume["metadata"].setdefault("annotations", {})[CLAIM_TO_REPAIR] = text


def _is_about_to_go(pair: Pair, context: Context) -> bool:
    """Whether its PVC goes even if we stop nothing."""
    if pair.claim_ref is None or not is_terminating(pair.claim):
        return bool(pair.doom)
    pods = context.client.list(POD, pair.claim_ref.namespace)
    return all(is_terminating(pod) for pod in pods if pair.claim_ref in claims_of_pod(pod))


def _retain(volume: Obj, pair: Pair, for_repair: bool, context: Context) -> None:
    ref, leaving = Ref.of(PV, volume), pair.claim if for_repair and is_terminating(pair.claim) else None
    try:
        reply = context.client.edit(PV, volume, partial(_retain_for, leaving))
    except NotFound as error:
        raise LifeboatError("The volume went before Retain could be set, and its disk may have gone too.") from error
    # The deleter does not look at the policy again, so a success on a Released volume proves nothing.
    if phase_of(reply) in ("Released", "Failed"):
        detail = (
            f"It was already {phase_of(reply)} with the policy {policy_of(volume)}, so Retain may have come too late. "
            "Check that its disk still exists."
        )
        context.report.notes.append(f"{ref}: {detail}")
        step = Command("recover", volumes=ref.name)
        context.report.findings.append(Finding(f"pv_{phase_of(reply).lower()}", "critical", ref, detail, step))
    tool, was_undone = _applied_by(reply), ORIGINAL_POLICY in annotations_of(volume)
    will_not_hold = policy_of(reply) != "Retain" or ((tool or was_undone) and not is_terminating(reply))
    if will_not_hold and reserved_uid(reply) and _is_about_to_go(pair, context):
        reply = context.client.edit(PV, reply, unbind)
    if policy_of(reply) != "Retain":
        raise _did_not_hold(reply)
    if tool:
        context.report.notes.append(f"{tool} applies {ref}, and may put {policy_of(volume)} back. Put Retain in Git.")


def _did_not_hold(volume: Obj) -> LifeboatError:
    state = "It is reserved by name alone, so it cannot be Released and its data is safe."
    if reserved_uid(volume):
        state = "Its disk is erased if its PVC goes, so keep its pods running."
    return LifeboatError(
        f"Retain did not hold on {Ref.of(PV, volume)}: the server answered with the policy {policy_of(volume)}, so a "
        f"mutating webhook or policy rewrites it. {state} Exempt it from that webhook "
        "(`kubectl get mutatingwebhookconfigurations`), and run the same command again."
    )


def _retain_for(leaving: Obj | None, volume: Obj) -> None:
    set_retain(volume)
    if leaving:
        _note_claim(leaving, volume)


def _keep_copies(volumes: Iterable[tuple[Obj, Pair]], for_repair: bool, context: Context) -> None:
    def is_kept(volume: Obj, claim: Obj | None) -> bool:
        copy = newest.get(uid_of(volume))
        if copy is None or policy_of(volume) != "Retain" or copy.get(FOR_REPAIR, False) < is_owed(claim):
            return False
        retained = deepcopy(copy["volume"])
        set_retain(retained)
        return (_substance(retained), _substance(copy["claim"])) == (_substance(volume), _substance(claim))

    def is_owed(claim: Obj | None) -> bool:
        return for_repair and is_terminating(claim)

    try:
        newest = {uid_of(entry.data["volume"]): entry.data for entry in context.journal.read().entries(RETAIN)}
        context.journal.save(
            Entry(RETAIN, pair.subjects, {"volume": v, "claim": pair.claim, FOR_REPAIR: is_owed(pair.claim)}, "done")
            for v, pair in volumes
            if not is_kept(v, pair.claim)
        )
    except LifeboatError as error:
        context.report.notes.append(f"No copy of the volumes and claims could be kept in the journal. {error}")


def _substance(obj: Obj | None) -> tuple[object, ...]:
    """What an object that is made from a copy would have."""
    annotations = {key: value for key, value in annotations_of(obj).items() if key != CLAIM_TO_REPAIR}
    return (uid_of(obj), obj["spec"], labels_of(obj), annotations) if obj else ()


def _put_back(ref: Ref, context: Context) -> Outcome:
    volume = context.client.get(ref)
    if volume is None:
        raise LifeboatError("The volume no longer exists.")

    def change(current: Obj) -> None:
        if ORIGINAL_POLICY not in annotations_of(current):
            return
        current["metadata"]["annotations"].pop(CLAIM_TO_REPAIR, None)
        current["spec"]["persistentVolumeReclaimPolicy"] = original_policy(current)
        del current["metadata"]["annotations"][ORIGINAL_POLICY]

    reply = context.client.edit(PV, volume, change)
    if reply is not volume and policy_of(reply) != original_policy(volume):
        raise LifeboatError(f"The server answered with the policy {policy_of(reply)}: a webhook or policy keeps it so.")
    return Outcome(changed=reply is not volume)
