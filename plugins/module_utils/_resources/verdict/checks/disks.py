"""`disk_shared`, `disk_missing` and `disk_unknown`: what only the disks' own names, or the cloud, can tell."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...._cloud.errors import HandleError, MalformedHandle
from ...._cloud.handles import locate
from ...._command import Command
from ...._engine.report import Finding
from ...._kube.kinds import PV
from ...._kube.objects import Obj, Ref, name_of, phase_of
from ...._text import listed
from ...disks.findings import disk_findings, shared_findings
from ...volumes.pairs import policy_of
from ...volumes.sharing import Sharing
from ..advice import is_cloud_disk, kubectl
from ..facts import Facts


def cloud_disk_findings(facts: Facts) -> Iterator[Finding]:
    volumes = [volume for _, _, volume in facts.volumes()]
    yield from _sharing(volumes, facts.view.list(PV))
    if not facts.disks:
        return
    for finding in disk_findings(facts.disks, filter(_is_well_formed, volumes)):
        step = finding.next or "Restore the data from a backup kept elsewhere, or start again on an empty disk."
        data = {"restorable": bool(finding.next)} if finding.code == "disk_missing" else {}
        yield replace(finding, next=step, data=finding.data | data)


def _is_well_formed(volume: Obj) -> bool:
    try:
        locate(volume)
    except HandleError as error:
        return not isinstance(error, MalformedHandle)
    return True


def _shared_elsewhere(volumes: list[Obj], every_volume: list[Obj]) -> Iterator[Finding]:
    """Report PVs that share storage which is no cloud disk.

    Storage that is shared on purpose is no incident while no PV can erase it.
    """
    others = [volume for volume in every_volume if not is_cloud_disk(volume)]
    sharing, wanted = Sharing(others), set(map(name_of, volumes))
    for volume in (each for each in others if name_of(each) in wanted):
        sharers = sharing.erased_with(volume)
        names, ref = sorted(map(name_of, sharers)), Ref.of(PV, volume)
        if sharers and policy_of(volume) != "Retain":
            detail = f"Its storage is also that of {listed(names)}. Releasing it would erase their data: set Retain."
            yield Finding(
                "disk_shared", "critical", ref, detail, Command("protect", volumes=ref.name), {"volumes": names}
            )
        elif sharers and "csi" in volume["spec"] and not any(m.endswith("Many") for m in volume["spec"]["accessModes"]):
            detail = f"Its disk is also that of {listed(names)}. Two writers can corrupt it."
            step = Command("protect", volumes=",".join(names))
            yield Finding("disk_shared", "warning", ref, detail, step, {"volumes": names})


def _sharing(volumes: list[Obj], every_volume: list[Obj]) -> Iterator[Finding]:
    """Report PVs that share a disk. Once all of them are on Retain, the cure is to remove those not in use."""
    by_name = {name_of(volume): volume for volume in every_volume}
    for finding in (*shared_findings(volumes, every_volume), *_shared_elsewhere(volumes, every_volume)):
        names = sorted([finding.target.name, *finding.data["volumes"]])
        unused = [name for name in names if phase_of(by_name[name]) != "Bound"]
        if any(policy_of(by_name[name]) != "Retain" for name in names):
            yield finding
        elif 0 < len(unused) < len(names):
            yield replace(finding, next=kubectl("delete", "pv", *unused))
        else:
            yield replace(finding, next="Keep one volume for the disk, or give each its own copy.")
