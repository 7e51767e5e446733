"""The wait for a provisioner that may be erasing a disk. Retain does not call back a DeleteVolume that has begun."""

from __future__ import annotations

from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Step
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.kinds import PV
from ..._kube.objects import Obj, Ref, is_terminating
from ..._resources.volumes.pairs import may_be_erasing


def provisioner_step(volume: Obj) -> Step:
    """For a Released PV that has just been put on Retain, before any PVC is given it."""
    ref = Ref.of(PV, volume)
    apply = partial(_await_provisioner, ref, is_terminating(volume))
    return Step("wait", ref, "Wait for its provisioner to let go", apply, may("get", PV), writes=False)


def _await_provisioner(ref: Ref, was_terminating: bool, context: Context) -> None:
    def has_let_go() -> bool:
        volume = context.client.get_same(ref)
        if not was_terminating and (volume is None or is_terminating(volume)):
            raise LifeboatError(
                "Retain came too late: its provisioner was erasing the disk already, and has deleted the PV. "
                "The data can only come from a snapshot or a backup."
            )
        return volume is None or not may_be_erasing(volume)

    try:
        context.wait(f"the provisioner to let go of {ref}, whose disk it may be erasing", has_let_go)
    except TimedOut as error:
        raise LifeboatError(
            f"Its provisioner has kept its finalizer for {context.timeout:.0f} s despite Retain, so it may still be "
            "erasing the disk, and no PVC was given it. Run the same command again. If the provisioner does not run "
            "and the disk is there, add -e lifeboat_force=true."
        ) from error
