"""What a step needs and lets go of when its snapshot is a VolumeSnapshot. A cloud's are no objects of the cluster."""

from __future__ import annotations

from dataclasses import replace

from ...._engine.letting_go import LetGo, deleting
from ...._engine.plan import Step
from ...._kube.access import may
from ...._kube.kinds import CSI_NODE, EVENT, NODE, POD, PV, PVC, STORAGE_CLASS
from ...._kube.objects import Ref
from .objects import CONTENT, VOLUME_SNAPSHOT


def taking(step: Step, namespace: str) -> Step:
    """It also withdraws one that has failed."""
    step = removing(step, namespace)
    return replace(step, needs=step.needs + may("create", VOLUME_SNAPSHOT, namespace))


def removing(step: Step, namespace: str) -> Step:
    needs = may("get delete", VOLUME_SNAPSHOT, namespace) + may("get patch delete", CONTENT)
    going = deleting(Ref(VOLUME_SNAPSHOT, namespace, ""), Ref(CONTENT, "", ""))
    going += (LetGo("policy", Ref(CONTENT, "", "")),)
    return replace(step, needs=step.needs + needs, lets_go=step.lets_go + going)


def restoring(step: Step, namespace: str, *, copies_class: bool) -> Step:
    step = taking(step, namespace)
    step = replace(step, lets_go=step.lets_go + deleting(Ref(STORAGE_CLASS, "", "")))
    if copies_class:
        step = replace(step, needs=step.needs + may("create delete", STORAGE_CLASS))
    needs = may("create", CONTENT) + may("get create delete", PVC, namespace) + may("get list patch", PV)
    needs += may("list", EVENT, namespace) + may("list", POD, namespace)
    needs += may("get list", STORAGE_CLASS) + may("list", NODE) + may("list", CSI_NODE)
    return replace(step, needs=step.needs + needs, lets_go=step.lets_go + deleting(Ref(PVC, namespace, "")))
