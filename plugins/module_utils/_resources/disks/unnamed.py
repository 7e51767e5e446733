"""Disks that no PV names: a finding for diagnose, and a hint for a PVC that nothing else knows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..._cloud.handles import DRIVERS, cloud_of
from ..._cloud.marks import is_of_cluster, marks_of
from ..._cloud.model import Cloud
from ..._command import Command
from ..._engine.report import Finding
from ..._errors import BadInput, LifeboatError
from ..._kube.kinds import NAMESPACE, PV
from ..._kube.objects import Ref, format_time, name_of
from ..._kube.view import View
from ..._text import listed
from ..volumes.selection import Selection
from .disks import Disks
from .inventory import Found, VolumesByDisk, age_of, claim_called, clouds_in_use, place_of, take_inventory

_NOT_ASKED = " The cloud could not be asked for its disk or a snapshot. If there is one, use adopt or restore."


def clouds_to_ask(disks: Disks, seen: View) -> list[Cloud]:
    """A cloud is not asked on the off chance: it must hold one of the PVs, or the user must have set it up."""
    known = {*map(cloud_of, seen.list(PV)), *disks.clouds.configured()}
    return [cloud for cloud in clouds_in_use(disks, seen) if cloud in known] if known - {None} else []


def unnamed_findings(disks: Disks, seen: View, cloud: Cloud, selects: Callable[[Ref | None], bool]) -> list[Finding]:
    """`disk_without_pv`, for this cluster's disks."""
    unnamed = _unnamed(disks, seen, cloud, lambda found: selects(found.claim))
    return list(_of_this_cluster(disks, seen, cloud, unnamed)) if unnamed else []


@contextmanager
def pointing_to_the_cloud(disks: Disks | None, seen: View, selection: Selection) -> Iterator[None]:
    """Adds to the error about a selection that the cluster does not know."""
    try:
        yield
    except BadInput as unknown:
        if disks is None or not (selection.claims or selection.namespaces):
            raise
        raise BadInput(f"{unknown}{_ways_back(disks, seen, selection)}") from unknown


def _ways_back(disks: Disks, seen: View, selection: Selection) -> str:
    """Sentences, each with a leading space, on what the cloud has of selected PVCs that the cluster does not know."""

    def is_lost(claim: Ref | None) -> bool:
        is_selected = claim is not None and (claim in selection.claims or claim.namespace in selection.namespaces)
        return claim is not None and is_selected and seen.get(claim) is None

    on_disks: set[str] = set()
    in_snapshots: set[str] = set()
    try:
        clouds = clouds_to_ask(disks, seen)
    except LifeboatError:
        return _NOT_ASKED
    unasked = disks.home.clouds - set(clouds)
    for cloud in clouds:
        try:
            found = _unnamed(disks, seen, cloud, lambda each: is_lost(each.claim) and not each.is_retired)
            on_disks |= {each.claim.full_name for each in found if each.claim}
            usable = (each for each in disks.own_snapshots([place_of(disks, seen, cloud)]) if each.state != "failed")
            names = {each.record.claim_name for each in usable if each.record and each.record.claim_name}
            in_snapshots |= {name for name in names if is_lost(claim_called(*name.split("/", 1)))}
        except LifeboatError:
            unasked.add(cloud)
    if unasked and not (on_disks or in_snapshots):
        return _NOT_ASKED
    # A disk is newer than any of its snapshots.
    ways = (("its disk", "adopt", sorted(on_disks)), ("a snapshot", "restore", sorted(in_snapshots - on_disks)))
    return "".join(
        f" For {listed(claims)}, the cloud still has {what}: `{Command(playbook, claims=','.join(claims))}`"
        for what, playbook, claims in ways
        if claims
    )


def _unnamed(disks: Disks, seen: View, cloud: Cloud, keep: Callable[[Found], bool]) -> list[Found]:
    volumes = VolumesByDisk(disks, seen.list(PV))

    def is_unnamed(found: Found) -> bool:
        is_for_a_pv = bool(found.claim or found.marks.volume)
        return is_for_a_pv and keep(found) and not found.disk.attached and not volumes.naming(found.disk)

    return take_inventory(disks, place_of(disks, seen, cloud), is_unnamed)


def _of_this_cluster(disks: Disks, seen: View, cloud: Cloud, unnamed: list[Found]) -> Iterator[Finding]:
    siblings = filter(None, (disks.home.sibling(driver) for driver, its in DRIVERS.items() if its == cloud))
    told = (disks.clouds.options(cloud).get("cluster_name"), disks.home.name, disks.home.place(cloud).group)
    names = {name for name in (*told, *(marks_of(disk).cluster for disk in siblings)) if name}
    namespaces = set(map(name_of, seen.list(NAMESPACE)))
    for found in unnamed:
        if any(is_of_cluster(found.disk, name) for name in names) or (
            found.record and found.record.cluster == disks.cluster
        ):
            yield _finding(found, "")
        elif not found.marks.cluster and found.claim and found.claim.namespace in namespaces:
            yield _finding(found, " It is not marked with a cluster, so it may be another's.")


def _finding(found: Found, doubt: str) -> Finding:
    disk, owner = found.disk, found.claim.full_name if found.claim else ""
    detail = (
        f"No PV names this disk of {disk.size_gib} GiB, which was made for {owner or found.marks.volume} "
        f"{age_of(disk)} ago.{doubt} Adopt it if its data is wanted. If not, it is paid for until someone deletes it."
    )
    target = {} if owner else {"to_claim": "NAMESPACE/NAME"}
    data = {"disk": disk.ref.id, "claim": owner, "size_gib": disk.size_gib, "created": format_time(disk.created)}
    return Finding("disk_without_pv", "advice", found.ref, detail, Command("adopt", disks=disk.ref.id, **target), data)
