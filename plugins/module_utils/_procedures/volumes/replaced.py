"""When another disk takes a PV's place, the disk that leaves gets a PV of its own, on Retain."""

from __future__ import annotations

import copy
import json
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..._claim_ref import keep_released
from ..._cloud.tags import digest
from ..._engine.context import Context
from ..._engine.letting_go import deleting
from ..._engine.plan import Job, Step
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref, annotations_of, dig, name_of
from ..._kube.view import View
from ..._resources.managers.sources import drop_marks
from ..._resources.volumes.copies import CHANGED_BY, DISK_FROM
from ..._resources.volumes.manifests import has_same_source, volume_manifest
from ..._resources.volumes.pairs import NO_CLAIM, policy_of, reserve, reserved_for, reserved_uid
from ..._resources.volumes.sharing import is_same_disk, source_of
from .binding import Binding, create_volume
from .goal import Goal, Refused
from .survey import Survey

# On the PV that keeps the disk: the PVC that ran on it.
REPLACED = "lifeboat.k8s/replaced-for"
# On the PV that the PVC still has: the name of the one that keeps its former disk.
KEPT_AS = "lifeboat.k8s/former-disk-kept-as"
_CONTROLLER_SECONDS = 10


def in_place_of(newer: Obj, manifest: Obj) -> Obj:
    """`manifest`, marked so that whichever run swaps it in keeps the disk of `newer`."""
    marked = copy.deepcopy(manifest)
    marked["metadata"].setdefault("annotations", {})[KEPT_AS] = keeper_name(newer)
    return marked


def keeper_jobs(survey: Survey, goal: Goal, notes: list[str]) -> list[Job]:
    """Create the keeper after a replacement, or delete it once a rollback has put its disk back."""
    leaving, target = goal.volume, goal.target_ref
    if goal.change not in ("previous", "disk") or leaving is None or target is None:
        return []
    if keeps_the_disk_that_leaves(goal):
        step, note = keep_disk(survey.seen, leaving, target)
        notes.append(f"{note} rollback swaps the two disks again.")
        steps = [step, *_retiring_steps(survey, goal, notes)]
    else:
        steps = _reviving_steps(survey, goal, leaving, target)
    if keeper := _keeper_to_drop(survey, goal):
        ref, detail = Ref.of(PV, keeper), f"Delete it: its disk goes back to {target}"
        needs = may("get delete", PV)
        steps.append(Step("delete_volume", ref, detail, partial(_drop, keeper), needs, lets_go=deleting(ref)))
    return [Job((*goal.subjects, *(step.target for step in steps)), steps, [goal.written()])] if steps else []


def keep_disk(seen: View, leaving: Obj, target: Ref) -> tuple[Step, str]:
    """Return the step that gives the disk of `leaving` a PV of its own, and the note that tells the user of it."""
    manifest = keeper_manifest(seen, leaving, target)
    disk = dig(leaving, "spec", "csi", "volumeHandle") or f"of {Ref.of(PV, leaving)}"
    note = (
        f"The disk that {target} ran on, {disk}, is kept with all that was written to it: as PV {name_of(manifest)}, "
        f"on Retain, reserved for a PVC {_spare_claim(target).full_name}."
    )
    detail, needs = f"Keep disk {disk} on Retain", may("get create patch", PV)
    return Step("keep_volume", Ref.of(PV, manifest), detail, partial(_keep, manifest), needs), note


def keeps_the_disk_that_leaves(goal: Goal) -> bool:
    return goal.volume is not None and annotations_of(goal.new_volume).get(KEPT_AS) == keeper_name(goal.volume)


def volumes_to_retire(survey: Survey, goal: Goal) -> tuple[Obj, ...]:
    """The PVs that have the goal's new disk until now, and that `keeper_jobs` deletes."""
    earlier = earlier_volume(survey, goal) if keeps_the_disk_that_leaves(goal) else None
    return tuple(filter(None, (earlier, _keeper_to_drop(survey, goal))))


def keeper_to_create(survey: Survey, volume: Obj, target: Ref) -> Obj:
    """The shortest manifest of a PV that keeps this disk, for a user who has seen that the disk is there."""
    manifest = keeper_manifest(survey.seen, volume, target)
    metadata = {"name": name_of(manifest), "annotations": {REPLACED: target.full_name}}
    return {**manifest, "metadata": metadata}


