"""What a step may use while it runs."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from .._errors import TimedOut
from .._kube.client import Client
from .._kube.watch import Watch
from .gate import Gate
from .journal import Journal
from .report import Report

T = TypeVar("T")

_PROGRESS_AFTER_SECONDS = 3
_PROGRESS_EVERY_SECONDS = 10


@dataclass(frozen=True)
class Context:
    client: Client
    cluster: dict[str, str]
    gate: Gate
    journal: Journal
    report: Report
    timeout: float
    progress: Callable[[str], None]
    concurrency: int
    watch: Watch = field(default_factory=Watch)
    # The step's job can be put off, so the step raises `NotYet` where it would wait for another object.
    may_put_off: bool = False

    def wait(
        self,
        what: str | Callable[[], str],
        probe: Callable[[], T | None],
        timeout: float | None = None,
        pace: float = 1,
    ) -> T:
        """Call `probe` until it returns something true, at most `pace` seconds apart, and show progress.

        `what` completes "Waiting for ...", and may be a function that describes the latest state.
        """
        limit = self.timeout if timeout is None else timeout
        started = time.monotonic()
        next_progress: float = _PROGRESS_AFTER_SECONDS
        while not (result := probe()):
            waited = time.monotonic() - started
            description = what if isinstance(what, str) else what()
            if waited > limit:
                raise TimedOut(
                    f"Gave up after {limit:.0f} s (lifeboat_timeout) of waiting for {description}. "
                    "The same command goes on from here."
                )
            if waited > next_progress:
                self.progress(f"Waiting for {description} ({waited:.0f} s)")
                next_progress = waited + _PROGRESS_EVERY_SECONDS
            time.sleep(min(0.03 + waited / 8, pace))
        return result
