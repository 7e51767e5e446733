"""Waiting for a condition."""

import time

from lab.errors import LabError

# Generous, because several labs may share a small machine.
PATIENCE = 120


def wait_until(probe, what="the condition", timeout=PATIENCE):
    """Return the first true result of `probe()`."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"Gave up after {timeout} s waiting for {what}.")
        time.sleep(pause)
        pause = min(pause * 1.4, 0.5)
    return result
