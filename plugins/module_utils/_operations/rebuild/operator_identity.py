"""Find the identity that each custom resource had with the disks that it gets back."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, dig
from ..._procedures.objects.bundle import Bundle
from ..._resources.assigned import Ask, asking
from ..._resources.checkpoints.model import Checkpoint
from ..._resources.checkpoints.store import CheckpointStore
from ..._resources.managers.description import ManagerType, type_among
from ..._resources.managers.interim import INTERIM, Interim, asks_for_identity, identity_of
from ..._resources.volumes.operator_claims import belongs_to
from ..._resources.volumes.pairs import volume_name_of


class OperatorIdentities:
    """`live` has the manifests' objects that exist, and `volume_by_claim` the PV that each PVC gets.

    `restored` has, by namespace, the checkpoint whose snapshots are made into disks now. `with_disks` are the
    resources that get PVCs from before.
    """

    def __init__(
        self,
        seen: Observation,
        store: CheckpointStore,
        bundle: Bundle,
        live: Mapping[Ref, Obj],
        volume_by_claim: Mapping[Ref, Obj],
        restored: Mapping[str, Checkpoint],
        with_disks: Collection[Ref],
        types: Sequence[ManagerType],
    ) -> None:
        self._seen, self._store, self._volume_by_claim = seen, store, dict(volume_by_claim)
        self._restored = {checkpoint.id for checkpoint in restored.values()}
        # The PV of a PVC that is to be restored still names the disk that it leaves.
        for checkpoint in restored.values():
            for member in checkpoint.members:
                if member.claim in volume_by_claim and member.claim.name in checkpoint.snapshots:
                    self._volume_by_claim[member.claim] = member.volume
        # What each new resource is created with, and the interim changes that this run ends.
        self.asks: dict[Ref, list[Ask]] = {}
        self.interims: dict[Ref, Interim] = {}
        self.refusals: list[Refusal] = []
        for ref, item in bundle.items.items():
            known = type_among(types, ref.kind.group, ref.kind.name) if ref.kind.is_custom else None
            if known and known.identity and ref not in live:
                identity = self._identity(known, ref, item.manifest)
                self.asks[ref] = asks_for_identity(known, item.manifest, identity)
                if not identity and ref in with_disks:
                    self.refusals += _refuse_overwriting(known, ref, item.manifest)
            obj = live.get(ref) or (asking(item.manifest, self.asks[ref]) if ref in self.asks else None)
            if INTERIM in annotations_of(obj) and (interim := Interim.on(obj)):
                self.interims[ref] = interim

    def _identity(self, known: ManagerType, ref: Ref, manifest: Obj) -> Obj:
        """Return it from the restored checkpoint, or else the newest with the resource's disks."""
        checkpoints = self._store.of(ref.namespace) if ref.namespace else self._store.every()
        for checkpoint in sorted(checkpoints, key=lambda each: each.id not in self._restored):
            current = self._current_claims(checkpoint) if checkpoint.is_complete else set()
            objects = self._store.objects(checkpoint) if current else []
            own = {each.ref for each in objects if each.kind == PVC and belongs_to(each.live, ref, manifest)}
            if own and not own & current:
                continue
            for saved in objects:
                if saved.key == (ref.kind.resource, ref.name) and (identity := identity_of(known, saved.live)):
                    return identity
        return {}

    def _current_claims(self, checkpoint: Checkpoint) -> set[Ref]:
        """Return its PVCs that have, or are about to get, the data that it knows."""
        current = set()
        for member in checkpoint.members:
            volume = self._volume_by_claim.get(member.claim)
            if volume is None and (name := volume_name_of(self._seen.find(member.claim))):
                volume = self._seen.find(Ref(PV, "", name))
            if volume and checkpoint.is_data_of(member, volume):
                current.add(member.claim)
        return current


def _refuse_overwriting(known: ManagerType, ref: Ref, manifest: Obj) -> Iterator[Refusal]:
    for path in known.overwrites:
        if dig(manifest, "spec", *path.split(".")):
            detail = f"No checkpoint has its status, so {known.product} would restore spec.{path} over its disks."
            yield Refusal(ref, detail, f"Take spec.{path} out of its manifest, and run the same command.")
