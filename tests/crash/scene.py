"""A corner of a lab that one trial has to itself, so that many can run side by side."""

import contextlib
import re
import threading
import uuid
from dataclasses import dataclass, field

from crash.chain import Chain
from lab import ApiError

KINDS = {"aws": "ebs", "gcp": "gce", "azure": "azure"}
_LONG_AGO = "2000-01-01T00:00:00.000000Z"
_RANDOM = [
    (re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "UID"),
    (re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}"), "OPERATION"),
    (re.compile(r"lifeboat-\d{8}-\d{6}"), "lifeboat-TIME"),
    (re.compile(r"\b[0-9a-f]{16,}\b"), "ID"),
    (re.compile(r"kube-api-access-\w+"), "kube-api-access"),
]


@dataclass(frozen=True)
class Command:
    module: str
    options: dict = field(default_factory=dict)
    role: str = ""  # Run this role's whole chain, of which `module` is the main link.


class Scene:
    """Whatever has `name` in its own name is the scene's: namespaces, volumes, CRDs. `adopt` adds other names."""

    _nodes_lock = threading.Lock()

    def __init__(self, lab, forks, cloud="", name=None):
        self.lab, self.api, self._forks = lab, lab.api, forks
        self.name = name or f"s{uuid.uuid4().hex[:9]}"
        self.journal = f"{self.name}-journal"
        self.cloud = lab.clouds[cloud] if cloud else None
        self.kind = KINDS.get(cloud, "csi")
        self.aliases = {self.name: "SCENE"}
        # What must be true at the end, whatever any run did: contents by claim, and by running pod.
        self.contents, self.running = {}, []
        self.uids = set()
        # The stand-ins that act for as long as the scene lasts.
        self.running_beside = contextlib.ExitStack()

    def __enter__(self):
        self._first_revision = self.lab.etcd.revision()
        self.lab.namespace(self.name)
        with self._nodes_lock:
            for zone in self.cloud.zones[:2] if self.cloud else ():
                self.lab.nodes.in_zone(zone)
        return self

    def __exit__(self, *_error):
        self.running_beside.close()
        attachments = [f"volumeattachments/{each['metadata']['name']}" for each in self.attachments()]
        # A controller may create one more object before it learns that the owner is gone.
        for _ in range(10):
            if not (keys := self.stored()):
                break
            self.lab.erase(*{*keys}, *attachments)
            attachments = []
        for disk in self.disks():
            self.cloud.delete_disk(disk)
        for snapshot in self.snapshots():
            self.cloud.delete_snapshot(snapshot)

    def adopt(self, name, alias):
        self.aliases[name] = alias
        return name

    def owns(self, text):
        return any(name in text for name in self.aliases)

    def plain(self, text):
        """The text without what differs from one staging to the next."""
        for name in sorted(self.aliases, key=len, reverse=True):
            text = text.replace(name, self.aliases[name])
        for pattern, word in _RANDOM:
            text = pattern.sub(word, text)
        return text

    def claim(self, name, kind=None, *, used=True, **options):
        """A claim that must end with its content, and that one pod must end running on if it is `used`."""
        claim = self.lab.claim(self.name, name, kind or self.kind, cloud=bool(self.cloud), **options)
        return self.expect(claim, pods=int(used))

    def expect(self, claim, pods=1):
        self.contents[claim.ref] = claim.content
        self.running += [claim.content] * pods
        return claim

    def disk_of(self, claim):
        return self.cloud.disk(self.cloud.locate(claim.pv))

    def stored(self):
        return [key for key in self.lab.etcd.keys(since=self._first_revision) if self.owns(key)]

    def attachments(self):
        every = self.api.list("volumeattachment")
        return [each for each in every if self.owns(each["spec"]["source"].get("persistentVolumeName", ""))]

    def disks(self):
        return [disk for disk in self.cloud.disks() if self.owns(f"{disk.content}{disk.tags}")] if self.cloud else []

    def snapshots(self):
        return (
            [each for each in self.cloud.snapshots() if self.owns(f"{each.content}{each.tags}")] if self.cloud else []
        )

    def options(self, command, **options):
        return {"journal_namespace": self.journal, "concurrency": 1, "timeout": 90, **command.options, **options}

    def prepare(self, command, kubeconfig=None, env=None, **options):
        options = self.options(command, **options)
        env = self.lab.env | (env or {})

        def process(module, options):
            return self._forks.prepare(module, kubeconfig or self.lab.kubeconfig, options, env, bool(self.cloud))

        return Chain(command.role, options, process) if command.role else process(command.module, options)

    def run(self, command, **options):
        return self.prepare(command, **options).start().wait()

    def succeed(self, command, **options):
        result = self.run(command, **options)
        assert result["succeeded"], result["msg"]
        return result

    def open_records(self):
        return self.api.list("configmap", self.journal, labelSelector="lifeboat.k8s/state=open")

    def expire_leases(self):
        """As if ten seconds had passed since the kill."""
        for lease in self.api.list("lease", self.journal):
            try:
                self.api.patch("lease", lease["metadata"]["name"], {"spec": {"renewTime": _LONG_AGO}}, self.journal)
            except ApiError as error:
                if error.status != 404:
                    raise
