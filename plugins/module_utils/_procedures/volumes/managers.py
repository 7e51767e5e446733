"""Which objects of a repair a manager could act on, and which restores it would undo."""

from __future__ import annotations

from collections.abc import Iterator

from ..._engine.report import Refusal
from ..._kube.kinds import PVC
from ..._kube.objects import Obj, Ref, controller_of, dig, name_of
from ..._kube.view import View
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.chain import Chain
from ..._resources.managers.description import type_of_owner
from ..._resources.managers.records import ManagerPauseEntry
from ..._resources.volumes.pairs import original_policy
from ..._text import listed
from ..pauses.pause_managers import ManagerPauses
from ..pauses.stop import Stop
from .goal import Goal
from .survey import Survey


def manager_policy(survey: Survey, goals: list[Goal]) -> ManagerPolicy:
    pause, allow = all(goal.desired.pause_managers for goal in goals), all(goal.desired.allow_managed for goal in goals)
    return ManagerPolicy(pause, allow, survey.request.manager_types)


def users_to_stop(view: View, stop: Stop, policy: ManagerPolicy) -> Iterator[tuple[Ref, Obj]]:
    """One that is stopped already is no obstacle, but its managers are paused too where that is allowed."""
    for pause in stop.pauses:
        if policy.pause or not pause.is_in_effect or pause.user.stop_by:
            yield pause.user.ref, view.get(pause.user.ref) or pause.user.obj


def managed_objects(view: View, goals: list[Goal], stop: Stop, policy: ManagerPolicy) -> Iterator[tuple[Ref, Obj]]:
    yield from users_to_stop(view, stop, policy)
    for goal in goals:
        if goal.holder and goal.holder_must_go:
            claim = Ref.of(PVC, goal.holder)
            yield claim, view.get(claim) or goal.holder
        # Its manager would put Delete back while no PVC holds it, or the old spec after a change.
        if (volume := goal.pair.volume) and (goal.offline_change_is_due or original_policy(volume) != "Retain"):
            yield goal.volume_ref, view.get(goal.volume_ref) or volume


def pause_managers(managers: ManagerPauses, chain: Chain, goals: list[Goal]) -> None:
    subjects = tuple(dict.fromkeys(ref for goal in goals for ref in goal.subjects))
    renamed = {g.volume_ref.name: Ref.of(PVC, g.claim).full_name for g in goals if g.claim and g.desired.to_claim}
    for entry in managers.add(chain, subjects):
        paused = ManagerPauseEntry(entry)
        paused.renamed = renamed | paused.renamed


def restored_in_part(survey: Survey, goals: list[Goal]) -> dict[Goal, Refusal]:
    """Refuse to restore only some of the instances that copy one another. The others would overwrite them."""
    restoring = [goal for goal in goals if goal.desired.snapshot]
    if not survey.request.from_snapshot or survey.request.force or any(goal.is_begun for goal in restoring):
        return {}
    restored, refusals = {goal.target_ref for goal in restoring}, {}
    for goal in restoring:
        owner = controller_of(goal.pair.claim)
        known = type_of_owner(survey.request.manager_types, owner)
        if not (owner and known and known.replicates and goal.target_ref):
            continue
        others = []
        for claim in survey.seen.list(PVC, goal.target_ref.namespace):
            if dig(controller_of(claim), "uid") == owner["uid"] and Ref.of(PVC, claim) not in restored:
                others.append(name_of(claim))
        if others:
            detail = (
                f"{owner['kind']} {owner['name']} also has {listed(others)}, which would stay as it is. "
                f"{known.product} could promote that instance, and overwrite the restored data with its own."
            )
            way = "Restore all of its PVCs in one run. To restore only this one all the same: -e lifeboat_force=true"
            refusals[goal] = Refusal(goal.target_ref, detail, way)
    return refusals
