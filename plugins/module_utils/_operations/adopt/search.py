"""What the user asks for, and the disks that answer to it. The cloud is read once, however often the run plans."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..._cloud.marks import is_of_cluster
from ..._cloud.model import DiskRef
from ..._command import Command
from ..._engine.report import Refusal
from ..._errors import BadInput, LifeboatError
from ..._kube.errors import KubeError
from ..._kube.kinds import PV
from ..._kube.objects import Ref, phase_of
from ..._kube.view import View
from ..._resources.disks.disks import DISK, Disks, Unread
from ..._resources.disks.inventory import (
    Found,
    Identifier,
    VolumesByDisk,
    claim_called,
    clouds_in_use,
    place_of,
    take_inventory,
)
from ..._resources.disks.providers import is_scaffold
from ..._resources.disks.targets import named_disks, selects_volumes
from ..._resources.volumes.selection import Selection, parse_claim
from ..._text import listed
from .options import AdoptOptions


@dataclass(frozen=True)
class WantedDisks:
    selection: Selection | None
    named: list[DiskRef]
    to_claim: Ref | None
    from_cluster: str
    allow_replace: bool
    force: bool

    @classmethod
    def from_options(cls, options: AdoptOptions) -> WantedDisks:
        named, text = named_disks(options.disks, options.selection), options.to_claim.strip()
        if not named and not selects_volumes(options.selection):
            raise BadInput(
                "Nothing is selected. Set lifeboat_namespaces, lifeboat_claims or lifeboat_disks, "
                "or lifeboat_all=true for every disk that is marked for a PVC."
            )
        to_claim = parse_claim(text, "lifeboat_to_claim") if text else None
        if to_claim and len(named) != 1:
            raise BadInput(f"lifeboat_to_claim takes one disk, in lifeboat_disks, and there are {len(named)}.")
        if to_claim and not claim_called(to_claim.namespace, to_claim.name):
            raise BadInput(f"lifeboat_to_claim is {text[:80]!r}. Kubernetes' names have only a-z, 0-9, - and dots.")
        selection = None if named else Selection.from_options(options.selection)
        from_cluster = options.from_cluster.strip().rpartition(":cluster/")[2]
        return cls(selection, named, to_claim, from_cluster, options.allow_replace, options.force)

    def selects(self, claim: Ref | None) -> bool:
        chosen = self.selection
        if claim is None or chosen is None:
            return False
        return chosen.everything or claim in chosen.claims or claim.namespace in chosen.namespaces

    def is_from_its_cluster(self, found: Found) -> bool:
        name = self.from_cluster
        return not name or is_of_cluster(found.disk, name) or bool(found.record and found.record.cluster == name)


@dataclass
class Search:
    """`found` includes the disks of other clusters than `from_cluster`. `passed_over` are the unselected PVCs."""

    found: list[Found] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    passed_over: set[Ref] = field(default_factory=set)
    unread: Unread = field(default_factory=dict)
    # The PVCs whose disks are among `refusals`, and not among `found`.
    refused: set[Ref] = field(default_factory=set)


def search(disks: Disks, seen: View, wanted: WantedDisks) -> Search:
    return _by_id(disks, wanted) if wanted.named else _by_marks(disks, seen, wanted)


def _by_marks(disks: Disks, seen: View, wanted: WantedDisks) -> Search:
    clouds = clouds_in_use(disks, seen) or disks.clouds.configured()
    if not clouds:
        raise BadInput(
            "Neither the nodes nor a StorageClass say which cloud this cluster is in. Set the aws option's region, "
            "the gcp option's project or the azure option's subscription_id."
        )
    result = Search()

    def keep(found: Found) -> bool:
        if is_scaffold(found.claim):
            return True  # It may be the present disk of any PVC of its namespace.
        if found.claim and not wanted.selects(found.claim):
            result.passed_over.add(found.claim)
        return wanted.selects(found.claim)

    for place in [place_of(disks, seen, cloud) for cloud in clouds]:
        try:
            result.found += take_inventory(disks, place, keep)
        except KubeError:
            raise
        except LifeboatError as error:
            result.unread[place.cloud] = error
            result.refusals.append(Refusal(Ref(DISK, "", f"{place.cloud}/*"), f"None was looked at. {error}"))
    volumes = VolumesByDisk(disks, seen.list(PV))
    in_use = {found.ref for found in result.found if any(phase_of(pv) == "Bound" for pv in volumes.naming(found.disk))}
    _set_aside_retired(result, wanted, in_use)
    _set_aside_doubtful(result, wanted, in_use)
    return result


def _set_aside_retired(result: Search, wanted: WantedDisks, in_use: set[Ref]) -> None:
    """Take out the disks that their PVCs have left, and refuse a PVC that has no other."""
    retired = [found for found in result.found if found.is_retired and found.ref not in in_use]
    gone = {found.ref for found in retired}
    result.found = [found for found in result.found if found.ref not in gone]
    served = {found.claim for found in result.found if wanted.is_from_its_cluster(found)}
    for found in retired:
        if found.claim and found.claim not in served and wanted.is_from_its_cluster(found):
            detail = (
                f"{found.claim} left this disk for another, which was not found. If that one has a snapshot, use "
                f"restore. To go back to this one, {found}, name it."
            )
            result.refusals.append(Refusal(found.ref, detail, Command("adopt", disks=found.disk.ref.id)))
            result.refused.add(found.claim)


def _set_aside_doubtful(result: Search, wanted: WantedDisks, in_use: set[Ref]) -> None:
    """Take out the disks of restores' temporary PVCs, and refuse those that they may have replaced."""
    nameless = [found for found in result.found if is_scaffold(found.claim)]
    result.found = [found for found in result.found if not is_scaffold(found.claim)]
    for restored in nameless:
        if restored.ref in in_use or restored.is_retired or not wanted.is_from_its_cluster(restored):
            continue
        doubtful = [found for found in result.found if found.ref not in in_use and _may_replace(restored, found)]
        claims = {found.claim for found in doubtful if found.claim}
        if not (claims or wanted.selects(restored.claim)):
            continue
        names = sorted(claim.full_name for claim in claims)
        detail = (
            f"{restored} was restored from a VolumeSnapshot, and does not say for which PVC. Give it to its PVC first."
        )
        if claims:
            detail += (
                f" Until then {listed(names)} could get a disk that it has replaced, and gets none. If it is not "
                f"wanted, name the right disks in lifeboat_disks: {listed(doubtful)}."
            )
        to_claim = names[0] if len(names) == 1 else f"{restored.marks.namespace}/NAME"
        command = Command("adopt", disks=restored.disk.ref.id, to_claim=to_claim)
        result.refusals.append(Refusal(restored.ref, detail, command))
        result.refused |= claims
    result.found = [found for found in result.found if found.claim not in result.refused]


def _may_replace(restored: Found, found: Found) -> bool:
    is_beside = found.claim is not None and found.claim.namespace == restored.marks.namespace
    is_earlier = found.disk.created <= restored.disk.created and found.disk.size_gib <= restored.disk.size_gib
    return is_beside and is_earlier


def _by_id(disks: Disks, wanted: WantedDisks) -> Search:
    states = disks.named(map(disks.completed, wanted.named))
    present = [state.disk for state in states if state.disk]
    identify = Identifier(disks.own_snapshots(disk.ref for disk in present) if present else ())
    result = Search(refusals=[Refusal(state.target, state.reason) for state in states if not state.disk])
    for found in map(identify, present):
        if wanted.to_claim or (found.claim and not is_scaffold(found.claim)):
            result.found.append(replace(found, claim=wanted.to_claim or found.claim))
        else:
            detail = "Nothing on it says which PVC it is for. Name this disk alone, and set lifeboat_to_claim."
            result.refusals.append(Refusal(found.ref, detail))
    return result
