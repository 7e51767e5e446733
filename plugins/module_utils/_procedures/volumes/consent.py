"""Every reason not to stop the users of some claims, looked for before any pod stops."""

from __future__ import annotations

from ..._command import Command
from ..._engine.report import Refusal
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, PVC
from ..._kube.objects import PVC_PROTECTION, Obj, Ref, annotations_of, dig, finalizers_of, is_terminating, name_of
from ..._resources.cascade.rules import claims_taken_along
from ..._resources.checkpoints.model import way_back
from ..._resources.disks.csi.objects import RECORD, SOURCE_PROTECTION, VOLUME_SNAPSHOT, source_claim
from ..._resources.managers.advice import objection
from ..._resources.managers.chain import Chain
from ..._resources.topology.zones import volume_zones
from ..._resources.volumes.manifests import GARBAGE_COLLECTOR_FINALIZERS
from ..._resources.volumes.pairs import HOLD
from ..._resources.workloads.ephemeral import is_ephemeral
from ..._resources.workloads.users import claims_of_pod
from ..._text import listed, split_list
from ..pauses.stop import Stop
from .dead_nodes import require_that_pods_can_stop
from .goal import Goal, Refused
from .survey import Survey


def objections(survey: Survey, goals: list[Goal], stop: Stop, repaired: set[Ref], chain: Chain) -> list[Refusal]:
    """One refusal for each claim of the group, or none. `repaired` has the subjects of every repair in the plan."""
    try:
        for goal in goals:
            if goal.holder and goal.holder_must_go:
                _require_that_it_can_go(survey, goal, goal.holder)
            _require_one_zone_for_pods(survey, goal, goals, stop)
        require_no_casualties(survey, stop.claims_let_go - stop.claims, repaired)
        going = (Ref.of(PVC, goal.holder) for goal in goals if goal.holder and goal.holder_must_go)
        for hazard in claims_taken_along(survey.seen, (*going, *stop.pods_to_go)):
            raise Refused(hazard.detail, hazard.next)
        require_consent(stop, chain, downtime=all(goal.desired.allow_downtime for goal in goals))
        require_that_pods_can_stop(survey, stop)
    except Refused as refused:
        return [Refusal(claim, str(refused), refused.next_step) for claim in sorted(stop.claims, key=str)]
    return []


def require_consent(stop: Stop, chain: Chain, *, downtime: bool) -> None:
    for user in (pause.user for pause in stop.pauses if pause.user.hazard and not pause.is_in_effect):
        raise Refused(f"Only {user.ref} can stop its pods, and {user.hazard}, then run again.")
    sentences, variables = [], []
    if stop.disturbed and not downtime:
        sentences.append(f"This needs downtime: {listed(stop.disturbed)} must stop.")
        variables.append("-e lifeboat_allow_downtime=true")
    if managers := objection(chain):
        sentences.append(managers.detail)
        variables.append(managers.options)
    if sentences:
        raise Refused(" ".join(sentences), f"the same command with {' '.join(variables)}")


def require_no_casualties(survey: Survey, claims: set[Ref], repaired: set[Ref]) -> None:
    """A pod that stops lets go of all its claims, and cannot mount a Terminating or absent volume again."""
    for claim in sorted(claims, key=str):
        for pair in survey.pairs_by_subject[claim]:
            if pair.claim is None or pair.volume_ref is None or is_ephemeral(pair.claim):
                continue
            volume_is_unfit = (pair.volume is None or is_terminating(pair.volume)) and pair.volume_ref not in repaired
            if is_terminating(pair.claim) or volume_is_unfit:
                raise Refused(
                    f"Stopping the pods would let go of {claim}, which is damaged and is not being repaired in this "
                    "run. Select it too, or see its own refusal.",
                    Command("recover", namespaces=claim.namespace, allow_downtime=True),
                )


def _require_that_it_can_go(survey: Survey, goal: Goal, claim: Obj) -> None:
    ref = Ref.of(PVC, claim)
    if is_ephemeral(claim):
        raise Refused(f"{ref} is an ephemeral volume of its pod, and goes with it. Its volume is on Retain.")
    if goal.target_ref == ref and is_terminating(survey.seen.get(Ref(NAMESPACE, "", ref.namespace))):
        raise Refused(
            "Its namespace is being deleted, so the claim cannot be created again there. Its volume is on Retain.",
            way_back(ref.namespace),
        )
    others = [
        name for name in finalizers_of(claim) if name not in (PVC_PROTECTION, HOLD, *GARBAGE_COLLECTOR_FINALIZERS)
    ]
    if others == [SOURCE_PROTECTION] and not is_terminating(claim) and _is_held_only_by_us(survey, ref):
        return  # The repair waits for that snapshot before it stops a pod.
    if others:
        raise Refused(
            f"{ref} would stay Terminating after its pods stop, because of {listed(others)}."
            f"{_snapshots_of(survey, ref)} Have that finalizer removed, then run again."
        )


def _unready_snapshots(survey: Survey, claim: Ref) -> list[Obj] | None:
    try:
        is_served = survey.seen.kind(VOLUME_SNAPSHOT.api_version, VOLUME_SNAPSHOT.name)
        snapshots = survey.seen.list(VOLUME_SNAPSHOT, claim.namespace) if is_served else None
    except Forbidden:
        return None
    return snapshots and [s for s in snapshots if source_claim(s) == claim.name and not dig(s, "status", "readyToUse")]


def _is_held_only_by_us(survey: Survey, claim: Ref) -> bool:
    unready = _unready_snapshots(survey, claim)
    return survey.request.snapshot and unready is not None and all(RECORD in annotations_of(each) for each in unready)


def _snapshots_of(survey: Survey, claim: Ref) -> str:
    unready = [
        f"{name_of(snapshot)} ({'failed' if dig(snapshot, 'status', 'error') else 'in progress'})"
        for snapshot in _unready_snapshots(survey, claim) or ()
    ]
    return f" These VolumeSnapshots hold it: {listed(unready)}. Wait for them, or delete them." if unready else ""


def _require_one_zone_for_pods(survey: Survey, goal: Goal, goals: list[Goal], stop: Stop) -> None:
    """A pod cannot run with disks in two zones."""
    zones, moving = set(split_list(goal.desired.to_zone)), {other.pair.claim_ref for other in goals}
    pods = (claims for claims in map(claims_of_pod, stop.pods if zones else ()) if goal.pair.claim_ref in claims)
    for claim in {claim for claims in pods for claim in claims} - moving:
        for pair in survey.pairs_by_subject[claim]:
            theirs = volume_zones(pair.volume) if pair.volume and pair.claim else ()
            if theirs and not zones.intersection(theirs):
                raise Refused(f"Its pod also uses {claim}, whose disk would stay in {listed(theirs)}. Select both.")
