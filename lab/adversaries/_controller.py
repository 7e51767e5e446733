"""A controller that polls on a thread of its own."""

import contextlib
import threading
import traceback

import urllib3

from lab.api import ApiError
from lab.errors import LabError

_PERIOD = 0.25


class Controller:
    """Calls `reconcile` four times a second while its `with` block lasts."""

    def __init__(self):
        self._crash = ""
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True, name=f"lab-{type(self).__name__}")

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_error):
        self._stopped.set()
        self._thread.join()
        if self._crash:
            raise LabError(f"{type(self).__name__} crashed:\n{self._crash}")

    def reconcile(self):
        raise NotImplementedError

    def _work(self):
        try:
            while not self._stopped.wait(_PERIOD):
                with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError):  # the next pass tries again
                    self.reconcile()
        except Exception:  # noqa: BLE001 - kept, and raised in the test's own thread
            self._crash = traceback.format_exc()
