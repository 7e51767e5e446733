"""What a login yields."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field
from pathlib import Path

from .errors import Unauthorized
from .objects import Obj


class LoginHangs(Unauthorized):
    """The login did not end in time."""


@dataclass(frozen=True)
class Credentials:
    """Certificates and keys are held as PEM, so that a killed run leaves no key in a temporary file."""

    authorization: str | None = field(default=None, repr=False)
    cert: bytes | None = None
    key: bytes | None = field(default=None, repr=False)
    ca: bytes | None = None
    expires: float | None = None


def pem_in(settings: Obj, name: str) -> bytes | None:
    """A kubeconfig's NAME-data, or else the file that NAME points at."""
    if data := settings.get(f"{name}-data"):
        return base64.b64decode(data)
    return Path(settings[name]).read_bytes() if settings.get(name) else None
