"""Keep two runs off the same objects.

Each run has a Lease of its own that lists its scopes. It writes them first and looks at the other Leases afterwards,
so of two runs that overlap at least one sees the other and steps back.
"""

from __future__ import annotations

import contextlib
import json
import random
import socket
import threading
import time
from collections.abc import Callable, Iterable

from .._errors import LifeboatError, TimedOut
from .._kube.access import Permission, may
from .._kube.client import Client
from .._kube.errors import AlreadyExists, Conflict, KubeError, NotFound
from .._kube.kinds import LEASE, NAMESPACE
from .._kube.objects import Obj, Ref, annotations_of, dig, format_time, name_of, parse_time, uid_of
from .journal import MANAGED_BY

DURATION_SECONDS = 10
_RENEW_SECONDS = 2
_RUN_LABEL = "lifeboat.k8s/run"
_SCOPES = "lifeboat.k8s/scopes"
# Past this many scopes a run takes the whole cluster, which keeps its Lease small.
_MOST_SCOPES = 200
_EVERYTHING = "*"


class LeaseLost(LifeboatError):
    """Another run has taken over."""


def scopes_of(subjects: Iterable[Ref]) -> set[str]:
    """A namespace stands for everything in it; a cluster-wide object stands for itself."""
    refs = (Ref(NAMESPACE, "", ref.namespace) if ref.namespace else ref for ref in subjects)
    return {f"{ref.kind.resource}/{ref.name}" for ref in refs}


class Lease:
    def __init__(self, client: Client, namespace: str, operation: str) -> None:
        self._client = client
        self._ref = Ref(LEASE, namespace, f"run-{operation}")
        self._scopes: set[str] = set()
        self._exists = False
        self._renewed = 0.0
        self._lost = False
        self._lock = threading.RLock()
        self._ended = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    @property
    def needs(self) -> tuple[Permission, ...]:
        return may("list create patch delete", LEASE, self._ref.namespace)

    def covers(self, scopes: set[str]) -> bool:
        return _EVERYTHING in self._scopes or scopes <= self._scopes

    def acquire(self, scopes: set[str], timeout: float, progress: Callable[[str], None]) -> None:
        held, wanted = self._scopes, self._scopes | scopes
        if len(wanted) > _MOST_SCOPES:
            wanted = {_EVERYTHING}
        deadline = time.monotonic() + timeout + DURATION_SECONDS
        announced = ""
        while True:
            rival = self._rival(wanted)
            if rival is None:
                self._publish(wanted)
                rival = self._rival(wanted)
                if rival is None:
                    return
                self._publish(held)
            holder = f"{name_of(rival)} on {dig(rival, 'spec', 'holderIdentity')}"
            if time.monotonic() > deadline:
                raise TimedOut(f"Another run ({holder}) is still working on these objects. Run again when it ends.")
            if holder != announced:
                progress(f"Waiting for another run ({holder}). If it was killed, this takes {DURATION_SECONDS} s.")
                announced = holder
            time.sleep(random.uniform(0.2, 0.6))

    def check(self) -> None:
        """Called before each write. A Lease that may have run out is renewed first, which fails if it was taken."""
        if self._exists and not self._lost and self._is_stale():
            with self._lock:
                if self._is_stale():
                    self._renew({})
        if self._lost:
            raise LeaseLost("This run stalled and another one took over, so it stops here. Run the command again.")

    def release(self) -> None:
        self._ended.set()
        with self._lock:
            if self._exists:
                self._exists = False
                # A Lease that stays behind expires by itself.
                with contextlib.suppress(KubeError):
                    self._request("DELETE", self._ref.name, {}, retry=False)

    def _is_stale(self) -> bool:
        return time.time() - self._renewed > DURATION_SECONDS / 2

    def _rival(self, scopes: set[str]) -> Obj | None:
        for lease in self._client.list(LEASE, self._ref.namespace, labels=_RUN_LABEL):
            if name_of(lease) == self._ref.name:
                continue
            if is_expired(lease, self._client.now()) and self._evict(lease):
                continue
            theirs = set(json.loads(annotations_of(lease).get(_SCOPES, f'["{_EVERYTHING}"]')))
            if theirs and (theirs & scopes or _EVERYTHING in theirs | scopes):
                return lease
        return None

    def _evict(self, lease: Obj) -> bool:
        """Deleting it is what tells a stalled holder that it has lost."""
        preconditions = {"uid": uid_of(lease), "resourceVersion": lease["metadata"]["resourceVersion"]}
        try:
            self._request("DELETE", name_of(lease), {"preconditions": preconditions})
        except Conflict:
            return False
        except NotFound:
            pass
        return True

    def _publish(self, scopes: set[str]) -> None:
        metadata = {"annotations": {_SCOPES: json.dumps(sorted(scopes))}}
        with self._lock:
            if self._exists:
                self._renew(metadata)
                self.check()
            else:
                self._create(metadata)
            self._scopes = scopes

    def _create(self, metadata: Obj) -> None:
        self._renewed = time.time()
        spec = {"holderIdentity": socket.gethostname(), "leaseDurationSeconds": DURATION_SECONDS, **self._stamp()}
        metadata = {**metadata, "name": self._ref.name, "labels": {**MANAGED_BY, _RUN_LABEL: "true"}}
        try:
            self._request("POST", "", {"metadata": metadata, "spec": spec})
        except AlreadyExists:  # Our own request, sent twice, or left by an earlier link of the chain.
            self._renew(metadata)
        self._exists = True
        self._keeper.start()

    def _renew(self, metadata: Obj, retry: bool = True) -> None:
        started = time.time()
        try:
            self._request("PATCH", self._ref.name, {"metadata": metadata, "spec": self._stamp()}, retry)
        except NotFound:
            self._lost = True
        self._renewed = started

    def _keep(self) -> None:
        while not self._ended.wait(_RENEW_SECONDS) and not self._lost:
            with self._lock, contextlib.suppress(LifeboatError):  # check() deals with a renewal that keeps failing.
                if self._exists:
                    self._renew({}, retry=False)

    def _stamp(self) -> Obj:
        return {"renewTime": format_time(self._client.now(), "microseconds")}

    def _request(self, method: str, name: str, body: Obj, retry: bool = True) -> None:
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        path = LEASE.path(self._ref.namespace, name)
        self._client.transport.request(method, path, body, headers=headers, retry=retry, guarded=False)


def is_expired(lease: Obj, now: float) -> bool:
    renewed = dig(lease, "spec", "renewTime")
    duration = dig(lease, "spec", "leaseDurationSeconds") or DURATION_SECONDS
    return not renewed or now > parse_time(renewed) + duration


def running_operations(client: Client, namespace: str) -> set[str]:
    """The ids of the operations whose run is alive."""
    leases = client.list(LEASE, namespace, labels=_RUN_LABEL)
    return {name_of(lease).removeprefix("run-") for lease in leases if not is_expired(lease, client.now())}
