"""Give a PV the reclaim policy back that it had before Retain."""

from __future__ import annotations

from functools import partial

from ..._engine.context import Context
from ..._engine.letting_go import LetGo
from ..._engine.observation import Observation
from ..._engine.plan import Job, Outcome, Step
from ..._engine.report import Refusal
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of
from ..._resources.volumes.pairs import CLAIM_TO_REPAIR, ORIGINAL_POLICY, Pair, original_policy, policy_of


def plan_put_back(seen: Observation, pair: Pair) -> Job | Refusal | None:
    """Plan the return of the PV's original policy. Returns None if it has that policy already."""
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
