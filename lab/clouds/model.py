"""What the simulators keep, and what they show to tests."""

import itertools
import time
from dataclasses import dataclass, field

PENDING, COMPLETED, FAILED = "pending", "completed", "failed"

next_serial = itertools.count(1).__next__


class ApiError(Exception):
    """A refusal, which each cloud words in its own error shape."""

    def __init__(self, status, code, message, headers=None):
        super().__init__(f"{code}: {message}")
        self.status, self.code, self.message, self.headers = status, code, message, headers or {}


class Disconnect(Exception):
    """Raised by a hook to close the connection with no reply. Before a write, the write does not happen."""


@dataclass
class Request:
    """One API call. `operation` is the same on every cloud; `action` is the cloud's own name for it."""

    operation: str
    action: str
    write: bool = False
    target: str = ""
    params: dict = field(default_factory=dict)
    fault: str | None = None
    status: int | None = None  # None until answered, and for ever if the reply was dropped
    reply: bytes = field(default=b"", repr=False)


@dataclass(eq=False)
class Stored:
    """A disk or snapshot: its fixed API fields, and what no API shows."""

    id: str
    fields: dict
    content: str = ""
    state: str = PENDING
    source: "Stored | None" = None
    private: dict = field(default_factory=dict)
    created: float = field(default_factory=time.time)
    serial: int = field(default_factory=next_serial)


@dataclass(frozen=True)
class Disk:
    """A disk as it was when asked for. `id` is its CSI handle and `zones` are spelled as in Kubernetes."""

    id: str
    name: str
    zones: tuple
    regional: bool
    size_gib: int
    type: str
    iops: int | None
    throughput: int | None
    key: str | None
    tags: dict
    content: str
    ready: bool
    source_snapshot: str | None
    raw: dict = field(repr=False)


@dataclass(frozen=True)
class Snapshot:
    """A snapshot as it was when asked for. `created` is in seconds since the epoch."""

    id: str
    name: str
    disk_id: str
    content: str
    tags: dict
    state: str
    created: float
    raw: dict = field(repr=False)
