"""What can go wrong with a cloud disk. Providers translate every SDK error into one of these."""

from __future__ import annotations

from .._errors import LifeboatError
from .model import DiskRef

DENIED = (
    "The sign-in worked, but a policy forbids this. Compare the permissions with docs/clouds.md. "
    "If the policy demands tags, set lifeboat_tags."
)


class CloudError(LifeboatError):
    """A cloud refused or failed a call. `code` is the cloud's own, where it gave one."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class AccessDenied(CloudError):
    """Credentials are absent, wrong, or lack a permission."""


class PolicyDenied(AccessDenied):
    """The sign-in worked, and a permission or a policy of the account forbids the call."""


class NotFound(CloudError):
    """The cloud answered that there is no such thing."""


class AlreadyExists(CloudError):
    """The name is taken."""


class QuotaExceeded(CloudError):
    """A limit that waiting a moment does not lift."""


class Transient(CloudError):
    """Worth another try, after at least `retry_after` seconds."""

    def __init__(self, message: str, code: str = "", retry_after: float = 0) -> None:
        super().__init__(message, code)
        self.retry_after = retry_after


class Throttled(Transient):
    """The call was turned away, and had no effect."""


class Unreachable(Transient):
    """No usable reply came, so the call may or may not have had its effect."""


class SnapshotFailed(CloudError):
    """The cloud gave up on a snapshot."""


class NotTogether(CloudError):
    """The storage cannot take these disks at one instant. Each can still get a snapshot of its own."""


class HandleError(LifeboatError):
    """A volume belongs to a cloud's driver, but does not name one disk that can be worked on."""


class MalformedHandle(HandleError):
    """`guess` is the disk that was probably meant, where the handle only lacks its project."""

    def __init__(self, message: str, guess: DiskRef | None = None) -> None:
        super().__init__(message)
        self.guess = guess


class UnmanagedDisk(HandleError):
    """An Azure disk kept as a blob, outside the disks API."""


class NoSingleDisk(HandleError):
    """A handle that stands for a different disk in each zone or on each node."""
