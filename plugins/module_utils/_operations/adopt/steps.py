"""The writes of an adoption. None deletes anything, and each finds what a killed run has left."""

from __future__ import annotations

from functools import partial

from ..._cloud.aws import cluster_tags
from ..._cloud.marks import FORMER_CLUSTER
from ..._engine.context import Context
from ..._engine.plan import Job, Outcome, Step
from ..._kube.access import may
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref
from ..._procedures.volumes.binding import Binding, bind, create_volume
from ..._procedures.volumes.live import verify_step
from ..._procedures.volumes.writes import stamped
from ..._resources.disks.disks import Disks
from ..._resources.disks.inventory import Found
from .choice import Adoption


def retag_steps(disks: Disks, found: Found, volume: Obj, notes: list[str]) -> list[Step]:
    """The driver may be allowed only its own cluster's disks, and the former cluster's installer deletes its own."""
    disk, former, driver = found.disk, found.marks.cluster, volume["spec"]["csi"]["driver"]
    if disk.ref.cloud != "aws":
        return []
    given = disks.clouds.options("aws").get("cluster_name", "")
    wanted = cluster_tags.handed_over(disk.tags, driver, disks.home.destination(volume), given)
    if wanted is None:
        if former or driver == cluster_tags.AUTO_MODE_DRIVER:
            notes.append(
                f"This cluster's name is not known, so the disks keep the tags of {former or 'their former cluster'}. "
                "If the name differs, Auto Mode or a cluster-scoped policy cannot attach them, and the former "
                f"cluster's installer may delete them: set {cluster_tags.OPTION} and run again."
            )
        return []
    if wanted == disk.tags:
        return []
    if former and former != cluster_tags.cluster_in(wanted):
        wanted[FORMER_CLUSTER] = former
    detail = f"Tag it for this cluster{f', in place of {former}' if FORMER_CLUSTER in wanted else ''}"
    return [Step("tag_disk", found.ref, detail, lambda context: disks.clouds.provider("aws").retag(disk, wanted))]


def adoption_job(adoption: Adoption, volume: Obj, claim: Obj) -> Job:
    ref, target, steps = Ref.of(PV, volume), adoption.target, []
    if not adoption.begun:
        detail = f"Create it on Retain, on disk {adoption.found}"
        create = partial(_create_volume, volume)
        steps.append(Step("create_volume", ref, detail, create, may("get create patch", PV), content=volume))
    action, detail = ("bind", "Bind it to") if adoption.claim else ("create_claim", "Create it on")
    needs = may("get patch", PV) + may("get" if adoption.claim else "get create", PVC, target.namespace)
    steps.append(Step(action, target, f"{detail} volume {ref.name}", partial(_bind, ref, target, claim), needs))
    return Job((target, ref), [*steps, verify_step(ref, target)])


def _create_volume(volume: Obj, context: Context) -> None:
    create_volume(context, Binding(stamped(volume, context.client.now())))


def _bind(volume: Ref, target: Ref, claim: Obj, context: Context) -> Outcome:
    bind(volume, target, claim, context)
    return Outcome()  # Even if Kubernetes' binder was quicker: the new PV has caused it.
