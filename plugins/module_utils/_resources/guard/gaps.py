"""What the guard lets past: an object with the annotation, and a PVC that is meant to go with its owner."""

from __future__ import annotations

import re

from ..._kube.guard_pass import ALLOW_DELETE
from ..._kube.objects import Obj, annotations_of, is_terminating, name_of, owners_of
from ..workloads.ephemeral import is_ephemeral
from .rules import REPLICA_NAME


def is_exempt(obj: Obj | None) -> bool:
    return annotations_of(obj).get(ALLOW_DELETE) == "true"


def is_held(obj: Obj | None) -> bool:
    """Whether a guard that covers the object would refuse a person's delete."""
    return obj is not None and not is_exempt(obj) and not is_terminating(obj)


def goes_with_its_owner(claim: Obj) -> bool:
    """Whether the guard lets the garbage collector delete this PVC: an ephemeral one, or a StatefulSet's."""
    has_such_an_owner = any(owner["kind"] in ("Pod", "StatefulSet") for owner in owners_of(claim))
    return is_ephemeral(claim) or (has_such_an_owner and bool(re.match(REPLICA_NAME, name_of(claim))))
