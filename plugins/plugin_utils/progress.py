"""Modules cannot print, so they append to a file that the action plugin follows."""

from __future__ import annotations

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..module_utils._ansible.runner import SHOWN_SUFFIX

# Longer than the pause between a waiting module's own lines.
_MOST_SILENCE_SECONDS = 15


@contextmanager
def progress_file(show: Callable[[str], None], most_silence: float = _MOST_SILENCE_SECONDS) -> Iterator[str]:
    """A file whose lines are shown as they come. A long silence gets a line of its own."""
    ended = threading.Event()
    with (
        tempfile.TemporaryDirectory(prefix="lifeboat-progress-") as folder,
        open(f"{folder}/lines", "w+", encoding="utf-8", errors="replace") as file,
    ):
        Path(file.name + SHOWN_SUFFIX).touch()
        follower = threading.Thread(target=_follow, args=(file, show, ended, most_silence), daemon=True)
        follower.start()
        try:
            yield file.name
        finally:
            ended.set()
            follower.join()


def _follow(file: IO[str], show: Callable[[str], None], ended: threading.Event, most_silence: float) -> None:
    started = last_shown = time.monotonic()
    while True:
        last_look = ended.wait(0.03)
        lines = file.readlines()
        if not lines and not last_look and time.monotonic() - last_shown > most_silence:
            lines = [f"Still working ({time.monotonic() - started:.0f} s)"]
        for line in lines:
            show("".join(c for c in line if c.isprintable()))
            last_shown = time.monotonic()
        if lines:
            os.truncate(file.name + SHOWN_SUFFIX, file.tell())
        if last_look:
            return
