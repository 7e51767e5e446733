"""Deadlines, polling and retries."""

from __future__ import annotations

import copy
import random
import time
from collections.abc import Callable
from typing import TypeVar

from .._errors import TimedOut
from .errors import NotFound, Throttled, Transient

T = TypeVar("T")
FIRST_PAUSE = 0.2
LONGEST_PAUSE = 10.0
LONGEST_RETRY_AFTER = 60.0
# A throttle lifts by itself, whereas a dead endpoint should be reported soon.
THROTTLED_TRIES, UNREACHABLE_TRIES = 9, 4


class Deadline:
    def __init__(self, seconds: float, progress: Callable[[str], None] | None = None) -> None:
        self.seconds = seconds
        self._progress = progress
        self._start = self._last_shown = time.monotonic()
        self._first_pause, self._share = FIRST_PAUSE, 1 / 4

    def for_the_cluster(self) -> Deadline:
        """Return the same deadline with shorter pauses. An API server has no quota of calls, as a cloud has."""
        quicker = copy.copy(self)
        quicker._first_pause, quicker._share = 0.03, 1 / 16
        return quicker

    def left(self) -> float:
        return self._start + self.seconds - time.monotonic()

    def pause(self, waiting_for: str, seconds: float | None = None) -> None:
        """Sleep before the next look, for longer as the wait goes on. Raises TimedOut when no time is left."""
        left = self.left()
        if left <= 0:
            raise TimedOut(
                f"Gave up after {self.seconds:g} s waiting for {waiting_for}. "
                "The work carries on: run the same command again, or raise the timeout."
            )
        if self._progress and time.monotonic() - self._last_shown >= LONGEST_PAUSE:
            self._last_shown = time.monotonic()
            self._progress(f"Waiting for {waiting_for} ({self.seconds - left:.0f} s)")
        if seconds is None:
            seconds = min(LONGEST_PAUSE, max(self._first_pause, (self.seconds - left) * self._share))
        time.sleep(min(seconds, left))


def retry(call: Callable[[], T]) -> T:
    """For calls that are safe to repeat."""
    tries = 0
    while True:
        try:
            return call()
        except Transient as error:
            tries += 1
            if tries >= (THROTTLED_TRIES if isinstance(error, Throttled) else UNREACHABLE_TRIES):
                raise
            backoff = min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** (tries - 1)) * random.uniform(0.75, 1.25)
            time.sleep(max(backoff, min(error.retry_after, LONGEST_RETRY_AFTER)))


def unless_gone(call: Callable[[], T]) -> T | None:
    try:
        return call()
    except NotFound:
        return None
