"""What the three simulators share: the test API, the request log, faults, hooks, time and paging."""

import base64
import contextlib
import copy
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from .faults import Fault
from .model import COMPLETED, PENDING, ApiError, Disconnect, Disk, Snapshot
from .server import Server
from .volumes import VolumeForms


@dataclass
class _Job:
    due: float
    action: Callable
    holdable: bool


def _id(thing):
    return thing if isinstance(thing, str) else thing.id


class Cloud(VolumeForms, ABC):
    """One simulated cloud. A subclass supplies the constants below and an `api` that speaks its protocol."""

    name: str
    driver: str
    drivers: frozenset
    in_tree_field: str
    in_tree_provisioner: str
    topology_key: str
    region: str
    zones: tuple
    key: str
    fast_type: str

    def __init__(self, folder):
        self.folder = folder
        self.lock = threading.Condition()
        self.url = self._server = None
        self.reset()

    def reset(self):
        """Forget every disk, snapshot, fault, hook, request and setting."""
        with self.lock:
            self.stored_disks, self.stored_snapshots = {}, {}
            self.keys = {self.key}
            self._jobs, self._rated, self._staging = [], [], False
            self.api = self._new_api()
            self._restore_defaults()

    def rewind(self, mark):
        """Like `reset`, but keep the disks and snapshots made before `mark`."""
        with self.lock:
            for store in (self.stored_disks, self.stored_snapshots):
                for key in [key for key, stored in store.items() if stored.serial > mark]:
                    del store[key]
            self._rated = [(subject, stored) for subject, stored in self._rated if stored.serial <= mark]
            self._restore_defaults()

    def _restore_defaults(self):
        self.requests, self.before_write, self.after_write, self._faults = [], [], [], []
        self.page_size, self.delay, self.rate_limits, self.held = None, 0.05, True, False
        # The account's policy refuses a new disk or snapshot that lacks one of these tags.
        self.required_tags = set()
        # The cluster on whose behalf the CSI driver marks its disks. Empty, as the EBS chart leaves it, marks none.
        self.cluster_name = ""

    def start(self):
        self._server = Server(self._serve, self._tls())
        self.url = self._server.url

    def stop(self):
        if self._server:
            self._server.stop()
            self._server = None

    # Disks and snapshots, behind the API's back: nothing here is logged, delayed, rate-limited or hit by a fault.

    def create_disk(self, name=None, *, content="", size_gib=10, zone=None, key=None, **options):
        """Make a ready disk under the API's own rules. Options: type, iops, throughput, tags, regional, fields."""
        with self._staged():
            if key:
                self.keys.add(key)
            stored = self._create_disk(name or f"pvc-{uuid.uuid4()}", size_gib, zone, key, **options)
            stored.content = content
            return self._disk_view(stored)

    def disks(self):
        with self.settled():
            return [self._disk_view(stored) for stored in self.stored_disks.values()]

    def disk(self, disk):
        """The disk as it is now, or None if it is gone."""
        with self.settled():
            stored = self.stored_disks.get(self.index(_id(disk)))
            return stored and self._disk_view(stored)

    def write(self, disk, content):
        with self.settled():
            self.stored_disks[self.index(_id(disk))].content = content

    def delete_disk(self, disk):
        with self.settled():
            del self.stored_disks[self.index(_id(disk))]

    def resize_disk(self, disk, size_gib):
        with self.settled():
            self._resize(self.stored_disks[self.index(_id(disk))], max(size_gib, self.disk(disk).size_gib))

    def attach(self, disk, machine):
        """Show the disk as attached to that machine, or as detached for None."""
        with self.settled():
            self.stored_disks[self.index(_id(disk))].private["machine"] = machine

    def can_attach(self, disk):
        """Whether the cluster's driver and machines could use the disk."""
        return disk.ready

    def objection(self, pv, disk):
        """Why the driver or the cloud would not attach the disk as this PV describes it, or None."""
        return

    def age_disk(self, disk, seconds):
        with self.settled():
            self.stored_disks[self.index(_id(disk))].created -= seconds

    def create_snapshot(self, disk, name=None, tags=None, fields=None):
        """Make a completed snapshot, as another tool would have."""
        with self._staged():
            source = self.stored_disks[self.index(_id(disk))]
            return self._snapshot_view(self._create_snapshot(source, name, tags or {}, fields))

    def snapshots(self, disk=None):
        with self.settled():
            return [
                self._snapshot_view(stored)
                for stored in self.stored_snapshots.values()
                if disk is None or self.index(stored.source.id) == self.index(_id(disk))
            ]

    def snapshot(self, snapshot):
        with self.settled():
            stored = self.stored_snapshots.get(self.index(_id(snapshot)))
            return stored and self._snapshot_view(stored)

    def delete_snapshot(self, snapshot):
        with self.settled():
            del self.stored_snapshots[self.index(_id(snapshot))]

    def age_snapshot(self, snapshot, seconds):
        """Move a snapshot's creation into the past, for rate limits too."""
        with self.settled():
            self.stored_snapshots[self.index(_id(snapshot))].created -= seconds

    def _disk_view(self, stored):
        raw = copy.deepcopy(self.api.show_disk(stored))
        source = stored.source and stored.source.id
        common = {"content": stored.content, "ready": stored.state == COMPLETED, "source_snapshot": source}
        return Disk(id=stored.id, raw=raw, **common, **self._disk_facts(raw))

    def _snapshot_view(self, stored):
        raw = copy.deepcopy(self.api.show_snapshot(stored))
        name, tags = self._name_and_tags(raw)
        return Snapshot(stored.id, name, stored.source.id, stored.content, tags, stored.state, stored.created, raw)

    # Faults, time and the log.

    def inject(self, operation, fault, times=1, match=None):
        """Answer the next `times` (None: all) such requests with a fault; `match` narrows by path or parameter."""
        with self.lock:
            self._faults.append(injected := Fault(operation, fault, times, match))
        return injected

    def clear_faults(self):
        with self.lock:
            self._faults.clear()

    def hold(self):
        """Keep unfinished snapshots uploading until `release`."""
        with self.settled():
            self.held = True

    def release(self):
        self.held = False

    @property
    def writes(self):
        return [request for request in self.requests if request.write]

    def _serve(self, call):
        request, handler = self.api.route(call)
        self.requests.append(request)
        for hook in list(self.before_write) if request.write else ():
            hook(request)
        try:
            with self.settled():
                self.api.authenticate(call, request)
                request.fault = next((fault.kind for fault in self._faults if fault.strikes(request)), None)
                if refusal := self.api.refusal(request):
                    raise refusal
                reply = handler()
        except ApiError as error:
            reply = self.api.error_reply(error, request)
        for hook in list(self.after_write) if request.write else ():
            hook(request)
        if request.fault == "drop":
            raise Disconnect
        request.status, request.reply = reply.status, reply.body
        return reply

    # For the APIs.

    def index(self, identifier):
        """The key under which a resource is stored."""
        return identifier

    def missing_tags(self, tags):
        return [] if self._staging else sorted(self.required_tags - set(tags))

    def later(self, share, action, holdable=False):
        """Run `action` once that share of `delay` has passed."""
        if self._staging:
            action()
        else:
            self._jobs.append(_Job(time.monotonic() + share * self.delay, action, holdable))

    def settle(self):
        """Run what is due. Every reader and writer does this first, so no timer thread is needed."""
        now = time.monotonic()
        due, waiting = [], []
        for job in self._jobs:
            (due if job.due <= now and not (job.holdable and self.held) else waiting).append(job)
        self._jobs = waiting
        for job in sorted(due, key=lambda job: job.due):
            job.action()

    @contextlib.contextmanager
    def settled(self):
        with self.lock:
            self.settle()
            yield

    @contextlib.contextmanager
    def _staged(self):
        with self.settled():
            self._staging = True
            try:
                yield
            finally:
                self._staging = False

    def percent(self, stored):
        if stored.state == COMPLETED:
            return 100
        share = (time.time() - stored.created) / self.delay if self.delay else 1
        return min(int(100 * share), 50 if self.held else 99)

    def admit(self, stored, subject, limit, seconds):
        """Count a creation against a rate on `subject`; False if the rate is used up."""
        if self._staging or not self.rate_limits:
            return True
        since = time.time() - seconds
        if sum(other == subject and earlier.created > since for other, earlier in self._rated) >= limit:
            return False
        self._rated.append((subject, stored))
        return True

    def too_many_pending(self, source, limit):
        """Whether `limit` snapshots or disks are still being made from `source`."""
        everything = (*self.stored_snapshots.values(), *self.stored_disks.values())
        pending = sum(stored.source is source and stored.state == PENDING for stored in everything)
        return pending >= limit and self.rate_limits and not self._staging

    def page(self, items, token, asked, refuse):
        """One page of stored items and the next token. A token is a cursor, so deletions between pages skip nothing."""
        try:
            after = int(base64.urlsafe_b64decode(token).removeprefix(b"after+")) if token else 0
        except ValueError:
            raise refuse from None
        rest = sorted((item for item in items if item.serial > after), key=lambda item: item.serial)
        size = min(filter(None, (asked, self.page_size)), default=len(rest))
        if len(rest) <= size:
            return rest, None
        return rest[:size], base64.urlsafe_b64encode(b"after+%d" % rest[size - 1].serial).decode()

    # For subclasses.

    def _tls(self):
        return None

    @staticmethod
    def _created_for(name, parameters):
        """The driver's marks. It knows the PVC only if the provisioner runs with --extra-create-metadata."""
        claim = {f"pvc/{part}": parameters.get(f"csi.storage.k8s.io/pvc/{part}") for part in ("name", "namespace")}
        return {
            f"kubernetes.io/created-for/{key}": value for key, value in (claim | {"pv/name": name}).items() if value
        }

    @abstractmethod
    def region_of(self, disk): ...

    @abstractmethod
    def locate(self, pv):
        """The ID of the disk that this cloud's driver would attach for the volume, or None."""

    @abstractmethod
    def provision(self, driver, name, size_gib, zone, parameters):
        """A disk as the CSI driver makes it from a StorageClass's parameters, whose keys come in lower case."""

    @abstractmethod
    def _new_api(self): ...

    @abstractmethod
    def _create_disk(self, name, size_gib, zone, key, **options): ...

    @abstractmethod
    def _create_snapshot(self, source, name, tags, fields): ...

    @abstractmethod
    def _resize(self, stored, size_gib): ...

    @abstractmethod
    def _disk_facts(self, raw): ...

    @abstractmethod
    def _name_and_tags(self, raw): ...

    @abstractmethod
    def _in_tree_source(self, disk): ...
