"""Follow many objects by one watch, in place of asking for each again and again."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from .._errors import LifeboatError
from .client import Client
from .kinds import Kind
from .objects import Obj, Ref

# The server ends each request after this time. So a proxy that buffers it delays little, and its thread ends soon.
_REQUEST_SECONDS = 5
# So few objects cost less one by one than a list of all.
_SINGLE_READS = 8


class Watch:
    """What it returns may be a moment old, but is no older than the start of `running`."""

    def __init__(self) -> None:
        self._latest: dict[Ref, Obj] = {}
        self._known_before_list: dict[Kind, dict[Ref, Obj]] = {}

    def may_lag(self, ref: Ref, other: Ref, seen: Obj) -> bool:
        """Whether what `get` gives for `ref` may be older than `seen`, which it gave for `other`."""
        return ref in self._latest and self._known_before_list.get(ref.kind, {}).get(other) is not seen

    def get(self, client: Client, ref: Ref) -> Obj | None:
        """Asks the server unless the watch has the object: only the server says that one is absent."""
        return self._latest.get(ref) or client.get(ref)

    @contextmanager
    def running(self, refs: Collection[Ref], client: Client) -> Iterator[None]:
        """Without the right to watch, or once the watch breaks, `get` asks the server each time."""
        ended, latest = threading.Event(), dict[Ref, Obj]()
        # PVs come before PVCs, whose phase counts only once the binder has seen the PV.
        for kind in sorted({ref.kind for ref in refs}, key=lambda kind: kind.namespaced):
            if len(alike := {ref for ref in refs if ref.kind == kind}) > _SINGLE_READS:
                self._known_before_list[kind] = latest.copy()
                with suppress(LifeboatError):
                    _Follower(client, alike, latest, ended).start()
        self._latest = latest
        try:
            yield
        finally:
            ended.set()
            self._latest, self._known_before_list = {}, {}


class _Follower(threading.Thread):
    """Lists objects of one type into `latest`, and keeps them up to date there."""

    def __init__(self, client: Client, refs: set[Ref], latest: dict[Ref, Obj], ended: threading.Event) -> None:
        super().__init__(daemon=True)
        self._client, self._refs, self._latest, self._ended = client, refs, latest, ended
        self._kind, namespaces = next(iter(refs)).kind, {ref.namespace for ref in refs}
        self._namespace = namespaces.pop() if len(namespaces) == 1 else ""
        listing = client.list(self._kind, self._namespace, keep=self._if_wanted)
        self._version = listing.resource_version
        latest.update((Ref.of(self._kind, obj), obj) for obj in listing)

    def run(self) -> None:
        try:
            with suppress(LifeboatError):
                while not self._ended.is_set() and self._follow():
                    self._ended.wait(0.1)
        finally:
            for ref in self._refs:
                self._latest.pop(ref, None)

    def _follow(self) -> bool:
        """False if changes may have been missed."""
        query = {"watch": "true", "resourceVersion": self._version, "timeoutSeconds": str(_REQUEST_SECONDS)}
        for event in self._client.transport.stream(self._kind.path(self._namespace), query):
            if event.get("type") not in ("ADDED", "MODIFIED", "DELETED") or self._ended.is_set():
                return False
            obj = event["object"]
            self._version = obj["metadata"]["resourceVersion"]
            if event["type"] == "DELETED":
                self._latest.pop(Ref.of(self._kind, obj), None)
            elif self._if_wanted(obj):
                self._latest[Ref.of(self._kind, obj)] = obj
        return True

    def _if_wanted(self, obj: Obj) -> Obj | None:
        return obj if Ref.of(self._kind, obj) in self._refs else None
