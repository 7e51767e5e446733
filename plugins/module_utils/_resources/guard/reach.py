"""The objects that a guard on some namespaces and CRDs stands for, and what it is holding back."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, PV, PVC
from ..._kube.objects import Obj, Ref, is_terminating, owners_of, phase_of, uid_of
from ..._kube.view import View
from ..cascade.collateral import secrets_named_by
from ..volumes.pairs import Pair, pair_up, policy_of, reserved_for
from ..workloads.ephemeral import is_ephemeral
from .gaps import goes_with_its_owner, is_exempt, is_held
from .policy import namespace_ref
from .rules import REPLICA_NAME


def is_kept_from_release(volume: Obj | None) -> bool:
    """Whether a guard that covers this PV keeps it from becoming Released, which would erase its disk."""
    if volume is None or is_exempt(volume) or phase_of(volume) in ("Released", "Failed"):
        return False
    return policy_of(volume) != "Retain" and belongs_to_a_replica(volume)


def belongs_to_a_replica(volume: Obj) -> bool:
    """Whether the PV's PVC is named like a StatefulSet's, so that only the PV's own annotation lets its disk go."""
    claim = reserved_for(volume)
    return claim is not None and bool(re.match(REPLICA_NAME, claim.name))


def keys_of(volumes: Iterable[Obj], names: Collection[Ref]) -> dict[Ref, Ref]:
    """The Secrets that the PVs of these namespaces name, each with one of the namespaces that need it."""
    keys = {}
    for volume in volumes:
        claim = reserved_for(volume)
        if claim and namespace_ref(claim.namespace) in names:
            for key in secrets_named_by(volume):
                keys[key] = namespace_ref(claim.namespace)
    return keys


def standing_owners(view: View, ref: Ref, obj: Obj) -> list[Obj]:
    """The object's owner references, without those whose owner has gone or is going. Raises Forbidden."""
    standing = []
    for owner in owners_of(obj):
        kind = view.kind_in(owner["apiVersion"].rpartition("/")[0], owner["kind"])
        if kind is None:
            continue
        if kind.namespaced and not ref.namespace:
            standing.append(owner)  # The garbage collector cannot resolve it, and never acts on it.
            continue
        found = view.read(Ref(kind, ref.namespace if kind.namespaced else "", owner["name"]))
        if uid_of(found) == owner["uid"] and not is_terminating(found):
            standing.append(owner)
    return standing


class GuardCoverage:
    def __init__(self, view: View, names: Collection[Ref]) -> None:
        namespaces = sorted(ref.name for ref in names if ref.kind == NAMESPACE)
        volumes = view.list(PV) if namespaces else []
        claims = [claim for namespace in namespaces for claim in view.list(PVC, namespace)]
        self.pairs: list[Pair] = []
        self.objects: dict[Ref, Obj] = {}
        # The keys, and the namespaces of keys, that this account may not read.
        self.unreadable: list[Ref] = []
        for pair in pair_up(volumes, claims):
            if pair.claim_ref and namespace_ref(pair.claim_ref.namespace) in names:
                self.pairs.append(pair)
                if pair.claim:
                    self.objects[pair.claim_ref] = pair.claim
                if pair.volume and pair.volume_ref:
                    self.objects[pair.volume_ref] = pair.volume
        self.keys = keys_of(volumes, names)
        for ref in sorted({*names, *self.keys, *(namespace_ref(key.namespace) for key in self.keys)}, key=str):
            try:
                if found := view.read(ref):
                    self.objects[ref] = found
            except Forbidden:
                self.unreadable.append(ref)

    def owned(self) -> dict[Ref, Obj]:
        """What has an owner, and is held when the garbage collector comes for it."""
        owned = {}
        for ref, obj in self.objects.items():
            if owners_of(obj) and is_held(obj) and not (ref.kind == PVC and goes_with_its_owner(obj)):
                owned[ref] = obj
        return owned

    def spared(self) -> list[Pair]:
        """The PVs whose PVC has gone or is going, and whose disks nothing but the guard keeps."""
        leaving = [pair for pair in self.pairs if pair.is_released or is_terminating(pair.claim)]
        return [pair for pair in leaving if is_kept_from_release(pair.volume) and not is_ephemeral(pair.claim)]
