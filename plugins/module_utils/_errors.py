"""The root of every failure that is reported to the user without a traceback."""

from __future__ import annotations

import shlex
import sys


class LifeboatError(Exception):
    """A failure whose message names the object, the cause and the remedy."""


class BadInput(LifeboatError):
    """The user's options cannot be acted on."""


class MissingLibrary(LifeboatError):
    """A Python package that this operation needs is not installed."""

    def __init__(self, requirement: str, purpose: str) -> None:
        super().__init__(
            f"The Python package {requirement} is needed {purpose}, but {sys.executable} cannot import it. "
            f"Install it: {sys.executable} -m pip install {shlex.quote(requirement)}"
        )


class TimedOut(LifeboatError):
    """Something that was waited for did not happen in time."""
