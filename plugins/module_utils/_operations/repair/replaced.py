"""When another disk takes a PV's place, the disk that leaves gets a PV of its own, on Retain."""

from __future__ import annotations

import copy
import json
from dataclasses import replace
from functools import partial

from ..._cloud.tags import digest
from ..._engine.context import Context
from ..._engine.letting_go import deleting
from ..._engine.plan import Job, Step
from ..._engine.recreate import create_or_find
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref, annotations_of, dig, name_of
from ..._resources.volumes.manifests import has_same_source, volume_manifest
from ..._resources.volumes.pairs import policy_of, reserve, reserved_uid
from ..._resources.volumes.sharing import source_of
from .goal import Goal, Refused
from .survey import Survey

# On the PV that keeps the disk: the PVC that ran on it.
REPLACED = "lifeboat.k8s/replaced-for"
# On the PV that the PVC still has: the name of the one that keeps its former disk.
KEPT_AS = "lifeboat.k8s/former-disk-kept-as"


def in_place_of(newer: Obj, manifest: Obj) -> Obj:
    """`manifest`, marked so that whichever run swaps it in keeps the disk of `newer`."""
    marked = copy.deepcopy(manifest)
    marked["metadata"].setdefault("annotations", {})[KEPT_AS] = _keeper_name(newer)
    return marked


def keeper_jobs(survey: Survey, goal: Goal, notes: list[str]) -> list[Job]:
    """Create the keeper after a replacement, or delete it once a rollback has put its disk back."""
    leaving, target = goal.volume, goal.target_ref
    if goal.change != "previous" or leaving is None or target is None:
        return []
    if annotations_of(goal.new_volume).get(KEPT_AS) == (name := _keeper_name(leaving)):
        ref, spare = Ref(PV, "", name), replace(target, name=f"{target.name[:240]}-replaced")
        manifest = volume_manifest(survey.seen, leaving)
        kept = {key: value for key, value in annotations_of(manifest).items() if not key.startswith("lifeboat.k8s/")}
        kept.pop("pv.kubernetes.io/bound-by-controller", None)
        manifest["metadata"] |= {"name": name, "finalizers": [], "annotations": {**kept, REPLACED: target.full_name}}
        # Under a name of its own, so that the PVC never comes back to it by chance.
        reserve(manifest, spare)
        disk = dig(leaving, "spec", "csi", "volumeHandle") or f"of {goal.volume_ref}"
        notes.append(
            f"The disk that {target} ran on, {disk}, is kept with all that was written to it: as PV {name}, on Retain, "
            f"reserved for a PVC {spare.full_name}. rollback swaps the two disks again."
        )
        step = Step("keep_volume", ref, f"Keep disk {disk} on Retain", partial(_keep, manifest), may("get create", PV))
        return [Job((*goal.subjects, ref), [step], [goal.written()])]
    if not (keeper := _keeper_to_drop(survey, goal)):
        return []
    ref, detail = Ref.of(PV, keeper), f"Delete it: its disk goes back to {target}"
    step = Step("delete_volume", ref, detail, partial(_drop, keeper), may("get delete", PV), lets_go=deleting(ref))
    return [Job((*goal.subjects, ref), [step], [goal.written()])]


def require_unused_keeper(survey: Survey, goal: Goal) -> None:
    if (keeper := _keeper_to_drop(survey, goal)) and (hazard := _why_it_stays(keeper)):
        raise Refused(
            f"Its former disk is that of PV {name_of(keeper)}, which {hazard}. Two PVs on one disk can corrupt it. "
            "Make sure that this PV is on Retain, delete it and its PVC, and run again."
        )


def _keeper_to_drop(survey: Survey, goal: Goal) -> Obj | None:
    name = annotations_of(goal.volume).get(KEPT_AS)
    is_going_back = goal.change == "previous" and name == _keeper_name(goal.new_volume)
    return survey.seen.find(Ref(PV, "", name)) if name and is_going_back else None


def _keeper_name(volume: Obj) -> str:
    """The same for every PV object on that disk."""
    return f"{name_of(volume)[:200]}-replaced-{digest(json.dumps(source_of(volume), sort_keys=True))[:16]}"


def _keep(manifest: Obj, context: Context) -> None:
    keeper = create_or_find(context, PV, manifest)
    if not has_same_source(keeper, manifest) or policy_of(keeper) != "Retain":
        raise LifeboatError("It is not on Retain, or not on that disk. Look at it before anything deletes it.")


def _why_it_stays(keeper: Obj) -> str:
    if policy_of(keeper) != "Retain":
        return "is no longer on Retain"
    return "has been given to a PVC since" if reserved_uid(keeper) else ""


def _drop(keeper: Obj, context: Context) -> None:
    def check(current: Obj) -> None:
        if hazard := _why_it_stays(current):
            raise LifeboatError(f"It {hazard}, so it was not deleted.")

    context.client.delete(PV, keeper, check=check)
