"""The steps that leave a PV with no attachment, so that it can be given another disk."""

from __future__ import annotations

from functools import partial

from ..._engine.plan import Step
from ..._kube.access import may
from ..._kube.kinds import ATTACHMENT
from ..._kube.objects import Ref
from ..._resources.volumes.attachments import removal_step_for_missing_disk, wait_for_attachments
from .needs import Repair
from .survey import Survey


def detach_step(volume: Ref, detail: str = "Wait for it to detach") -> Step:
    wait = partial(wait_for_attachments, volume=volume.name, until_none=True)
    return Step("wait", volume, detail, wait, may("list", ATTACHMENT), writes=False)


def steps_around_the_swap(survey: Survey, repair: Repair) -> tuple[list[Step], list[Step]]:
    """Return the steps for before the swap, once the pods have stopped, and those for after it."""
    volume, state, disks = repair.goal.volume_ref, repair.disk.state, survey.request.disks
    removals = []
    if disks and state and state.status == "missing" and state.ref:
        for attachment in survey.attachments[volume.name]:
            removals.append(removal_step_for_missing_disk(attachment, partial(disks.is_missing_now, state.ref)))
    if not removals:
        return [detach_step(volume)], []
    # A controller that lags can create a removed attachment again. Its detach would then hit the new disk.
    return [*removals, detach_step(volume)], [detach_step(volume, "Make sure that no attachment has come back")]
