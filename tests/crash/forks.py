"""Runs each module call in a process of its own, forked from a server that has the product and the SDKs imported.

The process gets the module's real options, a new home folder and only the variables it is given, and dies by SIGKILL.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import socketserver
import sys
import tempfile
import threading
import traceback
from pathlib import Path

from in_process import call, read_aws_models_once
from lab import wait_until
from lab.environment import GUARD, NO_REAL_ACCOUNTS, ROOT
from lab.processes import Daemon

# Forking gets slower with size, so calls that need no cloud have a server without these.
_SDKS = ["boto3", "google.cloud.compute_v1", "google.oauth2.credentials", "azure.identity", "azure.mgmt.compute"]


class Process:
    def __init__(self, address, request):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(address))
        self._replies = self._socket.makefile("r")
        self._pid = int(self._replies.readline())
        self._request = request

    def start(self):
        self._socket.sendall(json.dumps(self._request, default=str).encode() + b"\n")
        return self

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)

    def wait(self):
        """The module's result, or None if it was killed."""
        with self._socket, self._replies:
            line = self._replies.readline()
        return json.loads(line) if line else None


class Forks:
    def __init__(self, lab):
        self._lab = lab
        self._servers = {}
        self._lock = threading.Lock()

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="forks-", dir=self._lab.folder))
        return self

    def __exit__(self, *_error):
        for server in self._servers.values():
            server.stop()

    def prepare(self, module, kubeconfig, options, env, with_sdks):
        """A process that waits for `start`, so that a fault can name it first."""
        env = {**NO_REAL_ACCOUNTS, **env, "PATH": f"{self._lab.bin}{os.pathsep}{os.defpath}"}
        env["HOME"] = env["TMPDIR"] = tempfile.mkdtemp(dir=self._folder)
        request = {"module": module, "kubeconfig": kubeconfig, "options": options, "env": env}
        return Process(self._address("sdks" if with_sdks else "lean"), request)

    def _address(self, flavour):
        address = self._folder / f"{flavour}.socket"
        with self._lock:
            if flavour not in self._servers:
                path = os.pathsep.join(map(str, (GUARD, ROOT, ROOT / "tests", ROOT / "collections")))
                command = [sys.executable, "-m", "crash.forks", address, flavour]
                self._servers[flavour] = Daemon(command, self._folder / f"{flavour}.log", {"PYTHONPATH": path})
                self._servers[flavour].start()
            server = self._servers[flavour]
        wait_until(lambda: server.require_alive() or address.exists(), "the fork server", 300)
        return address


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"%d\n" % os.getpid())
        request = json.loads(self.rfile.readline())
        os.environ.clear()
        os.environ.update(request["env"])
        os.chdir(os.environ["HOME"])
        try:
            result = call(request["module"], request["kubeconfig"], **request["options"])
        except Exception:  # noqa: BLE001 - reported by the test
            result = {"succeeded": False, "crashed": True, "msg": traceback.format_exc()}
        self.wfile.write(json.dumps(result, default=str).encode() + b"\n")


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = request_queue_size = 256


def _preload_ec2():
    import boto3

    read_aws_models_once()
    boto3.Session("unused", "unused", region_name="us-east-1").client("ec2", endpoint_url="http://127.0.0.1:1")


def _serve(address, flavour):
    os.environ.update(NO_REAL_ACCOUNTS)
    modules = (f"ansible_collections.lifeboat.k8s.plugins.modules.{p.stem}" for p in ROOT.glob("plugins/modules/*.py"))
    for name in (*modules, "kubernetes.config", "yaml", "requests", *(_SDKS if flavour == "sdks" else ())):
        importlib.import_module(name)
    if flavour == "sdks":
        _preload_ec2()
    gc.freeze()
    with _Server(f"{address}.new", _Handler) as server:
        os.rename(f"{address}.new", address)
        server.serve_forever()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