def keeper_manifest(seen: View, volume: Obj, target: Ref) -> Obj:
    manifest = volume_manifest(seen, volume)
    drop_marks(manifest)
    kept = {key: value for key, value in annotations_of(manifest).items() if not key.startswith("lifeboat.k8s/")}
    kept.pop("pv.kubernetes.io/bound-by-controller", None)
    annotations = {**kept, REPLACED: target.full_name}
    manifest["metadata"] |= {"name": keeper_name(volume), "finalizers": [], "annotations": annotations}
    reserve(manifest, _spare_claim(target))
    return manifest


def _spare_claim(target: Ref) -> Ref:
    """A name of its own, so that the PVC never comes back to the disk by chance."""
    return replace(target, name=f"{target.name[:240]}-replaced")


def earlier_volume(survey: Survey, goal: Goal) -> Obj | None:
    """The PV whose disk the goal puts under another name, while it exists."""
    name = annotations_of(goal.new_volume).get(DISK_FROM)
    found = survey.seen.find(Ref(PV, "", name)) if name else None
    return found if found and has_same_source(found, goal.new_volume) else None


def _retiring_steps(survey: Survey, goal: Goal, notes: list[str]) -> list[Step]:
    """Whoever put Delete back on one of two PVs would erase the disk of both."""
    if (earlier := earlier_volume(survey, goal)) is None:
        return []
    ref = Ref.of(PV, earlier)
    notes.append(f"The disk of {ref} is now that of {goal.volume_ref}. If your manifests have the former, take it out.")
    detail, needs = f"Delete it: its disk is now that of {goal.volume_ref.name}", may("get delete", PV)
    return [Step("delete_volume", ref, detail, partial(_retire, earlier), needs, lets_go=deleting(ref))]


def _reviving_steps(survey: Survey, goal: Goal, leaving: Obj, target: Ref) -> list[Step]:
    """In a rollback, the disk that leaves gets its earlier PV again, kept Released as that was."""
    marks = annotations_of(leaving)
    if DISK_FROM not in marks or marks.get(KEPT_AS) != keeper_name(goal.new_volume):
        return []
    manifest = volume_manifest(survey.seen, leaving)
    kept = {key: value for key, value in marks.items() if key not in (DISK_FROM, KEPT_AS, CHANGED_BY)}
    manifest["metadata"] |= {"name": marks[DISK_FROM], "finalizers": [], "annotations": kept}
    reserve(manifest, replace(target, uid=NO_CLAIM))
    keep_released(manifest)
    ref, detail = Ref.of(PV, manifest), f"Create it again on Retain, for the disk that {target} leaves"
    return [Step("keep_volume", ref, detail, partial(_keep, manifest), may("get create patch", PV))]


def _retire(earlier: Obj, context: Context) -> None:
    def check(current: Obj) -> None:
        if policy_of(current) != "Retain" or reserved_for(current) != reserved_for(earlier):
            raise LifeboatError("It has left Retain or been given to another PVC meanwhile, so it was not deleted.")

    context.client.delete(PV, earlier, check=check)
    ref = Ref.of(PV, earlier)
    with suppress(TimedOut):  # The verdict tells of one that stays.
        context.wait(f"{ref} to go", lambda: context.client.get_same(ref) is None, _CONTROLLER_SECONDS, pace=0.25)


def require_unused_keeper(survey: Survey, goal: Goal) -> None:
    if (keeper := _keeper_to_drop(survey, goal)) and (hazard := _why_it_stays(keeper)):
        raise Refused(
            f"Its former disk is that of PV {name_of(keeper)}, which {hazard}. Two PVs on one disk can corrupt it. "
            "Make sure that this PV is on Retain, delete it and its PVC, and run again."
        )


def _keeper_to_drop(survey: Survey, goal: Goal) -> Obj | None:
    keeper = survey.seen.find(Ref(PV, "", keeper_name(goal.new_volume))) if goal.change == "previous" else None
    return keeper if keeper and is_same_disk(keeper, goal.new_volume) else None


def keeper_name(volume: Obj) -> str:
    """The same for every PV object on that disk."""
    return f"{name_of(volume)[:200]}-replaced-{digest(json.dumps(source_of(volume), sort_keys=True))[:16]}"


def _keep(manifest: Obj, context: Context) -> None:
    create_volume(context, Binding(manifest))


def _why_it_stays(keeper: Obj) -> str:
    if policy_of(keeper) != "Retain":
        return "is no longer on Retain"
    return "has been given to a PVC since" if reserved_uid(keeper) else ""


def _drop(keeper: Obj, context: Context) -> None:
    def check(current: Obj) -> None:
        if hazard := _why_it_stays(current):
            raise LifeboatError(f"It {hazard}, so it was not deleted.")

    context.client.delete(PV, keeper, check=check)
