"""Which volumes belong to a selection's claims."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from ..._command import Command
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, annotations_of, dig, name_of, uid_of
from ..._resources.cascade.risk import pairs_at_stake
from ..._resources.volumes.copies import copies_in
from ..._resources.volumes.pairs import ORIGINAL_POLICY, Pair, reserved_for, reserved_uid, volume_name_of
from ..._resources.volumes.sharing import source_of
from ..._resources.workloads.ephemeral import is_ephemeral
from ..volumes.choice import Recorded, choose_volume
from ..volumes.keeping import OutliveEntry, unfinished_keeps
from ..volumes.replaced import REPLACED
from .bundle import Bundle
from .teardown_record import TeardownRecord

_DISK_IDS = {"awsElasticBlockStore": "volumeID", "gcePersistentDisk": "pdName", "azureDisk": "diskURI"}
_WAY_TO_CHOOSE = (
    f"Give it the right PV with `{Command('recover', volumes='NAME')}`. Set Retain on the others and delete them, "
    "which keeps their disks; then run the same command."
)


@dataclass
class SelectedPVs:
    # Each claim with the volume that it has or is to get back, and the listed volumes that no claim has.
    pairs: list[Pair] = field(default_factory=list)
    # Listed volumes that belong to a claim outside the selection, or to an earlier claim of a name now in use.
    others: list[Pair] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)

    def volumes(self) -> list[tuple[Pair, Obj]]:
        return [(pair, pair.volume) for pair in self.pairs if pair.volume and not pair.contested]

    def bound_claims(self) -> set[Ref]:
        return {pair.claim_ref for pair in self.pairs if pair.claim_ref and pair.is_bound}


def select_pvs(seen: Observation, bundle: Bundle, record: TeardownRecord, claims: Collection[Ref] = ()) -> SelectedPVs:
    """`claims` are selected besides those that the manifests, their namespaces and the journal tell of."""
    pvs = SelectedPVs()
    spare: dict[Ref, list[Pair]] = defaultdict(list)
    # The labels of a PVC that has gone tell whether a StatefulSet made it, or it is only named like that.
    copies = reversed(copies_in(seen.history))
    last_claims = {(copy.volume_ref, copy.claim_ref): copy.claim for copy in copies if uid_of(copy.claim)}
    expected = set(bundle.expected_claims())
    for pair in pairs_at_stake(seen, seen.list(PV), seen.list(PVC)):
        claim, is_listed = pair.claim_ref, pair.volume_ref in bundle.items
        if claim is None:
            pvs.pairs += [pair] * is_listed
            continue
        if claim in bundle.spared or (is_ephemeral(pair.claim) and not is_listed):
            continue
        is_wanted = is_listed or pair.claim is not None or claim in expected
        if pair.volume and set_aside_from(pair.volume) and not (is_wanted or seen.find(claim)):
            continue
        known = pair.claim or (last_claims.get((pair.volume_ref, claim)) if pair.volume_ref else None)
        # With no labels to go by, a name alone must not select what a run has kept for a replica that is not due.
        is_guess = known is None and claim not in expected and ORIGINAL_POLICY in annotations_of(pair.volume)
        is_named = claim in claims or (bundle.has_claim(claim, known) and not is_guess)
        is_inside = claim.namespace in bundle.namespaces
        remembered = pair.volume and record.volumes.get(name_of(pair.volume), (None,))[0] == claim
        if pair.claim and (volume_name_of(pair.claim) or not pair.volume):
            if is_named or is_inside:
                pvs.pairs.append(pair)
            elif is_listed:
                pvs.others.append(pair)
        elif is_listed or remembered or is_named or (is_inside and not pair.is_released):
            spare[claim].append(pair)
    # A volume that the journal is to create again has its claim's data, even while it is absent.
    promised = {
        reserved_for(OutliveEntry(entry).manifest): entry.subjects[0] for entry in unfinished_keeps(seen, bundle)
    }
    for claim, pairs in spare.items():
        chosen = []
        if not volume_name_of(seen.find(claim)):
            volumes = [pair.volume for pair in pairs if pair.volume]
            choice = choose_volume(volumes, seen.find(claim), recorded=_recorded(claim, record, promised.get(claim)))
            chosen = [pair for pair in pairs if pair.volume in choice.volumes]
            if choice.doubt:
                pvs.refusals.append(Refusal(claim, choice.doubt, _WAY_TO_CHOOSE))
        pvs.pairs += chosen
        pvs.others += [pair for pair in pairs if pair not in chosen and pair.volume_ref in bundle.items]
    return pvs


def set_aside_from(volume: Obj) -> Ref | None:
    """Return the PVC that ran on this PV's disk until a restore replaced it, unless the PV has been given out since."""
    namespace, _, name = annotations_of(volume).get(REPLACED, "").partition("/")
    claim = reserved_for(volume)
    if not name or claim is None or reserved_uid(volume) or "-replaced" not in claim.name:
        return None
    return Ref(PVC, namespace, name)


def _recorded(claim: Ref, record: TeardownRecord, promised: Ref | None) -> Recorded | None:
    """Return the PV that the journal is to create again for this PVC, or else those that the last teardown saw."""
    if promised:
        return Recorded(frozenset([promised.name]))
    names = frozenset(name for name, (owner, _) in record.volumes.items() if owner == claim)
    return Recorded(names, record.seen_at, is_kept=claim in record.kept.values()) if names else None


def place_of(volume: Obj) -> str:
    """Where a volume's data is, in words."""
    spec = volume["spec"]
    if handle := dig(spec, "csi", "volumeHandle"):
        return f"disk {handle} of {dig(spec, 'csi', 'driver')}"
    if path := dig(spec, "hostPath", "path") or dig(spec, "local", "path"):
        return f"folder {path} on its node"
    if "nfs" in spec:
        return f"folder {dig(spec, 'nfs', 'server')}:{dig(spec, 'nfs', 'path')}"
    for source, key in _DISK_IDS.items():
        if source in spec:
            return f"disk {dig(spec, source, key)}"
    return f"{' '.join(source_of(volume))} storage of volume {name_of(volume)}"
