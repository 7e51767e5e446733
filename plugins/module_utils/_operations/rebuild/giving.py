"""The disks that a rebuild gives to PVCs: those of kept PVs, and those of the manifests' own."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from ..._engine.observation import Observation
from ..._engine.plan import Step
from ..._engine.report import Refusal
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref, annotations_of
from ..._procedures.objects.bundle import Bundle
from ..._procedures.volumes.last_look import LastLook
from ..._procedures.volumes.replaced import REPLACED
from ..._resources.disks.disks import Disks
from ..._resources.disks.providers import is_scaffold
from ..._resources.volumes.giving import Handover, obstacles
from ..._resources.volumes.pairs import Pair, reserved_for


class Handovers:
    """`volume_by_claim` has the PV that each PVC is to get back. Those in `restored` get a new disk instead."""

    def __init__(
        self,
        seen: Observation,
        disks: Disks | None,
        bundle: Bundle,
        pairs: Collection[Pair],
        volume_by_claim: Mapping[Ref, Obj],
        restored: Collection[Ref],
    ) -> None:
        self._seen, self._disks = seen, disks
        settled = {pair.volume_ref for pair in pairs if pair.is_healthy}
        settled |= {Ref.of(PV, volume_by_claim[claim]) for claim in restored}
        claims = {pair.volume_ref: pair.claim_ref for pair in pairs}
        listed = {item.ref: seen.find(item.ref) or item.manifest for item in bundle.of_kind(PV)}
        kept = {Ref.of(PV, volume): volume for volume in volume_by_claim.values()}
        claims |= {Ref.of(PV, volume): claim for claim, volume in volume_by_claim.items()}
        self._handovers = []
        for ref, volume in (listed | kept).items():
            claim = claims.get(ref) or reserved_for(volume)
            is_anothers = ref not in claims and seen.find(ref) is not None
            if ref in settled or is_anothers or is_scaffold(claim) or REPLACED in annotations_of(volume):
                continue
            if not isinstance(volume.get("spec"), dict):
                continue  # The server's verdict on that manifest says more.
            handover = Handover(volume, claim)
            if "hostPath" in volume["spec"]:
                # An application may give several of its PVCs one folder.
                together = [group for group in (listed, kept) if ref in group]
                handover = replace(handover, beside=frozenset(each.name for group in together for each in group))
            self._handovers.append(handover)

    def refusals(self) -> list[Refusal]:
        return list(filter(None, obstacles(self._seen, self._disks, self._handovers)))

    def last_look(self) -> list[Step]:
        return LastLook(self._seen, self._disks).steps_for(self._handovers)
