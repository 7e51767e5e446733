"""Journal entries, and their stored form."""

from __future__ import annotations

import hashlib
import json
import secrets
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from .._errors import LifeboatError
from .._kube.objects import Obj, Ref, parse_time, uid_of

FORMAT = 1

# open: may be half done. cancelled: given up with nothing changed. undone: rolled back.
State: TypeAlias = Literal["open", "done", "cancelled", "undone"]
STATES: tuple[State, ...] = ("open", "done", "cancelled", "undone")


class DamagedRecord(LifeboatError):
    """A journal record that cannot be trusted."""


@dataclass(eq=False)
class Entry:
    """What is needed to finish or undo one change. `type` says how to read `data`."""

    type: str
    subjects: tuple[Ref, ...]
    data: Obj
    state: State = "open"
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    # Set once the entry is stored: its operation, its ConfigMap, and the text that the ConfigMap holds.
    operation: str = ""
    record: str = ""
    stored: str = ""

    def encode(self) -> str:
        body = {"type": self.type, "subjects": [ref.to_json() for ref in self.subjects], "data": self.data}
        return _compact({**body, "checksum": _checksum(body)})

    @classmethod
    def decode(cls, entry_id: str, text: str, state: str, operation: str, record: str) -> Entry:
        """Read a stored entry. Raises ValueError, KeyError or TypeError unless it is intact."""
        body = dict(json.loads(text))
        if body.pop("checksum") != _checksum(body):
            raise ValueError(f"entry {entry_id} does not match its checksum")
        if state not in STATES:
            raise ValueError(f"entry {entry_id} has the unknown state {state!r}")
        subjects = tuple(Ref.from_json(subject) for subject in body["subjects"])
        return cls(body["type"], subjects, body["data"], STATES[STATES.index(state)], entry_id, operation, record, text)


@dataclass
class Operation:
    """One run's entries. `module` and `arguments` are what it was asked to do, without any credentials."""

    id: str
    module: str
    started: str
    arguments: Obj
    entries: list[Entry] = field(default_factory=list)
    records: list[str] = field(default_factory=list)
    # The uids of what it was allowed to erase. None in a record that does not say.
    consent: list[str] | None = None

    @property
    def is_open(self) -> bool:
        return any(entry.state == "open" for entry in self.entries)

    def encode(self) -> str:
        header = {"id": self.id, "module": self.module, "started": self.started, "arguments": self.arguments}
        consent = {} if self.consent is None else {"consent": self.consent}
        return _compact({"format": FORMAT, **header, **consent})

    def consented_to(self, obj: Obj) -> bool:
        if self.consent is None:
            return parse_time(obj["metadata"]["creationTimestamp"]) <= parse_time(self.started)
        return uid_of(obj) in self.consent


def _compact(value: Obj) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def _checksum(body: Obj) -> str:
    return hashlib.sha256(_compact(body).encode()).hexdigest()[:16]
