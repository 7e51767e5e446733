"""The step that looks for obstacles once more, on the live cluster, before a disk is given to a PVC."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._engine.plan import Step
from ..._engine.report import Refusal
from ..._errors import LifeboatError
from ..._kube.fresh import FreshReads
from ..._kube.kinds import PV
from ..._kube.objects import Ref
from ..._resources.disks.disks import Disks
from ..._resources.volumes.giving import Handover, obstacles


class LastLook:
    """Steps that make the check again. One for each plan, so that jobs which run side by side share their lists."""

    def __init__(self, seen: Observation, disks: Disks | None) -> None:
        self._seen, self._disks, self._reads = seen, disks, FreshReads(seen.client)

    def steps_for(self, handovers: Sequence[Handover]) -> list[Step]:
        return self.steps([partial(replace, handover) for handover in handovers])

    def steps(self, handovers: Sequence[Callable[[], Handover]]) -> list[Step]:
        """A step for each, which all answer from one look, taken when the first runs.

        They are functions, since an earlier step may make the disk.
        """
        lock, found = threading.Lock(), list[Refusal | None]()

        def apply(position: int, _context: Context) -> None:
            with lock:
                if not found:
                    current = [handover() for handover in handovers]
                    found.extend(obstacles(self._seen, self._disks, current, self._reads.view()))
            if refusal := found[position]:
                raise LifeboatError(f"{refusal.detail} Next: {refusal.next}")

        detail = "Look once more at who has its disk"
        return [
            Step("check", Ref.of(PV, handover().volume), detail, partial(apply, position), writes=False)
            for position, handover in enumerate(handovers)
        ]
