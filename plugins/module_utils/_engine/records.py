"""The journal's ConfigMaps as this run last saw them, so that it can write again those that someone deletes."""

from __future__ import annotations

import threading
from contextlib import suppress

from .._errors import LifeboatError
from .._kube.errors import AlreadyExists, KubeError, NotFound
from .._kube.kinds import CONFIG_MAP
from .._kube.objects import Obj, Ref, name_of
from .home import Home

OPERATION_LABEL = "lifeboat.k8s/operation"
STATE_LABEL = "lifeboat.k8s/state"


class Records:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._data: dict[str, dict[str, str]] = {}
        self._operations: dict[str, str] = {}
        self._in_use: set[str] = set()
        self._lock = threading.RLock()
        self.written_again = False
        # Why the records are in memory only; empty while they are in the cluster.
        self.trouble = ""

    def manifest(self, name: str, operation: str, data: dict[str, str]) -> Obj:
        labels = {OPERATION_LABEL: operation, STATE_LABEL: state_of(data)}
        return self._home.manifest(CONFIG_MAP, name, labels, data=data)

    def remember(self, name: str, operation: str, data: dict[str, str]) -> None:
        with self._lock:
            self._data[name], self._operations[name] = data, operation

    def use(self, names: set[str]) -> None:
        with self._lock:
            self._in_use |= names & self._data.keys()

    def forget(self, name: str) -> None:
        with self._lock:
            self._in_use.discard(name)

    def create(self, name: str, operation: str, data: dict[str, str]) -> None:
        client = self._home.client
        if client.gate:
            client.gate.before_write()
        client.transport.before_write()
        # A record's name is this run's alone, so one that exists is our own request, sent twice.
        with suppress(AlreadyExists):
            self._home.create_anyhow(CONFIG_MAP, self.manifest(name, operation, data))
        self.remember(name, operation, data)
        self.use({name})

    def update(self, name: str, changes: dict[str, str]) -> None:
        def change(record: Obj) -> None:
            record["data"].update(changes)
            labels = record["metadata"]["labels"]
            record["metadata"]["labels"] = {**self._home.labels, **labels, STATE_LABEL: state_of(record["data"])}

        client = self._home.client
        with suppress(NotFound):
            if record := client.get(Ref(CONFIG_MAP, self._home.namespace, name)):
                data = client.edit(CONFIG_MAP, record, change)["data"]
                self.remember(name, record["metadata"]["labels"][OPERATION_LABEL], data)
                return
        with self._lock:
            if name not in self._data:
                raise NotFound(f"The journal record {self._home.namespace}/{name} was deleted while it was in use.")
            self._data[name] = self._data[name] | changes
            self._in_use.add(name)
            self._write_again({name})

    def restore(self) -> None:
        """Write again the records in use that have been deleted.

        If they cannot be written, the run goes on: it holds the only copy.
        """
        with self._lock:
            if not self._in_use:
                return
            try:
                found = self._home.client.list(
                    CONFIG_MAP, self._home.namespace, labels=OPERATION_LABEL, metadata_only=True, retry=False
                )
            except KubeError:
                return
            self._write_again(self._in_use - set(map(name_of, found)))

    def unwritten(self) -> list[Obj]:
        with self._lock:
            if not self.trouble:
                return []
            return [self.manifest(name, self._operations[name], self._data[name]) for name in self._in_use]

    def _write_again(self, names: set[str]) -> None:
        try:
            for name in sorted(names):
                with suppress(AlreadyExists):
                    self._home.create_anyhow(CONFIG_MAP, self.manifest(name, self._operations[name], self._data[name]))
                if not self.written_again:
                    self._home.progress("The journal was deleted under this run, which has written its records again.")
                self.written_again, self.trouble = True, ""
        except LifeboatError as error:
            if not self.trouble:
                self._home.progress(
                    "The journal was deleted under this run, and cannot be written again. "
                    "Let the run end: no other can finish its work."
                )
            self.trouble = str(error)


def state_of(data: dict[str, str]) -> str:
    return "open" if any(key.endswith(".state") and value == "open" for key, value in data.items()) else "closed"
