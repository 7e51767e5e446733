"""Which claim a volume belongs to. Every doubt is a refusal: a wrong answer hands one claim another's data."""

from __future__ import annotations

from dataclasses import replace

from ..._command import Command
from ..._kube.kinds import NAMESPACE, PVC
from ..._kube.objects import Obj, Ref, annotations_of, is_terminating, name_of, phase_of, uid_of
from ..._resources.checkpoints.model import way_back
from ..._resources.volumes.classes import class_mismatch
from ..._resources.volumes.copies import CHANGED_BY, Copy
from ..._resources.volumes.manifests import binding_mismatch, claim_for, claim_manifest
from ..._resources.volumes.operator_claims import mark_for_its_operator
from ..._resources.volumes.pairs import Pair, reserved_for, volume_name_of
from ..._text import listed
from .binding import taken_name
from .choice import choose_volume
from .goal import Goal, Refused
from .survey import Survey, Target


def copy_of(survey: Survey, pair: Pair) -> Copy | None:
    """The journal's newest copy. For a live claim it must be of that very claim, since names get used again."""
    copies = survey.copies[pair.volume_ref] if pair.volume_ref else []
    for copy in copies:
        if copy.claim_ref != pair.claim_ref:
            continue
        if pair.claim is None and copy.claim is None:
            return _with_earlier_claim(copy, copies)
        made_by = annotations_of(copy.claim).get(CHANGED_BY)
        same = uid_of(copy.claim) == uid_of(pair.claim) or (made_by and not uid_of(copy.claim))
        if pair.claim is None or (same and made_by == annotations_of(pair.claim).get(CHANGED_BY)):
            return copy
    return None


def _with_earlier_claim(copy: Copy, copies: list[Copy]) -> Copy:
    """Add the PVC to a copy that was taken after that had gone, from the newest one of the same PV that has it."""
    for each in copies:
        if each.claim and each.claim_ref == copy.claim_ref and uid_of(each.volume) == uid_of(copy.volume):
            return replace(copy, claim=each.claim)
    return copy


def needs_binding(pair: Pair) -> bool:
    """A claim that is Lost, or that waits in vain because its volume remembers an earlier claim."""
    return pair.claim is not None and (pair.is_released or phase_of(pair.claim) == "Lost")


def settle_claim(survey: Survey, target: Target, goal: Goal) -> None:
    """Check that the goal's volume may go to its claim, and prepare that claim if it has to be created."""
    wanted = goal.target_ref
    if wanted is None:
        return
    survey.seen.list(PVC)
    present = survey.seen.find(wanted)
    if goal.holder and wanted == goal.pair.claim_ref:
        _check_holder(survey, target, goal)
    elif present:
        _check_waiter(survey, target, goal, present)
    else:
        _check_namespace(survey, wanted, may_be_absent=bool(goal.desired.snapshot))
        _check_choice(survey, target)
    if present is None or is_terminating(present):
        source = goal.holder or target.new_claim or goal.claim
        name = goal.volume_ref.name
        goal.new_claim = (
            claim_manifest(survey.seen, source, name, wanted) if source else claim_for(goal.new_volume, wanted)
        )
        mark_for_its_operator(survey.seen, survey.request.manager_types, goal.new_claim)
        goal.new_claim["metadata"].setdefault("annotations", {})[CHANGED_BY] = goal.entry.id


def _check_holder(survey: Survey, target: Target, goal: Goal) -> None:
    pair, owner = goal.pair, reserved_for(goal.pair.volume)
    if pair.claim_ref is None or pair.volume is None or owner == pair.claim_ref:
        return
    if owner and survey.seen.find(owner) and volume_name_of(survey.seen.find(owner)) in ("", goal.volume_ref.name):
        raise Refused(f"Its volume {goal.volume_ref.name} belongs to {owner}, which exists. It is not taken from it.")
    rivals = [
        other.claim_ref for other in survey.pairs_by_subject[goal.volume_ref] if other.claim_ref != pair.claim_ref
    ]
    foreign = owner is not None and owner.namespace != pair.claim_ref.namespace
    chosen = len(survey.targets_by_subject[goal.volume_ref]) == 1 and target.named
    if (rivals or foreign) and not chosen:
        cause = f"is also named by {listed(rivals)}" if rivals else f"holds the data of {owner}"
        raise Refused(
            f"Its volume {goal.volume_ref.name} {cause}. If this claim should have it, name the claim.",
            Command("recover", claims=pair.claim_ref.full_name),
        )


def _check_waiter(survey: Survey, target: Target, goal: Goal, claim: Obj) -> None:
    ref, other = Ref.of(PVC, claim), volume_name_of(claim)
    if goal.holder and other != goal.volume_ref.name:
        raise Refused(
            f"The target {ref} already exists. Choose another lifeboat_to_claim, or delete that claim, "
            "which may erase its disk."
        )
    if other not in ("", goal.volume_ref.name):
        raise Refused(taken_name(ref, other, goal.volume_ref))
    if is_terminating(claim):
        raise Refused(f"{ref} is being deleted and has no volume. Run again when it has gone.")
    _check_choice(survey, target)
    if cause := binding_mismatch(goal.new_volume, claim) or class_mismatch(survey.seen, goal.new_volume, claim):
        raise Refused(f"{goal.volume_ref} cannot serve {ref}: {cause}. Create the claim again to match, or delete it.")


def _check_choice(survey: Survey, target: Target) -> None:
    """Refuse the target's PV if another one that names its PVC has, or may have, the data."""
    claim = target.pair.claim_ref
    if claim is None or target.prior or target.desired.to_claim:
        return
    volumes = [pair.volume for pair in survey.pairs_by_subject[claim] if pair.volume]
    if len(volumes) <= 1:
        return
    asked_for = [other for other in survey.targets_by_subject[claim] if other.named]
    if target.pair.volume is None and asked_for == [target]:
        return  # The user has chosen a PV that only the journal or a snapshot has.
    named = [other.pair.volume_ref.name for other in asked_for if other.pair.volume_ref]
    choice = choose_volume(volumes, survey.seen.find(claim), named=named)
    way = "Name the right one, and only that, in lifeboat_volumes."
    if choice.doubt:
        raise Refused(f"{choice.doubt} {way}")
    if choice.volumes != [target.pair.volume]:
        raise Refused(f"Several PVs once belonged to it, and {name_of(choice.volumes[0])} comes first. {way}")


def _check_namespace(survey: Survey, claim: Ref, *, may_be_absent: bool) -> None:
    namespace = survey.seen.get(Ref(NAMESPACE, "", claim.namespace))
    if (namespace is None and not may_be_absent) or is_terminating(namespace):
        state = "is being deleted" if namespace else "does not exist"
        raise Refused(
            f"The namespace of {claim} {state}. Create it, or set lifeboat_to_claim to a claim in another namespace, "
            "or have all of it brought back.",
            way_back(claim.namespace),
        )
