"""The two ways past the guard, the admission policy that refuses to delete what holds data."""

from __future__ import annotations

from .kinds import CRD, NAMESPACE, PV, PVC, SECRET, Kind
from .objects import Obj

# A person's way: this annotation, set to "true" on the object.
ALLOW_DELETE = "lifeboat.k8s/allow-delete"
# A repair's way: this grace period in the request. These kinds ignore a grace period, and nothing is stored, so a run
# that is killed leaves no exemption behind. Installed policies hold the number: it can never change.
PASS_SECONDS = 5433_2628
GUARDED_KINDS = (PVC, PV, NAMESPACE, CRD, SECRET)


def guard_pass(kind: Kind) -> Obj:
    """What to add to the DeleteOptions."""
    return {"gracePeriodSeconds": PASS_SECONDS} if kind in GUARDED_KINDS else {}


def drop_exemption(obj: Obj) -> None:
    """Consent to delete an object does not pass to the one that takes its place."""
    (obj["metadata"].get("annotations") or {}).pop(ALLOW_DELETE, None)
