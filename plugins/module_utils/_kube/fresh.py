"""Views that are no older than the moment they were asked for, at one list for many threads."""

from __future__ import annotations

import threading
import time
from functools import cache, cached_property, partial

from .client import Client
from .discovery import Discovery, discover
from .kinds import Kind
from .objects import Obj
from .view import View


class FreshReads:
    def __init__(self, client: Client) -> None:
        self.client = client
        # Which types the server has is the one thing that is read only once.
        self.served: dict[str, list[Obj]] = {}
        self.discovery = cache(partial(discover, client))
        self._latest: dict[tuple[Kind, str], tuple[float, list[Obj]]] = {}
        self._locks: dict[tuple[Kind, str], threading.Lock] = {}

    def view(self) -> View:
        return _FreshView(self)

    def list_since(self, since: float, kind: Kind, namespace: str) -> list[Obj]:
        key = (kind, namespace)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._latest or self._latest[key][0] <= since:
                self._latest[key] = (time.monotonic(), self.client.list(kind, namespace))
            return self._latest[key][1]


class _FreshView(View):
    def __init__(self, reads: FreshReads) -> None:
        super().__init__(reads.client)
        self._reads, self._since, self._served = reads, time.monotonic(), reads.served

    @cached_property
    def discovery(self) -> Discovery:
        return self._reads.discovery()

    def _read_list(self, kind: Kind, namespace: str) -> list[Obj]:
        return self._reads.list_since(self._since, kind, namespace)
