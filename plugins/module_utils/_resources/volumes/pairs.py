"""A PV and the PVC that it belongs to, either of which may be absent, and the marks that runs leave on them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from ..._claim_ref import claim_ref_of, is_kept_released
from ..._engine.letting_go import Consent
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, dig, finalizers_of, is_terminating, name_of, phase_of, uid_of
from ..._kube.view import View

# A PV is Released when its claimRef has the uid of no PVC.
NO_CLAIM = "00000000-0000-0000-0000-000000000000"
# On a PV: the Terminating PVC that a repair is to bring back, in case it goes before the journal has it.
CLAIM_TO_REPAIR = "lifeboat.k8s/claim-to-repair"
# Written in the same patch as the policy, since Retain comes before the journal.
ORIGINAL_POLICY = "lifeboat.k8s/original-reclaim-policy"
# On a PVC it makes controllers look again. On a PV it shows that a repair has bound it.
REBOUND_AT = "lifeboat.k8s/rebound-at"
# Our finalizer, which keeps a PVC or its pods from going while a run works on them.
HOLD = "lifeboat.k8s/hold"
PROVISIONER_FINALIZER = "external-provisioner.volume.kubernetes.io/finalizer"


@dataclass(frozen=True)
class Pair:
    """`volume` and `claim` are the objects in the cluster. The references exist even when the objects do not."""

    volume_ref: Ref | None
    claim_ref: Ref | None
    volume: Obj | None = None
    claim: Obj | None = None
    # Another live claim holds the volume that this claim names.
    contested: bool = False
    # Says why a PVC will be deleted. See cascade/risk.py.
    foresee: Callable[[Obj], str] = field(default=lambda claim: "", compare=False, repr=False)
    # Gives the Terminating resource whose operator could delete a PVC.
    suspect: Callable[[Obj], Ref | None] = field(default=lambda claim: None, compare=False, repr=False)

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
    def is_unbound(self) -> bool:
        """The PVC still names the PV, which is reserved for that name alone. Kubernetes shows such a PVC as Lost."""
        is_reserved = reserved_for(self.volume) == self.claim_ref and not reserved_uid(self.volume)
        return is_reserved and "pv.kubernetes.io/bind-completed" in annotations_of(self.claim)

    @property
    def is_exposed(self) -> bool:
        """Its PVC has gone or may go, and only the reclaim policy keeps the disk then. This may read the cluster."""
        if self.contested or not can_be_released(self.volume):
            return False
        if self.claim is None or self.is_released or is_terminating(self.claim):
            return True
        return bool(self.why_condemned) or self.suspect(self.claim) is not None

    @property
    def is_released(self) -> bool:
        """The volume remembers a claim that has gone. By its claimRef, since the phase may lag behind."""
        return reserved_uid(self.volume) not in ("", uid_of(self.claim))

    @property
    def is_at_risk(self) -> bool:
        """Its reclaim policy could erase the disk at any moment: the PV or the PVC is being deleted, or may be."""
        return self.is_marked or bool(self.why_condemned) or self.threat is not None

    @property
    def threat(self) -> Ref | None:
        """The Terminating resource whose operator could delete the PVC, and so erase the disk. This may read."""
        erases = self.volume is not None and not self.contested and is_erased_on_release(self.volume)
        return self.suspect(self.claim) if self.claim and erases and not is_terminating(self.claim) else None

    @property
    def why_condemned(self) -> str:
        """Why its PVC will be deleted although it is not marked yet; empty if it stays. This may read the cluster."""
        is_live = self.volume is not None and not self.contested and not is_terminating(self.claim)
        return self.foresee(self.claim) if self.claim and is_live else ""

    @property
    def is_marked(self) -> bool:
        """At risk by what the two objects themselves show."""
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
    ref = claim_ref_of(volume)
    return Ref(PVC, ref.get("namespace", ""), ref.get("name", ""), ref.get("uid", "")) if ref else None


def reserved_uid(volume: Obj | None) -> str:
    return str(claim_ref_of(volume).get("uid") or "")


def volume_phase(volume: Obj | None) -> str:
    """Return the PV's phase. One that is kept Released counts as Released, although Kubernetes calls it Available."""
    return "Released" if is_kept_released(volume) else phase_of(volume)


