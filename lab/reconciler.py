"""Watches the cluster and hands each changed object to the simulators, on one thread."""

import heapq
import threading
import time
import traceback
from collections import defaultdict

import urllib3

from lab.api import ApiError
from lab.errors import LabError

KINDS = ("node", "storageclass", "pv", "pvc", "volumeattachment", "pod")


def key_of(resource):
    return resource["metadata"].get("namespace"), resource["metadata"]["name"]


def is_terminating(resource):
    return "deletionTimestamp" in resource["metadata"]


def annotations(resource):
    return resource["metadata"].get("annotations", {})


def finalizers(resource):
    return resource["metadata"].get("finalizers", [])


class Reconciler:
    """A handler takes (key, object or None). It runs again when any object that it looked up changes."""

    def __init__(self, api, kinds=KINDS):
        self.api = api
        self.crashes = []
        self.paused = set()
        self._objects = {kind: {} for kind in kinds}
        self._handlers = defaultdict(list)
        self._readers = defaultdict(set)
        self._due = {}
        self._timers = []
        self._current = None
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._worker = threading.Thread(target=self._work, daemon=True, name="lab-simulators")

    def on(self, kind, simulator, handler):
        self._handlers[kind].append((simulator, handler))

    def start(self):
        for kind in self._objects:
            threading.Thread(target=self._watch, args=[kind], daemon=True, name=f"lab-watch-{kind}").start()
        self._worker.start()

    def stop(self):
        self._stopped.set()
        with self._changed:
            self._changed.notify()
        if self._worker.is_alive():
            self._worker.join(10)

    def resume(self, simulator):
        with self._changed:
            self.paused.discard(simulator)
            for kind, objects in self._objects.items():
                self._due.update(dict.fromkeys((kind, key) for key in objects))
            self._changed.notify()

    def lookup(self, kind, name, namespace=None):
        with self._changed:
            self._readers[kind, (namespace, name)].add(self._current)
            return self._objects[kind].get((namespace, name))

    def all(self, kind):
        with self._changed:
            self._readers[kind, None].add(self._current)
            return list(self._objects[kind].values())

    def again_in(self, seconds):
        heapq.heappush(self._timers, (time.monotonic() + seconds, self._current))

    def set_finalizer(self, kind, resource, finalizer, present):
        if (finalizer in finalizers(resource)) != present:
            wanted = [name for name in finalizers(resource) if name != finalizer] + [finalizer] * present
            metadata = {"finalizers": wanted, "resourceVersion": resource["metadata"]["resourceVersion"]}
            self.api.patch(
                kind, resource["metadata"]["name"], {"metadata": metadata}, resource["metadata"].get("namespace")
            )

    def _watch(self, kind):
        while not self._stopped.is_set():
            try:
                listing = self.api.request("GET", self.api.path(kind))
                current = {key_of(item): item for item in listing["items"]}
                for key in {*self._objects[kind], *current}:
                    self._store(kind, key, current.get(key))
                for event in self.api.watch(kind, listing["metadata"]["resourceVersion"]):
                    if event["type"] in ("ADDED", "MODIFIED", "DELETED"):
                        resource = event["object"]
                        self._store(kind, key_of(resource), None if event["type"] == "DELETED" else resource)
            except (LabError, urllib3.exceptions.HTTPError, ValueError):  # the server is down, or died in mid-line
                self._stopped.wait(0.3)

    def _store(self, kind, key, resource):
        with self._changed:
            if resource is None:
                self._objects[kind].pop(key, None)
            else:
                self._objects[kind][key] = resource
            readers = [*self._readers.pop((kind, key), ()), *self._readers.pop((kind, None), ())]
            self._due.update(dict.fromkeys([(kind, key), *readers]))
            self._changed.notify()

    def _next(self):
        with self._changed:
            while not self._stopped.is_set():
                while self._timers and self._timers[0][0] <= time.monotonic():
                    self._due[heapq.heappop(self._timers)[1]] = None
                if self._due:
                    item = next(iter(self._due))
                    del self._due[item]
                    return item
                self._changed.wait(self._timers[0][0] - time.monotonic() if self._timers else None)
        return None

    def _work(self):
        while item := self._next():
            self._current = kind, key = item
            for simulator, handler in self._handlers[kind]:
                if simulator in self.paused:
                    continue
                try:
                    handler(key, self._objects[kind].get(key))
                except ApiError as error:
                    self.again_in(0.2 if error.status in (404, 409) else 1)
                except urllib3.exceptions.HTTPError:
                    self.again_in(0.5)
                except Exception:  # noqa: BLE001 - kept, and raised in the test's own thread
                    self.crashes.append(traceback.format_exc())
