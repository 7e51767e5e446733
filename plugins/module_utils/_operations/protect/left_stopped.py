"""Save a workload as running that only a hook has stopped, in a run that did not get to start it again."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy

from ..._engine.fields import Field, read, write
from ..._kube.objects import Obj
from ..._resources.checkpoints.model import Saved, SavedContents
from ..._resources.managers.catalogue import BUILT_IN
from ..._resources.managers.patches import fields_of

# What stops a workload of any kind. Operators have their own ways besides.
_STOPS: tuple[Obj, ...] = ({"spec": {"replicas": 0}}, {"spec": {"suspend": True}}, {"spec": {"paused": True}})


def take_back_stops(contents: SavedContents, before: list[Saved]) -> list[Saved]:
    """Undo, in the contents, each stop that the objects did not have before. Return the objects that had one.

    Any other difference may be the user's work since, and stays.
    """
    earlier = {each.ref.uid: each for each in before}
    objects, changed = [], []
    for saved in contents.objects:
        then = earlier.get(saved.ref.uid)
        stops = list(_stops_since(then, saved.live)) if then else []
        if stops:
            saved = Saved(saved.kind, deepcopy(saved.live))
            for stop in stops:
                write(saved.live, stop.path, stop.before)
            changed.append(saved)
        objects.append(saved)
    contents.objects = objects
    return changed


def _stops_since(then: Saved, now: Obj) -> Iterator[Field]:
    patches = list(_STOPS)
    for manager in BUILT_IN:
        if (manager.group, manager.kind) == (then.kind.group, then.kind.name):
            patches.append(manager.pause_of(then.live))
    for patch in patches:
        yield from (each for each in fields_of(then.live, patch) if read(now, each.path) == each.after)
