"""A volume and the claim that it belongs to, either of which may be absent."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, dig, is_terminating, name_of, phase_of, uid_of


@dataclass(frozen=True)
class Pair:
    """`volume` and `claim` are the objects in the cluster. The references exist even when the objects do not."""

    volume_ref: Ref | None
    claim_ref: Ref | None
    volume: Obj | None = None
    claim: Obj | None = None
    # Another live claim holds the volume that this claim names.
    contested: bool = False

    @property
    def subjects(self) -> tuple[Ref, ...]:
        return tuple(ref for ref in (self.claim_ref, self.volume_ref) if ref)

    @property
    def is_bound(self) -> bool:
        """Each names the other, and Kubernetes agrees."""
        linked = self.claim is not None and reserved_uid(self.volume) == uid_of(self.claim)
        return linked and phase_of(self.claim) == "Bound" and phase_of(self.volume) == "Bound"

    @property
    def is_healthy(self) -> bool:
        return self.is_bound and not is_terminating(self.volume) and not is_terminating(self.claim)

    @property
    def is_released(self) -> bool:
        """The volume remembers a claim that has gone. By its claimRef, since the phase may lag behind."""
        return reserved_uid(self.volume) not in ("", uid_of(self.claim))

    @property
    def is_at_risk(self) -> bool:
        """Its policy could delete the disk at any moment."""
        if self.volume is None or self.contested:
            return False
        marked = is_terminating(self.volume) or is_terminating(self.claim)
        unbound = phase_of(self.volume) in ("Released", "Failed") or phase_of(self.claim) == "Lost"
        return marked or unbound or self.is_released


def policy_of(volume: Obj) -> str:
    return str(dig(volume, "spec", "persistentVolumeReclaimPolicy") or "Retain")


def volume_name_of(claim: Obj | None) -> str:
    return str(dig(claim, "spec", "volumeName") or "")


def reserved_for(volume: Obj | None) -> Ref | None:
    """The claim that the volume's claimRef names."""
    ref = dig(volume, "spec", "claimRef")
    return Ref(PVC, ref.get("namespace", ""), ref.get("name", ""), ref.get("uid", "")) if ref else None


def reserved_uid(volume: Obj | None) -> str:
    return str(dig(volume, "spec", "claimRef", "uid") or "")


def pair_up(volumes: Iterable[Obj], claims: Iterable[Obj]) -> list[Pair]:
    """Every volume and claim, each in at least one pair. A claim that waits may be paired with several volumes."""
    volume_by_name = {name_of(volume): volume for volume in volumes}
    claim_by_ref = {Ref.of(PVC, claim): claim for claim in claims}
    pairs = []
    for claim_ref, claim in claim_by_ref.items():
        if name := volume_name_of(claim):
            volume = volume_by_name.get(name)
            owner = reserved_for(volume)
            contested = owner is not None and owner != claim_ref and volume_name_of(claim_by_ref.get(owner)) == name
            pairs.append(Pair(Ref(PV, "", name, uid_of(volume)), claim_ref, volume, claim, contested))
    paired = {ref for pair in pairs for ref in pair.subjects}
    waiting = {ref: claim for ref, claim in claim_by_ref.items() if ref not in paired}
    for volume in volume_by_name.values():
        if (volume_ref := Ref.of(PV, volume)) not in paired:
            owner = reserved_for(volume)
            waiter = waiting.get(owner) if owner else None
            pairs.append(Pair(volume_ref, Ref.of(PVC, waiter) if waiter else owner, volume, waiter))
    offered = {pair.claim_ref for pair in pairs}
    return pairs + [Pair(None, ref, None, claim) for ref, claim in waiting.items() if ref not in offered]
