"""Typed failures of the Kubernetes API, so that absent, denied and unknown are never confused."""

from __future__ import annotations

from .._errors import LifeboatError


class KubeError(LifeboatError):
    """The API server refused a request, or could not be asked."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Unreachable(KubeError):
    """No answer came."""


class Unauthorized(KubeError):
    """The credentials were not accepted."""


class Forbidden(KubeError):
    """RBAC or an admission rule said no."""


class NotFound(KubeError):
    """The server confirmed that the object is absent."""


class Replaced(NotFound):
    """The object is gone, and another one has its name."""


class AlreadyExists(KubeError):
    """The name is taken."""


class Conflict(KubeError):
    """The object changed since it was read."""


class Invalid(KubeError):
    """The server would not accept this content."""


class Expired(KubeError):
    """A page token is too old."""


class ServerError(KubeError):
    """The server, a webhook or an aggregated API failed, or kept throttling."""


_BY_STATUS: dict[int, type[KubeError]] = {
    400: Invalid,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Expired,
    422: Invalid,
    429: ServerError,
}


def from_reply(status: int, reason: str, message: str, request: str) -> KubeError:
    kind = _BY_STATUS.get(status, ServerError if status >= 500 else KubeError)
    if reason == "AlreadyExists":
        kind = AlreadyExists
    if kind is Unauthorized:
        message = (
            "The API server did not accept the credentials (401 Unauthorized): the token or certificate is wrong "
            "or has expired. Log in again or renew it, then run the same command."
        )
    elif kind is Forbidden and " cannot " in message:
        message = f"Permission denied: {message}. Grant it (the collection's rbac/ folder has the roles) and run again."
    elif kind in (ServerError, KubeError):
        message = f"{request} failed with HTTP {status}: {message}"
    return kind(message, status)
