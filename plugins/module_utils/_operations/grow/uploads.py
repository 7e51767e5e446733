"""Enlarging an Azure Ultra or Premium SSD v2 disk fails its snapshots that are still being copied."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..._cloud.disk_types import in_parameters
from ..._engine.context import Context
from ..._engine.plan import Step
from ..._errors import LifeboatError
from ..._kube.kinds import PV, STORAGE_CLASS
from ..._kube.objects import Obj, Ref, dig
from ..._kube.view import View
from ..._resources.disks.disks import Disks

_FRAGILE_SKUS = ("ultrassd_lrs", "premiumv2_lrs")


def upload_steps(view: View, volume: Obj | None, disks: Callable[[], Disks] | None) -> list[Step]:
    """Return a wait for the snapshots of an Azure disk whose SKU needs one.

    The SKU is read from the PV or its class, so that no other disk needs cloud credentials.
    """
    if disks is None or volume is None or dig(volume, "spec", "csi", "driver") != "disk.csi.azure.com":
        return []
    name = volume["spec"].get("storageClassName")
    parameters = dig(view.read(Ref(STORAGE_CLASS, "", name)), "parameters") if name else None
    sources = (volume["spec"]["csi"].get("volumeAttributes"), parameters)
    if not any(in_parameters("azure", each or {}).lower() in _FRAGILE_SKUS for each in sources):
        return []
    return [Step("wait", Ref.of(PV, volume), "Wait for its snapshots", partial(_wait, disks(), volume), writes=False)]


def _wait(disks: Disks, volume: Obj, context: Context) -> None:
    try:
        for found in disks.clouds.snapshots_of(filter(None, [disks.locate(volume)])).values():
            if isinstance(found, LifeboatError):
                raise found
            copying = [snapshot for snapshot in found if snapshot.state in ("pending", "captured")]
            for result in disks.clouds.wait(copying, "ready", progress=context.progress):
                if isinstance(result, LifeboatError):
                    raise result
    except LifeboatError as error:
        raise LifeboatError(
            f"It was not enlarged, since that would fail any snapshot of this disk that is still being copied. {error} "
            "To enlarge it all the same, set lifeboat_cloud=false."
        ) from error
