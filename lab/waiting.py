"""Waiting for a condition."""

import contextlib
import threading
import time

from lab.errors import LabError

# Generous, because several labs may share a small machine.
PATIENCE = 120

_describers = []
_thread = threading.local()


def wait_until(probe, what="the condition", timeout=PATIENCE):
    """Return the first true result of `probe()`. `what` may be a function, which is called only on a time-out."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := probe()):
        if time.monotonic() > deadline:
            what = what() if callable(what) else what
            raise LabError(f"Gave up after {timeout} s waiting for {what}.{state_of_labs()}")
        time.sleep(pause)
        pause = min(pause * 1.4, 0.5)
    return result


@contextlib.contextmanager
def explained_by(describe):
    """Meanwhile, `describe()` is part of the message of every time-out."""
    _describers.append(describe)
    try:
        yield
    finally:
        _describers.remove(describe)


def state_of_labs():
    """A paragraph for each lab that runs in this process."""
    if getattr(_thread, "is_describing", False):  # A description may itself run into a time-out.
        return ""
    _thread.is_describing = True
    try:
        return "".join(f"\n\n{describe()}" for describe in list(_describers))
    finally:
        _thread.is_describing = False
