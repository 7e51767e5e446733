"""Set Retain, and put the original policy back."""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy
from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.plan import Job, Outcome, Plan, Stage, Step
from ..._engine.report import Finding, Refusal
from ..._engine.run import Observation, Run
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.errors import NotFound
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating, labels_of, phase_of, uid_of
from .copies import RETAIN
from .pairs import Pair, policy_of, reserved_for

# Written in the same patch as the policy, since Retain comes before the journal.
ORIGINAL_POLICY = "lifeboat.k8s/original-reclaim-policy"


def retain(run: Run, pairs: Iterable[Pair]) -> None:
    """The first write of every repair. Afterwards, copies of the volumes and claims go into the journal."""
    by_volume = {Ref.of(PV, pair.volume): (pair.volume, pair) for pair in pairs if pair.volume and not pair.contested}
    jobs = [
        Job(pair.subjects, [_retain_step(ref, volume)])
        for ref, (volume, pair) in by_volume.items()
        if policy_of(volume) != "Retain"
    ]
    run.apply_at_once(Plan([Stage("Retain", jobs)]))
    if by_volume and not run.settings.check_mode:
        try:
            _keep_copies(run, by_volume.values())
        except LifeboatError as error:
            run.report.notes.append(f"No copy of the volumes and claims could be kept in the journal. {error}")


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
    namespace = seen.get(Ref(NAMESPACE, "", pair.claim_ref.namespace)) if pair.claim_ref else None
    if hazard := why_unsafe(pair, namespace):
        command = Command("recover", volumes=ref.name, reclaim_policy="original")
        return Refusal(ref, _stays(hazard, policy), command)
    return Job(pair.subjects, [put_back_step(ref, policy)])


def _stays(hazard: str, policy: str) -> str:
    return f"It stays on Retain: {hazard}, so {policy} could destroy its disk."


def put_back_step(volume: Ref, policy: str) -> Step:
    """Works on the volume of that name, so that it can follow a swap. Fails unless the volume is safely Bound."""
    detail = f"Put the policy {policy} back"
    return Step("restore_policy", volume, detail, partial(_put_back, volume), may("get patch", PV) + may("get", PVC))


def _retain_step(ref: Ref, volume: Obj) -> Step:
    return Step("retain", ref, f"Set the policy to Retain (was {policy_of(volume)})", partial(_retain, ref, volume))


def _retain(ref: Ref, volume: Obj, context: Context) -> None:
    try:
        reply = context.client.edit(PV, volume, set_retain)
    except NotFound as error:
        raise LifeboatError("The volume went before Retain could be set, and its disk may have gone too.") from error
    # The deleter does not look at the policy again, so a success on a Released volume proves nothing.
    if phase_of(reply) in ("Released", "Failed"):
        detail = (
            f"It was already {phase_of(reply)} with the policy {policy_of(volume)}, so Retain may have come too late. "
            "Check that its disk still exists."
        )
        context.report.notes.append(f"{ref}: {detail}")
        context.report.findings.append(Finding(f"pv_{phase_of(reply).lower()}", "critical", ref, detail))


def _keep_copies(run: Run, volumes: Iterable[tuple[Obj, Pair]]) -> None:
    newest = {uid_of(entry.data["volume"]): entry.data for entry in run.journal.read().entries(RETAIN)}

    def is_kept(volume: Obj, claim: Obj | None) -> bool:
        copy = newest.get(uid_of(volume))
        if copy is None or policy_of(volume) != "Retain":
            return False
        retained = deepcopy(copy["volume"])
        set_retain(retained)
        return (_substance(retained), _substance(copy["claim"])) == (_substance(volume), _substance(claim))

    run.journal.save(
        Entry(RETAIN, pair.subjects, {"volume": volume, "claim": pair.claim}, state="done")
        for volume, pair in volumes
        if not is_kept(volume, pair.claim)
    )


def _substance(obj: Obj | None) -> tuple[object, ...]:
    """What an object that is made from a copy would have."""
    return (uid_of(obj), obj["spec"], labels_of(obj), annotations_of(obj)) if obj else ()


def _put_back(ref: Ref, context: Context) -> Outcome:
    volume = context.client.get(ref)
    if volume is None:
        raise LifeboatError("The volume no longer exists.")

    def change(current: Obj) -> None:
        if ORIGINAL_POLICY not in annotations_of(current):
            return
        if hazard := _hazard(context, current):
            raise LifeboatError(_stays(hazard, original_policy(current)))
        current["spec"]["persistentVolumeReclaimPolicy"] = original_policy(current)
        del current["metadata"]["annotations"][ORIGINAL_POLICY]

    return Outcome(changed=context.client.edit(PV, volume, change) is not volume)


def _hazard(context: Context, volume: Obj) -> str:
    owner = reserved_for(volume)
    claim = context.client.get(owner) if owner else None
    namespace = context.client.get(Ref(NAMESPACE, "", owner.namespace)) if owner else None
    return why_unsafe(Pair(Ref.of(PV, volume), owner, volume, claim), namespace)


def why_unsafe(pair: Pair, namespace: Obj | None) -> str:
    """Why a policy that deletes must not be set now; empty if it may."""
    if not pair.is_bound:
        return "it is not Bound to a live claim"
    for what, obj in (("it", pair.volume), ("its claim", pair.claim), ("its claim's namespace", namespace)):
        if is_terminating(obj):
            return f"{what} is being deleted"
    return ""
