"""Decide, for one unfinished deletion, the mildest thing to do now, what to wait for, and what stands in the way."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field

from ..._command import NextStep
from ..._kube.kinds import CRD, NAMESPACE, POD
from ..._kube.objects import Obj, Ref, dig, finalizers_of, is_terminating, owners_of
from ..._kube.view import View
from ..._resources.addresses import addresses_of
from ..._resources.blockers import Blocker
from ..._resources.contents import Item, created_at, deleted_at, is_event
from ..._resources.volumes.pairs import HOLD
from ..._text import listed
from ..volumes.hold import leftover_step
from . import moves
from .cases import Case
from .finalizers import ARGO_CD, foreign, guarded, judge, volume_in_use
from .moves import Move
from .policy import Policy, unstick_command

# The controllers of namespaces and CRDs act up to 5 s after a change.
REACTION_SECONDS = 7
# After this long without their doing so, we do their work.
PATIENCE_SECONDS = 15
_MADE_WITH_A_NAMESPACE = {("serviceaccounts", "default"), ("configmaps", "kube-root-ca.crt")}


@dataclass(frozen=True)
class Hold:
    detail: str
    # A command that helps. Without one, the way past is force.
    next: NextStep = ""


@dataclass(frozen=True)
class Wait:
    until: float
    detail: str
    on_controller: bool = False


@dataclass(frozen=True)
class Nudge:
    at: float
    # How many objects were left. When that changes, the controller has something new to do.
    left: int


@dataclass
class Assessment:
    case: Case
    moves: list[Move] = field(default_factory=list)
    # What follows if nothing else moves. Check mode shows these too.
    later: list[Move] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    # Deletions that are the controller's to make. They are only tried, to learn early what would reject them.
    trials: list[Move] = field(default_factory=list)
    # Dead webhooks in the way, and APIServices that could be removed.
    blockers: list[Blocker] = field(default_factory=list)
    nudge: Move | None = None
    # False when a nudge would be rejected. The controller then gets the same time without one.
    can_nudge: bool = True


class Assessor:
    """Remembers its nudges from one round to the next."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.nudges: dict[Ref, Nudge] = {}
        self.is_out_of_time = False

    def assess(self, case: Case, seen: View) -> Assessment:
        assessment = Assessment(case)
        if case.target.kind == NAMESPACE and not is_terminating(case.obj):
            self._orphans(assessment, seen)
        elif case.obj and case.target.kind in (NAMESPACE, CRD):
            self._container(assessment, Item.of(case.target.kind, case.obj), seen)
        elif case.obj:
            self._single(assessment, Item.of(case.target.kind, case.obj), seen)
        return assessment

    def _single(self, assessment: Assessment, target: Item, seen: View) -> None:
        attachments = assessment.case.contents.items
        if not attachments or volume_in_use(target.obj, seen):
            self._judge(assessment, target, seen)
            return
        # The attacher reads the volume in order to detach it, so the volume goes last.
        for item in attachments:
            if is_terminating(item.obj):
                self._judge(assessment, item, seen)
            else:
                detail = f"Have it detached from {dig(item.obj, 'spec', 'nodeName')}: it holds up {target.ref}"
                assessment.moves.append(moves.delete(item, detail))
        if finalizers := foreign(finalizers_of(target.obj)):
            assessment.later.append(moves.remove_finalizers(target, finalizers))

    def _container(self, assessment: Assessment, target: Item, seen: View) -> None:
        case = assessment.case
        guard = guarded(target.ref, [*finalizers_of(target.obj), *(dig(target.obj, "spec", "finalizers") or ())])
        if guard and not self._policy.force:
            # If the deletion is a mistake, releasing the content would do the harm.
            due = deleted_at(target.obj) + self._policy.grace_seconds
            if seen.now() < due:
                assessment.waits.append(Wait(due, guard))
            else:
                assessment.holds.append(Hold(guard))
            return
        for item in case.contents.items:
            if is_terminating(item.obj):
                self._judge(assessment, item, seen)
        if assessment.moves:
            assessment.nudge = moves.nudge(target)
        self._undeleted(assessment, target, seen.now())
        assessment.blockers += [group for group in case.groups if group.is_gone and self._policy.fix_cluster_blockers]
        for group in case.groups:
            if not group.holds_nothing:
                detail = f"{group}. What it holds in this namespace is unknown"
                assessment.holds.append(Hold(detail, group.remedy))
        if not assessment.holds:
            self._close(assessment, target, seen.now())

    def _undeleted(self, assessment: Assessment, target: Item, now: float) -> None:
        items = assessment.case.contents.items
        undeleted = [item for item in items if not is_terminating(item.obj)]
        for item in undeleted:
            if finalizers := foreign(finalizers_of(item.obj)):
                assessment.later.append(moves.remove_finalizers(item, finalizers))
        # Pods go first, so that they never run without their policies and secrets; unless they would be orphaned.
        forcing = self._policy.force and (self.is_out_of_time or (assessment.holds and not assessment.waits))
        if any(item.ref.kind == POD for item in items) and not forcing:
            undeleted = [item for item in undeleted if item.ref.kind == POD]
        deletions = [moves.delete(item, "Delete it, since the controller has not") for item in undeleted]
        if not deletions:
            return
        if forcing or self._controller_has_had_its_turn(assessment, target, now):
            assessment.moves += deletions
        else:
            assessment.trials += deletions

    def _close(self, assessment: Assessment, target: Item, now: float) -> None:
        case = assessment.case
        own = set(dig(target.obj, "spec", "finalizers") or ()) if target.ref.kind == NAMESPACE else {"kubernetes"}
        abandoned = [*foreign(finalizers_of(target.obj)), *(own - {"kubernetes"})]
        staying = [group.ref.name for group in case.groups if group not in assessment.blockers]
        move = moves.finalize(target, unchecked=staying)
        needed = bool(abandoned or staying or not own)
        due = deleted_at(target.obj) + self._policy.grace_seconds if abandoned else 0
        if not case.contents.is_empty or assessment.blockers or now < due:
            if needed:
                assessment.later.append(move)
            if now < due:
                assessment.waits.append(Wait(due, f"the grace of {target.ref} ({listed(abandoned)})"))
        elif needed or self._controller_has_had_its_turn(assessment, target, now):
            assessment.moves.append(move)

    def _controller_has_had_its_turn(self, assessment: Assessment, target: Item, now: float) -> bool:
        left = len(assessment.case.contents.items)
        # To the controller, the deletion itself was the first nudge.
        last = self.nudges.get(target.ref, Nudge(deleted_at(target.obj), -1))
        if last.left == left and now >= last.at + PATIENCE_SECONDS:
            return True
        if last.left != left and now >= last.at + REACTION_SECONDS:
            assessment.nudge = moves.nudge(target)
        elif target.ref in self.nudges:
            self.nudges[target.ref] = Nudge(last.at, left)
        until = last.at + (PATIENCE_SECONDS if last.left == left else REACTION_SECONDS)
        assessment.waits.append(Wait(until, f"the controller to finish {target.ref}", on_controller=True))
        return False

    def _orphans(self, assessment: Assessment, seen: View) -> None:
        case = assessment.case
        if case.obj:
            self._left_revived(assessment, Item.of(NAMESPACE, case.obj))
            return
        samples = {item.ref.kind: item.ref for item in case.contents.items if not is_terminating(item.obj)}
        undeletable = {kind for kind, ref in samples.items() if moves.needs_its_namespace(seen.client, ref)}
        for item in case.contents.items:
            if is_terminating(item.obj):
                self._judge(assessment, item, seen)
                continue
            if item.ref.kind not in undeletable:
                assessment.moves.append(moves.delete(item, "Delete this orphan", orphan=True))
            if finalizers := foreign(finalizers_of(item.obj)):
                assessment.later.append(moves.remove_finalizers(item, finalizers))
        # Last, so that no orphaned workload is there to start its pods again.
        if assessment.later or undeletable:
            (assessment.later if assessment.moves else assessment.moves).append(moves.revive(case.target))

    def _left_revived(self, assessment: Assessment, target: Item) -> None:
        """Plan to delete a namespace that a killed run created only to clear orphans, unless it has been used since."""
        new = [
            item.ref
            for item in assessment.case.contents.items
            if not (is_terminating(item.obj) or owners_of(item.obj) or is_event(item.ref.kind))
            and created_at(item.obj) >= created_at(target.obj)
            and (item.ref.kind.resource, item.ref.name) not in _MADE_WITH_A_NAMESPACE
        ]
        if new:
            detail = f"It was created again to clear its orphans, but has been used since: {listed(new)}"
            command = ["kubectl", "annotate", "namespace", target.ref.name, f"{moves.REVIVED}-"]
            assessment.holds.append(Hold(detail, shlex.join(command)))
        elif not assessment.case.contents.unlisted:
            assessment.moves.append(moves.delete(target, "Delete it: it was created only to clear its orphans"))

    def _judge(self, assessment: Assessment, item: Item, seen: View) -> None:
        case = assessment.case
        if HOLD in finalizers_of(item.obj):
            assessment.moves.append(Move(leftover_step(item.ref.kind, item.obj), lambda client: None))
            return
        verdict = judge(item, seen, self._policy, whole_namespace=case.target.kind == NAMESPACE)
        move = moves.remove_finalizers(item, verdict.remove, _spared(item, seen)) if verdict.remove else None
        if move and item.ref.namespace in case.absent:
            if case.target.kind == NAMESPACE:
                assessment.later.append(move)
            else:
                detail = f"{item.ref} cannot be changed, since its namespace is gone and has left other orphans too"
                assessment.holds.append(Hold(detail, unstick_command(Ref(NAMESPACE, "", item.ref.namespace))))
        elif seen.now() < verdict.due:
            waiting_on = listed(finalizers_of(item.obj)) or "to stop"
            if addresses := addresses_of(item.obj):
                waiting_on += f"; its load balancer is at {listed(addresses)}"
            assessment.waits.append(Wait(verdict.due, verdict.hold or f"{item.ref} ({waiting_on})"))
            if move and foreign(verdict.remove):
                assessment.later.append(move)
        elif move:
            assessment.moves.append(move)
        else:
            assessment.holds.append(Hold(verdict.hold, verdict.next))


def _spared(item: Item, seen: View) -> str:
    """Name what Argo CD would have deleted along with an Application, as the end of a sentence."""
    if not any(name.startswith(ARGO_CD) for name in finalizers_of(item.obj)):
        return ""
    resources: list[Obj] = dig(seen.get(item.ref), "status", "resources") or []
    names = [
        f"{each.get('kind')} {each.get('namespace', '')}/{each.get('name')}".replace(" /", " ") for each in resources
    ]
    return f": {listed(names, 20)}" if names else ""
