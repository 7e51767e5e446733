"""Follow the verdict while something is waited for: show each cause once, and tell when it has lasted too long."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..._engine.report import Finding
from ..._kube.objects import Ref
from .judge import stands_in_the_way


@dataclass(frozen=True)
class Patience:
    """How many seconds a cause gets to clear. One that passes by itself and began as a warning is never given up on."""

    # For a cause that stays until someone mends it.
    lasting: float
    # For an error that Kubernetes retries.
    retried: float


# Nothing was changed, so nothing is about to clear.
NO_PATIENCE = Patience(lasting=0, retried=0)
# Controllers need a moment to take back what they said before the change.
AFTER_A_REPAIR = Patience(lasting=3, retried=30)
# An operator or a driver that is still coming up may mend any cause.
WHILE_STARTING = Patience(lasting=30, retried=math.inf)


def cause(finding: Finding) -> str:
    return f"{finding.target}: {finding.detail}"


class Causes:
    """The findings that stand in the way at the latest look, each with the time and severity of its first sight."""

    def __init__(self, progress: Callable[[str], None], patience: Patience) -> None:
        self._progress, self._patience = progress, patience
        self._first_seen: dict[tuple[str, Ref], tuple[float, str]] = {}
        self.current: list[Finding] = []

    def update(self, findings: Iterable[Finding]) -> None:
        """Take the findings of a new look, and show the new causes. One that cleared and is back starts afresh."""
        self.current = [finding for finding in findings if stands_in_the_way(finding)]
        now, earlier = time.monotonic(), self._first_seen
        self._first_seen = {}
        for finding in self.current:
            key = (finding.code, finding.target)
            if key in earlier:
                self._first_seen[key] = earlier[key]
            elif key not in self._first_seen:
                self._first_seen[key] = (now, finding.severity)
                self._progress(cause(finding))

    def is_final(self, finding: Finding) -> bool:
        """Tell whether a current cause has lasted so long that waiting for it is of no more use."""
        since, first_severity = self._first_seen[finding.code, finding.target]
        lasted = time.monotonic() - since
        if not finding.data.get("passing"):
            return lasted >= self._patience.lasting
        return first_severity != "warning" and lasted >= self._patience.retried
