"""Fault proxies in front of the API server, a cloud and etcd, with one record of a run's writes."""

import contextlib
import re
import threading
from collections import Counter
from urllib.parse import parse_qsl

from lab.proxy import Proxy

KILL_BEFORE, KILL_AFTER, DROP_REPLY = FAULTS = ("kill-before", "kill-after", "drop-reply")
# Listed among the writes, since a kill can follow it.
LINK_END = "end of link"
_ENDPOINTS = {"aws": ("AWS_URL", "AWS_ENDPOINT_URL"), "gcp": ("LIFEBOAT_GCP_ENDPOINT",)}
_ENDPOINTS["azure"] = ("LIFEBOAT_AZURE_ENDPOINT",)
_POD_SUFFIX = re.compile(r"(/pods/\w+(-1)?)(-\w{6,10})?-\w{5}$")


def points_of(writes):
    return [(write, fault) for write in writes for fault in ((KILL_AFTER,) if write.startswith(LINK_END) else FAULTS)]


class Tap:
    """Runs a command, with one fault at one write or with none.

    A write is named by what it does and by how many like it have succeeded, not by its place in the run. So a retry
    after a conflict, or a write that only a race calls for, does not move the fault to another write.
    `fault` is one of FAULTS, or a function to call while the write is held back.
    """

    def __init__(self, scene, command, write=None, fault=None):
        self._scene, self._command, self._write, self._fault = scene, command, write, fault
        self.writes, self.fired = [], False
        self._counts, self._dead, self._lock = Counter(), False, threading.Lock()

    def run(self):
        """The module's result, or None if it was killed."""
        scene, lab, options, env = self._scene, self._scene.lab, {}, {}
        with contextlib.ExitStack() as stack:
            proxies = {self._kubernetes_write: stack.enter_context(lab.proxy())}
            kubeconfig = proxies[self._kubernetes_write].kubeconfig
            if scene.cloud:
                proxies[_cloud_write] = proxy = stack.enter_context(_cloud_proxy(scene.cloud))
                env = dict.fromkeys(_ENDPOINTS[scene.cloud.name], proxy.url)
            if "etcd_endpoint" in self._command.options:
                proxies[_etcd_write] = proxy = stack.enter_context(Proxy(lab.etcd.endpoint))
                options = {"etcd_endpoint": proxy.url}
            for describe, proxy in proxies.items():
                self._watch(proxy, describe)
            result = self._launch(kubeconfig, env, options)
            for proxy in proxies.values():
                proxy.reset()
        return result

    def _launch(self, kubeconfig, env, options):
        self.process = self._scene.prepare(self._command, kubeconfig, env, **options)
        self.process.between_links = self._link_ended
        return self.process.start().wait()

    def _link_ended(self, module):
        self.writes.append(name := f"{LINK_END} {module}")
        if name == self._write:
            self.fired = self._dead = True
            self.process.kill()

    def _watch(self, proxy, describe):
        def before(request):
            request.what = describe(request)
            if self._dead:
                raise ConnectionAbortedError
            if callable(self._fault) and self._name(request) == self._write and not self.fired:
                self.fired = True
                self._fault()
            self._strike(request, self._name(request), (KILL_BEFORE,))

        def after(request):
            if request.what and request.status < 300:
                with self._lock:
                    name = self._name(request)
                    self._counts[request.what] += 1
                    self.writes.append(name)
                self._strike(request, name, (KILL_AFTER, DROP_REPLY))

        proxy.on(lambda request: request.is_write, times=None, before=before, after=after)

    def _name(self, request):
        return f"{request.what} #{self._counts[request.what] + 1}"

    def _strike(self, request, name, faults):
        if request.what and name == self._write and self._fault in faults and not self.fired:
            self.fired = True
            if self._fault != DROP_REPLY:
                self._dead = True
                self.process.kill()
            raise ConnectionAbortedError

    def _kubernetes_write(self, request):
        body = request.json() or {}
        metadata = body.get("metadata", {})
        if request.method == "PATCH" and "/leases/" in request.path and not metadata:
            return ""  # A renewal, which comes by the clock.
        path = f"{request.path}/{metadata['name']}" if request.method == "POST" else request.path
        path = _POD_SUFFIX.sub(r"\1", re.sub(r"^/(api|apis/[^/]+)/v\w+", "", path))
        fields = []
        if "merge-patch" in request.headers.get("content-type", ""):
            fields = [key for key in metadata if key not in ("uid", "resourceVersion")] + list(body.get("spec", {}))
        if self._scene.journal in path:
            fields = []
        return self._scene.plain(" ".join([request.method, path, *sorted(fields)]))


class PlaybookTap(Tap):
    """The same through ansible-playbook, for commands that the playbook `recover` can give."""

    def _launch(self, kubeconfig, env, options):
        options = self._scene.options(self._command, **options)
        variables = {f"lifeboat_{name}": value for name, value in options.items()}
        self.process = self._scene.lab.start_playbook(
            "recover", env={"KUBECONFIG": str(kubeconfig), **env}, **variables
        )
        run = self.process.wait()
        return None if run.rc < 0 else {"succeeded": run.rc == 0, "changed": bool(run.changed), "msg": run.stdout}


def _cloud_proxy(cloud):
    if cloud.name != "azure":
        return Proxy(cloud.url)
    return Proxy(cloud.url, ca_cert=cloud.ca_bundle, serve=(cloud.ca_bundle, cloud.ca_bundle.with_suffix(".key")))


def _cloud_write(request):
    action = dict(parse_qsl(request.body.decode(errors="replace"))).get("Action")
    words = re.findall(r"/(disks|snapshots|createSnapshot|setLabels)\b", request.path)
    return f"cloud {action or ' '.join([request.method, *words])}"


def _etcd_write(request):
    return f"etcd {request.path}"
