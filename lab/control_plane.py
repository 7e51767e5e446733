"""The real etcd, API server, controller-manager and scheduler, on loopback."""

import base64
import contextlib
import json
import secrets
import uuid

import urllib3

from lab import audit
from lab.api import Api
from lab.errors import LabError
from lab.etcd import Etcd
from lab.pki import Authority
from lab.processes import Daemon, Port
from lab.waiting import wait_until

START_TIMEOUT = 300
# For several labs or runs on few cores: less time goes to idle threads and to garbage collection.
FRUGAL_GO = {"GOMAXPROCS": "1", "GOGC": "400"}
_HIGH_RATE = ("--kube-api-qps=2000", "--kube-api-burst=4000")


class ControlPlane:
    def __init__(self, folder, programs, etcd_tls, etcd_prefix, apiserver_flags, etcd_flags, go_env):
        self._folder, self._programs, self._go_env = folder, programs, go_env
        self._ports = [Port() for _ in range(3)]
        api_port, etcd_port, peer_port = (port.number for port in self._ports)
        self.authority = Authority(folder / "pki")
        self.serving = self.authority.issue("lab-server")
        self.server = f"https://127.0.0.1:{api_port}"
        self.audit_log = folder / "audit.log"
        users = (audit.LAB_USER, audit.PRODUCT_USER, audit.CONTROL_PLANE_USER)
        self.tokens = {user: secrets.token_hex(16) for user in users}
        self.api = Api(self.server, self.authority.cert, self.tokens[audit.LAB_USER])
        client = [str(path) for path in (self.authority.cert, *self.authority.issue("etcd-client"))] if etcd_tls else []
        self.etcd = Etcd(f"{'https' if etcd_tls else 'http'}://127.0.0.1:{etcd_port}", etcd_prefix, *client)

        signing = self.authority.issue("service-accounts")
        common = [
            f"--kubeconfig={self.write_kubeconfig(self.tokens[audit.CONTROL_PLANE_USER])}",
            "--secure-port=0",
            "--leader-elect=false",
            *_HIGH_RATE,
        ]
        self._etcd_server = self._daemon("etcd", *self._etcd_flags(peer_port), *etcd_flags)
        if not any(flag.startswith("--authorization-mode") for flag in apiserver_flags):
            apiserver_flags = ["--authorization-mode=Node,RBAC", *apiserver_flags]
        self.apiserver = self._daemon("kube-apiserver", *self._apiserver_flags(api_port, signing), *apiserver_flags)
        # It can overlook a pod whose PVC has just been bound, by default for longer than a test waits. See docs/lab.md.
        self.scheduler = self._daemon("kube-scheduler", *common, "--pod-max-in-unschedulable-pods-duration=20s")
        self.controller_manager = self._daemon(
            "kube-controller-manager",
            *common,
            "--controllers=*,-nodelifecycle",  # simulated nodes send no heartbeat
            f"--service-account-private-key-file={signing.key}",
            f"--root-ca-file={self.authority.cert}",
            f"--flex-volume-plugin-dir={folder / 'flex'}",
        )
        self._daemons = [self.scheduler, self.controller_manager, self.apiserver, self._etcd_server]

    def start(self):
        self._etcd_server.start()
        self.start_apiserver()
        self.scheduler.start()
        self.start_controller_manager()

    def stop(self):
        for daemon in self._daemons:
            daemon.stop()
        self.api.close()
        for port in self._ports:
            port.release()

    def start_apiserver(self):
        self.apiserver.start()
        self._wait(lambda: self.api.request("GET", "/readyz"), "the API server")
        self._wait(lambda: self.api.request("GET", "/api/v1/namespaces/default"), "the default namespace")

    def start_controller_manager(self):
        """Return once the volume controller is at work."""
        self.controller_manager.start()
        name = f"lab-probe-{uuid.uuid4().hex[:8]}"
        spec = {"capacity": {"storage": "1"}, "accessModes": ["ReadOnlyMany"], "storageClassName": name}
        spec["hostPath"] = {"path": str(self._folder / name)}
        self.api.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
        self._wait(lambda: self.api.get("pv", name)["status"]["phase"] == "Available", "the controller-manager")
        self.api.delete("pv", name)
        self.api.wait_gone("pv", name)

    @contextlib.contextmanager
    def default_rate(self):
        """Meanwhile each controller may send 20 requests a second, as on a real cluster."""

        def restart(command):
            self.controller_manager.stop()
            self.controller_manager.command = command
            self.start_controller_manager()

        usual = self.controller_manager.command
        restart([word for word in usual if word not in _HIGH_RATE])
        try:
            yield
        finally:
            restart(usual)

    def write_kubeconfig(self, token, server=None):
        cluster = {"server": server or self.server}
        if cluster["server"].startswith("https"):
            cluster["certificate-authority-data"] = base64.b64encode(self.authority.cert.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        return self._write(f"kubeconfig-{uuid.uuid4().hex[:8]}", json.dumps(config, indent=2))

    def _wait(self, probe, what):
        def answered():
            for daemon in self._daemons:
                daemon.require_alive()
            try:
                return probe()
            except (LabError, urllib3.exceptions.HTTPError):
                return False

        wait_until(answered, what, START_TIMEOUT)

    def _write(self, name, text):
        path = self._folder / name
        path.write_text(text)
        return path

    def _daemon(self, program, *flags):
        return Daemon([self._programs / program, *flags], self._folder / f"{program}.log", self._go_env)

    def _etcd_flags(self, peer_port):
        peer = f"http://127.0.0.1:{peer_port}"
        flags = [
            f"--data-dir={self._folder / 'etcd'}",
            f"--listen-client-urls={self.etcd.endpoint}",
            f"--advertise-client-urls={self.etcd.endpoint}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            "--max-txn-ops=100000",
        ]
        if self.etcd.ca_cert:
            flags += [f"--cert-file={self.serving.cert}", f"--key-file={self.serving.key}"]
            flags += ["--client-cert-auth", f"--trusted-ca-file={self.authority.cert}"]
        return flags

    def _apiserver_flags(self, port, signing):
        tokens = "".join(f"{token},{user},{user},system:masters\n" for user, token in self.tokens.items())
        flags = [
            f"--etcd-servers={self.etcd.endpoint}",
            f"--etcd-prefix={self.etcd.prefix}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",  # so that a webhook's Service is loopback too
            f"--tls-cert-file={self.serving.cert}",
            f"--tls-private-key-file={self.serving.key}",
            f"--client-ca-file={self.authority.cert}",
            f"--token-auth-file={self._write('tokens.csv', tokens)}",
            "--allow-privileged",
            f"--service-account-issuer={self.server}",
            f"--service-account-key-file={signing.cert}",
            f"--service-account-signing-key-file={signing.key}",
            f"--audit-policy-file={self._write('audit-policy.json', json.dumps(audit.POLICY))}",
            f"--audit-log-path={self.audit_log}",
            "--audit-log-mode=blocking",
            "--audit-log-maxsize=100000",
        ]
        if self.etcd.ca_cert:
            flags += [f"--etcd-cafile={self.etcd.ca_cert}"]
            flags += [f"--etcd-certfile={self.etcd.cert}", f"--etcd-keyfile={self.etcd.key}"]
        return flags
