"""The journal's namespace, and the creation of our own objects in it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from .._errors import LifeboatError
from .._kube.client import Client
from .._kube.errors import AlreadyExists, Forbidden, Invalid, NotFound
from .._kube.kinds import NAMESPACE, Kind
from .._kube.objects import Obj, Ref, is_terminating
from .labels import MANAGED_BY

DEFAULT_NAMESPACE = "lifeboat-system"
# An empty namespace takes about 6 s to go.
_MOST_WAIT_SECONDS = 30


class NotAdmitted(LifeboatError):
    """A policy of the cluster refuses one of our own objects."""


class Home:
    def __init__(
        self,
        client: Client,
        namespace: str,
        labels: Mapping[str, str] | None = None,
        progress: Callable[[str], None] = lambda message: None,
        timeout: float = _MOST_WAIT_SECONDS,
    ) -> None:
        self.client, self.namespace, self.progress = client, namespace, progress
        self.labels = {**MANAGED_BY, **(labels or {})}
        self._patience = min(timeout, _MOST_WAIT_SECONDS)
        self._exists = False
        self._going_since: float | None = None
        self._lock = threading.Lock()

    def manifest(self, kind: Kind, name: str, labels: Mapping[str, str], **body: object) -> Obj:
        place = {"namespace": self.namespace} if kind.namespaced else {}
        metadata = {"name": name, **place, "labels": {**self.labels, **labels}}
        return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **body}

    def create(self, kind: Kind, manifest: Obj, *, dry_run: bool = False) -> None:
        """Create an object without checking the Lease, since this is also how the Lease itself is made."""
        try:
            self.client.create(kind, manifest, dry_run=dry_run, guarded=False)
        except (Forbidden, Invalid) as error:
            if str(error).startswith("Permission denied") or "being terminated" in str(error):
                raise
            raise NotAdmitted(
                f"The cluster does not admit the journal's {kind.name}: {str(error).rstrip('.')}. If it demands "
                "labels, give them in lifeboat_labels, as in -e lifeboat_labels=team=storage. Otherwise name a "
                "namespace that the policy leaves alone in lifeboat_journal_namespace."
            ) from error

    def create_anyhow(self, kind: Kind, manifest: Obj) -> None:
        """Create an object, even if the namespace has been deleted since the run began."""
        self.ensure()
        try:
            self.create(kind, manifest)
        except (Forbidden, NotFound):
            self.make_room()
            self.create(kind, manifest)

    def is_deleted(self) -> bool:
        found = self._namespace()
        return found is None or is_terminating(found)

    def ensure(self) -> None:
        if not self._exists:
            self._create_namespace(self._namespace(), dry_run=False)
            self._exists = True

    def rehearse(self, objects: Mapping[Kind, Obj]) -> None:
        """Try to create the namespace, and these objects in it, in dry runs."""
        found = self._namespace()
        self._create_namespace(found, dry_run=True)
        for kind, manifest in objects.items():
            if found:
                self.create(kind, manifest, dry_run=True)
                continue
            # The server rehearses nothing in a namespace that is not there. Another one shows a demand for labels.
            elsewhere = {**manifest, "metadata": {**manifest["metadata"], "namespace": "default"}}
            try:
                with suppress(Forbidden, NotFound):
                    self.create(kind, elsewhere, dry_run=True)
            except NotAdmitted as error:
                if "label" in str(error.__cause__).lower():
                    raise

    def make_room(self) -> None:
        """Create the namespace again if it was deleted. One that is stuck is waited for only once."""
        with self._lock:
            while is_terminating(found := self._namespace()):
                if self._going_since is None:
                    self._going_since = time.monotonic()
                    self.progress(f"The journal's namespace {self.namespace} is being deleted. Waiting for it to go.")
                if time.monotonic() > self._going_since + self._patience:
                    break
                time.sleep(0.3)
            self._create_namespace(found, dry_run=False)
            self._going_since = None

    def _namespace(self) -> Obj | None:
        return self.client.get(Ref(NAMESPACE, "", self.namespace))

    def _create_namespace(self, found: Obj | None, *, dry_run: bool) -> None:
        if is_terminating(found):
            raise LifeboatError(
                f"The journal's namespace {self.namespace} is being deleted. Name another: lifeboat_journal_namespace."
            )
        if found is None:
            with suppress(AlreadyExists):
                self.create(NAMESPACE, self.manifest(NAMESPACE, self.namespace, {}), dry_run=dry_run)
