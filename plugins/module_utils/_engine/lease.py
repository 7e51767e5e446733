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
from .home import Home

DURATION_SECONDS = 10
_RENEW_SECONDS = 2
_CLOCK_ERROR_SECONDS = 3
_RUN_LABEL = "lifeboat.k8s/run"
_SCOPES = "lifeboat.k8s/scopes"
# Past this many scopes a run takes the whole cluster, which keeps its Lease small.
_MOST_SCOPES = 200
_EVERYTHING = "*"


class LeaseLost(LifeboatError):
    """Another run has taken over."""


def scopes_of(subjects: Iterable[Ref]) -> set[str]:
    """Return the names under which a Lease covers these objects.

    A namespace stands for everything in it; a cluster-wide object stands for itself.
    """
    refs = (Ref(NAMESPACE, "", ref.namespace) if ref.namespace else ref for ref in subjects)
    return {f"{ref.kind.resource}/{ref.name}" for ref in refs}


class Lease:
    def __init__(self, client: Client, namespace: str, operation: str, home: Home | None = None) -> None:
        self._client = client
        self._home = home or Home(client, namespace)
        # Called at each renewal, from the thread that renews.
        self.meanwhile: Callable[[], object] = lambda: None
        self._ref = Ref(LEASE, namespace, f"run-{operation}")
        self._scopes: set[str] = set()
        self._exists = False
        # By the server's clock, which decides when it runs out. That of a paused machine may stand still.
        self._renewed = 0.0
        self._lost = ""
        # Someone deleted it, and it could not be made again yet.
        self._is_missing = False
        self._lock = threading.RLock()
        self._ended = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    @property
    def needs(self) -> tuple[Permission, ...]:
        return may("list create patch delete", LEASE, self._ref.namespace)

    def manifest(self, scopes: set[str]) -> Obj:
        spec = {"holderIdentity": socket.gethostname(), "leaseDurationSeconds": DURATION_SECONDS, **self._stamp()}
        manifest = self._home.manifest(LEASE, self._ref.name, {_RUN_LABEL: "true"}, spec=spec)
        manifest["metadata"]["annotations"] = {_SCOPES: json.dumps(sorted(scopes))}
        return manifest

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
        """Make sure before a write that the Lease is held.

        One that may have run out is renewed, unless it was taken.
        """
        if self._exists and not self._lost and self._is_stale():
            with self._lock:
                if self._is_stale():
                    self._renew({})
        if self._lost:
            raise LeaseLost(f"{self._lost}, so it stops here. Run the command again.")

    def release(self) -> None:
        self._ended.set()
        with self._lock:
            if self._exists:
                self._exists = False
                # A Lease that stays behind expires by itself.
                with contextlib.suppress(KubeError):
                    self._request("DELETE", self._ref.name, {}, retry=False)

    def _is_stale(self) -> bool:
        return self._client.now() - self._renewed > DURATION_SECONDS / 2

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
        """Delete another run's Lease, which tells a stalled holder that it has lost. False if it has changed since."""
        preconditions = {"uid": uid_of(lease), "resourceVersion": lease["metadata"]["resourceVersion"]}
        try:
            self._request("DELETE", name_of(lease), {"preconditions": preconditions})
        except Conflict:
            return False
        except NotFound:
            pass
        return True

    def _publish(self, scopes: set[str]) -> None:
        with self._lock:
            self._scopes = scopes
            if self._exists:
                self._renew(self.manifest(scopes)["metadata"])
                self.check()
            else:
                self._create()
                self._exists = True
                self._keeper.start()

    def _create(self) -> None:
        self._renewed = self._client.now()
        try:
            self._home.create_anyhow(LEASE, self.manifest(self._scopes))
        except AlreadyExists:  # Our own request, sent twice, or left by an earlier link of the chain.
            self._renew(self.manifest(self._scopes)["metadata"])

    def _renew(self, metadata: Obj, retry: bool = True) -> None:
        started = self._client.now()
        try:
            self._request("PATCH", self._ref.name, {"metadata": metadata, "spec": self._stamp()}, retry)
        except NotFound:
            # Another run removes a Lease only once it has run out.
            has_run_out = self._client.now() - self._renewed > DURATION_SECONDS - _CLOCK_ERROR_SECONDS
            if has_run_out and not (self._is_missing or self._home.is_deleted()):
                self._lost = "This run stalled and another one took over"
            else:
                self._take_again()
        else:
            self._renewed = started

    def _take_again(self) -> None:
        """Try to create the Lease again after it has gone.

        Without a Lease the run still goes on, since it may hold the only copy of what it has taken apart.
        """
        self._is_missing = True
        with contextlib.suppress(LifeboatError):
            self._home.make_room()
            self._create()
            self._is_missing = False
            if rival := self._rival(self._scopes):
                self._lost = f"This run's Lease was deleted, and {name_of(rival)} has begun on the same objects"
        if self._is_missing:  # Else the new Lease's own time stands, in case the run has stalled since.
            self._renewed = self._client.now()

    def _keep(self) -> None:
        while not self._ended.wait(_RENEW_SECONDS) and not self._lost:
            with self._lock, contextlib.suppress(LifeboatError):  # check() deals with a renewal that keeps failing.
                if self._exists:
                    self._renew({}, retry=False)
            if not (self._lost or self._ended.is_set()):
                self.meanwhile()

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
    """Return the ids of the operations whose run is alive."""
    leases = client.list(LEASE, namespace, labels=_RUN_LABEL)
    return {name_of(lease).removeprefix("run-") for lease in leases if not is_expired(lease, client.now())}
