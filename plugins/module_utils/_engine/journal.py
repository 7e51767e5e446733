"""The journal: entries kept in ConfigMaps, so that any machine can finish or undo a run."""

from __future__ import annotations

import json
import secrets
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .._errors import LifeboatError
from .._kube.access import Permission, may
from .._kube.client import Client
from .._kube.kinds import CONFIG_MAP
from .._kube.objects import Obj, Ref, format_time, labels_of, name_of
from .entry import FORMAT, DamagedRecord, Entry, Operation, State
from .home import Home
from .records import OPERATION_LABEL, STATE_LABEL, Records, state_of

# A ConfigMap holds 1 MiB. Shards stay far below that, so that their entries have room to grow.
SHARD_BYTES = 400_000
ENTRY_BYTES = 900_000


@dataclass
class JournalContents:
    """Operations, oldest first, and the records that could not be read."""

    operations: list[Operation] = field(default_factory=list)
    damaged: dict[str, DamagedRecord] = field(default_factory=dict)

    def entries(self, entry_type: str, state: State | None = None) -> list[Entry]:
        """Return the entries of this type, oldest first.

        Raises if any record is damaged, since it may be the one that matters.
        """
        for error in self.damaged.values():
            raise error
        entries = (entry for operation in self.operations for entry in operation.entries)
        return [entry for entry in entries if entry.type == entry_type and state in (None, entry.state)]


class Journal:
    def __init__(self, client: Client, namespace: str, module: str, arguments: Obj, home: Home | None = None) -> None:
        self._client = client
        self.home = home or Home(client, namespace)
        self.records = Records(self.home)
        self.namespace = namespace
        now = client.now()
        operation_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{secrets.token_hex(3)}"
        self.operation = Operation(operation_id, module, format_time(now, "milliseconds"), arguments)
        self._lock = threading.Lock()
        self._record_prefix = ""

    def join(self, operation_id: str, started: str, position: int) -> None:
        """Write under the operation that an earlier link of a chain began."""
        self.operation.id, self.operation.started = operation_id, started
        # These records sort after the earlier links', and two tasks that continue one result cannot collide.
        self._record_prefix = f"link{position:03}-{secrets.token_hex(8)}-"

    @property
    def needs(self) -> tuple[Permission, ...]:
        return may("get list create patch", CONFIG_MAP, self.namespace)

    def read(self, *, only_open: bool = False) -> JournalContents:
        """Read the journal from the cluster.

        With `only_open`, just the records that hold an open entry, which is cheap however long the history.
        """
        selector = f"{OPERATION_LABEL},{STATE_LABEL}!=closed" if only_open else OPERATION_LABEL
        operations: dict[str, Operation] = {}
        damaged = {}
        self.records.restore()
        records = self._client.list(CONFIG_MAP, self.namespace, labels=selector)
        for _, record in sorted({name_of(each): each for each in (*self.records.unwritten(), *records)}.items()):
            try:
                part = self._decode(record)
            except DamagedRecord as error:
                damaged[name_of(record)] = error
                continue
            if part.is_open:
                self.records.remember(name_of(record), part.id, record["data"])
            whole = operations.setdefault(part.id, part)
            if whole is not part:
                whole.module, whole.arguments = part.module, part.arguments  # A chain is known by its last link.
                whole.consent = whole.consent if part.consent is None else part.consent
                whole.entries += part.entries
                whole.records += part.records
        return JournalContents(sorted(operations.values(), key=lambda operation: operation.started), damaged)

    def save(self, entries: Iterable[Entry]) -> None:
        """Store new entries under this run's operation, and changed ones where they are."""
        with self._lock:
            texts = {entry: entry.encode() for entry in entries}
            self.records.use({entry.record for entry in texts})
            for shard in _shards({entry: text for entry, text in texts.items() if not entry.record}):
                self._create(shard)
            self._update({entry: text for entry, text in texts.items() if entry.stored != text})

    def close(self, entries: Iterable[Entry], state: State = "done") -> None:
        with self._lock:
            closing = [entry for entry in entries if entry.record and entry.state != state]
            for entry in closing:
                entry.state = state
            self._update({entry: entry.stored for entry in closing})

    def remove(self, record: str) -> None:
        """Delete one record, unless it has been opened again meanwhile."""

        def still_closed(current: Obj) -> None:
            if any(entry.state == "open" for entry in self._decode(current).entries):
                raise LifeboatError(f"The journal record {record} is unfinished, so it is kept.")

        self.records.forget(record)
        if found := self._client.get(Ref(CONFIG_MAP, self.namespace, record)):
            self._client.delete(CONFIG_MAP, found, check=still_closed)

    def sample_record(self) -> Obj:
        """Return the manifest of a record, for a dry run."""
        return self.records.manifest(self._next_name(), self.operation.id, {"operation": self.operation.encode()})

    def _next_name(self) -> str:
        return f"op-{self.operation.id}-{self._record_prefix}{len(self.operation.records):03}"

    def _create(self, shard: dict[Entry, str]) -> None:
        name = self._next_name()
        self.records.create(name, self.operation.id, {"operation": self.operation.encode(), **_data(shard)})
        self.operation.records.append(name)
        for entry, text in shard.items():
            entry.operation, entry.record, entry.stored = self.operation.id, name, text
            self.operation.entries.append(entry)

    def _update(self, texts: dict[Entry, str]) -> None:
        for name in dict.fromkeys(entry.record for entry in texts):
            changed = {entry: text for entry, text in texts.items() if entry.record == name}
            self.records.update(name, _data(changed))
            for entry, text in changed.items():
                entry.stored = text

    def _decode(self, record: Obj) -> Operation:
        name, data = name_of(record), record.get("data") or {}
        try:
            header = json.loads(data["operation"])
            if header["format"] != FORMAT:
                raise DamagedRecord(
                    f"The journal record {self.namespace}/{name} has format {header['format']}, and this version reads "
                    f"format {FORMAT}. Use the version of lifeboat.k8s that wrote it, or a newer one."
                )
            operation = Operation(header["id"], header["module"], header["started"], header["arguments"], [], [name])
            operation.consent = header.get("consent")
            for entry_id in sorted({key.partition(".")[0] for key in data} - {"operation"}):
                text, state = data[f"{entry_id}.json"], data[f"{entry_id}.state"]
                operation.entries.append(Entry.decode(entry_id, text, state, operation.id, name))
            if not operation.entries or labels_of(record)[STATE_LABEL] != state_of(data):
                raise ValueError("an entry is missing")
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedRecord(
                f"The journal record {self.namespace}/{name} is damaged ({type(error).__name__}: {error}). It may hold "
                f"the only copy of a volume: save it with `kubectl -n {self.namespace} get configmap {name} -o yaml`, "
                "delete it, and run again."
            ) from error
        return operation


def _data(texts: dict[Entry, str]) -> dict[str, str]:
    data = {f"{entry.id}.json": text for entry, text in texts.items()}
    return data | {f"{entry.id}.state": entry.state for entry in texts}


def _shards(texts: dict[Entry, str]) -> Iterator[dict[Entry, str]]:
    shard: dict[Entry, str] = {}
    size = 0
    for entry, text in texts.items():
        if shard and size + len(text) > SHARD_BYTES:
            yield shard
            shard, size = {}, 0
        shard[entry] = text
        size += len(text) + 100
    if shard:
        yield shard