def pair_up(volumes: Iterable[Obj], claims: Iterable[Obj], foresee: Callable[[Obj], str] = Pair.foresee) -> list[Pair]:
    """Every volume and claim, each in at least one pair. A claim that waits may be paired with several volumes."""
    volume_by_name = {name_of(volume): volume for volume in volumes}
    claim_by_ref = {Ref.of(PVC, claim): claim for claim in claims}
    pairs = []
    for claim_ref, claim in claim_by_ref.items():
        if name := volume_name_of(claim):
            volume = volume_by_name.get(name)
            owner = reserved_for(volume)
            contested = owner is not None and owner != claim_ref and volume_name_of(claim_by_ref.get(owner)) == name
            pairs.append(Pair(Ref(PV, "", name, uid_of(volume)), claim_ref, volume, claim, contested, foresee))
    paired = {ref for pair in pairs for ref in pair.subjects}
    waiting = {ref: claim for ref, claim in claim_by_ref.items() if ref not in paired}
    for volume in volume_by_name.values():
        if (volume_ref := Ref.of(PV, volume)) not in paired:
            owner = reserved_for(volume)
            waiter = waiting.get(owner) if owner else None
            pairs.append(Pair(volume_ref, Ref.of(PVC, waiter) if waiter else owner, volume, waiter))
    offered = {pair.claim_ref for pair in pairs}
    return pairs + [Pair(None, ref, None, claim) for ref, claim in waiting.items() if ref not in offered]


def volume_bound_to(seen: View, claim: Obj) -> Obj | None:
    """The PV that the deletion of this very PVC would release."""
    volume = seen.read(Ref(PV, "", name)) if (name := volume_name_of(claim)) else None
    return volume if reserved_uid(volume) == uid_of(claim) else None


def can_be_released(volume: Obj | None) -> bool:
    """Tell whether its claimRef has a uid. Without one Kubernetes never releases a PV, so its policy does not act."""
    return bool(dig(volume, "spec", "claimRef", "uid"))


def is_erased_on_release(volume: Obj) -> bool:
    return policy_of(volume) != "Retain" and can_be_released(volume)


def may_erase(consent: Consent, volume: Obj) -> bool:
    """Not once another PVC has taken the PV, since that one's data is newer than the consent."""
    claim = reserved_uid(volume)
    return uid_of(volume) in consent.uids and (claim in consent.uids or claim in ("", NO_CLAIM))


def reserve(volume: Obj, claim: Ref) -> None:
    """Point the volume at a claim: at that very object if the reference has a uid, else at its name."""
    name = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": claim.namespace, "name": claim.name}
    volume["spec"]["claimRef"] = {**name, "uid": claim.uid} if claim.uid else name


def unbind(volume: Obj) -> None:
    """Keep the PV for its PVC's name, without the uid. It then never becomes Released, whatever its policy."""
    if (claim := reserved_for(volume)) and claim.uid:
        reserve(volume, replace(claim, uid=""))
        annotations_of(volume).pop(CLAIM_TO_REPAIR, None)


def set_retain(volume: Obj) -> None:
    if policy_of(volume) != "Retain":
        volume["metadata"].setdefault("annotations", {})[ORIGINAL_POLICY] = policy_of(volume)
        volume["spec"]["persistentVolumeReclaimPolicy"] = "Retain"


def original_policy(volume: Obj) -> str:
    """The policy that the volume had before any run of ours changed it."""
    return annotations_of(volume).get(ORIGINAL_POLICY, "Retain") if policy_of(volume) == "Retain" else policy_of(volume)


def may_be_erasing(released: Obj) -> bool:
    """Tell whether DeleteVolume may be under way. The provisioner's finalizer stays until that call ends."""
    return PROVISIONER_FINALIZER in finalizers_of(released)
